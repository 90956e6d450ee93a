//! A job that is interrupted while it runs.

use crate::scheduler::Progress;
use crate::{Unshared, explore};
use std::sync::Arc;

#[test]
fn each_item_is_run_once_and_is_seen_as_its_runner_left_it() {
    explore(4, || {
        let shared = Arc::new((Progress::new(), [(); 3].map(|()| Unshared::<u32>::default())));
        let (other, (progress, runs)) = (shared.clone(), &*shared);
        let interrupter = loom::thread::spawn(move || {
            let (progress, runs) = &*other;
            let finished = progress.interrupt(false).unwrap();
            assert!(runs[..finished].iter().all(|runs| runs.with(|runs| *runs == 1)));
            runs.iter().skip(finished + 1).for_each(|runs| runs.with(|runs| *runs += 1));
            finished
        });
        let done = (0..3).find(|&item| {
            runs[item].with(|runs| *runs += 1);
            !progress.publish(item + 1)
        });
        // The item that the job kept goes back to the queue, if its runner stopped before it.
        let kept = interrupter.join().unwrap();
        if let Some(runs) = runs.get(kept).filter(|_| done.is_some_and(|last| last < kept)) {
            runs.with(|runs| *runs += 1);
        }
        assert!(runs.iter().all(|runs| runs.with(|runs| *runs == 1)));
    });
}
