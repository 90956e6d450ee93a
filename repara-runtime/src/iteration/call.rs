//! One call of a loop, whatever its types. It moves each level between running inline and feeding the scheduler.

use super::launch;
use super::pace::{Context, Pace, Progress, Site, Split};
use super::part::{Offload, Part};
use crate::constants::{CHEAP, STRIDE};
use crate::error::{Error, ErrorKind, Fault};
use crate::pool::{self, heartbeat};
use crate::profile::Session;
use crate::scheduler::{
    Activity, Carrier, Cursor, DeviceRef, Driver, Frontier, MOST_LEVELS, Maker, Observer, Place, Position,
    Progress as Published, Run, Runner, Shape, Slot, Source, SourceRef, Span, Step, Stop, Tap, TappedLevel,
};
use crate::setup::{Carriage, Layout, Setup};
use crate::sys::hook;
use crate::sys::sync::{self, Lock};
use crate::sys::unwind::{Cleanup, Payload};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

/// Why a loop's header has stopped.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    /// How many loops have ended, counting outwards from this one. With 0, it has only paused.
    pub loops: u8,
    /// The whole nest has been left, which whoever polls the outer item doesn't know yet.
    pub has_left: bool,
}

impl Ending {
    pub const OF_ITEMS: Self = Self { loops: 1, has_left: false };
    pub const PAUSE: Self = Self { loops: 0, has_left: false };

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of(step: &Step) -> Self {
        Self { loops: step.loops_ended.max(step.has_left.into()), has_left: step.has_left }
    }
}

/// One loop's header, without its types.
#[derive(Clone, Copy)]
pub(super) struct Feed<'a> {
    pub level: usize,
    pub source: &'a dyn Source,
    /// A slot that the scheduler doesn't have.
    pub own: Slot,
}

impl Feed<'_> {
    /// Runs up to `most` iterations inline, and returns how many there were.
    unsafe fn run_inline(self, step: &mut Step, most: usize) -> (u64, Ending) {
        let progress = Published::private();
        let mut cursor = Cursor::of_one(&progress, self.own, 0, most);
        // SAFETY: the slot is empty, and an iteration that runs inline ends in its first poll.
        let stop = unsafe { self.source.fill(&mut cursor, step) };
        (cursor.counts.taken() as u64, if stop == Stop::Exhausted { Ending::OF_ITEMS } else { Ending::of(step) })
    }
}

/// In a level's `decided`: it runs inline, but not in the loop that the compiler has left no cuts in.
const OBSERVED: u64 = 1 << 63;

/// Only the thread that makes a level's items writes to this.
#[derive(Default)]
struct Level {
    /// Twice the tick for which the level's way was decided, plus 1 if that is inline.
    decided: AtomicU64,
    inline_items: AtomicU64,
    is_split: AtomicBool,
}

/// What a call needs once it is more than a short, plain one.
struct Timed {
    layout: Layout,
    pace: Lock<Pace>,
    run: OnceLock<Arc<Run>>,
    /// It has no threads, by choice or because none can be started.
    stays_inline: AtomicBool,
    fault: OnceLock<Fault>,
    session: Lock<Option<Box<dyn Session>>>,
    observer: Option<Arc<dyn Observer>>,
    tap: Option<Arc<Tap>>,
}

