//! Finds the annotated loops of a function, innermost first, and deals with all that lies outside them.

use crate::analyze::scope::{Binding, Declared, Known, Surroundings};
use crate::analyze::variables::Variables;
use crate::analyze::{clones, cluster, flow, late_exits, loans, on_the_fly, segments};
use crate::check;
use crate::expand::{self, Analysed, environment};
use crate::parse::attr::{Marker, StreamAttr};
use crate::parse::map;
use crate::parse::markers::{self, Markers};
use crate::parse::stream::{Borrowed, Stream, Use};
use crate::syntax::ident::{is_capitalized, name_of, same};
use crate::syntax::jumps::{Label, Labelled};
use crate::syntax::{macro_call, names};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use std::mem;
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
    if let Some(word) = function.sig.asyncness {
        return Err(Error::new_spanned(
            word,
            "`#[pipeline]` does not support `async fn`: move the loop into a plain function",
        ));
    }
    let mut finder = Finder::new(&mut function);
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
    variables: Variables,
    /// What is declared at the point reached.
    around: Surroundings,
    /// The statements of the farms around that point, by their addresses, with the variables that their workers keep.
    farms: Vec<(*const Stmt, Vec<Ident>)>,
    labels: Vec<Label>,
    in_async: bool,
    /// How many have been expanded.
    loops: usize,
    /// How many have been found.
    maps: usize,
    /// Variables that loops have borrowed, whose declarations are further out.
    unresolved: Vec<Borrowed>,
    error: Option<Error>,
}

impl Finder {
    fn new(function: &mut ItemFn) -> Self {
        let variables = Variables::of(function);
        let parameters = function.sig.inputs.iter().flat_map(|parameter| match parameter {
            FnArg::Typed(typed) => declared_by(&typed.pat, Known::of_type(&typed.ty)),
            FnArg::Receiver(this) => {
                let (is_mut, known) = match &this.kind {
                    ReceiverKind::Reference(_, _, Some(_)) => (false, Known::MutableReference),
                    ReceiverKind::Reference(..) => (false, Known::NoMutableReference),
                    ReceiverKind::Typed(_, ty) => (this.mutability.is_some(), Known::of_type(ty)),
                    _ => (this.mutability.is_some(), Known::Nothing),
                };
                let binding = if matches!(this.kind, ReceiverKind::Value) { Binding::Alone } else { Binding::Other };
                vec![Declared { name: this.self_token.into(), is_mut, known, binding }]
            }
        });
        let (around, function) =
            (Surroundings { variables: parameters.collect(), ..Surroundings::default() }, name_of(&function.sig.ident));
        Self {
            around,
            farms: Vec::new(),
            function,
            variables,
            labels: Vec::new(),
            in_async: false,
            loops: 0,
            maps: 0,
            unresolved: Vec::new(),
            error: None,
        }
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
        let outside = (self.labels.clone(), self.in_async, self.around.captured);
        self.labels.retain(|outer| label.as_ref().is_none_or(|label| label.name != outer.name));
        self.labels.extend(label);
        match expr {
            Expr::Closure(closure) => (self.labels, self.in_async) = (Vec::new(), closure.asyncness.is_some()),
            Expr::Async(_) => self.in_async = true,
            _ => {}
        }
        let bound_outside = self.around.variables.len();
        if matches!(expr, Expr::Closure(_) | Expr::Async(_)) {
            self.around.captured = bound_outside;
        }
        visit_mut::visit_expr_mut(self, expr);
        // What a `let` in a condition binds lasts to the end of the `if` or `while`.
        if !matches!(expr, Expr::Let(_) | Expr::Binary(_)) {
            self.around.variables.truncate(bound_outside);
        }
        (self.labels, self.in_async, self.around.captured) = outside;
    }

