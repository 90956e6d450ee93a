//! What a device function may be written with. Each runs wholly on the device, and gives what it gives on the CPU.

use crate::{on_a_device, report_of};
use repara::profile::Profile;
use repara::{Options, device};

/// The arguments are of `n`, which counts to 200.
macro_rules! same_on_a_device {
    ($test:ident: |$n:ident| $($function:ident)::+($($argument:tt)*)) => {
        #[test]
        fn $test() {
            #[repara::pipeline]
            fn run(options: Options) -> Vec<String> {
                let mut results = Vec::new();
                #[stream(with = options)]
                for $n in 0..200u32 {
                    #[farm(target(gpu))]
                    let result = $($function)::+($($argument)*);
                    results.push(format!("{result:?}"));
                }
                results
            }
            on_a_device(|| {
                let (profile, plain) = (Profile::new(), |$n: u32| format!("{:?}", $($function)::+($($argument)*)));
                assert_eq!(run(Options::new().profile(&profile)), Vec::from_iter((0..200).map(plain)));
                assert_eq!(report_of(&profile).items, 200, "{}", report_of(&profile));
            });
        }
    };
}

type Mixed = (u8, [f32; 3], (bool, f64, ()), [u16; 0], i16);

#[device]
fn reshaped(&(byte, [x, y, z], (flag, wide, ()), _, short): &Mixed, all: &[Mixed]) -> [Mixed; 2] {
    let mut other = all[byte as usize % all.len()];
    other.1[2] += x * y - z;
    (other.0, other.2.0, _) = (byte / 2, !flag, 0);
    [other, (byte, [z, y, x], (flag, wide * 0.1, ()), other.3, -short)]
}

fn mixed(n: u32) -> Mixed {
    (n as u8, [0.1, n as f32, 1e-41], (n > 7, n.into(), ()), [], n as i16)
}

same_on_a_device!(tuples_and_arrays_keep_their_layout: |n| reshaped(&mixed(n), &[mixed(1), mixed(n / 2), mixed(9)]));

mod checksums {
    pub const POLYNOMIALS: [u32; 2] = [0xEDB8_8320, 0x82F6_3B78];
    pub static WEIGHTS: &[(i8, f64)] = &[(-128, f64::NEG_INFINITY), (5, -0.0), (1, 5e-324)];

    #[repara::device]
    pub fn crc(bytes: &[u8], which: usize) -> u32 {
        const START: u32 = !0;
        let mut crc = START;
        for byte in bytes {
            crc ^= u32::from(*byte);
            for _ in 0..8 {
                crc = crc >> 1 ^ if crc & 1 == 1 { POLYNOMIALS[which] } else { 0 };
            }
        }
        !crc
    }
}

use checksums::crc as checksum;

#[device]
fn of_parts(text: &[u8]) -> (u32, u32, u32, (i8, f64)) {
    let middle = text.len() / 2;
    let known = checksum(b"123456789", 0) ^ checksums::crc(&[text.is_empty() as u8; 4], 1);
    (checksum(&text[..middle], 0), checksum(&text[middle..], 1), known, checksums::WEIGHTS[middle % 3])
}

same_on_a_device!(items_have_slices_and_functions_have_paths: |n| of_parts("añb".repeat(n as usize % 9).as_bytes()));

#[device]
#[allow(clippy::needless_late_init, clippy::unnecessary_cast, reason = "these forms are under test")]
fn inferred(n: u32) -> (f64, u64, u8, f32, i64) {
    let (count, mut narrow, tenth) = (2_000_000_000, !0, 0.1);
    narrow >>= n % 8;
    let late;
    if n > 3 {
        late = -9_223_372_036_854_775_808;
    } else {
        late = -1;
    }
    ((!count >> 1) as f64 + 0.1, 3_000_000_000 as u64 + !0 as u8 as u64, narrow, tenth * 3.0, late)
}

same_on_a_device!(literals_have_the_types_that_rustc_infers: |n| inferred(n));

const LIMIT: u32 = 150;

