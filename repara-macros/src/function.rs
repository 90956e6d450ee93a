//! Finds the annotated loops of a function, innermost first, and deals with all that lies outside them.

use crate::analyze::scope::{Code, Declared, Known, Origin, Sequel, Surroundings, declared_by};
use crate::analyze::signature;
use crate::one_loop;
use crate::parse::attr::{Marker, StreamAttr};
use crate::parse::map;
use crate::parse::markers::{self, Markers};
use crate::parse::stream::{Borrowed, Site, Stream, Use};
use crate::rewrite::unset;
use crate::syntax::ident::{is_capitalized, name_of, runtime, same};
use crate::syntax::jumps::{Label, Labelled};
use crate::syntax::names::Scope;
use crate::syntax::tokens::{has_unknown_macro, has_word};
use crate::syntax::uses::Uses;
use crate::syntax::{macro_call, names};
use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use std::mem;
use std::rc::Rc;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Block, Error, Expr, FnArg, Item, ItemFn, Local, Pat, PatIdent, ReceiverKind, Result, Stmt, parse_quote,
};

pub fn expand(args: &TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !args.is_empty() {
        return Err(Error::new_spanned(args, "`#[pipeline]` takes no arguments: options go in `#[stream(with = ..)]`"));
    }
    let mut function = match syn::parse2(item)? {
        Item::Fn(function) => function,
        other => {
            return Err(Error::new_spanned(
                other.to_token_stream().into_iter().next(),
                "`#[pipeline]` goes on a function or method that has a body",
            ));
        }
    };
    let mut finder = Finder::new(&function);
    finder.visit_block_mut(&mut function.block);
    for borrowed in &finder.unresolved {
        for parameter in &mut function.sig.inputs {
            match parameter {
                FnArg::Typed(typed) => drop(declare(borrowed, &mut typed.pat, &mut typed.attrs)),
                FnArg::Receiver(this) if borrowed.name == "self" && matches!(this.kind, ReceiverKind::Value) => {
                    this.mutability.get_or_insert_default();
                    this.attrs.push(parse_quote!(#[allow(unused_mut)]));
                }
                FnArg::Receiver(_) => {}
            }
        }
    }
    finder.error.map_or_else(|| Ok(function.to_token_stream()), Err)
}

struct Finder {
    function: String,
    /// What is declared at the point reached.
    around: Surroundings,
    /// The statements of the farms around that point, by their addresses, with the variables that their workers keep.
    farms: Vec<(*const Stmt, Vec<Ident>)>,
    labels: Vec<Label>,
    /// The `async` block that an executor's attribute has made of the function's body, and its type.
    moved_body: Option<(*const Expr, syn::Type)>,
    /// The closure that the call being visited spawns.
    spawned: Option<*const Expr>,
    /// Of the variables that a pattern at the point reached binds.
    origin: Origin,
    /// How many have been expanded.
    loops: usize,
    /// How many have been found.
    maps: usize,
    /// Variables that loops have borrowed, whose declarations are further out.
    unresolved: Vec<Borrowed>,
    error: Option<Error>,
}

impl Finder {
    fn new(function: &ItemFn) -> Self {
        Self {
            around: signature::surroundings(function),
            moved_body: signature::moved_body(function),
            spawned: None,
            farms: Vec::new(),
            function: name_of(&function.sig.ident),
            labels: Vec::new(),
            origin: Origin::Unknown,
            loops: 0,
            maps: 0,
            unresolved: Vec::new(),
            error: None,
        }
    }

    fn site(&self) -> Site<'_> {
        Site { function: &self.function, labels: &self.labels, is_in_async: self.around.is_in_async }
    }

    fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    fn visit_inside(&mut self, expr: &mut Expr) {
        let label = match expr {
            Expr::ForLoop(each) => each.label.as_ref().map(|label| (label, Labelled::Repetition)),
            Expr::While(repeat) => repeat.label.as_ref().map(|label| (label, Labelled::Repetition)),
            Expr::Loop(repeat) => repeat.label.as_ref().map(|label| (label, Labelled::Loop)),
            Expr::Block(block) => block.label.as_ref().map(|label| (label, Labelled::Block)),
            _ => None,
        };
        let label = label.map(|(label, on)| Label { name: label.name.clone(), on });
        let outside = (self.labels.clone(), self.around.is_in_async, self.around.captured, self.around.outside_closure);
        let (origin, sequels) = (self.origin_in(expr), self.around.sequels.len());
        let outer_origin = mem::replace(&mut self.origin, origin);
        self.note_sequel_in(expr);
        self.labels.retain(|outer| label.as_ref().is_none_or(|label| label.name != outer.name));
        self.labels.extend(label);
        match expr {
            Expr::Closure(closure) => {
                (self.labels, self.around.is_in_async) = (Vec::new(), closure.asyncness.is_some())
            }
            Expr::Async(_) => (self.labels, self.around.is_in_async) = (Vec::new(), true),
            _ => {}
        }
        let bound_outside = self.around.variables.len();
        let (outer_returns, owned_captures) = (self.around.returns.clone(), self.around.owns_captures);
        if matches!(expr, Expr::Closure(_) | Expr::Async(_)) {
            self.around.returns = self.moved_body.take_if(|(body, _)| std::ptr::eq(*body, expr)).map(|(_, ty)| ty);
            (self.around.captured, self.around.outside_closure) = (bound_outside, bound_outside);
            let is_spawned = self.spawned.take().is_some_and(|closure| std::ptr::eq(closure, expr));
            self.around.owns_captures = is_spawned || matches!(expr, Expr::Async(block) if block.capture.is_some());
        }
        let spawned = spawned_closure(expr).map(|closure| &raw const *closure);
        self.spawned = spawned.or(self.spawned);
        visit_mut::visit_expr_mut(self, expr);
        if let Some(closure) = spawned.and_then(|_| last_argument(expr)) {
            let rt = runtime(proc_macro2::Span::call_site());
            *closure = parse_quote!(#rt::once(#closure));
        }
        // What a `let` in a condition binds lasts to the end of the `if` or `while`.
        if !matches!(expr, Expr::Let(_) | Expr::Binary(_)) {
            self.around.variables.truncate(bound_outside);
        }
        (self.labels, self.around.is_in_async, self.around.captured, self.around.outside_closure) = outside;
        self.around.sequels.truncate(sequels);
        (self.around.returns, self.around.owns_captures) = (outer_returns, owned_captures);
        self.origin = outer_origin;
    }

    /// Where the variables of the patterns in `expr` come from.
    fn origin_in(&self, expr: &Expr) -> Origin {
        match expr {
            Expr::Let(syn::ExprLet { expr, .. })
            | Expr::Match(syn::ExprMatch { expr, .. })
            | Expr::ForLoop(syn::ExprForLoop { expr, .. }) => self.origin_of(expr),
            _ => Origin::Unknown,
        }
    }

    fn origin_of(&self, value: &Expr) -> Origin {
        Origin::Value(Rc::new(value.clone()), self.around.variables.len())
    }

    fn note_sequel(&mut self, code: Code) {
        let labels = self.labels.iter().map(|label| label.name.clone()).collect();
        self.around.sequels.push(Sequel { declared: self.around.variables.len(), labels, code });
    }

    /// Notes what of `expr` may run after a stream in it.
    fn note_sequel_in(&mut self, expr: &Expr) {
        let first: &dyn ToTokens = match expr {
            Expr::If(branch) => &branch.cond,
            Expr::Match(choice) => &choice.expr,
            _ => expr,
        };
        match expr {
            Expr::Block(_) | Expr::Unsafe(_) | Expr::Closure(_) | Expr::Async(_) => {}
            _ if !has_stream(first) => {}
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => {
                self.note_sequel(Code::Loop(Rc::new(expr.clone()), names::label_of(expr)))
            }
            _ => {
                let mut rest = expr.clone();
                names::walk_expr(&mut rest, &mut |part: &mut Expr, _: &Scope| {
                    markers::is_stream(part).then(|| *part = parse_quote!(())).is_some()
                });
                self.note_sequel(later(&[Stmt::Expr(rest, None)], &[]));
            }
        }
    }

    /// `read` takes the attributes out of the loop.
    fn expand_loop(
        &mut self,
        expr: &mut Expr,
        read: impl Fn(&mut Expr) -> Result<(StreamAttr, Markers)>,
    ) -> Result<()> {
        let (written, mut as_written) = (expr.clone(), expr.clone());
        let (attr, markers) = read(&mut as_written)?;
        if let Some(span) = attr.flatten {
            let message = "`flatten` goes on a loop that is the last statement of a `#[stream]` loop: \
                           move what follows it inside or before it, or drop the word";
            return Err(Error::new(span, message));
        }
        let as_written = Stream::new(as_written, (attr, markers), self.site(), None)?;
        let (attr, markers) = read(expr)?;
        self.expand_loops_inside(expr, &markers);
        if self.error.is_some() {
            return Ok(());
        }
        let stream = Stream::new(expr.clone(), (attr, markers), self.site(), Some(&as_written))?;
        let (expansion, borrowed) = one_loop::expand((&written, &as_written), stream, &self.around, self.loops)?;
        self.unresolved.extend(borrowed);
        *expr = syn::parse2(expansion)?;
        self.loops += 1;
        Ok(())
    }

    fn expand_loops_inside(&mut self, expr: &mut Expr, markers: &Markers) {
        let (farms, captured) = (self.farms.len(), self.around.captured);
        self.farms.extend(markers.farms(expr).into_iter().map(|(statement, attr)| {
            (statement, attr.farm.iter().flat_map(|farm| farm.locals()).map(|place| place.root).collect())
        }));
        self.around.captured = self.around.variables.len();
        self.visit_inside(expr);
        self.farms.truncate(farms);
        self.around.captured = captured;
    }

    /// Checks the statements after `at` against what the loop in it has used up, and looks for the declaration before.
    fn resolve(&mut self, borrowed: Borrowed, statements: &mut [Stmt], at: usize) {
        let is_rebound = names::bound_by_statement(&statements[at]).iter().any(|new| same(&new.ident, &borrowed.name));
        let later = names::free_in(&statements[at + 1..]).into_iter().find(|name| same(name, &borrowed.name));
        if let (Some(name), Use::Copied(how), false) = (later, borrowed.how, is_rebound) {
            let message =
                format!("`{name}` is {how}, so it has no meaningful value after the loop: use a new variable here");
            self.fail(Error::new_spanned(name, message));
        }
        let declared = statements[..at].iter_mut().rev().any(|statement| match statement {
            Stmt::Local(local) if matches!(borrowed.how, Use::Moved) => {
                let is_it = declare(&borrowed, &mut local.pat, &mut local.attrs);
                if is_it {
                    *statement = Stmt::Item(Item::Verbatim(TokenStream::new()));
                }
                is_it
            }
            Stmt::Local(local) => declare(&borrowed, &mut local.pat, &mut local.attrs),
            Stmt::Item(Item::Macro(definition)) => {
                let mentions = macro_call::possible_variables(definition.mac.tokens.clone());
                if let (Some(name), Use::Copied(how)) =
                    (mentions.iter().find(|name| same(name, &borrowed.name)), borrowed.how)
                {
                    let message =
                        format!("`{name}` is {how}, but this macro would see the original: pass it as an argument");
                    self.fail(Error::new_spanned(name, message));
                }
                false
            }
            _ => false,
        });
        if !declared {
            self.unresolved.push(borrowed);
        }
    }
}

fn later(statements: &[Stmt], rebound: &[PatIdent]) -> Code {
    let places = Uses::in_statements(statements).into_iter().map(|used| used.place);
    let places = places.filter(|place| !rebound.iter().any(|new| same(&new.ident, &place.root)));
    Code::Later(places.collect(), has_unknown_macro(quote::quote!(#(#statements)*)))
}

fn last_argument(call: &mut Expr) -> Option<&mut Expr> {
    match call {
        Expr::Call(syn::ExprCall { args, .. }) | Expr::MethodCall(syn::ExprMethodCall { args, .. }) => args.last_mut(),
        _ => None,
    }
}

/// A `move` closure with a loop in it, which seems to run once. The runtime's `once` has the compiler make sure.
fn spawned_closure(call: &mut Expr) -> Option<&mut Expr> {
    names::callee(call).filter(|name| name.starts_with("spawn"))?;
    last_argument(call).filter(|it| {
        matches!(it, Expr::Closure(closure) if closure.capture.is_some() && closure.inputs.is_empty()) && has_stream(it)
    })
}

fn has_stream(code: &dyn ToTokens) -> bool {
    has_word(code.to_token_stream(), &|word| word == "stream")
}

/// If `pattern` declares the variable, fits its `mut` to the loop's use of it.
fn declare(borrowed: &Borrowed, pattern: &mut Pat, attrs: &mut Vec<Attribute>) -> bool {
    // In a struct pattern the binding is usually a reference already, and `mut` would make it a move.
    let needs_mut = matches!(borrowed.how, Use::Lent) && !matches!(pattern, Pat::Struct(_));
    let mut found = false;
    names::each_binding(pattern, &mut |binding| {
        if same(&binding.ident, &borrowed.name) {
            found = true;
            binding.mutability = binding.mutability.or(needs_mut.then(Default::default));
        }
    });
    if found {
        attrs.push(parse_quote!(#[allow(unused_mut)]));
    }
    found
}

impl VisitMut for Finder {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some((at, is_used_after)) =
            markers::is_stream(expr).then(|| unset::move_in(expr, &self.around)).flatten()
        {
            let name = self.around.variables[at].name.clone();
            self.unresolved.extend((!is_used_after).then_some(Borrowed { name, how: Use::Moved }));
            self.around.variables[at].origin = Origin::Unknown;
            return self.visit_expr_mut(expr);
        }
        if let Expr::Assign(assignment) = expr {
            // Its value is no longer the one that it was declared with.
            let is_made_of_others =
                names::free_in_expr(&assignment.right).iter().any(|name| self.around.find(name).is_some());
            for used in Uses::in_expr(&assignment.left)
                .iter()
                .filter(|used| used.place.variable().is_some() && !used.context.is_inside)
            {
                if let Some((at, variable)) = self.around.find(&used.place.root)
                    && (matches!(variable.origin, Origin::Unset(_)) || is_made_of_others && at >= self.around.captured)
                {
                    self.around.variables[at].origin = Origin::Unknown;
                }
            }
        }
        let expanded = match (markers::take_attributes(expr), map::take_attributes(expr)) {
            (None, None) => return self.visit_inside(expr),
            (Some(attributes), None) => {
                self.expand_loop(expr, |expr| Ok((StreamAttr::parse(&attributes)?, Markers::take(expr)?)))
            }
            (None, Some(attributes)) => {
                let nth = self.maps;
                self.maps += 1;
                self.expand_loop(expr, |expr| map::as_stream(expr, &attributes, nth))
            }
            (Some(attributes), Some(_)) => {
                Err(Error::new_spanned(&attributes[0], "a loop is a `#[stream]` or a `#[map]`: keep one"))
            }
        };
        expanded.unwrap_or_else(|error| self.fail(error));
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        // The others are constants and unit variants.
        if !is_capitalized(&binding.ident) {
            self.around.variables.push(Declared { origin: self.origin.clone(), ..Declared::of(binding) });
        }
        visit_mut::visit_pat_ident_mut(self, binding);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        local.attrs.iter_mut().for_each(|attribute| self.visit_attribute_mut(attribute));
        let origin = match (&local.init, &local.pat) {
            (Some(init), _) => self.origin_of(&init.expr),
            (None, Pat::Ident(_)) => Origin::Unset(None),
            (None, Pat::Type(typed)) if matches!(*typed.pat, Pat::Ident(_)) => {
                Origin::Unset(Some(Rc::new((*typed.ty).clone())))
            }
            (None, _) => Origin::Unknown,
        };
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        let known = local.init.as_ref().map_or(Known::Nothing, |init| Known::of_value(&init.expr));
        self.around.variables.extend(declared_by(&local.pat, known, &origin));
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        let Some((_, own)) = self.farms.iter().find(|&&(farm, _)| std::ptr::eq(farm, statement)) else {
            return visit_mut::visit_stmt_mut(self, statement);
        };
        let outside = (self.around.outside_farm, mem::replace(&mut self.around.own_of_farm, own.clone()));
        self.around.outside_farm = self.around.captured;
        visit_mut::visit_stmt_mut(self, statement);
        (self.around.outside_farm, self.around.own_of_farm) = outside;
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let (bound_outside, macros_outside) = (self.around.variables.len(), self.around.macros.len());
        for at in 0..block.stmts.len() {
            let earlier = mem::take(&mut self.unresolved);
            let sequels = self.around.sequels.len();
            if has_stream(&block.stmts[at]) {
                self.note_sequel(later(&block.stmts[at + 1..], &names::bound_by_statement(&block.stmts[at])));
            }
            self.visit_stmt_mut(&mut block.stmts[at]);
            self.around.sequels.truncate(sequels);
            for borrowed in mem::replace(&mut self.unresolved, earlier) {
                self.resolve(borrowed, &mut block.stmts, at);
            }
        }
        self.around.variables.truncate(bound_outside);
        self.around.macros.truncate(macros_outside);
    }

    /// Those in their right places have been taken out by now.
    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        let message = match Marker::of(attribute) {
            None => return,
            Some(Marker::Stream) => {
                "`#[stream]` goes on a `for`, `while` or `loop`: write an iterator chain as `for item in items { .. }`"
            }
            Some(Marker::Map) => "`#[map]` goes on a `for` loop: for another, use `#[stream]` and `#[farm]`",
            Some(Marker::Kernel | Marker::Farm | Marker::Reduce) => {
                "a stage begins at a statement of a `#[stream]` loop or of its branches, and not in a farm, a closure or \
                 another loop: mark the loop that this is in `#[stream]`, or remove the attribute"
            }
        };
        self.fail(Error::new_spanned(attribute, message));
    }

    /// A nested function has a `#[pipeline]` of its own.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition @ syn::ItemMacro { ident: Some(_), .. }) = item {
            // A stage that calls it may get a copy.
            definition.attrs.push(parse_quote!(#[allow(unused_macros)]));
            self.around.macros.push((definition.clone(), self.around.variables.len()));
        }
    }
}
