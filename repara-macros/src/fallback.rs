//! On an error the function is still emitted, without its attributes, so that the error comes alone.

use crate::parse::Marker;
use crate::syntax::{compile_error, is_punct, regrouped};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

pub fn report(error: &syn::Error, item: TokenStream) -> TokenStream {
    TokenStream::from_iter([compile_error(error), erase(item)])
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_has_no_path_that_depends_on_the_edition() {
        let error = syn::Error::new(proc_macro2::Span::call_site(), "core: no");
        let report = super::report(
            &error,
            quote::quote!(
                fn f() {}
            ),
        );
        assert_eq!(report.to_string(), quote::quote!(compile_error! { "core: no" } fn f() {}).to_string());
    }
}
