//! What a source that keeps to a schedule tells of it.

use super::asked::{ASKED, Asked};
use crate::sys::os;
use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

/// A core that has slept is several times as slow for a while. So while a model is measured, the end of a wait is no sleep.
const AWAKE: Duration = Duration::from_millis(2);

/// All that a thread has spent in [`wait_until_with`].
#[derive(Clone, Copy, Default)]
pub(super) struct Paused {
    pub time: Duration,
    pub on_cpu: Duration,
}

thread_local! {
    pub(super) static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
    pub(super) static PAUSED: Cell<Paused> = const { Cell::new(Paused { time: Duration::ZERO, on_cpu: Duration::ZERO }) };
}

/// For a loop's source: says when the item that it is making is due, and sleeps until then.
///
/// The item's latency and its [deadline](crate::Options::deadline) then count from `due`, so a loop that falls behind can't
/// hide that. The wait is no part of the source's cost. Give a time that has passed for an item that is stamped as it arrives.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::builder::Pipeline;
/// use repara::{Options, profile::{Profile, wait_until}};
/// use std::time::{Duration, Instant};
///
/// let (profile, second) = (Profile::new(), Duration::from_secs(1));
/// let late = (0..3).inspect(|_| wait_until(Instant::now() - 2 * second));
/// Pipeline::new(late).options(&Options::new().profile(&profile).deadline(second)).run()?;
/// assert_eq!(profile.reports()[0].deadline_misses, Some(3));
/// # Ok::<(), repara::Error>(())
/// ```
pub fn wait_until(due: Instant) {
    wait_until_with(due, || {
        let awake = if ASKED.as_ref().is_some_and(Asked::is_model) { AWAKE } else { Duration::ZERO };
        thread::sleep(due.saturating_duration_since(Instant::now() + awake));
        while Instant::now() < due {
            std::hint::spin_loop();
        }
    });
}

/// As [`wait_until`], with your own way to `wait`, such as spinning. It is called only if the item isn't due yet.
pub fn wait_until_with(due: Instant, wait: impl FnOnce()) {
    let start = Instant::now();
    if start < due {
        let (before, on_cpu) = (PAUSED.get(), os::thread_time().unwrap_or_default());
        wait();
        let on_cpu = os::thread_time().unwrap_or_default() - on_cpu;
        PAUSED.set(Paused { time: before.time + start.elapsed(), on_cpu: before.on_cpu + on_cpu });
    }
    DUE.set(Some(due));
}
