//! Which variables are the ends of a channel.

use super::answer::Answer;
use super::origins::Found;
use super::scope::Surroundings;
use crate::parse::stream::Header;
use crate::syntax::ident::hidden;
use crate::syntax::names::{callee, is_among};
use crate::syntax::tokens::has_word;
use crate::syntax::uses::Uses;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use std::rc::Rc;
use syn::Expr;

/// The methods of a receiver that the runtime watches.
pub const RECEIVING: &str = "recv recv_deadline recv_timeout try_iter try_recv";

/// A value that says whether `holder` is a receiver.
pub fn kind_of(holder: &impl ToTokens, span: Span) -> TokenStream {
    quote_spanned! {hidden(span)=>
        ({
            #[allow(unused_imports)]
            use __rt::channel::methods::*;
            let __receiver = (&&&&__rt::Witness::of(&#holder)).__receiver();
            (&&__rt::channel::Methods::new(__receiver, |__it| __it.try_recv(), |__it, __time| __it.recv_timeout(__time))).__kind()
        })
    }
}

pub fn is_receiver(around: &Surroundings, found: &Found) -> Answer {
    let (span, kind) = (hidden(found.place.root.span()), kind_of(&found.place, found.place.root.span()));
    // Asking settles a type that is still open, which that of plain data may be.
    let is_asked =
        found.is_in_reach && !found.is_static() && around.declaration(found).is_some_and(|it| !it.is_collection);
    if is_asked { Answer::asked(quote_spanned!(span=> #kind.is_receiver())) } else { false.into() }
}

/// Whether one `let` has made the two, as it does a channel's ends.
pub fn are_ends(around: &Surroundings, one: &Found, other: &Found) -> bool {
    one.place.root != other.place.root
        && around.value_of(one).zip(around.value_of(other)).is_some_and(|(one, other)| Rc::ptr_eq(one, other))
}

fn is_polling(code: &Expr) -> bool {
    has_word(code.to_token_stream(), &|word| word != "recv" && is_among(word, RECEIVING))
}

/// The variables that an iterator's value polls, itself or through those that it is made of.
pub fn polled_by(around: &Surroundings, iterator: &Found) -> Vec<Found> {
    let is_lazy =
        |value: &&Rc<Expr>| callee(value).is_some_and(|name| !is_among(&name, "collect count from_iter sum unwrap"));
    let Some(value) = around.value_of(iterator).filter(is_lazy) else { return Vec::new() };
    let ingredients = around.ingredients(iterator).into_iter().map(|(given, _)| given);
    ingredients.flat_map(|given| if is_polling(value) { vec![given] } else { polled_by(around, &given) }).collect()
}

pub fn polls(around: &Surroundings, items: &Expr) -> bool {
    let mut variables = Uses::in_expr(items).into_iter().filter_map(|used| around.locate(&used.place));
    is_polling(items) || variables.any(|found| !polled_by(around, &found).is_empty())
}

/// Whether the function makes an iterator of a closure, whose waits are then watched.
pub fn takes_a_closure(function: &str) -> bool {
    is_among(function, "from_fn repeat_with")
}

pub fn is_made_by_a_closure(header: &Header) -> bool {
    header.expr().is_some_and(|items| has_word(items.to_token_stream(), &takes_a_closure))
}
