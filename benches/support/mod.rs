use criterion::{Criterion, Throughput};
use std::time::{Duration, Instant};

const ROUNDS: usize = 21;

/// A name, and one round of work.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut());

/// Measures each contender with criterion, then all in turn, and prints each one's speed over the first's.
///
/// Criterion times one after the other, and a shared machine drifts. Ratios within a round don't.
pub fn compare(criterion: &mut Criterion, name: &str, items: u64, contenders: &mut [Contender]) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(items)).sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(3));
    let mut is_selected = false;
    for (contender, round) in contenders.iter_mut() {
        group.bench_function(*contender, |bencher| {
            is_selected = true;
            bencher.iter(&mut *round);
        });
    }
    group.finish();
    if !is_selected || !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let seconds = |(_, round): &mut Contender| {
        let start = Instant::now();
        round();
        start.elapsed().as_secs_f64()
    };
    let rounds: Vec<Vec<f64>> = (0..ROUNDS).map(|_| contenders.iter_mut().map(seconds).collect()).collect();
    for at in 1..contenders.len() {
        let mut ratios: Vec<f64> = rounds.iter().map(|round| round[0] / round[at]).collect();
        ratios.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quartile| ratios[quartile * (ROUNDS - 1) / 4]);
        println!(
            "ratio {name}: {} is {median:.2}x {} (quartiles {low:.2} to {high:.2})",
            contenders[at].0, contenders[0].0
        );
    }
}
