//! A batch that is preempted while it runs.

#[allow(clippy::duplicate_mod, reason = "the engine keeps its own to itself")]
#[path = "../../src/engine/claim.rs"]
mod claim;

use crate::route::{Item, Slot};
use crate::{Unshared, explore};
use claim::Claim;
use std::ptr::NonNull;
use std::sync::Arc;

#[test]
fn each_item_is_run_once_and_is_seen_as_its_runner_left_it() {
    explore(4, || {
        let runs = Arc::new([(); 3].map(|()| Unshared::<u32>::default()));
        let items = (0..3).map(|number| Item { number, ..Item::empty(Slot(NonNull::dangling())) });
        let (mut claim, mut cursor) = Claim::new(items.collect());
        let take_over = |runs: &[Unshared<u32>], released: claim::Released| {
            released.finished.iter().for_each(|item| assert_eq!(runs[item.number as usize].with(|runs| *runs), 1));
            released.untouched.iter().for_each(|item| runs[item.number as usize].with(|runs| *runs += 1));
            released.finished.len() + released.untouched.len()
        };
        let shared = runs.clone();
        let preempter = loom::thread::spawn(move || {
            let taken = claim.preempt(false).map_or(0, |released| take_over(&*shared, released));
            (claim, taken)
        });
        while let Some(item) = cursor.current() {
            runs[item.number as usize].with(|runs| *runs += 1);
            cursor.advance();
        }
        let (claim, taken) = preempter.join().unwrap();
        assert_eq!(taken + take_over(&*runs, claim.finish(cursor)), 3);
        assert!(runs.iter().all(|runs| runs.with(|runs| *runs == 1)));
    });
}
