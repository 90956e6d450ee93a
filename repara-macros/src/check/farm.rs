//! What a farm's attribute asks of its statement.

use super::is_outer;
use crate::analyze::{Facts, Flow, Surroundings, keys};
use crate::parse::{FARM_FORMS, Farm, Operator, Routing, Stage, args};
use crate::syntax::{How, Place, Use, Uses, callee, has_word, is_among, names, same};
use proc_macro2::Ident;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Result};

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
            refuse!(place, "`{place}` is given twice: keep one");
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
    let of_item = |expr: &Expr| names::free_in(expr).into_iter().find(|name| flow.find(name, at).is_some());
    // The first argument may be any expression, so a misspelt word there shows only in that it can't be a count.
    let word = farm.workers.as_ref().and_then(|workers| match workers {
        Expr::Call(call) if of_item(workers).is_some() => Place::of(&call.func),
        _ => Place::of(workers),
    });
    if let Some(word) = word.as_ref().and_then(Place::variable).filter(|word| around.find(word).is_none())
        && let Some(form) = args::nearest(&word.to_string(), FARM_FORMS).filter(|form| !form.starts_with("workers"))
    {
        refuse!(word, "`#[farm]` has no argument `{word}`: did you mean `{form}`?");
    }
    let identities = farm.reductions.iter().filter_map(|reduction| match &reduction.operator {
        Operator::Function { identity, .. } => identity.as_deref(),
        _ => None,
    });
    let values = farm.private.iter().filter_map(|private| private.value.as_ref());
    let Some(name) = farm.workers.iter().chain(values).chain(identities).find_map(of_item) else { return Ok(()) };
    refuse!(name, "this is evaluated once, before the loop, so it cannot use the item's `{name}`")
}

fn private_stays_inside(at: usize, farm: &Farm, flow: &Flow) -> Result<()> {
    let in_other_stages = (0..flow.mentions.len()).filter(|&stage| stage != at).flat_map(|stage| flow.outer(stage));
    let mut elsewhere = farm.keys().flat_map(names::free_in).chain(in_other_stages.map(|used| used.place.root.clone()));
    let Some(name) = elsewhere.find(|name| farm.private.iter().any(|it| same(name, &it.name))) else { return Ok(()) };
    refuse!(at name.span(), "`{name}` is private to each worker of a farm, so it cannot be used here: \
        if each iteration refills it, write `#[stream({name})]` in place of `private`")
}

fn only_entries(stage: &Stage, state: &Place) -> Result<()> {
    let whole = names::find(&stage.statements, |expr, scope| {
        let is_state = |expr: &Expr| scope.refers_to(expr, state) || scope.refers_to(bare(expr), state);
        let is_whole = callee(expr).is_some_and(|name| is_among(&name, WHOLE_COLLECTION));
        let tokens: &dyn ToTokens = match &*expr {
            Expr::MethodCall(it) if is_whole && is_state(&it.receiver) => &it.method,
            Expr::Call(it) if is_whole && it.args.first().is_some_and(is_state) && has_word(&it.func, ":") => &it.func,
            Expr::Binary(both) if is_state(&both.left) || is_state(&both.right) => both,
            Expr::ForLoop(each) if is_state(&each.expr) => &each.expr,
            Expr::Assign(assignment) if is_state(&assignment.left) => &assignment.left,
            _ => return None,
        };
        Some(tokens.to_token_stream())
    });
    let is_shown = |used: &Use| used.place == *state && used.context.is_by_name && used.how == How::Read;
    let shown = Uses::of(&stage.statements).into_iter().find(is_shown).map(|used| used.place.into_token_stream());
    let Some(whole) = whole.or(shown) else { return Ok(()) };
    refuse!(
        whole,
        "each worker has only its own keys of `{state}`, so a farm cannot use the whole of it: \
        use `{state}` in a sequential stage, without `state(..)`"
    )
}

/// Any other lookup that may be of another key is checked when it runs.
fn only_its_key(stage: &Stage, state: &Place, key: &Expr, flow: &Flow, at: usize) -> Result<()> {
    let other = names::find(&stage.statements, |expr, scope| {
        let given = keys::key_given(expr, state, scope)
            .filter(|it| names::free_in(&**it).iter().all(|it| scope.is_free(it)))?;
        keys::is_plainly_another(given, key, flow, at).then(|| given.clone())
    });
    let (Some(other), key) = (other, keys::text(key)) else { return Ok(()) };
    refuse!(
        other,
        "a worker has only its item's key of `{state}`, which is `{key}`, so it cannot touch this one: \
        use `{state}` in a sequential stage, without `state(..)`"
    )
}

fn begins_with_its_push(stage: &Stage, farm: &Farm, key: &Expr) -> Result<()> {
    let [windows] = &farm.state[..] else {
        refuse!(
            key,
            "`on_the_fly` needs exactly one `state(windows)`, since a key's items go to different workers: \
            keep other state in a `hash` farm or a sequential stage"
        );
    };
    let (mut statements, whole) = (stage.statements.clone(), stage.statements.last().map_or(key.span(), Spanned::span));
    let push = statements.last_mut().and_then(|statement| keys::first_push(statement, windows));
    let push = push.map(|push| std::mem::replace(push, syn::parse_quote!(())));
    let again = Uses::of(&statements).into_iter().find(|used| push.is_some() && windows.bare().holds(&used.place));
    let (Some(Expr::MethodCall(push)), None) = (push, &again) else {
        refuse!(at again.map_or(whole, |used| used.place.root.span()),
            "under `on_the_fly`, the statement must begin with `{windows}.push(key, value)`, and not use `{windows}` again: \
            move what comes before the push into an earlier statement");
    };
    let is_own = |name: &Ident| farm.locals().iter().filter_map(Place::variable).any(|own| same(own, name));
    let Some(name) = push.args.iter().flat_map(names::free_in).find(is_own) else { return Ok(()) };
    refuse!(at name.span(), "the arguments of this `push` are computed before a worker is chosen, so they cannot use `{name}`")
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
