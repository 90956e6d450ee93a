//! Past a cut, the inner loop of a `flatten` has run on, and its items share the outer item's variables.

use crate::analyze::{Facts, clones, flow::Mention};
use crate::parse::{Stage, Stream, is_stand_in};
use crate::syntax::{Scope, jumps, names, same};
use quote::{ToTokens, quote};
use syn::{Expr, Lifetime, Result};

const ADVICE: &str = "drop `flatten`, so that the inner loop is a stream of its own";

pub fn check(Facts { stream, flow, buffers, .. }: &Facts) -> Result<()> {
    for (at, stage) in stream.stages.iter().enumerate() {
        if let Some(jump) = stream.fans_before(at).next().and_then(|_| jump_out_of_inner_loop(stream, at, stage)) {
            refuse!(jump, "a later stage cannot end only the inner loop, which has already run on: {ADVICE}");
        }
        let (cloned, before) = clones::of_stage(stream, flow, at).unwrap_or_default();
        for Mention { used, origin, statement } in flow.mentions[at].iter().filter(|it| it.used.how.seems_to_change()) {
            let (place, name) = (&used.place, &used.place.root);
            let is_shared =
                flow.find_after(name, at).is_some_and(|it| it.born < at && it.fanned_in.is_some_and(|fan| fan < at));
            if buffers.iter().any(|buffer| buffer.inner.is_some() && same(&buffer.name, name)) {
                continue;
            } else if *statement >= Some(before) && cloned.iter().any(|other| same(other, name)) {
                refuse!(
                    name,
                    "each inner item takes a clone of `{place}` before this branch, so it cannot be changed here: {ADVICE}"
                );
            } else if is_shared && origin.is_some() && used.how.writes() && !used.context.is_output {
                refuse!(name, "the items of the inner loop share `{name}` here, so they cannot change it: {ADVICE}");
            }
        }
    }
    Ok(())
}

/// One that ends an inner loop that began before the stage, and not the whole nest.
fn jump_out_of_inner_loop(stream: &Stream, at: usize, stage: &Stage) -> Option<proc_macro2::TokenStream> {
    let nest = Vec::from_iter([&stream.label].into_iter().chain(stream.fans_before(at).map(|fan| &fan.label)));
    let is_own = |label: &Lifetime| stage.fans.iter().any(|fan| fan.label.as_ref() == Some(label));
    let mut is_in_own_loop = false;
    let written = stage.statements.iter().find_map(|statement| {
        let is_to = |loops: &[&Option<Lifetime>], label: &Option<Lifetime>, scope: &Scope| {
            !label.as_ref().map_or(is_in_own_loop, is_own)
                && loops.iter().any(|it| scope.is_to_loop(label.as_ref(), it.as_ref()))
        };
        let found = names::find(statement, |expr, scope| match &*expr {
            Expr::Break(jump) if is_to(&nest[1..], &jump.label, scope) => Some(quote!(#jump)),
            Expr::Continue(jump) if jump.label.is_some() && is_to(&nest[..nest.len() - 1], &jump.label, scope) => {
                Some(quote!(#jump))
            }
            _ => None,
        });
        is_in_own_loop |= is_stand_in(statement);
        found
    });
    // What is left was given to a macro, which may do anything with it.
    let (statements, outer) = (&stage.statements, stream.label.as_ref().filter(|label| !is_own(label)));
    written.or(outer.filter(|it| jumps::to_label(quote!(#(#statements)*), it).continues).map(ToTokens::to_token_stream))
}
