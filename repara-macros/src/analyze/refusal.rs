//! Why a loop can't be run with the plain loop's result, and what to write.

use crate::syntax::place::Place;
use proc_macro2::{Ident, Span};
use quote::quote;
use syn::Error;

#[derive(Clone)]
pub struct Refusal {
    pub message: String,
    pub advice: String,
    /// The two places that conflict, in the program's order. The error shows both, and what is between.
    pub from: Span,
    pub to: Span,
}

impl From<Refusal> for Error {
    fn from(Refusal { message, advice, from, to }: Refusal) -> Self {
        let (from, to) = (Ident::new("from", from), Ident::new("to", to));
        Self::new_spanned(quote!(#from #to), format!("{message}: {advice}"))
    }
}

/// A refusal that holds only if the compiler finds that its subject is changed.
pub struct Doubt {
    pub subject: Subject,
    pub refusal: Refusal,
}

pub enum Subject {
    /// What a stage is lent, by its place among the loans.
    Loan(usize),
    /// A variable that the iterator of a `for` may change as it goes.
    InHeader(Place),
    /// One that is moved into that iterator, and that borrows from something.
    MovedIntoHeader,
    /// One that the iterator takes from, if it is a channel's receiver.
    Channel(Place),
    /// One that two stages share, if it is a lock or an atomic.
    Shared(Place),
    /// One that stages or workers share, and that the `nth` such use may change.
    Viewed(usize),
    /// A variable of the loop's pattern, if it is a `&mut`.
    Element(Ident),
}

/// " on line 7", where the compiler says so.
pub fn on_line(span: Span) -> String {
    if proc_macro::is_available() { format!(" on line {}", span.unwrap().line()) } else { String::new() }
}
