//! Runs the test binary that includes this twice more, with every loop forced onto threads.

use std::{env, process::Command};

#[test]
fn the_other_tests_pass_under_a_shuffle_too() {
    for seed in ["1", "2"] {
        let mut again = Command::new(env::current_exe().unwrap());
        let output = again.args(["--skip", "under_a_shuffle_too"]).env("REPARA_SHUFFLE", seed).output().unwrap();
        assert!(output.status.success(), "with seed {seed}: {}", String::from_utf8_lossy(&output.stdout));
    }
}
