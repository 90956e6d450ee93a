//! Times a call for its site's tuner, once in each tick, and says whether it is to go on inline.

use crate::constants::{BATCH_TIME, SYSTEM_CALL, TICK, WAKE_UP};
use crate::pool::{self, Urgency, heartbeat};
use crate::scheduler::{Mode, Run, Sample, Tuner};
use crate::setup::Layout;
use crate::sys::hook;
use crate::sys::sync::{self, Lock};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// What a loop remembers from call to call. Each loop has one, in a `static`.
pub struct Site {
    /// For calls from outside any loop, and for those from inside one, where the items are smaller and the cores taken.
    memories: [Memory; 2],
    /// For a `#[map]`: its last call was long enough to share.
    pub(crate) was_long: AtomicBool,
    has_had_threads: AtomicBool,
}

pub(super) struct Memory {
    tuner: Lock<Tuner>,
    /// During this tick, a plain call begins inline and isn't timed.
    pub inline_tick: AtomicU64,
    /// Such calls, since the last that was timed.
    untimed_calls: AtomicU64,
    /// It has run on threads, and none of them was found blocked.
    only_computes: AtomicBool,
    /// The bits of `item_cost`.
    item_cost: AtomicU64,
}

impl Memory {
    #[inline]
    pub fn count_untimed_call(&self) {
        let calls = self.untimed_calls.load(Relaxed);
        // Threads that call one loop would fight over an exact count, and no more calls than this can gain from threads.
        if calls < TICK / WAKE_UP {
            self.untimed_calls.store(calls + 1, Relaxed);
        }
    }

    /// For a loop that can have no threads, so that its items' cost is of no interest.
    pub fn stay_inline(&self, tick: u64) {
        self.inline_tick.store(tick, Relaxed);
        self.item_cost.store(f64::MIN_POSITIVE.to_bits(), Relaxed);
    }

    /// The nanoseconds of work for an item, as last measured.
    pub fn item_cost(&self) -> Option<f64> {
        Some(f64::from_bits(self.item_cost.load(Relaxed))).filter(|&cost| cost > 0.0)
    }
}

impl Site {
    #[allow(clippy::new_without_default, reason = "it is only ever a `static`")]
    pub const fn new() -> Self {
        const fn memory() -> Memory {
            Memory {
                tuner: Lock::new(Tuner::NEW),
                inline_tick: AtomicU64::new(0),
                untimed_calls: AtomicU64::new(0),
                only_computes: AtomicBool::new(false),
                item_cost: AtomicU64::new(0),
            }
        }
        Self {
            memories: [memory(), memory()],
            was_long: AtomicBool::new(true),
            has_had_threads: AtomicBool::new(false),
        }
    }

    /// Comes before an item may run ahead of another.
    pub(crate) fn wrap_panic_hook(&self) {
        hook::wrap(!self.has_had_threads.load(Relaxed) && !pool::is_nested());
        self.has_had_threads.store(true, Relaxed);
    }

    /// For a `#[map]`, which paces itself. Returns how it is to go on, unless another thread is recording.
    pub(crate) fn record(&self, ran: Mode, sample: Sample, width: usize, is_nested: bool) -> Option<Mode> {
        let mut tuner = self.memory(is_nested).tuner.try_lock()?;
        if sample.items > 0 {
            tuner.record(ran, sample, width);
        }
        Some(tuner.mode())
    }

    #[inline]
    pub(super) fn memory(&self, is_nested: bool) -> &Memory {
        &self.memories[usize::from(is_nested)]
    }
}

/// How far a call has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// The iterations that have run inline: those of the outermost loop, and all.
    pub outer_inline: u64,
    pub inline: u64,
    /// As in [`Run::progress`].
    pub shared: (u64, u64),
    /// As in [`Sample::writes`].
    pub writes: u64,
}

/// The nanoseconds that one inline item took in the source, and after it.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub source: u64,
    pub stages: u64,
}

/// The stretch that a call is in.
pub(super) struct Pace {
    /// When it began. Before the first, the tick is 0.
    tick: u64,
    since: u64,
    progress: Progress,
    mode: Mode,
    is_inline: bool,
    /// It began at some time before `since`.
    is_untimed: bool,
    pub split: Option<Split>,
}

/// What stays the same through a call.
pub(super) struct Context<'a> {
    pub memory: &'a Memory,
    pub layout: &'a Layout,
    pub run: Option<&'a Arc<Run>>,
    pub is_nested: bool,
    pub is_plain: bool,
}

