//! The source runs ahead of every later stage, and each stage runs ahead of the later exits. Without `ahead`, it may not:
//!
//! 1. draw on an opaque variable that a later stage calls or passes on;
//! 2. change or draw on a variable that may outlive a later exit;
//! 3. make a call only for its effect, ahead of an exit, which `effects` checks;
//! 4. draw on anything opaque, ahead of an exit that isn't an error.

use crate::analyze::Facts;
use crate::analyze::answer::Answer;
use crate::analyze::channels::{self, RECEIVING};
use crate::analyze::draws::{self, Part};
use crate::analyze::exits::{Exit, Leads};
use crate::analyze::flow::Origin;
use crate::analyze::origins::{Found, Lives, Trace};
use crate::analyze::refusal::{Deferred, Refusal, on_line};
use crate::parse::attr::Ahead;
use crate::parse::stream::Header;
use crate::stand_in::{self, Rewrite};
use crate::syntax::ident::{hidden, is_shouted};
use crate::syntax::names::{self, is_among};
use crate::syntax::place::Place;
use crate::syntax::tokens::find_call;
use crate::syntax::uses::{How, Use, Uses};
use proc_macro2::Span;
use quote::{ToTokens, quote, quote_spanned};
use std::collections::HashSet;
use syn::Result;
use syn::spanned::Spanned;

// These names only add refusals.

/// Methods that change a lock, a cell or an atomic, beside those that begin with `fetch_`.
const CHANGING_A_CELL: &str =
    "borrow_mut compare_exchange compare_exchange_weak lock replace set store swap take try_lock write";
const WRITING: &str = "flush serialize write_all write_fmt write_record";

pub fn check(facts: &Facts, deferred: &mut Deferred) -> Result<()> {
    let mut rules = Rules { facts, deferred, ahead: facts.stream.ahead(), lives: Lives::new(facts.around) };
    let (exits, draws) = (facts.exits.after(facts.stream, 0), draws::of(facts.stream, &facts.flow));
    rules.feedback(&draws)?;
    for (used, part) in distinct(draws.iter(), |(used, part)| (used, *part as u8)) {
        rules.draw(used, *part, &exits)?;
    }
    rules.changes_in_header(&exits)?;
    if !facts.stream.attr.is_map {
        (0..facts.stream.stages.len()).try_for_each(|at| rules.changes(at))?;
    }
    rules.unnamed_inputs(&exits)
}

struct Rules<'a, 'f> {
    facts: &'a Facts<'f>,
    deferred: &'a mut Deferred,
    ahead: Ahead,
    lives: Lives<'a>,
}

/// The first of each set of uses that are alike, with the plain changes first. `parts` also says what else tells them apart.
fn distinct<T>(all: impl Iterator<Item = T>, parts: impl Fn(&T) -> (&Use, u8)) -> Vec<T> {
    let (mut all, mut seen) = (Vec::from_iter(all), HashSet::new());
    all.sort_by_key(|it| (!parts(it).0.how.seems_to_change(), parts(it).0.how.seems_to_read()));
    all.retain(|it| {
        let (used @ Use { place, context, .. }, more) = parts(it);
        let flags =
            [context.is_inside, context.is_element, context.is_discarded, context.is_awaited, context.in_closure];
        seen.insert((place.to_string(), used.action().clone(), flags, more))
    });
    all
}

/// Whether the `for`'s iterator is of this kind.
fn iterator_is(kind: &str) -> Answer {
    Answer::is(kind, &quote_spanned!(hidden(Span::call_site())=> __items))
}

pub fn is_output(used: &Use) -> bool {
    used.context.is_output || is_among(used.action().method(), WRITING)
}

fn changes_a_cell(used: &Use) -> bool {
    is_among(used.action().method(), CHANGING_A_CELL) || used.action().method().starts_with("fetch_")
}

