//! The loop that makes a stream's iterations. Polled with no runner, each is the plain loop's body, so nothing is written
//! twice.

use super::buffers::Buffers;
use super::call::{Call, Ending, Feed};
use super::cut::{self, Cut, Destination, Here, Table};
use super::exits::Never;
use super::feeder::Feeder;
use super::headers::Header;
use super::lend::Environment;
use super::multicast::{ItemCopy, Outlasts, Route};
use super::pace::Site;
use super::part::Part;
use super::program::{Contents, Exits, Input};
use super::unaliased::Variables;
use super::updates::Target;
use crate::constants::GROWTH;
use crate::error::Error;
use crate::pool::heartbeat;
use crate::scheduler::{Carrier, Maker, Multicast, Next, Slot, Step};
use crate::setup::Setup;
use crossbeam_utils::CachePadded;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

/// How an iteration ends, unless it returns.
pub enum End<A> {
    /// At the end of the body.
    Done,
    /// By a `continue`.
    Skipped,
    /// By ending this many inner loops.
    Loops(u8),
    Left(A),
    /// It has called `leave_at_home`.
    LeftAtHome,
}

impl End<Never> {
    /// For an iteration that goes on to a later stage once its body has ended, and mustn't hold an exit's type meanwhile.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn widen<A>(self) -> End<A> {
        if let Self::Done = self { End::Done } else { End::Skipped }
    }
}

/// Gives the closure that makes an iteration its types.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn maker<I: Header, K: Buffers, F, M: Fn(Input<I::Item, K::Spares>) -> F>(_: &I, _: &K, make: M) -> M {
    make
}

/// For the check that an iteration is `Send`, which the expansion makes where it can word the error.
pub fn made_by<X, F>(_: &impl Fn(X) -> F) -> F {
    unreachable!("only its type is asked for")
}

/// One call of an annotated loop. `R`, `A`, `H` and `B` are as in `Exits`.
pub struct Stream<'a, R, A, H, B> {
    /// It is dropped first, since the scheduler points to the exits until it is closed.
    pub(super) call: Call<'a>,
    pub(super) exits: Exits<R, A, H, B>,
}

