//! Keeps the panic hook from seeing an item that the plain loop never reaches.
//!
//! 1. A thread says which item it is running, for as long as a batch lasts.
//! 2. The program's hook is wrapped. On a panic the wrapper waits for the item's *fate*, and calls the hook if it is reached.
//! 3. If the earlier items take too long, or need this very thread, the panic is *deferred*. Once its item is known to be
//!    reached, a loop's caller panics with the same message, and catches that, so that the hook sees it after all.

#![allow(unsafe_code, reason = "a thread-local points to a value on its thread's stack")]

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, PanicHookInfo};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Whether a panic can be caught. If not, it ends the process.
pub const CAN_UNWIND: bool = cfg!(panic = "unwind");

const PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_LOOKS: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// Every earlier item has ended, and none has left the loop.
    Reached,
    Unreached,
    Open,
}

/// Tells one item's fate, on any thread and at any time.
pub(crate) type Ticket = Arc<dyn Fn() -> Fate + Send + Sync>;

/// The fate of an item whose loop runs inside the `outer` one.
pub(crate) fn within(outer: Option<&Ticket>, own: Fate) -> Fate {
    match (own, outer.map_or(Fate::Reached, |outer| outer())) {
        (Fate::Unreached, _) | (_, Fate::Unreached) => Fate::Unreached,
        (Fate::Reached, outer) => outer,
        (Fate::Open, _) => Fate::Open,
    }
}

/// What a thread is running.
pub(crate) trait Running {
    /// For the item that it is at.
    fn ticket(&self) -> Ticket;

    /// Whether earlier items may need this thread.
    fn is_in_the_way(&self) -> bool {
        false
    }

    /// Runs what only this thread can. Returns whether the earlier items are then sure to end without it.
    fn make_way(&self) -> bool {
        false
    }
}

thread_local!(static RUNNING: Cell<Option<NonNull<dyn Running>>> = const { Cell::new(None) });

/// What a stack is running, while its thread is on another.
pub(crate) struct RunningItem(Option<NonNull<dyn Running>>);

impl RunningItem {
    #[inline]
    pub fn current() -> Self {
        Self(RUNNING.get())
    }

    /// Exchanges it for the thread's.
    ///
    /// # Safety
    /// The `while_running` that it is from goes on for as long as the thread has it.
    #[inline]
    pub unsafe fn swap(&mut self) {
        self.0 = RUNNING.replace(self.0);
    }
}

struct Restore(Option<NonNull<dyn Running>>);

impl Drop for Restore {
    fn drop(&mut self) {
        RUNNING.set(self.0);
    }
}

