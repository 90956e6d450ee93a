//! One annotated loop, split into its stages.

use crate::attr::{Farm, Marker, StageAttr, StreamAttr};
use crate::cluster::Cluster;
use crate::flatten::{self, Fan, Markers};
use crate::jumps::{self, Jumps, Label, Labelled};
use crate::macro_call;
use crate::names::{self, name_of, same};
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{AttrStyle, Attribute, Block, Error, Expr, Item, Lifetime, Pat, Result, Stmt, parse_quote};

pub struct Stream {
    pub attr: StreamAttr,
    pub name: String,
    /// The loop's other attributes.
    pub attrs: Vec<Attribute>,
    pub label: Option<Lifetime>,
    pub header: Header,
    /// The labels outside that the body jumps to, innermost first.
    pub outer: Vec<(Label, Jumps)>,
    /// Items declared in the body, which every stage must see.
    pub items: Vec<Item>,
    /// The first is the source.
    pub stages: Vec<Stage>,
}

pub enum Header {
    For { pattern: Box<Pat>, items: Box<Expr> },
    While { keyword: Span, condition: Box<Expr> },
    Loop { may_break: bool },
}

pub struct Stage {
    pub attr: StageAttr,
    pub name: String,
    pub statements: Vec<Stmt>,
    /// The inner loops that begin in it, outermost first.
    pub fans: Vec<Fan>,
}

/// An outer variable that an attribute names.
pub struct Borrowed {
    pub name: Ident,
    pub how: Use,
}

