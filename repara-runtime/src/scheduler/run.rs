//! One call of a loop that has helpers: the lock around its board, its exits, and who is woken when.

use super::backlog::Backlog;
use super::board::{Board, Root, mark};
use super::frontier::{Frontier, Output, Position};
use super::observer::{Activity, Observer, Span, Waits};
use super::program::{DeviceRef, Multicast, SourceRef};
use super::shape::{Node, Place, Shape};
use super::sizing::Costs;
use super::staffing::{Goal, Roster, Staff, Waiter};
use crate::constants::{STARVATION, TICK};
use crate::pool::heartbeat::{self, Watched};
use crate::pool::{self, Job, Notifier, Pool};
use crate::sys::hook::{self, Ticket};
use crate::sys::sync::{self, AtomicU64, Guard, Lock};
use crate::sys::unwind::{Cleanup, Payload, catch, discard, earliest};
use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};

pub(crate) type OnStop = Arc<dyn Fn() + Send + Sync>;

/// A multicast's copies of one item, each with its lane.
type Copies = Vec<(usize, Multicast)>;

pub(super) struct State {
    pub board: Board,
    pub staff: Staff,
    /// How many roots have been taken away.
    pub roots: u64,
    pub is_closed: bool,
    /// The earliest exit so far.
    pub left_at: Option<Position>,
    /// Ticks until the threads are next probed, and between two probes.
    probe: (u64, u64),
    has_blocked: bool,
    waits: Waits,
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
    /// As in the board. A job that must see one was claimed after it was lowered.
    pub(super) cutoffs: Arc<[AtomicU64]>,
    pub(super) pool: Arc<Pool>,
    pub(super) observer: Option<Arc<dyn Observer>>,
    pub output: OnceLock<Arc<dyn Output>>,
    /// The item of another loop that this one runs in.
    pub(super) outer: Option<Ticket>,
    /// By the stage and the number of the item that they enter it with.
    pub(super) copies: Lock<HashMap<(u8, u64), Copies>>,
    /// Some items have ended whose values a chain's consumer has yet to take, so it may still leave the loop there.
    pub(super) holds_values: AtomicBool,
    failures: Lock<Failures>,
    /// The scheduler itself has panicked. No job begins after that, and the items in flight are leaked.
    is_broken: AtomicBool,
    /// What a helper does. The runner is built on the run, so the run can't name it.
    help: fn(&Arc<Self>),
}

/// Breaks the run if it is dropped, as it is by a panic.
pub(super) struct Alarm<'a>(&'a Run);

impl Alarm<'_> {
    #[inline]
    pub fn cancel(self) {
        std::mem::forget(self);
    }
}