#[inline]
pub(crate) fn while_running<R>(running: &dyn Running, run: impl FnOnce() -> R) -> R {
    // SAFETY: only the lifetime changes, and the pointer is taken away again before this returns or unwinds.
    let running = unsafe { std::mem::transmute::<NonNull<dyn Running + '_>, NonNull<dyn Running>>(running.into()) };
    let _restore = Restore(RUNNING.replace(Some(running)));
    run()
}

fn with_running<R>(look: impl FnOnce(&dyn Running) -> R) -> Option<R> {
    // SAFETY: this thread is still inside the `while_running` that set it.
    RUNNING.get().map(|running| look(unsafe { running.as_ref() }))
}

/// For the item that this thread is running, if that has others in flight beside it.
pub(crate) fn ticket() -> Option<Ticket> {
    with_running(|running| running.ticket())
}

/// Waits until the fate is known, or until `has_time` has said no for too long.
fn wait(ticket: &Ticket, mut has_time: impl FnMut() -> bool) -> Fate {
    let mut deadline = Instant::now() + PATIENCE;
    loop {
        let fate = ticket();
        if fate != Fate::Open || Instant::now() > deadline {
            return fate;
        }
        if has_time() {
            deadline = Instant::now() + PATIENCE;
        }
        thread::sleep(BETWEEN_LOOKS);
    }
}

/// For an item that ends the process, and can't unwind.
pub(crate) fn let_earlier_items_end() {
    with_running(|running| wait(&running.ticket(), || running.make_way()));
}

/// Prints the text that comes before the panic's message, and that would be lost if the hook ended the process.
pub(crate) static BEFORE_HOOK: OnceLock<fn()> = OnceLock::new();

type Hook = Box<dyn Fn(&PanicHookInfo) + Send + Sync>;

/// The address of the latest wrapper, while it lives.
static WRAPPER: AtomicUsize = AtomicUsize::new(0);

struct Wrapper(Hook);

impl Drop for Wrapper {
    fn drop(&mut self) {
        _ = WRAPPER.compare_exchange(std::ptr::from_mut(self).addr(), 0, SeqCst, SeqCst);
    }
}

/// Comes before a loop uses threads. The program may have replaced the wrapper, which drops it, or have put its own hook
/// around it. The latter shows only by taking the hook out for a moment, so it is looked for only if the loop `is_new`.
pub(crate) fn wrap(is_new: bool) {
    static WRAPPING: Mutex<()> = Mutex::new(());
    if !CAN_UNWIND || !is_new && WRAPPER.load(SeqCst) != 0 || thread::panicking() {
        return;
    }
    let (_alone, hook) = (WRAPPING.lock(), panic::take_hook());
    if std::ptr::from_ref(&*hook).addr() == WRAPPER.load(SeqCst) {
        return panic::set_hook(hook);
    }
    let wrapper = Wrapper(hook);
    let hook: Hook = Box::new(move |panic| wrapper.call(panic));
    WRAPPER.store(std::ptr::from_ref(&*hook).addr(), SeqCst);
    panic::set_hook(hook);
}

impl Wrapper {
    fn call(&self, panic: &PanicHookInfo) {
        let Some((ticket, is_in_the_way)) = with_running(|running| (running.ticket(), running.is_in_the_way())) else {
            return self.0(panic);
        };
        match if is_in_the_way { ticket() } else { wait(&ticket, || false) } {
            Fate::Reached => {
                BEFORE_HOOK.get().inspect(|print_earlier_text| print_earlier_text());
                self.0(panic);
            }
            Fate::Unreached => {}
            Fate::Open => {
                let (message, backtrace) =
                    (panic.payload_as_str().unwrap_or("Box<dyn Any>").to_owned(), Backtrace::capture());
                let backtrace = (backtrace.status() == BacktraceStatus::Captured).then(|| format!("\n{backtrace}"));
                let place =
                    panic.location().map(ToString::to_string).unwrap_or_default() + &backtrace.unwrap_or_default();
                DEFERRED.lock().unwrap_or_else(PoisonError::into_inner).push(Deferred { ticket, message, place });
                HAS_DEFERRED.store(true, SeqCst);
            }
        }
    }
}

struct Deferred {
    ticket: Ticket,
    message: String,
    place: String,
}

static DEFERRED: Mutex<Vec<Deferred>> = Mutex::new(Vec::new());
static HAS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Shows the hook those deferred panics whose items have since been reached.
pub(crate) fn report_deferred() {
    if !HAS_DEFERRED.load(SeqCst) || thread::panicking() {
        return;
    }
    let mut all = DEFERRED.lock().unwrap_or_else(PoisonError::into_inner);
    let settled = Vec::from_iter(all.extract_if(.., |deferred| (deferred.ticket)() != Fate::Open));
    HAS_DEFERRED.store(!all.is_empty(), SeqCst);
    drop(all);
    let _restore = Restore(RUNNING.take());
    for Deferred { message, place, .. } in settled.into_iter().filter(|deferred| (deferred.ticket)() == Fate::Reached) {
        super::warn(format_args!("the next panic is reported late, and happened at {place}"));
        _ = panic::catch_unwind(|| panic!("{message}"));
    }
}
