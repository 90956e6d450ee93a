//! What may be changed ahead of an exit.

use super::{Rules, changes_a_cell, distinct, is_output, iterator_is, trace};
use crate::analyze::{Answer, Exit, Facts, Line, Origin, Refusal, channels::RECEIVING};
use crate::parse::Header;
use crate::stand_in::{self, Rewrite};
use crate::syntax::{How, Place, Use, Uses, is_among, names};
use syn::{ExprLet, Result};

impl Rules<'_> {
    /// What the iterator of a `for` changes as it goes.
    pub fn changes_in_header(&mut self, exits: &[&Exit]) -> Result<()> {
        let Header::For { items, .. } = &self.facts.stream.header else { return Ok(()) };
        for (used, ()) in
            distinct(self.facts.flow.header.iter().filter(|it| !it.action.surely_reads()).map(|it| (it, ())))
        {
            let (Some(found), place) = (self.subject(used).filter(|it| it.may_change()), &used.place) else { continue };
            let is_changed = match &used.how {
                how if how.writes() => true.into(),
                // A copy of it is changed, or it is called.
                How::Read | How::Unknown => found.root().is("Exclusive") | !found.is("Detached") & found.is_mut(),
                _ => {
                    let (mut copy, spy) = (items.clone(), stand_in::reference(place));
                    names::walk(&mut copy, &mut Rewrite::to_references([place.clone()]));
                    Answer::asked(code! {place.root=> {
                        let mut #spy = __rt::Spy::on(&raw const #place, __rt::Access(0));
                        __rt::Spy::sees_a_change(&__items, #copy, &#spy)
                    }})
                }
            };
            // The compiler doesn't count a move as a change.
            let is_moved_in = found.is("AnyIterator") | found.is("Exclusive") & used.how.is_by_value();
            for exit in exits {
                let is_reader = iterator_is("Reading") & !found.is("AnyIterator") & exit.leads.is_error();
                let is_changed = match used.context.in_closure {
                    true => is_changed.clone() & !iterator_is("Plain"),
                    false => (is_changed.clone() | is_moved_in.clone()) & !iterator_is("Inert") & !is_reader,
                };
                let outlives = match used.assigns_the_variable() {
                    true => found.is_used_after(&exit.leads).into(),
                    false => self.lives.outlives(&found, &trace(used, exit, true), "Detached Shared"),
                };
                self.deferred
                    .refuse_ahead_of(exit, place.name(), is_changed & outlives, || refusal(place, place, exit))?;
            }
        }
        Ok(())
    }

    pub fn changes(&mut self, at: usize) -> Result<()> {
        let Facts { stream, around, flow, exits, .. } = self.facts;
        let (stage, exits @ [first, ..]) = (&stream.stages[at], &exits.after(stream, at)[..]) else { return Ok(()) };
        let by_worker = Vec::from_iter(stage.attr.farm.iter().flat_map(|farm| {
            let sums = farm.reductions.iter().filter(|sum| !sum.is_built_in() || farm.cluster.is_some());
            farm.state.iter().chain(sums.map(|sum| &sum.place)).map(Place::bare)
        }));
        let may_change = |used: &&Use| !used.how.surely_reads() && !stream.reduces(&used.place);
        for (used @ Use { place, how, context, .. }, ()) in
            distinct(flow.outer(at).filter(may_change).map(|it| (it, ())))
        {
            let Some(found) = self.subject(used) else {
                // A macro may have declared it.
                if around.locate(place).is_none() && how.seems_to_change() && !self.ahead.has(place) {
                    let is_changed = self.deferred.is_changed(place);
                    self.deferred.refuse_ahead_of(first, place.name(), is_changed, || refusal(place, place, first))?;
                }
                continue;
            };
            // A deferred write is made in the stage after its farm.
            let written = self.facts.written(at, place);
            let after_turn = written.map(|(own, _)| self.facts.exits.from(at + 2 - usize::from(own.adds_stage)));
            let by_borrow = match &stage.attr.farm {
                Some(_) if let Some((writes, nth)) = written => writes.is_changed(nth),
                Some(_) => by_worker.iter().any(|own| own.holds(place)).into(),
                None if !found.may_change() || how.writes() => found.may_change().into(),
                None if how.is_by_value() => found.is("Exclusive") & self.deferred.is_changed(place),
                // It is lent exclusively, but only so that it needn't be `Sync`.
                None if stage.attr.lends(place) => {
                    found.root().is("Exclusive") | found.is("Exclusive") | found.is_mut()
                }
                None => self.deferred.is_changed(place),
            };
            let by_cell = found.is("Cell") & (stage.is_unmarked() && changes_a_cell(used) && !context.is_discarded);
            let by_sharing = by_cell | (at > 0 && is_among(how.method(), RECEIVING));
            let is_kept = *how == How::Assigned || context.is_discarded;
            let is_dropped = Answer::any(found.holders().iter().map(|holder| holder.is("Dropping"))) & is_kept;
            // Asking would settle the type of elements that nothing has touched yet.
            let has_elements = context.is_inside || *how == How::Written || how.method().ends_with("_mut");
            let is_shown = !found.is("Plain") & is_output(used) | is_dropped | found.is("HoldsBorrows") & has_elements;
            for exit in after_turn.as_deref().unwrap_or(exits) {
                let outlives = |detached| self.lives.outlives(&found, &trace(used, exit, at == 0), detached);
                let lasts = match used.assigns_the_variable() {
                    true => found.is_used_after(&exit.leads).into(),
                    false => outlives("Detached Shared") | is_shown.clone(),
                };
                let answer = by_borrow.clone() & lasts | by_sharing.clone() & outlives("Detached");
                self.deferred.refuse_ahead_of(exit, place.name(), answer, || refusal(place, place, exit))?;
            }
        }
        self.changes_of_elements(at, exits)
    }

    /// The items of `iter_mut` and its like are parts of a variable.
    fn changes_of_elements(&mut self, at: usize, exits: &[&Exit]) -> Result<()> {
        let Facts { stream, flow, .. } = self.facts;
        let bind =
            |ExprLet { pat, expr, .. }: &_| code!(stream.attr.at=> let (#pat) = (#expr) else { __rt::impossible() };);
        let (bindings, in_header) = match &stream.header {
            Header::For { pattern, items } => (code!(stream.attr.at=> let #pattern = __rt::item_of(&__items);), items),
            Header::While { condition } => (names::tests(condition).map(bind).collect(), condition),
            Header::Loop { .. } => return Ok(()),
        };
        let elements =
            flow.mentions[at].iter().filter(|it| it.origin == Some(Origin::Header) && !it.used.action.surely_reads());
        let elements = distinct(elements.map(|it| (&it.used, ())));
        for lent in Uses::of(in_header).into_iter().filter(|used| !used.how.seems_to_read()) {
            let Some(lender) = self.subject(&lent).filter(|it| it.may_change()) else { continue };
            let may_lend = !lender.is("Shared") & (!lender.is("Detached") | lender.is("AnyIterator Collection"));
            // The items of a collection that is moved into the loop can only be borrows of something else.
            let is_moved = lent.how.is_by_value() || lent.how.method() == "into_iter";
            let holds_borrows = lender.is(if is_moved { "Collection" } else { "HoldsBorrows" });
            for (Use { place, how, action, context }, ()) in &elements {
                let is_copied = how.is_by_value() && (context.is_inside || !place.is_variable());
                let is_read = Answer::is("Plain", place) & action.seems_to_read();
                let is_changed = (Answer::is_behind_a_borrow(place) & !is_read & !is_copied).after(&bindings);
                for exit in exits {
                    let outlives =
                        holds_borrows.clone() | self.lives.outlives(&lender, &trace(&lent, exit, false), "Collection");
                    let answer = is_changed.clone() & may_lend.clone() & outlives;
                    self.deferred
                        .refuse_ahead_of(exit, lender.place.name(), answer, || refusal(&lender.place, place, exit))?;
                }
            }
        }
        Ok(())
    }
}

/// `changed` is the variable, or one of its elements.
pub fn refusal(variable: &Place, changed: &Place, Exit { name, line: to, .. }: &Exit) -> Refusal {
    let from = Line(changed.root.span());
    let through = if changed.root == variable.root { String::new() } else { format!(" through `{}`", changed.root) };
    refusal!(from to, "`{variable}` would be changed{through}{from} for items that the plain loop never reaches, \
        since its stage runs ahead of {name}{to}";
        "test for the exit before the first stage, or change `{variable}` in the stage of the last exit or after it, or, if it is a sum or \
        the like, name it in `#[reduce(..)]`. If it may be further on, say so with `ahead({variable})` in the loop's attribute")
}
