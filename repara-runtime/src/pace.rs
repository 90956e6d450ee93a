//! Decides, while a loop runs, whether its threads are worth having.
//!
//! A loop whose farms are all `auto` starts on threads, so that a few slow items are never run one by one. When items
//! pass very quickly, or the source is what limits them, the threads are drained and joined and the calling thread tries
//! the stages alone. It stays alone while they cost less than a hop, or take only a small share of its time. That is
//! as fast as the plain loop, and wakes nobody.
//!
//! Alone, reading the clock for each item would cost more than the item, and reading it every so many would miss items
//! that turn slow. So an alarm thread raises a flag, and the loop times a sample of items when it sees it.

use crate::head::{Ended, Head};
use crate::stage::Stage;
use crossbeam_utils::CachePadded;
use std::cell::Cell;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// About what a farm's queues cost for each item, over all its threads, and in the busiest one.
const HOPS: Duration = Duration::from_nanos(25);
const HOP: Duration = Duration::from_nanos(15);
/// Nor can threads gain much if the stages take less than one part in this many of the time.
const SHARE: u32 = 10;
/// Items this close together on threads may be paying mostly for the hops.
const QUICK: Duration = Duration::from_nanos(40);
/// More than the queues hold at first, so these have been worked on and not just queued.
const FEWEST_TO_JUDGE: u64 = 256;
const FIRST_TRIAL: Duration = Duration::from_micros(500);
const RAREST_TRIAL: Duration = Duration::from_secs(10);
const ALARM: Duration = Duration::from_millis(4);
const SAMPLE_ITEMS: u64 = 128;
const SAMPLE_TIME: Duration = Duration::from_micros(500);

thread_local! {
    static WAITED_FOR_ROOM: Cell<bool> = const { Cell::new(false) };
}

/// Notes that the stages after this thread hold it up.
pub(crate) fn note_back_pressure() {
    WAITED_FOR_ROOM.set(true);
}

/// Watches the source while the loop is on threads.
pub struct Pace {
    /// The number of the next item at which to look at the clock.
    look_at: u64,
    /// The number and the time at which the stretch being judged began.
    stretch: (u64, Instant),
    /// How long the threads run before the next trial. It grows each time that one fails.
    patience: Duration,
    trial_at: Instant,
    pub(crate) has_paused: bool,
}

impl Pace {
    /// Never pauses unless `is_adaptive`.
    pub(crate) fn new(is_adaptive: bool) -> Self {
        Self::waiting(FIRST_TRIAL, if is_adaptive { FEWEST_TO_JUDGE } else { u64::MAX })
    }

    fn waiting(patience: Duration, look_at: u64) -> Self {
        let now = Instant::now();
        Self { look_at, stretch: (0, now), patience, trial_at: now + patience, has_paused: false }
    }

    /// The pace for going back to threads after `alone` without them.
    pub(crate) fn resumed(&self, alone: Duration) -> Self {
        let patience = if alone > 25 * ALARM { FIRST_TRIAL } else { RAREST_TRIAL.min(self.patience * 32) };
        Self::waiting(patience, FEWEST_TO_JUDGE)
    }

    /// Whether to stop before item `number`, and try alone.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn pauses(&mut self, number: u64) -> bool {
        number >= self.look_at && self.judge(number)
    }

    #[cold]
    fn judge(&mut self, number: u64) -> bool {
        let now = Instant::now();
        let (items, elapsed) = (number - self.stretch.0, now - self.stretch.1);
        self.look_at = number + FEWEST_TO_JUDGE;
        if now >= self.trial_at {
            let is_held_up = WAITED_FOR_ROOM.replace(false);
            self.has_paused = !is_held_up || elapsed.as_nanos() < QUICK.as_nanos() * u128::from(items);
            // Long enough for a source that is held up to have met a full queue.
            (self.stretch, self.trial_at) = ((number, now), now + self.patience.min(4 * ALARM));
        }
        self.has_paused
    }
}

/// What follows the last stage.
#[cfg_attr(not(debug_assertions), inline(always))]
fn finish<T, E>(_: T) -> Option<E> {
    None
}

