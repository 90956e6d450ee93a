//! What the source may draw on.

use super::{Rules, changes_a_cell, distinct, iterator_is, trace};
use crate::analyze::channels::{self, RECEIVING, TAKING_A_CLOSURE};
use crate::analyze::{Answer, Exit, Facts, Line, Outer, Refusal, draws, draws::Part};
use crate::parse::Header;
use crate::syntax::{How, Use, find_call, has_word, is_among};
use syn::{Result, spanned::Spanned};

impl Rules<'_> {
    pub fn draws(&mut self, exits: &[&Exit]) -> Result<()> {
        let Facts { stream, flow, .. } = self.facts;
        let draws = draws::of(stream, flow);
        let draws = distinct(draws.iter().map(|(used, part)| (used, *part)));
        let calls = |at: usize| flow.outer(at).filter(|used| used.is_exposed()).map(move |used| (used, at));
        let calls = distinct((0..stream.stages.len()).flat_map(calls));
        let later = calls.iter().filter_map(|&(used, at)| Some((used, at, self.subject(used)?.aliases())));
        let later = Vec::from_iter(later);
        draws.iter().try_for_each(|&(used, part)| self.feedback(used, 0, Some(part), &later))?;
        // Any use of a lock or a cell counts, wherever no attribute has allowed it.
        let mut looks = calls.iter().filter(|(_, at)| stream.stages[*at].is_unmarked());
        looks.try_for_each(|&(used, at)| self.feedback(used, at, None, &later))?;
        draws.iter().try_for_each(|&(used, part)| self.draw(used, part, exits))
    }

    /// Whether the use takes from a channel in a way that the runtime watches.
    fn is_watched(&self, found: &Outer, used: &Use, part: Part) -> Answer {
        let (stream, is_receiving) = (self.facts.stream, is_among(used.how.method(), RECEIVING));
        let is_watched = match part {
            _ if stream.attr.is_map || stream.awaits && part != Part::Statement => false.into(),
            Part::Iterator => iterator_is("Input") | is_receiving,
            Part::Closure => (is_receiving && has_word(&stream.header.expr(), TAKING_A_CLOSURE)).into(),
            Part::InnerIterator | Part::Taking => false.into(),
            Part::Statement => (is_receiving && !used.context.in_closure).into(),
        };
        is_watched & channels::is_receiver(found)
    }

    /// Rule 1, for a draw, which has a `part`, or for any other use. `calls` has each one's stage, and what it reaches.
    fn feedback(
        &mut self,
        used: &Use,
        stage: usize,
        part: Option<Part>,
        calls: &[(&Use, usize, Vec<Outer>)],
    ) -> Result<()> {
        let Some(found) = self.subject(used) else { return Ok(()) };
        let is_watched = part.map_or(false.into(), |part| self.is_watched(&found, used, part));
        let is_drawn =
            part.map_or(true.into(), |part| is_for_each_item(&found, part, "Reading") & is_opaque(&found, used));
        // An iterator that polls is tried again only by `next`.
        let is_polled_once = part == Some(Part::Statement) && !matches!(used.how.method(), "" | "next");
        let (aliases, polled) =
            (found.aliases(), if is_polled_once { channels::polled_by(&found) } else { Vec::new() });
        for (other, _, reached) in calls.iter().filter(|(_, at, _)| *at > stage) {
            let sees = |look: &Use, change: &Use| changes_a_cell(change) && !look.context.is_discarded;
            let meets = |(own, it): (&Outer, &Outer)| match part {
                Some(_) if channels::are_ends(it, own) => channels::is_receiver(own) & !is_watched.clone(),
                _ if !it.overlaps(own) => false.into(),
                Some(_) => {
                    let is_known = own.is("Reader") | is_watched.clone() & (it.place != own.place);
                    is_opaque(own, used) & is_opaque(it, other) & !is_known
                }
                None if sees(used, other) || sees(other, used) => own.is("Cell") | !own.is("Shareable"),
                None => !own.is("Shareable") & (other.context.is_discarded && !used.context.is_discarded),
            };
            let pairs = aliases.iter().flat_map(|own| reached.iter().map(move |it| (own, it)));
            let is_fed = polled.iter().any(|receiver| reached.iter().any(|it| channels::are_ends(it, receiver)));
            let answer = is_drawn.clone() & (Answer::any(pairs.map(meets)) | is_fed);
            self.deferred.refuse(used.place.name(), answer, || missed(used, other))?;
        }
        Ok(())
    }

    /// Rules 2 and 4.
    fn draw(&mut self, used: &Use, part: Part, exits: &[&Exit]) -> Result<()> {
        let (Some(found), place) = (self.subject(used), &used.place) else { return Ok(()) };
        let only_looks = found.is("Flag") & is_among(used.action.method(), "get load");
        let is_used_up =
            found.is("Detached") & (part == Part::Iterator && used.how == How::Passed && place.is_variable());
        let is_drawn = is_opaque(&found, used) & (found.is("Cell") | found.declaration().is_some()) & !only_looks;
        for exit in exits {
            let harmless = if exit.leads.is_error() { "Reading" } else { "Ready" };
            let outlives = self.lives.outlives(&found, &trace(used, exit, true), "Detached") & !is_used_up.clone();
            let answer = is_drawn.clone() & is_for_each_item(&found, part, harmless) & outlives;
            self.deferred.refuse_ahead_of(exit, place.name(), answer, || lost(used, exit))?;
        }
        // An exit cancels an `.await`.
        let Some(exit) =
            exits.iter().find(|it| it.leads.is_no_failure() && !used.context.is_awaited && part != Part::Taking)
        else {
            return Ok(());
        };
        let may_block = (self.lives.may_block(&found) | used.context.is_element) & !self.is_watched(&found, used, part);
        let answer = is_drawn & is_for_each_item(&found, part, "Input") & may_block;
        self.deferred.refuse_ahead_of(exit, place.name(), answer, || {
            waits(&format!("`{place}`"), place, Line(place.root.span()), exit)
        })
    }

    /// The same rules for standard input, and for an iterator that no variable stands for.
    pub fn unnamed_inputs(&mut self, exits: &[&Exit]) -> Result<()> {
        let (Facts { stream, around, flow, .. }, false) = (self.facts, self.ahead.is_anything) else { return Ok(()) };
        let ending = exits.iter().find(|exit| exit.leads.is_no_failure());
        let reads = |at: usize| stream.stages[at].statements.iter().find_map(|it| find_call(it, "stdin")).map(Line);
        let later =
            (1..stream.stages.len()).find_map(reads).map(|to| (to, "the later stage that reads it", true.into()));
        if let Some(from) = find_call(&stream.header.expr(), "stdin").map(Line).or(reads(0))
            && let Some((to, name, is_lost)) = later.or(ending.map(|it| (it.line, &*it.name, it.is_possible.clone())))
        {
            self.deferred.refuse("", is_lost, || refusal!(from to, "standard input would lose what the source reads from it{from} ahead of {name}{to}";
                "test for the exit and do all the reading before the first stage. If the rest of the input doesn't matter, \
                 say so with `ahead(..)`, with two dots, in the loop's attribute"))?;
        }
        let (Header::For { items, .. }, Some(exit)) = (&stream.header, ending) else { return Ok(()) };
        let is_settled = flow.header.iter().filter_map(|used| {
            let is_watched = self.is_watched(&around.locate(&used.place)?, used, Part::Iterator);
            Some(self.deferred.has_refused(used.place.name()) | is_watched | self.subject(used).is_none())
        });
        let answer = !iterator_is("Input") & !Answer::any(is_settled);
        self.deferred
            .refuse_ahead_of(exit, "", answer, || waits("the header's iterator", &"..", Line(items.span()), exit))
    }
}

