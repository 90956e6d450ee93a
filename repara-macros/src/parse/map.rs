//! `#[map]`, rewritten as a stream of pieces with one farm, which runs the user's loop over each piece.

use crate::parse::attr::{Marker, StageAttr, StreamAttr};
use crate::parse::markers::Markers;
use crate::syntax::ident::{local, runtime};
use crate::syntax::names::{self, Scope};
use proc_macro2::Ident;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprForLoop, Lifetime, Result, Stmt, parse_quote_spanned};

const CHUNKS: [&str; 4] = ["chunks", "chunks_exact", "chunks_mut", "chunks_exact_mut"];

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
    no_break(each)?;
    let ExprForLoop { attrs, label, pat, expr: items, body, .. } = each;
    in_place(items);
    let (rt, done) = (
        runtime(stage.span),
        Lifetime { apostrophe: stage.span, ident: local(&format!("__piece{nth}_done"), stage.span) },
    );
    *expr = parse_quote_spanned! {done.ident.span()=>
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
    let attr = StreamAttr { ahead, ..StreamAttr::of_map(stage.span) };
    Ok((attr, Markers { stages: vec![Some(stage)], nested: Vec::new(), inner: None }))
}

fn no_break(each: &ExprForLoop) -> Result<()> {
    let (own, mut found) = (each.label.as_ref().map(|label| &label.name), None);
    let mut statements: Vec<Stmt> = each.body.stmts.clone();
    names::walk(&mut statements, &mut |expr: &mut Expr, scope: &Scope| {
        if let Expr::Break(jump) = expr
            && jump.label.as_ref().map_or(scope.loops == 0, |label| Some(label) == own && !scope.has_label(label))
        {
            found.get_or_insert(jump.break_token.span);
        }
        false
    });
    let message = "a `#[map]` cannot `break`, since later iterations run at the same time: \
                   make it a `#[stream]` with a `#[farm]`";
    found.map_or(Ok(()), |span| Err(Error::new(span, message)))
}

/// Puts the runtime's own adaptors, which can be cut in place, at the end of a chain.
fn in_place(items: &mut Expr) {
    let call = match items {
        Expr::MethodCall(call) if call.turbofish.is_none() => call,
        Expr::Paren(inner) => return in_place(&mut inner.expr),
        Expr::Group(inner) => return in_place(&mut inner.expr),
        _ => return,
    };
    let (name, span) = (call.method.to_string(), local("_", call.method.span()).span());
    match (name.as_str(), call.args.len()) {
        ("enumerate", 0) | ("zip", 1) => {
            let mut parts: Vec<Expr> =
                [&*call.receiver].into_iter().chain(&call.args).map(|part| bare(part).clone()).collect();
            parts.iter_mut().for_each(in_place);
            let (rt, function) = (runtime(call.span()), Ident::new(&name, span));
            *items = parse_quote_spanned!(span=> #rt::#function(#(#parts),*));
        }
        (name, 1) if CHUNKS.contains(&name) => call.method = Ident::new(&format!("__{name}"), span),
        _ => {}
    }
}

/// As an argument, a receiver would be told that its parentheses are needless.
fn bare(expr: &Expr) -> &Expr {
    if let Expr::Paren(inner) = expr { &inner.expr } else { expr }
}
