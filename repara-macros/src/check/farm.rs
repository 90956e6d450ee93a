use super::{inspect, is_outer, is_outer_variable, written};
use crate::analyze::buffers;
use crate::analyze::flow::Flow;
use crate::analyze::scope::Surroundings;
use crate::analyze::uses::CHANGING;
use crate::analyze::variables::Variables;
use crate::parse::args;
use crate::parse::attr::{FARM_FORMS, Farm, Operator, Reduction};
use crate::parse::stream::{Stage, Stream};
use crate::syntax::ident::same;
use crate::syntax::names::{self, Scope};
use crate::syntax::place::Place;
use proc_macro2::Ident;
use syn::{Error, Expr, Result, parse_quote};

/// Methods that would see one worker's entries only, or touch those of other keys.
const WHOLE_COLLECTION: &str = "append capacity clear clone clone_from close_all close_until counts difference drain eq extend extract_if first \
    first_entry first_key_value get_disjoint_mut intersection into_iter into_keys into_values is_disjoint is_empty is_subset is_superset \
    iter iter_mut keys last last_entry last_key_value len ne pop_first pop_last range range_mut retain split_off \
    symmetric_difference to_owned union values values_mut";

pub fn check(
    stream: &Stream,
    at: usize,
    farm: &Farm,
    flow: &Flow,
    variables: &Variables,
    around: &Surroundings,
) -> Result<()> {
    let (stage, mut locals) = (&stream.stages[at], farm.locals());
    for (position, place) in locals.iter().enumerate() {
        is_outer(place, at, flow)?;
        if locals[..position].iter().any(|earlier| earlier.to_string() == place.to_string()) {
            return Err(Error::new_spanned(place, format!("`{place}` is given twice: keep one")));
        }
    }
    locals.extend(stream.attr.reductions.iter().map(|sum| sum.place.clone()));
    set_up_before_the_loop(farm, at, flow, variables)?;
    private_stays_inside(at, farm, flow)?;
    farm.state.iter().try_for_each(|state| only_entries(stage, state))?;
    let refuse = |name: Ident, change: &Expr| {
        let statements = &stage.statements;
        let is_scratch =
            buffers::follow(&name, &parse_quote!(loop { #(#statements)* }), around, None).stale_use.is_none();
        let place = written(change, &Scope::default()).and_then(Place::of).unwrap_or(name.clone().into());
        let is_sum = |operator: &str| {
            let reduction = syn::parse_str::<Reduction>(&format!("{place}: {operator}")).ok();
            reduction.is_some_and(|reduction| super::reduce::only_updates(stage, &reduction).is_ok())
        };
        let is_by_key =
            matches!(change, Expr::MethodCall(call) if names::is_among(&call.method.to_string(), "entry get_mut"));
        let operator =
            ["+", "*", "&", "|", "^", "&&", "||", "min", "max"].into_iter().find(|operator| is_sum(operator));
        let advice = match operator {
            Some(operator) => format!("write `#[reduce({place}: {operator})]` beside it"),
            None if is_scratch && !stream.attr.is_map => format!("each item refills it, so write `private({name})`"),
            None if stream.attr.is_map => format!(
                "loop over its parts, as with `{name}.iter_mut().zip(..)`, or change it in a sequential stage of a `#[stream]`"
            ),
            None if is_by_key => format!("write `hash(key), state({name})`, or change it in a sequential stage"),
            None => "change it in a sequential stage, before or after the farm".to_owned(),
        };
        let who = if stream.attr.is_map { "the iterations of a `#[map]`" } else { "the workers of a farm" };
        Err(Error::new_spanned(&name, format!("{who} cannot all change `{name}`: {advice}")))
    };
    inspect(stage, |expr, scope| {
        let changed = match expr {
            Expr::MethodCall(call) if CHANGING.split(' ').any(|name| call.method == name) => {
                root(&call.receiver, &locals)
                    .filter(|name| Place::from(name.clone()).is(&call.receiver) && variables.is_collection(name))
            }
            _ => written(expr, scope).and_then(|target| root(target, &locals)),
        };
        changed
            .filter(|name| is_outer_variable(name, scope, at, flow, variables))
            .map_or(Ok(false), |name| refuse(name, expr))
    })
}

/// The variable that `target` is a part of, unless that part is a worker's own.
pub fn root(target: &Expr, locals: &[Place]) -> Option<Ident> {
    match target {
        _ if locals.iter().any(|place| place.is(target)) => None,
        Expr::Path(_) => Place::of(target).map(|place| place.root),
        Expr::Field(part) => root(&part.base, locals),
        Expr::Index(part) => root(&part.expr, locals),
        Expr::Paren(inner) => root(&inner.expr, locals),
        Expr::Unary(inner) if matches!(inner.op, syn::UnOp::Deref(_)) => root(&inner.expr, locals),
        _ => None,
    }
}

fn set_up_before_the_loop(farm: &Farm, at: usize, flow: &Flow, variables: &Variables) -> Result<()> {
    let of_item = |expr: &Expr| names::free_in_expr(expr).into_iter().find(|name| flow.find(name, at).is_some());
    // The first argument may be any expression, so a misspelt word there shows only in that it can't be a count.
    let word = farm.workers.as_ref().and_then(|workers| match workers {
        Expr::Call(call) if of_item(workers).is_some() => Place::of(&call.func),
        _ => Place::of(workers),
    });
    if let Some(word) = word.as_ref().and_then(Place::variable).filter(|word| !variables.contains(word))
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
        let other_stages = flow.outer.iter().enumerate().filter(|&(stage, _)| stage != at);
        let mut elsewhere = in_keys.chain(other_stages.flat_map(|(_, mentions)| mentions.iter().cloned()));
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
    inspect(stage, |expr, scope| {
        let is_state = |expr: &Expr| scope.refers_to(expr, state) || scope.refers_to(bare(expr), state);
        let is_whole = |method: &Ident| WHOLE_COLLECTION.split(' ').any(|name| method == name);
        match expr {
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
    names::formatted_in(&stage.statements, state).map_or(Ok(()), |name| Err(refuse(&name)))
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
