use super::router::Dealer;
use crate::flow::Flow;
use crossbeam_utils::CachePadded;

/// Does each worker's job on this thread, with that worker's part, so that state needn't be merged to run a farm inline.
pub(super) struct Direct<'a, P, L, W, O, X> {
    pub parts: &'a mut [CachePadded<(P, L)>],
    pub work: &'a W,
    pub outcome: Flow<O, X>,
}

impl<P, L, W, O, X> Direct<'_, P, L, W, O, X> {
    #[inline(always)]
    fn work<J>(&mut self, worker: usize, job: J) -> Flow<O, X>
    where
        W: Fn(J, &mut P, &mut L) -> Flow<O, X>,
    {
        let (routed, locals) = &mut *self.parts[worker];
        (self.work)(job, routed, locals)
    }
}

impl<J, P, L, W: Fn(J, &mut P, &mut L) -> Flow<O, X>, O, X> Dealer<J> for Direct<'_, P, L, W, O, X> {
    #[inline]
    fn workers(&self) -> usize {
        self.parts.len()
    }

    #[inline]
    fn run(&mut self, worker: usize, job: J) {
        if !matches!(self.outcome, Flow::Stop(_)) {
            self.outcome = self.work(worker, job);
        }
    }

    #[inline]
    fn run_copy(&mut self, worker: usize, job: J) {
        self.run(worker, job);
    }

    #[inline]
    fn tell(&mut self, worker: usize, job: J) {
        let _ = self.work(worker, job);
    }
}
