//! A variable, or a field of one.

use super::{is_punct, macro_call, name_of};
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use std::fmt;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, Member, Result, Token, UnOp};

/// A variable or a field of one, as an attribute names it: `total`, `self.counts` or `*sum`.
#[derive(Clone)]
pub struct Place {
    star: Option<Token![*]>,
    pub root: Ident,
    fields: Vec<(Token![.], Member)>,
    /// As it is spelt, without its `*`. Places are compared often, and the compiler's tokens are slow to spell.
    text: String,
}

impl Place {
    pub fn of(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Path(path) if path.qself.is_none() => path.path.get_ident().cloned().map(Self::from),
            Expr::Group(group) => Self::of(&group.expr),
            Expr::Field(field) => Self::of(&field.base).map(|place| place.field(field.dot_token, field.member.clone())),
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(star), expr, .. }) => {
                Self::of(expr).filter(|place| place.star.is_none()).map(|place| Self { star: Some(*star), ..place })
            }
            _ => None,
        }
    }

    fn field(mut self, dot: Token![.], member: Member) -> Self {
        self.text = format!("{}.{}", self.text, member.to_token_stream());
        self.fields.push((dot, member));
        self
    }

    /// The variable, and each place on the way from there to this one.
    pub fn prefixes(&self) -> Vec<Self> {
        let mut all = vec![Self::from(self.root.clone())];
        for (dot, member) in &self.fields {
            all.push(all[all.len() - 1].clone().field(*dot, member.clone()));
        }
        all
    }

    /// The name of its variable.
    pub fn name(&self) -> &str {
        self.text.split('.').next().unwrap_or_default()
    }

    /// The place that `expr` is, points into, or is an element of.
    pub fn under(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Group(syn::ExprGroup { expr, .. })
            | Expr::Index(syn::ExprIndex { expr, .. })
            | Expr::Reference(syn::ExprReference { expr, .. })
            | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => Self::under(expr),
            Expr::Field(field) => Self::of(expr).or_else(|| Self::under(&field.base)),
            _ => Self::of(expr),
        }
    }

    /// Without its `*`.
    pub fn bare(&self) -> Self {
        Self { star: None, ..self.clone() }
    }

    pub fn is(&self, expr: &Expr) -> bool {
        Self::of(expr).is_some_and(|place| place == *self)
    }

    /// Whether `other` is this place or a part of it.
    pub fn holds(&self, other: &Self) -> bool {
        let rest = other.text.strip_prefix(&self.text).filter(|_| self.star.is_some() == other.star.is_some());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.holds(other) || other.holds(self)
    }

    /// Every variable or field in tokens of unknown meaning, apart from those in format strings, with the method that is called on it.
    pub fn all_in(tokens: TokenStream) -> Vec<(Self, Option<String>)> {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut found = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => found.extend(Self::all_in(group.stream())),
                TokenTree::Ident(root) if macro_call::stands_alone(&tokens, at) => {
                    let (mut place, mut rest) = (Self::from(root.clone()), &tokens[at + 1..]);
                    while let [TokenTree::Punct(dot), field, after @ ..] = rest
                        && dot.as_char() == '.'
                        && !matches!(after, [TokenTree::Group(call), ..] if call.delimiter() == proc_macro2::Delimiter::Parenthesis)
                        && let Ok(field) = syn::parse2(field.to_token_stream())
                    {
                        place = place.field(Token![.](dot.span()), field);
                        rest = after;
                    }
                    let method =
                        rest.get(1).filter(|it| is_punct(rest.first(), '.') && matches!(it, TokenTree::Ident(_)));
                    found.push((place, method.map(ToString::to_string)));
                }
                _ => {}
            }
        }
        found
    }

    pub fn is_dereferenced(&self) -> bool {
        self.star.is_some()
    }

    /// The variable, if the place is nothing more.
    pub fn variable(&self) -> Option<&Ident> {
        self.is_variable().then_some(&self.root)
    }

    pub fn is_variable(&self) -> bool {
        self.star.is_none() && self.fields.is_empty()
    }
}

impl From<Ident> for Place {
    fn from(root: Ident) -> Self {
        Self { star: None, text: name_of(&root), root, fields: Vec::new() }
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.star.is_some() == other.star.is_some()
    }
}

impl Parse for Place {
    fn parse(input: ParseStream) -> Result<Self> {
        let expected = input.error("expected a variable, or a field such as `self.counts`");
        let (star, root) = (input.parse()?, input.call(Ident::parse_any).map_err(|_| expected)?);
        let mut place = Self { star, ..root.into() };
        while input.peek(Token![.]) {
            place = place.field(input.parse()?, input.parse()?);
        }
        Ok(place)
    }
}

impl ToTokens for Place {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (star, root, fields) =
            (self.star, &self.root, self.fields.iter().map(|(dot, field)| quote::quote!(#dot #field)));
        tokens.extend(quote::quote!(#star #root #(#fields)*));
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.star.is_some() { "*" } else { "" }, self.text)
    }
}
