//! What a farm's attribute asks of its statement.

use super::{inspect, is_outer};
use crate::analyze::flow::Flow;
use crate::analyze::scope::Surroundings;
use crate::analyze::{Facts, keys};
use crate::parse::args;
use crate::parse::attr::{FARM_FORMS, Farm, Operator, Routing};
use crate::parse::stream::Stage;
use crate::syntax::ident::same;
use crate::syntax::names;
use crate::syntax::place::Place;
use crate::syntax::uses::{How, Uses};
use proc_macro2::Ident;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

/// Methods that would see one worker's entries only, or touch those of other keys.
const WHOLE_COLLECTION: &str = "append capacity clear clone clone_from close_all close_until counts difference drain eq extend extract_if first \
    first_entry first_key_value get_disjoint_mut intersection into_iter into_keys into_values is_disjoint is_empty is_subset is_superset \
    iter iter_mut keys last last_entry last_key_value len ne pop_first pop_last range range_mut retain split_off \
    symmetric_difference to_owned union values values_mut";

pub fn check(Facts { stream, flow, around, .. }: &Facts, at: usize, farm: &Farm) -> Result<()> {
    let (stage, locals) = (&stream.stages[at], farm.locals());
    for (position, place) in locals.iter().enumerate() {
        is_outer(place, at, flow)?;
        if locals[..position].contains(place) {
            return Err(Error::new_spanned(place, format!("`{place}` is given twice: keep one")));
        }
    }
    set_up_before_the_loop(farm, at, flow, around)?;
    private_stays_inside(at, farm, flow)?;
    farm.state.iter().try_for_each(|state| only_entries(stage, state))?;
    match &farm.routing {
        Routing::Hash(key) => farm.state.iter().try_for_each(|state| only_its_key(stage, state, key, flow, at)),
        Routing::OnTheFly(key) => begins_with_its_push(stage, farm, key),
        _ => Ok(()),
    }
}

fn set_up_before_the_loop(farm: &Farm, at: usize, flow: &Flow, around: &Surroundings) -> Result<()> {
    let of_item = |expr: &Expr| names::free_in_expr(expr).into_iter().find(|name| flow.find(name, at).is_some());
    // The first argument may be any expression, so a misspelt word there shows only in that it can't be a count.
    let word = farm.workers.as_ref().and_then(|workers| match workers {
        Expr::Call(call) if of_item(workers).is_some() => Place::of(&call.func),
        _ => Place::of(workers),
    });
    if let Some(word) = word.as_ref().and_then(Place::variable).filter(|word| around.find(word).is_none())
        && let Some(form) = args::nearest(&word.to_string(), &FARM_FORMS[1..])
    {
        return Err(Error::new_spanned(word, format!("`#[farm]` has no argument `{word}`: did you mean `{form}`?")));
    }
    let identities = farm.reductions.iter().filter_map(|reduction| match &reduction.operator {
        Operator::Function { identity, .. } => identity.as_deref(),
        _ => None,
    });
    let values = farm.private.iter().filter_map(|private| private.value.as_ref());
    match farm.workers.iter().chain(values).chain(identities).find_map(of_item) {
        Some(name) => {
            let message = format!("this is evaluated once, before the loop, so it cannot use the item's `{name}`");
            Err(Error::new_spanned(name, message))
        }
        None => Ok(()),
    }
}

fn private_stays_inside(at: usize, farm: &Farm, flow: &Flow) -> Result<()> {
    for private in &farm.private {
        let in_keys = farm.keys().flat_map(names::free_in_expr);
        let in_other_stages = (0..flow.mentions.len()).filter(|&stage| stage != at).flat_map(|stage| flow.outer(stage));
        let mut elsewhere = in_keys.chain(in_other_stages.map(|used| used.place.root.clone()));
        if let Some(name) = elsewhere.find(|name| same(name, &private.name)) {
            let message = format!(
                "`{name}` is private to each worker of a farm, so it cannot be used here: \
                 if each iteration refills it, write `#[stream({name})]` in place of `private`"
            );
            return Err(Error::new_spanned(name, message));
        }
    }
    Ok(())
}

