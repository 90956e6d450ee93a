//! A farm with `target(gpu)`. It is an ordinary farm, until its race says that the device is to have its items.
//!
//! Two proxies then take the workers' place. Each gathers a batch, runs it and hands the items on, so that one copies while
//! the other computes. An item that gets no result makes the call itself.

#![allow(unsafe_code, reason = "it is a farm written on `iteration`")]
#![allow(clippy::missing_safety_doc, reason = "the rule of `iteration` holds for all that takes a `Here`")]

use super::batch::{Batch, Column, Results};
use super::kernel::{self, Translation};
use super::opencl::{Compiled, Uploaded};
use super::race::Race;
use super::tracer::Function;
use super::types::Plain;
use crate::error::{ErrorKind, Fault};
use crate::iteration::Here;
use crate::iteration::cut::{Cut, Destination};
use crate::iteration::part::{FarmPart, Offload, Part, Proxies};
use crate::profile::DeviceReport;
use crate::scheduler::{Away, Next, Port, Run};
use crate::setup::{ENVIRONMENT, Gpu};
use crate::sys::sync::{self, Lock};
use crate::sys::unwind::Cleanup;
use opencl3::error_codes::ClError;
use repara_plan::units::show_time;
use std::any::TypeId;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

const PROXIES: usize = 2;
/// Batches grow until one takes this many nanoseconds. Longer ones would delay an exit, and freeze a display.
const BATCH_TIME: u64 = 10_000_000;
const MOST_ITEMS: usize = 1 << 18;
/// Of a batch's own arguments.
const MOST_BYTES: usize = 64 << 20;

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
        let (race, batch_items) = (Lock::new(Race::NEW), AtomicUsize::new(0));
        Self { compiled: OnceLock::new(), failure: OnceLock::new(), race, batch_items }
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
    outer: OnceLock<Result<Vec<Option<Uploaded>>, ClError>>,
    /// Only one proxy gathers at a time, so batches begin in the items' order.
    turn_to_gather: Lock<()>,
    gatherer: Lock<Option<Thread>>,
    batches_running: AtomicUsize,
    /// The items that have been sent to the device, and those that have taken its result.
    counts: [AtomicU64; 2],
}

impl DeviceFarm {
    #[inline]
    pub fn new<F: Function>(site: &'static DeviceSite, stage: usize, are_outer: &'static [bool]) -> Self {
        let (terms, is_on_device, recorded, outer, turn_to_gather, gatherer, batches_running, counts) =
            Default::default();
        let (function, translate) = (F::id(), kernel::translate::<F>);
        Self {
            site,
            stage,
            function,
            are_outer,
            translate,
            terms,
            is_on_device,
            recorded,
            outer,
            turn_to_gather,
            gatherer,
            batches_running,
            counts,
        }
    }

