//! How a thread runs a job. The usual case is one sweep, which the user's code is inlined into. Items are polled one by one
//! only if they are cut off, if they have copies, or if a profile wants to see them.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::batch::Share;
use super::cursor::{Cursor, Progress};
use super::emitter;
use super::fate::InJob;
use super::frontier::Position;
use super::job::{Job, Pass};
use super::observer::{Activity, Observer};
use super::program::{Maker, Source, Step, Stop};
use super::run::State;
use super::runner::Runner;
use super::shape::{Kind, Node};
use super::slot::{Next, Slots};
use super::sweep;
use crate::pool;
use crate::sys::hook;
use crate::sys::sync::Guard;
use crate::sys::unwind::catch;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

type Sweep<'a> = &'a dyn Fn(&mut Cursor, &mut Step) -> Stop;

/// What polling a job's items needs.
struct Poller<'a> {
    runner: &'a Runner<'a>,
    node: &'a Node,
    /// Begins the items, in a source or a `Begin`.
    begin: Option<Sweep<'a>>,
    resume: Sweep<'a>,
    observer: Option<&'a dyn Observer>,
    /// How many more items the observer wants to see.
    to_show: usize,
    fused_counts: &'a mut Vec<[usize; 2]>,
}

impl<'a> Runner<'a> {
    #[inline]
    pub(super) fn step(&'a self, job: &Job) -> Step<'a> {
        let (shape, node) = (&self.run.shape, &self.run.shape.nodes[job.node]);
        let (until, worker, lane) = (node.stages.end, job.worker, job.lane);
        Step { carrier: Some(self), lanes: &shape.lanes, until, worker, lane, ..Step::inline(node.level) }
    }

    pub(super) fn execute(&self, job: &mut Job) {
        let (node, _nested) = (&self.run.shape.nodes[job.node], pool::nest());
        let activity = Activity::Batch { stage: node.main_stage(), worker: job.worker };
        // An inner loop's time is its outer item's, which has a span already.
        let is_timed = node.runs_stages() || job.node == 0;
        let _span = is_timed.then(|| self.run.span(activity));
        let claim = job.claim.clone();
        let running = InJob { runner: self, node: job.node, claim: &claim };
        // SAFETY: the board has given the job's items to this thread, and the root's source if the job is a source's.
        hook::while_running(&running, || unsafe {
            match (node.kind, job.source) {
                (Kind::Emitter, _) => self.sort(job),
                (Kind::Source, Some(source)) if job.node == 0 && self.run.shape.settings.is_carried => {
                    self.read(job, &*source)
                }
                (Kind::Source, Some(source)) => _ = self.fill(job, &*source, None),
                _ => self.poll_shares(job),
            }
        });
        if let Some((number, consumer)) = self.held.take() {
            // SAFETY: it outlives the job.
            if !unsafe { consumer.as_ref() }.take_values() {
                self.run.leave(Position::new(0, number), None, false);
            }
            self.run.holds_values.store(false, SeqCst);
        }
    }

    /// Takes a node's backlog to its device, and waits for that.
    pub(super) fn launch(&self, mut state: Guard<'a, State>, node: usize) -> Guard<'a, State> {
        let (run, queue) = (self.run, &mut state.board.queues[node]);
        let device = queue.backlog.as_ref().expect("it has been chosen").device.clone();
        let shares = queue.take_for_launch();
        run.dispatch(state);
        // The items that have been cut off stay as they are, and are dropped by their next job.
        let cutoff = run.cutoffs[run.shape.nodes[node].level].load(Relaxed);
        let row = |share: &Share| {
            // SAFETY: the place is in the buffer.
            let first = unsafe { share.buffer.slots.at(share.place(0)) };
            (
                Slots { first, ..share.buffer.slots },
                cutoff.saturating_sub(share.number(0)).min(share.len() as u64) as usize,
            )
        };
        // SAFETY: the items are this thread's, and in a farm with a device they are away for nothing else.
        unsafe { device.launch(&Vec::from_iter(shares.iter().map(row))) };
        let mut state = run.state.lock();
        if !run.is_broken() {
            state.board.queues[node].bring_back(&shares, device.launch_size());
        }
        drop(device);
        state
    }

    unsafe fn sort(&self, job: &mut Job) {
        let (share, farm) = (&job.claim.shares[0], &self.run.shape.nodes[job.node + 1]);
        let stage = farm.stages.start;
        let (mut all, mut copies) = (self.run.copies.lock(), Vec::new());
        for nth in 0..if all.is_empty() { 0 } else { share.len() } {
            let own = all.remove(&(stage, share.number(nth))).into_iter().flatten();
            copies.extend(own.map(|(lane, copy)| (lane, share.place(nth) as u16, copy)));
        }
        drop(all);
        // SAFETY: the job has the share, whose items are between two stages.
        let sorted = unsafe { emitter::sort(share, (stage, farm.shape.routing, farm.shape.lanes), copies) };
        job.position = share.len();
        job.counts.passed = sorted.places.len() + sorted.passing;
        job.sorted = Some(sorted);
    }

    unsafe fn read(&self, job: &mut Job, source: &dyn Source) {
        let (mut step, share) = (self.step(job), &job.claim.shares[0]);
        let mut cursor = job.claim.cursor((0, share), 0, job.counts);
        step.number = share.number(0);
        // SAFETY: the job has the source's turn, and the whole buffer is empty.
        match catch(|| unsafe { source.read(share.buffer.piece.get(), share.buffer.places, &mut cursor, &mut step) }) {
            Ok(stop) => job.loops_ended = u8::from(stop == Stop::Exhausted),
            Err(payload) => self.run.leave(Position::new(0, job.claim.current_number()), Some(payload), true),
        }
        job.position = job.claim.progress.finished();
        job.counts.onward = job.position;
    }

    /// Begins iterations until the batch is full or their loop has ended. Returns whether the job can take more.
    ///
    /// # Safety
    /// The job is a source's, and `source` makes the iterations of its level.
    #[inline]
    pub(super) unsafe fn fill(&self, job: &mut Job, source: &dyn Source, outer: Option<&Maker>) -> bool {
        let (node, mut step) = (&self.run.shape.nodes[job.node], self.step(job));
        let mut cursor = job.claim.cursor((0, &job.claim.shares[0]), job.position, job.counts);
        cursor.attempts = job.attempts;
        cursor.outer = outer.map_or(0, |outer| outer.number);
        // SAFETY: the cursor's slots are empty, and this thread has the source.
        let begin = |cursor: &mut Cursor, step: &mut Step| unsafe { source.fill(cursor, step) };
        let filled = catch(|| {
            let program = job.program;
            // SAFETY: the poller resumes only what it has just begun.
            let resume = |cursor: &mut Cursor, step: &mut Step| unsafe { program.resume(cursor, step) };
            let shown = self.run.observer.is_some().then(|| {
                let mut poller = Poller::new(self, node, job.worker, (Some(&begin), &resume), &mut job.fused_counts);
                // SAFETY: the cursor's slots are empty.
                unsafe { poller.fill_shown(&mut cursor, &mut step) }
            });
            shown.flatten().unwrap_or_else(|| begin(&mut cursor, &mut step))
        });
        let is_in_source = node.stages.start == 0;
        job.loops_ended = match filled {
            Ok(Stop::Done) => self.run.is_left(node.level).into(),
            Ok(Stop::Exhausted) => 1,
            Ok(Stop::Left) => {
                if step.has_left {
                    self.run.leave(Position::new(node.level, step.number), None, is_in_source);
                }
                // An outer item whose inner loop was left still waits for the items that it has made.
                cursor.advance(usize::from(!step.next.has_ended()));
                if step.has_left { 1 } else { step.loops_ended }
            }
            Err(payload) => {
                cursor.recover();
                let own = || Position::new(node.level, job.claim.current_number());
                // Its own number isn't known while several threads make inner items.
                let exit = outer.map_or_else(own, |outer| Position::new(outer.level, outer.number));
                self.run.leave(exit, Some(payload), is_in_source);
                cursor.end = 0;
                1
            }
        };
        (job.position, job.counts) = (cursor.at, cursor.counts);
        cursor.may_begin()
    }

    /// # Safety
    /// The job's items wait at a cut, or in a `Begin` have values from the job's source.
    unsafe fn poll_shares(&self, job: &mut Job) {
        let (node, mut step) = (&self.run.shape.nodes[job.node], self.step(job));
        let begins = node.kind == Kind::Begin && job.pass != Some(Pass::AfterLaunch);
        let (program, source) = (job.program, job.source.filter(|_| begins));
        let piece = job.claim.shares[0].buffer.piece.get().cast_const();
        // SAFETY: the cursor's items are this thread's, and each value is begun or discarded once.
        let begin =
            |cursor: &mut Cursor, step: &mut Step| unsafe { source.expect("it begins").begin(piece, cursor, step) };
        // SAFETY: the cursor's items are this thread's.
        let resume = |cursor: &mut Cursor, step: &mut Step| unsafe { program.resume(cursor, step) };
        let polls = (source.map(|_| &begin as _), &resume as _);
        let mut poller = Poller::new(self, node, job.worker, polls, &mut job.fused_counts);
        // An item at its join has nothing left to do but drop its variables.
        let cutoff = || if node.kind == Kind::Join { u64::MAX } else { self.run.cutoffs[node.level].load(Relaxed) };

        for (start, share) in job.claim.positioned() {
            let mut cursor = job.claim.cursor((start, share), job.position, job.counts);
            cursor.prefetch_first();
            if job.pass == Some(Pass::BeforeLaunch) {
                step.parcel = share.buffer.slots.first.0.as_ptr().cast();
            }
            while cursor.has_item() {
                let mut is_copy = false;
                // SAFETY: the cursor's items are this thread's.
                let polled = catch(|| unsafe {
                    let ((slot, number), nth) = (cursor.current(), cursor.at - start);
                    if let Some(mut copy) = share.take_copy(nth) {
                        is_copy = true;
                        step.number = number;
                        if number < cutoff() {
                            copy(&mut step);
                        }
                    } else if number >= cutoff() {
                        let has_ended = source.is_none() && slot.next().has_ended();
                        slot.set_next(Next::at(Next::SKIPPED));
                        match source {
                            Some(source) => source.discard(piece, share.place(nth)),
                            None if !has_ended => program.cancel(slot),
                            None => {}
                        }
                    } else if poller.wants_single_items(share) || cutoff() != u64::MAX {
                        poller.poll_one(&mut cursor, &mut step);
                    } else {
                        return poller.begin.unwrap_or(poller.resume)(&mut cursor, &mut step);
                    }
                    Stop::Left
                });
                let panic = match polled {
                    Ok(Stop::Done) => break,
                    Ok(_) if step.has_left_a_loop() && !step.has_left => {
                        // The macro refuses this wherever it can see the jump.
                        catch(|| panic!("a later stage cannot end only an inner loop")).err()
                    }
                    Ok(_) => None,
                    Err(payload) => {
                        cursor.recover();
                        if !is_copy {
                            // SAFETY: the item is this thread's, and the panic has dropped its variables.
                            unsafe { cursor.current().0.set_next(Next::at(Next::SKIPPED)) };
                        }
                        Some(payload)
                    }
                };
                if panic.is_some() || step.has_left {
                    self.run.leave(Position::new(node.level, cursor.current().1), panic, false);
                }
                (step.until, step.has_left, step.loops_ended) = (node.stages.end, false, 0);
                cursor.advance(1);
            }
            (job.position, job.counts) = (cursor.at, cursor.counts);
            if cursor.is_stopped() {
                return;
            }
        }
    }

    /// Tells a profile how many items the job's stages have taken and handed on.
    pub(super) fn count(&self, job: &Job) {
        let (Some(observer), node, counts) = (&self.run.observer, &self.run.shape.nodes[job.node], job.counts) else {
            return;
        };
        let is_innermost = node.level + 1 == self.run.cutoffs.len();
        let ended = counts.skipped + if is_innermost { 0 } else { counts.done };
        let handed_on = if node.has_inner_loop { 0 } else { counts.taken() - ended };
        let stage = node.main_stage();
        match node.kind {
            Kind::Emitter | Kind::Join => {}
            _ if job.pass == Some(Pass::BeforeLaunch) => {}
            _ if !job.fused_counts.is_empty() => {
                for (stage, &[taken, handed_on]) in (stage..).zip(&job.fused_counts) {
                    observer.count(stage, taken, handed_on);
                }
            }
            Kind::Source if node.level > 0 => observer.count(stage, 0, handed_on),
            Kind::Source if self.run.shape.settings.is_carried => observer.count(0, counts.taken(), 0),
            Kind::Begin if stage == 0 => observer.count(0, 0, handed_on),
            Kind::Begin => {
                observer.count(0, 0, counts.taken());
                observer.count(stage, counts.taken(), handed_on);
            }
            Kind::Source | Kind::Stage => observer.count(stage, counts.taken(), handed_on),
        }
    }
}

type Poll<'a> = &'a dyn Fn(&mut Cursor, &mut Step) -> Stop;

impl<'a> Poller<'a> {
    fn new(
        runner: &'a Runner<'a>,
        node: &'a Node,
        worker: usize,
        (begin, resume): (Option<Poll<'a>>, Poll<'a>),
        fused_counts: &'a mut Vec<[usize; 2]>,
    ) -> Self {
        let observer = runner.run.observer.as_deref().filter(|_| node.kind != Kind::Join);
        let to_show = observer.map_or(0, |observer| observer.items_to_show(node.main_stage(), worker));
        if observer.is_some() && node.has_fused_stages() {
            fused_counts.resize(node.stages.len(), [0; 2]);
        }
        Self { runner, node, begin, resume, observer, to_show, fused_counts }
    }

    /// A profile counts fused stages apart.
    fn is_watching(&self) -> bool {
        self.to_show > 0 || !self.fused_counts.is_empty()
    }

    fn wants_single_items(&self, share: &Share) -> bool {
        self.is_watching() || share.has_copies()
    }

    /// What a source's sweep does, but item by item, for as long as the observer is watching.
    unsafe fn fill_shown(&mut self, cursor: &mut Cursor, step: &mut Step) -> Option<Stop> {
        while cursor.may_begin() {
            if !self.is_watching() {
                self.observer?.abandon(self.node.main_stage(), step.worker);
                step.until = self.node.stages.end;
                return None;
            }
            // SAFETY: the cursor's slot is empty.
            if unsafe { self.poll_one(cursor, step) } == Stop::Exhausted {
                return Some(Stop::Exhausted);
            } else if step.has_left_a_loop() {
                return Some(Stop::Left);
            }
            cursor.advance(usize::from(!step.next.has_ended()));
        }
        Some(Stop::Done)
    }

    /// Polls the cursor's item through those of the node's stages that it has yet to run, one at a time.
    ///
    /// # Safety
    /// The item is this thread's. If the poller begins items, its slot is empty.
    unsafe fn poll_one(&mut self, cursor: &mut Cursor, step: &mut Step) -> Stop {
        let (node, (slot, number), mut begin) = (self.node, cursor.current(), self.begin);
        // SAFETY: the item is this thread's, and it has begun unless there is a `begin`.
        let mut next = if begin.is_some() { Next::at(node.stages.start) } else { unsafe { slot.next() } };
        if next.stage() >= node.stages.end {
            cursor.counts.passed += usize::from(!next.has_ended());
            return Stop::Done;
        }
        let observer = self.observer.filter(|_| self.to_show > 0);
        self.to_show = self.to_show.saturating_sub(1);
        let is_innermost = node.level + 1 == self.runner.run.cutoffs.len();
        // An inner loop's first statements are part of its outer item's stretch, which is being timed already.
        let outer_stage = (node.kind == Kind::Source && node.level > 0).then_some(node.main_stage());
        while next.stage() < node.stages.end {
            let (stage, worker) = (usize::from(next.stage()), step.worker);
            let own_stretch = observer.filter(|_| outer_stage != Some(stage));
            own_stretch.inspect(|observer| observer.take(stage, worker, number));
            (step.until, step.hash) = (next.stage() + 1, 0);
            let stop = begin.take().unwrap_or(self.resume)(&mut cursor.only_current(&Progress::private()), step);
            if stop == Stop::Exhausted {
                own_stretch.inspect(|observer| observer.abandon(stage, worker));
                return stop;
            }
            next = step.next;
            let is_handed_on = next.is_handed_on(is_innermost);
            if let Some(observer) = observer.filter(|_| is_handed_on) {
                observer.hand_on(stage, worker, number, step.hash, next.has_ended());
            }
            own_stretch.inspect(|observer| observer.finish(stage, worker));
            if let Some([taken, handed_on]) = self.fused_counts.get_mut(stage - usize::from(node.stages.start)) {
                *taken += usize::from(outer_stage != Some(stage));
                *handed_on += usize::from(is_handed_on);
            }
        }
        observer.zip(outer_stage).inspect(|(observer, stage)| observer.resume(*stage, step.worker));
        // SAFETY: the item is still this thread's.
        unsafe { sweep::note_poll(slot, next, &mut cursor.counts) };
        Stop::Done
    }
}
