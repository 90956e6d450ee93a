//! The names by which an iteration reaches what was set up before its loop.
//!
//! It is all in one tuple, so that a future holds one pointer to it:
//! `(stream, (witness, ..), (what each stage's farm keeps, ..), (lent, ..), ((total, its start), ..), (what is inferred, ..),
//! (unaliased, ..), (the target of a farm's writes, ..), a chain's handover)`.

use crate::syntax::{hidden, local};
use proc_macro2::{Ident, Span, TokenStream};
use syn::Index;

/// An inner loop has one of its own, for the outer item's variables. It has only the fourth part.
pub fn name(level: usize) -> Ident {
    local(&format!("__environment{level}"), Span::call_site())
}

fn part(level: usize, path: &[usize], span: Span) -> TokenStream {
    let (name, path) = (
        local(&name(level).to_string(), span),
        path.iter().map(|&index| Index { index: index as u32, span: hidden(span) }),
    );
    code!(span=> #name.get() #(.#path)*)
}

pub fn stream(span: Span) -> TokenStream {
    part(0, &[0], span)
}

pub fn witness(nth: usize, span: Span) -> TokenStream {
    part(0, &[1, nth], span)
}

/// The farm's `PerWorker`, `ClusterFarm` or `DeviceFarm`.
pub fn workers(stage: usize, span: Span) -> TokenStream {
    part(0, &[2, stage, 0], span)
}

/// The `Shards` of the farm's `nth` state. On a cluster, the first is the witness of them all.
pub fn state(stage: usize, nth: usize, span: Span) -> TokenStream {
    part(0, &[2, stage, 1 + nth], span)
}

/// The farm's `OnTheFly`, which is its only state.
pub fn emitter(stage: usize, span: Span) -> TokenStream {
    state(stage, 0, span)
}

pub fn lent(level: usize, nth: usize, span: Span) -> TokenStream {
    part(level, &[3, nth], span)
}

pub fn total(nth: usize, span: Span) -> TokenStream {
    part(0, &[4, nth], span)
}

/// What the compiler has learnt from the body, for a deferred check.
pub fn inferred(nth: usize, span: Span) -> TokenStream {
    part(0, &[5, nth], span)
}

/// The variables that are passed as parameters, or one of them.
pub fn unaliased(nth: Option<usize>, span: Span) -> TokenStream {
    part(0, &Vec::from_iter([6].into_iter().chain(nth)), span)
}

pub fn target(nth: usize, span: Span) -> TokenStream {
    part(0, &[7, nth], span)
}

pub fn handover(span: Span) -> TokenStream {
    part(0, &[8], span)
}
