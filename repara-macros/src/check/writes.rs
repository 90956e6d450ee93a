//! A farm's writes are made later. So nothing else in the loop may use those variables, and something must be left to farm.

use crate::analyze::{Deferred, Facts, Known, Leads, Line, Refusal, buffers, writes::Written};
use crate::syntax::{How, Place, Scope, Use, is_among, names};
use syn::{Expr, Result};

pub fn check(facts: &Facts, deferred: &mut Deferred) -> Result<()> {
    for writes in &facts.writes {
        let at = facts.stream.position(writes.farm);
        for (nth, Written { place, other_use, .. }) in writes.variables.iter().enumerate() {
            if let Some(used) = other_use {
                deferred.refuse(place.name(), writes.is_changed(nth), || needs_a_value(facts, at, place, used))?;
            }
        }
        let has_reductions = facts.stream.stages[at].attr.farm.as_ref().is_some_and(|farm| farm.reduces);
        let place = &writes.variables[0].place;
        deferred.refuse(place.name(), writes.changes_any() & !(writes.has_work || has_reductions), || {
            no_work(facts, at, place)
        })?;
    }
    Ok(())
}

/// What to write for a variable that may be only scratch space. Nothing uses it after the loop, so no result is lost.
fn advice_for_scratch(facts: &Facts, at: usize, place: &Place) -> Option<String> {
    let (whole, statements) = (Place::from(place.root.clone()), &facts.stream.stages[at].statements);
    let found = facts.around.locate(&whole).filter(|it| it.value().is_some() && !it.is_used_after(&Leads::Onward))?;
    let declared = found.declaration().filter(|it| it.known != Known::MutableReference)?;
    if !place.is_variable() {
        let sets =
            |it: &mut Expr, _: &Scope| matches!(it, Expr::Assign(it) if Place::of(&it.left)? == *place).then_some(());
        let advice = format!(
            "if each item sets `{place}` before it uses `{whole}`, write `private({whole})`. Otherwise keep all its uses in one sequential stage"
        );
        return names::find(statements, sets).map(|()| advice);
    }
    if buffers::is_refilled(&place.root, statements) {
        return Some(format!("each item refills it, so write `private({place})`"));
    }
    let Use { how, context, .. } = facts.flow.outer(at).find(|used| used.place == *place)?;
    (declared.is_collection && *how == How::Written && !context.is_element && !context.is_output).then(|| {
        format!(
            "if the call that is lent `{place}` refills it for each item, write `private({place})`. \
             Otherwise keep all its uses in one sequential stage"
        )
    })
}

/// What to write for a variable that a farm both changes and reads.
pub fn advice(facts: &Facts, at: usize, place: &Place) -> String {
    let (stream, mut uses) = (facts.stream, facts.flow.outer(at).filter(|used| used.place == *place));
    if let Some(advice) = advice_for_scratch(facts, at, place) {
        advice
    } else if uses.clone().any(|used| used.context.is_element) {
        format!(
            "keep the new value in a variable, and write it in one statement, as in `{place}[i] = value;`. \
             What was there before the loop can be read from a copy that is made there"
        )
    } else if stream.attr.is_map {
        format!("use `{place}` in a sequential stage of a `#[stream]`")
    } else if uses.any(|used| is_among(used.how.method(), "entry get_mut")) {
        format!("write `hash(key), state({place})`, or keep all its uses in one sequential stage")
    } else {
        "keep all its uses in one sequential stage, before or after the farm".to_owned()
    }
}

fn needs_a_value(facts: &Facts, at: usize, place: &Place, used: &Place) -> Refusal {
    let (changed, read) = (Line(place.root.span()), Line(used.root.span()));
    let advice = match place.holds(used) {
        true => advice(facts, at, place),
        false if let Some(advice) = advice_for_scratch(facts, at, place) => advice,
        false => format!(
            "if that use doesn't need `{place}`, give it only the fields that it does, as in `helper(&{used}.settings, item)`"
        ),
    };
    let what = if used == place { "it".to_owned() } else { format!("`{used}`") };
    let message =
        format!("the writes to `{place}`{changed} are made later, in order, so an item cannot use {what}{read}");
    Refusal { message, advice, from: read.0, to: read.0 }
}

fn no_work(facts: &Facts, stage: usize, place: &Place) -> Refusal {
    let at = Line(place.root.span());
    let refusal = refusal!(at at, "`{place}` is changed one item at a time, which leaves the workers nothing to do";
        "give them the costly work too, or remove the attribute. If that work is inside a call that changes `{place}`, \
        split the call in two, as in `{place}.store(compute(item))`");
    Refusal { advice: advice_for_scratch(facts, stage, place).unwrap_or(refusal.advice), ..refusal }
}