#[device]
fn jumps(mut n: u32) -> i32 {
    let kind = 'found: {
        match (n % 3, n.is_multiple_of(5), n) {
            (0, true, _) => break 'found 15,
            (_, _, LIMIT | 151) => return -1,
            (1 | 2, false, small @ ..10) => small as i32,
            (_, _, 190..) => {
                return -2;
            }
            _ => 0,
        }
    };
    let steps = loop {
        n = (n + {
            n = 1;
            n
        }) / 3;
        if n < 3 {
            break n as i32;
        }
    };
    let kind = kind * 10;
    kind + steps
}

same_on_a_device!(jumps_patterns_and_the_order_of_operands: |n| jumps(n));

macro_rules! shadowing {
    ($name:ident) => {
        #[device]
        fn hygienic($name: u32) -> u32 {
            let n = 1000;
            $name + n
        }
    };
}

shadowing!(n);

same_on_a_device!(names_from_a_macro_are_told_apart: |n| hygienic(n));

#[device]
fn shape(values: &[u32]) -> u32 {
    match values {
        [] => 1,
        [0] => 2,
        [_] => 3,
        [a, b @ 1..=30] => a + b,
        [_, _, _, 7] => 4,
        _ => 5,
    }
}

#[device]
#[allow(non_snake_case, reason = "it is no constant")]
fn shapes(values: &[u32]) -> [u32; 3] {
    let N = values.len() as u32;
    [shape(values), shape(&[N, 10, 100]), shape(&[N])]
}

same_on_a_device!(a_slice_pattern_tests_the_length: |n| shapes(&Vec::from_iter(n / 6..n / 6 + n % 6)));

#[device]
#[allow(clippy::into_iter_on_ref, reason = "this form is under test")]
fn through_references(wide: &&f64, n: &u32, pair: &[u32; 2], bytes: &&[u8]) -> (f64, u32, usize) {
    let mut sum = *n.min(&pair[1]) + n.pow(2) + u32::pow(*n, 2);
    for (left, right) in pair.iter().zip(bytes.iter().copied()).zip(pair.into_iter().rev()) {
        sum += left.0.abs_diff(*right) + left.1 as u32;
    }
    (wide.abs().min(wide.sqrt()), sum, pair.len() + bytes.len() + bytes[1..].len())
}

same_on_a_device!(standard_methods_are_found_through_references: |n| through_references(&&0.3, &n, &[n, 9], &&[1, 2][..]));

type Real = f64;
static LARGE: [u32; 12_000] = [3; 12_000];

#[device]
fn last_but(values: &[u32], skipped: usize) -> u32 {
    values[values.len() - 1 - skipped]
}

#[device]
fn swapped(mut pair: [u32; 2], other: &[u32; 2]) -> [u32; 2] {
    pair[0] = other[1];
    pair[1] = other[0];
    pair
}

#[device]
#[allow(clippy::borrow_deref_ref, reason = "this form is under test")]
fn tables(n: u32, table: &[[u32; 4000]; 3], mut rest: &[u32]) -> (Real, [u32; 2], u32) {
    let mut pair = [n, last_but(&LARGE, 1) + last_but(&table[n as usize % 3], 0)];
    pair = swapped(pair, &pair);
    let later = &rest[{
        rest = &rest[2..];
        1
    }..];
    let mut chosen = &[1, 2];
    let first = last_but(&*chosen, {
        chosen = &[3, 4];
        0
    });
    (Real::sqrt(Real::from(n)), pair, later[0] + rest[0] + first * chosen[0])
}

same_on_a_device!(arrays_are_passed_without_a_copy: |n| tables(n, &[[1; 4000], [n; 4000], [5; 4000]], &[0, 10, 20, n]));

#[device]
fn of_bytes(n: i64) -> ([u8; 8], [u8; 4], i16, u32, f64, i8) {
    let ([a, b, c, d, _, _, _, e], float) = (n.to_le_bytes(), (n as f32).to_be_bytes());
    let wide = f64::from_le_bytes((n as f64 / 7.0).to_le_bytes());
    (n.to_be_bytes(), float, i16::from_be_bytes([e, a]), u32::from_le_bytes([a, b, c, d]), wide, i8::from_be_bytes([b]))
}

same_on_a_device!(numbers_and_their_bytes: |n| of_bytes(i64::from(n).wrapping_mul(0x1E37_79B9_7F4A_7C15)));
