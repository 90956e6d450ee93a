//! On an error the function is still emitted, without its attributes, so that the error comes alone.

use crate::parse::attr::Marker;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

pub fn report(error: &syn::Error, item: TokenStream) -> TokenStream {
    let mut tokens = error.to_compile_error();
    tokens.extend(erase(item));
    tokens
}

pub fn erase(tokens: TokenStream) -> TokenStream {
    let mut kept: Vec<TokenTree> = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(group)
                if is_marker(&group) && matches!(kept.last(), Some(TokenTree::Punct(p)) if p.as_char() == '#') =>
            {
                kept.pop();
            }
            TokenTree::Group(group) => {
                let mut erased = Group::new(group.delimiter(), erase(group.stream()));
                erased.set_span(group.span());
                kept.push(erased.into());
            }
            other => kept.push(other),
        }
    }
    kept.into_iter().collect()
}

fn is_marker(group: &Group) -> bool {
    group.delimiter() == Delimiter::Bracket
        && matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(name)) if Marker::named(&name).is_some())
}