/// Runs items on this thread until the loop ends or `alarm` is raised, and returns how many.
#[inline(never)]
fn run_until<H: Head<X>, X>(
    alarm: &AtomicBool,
    head: &mut H,
    stages: &mut impl Stage<H::Item, X>,
) -> ControlFlow<Ended<H, X>, u64> {
    let mut items = 0;
    while !alarm.load(Ordering::Relaxed) {
        head.step(
            #[cfg_attr(not(debug_assertions), inline(always))]
            |item| stages.step(item, finish),
        )?;
        items += 1;
    }
    Continue(items)
}

pub(crate) fn alone_to_the_end<H: Head<X>, X>(head: &mut H, stages: &mut impl Stage<H::Item, X>) -> Ended<H, X> {
    run_until(&AtomicBool::new(false), head, stages).break_value().flatten()
}

/// Runs up to `most` items with the clock on, and says whether threads would do better.
fn sample<H: Head<X>, X>(
    (most, too_cheap): (u64, Duration),
    head: &mut H,
    stages: &mut impl Stage<H::Item, X>,
) -> ControlFlow<Ended<H, X>, bool> {
    let (start, mut items) = (Instant::now(), 0);
    let (mut in_stages, mut in_clock, mut timed) = (Duration::ZERO, Duration::MAX, 0);
    let mut elapsed = Duration::ZERO;
    while u64::from(items) < most && elapsed < SAMPLE_TIME {
        head.step(|item| {
            let [first, before] = [Instant::now(), Instant::now()];
            let exit = stages.step(item, finish);
            (in_stages, in_clock, timed) = (in_stages + before.elapsed(), in_clock.min(before - first), timed + 1);
            exit
        })?;
        (elapsed, items) = (start.elapsed(), items + 1);
    }
    let in_clock = if timed == 0 { Duration::ZERO } else { in_clock };
    let (in_stages, elapsed) =
        (in_stages.saturating_sub(in_clock * timed), elapsed.saturating_sub(in_clock * (3 * timed + items)));
    Continue(in_stages > too_cheap * items && in_stages * SHARE > elapsed)
}

/// Runs the loop on this thread until it ends, or until threads would do better.
pub(crate) fn alone_while_faster<H: Head<X>, X>(
    cores: usize,
    head: &mut H,
    stages: &mut impl Stage<H::Item, X>,
) -> ControlFlow<Ended<H, X>> {
    let too_cheap = HOP.max(HOPS / (cores.max(2) - 1) as u32);
    // Twice, since one interruption can spoil a sample.
    let wants_threads = |most, head: &mut H, stages: &mut _| {
        Continue(sample((most, too_cheap), head, stages)? && sample((most, too_cheap), head, stages)?)
    };
    if wants_threads(SAMPLE_ITEMS, head, stages)? {
        return Continue(());
    }
    let mut ended = Continue(());
    let has_alarm = with_alarm(&mut |alarm| {
        let start = Instant::now();
        let wants_threads = run_until(alarm, head, stages).map_continue(|items| {
            let is_cheap = start.elapsed().as_nanos() < too_cheap.as_nanos() * u128::from(items);
            // A larger sample, where it costs little, finds items that are rare but slow.
            if is_cheap { Continue(false) } else { wants_threads(SAMPLE_ITEMS.max(items / 64), head, stages) }
        });
        match wants_threads {
            Continue(Continue(wants_threads)) => return !wants_threads,
            Continue(Break(exit)) | Break(exit) => ended = Break(exit),
        }
        false
    });
    if has_alarm { ended } else { Break(alone_to_the_end(head, stages)) }
}

/// Calls `stretch` for as long as it asks, with a flag that is raised [`ALARM`] later. Says whether it could.
fn with_alarm(stretch: &mut dyn FnMut(&AtomicBool) -> bool) -> bool {
    let alarm = CachePadded::new(AtomicBool::new(false));
    thread::scope(|scope| {
        // It rings once for each time that it is set, so an idle loop wakes nobody. Dropping `set` ends it.
        let (set, settings) = crossbeam_channel::bounded(1);
        let alarm = &*alarm;
        let ring = move || {
            while settings.recv().is_ok() && settings.recv_timeout(ALARM).is_err_and(|error| error.is_timeout()) {
                alarm.store(true, Ordering::Relaxed);
            }
        };
        let has_alarm = thread::Builder::new().name("alarm".to_owned()).spawn_scoped(scope, ring).is_ok();
        while has_alarm && set.send(()).is_ok() && stretch(alarm) {
            alarm.store(false, Ordering::Relaxed);
        }
        has_alarm
    })
}
