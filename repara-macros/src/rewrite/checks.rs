//! Puts in the deferred checks that need the types at one place in the body.

use crate::analyze::{Answer, Check, Deferred, Facts, refusal};
use crate::check::{View, effects};
use crate::parse::{Stream, markers};
use crate::syntax::{Place, Scope, names};
use syn::{Expr, Result};

pub fn of_effects(stream: &mut Stream, facts: &Facts, deferred: &mut Deferred) -> Result<()> {
    let is_checked = |at: usize| stream.stages[at].is_unmarked() && !stream.attr.is_map && !stream.ahead().is_anything;
    let first_exit = |at| facts.exits.after(facts.stream, at).first().copied().filter(|_| is_checked(at));
    let (exits, mut refused) = (Vec::from_iter((0..stream.stages.len()).map(first_exit)), None);
    stream.each_statement(|at, statement, scope| {
        let Some(exit) = exits[at] else { return };
        let mut check = |expr: &Expr, scope: &Scope| {
            let mut check = effects::check(expr, scope, exit, facts, deferred);
            refused = refused.take().or(check.take_if(|it| matches!(it.0, Answer::Known(_))).map(|it| it.1));
            check
        };
        names::each_in(scope, statement, |expr, scope| add_check(expr, scope, &mut check));
    });
    refused.map_or(Ok(()), |refusal| Err(refusal.into()))
}

/// A macro that is a statement keeps its place, since it may bind a name. Of those, only `write!` would need types.
fn add_check(expr: &mut Expr, scope: &Scope, check: &mut dyn FnMut(&Expr, &Scope) -> Option<Check>) -> bool {
    let Some(own) = scope.is_discarded.then(|| check(expr, scope)).flatten() else {
        return markers::is_annotated(expr);
    };
    names::each_in(scope, expr, |expr, scope| add_check(expr, scope, check));
    let (span, own) = (own.1.from, refusal::checks(&[own]));
    *expr = parsed!(span=> { #own #expr });
    true
}

/// Has each method that may change a shared variable called through a view, which lets the compiler tell whether it does.
pub fn views(stream: &mut Stream, views: &[View]) {
    stream.each_statement(|at, statement, scope| {
        names::each_in(scope, statement, |expr, scope| {
            let Expr::MethodCall(call) = expr else {
                return names::moves_its_captures(expr) || markers::is_annotated(expr);
            };
            let (method, mut receiver) = (&call.method, &mut *call.receiver);
            loop {
                let is_it = |it: &&View| it.stage == at && *method == it.method && scope.refers_to(receiver, &it.place);
                if let Some((View { mode, .. }, place)) = views.iter().find(is_it).zip(Place::of(receiver)) {
                    *receiver = parsed!(place.root=> (**unsafe { __rt::view(&#place, #mode) }));
                    break;
                }
                // The method may be one of an element.
                receiver = match receiver {
                    Expr::Index(element) => &mut element.expr,
                    Expr::Field(field) => &mut field.base,
                    _ => break,
                };
            }
            false
        });
    });
}