    /// `read` takes the attributes out of the loop.
    fn expand_loop(
        &mut self,
        expr: &mut Expr,
        read: impl Fn(&mut Expr) -> Result<(StreamAttr, Markers)>,
    ) -> Result<()> {
        let mut as_written = expr.clone();
        let (attr, markers) = read(&mut as_written)?;
        if self.in_async {
            let message = "a parallel loop is not supported in async code: move it into a plain function or closure";
            return Err(Error::new(attr.span, message));
        }
        if let Some(span) = attr.flatten {
            let message = "`flatten` goes on a loop that is the last statement of a `#[stream]` loop: \
                           move what follows it inside or before it, or drop the word";
            return Err(Error::new(span, message));
        }
        let as_written = Stream::new(as_written, attr, markers, &self.function, &self.labels)?;
        let (attr, markers) = read(expr)?;
        self.expand_loops_inside(expr, &markers);
        if self.error.is_some() {
            return Ok(());
        }
        let mut stream = Stream::new(expr.clone(), attr, markers, &self.function, &self.labels)?;
        check::reductions(&as_written)?;
        check::inner_loops(&stream, &flow::analyse(&stream))?;
        clones::clone_what_cannot_be_shared(&mut stream);
        let as_written = flow::analyse(&stream);
        check::stream(&stream, &as_written, &self.variables)?;
        let late_exits = late_exits::postpone(&mut stream, &as_written, &self.variables, self.loops);
        on_the_fly::hoist_pushes(&mut stream, environment::emitter)?;
        self.unresolved.extend(stream.borrowed());
        let flow = flow::analyse(&stream);
        cluster::find_what_is_read(&mut stream, &flow, &self.around);
        let mut segments = segments::split(&stream, &self.around);
        let loans = loans::find(&stream, &mut segments, &self.around);
        let made_mut = loans.iter().filter(|loan| loan.needs_mut);
        self.unresolved.extend(made_mut.map(|loan| Borrowed { name: loan.place.root.clone(), how: Use::Lent }));
        let analysed =
            Analysed { stream: &stream, flow: &flow, loans: &loans, variables: &self.variables, around: &self.around };
        let expansion = late_exits::around(
            expand::stream(analysed, segments, self.loops),
            &late_exits,
            stream.attr.span,
            self.loops,
        );
        let attrs = &stream.attrs;
        *expr = syn::parse2(quote!(#(#attrs)* #expansion))?;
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

/// The variables of a `let` or a parameter. `known` is what its value or its type says of the whole.
fn declared_by(pattern: &Pat, known: Known) -> Vec<Declared> {
    match pattern {
        Pat::Type(typed) => declared_by(
            &typed.pat,
            Some(Known::of_type(&typed.ty)).filter(|&of_type| of_type != Known::Nothing).unwrap_or(known),
        ),
        Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
            vec![Declared { known, binding: Binding::Alone, ..Declared::of(binding) }]
        }
        _ => {
            let binding = if matches!(pattern, Pat::Struct(_)) { Binding::Other } else { Binding::Among };
            let variables = names::bound_by(pattern).into_iter().filter(|variable| !is_capitalized(&variable.ident));
            variables.map(|variable| Declared { binding, ..Declared::of(&variable) }).collect()
        }
    }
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
        let expanded = match (markers::take_attribute(expr), map::take_attributes(expr)) {
            (None, None) => return self.visit_inside(expr),
            (Some(attribute), None) => {
                self.expand_loop(expr, |expr| Ok((StreamAttr::parse(&attribute)?, Markers::take(expr)?)))
            }
            (None, Some(attributes)) => {
                let nth = self.maps;
                self.maps += 1;
                self.expand_loop(expr, |expr| map::as_stream(expr, &attributes, nth))
            }
            (Some(attribute), Some(_)) => {
                Err(Error::new_spanned(attribute, "a loop is a `#[stream]` or a `#[map]`: keep one"))
            }
        };
        expanded.unwrap_or_else(|error| self.fail(error));
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        // The others are constants and unit variants.
        if !is_capitalized(&binding.ident) {
            self.around.variables.push(Declared::of(binding));
        }
        visit_mut::visit_pat_ident_mut(self, binding);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        local.attrs.iter_mut().for_each(|attribute| self.visit_attribute_mut(attribute));
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        let known = local.init.as_ref().map_or(Known::Nothing, |init| Known::of_value(&init.expr));
        self.around.variables.extend(declared_by(&local.pat, known));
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
            self.visit_stmt_mut(&mut block.stmts[at]);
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
            Some(Marker::Stream) => "`#[stream]` goes on a `for`, `while` or `loop`",
            Some(Marker::Map) => "`#[map]` goes on a `for` loop: for another, use `#[stream]` and `#[farm]`",
            Some(Marker::Kernel | Marker::Farm | Marker::Reduce) => {
                "this attribute must be on a statement directly in the body of a `#[stream]` loop: \
                 put it on the statement that holds this one, or mark the loop `#[stream]`"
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
