//! A farm with `target(gpu)`. It is an ordinary farm, until its race says that the device is to have its items.
//!
//! An item then stops between evaluating its arguments and making its call. A launch reads the arguments out of many such
//! items, and writes the results into them.

#![allow(unsafe_code, reason = "it is a farm written on `iteration`")]
#![allow(clippy::missing_safety_doc, reason = "the rule of `iteration` holds for all that takes a `Here`")]

use super::batch::{Batch, Call, Column, Courier, MOST_BYTES};
use super::driver;
use super::kernel::{self, Translation};
use super::opencl::{Compiled, Uploaded};
use super::race::Race;
use super::tracer::Function;
use super::types::Plain;
use crate::error::{ErrorKind, Fault};
use crate::iteration::Here;
use crate::iteration::cut::{Cut, Destination};
use crate::iteration::part::{FarmPart, Offload, Part};
use crate::profile::DeviceReport;
use crate::scheduler::{Device, Next, Slots};
use crate::setup::{ENVIRONMENT, Gpu};
use crate::sys::sync::{self, Lock};
use crate::sys::unwind::Cleanup;
use opencl3::error_codes::ClError;
use repara_plan::units::show_time;
use std::any::TypeId;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Batches grow until one takes this many nanoseconds. Longer ones would delay an exit, and freeze a display.
const BATCH_TIME: u64 = 10_000_000;
const MOST_ITEMS: usize = 1 << 18;

fn within_limits(items: usize, compiled: &Compiled) -> usize {
    items.min(MOST_ITEMS).max(compiled.width).min(MOST_BYTES.div_ceil(compiled.item_bytes))
}

fn upload(compiled: &Compiled, batch: &Batch) -> Result<Vec<Uploaded>, ClError> {
    batch.columns.iter().map(|column| compiled.upload(column)).collect()
}

/// What a farm keeps from one call of its loop to the next.
pub struct DeviceSite {
    compiled: OnceLock<Result<Compiled, String>>,
    /// After one, the device is left alone.
    failure: OnceLock<String>,
    race: Lock<Race>,
    batch_items: AtomicUsize,
}

impl DeviceSite {
    #[allow(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        let batch_items = AtomicUsize::new(0);
        Self { compiled: OnceLock::new(), failure: OnceLock::new(), race: Lock::new(Race::NEW), batch_items }
    }

    fn obstacle(&self) -> Option<&String> {
        self.failure.get().or(self.compiled.get()?.as_ref().err())
    }
}

pub struct DeviceFarm {
    site: &'static DeviceSite,
    stage: usize,
    function: TypeId,
    are_outer: &'static [bool],
    translate: fn(&[bool]) -> Result<Translation, String>,
    /// Once it is known that the loop lets the device have items: the user's choice, and whether the way may change.
    terms: OnceLock<(Gpu, bool)>,
    is_on_device: AtomicBool,
    /// The time and the loop's finished items, when the race was last told of them.
    recorded: Lock<(u64, u64)>,
    outer: OnceLock<Result<Vec<Uploaded>, ClError>>,
    /// The bytes from the start of a buffer to some item's call, and how to treat those.
    calls: OnceLock<(usize, Courier)>,
    /// The items that have been sent to the device, and those that have taken its result.
    counts: [AtomicU64; 2],
}

impl DeviceFarm {
    #[inline]
    pub fn new<F: Function>(site: &'static DeviceSite, stage: usize, are_outer: &'static [bool]) -> Self {
        let (terms, is_on_device, recorded, outer, calls, counts) = Default::default();
        let (function, translate) = (F::id(), kernel::translate::<F>);
        Self { site, stage, function, are_outer, translate, terms, is_on_device, recorded, outer, calls, counts }
    }

