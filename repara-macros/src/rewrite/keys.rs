//! A farm's shard has only its item's key of `state`. So each lookup is checked, unless its key can't be another.

use crate::analyze::answer::Answer;
use crate::analyze::{Facts, keys};
use crate::parse::attr::Routing;
use crate::parse::stream::Stream;
use crate::syntax::ident::{hidden, local};
use crate::syntax::names::{self, Scope};
use syn::spanned::Spanned;
use syn::{Expr, Stmt, parse_quote_spanned};

pub fn check_at_run_time(stream: &mut Stream, facts: &Facts) {
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let Some((farm, Routing::Hash(key))) = stage.attr.farm.as_ref().map(|farm| (farm, &farm.routing)) else {
            continue;
        };
        for (nth, state) in farm.state.iter().enumerate() {
            let (own, name, mut is_checked) =
                (local(&format!("__own_key{at}_{nth}"), key.span()), state.to_string(), Answer::from(false));
            names::walk(&mut stage.statements, &mut |expr: &mut Expr, scope: &Scope| {
                let Some(given) = keys::key_given(expr, state, scope) else { return false };
                let is_spelt_alike = keys::text(given) == keys::text(key)
                    && names::free_in_expr(given).iter().all(|name| scope.is_free(name));
                let may_differ =
                    if is_spelt_alike { keys::may_differ(given, key, &facts.flow, at) } else { true.into() };
                if !matches!(may_differ, Answer::Known(false)) {
                    *given = parse_quote_spanned!(hidden(given.span())=> #own.check(#given, #name));
                }
                is_checked = is_checked.clone() | may_differ;
                false
            });
            let declaration: Stmt = parse_quote_spanned! {own.span()=>
                let #own = (&&__rt::Witness::of((#state).__as_key())).__own_key((#key).__as_key(), __rt::is_yes(#is_checked));
            };
            stage.statements.splice(..0, (!matches!(is_checked, Answer::Known(false))).then_some(declaration));
        }
    }
}
