//! Refuses what can't run in parallel with the sequential result, and says what to write instead.
//!
//! The borrow checker has the last word on sharing. What is caught here gets a better message, or is beyond its sight.

mod ahead;
pub mod buffers;
mod chain;
mod farm;
mod inner_loops;
mod moves;
pub mod reduce;
mod sharing;
mod threads;
mod writes;

pub use ahead::effects;
pub use sharing::View;

use crate::analyze::{Answer, Deferred, Facts, Flow, Inferred, Origin, Surroundings, channels};
use crate::parse::{Header, Stage, Stream};
use crate::syntax::{Place, Scope, is_capitalized, names};
use proc_macro2::Ident;
use syn::{Expr, Result};

/// What is left for the compiler to decide.
pub struct Checked {
    pub deferred: Deferred,
    pub views: Vec<View>,
}

pub fn all(facts: &Facts) -> Result<Checked> {
    attributes(facts)?;
    reduce::check(facts.stream)?;
    inner_loops::check(facts)?;
    facts.stream.farms().try_for_each(|(at, farm)| farm::check(facts, at, farm))?;
    let mut deferred = Deferred::default();
    buffers::check(facts, &mut deferred)?;
    writes::check(facts, &mut deferred)?;
    facts.stream.attr.chain.iter().try_for_each(|it| chain::check(facts, it, &mut deferred))?;
    let views = sharing::check(facts, &mut deferred)?;
    moves::check(facts, &mut deferred)?;
    let is_not_sent = threads::check(facts, &mut deferred)?;
    deferred.is_not_sent =
        matches!(is_not_sent, Answer::Open(_)).then(|| deferred.infer(Inferred::Answer(is_not_sent)));
    ahead::check(facts, &mut deferred)?;
    Ok(Checked { deferred, views })
}

fn attributes(Facts { stream, flow, around, .. }: &Facts) -> Result<()> {
    let ahead = stream.ahead();
    let mut named = ahead.places.iter().chain(stream.attr.reductions.iter().map(|sum| &sum.place));
    let is_used = |place: &Place| flow.outer(0).any(|used| used.place.overlaps(place));
    let is_unknown = |it: &&Place| around.find(&it.root).is_none() && !is_capitalized(&it.root) && !is_used(it);
    if let Some(Place { root, .. }) = named.find(is_unknown) {
        refuse!(root, "there is no `{root}` here: name a variable from before the loop");
    }
    if let Some(second) = stream.moves_source().and(stream.stages.iter().filter_map(|it| it.attr.caller).nth(1)) {
        refuse!(at second, "only one stage can take the calling thread: join the two, or write `#[stream(on = caller)]`");
    }
    if stream.awaits { awaiting(stream, around) } else { no_await(stream) }?;
    for (at, stage) in stream.stages.iter().enumerate() {
        // The analysis doesn't follow the variables of a branch from stage to stage.
        if !stage.is_in_branch && !stage.is_merge {
            inputs(stage, at, flow)?;
            outputs(stage, at, flow)?;
        }
        stage.attr.lent.iter().try_for_each(|place| is_outer(place, at, flow))?;
    }
    Ok(())
}

/// An iteration is an `async` block, in which a stray `.await` would compile and then lose the item.
fn no_await(stream: &Stream) -> Result<()> {
    let stray = |expr: &mut Expr, scope: &Scope| match expr {
        Expr::Await(wait) if !scope.in_macro && !scope.in_closure => Some(wait.await_token),
        _ => None,
    };
    let Some(wait) = (0..stream.stages.len()).find_map(|at| names::find(&stream.code_of(at), stray)) else {
        return Ok(());
    };
    refuse!(wait, "`.await` is only allowed in an `async` function or block")
}

fn awaiting(stream: &Stream, around: &Surroundings) -> Result<()> {
    if stream.attr.is_map {
        refuse!(stream.attr.at, "a `#[map]` cannot await: make it a `#[stream]` with a `#[farm]`");
    } else if let Some(fan) = stream.fans_before(stream.stages.len()).next() {
        refuse!(at fan.span, "a loop that awaits cannot flatten: drop the word, so that the inner loop is a stream of its own");
    } else if let Some((at, _)) = stream.farms().find(|(_, farm)| farm.cluster.is_some()) {
        refuse!(stream.stages[at].attr.at, "a loop that awaits cannot use a cluster: drop `target(cluster)`");
    } else if let Some((at, _)) = stream.farms().find(|(_, farm)| farm.gpu.is_some()) {
        refuse!(stream.stages[at].attr.at, "a loop that awaits cannot use a GPU: drop `target(gpu)`");
    }
    match &stream.header {
        Header::For { items, .. } if stream.stages.len() > 1 && channels::polls(around, items) => refuse!(
            items,
            "a loop that awaits cannot wait for its items inside an iterator that polls: write `while let Ok(item) = receiver.try_recv()`"
        ),
        _ => Ok(()),
    }
}

fn is_outer(place: &Place, stage: usize, flow: &Flow) -> Result<()> {
    match flow.find(&place.root, stage) {
        Some(_) => refuse!(place, "`{}` belongs to the item: name a variable from before the loop", place.root),
        None => Ok(()),
    }
}

fn inputs(stage: &Stage, at: usize, flow: &Flow) -> Result<()> {
    let Some(listed) = &stage.attr.inputs else { return Ok(()) };
    if let Some(name) = listed.names.iter().find(|name| !goes_into(at, name, flow)) {
        refuse!(name, "no variable `{name}` comes into this stage with the item: remove it from `in(..)`");
    }
    let Some(missing) = flow.used_by(at).find(|it| !listed.has(&it.name)) else { return Ok(()) };
    refuse!(at listed.span, "this stage also uses `{}`: add it to `in(..)`", missing.name)
}

/// One that nothing mentions is there for its `Drop`, and so counts.
fn goes_into(stage: usize, name: &Ident, flow: &Flow) -> bool {
    flow.find(name, stage).is_some_and(|variable| {
        variable.dies >= stage || variable.used_in.is_empty() && variable.origin != Origin::Macro
    })
}

fn outputs(stage: &Stage, at: usize, flow: &Flow) -> Result<()> {
    let Some(listed) = &stage.attr.outputs else { return Ok(()) };
    if let Some(name) = listed.names.iter().find(|name| !goes_into(at + 1, name, flow)) {
        refuse!(name, "no variable `{name}` goes from this stage to a later one: remove it from `out(..)`");
    }
    let made: Vec<_> = flow.entering(at + 1).filter(|variable| variable.born == at).collect();
    // A list that declares a macro's bindings needn't repeat the others.
    let declares = made.iter().any(|variable| variable.origin == Origin::Macro);
    let Some(missing) = made.iter().find(|it| !declares && !listed.has(&it.name)) else { return Ok(()) };
    refuse!(at listed.span, "a later stage also uses `{}`: add it to `out(..)`", missing.name)
}
