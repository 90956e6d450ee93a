//! A host's thread in the first process. It sends the jobs, and joins each result with what stayed at home.

use super::deal::Intake;
use super::passage::{Panic, Passage};
use super::shipped::Shipped;
use super::statement::{Carries, Statement};
use super::watchman::Watchman;
use crate::cluster::dataflow::{Dataflow, Side};
use crate::cluster::hosts::Host;
use crate::cluster::session::guarded;
use crate::cluster::wire::{self, Message, Outcome, Result, Ticket};
use crate::damper::LONG_RUN;
use crate::farm::Parcel;
use crate::farm::router::Router;
use crate::flow::Flow;
use crate::profile::{Meter, Waiting};
use crate::queue::Sender;
use crossbeam_utils::CachePadded;
use serde::Serialize;
use serde::de::DeserializeOwned;
use slab::Slab;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Of jobs that any worker may take. One that stalls holds up the rest of its batch.
const LONGEST_BATCH: usize = 256;

pub(super) struct Proxy<'a, J: Carries, O, X> {
    host: &'a Host,
    watchman: Watchman<'a, X>,
    intake: Intake<J>,
    output: Sender<Parcel<Option<O>>>,
    meter: Meter,
    /// What stayed at home of each job in flight.
    waiting: Slab<Parcel<Option<J::Kept>>>,
}

impl<'a, J: Carries + Serialize, O, X> Proxy<'a, J, O, X> {
    pub fn new(
        host: &'a Host,
        watchman: Watchman<'a, X>,
        intake: Intake<J>,
        output: Sender<Parcel<Option<O>>>,
        meter: Meter,
    ) -> Self {
        Self { host, watchman, intake, output, meter, waiting: Slab::new() }
    }

    pub fn run<I, R, L, W, M, F, Y>(
        mut self,
        statement: &Statement<W, F, Y>,
        parts: &mut [CachePadded<(R::Part, L::Part)>],
    ) where
        R: Router<I, Job = J> + Shipped,
        L: Shipped,
        M: DeserializeOwned,
        F: Fn(M, J::Kept) -> O,
        Y: Passage<Here = X>,
    {
        let (host, has_news, bell) = (self.host, Arc::new(AtomicBool::new(false)), self.intake.sleeper.bell());
        let flag = has_news.clone();
        let on_news = move || {
            flag.store(true, SeqCst);
            bell.wake();
        };
        let relayed = Dataflow::over(&host.connection, Side::First, on_news, |dataflow| {
            let ended = guarded(|| {
                let ended = self.relay(dataflow, &has_news, statement)?;
                parts.iter_mut().zip(ended).try_for_each(|(part, bytes)| <(R, L)>::take_back(part, &mut &bytes[..]))
            });
            // Before the dataflow is closed, which would wait for the host.
            ended.inspect_err(|cause| self.watchman.abandon(host, cause))
        });
        if let Err(cause) = relayed {
            self.watchman.abandon(host, &cause);
            self.drain();
        }
    }

    /// Releases the emitter and the collector, then goes on until its input ends, as every thread does.
    fn drain(self) {
        let Self { watchman, intake: Intake { mut jobs, sleeper, finished, .. }, output, waiting, .. } = self;
        drop((output, finished));
        waiting.into_iter().for_each(|(_, kept)| watchman.discard(kept));
        while !jobs.is_finished() {
            std::iter::from_fn(|| jobs.try_recv()).for_each(|job| watchman.discard(job));
            sleeper.wait_until(&mut || jobs.has_items() || jobs.is_finished());
        }
    }

