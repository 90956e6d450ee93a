//! Writes the programs whose seeds are in `REPARA_SEEDS`, by default `0..200`.

mod program;
mod scope;

use std::{env, fs, path::Path};

fn main() {
    println!("cargo::rerun-if-env-changed=REPARA_SEEDS");
    let seeds = env::var("REPARA_SEEDS").unwrap_or("0..200".to_owned());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    let tests = range.expect("REPARA_SEEDS must be a range, such as 0..200").map(|seed| {
        let (function, is_relaxed) = program::write(seed);
        format!(
            "mod seed_{seed} {{\nuse super::*;\n#[repara::pipeline]\nfn annotated{function}\n#[repara_macros::erase]\nfn erased{function}\n\
             #[test]\nfn is_the_same_when_erased() {{ compare(annotated, erased, {is_relaxed}) }}\n}}\n"
        )
    });
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("programs.rs"), tests.collect::<String>()).unwrap();
}
