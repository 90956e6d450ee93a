//! `#[map]`, rewritten as a stream of pieces with one farm, which runs the user's loop over each piece.

use super::{Marker, StageAttr, StreamAttr, markers::Markers};
use crate::syntax::{Scope, hidden, is_among, local, names, runtime};
use proc_macro2::Ident;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, ExprForLoop, Lifetime, Result};

const CHUNKS: &str = "chunks chunks_exact chunks_exact_mut chunks_mut";

/// Removes a `for` loop's `#[map]`, and each `#[reduce]` beside it.
pub fn take_attributes(expr: &mut Expr) -> Option<Vec<Attribute>> {
    let Expr::ForLoop(each) = expr else { return None };
    let is = |attribute: &Attribute, marker| Marker::of(attribute) == Some(marker);
    each.attrs.iter().find(|attribute| is(attribute, Marker::Map))?;
    Some(each.attrs.extract_if(.., |attribute| is(attribute, Marker::Map) || is(attribute, Marker::Reduce)).collect())
}

/// `nth` tells the labels of nested loops apart.
pub fn as_stream(expr: &mut Expr, attributes: &[Attribute], nth: usize) -> Result<(StreamAttr, Markers)> {
    let (stage, ahead) = StageAttr::of_map(attributes)?;
    let Expr::ForLoop(each) = expr else { unreachable!("`take_attributes` found a `for`") };
    let own = each.label.as_ref().map(|label| &label.name);
    let breaks = |expr: &mut Expr, scope: &Scope| match expr {
        Expr::Break(jump) if scope.is_to_loop(jump.label.as_ref(), own) => Some(jump.break_token),
        _ => None,
    };
    if let Some(jump) = names::find(&each.body.stmts, breaks) {
        refuse!(
            jump,
            "a `#[map]` cannot `break`, since later iterations run at the same time: make it a `#[stream]` with a `#[farm]`"
        );
    }
    let ExprForLoop { attrs, label, pat, expr: items, body, .. } = each;
    in_place(items);
    let (rt, apostrophe) = (runtime(stage.at.span), stage.at.span);
    let done = Lifetime { apostrophe, ident: local(&format!("__piece{nth}_done"), apostrophe) };
    *expr = parsed! {done.ident=>
        #(#attrs)*
        for mut __piece in (#items) {
            #done: {
                let _: #rt::AMapCannotBreak = #label loop {
                    let #rt::Some(__next) = ::core::iter::Iterator::next(&mut __piece) else { break #done };
                    let (#pat) = __next;
                    #body
                };
            }
        }
    };
    let attr = StreamAttr { at: stage.at, ahead, is_map: true, ..StreamAttr::default() };
    Ok((attr, Markers { stages: vec![Some(stage)], nested: Vec::new(), inner: None }))
}

/// Puts the runtime's own adaptors, which can be cut in place, at the end of a chain.
fn in_place(items: &mut Expr) {
    let call = match items {
        Expr::MethodCall(call) if call.turbofish.is_none() => call,
        Expr::Paren(inner) => return in_place(&mut inner.expr),
        Expr::Group(inner) => return in_place(&mut inner.expr),
        _ => return,
    };
    let (name, span) = (call.method.to_string(), hidden(call.method.span()));
    match (name.as_str(), call.args.len()) {
        ("enumerate", 0) | ("zip", 1) => {
            let mut parts: Vec<Expr> =
                [&*call.receiver].into_iter().chain(&call.args).map(|part| bare(part).clone()).collect();
            parts.iter_mut().for_each(in_place);
            let (rt, function) = (runtime(call.span()), Ident::new(&name, span));
            *items = parsed!(span=> #rt::#function(#(#parts),*));
        }
        (name, 1) if is_among(name, CHUNKS) => call.method = Ident::new(&format!("__{name}"), span),
        _ => {}
    }
}

/// As an argument, a receiver would be told that its parentheses are needless.
fn bare(expr: &Expr) -> &Expr {
    if let Expr::Paren(inner) = expr { &inner.expr } else { expr }
}
