//! The loop's header as the runtime gets it. If the source runs none of the user's code, any thread may begin an item.
//! This module sees only that the statements have such a form. The header's type decides the rest.

use super::Expansion;
use crate::analyze::Segment;
use crate::parse::{Header, Routing};
use crate::rewrite::Channels;
use crate::syntax::{Place, is_among, names, same};
use proc_macro2::{Ident, TokenStream};
use syn::{Expr, Pat, Stmt};

/// The methods that `str` has for its parts. On a string, no trait's method of the same name comes first.
const SPLITS: &str = "bytes char_indices chars lines rsplit split split_ascii_whitespace split_inclusive \
    split_terminator split_whitespace";

impl Expansion<'_> {
    pub fn header(&self, segments: &[Segment]) -> TokenStream {
        let (span, mut items) = (self.span, code!(self.span=> __items));
        if let Channels { are_watched: true, is_polled } = self.channels {
            items = code!(span=> __rt::channel::Watched { items: #items, source: __source, polls: #is_polled });
        }
        if self.console.is_some() {
            items = code!(span=> __rt::Printing(#items));
        }
        match self.kind_of_source(segments) {
            Some(kind) => {
                code!(span=> (&&__rt::kind_of_source(&__items, __rt::sources::#kind)).__header(__items, |__items| #items))
            }
            None => items,
        }
    }

    fn kind_of_source(&self, segments: &[Segment]) -> Option<TokenStream> {
        let (stream, source) = (self.stream, &segments[0]);
        let Header::For { pattern, .. } = &stream.header else { return None };
        let is_routed =
            stream.stages.get(1)?.attr.farm.as_ref().is_some_and(|farm| matches!(farm.routing, Routing::Custom(_)));
        let has_own_variables = !stream.attr.buffers.is_empty() || self.loans.iter().any(|loan| loan.stage == 0);
        if stream.awaits || is_routed || has_own_variables {
            return None;
        }
        let of_item = Vec::from_iter(names::bound_by(pattern).into_iter().map(|binding| binding.ident));
        let (kind, texts) = match &source.statements[..] {
            [] => (None, of_item),
            [statement] => (Some(code!(self.span=> Unwraps)), vec![unwrapped_by(statement, &of_item)?]),
            _ => return None,
        };
        match stream.stages[0].fans.len() {
            0 => kind.or(Some(code!(self.span=> Bare))),
            // Inner items that several threads make get their numbers late, and effects are put in order by those.
            1 if self.console.is_none() && !self.has_updates() && segments[1].statements.is_empty() => {
                let is_split = stream.stages[0].fans[0].buffers.is_empty() && splits(source.tail.first()?, &texts);
                is_split.then(|| kind.unwrap_or(code!(self.span=> Splits)))
            }
            _ => None,
        }
    }
}

fn is_one_of(expr: &Expr, variables: &[Ident]) -> bool {
    let place = Place::of(expr);
    place.as_ref().and_then(Place::variable).is_some_and(|name| variables.iter().any(|variable| same(variable, name)))
}

fn has_only_literals(call: &syn::ExprMethodCall) -> bool {
    call.args.iter().all(|argument| matches!(argument, Expr::Lit(_)))
}

/// The variable that `let line = line?;` binds, or the same with `unwrap` or `expect`.
fn unwrapped_by(statement: &Stmt, of_item: &[Ident]) -> Option<Ident> {
    let Stmt::Local(syn::Local { pat, init: Some(syn::LocalInit { expr, diverge: None, .. }), .. }) = statement else {
        return None;
    };
    let wrapped = match &**expr {
        Expr::Try(question) => &question.expr,
        Expr::MethodCall(call) if is_among(&call.method.to_string(), "expect unwrap") && has_only_literals(call) => {
            &call.receiver
        }
        _ => return None,
    };
    let Pat::Ident(binding) = (if let Pat::Type(typed) = pat { &typed.pat } else { pat }) else { return None };
    is_one_of(wrapped, of_item).then(|| binding.ident.clone())
}

fn splits(items: &Expr, texts: &[Ident]) -> bool {
    let Expr::MethodCall(call) = items else { return false };
    match call.method.to_string().as_str() {
        "enumerate" => splits(&call.receiver, texts),
        name => is_among(name, SPLITS) && has_only_literals(call) && is_one_of(&call.receiver, texts),
    }
}
