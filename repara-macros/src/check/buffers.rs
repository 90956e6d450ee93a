//! The source has a buffer as the plain loop would. So a later stage may change it only if no iteration can tell.

use super::ahead::refuse_change;
use crate::analyze::Facts;
use crate::analyze::answer::Answer;
use crate::analyze::buffers::Buffer;
use crate::analyze::exits::Leads;
use crate::analyze::refusal::{Deferred, Refusal, on_line};
use crate::syntax::place::Place;
use syn::Result;

pub fn check(facts: &Facts, deferred: &mut Deferred) -> Result<()> {
    for buffer in &facts.buffers {
        let (place, subject) = (Place::from(buffer.name.clone()), buffer.name.to_string());
        match (buffer.inner, later_change(buffer)) {
            // An inner loop's may be the item's own variable, so its types are asked for where it is cloned.
            (Some(_), Some((Answer::Known(true), refusal))) => return Err(refusal.into()),
            (Some(_), _) => continue,
            (None, Some((answer, refusal))) => deferred.refuse(&subject, answer, || refusal)?,
            (None, None) => {}
        }
        let again = Refusal {
            message: format!(
                "the next run of this loop may see what this one leaves in `{place}`, which it cannot hand on"
            ),
            advice: format!("declare `{place}` just before the loop, or empty it there with `clear()`"),
            from: buffer.name.span(),
            to: buffer.name.span(),
        };
        let is_changed = facts.around.find(&buffer.name).is_some_and(|(_, declared)| declared.is_mut);
        deferred
            .refuse(&subject, buffer.is_seen_again.clone() & (is_changed && !buffer.is_given_back), || again.clone())?;
        let Some(found) = facts.around.locate(&place).filter(|_| !facts.stream.ahead().has(&place)) else { continue };
        let mut exits = facts.exits.after(facts.stream, 0).into_iter();
        if let Some(exit) =
            exits.find(|exit| exit.leads != Leads::Process && facts.around.is_used_after(&found, &exit.leads))
        {
            let refusal = || Refusal { advice: again.advice, ..refuse_change(&place, &place, exit) };
            deferred.refuse(&subject, buffer.is_seen_again.clone(), refusal)?;
        }
    }
    Ok(())
}

/// Whether a later stage's change of the buffer must be refused, and why.
pub fn later_change(Buffer { name, later_change, is_proven, .. }: &Buffer) -> Option<(Answer, Refusal)> {
    let span = (*later_change)?;
    let refusal = Refusal {
        message: format!(
            "`{name}` is changed{} after the next item has been read, so that item would miss what is left in it",
            on_line(span)
        ),
        advice: format!(
            "change it only before the first stage, or make it a standard collection and begin each iteration with `{name}.clear()`. \
             If it must carry something over, take it out of `#[stream(..)]`, and keep all its uses in one stage"
        ),
        from: span,
        to: span,
    };
    Some((!is_proven.clone(), refusal))
}
