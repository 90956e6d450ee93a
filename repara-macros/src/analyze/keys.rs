//! A farm's shard has only its item's key of `state`. A lookup that isn't plainly of that key is refused, or checked.

use super::flow::{Flow, Origin};
use super::uses::Uses;
use crate::parse::attr::Routing;
use crate::parse::stream::Stream;
use crate::syntax::ident::{hidden, local};
use crate::syntax::names::{self, Scope, callee, is_among};
use crate::syntax::place::Place;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result, Stmt, parse_quote_spanned};

/// The methods of the standard collections, and of windows, that take a key first.
const BY_KEY: &str =
    "close contains contains_key entry get get_key_value get_mut insert push remove remove_entry replace take";
/// Calls that give an equal key.
const CONVERSIONS: &str = "as_ref as_slice as_str borrow clone into to_owned to_string to_vec";

pub fn check(stream: &mut Stream, flow: &Flow) -> Result<()> {
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let Some((farm, Routing::Hash(key))) = stage.attr.farm.as_ref().map(|farm| (farm, &farm.routing)) else {
            continue;
        };
        let changed = Vec::from_iter(
            Uses::in_statements(&stage.statements).into_iter().filter(|used| used.context.how.plainly_changes()),
        );
        let is_steady =
            !Uses::in_expr(key).iter().any(|own| changed.iter().any(|used| used.place.overlaps(&own.place)));
        for (nth, state) in farm.state.iter().enumerate() {
            let (own, name) = (local(&format!("__own_key{at}_{nth}"), key.span()), state.to_string());
            let (mut is_checked, mut refusal) = (false, None);
            names::walk(&mut stage.statements, &mut |expr: &mut Expr, scope: &Scope| {
                let Some(given) = key_given(expr, state, scope) else { return false };
                let means_the_same = names::free_in_expr(given).iter().all(|name| scope.is_free(name));
                if means_the_same && is_steady && text(given) == text(key) {
                    return false;
                }
                if means_the_same && is_plainly_another(given, key, flow, at) {
                    let message = format!(
                        "a worker has only its item's key of `{state}`, which is `{}`, so it cannot touch this one: \
                         use `{state}` in a sequential stage, without `state(..)`",
                        text(key)
                    );
                    refusal.get_or_insert(Error::new_spanned(&*given, message));
                }
                *given = parse_quote_spanned!(hidden(given.span())=> #own.check(#given, #name));
                is_checked = true;
                false
            });
            refusal.map_or(Ok(()), Err)?;
            let declaration: Stmt = parse_quote_spanned! {own.span()=>
                let #own = (&&__rt::Witness::of((#state).__as_key())).__own_key((#key).__as_key());
            };
            stage.statements.splice(..0, is_checked.then_some(declaration));
        }
    }
    Ok(())
}

fn key_given<'a>(expr: &'a mut Expr, state: &Place, scope: &Scope) -> Option<&'a mut Expr> {
    let is_state = |expr: &Expr| scope.refers_to(expr, state) || scope.refers_to(bare(expr), &state.bare());
    let is_by_key = callee(expr).is_some_and(|name| is_among(&name, BY_KEY));
    match expr {
        Expr::MethodCall(call) if is_by_key && is_state(&call.receiver) => call.args.first_mut(),
        Expr::Call(call) if is_by_key && is_of_a_type(&call.func) && call.args.first().is_some_and(is_state) => {
            call.args.iter_mut().nth(1)
        }
        Expr::Index(part) if is_state(&part.expr) => Some(&mut part.index),
        _ => None,
    }
}

fn is_of_a_type(function: &Expr) -> bool {
    let is_type = |segment: &syn::PathSegment| segment.ident.to_string().starts_with(char::is_uppercase);
    matches!(function, Expr::Path(path) if path.path.segments.iter().rev().nth(1).is_some_and(is_type))
}

/// `expr` without the references, parentheses and conversions around it.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Reference(syn::ExprReference { expr, .. })
        | Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => bare(expr),
        Expr::MethodCall(call) if call.args.is_empty() && is_among(&call.method.to_string(), CONVERSIONS) => {
            bare(&call.receiver)
        }
        _ => expr,
    }
}

fn text(key: &Expr) -> String {
    Place::of(bare(key)).map_or_else(|| bare(key).to_token_stream().to_string(), |place| place.to_string())
}

/// A constant, another field of the same variable, or another variable of the loop's pattern.
fn is_plainly_another(given: &Expr, key: &Expr, flow: &Flow, stage: usize) -> bool {
    let is_in_pattern =
        |place: &Place| flow.find(&place.root, stage).is_some_and(|it| it.origin == Origin::Header && !it.is_mut);
    match (Place::of(bare(given)), Place::of(bare(key))) {
        (Some(given), Some(key)) => {
            !given.overlaps(&key) && (given.root == key.root || is_in_pattern(&given) && is_in_pattern(&key))
        }
        (None, Some(_)) => matches!(bare(given), Expr::Lit(_)),
        (_, None) => false,
    }
}
