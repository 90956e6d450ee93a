//! Leaving the loop, and all unwinding.
//!
//! Items are numbered at the source. One that leaves lowers a shared cutoff to its number. No thread stops for that:
//! each goes on until its input ends, running the items below the cutoff and dropping the others. So earlier iterations
//! finish, the earliest exit wins, and nobody is left waiting on a thread that has gone.
//!
//! The items that `flatten` makes are numbered afresh, with a cutoff of their own. They come in order, so one of them is
//! earlier than all that is still before the `flatten`: its exit cuts all that off, and wins over any exit there.

use crate::error::Fault;
use crate::flow::Flow;
use crate::options::OnStop;
use crossbeam_utils::CachePadded;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) type Payload = Box<dyn Any + Send>;

/// The panic reaches the caller in the end, who sees what a sequential loop's panic would have left.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn catch<R>(user_code: impl FnOnce() -> R) -> Result<R, Payload> {
    // `catch_unwind` overlays its closure and its result. With a large array in both, LLVM takes minutes over that.
    let (mut user_code, mut result) = (Some(user_code), None);
    catch_unwind(AssertUnwindSafe(
        #[cfg_attr(not(debug_assertions), inline(always))]
        || {
            if let Some(user_code) = user_code.take() {
                result = Some(user_code());
            }
        },
    ))?;
    Ok(result.expect("the code ran to its end"))
}

/// No lock of the runtime's guards anything that a panic could leave half done.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps the first panic and the first fault of a clean-up that must go on regardless.
#[derive(Default)]
pub struct Cleanup {
    pub(crate) panic: Option<Payload>,
    pub(crate) fault: Option<Fault>,
}

impl Cleanup {
    pub(crate) fn attempt(&mut self, user_code: impl FnOnce()) {
        if let Err(payload) = catch(user_code) {
            self.panic.get_or_insert(payload);
        }
    }
}

pub(crate) enum Cause<X> {
    Stopped(X),
    /// The calling thread has kept the value, which may not be `Send`.
    StoppedAtHome,
    Panicked(Payload),
    /// A stage has failed, and will say why when it is finished.
    #[cfg(feature = "cluster")]
    Abandoned,
}

/// Relaxed is enough: an item that must see a lower cutoff is queued after it was lowered.
pub struct Cutoff(CachePadded<AtomicU64>);

impl Cutoff {
    const fn new() -> Self {
        Self(CachePadded::new(AtomicU64::new(u64::MAX)))
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn number(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// For a run on one thread.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn never() -> &'static Self {
        static NEVER: Cutoff = Cutoff::new();
        &NEVER
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn is_lowered(&self) -> bool {
        self.0.load(Ordering::Relaxed) != u64::MAX
    }
}

/// For each stage, and for what follows the last, the halt of the items that it takes.
pub(crate) struct Halts<X>(Vec<Arc<Halt<X>>>);

impl<X> Halts<X> {
    /// `fans` are the stages that flatten.
    pub fn new(stages: usize, fans: &[usize], on_stop: Option<OnStop>) -> Self {
        let mut halts = vec![Halt::new(None, on_stop)];
        for stage in 0..stages {
            let before = halts[stage].clone();
            halts.push(if fans.contains(&stage) { Halt::new(Some(before), None) } else { before });
        }
        Self(halts)
    }

    pub fn of(&self, stage: usize) -> &Halt<X> {
        &self.0[stage]
    }

    pub fn finish(self) -> (Option<Cause<X>>, Cleanup) {
        let mut causes = self.0.iter().rev().filter_map(|halt| lock(&halt.earliest).take());
        let earliest = causes.next();
        causes.for_each(discard);
        (earliest, std::mem::take(&mut lock(&self.0[0].cleanup)))
    }
}

/// A sequential loop would never have made it, so neither it nor a panic in its `Drop` is reported.
fn discard<T>(loser: T) {
    let _ = catch(|| drop(loser));
}

pub(crate) struct Halt<X> {
    cutoff: Cutoff,
    earliest: Mutex<Option<Cause<X>>>,
    /// That of the items that these were flattened from.
    outer: Option<Arc<Self>>,
    on_stop: Mutex<Option<OnStop>>,
    cleanup: Mutex<Cleanup>,
}

impl<X> Halt<X> {
    fn new(outer: Option<Arc<Self>>, on_stop: Option<OnStop>) -> Arc<Self> {
        let on_stop = Mutex::new(on_stop);
        Arc::new(Self { cutoff: Cutoff::new(), earliest: Mutex::new(None), outer, on_stop, cleanup: Mutex::default() })
    }

    pub fn cutoff(&self) -> &Cutoff {
        &self.cutoff
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_cut(&self, number: u64) -> bool {
        number >= self.cutoff.0.load(Ordering::Relaxed)
    }

    /// Runs a stage on an item, unless the loop was left before it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn run<I, O>(&self, number: u64, item: I, stage: impl FnOnce(I) -> Flow<O, X>) -> Option<O> {
        self.attempt(
            number,
            #[cfg_attr(not(debug_assertions), inline(always))]
            || {
                if self.has_cut(number) {
                    drop(item);
                    Flow::Skip
                } else {
                    stage(item)
                }
            },
        )
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn attempt<O>(&self, number: u64, user_code: impl FnOnce() -> Flow<O, X>) -> Option<O> {
        match catch(user_code) {
            Ok(Flow::Next(item)) => return Some(item),
            Ok(Flow::Skip) => {}
            Ok(Flow::Stop(exit)) => self.leave(number, Cause::Stopped(exit)),
            Err(payload) => self.leave(number, Cause::Panicked(payload)),
        }
        None
    }

    /// For the stages after the source.
    #[cold]
    pub fn leave(&self, number: u64, cause: Cause<X>) {
        self.record(number, cause);
        let mut first = self;
        while let Some(outer) = &first.outer {
            outer.cutoff.0.store(0, Ordering::Relaxed);
            first = outer;
        }
        let on_stop = lock(&first.on_stop).take();
        if let Some(release) = on_stop {
            lock(&first.cleanup).attempt(|| release());
        }
    }

    #[cold]
    pub fn record(&self, number: u64, cause: Cause<X>) {
        let loser = match lock(&self.earliest) {
            mut earliest if number < self.cutoff.0.fetch_min(number, Ordering::Relaxed) => earliest.replace(cause),
            _ => Some(cause),
        };
        discard(loser);
    }
}
