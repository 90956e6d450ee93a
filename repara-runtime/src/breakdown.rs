//! A panic in the scheduler itself, which no program can cause, so it comes from an output that the scheduler calls.

use crate::builder::Flow;
use crate::error::ErrorKind;
use crate::iteration::Site;
use crate::iteration::answers::No;
use crate::iteration::exits::Witness;
use crate::map::{CutsIntoItems, Outer, Pieces};
use crate::scheduler::{Frontier, Order, Output, Position, Routing};
use crate::setup::{Setup, Stage};
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

static CALLS_LEFT: AtomicIsize = AtomicIsize::new(0);

struct Failing;

impl Output for Failing {
    fn advance(&self, _: Frontier) -> bool {
        if CALLS_LEFT.fetch_sub(1, SeqCst) == 0 {
            std::panic::resume_unwind(Box::new("a bug"));
        }
        false
    }

    fn flush(&self) -> Option<Position> {
        None
    }

    fn finish(&self) {}

    fn is_full(&self) -> bool {
        false
    }
}

/// The loop has no end of its own. Returns its error, and how many items were still in the farm at that time.
fn run() -> (Option<ErrorKind>, isize) {
    let (site, inside) = (Site::new(), AtomicIsize::new(0));
    let stages = [Stage::SOURCE, Stage::farm("farm", 3, Routing::OnDemand, Order::Total, false)];
    let mut setup = Setup::new("run", 0, &stages, None);
    setup.output = Some(|_| Arc::new(Failing));
    #[allow(unsafe_code)]
    // SAFETY: there are no variables.
    let outer = unsafe { Outer::new((), (), (No, &[][..])) };
    let outcome = Witness::NEW.__cutter()(0_u64..).run(&site, &setup, outer, |_, _, ()| {
        inside.fetch_add(1, SeqCst);
        (0..500).for_each(|step| _ = std::hint::black_box(step));
        inside.fetch_sub(1, SeqCst);
        Flow::<(), ()>::Next(())
    });
    (outcome.err().map(|error| error.kind()), inside.load(SeqCst))
}

#[test]
fn it_ends_the_loop_with_an_error_on_whichever_thread_it_happens() {
    for calls in 0..60 {
        CALLS_LEFT.store(calls, SeqCst);
        let (done, outcome) = mpsc::channel();
        std::thread::spawn(move || done.send(run()));
        assert_eq!(outcome.recv_timeout(Duration::from_secs(60)), Ok((Some(ErrorKind::Internal), 0)), "{calls}");
    }
}
