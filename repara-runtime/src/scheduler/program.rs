//! All that the scheduler and the user's code know of each other.

#![allow(unsafe_code, reason = "the slots hold futures whose type the scheduler doesn't know")]

use super::cursor::Cursor;
use super::frontier::{Frontier, Output};
use super::slot::{Next, Slot, Slots};
use super::tap::Tapped;
use crate::sys::unwind::Cleanup;
use std::alloc::Layout;
use std::ptr::NonNull;
use std::task::Waker;

/// What a thread and an iteration tell each other in one poll. It travels as the data of the poll's waker.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    /// `None` if the iteration runs inline.
    pub carrier: Option<&'a dyn Carrier>,
    /// For each stage, how many lanes its items choose among. It is empty inline.
    pub lanes: &'a [u16],
    /// The iteration goes through the cuts before this stage, and stops at the others.
    pub until: u8,
    pub level: usize,
    pub number: u64,
    /// The worker, and the lane, that the thread holds in the item's stage.
    pub worker: usize,
    pub lane: usize,
    /// `Some(0)` asks for the time of the first cut to be put in its place.
    pub first_cut: Option<u64>,
    /// For an iteration that runs inline, in a loop that is profiled.
    pub tapped: Option<Tapped<'a>>,
    /// What a cluster's proxy exchanges with the iteration. On the way to a device, it is the first slot of its buffer.
    pub parcel: *mut (),
    /// In a stage that awaits.
    pub waker: Option<&'a Waker>,

    // The iteration fills in the rest.
    pub next: Next,
    /// From a cut to its await. It is kept here, so that it takes no room in the future.
    pub must_wait: bool,
    /// The hash that it was routed by, for a profile.
    pub hash: u64,
    /// How many inner loops it has ended, counting outwards from its own.
    pub loops_ended: u8,
    /// It has left the whole loop, and stored the value of its exit.
    pub has_left: bool,
    /// It is a source that is to be polled again once the earlier items have ended.
    pub awaits_earlier: bool,
}

impl Step<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn inline(level: usize) -> Self {
        Self {
            carrier: None,
            lanes: &[],
            until: u8::MAX,
            level,
            // No item of its level is in flight, so there is none to be earlier than.
            number: 0,
            worker: 0,
            lane: 0,
            first_cut: None,
            tapped: None,
            parcel: std::ptr::null_mut(),
            waker: None,
            next: Next::at(Next::SKIPPED),
            must_wait: false,
            hash: 0,
            loops_ended: 0,
            has_left: false,
            awaits_earlier: false,
        }
    }

    /// Gives a sweep a copy, which the compiler can keep in registers and mostly leave out. But an iteration that `awaits`
    /// keeps a pointer to its step while it is suspended.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn in_registers<R>(&mut self, awaits: bool, sweep: impl FnOnce(&mut Self) -> R) -> R {
        if awaits {
            return sweep(self);
        }
        let mut copy = Self { loops_ended: 0, has_left: false, ..*self };
        let result = sweep(&mut copy);
        (self.next, self.number, self.hash, self.first_cut) = (copy.next, copy.number, copy.hash, copy.first_cut);
        (self.loops_ended, self.has_left) = (copy.loops_ended, copy.has_left);
        result
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn has_left_a_loop(&self) -> bool {
        self.has_left | (self.loops_ended > 0)
    }

    /// How many lanes an item chooses among on its way into `stage`, if it must choose.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lanes_of(&self, stage: usize) -> Option<usize> {
        self.lanes.get(stage).map(|&lanes| lanes.into()).filter(|&lanes| lanes > 0)
    }
}

/// A copy of an item's statement for another worker of a multicast. It polls a future of its own.
pub(crate) type Multicast = Box<dyn FnMut(&mut Step) + Send>;

/// An outer item that is running its inner loop's header.
#[derive(Clone, Copy)]
pub(crate) struct Maker<'a> {
    pub carrier: &'a dyn Carrier,
    pub level: usize,
    pub number: u64,
    pub worker: usize,
}

/// Why an inner loop's header has stopped making items.
pub(crate) struct Fed {
    /// How many loops have ended, counting outwards from its own. With 0, it has only paused for a tick.
    pub loops_ended: u8,
    pub has_made_items: bool,
    /// The whole nest has been left.
    pub has_left: bool,
}

/// What takes the values of a chain's last stage.
pub(crate) trait Consumer {
    /// Returns once it has taken all that are there, or with false once it wants no more.
    fn take_values(&self) -> bool;
}

/// The thread that is polling an iteration, as the iteration sees it.
pub(crate) trait Carrier {
    /// Whether the loop has been left, so that this level's source is to stop.
    fn is_left(&self, level: usize) -> bool;

    fn frontier(&self) -> Frontier;

    fn output(&self) -> Option<&dyn Output>;

    /// Makes the items of the `outer` item's inner loop until that ends, or until a batch is full after `tick` has passed.
    ///
    /// # Safety
    /// The level always has the same program, whose iterations the source makes.
    unsafe fn feed(&self, outer: &Maker, source: SourceRef, tick: u64) -> Fed;

    /// Hands on what this thread has made, and works until all the items of this level and of deeper ones have ended.
    fn drain(&self, level: usize);

    /// The number of the next item of an inner loop that this thread is about to run.
    fn next_number(&self, level: usize) -> u64;

    /// Sends a copy of the item that `step` is polling to a lane of the stage that the item is about to enter.
    fn multicast(&self, step: &Step, next: Next, copy: Multicast);

    /// For the outermost source: hands on the items that it has made, and returns whether they have all ended. With
    /// `runs_own_stages`, it first runs those stages that no other thread can.
    fn is_alone(&self, runs_own_stages: bool) -> bool;

