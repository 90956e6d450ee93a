//! Where the generated code has a reference to what the user wrote as a variable, uses of it become `(*reference)`, so
//! that they have the type that they had.

use crate::parse::Farm;
use crate::syntax::{Observer, Place, Scope, Use, Uses, hidden, local, macro_call, names, regrouped};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, Macro, Stmt};

/// The name of what stands for `place`. It is a variable's own, for format strings and macros to find.
pub fn reference(place: &Place) -> Ident {
    // `a.b_c` and `a_b.c` must not meet.
    let spelt = place.to_string().replace('_', "_u").replace('.', "_d").replace('*', "_s").replace('#', "_h");
    let made_up = || local(&format!("__{spelt}"), place.root.span());
    place.variable().filter(|name| *name != "self").cloned().unwrap_or_else(made_up)
}

/// What stands for a place.
#[derive(Clone, Copy, PartialEq)]
pub enum Through {
    Reference,
    /// A reference that only reads.
    Shared,
    /// A reference to the runtime's `Handle`.
    Handle,
    /// The runtime's `Dropped`.
    Wrapper,
    /// A `move` closure's own copy of a field.
    Copy,
}

pub struct Rewrite<'a> {
    pub places: Vec<(Place, Through)>,
    /// Says whether a variable that is a whole argument of a macro that we don't know may become an expression.
    pub takes_expression: &'a dyn Fn(&Macro, &Ident) -> bool,
}

