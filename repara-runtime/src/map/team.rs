//! The pool's helpers that work beside the caller of a `#[map]`.

#![allow(unsafe_code, reason = "the helpers outlive the work that they borrow")]

use crate::constants::SPIN;
use crate::pool::{self, Job, Needs, Notifier, Pool, Urgency};
use crate::sys::os::ThreadId;
use crate::sys::stdout;
use crate::sys::sync::Lock;
use std::sync::Arc;
use std::time::Duration;

type Work<'a> = &'a (dyn Fn(usize) + Sync);

struct Members {
    /// It is taken away when the caller has finished, after which nobody joins.
    work: Option<Work<'static>>,
    /// It includes the caller.
    called: usize,
    /// The helpers that have come, each with the stage that it is in.
    joined: Vec<(ThreadId, usize)>,
    /// The helpers that are in `work`.
    inside: usize,
}

struct Team {
    members: Lock<Members>,
    caller: Arc<Notifier>,
    workers: usize,
    urgency: Urgency,
    needs: Needs,
    pool: Arc<Pool>,
}

/// Runs `own` here, and `work` as each worker from 1 on for which a helper comes in time. Neither panics.
pub(crate) fn share(
    pool: &Arc<Pool>,
    (workers, urgency): (usize, Urgency),
    needs: Needs,
    (own, work): (impl FnOnce(), Work),
    name_of: &dyn Fn(usize) -> String,
) {
    // SAFETY: it is taken away below, and this function then waits for those that have it.
    let shared = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let members = Lock::new(Members { work: Some(shared), called: 1, joined: Vec::new(), inside: 0 });
    let team =
        Arc::new(Team { members, caller: Notifier::of_this_thread(), workers, urgency, needs, pool: pool.clone() });
    team.work(own);
    loop {
        team.caller.reset();
        let mut members = team.members.lock();
        members.work = None;
        if members.inside == 0 {
            return;
        }
        drop(members);
        if !team.caller.spin(Duration::from_nanos(SPIN)) {
            pool.sleep(&team.caller, || {
                let helpers = team.members.lock().joined.clone();
                stdout::explain_stall(&helpers, name_of);
            });
        }
    }
}

impl Team {
    /// Each member calls two more, so that many are soon at work, and none spends long on waking the others.
    fn work(self: &Arc<Self>, work: impl FnOnce()) {
        for _ in 0..2 {
            let mut members = self.members.lock();
            if members.called < self.workers
                && self.pool.can_spare(self.urgency, self.workers.max(self.needs.allowed.parallelism))
            {
                members.called += 1;
                drop(members);
                // The others do the share of a thread that can't be started.
                let _ = self.pool.hire(self.clone(), &self.needs);
            }
        }
        let _nested = pool::nest();
        work();
    }
}

impl Job for Team {
    fn help(self: Arc<Self>) {
        let mut members = self.members.lock();
        let Some(work) = members.work else { return };
        members.joined.push((Notifier::of_this_thread().id, 1));
        let worker = members.joined.len();
        members.inside += 1;
        drop(members);
        self.work(|| work(worker));
        let mut members = self.members.lock();
        members.inside -= 1;
        if members.inside == 0 && members.work.is_none() {
            drop(members);
            self.caller.notify();
        }
    }
}
