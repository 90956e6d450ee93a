//! A `#[map]` over a range or a slice: workers take pieces from its front.
//!
//! Pieces are numbered in order, which makes the earliest exit win as it does in a stream. Their partial reductions
//! are added in that order too.

#![allow(unsafe_code, reason = "each worker reaches its own locals")]

use super::fate::Board;
use super::pieces::InPlace;
use super::race::Race;
use super::{Outer, Pieces, team};
use crate::builder::Flow;
use crate::constants::{BATCH_TIME, GROWTH, WAKE_UP};
use crate::error::Error;
use crate::iteration::Site;
use crate::iteration::answers::Answer;
use crate::iteration::cut::Table;
use crate::iteration::lend::Environment;
use crate::iteration::locals::Sums;
use crate::iteration::part::PerWorker;
use crate::iteration::unaliased::Variables;
use crate::pool::{self, Needs, Urgency};
use crate::scheduler::{Activity, Dice, Mode, Span};
use crate::setup::{Carriage, Setup};
use crate::sys::sync::{self, Lock};
use crate::sys::unwind::{Cleanup, Payload, catch, earliest};
use crate::sys::{cores, hook};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Pieces of a fixed length are at most this many, since each costs an identity and a call of the operator.
const MOST_FIXED: usize = 256;

pub struct Cut<I>(pub(super) I);

/// What has not been taken.
struct Rest<I, X> {
    items: I,
    pieces_taken: u64,
    /// Those of them that have run side by side.
    pieces_shared: u64,
    /// If a reduction's result may depend on the pieces, they have this length, which follows from the items' alone.
    fixed_length: Option<usize>,
    /// With the number of its piece. After one, no more are taken.
    exits: Vec<(u64, Result<X, Payload>)>,
    dice: Option<Dice>,
}

impl<I: InPlace, X> Rest<I, X> {
    fn left(&self) -> usize {
        if self.exits.is_empty() { self.items.size_hint().0 } else { 0 }
    }

    /// A piece of at most `most` items, unless their length is fixed, with its number and its length.
    fn take(&mut self, most: usize) -> (I::Piece, u64, usize) {
        let length = match (self.fixed_length, &mut self.dice) {
            (Some(length), _) => length.min(self.left()),
            (None, Some(dice)) => 1 + dice.below(most as u64) as usize,
            (None, None) => most,
        };
        self.pieces_taken += 1;
        (self.items.front(length), self.pieces_taken - 1, length)
    }
}

/// Adds the pieces' partial reductions in order, up to the first piece that has an exit.
struct Adder<P> {
    /// The piece whose turn it is.
    next: Option<u64>,
    /// Each with whether it has an exit.
    early: BTreeMap<u64, (P, bool)>,
}

impl<P> Adder<P> {
    fn add(&mut self, locals: &mut impl Sums<Partials = P>, number: u64, piece: (P, bool)) {
        if self.next != Some(number) {
            return drop(self.early.insert(number, piece));
        }
        let mut piece = Some(piece);
        while let Some((partials, has_exit)) = piece {
            locals.add_partials(partials);
            self.next = self.next.filter(|_| !has_exit).map(|number| number + 1);
            piece = self.next.and_then(|next| self.early.remove(&next));
        }
    }
}

impl<I: InPlace + Send> Pieces for Cut<I> {
    type Piece = I::Piece;

