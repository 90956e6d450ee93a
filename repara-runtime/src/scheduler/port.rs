//! How a cluster's proxy takes the items of its farm, and brings them back.

#![allow(unsafe_code, reason = "it polls futures whose type it doesn't know")]

use super::batch::Share;
use super::cursor::{Counts, Progress};
use super::frontier::Position;
use super::job::Claim;
use super::observer::Observer;
use super::program::{Multicast, ProgramRef, Step, Stop};
use super::run::Run;
use super::runner::Runner;
use super::shape::Kind;
use super::slot::{Next, Slot};
use super::staffing::{Goal, Role, Waiter};
use crate::sys::sync;
use crate::sys::unwind::{catch, discard};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The items that one of a host's workers has, in the order that they were sent in. All must be received.
#[derive(Default)]
pub(crate) struct Away(VecDeque<Sent>);

struct Sent {
    share: Share,
    /// In its queue's `away`.
    key: usize,
    program: ProgramRef,
    lane: usize,
    /// If it has a multicast's copies: for each place that one has, that copy until it has ended.
    copies: Vec<Option<Option<Multicast>>>,
    /// How many have been handed on.
    received: usize,
}

/// Its items must be this thread's, and `nth` one of them.
impl Sent {
    /// A copy has none of its own.
    unsafe fn slot(&self, nth: usize) -> Option<Slot> {
        // SAFETY: the place is in the buffer.
        self.copies
            .get(nth)
            .is_none_or(Option::is_none)
            .then(|| unsafe { self.share.buffer.slots.at(self.share.place(nth)) })
    }

    unsafe fn is_live(&self, nth: usize) -> bool {
        // SAFETY: the item is this thread's.
        unsafe {
            self.slot(nth).map_or_else(|| matches!(self.copies[nth], Some(Some(_))), |slot| !slot.next().has_ended())
        }
    }
}

/// What the items find in their step, one after another.
pub(crate) trait Parcel {
    /// For an item that has been cut off.
    fn skip(&mut self) {}
}

pub(crate) struct Port<'a> {
    runner: Runner<'a>,
    node: usize,
    level: usize,
    stage: usize,
    /// Which of the farm's proxies this is.
    proxy: usize,
}

impl<'a> Port<'a> {
    pub fn new(run: &'a Arc<Run>, stage: usize, proxy: usize) -> Self {
        let node = run.shape.nodes.iter().position(|node| node.kind == Kind::Stage && node.main_stage() == stage);
        let node = node.expect("a farm has a node");
        Self { runner: Runner::new(run, Role::Proxy), node, level: run.shape.nodes[node].level, stage, proxy }
    }

    /// The number from which items are no longer wanted.
    pub fn cutoff(&self) -> u64 {
        self.runner.run.cutoffs[self.level].load(Relaxed)
    }

    /// Cuts off every item that has yet to pass the farm. What the last stage has seen is then a correct prefix.
    pub fn abandon(&self) {
        self.runner.run.leave(Position::new(self.level, 0), None, false);
    }

    /// No more items will come.
    pub fn is_closed(&self) -> bool {
        self.runner.run.is_broken() || self.runner.run.state.lock().is_closed
    }

    pub fn first_with_items(&self, lanes: &[usize]) -> Option<usize> {
        self.runner.run.state.lock().board.lane_to_send(self.node, lanes).filter(|_| !self.runner.run.is_broken())
    }

    /// Takes up to `most` items of a lane, and polls those that haven't been cut off.
    ///
    /// # Safety
    /// An iteration that is to be sent finds in `parcel` what it expects.
    pub unsafe fn send(&self, away: &mut Away, lane: usize, most: usize, parcel: &mut impl Parcel) {
        let (run, before) = (self.runner.run, away.0.len());
        let mut state = run.state.lock();
        let Some(program) = state.board.levels[self.level].program.filter(|_| !run.is_broken()) else { return };
        let queue = &mut state.board.queues[self.node];
        for share in queue.emitter.as_mut().expect("it has lanes").take(lane, most, None) {
            queue.items_away += share.len();
            let key = queue.away.insert(share.clone());
            away.0.push_back(Sent { share, key, program, lane, copies: Vec::new(), received: 0 });
        }
        queue.most_away = queue.most_away.max(queue.items_away);
        run.dispatch(state);
        for sent in away.0.range_mut(before..) {
            let places = if sent.share.has_copies() { sent.share.len() } else { 0 };
            sent.copies.extend((0..places).map(|nth| sent.share.take_copy(nth).map(Some)));
            // SAFETY: the items are this thread's, and the caller vouches for the parcel.
            unsafe { self.poll(sent, 0..sent.share.len(), None, parcel) };
        }
        // SAFETY: it polls none. It hands on those that weren't sent, unless they are behind one that was.
        unsafe { self.receive(away, 0, parcel) };
    }

