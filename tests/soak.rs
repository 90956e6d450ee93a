//! Runs loops of many shapes for so many seconds, and fails if one hangs, gives a wrong result, or memory grows.
//!
//! `cargo test --release --test soak -- 600`

use repara::window::Windows;
use repara::{Options, Wait};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

const PATIENCE: Duration = Duration::from_secs(60);

/// Set for each item that arrives: on a crowded machine a round can be slow without hanging.
static HAS_MOVED: AtomicBool = AtomicBool::new(false);

#[repara::pipeline]
fn mixed(options: &Options, workers: usize, items: u64) -> (u64, u64) {
    let (mut counts, mut windows) = (HashMap::<u64, u64>::new(), Windows::count(20, 3));
    let (mut text, mut sum, mut odd) = (String::new(), 0u64, 0);
    #[stream(text, with = options)]
    'all: for n in 0.. {
        text.clear();
        text += &n.to_string();
        #[farm(workers)]
        let length = (0..n % 500).fold(text.len() as u64, |length, step| std::hint::black_box(length ^ step)) % 5;
        #[stream(flatten)]
        for key in 0..=length {
            #[farm(workers, hash(key), state(counts))]
            let count = *counts.entry(key).and_modify(|count| *count += 1).or_default();
            #[farm(workers, on_the_fly(key), state(windows))]
            let total: u64 = windows.push(key, count).map_or(0, |window| window.iter().sum());
            if n == items {
                break 'all;
            }
            sum = sum.wrapping_mul(31).wrapping_add(total);
            HAS_MOVED.store(true, Relaxed);
        }
    }
    #[stream(with = options)]
    for n in 0..items {
        #[farm(workers, ordered(n % 7))]
        let n = n * n;
        #[farm(workers, unordered)]
        #[reduce(odd: +)]
        {
            odd += n % 2;
            HAS_MOVED.store(true, Relaxed);
        }
    }
    (sum, odd)
}

/// In KiB, where the system tells.
fn resident() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

fn main() {
    let duration = Duration::from_secs(env::args().find_map(|argument| argument.parse().ok()).unwrap_or(10));
    thread::spawn(|| {
        while {
            thread::sleep(PATIENCE);
            HAS_MOVED.swap(false, Relaxed)
        } {}
        eprintln!("a loop hangs");
        process::exit(1);
    });
    let (start, mut round, mut peaks) = (Instant::now(), 0u64, [0; 2]);
    while start.elapsed() < duration {
        let (workers, items) = (round as usize % 7, [0, 1, 50, 3000, 40_000][round as usize % 5]);
        let options = match round % 4 {
            0 => Options::new().capacity(1 + round as usize % 3 * 20),
            1 => Options::new().wait(Wait::Block),
            _ => Options::new(),
        };
        assert_eq!(mixed(&options, workers, items), mixed(&Options::new().sequential(true), 0, items), "round {round}");
        let half = usize::from(start.elapsed() > duration / 2);
        peaks[half] = peaks[half].max(resident());
        round += 1;
    }
    println!("{round} rounds; at most {} KiB resident in the first half, and {} in the second", peaks[0], peaks[1]);
    assert!(peaks[1] <= peaks[0] * 3 / 2, "memory grows");
}