    fn run<L, V, A, X, W>(self, site: &Site, setup: &Setup, outer: Outer<L, V, A>, work: W) -> Result<Option<X>, Error>
    where
        L: Sums<Part: Send, Partials: Send> + Send,
        V: Variables,
        A: Answer,
        X: Send,
        W: Fn(Self::Piece, (Option<u64>, Table), &mut L::Part) -> Flow<(), X> + Sync,
    {
        let Outer { locals, variables, writes, .. } = outer;
        setup.check().map_err(|fault| setup.error(fault))?;
        let session =
            setup.watcher().and_then(|watch| Some(watch(setup.describe(&setup.layout(Carriage::None).ok()?))));
        let observer = session.as_ref().map(|session| session.observer());
        let span_of = |worker| Span::of(observer.as_deref(), Activity::Batch { stage: 1, worker });
        let (start, most, dice) = (sync::now(), self.0.size_hint().0, setup.shuffle().map(Dice::new));
        let is_forced = setup.requested(1) > 0 || dice.is_some();
        let fixed_length =
            locals.fixed_pieces().map(|fewest| most.div_ceil((most.isqrt() / 8).clamp(fewest, MOST_FIXED)));
        let mut rest = Rest { items: self.0, pieces_taken: 0, pieces_shared: 0, fixed_length, exits: Vec::new(), dice };
        let mut adder = Adder { next: Some(0), early: BTreeMap::new() };
        // SAFETY: each worker's number is with one thread, the locals are used under the adder's lock, and all is `Send`.
        let (locals, variables) =
            unsafe { (Environment::new(PerWorker::split_on_the_caller(locals)), Environment::new(variables)) };
        // SAFETY: only the worker's own thread uses its part, and only the adder's holder uses the locals.
        let add = |adder: &mut Adder<_>, worker: usize, number: u64, has_exit: bool| unsafe {
            let (locals, part) = (locals.get().locals_mut(), locals.get().of(worker));
            let partials = locals.take_partials(part);
            adder.add(locals, number, (partials, has_exit));
        };
        // SAFETY: only the worker's own thread uses its part. A piece with no `turn` is the only one.
        let work_as = |worker: usize, piece, turn: Option<u64>| match catch(|| unsafe {
            let (variables, own) = (*variables.get(), locals.get().of(worker));
            match A::IS_YES && turn.is_none() {
                true => variables.inline(
                    #[inline(always)]
                    |table| work(piece, (None, table), own),
                ),
                false => variables.shared(
                    (),
                    #[inline(always)]
                    |table, ()| work(piece, (turn, table), own),
                ),
            }
        }) {
            Ok(Flow::Next(()) | Flow::Skip) => None,
            Ok(Flow::Stop(exit)) => Some(Ok(exit)),
            Err(payload) => Some(Err(payload)),
        };
        // The values from before the loop count as a first piece.
        add(&mut adder, 0, rest.pieces_taken, false);
        rest.pieces_taken += 1;

        let (mut cleanup, mut is_long) = (Cleanup::default(), is_forced || site.was_long.load(Relaxed));
        let urgency = if setup.requested(1) > 0 { Urgency::Required } else { Urgency::IfIdle };
        let can_share = || most > 1 && setup.workers(1) > 1 && pool::global().can_spare(urgency, setup.workers(1));
        let mut race = (A::IS_YES && setup.requested(1) == 0).then(|| Race::new(site, setup, writes, most));
        let mut wants_threads = |ran, left| race.as_mut().is_none_or(|race| race.look(ran, left) == Mode::Shared);
        while rest.left() > 0 && !cleanup.has_panicked() {
            let (mut stride, alone) = (Stride { items: 1, since: sync::now() }, span_of(0));
            while !(wants_threads(Mode::Alone, rest.items.size_hint().0) && is_long && can_share()) && rest.left() > 0 {
                let mut done = 0;
                while done < stride.items && rest.left() > 0 {
                    let (piece, number, length) = rest.take(rest.left().min(stride.items));
                    let exit = work_as(0, piece, None);
                    let failure = catch(|| add(&mut adder, 0, number, exit.is_some())).err();
                    rest.exits.extend(failure.map(Err).or(exit).map(|exit| (number, exit)));
                    done += length;
                }
                stride.fit(done, WAKE_UP);
                is_long |= stride.since - start > WAKE_UP;
            }
            drop(alone);
            if rest.left() == 0 {
                break;
            }
            let workers = setup.workers(1).min(most);
            // SAFETY: no piece is being run.
            cleanup.attempt(|| unsafe { locals.get().resize(workers, &mut Cleanup::default()) });
            let needs = Needs::new(setup.allowed().clone(), cores::stack_like_this_threads());
            site.wrap_panic_hook();
            let (board, adder, shared) = (Board::new(workers), Lock::new(&mut adder), Lock::new(&mut rest));
            let is_paused = AtomicBool::new(false);
            let take_pieces = |worker, goes_on: &mut dyn FnMut(usize) -> bool| {
                let mut stride = Stride { items: 1, since: sync::now() };
                while !is_paused.load(Relaxed) {
                    let mut own = shared.lock();
                    // Towards the end pieces shrink, so that the workers finish together.
                    let most @ 1.. = own.left().div_ceil(2 * workers).min(stride.items) else { return };
                    if !goes_on(own.left()) {
                        return is_paused.store(true, Relaxed);
                    }
                    let ((piece, number, length), turn) = (own.take(most), own.pieces_shared);
                    own.pieces_shared += 1;
                    let running = board.begin(worker, number);
                    drop(own);
                    let (_span, exit) =
                        (span_of(worker), hook::while_running(&running, || work_as(worker, piece, Some(turn))));
                    running.end(exit.is_some());
                    let adds = L::HAS_ANY.then(|| catch(|| add(&mut adder.lock(), worker, number, exit.is_some())));
                    if let Some(exit) = adds.and_then(Result::err).map(Err).or(exit) {
                        shared.lock().exits.push((number, exit));
                    }
                    stride.fit(length, BATCH_TIME);
                }
            };
            if !cleanup.has_panicked() {
                let own = || take_pieces(0, &mut |left| wants_threads(Mode::Shared, left));
                let helper = |worker| take_pieces(worker, &mut |_| true);
                team::share(pool::global(), (workers, urgency), needs, (own, &helper), &|stage| setup.name_of(stage));
                hook::report_deferred();
            }
            wants_threads(Mode::Shared, shared.lock().items.size_hint().0);
        }
        let was_long = sync::now() - start > WAKE_UP;
        if let Some(observer) = &observer {
            let taken = most - rest.items.size_hint().0;
            (0..2).for_each(|stage| observer.count(stage, taken, taken));
        }
        if site.was_long.load(Relaxed) != was_long {
            site.was_long.store(was_long, Relaxed);
        }
        // SAFETY: no piece is being run.
        unsafe {
            locals.get().resize(0, &mut cleanup);
            locals.get().locals_mut().store();
        }

        let exit = earliest(rest.exits).map(|(_, exit)| exit);
        let stop = exit.transpose().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        cleanup.resume_panic();
        Ok(stop)
    }
}

/// How many items a thread runs before it next looks at the clock.
struct Stride {
    items: usize,
    since: u64,
}

impl Stride {
    /// It has just run `done` items, and the next are to take `time` nanoseconds.
    fn fit(&mut self, done: usize, time: u64) {
        let now = sync::now();
        let at_this_pace = done as u128 * u128::from(time) / u128::from((now - self.since).max(1));
        *self = Self {
            items: at_this_pace.clamp(1, (done * 2 * GROWTH) as u128).try_into().unwrap_or(usize::MAX),
            since: now,
        };
    }
}