    /// Polls up to `most` of the first items that have been sent, and hands them on.
    ///
    /// # Safety
    /// An iteration that has been sent, and isn't cut off, finds in `parcel` what it expects.
    pub unsafe fn receive(&self, away: &mut Away, mut most: usize, parcel: &mut impl Parcel) {
        let (run, start, mut parts) = (self.runner.run, sync::now(), Vec::new());
        while let Some(sent) = away.0.front_mut().filter(|_| !run.is_broken()) {
            let mut due = sent.received..sent.received;
            // SAFETY: the items are this thread's until they are handed on, and the caller vouches for the parcel.
            let live = unsafe {
                while due.end < sent.share.len() && (most > 0 || !sent.is_live(due.end)) {
                    if sent.is_live(due.end) {
                        sent.slot(due.end).inspect(|slot| slot.set_next(Next::at(self.stage as u8)));
                        most -= 1;
                    }
                    due.end += 1;
                }
                self.poll(sent, due.clone(), run.observer.as_deref(), parcel);
                due.clone().filter(|&nth| sent.is_live(nth)).count()
            };
            sent.received = due.end;
            parts.extend((!due.is_empty()).then(|| (sent.key, sent.share.part(due), live)));
            if away.0.pop_front_if(|sent| sent.received == sent.share.len()).is_none() {
                break;
            }
        }
        if !parts.is_empty() && !run.is_broken() {
            self.hand_on(&parts, sync::now() - start);
        }
    }

    /// Polls or cancels each of these items that is live. As in a job, the usual case is one sweep.
    unsafe fn poll(
        &self,
        sent: &mut Sent,
        items: Range<usize>,
        observer: Option<&dyn Observer>,
        parcel: &mut impl Parcel,
    ) {
        let (run, claim) = (self.runner.run, Claim::new(vec![sent.share.part(items.clone())]));
        let (mut cursor, parcel) = (claim.cursor((0, &claim.shares[0]), 0, Counts::default()), &raw mut *parcel);
        cursor.prefetch_first();
        while cursor.has_item() {
            let ((slot, number), nth) = (cursor.current(), items.start + cursor.at);
            // SAFETY: the item is this thread's.
            if !unsafe { sent.is_live(nth) } {
                cursor.advance(1);
                continue;
            }
            let (carrier, lanes, until) = (Some(&self.runner as _), &run.shape.lanes, self.stage as u8 + 1);
            let step = Step { carrier, lanes, until, number, worker: self.proxy, ..Step::inline(self.level) };
            let mut step = Step { lane: sent.lane, parcel: parcel.cast(), ..step };
            let is_usual = observer.is_none() && sent.copies.is_empty() && self.cutoff() == u64::MAX;
            let mut copy = sent.copies.get_mut(nth).and_then(Option::as_mut);
            observer.inspect(|observer| observer.take(self.stage, self.proxy, number));
            // SAFETY: the items are this thread's, and they wait at a cut. No item is using the parcel.
            let polled = catch(|| unsafe {
                if is_usual {
                    return sent.program.resume(&mut cursor, &mut step);
                } else if number >= self.cutoff() {
                    (*parcel).skip();
                    copy.is_none().then(|| sent.program.cancel(slot));
                } else if let Some(Some(copy)) = &mut copy {
                    copy(&mut step);
                } else {
                    sent.program.resume(&mut cursor.only_current(&Progress::private()), &mut step);
                }
                Stop::Left
            });
            let next = match polled {
                Ok(Stop::Done) => return,
                Ok(_) => step.next,
                Err(_) => (cursor.recover(), Next::at(Next::SKIPPED)).1,
            };
            let (slot, number) = cursor.current();
            match copy {
                // SAFETY: the item is this thread's.
                None => unsafe { slot.set_next(next) },
                Some(copy) => discard(copy.take_if(|_| next.stage() != Next::AWAY)),
            }
            if polled.is_err() || step.has_left {
                run.leave(Position::new(self.level, number), polled.err(), false);
            }
            if let Some(observer) = observer {
                let is_handed_on = next.is_handed_on(self.level + 1 == run.cutoffs.len());
                if is_handed_on {
                    observer.hand_on(self.stage, self.proxy, number, step.hash, next.has_ended());
                }
                observer.finish(self.stage, self.proxy);
                observer.count(self.stage, 1, is_handed_on.into());
            }
            cursor.advance(1);
        }
    }

    /// Each part is the front of a share that is away, after that one's key, and before how many of its items go on.
    fn hand_on(&self, parts: &[(usize, Share, usize)], busy: u64) {
        let (mut state, mut finished, mut count) = (self.runner.run.state.lock(), Vec::new(), 0);
        let queue = &mut state.board.queues[self.node];
        for (key, part, live) in parts {
            count += part.len();
            queue.away[*key].range.start += part.len();
            if queue.away[*key].range.is_empty() {
                queue.away.remove(*key);
            }
            queue.finish_share(part, *live, &mut finished);
        }
        queue.items_away -= count;
        finished.into_iter().for_each(|batch| state.board.hold(self.node, batch));
        state.board.costs.note(self.node, busy as f64 / count as f64);
        state.board.collect(self.node);
        self.runner.run.dispatch(state);
    }

    /// Calls `park`, and unparks the thread once one of the `lanes` has items, or the cutoff isn't `cutoff`, or the loop
    /// has ended.
    pub fn wait(&self, lanes: Vec<usize>, cutoff: u64, park: impl FnOnce()) {
        let (run, notifier) = (self.runner.run, &self.runner.notifier);
        let (goal, mut state) = (Goal::Jobs { node: self.node, lanes, cutoff }, run.state.lock());
        state.staff.waiters.push(Waiter { role: Role::Proxy, goal, notifier: notifier.clone() });
        run.dispatch(state);
        park();
        run.state.lock().staff.waiters.retain(|waiter| !Arc::ptr_eq(&waiter.notifier, notifier));
    }
}
