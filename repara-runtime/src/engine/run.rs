//! One call of a loop that has helpers: the lock around its scheduler, its exits, and who is woken when.

use super::frontier::{Frontier, Output};
use super::observer::{Activity, Counter, Observer, Span, Waiting};
use super::scheduler::Scheduler;
use super::shape::{Kind, Node, Place, Shape};
use super::staffing::{Goal, Role, Roster, Staff, Waiter};
use crate::pool::heartbeat::Watched;
use crate::pool::{self, Job, Notifier, Pool};
use crate::sys::hook::{self, Ticket};
use crate::sys::sync::{self, AtomicU64, Guard, Lock};
use crate::sys::unwind::{Cleanup, Payload, earliest};
use crossbeam_utils::CachePadded;
use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// While no thread is found blocked, they are looked at less and less often, down to once in so many ticks.
const RAREST_PROBE: u32 = 16;

pub(crate) type OnStop = Arc<dyn Fn() + Send + Sync>;

/// Where an iteration left the loop. The least is the earliest in the program's order: inner items are made in order,
/// so one of them comes before all the outer items that have yet to reach their inner loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(Reverse<usize>, u64);

impl Position {
    #[inline]
    pub fn new(level: usize, number: u64) -> Self {
        Self(Reverse(level), number)
    }
}

pub(super) struct State {
    pub scheduler: Scheduler,
    pub staff: Staff,
    /// Whether a source that runs elsewhere is still at it.
    pub is_source_running: bool,
    pub is_closed: bool,
    /// The earliest exit so far.
    pub left_at: Option<Position>,
    /// Ticks until the threads are next probed, and between two probes.
    probe: (u32, u32),
    has_blocked: bool,
    /// For a profile: what each node was waiting for when the lock was last released, and when that was.
    waits: (Vec<Option<Waiting>>, u64),
}

/// What has gone wrong so far.
#[derive(Default)]
struct Failures {
    panics: Vec<(Position, Payload)>,
    on_stop: Option<OnStop>,
    cleanup: Cleanup,
}

pub(crate) struct Run {
    pub(super) shape: Arc<Shape>,
    pub(super) state: CachePadded<Lock<State>>,
    /// For each level, the number from which its items are dropped. An item that must see it was queued after it was lowered.
    pub(super) cutoffs: Vec<CachePadded<AtomicU64>>,
    pub(super) pool: Arc<Pool>,
    pub(super) observer: Option<Arc<dyn Observer>>,
    pub output: OnceLock<Arc<dyn Output>>,
    /// The item of another loop that this one runs in.
    pub(super) outer: Option<Ticket>,
    failures: Lock<Failures>,
    /// What a helper does. The runner is built on the run, so the run can't name it.
    help: fn(&Arc<Self>),
}

impl Run {
    pub(super) fn with_helpers(
        shape: Shape,
        pool: Arc<Pool>,
        observer: Option<Arc<dyn Observer>>,
        on_stop: Option<OnStop>,
        help: fn(&Arc<Self>),
    ) -> Arc<Self> {
        let shape = Arc::new(shape);
        let mut scheduler = Scheduler::new(shape.clone());
        scheduler.counter = observer.clone().map(|observer| Counter { observer, levels: shape.sources.len() });
        let state = State {
            scheduler,
            staff: Staff { is_nested: pool::is_nested(), ..Staff::default() },
            is_source_running: false,
            is_closed: false,
            left_at: None,
            probe: (0, 1),
            has_blocked: false,
            waits: (Vec::new(), 0),
        };
        let run = Arc::new(Self {
            cutoffs: shape.sources.iter().map(|_| AtomicU64::new(u64::MAX).into()).collect(),
            state: Lock::new(state).into(),
            failures: Lock::new(Failures { on_stop, ..Failures::default() }),
            shape,
            pool,
            observer,
            output: OnceLock::new(),
            outer: hook::ticket(),
            help,
        });
        run.pool.heartbeat.watch(run.clone());
        run
    }

