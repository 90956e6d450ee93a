//! A farm's shard has only its item's key of `state`. So each lookup is checked, unless its key can't be another.

use crate::analyze::{Answer, Facts, keys};
use crate::parse::{Routing, Stream};
use crate::syntax::{local, names};
use syn::Stmt;
use syn::spanned::Spanned;

pub fn check_at_run_time(stream: &mut Stream, facts: &Facts) {
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let Some((farm, Routing::Hash(key))) = stage.attr.farm.as_ref().map(|farm| (farm, &farm.routing)) else {
            continue;
        };
        for (nth, state) in farm.state.iter().enumerate() {
            let (own, name, mut is_checked) =
                (local(&format!("__own_key{at}_{nth}"), key.span()), state.to_string(), Answer::from(false));
            names::each(&mut stage.statements, |expr, scope| {
                let Some(given) = keys::key_given(expr, state, scope) else { return false };
                let is_spelt_alike = keys::text(given) == keys::text(key)
                    && names::free_in(given).iter().all(|name| scope.is_free(name));
                let may_differ =
                    if is_spelt_alike { keys::may_differ(given, key, &facts.flow, at) } else { true.into() };
                if !matches!(may_differ, Answer::Known(false)) {
                    *given = parsed!(given=> #own.check(#given, #name));
                }
                is_checked = is_checked.clone() | may_differ;
                false
            });
            let declaration: Stmt = parsed! {own=>
                let #own = (&&__rt::Witness::of((#state).__as_key())).__own_key((#key).__as_key(), __rt::is_yes(#is_checked));
            };
            stage.statements.splice(..0, (!matches!(is_checked, Answer::Known(false))).then_some(declaration));
        }
    }
}
