//! `print!` and its like, `stdout().flush()` and `process::exit` go through the runtime's `printing` module.
//!
//! They are found among the tokens, so those in closures and in macros' arguments are too.

use super::{has_word, hidden, local, regrouped};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};

/// What some code does.
#[derive(Clone, Copy, Default)]
pub struct Found {
    pub stdout: bool,
    pub stderr: bool,
    pub exits: bool,
    /// Given beforehand: the name `exit` is a variable's.
    pub is_exit_a_variable: bool,
}

/// Whether the code has any of them.
pub fn is_in(code: &impl ToTokens) -> bool {
    let mut found = Found::default();
    replace(code.to_token_stream(), &mut found);
    found.stdout || found.stderr || found.exits
}

/// The code with the runtime's calls in it.
pub fn replace(code: TokenStream, found: &mut Found) -> TokenStream {
    let mut done: Vec<TokenTree> = Vec::new();
    for token in code {
        let TokenTree::Group(group) = token else {
            done.push(token);
            continue;
        };
        let is_quoted = start_of(&done, "stringify! quote!").is_some();
        let inside = if is_quoted { group.stream() } else { replace(group.stream(), found) };
        match call(&done, &group, &inside, found) {
            Some((start, call)) => drop(done.splice(start.., call)),
            None => done.push(regrouped(&group, inside)),
        }
    }
    done.into_iter().collect()
}

/// If `before` ends in the name of one of those calls: where that begins, and what replaces it and its `arguments`.
fn call(
    before: &[TokenTree],
    group: &Group,
    arguments: &TokenStream,
    found: &mut Found,
) -> Option<(usize, TokenStream)> {
    let names = if group.delimiter() == Delimiter::Parenthesis { "! exit flush" } else { "!" };
    let last = before.last().filter(|it| !matches!(it, TokenTree::Group(_)) && has_word(it, names))?;
    let span = hidden(last.span());
    let written = |start: usize| TokenStream::from_iter(before[start..].iter().cloned());
    for name in ["print", "println", "eprint", "eprintln"] {
        let Some(start) = start_of(before, &format!("::std::{name}! std::{name}! {name}!")) else { continue };
        let (is_used, stream) =
            if name.starts_with('e') { (&mut found.stderr, "Stderr") } else { (&mut found.stdout, "Stdout") };
        *is_used = true;
        // A loop inside this one has had its own replaced.
        let is_replaced = has_word(&arguments, "__text");
        let (name, text) = (written(start), if arguments.is_empty() { quote!("") } else { arguments.clone() });
        let stream = local(stream, span);
        let call = code!(span=> { __rt::print(__rt::StdStream::#stream, |__text| #name("{}", __text), ::core::format_args!(#text)); });
        return (!is_replaced).then_some((start, call));
    }
    let flushes = "::std::io::stdout().flush std::io::stdout().flush io::stdout().flush stdout().flush";
    if let Some(start) = start_of(before, flushes) {
        let flush = written(start);
        return Some((start, code!(span=> __rt::flush(|| #flush()))));
    }
    let start = start_of(before, "::std::process::exit std::process::exit process::exit exit")?;
    let is_variable = before[start..].len() == 1 && found.is_exit_a_variable;
    let (function, code) = (written(start), syn::parse2::<syn::Expr>(arguments.clone()).ok().filter(|_| !is_variable)?);
    found.exits = true;
    Some((start, code!(span=> __rt::exit(#function, #code))))
}

/// Where `tokens` end in one of the `spellings`, and not as the end of a longer path, a method's name or a definition.
fn start_of(tokens: &[TokenTree], spellings: &str) -> Option<usize> {
    let text = |token: &TokenTree| match token {
        TokenTree::Group(group) if !group.stream().is_empty() => "(..)".to_owned(),
        other => other.to_token_stream().to_string(),
    };
    let start_of_one = |spelling: &str| {
        let (mut rest, mut start) = (spelling, tokens.len());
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
    spellings.split(' ').find_map(start_of_one)
}
