//! One call of a loop, whatever its types. It moves each level between running inline and feeding the engine.

use super::launch;
use super::pace::{Context, Pace, Progress, Site, Split};
use super::part::Part;
use crate::engine::relay::{self, Course};
use crate::engine::sweep::{Fill, Stop, fill_inline, fill_one};
use crate::engine::{
    Activity, Driver, Frontier, MOST_LEVELS, Observer, Place, Position, ProgramRef, Role, Run, Runner, Settings, Shape,
    Span, Step, TappedLevel,
};
use crate::error::{Error, ErrorKind, Fault};
use crate::pool::{self, heartbeat};
use crate::profile::Session;
use crate::route::Slot;
use crate::setup::{Layout, Setup};
use crate::sys::sync::{self, Lock};
use crate::sys::unwind::{Cleanup, Payload};
use crate::sys::{hook, os};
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
    const PAUSE: Self = Self { loops: 0, has_left: false };

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn of(step: &Step) -> Self {
        Self { loops: step.loops_ended.max(step.has_left.into()), has_left: step.has_left }
    }
}

/// One loop's header, without its types.
pub(super) struct Source<'a> {
    pub level: usize,
    pub program: ProgramRef,
    /// A slot that the engine doesn't have.
    pub own: Slot,
    pub fill: &'a mut Fill<'a>,
    /// If the loop is simple.
    pub course: Option<&'a dyn Course>,
}

/// With items of more nanoseconds, the engine's own cost no longer counts, and it copes better with those that vary or block.
const DEAREST_IN_A_RELAY: f64 = 4e3;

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

/// What a call's relays have done.
#[derive(Default)]
struct Relayed {
    ended: u64,
    work: u64,
    panic: Option<(Position, Payload)>,
}

/// What a call needs once it is more than a short, plain one.
struct Timed {
    layout: Layout,
    pace: Lock<Pace>,
    run: OnceLock<Arc<Run>>,
    relayed: Lock<Relayed>,
    /// It has no threads, by choice or because none can be started.
    stays_inline: AtomicBool,
    fault: OnceLock<Fault>,
    session: Lock<Option<Box<dyn Session>>>,
    observer: Option<Arc<dyn Observer>>,
}

