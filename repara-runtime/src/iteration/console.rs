//! Puts the text of a loop's items out in the program's order.
//!
//! 1. The oldest item prints at once. Any other leaves its text in the ledger, and it is *due* once the scheduler's frontier
//!    has reached it. Whichever thread finds text due prints it.
//! 2. A helper prints only once it is known that the caller doesn't hold a stream that the loop prints to. Until then the text stays due.
//! 3. While a thread polls an iteration, a thread-local says which item that is. So a closure's text finds its item too.
//!
//! A thread takes the locks on those streams before the queue's, and holds the latter only briefly.

use super::ledger::{Ledger, Spot};
use crate::pool::Notifier;
use crate::scheduler::{Frontier, Output, Position};
use crate::sys::hook::{self, CAN_UNWIND};
use crate::sys::stdout::{Probe, StdStream};
use crate::sys::sync::Lock;
use crate::sys::unwind::{Payload, catch};
use std::cell::Cell;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::panic::resume_unwind;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

/// With this many bytes waiting, the source stops until they are printed.
const MOST_BYTES: usize = 4 << 20;

/// Calls the user's own macro, which needn't be the standard one.
pub type Printer = fn(Arguments);

enum Effect {
    Text(StdStream, Printer, String),
    Exit(i32),
}

impl Effect {
    fn bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Text(_, _, text) = self { text.len() } else { 0 }
    }
}

/// Where a thread's text goes.
#[derive(Clone, Copy)]
pub(super) struct Outlet {
    console: NonNull<Console>,
    /// `None` if no earlier item is left.
    spot: Option<Spot>,
}

// SAFETY: a console is `Sync`.
unsafe impl Send for Outlet {}
// SAFETY: it only shares the console, which is `Sync`.
unsafe impl Sync for Outlet {}

thread_local!(static OUTLET: Cell<Option<Outlet>> = const { Cell::new(None) });

/// Gives the thread its earlier outlet back.
pub struct Entered(Option<Outlet>);

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        OUTLET.set(self.0);
    }
}

impl Outlet {
    #[inline]
    pub fn current() -> Option<Self> {
        OUTLET.get()
    }

    /// Exchanges the thread's outlet for this one.
    ///
    /// # Safety
    /// Its `Entered` lives for as long as the thread has it.
    pub unsafe fn swap(other: &mut Option<Self>) {
        *other = OUTLET.replace(*other);
    }

    /// The thread's item has no earlier one left, in its own loop or in those around it.
    fn catch_up_all() {
        for outlet in std::iter::successors(Self::current(), |outlet| outlet.console().outer) {
            outlet.console().print_up_to(outlet.spot);
        }
    }

    fn console(&self) -> &Console {
        // SAFETY: an outlet is used only while its `Entered` lives, or by a loop that runs inside that time.
        unsafe { self.console.as_ref() }
    }

    fn spot_of_text(&self) -> Option<Spot> {
        self.spot.filter(|_| self.console().orders_text)
    }

    pub fn print(self, stream: StdStream, printer: Printer, text: Arguments) {
        let (console, spot) = (self.console(), self.spot_of_text());
        // Only a loop in a called function uses another stream, and such a function prints at once.
        if console.prints_to(stream) && !console.make_way(spot) {
            return console.keep(spot, Effect::Text(stream, printer, text.to_string()));
        }
        console.pass_on(stream, printer, text);
    }

    /// Whether the thread's text has reached standard output. If not, it will be flushed when it does.
    pub fn is_through(self) -> bool {
        let console = self.console();
        console.make_way(self.spot_of_text()) && console.outer.is_none_or(Self::is_through)
    }

    /// Ends the process once the earlier items have ended. If one of them leaves the loop, it goes on instead.
    pub fn exit(self, code: i32) -> ! {
        let console = self.console();
        console.is_exiting.store(true, Relaxed);
        if console.is_oldest(self.spot) && (!console.is_behind() || console.make_way(self.spot)) {
            console.exit_now(code);
        }
        console.keep(self.spot, Effect::Exit(code));
        if CAN_UNWIND {
            abandon_item();
        }
        // The item can't be given up, so the process ends here even if an earlier one has left the loop.
        hook::let_earlier_items_end();
        console.make_way(None);
        std::process::exit(code);
    }
}