    /// For the outermost source: works until the items that it has made have ended.
    fn finish_earlier(&self);

    /// For an item in a farm: works until the earlier ones have ended. Returns false if one of them has left the loop.
    fn wait_until_oldest(&self, level: usize, number: u64) -> bool;

    /// For a chain's last stage: from this item on, the job's values wait for the consumer, which takes them at the job's end.
    ///
    /// # Safety
    /// The consumer outlives the job.
    unsafe fn hold_values(&self, number: u64, consumer: NonNull<dyn Consumer>);
}

/// Why a sweep over a job's items has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It has done what it may.
    Done,
    /// The cursor is at an item that has left a loop.
    Left,
    /// The source has no more items.
    Exhausted,
}

/// The iterations of one loop of a nest.
///
/// # Safety of the methods
/// Each slot has this program's `layout`, and no other thread is using it. Except for `prepare`, it has been prepared.
pub(crate) trait Program {
    fn layout(&self) -> Layout;

    /// The least bytes that a slot keeps on the heap, which take room in the cache as the slot does.
    fn kept_bytes(&self) -> usize {
        0
    }

    unsafe fn prepare(&self, _: Slots, _count: usize) {}

    /// Runs each iteration that waits for one of the step's stages up to its next cut.
    unsafe fn resume(&self, cursor: &mut Cursor, step: &mut Step) -> Stop;

    /// Drops the variables of an iteration that hasn't ended.
    unsafe fn cancel(&self, slot: Slot);

    /// Drops what empty slots keep from one iteration to the next.
    unsafe fn retire(&self, _: Slots, _count: usize, _: &mut Cleanup) {}
}

/// The values that a source has read for one buffer, in a type that only the source knows.
pub(crate) type Piece = Option<Box<dyn Values>>;

pub(crate) trait Values {}

impl<T> Values for T {}

/// # Safety
/// What the values borrow lasts until the run is closed.
pub(crate) unsafe fn erase_values(values: Box<dyn Values + '_>) -> Box<dyn Values> {
    // SAFETY: only the lifetime changes.
    unsafe { std::mem::transmute(values) }
}

/// A loop's header. Either it `fill`s slots itself, or it only `read`s values, from which any thread can `begin` items.
///
/// # Safety of the methods
/// The cursor's slots are empty ones of its program. One thread at a time calls `fill` and `read`. Each value that has been
/// read is given once to `begin` or `discard`, with its piece.
pub(crate) trait Source {
    fn program(&self) -> ProgramRef;

    unsafe fn fill(&self, cursor: &mut Cursor, step: &mut Step) -> Stop;

    /// The piece is for a buffer of `places`.
    unsafe fn read(&self, _piece: *mut Piece, _places: usize, _: &mut Cursor, _: &mut Step) -> Stop {
        unreachable!("its items aren't carried")
    }

    unsafe fn begin(&self, _piece: *const Piece, _: &mut Cursor, _: &mut Step) -> Stop {
        unreachable!("its items aren't carried")
    }

    unsafe fn discard(&self, _piece: *const Piece, _place: usize) {
        unreachable!("its items aren't carried")
    }

    /// It has no more items than this. No other thread is using the header.
    unsafe fn most_left(&self) -> usize {
        usize::MAX
    }
}

/// It computes many of a farm's items at once, and runs none of the user's code.
pub(crate) trait Device: Sync {
    /// The most items that it wants at once.
    fn launch_size(&self) -> usize;

    /// Of the items in these rows, each with its length, it takes those that are away, and has them wait for its farm again.
    ///
    /// # Safety
    /// The items have begun, and are this thread's. One that is away has stopped for this device.
    unsafe fn launch(&self, rows: &[(Slots, usize)]);
}

/// A reference whose lifetime has been erased, since the pool's threads outlive every loop.
pub(crate) struct Erased<T: ?Sized>(NonNull<T>);

pub(crate) type ProgramRef = Erased<dyn Program>;
pub(crate) type DeviceRef = Erased<dyn Device>;
pub(crate) type SourceRef = Erased<dyn Source>;

impl<T: ?Sized> Clone for Erased<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Erased<T> {}

// SAFETY: `new` asks that the threads which the shape names may call it.
unsafe impl<T: ?Sized> Send for Erased<T> {}
// SAFETY: it is a shared reference.
unsafe impl<T: ?Sized + Sync> Sync for Erased<T> {}

impl<T: ?Sized> std::ops::Deref for Erased<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: `new` asks that it outlives its use.
        unsafe { self.0.as_ref() }
    }
}

impl DeviceRef {
    /// # Safety
    /// The device outlives its time in the run that it is given to.
    pub unsafe fn new(device: &dyn Device) -> Self {
        // SAFETY: only the lifetime changes.
        Self(unsafe { std::mem::transmute::<NonNull<dyn Device + '_>, NonNull<dyn Device>>(device.into()) })
    }
}

impl ProgramRef {
    /// # Safety
    /// The program outlives the run that it is given to, up to its `close`. Any thread may call it, and each stage of its
    /// iterations may run on the threads that the run's shape says.
    #[inline]
    pub unsafe fn new(program: &dyn Program) -> Self {
        // SAFETY: only the lifetime changes.
        Self(unsafe { std::mem::transmute::<NonNull<dyn Program + '_>, NonNull<dyn Program>>(program.into()) })
    }
}

impl SourceRef {
    /// # Safety
    /// The source outlives the call that it is given to, and may be used on the threads that the run's shape says.
    #[inline]
    pub unsafe fn new(source: &dyn Source) -> Self {
        // SAFETY: only the lifetime changes.
        Self(unsafe { std::mem::transmute::<NonNull<dyn Source + '_>, NonNull<dyn Source>>(source.into()) })
    }
}
