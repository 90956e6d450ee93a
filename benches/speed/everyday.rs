//! Loops as people have them, each beside its erased self and the best of its peers.

use crate::jobs::{self, scrambled};
use crate::race::{Race, timed};
use crate::table::{Target, row};
use crate::work::Work;
use criterion::Criterion;
use rayon::prelude::*;
use repara::window::Windows;
use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;

/// Compiles the functions with their attributes, and again without them.
macro_rules! twice {
    ($($function:item)*) => {
        mod annotated {
            use super::*;
            $(#[repara::pipeline] $function)*
        }
        mod plain {
            use super::*;
            $(#[repara_macros::erase] $function)*
        }
    };
}

const SIDE: usize = 1024;

pub struct Image {
    pixels: Vec<f32>,
    width: usize,
}

impl Image {
    #[inline]
    fn blurred(&self, y: usize, row: &mut [f32]) {
        let [above, own, below] = [0, 1, 2].map(|down| &self.pixels[(y + down) * self.width..][..self.width]);
        for x in 1..self.width - 1 {
            row[x] = 0.2 * (above[x] + own[x - 1] + own[x] + own[x + 1] + below[x]);
        }
    }
}

type Stations = HashMap<String, (f32, u32)>;

fn add_reading(stations: &mut Stations, name: &str, reading: &str) {
    let reading = reading.parse().unwrap();
    match stations.get_mut(name) {
        Some((most, count)) => (*most, *count) = (most.max(reading), *count + 1),
        None => _ = stations.insert(name.to_owned(), (reading, 1)),
    }
}

fn quote(line: &str) -> (&str, f64) {
    line.split_once(';').map(|(symbol, price)| (symbol, price.parse().unwrap())).unwrap()
}

/// Each is four lines, which the source allocates.
fn records(text: &str) -> impl Iterator<Item = Vec<String>> + Send {
    let mut lines = text.lines().map(str::to_owned);
    std::iter::from_fn(move || Some(Vec::from_iter(lines.by_ref().take(4))).filter(|record| !record.is_empty()))
}

fn score(record: Vec<String>) -> u64 {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    (0..40).fold(0, |hash, _| record.iter().flat_map(|line| line.bytes()).fold(hash, mix))
}

twice! {
    pub fn stencil(image: &Image, out: &mut [f32]) {
        #[map]
        for (y, row) in out.chunks_mut(image.width).enumerate() {
            image.blurred(y, row);
        }
    }

    pub fn rows(image: &Image, out: &mut [f32]) {
        #[stream]
        for (y, row) in out.chunks_mut(image.width).enumerate() {
            #[farm]
            image.blurred(y, row);
        }
    }

    pub fn stations(text: &str) -> Stations {
        let mut stations = Stations::new();
        #[stream]
        for line in text.as_bytes().lines() {
            let line = line.unwrap();
            #[farm]
            let (name, reading) = line.split_once(';').unwrap();
            #[farm(hash(name), state(stations))]
            add_reading(&mut stations, name, reading);
        }
        stations
    }

    pub fn averages(lines: &[&str]) -> f64 {
        let (mut windows, mut sum) = (Windows::count(1000, 25), 0.0);
        #[stream]
        for line in lines {
            #[kernel]
            let Some((symbol, price)) = line.split_once(';') else { continue };
            #[farm(hash(symbol), state(windows))]
            let average = match windows.push(symbol, price.parse::<f64>().unwrap()) {
                Some(window) => window.iter().sum::<f64>() / 1000.0,
                None => continue,
            };
            sum += average;
        }
        sum
    }

    pub fn scores(text: &str) -> u64 {
        let mut sum = 0;
        #[stream]
        for record in records(text) {
            #[farm]
            let score = score(record);
            sum ^= score;
        }
        sum
    }

    pub fn scores_anywhere(text: &str) -> u64 {
        let mut sum = 0;
        #[stream(on = any)]
        for record in records(text) {
            #[farm]
            let score = score(record);
            sum ^= score;
        }
        sum
    }

    pub fn chain(values: &[u64], work: Work) -> Vec<u64> {
        values.iter().map(#[farm] |&value| work.on(value)).collect()
    }

    pub fn grid(work: Work) -> Vec<u8> {
        let mut grid = vec![0; SIDE * SIDE];
        #[map]
        for y in 0..SIDE {
            for x in 0..SIDE {
                grid[y * SIDE + x] = work.on((31 * x + y) as u64) as u8;
            }
        }
        grid
    }

    pub fn filter(values: &[u64]) -> Vec<u64> {
        let mut kept = Vec::new();
        #[stream]
        for &value in values {
            #[farm]
            if value % 7 != 0 {
                continue;
            }
            kept.push(value);
        }
        kept
    }
}

/// The contenders are the plain loop, the annotated one, and one that is rewritten for rayon.
fn beside_rayon<R: PartialEq>(criterion: &mut Criterion, name: &str, contenders: [&dyn Fn() -> R; 3]) {
    let (expected, mut race) = (&contenders[0](), Race::new(name));
    for (contender, run) in ["sequential", "repara", "rayon"].into_iter().zip(contenders) {
        race.enter(contender, move || {
            let (result, seconds) = timed(run);
            assert!(result == *expected, "{contender} differs from the sequential result");
            seconds
        });
    }
    let results = race.run(criterion);
    row(name, "over sequential", results.speed("repara", "sequential"), Target::AtLeast(0.85));
    row(name, "over rayon, rewritten", results.speed("repara", "rayon"), Target::None);
}

fn images(criterion: &mut Criterion) {
    let pixels = scrambled((SIDE * (SIDE + 2)) as u64).map(|(_, random)| (random % 256) as f32).collect();
    let image = &Image { pixels, width: SIDE };
    let often = |blur: fn(&Image, &mut [f32])| {
        let mut out = vec![0.0; SIDE * SIDE];
        (0..60).for_each(|_| blur(image, std::hint::black_box(&mut out)));
        out
    };
    let on_rayon =
        || often(|image, out| out.par_chunks_mut(SIDE).enumerate().for_each(|(y, row)| image.blurred(y, row)));
    beside_rayon(
        criterion,
        "a stencil in a map",
        [&|| often(plain::stencil), &|| often(annotated::stencil), &on_rayon],
    );
    beside_rayon(criterion, "a blur in a farm", [&|| often(plain::rows), &|| often(annotated::rows), &on_rayon]);
}

fn stations_on_rayon(text: &str) -> Stations {
    let add = |mut stations, line: &str| {
        let (name, reading) = line.split_once(';').unwrap();
        add_reading(&mut stations, name, reading);
        stations
    };
    text.par_lines().fold(Stations::new, add).reduce(Stations::new, |mut all, more| {
        for (name, (most, count)) in more {
            all.entry(name).and_modify(|own| *own = (own.0.max(most), own.1 + count)).or_insert((most, count));
        }
        all
    })
}

/// It must hold the whole input, and then every average, to add them in order.
fn averages_on_rayon(lines: &[&str]) -> f64 {
    let (quotes, mut series) = (Vec::from_par_iter(lines.par_iter().map(|line| quote(line))), BTreeMap::new());
    for (at, (symbol, price)) in quotes.into_iter().enumerate() {
        let (places, prices): &mut (Vec<_>, Vec<_>) = series.entry(symbol).or_default();
        places.push(at);
        prices.push(price);
    }
    let mut averages = Vec::from_par_iter(series.par_iter().flat_map_iter(|(_, (places, prices))| {
        let windows = places.iter().skip(999).zip(prices.windows(1000)).step_by(25);
        windows.map(|(&at, window)| (at, window.iter().sum::<f64>() / 1000.0))
    }));
    averages.par_sort_unstable_by_key(|&(at, _)| at);
    averages.into_iter().fold(0.0, |sum, (_, average)| sum + average)
}

fn chains_and_grids(criterion: &mut Criterion) {
    for (name, nanoseconds, items) in [("no work", 0.0, 1_000_000), ("100 ns", 100.0, 400_000), ("1 µs", 1e3, 30_000)]
    {
        let (values, work) = (&Vec::from_iter(0..items), Work::of_nanoseconds(nanoseconds));
        let on_rayon = || values.par_iter().map(|&value| work.on(value)).collect();
        let contenders: [&dyn Fn() -> Vec<u64>; 3] =
            [&|| plain::chain(values, work), &|| annotated::chain(values, work), &on_rayon];
        beside_rayon(criterion, &format!("a chain of {name}"), contenders);
    }
    let work = Work::of_nanoseconds(100.0);
    let on_rayon = || {
        let mut grid = vec![0; SIDE * SIDE];
        grid.par_chunks_mut(SIDE).enumerate().for_each(|(y, row)| {
            row.iter_mut().enumerate().for_each(|(x, cell)| *cell = work.on((31 * x + y) as u64) as u8);
        });
        grid
    };
    beside_rayon(criterion, "a grid by index", [&|| plain::grid(work), &|| annotated::grid(work), &on_rayon]);
}

pub fn shapes(criterion: &mut Criterion) {
    images(criterion);
    chains_and_grids(criterion);
    let line =
        |(_, random): (u64, u64)| format!("Name{};{}.{:02}\n", random % 100, (random >> 10) % 50, (random >> 20) % 100);
    let text: &str = &String::from_iter(scrambled(1_000_000).map(line));
    let lines = &Vec::from_iter(text.lines());
    let values = &Vec::from_iter(scrambled(5_000_000).map(|(_, random)| random));
    let filter_on_rayon = || values.par_iter().copied().filter(|value| value % 7 == 0).collect();
    beside_rayon(
        criterion,
        "lines by key",
        [&|| plain::stations(text), &|| annotated::stations(text), &|| stations_on_rayon(text)],
    );
    beside_rayon(
        criterion,
        "moving averages",
        [&|| plain::averages(lines), &|| annotated::averages(lines), &|| averages_on_rayon(lines)],
    );
    beside_rayon(
        criterion,
        "a filter of 2 ns",
        [&|| plain::filter(values), &|| annotated::filter(values), &filter_on_rayon],
    );

    let text: &str = &lines[..100_000].join("\n");
    let on_peer = |peer: crate::peers::Peer| {
        let mut sum = 0;
        peer.run(records(text), score, |score| sum ^= score);
        sum
    };
    jobs::compare(criterion, "records", || plain::scores(text), || annotated::scores(text), on_peer);
    jobs::compare(
        criterion,
        "records, on = any",
        || plain::scores_anywhere(text),
        || annotated::scores_anywhere(text),
        on_peer,
    );
}
