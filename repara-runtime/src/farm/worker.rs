use super::Parcel;
use super::belt::Share;
use super::collector::Finished;
use super::reorder::Turn;
use super::router::Router;
use crate::flow::Flow;
use crate::halt::Halt;
use crate::profile::Meter;
use crate::queue::{Inbox, Sender};
use std::sync::atomic::Ordering::Release;

/// A farm's statement, with what it takes from the router `R` and from a worker's locals `L`.
pub trait Work<I, R: Router<I>, L, X> {
    type Out;

    fn on_job(&self, job: R::Job, routed: &mut R::Part, locals: &mut L) -> Flow<Self::Out, X>;

    /// Runs an item that hasn't been routed.
    fn on_item(&self, item: I, router: &mut R, locals: &mut L) -> Flow<Self::Out, X>;
}

pub(super) struct Worker<'a, W, P, L, X> {
    pub work: &'a W,
    pub routed: &'a mut P,
    pub locals: &'a mut L,
    pub halt: &'a Halt<X>,
    pub meter: Meter,
}

type Output<O> = Sender<Parcel<Option<O>>>;

impl<W, P, L, X> Worker<'_, W, P, L, X> {
    /// Says whether there was a result. A large one is copied less often if it is passed on than if it is returned.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run<I, R>(&mut self, number: u64, turn: Turn, job: R::Job, keep: impl FnOnce(W::Out)) -> bool
    where
        R: Router<I, Part = P>,
        W: Work<I, R, L, X>,
    {
        self.halt
            .attempt(
                number,
                #[cfg_attr(not(debug_assertions), inline(always))]
                || {
                    if self.halt.has_cut(number) {
                        R::discard(job, self.routed);
                        return Flow::Skip;
                    }
                    self.meter.take(number);
                    let flow = match self.work.on_job(job, self.routed, self.locals) {
                        Flow::Next(_) if turn.is_of_copy() => Flow::Skip,
                        flow => flow.pass_to(
                            #[cfg_attr(not(debug_assertions), inline(always))]
                            |result| {
                                self.meter.hand_on(number);
                                keep(result);
                            },
                        ),
                    };
                    self.meter.finish(true);
                    flow
                },
            )
            .is_some()
    }

    /// Without an `output`, results stay on the belt.
    pub fn on_belt<I, R>(mut self, jobs: Share<R::Job, W::Out>, output: Option<Output<W::Out>>, may_hoard: bool)
    where
        R: Router<I, Part = P>,
        W: Work<I, R, L, X>,
    {
        match output {
            None => jobs.work_in_place(
                may_hoard,
                #[cfg_attr(not(debug_assertions), inline(always))]
                |number, job, slot| {
                    let mut slot = Some(slot);
                    self.run(
                        number,
                        Turn::NONE,
                        job,
                        #[cfg_attr(not(debug_assertions), inline(always))]
                        |result| {
                            if let Some(slot) = slot.take() {
                                slot.fill(result)
                            }
                        },
                    );
                    if let Some(slot) = slot {
                        slot.skip();
                    }
                },
            ),
            Some(mut output) => jobs.take_away(
                #[cfg_attr(not(debug_assertions), inline(always))]
                |number, turn, job| {
                    if self.run_into(&mut output, Parcel { number, turn, content: job }, turn) {
                        output.announce();
                    }
                },
            ),
        }
    }

    /// With `finished`, the collector follows the order of dealing, and must know of every job's end.
    pub fn on_lane<I, R>(mut self, jobs: Inbox<Parcel<R::Job>>, mut output: Output<W::Out>, finished: Option<Finished>)
    where
        R: Router<I, Part = P>,
        W: Work<I, R, L, X>,
    {
        let mut count = 0u32;
        for job in jobs {
            let turn = if finished.is_some() { Turn::nth(count) } else { job.turn };
            let has_put = self.run_into(&mut output, job, turn);
            count = count.wrapping_add(1);
            finished.iter().for_each(|finished| finished.store(count, Release));
            if has_put || finished.is_some() {
                output.announce();
            }
        }
    }

    /// Says whether anything was put into `output`, where it goes by `turn`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_into<I, R>(&mut self, output: &mut Output<W::Out>, job: Parcel<R::Job>, turn: Turn) -> bool
    where
        R: Router<I, Part = P>,
        W: Work<I, R, L, X>,
    {
        let number = job.number;
        let has_result = self.run(
            number,
            job.turn,
            job.content,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |result| output.put(Parcel { number, turn, content: Some(result) }),
        );
        // Later items wait for a turn even if nothing came of it.
        if !has_result && turn.is_awaited() {
            output.put(Parcel { number, turn, content: None });
        }
        has_result || turn.is_awaited()
    }
}
