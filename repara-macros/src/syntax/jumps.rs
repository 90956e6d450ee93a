//! Which loops a body may leave.

use crate::syntax::macro_call;
use crate::syntax::tokens::{has_word, macros_in};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, Lifetime, Macro, Stmt};

/// A label around the loop being expanded.
#[derive(Clone)]
pub struct Label {
    pub name: Lifetime,
    pub on: Labelled,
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
pub fn may_break(body: &Block, label: Option<&Lifetime>) -> bool {
    let mut finder = Breaks(label.is_some_and(|label| to_label(body.to_token_stream(), label).breaks));
    finder.visit_block_mut(&mut body.clone());
    finder.0
}

struct Breaks(bool);

impl VisitMut for Breaks {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Break(jump) if jump.label.is_none() => self.0 = true,
            Expr::ForLoop(inner) => self.visit_expr_mut(&mut inner.expr),
            Expr::Loop(_) | Expr::While(_) | Expr::Closure(_) | Expr::Async(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        self.0 |=
            !macro_call::is_standard(call) || has_word(call.tokens.clone(), &|word| word == "break" || word == "!");
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// Whether code has a `return`, a `?`, or a macro that may hide one.
pub fn may_return(tokens: TokenStream) -> bool {
    may_return_any_value(tokens.clone()) || has_word(tokens, &|word| word == "?")
}

/// As `may_return`, leaving out `?`, which returns only an error or `None`.
pub fn may_return_any_value(tokens: TokenStream) -> bool {
    has_word(tokens.clone(), &|word| word == "return") || has_foreign_macro(tokens)
}

/// Whether the statements await, outside the closures and `async` blocks in them.
pub fn awaits(statements: &[Stmt]) -> bool {
    struct Awaits(bool);

    impl VisitMut for Awaits {
        fn visit_expr_mut(&mut self, expr: &mut Expr) {
            self.0 |= matches!(expr, Expr::Await(_));
            if !matches!(expr, Expr::Closure(_) | Expr::Async(_)) {
                visit_mut::visit_expr_mut(self, expr);
            }
        }

        fn visit_macro_mut(&mut self, call: &mut Macro) {
            self.0 |= macro_call::awaits(call);
            match macro_call::Arguments::of(call) {
                macro_call::Arguments::List(mut list) => {
                    list.iter_mut().for_each(|argument| self.visit_expr_mut(argument))
                }
                _ => self.0 |= has_word(call.tokens.clone(), &|word| word == "await"),
            }
        }

        fn visit_item_mut(&mut self, _: &mut Item) {}
    }

    let mut found = Awaits(false);
    statements.to_vec().iter_mut().for_each(|statement| found.visit_stmt_mut(statement));
    found.0
}

/// Whether the statements have an `.await`, or a macro that may hide one.
pub fn may_await(statements: &[Stmt]) -> bool {
    let code = quote::quote!(#(#statements)*);
    has_word(code.clone(), &|word| word == "await") || has_foreign_macro(code)
}

/// Even a well-known one of another crate may return, or await.
fn has_foreign_macro(tokens: TokenStream) -> bool {
    macros_in(tokens).iter().any(|name| !macro_call::is_standard_name(name))
}
