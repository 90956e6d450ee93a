//! Which outer variables are lent to a stage, and how.
//!
//! A variable that several stages mention, or a farm, is left as it is written. The closure that makes an iteration is
//! `Fn`, so the compiler lets it be read, and nothing more. A variable or a field that only one sequential stage mentions
//! is *lent* to that stage, which reaches it only during its turn. The runtime's `lend` module says how the compiler is
//! asked whether the stage changes it. Where it can't be asked, this module guesses, and a wrong guess is a compile error.

use super::{Binding, Declared, Known, Segment, Surroundings};
use crate::parse::{Routing, Stream};
use crate::syntax::{How, Place, Use, Uses, is_capitalized, names, same};
use proc_macro2::Ident;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Changed,
    /// The compiler decides, and the stage has a handle in place of a reference.
    Open,
}

pub struct Loan {
    pub place: Place,
    /// The loop that it is lent before: 0 for the function's variables, and else one further in than the item that has it.
    pub level: usize,
    /// The segments that mention it, which are all of one stage.
    pub segments: Vec<usize>,
    pub access: Access,
    /// The variable isn't `mut`, so it can be changed only if it is a `&mut`, which is then borrowed again.
    pub is_reborrowed: bool,
    /// Its declaration must be given a `mut`.
    pub needs_mut: bool,
    /// Its stage may run on any thread.
    pub is_away: bool,
    pub stage: usize,
}

struct Mention {
    used: Use,
    segment: usize,
    stage: usize,
    /// As in [`Loan`].
    level: usize,
}

pub fn find(stream: &Stream, segments: &mut [Segment], around: &Surroundings) -> Vec<Loan> {
    let (mentions, maybe_bound) = mentions(stream, segments);
    let mut loans: Vec<Loan> = Vec::new();
    let (mut by_variable, mut seen) = (HashMap::<_, Vec<&Mention>>::new(), HashSet::new());
    mentions.iter().for_each(|it| by_variable.entry((it.level, it.used.place.name())).or_default().push(it));
    for mention in mentions.iter().filter(|mention| stream.stages[mention.stage].attr.farm.is_none()) {
        if !seen.insert((mention.segment, mention.level, mention.used.place.to_string())) {
            continue;
        }
        let (root, segment) = (&mention.used.place.root, &segments[mention.segment]);
        let of_root = &by_variable[&(mention.level, mention.used.place.name())];
        let declared =
            segment.find(root).map(|(variable, _)| variable).or(around.find(root).map(|(_, variable)| variable));
        let is_in_one_stage = of_root.iter().all(|other| other.stage == mention.stage);
        let place = match declared {
            Some(Declared { known: Known::Guard, .. }) if is_in_one_stage => root.clone().into(),
            _ => widest(&mention.used.place, of_root),
        };
        let uses = Vec::from_iter(of_root.iter().copied().filter(|other| other.used.place.overlaps(&place)));
        // An outer item's variable is lent only to the stage that its inner loop begins in.
        let first = segments.iter().find(|first| first.level == mention.level);
        let is_in_reach = mention.level == 0 || first.is_some_and(|first| first.stage == mention.stage);
        let is_hidden = maybe_bound.iter().any(|(name, segment)| same(name, root) && *segment < mention.segment);
        let is_known = loans.iter().any(|loan| loan.level == mention.level && loan.place.holds(&place));
        let is_in_own_stage = uses.iter().all(|other| other.stage == mention.stage);
        let is_only_at_home = mention.level == 0 && uses.iter().all(|other| stream.is_at_home(other.stage));
        if is_in_reach && !is_hidden && !is_known && (is_in_own_stage || is_only_at_home) {
            let may_be_bound = maybe_bound.iter().any(|(name, _)| same(name, root));
            loans.extend(lend(stream, place, &uses, declared, may_be_bound, around));
        }
    }
    loans
}

