use crate::support::{Gate, panic_message, watched};
use repara::Options;
use std::collections::HashMap;
use std::sync::Arc;

const FAILING: u32 = 40;

/// One run: what fails, how, and how full the queues are then.
#[derive(Default)]
struct Scene {
    place: &'static str,
    panics: bool,
    /// If not, the source waits for each item to arrive.
    is_full: bool,
    /// Each item has a clone.
    token: Arc<()>,
    made: Gate,
    arrived: Gate,
}

struct Item<'a> {
    n: u32,
    is_copy: bool,
    scene: &'a Scene,
    _alive: Arc<()>,
}

impl Item<'_> {
    fn at(&self, place: &str) -> u32 {
        assert!(!self.scene.panics || self.tried(place).is_ok(), "{place} failed");
        self.n
    }

    fn tried(&self, place: &str) -> Result<u32, String> {
        if self.n != FAILING || place != self.scene.place || self.is_copy {
            return Ok(self.n);
        }
        // With a capacity of 1, the next item fills the queue before any place that has one.
        if self.scene.is_full && !["source", "key"].contains(&place) {
            self.scene.made.wait_for(FAILING as usize + 2);
        }
        Err(format!("{place} failed"))
    }
}

impl Clone for Item<'_> {
    fn clone(&self) -> Self {
        Self { n: self.at("clone"), is_copy: true, scene: self.scene, _alive: self.scene.token.clone() }
    }
}

impl Drop for Item<'_> {
    fn drop(&mut self) {
        self.at("drop");
    }
}

#[repara::pipeline]
#[allow(clippy::unnecessary_operation, reason = "each tuple is one statement, and so one stage")]
fn run(options: &Options, scene: &Scene, counts: &mut HashMap<u32, u32>, out: &mut Vec<u32>) -> Result<(), String> {
    #[stream(ahead(scene, counts), with = options)]
    for n in 0..if scene.is_full { u32::MAX } else { FAILING + 1 } {
        // A slow sink fills the queues, and a slow source empties them.
        scene.arrived.wait_for(if scene.is_full { 0 } else { n as usize });
        let item = Item { n, is_copy: false, scene, _alive: scene.token.clone() };
        scene.made.pass();
        (item.at("source"), item.tried("source")?);
        #[farm(3, hash(item.at("key") % 5), state(counts))]
        {
            *counts.entry(item.at("worker") % 5).or_default() += 1;
            item.tried("worker")?;
        }
        #[farm(2, route(|_| [item.at("route") as usize % 2, 0]))]
        (item.at("copy"), item.tried("copy")?);
        #[kernel]
        (item.at("kernel"), item.tried("kernel")?);
        #[kernel(name = "sink")]
        scene.made.wait_for(if scene.is_full { (n + 4).min(FAILING + 1) as usize } else { 0 });
        let n = item.at("sink").min(item.tried("sink")?);
        drop(item);
        out.push(n);
        scene.arrived.pass();
    }
    Ok(())
}

#[test]
fn a_fault_anywhere_arrives_after_earlier_items_with_all_dropped_and_merged() {
    let stages = ["source", "worker", "copy", "kernel", "sink"];
    let panics = stages.into_iter().chain(["key", "route", "clone", "drop"]).map(|place| (place, true));
    for (place, panics) in panics.chain(stages.map(|place| (place, false))) {
        for (is_full, options) in
            [(false, Options::new()), (true, Options::new().capacity(16)), (true, Options::new().capacity(1))]
        {
            watched(move || {
                let scene = Scene { place, panics, is_full, ..Scene::default() };
                let (mut counts, mut out) = (HashMap::from([(77, 7)]), Vec::new());
                let mut run = || run(&options, &scene, &mut counts, &mut out);
                let message = if panics { panic_message(run) } else { run().unwrap_err() };
                assert_eq!((message, out), (format!("{place} failed"), (0..FAILING).collect()));
                assert_eq!(Arc::strong_count(&scene.token), 1, "{place}: an item lives on");
                assert!(counts[&77] == 7 && (0..5).all(|key| counts[&key] >= 8), "{place}: {counts:?}");
            });
        }
    }
}

#[test]
fn if_no_thread_can_be_started_the_loop_runs_on_its_caller() {
    for options in [Options::new(), Options::new().separate("sink")] {
        let (counts, out) = watched(|| {
            let (options, mut counts, mut out) = (options.stack_size(1 << 60), HashMap::from([(77, 7)]), Vec::new());
            run(&options, &Scene::default(), &mut counts, &mut out).unwrap();
            (counts, out)
        });
        assert_eq!(out, Vec::from_iter(0..=FAILING));
        assert_eq!(counts, HashMap::from([(0, 9), (1, 8), (2, 8), (3, 8), (4, 8), (77, 7)]));
    }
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
    let out = watched(run);
    let place = |n| out.iter().position(|&other| other == n);
    assert!((0..4).all(|n| place(n).is_some()) && place(0) > place(3), "{out:?}");
}
