//! The items of an inner loop share the outer item's variables. Some can't be shared, and are cloned for each.

use super::{Flow, Origin, Variable};
use crate::parse::{Stream, forks::is_piece, is_stand_in};
use crate::syntax::{Uses, same};
use proc_macro2::Ident;
use syn::{Expr, Stmt};

/// For a stage in which inner loops begin: their buffers, what their first stage may change, and what must be sent or copied
/// later on. Also returns the statement that the clones are made before.
pub fn of_stage<'a>(stream: &'a Stream, flow: &'a Flow, at: usize) -> Option<(Vec<&'a Ident>, usize)> {
    let stage = &stream.stages[at];
    let (first, last) =
        (stage.statements.iter().position(is_stand_in)?, stage.statements.iter().rposition(is_stand_in)?);
    let is_taken = |later: usize| {
        later > at && stream.stages[later].attr.farm.as_ref().is_some_and(|farm| farm.takes_its_variables())
    };
    let is_cloned = |it: &&Variable| match it.fanned_in {
        None => it.origin == Origin::Buffer && it.born == at,
        Some(fan) => {
            fan == at && it.is_mut && may_change(&stage.statements[first..], &it.name)
                || fan <= at && it.used_in.iter().copied().any(is_taken)
        }
    };
    let names = flow.entering(at + 1).filter(is_cloned).map(|variable| &variable.name).collect();
    // They are made before a fork, since each of its branches has cuts of its own.
    let fork = stage.statements[last..].iter().position(is_piece);
    Some((names, fork.map_or(stage.statements.len(), |fork| last + fork)))
}

/// `inner` begins with an inner loop's stand-in. A `for` evaluates its header once, before any item.
fn may_change(inner: &[Stmt], name: &Ident) -> bool {
    let is_while =
        matches!(&inner[0], Stmt::Local(syn::Local { init: Some(header), .. }) if matches!(*header.expr, Expr::If(_)));
    // One by one, since the variable may be bound among them, for a loop further in.
    let mut uses = inner[usize::from(!is_while)..].chunks(1).flat_map(Uses::of);
    uses.any(|used| same(&used.place.root, name) && !used.how.seems_to_read() && !used.how.is_by_value())
}
