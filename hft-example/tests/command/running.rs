//! A command that a test talks to while it runs.

use crate::support::{Folder, Outcome};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

/// It is killed if the test fails.
pub struct Running {
    child: Child,
    out: Receiver<String>,
    said: Receiver<String>,
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || BufReader::new(stream).lines().try_for_each(|line| sender.send(line.unwrap())));
    lines
}

fn next_of(lines: &Receiver<String>) -> Option<String> {
    lines
        .recv_timeout(PATIENCE)
        .inspect_err(|error| assert_ne!(*error, RecvTimeoutError::Timeout, "the command hangs"))
        .ok()
}

/// For what shows only in a file.
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "it never came about");
        thread::sleep(Duration::from_millis(10));
    }
}

impl Running {
    pub fn start(folder: &Folder, args: &str) -> Self {
        Self::of(folder.command(args))
    }

    /// As under `nohup`, or in the background of a script.
    pub fn ignoring(signals: &str, folder: &Folder, args: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("trap '' {signals}; exec \"$0\" {args}"), env!("CARGO_BIN_EXE_hft-example")]);
        shell.current_dir(folder.path("")).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::of(shell)
    }

    fn of(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        Self { out: lines_of(child.stdout.take().unwrap()), said: lines_of(child.stderr.take().unwrap()), child }
    }

    /// With its `tcp://` address.
    pub fn feed(folder: &Folder, args: &str) -> (Self, String) {
        let feed = Self::start(folder, &format!("feed --listen 0 {args}"));
        let address = next_of(&feed.said).unwrap().replace("listening on ", "tcp://");
        assert!(address.starts_with("tcp://127.0.0.1:"), "{address}");
        (feed, address)
    }

    /// With its address.
    pub fn worker(folder: &Folder) -> (Self, String) {
        let worker = Self::start(folder, "worker --listen 0");
        let address = next_of(&worker.said).unwrap().replace("repara: listening on ", "");
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        (worker, address)
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn close_input(&mut self) {
        self.child.stdin.take();
    }

    pub fn next_line(&self) -> String {
        next_of(&self.out).expect("the output has ended")
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.child.id())).status().unwrap().success()
        );
    }

    /// Ctrl-C, or SIGTERM if the tests were started with Ctrl-C ignored, which the command inherits.
    pub fn interrupt(&self) {
        let survives = Command::new("sh").args(["-c", "kill -INT $$"]).status().unwrap().success();
        self.signal(if survives { "TERM" } else { "INT" });
    }

    /// Waits for its end, with its input still open.
    pub fn finish(mut self) -> Outcome {
        let [out, said] =
            [&self.out, &self.said].map(|lines| std::iter::from_fn(|| Some(next_of(lines)? + "\n")).collect());
        let status = self.child.wait().unwrap();
        Outcome { succeeded: status.success(), code: status.code(), out, said }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
