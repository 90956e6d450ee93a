//! The README's example.

use crate::jobs::scrambled;
use crate::race::{Race, timed};
use crate::table::{Target, row};
use criterion::Criterion;
use repara::window::Windows;

#[repara::pipeline]
fn moving_medians(lines: &[&str]) -> anyhow::Result<Vec<f64>> {
    let (mut windows, mut medians) = (Windows::count(1000, 1), Vec::new());
    #[stream]
    for line in lines {
        let Some((symbol, price)) = line.split_once(',') else { continue };
        #[farm(hash(symbol), state(windows))]
        let median = match windows.push(symbol, price.parse::<f64>()?) {
            Some(window) => *window.to_vec().select_nth_unstable_by(500, f64::total_cmp).1,
            None => continue,
        };
        medians.push(median);
    }
    Ok(medians)
}

fn plain_medians(lines: &[&str]) -> anyhow::Result<Vec<f64>> {
    let (mut windows, mut medians) = (Windows::count(1000, 1), Vec::new());
    for (symbol, price) in lines.iter().filter_map(|line| line.split_once(',')) {
        let window = windows.push(symbol, price.parse::<f64>()?);
        medians.extend(window.map(|window| *window.to_vec().select_nth_unstable_by(500, f64::total_cmp).1));
    }
    Ok(medians)
}

pub fn example(criterion: &mut Criterion) {
    let line =
        |(_, random): (u64, u64)| format!("SYM{},{:.2}", random % 20, 100.0 + (random / 100 % 5000) as f64 / 1e2);
    let text = Vec::from_iter(scrambled(100_000).map(line));
    let (name, lines) = ("the README's example", &Vec::from_iter(text.iter().map(String::as_str)));
    let (expected, mut race) = (&plain_medians(lines).unwrap(), Race::new(name));
    for (contender, run) in [("sequential", plain_medians as fn(&[&str]) -> _), ("repara", moving_medians)] {
        race.enter(contender, move || timed(|| assert!(run(lines).unwrap() == *expected)).1 / lines.len() as f64);
    }
    let results = race.run(criterion);
    row(name, "sequential, ns for a line", results.nanoseconds("sequential"), Target::None);
    row(name, "over sequential", results.speed("repara", "sequential"), Target::None);
}