pub(super) struct Call<'a> {
    site: &'a Site,
    setup: &'a Setup<'a>,
    parts: &'a [Part<'a>],
    is_nested: bool,
    levels: [Level; MOST_LEVELS],
    timed: OnceLock<Box<Timed>>,
    has_ended: AtomicBool,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(site: &'a Site, setup: &'a Setup<'a>, parts: &'a [Part<'a>]) -> Self {
        let (is_nested, levels) = (pool::is_nested(), Default::default());
        Self { site, setup, parts, is_nested, levels, timed: OnceLock::new(), has_ended: AtomicBool::new(false) }
    }

    #[inline]
    pub fn begin(&self) -> Result<(), Error> {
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
        let layout = self.setup.layout()?;
        let stays_inline = layout.is_inline() || !pool::global().heartbeat.start();
        if stays_inline && self.parts.iter().any(|part| part.part.proxies().is_some()) {
            return Err(ErrorKind::Cluster.because("no thread can be started"));
        }
        let session = layout.watcher.map(|watch| pace.leave_out(|| watch(self.setup.describe(&layout))));
        let observer = session.as_ref().map(|session| session.observer());
        let (pace, stays_inline, session) = (Lock::new(pace), stays_inline.into(), Lock::new(session));
        let (run, relayed, fault) = Default::default();
        let timed = Timed { layout, pace, run, relayed, stays_inline, fault, session, observer };
        Ok(self.timed.get_or_init(|| Box::new(timed)))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_inline(&self, level: usize, tick: u64, runner: Option<&Runner>) -> bool {
        self.levels[level].decided.load(Relaxed) == 2 * tick + 1 && !self.needs_numbers(runner)
    }

    /// Ordered effects find their places by the items' numbers, which inner items have only in the engine.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn needs_numbers(&self, runner: Option<&Runner>) -> bool {
        runner.is_some() && self.setup.has_ordered_effects
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn count_inline(&self, level: usize, items: u64) {
        let count = &self.levels[level].inline_items;
        count.store(count.load(Relaxed) + items, Relaxed);
    }

    /// Makes items in the engine's slots, or prepares for a stretch inline. `runner` is the outer item's, unless that runs
    /// inline. Without one, no item is in flight afterwards. With one, `inner_end` says which are.
    ///
    /// # Safety
    /// As for [`Runner::feed`].
    #[inline]
    pub unsafe fn proceed(&self, source: Source, runner: Option<&Runner>, inner_end: &mut Option<u64>) -> Ending {
        let tick = heartbeat::tick();
        let decided = self.levels[source.level].decided.load(Relaxed);
        // SAFETY: the caller answers for it.
        unsafe {
            match runner {
                Some(runner) if decided == 2 * tick => feed_inner(runner, source, tick, inner_end),
                None if decided == OBSERVED | (2 * tick + 1) => self.observe_inline(source, tick),
                _ => self.decide_and_proceed(source, tick, runner, inner_end),
            }
        }
    }

    unsafe fn decide_and_proceed(
        &self,
        mut source: Source,
        tick: u64,
        runner: Option<&Runner>,
        inner_end: &mut Option<u64>,
    ) -> Ending {
        let (level, own) = (source.level, &self.levels[source.level]);
        let timed = match self.timed.get() {
            Some(timed) => timed,
            None => {
                self.lay_out(Pace::after_untimed(own.decided.load(Relaxed) / 2)).expect("a plain call has no fault")
            }
        };
        // The caller can't both make inner items and run a stage of them, so there the inner loops follow the outer one.
        let follows = level > 0 && (!timed.layout.is_tuned || timed.layout.stages[0].place != Place::Caller);
        let is_inline = if follows || self.needs_numbers(runner) { runner.is_none() } else { self.decide(timed, tick) };
        if let Some(runner) = runner.filter(|_| is_inline) {
            runner.drain(level);
            *inner_end = None;
            if runner.run().is_left(level) {
                return Ending::OF_ITEMS;
            }
        }
        self.set_split(timed, level, !is_inline);
        let is_observed = is_inline && timed.observer.is_some();
        own.decided.store((2 * tick + u64::from(is_inline)) | if is_observed { OBSERVED } else { 0 }, Relaxed);
        // SAFETY: the caller answers for the source.
        unsafe {
            match runner {
                _ if is_observed => self.observe_inline(source, tick),
                _ if is_inline && level == 0 && timed.layout.is_tuned => {
                    self.time_one_item(timed, &mut source, Step::inline(0))
                }
                _ if is_inline => Ending::PAUSE,
                Some(runner) => feed_inner(runner, source, tick, inner_end),
                None => match self.course_to_relay(timed, source.course) {
                    Some(course) => self.relay(timed, course),
                    None => self.share(timed, source, tick),
                },
            }
        }
    }

    fn decide(&self, timed: &Timed, tick: u64) -> bool {
        let stays_inline = timed.stays_inline.load(Relaxed);
        if stays_inline && self.setup.is_plain() && !self.setup.options().sequential && timed.layout.watcher.is_none() {
            self.site.memory(self.is_nested).inline_tick.store(tick, Relaxed);
        }
        stays_inline
            || timed.layout.is_tuned && timed.pace.lock().decide(&self.context(timed), tick, || self.progress(timed))
    }

    fn context<'t>(&'t self, timed: &'t Timed) -> Context<'t> {
        let (memory, is_nested, is_plain) =
            (self.site.memory(self.is_nested), self.is_nested, self.setup.is_plain() && timed.observer.is_none());
        Context { memory, layout: &timed.layout, run: timed.run.get(), is_nested, is_plain }
    }

    fn progress(&self, timed: &Timed) -> Progress {
        let counts = self.levels.each_ref().map(|level| level.inline_items.load(Relaxed));
        let (ended, work) = timed.run.get().map(|run| run.progress()).unwrap_or_default();
        let relayed = timed.relayed.lock();
        let shared = (ended + relayed.ended, work + relayed.work);
        Progress { outer_inline: counts[0], inline: counts.iter().sum(), shared }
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

    /// Tells the tuner a source that waits for input from stages that are slow.
    fn time_one_item(&self, timed: &Timed, source: &mut Source, step: Step) -> Ending {
        let (start, mut step) = (sync::now(), Step { first_cut: Some(0), ..step });
        if fill_one(source.fill, source.own, &mut step).is_none() {
            return Ending::OF_ITEMS;
        }
        let end = sync::now();
        let cut = step.first_cut.filter(|&time| time > 0).unwrap_or(end);
        timed.pace.lock().split = Some(Split { source: cut - start, stages: end - cut });
        self.count_inline(0, 1);
        Ending::of(&step)
    }

    /// A stretch inline, for a profile.
    fn observe_inline(&self, mut source: Source, tick: u64) -> Ending {
        let (timed, level) = (self.timed.get().expect("it has been laid out"), source.level);
        let observer = timed.observer.as_deref().expect("it is observed");
        let _span = (level == 0).then(|| Span::of(Some(observer), Activity::Inline));
        let tapped = TappedLevel::begin(observer, level);
        let new_step = || Step { tapped: Some(tapped.for_items()), ..Step::inline(level) };
        let is_timed = level == 0 && timed.layout.is_tuned;
        let ending = if is_timed { self.time_one_item(timed, &mut source, new_step()) } else { Ending::PAUSE };
        if ending.loops > 0 {
            return ending;
        }
        let mut step = new_step();
        // Each item gets this number, since none stays in flight, and the countdown cuts it off at the next tick.
        step.number = u64::MAX - tick - 1;
        let (items, stop) = fill_inline(source.fill, source.own, &mut step, &heartbeat::COUNTDOWN);
        self.count_inline(level, items as u64);
        if stop == Stop::Exhausted { Ending::OF_ITEMS } else { Ending::of(&step) }
    }

    fn run<'t>(&self, timed: &'t Timed, stays_on_this_thread: bool) -> &'t Arc<Run> {
        timed.run.get_or_init(|| {
            self.site.wrap_panic_hook();
            let settings = Settings { open_file_limit: os::open_file_limit(), ..timed.layout.settings.clone() };
            let shape = Shape::new(&timed.layout.stages, settings);
            let run =
                Run::new(shape, pool::global().clone(), timed.observer.clone(), self.setup.options().on_stop.clone());
            self.setup.output.map(|make| run.output.set(make(stays_on_this_thread)));
            run
        })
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

    fn course_to_relay<'c>(&self, timed: &Timed, course: Option<&'c dyn Course>) -> Option<&'c dyn Course> {
        let is_cheap = || self.site.memory(self.is_nested).item_cost() < DEAREST_IN_A_RELAY;
        let is_wanted = || timed.layout.settings.shuffle.map_or_else(is_cheap, |seed| seed % 2 == 1);
        course.filter(|_| timed.layout.may_relay && !self.is_nested && is_wanted())
    }

    /// Runs a simple loop until it ends, or is to go on in another way.
    unsafe fn relay(&self, timed: &Timed, course: &dyn Course) -> Ending {
        let (layout, cost) = (&timed.layout, self.site.memory(self.is_nested).item_cost());
        self.site.wrap_panic_hook();
        let mut goes_on = |ended, work| {
            let mut relayed = timed.relayed.lock();
            (relayed.ended, relayed.work) = (relayed.ended + ended, relayed.work + work);
            drop(relayed);
            !self.decide(timed, heartbeat::tick()) && self.course_to_relay(timed, Some(course)).is_some()
        };
        // SAFETY: the source's `fill` isn't called meanwhile.
        let outcome = unsafe {
            relay::run(course, (layout.stages[1].workers, cost), (pool::global(), &layout.settings), &mut goes_on)
        };
        timed.relayed.lock().panic = outcome.panic;
        self.levels[0].decided.store(0, Relaxed);
        let has_left = outcome.cutoff.inspect(|&cutoff| self.apply_updates(&Frontier([cutoff; MOST_LEVELS]))).is_some();
        Ending { loops: (outcome.is_exhausted || has_left).into(), has_left }
    }

    /// Feeds the engine from outside it, until the loop ends or is to go on inline, and waits for the items.
    unsafe fn share(&self, timed: &Timed, source: Source, mut tick: u64) -> Ending {
        let (layout, Source { level, program, fill, course, .. }) = (&timed.layout, source);
        let run = self.run(timed, true);
        timed.observer.iter().for_each(|observer| observer.note_inline_step(None, None));
        // An outer item that runs inline has a span, which the inner items' batches are no part of.
        let (mut loops, _away) = (0, Span::of(timed.observer.as_deref(), Activity::Away));
        let mut make_items = |role: Role| {
            let runner = Runner::new(run, role);
            loop {
                // SAFETY: the caller answers for the source.
                loops = unsafe { runner.feed(level, program, tick, fill) }.loops_ended;
                tick = heartbeat::tick();
                hook::report_deferred();
                if loops > 0 || self.decide(timed, tick) || self.course_to_relay(timed, course).is_some() {
                    return runner.drain(level);
                }
                if run.output.get().is_some_and(|output| output.is_full()) {
                    runner.drain(level);
                }
            }
        };
        // SAFETY: if a stage takes the caller, the stream was promised that its source may move.
        match unsafe { launch::launch(run, layout, self.parts, &mut make_items) } {
            Ok(true) => {}
            Ok(false) => timed.stays_inline.store(true, Relaxed),
            Err(fault) => loops = (timed.fault.get_or_init(|| fault), 1).1,
        }
        self.levels[level].decided.store(0, Relaxed);
        self.catch_up();
        let has_left = run.is_left(level);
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
        if timed.layout.is_tuned && !timed.stays_inline.load(Relaxed) {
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
        let panic = timed.run.get().and_then(|run| run.close(cleanup)).or(timed.relayed.lock().panic.take());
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
unsafe fn feed_inner(runner: &Runner, source: Source, tick: u64, inner_end: &mut Option<u64>) -> Ending {
    // SAFETY: the caller answers for the source.
    let fed = unsafe { runner.feed(source.level, source.program, tick, source.fill) };
    *inner_end = fed.inner_end.or(*inner_end);
    // The outer item's batch must stop too, or its later items would change what the exit's own stage has.
    Ending { loops: fed.loops_ended, has_left: runner.run().is_left(source.level) }
}
