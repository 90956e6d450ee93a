//! Makes out what a macro call's arguments are, without its definition.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, LitStr, Macro, Pat, Token};

// A macro has no type to tell what it does, so the well-known ones are known by their names. They hold only the jumps that are
// written in their arguments, but for `bail!` and `ensure!`.

/// Those of std's that take expressions. The number is the position of the format string.
const STANDARD: [(&str, Option<usize>); 4] = [
    ("eprint eprintln format format_args panic print println todo unimplemented unreachable", Some(0)),
    ("assert debug_assert write writeln", Some(1)),
    ("assert_eq assert_ne debug_assert_eq debug_assert_ne", Some(2)),
    (
        "__fork cfg column concat dbg env file include_bytes include_str line matches module_path option_env stringify vec",
        None,
    ),
];
/// Those of other crates that only show the values that they are given.
const SHOWING: &str = "anyhow bail debug debug_span ensure error error_span event eyre format_err info info_span json log span \
    trace trace_span warn warn_span";
const AWAITING: &str = "join select select_biased try_join";

pub enum Arguments {
    List(Punctuated<Expr, Token![,]>),
    /// `vec![value; count]`
    Repeat(Box<[Expr; 2]>),
    /// `matches!(value, pattern if guard)`
    Match(Box<(Expr, Pat, Option<Expr>)>),
    /// `stringify!` and `cfg!`, whose words are not variables.
    Text,
    Unknown,
}

