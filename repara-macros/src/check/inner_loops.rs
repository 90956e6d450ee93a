//! Past a cut, the inner loop of a `flatten` has run on, and its items share the outer item's variables.

use super::{farm::root, inspect, written};
use crate::analyze::flow::Flow;
use crate::parse::markers;
use crate::parse::stream::{Stage, Stream};
use crate::syntax::ident::same;
use crate::syntax::jumps;
use quote::{ToTokens, quote};
use syn::{Error, Expr, Lifetime, Result};

pub fn inner_loops(stream: &Stream, flow: &Flow) -> Result<()> {
    for (at, stage) in stream.stages.iter().enumerate().filter(|&(at, _)| stream.fans_before(at).next().is_some()) {
        jumps_leave_both_loops(stream, at, stage)?;
        let buffers = || stream.fans_before(at).flat_map(|fan| &fan.buffers);
        inspect(stage, |expr, scope| {
            let Some(name) = written(expr, scope).and_then(|target| root(target, &[])) else { return Ok(false) };
            let is_shared = flow.find(&name, at).is_some_and(|variable| variable.fanned_in.is_some_and(|fan| fan < at));
            if is_shared && scope.is_free(&name) && !buffers().any(|buffer| same(buffer, &name)) {
                let message = format!(
                    "the items of the inner loop share `{name}` here, so they cannot change it: \
                     drop `flatten`, so that the inner loop is a stream of its own"
                );
                return Err(Error::new_spanned(name, message));
            }
            Ok(false)
        })?;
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
        let alone = Stage {
            statements: vec![statement.clone()],
            ..Stage::new(crate::parse::attr::StageAttr::plain(stage.attr.span))
        };
        inspect(&alone, |expr, scope| {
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
