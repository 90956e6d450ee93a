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

/// A lap for each number of tokens worth trying.
pub fn settings(work: Work) -> Vec<Lap<'static>> {
    let lap = |tokens: u64| {
        work.self_timed_lap(move |items| {
            let args = [items, work.steps, work.varies.into(), tokens].map(|arg| arg.to_string());
            let output = String::from_utf8(Command::new(PROGRAM).args(args).output().unwrap().stdout).unwrap();
            let (sum, seconds) = output.trim().split_once(' ').unwrap();
            (sum.parse().unwrap(), seconds.parse().unwrap())
        })
    };
    if is_built() { [2, 16, 256].map(lap).into() } else { Vec::new() }
}
