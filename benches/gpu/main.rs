//! `target(gpu)` beside rayon and OpenCL by hand, with the copying and without the compiling. `REPARA_GPU` says where repara runs.

mod by_hand;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../speed/race.rs"]
mod race;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../table/mod.rs"]
mod table;

use by_hand::ByHand;
use criterion::Criterion;
use race::{Lap, Race, timed};
use rayon::prelude::*;
use std::time::Duration;
use table::{Target, row};

type Vector = [f64; 3];

#[repara::device]
fn pull([x, y, z]: Vector, places: &[Vector]) -> Vector {
    let mut sum = [0.0; 3];
    for other in places {
        let (dx, dy, dz) = (other[0] - x, other[1] - y, other[2] - z);
        let square = dx * dx + dy * dy + dz * dz + 0.01;
        let strength = 1.0 / (square * square.sqrt());
        sum = [sum[0] + dx * strength, sum[1] + dy * strength, sum[2] + dz * strength];
    }
    sum
}

#[repara::device]
fn escape(at: u32, side: u32) -> u32 {
    let [re, im] = [(at % side) as f64 / side as f64 * 2.5 - 2.0, (at / side) as f64 / side as f64 * 2.5 - 1.25];
    let (mut x, mut y, mut count) = (0.0, 0.0, 0);
    while count < 1000 && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
        count += 1;
    }
    count
}

#[repara::device]
fn least_hash(block: u64, salt: u64) -> u64 {
    let mut best = u64::MAX;
    for nonce in 0..512 {
        let mut hash = (block << 32 | nonce) ^ salt;
        hash = (hash ^ hash >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        hash = (hash ^ hash >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        best = best.min(hash ^ hash >> 31);
    }
    best
}

#[repara::pipeline]
fn forces(places: &[Vector]) -> Vec<Vector> {
    let mut pulls = vec![[0.0; 3]; places.len()];
    #[map(target(gpu))]
    for (out, &at) in pulls.iter_mut().zip(places) {
        *out = pull(at, places);
    }
    pulls
}

#[repara::pipeline]
fn mandelbrot(side: u32) -> Vec<u32> {
    let mut counts = vec![0; (side * side) as usize];
    #[map(target(gpu))]
    for at in 0..side * side {
        counts[at as usize] = escape(at, side);
    }
    counts
}

#[repara::pipeline]
fn search(blocks: u64, salt: u64) -> Vec<u64> {
    let mut all = Vec::with_capacity(blocks as usize);
    #[stream]
    for block in 0..blocks {
        #[farm(target(gpu))]
        let least = least_hash(block, salt);
        all.push(least);
    }
    all
}

fn compare<R: PartialEq>(
    criterion: &mut Criterion,
    name: &str,
    [rayon, repara]: [&dyn Fn() -> Vec<R>; 2],
    by_hand: &dyn Fn(usize) -> Vec<R>,
) {
    fn lap<'a, R: PartialEq>(expected: &'a [R], run: impl Fn() -> Vec<R> + 'a) -> Lap<'a> {
        assert!(run() == expected);
        Box::new(move || timed(&run).1 / expected.len() as f64)
    }
    let expected = rayon();
    let mut race = Race::new(name);
    race.enter("rayon", lap(&expected, rayon));
    race.enter("repara", lap(&expected, repara));
    race.enter_best("by hand", [0, 64, 256].map(|group| lap(&expected, move || by_hand(group))));
    let results = race.run(criterion);
    row(name, "ms", results.nanoseconds("repara") * expected.len() as f64 / 1e6, Target::None);
    row(name, "over OpenCL by hand", results.speed("repara", "by hand"), Target::AtLeast(0.9));
    row(name, "over rayon", results.speed("repara", "rayon"), Target::None);
}

fn main() {
    let criterion = Criterion::default().sample_size(10).nresamples(2000).without_plots();
    let (criterion, device) = (&mut criterion.warm_up_time(Duration::from_millis(1)), ByHand::new());
    for bodies in [1024, 16_384] {
        let places = &Vec::from_iter((0..bodies).map(|nth| [1.0, 2.3, 0.7].map(|turn| (turn * nth as f64).sin())));
        let rayon = || places.par_iter().map(|&at| pull(at, places)).collect();
        let by_hand = |group| device.run("forces", places, bodies, group);
        compare(criterion, &format!("forces of {bodies} bodies"), [&rayon, &|| forces(places)], &by_hand);
    }
    for side in [64, 768] {
        let rayon = || (0..side * side).into_par_iter().map(|at| escape(at, side)).collect();
        let by_hand = |group| device.run("mandelbrot", &[side], (side * side) as usize, group);
        compare(criterion, &format!("Mandelbrot, {side} by {side}"), [&rayon, &|| mandelbrot(side)], &by_hand);
    }
    for blocks in [4096, 1 << 20] {
        let salt = std::hint::black_box(0x5EED);
        let rayon = || (0..blocks).into_par_iter().map(|block| least_hash(block, salt)).collect();
        let by_hand = |group| device.run("search", &[salt], blocks as usize, group);
        compare(criterion, &format!("hash search, {blocks} by 512"), [&rayon, &|| search(blocks, salt)], &by_hand);
    }
    println!("\nOn {}:\n\n{}", device.device_name, table::take());
}
