//! Random shapes of pipeline, through the builder.

use crate::support::watched;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use repara::builder::{Flow, Key, Pipeline};
use repara::window::Windows;
use repara::{Options, Wait};

#[derive(Clone, Debug)]
struct Shape {
    options: Options,
    workers: usize,
    length: u64,
    stop_at: u64,
    window: (usize, usize),
}

fn shapes() -> impl Strategy<Value = Shape> {
    let wait = prop_oneof![4 => Just(Wait::Adaptive), 4 => Just(Wait::Block), 1 => Just(Wait::Spin)];
    let options = (wait, prop::option::of(1..6usize), [0..4, 0..4, 0..4, 0..4]).prop_map(|(wait, capacity, cuts)| {
        let options = capacity.into_iter().fold(Options::new().wait(wait), Options::capacity);
        ["first", "farm", "windows", "last"].into_iter().zip(cuts).fold(options, |options, (stage, cut)| match cut {
            0 => options.fuse(stage),
            1 => options.separate(stage),
            _ => options,
        })
    });
    (options, 0..=16usize, prop_oneof![0..2u64, 0..16u64, 0..400u64], 0..800u64, (1..9usize, 1..9usize))
        .prop_map(|(options, workers, length, stop_at, window)| Shape { options, workers, length, stop_at, window })
}

fn work(n: u64, stop_at: u64) -> Flow<(u64, u64, u64), u64> {
    match n {
        _ if n == stop_at => Flow::Stop(n),
        _ if n % 7 == 3 => Flow::Skip,
        _ => Flow::Next((n % 3, n, n)),
    }
}

type Outcome = (Option<u64>, Vec<(u64, Option<Vec<u64>>)>);

fn sequential(shape: &Shape) -> Outcome {
    let (mut windows, mut out) = (Windows::count(shape.window.0, shape.window.1), Vec::new());
    for n in 0..shape.length {
        match work(n, shape.stop_at) {
            Flow::Next((key, value, n)) => out.push((n, windows.push(key, value).map(|window| window.to_vec()))),
            Flow::Stop(n) => return (Some(n), out),
            _ => {}
        }
    }
    (None, out)
}

macro_rules! parallel {
    ($shape:ident $($farm:tt)*) => {{
        let shape = $shape.clone();
        watched(move || -> Outcome {
            let (mut windows, mut out) = (Windows::count(shape.window.0, shape.window.1), Vec::new());
            let stopped = Pipeline::new(0..shape.length)
                .options(&shape.options)
                .stops_with()
                .kernel("first", Flow::Next)
                .farm("farm", shape.workers)
                $($farm)*
                .work(|n| work(n, shape.stop_at))
                .farm("windows", shape.workers / 2)
                .on_the_fly(&mut windows, |n, window, ()| Flow::Next((n, window.map(|window| window.to_vec()))))
                .kernel("last", |row| {
                    out.push(row);
                    Flow::Next(())
                })
                .run();
            (stopped.unwrap(), out)
        })
    }};
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn total_order_is_the_sequential_result_under_every_routing(shape in shapes()) {
        let expected = sequential(&shape);
        prop_assert_eq!(&parallel!(shape), &expected);
        prop_assert_eq!(&parallel!(shape.round_robin()), &expected);
        prop_assert_eq!(&parallel!(shape.hash(|n| Key::of(&(n % 5)))), &expected);
        prop_assert_eq!(&parallel!(shape.route(|&n, workers| [n as usize % workers, 0])), &expected);
    }

    #[test]
    fn relaxed_orders_deliver_every_earlier_item_once(shape in shapes()) {
        let (stop, expected) = sequential(&shape);
        let earlier_sorted = |(stopped, mut rows): Outcome| {
            rows.retain(|&(n, _)| n < shape.stop_at);
            rows.sort();
            (stopped, rows)
        };
        // Each key's order is kept, and so are its windows.
        let by_key = earlier_sorted(parallel!(shape.ordered_by(|n| Key::of(&(n % 3)))));
        prop_assert_eq!(by_key, (stop, expected.clone()));
        let (stopped, any) = earlier_sorted(parallel!(shape.unordered()));
        prop_assert_eq!(stopped, stop);
        prop_assert!(any.iter().map(|row| row.0).eq(expected.iter().map(|row| row.0)));
    }
}
