//! oneTBB's `parallel_pipeline`, in a program of its own, where a C++ compiler and the library are installed.

use crate::race::Lap;
use crate::work::Work;
use std::process::Command;
use std::sync::OnceLock;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/tbb.cpp");
const PROGRAM: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/tbb");

fn is_built() -> bool {
    static BUILT: OnceLock<bool> = OnceLock::new();
    *BUILT.get_or_init(|| {
        let compiler = Command::new("c++").args(["-O3", "-std=c++17", SOURCE, "-ltbb", "-o", PROGRAM]).output();
        let is_built = compiler.is_ok_and(|output| output.status.success());
        if !is_built {
            println!("oneTBB is left out: it needs a C++ compiler and Debian's libtbb-dev");
        }
        is_built
    })
}

const TOKENS: [u64; 3] = [2, 16, 256];

/// The checksum, the seconds, and the kilobytes by which its peak memory has risen.
fn run(work: Work, items: u64, tokens: u64) -> (u64, f64, f64) {
    let args = [items, work.steps, work.varies.into(), tokens].map(|arg| arg.to_string());
    let output = String::from_utf8(Command::new(PROGRAM).args(args).output().unwrap().stdout).unwrap();
    let [sum, seconds, kilobytes] = Vec::from_iter(output.split_whitespace())[..] else { panic!("it said {output}") };
    (sum.parse().unwrap(), seconds.parse().unwrap(), kilobytes.parse().unwrap())
}

/// A lap for each number of tokens worth trying.
pub fn settings(work: Work) -> Vec<Lap<'static>> {
    let lap = |tokens: u64| {
        work.self_timed_lap(move |items| {
            let (sum, seconds, _) = run(work, items, tokens);
            (sum, seconds)
        })
    };
    if is_built() { TOKENS.map(lap).into() } else { Vec::new() }
}

/// At its largest setting. It has an allocator of its own, so its heap can't be counted as the others' is.
pub fn memory(work: Work, items: u64) -> Option<f64> {
    is_built().then(|| run(work, items, TOKENS[2]).2)
}
