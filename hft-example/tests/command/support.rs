use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub const VARIANTS: [&str; 5] = ["sequential", "pipeline", "farm", "hash", "otf"];

#[derive(Debug)]
pub struct Outcome {
    pub succeeded: bool,
    pub code: Option<i32>,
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
    Outcome {
        succeeded: output.status.success(),
        code: output.status.code(),
        out: text(output.stdout),
        said: text(output.stderr),
    }
}

/// A place for a test's files, in which commands run.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = command(args);
        command.current_dir(&self.0);
        command
    }

    pub fn run(&self, args: &str) -> Outcome {
        finish(&mut self.command(args))
    }

    /// Each row of the answer from `results.db`, with `|` between its values.
    pub fn query(&self, query: &str) -> Vec<String> {
        use rusqlite::types::Value;
        let text = |value| match value {
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(text) => text,
            _ => String::new(),
        };
        let database = rusqlite::Connection::open(self.path("results.db")).unwrap();
        let mut query = database.prepare(query).unwrap();
        let columns = query.column_count();
        let rows = query.query_map([], |row| {
            Ok((0..columns).map(|column| text(row.get_unwrap(column))).collect::<Vec<_>>().join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }
}

impl Outcome {
    #[track_caller]
    pub fn fails_with(&self, message: &str) {
        assert!(
            self.code == Some(1) && self.said.contains(message),
            "expected {message:?}, but {:?}: {}",
            self.code,
            self.said
        );
    }

    /// The rows of a run that succeeded, by symbol, each symbol's in the order written.
    pub fn rows(&self) -> Vec<Vec<&str>> {
        assert!(self.succeeded, "{}", self.said);
        let mut lines = self.out.lines();
        assert_eq!(lines.next(), Some("symbol,window,time,bid,ask,status,vwap,signal,last_bid,last_ask,target_time"));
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
