//! Which loops a body may leave.

use super::{has_word, macro_call, macro_call::Arguments, macros_in, names};
use proc_macro2::{TokenStream, TokenTree};
use syn::{Expr, Lifetime, Macro, Stmt};

/// A label around the loop being expanded.
#[derive(Clone)]
pub struct Label {
    pub name: Lifetime,
    pub on: Labelled,
}

impl Label {
    pub fn of(expr: &Expr) -> Option<Self> {
        let (label, on) = match expr {
            Expr::ForLoop(it) => (&it.label, Labelled::Repetition),
            Expr::While(it) => (&it.label, Labelled::Repetition),
            Expr::Loop(it) => (&it.label, Labelled::Loop),
            Expr::Block(it) => (&it.label, Labelled::Block),
            _ => return None,
        };
        Some(Self { name: label.as_ref()?.name.clone(), on })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Labelled {
    /// `for` or `while`, whose `break` has no value.
    Repetition,
    Loop,
    Block,
}

#[derive(Clone, Copy, Default)]
pub struct Jumps {
    pub breaks: bool,
    pub continues: bool,
}

/// No macro can hide a label, for labels are hygienic. One that is passed to a macro may be used either way.
pub fn to_label(tokens: TokenStream, label: &Lifetime) -> Jumps {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let text =
        |at: usize| tokens.get(at).filter(|token| !matches!(token, TokenTree::Group(_))).map(ToString::to_string);
    let mut jumps = Jumps::default();
    for (at, token) in tokens.iter().enumerate() {
        let found = match token {
            TokenTree::Group(group) => to_label(group.stream(), label),
            TokenTree::Ident(name) if *name == label.ident && text(at.wrapping_sub(1)).as_deref() == Some("'") => {
                match (text(at.wrapping_sub(2)).as_deref(), text(at + 1).as_deref()) {
                    (Some("break"), _) => Jumps { breaks: true, continues: false },
                    (Some("continue"), _) => Jumps { breaks: false, continues: true },
                    (Some("&"), _) | (_, Some(":")) => continue,
                    _ => Jumps { breaks: true, continues: true },
                }
            }
            _ => continue,
        };
        jumps = Jumps { breaks: jumps.breaks || found.breaks, continues: jumps.continues || found.continues };
    }
    jumps
}

/// Whether a `loop` may end by `break`. One that can't has the type `!`, which the code around it may rely on.
pub fn may_break(body: &[Stmt], label: Option<&Lifetime>) -> bool {
    let may_hide_one = |call: &Macro| !macro_call::is_standard(call) || has_word(&call.tokens, "!");
    let is_break = |expr: &Expr| match expr {
        Expr::Break(jump) => jump.label.is_none(),
        _ => matches!(expr, Expr::Macro(it) if may_hide_one(&it.mac)),
    };
    label.is_some_and(|label| to_label(quote::quote!(#(#body)*), label).breaks)
        || names::find(body, |expr, scope| (scope.is_to_loop(None, None) && is_break(expr)).then_some(())).is_some()
}

/// Whether code has a `return`, a `?`, or a macro that may hide one.
pub fn may_return(tokens: TokenStream) -> bool {
    may_return_any_value(tokens.clone()) || has_word(&tokens, "?")
}

/// As `may_return`, leaving out `?`, which returns only an error or `None`.
pub fn may_return_any_value(tokens: TokenStream) -> bool {
    has_word(&tokens, "return") || has_foreign_macro(tokens)
}

/// Whether the statements await, outside the closures and `async` blocks in them.
pub fn awaits(statements: &[Stmt]) -> bool {
    let in_macro = |call: &Macro| {
        macro_call::awaits(call) || matches!(Arguments::of(call), Arguments::Unknown) && has_word(&call, "await")
    };
    let is_await = |expr: &Expr| matches!(expr, Expr::Await(_)) || matches!(expr, Expr::Macro(it) if in_macro(&it.mac));
    names::find(statements, |expr, scope| (!scope.in_closure && is_await(expr)).then_some(())).is_some()
}

/// Whether the statements have an `.await`, or a macro that may hide one.
pub fn may_await(statements: &[Stmt]) -> bool {
    let code = quote::quote!(#(#statements)*);
    has_word(&code, "await") || has_foreign_macro(code)
}

/// Even a well-known one of another crate may return, or await.
fn has_foreign_macro(tokens: TokenStream) -> bool {
    macros_in(tokens).iter().any(|name| macro_call::standard(name).is_none())
}