    #[inline]
    pub(super) fn span(&self, activity: Activity) -> Span<'_> {
        Span::of(self.observer.as_deref(), activity)
    }

    /// How many of a batch's first items a profile wants to see one by one.
    #[inline]
    pub(super) fn items_to_show(&self, node: &Node, worker: usize) -> usize {
        match &self.observer {
            Some(_) if node.has_fused_stages() => usize::MAX,
            Some(observer) => observer.items_to_show(node.stages.start.into(), worker),
            None => 0,
        }
    }

    pub(super) fn roster<'a>(&'a self, state: &'a State) -> Roster<'a> {
        Roster { shape: &self.shape, scheduler: &state.scheduler, staff: &state.staff, pool: &self.pool }
    }

    /// Calls for the first helper, so that it is awake by the first item. Returns false if no thread can be started.
    pub fn warm_up(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        // The items may have changed while the loop ran inline.
        state.scheduler.forget_loads();
        let uses_pool = self.shape.nodes.iter().any(|node| node.kind == Kind::Stage && node.shape.place == Place::Pool);
        if uses_pool && state.staff.helpers == 0 && self.roster(&state).can_get_helper() {
            state.staff.helpers += 1;
            state.staff.coming += 1;
            drop(state);
            return self.hire();
        }
        true
    }

    fn hire(self: &Arc<Self>) -> bool {
        let is_hired = self.pool.hire(self.clone(), &self.shape.settings.needs).is_ok();
        if !is_hired {
            let mut state = self.state.lock();
            state.staff.helpers -= 1;
            state.staff.coming -= 1;
            state.staff.is_out_of_threads = true;
            self.wake(state);
        }
        is_hired
    }

    /// With `is_eager`, any room will do. Otherwise there must be ample, so that a source isn't woken for each item.
    pub(super) fn is_reached(&self, state: &State, goal: &Goal, is_eager: bool) -> bool {
        match *goal {
            Goal::Close => state.is_closed,
            Goal::Room(level) => {
                self.is_left(level) || state.scheduler.has_room_after(self.shape.sources[level], !is_eager)
            }
            Goal::Drained(level) => state.scheduler.is_drained(level),
            Goal::Earlier => state.scheduler.levels[0].in_flight == 1 && state.scheduler.is_drained(1),
            Goal::Quiet => state.scheduler.is_drained(0),
            Goal::Paused => !state.scheduler.is_pool_running(),
            Goal::SourceDone => !state.is_source_running && state.scheduler.is_drained(0),
            #[cfg(feature = "cluster")]
            Goal::Jobs { node, ref lanes, cutoff } => {
                state.is_closed
                    || self.cutoffs[self.shape.nodes[node].level].load(Relaxed) != cutoff
                    || state.scheduler.has_items_to_send(node, lanes.clone())
            }
        }
    }

    /// Releases the lock, and tells whoever the changes under it concern. Every change ends here.
    pub(super) fn dispatch(self: &Arc<Self>, state: Guard<'_, State>) {
        let output = self.output.get().map(|output| (output, self.frontier_in(&state)));
        self.wake(state);
        if let Some((output, frontier)) = output {
            output.advance(frontier);
            output.flush(self);
        }
    }

    fn wake(self: &Arc<Self>, mut state: Guard<'_, State>) {
        self.observer.iter().for_each(|observer| self.note_waits(&mut state, &**observer));
        let (mut woken, mut served) = (Vec::new(), Vec::new());
        for at in (0..state.staff.waiters.len()).rev() {
            let waiter = &state.staff.waiters[at];
            // One thread is woken for a node. If it leaves work behind, it wakes the next.
            let work =
                || self.roster(&state).work_for(&waiter.role, &waiter.goal).filter(|(node, _)| !served.contains(node));
            let is_reached = self.is_reached(&state, &waiter.goal, false);
            let work = (!is_reached && !waiter.is_idle_helper()).then(work).flatten();
            if is_reached || work.is_some() {
                served.extend(work.map(|(node, _)| node));
                woken.push(self.remove_waiter(&mut state, at));
            }
        }
        let unserved =
            self.roster(&state).work_for(&Role::Helper, &Goal::Close).filter(|(node, _)| !served.contains(node));
        let mut hires = false;
        if state.staff.coming == 0 && unserved.is_some() {
            match state.staff.waiters.iter().rposition(Waiter::is_idle_helper) {
                Some(at) => woken.push(self.remove_waiter(&mut state, at)),
                None => hires = self.roster(&state).can_hire(),
            }
        }
        state.staff.helpers += usize::from(hires);
        state.staff.coming += usize::from(hires);
        let needs_watching = unserved.is_some() || state.scheduler.can_preempt();
        drop(state);
        woken.iter().for_each(|notifier| notifier.notify());
        if needs_watching {
            self.pool.heartbeat.arm();
        }
        if hires {
            self.hire();
        }
    }

    fn remove_waiter(&self, state: &mut State, at: usize) -> Arc<Notifier> {
        let waiter = state.staff.waiters.remove(at);
        state.staff.coming += usize::from(waiter.is_idle_helper());
        waiter.notifier
    }

    fn note_waits(&self, state: &mut State, observer: &dyn Observer) {
        let (State { scheduler, waits: (waits, since), .. }, now) = (state, sync::now());
        for (node, waiting) in self.shape.nodes.iter().zip(waits.drain(..)) {
            let stages = node.stages.clone().filter(|_| node.kind != Kind::Join);
            waiting.into_iter().for_each(|waiting| {
                stages.clone().for_each(|stage| observer.note_wait(stage.into(), waiting, now - *since));
            });
        }
        waits.extend(self.shape.nodes.iter().enumerate().map(|(at, node)| match scheduler.waiting(at) {
            _ if scheduler.is_running(at) => None,
            0 if node.kind == Kind::Stage => Some(Waiting::ForItems),
            _ => (!scheduler.has_room_after(at, true)).then_some(Waiting::ForRoom),
        }));
        *since = now;
    }

    /// Whether this level's source is to stop.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_left(&self, level: usize) -> bool {
        self.cutoffs[level].load(Relaxed) != u64::MAX
    }

    fn frontier_in(&self, state: &State) -> Frontier {
        let levels = state.scheduler.levels.iter().zip(&self.cutoffs);
        Frontier::of(levels.map(|(level, cutoff)| level.oldest().min(cutoff.load(Relaxed))))
    }

    /// For a loop with ordered effects.
    pub fn frontier(&self) -> Frontier {
        self.frontier_in(&self.state.lock())
    }

    /// Ends the loop at an item whose effect has failed.
    pub fn cut_off(self: &Arc<Self>, level: usize, number: u64) {
        self.leave(level, number, None, false);
    }

    /// Cuts off the items after one that has left the loop. No thread stops for that: each goes on running the items before
    /// the cutoff, and dropping the others. So earlier iterations finish, and the earliest exit wins.
    #[cold]
    pub(super) fn leave(self: &Arc<Self>, level: usize, number: u64, panic: Option<Payload>, is_in_source: bool) {
        self.cutoffs[level].fetch_min(number, Relaxed);
        self.cutoffs[..level].iter().for_each(|outer| outer.store(0, Relaxed));
        let mut failures = self.failures.lock();
        failures.panics.extend(panic.map(|payload| (Position::new(level, number), payload)));
        if let Some(release) = failures.on_stop.take_if(|_| !is_in_source) {
            drop(failures);
            if let Err(payload) = crate::sys::unwind::catch(|| release()) {
                self.failures.lock().cleanup.attempt(|| std::panic::resume_unwind(payload));
            }
        } else {
            drop(failures);
        }
        let (mut state, position) = (self.state.lock(), Position::new(level, number));
        state.left_at = Some(state.left_at.map_or(position, |earlier| earlier.min(position)));
        self.dispatch(state);
    }

    pub fn set_solo(self: &Arc<Self>, is_solo: bool) {
        let mut state = self.state.lock();
        state.staff.is_solo = is_solo && !state.has_blocked;
        self.dispatch(state);
    }

    /// The iterations that have ended, and the nanoseconds that the stages after the source have taken.
    pub fn progress(&self) -> (u64, u64) {
        let state = self.state.lock();
        (state.scheduler.ended, state.scheduler.work)
    }

    pub fn has_blocked(&self) -> bool {
        self.state.lock().has_blocked
    }

    pub fn lets_items_pass(&self) -> bool {
        self.shape.nodes.iter().any(Node::lets_items_pass)
    }

    pub fn width(&self) -> usize {
        self.shape.width()
    }

    /// Sends its threads away, once no item is in flight.
    pub fn dismiss(self: &Arc<Self>) {
        self.pool.heartbeat.forget(&**self);
        let mut state = self.state.lock();
        state.is_closed = true;
        self.dispatch(state);
    }

    /// Ends the run, once no item is in flight, and returns its earliest panic. A helper may still hold the run for a
    /// moment, but it finds nothing of the user's in it.
    pub fn close(self: &Arc<Self>, cleanup: &mut Cleanup) -> Option<(Position, Payload)> {
        self.dismiss();
        let levels: Vec<_> = self.state.lock().scheduler.levels.iter_mut().map(std::mem::take).collect();
        let Failures { panics, cleanup: own, .. } = std::mem::take(&mut *self.failures.lock());
        cleanup.attempt(|| own.resume_panic());
        levels.into_iter().for_each(|level| level.close(cleanup));
        earliest(panics)
    }
}

