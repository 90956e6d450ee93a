//! One annotated loop, split into its stages.

use super::{
    Ahead, Cluster, Farm, Keys, Order, Stage, StageAttr, StreamAttr, forks, forks::Part, forks::StageId, links, loose,
    markers, markers::Fan, markers::Markers, split, split::Split,
};
use crate::syntax::{
    Place, Scope, has_word, jumps, jumps::Jumps, jumps::Label, jumps::Labelled, macro_call, name_of, names,
};
use proc_macro2::{Ident, Span};
use quote::ToTokens;
use syn::visit_mut::VisitMut;
use syn::{AttrStyle, Attribute, Expr, Lifetime, Pat, PatIdent, Result, Stmt, parse_quote};

/// The runtime keeps a little state for each.
const MOST_INNER_LOOPS: usize = 7;

pub struct Stream {
    pub attr: StreamAttr,
    pub name: String,
    /// The loop's other attributes.
    pub attrs: Vec<Attribute>,
    pub label: Option<Lifetime>,
    pub header: Header,
    /// The labels outside that the body jumps to, innermost first.
    pub outer: Vec<(Label, Jumps)>,
    /// The first is the source.
    pub stages: Vec<Stage>,
    /// A stage of it awaits, or its header does.
    pub awaits: bool,
    /// The forks of its body, which the marks among the stages' statements stand for.
    pub forks: Vec<Part>,
    /// The pieces with no attribute that have gone to their merges.
    pub moved: Vec<usize>,
}

#[derive(Clone)]
pub enum Header {
    For { pattern: Box<Pat>, items: Box<Expr> },
    While { condition: Box<Expr> },
    Loop { may_break: bool },
}

/// An outer variable that an attribute names.
pub struct Borrowed {
    pub name: Ident,
    pub how: Taken,
}

#[derive(Clone, Copy)]
pub enum Taken {
    /// The loop works on copies, as the text says.
    Copied(&'static str),
    /// It has been declared again in the iteration, and has no use outside.
    Moved,
    /// A stage has it exclusively.
    Lent,
}

/// Where a loop stands.
#[derive(Clone, Default)]
pub struct Site {
    pub function: String,
    pub labels: Vec<Label>,
    pub is_in_async: bool,
}

impl Stream {
    /// All but the last of a chain, which stands for its consumer. That is no part of an iteration, and is left as it is.
    pub fn own_stages(&self) -> &[Stage] {
        &self.stages[..self.stages.len() - usize::from(self.attr.chain.is_some())]
    }

    /// If it is another version of a loop, it gets the stages of the `first`.
    pub fn new(expr: Expr, (attr, markers): (StreamAttr, Markers), site: &Site, first: Option<&Self>) -> Result<Self> {
        let Site { function, labels: around, is_in_async } = site;
        let whole = expr.to_token_stream();
        let label = Label::of(&expr).map(|it| it.name);
        let (mut attrs, header, body) = match expr {
            Expr::ForLoop(it) => (it.attrs, Header::For { pattern: it.pat, items: it.expr }, it.body),
            Expr::While(it) => (it.attrs, Header::While { condition: it.cond }, it.body),
            Expr::Loop(it) => {
                (it.attrs, Header::Loop { may_break: jumps::may_break(&it.body.stmts, label.as_ref()) }, it.body)
            }
            _ => unreachable!("only a loop's `#[stream]` is taken"),
        };
        attrs.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
        let outer = around.iter().rev().filter(|outer| Some(&outer.name) != label.as_ref()).filter_map(|outer| {
            let Jumps { breaks, continues } = jumps::to_label(whole.clone(), &outer.name);
            let continues = continues && outer.on != Labelled::Block;
            (breaks || continues).then(|| (outer.clone(), Jumps { breaks, continues }))
        });
        let outer = outer.collect();
        let (statements, nested, fans) = markers.splice(body.stmts)?;
        if let Some(deepest) = fans.get(MOST_INNER_LOOPS) {
            refuse!(at deepest.span, "`flatten` may be nested {MOST_INNER_LOOPS} deep: drop it here");
        }
        let Split { stages, forks, loose } = split::split(statements, nested, fans, &attr);
        let name = attr.name.as_ref().map_or(function.to_owned(), syn::LitStr::value);
        let mut stream =
            Self { attr, name, attrs, label, header, outer, stages, awaits: false, forks, moved: Vec::new() };
        loose::settle(&mut stream, &loose, first.map(|first| &*first.moved));
        stream.finish(*is_in_async)?;
        Ok(stream)
    }

