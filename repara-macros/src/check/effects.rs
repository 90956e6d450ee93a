//! A statement with no attribute may not make a call only for its effect, ahead of an exit: one whose result is discarded, and
//! that changes no variable. The check needs the item's variables, so it is made where the call stands.

use super::ahead::is_output;
use crate::analyze::Facts;
use crate::analyze::answer::Answer;
use crate::analyze::exits::Exit;
use crate::analyze::refusal::{Deferred, Refusal, on_line};
use crate::syntax::ident::hidden;
use crate::syntax::macro_call;
use crate::syntax::names::{Scope, callee, is_among};
use crate::syntax::place::Place;
use crate::syntax::uses::{How, Use, Uses};
use quote::{ToTokens, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

/// Whether the discarded `expr` must be refused, and why.
pub fn check(
    expr: &Expr,
    scope: &Scope,
    exit: &Exit,
    facts: &Facts,
    deferred: &mut Deferred,
) -> Option<(Answer, Refusal)> {
    let (ahead, around) = (facts.stream.ahead(), facts.around);
    let (call, closures) = first_call(expr).filter(|_| !is_flush(expr))?;
    let mut uses = Uses::in_expr(call);
    uses.retain(|used| {
        !used.context.in_closure && (!scope.is_free(&used.place.root) || around.locate(&used.place).is_some())
    });
    if uses.iter().any(|used| scope.is_free(&used.place.root) && ahead.has(&used.place)) {
        return None;
    }
    let receiver = match call {
        Expr::MethodCall(call) => Place::under(&call.receiver),
        Expr::Call(call) => Place::of(&call.func),
        _ => None,
    };
    let (mut is_harmless, mut is_lasting) = (is_harmless_by_itself(call), Answer::from(false));
    for used @ Use { place, how, context } in &uses {
        let is_receiver = receiver.as_ref().is_some_and(|it| it.bare() == *place) && *how != How::Passed;
        let is_changed = match scope.mutability(&place.root) {
            _ if how.writes() => true.into(),
            _ if how.is_by_value() => Answer::is("Exclusive", place),
            _ if !is_receiver => continue,
            Some(is_mut) => Answer::is_behind_a_borrow(place) | is_mut,
            None => deferred.is_changed(place),
        };
        // The rules for outer variables see to those.
        if !scope.is_free(&place.root) {
            let is_written = Answer::is("Writer", place) & !Answer::is("Reader", place)
                | !Answer::is("Plain", place) & is_output(used);
            is_lasting = is_lasting | is_written;
        }
        let is_plain = Answer::is(if context.is_element { "HoldsPlain" } else { "Plain" }, place) & is_receiver;
        is_harmless = is_harmless | is_changed | is_plain;
    }
    let in_closures = closures.into_iter().filter_map(|body| check(body, scope, exit, facts, deferred));
    let answer = !is_harmless | is_lasting | Answer::any(in_closures.map(|(answer, _)| answer));
    let named = uses
        .iter()
        .map(|used| &used.place)
        .find(|place| scope.is_free(&place.root) && Some(*place) == receiver.as_ref());
    (!matches!(answer, Answer::Known(false))).then(|| (answer, refuse(call, named, exit)))
}

/// The call that a chain such as `file.sync_all().unwrap()` begins with, and the bodies of the closures that it hands its items to.
fn first_call(expr: &Expr) -> Option<(&Expr, Vec<&Expr>)> {
    match expr {
        Expr::Try(syn::ExprTry { expr, .. })
        | Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Await(syn::ExprAwait { base: expr, .. }) => first_call(expr),
        Expr::MethodCall(call) => {
            let (first, mut closures) = first_call(&call.receiver).unwrap_or((expr, Vec::new()));
            let each = call.args.iter().filter(|_| call.method.to_string().ends_with("for_each"));
            closures.extend(
                each.filter_map(|it| if let Expr::Closure(closure) = it { Some(&*closure.body) } else { None }),
            );
            Some((first, closures))
        }
        Expr::Call(_) | Expr::Macro(_) => Some((expr, Vec::new())),
        _ => None,
    }
}

/// The runtime puts that in order.
fn is_flush(expr: &Expr) -> bool {
    expr.to_token_stream().to_string().replace(char::is_whitespace, "").contains("stdout().flush()")
}

/// Jumps, assertions and logging are harmless.
fn is_harmless_by_itself(call: &Expr) -> Answer {
    let name = callee(call).unwrap_or_default();
    let is_same = |function: &Expr, known| {
        Answer::asked(quote_spanned!(hidden(function.span())=> (&&&&__rt::ask_if_same(&#known, &#function)).__answer()))
    };
    match call {
        Expr::Macro(call) => {
            let name = macro_call::name(&call.mac);
            (macro_call::is_known_name(&name) && !is_among(&name, "write writeln")).into()
        }
        Expr::Call(call) if call.args.len() == 1 && name == "exit" => {
            is_same(&call.func, quote_spanned!(call.span()=> ::std::process::exit))
        }
        Expr::Call(call) if call.args.len() == 1 && name == "sleep" => {
            is_same(&call.func, quote_spanned!(call.span()=> ::std::thread::sleep))
        }
        // The variable would end anyway.
        Expr::Call(call) if name == "drop" => call.args.iter().all(|it| Place::of(it).is_some()).into(),
        Expr::Call(_) => is_among(&name, "Err Ok Some").into(),
        _ => false.into(),
    }
}

fn refuse(call: &Expr, variable: Option<&Place>, exit: &Exit) -> Refusal {
    let from = call.to_token_stream().into_iter().next().map_or(exit.span, |first| first.span());
    let (what, word) = match (variable, call) {
        (Some(variable), _) => (format!("`{variable}` would be called"), format!("`ahead({variable})`")),
        (None, Expr::Macro(call)) => {
            (format!("`{}!` would be called", macro_call::name(&call.mac)), ANYTHING.to_owned())
        }
        (None, _) => (format!("`{}` would be called", callee(call).unwrap_or("this".to_owned())), ANYTHING.to_owned()),
    };
    Refusal {
        message: format!(
            "{what}{} for items that the plain loop never reaches, since it runs ahead of {}",
            on_line(from),
            exit.name
        ),
        advice: format!(
            "move the call into the stage of the last exit or after it, or test for the exit before the first stage. If the extra \
             calls do no harm, mark the statement `#[kernel]`, or say so with {word} in the loop's attribute"
        ),
        from,
        to: exit.span,
    }
}

const ANYTHING: &str = "`ahead(..)`, with two dots,";
