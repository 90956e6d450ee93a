//! The source runs ahead of every later stage, and each stage runs ahead of the later exits. Without `ahead`, it may not:
//!
//! 1. draw on an opaque variable that a later stage calls or passes on (`draws`);
//! 2. change or draw on a variable that may outlive a later exit (`changes`, `draws`);
//! 3. make a call only for its effect, ahead of an exit (`effects`);
//! 4. draw on anything opaque, ahead of an exit that isn't an error (`draws`).
//!
//! The names of methods here only add refusals.

pub mod changes;
mod draws;
pub mod effects;

use crate::analyze::{Answer, Deferred, Exit, Facts, Leads, Lives, Outer, Trace};
use crate::parse::Ahead;
use crate::syntax::{How, Use, is_among, is_shouted};
use proc_macro2::Span;
use std::collections::HashSet;
use syn::Result;

pub fn check(facts: &Facts, deferred: &mut Deferred) -> Result<()> {
    let mut rules = Rules { facts, deferred, ahead: facts.stream.ahead(), lives: Lives::default() };
    let exits = facts.exits.after(facts.stream, 0);
    rules.draws(&exits)?;
    rules.changes_in_header(&exits)?;
    (0..facts.stream.stages.len()).filter(|_| !facts.stream.attr.is_map).try_for_each(|at| rules.changes(at))?;
    rules.unnamed_inputs(&exits)
}

struct Rules<'a> {
    facts: &'a Facts<'a>,
    deferred: &'a mut Deferred,
    ahead: Ahead,
    lives: Lives,
}

impl<'a> Rules<'a> {
    /// The variable or the `static` of a use, unless `ahead` has it, or has all that it was made from.
    fn subject(&self, Use { place, action, .. }: &Use) -> Option<Outer<'a>> {
        let Facts { around, flow, .. } = self.facts;
        let is_static = is_shouted(&place.root) && matches!(action, How::Method(_) | How::Borrowed);
        let found = around
            .locate(place)
            .or((is_static && !flow.items.contains(place.name())).then(|| around.as_static(place)))?;
        let allowed = Vec::from_iter(found.ingredients().iter().map(|(given, _)| self.ahead.has(&given.place)));
        let is_only_a_way_there = allowed.iter().min() == Some(&true) && !found.is_used_after(&Leads::Onward);
        (!self.ahead.has(place) && !is_only_a_way_there).then_some(found)
    }
}

/// The first of each set of uses that are alike, and have the same tag. The plain changes come first.
fn distinct<'u, T: Copy + Eq + std::hash::Hash>(all: impl Iterator<Item = (&'u Use, T)>) -> Vec<(&'u Use, T)> {
    let (mut all, mut seen) = (Vec::from_iter(all), HashSet::new());
    all.sort_by_key(|(used, _)| (!used.how.seems_to_change(), used.how.seems_to_read()));
    all.retain(|(used, tag)| seen.insert((used.place.to_string(), used.action.clone(), used.context, *tag)));
    all
}

/// Whether the `for`'s iterator is of this kind.
fn iterator_is(kind: &str) -> Answer {
    Answer::is(kind, &code!(Span::call_site()=> __items))
}

fn is_output(used: &Use) -> bool {
    used.context.is_output || is_among(used.action.method(), "flush serialize write_all write_fmt write_record")
}

fn changes_a_cell(used: &Use) -> bool {
    let names = "borrow_mut compare_exchange compare_exchange_weak lock replace set store swap take try_lock write";
    is_among(used.action.method(), names) || used.action.method().starts_with("fetch_")
}

fn trace(used: &Use, exit: &Exit, is_in_source: bool) -> Trace {
    let is_taking = !used.context.is_discarded && !is_output(used) && !used.action.method().starts_with("write");
    Trace { leads: exit.leads.clone(), is_taking, is_in_source }
}
