//! Refuses what can't run in parallel with the sequential result, and says what to write instead.
//!
//! The borrow checker has the last word on sharing. What is caught here gets a better message, or is beyond its sight.

mod buffers;
mod farm;
mod inner_loops;
mod reduce;

pub use buffers::buffers;
pub use inner_loops::inner_loops;

use crate::analyze::flow::{Flow, Origin};
use crate::analyze::refusal::{Refusal, on_line};
use crate::analyze::scope::Surroundings;
use crate::analyze::uses::{How, Uses};
use crate::analyze::variables::Variables;
use crate::parse::attr::Reduction;
use crate::parse::stream::{Header, Stage, Stream};
use crate::syntax::ident::{is_capitalized, same};
use crate::syntax::names::{self, Scope};
use crate::syntax::place::Place;
use proc_macro2::{Ident, Span};
use quote::ToTokens;
use syn::{Error, Expr, Result};

/// `variables` are all the names that the function binds.
pub fn stream(stream: &Stream, flow: &Flow, variables: &Variables, around: &Surroundings) -> Result<()> {
    let inner = stream.fans_before(stream.stages.len()).flat_map(|fan| &fan.ahead);
    let mut named = stream.attr.ahead.iter().chain(inner).chain(stream.attr.reductions.iter().map(|sum| &sum.place));
    if let Some(Place { root, .. }) =
        named.find(|place| around.find(&place.root).is_none() && !is_capitalized(&place.root))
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
    for (at, stage) in stream.stages.iter().enumerate() {
        // The analysis doesn't follow the variables of a branch from stage to stage.
        if !stage.is_in_branch && !stage.is_merge {
            inputs(stage, at, flow)?;
            outputs(stage, at, flow)?;
        }
        stage.attr.lent.iter().try_for_each(|place| is_outer(place, at, flow))?;
    }
    for (at, farm) in stream.farms() {
        farm::check(stream, at, farm, flow, variables, around)?;
    }
    nothing_assigned_is_shared(stream, flow, variables)
}

/// Takes the loop before those in it are expanded, since a reduction there would look like a read.
pub fn reductions(as_written: &Stream) -> Result<()> {
    for reduction in &as_written.attr.reductions {
        let stages = as_written.stages.iter();
        stages.chain([&condition_of(as_written)]).try_for_each(|stage| reduce::only_updates(stage, reduction))?;
    }
    as_written.farms().try_for_each(|(at, farm)| {
        farm.reductions.iter().try_for_each(|reduction| reduce::only_updates(&as_written.stages[at], reduction))
    })
}

/// The first error that `find` sees in a stage. It returns `Ok(true)` to leave an expression's parts out.
fn inspect(stage: &Stage, mut find: impl FnMut(&Expr, &Scope) -> Result<bool>) -> Result<()> {
    let mut result = Ok(());
    names::walk(&mut stage.statements.clone(), &mut |expr: &mut Expr, scope: &Scope| {
        result.is_err() || find(expr, scope).unwrap_or_else(|error| std::mem::replace(&mut result, Err(error)).is_ok())
    });
    result
}

/// A `while`'s condition, as if it were a stage.
fn condition_of(stream: &Stream) -> Stage {
    let mut source = Stage::new(crate::parse::attr::StageAttr::plain(Span::call_site()));
    if let Header::While { condition, .. } = &stream.header {
        source.statements.push(syn::Stmt::Expr((**condition).clone(), None));
    }
    source
}

/// An iteration is an `async` block, in which a stray `.await` would compile and then lose the item.
fn no_await(stream: &Stream) -> Result<()> {
    stream.stages.iter().chain([&condition_of(stream)]).try_for_each(|stage| {
        inspect(stage, |expr, scope| match expr {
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

/// What `expr` plainly writes to. Inside a macro, `=` may mean anything.
fn written<'a>(expr: &'a Expr, scope: &Scope) -> Option<&'a Expr> {
    match expr {
        _ if scope.in_macro => None,
        Expr::Assign(assignment) => Some(&assignment.left),
        Expr::Binary(update) if names::is_update(update.op) => Some(&update.left),
        Expr::Reference(reference) if reference.mutability.is_some() => Some(&reference.expr),
        _ => None,
    }
}

fn is_outer_variable(name: &Ident, scope: &Scope, stage: usize, flow: &Flow, variables: &Variables) -> bool {
    scope.is_free(name) && variables.contains(name) && flow.outer[stage].iter().any(|other| same(other, name))
}

fn nothing_assigned_is_shared(stream: &Stream, flow: &Flow, variables: &Variables) -> Result<()> {
    let has_own = |stage: &Stage, name: &Ident| {
        let of_stream = stream.attr.reductions.iter().map(|sum| sum.place.clone());
        stage.attr.farm.iter().flat_map(|farm| farm.locals()).chain(of_stream).any(|place| same(&place.root, name))
    };
    for (at, stage) in stream.stages.iter().enumerate().chain([(0, &condition_of(stream))]) {
        inspect(stage, |expr, scope| {
            let Some(target) = written(expr, scope).and_then(Place::of) else { return Ok(false) };
            let is_shared =
                |name: &&Ident| is_outer_variable(name, scope, at, flow, variables) && !has_own(stage, name);
            let Some(name) = target.variable().filter(is_shared) else { return Ok(false) };
            let mut elsewhere = flow.outer.iter().enumerate().filter(|&(other, _)| other != at);
            match elsewhere.find_map(|(other, mentions)| Some((other, mentions.iter().find(|it| same(it, name))?))) {
                Some((other, mention)) => Err(shared(stream, (at, name, expr), (other, mention)).into()),
                None => Ok(false),
            }
        })?;
    }
    Ok(())
}

/// The stage `at` changes `name` by `change`, and the stage `other` has the `mention` of it.
fn shared(stream: &Stream, (at, name, change): (usize, &Ident, &Expr), (other, mention): (usize, &Ident)) -> Refusal {
    let uses_in = |stages: &[Stage]| {
        let uses = stages.iter().flat_map(|stage| Uses::in_statements(&stage.statements));
        Vec::from_iter(uses.filter(|used| same(&used.place.root, name)).map(|used| used.context.how))
    };
    let is_only_read_later =
        uses_in(&stream.stages[at + 1..]).iter().all(|how| how.plainly_reads() || *how == How::Passed);
    let sum = |operator: &syn::BinOp| {
        let operator = operator.to_token_stream().to_string().replace('=', "");
        let reduction: Reduction = syn::parse_str(&format!("{name}: {operator}")).ok()?;
        stream
            .stages
            .iter()
            .chain([&condition_of(stream)])
            .all(|stage| reduce::only_updates(stage, &reduction).is_ok())
            .then_some(operator)
    };
    let operator = if let Expr::Binary(update) = change { sum(&update.op) } else { None };
    let advice = match (change, operator) {
        (_, Some(operator)) => {
            format!("write `#[reduce({name}: {operator})]` beside `#[stream]`")
        }
        (Expr::Reference(_), _) if other > at => {
            format!("if each iteration refills it, write `#[stream({name})]`; if not, keep all its uses in one stage")
        }
        _ if other > at && is_only_read_later => {
            format!("copy it into the item at the end of the earlier stage, with `let {name} = {name}.clone();`")
        }
        _ => "keep all its uses in one stage".to_owned(),
    };
    let (changed, used) = (on_line(name.span()), on_line(mention.span()));
    let message = format!("one stage changes `{name}`{changed} while another uses it{used}");
    let (from, to) = if other > at { (name.span(), mention.span()) } else { (mention.span(), name.span()) };
    Refusal { message, advice, from, to }
}
