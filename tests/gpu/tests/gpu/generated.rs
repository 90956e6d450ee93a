//! Every operation of every type, and random functions, on edge values. `REPARA_SEEDS=60..600 cargo test -p gpu` runs others.

use crate::{on_a_device, report_of};
use fastrand::Rng;
use repara::Options;
use repara::profile::Profile;
use std::panic::{self, AssertUnwindSafe};

type Item = (u32, u64, u64, u64);

/// Their bits.
fn edges(ty: &str) -> Vec<u64> {
    let doubles =
        [0.0, 0.5, 0.499_999_999_999_999_94, 0.1, 1.0, 2.5, 3.0, 127.9, 255.5, 65_536.0, 2_147_483_648.0, 1e15 + 0.5];
    let doubles =
        doubles.into_iter().chain([2f64.powi(63), 2f64.powi(64), 1e-40, 3e38, 5e-324, 1e-308, 1e300, f64::MAX]);
    let floats = doubles.chain([f64::INFINITY, f64::NAN]).flat_map(|number| [number, -number]);
    let powers = [7, 8, 15, 16, 31, 32, 63].into_iter().flat_map(|bits| [(1 << bits) - 1, 1 << bits]);
    let integers =
        powers.chain([0, 1, 2, 3, 7, 8, 31, 63, 64, (1 << 24) + 1, (1 << 53) + 1, (1 << 62) + (1 << 38) + 1]);
    match ty {
        "f32" => floats.map(|number| (number as f32).to_bits().into()).chain([0x7f80_0001, 0x3eff_ffff, 1]).collect(),
        "f64" => floats.map(f64::to_bits).chain([0x7ff0_0000_0000_0001]).collect(),
        "any" => ["f32", "f64", "u64"].into_iter().flat_map(edges).collect(),
        _ => integers.flat_map(|number: u64| [number, number.wrapping_neg()]).collect(),
    }
}

fn compare(
    (ty, cases): (&str, &[&str]),
    plain: fn(u32, u64, u64, u64, &[u64]) -> u64,
    annotated: fn(&[Item], &[u64], &Options) -> Vec<u64>,
) {
    let (mut rng, edges, profile) = (Rng::with_seed(1), edges(ty), Profile::new());
    let table = Vec::from_iter((0..15).map(|_| edges[rng.usize(..edges.len())]));
    let (mut passing, mut expected, mut failing) = (Vec::new(), Vec::new(), Vec::new());
    annotated(&[], &table, &Options::new());
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    for which in 0..cases.len() as u32 {
        let mut value = || if rng.u8(..6) == 0 { rng.u64(..) } else { edges[rng.usize(..edges.len())] };
        let before = failing.len();
        for item @ (_, a, b, c) in (0..1000).map(|_| (which, value(), value(), value())) {
            match panic::catch_unwind(|| plain(which, a, b, c, &table)) {
                Ok(result) => drop((passing.push(item), expected.push(result))),
                Err(_) if failing.len() < before + 20 => failing.push(item),
                Err(_) => {}
            }
        }
    }
    let missed = failing
        .iter()
        .find(|&&item| panic::catch_unwind(AssertUnwindSafe(|| annotated(&[item], &table, &Options::new()))).is_ok());
    panic::set_hook(hook);
    assert_eq!(missed.map(|item| (cases[item.0 as usize], item)), None, "only the CPU panics");
    let results = annotated(&passing, &table, &Options::new().profile(&profile));
    let wrong = passing.iter().zip(results.iter().zip(&expected)).filter(|(_, (result, expected))| result != expected);
    let wrong = Vec::from_iter(wrong.map(|(item, both)| (cases[item.0 as usize], item, both)).take(10));
    assert!(wrong.is_empty() && results.len() == expected.len(), "{wrong:#x?}");
    // Only a NaN, a zero's sign and a quotient that wraps leave an item that passes to the CPU.
    let (report, share) = (report_of(&profile), if ty.starts_with(['u', 'i']) { 0.999 } else { 0.7 });
    assert!(report.items as f64 >= share * passing.len() as f64, "{report}");
}

macro_rules! compared {
    ($test:ident, $ty:literal, $cases:expr) => {
        #[test]
        fn $test() {
            #[repara::pipeline]
            fn annotated(items: &[Item], table: &[u64], options: &Options) -> Vec<u64> {
                let mut results = Vec::new();
                #[stream(with = options)]
                for &(which, a, b, c) in items {
                    #[farm(target(gpu))]
                    results.push(functions::$test(which, a, b, c, table));
                }
                results
            }
            on_a_device(|| compare(($ty, $cases), functions::$test, annotated));
        }
    };
}

#[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all, reason = "they are random")]
mod functions {
    include!(concat!(env!("OUT_DIR"), "/functions.rs"));
}

include!(concat!(env!("OUT_DIR"), "/tests.rs"));
