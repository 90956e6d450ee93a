//! A statement with no attribute may not make a call only for its effect, ahead of an exit: one whose result is discarded, and
//! that changes no variable. The check needs the item's variables, so it is made where the call stands.

use super::is_output;
use crate::analyze::{Answer, Check, Deferred, Exit, Facts, Line, Refusal};
use crate::syntax::{How, Place, Scope, Use, Uses, callee, has_word, is_among, macro_call, names, spelling};
use syn::spanned::Spanned;
use syn::{Expr, Pat};

/// Whether the discarded `expr` must be refused, and why.
pub fn check(expr: &Expr, scope: &Scope, exit: &Exit, facts: &Facts, deferred: &mut Deferred) -> Option<Check> {
    let (ahead, around) = (facts.stream.ahead(), facts.around);
    // The runtime puts a flush in order.
    let (call, closures) = first_call(expr).filter(|_| !spelling(expr).contains("stdout().flush()"))?;
    let mut uses = Uses::of(call);
    uses.retain(|it| !it.context.in_closure && (!scope.is_free(&it.place.root) || around.locate(&it.place).is_some()));
    if uses.iter().any(|used| scope.is_free(&used.place.root) && ahead.has(&used.place)) {
        return None;
    }
    let receiver = match call {
        Expr::MethodCall(call) => Place::under(&call.receiver),
        Expr::Call(call) => Place::of(&call.func),
        _ => None,
    };
    let (mut is_harmless, mut is_lasting) = (is_harmless_by_itself(call), Answer::from(false));
    for used @ Use { place, how, context, .. } in &uses {
        let is_receiver = receiver.as_ref().is_some_and(|it| it.bare() == *place) && *how != How::Passed;
        let is_changed = match scope.mutability(&place.root) {
            _ if how.writes() => true.into(),
            _ if how.is_by_value() => Answer::is("Exclusive", place),
            _ if !is_receiver => continue,
            Some(is_mut) => Answer::is_behind_a_borrow(place) | is_mut,
            None => deferred.is_changed(place),
        };
        // The rules for outer variables see to those.
        let is = |kind| Answer::is(kind, place);
        is_lasting =
            is_lasting | (is("Writer") & !is("Reader") | !is("Plain") & is_output(used)) & !scope.is_free(&place.root);
        let is_plain = is(if context.is_element { "HoldsPlain" } else { "Plain" }) & is_receiver;
        is_harmless = is_harmless | is_changed | is_plain;
    }
    let in_closures = closures.into_iter().filter_map(|body| check(body, scope, exit, facts, deferred));
    let answer = !is_harmless | is_lasting | Answer::any(in_closures.map(|(answer, _)| answer));
    let answer = answer & deferred.ask_before(exit.is_possible.clone());
    let named = receiver.filter(|it| scope.is_free(&it.root) && around.locate(it).is_some());
    (!matches!(answer, Answer::Known(false))).then(|| (answer, refuse(call, named, exit)))
}

/// The call that a chain such as `file.sync_all().unwrap()` begins with, and the bodies of the closures that it hands its items to.
fn first_call(expr: &Expr) -> Option<(&Expr, Vec<&Expr>)> {
    match expr {
        Expr::Try(it) => first_call(&it.expr),
        Expr::Paren(it) => first_call(&it.expr),
        Expr::Await(it) => first_call(&it.base),
        Expr::MethodCall(call) => {
            let (first, mut closures) = first_call(&call.receiver).unwrap_or((expr, Vec::new()));
            let each = call.args.iter().filter(|_| call.method.to_string().ends_with("for_each"));
            closures.extend(each.filter_map(|it| if let Expr::Closure(it) = it { Some(&*it.body) } else { None }));
            Some((first, closures))
        }
        Expr::Match(it) if only_reports(it.arms.iter().map(|arm| (&arm.pat, &*arm.body))) => first_call(&it.expr),
        Expr::If(it) if it.else_branch.is_none() => {
            let (test, body) = (names::tests(&it.cond).next()?, &it.then_branch);
            only_reports([(&*test.pat, &syn::parse_quote!(#body))].into_iter()).then(|| first_call(&test.expr))?
        }
        Expr::Call(_) | Expr::Macro(_) => Some((expr, Vec::new())),
        _ => None,
    }
}

/// Whether the arms take nothing from a `Result` but its error, and at most print that.
fn only_reports<'a>(mut arms: impl Iterator<Item = (&'a Pat, &'a Expr)> + Clone) -> bool {
    let does_more = |body: &Expr| {
        has_word(body, "? = bail break continue return") || Uses::of(body).iter().any(|it| it.how.seems_to_change())
    };
    let is_idle =
        |(pattern, body)| (has_word(pattern, "Err") || names::bound_by(pattern).is_empty()) && !does_more(body);
    arms.clone().any(|(pattern, _)| has_word(pattern, "Err")) && arms.all(is_idle)
}

/// Jumps, assertions and logging are harmless.
fn is_harmless_by_itself(call: &Expr) -> Answer {
    let name = callee(call).unwrap_or_default();
    let is_same = |it: &Expr, known| Answer::asked(code!(it=> (&&&&__rt::ask_if_same(&#known, &#it)).__answer()));
    match call {
        Expr::Macro(it) => {
            (macro_call::is_known_name(&macro_call::name(&it.mac)) && !macro_call::writes(&it.mac)).into()
        }
        Expr::Call(it) if it.args.len() == 1 && name == "exit" => is_same(&it.func, code!(it=> ::std::process::exit)),
        Expr::Call(it) if it.args.len() == 1 && name == "sleep" => is_same(&it.func, code!(it=> ::std::thread::sleep)),
        // The variable would end anyway.
        Expr::Call(it) if name == "drop" => it.args.iter().all(|it| Place::of(it).is_some()).into(),
        _ => (matches!(call, Expr::Call(_)) && is_among(&name, "Err Ok Some")).into(),
    }
}

fn refuse(call: &Expr, variable: Option<Place>, Exit { name, line: to, .. }: &Exit) -> Refusal {
    let word = variable.as_ref().map_or("`ahead(..)`, with two dots,".to_owned(), |it| format!("`ahead({it})`"));
    let (from, what) = (
        Line(call.span()),
        match call {
            Expr::Macro(call) => format!("{}!", macro_call::name(&call.mac)),
            _ => variable.map(|it| it.to_string()).or(callee(call)).unwrap_or_else(|| spelling(call)),
        },
    );
    refusal!(from to, "`{what}` would be called{from} for items that the plain loop never reaches, since it runs ahead of {name}{to}";
        "move the call into the stage of the last exit or after it, or test for the exit before the first stage. If the extra \
        calls do no harm, mark the statement `#[kernel]`, or say so with {word} in the loop's attribute")
}
