//! A stage runs ahead of every later stage's exits, and a farm of its own too. So it mustn't change what outlives them.

use super::channels;
use super::exits::{Exit, Leads};
use super::flow::{Flow, Origin};
use super::loans::{Access, Loan};
use super::outlives::Found;
use super::refusal::{Doubt, Refusal, Subject, on_line};
use super::scope::{Known, Surroundings};
use super::uses::{How, Use, Uses};
use super::variables::Variables;
use crate::parse::stream::{Header, Stream};
use crate::syntax::names::{self, Scope};
use crate::syntax::place::Place;
use syn::{Expr, Result};

pub struct Ahead<'a> {
    pub stream: &'a Stream,
    /// Each stage's.
    pub exits: &'a [Vec<Exit>],
    pub around: &'a Surroundings,
}

/// How a use changes its variable.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// It gives the variable itself another value.
    Assigns,
    /// It may reach what the variable borrows from.
    Changes,
    /// It takes from a channel, which any reference can.
    Receives,
}

impl Ahead<'_> {
    /// Refuses what the syntax shows, and returns what the compiler must decide. The loop is as it was written.
    pub fn check_farms_and_header(&self, flow: &Flow) -> Result<Vec<Doubt>> {
        for (at, stage) in self.stream.stages.iter().enumerate() {
            let mut uses = Uses::in_statements(&stage.statements);
            uses.retain(|used| flow.find(&used.place.root, at.max(1)).is_none());
            uses.extend(self.stream.header.expr().filter(|_| at == 0).into_iter().flat_map(Uses::in_expr));
            let receiving = uses.iter().filter(|used| names::is_among(used.context.how.method(), channels::RECEIVING));
            let mut refusals =
                Vec::from_iter(receiving.filter_map(|used| self.refusal(&used.place, at, Change::Receives)));
            if let Some(farm) = &stage.attr.farm {
                let by_worker = farm.reductions.iter().filter(|sum| !sum.is_built_in() || farm.cluster.is_some());
                for own in farm.state.iter().chain(by_worker.map(|sum| &sum.place)).map(Place::bare) {
                    let change = uses.iter().find(|used| own.holds(&used.place) && !used.context.how.plainly_reads());
                    refusals.extend(change.and_then(|used| self.refusal(&used.place, at, Change::Changes)));
                }
            }
            refusals.into_iter().next().map_or(Ok(()), Err)?;
        }
        Ok(self.in_header()?.into_iter().chain(self.elements(flow)).collect())
    }

    /// The same for what the sequential stages are lent.
    pub fn check_loans(&self, loans: &[Loan], variables: &Variables) -> Result<Vec<Doubt>> {
        let mut doubts = Vec::new();
        for (nth, loan) in loans.iter().enumerate().filter(|(_, loan)| loan.level == 0 && loan.access != Access::Read) {
            let is_settled = loan.access == Access::Changed && !loan.is_reborrowed;
            let is_plain = |used: &&Use| match &used.context.how {
                how @ How::Method(_) => how.plainly_changes() && variables.is_collection(&used.place.root),
                how => how.writes(),
            };
            let may_change =
                |used: &&Use| if is_settled { self.seems_to_change(used) } else { used.context.how != How::Read };
            let refusal = |used: &Use| {
                let is_whole = used.place.variable().is_some() && !used.context.is_inside;
                let change =
                    if is_whole && used.context.how == How::Assigned { Change::Assigns } else { Change::Changes };
                self.refusal(&used.place, loan.stage, change)
            };
            loan.uses.iter().filter(is_plain).find_map(refusal).map_or(Ok(()), Err)?;
            let (reading, others): (Vec<_>, Vec<_>) =
                loan.uses.iter().filter(may_change).partition(|used| used.context.how.plainly_reads());
            match others.into_iter().chain(reading).find_map(refusal) {
                // It is lent only so that it needn't be `Sync`.
                Some(_) if loan.needs_mut && is_settled => {}
                Some(refusal) if is_settled => return Err(refusal.into()),
                refusal => doubts.extend(refusal.map(|refusal| Doubt { subject: Subject::Loan(nth), refusal })),
            }
        }
        Ok(doubts)
    }

    /// Where the compiler can't be asked.
    fn seems_to_change(&self, Use { place, context }: &Use) -> bool {
        match &context.how {
            How::Passed => {
                let is_borrow = self.around.locate(place).is_some_and(|found| self.around.is_exclusive_borrow(&found));
                is_borrow && place.variable().is_some() && !context.is_inside
            }
            // It is called.
            How::Unknown => context.needs_reference && !context.is_in_macro,
            how => !how.plainly_reads(),
        }
    }

    /// The iterator of a `for` is no stage's loan, but the source runs it.
    fn in_header(&self) -> Result<Vec<Doubt>> {
        let Header::For { items, .. } = &self.stream.header else { return Ok(Vec::new()) };
        let mut doubts = Vec::new();
        let mut doubt = |subject, place: &Place, change| {
            doubts.extend(self.refusal(place, 0, change).map(|refusal| Doubt { subject, refusal }));
        };
        for place in channels::iterated(items) {
            doubt(Subject::Channel(place.clone()), &place, Change::Receives);
        }
        for used in Uses::in_expr(&without_what_is_taken_whole(items)) {
            let Some(found) = self.around.locate(&used.place) else { continue };
            let (declared, how) = (self.around.declaration(&found), &used.context.how);
            let is_fixed = !declared.is_mut && declared.known == Known::NoMutableReference;
            if matches!(how, How::Passed | How::Unknown) && self.seems_to_change(&used) && !is_fixed
                || how.method() == "into_iter" && self.around.is_exclusive_borrow(&found)
            {
                doubt(Subject::MovedIntoHeader, &used.place, Change::Changes);
            } else if !how.plainly_reads() && !is_fixed && !how.method().ends_with("_mut") && how.method() != "drain" {
                // An adaptor takes the variable by value, which the compiler doesn't count as a change.
                let is_moved = declared.known != Known::MutableReference
                    && used.place.variable().is_some()
                    && self.around.is_exclusive_borrow(&found);
                let subject = if is_moved { Subject::MovedIntoHeader } else { Subject::InHeader(used.place.clone()) };
                doubt(subject, &used.place, Change::Changes);
            }
        }
        Ok(doubts)
    }

    /// The items of `iter_mut` and its like are parts of a variable.
    fn elements(&self, flow: &Flow) -> Vec<Doubt> {
        let Some(header) = self.stream.header.expr() else { return Vec::new() };
        let mut lenders = self.around.lenders(header, self.around.variables.len());
        if let Header::While { .. } = self.stream.header {
            let iterators = Uses::in_expr(header).into_iter().filter_map(|used| self.around.locate(&used.place));
            lenders.extend(iterators.map(|found| (found.clone(), self.around.is_exclusive_borrow(&found))));
        }
        lenders.retain(|(found, changes)| *changes && !self.stream.may_be_ahead(&found.place));
        let mut doubts: Vec<Doubt> = Vec::new();
        for (at, stage) in self.stream.stages.iter().enumerate() {
            let outliving = self.exits_after(at).find_map(|exit| {
                Some((exit, &lenders.iter().find(|(found, _)| self.around.outlives(found, &exit.leads, false))?.0))
            });
            let Some((exit, Found { place: whole, .. })) = outliving else { continue };
            for Use { place, context } in Uses::in_statements(&stage.statements) {
                let is_element =
                    flow.find(&place.root, at.max(1)).is_some_and(|variable| variable.origin == Origin::Header);
                let is_copied = context.how == How::Passed && (context.is_inside || place.variable().is_none());
                let is_new =
                    !doubts.iter().any(|doubt| matches!(&doubt.subject, Subject::Element(name) if *name == place.root));
                if is_element && is_new && !is_copied && !context.how.plainly_reads() {
                    let what = format!("`{whole}` is changed through `{}`", place.root);
                    doubts.push(Doubt {
                        refusal: refuse(&what, whole, &place, exit),
                        subject: Subject::Element(place.root),
                    });
                }
            }
        }
        doubts
    }

    fn exits_after(&self, stage: usize) -> impl Iterator<Item = &Exit> {
        self.exits[stage + usize::from(self.stream.stages[stage].attr.farm.is_none())..].iter().flatten()
    }

    fn refusal(&self, place: &Place, stage: usize, change: Change) -> Option<Refusal> {
        let found = self.around.locate(place).filter(|found| !self.stream.may_be_ahead(&found.place))?;
        let is_read_by_source = stage == 0 && self.is_read_by_source(place);
        // What can be changed without being `mut` is a `&mut`, so it is somebody's.
        let is_borrow = !self.around.declaration(&found).is_mut && self.around.lenders_of(&found).is_empty();
        let is_borrow = is_borrow && place.variable().is_some() && change == Change::Changes;
        let exit =
            self.exits_after(stage).filter(|exit| !(is_read_by_source && exit.leads == Leads::Error)).find(|exit| {
                match change {
                    Change::Assigns => self.around.is_used_after(&found, &exit.leads),
                    _ => is_borrow || self.around.outlives(&found, &exit.leads, change == Change::Receives),
                }
            })?;
        let what = if change == Change::Receives { "is taken from" } else { "is changed" };
        Some(refuse(&format!("`{}` {what}", found.place), &found.place, place, exit))
    }

    /// After an error such a variable may be further on, as with any buffered reader.
    fn is_read_by_source(&self, place: &Place) -> bool {
        let own = |uses: Vec<Use>| Vec::from_iter(uses.into_iter().filter(|used| used.place.overlaps(place)));
        let in_header = own(self.stream.header.expr().into_iter().flat_map(Uses::in_expr).collect());
        let in_source = own(Uses::in_statements(&self.stream.stages[0].statements));
        let mut is_read = !in_header.is_empty();
        names::walk(&mut self.stream.stages[0].statements.clone(), &mut |expr: &mut Expr, _: &Scope| {
            let name = names::callee(expr).unwrap_or_default();
            let first = match &*expr {
                Expr::MethodCall(call) => Some(&*call.receiver),
                Expr::Call(call) => call.args.first(),
                _ => None,
            };
            is_read |= ["read", "next", "recv", "try_recv"].iter().any(|start| name.starts_with(start))
                && first.into_iter().flat_map(Uses::in_expr).any(|used| used.place.overlaps(place));
            false
        });
        is_read && !in_header.iter().chain(&in_source).any(|used| used.context.how == How::Assigned)
    }
}

/// `mem::take(&mut queue)` is done with the variable before the first item.
fn without_what_is_taken_whole(items: &Expr) -> Expr {
    let mut items = items.clone();
    names::walk_expr(&mut items, &mut |expr: &mut Expr, _: &Scope| {
        if matches!(expr, Expr::Call(_)) && names::callee(expr).is_some_and(|name| name == "take" || name == "replace")
        {
            *expr = syn::parse_quote!(());
        }
        matches!(expr, Expr::Closure(_))
    });
    items
}

fn refuse(what: &str, variable: &Place, change: &Place, exit: &Exit) -> Refusal {
    let (from, word) = (change.root.span(), &exit.word);
    Refusal {
        message: format!("{what}{}, in a stage that runs ahead of the `{word}`{}", on_line(from), on_line(exit.span)),
        advice: format!(
            "test for the exit before the first stage, or change `{variable}` in the stage of the last exit or after it, \
             or, if it is a sum or the like, name it in `#[reduce(..)]`. If it may be further on than in the plain loop, say so with \
             `#[stream(ahead({variable}))]`"
        ),
        from,
        to: exit.span,
    }
}