    pub fn part(&self) -> Part<'_> {
        Part { stage: self.stage, part: self }
    }

    /// Returns whether the item is to wait for the device. `put` must add its arguments, of the types that `function` takes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn offer(&self, here: Here, function: TypeId, put: impl FnOnce(&mut Batch)) -> bool {
        // SAFETY: in this farm's stage, only its proxies give a parcel.
        let batch = unsafe { here.step().parcel.cast::<Batch>().as_mut() };
        let Some(batch) = batch.filter(|_| !here.is_surely_inline() && function == self.function) else { return false };
        put(batch);
        batch.items += 1;
        true
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn wait(&self, here: Here) -> Cut {
        // SAFETY: this is the poll.
        unsafe { here.cut(Destination::stage(Next::AWAY)) }
    }

    /// `T` is what the function returns.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn take<T: Plain>(&self, here: Here) -> Option<T> {
        // SAFETY: only its proxy polls an item that waits.
        unsafe { &mut *here.step().parcel.cast::<Batch>() }.take()
    }

    fn compiled(&self, gpu: Gpu) -> Result<&Compiled, &String> {
        let compile = || {
            let compiled = Compiled::new(&(self.translate)(self.are_outer)?, gpu != Gpu::Auto)?;
            // A driver may finish compiling at the first batch, which would count against the device.
            let empty = compiled.upload(&Column::default());
            // SAFETY: with no items, nothing is read.
            let ran = empty.and_then(|empty| unsafe { compiled.run(0, self.are_outer.iter().map(|_| &empty)) });
            ran.map_err(|error| format!("{} has failed: {error}", compiled.device_name))?;
            self.site.batch_items.store(compiled.width, Relaxed);
            Ok(compiled)
        };
        self.site.compiled.get_or_init(compile).as_ref()
    }

    /// Takes items until the batch is full, or else until the device is idle. There is none once the proxy is to end.
    fn gather(&self, port: &Port, away: &mut Away, most: usize) -> Option<Batch> {
        *self.gatherer.lock() = Some(thread::current());
        let mut batch = Batch::new(self.are_outer.len(), self.outer.get().is_none());
        while !port.is_closed() {
            let own = batch.columns.iter().zip(self.are_outer).filter(|(_, is_outer)| !**is_outer);
            let bytes: usize = own.map(|(column, _)| column.values.len()).sum();
            let fitting = (batch.items as u64 * MOST_BYTES as u64).checked_div(bytes as u64).unwrap_or(most as u64);
            let room = if batch.items == 0 { 1 } else { most.min(fitting as usize).saturating_sub(batch.items) };
            if room > 0 && port.first_with_items(&[0]).is_some() {
                // SAFETY: an item that comes to this farm expects a batch.
                unsafe { port.send(away, 0, room, &mut batch) };
            } else if room == 0 || batch.items > 0 && self.batches_running.load(SeqCst) == 0 {
                return Some(batch);
            } else {
                port.wait(vec![0], port.cutoff(), thread::park);
            }
        }
        None
    }

    /// Those of the outer arguments, or else those of the items.
    fn upload(&self, compiled: &Compiled, batch: &Batch, are_outer: bool) -> Result<Vec<Option<Uploaded>>, ClError> {
        let columns = batch.columns.iter().zip(self.are_outer);
        columns
            .map(|(column, &is_outer)| (is_outer == are_outer).then(|| compiled.upload(column)).transpose())
            .collect()
    }

    fn run(&self, compiled: &Compiled, batch: &Batch) -> Result<Results, ClError> {
        let outer =
            self.outer.get().expect("the first batch has sent them").as_ref().map_err(|error| ClError(error.0))?;
        let own = self.upload(compiled, batch, false)?;
        // SAFETY: each item has put one value of each argument, as `offer` demands, and the first has put the outer ones.
        unsafe { compiled.run(batch.items, outer.iter().zip(&own).flat_map(|(outer, own)| outer.iter().chain(own))) }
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

    fn proxies(&self) -> Option<&dyn Proxies> {
        self.is_on_device().then_some(self)
    }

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

impl Proxies for DeviceFarm {
    unsafe fn open(&self, run: &Arc<Run>, _: usize, _: usize) -> Result<usize, Fault> {
        Port::new(run, self.stage, 0).set_open(true);
        Ok(PROXIES)
    }

    unsafe fn serve(&self, run: &Arc<Run>, stage: usize, nth: usize) {
        let Some(Ok(compiled)) = self.site.compiled.get() else { unreachable!("`choose` has compiled it") };
        let (port, mut away) = (Port::new(run, stage, nth), Away::default());
        loop {
            let (turn, most) = (self.turn_to_gather.lock(), self.site.batch_items.load(Relaxed));
            let Some(mut batch) = self.gather(&port, &mut away, most) else { return };
            self.outer.get_or_init(|| self.upload(compiled, &batch, true));
            self.batches_running.fetch_add(1, SeqCst);
            drop(turn);
            let start = sync::now();
            match self.site.failure.get().is_none().then(|| self.run(compiled, &batch)) {
                Some(Err(error)) => _ = self.site.failure.set(format!("{} has failed: {error}", compiled.device_name)),
                ran => batch.results = ran.and_then(Result::ok),
            }
            let in_time = batch.items as u64 * BATCH_TIME / (sync::now() - start).max(1);
            if batch.items >= most {
                let next = (in_time as usize).clamp(most / 2, 4 * most).min(MOST_ITEMS).max(compiled.width);
                self.site.batch_items.store(next, Relaxed);
            }
            self.batches_running.fetch_sub(1, SeqCst);
            self.gatherer.lock().iter().for_each(Thread::unpark);
            batch.has_run = true;
            // An item that runs again may take long, so the earlier ones go on first. One of them may leave the loop.
            while let Some(row) = batch.next_row().filter(|_| !run.is_broken()) {
                // SAFETY: an item that waits in this farm expects its batch.
                unsafe { port.receive(&mut away, row, &mut batch) };
            }
            self.counts[0].fetch_add(batch.items as u64, Relaxed);
            self.counts[1].fetch_add(batch.taken, Relaxed);
        }
    }

    fn close(&self, run: &Arc<Run>) {
        Port::new(run, self.stage, 0).set_open(false);
    }
}
