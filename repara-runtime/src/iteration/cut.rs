//! The awaits of an iteration.

use super::ledger::Spot;
use crate::scheduler::{Carrier, Step};
use crate::scheduler::{Key, Next};
use crate::sys::sync;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

/// The address of each parameter of an `unaliased` call, or null for one that wasn't passed. The compiler leaves nothing of it.
#[derive(Clone, Copy)]
pub struct Table(pub(super) Option<NonNull<[*const (); 12]>>);

impl Table {
    pub const EMPTY: Self = Self(None);

    /// The same as `variable`, but derived from the parameter.
    ///
    /// # Safety
    /// The table's call is still going on, and its `nth` variable is this one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn get<V: Copy>(self, nth: usize, variable: V) -> V {
        // SAFETY: the entry is null, or points to a pointer to the same variable, which is all that a `V` holds.
        unsafe { self.0.and_then(|table| table.as_ref()[nth].cast::<V>().as_ref()).map_or(variable, |own| *own) }
    }
}

/// The poll that an iteration is in.
#[derive(Clone, Copy)]
pub struct Here {
    step: NonNull<Step<'static>>,
    /// The step says so too. But this is a constant to the compiler, which then leaves nothing of the cuts.
    is_surely_inline: bool,
    /// In the first poll, the header's value.
    pub(super) value: *const (),
    /// Where a chain's iteration puts its value, if it is surely inline.
    pub(super) output: *mut (),
    table: Table,
}

// SAFETY: it is never used after the poll that gave it, so never on another thread.
unsafe impl Send for Here {}

/// Nobody wakes an iteration at a cut: the scheduler knows from its step where it waits. So the waker carries a `Here`, and
/// passes the user's own awaits on to the waker in that step. It is only ever lent, so it is never woken by value.
static THROUGH_THE_STEP: RawWakerVTable = RawWakerVTable::new(
    |here| {
        // SAFETY: this is its table.
        let clone = std::mem::ManuallyDrop::new(unsafe { waker_of(here) }.clone());
        RawWaker::new(clone.data(), clone.vtable())
    },
    drop,
    // SAFETY: only `poll` makes a waker with this table.
    |here| unsafe { waker_of(here) }.wake_by_ref(),
    drop,
);

/// # Safety
/// `here` is the data of a waker from [`poll`].
unsafe fn waker_of<'a>(here: *const ()) -> &'a Waker {
    // SAFETY: the data points to the poll's `Here`, which outlives that waker.
    let step = unsafe { (*here.cast::<Here>()).step() };
    step.waker.expect("a macro awaits in a stage that shows no `.await`: write the `.await` in the stage itself")
}

/// Polls an iteration, or a multicast's copy.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn poll<F: Future>(future: Pin<&mut F>, here: Here) -> Poll<F::Output> {
    // SAFETY: the pointer outlives the waker, whose clones don't have it.
    let waker = std::mem::ManuallyDrop::new(unsafe { Waker::new((&raw const here).cast(), &THROUGH_THE_STEP) });
    future.poll(&mut Context::from_waker(&waker))
}

/// Is pending once if it must be, and gives the poll in which the iteration goes on.
#[non_exhaustive]
pub struct Cut;

impl Future for Cut {
    type Output = Here;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Here> {
        // SAFETY: a cut is awaited only in an iteration, which only `poll` polls.
        let (here, step) = unsafe { (Here::of(context), Here::of(context).step()) };
        if std::mem::take(&mut step.must_wait) { Poll::Pending } else { Poll::Ready(here) }
    }
}

/// An iteration's first await.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn begin() -> Cut {
    Cut
}

/// Where an item goes at a cut.
#[derive(Clone, Copy)]
pub struct Destination {
    pub(super) next: Next,
    hash: u64,
}

impl Destination {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn stage(stage: u8) -> Self {
        Self { next: Next::at(stage), hash: 0 }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn by_hash<Q: ?Sized>(self, key: Key<Q>, lanes: usize) -> Self {
        Self { hash: key.hash | 1, ..self.in_lane(key.owner(lanes)) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn in_lane(self, lane: usize) -> Self {
        Self { next: self.next.in_lane(lane), ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn ordered_by<Q: ?Sized>(self, key: Key<Q>) -> Self {
        Self { next: self.next.with_key(key.owner(256) as u8), ..self }
    }
}

impl Here {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn new(step: &mut Step, is_surely_inline: bool) -> Self {
        let (value, output) = (std::ptr::null(), std::ptr::null_mut());
        Self { step: NonNull::from(step).cast(), is_surely_inline, value, output, table: Table::EMPTY }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn with_output(self, output: *mut ()) -> Self {
        Self { output, ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn with_value<T>(self, value: &T) -> Self {
        Self { value: std::ptr::from_ref(value).cast(), ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn with_table(self, table: Table) -> Self {
        Self { table, ..self }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn table(self) -> Table {
        self.table
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_surely_inline(self) -> bool {
        self.is_surely_inline
    }

    /// # Safety
    /// The context is from [`poll`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn of(context: &Context) -> Self {
        // SAFETY: `poll` has put a `Here` in the context's waker.
        unsafe { *context.waker().data().cast::<Self>() }
    }

    /// `None` if the iteration runs inline.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn carrier<'a>(self) -> Option<&'a dyn Carrier> {
        // SAFETY: the poll is still going on.
        if self.is_surely_inline { None } else { unsafe { self.step() }.carrier }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn step<'a>(self) -> &'a mut Step<'a> {
        // SAFETY: the poll is still going on, and its thread doesn't use the step meanwhile.
        unsafe { self.step.cast().as_mut() }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn is_inline(self) -> bool {
        // SAFETY: as for `step`.
        unsafe { self.carrier() }.is_none()
    }

    /// `None` if the iteration runs inline.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) unsafe fn spot(self) -> Option<Spot> {
        // SAFETY: as for `step`.
        let &mut Step { carrier, level, number, .. } = unsafe { self.step() };
        (!self.is_surely_inline && carrier.is_some()).then_some(Spot { level, number })
    }

    /// The lanes of the farm that the item is going to, if it has workers. If not, keys and routes aren't evaluated.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn lanes(self, to: Destination) -> Option<usize> {
        // SAFETY: as for `step`.
        if self.is_surely_inline { None } else { unsafe { self.step() }.lanes_of(to.next.stage().into()) }
    }

    /// Ends the item's part in this stage. The cut is ready at once if the thread runs the next stage too.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn cut(self, to: Destination) -> Cut {
        if self.is_surely_inline {
            return Cut;
        }
        // SAFETY: as for `step`.
        let step = unsafe { self.step() };
        if to.hash != 0 {
            step.hash = to.hash;
        }
        step.must_wait = to.next.stage() >= step.until;
        match step.must_wait {
            true => step.next = to.next,
            false => {
                note_first_cut(step);
                if let Some(tapped) = &mut step.tapped {
                    tapped.pass_cut(to.next.stage());
                }
            }
        }
        Cut
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn note_first_cut(step: &mut Step) {
    if step.first_cut == Some(0) {
        step.first_cut = Some(sync::now());
    }
}