impl Pace {
    /// For a call whose set-up began at `start`.
    pub fn new(start: u64) -> Self {
        let (progress, mode) = (Progress::default(), Mode::Shared);
        Self { tick: 0, since: start, progress, mode, is_inline: false, is_untimed: false, split: None }
    }

    /// For a call that has run inline, untimed, since `tick`. Only a long delay in noticing the next says anything.
    pub fn after_untimed(tick: u64) -> Self {
        let since = sync::now().saturating_sub(heartbeat::time_since(tick));
        Self { tick, mode: Mode::Alone, is_inline: true, is_untimed: true, ..Self::new(since) }
    }

    /// Does something whose time the tuner isn't to count.
    pub fn leave_out<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (start, result) = (sync::now(), work());
        self.since += sync::now() - start;
        result
    }

    /// Whether the stretch that begins at `tick` is inline.
    pub fn decide(&mut self, context: &Context, tick: u64, progress: impl FnOnce() -> Progress) -> bool {
        if tick == self.tick {
            return self.is_inline;
        }
        let (pool, is_first, &Context { memory, layout, .. }) = (pool::global(), self.tick == 0, context);
        pool.heartbeat.arm();
        self.tick = tick;
        // Another thread at the same site may be recording. This stretch then just goes on.
        let Some(mut tuner) = memory.tuner.try_lock() else { return self.is_inline };
        if !is_first {
            self.record(&mut tuner, context, progress(), 0);
        }
        let is_numbered = layout.has_numbered_farm();
        let is_crowded_out = context.is_nested
            && (is_first || self.is_inline)
            && memory.only_computes.load(Relaxed)
            && !pool.can_spare(Urgency::IfIdle, layout.settings.needs.allowed.parallelism);
        self.mode = if is_crowded_out && !is_numbered { Mode::Alone } else { tuner.mode() };
        self.is_inline = self.mode == Mode::Alone && !is_numbered;
        if let Some(run) = context.run.filter(|_| is_numbered) {
            // It keeps its queue, so that other workers can take over if an item blocks. But quick items are left to the caller.
            run.set_solo(self.mode == Mode::Alone && tuner.cost() < SYSTEM_CALL && !run.lets_items_pass());
        }
        let needs_no_timing = self.is_inline && context.is_plain && (is_crowded_out || !tuner.is_on_trial());
        memory.inline_tick.store(if needs_no_timing { tick } else { 0 }, Relaxed);
        if is_first && self.is_inline {
            // Such calls mostly skip the set-up, so it is no part of their cost.
            self.since = sync::now();
        }
        self.is_inline
    }

    pub fn end_call(&mut self, context: &Context, progress: Progress) {
        context.run.inspect(|run| context.memory.only_computes.store(!run.has_blocked(), Relaxed));
        if let Some(mut tuner) = context.memory.tuner.try_lock() {
            let (since, untimed_calls) = (self.since, context.memory.untimed_calls.swap(0, Relaxed));
            self.record(&mut tuner, context, progress, 1);
            tuner.note_untimed(untimed_calls * (self.since - since));
            if tuner.mode() == Mode::Shared && !context.is_nested {
                context.memory.inline_tick.store(0, Relaxed);
            }
        }
    }

    fn record(&mut self, tuner: &mut Tuner, context: &Context, progress: Progress, calls: u64) {
        let (now, before) = (sync::now(), std::mem::replace(&mut self.progress, progress));
        let time = now - std::mem::replace(&mut self.since, now);
        // A tick that is noticed late has met a slow item.
        if std::mem::take(&mut self.is_untimed) && time < BATCH_TIME {
            return;
        }
        if self.is_inline && progress.shared.0 != before.shared.0 {
            return tuner.note_switching(time);
        }
        let outer = progress.outer_inline - before.outer_inline;
        // The timed item speaks for the stretch, unless something far slower came after it.
        let typical = self.split.take().filter(|split| 10 * (split.source + split.stages) * outer >= time);
        let work = match self.is_inline {
            true => typical.map(|split| (split.stages * outer).min(time.saturating_sub(split.source))),
            false => Some(progress.shared.1 - before.shared.1),
        };
        let items = progress.inline - before.inline + progress.shared.0 - before.shared.0;
        if items > 0 {
            let cost = work.filter(|_| !self.is_inline).unwrap_or(time) as f64 / items as f64;
            context.memory.item_cost.store(cost.to_bits(), Relaxed);
        }
        let sample = Sample { items, time, work, calls, writes: progress.writes - before.writes };
        tuner.record(self.mode, sample, context.run.map_or(1, |run| run.width()));
    }
}