/// Gives up an item whose result can no longer matter. It is like a panic that prints nothing, so it needs `CAN_UNWIND`.
pub fn abandon_item() -> ! {
    struct Abandoned;
    resume_unwind(Box::new(Abandoned))
}

struct Queue {
    ledger: Ledger<Effect>,
    frontier: Frontier,
    due: Vec<(Option<Spot>, Effect)>,
    /// Printing has panicked, as it does on a closed pipe. Nothing is printed after that.
    has_failed: bool,
    panic: Option<Payload>,
    /// Where the loop is yet to be cut off for that.
    failed_at: Option<Spot>,
}

pub(super) struct Console {
    /// If not, only exits wait for the earlier items.
    orders_text: bool,
    /// Whether it prints to each `StdStream`.
    streams: [bool; 2],
    /// A test harness captures only what the caller prints.
    is_in_test: bool,
    /// If the loop is inside an item of another, its text is that item's.
    outer: Option<Outlet>,
    caller: Arc<Notifier>,
    probes: [OnceLock<Arc<Probe>>; 2],
    queue: Lock<Queue>,
    /// Its holder is making the effects that were due.
    printing: Lock<()>,
    /// Of all the effects that haven't been made.
    bytes: AtomicUsize,
    /// How many are due, or are being made.
    behind: AtomicUsize,
    is_being_flushed: AtomicBool,
    is_exiting: AtomicBool,
}

impl Console {
    /// It is made on the loop's calling thread. The loop ends before `outer` does.
    pub fn new(streams: [bool; 2], orders_text: bool, is_in_test: bool, outer: Option<Outlet>) -> Self {
        hook::BEFORE_HOOK.get_or_init(|| Outlet::catch_up_all);
        let (ledger, frontier, due) = (Ledger::new(), Frontier::default(), Vec::new());
        Self {
            orders_text,
            streams,
            is_in_test,
            outer,
            caller: Notifier::of_this_thread(),
            probes: Default::default(),
            queue: Lock::new(Queue { ledger, frontier, due, has_failed: false, panic: None, failed_at: None }),
            printing: Lock::new(()),
            bytes: AtomicUsize::new(0),
            behind: AtomicUsize::new(0),
            is_being_flushed: AtomicBool::new(false),
            is_exiting: AtomicBool::new(false),
        }
    }

    /// # Safety
    /// The result is dropped before the console is, and before any that this thread has made earlier.
    #[inline]
    pub unsafe fn enter(&self, spot: Option<Spot>) -> Entered {
        Entered(OUTLET.replace(Some(Outlet { console: self.into(), spot })))
    }

    /// The item that this thread is polling has come to the last stage, so all the earlier text is due.
    pub fn catch_up(&self, spot: Spot) {
        OUTLET.set(Some(Outlet { console: self.into(), spot: None }));
        self.print_up_to(Some(spot));
    }

    fn print_up_to(&self, spot: Option<Spot>) {
        if self.bytes.load(SeqCst) > 0 {
            let mut frontier = Frontier::default();
            spot.inspect(|spot| frontier.0[spot.level] = spot.number);
            self.advance(frontier);
            _ = self.is_behind() && self.make_way(None);
        }
    }

    /// As for the ledger.
    pub fn descend(&self, outer: Spot, inner: impl FnOnce() -> u64) {
        if self.bytes.load(SeqCst) > 0 {
            let inner = inner();
            self.change(|queue| queue.ledger.descend(outer, inner));
        }
    }

    fn is_oldest(&self, spot: Option<Spot>) -> bool {
        spot.is_none_or(|spot| spot.number <= self.queue.lock().frontier.0[spot.level])
    }

    fn prints_to(&self, stream: StdStream) -> bool {
        self.streams[stream as usize]
    }

    fn pass_on(&self, stream: StdStream, printer: Printer, text: Arguments) {
        match self.outer {
            Some(outer) => outer.print(stream, printer, text),
            None => printer(text),
        }
    }

    fn is_behind(&self) -> bool {
        self.behind.load(SeqCst) > 0
    }