    /// Comes once it is settled which stages there are.
    fn finish(&mut self, is_in_async: bool) -> Result<()> {
        for at in 1..self.stages.len() {
            if self.stages[at].keys == Keys::InTail && self.stages[at - 1].is_in_branch {
                self.stages[at].keys = Keys::AsWritten;
            }
        }
        for at in 0..self.stages.len() {
            self.stages[at].awaits = is_in_async && jumps::awaits(&self.code_of(at));
            self.awaits |= self.stages[at].awaits;
        }
        match self.attr.on_any {
            Some(word) if self.awaits => {
                refuse!(at word, "the source of a loop that awaits runs in its task: drop `on = any`")
            }
            // Plain statements may need the executor that their thread belongs to.
            None if is_in_async && !self.attr.is_map => {
                self.attr.on_caller = self.attr.on_caller.or(Some(self.attr.at.span))
            }
            _ => {}
        }
        defer_declarations(&mut self.stages);
        name_stages(&mut self.stages)
    }

    /// Shows each statement with its stage, and with the item's variables before it. A `while`'s condition comes as an `if`.
    pub fn each_statement(&mut self, mut visit: impl FnMut(usize, &mut Stmt, &Scope)) {
        let mut scope = Scope::default();
        self.attr.buffers.iter().for_each(|buffer| scope.bind_name(buffer, true));
        if let Some(mut test) = self.header.condition() {
            visit(0, &mut test, &scope);
            if let (Stmt::Expr(Expr::If(test), _), Header::While { condition }) = (test, &mut self.header) {
                *condition = test.cond;
            }
        }
        self.header.bindings().iter().for_each(|binding| scope.bind(binding));
        for (at, stage) in self.stages.iter_mut().enumerate() {
            let outside = scope.mark();
            stage.in_scope.iter().for_each(|binding| scope.bind(binding));
            for statement in &mut stage.statements {
                visit(at, statement, &scope);
                names::bound_by_statement(statement).iter().for_each(|binding| scope.bind(binding));
            }
            if stage.is_in_branch {
                scope.forget_since(outside);
            }
        }
    }

    /// A stage's statements, after the condition that the source has.
    pub fn code_of(&self, stage: usize) -> Vec<Stmt> {
        let condition = self.header.condition().filter(|_| stage == 0);
        condition.into_iter().chain(self.stages[stage].statements.clone()).collect()
    }

    pub fn position(&self, id: StageId) -> usize {
        self.stages.iter().position(|stage| stage.id == id).expect("the stage is there")
    }

    /// A sequential stage of the macro's own, for the caller to put in its place.
    pub fn added_stage(&self, name: String, span: Span) -> Stage {
        let id = self.stages.iter().map(|stage| stage.id + 1).max().unwrap_or(0);
        Stage { id, name, attr: StageAttr::at(span), ..Stage::default() }
    }

    /// Whether the stage runs on the calling thread, or in the calling task.
    pub fn is_at_home(&self, at: usize) -> bool {
        let stage = &self.stages[at];
        match self.attr.on_caller.is_some() || self.awaits {
            true => stage.attr.farm.is_none() && (stage.attr.is_plain || stage.attr.caller.is_some() || stage.awaits),
            false => stage.attr.caller.is_some() || at == 0 && self.moves_source().is_none(),
        }
    }

    /// The word that lets the source run on another thread: `on = any`, or a stage's `caller`.
    pub fn moves_source(&self) -> Option<Span> {
        let caller = self.stages.iter().find_map(|stage| stage.attr.caller);
        self.attr.on_any.or(caller).filter(|_| self.attr.on_caller.is_none() && !self.awaits)
    }

    /// Whether the body has an item, or a `thread_local!`, with this name in it.
    pub fn may_declare(&self, name: &Ident) -> bool {
        struct Finder<'a>(&'a str, bool);

        impl VisitMut for Finder<'_> {
            fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
                let is_item = match &*statement {
                    Stmt::Macro(call) => macro_call::name(&call.mac) == "thread_local",
                    other => matches!(other, Stmt::Item(_)),
                };
                self.1 |=
                    is_item && (has_word(statement, self.0) || has_word(statement, "use") && has_word(statement, "*"));
                syn::visit_mut::visit_stmt_mut(self, statement);
            }
        }

        let mut finder = Finder(&name.to_string(), false);
        self.stages.iter().flat_map(|stage| stage.statements.clone()).for_each(|mut it| finder.visit_stmt_mut(&mut it));
        finder.1
    }

    /// The inner loops that began before `stage`, outermost first.
    pub fn fans_before(&self, stage: usize) -> impl DoubleEndedIterator<Item = &Fan> {
        self.stages[..stage].iter().flat_map(|stage| &stage.fans)
    }

    /// The items of an inner loop are numbered as they are made, so a farm before one keeps the program's order.
    pub fn is_order_needed_after(&self, stage: usize) -> bool {
        self.stages[stage..].iter().any(|later| !later.fans.is_empty())
    }

    /// Whether items may come to the last stage in another order than the program's.
    pub fn is_relaxed(&self) -> bool {
        self.first_relaxed().is_some()
    }

    pub fn first_relaxed(&self) -> Option<usize> {
        let relaxed = self.farms().filter(|(_, farm)| !matches!(farm.order, Order::Total));
        relaxed.map(|(at, _)| at).find(|&at| !self.is_order_needed_after(at))
    }

    /// How many inner loops it has.
    pub fn depth(&self) -> usize {
        self.fans_before(self.stages.len()).count()
    }

    /// What the loops of the nest allow to run ahead.
    pub fn ahead(&self) -> Ahead {
        let mut all = self.attr.ahead.clone();
        for Fan { ahead, .. } in self.fans_before(self.stages.len()) {
            all.places.extend(ahead.places.iter().cloned());
            all.is_anything |= ahead.is_anything;
        }
        all
    }

    /// Whether the stream's own `#[reduce]` has the place.
    pub fn reduces(&self, place: &Place) -> bool {
        self.attr.reductions.iter().any(|sum| sum.place.bare().overlaps(place))
    }

    pub fn farms(&self) -> impl Iterator<Item = (usize, &Farm)> {
        self.stages.iter().enumerate().filter_map(|(at, stage)| Some((at, stage.attr.farm.as_ref()?)))
    }

    pub fn cluster(&self, stage: usize) -> Option<&Cluster> {
        self.stages.get(stage)?.attr.farm.as_ref()?.cluster.as_ref()
    }

    pub fn borrowed(&self) -> Vec<Borrowed> {
        let as_ = |how| move |name: &Ident| Borrowed { name: name.clone(), how };
        let private = self.farms().flat_map(|(_, farm)| &farm.private).map(|private| &private.name);
        let inner = self.fans_before(self.stages.len()).flat_map(|fan| &fan.buffers);
        let buffers = self.attr.buffers.iter().chain(inner).map(as_(Taken::Copied("a buffer of the stream")));
        buffers.chain(private.map(as_(Taken::Copied("private to each worker")))).collect()
    }
}

