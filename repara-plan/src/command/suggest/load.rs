//! Whether other programs are using the machine, so that a race says nothing of a loop.

use cpu_time::ProcessTime;
use std::thread;
use std::time::{Duration, Instant};

const LOOK: Duration = Duration::from_millis(100);
/// With less than this share of the cores, a placing can't show what it is worth.
const ENOUGH: f64 = 0.85;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// If the machine is busy: how many cores a program gets that wants them all.
pub fn cores_if_busy() -> Option<f64> {
    // A passing load spoils only a round or two of a race.
    let most = (0..2).map(|_| cores_to_be_had()).fold(0.0, f64::max);
    (most < ENOUGH * cores() as f64).then_some(most)
}

fn cores_to_be_had() -> f64 {
    let (start, used) = (Instant::now(), ProcessTime::now());
    thread::scope(|scope| {
        for _ in 0..cores() {
            scope.spawn(|| while start.elapsed() < LOOK {});
        }
    });
    used.elapsed().div_duration_f64(start.elapsed())
}