/// Every use of a variable from outside a segment's own loop, and each name that a macro may bind, with its segment.
fn mentions(stream: &Stream, segments: &mut [Segment]) -> (Vec<Mention>, Vec<(Ident, usize)>) {
    let (mut mentions, mut maybe_bound) = (Vec::new(), Vec::new());
    for (at, segment) in segments.iter_mut().enumerate() {
        let (mut uses, attr) = (Uses::default(), &stream.stages[segment.stage].attr);
        segment.walk(&mut uses);
        // A worker asks for the key again, to find its entry.
        if let Some(Routing::Hash(key)) = attr.farm.as_ref().filter(|it| !it.state.is_empty()).map(|it| &it.routing) {
            names::walk_in(&segment.own_variables(), &mut key.clone(), &mut uses);
        }
        maybe_bound.extend(uses.maybe_bound.into_iter().map(|name| (name, at)));
        for used in uses.found {
            let level = segment.find(&used.place.root).map_or(0, |(_, level)| level + 1);
            mentions.push(Mention { used, segment: at, stage: segment.stage, level });
        }
    }
    (mentions, maybe_bound)
}

/// `place`, or the largest that holds it and is mentioned.
fn widest(place: &Place, others: &[&Mention]) -> Place {
    let holders = others.iter().map(|other| &other.used.place).filter(|other| other.holds(place));
    holders.min_by_key(|other| other.to_string().len()).unwrap_or(place).clone()
}

/// `None` leaves the place as it is written.
fn lend(
    stream: &Stream,
    place: Place,
    mentions: &[&Mention],
    declared: Option<&Declared>,
    may_be_bound: bool,
    around: &Surroundings,
) -> Option<Loan> {
    let Mention { stage, level, .. } = *mentions[0];
    let hows = || mentions.iter().map(|mention| &mention.used.how);
    let is_state = stream.stages[stage].attr.lends(&place);
    let is_written = is_state || hows().any(How::writes);
    // The stages on the caller may share what isn't `Sync`. But they take turns out of order, so none may change it.
    let is_shared = mentions.iter().any(|mention| mention.stage != stage);
    if is_shared && is_written {
        return None;
    }
    // A name that the function doesn't declare is an item, unless a macro has bound it.
    let by_macro = Declared::mutable(&place.root);
    let is_variable = !is_capitalized(&place.root) && !may_be_bound && hows().any(How::seems_to_change);
    let declared = declared.or(is_variable.then_some(&by_macro))?;

    let position = around.find(&place.root).filter(|_| level == 0).map_or(usize::MAX, |(position, _)| position);
    let is_in_farm = level == 0 && around.is_shared_by_workers(&place.root);
    let is_away = level == 0 && !stream.is_at_home(stage);
    let is_whole = place.is_variable();
    let is_mutable = declared.is_mut || declared.known == Known::MutableReference;
    let is_in_macro = mentions.iter().any(|mention| mention.used.context.is_in_macro);
    let only_reads =
        hows().all(How::surely_reads) || !is_mutable && declared.known == Known::NoMutableReference || is_in_farm;
    if !is_written && (only_reads && is_away || !is_mutable && is_in_macro && (is_away || may_be_bound)) {
        return None;
    }

    let has_several_parts = mentions.iter().any(|mention| mention.used.place != mentions[0].used.place);
    let needs_reference = has_several_parts || mentions.iter().any(|mention| mention.used.context.needs_reference);
    // Even a borrow that is never made would change how a closure around the loop captures the variable.
    let must_guess = needs_reference || position < around.level.captured;
    let is_plain_value = is_whole && declared.is_mut && declared.known != Known::MutableReference;
    let seems_changed = match is_mutable || is_whole {
        true => hows().any(|how| !(how.seems_to_read() || is_plain_value && how.is_by_value())),
        false => hows().any(How::seems_to_change),
    };
    let access = match () {
        _ if is_written => Access::Changed,
        _ if is_shared || only_reads || must_guess && !seems_changed => Access::Read,
        _ if must_guess => Access::Changed,
        _ => Access::Open,
    };
    let can_be_made_mut = declared.binding == Binding::Alone || is_state && declared.binding == Binding::Among;
    let needs_mut = access != Access::Read && !is_mutable && can_be_made_mut && (is_state || !is_whole);
    let is_reborrowed = access != Access::Read && is_whole && !declared.is_mut && !needs_mut;
    let mut segments = Vec::from_iter(mentions.iter().map(|mention| mention.segment));
    segments.dedup();
    Some(Loan { place, level, segments, access, is_reborrowed, needs_mut, is_away, stage })
}