fn trace(used: &Use, exit: &Exit, stage: usize) -> Trace {
    let is_taking = !used.context.is_discarded && !is_output(used) && !used.action().method().starts_with("write");
    Trace { leads: exit.leads.clone(), is_taking, is_in_source: stage == 0 }
}

impl Rules<'_, '_> {
    /// The variable or the `static` of a use, unless `ahead` has it, or has all that it was made from.
    fn subject(&self, used: &Use) -> Option<Found> {
        let (around, place) = (self.facts.around, &used.place);
        let is_static = is_shouted(&place.root)
            && matches!(used.action(), How::Method(_) | How::Borrowed)
            && !self.facts.flow.items.contains(place.name());
        let found = around.locate(place).or(is_static.then(|| Found::of_static(place)))?;
        let ingredients = around.ingredients(&found);
        let is_only_a_way_there = !ingredients.is_empty()
            && ingredients.iter().all(|(given, _)| self.ahead.has(&given.place))
            && !around.is_used_after(&found, &Leads::Onward);
        (!self.ahead.has(place) && !is_only_a_way_there).then_some(found)
    }

    fn is_opaque(&self, found: &Found, used: &Use) -> Answer {
        self.lives.is_opaque(found) | !self.facts.around.is("HoldsPlain", found) & used.context.is_element
    }

    /// Whether the use is made for each item. An iterator of the `harmless` kind holds on only to iterators and closures.
    fn is_for_each_item(&self, found: &Found, part: Part, harmless: &str) -> Answer {
        let is = |kind| self.facts.around.is(kind, found);
        match part {
            Part::Iterator => !iterator_is(harmless) | (is("AnyIterator") | is("Function")) & !iterator_is("Detached"),
            Part::Closure => !iterator_is("Plain"),
            Part::InnerIterator => is("AnyIterator"),
            Part::Statement => true.into(),
        }
    }

    /// Whether the use takes from a channel in a way that the runtime watches.
    fn is_watched(&self, found: &Found, used: &Use, part: Part) -> Answer {
        let (stream, is_receiving) = (self.facts.stream, is_among(used.how.method(), RECEIVING));
        let is_watched = match part {
            _ if stream.attr.is_map || stream.awaits && part != Part::Statement => false.into(),
            Part::Iterator => iterator_is("Input") | is_receiving,
            Part::Closure => (is_receiving && channels::is_made_by_a_closure(&stream.header)).into(),
            Part::InnerIterator => false.into(),
            Part::Statement => (is_receiving && !used.context.in_closure).into(),
        };
        is_watched & channels::is_receiver(self.facts.around, found)
    }

