//! Which key a farm's statement looks up in its `state`.

use super::{Answer, Flow, Origin};
use crate::syntax::{How, Place, Scope, Uses, callee, has_word, is_among, names, order};
use quote::ToTokens;
use syn::{Expr, Stmt};

/// The methods of the standard collections, and of windows, that take a key first.
const BY_KEY: &str =
    "close contains contains_key entry get get_key_value get_mut insert push remove remove_entry replace take";
/// Calls that give an equal key, if it is plain data.
const CONVERSIONS: &str = "as_ref as_slice as_str borrow clone into to_owned to_string to_vec";

/// The key that `expr` looks up in `state`, if it does.
pub fn key_given<'a>(expr: &'a mut Expr, state: &Place, scope: &Scope) -> Option<&'a mut Expr> {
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
        Expr::MethodCall(call) if call.args.is_empty() && has_word(&call.method, CONVERSIONS) => bare(&call.receiver),
        _ => expr,
    }
}

pub fn text(key: &Expr) -> String {
    Place::of(bare(key)).map_or_else(|| bare(key).to_token_stream().to_string(), |place| place.to_string())
}

/// A constant, another field of the same variable, or another variable of the loop's pattern.
pub fn is_plainly_another(given: &Expr, key: &Expr, flow: &Flow, stage: usize) -> bool {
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

/// Whether `given`, which is spelt as the farm's `key` is, may be another all the same.
pub fn may_differ(given: &Expr, key: &Expr, flow: &Flow, stage: usize) -> Answer {
    let is_converted = has_word(&quote::quote!(#given #key), CONVERSIONS);
    let each = Uses::of(key).into_iter().map(|used| {
        let is_mut = flow.find(&used.place.root, stage).map(|variable| variable.is_mut);
        let is_element = used.context.is_inside && used.how != How::Read;
        // Workers share an outer variable, so they can't change it.
        let may_change = is_mut.map_or(false.into(), |is_mut| Answer::is_behind_a_borrow(&used.place) | is_mut);
        may_change | (!Answer::is("Plain", &used.place) | is_element) & is_converted
    });
    let is_call =
        |it: &mut Expr, _: &Scope| matches!(it, Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_)).then_some(());
    Answer::any(each) | names::find(bare(key), is_call).is_some()
}

/// `windows.push(key, value)`, if the statement evaluates that before all else that has an effect.
pub fn first_push<'a>(statement: &'a mut Stmt, windows: &Place) -> Option<&'a mut Expr> {
    let is_push = |expr: &Expr| matches!(expr, Expr::MethodCall(call) if call.method == "push" && call.args.len() == 2 && windows.is(&call.receiver));
    order::find_first(order::first_expr(statement)?, &is_push)
}
