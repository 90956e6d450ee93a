use super::router::Dealer;
use crate::flow::Flow;

/// Does each worker's job on this thread, with that worker's part, so that state needn't be merged to run a farm inline.
pub(super) struct Direct<F, O, X> {
    pub workers: usize,
    pub work: F,
    pub outcome: Flow<O, X>,
}

impl<J, F: FnMut(usize, J) -> Flow<O, X>, O, X> Dealer<J> for Direct<F, O, X> {
    #[inline]
    fn workers(&self) -> usize {
        self.workers
    }

    #[inline]
    fn run(&mut self, worker: usize, job: J) {
        if !matches!(self.outcome, Flow::Stop(_)) {
            self.outcome = (self.work)(worker, job);
        }
    }
}