    /// Rule 1.
    fn feedback(&mut self, draws: &[(Use, Part)]) -> Result<()> {
        let Facts { stream, around, flow, .. } = self.facts;
        let stages = (1..stream.stages.len()).flat_map(|at| flow.outer(at).map(move |used| (used, at)));
        let later = distinct(stages.filter(|(used, _)| used.is_exposed()), |&(used, at)| (used, at as u8));
        let later = Vec::from_iter(
            later.into_iter().filter_map(|(used, at)| Some((used, at, around.aliases(&self.subject(used)?)))),
        );
        // Any look at a lock or a cell counts, wherever no attribute has allowed it.
        let unmarked = (0..stream.stages.len()).filter(|&at| stream.stages[at].is_unmarked());
        let looks = unmarked
            .flat_map(|at| flow.outer(at).filter(|used| !used.context.is_discarded).map(move |used| (used, at, None)));
        let all =
            draws.iter().map(|(used, part)| (used, 0, Some(*part))).chain(looks.filter(|(used, ..)| used.is_exposed()));
        for (used, stage, part) in distinct(all, |&(used, at, part)| (used, part.map_or(4 + at as u8, |it| it as u8))) {
            let Some(found) = self.subject(used) else { continue };
            let is_watched = || part.map_or(false.into(), |part| self.is_watched(&found, used, part));
            let mut cases = Vec::new();
            for own in around.aliases(&found) {
                for (other, _, others) in later.iter().filter(|(_, at, _)| *at > stage) {
                    let is_shared = others.iter().filter(|it| it.overlaps(&own)).map(|it| match part {
                        None if changes_a_cell(other) => around.is("Cell", &own) | !around.is("Shareable", &own),
                        None => !around.is("Shareable", &own) & other.context.is_discarded,
                        Some(_) => {
                            let is_known = around.is("Reader", &own) | is_watched() & (it.place != own.place);
                            self.is_opaque(&own, used) & self.is_opaque(it, other) & !is_known
                        }
                    });
                    let is_fed = part.is_some() && others.iter().any(|it| channels::are_ends(around, it, &own));
                    let is_fed =
                        if is_fed { channels::is_receiver(around, &own) & !is_watched() } else { false.into() };
                    cases.push((Answer::any(is_shared) | is_fed, *other));
                }
            }
            // An iterator that polls is tried again only by `next`.
            let polled =
                channels::polled_by(around, &found).into_iter().filter(|_| !matches!(used.how.method(), "" | "next"));
            let feeds = |receiver| {
                later.iter().find(|(.., others)| others.iter().any(|it| channels::are_ends(around, it, &receiver)))
            };
            cases.extend(polled.filter_map(feeds).map(|(other, ..)| ((part == Some(Part::Statement)).into(), *other)));
            let is_drawn = part.map_or(true.into(), |part| {
                self.is_for_each_item(&found, part, "Reading") & self.is_opaque(&found, used)
            });
            for (answer, other) in cases {
                self.deferred
                    .refuse(used.place.name(), is_drawn.clone() & answer, || refuse_feedback(&used.place, other))?;
            }
        }
        Ok(())
    }

    /// Rules 2 and 4, for a draw.
    fn draw(&mut self, used: &Use, part: Part, exits: &[&Exit]) -> Result<()> {
        let Some(found) = self.subject(used) else { return Ok(()) };
        let (place, is) = (&used.place, |kind| self.facts.around.is(kind, &found));
        let only_looks = is("Flag") & is_among(used.action().method(), "get load");
        let is_used_up =
            is("Detached") & (part == Part::Iterator && used.how == How::Passed && place.variable().is_some());
        let is_drawn = self.is_opaque(&found, used) & (is("Cell") | !found.is_static()) & !only_looks;
        for exit in exits {
            let is_for_each =
                self.is_for_each_item(&found, part, if exit.leads == Leads::Error { "Reading" } else { "Ready" });
            let outlives = self.lives.outlives(&found, &trace(used, exit, 0), &["Detached"]) & !is_used_up.clone();
            self.deferred
                .refuse(place.name(), is_drawn.clone() & is_for_each & outlives, || refuse_loss(place, exit))?;
        }
        // An exit cancels an `.await`.
        if let Some(exit) = ending(exits).filter(|_| !used.context.is_awaited) {
            let may_block =
                (self.lives.may_block(&found) | used.context.is_element) & !self.is_watched(&found, used, part);
            let answer = is_drawn & self.is_for_each_item(&found, part, "Input") & may_block;
            self.deferred
                .refuse(place.name(), answer, || refuse_wait(&format!("`{place}`"), place, place.root.span(), exit))?;
        }
        Ok(())
    }