    /// If this thread can't, the caller is woken to do it.
    fn can_print(&self) -> bool {
        // The end of the process can't wait for a caller that may be blocked.
        let prefers_caller = self.is_in_test && !self.is_exiting.load(Relaxed);
        let is_free = |stream| {
            !self.prints_to(stream) || self.probes[stream as usize].get_or_init(|| Probe::start(stream)).is_free()
        };
        let can_print = self.outer.is_some()
            || Arc::ptr_eq(&self.caller, &Notifier::of_this_thread())
            || !prefers_caller && [StdStream::Stdout, StdStream::Stderr].into_iter().all(is_free);
        if !can_print && self.is_behind() {
            self.caller.notify();
        }
        can_print
    }

    /// Whether the item at `spot` may print now. If so, all the text before it has been printed.
    fn make_way(&self, spot: Option<Spot>) -> bool {
        let may_print = self.is_oldest(spot) && self.can_print();
        if may_print && self.is_behind() {
            self.print_due();
        }
        may_print
    }

    fn keep(&self, spot: Option<Spot>, effect: Effect) {
        self.bytes.fetch_add(effect.bytes(), SeqCst);
        let is_due = self.change(|queue| match spot {
            Some(spot) => queue.ledger.add(spot, effect),
            None => queue.due.push((None, effect)),
        });
        _ = is_due && self.make_way(None);
    }

    /// Returns whether more effects are due after it.
    fn change(&self, change: impl FnOnce(&mut Queue)) -> bool {
        let queue = &mut *self.queue.lock();
        let before = queue.due.len();
        change(queue);
        while let Some((spot, effect)) = queue.ledger.take_due(&queue.frontier) {
            queue.due.push((Some(spot), effect));
        }
        self.behind.fetch_add(queue.due.len() - before, SeqCst);
        queue.due.len() > before
    }

    /// It waits for any other thread that is printing them.
    fn print_due(&self) {
        let [stdout, stderr] = self.streams.map(|is_used| is_used && self.outer.is_none());
        let _alone = (stdout.then(|| io::stdout().lock()), stderr.then(|| io::stderr().lock()), self.printing.lock());
        // A panic here must not make its hook print again.
        let (_outside, mut queue) = (Entered(OUTLET.take()), self.queue.lock());
        let (due, has_failed) = (std::mem::take(&mut queue.due), queue.has_failed);
        drop(queue);
        for (spot, effect) in due.iter().filter(|_| !has_failed) {
            if let Err(payload) = catch(|| self.make(effect)) {
                let mut queue = self.queue.lock();
                (queue.has_failed, queue.panic) = (true, Some(payload));
                queue.failed_at = spot.or(Some(Spot { level: 0, number: 0 }));
                break;
            }
        }
        if !due.is_empty() && self.prints_to(StdStream::Stdout) && self.outer.is_none_or(Outlet::is_through) {
            // It may be a prompt, whose own flush came too early. An error here is met again by the next print.
            let _ = io::stdout().flush();
        }
        self.bytes.fetch_sub(due.iter().map(|(_, effect)| effect.bytes()).sum(), SeqCst);
        self.behind.fetch_sub(due.len(), SeqCst);
    }

    fn make(&self, effect: &Effect) {
        match effect {
            Effect::Text(stream, printer, text) => self.pass_on(*stream, *printer, format_args!("{text}")),
            Effect::Exit(code) => self.exit_now(*code),
        }
    }

    fn exit_now(&self, code: i32) -> ! {
        match self.outer {
            Some(outer) => outer.exit(code),
            None => std::process::exit(code),
        }
    }
}

impl Output for Console {
    fn advance(&self, frontier: Frontier) -> bool {
        self.change(|queue| queue.frontier.0.iter_mut().zip(frontier.0).for_each(|(own, new)| *own = new.max(*own)))
    }

    fn flush(&self) -> Option<Position> {
        let has_due = || self.is_behind() && !self.queue.lock().due.is_empty();
        while has_due() && self.can_print() && !self.is_being_flushed.swap(true, SeqCst) {
            self.print_due();
            self.is_being_flushed.store(false, SeqCst);
        }
        self.queue.lock().failed_at.take().map(|spot| Position::new(spot.level, spot.number))
    }

    fn finish(&self) {
        if self.is_behind() {
            self.print_due();
        }
        let panic = self.queue.lock().panic.take();
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }

    fn is_full(&self) -> bool {
        self.bytes.load(Relaxed) > MOST_BYTES
    }
}