fn only_entries(stage: &Stage, state: &Place) -> Result<()> {
    let refuse = |tokens: &dyn quote::ToTokens| {
        let message = format!(
            "each worker has only its own keys of `{state}`, so a farm cannot use the whole of it: \
             use `{state}` in a sequential stage, without `state(..)`"
        );
        Error::new_spanned(tokens, message)
    };
    inspect(&stage.statements, |expr, scope| {
        let is_state = |expr: &Expr| scope.refers_to(expr, state) || scope.refers_to(bare(expr), state);
        let is_whole = |method: &Ident| WHOLE_COLLECTION.split(' ').any(|name| method == name);
        match &*expr {
            Expr::MethodCall(call) if is_state(&call.receiver) && is_whole(&call.method) => Err(refuse(&call.method)),
            Expr::Call(call) if call.args.first().is_some_and(is_state) => match &*call.func {
                Expr::Path(path)
                    if path.path.segments.iter().skip(1).last().is_some_and(|last| is_whole(&last.ident)) =>
                {
                    Err(refuse(path))
                }
                _ => Ok(false),
            },
            Expr::Binary(both) if is_state(&both.left) || is_state(&both.right) => Err(refuse(both)),
            Expr::ForLoop(each) if is_state(&each.expr) => Err(refuse(&each.expr)),
            Expr::Assign(assignment) if is_state(&assignment.left) => Err(refuse(&assignment.left)),
            _ => Ok(false),
        }
    })?;
    let mut uses = Uses::in_statements(&stage.statements).into_iter();
    let shown = uses.find(|used| used.place == *state && used.context.is_by_name && used.how == How::Read);
    shown.map_or(Ok(()), |used| Err(refuse(&used.place)))
}

/// Any other lookup that may be of another key is checked when it runs.
fn only_its_key(stage: &Stage, state: &Place, key: &Expr, flow: &Flow, at: usize) -> Result<()> {
    inspect(&stage.statements, |expr, scope| match keys::key_given(expr, state, scope) {
        Some(given)
            if names::free_in_expr(given).iter().all(|name| scope.is_free(name))
                && keys::is_plainly_another(given, key, flow, at) =>
        {
            let message = format!(
                "a worker has only its item's key of `{state}`, which is `{}`, so it cannot touch this one: \
                 use `{state}` in a sequential stage, without `state(..)`",
                keys::text(key)
            );
            Err(Error::new_spanned(given, message))
        }
        _ => Ok(false),
    })
}

fn begins_with_its_push(stage: &Stage, farm: &Farm, key: &Expr) -> Result<()> {
    let [windows] = &farm.state[..] else {
        let message = "`on_the_fly` needs exactly one `state(windows)`, since a key's items go to different workers: \
                       keep other state in a `hash` farm or a sequential stage";
        return Err(Error::new_spanned(key, message));
    };
    let misplaced = |span| {
        let message = format!(
            "under `on_the_fly`, the statement must begin with `{windows}.push(key, value)`, and not use `{windows}` again: \
             move what comes before the push into an earlier statement"
        );
        Error::new(span, message)
    };
    let (mut statements, whole) = (stage.statements.clone(), stage.statements.last().map_or(key.span(), Spanned::span));
    let push = statements
        .last_mut()
        .and_then(|statement| keys::first_push(statement, windows))
        .ok_or_else(|| misplaced(whole))?;
    let Expr::MethodCall(push) = std::mem::replace(push, syn::parse_quote!(())) else {
        unreachable!("a push is a method call")
    };
    if let Some(again) = Uses::in_statements(&statements).iter().find(|used| windows.bare().holds(&used.place)) {
        return Err(misplaced(again.place.root.span()));
    }
    let (locals, mut in_arguments) = (farm.locals(), push.args.iter().flat_map(names::free_in_expr));
    match in_arguments.find(|name| locals.iter().filter_map(Place::variable).any(|own| same(own, name))) {
        Some(name) => {
            let message = format!(
                "the arguments of this `push` are computed before a worker is chosen, so they cannot use `{name}`"
            );
            Err(Error::new_spanned(name, message))
        }
        None => Ok(()),
    }
}

/// `expr` without the references and parentheses around it.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Reference(inner) => bare(&inner.expr),
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Unary(inner) => bare(&inner.expr),
        _ => expr,
    }
}