impl<'a, R, A, H, B: Fn(A) -> H> Stream<'a, R, A, H, B> {
    #[inline]
    pub fn new(
        site: &'a Site,
        setup: &'a Setup<'a>,
        parts: &'a [Part<'a>],
        returned: fn(R) -> A,
        bring_home: B,
    ) -> Self {
        Self { call: Call::new(site, setup, parts), exits: Exits::new(returned, bring_home) }
    }

    /// Runs the loop, and returns the earliest exit if there was one.
    ///
    /// # Safety
    /// It is called once. The futures stop at each of the setup's stages in turn, and are `Send`. If a stage takes the
    /// caller, `items` and `buffers` may be used on another thread. If the header is carried, any thread may run the source's statements.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn try_run<I: Header, K: Buffers, F: Future<Output = R>>(
        &self,
        items: I,
        (buffers, variables): (K, impl Variables),
        make: impl Fn(Input<I::Item, K::Spares>) -> F,
    ) -> Result<Option<H>, Error> {
        self.call.begin(I::CARRIAGE)?;
        // SAFETY: this is the one call, and the futures and the header may go where the setup says.
        let (_, _items) = unsafe { self.drive(0, None, &mut false, items, (&buffers, variables), &make) };
        self.outcome()
    }

    /// Ends the call, once no item is in flight.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn outcome(&self) -> Result<Option<H>, Error> {
        let panic = self.call.end()?;
        let exit = self.exits.take_earliest(panic.as_ref().map(|&(position, _)| position));
        match (exit, panic) {
            (None, Some((_, payload))) => std::panic::resume_unwind(payload),
            (exit, _) => Ok(exit),
        }
    }

    #[track_caller]
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn run<I: Header, K: Buffers, F: Future<Output = R>>(
        &self,
        items: I,
        (buffers, variables): (K, impl Variables),
        make: impl Fn(Input<I::Item, K::Spares>) -> F,
    ) -> Option<H> {
        // SAFETY: `try_run` has the conditions of this function.
        match unsafe { self.try_run(items, (buffers, variables), make) } {
            Ok(exit) => exit,
            Err(error) => error.raise(),
        }
    }

    /// Runs an inner loop's header to its end, from the outer item's poll. The item must then await `inner.join`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn run_inner<I: Header, F: Future<Output = R>>(
        &self,
        here: Here,
        inner: &mut InnerLoop<F>,
        items: I,
        make: impl Fn(Input<I::Item, ()>) -> F,
    ) {
        // SAFETY: this is the poll.
        let outer = unsafe { here.step() };
        cut::note_first_cut(outer);
        // SAFETY: only the lifetime changes, and the carrier is used only in this poll.
        (inner.carrier, inner.level) = (
            unsafe { std::mem::transmute::<Option<&dyn Carrier>, Option<&dyn Carrier>>(outer.carrier) },
            outer.level + 1,
        );
        let maker = outer.carrier.map(|carrier| Maker {
            carrier,
            level: outer.level,
            number: outer.number,
            worker: outer.worker,
        });
        // SAFETY: the outer item has its stage's turn, and `inner` keeps what the futures borrow until they have ended.
        let (ending, _items) = unsafe { self.drive(inner.level, maker, &mut inner.has_items, items, (&(), ()), &make) };
        outer.loops_ended = ending.loops - 1;
        outer.has_left |= ending.has_left;
    }

    /// Makes all the items of one loop, in stretches that are inline or that go to the scheduler. Gives the header back,
    /// to be dropped while a stage's panic unwinds.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn drive<I: Header, K: Buffers, F: Future<Output = R>>(
        &self,
        level: usize,
        maker: Option<Maker>,
        has_items: &mut bool,
        mut items: I,
        (buffers, variables): (&K, impl Variables),
        make: &impl Fn(Input<I::Item, K::Spares>) -> F,
    ) -> (Ending, I) {
        let mut contents = Contents::<F, K>::default();
        let own = Slot(NonNull::from(&mut contents).cast());
        // SAFETY: the slot has such contents, and holds no iteration.
        let spares = |slot| unsafe { buffers.spares(Contents::<F, K>::kept(slot)) };
        loop {
            let tick = heartbeat::tick();
            if self.call.is_inline(level, tick, maker.is_some()) {
                let (stride, exits, spares) = (self.call.stride(), &self.exits, spares(own));
                let (ending, count);
                // SAFETY: no item is in flight, and the iterations reach what they are lent through the table.
                (ending, count, items, ()) = unsafe {
                    variables.inline(
                        #[cfg_attr(not(debug_assertions), inline(always))]
                        move |table| {
                            run_inline(
                                (items, ()),
                                (tick, stride),
                                #[cfg_attr(not(debug_assertions), inline(always))]
                                |(), value| ((), run_one(exits, make, (value, spares), (level, table, null_mut()))),
                            )
                        },
                    )
                };
                self.call.count_inline(level, count);
                if ending.loops > 0 {
                    return (ending, items);
                }
            }
            // Moved, so that the loop above can keep it in registers. And the source writes to it for each item, while other
            // threads read the variables around it.
            let lent = CachePadded::new(UnsafeCell::new(items));
            let feeder = Feeder::<_, _, _, _, F, false> {
                exits: &self.exits,
                header: &*lent,
                buffers,
                make,
                iterations: PhantomData,
            };
            // SAFETY: this function's caller has promised where the futures and the header may be used.
            let mut ending = unsafe { self.call.proceed(Feed { level, source: &feeder, own }, maker, has_items) };
            items = lent.into_inner().into_inner();
            if items.has_item_for_caller() && !ending.has_left {
                ending = self.call.stay_inline();
            }
            if ending.loops > 0 {
                return (ending, items);
            }
        }
    }

    /// Takes the loop's exit, unless a write that an item left behind has failed before it.
    #[inline]
    pub fn or_failure<V, P>(&self, exit: Option<H>, target: &Target<V, P, R>) -> Option<H> {
        target.take_failure().map(|returned| self.exits.at_home(returned)).or(exit)
    }

    /// The iteration's last act, once its variables are dropped. It must then stay pending.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn end(&self, here: Here, end: End<A>) {
        // SAFETY: this is the poll.
        let step = unsafe { here.step() };
        step.next = Next::at(if let End::Done = end { Next::DONE } else { Next::SKIPPED });
        if let Some(tapped) = &mut step.tapped {
            tapped.end_item(matches!(end, End::Done));
        }
        match end {
            End::Done | End::Skipped | End::LeftAtHome => {}
            End::Loops(loops) => step.loops_ended = loops,
            End::Left(exit) => self.exits.leave(step, exit),
        }
    }

    /// For the stage on the calling thread, whose exit needn't be `Send`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn leave_at_home(&self, here: Here, exit: H) {
        // SAFETY: this is the poll.
        self.exits.leave_at_home(unsafe { here.step() }, exit);
    }

    /// Makes a multicast's copy of `future`, which is an iteration that begins in the farm, and ends there.
    pub unsafe fn copy<'e, T, M: Outlasts<'e, F>, F: Future<Output = R>>(
        &self,
        _: &Environment<'e, T>,
        _: &Route<M>,
        to: Destination,
        future: F,
    ) -> ItemCopy {
        // SAFETY: the bound says so.
        unsafe { self.unchecked_copy(to, future) }
    }

    /// # Safety
    /// The future is `Send`, and what it borrows lasts as long as the stream.
    pub(crate) unsafe fn unchecked_copy(&self, to: Destination, future: impl Future<Output = R>) -> ItemCopy {
        let mut future = Box::pin(future);
        let poll: Box<dyn FnMut(&mut Step) + '_> = Box::new(move |step| {
            // SAFETY: the step is this call's.
            unsafe { self.exits.poll(future.as_mut(), Here::new(step, false)) };
            if step.next.stage() == Next::DONE {
                step.next = Next::at(Next::SKIPPED);
            }
        });
        // SAFETY: what the future borrows lasts as long as the stream, which waits for its copies.
        ItemCopy(to, unsafe { std::mem::transmute::<Box<dyn FnMut(&mut Step) + '_>, Multicast>(poll) })
    }
}

