//! What the expansion puts in place of `print!`, its like and `process::exit`, and around a loop that has them.

use super::Here;
use super::console::{Console, Entered, Outlet, Printer};
use super::exits::Never;
use super::headers::Header;
use crate::scheduler::Output;
use crate::setup::Setup;
use crate::sys::stdout::StdStream;
use std::any::{Any, TypeId};
use std::fmt::Arguments;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

#[inline]
pub fn print(stream: StdStream, printer: Printer, text: Arguments) {
    match Outlet::current() {
        Some(outlet) => outlet.print(stream, printer, text),
        None => printer(text),
    }
}

/// `flush` is the user's `stdout().flush()`.
pub fn flush(flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if Outlet::current().is_none_or(Outlet::is_through) { flush() } else { Ok(()) }
}

/// `function` is named `exit`, but it may be one of the user's.
pub fn exit<F: FnOnce(A) -> R + 'static, A, R>(function: F, code: A) -> R {
    match Outlet::current().filter(|_| TypeId::of::<F>() == std::process::exit.type_id()) {
        // SAFETY: that function takes an `i32`.
        Some(outlet) => outlet.exit(unsafe { std::mem::transmute_copy(&code) }),
        None => function(code),
    }
}

impl Setup<'_> {
    /// The first two say which streams it prints to. Unless it `ORDERS_TEXT`, order is relaxed.
    #[must_use]
    #[inline]
    pub fn with_console<const STDOUT: bool, const STDERR: bool, const ORDERS_TEXT: bool, const IS_IN_TEST: bool>(
        mut self,
    ) -> Self {
        self.output = Some(|stays| {
            Arc::new(Console::new([STDOUT, STDERR], ORDERS_TEXT, IS_IN_TEST, Outlet::current().filter(|_| stays)))
        });
        self.with_ordered_effects()
    }
}

impl Here {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn console<'a>(self) -> Option<&'a Console> {
        // SAFETY: this is the poll.
        (unsafe { self.carrier() }?.output()? as &dyn Any).downcast_ref()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn enter_console(self) -> Option<Entered> {
        // SAFETY: this is the poll, which the run outlasts.
        unsafe { self.console().map(|console| console.enter(self.spot())) }
    }

    /// At the start of a last stage that is sequential, and that the items reach in order.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn print_earlier_text(self) {
        // SAFETY: this is the poll.
        unsafe { self.console().zip(self.spot()) }.inspect(|(console, spot)| console.catch_up(*spot));
    }

    /// Just before an inner loop makes its first item.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn hand_text_down(self) {
        // SAFETY: this is the poll.
        if let (Some(console), Some(spot), Some(carrier)) = unsafe { (self.console(), self.spot(), self.carrier()) } {
            console.descend(spot, || carrier.next_number(spot.level + 1));
        }
    }
}

/// An iteration or a header that may print.
pub struct Printing<T>(pub T);

impl<F: Future> Future for Printing<F> {
    type Output = F::Output;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        // SAFETY: it is polled as an iteration, and its field is never moved.
        unsafe {
            let _entered = Here::of(context).enter_console();
            self.map_unchecked_mut(|own| &mut own.0).poll(context)
        }
    }
}

impl<I: Header> Header for Printing<I> {
    type Item = I::Item;
    type Value = Never;
    type Store = ();

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn next_item(&mut self, here: Option<Here>) -> Option<I::Item> {
        // SAFETY: this thread has the source's turn, and `here` is its poll.
        unsafe {
            let _entered = here.and_then(|here| here.enter_console());
            self.0.next_item(here)
        }
    }
}

/// The console of a `#[map]`, which only keeps its helpers from waiting for a lock that the caller holds.
pub struct MapConsole(Console);

impl MapConsole {
    pub fn new(streams: [bool; 2], is_in_test: bool) -> Self {
        Self(Console::new(streams, false, is_in_test, Outlet::current()))
    }

    /// # Safety
    /// The result is dropped at the end of the piece.
    pub unsafe fn enter(&self) -> Entered {
        // SAFETY: a piece ends before its map does, and pieces on one thread nest.
        unsafe { self.0.enter(None) }
    }
}

impl Drop for MapConsole {
    fn drop(&mut self) {
        match std::thread::panicking() {
            true => drop(crate::sys::unwind::catch(|| self.0.finish())),
            false => self.0.finish(),
        }
    }
}
