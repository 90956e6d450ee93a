//! Whether a loop prints, or ends the process.

use super::Surroundings;
use crate::parse::Stream;
use crate::syntax::{output, output::Found};
use proc_macro2::{Ident, Span};
use quote::quote;

#[derive(Clone, Copy)]
pub struct Console {
    pub found: Found,
    /// Text must wait for the earlier items. It needn't in a `#[map]`, or once order has been relaxed.
    pub orders_text: bool,
}

pub fn of(stream: &Stream, around: &Surroundings) -> Option<Console> {
    let start =
        Found { is_exit_a_variable: around.find(&Ident::new("exit", Span::call_site())).is_some(), ..Found::default() };
    let from_stage = |first: usize| {
        let (header, mut found) = (stream.header.expr().filter(|_| first == 0), start);
        let statements = stream.own_stages()[first..].iter().flat_map(|stage| &stage.statements);
        output::replace(quote!(#header; #(#statements)*), &mut found);
        found
    };
    let (found, prints) = (from_stage(0), |found: Found| found.stdout || found.stderr);
    let is_relaxed = stream.attr.is_map || stream.first_relaxed().map(from_stage).is_some_and(prints);
    (prints(found) || found.exits).then_some(Console { found, orders_text: !is_relaxed })
}
