//! `repara check` and `repara suggest`, on real programs.

#![cfg(feature = "command")]

mod check;
#[cfg(unix)]
mod files;
mod suggest;

use std::process::Command;

fn repara() -> Command {
    Command::new(env!("CARGO_BIN_EXE_repara"))
}

/// The exit status, standard output and standard error.
fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [printed, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), printed, said)
}
