use crate::support::{Gate, panic_message, watched};
use repara::Options;
use std::collections::HashMap;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

/// Counts its living copies, and fails at one place for one item.
struct Item<'a> {
    n: u32,
    failing: &'a str,
    alive: &'a AtomicIsize,
}

impl<'a> Item<'a> {
    fn new(n: u32, failing: &'a str, alive: &'a AtomicIsize) -> Self {
        alive.fetch_add(1, SeqCst);
        Self { n, failing, alive }
    }

    fn at(&self, place: &str) -> u32 {
        assert!(self.n != 40 || place != self.failing, "{place} failed");
        self.n
    }
}

impl Clone for Item<'_> {
    fn clone(&self) -> Self {
        Self::new(self.at("clone"), "", self.alive)
    }
}

impl Drop for Item<'_> {
    fn drop(&mut self) {
        self.alive.fetch_sub(1, SeqCst);
        self.at("drop");
    }
}

#[repara::pipeline]
fn run(options: &Options, failing: &str, alive: &AtomicIsize, counts: &mut HashMap<u32, u32>, out: &mut Vec<u32>) {
    #[stream(with = options)]
    for n in 0.. {
        let item = Item::new(n, failing, alive);
        item.at("source");
        #[farm(3, hash(item.at("key") % 5), state(counts))]
        {
            *counts.entry(item.at("worker") % 5).or_default() += 1;
        }
        #[farm(2, route(|_| [item.at("route") as usize % 2, 0]))]
        item.at("copy");
        #[kernel]
        let n = item.at("kernel");
        #[kernel]
        out.push(n);
    }
}

#[test]
fn a_panic_anywhere_arrives_after_earlier_items_with_all_dropped_and_merged() {
    for failing in ["source", "key", "worker", "route", "clone", "copy", "kernel", "drop"] {
        for options in [Options::new(), Options::new().capacity(1)] {
            let (message, alive, counts, out) = watched(move || {
                let (alive, mut counts, mut out) = (AtomicIsize::new(0), HashMap::from([(77, 7)]), Vec::new());
                let message = panic_message(|| run(&options, failing, &alive, &mut counts, &mut out));
                (message, alive.into_inner(), counts, out)
            });
            assert_eq!((message, alive, out), (format!("{failing} failed"), 0, (0..40).collect()));
            assert!(counts[&77] == 7 && (0..5).all(|key| counts[&key] >= 8), "{failing}: {counts:?}");
        }
    }
}

#[test]
fn a_thread_that_cannot_be_spawned_is_a_clear_panic_and_state_is_kept() {
    let (message, counts) = watched(|| {
        let (options, mut counts) = (Options::new().stack_size(1 << 60), HashMap::from([(1, 1), (2, 2)]));
        (panic_message(|| run(&options, "", &AtomicIsize::new(0), &mut counts, &mut Vec::new())), counts)
    });
    assert!(message.starts_with("pipeline `run` cannot start: thread `push` could not be spawned: "), "{message}");
    assert_eq!(counts, HashMap::from([(1, 1), (2, 2)]));
}

#[test]
fn the_earliest_exit_wins_though_it_is_the_last_to_happen() {
    #[repara::pipeline]
    fn run() -> u32 {
        let later_left = std::sync::Arc::new(Gate::default());
        let opens = later_left.clone();
        #[stream(with = Options::new().on_stop(move || opens.pass()))]
        for n in 0..100 {
            #[farm(2)]
            assert!(n != 6, "a later item");
            if n == 5 {
                later_left.wait_for(1);
                return n;
            }
        }
        0
    }
    assert_eq!(watched(run), 5);
}

#[test]
fn after_an_unordered_farm_earlier_items_still_finish() {
    #[repara::pipeline]
    fn run() -> Vec<u32> {
        let (left, mut out) = (Gate::default(), Vec::new());
        #[stream]
        for n in 0..100 {
            #[farm(2, unordered)]
            if n == 0 {
                left.wait_for(1);
            }
            out.push(n);
            if n == 3 {
                left.pass();
                break;
            }
        }
        out
    }
    let mut out = watched(run);
    assert_eq!(out.pop(), Some(0));
    assert!([1, 2, 3].iter().all(|n| out.contains(n)), "{out:?}");
}
