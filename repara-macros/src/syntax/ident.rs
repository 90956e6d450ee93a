//! The user's names, and those of the generated code.

use proc_macro2::{Ident, Span, TokenStream};

pub fn name_of(ident: &Ident) -> String {
    let name = ident.to_string();
    name.strip_prefix("r#").map(str::to_owned).unwrap_or(name)
}

pub fn same(one: &Ident, other: &Ident) -> bool {
    name_of(one) == name_of(other)
}

/// Whether it is spelt as a constant or a variant is, and not as a variable.
pub fn is_capitalized(ident: &Ident) -> bool {
    name_of(ident).starts_with(char::is_uppercase)
}

/// Whether it is spelt as a constant or a `static` is.
pub fn is_shouted(ident: &Ident) -> bool {
    is_capitalized(ident) && !name_of(ident).contains(char::is_lowercase)
}

/// A span that reports at `place`, but whose names can't meet the user's.
pub fn hidden(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// A variable of the generated code.
pub fn local(name: &str, place: Span) -> Ident {
    Ident::new(name, hidden(place))
}

/// The same variable, reported at another place.
pub fn relocated(name: &Ident, place: Span) -> Ident {
    Ident::new(&name.to_string(), name.span().located_at(place))
}

/// The path of the runtime's `expansion` module.
pub fn runtime(place: Span) -> TokenStream {
    #[cfg(feature = "renamed")]
    if let Ok(proc_macro_crate::FoundCrate::Name(renamed)) = proc_macro_crate::crate_name("repara") {
        let renamed = local(&renamed, place);
        return code!(place=> ::#renamed::__private);
    }
    code!(place=> ::repara::__private)
}
