//! Refuses what can't run in parallel with the sequential result, and says what to write instead.
//!
//! The borrow checker has the last word on sharing. What is caught here gets a better message, or is beyond its sight.

mod farm;
mod inner_loops;
mod reduce;

pub use inner_loops::inner_loops;

use crate::analyze::flow::{Flow, Origin};
use crate::analyze::variables::Variables;
use crate::parse::stream::{Header, Stage, Stream};
use crate::syntax::ident::same;
use crate::syntax::names::{self, Scope};
use crate::syntax::place::Place;
use proc_macro2::{Ident, Span};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

/// `variables` are all the names that the function binds.
pub fn stream(stream: &Stream, flow: &Flow, variables: &Variables) -> Result<()> {
    if let Some(second) = stream.stages.iter().filter_map(|stage| stage.attr.caller).nth(1) {
        return Err(Error::new(
            second,
            "only one stage can take the calling thread: join the two, or drop one `caller`",
        ));
    }
    no_await(stream)?;
    for (at, stage) in stream.stages.iter().enumerate() {
        inputs(stage, at, flow)?;
        outputs(stage, at, flow)?;
        stage.attr.lent.iter().try_for_each(|place| is_outer(place, at, flow))?;
    }
    for (at, farm) in stream.farms() {
        farm::check(stream, at, farm, flow, variables)?;
    }
    nothing_assigned_is_shared(stream, flow, variables)
}

/// Takes the loop before those in it are expanded, since a reduction there would look like a read.
pub fn reductions(as_written: &Stream) -> Result<()> {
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
            Expr::Await(wait) if !scope.in_macro => Err(Error::new_spanned(
                wait.await_token,
                "`.await` is not supported in a `#[stream]` loop: use a blocking call",
            )),
            Expr::Closure(closure) => Ok(closure.asyncness.is_some()),
            _ => Ok(matches!(expr, Expr::Async(_))),
        })
    })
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
        stage.attr.farm.iter().flat_map(|farm| farm.locals()).any(|place| same(&place.root, name))
    };
    for (at, stage) in stream.stages.iter().enumerate().chain([(0, &condition_of(stream))]) {
        inspect(stage, |expr, scope| {
            let Some(target) = written(expr, scope).and_then(Place::of) else { return Ok(false) };
            let is_shared =
                |name: &&Ident| is_outer_variable(name, scope, at, flow, variables) && !has_own(stage, name);
            let Some(name) = target.variable().filter(is_shared) else { return Ok(false) };
            let or_buffer = match expr {
                Expr::Reference(_) => format!("; or, if each iteration refills it, write `#[stream({name})]`"),
                _ => String::new(),
            };
            let mut elsewhere = flow.outer.iter().enumerate().filter(|&(other, _)| other != at);
            match elsewhere
                .find_map(|(other, mentions)| Some((other, mentions.iter().find(|mention| same(mention, name))?)))
            {
                Some((other, mention)) if other > at => Err(Error::new(
                    mention.span(),
                    format!(
                        "an earlier stage changes `{name}` while this one uses it: \
                         copy it into the item there, with `let {name} = {name};`{or_buffer}"
                    ),
                )),
                Some(_) => Err(Error::new(
                    target.span(),
                    format!("this stage changes `{name}` while an earlier one uses it: keep all its uses in one stage"),
                )),
                None => Ok(false),
            }
        })?;
    }
    Ok(())
}
