//! Which variables are the ends of a channel.

use super::{Answer, Outer, Surroundings};
use crate::syntax::{Uses, callee, has_word, is_among};
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use std::rc::Rc;
use syn::Expr;

/// The methods of a receiver that the runtime watches.
pub const RECEIVING: &str = "recv recv_deadline recv_timeout try_iter try_recv";

/// A value that says whether `holder` is a receiver.
pub fn kind_of(holder: &impl ToTokens, span: Span) -> TokenStream {
    code! {span=>
        ({
            #[allow(unused_imports)]
            use __rt::channel::methods::*;
            let __receiver = (&&&&__rt::Witness::of(&#holder)).__receiver();
            (&&__rt::channel::Methods::new(__receiver, |__it| __it.try_recv(), |__it, __time| __it.recv_timeout(__time))).__kind()
        })
    }
}

pub fn is_receiver(found: &Outer) -> Answer {
    let kind = kind_of(&found.place, found.place.root.span());
    // Asking settles a type that is still open, which that of plain data may be.
    let is_asked = found.is_in_reach && found.declaration().is_some_and(|it| !it.is_collection);
    Answer::asked(code!(found.place.root=> #kind.is_receiver())) & is_asked
}

/// Whether one `let` has made the two, as it does a channel's ends.
pub fn are_ends(one: &Outer, other: &Outer) -> bool {
    one.place.root != other.place.root && one.value().zip(other.value()).is_some_and(|(a, b)| Rc::ptr_eq(a, b))
}

fn is_polling(code: &Expr) -> bool {
    has_word(code, RECEIVING.trim_start_matches("recv "))
}

/// The variables that an iterator's value polls, itself or through those that it is made of.
pub fn polled_by<'a>(iterator: &Outer<'a>) -> Vec<Outer<'a>> {
    let is_lazy = |name: String| !is_among(&name, "collect count from_iter sum unwrap");
    let Some(value) = iterator.value().filter(|it| callee(it).is_some_and(is_lazy)) else { return Vec::new() };
    let ingredients = iterator.ingredients().into_iter().map(|(given, _)| given);
    ingredients.flat_map(|given| if is_polling(value) { vec![given] } else { polled_by(&given) }).collect()
}

pub fn polls(around: &Surroundings, items: &Expr) -> bool {
    let mut variables = Uses::of(items).into_iter().filter_map(|used| around.locate(&used.place));
    is_polling(items) || variables.any(|found| !polled_by(&found).is_empty())
}

/// The functions that make an iterator of a closure, whose waits are then watched.
pub const TAKING_A_CLOSURE: &str = "from_fn repeat_with";
