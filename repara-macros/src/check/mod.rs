//! Refuses what can't run in parallel with the sequential result, and says what to write instead.
//!
//! The borrow checker has the last word on sharing. What is caught here gets a better message, or is beyond its sight.

mod ahead;
pub mod buffers;
pub mod effects;
mod farm;
mod inner_loops;
mod reduce;
mod sharing;

pub use sharing::View;

use crate::analyze::flow::{Flow, Origin};
use crate::analyze::refusal::Deferred;
use crate::analyze::{Facts, channels};
use crate::parse::stream::{Header, Stage, Stream};
use crate::syntax::ident::{is_capitalized, same};
use crate::syntax::names::{self, Scope};
use crate::syntax::place::Place;
use proc_macro2::Ident;
use syn::{Error, Expr, Result, Stmt};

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
    let views = sharing::check(facts, &mut deferred)?;
    ahead::check(facts, &mut deferred)?;
    Ok(Checked { deferred, views })
}

fn attributes(Facts { stream, flow, around, .. }: &Facts) -> Result<()> {
    let ahead = stream.ahead();
    let mut named = ahead.places.iter().chain(stream.attr.reductions.iter().map(|sum| &sum.place));
    let is_used = |place: &Place| flow.outer(0).any(|used| used.place.overlaps(place));
    if let Some(Place { root, .. }) =
        named.find(|place| around.find(&place.root).is_none() && !is_capitalized(&place.root) && !is_used(place))
    {
        return Err(Error::new_spanned(
            root,
            format!("there is no `{root}` here: name a variable from before the loop"),
        ));
    }
    if let Some(second) =
        stream.stages.iter().filter_map(|stage| stage.attr.caller).nth(1).filter(|_| stream.moves_source().is_some())
    {
        return Err(Error::new(
            second,
            "only one stage can take the calling thread: join the two, or write `#[stream(on = caller)]`",
        ));
    }
    if stream.awaits { awaiting(stream) } else { no_await(stream) }?;
    if let (Header::For { items, .. }, true) = (&stream.header, stream.awaits && stream.stages.len() > 1)
        && channels::polls(around, items)
    {
        let message = "a loop that awaits cannot wait for its items inside an iterator that polls: \
                       write `while let Ok(item) = receiver.try_recv()`";
        return Err(Error::new_spanned(items, message));
    }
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

/// The first error that `find` sees in the statements. It returns `Ok(true)` to leave an expression's parts out.
fn inspect(statements: &[Stmt], mut find: impl FnMut(&mut Expr, &Scope) -> Result<bool>) -> Result<()> {
    let mut result = Ok(());
    names::walk(&mut statements.to_vec(), &mut |expr: &mut Expr, scope: &Scope| {
        result.is_err() || find(expr, scope).unwrap_or_else(|error| std::mem::replace(&mut result, Err(error)).is_ok())
    });
    result
}

/// An iteration is an `async` block, in which a stray `.await` would compile and then lose the item.
fn no_await(stream: &Stream) -> Result<()> {
    (0..stream.stages.len()).try_for_each(|at| {
        inspect(&stream.code_of(at), |expr, scope| match expr {
            Expr::Await(wait) if !scope.in_macro => {
                Err(Error::new_spanned(wait.await_token, "`.await` is only allowed in an `async` function or block"))
            }
            Expr::Closure(closure) => Ok(closure.asyncness.is_some()),
            _ => Ok(matches!(expr, Expr::Async(_))),
        })
    })
}

fn awaiting(stream: &Stream) -> Result<()> {
    let refuse = |span, message| Err(Error::new(span, message));
    if stream.attr.is_map {
        return refuse(stream.attr.span, "a `#[map]` cannot await: make it a `#[stream]` with a `#[farm]`");
    }
    if let Some(fan) = stream.fans_before(stream.stages.len()).next() {
        return refuse(
            fan.span,
            "a loop that awaits cannot flatten: drop the word, so that the inner loop is a stream of its own",
        );
    }
    match stream.farms().find(|(_, farm)| farm.cluster.is_some()) {
        Some((at, _)) => {
            refuse(stream.stages[at].attr.span, "a loop that awaits cannot use a cluster: drop `target(cluster)`")
        }
        None => Ok(()),
    }
}

fn is_outer(place: &Place, stage: usize, flow: &Flow) -> Result<()> {
    match flow.find(&place.root, stage) {
        Some(_) => Err(Error::new_spanned(
            place,
            format!("`{}` belongs to the item: name a variable from before the loop", place.root),
        )),
        None => Ok(()),
    }
}

fn inputs(stage: &Stage, at: usize, flow: &Flow) -> Result<()> {
    let Some(listed) = &stage.attr.inputs else { return Ok(()) };
    if let Some(name) = listed.names.iter().find(|name| !goes_into(at, name, flow)) {
        let message = format!("no variable `{name}` comes into this stage with the item: remove it from `in(..)`");
        return Err(Error::new_spanned(name, message));
    }
    match flow.used_by(at).find(|variable| !listed.names.iter().any(|name| same(name, &variable.name))) {
        Some(variable) => {
            Err(Error::new(listed.span, format!("this stage also uses `{}`: add it to `in(..)`", variable.name)))
        }
        None => Ok(()),
    }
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
        let message = format!("no variable `{name}` goes from this stage to a later one: remove it from `out(..)`");
        return Err(Error::new_spanned(name, message));
    }
    let made: Vec<_> = flow.entering(at + 1).filter(|variable| variable.born == at).collect();
    // A list that declares a macro's bindings needn't repeat the others.
    let declares = made.iter().any(|variable| variable.origin == Origin::Macro);
    match made.iter().find(|variable| !listed.names.iter().any(|name| same(name, &variable.name))) {
        Some(variable) if !declares => {
            Err(Error::new(listed.span, format!("a later stage also uses `{}`: add it to `out(..)`", variable.name)))
        }
        _ => Ok(()),
    }
}
