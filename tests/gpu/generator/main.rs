//! Writes device functions, all of the form `fn(which: u32, a: u64, b: u64, c: u64, table: &[u64]) -> u64`. A number of another
//! type is made from the low bits.

mod operations;
mod random;

use std::fmt::Write;
use std::{env, fs, path::Path};

/// Random functions in one kernel.
const TOGETHER: u64 = 10;

fn main() {
    println!("cargo::rerun-if-changed=generator");
    println!("cargo::rerun-if-env-changed=REPARA_SEEDS");
    let seeds = env::var("REPARA_SEEDS").unwrap_or("0..60".to_owned());
    let (first, end) = seeds.split_once("..").expect("REPARA_SEEDS is a range, such as 0..60");
    let (mut text, mut tests) = (String::new(), String::new());
    let mut add = |name: String, head: &str, cases: Vec<String>, ty: &str| {
        writeln!(tests, "compared!({name}, {ty:?}, &{cases:?});").unwrap();
        choice(&name, head, &cases)
    };
    for ty in operations::NUMBERS {
        let [a, b, c] = ["a", "b", "c"].map(|bits| operations::from_bits(ty, bits));
        let results = operations::of(ty).into_iter().map(|(form, gives)| operations::to_bits(gives, &form));
        let head = format!("let (x, y, z, n) = ({a}, {b}, {c}, b as u32);");
        text += &add(format!("operations_of_{ty}"), &head, results.collect(), ty);
    }
    for start in (first.parse().unwrap()..end.parse::<u64>().unwrap()).step_by(TOGETHER as usize) {
        text.extend((start..start + TOGETHER).map(random::function));
        let calls = (start..start + TOGETHER).map(|seed| format!("seed_{seed}(a, b, c, table)"));
        text += &add(format!("seeds_from_{start}"), "", calls.collect(), "any");
    }
    for (name, text) in [("functions.rs", text), ("tests.rs", tests)] {
        fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join(name), text).unwrap();
    }
}

/// A function with an arm for each case.
fn choice(name: &str, head: &str, cases: &[String]) -> String {
    let mut text = format!(
        "#[repara::device]\npub fn {name}(which: u32, a: u64, b: u64, c: u64, table: &[u64]) -> u64 {{\n{head}\nmatch which {{\n"
    );
    cases.iter().enumerate().for_each(|(at, case)| writeln!(text, "{at} => {case},").unwrap());
    text + "_ => 0,\n}\n}\n"
}