    pub fn part(&self) -> Part<'_> {
        Part { stage: self.stage, part: self }
    }

    /// Returns whether the item is to wait for the device. The call is a variable of the item, which is left alone until
    /// that wait is over. It has the types of `function`, and puts either its outer arguments or the others.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn offer<A, P, T>(&self, here: Here, function: TypeId, call: &mut Call<A, P, T>) -> bool
    where
        P: Fn(&mut Batch, &A, bool),
        T: Plain,
    {
        // SAFETY: this is the poll.
        let first_slot = unsafe { here.step() }.parcel;
        if here.is_surely_inline() || first_slot.is_null() || function != self.function {
            return false;
        }
        // The launch will write to it.
        let place = std::ptr::from_mut(call).expose_provenance();
        self.calls.get_or_init(|| (place - first_slot.addr(), Call::<A, P, T>::COURIER));
        true
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn wait(&self, here: Here) -> Cut {
        // SAFETY: this is the poll.
        unsafe { here.cut(Destination::stage(Next::AWAY)) }
    }

    fn compiled(&self, gpu: Gpu) -> Result<&Compiled, &String> {
        let compile = || {
            let compiled = Compiled::new(&(self.translate)(self.are_outer)?, gpu != Gpu::Auto)?;
            // A driver may finish compiling at the first batch, which would count against the device.
            let empty = compiled.upload(&Column::default());
            // SAFETY: with no items, nothing is read.
            let ran = empty.and_then(|empty| unsafe { compiled.run(0, self.are_outer.iter().map(|_| &empty)) });
            ran.map_err(|error| format!("{} has failed: {error}", compiled.device_name))?;
            self.site.batch_items.store(within_limits(0, &compiled), Relaxed);
            Ok(compiled)
        };
        self.site
            .compiled
            .get_or_init(|| driver::apart(compile).map_err(|error| format!("no thread can be started: {error}"))?)
            .as_ref()
    }

    unsafe fn run(&self, compiled: &Compiled, batch: &Batch, courier: Courier) -> Result<Vec<u8>, ClError> {
        // SAFETY: the courier has loaded the batch, which has a call.
        let outer = self.outer.get_or_init(|| upload(compiled, &unsafe { (courier.load_outer)(batch) }));
        let outer = outer.as_ref().map_err(|error| ClError(error.0))?;
        let own = upload(compiled, batch)?;
        let columns =
            self.are_outer.iter().enumerate().map(|(at, &is_outer)| if is_outer { &outer[at] } else { &own[at] });
        // SAFETY: each call has put one value of each of its own arguments, as `offer` demands, and one has put the outer ones.
        unsafe { compiled.run(batch.calls.len(), columns) }
    }

    /// The batch's calls are of the courier's type, and this thread's.
    unsafe fn compute(&self, batch: &Batch, courier: Courier) {
        let Some(Ok(compiled)) = self.site.compiled.get() else { unreachable!("`choose` has compiled it") };
        let (start, items, most) = (sync::now(), batch.calls.len(), self.launch_size());
        self.counts[0].fetch_add(items as u64, Relaxed);
        if items == 0 || self.site.failure.get().is_some() {
            return;
        }
        // SAFETY: the caller vouches for the calls.
        match unsafe { self.run(compiled, batch, courier).map(|output| (courier.deliver)(batch, &output)) } {
            Ok(delivered) => _ = self.counts[1].fetch_add(delivered as u64, Relaxed),
            Err(error) => _ = self.site.failure.set(format!("{} has failed: {error}", compiled.device_name)),
        }
        let in_time = (items as u64 * BATCH_TIME / (sync::now() - start).max(1)) as usize;
        if items >= most.min(in_time) {
            self.site.batch_items.store(within_limits(in_time.min(4 * most), compiled), Relaxed);
        }
    }

    fn record(&self, finished: u64) {
        let now = sync::now();
        let (since, before) = std::mem::replace(&mut *self.recorded.lock(), (now, finished));
        self.site.race.lock().record(self.is_on_device(), now - since, finished - before);
    }

    fn why(&self) -> String {
        let shown =
            |cost: f64| if cost.is_finite() { show_time(cost as u64) } else { "longer than the trial".to_owned() };
        match (self.terms.get(), self.site.obstacle(), self.site.race.lock().costs) {
            (None, ..) => "the farm is fused or sequential".to_owned(),
            (Some((Gpu::Off, _)), ..) => "REPARA_GPU is `off`".to_owned(),
            (_, Some(obstacle), _) => obstacle.clone(),
            (Some((Gpu::Require, _)), ..) => "REPARA_GPU is `require`".to_owned(),
            (.., [Some(threads), Some(device)]) => {
                format!("an item took {} on the device, and {} on threads", shown(device), shown(threads))
            }
            (.., [Some(_), None]) => "the device is on trial".to_owned(),
            _ => "the loop has yet to run long enough to pay for compiling".to_owned(),
        }
    }
}

