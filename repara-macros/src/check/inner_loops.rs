//! Past a cut, the inner loop of a `flatten` has run on, and its items share the outer item's variables.

use super::inspect;
use crate::analyze::{Facts, clones};
use crate::parse::markers;
use crate::parse::stream::{Stage, Stream};
use crate::syntax::ident::same;
use crate::syntax::jumps;
use crate::syntax::uses::Use;
use quote::{ToTokens, quote};
use syn::{Error, Expr, Lifetime, Result};

pub fn check(Facts { stream, flow, buffers, .. }: &Facts) -> Result<()> {
    let refuse = |Use { place, .. }: &Use, why: String| {
        Err(Error::new_spanned(
            &place.root,
            format!("{why}: drop `flatten`, so that the inner loop is a stream of its own"),
        ))
    };
    let is_buffer =
        |used: &Use| buffers.iter().any(|buffer| buffer.inner.is_some() && same(&buffer.name, &used.place.root));
    for (at, stage) in stream.stages.iter().enumerate() {
        let mut changes = flow.mentions[at].iter().filter(|it| it.used.how.seems_to_change() && !is_buffer(&it.used));
        if let Some((names, before)) = clones::of_stage(stream, flow, at)
            && let Some(change) = changes
                .clone()
                .find(|it| it.statement >= Some(before) && names.iter().any(|name| same(name, &it.used.place.root)))
        {
            let place = &change.used.place;
            return refuse(
                &change.used,
                format!("each inner item takes a clone of `{place}` before this branch, so it cannot be changed here"),
            );
        }
        if stream.fans_before(at).next().is_none() {
            continue;
        }
        jumps_leave_both_loops(stream, at, stage)?;
        let is_shared = |used: &Use| {
            let variable = flow.find_after(&used.place.root, at).filter(|variable| variable.born < at);
            variable.is_some_and(|variable| variable.fanned_in.is_some_and(|fan| fan < at))
        };
        if let Some(change) = changes
            .find(|it| it.origin.is_some() && it.used.how.writes() && !it.used.context.is_output && is_shared(&it.used))
        {
            let name = &change.used.place.root;
            return refuse(
                &change.used,
                format!("the items of the inner loop share `{name}` here, so they cannot change it"),
            );
        }
    }
    Ok(())
}

fn jumps_leave_both_loops(stream: &Stream, at: usize, stage: &Stage) -> Result<()> {
    let refuse = |tokens: &dyn ToTokens| {
        let message = "a later stage cannot end only the inner loop, which has already run on: \
                       drop `flatten`, so that the inner loop is a stream of its own";
        Err(Error::new_spanned(tokens, message))
    };
    let inner: Vec<Option<&Lifetime>> = stream.fans_before(at).map(|fan| fan.label.as_ref()).collect();
    let around: Vec<Option<&Lifetime>> = [stream.label.as_ref()].into_iter().chain(inner.iter().copied()).collect();
    let (cannot_break, cannot_continue) = (&inner, &around[..inner.len()]);
    let own: Vec<Option<&Lifetime>> = stage.fans.iter().map(|fan| fan.label.as_ref()).collect();
    let mut is_in_own_loop = false;
    for statement in &stage.statements {
        inspect(std::slice::from_ref(statement), |expr, scope| {
            let is_one_of = |labels: &[Option<&Lifetime>], label: &Lifetime| {
                labels.contains(&Some(label)) && !scope.has_label(label) && !own.contains(&Some(label))
            };
            match expr {
                Expr::Closure(_) | Expr::Async(_) => Ok(true),
                Expr::Break(jump) => match &jump.label {
                    None if scope.loops == 0 && !is_in_own_loop => refuse(jump),
                    Some(label) if is_one_of(cannot_break, label) => refuse(jump),
                    _ => Ok(false),
                },
                Expr::Continue(jump) if jump.label.as_ref().is_some_and(|label| is_one_of(cannot_continue, label)) => {
                    refuse(jump)
                }
                _ => Ok(false),
            }
        })?;
        is_in_own_loop |= markers::is_stand_in(statement);
    }
    // What is left was given to a macro, which may do anything with it.
    let (statements, outer) = (&stage.statements, stream.label.as_ref().filter(|label| !own.contains(&Some(label))));
    match outer.filter(|label| jumps::to_label(quote!(#(#statements)*), label).continues) {
        Some(label) => refuse(label).map(drop),
        None => Ok(()),
    }
}