impl Rewrite<'_> {
    pub fn to_references(places: impl IntoIterator<Item = Place>) -> Self {
        let places = places.into_iter().map(|place| (place, Through::Reference)).collect();
        Self { places, takes_expression: &|_, _| false }
    }

    /// A `move` closure would take the reference, where the user's takes a copy of the variable, or of the field that it names.
    fn copy_into(&mut self, closure: &mut Expr, scope: &Scope) {
        let uses = Uses::of(closure);
        let (mut places, mut copies): (Vec<(Place, Through)>, Vec<TokenStream>) = Default::default();
        for (place, through) in self.places.iter().filter(|(place, _)| scope.is_free(&place.root)) {
            let own = Vec::from_iter(uses.iter().filter(|used| place.bare().holds(&used.place)));
            // A field that may lie behind a `&` is reached through that, unless the closure changes it.
            let is_copied = |used: &Use| used.action.writes() || !place.is_variable() && *through != Through::Shared;
            let is_in_another = |used: &Use| own.iter().any(|it| it.place.holds(&used.place) && it.place != used.place);
            let is_field = |used: &&&Use| is_copied(used) && !used.place.is_variable() && !is_in_another(used);
            let fields = Vec::from_iter(own.iter().filter(is_field).map(|used| &used.place));
            if *through == Through::Wrapper || place.to_string() == "self" || place.is_dereferenced() {
                places.push((place.clone(), *through));
                continue;
            }
            for (_, field) in fields.iter().enumerate().filter(|(nth, field)| !fields[..*nth].contains(field)) {
                let (mut value, copy): (Expr, _) = (syn::parse_quote!(#field), stand_in(field, Through::Copy));
                names::walk(&mut value, &mut Self { places: vec![(place.clone(), *through)], ..*self });
                copies.push(code!(field.root=> #[allow(unused_mut)] let mut #copy = #value;));
                places.push(((*field).clone(), Through::Copy));
            }
            match place.variable() {
                Some(name) if own.iter().any(|used| !fields.iter().any(|field| field.holds(&used.place))) => {
                    let value = stand_in(place, *through);
                    copies.push(code!(name=> #[allow(unused_mut)] let mut #name = #value;));
                }
                Some(_) => {}
                None => places.push((place.clone(), *through)),
            }
        }
        let mut inside = Self { places, ..*self };
        let parameters = if let Expr::Closure(it) = &*closure { it.inputs.iter().collect() } else { Vec::new() };
        let parameters = Vec::from_iter(parameters.into_iter().flat_map(names::bound_by).map(|binding| binding.ident));
        match &mut *closure {
            Expr::Closure(inner) => names::walk_in(&Scope::with(&parameters), &mut inner.body, &mut inside),
            Expr::Async(inner) => names::walk(&mut inner.block.stmts, &mut inside),
            _ => {}
        }
        if !copies.is_empty() {
            *closure = parsed!(uses[0].place.root.span()=> ({ #(#copies)* #closure }));
        }
    }
}

/// `used` is the place as the user's code has it, so that errors point there.
fn stand_in(used: &Place, through: Through) -> TokenStream {
    let (name, span) = (reference(used), hidden(used.root.span()));
    match through {
        Through::Reference | Through::Shared => code!(span=> (*#name)),
        Through::Copy => local(&format!("{name}_copy"), span).into_token_stream(),
        Through::Handle => code!(span=> (**#name)),
        Through::Wrapper => code!(span=> #name.0),
    }
}

impl Observer for Rewrite<'_> {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        if names::moves_its_captures(expr) {
            self.copy_into(expr, scope);
            return true;
        }
        let Some(used) = Place::of(expr).filter(|used| scope.is_free(&used.root)) else { return false };
        let Some(&(_, through)) = self.places.iter().find(|(place, _)| *place == used) else { return false };
        *expr = Expr::Verbatim(stand_in(&used, through));
        true
    }

    fn macro_argument(&mut self, call: &Macro, _: usize, argument: &mut Expr, scope: &Scope) -> bool {
        let variable = Place::of(argument).and_then(|place| place.variable().cloned());
        !macro_call::is_standard(call)
            && variable.is_some_and(|name| name == "self" || (self.takes_expression)(call, &name))
            && self.expr(argument, scope)
    }

    fn opaque(&mut self, call: &mut Macro, scope: &Scope) {
        let is_definition = macro_call::name(call) == "macro_rules";
        for (place, through) in self.places.iter().filter(|(place, _)| scope.is_free(&place.root)) {
            if is_definition || place.variable().is_none_or(|name| name == "self") {
                call.tokens = replace_tokens(call.tokens.clone(), place, *through);
            }
        }
    }
}

pub fn to_locals(statements: &mut [Stmt], farm: &Farm) {
    // State may have been a `&mut` to begin with, so there the reference stands for the variable unless it is borrowed.
    let is_state_variable = |place: &Place| farm.state.iter().any(|state| state.variable() == Some(&place.root));
    let (state, others): (Vec<_>, Vec<_>) = farm.locals().into_iter().partition(is_state_variable);
    // What a worker has its own of is sent only for a private value to be made of it.
    let shared = farm.cluster.iter().flat_map(|cluster| &cluster.shared);
    let shared = shared.filter(|place| !farm.locals().iter().any(|own| own.holds(place)));
    let mut others = Rewrite::to_references(others);
    others.places.extend(shared.map(|place| (place.clone(), Through::Shared)));
    names::walk(statements, &mut others);
    let mut state = Rewrite::to_references(state);
    names::each(statements, |expr, scope| match expr {
        Expr::Reference(borrow) if matches!(*borrow.expr, Expr::Path(_)) => state.expr(&mut borrow.expr, scope),
        _ => false,
    });
}

fn replace_tokens(tokens: TokenStream, place: &Place, through: Through) -> TokenStream {
    let wanted: Vec<String> = place.to_token_stream().into_iter().map(|token| token.to_string()).collect();
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let (mut replaced, mut at) = (TokenStream::new(), 0);
    while let Some(token) = tokens.get(at) {
        let is_place = tokens[at..].iter().map(ToString::to_string).take(wanted.len()).eq(wanted.iter().cloned());
        match token {
            TokenTree::Group(it) => replaced.extend([regrouped(it, replace_tokens(it.stream(), place, through))]),
            _ if is_place && macro_call::stands_alone(&tokens, at) => {
                replaced.extend(stand_in(place, through));
                at += wanted.len() - 1;
            }
            _ => token.to_tokens(&mut replaced),
        }
        at += 1;
    }
    replaced
}
