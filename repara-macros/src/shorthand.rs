//! The macros that this crate is written with.

/// Generated code. It is reported at a span or at some tokens, and its names can't meet the user's.
macro_rules! code {
    ($at:expr=> $($code:tt)*) => {
        quote::quote_spanned!(crate::syntax::hidden(syn::spanned::Spanned::span(&$at))=> $($code)*)
    };
}

/// The same, parsed.
macro_rules! parsed {
    ($at:expr=> $($code:tt)*) => {
        syn::parse_quote_spanned!(crate::syntax::hidden(syn::spanned::Spanned::span(&$at))=> $($code)*)
    };
}

/// Returns a compile error, at a span or at some tokens.
macro_rules! refuse {
    (at $span:expr, $($message:tt)*) => { return Err(syn::Error::new($span, format!($($message)*))) };
    ($tokens:expr, $($message:tt)*) => { return Err(syn::Error::new_spanned(&$tokens, format!($($message)*))) };
}

/// A `Refusal` between two `Line`s, with its message and its advice.
macro_rules! refusal {
    ($from:ident $to:ident, $message:literal; $advice:literal) => {
        crate::analyze::Refusal { message: format!($message), advice: format!($advice), from: $from.0, to: $to.0 }
    };
}
