//! Where the generated code has a reference to what the user wrote as a variable, uses of it become `(*reference)`, so
//! that they have the type that they had.

use super::{hidden, local};
use crate::attr::Farm;
use crate::macro_call;
use crate::names::{self, Observer, Scope};
use crate::place::Place;
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::{Expr, Macro, Stmt};

/// The reference to a worker's own `place`. It keeps a variable's name, for format strings and macros to find.
pub fn reference(place: &Place) -> Ident {
    // `a.b_c` and `a_b.c` must not meet.
    let spelt = place.to_string().replace('_', "_u").replace('.', "_d").replace('*', "_s").replace('#', "_h");
    let made_up = || local(&format!("__{spelt}"), place.root.span());
    place.variable().filter(|name| *name != "self").cloned().unwrap_or_else(made_up)
}

pub fn to_locals(statements: &mut [Stmt], farm: &Farm) {
    // State may have been a `&mut` to begin with, so there the reference stands for the variable unless it is borrowed.
    let is_state_variable = |place: &Place| farm.state.iter().any(|state| state.variable() == Some(&place.root));
    let (state, mut others): (Vec<_>, Vec<_>) = farm.locals().into_iter().partition(is_state_variable);
    // What a worker has its own of is sent only for a private value to be made of it.
    let shared = farm.cluster.iter().flat_map(|cluster| &cluster.shared);
    others.extend(shared.filter(|place| !farm.locals().iter().any(|own| own.holds(place))).cloned());
    names::walk(statements, &mut Rewrite(others));
    let mut state = Rewrite(state);
    names::walk(statements, &mut |expr: &mut Expr, scope: &Scope| match expr {
        Expr::Reference(borrow) if matches!(*borrow.expr, Expr::Path(_)) => state.expr(&mut borrow.expr, scope),
        _ => false,
    });
}

pub fn to_references(expr: &mut Expr, places: impl Iterator<Item: Into<Place>>) {
    names::walk_expr(expr, &mut Rewrite(places.map(Into::into).collect()));
}

struct Rewrite(Vec<Place>);

/// `used` is the place as the user's code has it, so that errors point there.
fn through_reference(used: &Place) -> TokenStream {
    let reference = reference(used);
    quote_spanned!(hidden(used.root.span())=> (*#reference))
}

impl Observer for Rewrite {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        let is_variable = |expr: &Expr| {
            self.0
                .iter()
                .any(|place| place.variable().is_some_and(|name| name != "self") && scope.refers_to(expr, place))
        };
        // `assert!` quotes its argument, and a method finds its receiver without help.
        if let Expr::MethodCall(call) = expr
            && scope.in_macro
            && call.args.is_empty()
            && is_variable(&call.receiver)
        {
            return true;
        }
        let used = Place::of(expr).filter(|_| self.0.iter().any(|place| scope.refers_to(expr, place)));
        used.map(|used| *expr = Expr::Verbatim(through_reference(&used))).is_some()
    }

    fn opaque(&mut self, call: &mut Macro, scope: &Scope) {
        for place in self.0.iter().filter(|place| place.variable().is_none() && scope.is_free(&place.root)) {
            call.tokens = replace_tokens(call.tokens.clone(), place);
        }
    }
}

fn replace_tokens(tokens: TokenStream, place: &Place) -> TokenStream {
    let wanted: Vec<String> = place.to_token_stream().into_iter().map(|token| token.to_string()).collect();
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let (mut replaced, mut at) = (TokenStream::new(), 0);
    while let Some(token) = tokens.get(at) {
        let is_place = tokens[at..].iter().map(ToString::to_string).take(wanted.len()).eq(wanted.iter().cloned());
        match token {
            TokenTree::Group(group) => {
                let mut inside = Group::new(group.delimiter(), replace_tokens(group.stream(), place));
                inside.set_span(group.span());
                inside.to_tokens(&mut replaced);
            }
            _ if is_place && macro_call::stands_alone(&tokens, at) => {
                replaced.extend(through_reference(place));
                at += wanted.len() - 1;
            }
            _ => token.to_tokens(&mut replaced),
        }
        at += 1;
    }
    replaced
}
