//! A device function's patterns, as the steps that test a value and those that bind its parts.

use crate::syntax::is_capitalized;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, Lit, Pat, RangeLimits, Result};

fn parts(pattern: &Pat) -> Vec<&Pat> {
    match pattern {
        Pat::Tuple(tuple) => tuple.elems.iter().collect(),
        Pat::Slice(array) => array.elems.iter().collect(),
        _ => Vec::new(),
    }
}

/// What only wraps another pattern.
fn inside(pattern: &Pat) -> Option<&Pat> {
    match pattern {
        Pat::Paren(it) => Some(&it.pat),
        Pat::Type(it) => Some(&it.pat),
        Pat::Reference(it) if it.mutability.is_none() => Some(&it.pat),
        _ => None,
    }
}

/// rustc refuses the twin if a name is not what its spelling says.
fn is_constant(name: &syn::PatIdent) -> bool {
    is_capitalized(&name.ident) && name.subpat.is_none()
}

/// The `let` statements for its variables. Without a `value` they are set later.
pub fn bind(pattern: &Pat, value: Option<TokenStream>) -> Result<TokenStream> {
    bind_unless(pattern, value, |_| false)
}

/// Only in an arm may a name be a constant.
pub fn bind_in_arm(pattern: &Pat, value: TokenStream) -> Result<TokenStream> {
    bind_unless(pattern, Some(value), is_constant)
}

fn bind_unless(
    pattern: &Pat,
    value: Option<TokenStream>,
    is_constant: fn(&syn::PatIdent) -> bool,
) -> Result<TokenStream> {
    let bind = |inner, value| bind_unless(inner, value, is_constant);
    if let Some(inner) = inside(pattern) {
        return bind(inner, value);
    }
    Ok(match pattern {
        Pat::Ident(name) if is_constant(name) => quote!(),
        Pat::Ident(name) if name.by_ref.is_none() || name.mutability.is_none() => {
            let inner = name.subpat.as_ref().map(|(_, inner)| bind(inner, value.clone())).transpose()?;
            let (ident, is_mut) = (&name.ident, name.mutability.is_some());
            match value {
                Some(value) if is_mut => code!(ident=> #inner let #ident = __tracer.mutable(#value);),
                Some(value) => code!(ident=> #inner let #ident = #value;),
                None => code!(ident=> let #ident = __tracer.variable();),
            }
        }
        Pat::Tuple(_) | Pat::Slice(_) => {
            let part = |at: usize| value.as_ref().map(|whole| code!(pattern=> __tracer.field(#whole, #at)));
            parts(pattern).iter().enumerate().map(|(at, inner)| bind(inner, part(at))).collect::<Result<_>>()?
        }
        Pat::Or(either) => {
            for case in &either.cases {
                if !bind(case, value.clone())?.is_empty() {
                    refuse!(
                        case,
                        "a device function cannot bind a variable inside a `|` pattern: give each case an arm"
                    );
                }
            }
            quote!()
        }
        Pat::Wild(_) | Pat::Lit(_) | Pat::Range(_) | Pat::Path(_) => quote!(),
        _ => refuse!(
            pattern,
            "a device function cannot have this pattern: it takes names, `_`, integers, their ranges, tuples and whole arrays"
        ),
    })
}

/// Whether the value matches. `bind` has refused the other kinds.
pub fn test(pattern: &Pat, value: &TokenStream) -> Result<TokenStream> {
    let compared = |operator: &str, other: TokenStream| code!(pattern=> __tracer.apply(#operator, &[#value, #other]));
    // Each test is made only if it matters, since an element may be read only once the length is known.
    let all = |tests: Vec<TokenStream>| {
        let yes = code!(pattern=> __tracer.named(&true));
        tests
            .into_iter()
            .rfold(yes, |rest, test| code!(pattern=> __tracer.branch(#test, || #rest, || __tracer.named(&false))))
    };
    Ok(match pattern {
        Pat::Ident(name @ syn::PatIdent { ident, .. }) if is_constant(name) => {
            compared("==", code!(ident=> __tracer.named(&__gpu::scalar(#ident))))
        }
        Pat::Ident(syn::PatIdent { subpat: Some((_, inner)), .. }) => test(inner, value)?,
        Pat::Lit(literal) => compared("==", bound(&Expr::Lit(literal.clone()), value)?),
        Pat::Path(path) => compared("==", code!(path=> __tracer.named(&__gpu::scalar(#path)))),
        Pat::Range(range) => {
            let below = if matches!(range.limits, RangeLimits::Closed(_)) { "<=" } else { "<" };
            let ends = [(">=", &range.start), (below, &range.end)].into_iter();
            let tests =
                ends.filter_map(|(operator, end)| Some(bound(end.as_ref()?, value).map(|it| compared(operator, it))));
            all(tests.collect::<Result<_>>()?)
        }
        Pat::Or(either) => {
            let cases = either.cases.iter().map(|case| test(case, value)).collect::<Result<Vec<_>>>()?;
            let no = code!(pattern=> __tracer.named(&false));
            cases.into_iter().fold(no, |any, case| code!(pattern=> __tracer.apply("|", &[#any, #case])))
        }
        _ => match inside(pattern) {
            Some(inner) => test(inner, value)?,
            None => {
                let (parts, is_slice) = (parts(pattern), matches!(pattern, Pat::Slice(_)));
                let length = parts.len();
                let fits = code!(pattern=> __tracer.apply("==", &[__tracer.length(#value), __tracer.named(&#length)]));
                let part = |(at, inner): (usize, &Pat)| test(inner, &code!(pattern=> __tracer.field(#value, #at)));
                let tests = is_slice.then_some(Ok(fits)).into_iter().chain(parts.into_iter().enumerate().map(part));
                all(tests.collect::<Result<_>>()?)
            }
        },
    })
}

/// A literal or a constant in a pattern.
fn bound(expr: &Expr, matched: &TokenStream) -> Result<TokenStream> {
    match expr {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(digits), .. }) => {
            let number: i128 = digits.base10_parse()?;
            Ok(code!(expr=> __tracer.like(#matched, #number)))
        }
        Expr::Lit(syn::ExprLit { lit: Lit::Bool(_) | Lit::Byte(_), .. }) | Expr::Path(_) => {
            Ok(code!(expr=> __tracer.named(&#expr)))
        }
        _ => refuse!(expr, "a device function matches only integers and `bool`: compare this with `==`"),
    }
}
