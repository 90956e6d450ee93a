//! The pool's sleeps, as `pool/README.md` lists them. Those of a running loop are in `runs`.

use crate::pool::heartbeat::Watched;
use crate::pool::{Job, Pool, Urgency};
use crate::{Gate, Unshared, explore, needs, team};
use std::sync::Arc;

impl Job for Gate {
    fn help(self: Arc<Self>) {
        self.pass();
    }
}

impl Watched for Gate {
    fn inspect(self: Arc<Self>) -> bool {
        self.pass();
        false
    }
}

#[test]
fn a_helper_that_is_falling_asleep_gets_its_next_job() {
    explore(3, || {
        let (pool, done) = (Pool::new(), Arc::new(Gate::default()));
        for jobs in 1..=2 {
            pool.hire(done.clone(), &needs(2)).unwrap();
            done.wait_for(jobs);
        }
    });
}

#[test]
fn a_tick_follows_each_arming() {
    explore(3, || {
        let (pool, ticks) = (Pool::new(), Arc::new(Gate::default()));
        pool.heartbeat.watch(ticks.clone());
        assert!(pool.heartbeat.start());
        for count in 1..=3 {
            pool.heartbeat.arm();
            ticks.wait_for(count);
        }
        pool.heartbeat.forget(&*ticks);
    });
}

#[test]
fn a_map_returns_only_after_its_helpers_have_left() {
    explore(2, || {
        let results = [(); 3].map(|()| Unshared::<bool>::default());
        let work = |worker: usize| results[worker].with(|has_worked| *has_worked = true);
        team::share(&Pool::new(), (3, Urgency::Required), needs(2), (|| work(0), &work), &|_| String::new());
        assert!(results.each_ref().map(|result| result.with(|has_worked| *has_worked))[0]);
    });
}
