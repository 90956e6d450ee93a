//! The compiler forgets that a `$e:expr` is one operand once a procedural macro has rebuilt the code around it, so that
//! `$e * 10` with `1 + 1` would be 11. Real parentheses keep it whole.

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};
use syn::Expr;

pub fn parenthesize(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let each = tokens.iter().enumerate().map(|(at, token)| {
        let TokenTree::Group(group) = token else { return token.clone() };
        let is_at_risk = group.delimiter() == Delimiter::None && binds_to_neighbour(&tokens, at, group);
        // A span of the macro's own keeps `unused_parens` quiet.
        let (delimiter, span) = match is_at_risk {
            true => (Delimiter::Parenthesis, Span::call_site().located_at(group.span())),
            false => (group.delimiter(), group.span()),
        };
        let mut rebuilt = Group::new(delimiter, parenthesize(group.stream()));
        rebuilt.set_span(span);
        rebuilt.into()
    });
    each.collect()
}

fn binds_to_neighbour(tokens: &[TokenTree], at: usize, group: &Group) -> bool {
    let before = match at.checked_sub(1).map(|before| &tokens[before]) {
        Some(TokenTree::Punct(punct)) => {
            let joined_to = at.checked_sub(2).and_then(|first| match &tokens[first] {
                TokenTree::Punct(first) if first.spacing() == Spacing::Joint => Some(first.as_char()),
                _ => None,
            });
            !matches!((joined_to, punct.as_char()), (_, ',' | ';' | ':') | (None, '=') | (Some('=' | '-'), '>'))
        }
        Some(TokenTree::Ident(word)) => word == "mut",
        _ => false,
    };
    let after = match tokens.get(at + 1) {
        Some(TokenTree::Punct(punct)) => !matches!(punct.as_char(), ',' | ';' | ':'),
        Some(TokenTree::Ident(word)) => word == "as",
        Some(TokenTree::Group(next)) => matches!(next.delimiter(), Delimiter::Parenthesis | Delimiter::Bracket),
        _ => false,
    };
    (before || after) && syn::parse2(group.stream()).is_ok_and(|expr| has_loose_ends(&expr))
}

fn has_loose_ends(expr: &Expr) -> bool {
    match expr {
        Expr::Group(inner) => has_loose_ends(&inner.expr),
        Expr::Lit(literal) => quote::quote!(#literal).to_string().starts_with('-'),
        Expr::Assign(_) | Expr::Binary(_) | Expr::Cast(_) | Expr::Closure(_) | Expr::Range(_) => true,
        Expr::Reference(_) | Expr::Unary(_) | Expr::If(_) | Expr::Match(_) => true,
        _ => false,
    }
}
