//! Searches code as tokens, which also reaches into macros' arguments.

use super::macro_call;
use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::HashSet;

/// Calls `visit` at every token, however deep, with the one before it and with those from it on.
fn each_token(tokens: TokenStream, visit: &mut impl FnMut(Option<&TokenTree>, &[TokenTree])) {
    let tokens = Vec::from_iter(tokens);
    for (at, token) in tokens.iter().enumerate() {
        visit(tokens[..at].last(), &tokens[at..]);
        if let TokenTree::Group(group) = token {
            each_token(group.stream(), visit);
        }
    }
}

pub fn is_punct(token: Option<&TokenTree>, wanted: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == wanted)
}

pub fn has_word_that(tokens: TokenStream, is_wanted: &impl Fn(&str) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => has_word_that(group.stream(), is_wanted),
        word => is_wanted(&word.to_string()),
    })
}

/// Whether it has one of the `words`, which have spaces between.
pub fn has_word(code: &(impl ToTokens + ?Sized), words: &str) -> bool {
    has_word_that(code.to_token_stream(), &|word| macro_call::is_among(word, words))
}

/// The same group around other tokens.
pub fn regrouped(group: &Group, inside: TokenStream) -> TokenTree {
    let mut rebuilt = Group::new(group.delimiter(), inside);
    rebuilt.set_span(group.span());
    rebuilt.into()
}

/// As it is written, without spaces.
pub fn spelling(code: &impl ToTokens) -> String {
    code.to_token_stream().to_string().replace(char::is_whitespace, "")
}

/// The names of the macros that are called.
pub fn macros_in(tokens: TokenStream) -> Vec<String> {
    let mut names = Vec::new();
    each_token(tokens, &mut |_, rest| {
        if let [TokenTree::Ident(name), bang, TokenTree::Group(_), ..] = rest
            && is_punct(Some(bang), '!')
        {
            names.push(name.to_string());
        }
    });
    names.retain(|name| !macro_call::is_among(name, "break if in match return while"));
    names
}

pub fn has_unknown_macro(tokens: TokenStream) -> bool {
    macros_in(tokens).iter().any(|name| !macro_call::is_known_name(name))
}

/// Where a function of this name is first called.
pub fn find_call(code: &impl ToTokens, function: &str) -> Option<Span> {
    let mut found = None;
    each_token(code.to_token_stream(), &mut |before, rest| {
        if let [TokenTree::Ident(name), TokenTree::Group(_), ..] = rest
            && name == function
            && !is_punct(before, '.')
        {
            found.get_or_insert(name.span());
        }
    });
    found
}

pub fn words_in_attributes(tokens: TokenStream) -> HashSet<String> {
    let mut words = HashSet::new();
    each_token(tokens, &mut |before, rest| {
        if let (true, TokenTree::Group(attribute)) = (is_punct(before, '#'), &rest[0]) {
            words.extend(macro_call::possible_variables(attribute.stream()).iter().map(Ident::to_string));
        }
    });
    words
}

/// The names of the constants and statics that are declared, among others.
pub fn declared_items(tokens: TokenStream) -> HashSet<String> {
    let mut names = HashSet::new();
    each_token(tokens, &mut |before, rest| {
        if matches!(before, Some(TokenTree::Ident(word)) if macro_call::is_among(&word.to_string(), "const mut static"))
        {
            names.insert(rest[0].to_string());
        }
    });
    names
}

/// The calls have the user's spans, and in edition 2015 their `::core::` would name a module of the user's crate.
pub fn compile_error(error: &syn::Error) -> TokenStream {
    error.to_compile_error().into_iter().filter(|it| !matches!(it.to_string().as_str(), ":" | "core")).collect()
}