    /// Returns what the host's workers ended with.
    fn relay<W, M: DeserializeOwned, F: Fn(M, J::Kept) -> O, Y: Passage<Here = X>>(
        &mut self,
        dataflow: &mut Dataflow,
        has_news: &AtomicBool,
        statement: &Statement<W, F, Y>,
    ) -> Result<Vec<serde_bytes::ByteBuf>> {
        let (link, cutoff) = (&self.host.connection, self.watchman.halt.cutoff());
        let (mut told, mut has_sent_all) = (u64::MAX, false);
        loop {
            has_news.store(false, SeqCst);
            let has_ended = link.has_ended();
            if cutoff.number() != told {
                told = cutoff.number();
                dataflow.send(Message::Cutoff(told));
            }
            let sent = self.send_jobs(dataflow);
            if !has_sent_all && self.intake.jobs.is_finished() {
                has_sent_all = true;
                dataflow.send(Message::NoMoreJobs);
            }
            for message in dataflow.step() {
                match message {
                    Message::Results(results) => self.deliver(&results, statement)?,
                    Message::Parts(parts) => return Ok(parts),
                    Message::Failed(cause) => return Err(cause),
                    Message::Jobs { .. } | Message::Cutoff(_) | Message::NoMoreJobs => unreachable!("no host says so"),
                }
            }
            if has_ended {
                return Err(link.why_ended());
            }
            let (Intake { jobs, sleeper, damper, .. }, _waiting) = (&mut self.intake, Waiting::ForItems.begin());
            damper.pause_after(sent, LONG_RUN);
            sleeper.wait_until(&mut || {
                has_news.load(SeqCst)
                    || jobs.has_items()
                    || !has_sent_all && jobs.is_finished()
                    || cutoff.number() != told
            });
        }
    }

    /// Jobs that are cut off go too, since under `on_the_fly` an earlier item may build on them.
    fn send_jobs(&mut self, dataflow: &mut Dataflow) -> usize {
        let (count, workers) = (self.intake.jobs.look(), self.host.workers);
        let (mut directed, mut for_any) = (Vec::new(), Vec::new());
        let (batch, mut batched) = ((count / workers).clamp(1, LONGEST_BATCH), 0);
        for nth in 1..=count {
            let (worker, Parcel { number, turn, mut content }) = self.intake.jobs.try_recv().expect("it was seen");
            let slot = self.waiting.insert(Parcel { number, turn, content: content.leave_behind() });
            let out = worker.map_or(&mut for_any, |worker| {
                directed.resize_with(workers, Vec::new);
                &mut directed[worker as usize]
            });
            let start = out.len();
            Ticket { slot: slot as u32, number }.put(out);
            if let Err(cause) = wire::put(&content, out) {
                out.truncate(start);
                self.settle(slot, |_| Panic::saying(cause).raise());
                self.announce(1);
            }
            batched += 1;
            if worker.is_none() && (batched == batch || nth == count) {
                batched = 0;
                dataflow.send(Message::Jobs { worker: None, jobs: mem::take(&mut for_any).into() });
            }
        }
        for (worker, jobs) in directed.into_iter().enumerate().filter(|(_, jobs)| !jobs.is_empty()) {
            dataflow.send(Message::Jobs { worker: Some(worker), jobs: jobs.into() });
        }
        count
    }

    fn deliver<W, M: DeserializeOwned, F: Fn(M, J::Kept) -> O, Y: Passage<Here = X>>(
        &mut self,
        mut results: &[u8],
        statement: &Statement<W, F, Y>,
    ) -> Result<()> {
        let mut count = 0;
        while !results.is_empty() {
            let (slot, outcome) = Outcome::take(&mut results)?;
            let flow = match outcome {
                Outcome::Next => wire::take(&mut results).map(Flow::Next).map_err(Panic::saying),
                Outcome::Skip => Ok(Flow::Skip),
                Outcome::Stop => Y::take(&mut results).map(Flow::Stop).map_err(Panic::saying),
                Outcome::Panic => Err(wire::take::<Panic>(&mut results)?),
            };
            self.settle(slot as usize, |kept| statement.bring_home(flow.unwrap_or_else(|panic| panic.raise()), kept));
            count += 1;
        }
        self.announce(count);
        Ok(())
    }

    /// Ends the job in `slot`, with what `join` makes of the part that stayed at home.
    fn settle(&mut self, slot: usize, join: impl FnOnce(Option<J::Kept>) -> Flow<O, X>) {
        let Parcel { number, turn, content: kept } = self.waiting.remove(slot);
        self.meter.take(number);
        let content = self.watchman.halt.run(number, kept, join);
        content.iter().for_each(|_| self.meter.hand_on(number));
        self.meter.finish(true);
        if content.is_some() || turn.is_awaited() {
            self.output.put(Parcel { number, turn, content });
        }
    }

    fn announce(&self, settled: u64) {
        self.output.announce();
        self.intake.finished.add(settled);
    }
}