pub fn name(call: &Macro) -> String {
    call.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

pub fn standard(name: &str) -> Option<Option<usize>> {
    STANDARD.iter().find(|(names, _)| is_among(name, names)).map(|&(_, format)| format)
}

pub fn is_standard(call: &Macro) -> bool {
    standard(&name(call)).is_some()
}

pub fn is_known_name(name: &str) -> bool {
    standard(name).is_some() || is_among(name, SHOWING) || is_among(name, AWAITING) || name == "pin"
}

pub fn only_shows(call: &Macro) -> bool {
    is_standard(call) || is_among(&name(call), SHOWING)
}

pub fn writes(call: &Macro) -> bool {
    is_among(&name(call), "write writeln")
}

pub fn awaits(call: &Macro) -> bool {
    is_among(&name(call), AWAITING)
}

pub fn name_if_unknown(call: &Macro) -> Option<Ident> {
    call.path.segments.last().map(|last| last.ident.clone()).filter(|_| !only_shows(call))
}

/// Whether a list of words with spaces between has this one.
pub fn is_among(word: &str, list: &str) -> bool {
    !word.is_empty() && list.split_ascii_whitespace().any(|other| other == word)
}

/// In a macro that we don't know, any string may be one.
pub fn may_be_format_string(call: &Macro, position: usize) -> bool {
    standard(&name(call)).is_none_or(|format| format == Some(position))
}

impl Arguments {
    pub fn of(call: &Macro) -> Self {
        let repeat = |input: ParseStream| {
            let (value, _, count) = (input.parse()?, input.parse::<Token![;]>()?, input.parse()?);
            Ok(Self::Repeat(Box::new([value, count])))
        };
        let matches = |input: ParseStream| {
            let (value, _) = (input.parse()?, input.parse::<Token![,]>()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
            input.parse::<Option<Token![,]>>()?;
            Ok(Self::Match(Box::new((value, pattern, guard))))
        };
        let tokens = || call.tokens.clone();
        let parsed = match name(call).as_str() {
            "stringify" | "cfg" => Ok(Self::Text),
            "matches" => matches.parse2(tokens()),
            _ => Punctuated::parse_terminated.parse2(tokens()).map(Self::List).or_else(|_| repeat.parse2(tokens())),
        };
        parsed.unwrap_or(Self::Unknown)
    }

    /// The arguments as tokens again, if they were understood.
    pub fn tokens(&self) -> Option<TokenStream> {
        match self {
            Self::List(list) => Some(list.to_token_stream()),
            Self::Repeat(parts) => Some(quote!(#(#parts);*)),
            Self::Match(parts) => {
                let (value, pattern, guard) = (&parts.0, &parts.1, parts.2.iter());
                Some(quote!(#value, #pattern #(if #guard)*))
            }
            Self::Text | Self::Unknown => None,
        }
    }
}

/// Gives a call new tokens. An `assert!` without a message quotes its condition, so it is given the one that it had.
pub fn replace_arguments(call: &mut Macro, arguments: &Arguments, tokens: TokenStream) {
    let written = std::mem::replace(&mut call.tokens, tokens);
    if let (Arguments::List(list), "assert" | "debug_assert") = (arguments, name(call).as_str())
        && list.len() == 1
        && let Ok(written) = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(written)
    {
        let (condition, written) = (&list[0], &written[0]);
        let text = code!(written=> ::core::stringify!(#written));
        call.tokens = quote!(#condition, "{}{}", "assertion failed: ", #text);
    }
}

/// The variables that a format string names, as values, widths or precisions.
pub fn captures(format: &LitStr) -> Vec<Ident> {
    let text = format.value();
    let mut names = Vec::new();
    let mut rest = text.as_str();
    while let Some((_, after)) = rest.split_once('{') {
        if let Some(after) = after.strip_prefix('{') {
            rest = after;
            continue;
        }
        let Some((placeholder, after)) = after.split_once('}') else { break };
        let (value, spec) = placeholder.split_once(':').unwrap_or((placeholder, ""));
        names.push(value.trim());
        for count in spec.split_inclusive('$').filter_map(|part| part.strip_suffix('$')) {
            let word = count.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or(count);
            names.push(word.trim_start_matches('0'));
        }
        rest = after;
    }
    let variable =
        |name| Some(Ident::new(&<Ident as IdentExt>::parse_any.parse_str(name).ok()?.to_string(), format.span()));
    let is_word =
        |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_') && !name.starts_with(char::is_numeric);
    names.into_iter().filter(is_word).filter_map(variable).collect()
}

/// Every word in tokens of unknown meaning that could be a variable.
pub fn possible_variables(tokens: TokenStream) -> Vec<Ident> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut found = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => found.extend(possible_variables(group.stream())),
            TokenTree::Literal(_) => found.extend(syn::parse2(token.clone().into()).iter().flat_map(captures)),
            TokenTree::Ident(word) if stands_alone(&tokens, at) => found.push(word.clone()),
            _ => {}
        }
    }
    found
}

/// Whether the word at `at` is not a field, a label, a macro's name or parameter, or a part of a path.
pub fn stands_alone(tokens: &[TokenTree], at: usize) -> bool {
    let punct = |offset: isize| match tokens.get(at.wrapping_add_signed(offset)) {
        Some(TokenTree::Punct(punct)) => (punct.as_char(), punct.spacing() == Spacing::Joint),
        _ => (' ', false),
    };
    let is_field = punct(-1).0 == '.' && punct(-2) != ('.', true);
    let in_path = [-2, 1].into_iter().any(|first| punct(first) == (':', true) && punct(first + 1).0 == ':');
    !(is_field || in_path || matches!(punct(-1).0, '\'' | '$') || punct(1) == ('!', false))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(idents: Vec<Ident>) -> String {
        idents.iter().map(Ident::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn format_strings_name_values_widths_and_precisions() {
        for (format, expected) in [
            ("{a} {b:?} {} {0} {c }", "a b c"),
            ("{x:>width$.digits$} {:0w$} {:1$} {:$<y$}", "x width digits w y"),
            ("{{no}} {{{yes}}} {größe} {type} {\"json\": 1} {open", "yes größe type"),
        ] {
            assert_eq!(names(captures(&syn::parse_quote!(#format))), expected);
        }
    }

    #[test]
    fn unknown_tokens_give_every_word_that_may_be_a_variable() {
        let tokens = quote!(a => b.field, 0..c, m::f(d), inner!("{e}"), 'label, $param, g != h);
        assert_eq!(names(possible_variables(tokens)), "a b c d e g h");
    }
}
