//! Writes the programs whose seeds are in `REPARA_SEEDS`, by default `0..200`.

mod chain;
mod program;
mod scope;

use std::{env, fs, path::PathBuf};

fn main() {
    println!("cargo::rerun-if-env-changed=REPARA_SEEDS");
    let seeds = env::var("REPARA_SEEDS").unwrap_or("0..200".to_owned());
    let range = seeds.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    let (mut accepted, mut refused, mut expected) = (String::new(), String::new(), String::new());
    for seed in range.expect("REPARA_SEEDS must be a range, such as 0..200") {
        let program::Written { accepted: function, refused: faulty, is_relaxed } = program::write(seed);
        accepted += &format!(
            "mod seed_{seed} {{\nuse super::*;\n#[repara::pipeline]\nfn annotated{function}\n#[repara_macros::erase]\nfn erased{function}\n\
             #[test]\nfn is_the_same_when_erased() {{ compare(program!(annotated), program!(erased), {is_relaxed}) }}\n}}\n"
        );
        if let Some((function, variables)) = faulty {
            let first_line = refused.lines().count() + 1;
            refused += &format!("#[repara::pipeline]\nfn refused_{seed}{function}\n");
            expected += &format!("({seed}, {first_line}..={}, &{variables:?}),\n", refused.lines().count());
        }
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    for (name, code) in [("programs.rs", accepted), ("refused.rs", refused), ("expected.rs", format!("&[{expected}]"))]
    {
        fs::write(folder.join(name), code).unwrap();
    }
}
