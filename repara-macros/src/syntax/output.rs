//! `print!` and its like, `stdout().flush()` and `process::exit` go through the runtime's `printing` module.
//!
//! They are found among the tokens, so those in closures and in macros' arguments are too.

use crate::syntax::ident::{hidden, local};
use crate::syntax::tokens::has_word;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

/// What some code does.
#[derive(Clone, Copy, Default)]
pub struct Found {
    pub stdout: bool,
    pub stderr: bool,
    pub exits: bool,
    /// Given beforehand: the name `exit` is a variable's.
    pub is_exit_a_variable: bool,
}

/// The code with the runtime's calls in it.
pub fn replace(code: TokenStream, found: &mut Found) -> TokenStream {
    let mut done: Vec<TokenTree> = Vec::new();
    for token in code {
        let TokenTree::Group(group) = token else {
            done.push(token);
            continue;
        };
        let is_quoted = ["stringify!", "quote!"].iter().any(|name| start_of(&done, &[name]).is_some());
        let inside = if is_quoted { group.stream() } else { replace(group.stream(), found) };
        match call(&done, &inside, group.delimiter(), found) {
            Some((start, call)) => drop(done.splice(start.., call)),
            None => {
                let mut rebuilt = Group::new(group.delimiter(), inside);
                rebuilt.set_span(group.span());
                done.push(rebuilt.into());
            }
        }
    }
    done.into_iter().collect()
}

/// If `before` ends in the name of one of those calls: where that begins, and what replaces it and its `arguments`.
fn call(
    before: &[TokenTree],
    arguments: &TokenStream,
    delimiter: Delimiter,
    found: &mut Found,
) -> Option<(usize, TokenStream)> {
    let last = before.last().filter(|last| {
        !matches!(last, TokenTree::Group(_)) && ["!", "flush", "exit"].contains(&last.to_string().as_str())
    })?;
    let span = hidden(last.span());
    let written = |start: usize| TokenStream::from_iter(before[start..].iter().cloned());
    for name in ["print", "println", "eprint", "eprintln"] {
        let Some(start) =
            start_of(before, &[&format!("::std::{name}!"), &format!("std::{name}!"), &format!("{name}!")])
        else {
            continue;
        };
        let (is_used, stream) =
            if name.starts_with('e') { (&mut found.stderr, "Stderr") } else { (&mut found.stdout, "Stdout") };
        *is_used = true;
        // A loop inside this one has had its own replaced.
        let is_replaced = has_word(arguments.clone(), &|word| word == "__text");
        let (name, text) = (written(start), if arguments.is_empty() { quote!("") } else { arguments.clone() });
        let stream = local(stream, span);
        let call = quote_spanned!(span=> { __rt::print(__rt::StdStream::#stream, |__text| #name("{}", __text), ::core::format_args!(#text)); });
        return (!is_replaced).then_some((start, call));
    }
    if delimiter != Delimiter::Parenthesis {
        return None;
    }
    if let Some(start) = start_of(
        before,
        &["::std::io::stdout().flush", "std::io::stdout().flush", "io::stdout().flush", "stdout().flush"],
    ) {
        let flush = written(start);
        return Some((start, quote_spanned!(span=> __rt::flush(|| #flush()))));
    }
    let start = start_of(before, &["::std::process::exit", "std::process::exit", "process::exit", "exit"])?;
    let is_variable = before[start..].len() == 1 && found.is_exit_a_variable;
    let (function, code) = (written(start), syn::parse2::<syn::Expr>(arguments.clone()).ok().filter(|_| !is_variable)?);
    found.exits = true;
    Some((start, quote_spanned!(span=> __rt::exit(#function, #code))))
}

/// Where `tokens` end in one of the `spellings`, and not as the end of a longer path, a method's name or a definition.
fn start_of(tokens: &[TokenTree], spellings: &[&str]) -> Option<usize> {
    let text = |token: &TokenTree| match token {
        TokenTree::Group(group) if !group.stream().is_empty() => "(..)".to_owned(),
        other => other.to_token_stream().to_string(),
    };
    let start_of_one = |spelling: &&str| {
        let (mut rest, mut start) = (*spelling, tokens.len());
        while !rest.is_empty() {
            start = start.checked_sub(1)?;
            rest = rest.strip_suffix(&text(&tokens[start]))?;
        }
        let before = Vec::from_iter(tokens[..start].iter().rev().take(2).map(text));
        let is_inside = match Vec::from_iter(before.iter().map(String::as_str))[..] {
            [":", ":"] | ["fn" | "$", ..] => true,
            [".", ref earlier @ ..] => earlier != ["."],
            _ => false,
        };
        (!is_inside).then_some(start)
    };
    spellings.iter().find_map(start_of_one)
}