#[derive(Clone, Copy)]
pub enum Use {
    /// The loop works on copies, as the text says.
    Copied(&'static str),
    /// A stage has it exclusively.
    Lent,
}

pub fn parts(expr: &mut Expr) -> Option<(&mut Vec<Attribute>, &mut Block)> {
    match expr {
        Expr::ForLoop(each) => Some((&mut each.attrs, &mut each.body)),
        Expr::While(repeat) => Some((&mut repeat.attrs, &mut repeat.body)),
        Expr::Loop(repeat) => Some((&mut repeat.attrs, &mut repeat.body)),
        _ => None,
    }
}

/// Removes a loop's `#[stream]`.
pub fn take_attribute(expr: &mut Expr) -> Option<Attribute> {
    let (attrs, _) = parts(expr)?;
    let at = attrs.iter().position(|attribute| Marker::of(attribute) == Some(Marker::Stream))?;
    Some(attrs.remove(at))
}

/// Removes the attributes that start stages, and returns them for each statement of the body.
pub fn take_markers(expr: &mut Expr) -> Result<Vec<Option<StageAttr>>> {
    let statements = parts(expr).into_iter().flat_map(|(_, body)| &mut body.stmts);
    statements.map(take_statement_markers).collect()
}

/// syn hangs the attributes of `a += b` on `a`. Going through tokens treats every kind of statement alike.
fn take_statement_markers(statement: &mut Stmt) -> Result<Option<StageAttr>> {
    let split =
        |input: ParseStream| Ok((input.call(Attribute::parse_outer)?, input.parse::<proc_macro2::TokenStream>()?));
    let (attrs, rest) = split.parse2(statement.to_token_stream())?;
    // With both a farm and a map, a `#[reduce]` goes with the one that it follows, or else with the first.
    let reduces =
        |attribute: &Attribute| Marker::of(attribute).filter(|marker| matches!(marker, Marker::Farm | Marker::Map));
    let mut owner = attrs.iter().find_map(reduces);
    let (markers, others): (Vec<_>, Vec<_>) = attrs.into_iter().partition(|attribute| {
        owner = reduces(attribute).or(owner);
        match Marker::of(attribute) {
            Some(Marker::Reduce) => owner != Some(Marker::Map),
            marker => matches!(marker, Some(Marker::Kernel | Marker::Farm)),
        }
    });
    if let (Stmt::Local(_), Some(cfg)) = (&statement, others.iter().find(|attribute| attribute.path().is_ident("cfg")))
    {
        let message = "`#[cfg]` is not supported on a `let` directly in a `#[stream]` loop: \
                       bind the variable always, and put the `#[cfg]` in a block on its right";
        return Err(Error::new_spanned(cfg, message));
    }
    if markers.is_empty() {
        return Ok(None);
    }
    *statement = Block::parse_within.parse2(quote!(#(#others)* #rest))?.remove(0);
    StageAttr::parse(&markers).map(Some)
}

impl Stream {
    pub fn new(expr: Expr, attr: StreamAttr, markers: Markers, function: &str, around: &[Label]) -> Result<Self> {
        let whole = expr.to_token_stream();
        let (mut attrs, label, header, body) = match expr {
            Expr::ForLoop(each) => {
                (each.attrs, each.label, Header::For { pattern: each.pat, items: each.expr }, each.body)
            }
            Expr::While(repeat) => {
                let header = Header::While { keyword: repeat.while_token.span, condition: repeat.cond };
                (repeat.attrs, repeat.label, header, repeat.body)
            }
            Expr::Loop(repeat) => {
                let may_break = jumps::may_break(&repeat.body, repeat.label.as_ref().map(|label| &label.name));
                (repeat.attrs, repeat.label, Header::Loop { may_break }, repeat.body)
            }
            _ => unreachable!("only a loop's `#[stream]` is taken"),
        };
        attrs.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
        let label = label.map(|label| label.name);
        let outer = around.iter().rev().filter(|outer| Some(&outer.name) != label.as_ref()).filter_map(|outer| {
            let Jumps { breaks, continues } = jumps::to_label(whole.clone(), &outer.name);
            let continues = continues && outer.on != Labelled::Block;
            (breaks || continues).then(|| (outer.clone(), Jumps { breaks, continues }))
        });
        let outer = outer.collect();
        let (statements, fans) = markers.splice(body.stmts)?;
        let (items, mut stages) = split(statements, fans, attr.span);
        name_stages(&mut stages)?;
        defer_declarations(&mut stages);
        repeat_macros(&mut stages)?;
        let name = attr.name.as_ref().map_or(function.to_owned(), syn::LitStr::value);
        Ok(Self { attr, name, attrs, label, header, outer, items, stages })
    }

    /// The stage on the calling thread.
    pub fn home(&self) -> usize {
        self.stages.iter().position(|stage| stage.attr.caller.is_some()).unwrap_or(0)
    }

    /// The inner loops that began before `stage`, outermost first.
    pub fn fans_before(&self, stage: usize) -> impl DoubleEndedIterator<Item = &Fan> {
        self.stages[..stage].iter().flat_map(|stage| &stage.fans)
    }

    /// The items of an inner loop are numbered as they are made, so a farm before one keeps the program's order.
    pub fn is_order_needed_after(&self, stage: usize) -> bool {
        self.stages[stage..].iter().any(|later| !later.fans.is_empty())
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
        let lent = self.stages.iter().flat_map(|stage| &stage.attr.lent).map(|place| &place.root);
        let inner = self.fans_before(self.stages.len()).flat_map(|fan| &fan.buffers);
        let buffers = self.attr.buffers.iter().chain(inner).map(as_(Use::Copied("a buffer of the stream")));
        buffers.chain(private.map(as_(Use::Copied("private to each worker")))).chain(lent.map(as_(Use::Lent))).collect()
    }
}

impl Stage {
    pub fn new(attr: StageAttr) -> Self {
        Self { attr, name: String::new(), statements: Vec::new(), fans: Vec::new() }
    }
}

fn split(statements: Vec<(Stmt, Option<StageAttr>)>, fans: Vec<Fan>, source: Span) -> (Vec<Item>, Vec<Stage>) {
    let (mut items, mut stages) = (Vec::new(), Vec::new());
    let mut stage = Stage::new(StageAttr::plain(source));
    let mut fans = fans.into_iter();
    for (mut statement, marker) in statements {
        let is_item = matches!(&statement, Stmt::Item(item) if !matches!(item, Item::Macro(_)));
        let after_farm = || (stage.attr.farm.is_some() && !is_item).then(|| StageAttr::plain(statement.span()));
        if let Some(attr) = marker.or_else(after_farm) {
            stages.push(std::mem::replace(&mut stage, Stage::new(attr)));
        }
        match &mut statement {
            Stmt::Item(item) if is_item => {
                items.push(item.clone());
                continue;
            }
            // The body's last expression is no longer last.
            Stmt::Expr(
                Expr::Block(_) | Expr::If(_) | Expr::Match(_) | Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_),
                _,
            ) => {}
            Stmt::Expr(_, semicolon) => drop(semicolon.get_or_insert_default()),
            Stmt::Macro(call) => drop(call.semi_token.get_or_insert_default()),
            Stmt::Local(_) | Stmt::Item(_) => {}
        }
        stage.fans.extend(fans.by_ref().take(flatten::is_stand_in(&statement).into()));
        stage.statements.push(statement);
    }
    stages.push(stage);
    (items, stages)
}

fn name_stages(stages: &mut [Stage]) -> Result<()> {
    let mut taken = vec!["source".to_owned()];
    for given in stages.iter().filter_map(|stage| stage.attr.name.as_ref()) {
        if taken.contains(&given.value()) {
            return Err(Error::new_spanned(given, "another stage of this loop has this name: choose a different one"));
        }
        taken.push(given.value());
    }
    for stage in &mut stages[1..] {
        stage.name = stage.attr.name.as_ref().map(syn::LitStr::value).unwrap_or_else(|| {
            let stem = stage.statements.first().and_then(default_name).unwrap_or("stage".to_owned());
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            [stem.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default()
        });
        taken.push(stage.name.clone());
    }
    Ok(())
}

/// The variable bound, else the function called.
fn default_name(statement: &Stmt) -> Option<String> {
    let mut name = match statement {
        Stmt::Macro(call) => Some(macro_call::name(&call.mac)),
        _ if flatten::is_stand_in(statement) => Some("flatten".to_owned()),
        _ => names::bound_by_statement(statement).first().map(|binding| name_of(&binding.ident)),
    };
    names::walk(&mut [statement.clone()], &mut |expr: &mut Expr, _: &names::Scope| {
        name = name.take().or_else(|| match expr {
            Expr::MethodCall(call) => Some(name_of(&call.method)),
            Expr::Macro(call) => Some(macro_call::name(&call.mac)),
            Expr::Call(call) => match &*call.func {
                Expr::Path(path) => path.path.segments.last().map(|segment| name_of(&segment.ident)),
                _ => None,
            },
            _ => None,
        });
        name.is_some()
    });
    name
}

fn any_shared(some: &[Ident], others: &[Ident]) -> bool {
    some.iter().any(|one| others.iter().any(|other| same(one, other)))
}

fn bound_by_all(statements: &[Stmt]) -> Vec<Ident> {
    statements.iter().flat_map(names::bound_by_statement).map(|binding| binding.ident).collect()
}

/// A variable without a value can't travel, so `let x;` moves to the first stage that mentions it.
fn defer_declarations(stages: &mut [Stage]) {
    for at in 1..stages.len() {
        let [this, next] = &mut stages[at - 1..=at] else { continue };
        for position in (0..this.statements.len()).rev() {
            let (statement, rest) = (&this.statements[position], &this.statements[position + 1..]);
            let declared = bound_by_all(std::slice::from_ref(statement));
            if matches!(statement, Stmt::Local(local) if local.init.is_none())
                && !any_shared(&declared, &names::free_in(rest))
                && !any_shared(&declared, &bound_by_all(rest))
            {
                next.statements.insert(0, this.statements.remove(position));
            }
        }
    }
}

/// A `macro_rules!` in the body may use the item's variables, so each later stage that calls it gets a copy.
fn repeat_macros(stages: &mut [Stage]) -> Result<()> {
    let mut definitions = Vec::new();
    for (at, stage) in stages.iter_mut().enumerate() {
        for position in 0..stage.statements.len() {
            if let Stmt::Item(Item::Macro(definition)) = &mut stage.statements[position] {
                definition.attrs.push(parse_quote!(#[allow(unused_macros)]));
                definitions.push((at, definition.clone(), bound_by_all(&stage.statements[position..])));
            }
        }
    }
    for (defined_in, definition, mut rebound) in definitions.into_iter().rev() {
        let Some(name) = &definition.ident else { continue };
        let mentioned = macro_call::possible_variables(definition.mac.tokens.clone());
        for stage in &mut stages[defined_in + 1..] {
            if stage
                .statements
                .iter()
                .any(|statement| jumps::has_word(statement.to_token_stream(), &|word| name == word))
            {
                if any_shared(&mentioned, &rebound) {
                    let message = "a later stage calls this macro after a name in it has been bound again: \
                                   pass the variable as an argument, or define the macro in that stage";
                    return Err(Error::new_spanned(name, message));
                }
                stage.statements.insert(0, Stmt::Item(Item::Macro(definition.clone())));
            }
            rebound.extend(bound_by_all(&stage.statements));
        }
    }
    Ok(())
}