    /// The same rules for standard input, and for an iterator that no variable stands for.
    fn unnamed_inputs(&mut self, exits: &[&Exit]) -> Result<()> {
        let Facts { stream, around, flow, .. } = self.facts;
        let in_stage = |at: usize| {
            let (header, statements) = (stream.header.expr().filter(|_| at == 0), &stream.stages[at].statements);
            find_call(quote!(#header #(#statements)*), "stdin").filter(|_| !self.ahead.is_anything)
        };
        if let Some(from) = in_stage(0) {
            let later = (1..stream.stages.len())
                .find_map(in_stage)
                .map(|to| (to, format!("the later stage that reads it{}", on_line(to))));
            if let Some((to, name)) = later.or(ending(exits).map(|exit| (exit.span, exit.name.clone()))) {
                let message =
                    format!("standard input would lose what the source reads from it{} ahead of {name}", on_line(from));
                let advice = "test for the exit and do all the reading before the first stage. If the rest of the input doesn't \
                              matter, say so with `ahead(..)`, with two dots, in the loop's attribute";
                return Err(Refusal { message, advice: advice.to_owned(), from, to }.into());
            }
        }
        let (Header::For { items, .. }, Some(exit)) = (&stream.header, ending(exits)) else { return Ok(()) };
        let mut variables = flow.header.iter().filter(|used| around.locate(&used.place).is_some());
        if self.ahead.is_anything || variables.any(|used| self.subject(used).is_none()) {
            return Ok(());
        }
        let is_settled = flow.header.iter().filter_map(|used| {
            Some(
                self.deferred.has_refused(used.place.name())
                    | self.is_watched(&around.locate(&used.place)?, used, Part::Iterator),
            )
        });
        let answer = !iterator_is("Input") & !Answer::any(is_settled);
        self.deferred.refuse("", answer, || refuse_wait("the header's iterator", &"..", items.span(), exit))
    }

    /// Rule 2, for what the iterator of a `for` changes as it goes.
    fn changes_in_header(&mut self, exits: &[&Exit]) -> Result<()> {
        let Facts { stream, around, flow, .. } = self.facts;
        let Header::For { items, .. } = &stream.header else { return Ok(()) };
        for used in distinct(flow.header.iter().filter(|used| !used.action().surely_reads()), |used| (used, 0)) {
            let Some(found) = self.subject(used).filter(|found| around.may_change(found)) else { continue };
            let (place, is) = (&used.place, |kind| around.is(kind, &found));
            let is_changed = match &used.how {
                how if how.writes() => true.into(),
                // A copy of it is changed, or it is called.
                How::Read | How::Unknown => {
                    around.is("Exclusive", &around.root_of(&found)) | !is("Detached") & around.is_mut(&found)
                }
                _ => {
                    let (mut copy, spy) = (items.clone(), stand_in::reference(place));
                    names::walk_expr(&mut copy, &mut Rewrite::to_references([place.clone()]));
                    Answer::asked(quote_spanned! {hidden(place.root.span())=> {
                        let mut #spy = __rt::Spy::on(&raw const #place, __rt::Access(0));
                        __rt::Spy::sees_a_change(&__items, #copy, &#spy)
                    }})
                }
            };
            // The compiler doesn't count a move as a change.
            let is_moved_in = is("AnyIterator") | is("Exclusive") & used.how.is_by_value();
            for exit in exits {
                let is_changed = match used.context.in_closure {
                    true => is_changed.clone() & !iterator_is("Plain"),
                    false => {
                        let is_reader = iterator_is("Reading") & !is("AnyIterator") & (exit.leads == Leads::Error);
                        (is_changed.clone() | is_moved_in.clone()) & !iterator_is("Inert") & !is_reader
                    }
                };
                let outlives = match used.assigns_the_variable() {
                    true => around.is_used_after(&found, &exit.leads).into(),
                    false => self.lives.outlives(&found, &trace(used, exit, 0), &["Detached", "Shared"]),
                };
                self.deferred.refuse(place.name(), is_changed & outlives, || refuse_change(place, place, exit))?;
            }
        }
        Ok(())
    }

    /// Rule 2, for what a stage changes.
    fn changes(&mut self, at: usize) -> Result<()> {
        let Facts { stream, around, flow, .. } = self.facts;
        let (stage, exits) = (&stream.stages[at], self.facts.exits.after(stream, at));
        if exits.is_empty() {
            return Ok(());
        }
        let by_worker = stage.attr.farm.iter().flat_map(|farm| {
            let sums = farm.reductions.iter().filter(|sum| !sum.is_built_in() || farm.cluster.is_some());
            farm.state.iter().chain(sums.map(|sum| &sum.place)).map(Place::bare)
        });
        let by_worker = Vec::from_iter(by_worker);
        let is_reduced = |used: &Use| stream.attr.reductions.iter().any(|sum| sum.place.bare().holds(&used.place));
        for used in
            distinct(flow.outer(at).filter(|used| !used.how.surely_reads() && !is_reduced(used)), |used| (used, 0))
        {
            let place = &used.place;
            let Some(found) = self.subject(used) else {
                // A macro may have declared it.
                if around.locate(place).is_none() && used.how.seems_to_change() && !self.ahead.has(place) {
                    let is_changed = self.deferred.is_changed(place);
                    self.deferred.refuse(place.name(), is_changed, || refuse_change(place, place, exits[0]))?;
                }
                continue;
            };
            let is = |kind| around.is(kind, &found);
            let by_borrow = match &stage.attr.farm {
                Some(_) => by_worker.iter().any(|own| own.holds(place)).into(),
                None if !around.may_change(&found) => false.into(),
                None if used.how.writes() => true.into(),
                None if used.how.is_by_value() => is("Exclusive") & self.deferred.is_changed(place),
                // It is lent exclusively, but only so that it needn't be `Sync`.
                None if stage.attr.lent.iter().any(|lent| lent.overlaps(place)) => {
                    around.is("Exclusive", &around.root_of(&found)) | is("Exclusive") | around.is_mut(&found)
                }
                None => self.deferred.is_changed(place),
            };
            let by_cell = is("Cell") & (stage.is_unmarked() && changes_a_cell(used) && !used.context.is_discarded);
            let is_kept = used.how == How::Assigned || used.context.is_discarded;
            let is_shown = !is("Plain") & is_output(used) | around.is("Dropping", &around.root_of(&found)) & is_kept;
            let is_receiving = at > 0 && is_among(used.how.method(), RECEIVING);
            for exit in &exits {
                let outlives = |detached| self.lives.outlives(&found, &trace(used, exit, at), detached);
                let by_borrow = match used.assigns_the_variable() {
                    true => by_borrow.clone() & around.is_used_after(&found, &exit.leads),
                    false => by_borrow.clone() & (outlives(&["Detached", "Shared"]) | is_shown.clone()),
                };
                let answer = by_borrow | (by_cell.clone() | is_receiving) & outlives(&["Detached"]);
                self.deferred.refuse(place.name(), answer, || refuse_change(place, place, exit))?;
            }
        }
        self.changes_of_elements(at, &exits)
    }

    /// The items of `iter_mut` and its like are parts of a variable.
    fn changes_of_elements(&mut self, at: usize, exits: &[&Exit]) -> Result<()> {
        let Facts { stream, around, flow, .. } = self.facts;
        let span = hidden(stream.attr.span);
        let bindings = match &stream.header {
            Header::For { pattern, .. } => quote_spanned!(span=> let #pattern = __rt::item_of(&__items);),
            Header::While { condition } => {
                let tests = names::conjuncts(condition).into_iter().filter_map(|part| match part {
                    syn::Expr::Let(syn::ExprLet { pat, expr, .. }) => {
                        Some(quote_spanned!(span=> let (#pat) = (#expr) else { __rt::impossible() };))
                    }
                    _ => None,
                });
                tests.collect()
            }
            Header::Loop { .. } => return Ok(()),
        };
        let in_header =
            stream.header.expr().into_iter().flat_map(Uses::in_expr).filter(|used| !used.how.seems_to_read());
        let lenders = Vec::from_iter(
            in_header.filter_map(|used| Some((self.subject(&used).filter(|it| around.may_change(it))?, used))),
        );
        let elements = flow.mentions[at].iter().filter(|it| it.origin == Some(Origin::Header)).map(|it| &it.used);
        for used in distinct(elements.filter(|used| !used.action().surely_reads()), |used| (used, 0)) {
            let place = &used.place;
            let is_copied = used.how.is_by_value() && (used.context.is_inside || place.variable().is_none());
            let is_read = Answer::is("Plain", place) & used.action().seems_to_read();
            let is_changed = (Answer::is_behind_a_borrow(place) & !is_read & !is_copied).after(&bindings);
            for (exit, (lender, lent)) in exits.iter().flat_map(|exit| lenders.iter().map(move |lender| (exit, lender)))
            {
                // The items of a collection that is moved into the loop can only be borrows of something else.
                let is_moved = lent.how.is_by_value() || lent.how.method() == "into_iter";
                let outlives = around.is(if is_moved { "Collection" } else { "HoldsBorrows" }, lender)
                    | self.lives.outlives(
                        lender,
                        &Trace { is_in_source: false, ..trace(lent, exit, at) },
                        &["Collection"],
                    );
                let may_lend = !around.is("Shared", lender)
                    & (!around.is("Detached", lender)
                        | around.is("AnyIterator", lender)
                        | around.is("Collection", lender));
                self.deferred.refuse(lender.place.name(), is_changed.clone() & may_lend & outlives, || {
                    refuse_change(&lender.place, place, exit)
                })?;
            }
        }
        Ok(())
    }
}

/// The first exit that is a normal way to end the loop.
fn ending<'e>(exits: &[&'e Exit]) -> Option<&'e Exit> {
    exits.iter().copied().find(|exit| !matches!(exit.leads, Leads::Error | Leads::Process))
}

fn say_so(condition: &str, word: &dyn std::fmt::Display) -> String {
    format!("If {condition}, say so with `ahead({word})` in the loop's attribute")
}

fn refuse_feedback(place: &Place, later: &Use) -> Refusal {
    let (from, to) = (place.root.span(), later.place.root.span());
    Refusal {
        message: format!(
            "`{place}` is asked about later items{} before a later stage has used `{}` for the earlier ones{}, so items could be missed or repeated",
            on_line(from),
            later.place,
            on_line(to)
        ),
        advice: format!(
            "make both calls in one stage, or keep a work list in a channel that the header polls with `try_recv`. {}",
            say_so("the later stage doesn't change the answer", place)
        ),
        from,
        to,
    }
}

fn refuse_loss(place: &Place, exit: &Exit) -> Refusal {
    let from = place.root.span();
    Refusal {
        message: format!(
            "`{place}` would be asked{} for items that the plain loop never reaches, and those would be lost, since the source runs ahead of {}",
            on_line(from),
            exit.name
        ),
        advice: format!(
            "test for the exit before the first stage, or keep the failure and `continue`, or, if the items are all there, collect them into a `Vec` first. {}",
            say_so("it and what it was made from may be further on than in the plain loop", place)
        ),
        from,
        to: exit.span,
    }
}

fn refuse_wait(what: &str, word: &dyn std::fmt::Display, from: Span, exit: &Exit) -> Refusal {
    Refusal {
        message: format!(
            "{what}{} may wait for an item that the plain loop never asks for, so the loop could hang after {}",
            on_line(from),
            exit.name
        ),
        advice: format!(
            "test for the exit before the first stage, or take the items from a collection, a reader or a channel's own `recv()`. {}",
            say_so("it never waits for long", word)
        ),
        from,
        to: exit.span,
    }
}

/// `changed` is the variable, or one of its elements.
pub fn refuse_change(variable: &Place, changed: &Place, exit: &Exit) -> Refusal {
    let from = changed.root.span();
    let through = if changed.root == variable.root {
        String::new()
    } else {
        format!(" through `{}`", changed.root.to_token_stream())
    };
    Refusal {
        message: format!(
            "`{variable}` would be changed{through}{} for items that the plain loop never reaches, since its stage runs ahead of {}",
            on_line(from),
            exit.name
        ),
        advice: format!(
            "test for the exit before the first stage, or change `{variable}` in the stage of the last exit or after it, or, if it is \
             a sum or the like, name it in `#[reduce(..)]`. {}",
            say_so("it may be further on than in the plain loop", variable)
        ),
        from,
        to: exit.span,
    }
}
