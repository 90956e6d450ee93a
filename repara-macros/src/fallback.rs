//! On an error the function is still emitted, without its attributes, so that the error comes alone.

use crate::parse::Marker;
use crate::syntax::{is_punct, regrouped};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

pub fn report(error: &syn::Error, item: TokenStream) -> TokenStream {
    TokenStream::from_iter([error.to_compile_error(), erase(item)])
}

pub fn erase(tokens: TokenStream) -> TokenStream {
    let mut kept: Vec<TokenTree> = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(group) if is_marker(&group) && is_punct(kept.last(), '#') => drop(kept.pop()),
            TokenTree::Group(group) => kept.push(regrouped(&group, erase(group.stream()))),
            other => kept.push(other),
        }
    }
    kept.into_iter().collect()
}

fn is_marker(group: &Group) -> bool {
    group.delimiter() == Delimiter::Bracket
        && matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(name)) if Marker::named(&name).is_some())
}