impl Job for Run {
    fn help(self: Arc<Self>) {
        (self.help)(&self);
    }
}

impl Watched for Run {
    /// Frees the items behind a slow one, and adds a helper for each thread that is blocked while work waits. If none is,
    /// it takes one back.
    fn inspect(self: Arc<Self>) -> bool {
        let mut state = self.state.lock();
        let now = sync::now();
        state.scheduler.preempt_overdue(now);
        state.staff.is_out_of_threads = false;
        let roster = self.roster(&state);
        let unserved = roster.work_for(&Role::Helper, &Goal::Close);
        let is_helped =
            state.staff.coming > 0 || state.staff.waiters.iter().any(Waiter::is_idle_helper) || roster.can_hire();
        let wanted_for = unserved.filter(|_| !is_helped).map(|(node, _)| node);
        let (threads, is_stalled) = roster.suspects(wanted_for.unwrap_or(0), now);
        let needs_watching = unserved.is_some() || state.scheduler.can_preempt();
        state.probe.0 = state.probe.0.saturating_sub(1);
        let is_due = state.probe.0 == 0 && (wanted_for.is_some() && !threads.is_empty() || state.staff.extra > 0);
        // Writing may block, so the heartbeat leaves that to a helper, which ends with a `dispatch`.
        let has_output = self.output.get().is_some_and(|output| output.advance(self.frontier_in(&state)));
        state.staff.helpers += usize::from(has_output);
        state.staff.coming += usize::from(has_output);
        self.wake(state);
        if has_output {
            self.hire();
        }
        if !is_due {
            return needs_watching;
        }

        let blocked = threads.iter().filter(|thread| thread.is_blocked()).count();
        let mut state = self.state.lock();
        let interval = if blocked > 0 && wanted_for.is_some() { 1 } else { RAREST_PROBE.min(2 * state.probe.1) };
        state.probe = (interval, interval);
        if wanted_for.is_some() && (blocked > 0 || is_stalled) {
            let staff = &mut state.staff;
            // A loop that the pool has turned away has only the helpers that it requires.
            let granted = if staff.is_nested { staff.extra.max(staff.helpers) } else { staff.extra };
            (staff.extra, staff.is_solo) = ((granted + blocked.max(1)).min(self.shape.width()), false);
            state.has_blocked |= blocked > 0;
        } else if blocked == 0 {
            state.staff.extra = state.staff.extra.saturating_sub(1);
        }
        self.wake(state);
        needs_watching
    }
}
