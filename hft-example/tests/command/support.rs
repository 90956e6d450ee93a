use std::io::{Seek, Write};
use std::process::{Command, Stdio};

pub const VARIANTS: [&str; 5] = ["sequential", "pipeline", "farm", "hash", "otf"];

#[derive(Debug)]
pub struct Outcome {
    pub succeeded: bool,
    pub out: String,
    pub said: String,
}

pub fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hft-example"));
    command.args(args.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs the command with `input` as its standard input.
pub fn run(args: &str, input: impl AsRef<[u8]>) -> Outcome {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
    finish(command(args).stdin(file))
}

pub fn finish(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { succeeded: output.status.success(), out: text(output.stdout), said: text(output.stderr) }
}

impl Outcome {
    /// The rows of a run that succeeded, by symbol, each symbol's in the order written.
    pub fn rows(&self) -> Vec<Vec<&str>> {
        assert!(self.succeeded, "{}", self.said);
        let mut lines = self.out.lines();
        assert_eq!(lines.next(), Some("symbol,window,time,bid,ask,status"));
        let mut rows: Vec<Vec<&str>> = lines.map(|line| line.split(',').collect()).collect();
        rows.sort_by_key(|row| row[0]);
        rows
    }
}

/// The sequential outcome, once every other variant has given the same rows.
pub fn run_all_variants(args: &str, input: &[u8]) -> Outcome {
    let sequential = run(&format!("run - --variant sequential {args}"), input);
    for variant in &VARIANTS[1..] {
        let outcome = run(&format!("run - --variant {variant} --workers 3 {args}"), input);
        assert!(outcome.rows() == sequential.rows(), "{variant} differs with {args}");
    }
    sequential
}