fn is_opaque(found: &Outer, used: &Use) -> Answer {
    found.is_opaque() | !found.is("HoldsPlain") & used.context.is_element
}

/// Whether the use is made for each item. An iterator of the `harmless` kind holds on only to iterators and closures.
fn is_for_each_item(found: &Outer, part: Part, harmless: &str) -> Answer {
    match part {
        Part::Iterator => !iterator_is(harmless) | found.is("AnyIterator Function") & !iterator_is("Detached"),
        Part::Closure => !iterator_is("Plain"),
        Part::InnerIterator => found.is("AnyIterator"),
        Part::Statement | Part::Taking => true.into(),
    }
}

fn missed(Use { place, .. }: &Use, Use { place: later, .. }: &Use) -> Refusal {
    let (from, to) = (Line(place.root.span()), Line(later.root.span()));
    refusal!(from to, "`{place}` is used for later items{from} before a later stage has used `{later}` for the earlier ones{to}, \
        so either could see the wrong contents";
        "make both calls in one stage, or keep a work list in a channel that the header polls with `try_recv`. \
        If neither call changes what the other sees, say so with `ahead({place})` in the loop's attribute")
}

fn lost(Use { place, .. }: &Use, Exit { name, line: to, .. }: &Exit) -> Refusal {
    let from = Line(place.root.span());
    refusal!(from to, "`{place}` would be asked{from} for items that the plain loop never reaches, and those would be lost, \
        since the source runs ahead of {name}{to}";
        "test for the exit before the first stage, or keep the failure and `continue`, or, if the items are all there, collect them \
        into a `Vec` first. If it is only read, or may be further on with all that it was made from, say so with `ahead({place})` in the loop's attribute")
}

fn waits(what: &str, word: &dyn std::fmt::Display, from: Line, Exit { name, line: to, .. }: &Exit) -> Refusal {
    refusal!(from to, "{what}{from} may wait for an item that the plain loop never asks for, so the loop could hang after {name}{to}";
        "test for the exit before the first stage, or take the items from a collection, a reader or a channel's own `recv()`. \
        If it never waits for long, say so with `ahead({word})` in the loop's attribute")
}
