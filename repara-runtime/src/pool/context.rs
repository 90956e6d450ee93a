//! What a thread needs in order to stand in for a loop's caller.

use crate::sys::cores::Allowed;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::cell::OnceCell;

#[derive(Clone)]
pub(crate) struct Needs {
    pub allowed: Allowed,
    pub stack_size: usize,
    is_in_rayon: bool,
    #[cfg(feature = "tokio")]
    tokio: Option<tokio::runtime::Handle>,
    #[cfg(feature = "tracing")]
    tracing: (tracing::Span, tracing::Dispatch),
}

std::thread_local!(static OWN_RAYON: OnceCell<Option<ThreadPool>> = const { OnceCell::new() });

impl Needs {
    /// It is made on the caller.
    pub fn new(allowed: Allowed, stack_size: usize) -> Self {
        Self {
            allowed,
            stack_size,
            is_in_rayon: rayon_core::current_thread_index().is_some(),
            #[cfg(feature = "tokio")]
            tokio: tokio::runtime::Handle::try_current().ok(),
            #[cfg(feature = "tracing")]
            tracing: (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone)),
        }
    }

    /// Runs `job` as the caller would. This thread has the stack and the cores for that.
    ///
    /// If the caller is one of rayon's threads, they may all be waiting in loops, and would never take a stage's call of
    /// rayon. Nor may they run other jobs meanwhile, which could want a lock that they hold. So the job then runs in a
    /// rayon pool of this thread's own, with a second thread for what the job spawns and waits for.
    pub fn run(&self, job: impl FnOnce() + Send) {
        if !self.is_in_rayon {
            return self.enter(job);
        }
        let start = || ThreadPoolBuilder::new().num_threads(2).stack_size(self.stack_size).build().ok();
        OWN_RAYON.with(|own| match own.get_or_init(start) {
            Some(own) => own.install(|| {
                self.allowed.adopt();
                self.enter(job);
            }),
            None => self.enter(job),
        });
    }

    fn enter(&self, job: impl FnOnce()) {
        #[cfg(feature = "tokio")]
        let _runtime = self.tokio.as_ref().map(tokio::runtime::Handle::enter);
        #[cfg(feature = "tracing")]
        let (_dispatcher, _span) = (tracing::dispatcher::set_default(&self.tracing.1), self.tracing.0.enter());
        job();
    }
}
