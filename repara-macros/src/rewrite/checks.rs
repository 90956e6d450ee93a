//! Puts in the deferred checks that need the types at one place in the body.

use crate::analyze::Facts;
use crate::analyze::answer::Answer;
use crate::analyze::exits::Exit;
use crate::analyze::refusal::{self, Deferred};
use crate::check::{View, effects};
use crate::parse::stream::Stream;
use crate::syntax::ident::hidden;
use crate::syntax::names::{self, Observer, Scope};
use crate::syntax::place::Place;
use crate::syntax::tokens::has_word;
use quote::ToTokens;
use syn::{Expr, Macro, Result, Stmt, parse_quote, parse_quote_spanned};

pub fn of_effects(stream: &mut Stream, facts: &Facts, deferred: &mut Deferred) -> Result<()> {
    let is_checked = |at: usize| stream.stages[at].is_unmarked() && !stream.attr.is_map && !stream.ahead().is_anything;
    let first_exit = |at| facts.exits.after(facts.stream, at).first().copied().filter(|_| is_checked(at));
    let (exits, mut result) = (Vec::from_iter((0..stream.stages.len()).map(first_exit)), Ok(()));
    stream.each_statement(|at, statement, scope| {
        if let (Some(exit), Ok(())) = (exits[at], &result) {
            let mut effects = Effects { exit, facts, deferred, result: &mut result };
            names::walk_from(scope, std::slice::from_mut(statement), &mut effects);
        }
    });
    result
}

struct Effects<'a> {
    exit: &'a Exit,
    facts: &'a Facts<'a>,
    deferred: &'a mut Deferred,
    result: &'a mut Result<()>,
}

impl Observer for Effects<'_> {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        let found = scope.is_discarded.then(|| effects::check(expr, scope, self.exit, self.facts, self.deferred));
        match found.flatten() {
            None => return is_annotated_loop(expr),
            Some((Answer::Known(_), refusal)) => *self.result = Err(refusal.into()),
            Some(check) => {
                names::walk_in(scope, expr, &mut |expr, scope| self.expr(expr, scope));
                let (span, check) = (hidden(check.1.from), refusal::checks(&[check]));
                *expr = parse_quote_spanned!(span=> { #check #expr });
            }
        }
        true
    }

    /// It may bind a name, so it can't be put in a block. But only `write!` needs types, and its result is seldom dropped.
    fn statement_macro(&mut self, call: &Macro, scope: &Scope) {
        if let Some((Answer::Known(_), refusal)) =
            effects::check(&parse_quote!(#call), scope, self.exit, self.facts, self.deferred)
        {
            *self.result = Err(refusal.into());
        }
    }
}

/// Its attribute has marked it. By now it is a block that begins by naming the runtime.
fn is_annotated_loop(expr: &Expr) -> bool {
    let Expr::Block(block) = expr else { return false };
    matches!(block.block.stmts.first(), Some(Stmt::Item(first)) if has_word(first.to_token_stream(), &|word| word == "__rt"))
}

/// Has each method that may change a shared variable called through a view, which lets the compiler tell whether it does.
pub fn views(stream: &mut Stream, views: &[View]) {
    stream.each_statement(|at, statement, scope| {
        let mut rewrite = |expr: &mut Expr, scope: &Scope| match expr {
            Expr::Closure(syn::ExprClosure { capture: Some(_), .. })
            | Expr::Async(syn::ExprAsync { capture: Some(_), .. }) => true,
            Expr::MethodCall(call) => {
                let is_it = |view: &&View| {
                    view.stage == at && call.method == view.method && scope.refers_to(&call.receiver, &view.place)
                };
                if let Some((View { mode, .. }, place)) = views.iter().find(is_it).zip(Place::of(&call.receiver)) {
                    *call.receiver =
                        parse_quote_spanned!(hidden(place.root.span())=> (**unsafe { __rt::view(&#place, #mode) }));
                }
                false
            }
            _ => is_annotated_loop(expr),
        };
        if views.iter().any(|view| view.stage == at) {
            names::walk_from(scope, std::slice::from_mut(statement), &mut rewrite);
        }
    });
}
