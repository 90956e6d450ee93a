//! The forms that an attribute's arguments take. `in(..)` isn't a `Meta`, so they are parsed by hand.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, Meta, Result, Token, token};

pub enum Arg {
    /// `unordered`
    Word(Ident),
    /// `hash(key)`
    Call(Ident, token::Paren, TokenStream),
    /// `name = "fit"`
    Setting(Ident, Expr),
    Other(Expr),
}

impl Parse for Arg {
    fn parse(input: ParseStream) -> Result<Self> {
        let ends = |rest: ParseStream| rest.is_empty() || rest.peek(Token![,]);
        let ahead = input.fork();
        let Ok(word) = ahead.call(Ident::parse_any) else { return input.parse().map(Self::Other) };
        let arg = if ends(&ahead) {
            Self::Word(word)
        } else if ahead.peek(Token![=]) && !ahead.peek(Token![==]) {
            ahead.parse::<Token![=]>()?;
            Self::Setting(word, ahead.parse()?)
        } else if ahead.peek(token::Paren) {
            let inside;
            Self::Call(word, syn::parenthesized!(inside in ahead), inside.parse()?)
        } else {
            return input.parse().map(Self::Other);
        };
        if !ends(&ahead) {
            return input.parse().map(Self::Other);
        }
        input.advance_to(&ahead);
        Ok(arg)
    }
}

impl ToTokens for Arg {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Word(word) | Self::Setting(word, _) => word.to_tokens(tokens),
            Self::Call(word, parens, inside) => {
                word.to_tokens(tokens);
                parens.surround(tokens, |tokens| inside.to_tokens(tokens));
            }
            Self::Other(expr) => expr.to_tokens(tokens),
        }
    }
}

impl Arg {
    /// The argument's form, as the manual spells it: `unordered`, `hash(..)` or `name = ..`.
    pub fn form(&self) -> String {
        match self {
            Self::Word(word) => word.to_string(),
            Self::Call(word, ..) => format!("{word}(..)"),
            Self::Setting(word, _) => format!("{word} = .."),
            Self::Other(_) => String::new(),
        }
    }

    /// What is in the parentheses, or after the `=`.
    pub fn value<T: Parse>(&self) -> Result<T> {
        match self {
            Self::Setting(_, value) => syn::parse2(value.to_token_stream()),
            _ => match <[T; 1]>::try_from(self.values()?) {
                Ok([value]) => Ok(value),
                Err(_) => refuse!(self, "`{}` takes exactly one argument", self.form()),
            },
        }
    }

    pub fn values<T: Parse>(&self) -> Result<Vec<T>> {
        let Self::Call(_, _, inside) = self else { return Ok(Vec::new()) };
        Ok(Punctuated::<T, Token![,]>::parse_terminated.parse2(inside.clone())?.into_iter().collect())
    }

    pub fn unknown(&self, attribute: &str, forms: &'static str) -> Error {
        let advice = match nearest(&self.form(), forms) {
            Some(form) => format!("did you mean `{form}`?"),
            None => format!("it takes `{}`", forms.replace(", ", "`, `")),
        };
        Error::new_spanned(self, format!("`#[{attribute}]` has no argument `{}`: {advice}", self.to_token_stream()))
    }

    /// Stores an option that may be given only once.
    pub fn set<T>(&self, slot: &mut Option<T>, what: &str, value: T) -> Result<()> {
        match slot.replace(value) {
            Some(_) => refuse!(self, "the {what} is given twice: keep one"),
            None => Ok(()),
        }
    }
}

pub fn of<T: Parse>(attribute: &Attribute) -> Result<Vec<T>> {
    match attribute.meta {
        Meta::Path(_) => Ok(Vec::new()),
        _ => Ok(attribute.parse_args_with(Punctuated::<T, Token![,]>::parse_terminated)?.into_iter().collect()),
    }
}

/// The form whose word is a slip of the keyboard away from that of `form`.
pub fn nearest(form: &str, forms: &'static str) -> Option<&'static str> {
    let word = |form: &str| form.trim_end_matches(['(', '.', ')', '=', ' ']).to_owned();
    let distance = |known: &str| strsim::damerau_levenshtein(&word(form), &word(known));
    forms.split(", ").filter(|known| distance(known) <= word(known).len() / 4).min_by_key(|known| distance(known))
}

pub fn value_after_equals(input: ParseStream) -> Result<Option<Expr>> {
    input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()
}