pub(super) struct Call<'a> {
    site: &'a Site,
    setup: &'a Setup<'a>,
    parts: &'a [Part<'a>],
    is_nested: bool,
    carriage: Cell<Carriage>,
    levels: [Level; MOST_LEVELS],
    timed: OnceLock<Box<Timed>>,
    has_ended: AtomicBool,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(site: &'a Site, setup: &'a Setup<'a>, parts: &'a [Part<'a>]) -> Self {
        let (is_nested, levels) = (pool::is_nested(), Default::default());
        Self {
            site,
            setup,
            parts,
            is_nested,
            carriage: Cell::new(Carriage::None),
            levels,
            timed: OnceLock::new(),
            has_ended: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn begin(&self, carriage: Carriage) -> Result<(), Error> {
        self.carriage.set(carriage);
        let tick = heartbeat::tick();
        let memory = self.site.memory(self.is_nested);
        if memory.inline_tick.load(Relaxed) != tick || !self.setup.is_plain() {
            return self.lay_out(Pace::new(sync::now())).map(drop).map_err(|fault| self.setup.error(fault));
        }
        memory.count_untimed_call();
        self.levels.iter().for_each(|level| level.decided.store(2 * tick + 1, Relaxed));
        Ok(())
    }

    fn lay_out(&self, mut pace: Pace) -> Result<&Timed, Fault> {
        let layout = self.setup.layout(self.carriage.get())?;
        let stays_inline = layout.is_inline() || !pool::global().heartbeat.start();
        if stays_inline && self.parts.iter().any(|part| part.part.proxies().is_some()) {
            return Err(ErrorKind::Cluster.because("no thread can be started"));
        }
        for (stage, farm) in self.offloads().filter(|_| !stays_inline) {
            // Only a node of its own has a backlog, and the loop's own threads can't be started twice.
            if layout.stages[stage..].iter().take(2).all(|stage| !stage.is_fused) {
                pace.leave_out(|| farm.begin(layout.seats.is_empty() && !layout.has_hosts()))?;
            }
        }
        let session = layout.watcher.map(|watch| pace.leave_out(|| watch(self.setup.describe(&layout))));
        let (observer, tap) = session.as_ref().map(|session| (session.observer(), session.tap())).unzip();
        let (pace, stays_inline, session) = (Lock::new(pace), stays_inline.into(), Lock::new(session));
        let (run, fault) = Default::default();
        let timed = Timed { layout, pace, run, stays_inline, fault, session, observer, tap };
        Ok(self.timed.get_or_init(|| Box::new(timed)))
    }

    /// The farms that have `target(gpu)`, with their stages.
    fn offloads(&self) -> impl Iterator<Item = (usize, &dyn Offload)> {
        self.parts.iter().filter_map(|part| Some((part.stage, part.part.offload()?)))
    }

    fn is_on_device(&self) -> bool {
        self.offloads().any(|(_, farm)| farm.is_on_device())
    }

    fn finished(&self, timed: &Timed) -> u64 {
        let progress = self.progress(timed);
        progress.inline + progress.shared.0
    }

    /// If the level's outer item is on threads, so are its own items, unless the tuner has since chosen otherwise.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_inline(&self, level: usize, tick: u64, is_outer_on_threads: bool) -> bool {
        self.levels[level].decided.load(Relaxed) == 2 * tick + 1 && !(is_outer_on_threads && self.follows_outer())
    }

    /// Ordered effects find their places by the items' numbers, which inner items have only on threads. And outer items that
    /// are carried run their inner loops at once.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn follows_outer(&self) -> bool {
        self.setup.has_ordered_effects || self.carriage.get() != Carriage::None
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn count_inline(&self, level: usize, items: u64) {
        let count = &self.levels[level].inline_items;
        count.store(count.load(Relaxed) + items, Relaxed);
    }

    /// How many items run inline between two looks at the tick. Only the quickest would notice a look.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn stride(&self) -> u64 {
        let is_quick = self.site.memory(self.is_nested).item_cost().is_some_and(|cost| cost < CHEAP);
        let is_settled = self.timed.get().is_some_and(|timed| timed.stays_inline.load(Relaxed));
        if is_quick || is_settled { STRIDE } else { 1 }
    }

    /// Makes items for the scheduler, or prepares for a stretch inline. `maker` is the outer item, unless that runs inline.
    /// Without one, no item is in flight afterwards. With one, `has_items` says whether any may be.
    ///
    /// # Safety
    /// The level always has the same program. Its source may be used on the threads that the setup and the carriage say.
    #[inline]
    pub unsafe fn proceed(&self, feed: Feed, maker: Option<Maker>, has_items: &mut bool) -> Ending {
        let tick = heartbeat::tick();
        let decided = self.levels[feed.level].decided.load(Relaxed);
        // SAFETY: each is given the feed under this function's own conditions.
        unsafe {
            match maker {
                Some(maker) if decided == 2 * tick => feed_inner(maker, feed, tick, has_items),
                None if decided == OBSERVED | (2 * tick + 1) => self.observe_inline(feed, tick),
                _ => self.decide_and_proceed(feed, tick, maker, has_items),
            }
        }
    }

    unsafe fn decide_and_proceed(&self, feed: Feed, tick: u64, maker: Option<Maker>, has_items: &mut bool) -> Ending {
        let (level, own) = (feed.level, &self.levels[feed.level]);
        let timed = match self.timed.get() {
            Some(timed) => timed,
            None => {
                self.lay_out(Pace::after_untimed(own.decided.load(Relaxed) / 2)).expect("a plain call has no fault")
            }
        };
        // The caller can't both make inner items and run a `caller` stage of them, so there the inner loops follow too.
        let is_caller_busy = timed.layout.stages[0].place != Place::Caller
            && timed.layout.stages.iter().any(|stage| stage.place == Place::Caller);
        let follows =
            level > 0 && (!timed.layout.is_tuned || is_caller_busy) || maker.is_some() && self.follows_outer();
        for (_, farm) in self.offloads().filter(|_| maker.is_none()) {
            timed.pace.lock().leave_out(|| farm.choose(self.finished(timed)));
        }
        let is_inline = if follows { maker.is_none() } else { self.decide(timed, tick) };
        if let Some(Maker { carrier, .. }) = maker.filter(|_| is_inline) {
            carrier.drain(level);
            *has_items = false;
            if carrier.is_left(level) {
                return Ending::OF_ITEMS;
            }
        }
        self.set_split(timed, level, !is_inline);
        let is_observed = is_inline && timed.observer.is_some();
        own.decided.store((2 * tick + u64::from(is_inline)) | if is_observed { OBSERVED } else { 0 }, Relaxed);
        // SAFETY: each is given the feed under the conditions of `proceed`.
        unsafe {
            match maker {
                _ if is_observed => self.observe_inline(feed, tick),
                _ if is_inline && level == 0 && timed.layout.is_tuned => {
                    self.time_one_item(timed, feed, Step::inline(0))
                }
                _ if is_inline => Ending::PAUSE,
                Some(maker) => feed_inner(maker, feed, tick, has_items),
                None => self.share(timed, feed, tick),
            }
        }
    }

    /// For a header whose next item only the caller may begin.
    #[cold]
    pub fn stay_inline(&self) -> Ending {
        self.timed.get().inspect(|timed| timed.stays_inline.store(true, Relaxed));
        Ending::PAUSE
    }

    fn decide(&self, timed: &Timed, tick: u64) -> bool {
        let stays_inline = timed.stays_inline.load(Relaxed);
        if stays_inline && self.setup.is_plain() && !self.setup.options().sequential && timed.layout.watcher.is_none() {
            self.site.memory(self.is_nested).stay_inline(tick);
        }
        stays_inline
            || timed.layout.is_tuned
                && !self.is_on_device()
                && timed.pace.lock().decide(&self.context(timed), tick, || self.progress(timed))
    }

    fn context<'t>(&'t self, timed: &'t Timed) -> Context<'t> {
        let (memory, is_nested, is_plain) =
            (self.site.memory(self.is_nested), self.is_nested, self.setup.is_plain() && timed.observer.is_none());
        Context { memory, layout: &timed.layout, run: timed.run.get(), is_nested, is_plain }
    }

    fn progress(&self, timed: &Timed) -> Progress {
        let counts = self.levels.each_ref().map(|level| level.inline_items.load(Relaxed));
        let shared = timed.run.get().map(|run| run.progress()).unwrap_or_default();
        let writes = self.parts.iter().map(|part| part.part.repeated_writes()).sum();
        Progress { outer_inline: counts[0], inline: counts.iter().sum(), shared, writes }
    }

    /// Splits or merges what the level's farms keep. It does so only when the level changes its way, and has no item in flight.
    fn set_split(&self, timed: &Timed, level: usize, is_split: bool) {
        if self.levels[level].is_split.swap(is_split, Relaxed) == is_split {
            return;
        }
        let (stages, mut cleanup) = (&timed.layout.stages, Cleanup::default());
        for Part { stage, part } in self.parts {
            if stages[..*stage].iter().map(|earlier| earlier.inner_loops).sum::<usize>() == level {
                // SAFETY: no item is in the farm.
                unsafe {
                    if is_split {
                        part.split(stages[*stage].workers, stages[*stage].lanes)
                    } else {
                        part.merge(&mut cleanup)
                    }
                };
            }
        }
        cleanup.resume_panic();
    }

    /// Times the source and the stages separately, to tell slow input from slow work.
    unsafe fn time_one_item(&self, timed: &Timed, feed: Feed, step: Step) -> Ending {
        let (start, mut step) = (sync::now(), Step { first_cut: Some(0), ..step });
        // SAFETY: no item is in flight.
        let (items, ending) = unsafe { feed.run_inline(&mut step, 1) };
        let end = sync::now();
        let cut = step.first_cut.filter(|&time| time > 0).unwrap_or(end);
        timed.pace.lock().split = (items > 0).then_some(Split { source: cut - start, stages: end - cut });
        self.count_inline(0, items);
        ending
    }

    /// A stretch inline, for a profile.
    unsafe fn observe_inline(&self, feed: Feed, tick: u64) -> Ending {
        let (timed, level) = (self.timed.get().expect("it has been laid out"), feed.level);
        let (observer, tap) = timed.observer.as_deref().zip(timed.tap.as_deref()).expect("it is observed");
        let _span = (level == 0).then(|| Span::of(Some(observer), Activity::Inline));
        let tapped = TappedLevel::begin(observer, tap, level);
        let new_step = || Step { tapped: Some(tapped.for_items()), ..Step::inline(level) };
        let is_timed = level == 0 && timed.layout.is_tuned;
        // SAFETY: no item of this level is in flight.
        let mut ending = if is_timed { unsafe { self.time_one_item(timed, feed, new_step()) } } else { Ending::PAUSE };
        // The tick is looked at less often the more items have fitted into it.
        let mut count = 0_u64;
        while ending.loops == 0 && (count == 0 || heartbeat::tick() == tick) {
            let items;
            // SAFETY: no item of this level is in flight.
            (items, ending) = unsafe { feed.run_inline(&mut new_step(), 1 + count.isqrt() as usize) };
            count += items;
        }
        self.count_inline(level, count);
        ending
    }

    fn run<'t>(&self, timed: &'t Timed, stays_on_this_thread: bool) -> &'t Arc<Run> {
        timed.run.get_or_init(|| {
            self.site.wrap_panic_hook();
            let shape = Shape::new(&timed.layout.stages, timed.layout.settings.clone());
            let run =
                Run::new(shape, pool::global().clone(), timed.observer.clone(), self.setup.options().on_stop.clone());
            self.setup.output.map(|make| run.output.set(make(stays_on_this_thread)));
            run
        })
    }

    pub fn name_of(&self, stage: usize) -> String {
        self.setup.name_of(stage)
    }

    /// For a loop that awaits, which is never inline.
    pub fn begin_in_task(&self) -> Result<Driver, Error> {
        let timed = self.lay_out(Pace::new(sync::now())).map_err(|fault| self.setup.error(fault))?;
        self.set_split(timed, 0, true);
        Ok(Driver::new(self.run(timed, false).clone()))
    }

    /// Makes the effects that the items have left, once they have all ended.
    pub fn catch_up(&self) {
        if let Some(run) = self.timed.get().and_then(|timed| timed.run.get()) {
            run.output.get().inspect(|output| output.finish());
            self.apply_updates(&run.frontier());
        }
    }

    fn apply_updates(&self, frontier: &Frontier) {
        // SAFETY: no item is in flight.
        self.parts.iter().for_each(|part| unsafe { part.part.catch_up(frontier) });
    }

    /// Lets the scheduler run the loop until it ends or is to go on inline, and waits for the items.
    unsafe fn share(&self, timed: &Timed, Feed { level, source, .. }: Feed, mut tick: u64) -> Ending {
        let (layout, run) = (&timed.layout, self.run(timed, true));
        timed.observer.iter().for_each(|observer| observer.note_inline_step(None, None));
        // An outer item that runs inline has a span, which the inner items' jobs are no part of.
        let (mut loops, _away) = (0, Span::of(timed.observer.as_deref(), Activity::Away));
        // Values hold nothing yet, so a wrong guess at their cost does no harm.
        let hint = self.site.memory(self.is_nested).item_cost().filter(|_| layout.settings.is_carried && level == 0);
        let mut serve = || {
            let name_of = |stage| self.name_of(stage);
            let caller = Runner::of_caller(run, &name_of);
            let mut has_threads = true;
            run.guarded(|| {
                for (stage, farm) in self.offloads().filter(|(_, farm)| farm.is_on_device()) {
                    // SAFETY: the farm outlives `close_root`.
                    run.set_device(stage, unsafe { DeviceRef::new(farm) });
                }
                // SAFETY: the source outlives `close_root`, and `proceed` was promised the rest.
                has_threads = unsafe { run.open_root(level, SourceRef::new(source), hint) };
                while has_threads && caller.serve_during(tick) {
                    tick = heartbeat::tick();
                    hook::report_deferred();
                    if self.decide(timed, tick) || self.offloads().any(|(_, farm)| farm.wants_to_choose()) {
                        break;
                    }
                    if run.output.get().is_some_and(|output| output.is_full()) {
                        run.set_reading(false);
                        caller.drain(level);
                        run.set_reading(true);
                    }
                }
                run.set_reading(false);
            });
            caller.drain(level);
            loops = run.close_root();
            has_threads
        };
        // SAFETY: no item of this level is in flight.
        match unsafe { launch::launch(run, layout, self.parts, &mut serve) } {
            Ok(true) => {}
            Ok(false) => timed.stays_inline.store(true, Relaxed),
            Err(fault) => _ = timed.fault.set(fault),
        }
        self.levels[level].decided.store(0, Relaxed);
        self.catch_up();
        let has_left = run.is_left(level) || timed.fault.get().is_some();
        Ending { loops: loops.max(has_left.into()), has_left }
    }

    /// Gives the user's variables back, and returns the earliest panic.
    #[inline]
    pub fn end(&self) -> Result<Option<(Position, Payload)>, Error> {
        self.timed.get().map_or(Ok(None), |timed| self.end_timed(timed))
    }

    fn end_timed(&self, timed: &Timed) -> Result<Option<(Position, Payload)>, Error> {
        let mut cleanup = Cleanup::default();
        let (panic, fault) = self.close(timed, &mut cleanup);
        for (stage, farm) in self.offloads() {
            farm.end(self.finished(timed));
            timed.session.lock().iter().for_each(|session| session.note_device(stage, farm.report()));
        }
        if timed.layout.is_tuned && !timed.stays_inline.load(Relaxed) && !self.is_on_device() {
            timed.pace.lock().end_call(&self.context(timed), self.progress(timed));
        }
        drop(timed.session.lock().take());
        hook::report_deferred();
        if panic.is_none() {
            cleanup.resume_panic();
        }
        match fault.filter(|_| panic.is_none()) {
            Some(fault) => Err(self.setup.error(fault)),
            None => Ok(panic),
        }
    }

    fn close(&self, timed: &Timed, cleanup: &mut Cleanup) -> (Option<(Position, Payload)>, Option<Fault>) {
        self.has_ended.store(true, Relaxed);
        let panic = timed.run.get().and_then(|run| run.close(cleanup));
        if timed.run.get().is_some_and(|run| run.is_broken()) {
            _ = timed
                .fault
                .set(ErrorKind::Internal.because("the scheduler has panicked, and the items in flight are lost"));
        }
        // SAFETY: no item is in flight.
        let faults: Vec<Fault> = self.parts.iter().filter_map(|part| unsafe { part.part.finish(cleanup) }).collect();
        (panic, timed.fault.get().or(faults.first()).cloned())
    }
}

/// After a panic in an iteration that ran inline.
impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(timed) = self.timed.get().filter(|_| !self.has_ended.load(Relaxed)) {
            self.close(timed, &mut Cleanup::default());
        }
    }
}

#[inline]
unsafe fn feed_inner(maker: Maker, feed: Feed, tick: u64, has_items: &mut bool) -> Ending {
    // SAFETY: the source outlives the call, and stays on this thread.
    let fed = unsafe { maker.carrier.feed(&maker, SourceRef::new(feed.source), tick) };
    *has_items |= fed.has_made_items;
    // The outer item's job must stop too, or its later items would change what the exit's own stage has.
    Ending { loops: fed.loops_ended, has_left: fed.has_left }
}