impl Drop for Alarm<'_> {
    /// This thread may still hold the lock, so the heartbeat wakes the others.
    fn drop(&mut self) {
        self.0.cutoffs.iter().for_each(|cutoff| cutoff.store(0, Relaxed));
        self.0.is_broken.store(true, SeqCst);
        self.0.pool.heartbeat.arm();
    }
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
        let state = State {
            board: Board::new(shape.clone()),
            staff: Staff { is_nested: pool::is_nested(), ..Staff::default() },
            roots: 0,
            is_closed: false,
            left_at: None,
            probe: (0, 1),
            has_blocked: false,
            waits: Waits::default(),
        };
        let run = Arc::new(Self {
            cutoffs: state.board.cutoffs.clone(),
            state: Lock::new(state).into(),
            failures: Lock::new(Failures { on_stop, ..Failures::default() }),
            shape,
            pool,
            observer,
            output: OnceLock::new(),
            outer: hook::ticket(),
            copies: Lock::default(),
            holds_values: AtomicBool::new(false),
            is_broken: AtomicBool::new(false),
            help,
        });
        run.pool.heartbeat.watch(run.clone());
        run
    }

    #[inline]
    pub(super) fn alarm(&self) -> Alarm<'_> {
        Alarm(self)
    }

    /// Runs one thread's whole part in the loop. A panic that gets this far is the scheduler's own.
    pub fn guarded(&self, part: impl FnOnce()) {
        if catch(part).is_err() {
            drop(self.alarm());
        }
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.load(SeqCst)
    }

    #[inline]
    pub(super) fn span(&self, activity: Activity) -> Span<'_> {
        Span::of(self.observer.as_deref(), activity)
    }

    pub(super) fn roster<'a>(&'a self, state: &'a State) -> Roster<'a> {
        Roster { board: &state.board, staff: &state.staff, pool: &self.pool }
    }

    /// Lets the threads make a level's items, which are expected to take `hint` nanoseconds if that is known. Calls for the
    /// first helper, so that it is awake by the first item. Returns false if no thread can be started.
    ///
    /// # Safety
    /// The level always has the same program, whose iterations the source makes. No item is in flight. The source is used
    /// until `close_root` has returned.
    #[allow(unsafe_code, reason = "the source is used from other threads")]
    pub unsafe fn open_root(self: &Arc<Self>, level: usize, source: SourceRef, hint: Option<f64>) -> bool {
        // SAFETY: no thread has been given the source yet.
        let most_left = unsafe { source.most_left() };
        let mut state = self.state.lock();
        // The items may have changed while the loop ran inline.
        state.board.costs = Costs::new(self.shape.clone(), hint, most_left);
        state.board.costs.device = state.board.queues.iter().position(|queue| queue.backlog.is_some());
        state.staff.is_solo &= state.board.costs.device.is_none();
        let uses_pool = self.shape.nodes.iter().any(|node| node.runs_stages() && node.shape.place == Place::Pool);
        if uses_pool && state.staff.helpers == 0 && !state.staff.is_solo && self.roster(&state).can_get_helper() {
            state.staff.helpers += 1;
            state.staff.coming += 1;
            drop(state);
            if !self.hire() {
                return false;
            }
            state = self.state.lock();
        }
        state.board.root = Some(Root { level, source, is_open: true, loops_ended: 0, most_left });
        self.wake(state);
        true
    }

    /// Gives a farm a device, until the next root is closed. No item is in flight.
    pub fn set_device(&self, stage: usize, device: DeviceRef) {
        let node = self.shape.nodes.iter().position(|node| node.runs_stages() && node.main_stage() == stage);
        node.inspect(|&node| self.state.lock().board.queues[node].backlog = Some(Backlog::new(device)));
    }

    /// Stops the root's source after its current batch, or lets it go on unless it has ended.
    pub fn set_reading(self: &Arc<Self>, is_reading: bool) {
        let mut state = self.state.lock();
        if let Some(root) = &mut state.board.root {
            root.is_open = is_reading && root.loops_ended == 0 && !self.is_left(root.level);
        }
        self.wake(state);
    }

    /// Once its items have ended. Returns how many loops have ended, counting outwards from its own.
    pub fn close_root(self: &Arc<Self>) -> u8 {
        let mut state = self.state.lock();
        state.roots += 1;
        state.board.queues.iter_mut().for_each(|queue| queue.backlog = None);
        let loops_ended = state.board.root.take().map_or(0, |root| root.loops_ended);
        self.wake(state);
        loops_ended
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

    pub(super) fn is_reached(&self, state: &State, goal: &Goal) -> bool {
        let board = &state.board;
        match *goal {
            Goal::Close => state.is_closed,
            Goal::Tick(tick) => heartbeat::tick() != tick || !board.root.as_ref().is_some_and(|root| root.is_open),
            Goal::NextRoot(root) => state.roots != root,
            Goal::Room { level, .. } => self.is_left(level),
            Goal::Drained(level) => board.is_drained(level),
            Goal::Oldest { node, number } => {
                let level = self.shape.nodes[node].level;
                board.oldest(level) >= number || self.cutoffs[level].load(Relaxed) < number
            }
            Goal::Earlier | Goal::Quiet => board.has_only_sources(0),
            Goal::PoolIdle => !board.is_pool_running() && self.roster(state).unserved().is_none(),
            Goal::Paused => !board.is_pool_running(),
            #[cfg(feature = "cluster")]
            Goal::Jobs { node, ref lanes, cutoff } => {
                state.is_closed
                    || self.cutoffs[self.shape.nodes[node].level].load(Relaxed) != cutoff
                    || board.lane_to_send(node, lanes).is_some()
            }
        }
    }

    /// Releases the lock, and tells whoever the changes under it concern. Every change ends here.
    pub(super) fn dispatch(self: &Arc<Self>, state: Guard<'_, State>) {
        let output = self.output.get().filter(|_| !self.is_broken()).map(|output| (output, state.board.frontier()));
        self.wake(state);
        if let Some((output, frontier)) = output {
            output.advance(frontier);
            if let Some(failed) = output.flush() {
                self.leave(failed, None, false);
            }
        }
    }

    fn wake(self: &Arc<Self>, mut state: Guard<'_, State>) {
        if self.is_broken() {
            return state.staff.waiters.iter().for_each(|waiter| waiter.notifier.notify());
        }
        if let Some(observer) = &self.observer {
            let State { waits, board, .. } = &mut *state;
            waits.note(&**observer, board.waits(), sync::now());
        }
        let (mut woken, mut served) = (Vec::new(), Vec::new());
        for at in (0..state.staff.waiters.len()).rev() {
            let waiter = &state.staff.waiters[at];
            let is_reached = self.is_reached(&state, &waiter.goal);
            let choose = || self.roster(&state).choose(waiter.role, &waiter.goal, mark(&waiter.notifier), false);
            let choice = (!is_reached && !waiter.is_idle_helper()).then(choose).flatten();
            // One thread is woken for a node. If it leaves work behind, it wakes the next.
            let node = choice.map(|choice| choice.node).filter(|node| !served.contains(node));
            if is_reached || node.is_some() {
                served.extend(node);
                woken.push(self.remove_waiter(&mut state, at));
            }
        }
        // With every core busy and the heartbeat looking on, nothing would follow from work that waits.
        let (roster, needs_watching) = (self.roster(&state), state.board.needs_watching());
        let may_call =
            || state.staff.coming == 0 && (!state.staff.waiters.is_empty() || state.staff.helpers < roster.limit());
        let unserved =
            (!needs_watching || may_call()).then(|| roster.unserved()).flatten().filter(|node| !served.contains(node));
        let mut hires = false;
        if state.staff.coming == 0 && unserved.is_some() {
            match state.staff.waiters.iter().rposition(Waiter::is_idle_helper) {
                Some(at) => woken.push(self.remove_waiter(&mut state, at)),
                None => hires = self.roster(&state).can_hire(),
            }
        }
        state.staff.helpers += usize::from(hires);
        state.staff.coming += usize::from(hires);
        drop(state);
        woken.iter().for_each(|notifier| notifier.notify());
        if needs_watching || unserved.is_some() {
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

    /// Whether this level's source is to stop.
    #[inline]
    pub fn is_left(&self, level: usize) -> bool {
        self.cutoffs[level].load(Relaxed) != u64::MAX
    }

    /// For a loop with ordered effects.
    pub fn frontier(&self) -> Frontier {
        if self.is_broken() { Frontier::default() } else { self.state.lock().board.frontier() }
    }

    /// Cuts off the items after one that has left the loop. No thread stops for that: each goes on running the items before
    /// the cutoff, and dropping the others. So earlier iterations finish, and the earliest exit wins.
    #[cold]
    pub(super) fn leave(self: &Arc<Self>, exit: Position, panic: Option<Payload>, is_in_source: bool) {
        let mut state = self.state.lock();
        state.board.cut_off(exit);
        state.left_at = Some(state.left_at.map_or(exit, |earlier| earlier.min(exit)));
        self.dispatch(state);

        let mut failures = self.failures.lock();
        failures.panics.extend(panic.map(|payload| (exit, payload)));
        let on_stop = failures.on_stop.take_if(|_| !is_in_source);
        drop(failures);
        if let Some(Err(payload)) = on_stop.map(|release| catch(|| release())) {
            self.failures.lock().cleanup.attempt(|| std::panic::resume_unwind(payload));
        }
    }

    pub fn set_solo(self: &Arc<Self>, is_solo: bool) {
        let mut state = self.state.lock();
        state.staff.is_solo = is_solo && !state.has_blocked && !state.board.costs.items_take_turns;
        self.dispatch(state);
    }

    /// The iterations that have ended, and the nanoseconds that the stages after the source have taken.
    pub fn progress(&self) -> (u64, u64) {
        let state = self.state.lock();
        (state.board.ended, state.board.work)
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
        self.guarded(|| self.dispatch(state));
    }

    /// Ends the run, once no item is in flight, and returns its earliest panic. A helper may still hold the run for a
    /// moment, but it finds nothing of the user's in it.
    pub fn close(self: &Arc<Self>, cleanup: &mut Cleanup) -> Option<(Position, Payload)> {
        self.dismiss();
        let levels = Vec::from_iter(self.state.lock().board.levels.iter_mut().map(std::mem::take));
        let Failures { panics, cleanup: own, .. } = std::mem::take(&mut *self.failures.lock());
        cleanup.attempt(|| own.resume_panic());
        // Their items were dropped on the way to the farm.
        let orphans = std::mem::take(&mut *self.copies.lock());
        orphans.into_values().flatten().for_each(discard);
        match self.is_broken() {
            true => std::mem::forget((levels, self.clone())),
            false => levels.into_iter().for_each(|level| level.close(cleanup)),
        }
        earliest(panics)
    }

    /// Frees the items behind a slow one, and adds a helper for each thread that is blocked while work waits. If none is,
    /// it takes one back.
    fn look_for_slow_jobs(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        let now = sync::now();
        state.board.interrupt_overdue(now);
        state.board.release_stalled();
        state.staff.is_out_of_threads = false;
        let roster = self.roster(&state);
        let unserved = roster.unserved();
        let is_helped =
            state.staff.coming > 0 || state.staff.waiters.iter().any(Waiter::is_idle_helper) || roster.can_hire();
        let wanted_for = unserved.filter(|_| !is_helped);
        let (threads, is_starved) = roster.suspects(wanted_for.unwrap_or(0), now);
        let needs_watching = unserved.is_some() || state.board.needs_watching();
        state.probe.0 = state.probe.0.saturating_sub(1);
        let is_due = state.probe.0 == 0 && (wanted_for.is_some() && !threads.is_empty() || state.staff.extra > 0);
        // Writing may block, so the heartbeat leaves that to a helper, which ends with a `dispatch`.
        let has_output = self.output.get().is_some_and(|output| output.advance(state.board.frontier()));
        state.staff.helpers += usize::from(has_output);
        state.staff.coming += usize::from(has_output);
        self.wake(state);
        if has_output {
            self.hire();
        }
        if !is_due {
            return needs_watching;
        }

        let blocked = threads.iter().filter(|thread| thread.is_blocked(self.shape.cores())).count();
        let mut state = self.state.lock();
        // While no thread is found blocked, they are looked at less and less often.
        let interval = if blocked > 0 && wanted_for.is_some() { 1 } else { (STARVATION / TICK).min(2 * state.probe.1) };
        state.probe = (interval, interval);
        if wanted_for.is_some() && (blocked > 0 || is_starved) {
            let staff = &mut state.staff;
            // A loop that the pool has turned away has only the helpers that it requires.
            let granted = if staff.is_nested { staff.extra.max(staff.helpers) } else { staff.extra };
            staff.extra = (granted + blocked.max(1)).min(self.shape.width());
            staff.is_solo = false;
            state.has_blocked |= blocked > 0;
        } else if blocked == 0 {
            state.staff.extra = state.staff.extra.saturating_sub(1);
        }
        self.wake(state);
        needs_watching
    }
}

impl Job for Run {
    fn help(self: Arc<Self>) {
        self.guarded(|| (self.help)(&self));
    }
}

impl Watched for Run {
    fn inspect(self: Arc<Self>) -> bool {
        let mut needs_watching = true;
        if !self.is_broken() {
            self.guarded(|| needs_watching = self.look_for_slow_jobs());
        }
        if self.is_broken() {
            self.wake(self.state.lock());
        }
        needs_watching
    }
}
