//! `print!`, `println!`, `stdout().flush()` and `process::exit` go through the runtime's `printing` module.
//!
//! They are found among the tokens once all else is done, so those in closures and in macros' arguments are too.

use crate::analyze::exits::Exit;
use crate::analyze::variables::Variables;
use crate::parse::stream::{Stage, Stream};
use crate::syntax::ident::hidden;
use crate::syntax::jumps::has_word;
use crate::syntax::macro_call;
use crate::syntax::names::{self, is_among};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};

/// How a loop prints, if it does, or ends the process.
#[derive(Clone, Copy)]
pub struct Console {
    /// Text must wait for the earlier items.
    pub orders_text: bool,
}

#[derive(Default)]
struct Found {
    prints: bool,
    exits: bool,
}

/// `exits` are each stage's.
pub fn console(stream: &Stream, exits: &[Vec<Exit>], variables: &Variables) -> Option<Console> {
    let code_of = |(at, Stage { statements, .. }): (usize, &Stage)| {
        let header = stream.header.expr().filter(|_| at == 0).into_iter();
        quote!(#(if #header {})* #(#statements)*)
    };
    let stages = Vec::from_iter(stream.stages.iter().enumerate().map(code_of).map(|code| {
        let mut found = Found::default();
        replace(code.clone(), variables, &mut found);
        (code, found)
    }));
    let Some(first) = stages.iter().position(|(_, found)| found.prints) else {
        return stages.iter().any(|(_, found)| found.exits).then_some(Console { orders_text: false });
    };
    // One sequential stage prints in order by itself, and so keeps its text in step with that of the functions that it calls.
    let is_alone = stream.stages[first].attr.farm.is_none()
        && exits[first + 1..].iter().all(Vec::is_empty)
        && stages[first + 1..].iter().all(|(code, found)| !found.prints && !found.exits && !may_write_or_leave(code));
    let is_relaxed = stream.first_relaxed().is_some_and(|farm| stages[farm..].iter().any(|(_, found)| found.prints));
    Some(Console { orders_text: !is_alone && !is_relaxed && !stream.attr.is_map })
}

fn may_write_or_leave(code: &TokenStream) -> bool {
    struct Macros(bool);

    impl names::Observer for Macros {
        fn statement_macro(&mut self, call: &syn::Macro, _: &names::Scope) {
            self.0 |= macro_call::may_bind(call);
        }
    }

    let mut macros = Macros(false);
    names::walk_expr(&mut syn::parse_quote!({ #code }), &mut macros);
    macros.0 || has_word(code.clone(), &|word| is_among(word, "stdout write write_all writeln"))
}

pub fn rewrite(code: TokenStream, variables: &Variables) -> TokenStream {
    replace(code, variables, &mut Found::default())
}

fn replace(code: TokenStream, variables: &Variables, found: &mut Found) -> TokenStream {
    let mut done: Vec<TokenTree> = Vec::new();
    for token in code {
        let TokenTree::Group(group) = token else {
            done.push(token);
            continue;
        };
        let is_quoted = ["stringify!", "quote!"].iter().any(|name| start_of(&done, &[name]).is_some());
        let inside = if is_quoted { group.stream() } else { replace(group.stream(), variables, found) };
        match call(&done, &inside, group.delimiter(), variables, found) {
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
    variables: &Variables,
    found: &mut Found,
) -> Option<(usize, TokenStream)> {
    let span = hidden(before.last()?.span());
    let written = |start: usize| TokenStream::from_iter(before[start..].iter().cloned());
    if let Some(start) =
        start_of(before, &["::std::print!", "::std::println!", "std::print!", "std::println!", "print!", "println!"])
    {
        found.prints = true;
        // A loop inside this one has had its own replaced.
        let is_replaced = has_word(arguments.clone(), &|word| word == "__text");
        let (name, text) = (written(start), if arguments.is_empty() { quote!("") } else { arguments.clone() });
        let call = quote_spanned!(span=> { __rt::print(|__text| #name("{}", __text), ::core::format_args!(#text)); });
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
    found.exits |= start_of(before, &["__rt::exit"]).is_some();
    let start = start_of(before, &["::std::process::exit", "std::process::exit", "process::exit", "exit"])?;
    let is_variable = matches!(&before[start..], [TokenTree::Ident(name)] if variables.contains(name));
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
