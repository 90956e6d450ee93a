//! The source has a buffer as the plain loop would. So a later stage may change it only if no iteration can tell.

use super::ahead::changes;
use crate::analyze::{Answer, Check, Deferred, Facts, Line, Refusal, buffers::Buffer};
use syn::Result;

pub fn check(Facts { stream, around, exits, buffers, .. }: &Facts, deferred: &mut Deferred) -> Result<()> {
    for buffer @ Buffer { name, is_seen_again, inner, .. } in buffers {
        let (subject, at) = (name.to_string(), Line(name.span()));
        // An inner loop's may be the item's own variable, so its types are asked for where it is cloned.
        if let Some((answer, refusal)) =
            later_change(buffer).filter(|it| inner.is_none() || matches!(it.0, Answer::Known(_)))
        {
            deferred.refuse(&subject, answer, || refusal)?;
        }
        let Some(found) = around.locate(&name.clone().into()).filter(|_| inner.is_none()) else { continue };
        let again = refusal!(at at, "the next run of this loop may see what this one leaves in `{name}`, which it cannot hand on";
            "declare `{name}` just before the loop, or empty it there with `clear()`");
        deferred
            .refuse(&subject, is_seen_again.clone() & (found.is_mut() && !buffer.is_given_back), || again.clone())?;
        let exit = exits.after(stream, 0).into_iter().find(|exit| found.is_used_after(&exit.leads));
        if let Some(exit) = exit.filter(|_| !stream.ahead().has(&found.place)) {
            let refusal = || Refusal { advice: again.advice, ..changes::refusal(&found.place, &found.place, exit) };
            deferred.refuse_ahead_of(exit, &subject, is_seen_again.clone(), refusal)?;
        }
    }
    Ok(())
}

/// Whether a later stage's change of the buffer must be refused, and why.
pub fn later_change(Buffer { name, later_change, is_proven, .. }: &Buffer) -> Option<Check> {
    let at = Line((*later_change)?);
    let refusal = refusal!(at at, "`{name}` is changed{at} after the next item has been read, so that item would miss what is left in it";
        "change it only before the first stage, or make it a standard collection and begin each iteration with `{name}.clear()`. \
        If it must carry something over, take it out of `#[stream(..)]`, and keep all its uses in one stage");
    Some((!is_proven.clone(), refusal))
}
