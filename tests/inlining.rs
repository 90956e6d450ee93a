//! A loop of `auto` farms moves between its threads and the calling thread, with the same result.

use repara::Options;
use repara::profile::Profile;
use repara::window::Windows;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::{hint::black_box, thread, time::Duration};

const SWITCHES: u64 = 4;
const WINDOW: (usize, usize) = (6, 2);

fn burn(steps: u64) {
    (0..steps).for_each(|step| _ = black_box(step));
}

type Outcome = (Vec<(u64, Option<u64>)>, HashMap<u64, u64>, u64);

/// Makes the stream slow at the source until the farm has come to the calling thread, then slow in the farm until it has
/// left, and so on. It ends only if the runtime follows.
#[repara::pipeline]
fn run(options: Options) -> (u64, Outcome) {
    let (caller, switches) = (thread::current().id(), AtomicU64::new(0));
    let (mut counts, mut windows, mut total, mut rows, mut next) =
        (HashMap::new(), Windows::count(WINDOW.0, WINDOW.1), 0, Vec::new(), 0);
    #[stream(ahead(switches), with = options)]
    while switches.load(SeqCst) < SWITCHES {
        let (n, phase) = (next, switches.load(SeqCst));
        next += 1;
        let wants_inline = phase % 2 == 0;
        burn(if wants_inline { 50_000 } else { 0 });
        #[farm(hash(n % 5), state(counts))]
        #[reduce(total: +)]
        let count = {
            burn(if wants_inline { 0 } else { 50_000 });
            if (thread::current().id() == caller) == wants_inline {
                switches.fetch_max(phase + 1, SeqCst);
            }
            total += n;
            *counts.entry(n % 5).and_modify(|count| *count += 1).or_insert(1)
        };
        #[farm(on_the_fly(n % 3), state(windows))]
        let sum = windows.push(n % 3, n).map(|window| window.iter().sum());
        rows.push((count, sum));
    }
    (next, (rows, counts, total))
}

fn sequential(items: u64) -> Outcome {
    let (mut counts, mut windows) = (HashMap::new(), Windows::count(WINDOW.0, WINDOW.1));
    let row = |n| {
        (
            *counts.entry(n % 5).and_modify(|count| *count += 1).or_insert(1),
            windows.push(n % 3, n).map(|window| window.iter().sum()),
        )
    };
    ((0..items).map(row).collect(), counts, (0..items).sum())
}

#[test]
fn state_and_order_survive_every_switch_and_a_profile_stops_none() {
    // With one core there are no threads to switch to.
    if thread::available_parallelism().unwrap().get() == 1 {
        return;
    }
    let profile = Profile::new();
    let [_, items] = [Options::new(), Options::new().profile(&profile)].map(|options| {
        let (sender, result) = mpsc::channel();
        thread::spawn(move || sender.send(run(options)));
        let (items, outcome) = result.recv_timeout(Duration::from_secs(120)).expect("the runtime never switched");
        assert!(outcome == sequential(items));
        items
    });
    let report = profile.reports().remove(0);
    assert!(report.stages[1..].iter().all(|stage| stage.items_in == items) && !report.inline.is_zero(), "{report}");
}