impl FarmPart for DeviceFarm {
    unsafe fn split(&self, _: usize, _: usize) {}

    unsafe fn merge(&self, _: &mut Cleanup) {}

    fn offload(&self) -> Option<&dyn Offload> {
        Some(self)
    }
}

impl Offload for DeviceFarm {
    fn begin(&self, may_change: bool) -> Result<(), Fault> {
        let gpu = ENVIRONMENT.as_ref().map_err(Clone::clone)?.gpu;
        if let Some(Err(obstacle)) = (gpu == Gpu::Require).then(|| self.compiled(gpu)) {
            return Err(ErrorKind::Device.because(format!("REPARA_GPU is `require`, but {obstacle}")));
        }
        self.terms.get_or_init(|| (gpu, may_change));
        *self.recorded.lock() = (sync::now(), 0);
        Ok(())
    }

    fn choose(&self, finished: u64) {
        let is_on_device = match self.terms.get() {
            None | Some((Gpu::Off, _)) => false,
            _ if self.site.obstacle().is_some() => false,
            Some((Gpu::Require, _)) => true,
            Some(&(gpu, _)) => {
                self.record(finished);
                let mut race = self.site.race.lock();
                race.advance();
                let is_wanted = race.is_on_device;
                drop(race);
                let is_ready = is_wanted && self.compiled(gpu).is_ok();
                self.recorded.lock().0 = sync::now();
                is_ready
            }
        };
        self.is_on_device.store(is_on_device, Relaxed);
    }

    fn is_on_device(&self) -> bool {
        self.is_on_device.load(Relaxed)
    }

    fn wants_to_choose(&self) -> bool {
        let since = self.recorded.lock().0;
        match self.terms.get() {
            None | Some((Gpu::Off, _) | (_, false)) => false,
            _ if self.site.obstacle().is_some() => self.is_on_device(),
            Some((gpu, _)) => *gpu != Gpu::Require && self.site.race.lock().is_over_after(sync::now() - since),
        }
    }

    fn end(&self, finished: u64) {
        self.terms.get().inspect(|_| self.record(finished));
    }

    fn report(&self) -> DeviceReport {
        let [sent, items] = self.counts.each_ref().map(|count| count.load(Relaxed));
        let name = self.site.compiled.get().and_then(|compiled| Some(compiled.as_ref().ok()?.device_name.clone()));
        DeviceReport { name, items, reruns: sent - items, why: self.why() }
    }
}

impl Device for DeviceFarm {
    fn launch_size(&self) -> usize {
        self.site.batch_items.load(Relaxed)
    }

    unsafe fn launch(&self, rows: &[(Slots, usize)]) {
        let Some(&(distance, courier)) = self.calls.get() else { return };
        let (items, next) = (rows.iter().map(|row| row.1).sum(), Next::at(self.stage as u8));
        let new_batch = || Batch::new(self.are_outer.len(), items);
        let mut batch = new_batch();
        // SAFETY: all the items are futures of one type that wait at one place, so each has its call at the same offset.
        unsafe {
            for (slots, mut places) in rows.iter().map(|&(slots, length)| (slots, 0..length)) {
                while !places.is_empty() {
                    (courier.load)(&mut batch, (slots, &mut places), distance % slots.stride, next);
                    if batch.is_full() {
                        self.compute(&std::mem::replace(&mut batch, new_batch()), courier);
                    }
                }
            }
            self.compute(&batch, courier);
        }
    }
}