impl Header {
    /// What a `for` runs over, or a `while`'s condition.
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::For { items: expr, .. } | Self::While { condition: expr } => Some(expr),
            Self::Loop { .. } => None,
        }
    }

    /// A `while`'s, as an `if`.
    pub fn condition(&self) -> Option<Stmt> {
        let Self::While { condition } = self else { return None };
        Some(Stmt::Expr(Expr::If(syn::ExprIf { cond: condition.clone(), ..parse_quote!(if true {}) }), None))
    }

    pub fn bindings(&self) -> Vec<PatIdent> {
        match self {
            Self::For { pattern, .. } => names::bound_by(pattern),
            Self::While { condition } => names::bound_by_condition(condition),
            Self::Loop { .. } => Vec::new(),
        }
    }
}

fn name_stages(stages: &mut [Stage]) -> Result<()> {
    let mut taken = vec!["source".to_owned()];
    for given in stages.iter().filter_map(|stage| stage.attr.name.as_ref()) {
        if taken.contains(&given.value()) {
            refuse!(given, "another stage of this loop has this name: choose a different one");
        }
        taken.push(given.value());
    }
    for stage in &mut stages[1..] {
        stage.name = stage.attr.name.as_ref().map(syn::LitStr::value).unwrap_or_else(|| {
            let first = stage.statements.first().cloned().and_then(|mut first| match forks::as_piece(&mut first) {
                Some((_, block)) => block.stmts.get(1).cloned(),
                None => Some(first),
            });
            let stem = first.as_ref().and_then(default_name).unwrap_or("stage".to_owned());
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            [stem.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default()
        });
        taken.push(stage.name.clone());
    }
    Ok(())
}

/// The variable bound, else the function called.
fn default_name(statement: &Stmt) -> Option<String> {
    let called = |expr: &mut Expr, _: &Scope| match expr {
        Expr::Macro(call) => Some(macro_call::name(&call.mac)),
        _ => names::callee(expr),
    };
    let bound = names::bound_by_statement(statement).first().map(|binding| name_of(&binding.ident));
    let bound = bound.map(|name| name.trim_start_matches(links::VALUE).to_owned());
    markers::is_stand_in(statement).then(|| "flatten".to_owned()).or(bound).or_else(|| names::find(statement, called))
}

/// A variable without a value can't be sent or cloned, so `let x;` moves into a farm that would do so, and gives it one.
fn defer_declarations(stages: &mut [Stage]) {
    for at in 1..stages.len() {
        let [this, next] = &mut stages[at - 1..=at] else { continue };
        let is_sent = !next.is_in_branch && next.attr.farm.as_ref().is_some_and(Farm::takes_its_variables);
        for position in (0..this.statements.len()).rev().filter(|_| is_sent) {
            let (statement, rest) = (&this.statements[position], &this.statements[position + 1..]);
            let is_needed = |PatIdent { ident, .. }: &PatIdent| names::mentions(&next.statements, ident);
            let is_here = |it: &PatIdent| {
                names::mentions(rest, &it.ident) || rest.iter().any(|later| names::binds(later, &it.ident))
            };
            let declared = names::bound_by_statement(statement);
            let is_unset = matches!(statement, Stmt::Local(local) if local.init.is_none());
            if is_unset && declared.iter().any(is_needed) && !declared.iter().any(is_here) {
                next.statements.insert(0, this.statements.remove(position));
            }
        }
    }
}