/// How many items run inline before the next look at the tick, after `count` of them. It begins short, since the items may
/// have turned slow since they were timed.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn next_stride(longest: u64, count: u64) -> u64 {
    longest.min(1 + GROWTH as u64 * count)
}

/// Folds the items with `run` until the `tick` has passed, or one of them ends the loop. It looks at the tick once in up to `longest`
/// items, so that the compiler can unroll and vectorize the loop in between. Also returns how many there were, and the header.
///
/// # Safety
/// No item of this level is in flight.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn run_inline<I: Header, S>(
    (mut items, mut so_far): (I, S),
    (tick, longest): (u64, u64),
    mut run: impl FnMut(S, I::Item) -> (S, Option<Ending>),
) -> (Ending, u64, I, S) {
    let mut count = 0;
    loop {
        let stride = next_stride(longest, count);
        let sure = items.least_left().min(stride as usize) as u64;
        let stride = if sure > 0 { sure } else { stride };
        for done in 0..stride {
            // SAFETY: there is no poll that the header could look at, and it has the items that are sure. The compiler makes a
            // loop of its own for those, with one exit fewer.
            let value = unsafe {
                if sure > 0 { Some(items.next_item(None).unwrap_unchecked()) } else { items.next_item(None) }
            };
            let Some(value) = value else { return (Ending::OF_ITEMS, count + done, items, so_far) };
            let ending;
            (so_far, ending) = run(so_far, value);
            if let Some(ending) = ending {
                return (ending, count + done + 1, items, so_far);
            }
        }
        count += stride;
        if heartbeat::tick() != tick {
            return (Ending::PAUSE, count, items, so_far);
        }
    }
}

/// Runs one iteration to its end, and returns how it has ended its loop if it has. `output` is for a chain's value.
///
/// # Safety
/// No item of this level is in flight.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) unsafe fn run_one<R, A, H, T, S, F: Future<Output = R>>(
    exits: &Exits<R, A, H, impl Fn(A) -> H>,
    make: &impl Fn(Input<T, S>) -> F,
    input: (T, S),
    (level, table, output): (usize, Table, *mut ()),
) -> Option<Ending> {
    let (mut future, mut step) = (MaybeUninit::<F>::uninit(), Step::inline(level));
    let here = Here::new(&mut step, true).with_table(table).with_output(output);
    // SAFETY: the future doesn't move, and by the end of this poll it has dropped all its variables.
    unsafe { exits.begin(NonNull::from(&mut future).cast(), make, input, here) };
    if step.has_left_a_loop() { Some(Ending::of(&step)) } else { None }
}

/// Keeps what an inner loop's items borrow, until they have ended.
pub struct InnerLoop<F> {
    /// That of the poll in which the header ran.
    carrier: Option<&'static dyn Carrier>,
    level: usize,
    /// Some may still be in flight.
    has_items: bool,
    futures: PhantomData<fn() -> F>,
}

// SAFETY: the carrier is used only in its own poll.
unsafe impl<F> Send for InnerLoop<F> {}

impl<F> Default for InnerLoop<F> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn default() -> Self {
        Self { carrier: None, level: 0, has_items: false, futures: PhantomData }
    }
}

impl<F> InnerLoop<F> {
    /// Is ready when the inner items have all ended.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn join(&mut self, here: Here) -> Cut {
        // SAFETY: this is the poll.
        unsafe {
            if std::mem::take(&mut self.has_items) { here.cut(Destination::stage(Next::JOIN)) } else { cut::begin() }
        }
    }
}

/// It has items in flight here only after a panic between the header's end and the join.
impl<F> Drop for InnerLoop<F> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        // That panic is still in the poll that the header ran in, so the carrier is valid.
        if let Some(carrier) = self.carrier.filter(|_| self.has_items) {
            carrier.drain(self.level);
        }
    }
}
