use repara::Options;
use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::{env, thread};

/// Runs `fn run` on two hosts, on local threads and erased, and compares the three on each list of arguments.
macro_rules! same_on_a_cluster {
    ($test:ident $(($($argument:expr),*))+ : $($function:tt)*) => {
        #[test]
        fn $test() {
            let annotated = |options: repara::Options| {
                #[repara::pipeline]
                $($function)*
                [$(format!("{:?}", run(&options, $($argument),*))),+]
            };
            let erased = |options: repara::Options| {
                #[allow(unused_variables, unused_assignments, dead_code, reason = "some are there only for an attribute")]
                #[repara_macros::erase]
                $($function)*
                [$(format!("{:?}", run(&options, $($argument),*))),+]
            };
            let (hosts, expected) = ($crate::hosts::start(2, annotated), erased(repara::Options::new()));
            for options in [$crate::hosts::of(&hosts), $crate::hosts::of(&hosts).capacity(1), repara::Options::new()] {
                assert_eq!($crate::support::watched(move || annotated(options)), expected);
            }
        }
    };
}

/// The time limit of a test that must wait for it, and what is said when it has passed.
pub const HASTE: (&str, &str) = ("REPARA_TIMEOUT", "0.75");
pub const SILENT: &str = "it has been silent for 750ms";
pub const SECRET: (&str, &str) = ("REPARA_SECRET", "sixteen bytes or more");

pub struct Host {
    pub address: String,
    pub process: Child,
    log: Lines<BufReader<ChildStderr>>,
}

pub fn is_worker() -> bool {
    env::var_os("REPARA_LISTEN").is_some()
}

/// The current test, to be run by `program`.
pub fn this_test(program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"])
        .stdout(Stdio::null());
    command
}

pub fn worker() -> Command {
    let mut command = this_test(&env::current_exe().unwrap());
    command.env("REPARA_LISTEN", "127.0.0.1:0");
    command
}

/// In a worker, this goes into the loop and stays there.
pub fn start<R>(count: usize, reach_loop: impl FnOnce(Options) -> R) -> Vec<Host> {
    if is_worker() {
        reach_loop(Options::new());
        panic!("a worker got past its loop");
    }
    (0..count).map(|_| Host::of(&mut worker())).collect()
}

/// A link has the lower of its two ends' time limits.
pub fn start_hasty<R>(count: usize, reach_loop: impl FnOnce(Options) -> R) -> Vec<Host> {
    start(0, reach_loop);
    (0..count).map(|_| Host::of(worker().envs([HASTE]))).collect()
}

/// Runs the current test again with this variable set, and returns whether this is that run.
pub fn is_rerun_with((name, value): (&str, &str)) -> bool {
    let is_rerun = env::var_os(name).is_some();
    assert!(is_rerun || this_test(&env::current_exe().unwrap()).env(name, value).status().unwrap().success());
    is_rerun
}

pub fn of(hosts: &[Host]) -> Options {
    Options::new().cluster(hosts.iter().map(|host| &host.address))
}

impl Host {
    pub fn of(command: &mut Command) -> Self {
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut host = Self { address: String::new(), process, log };
        host.address = host.says("listening on ");
        host
    }

    /// Waits for a line with `words` in it, and returns the rest of it.
    pub fn says(&mut self, words: &str) -> String {
        let mut lines = self.log.by_ref().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(words)?.1.to_owned()));
        rest.unwrap_or_else(|| panic!("the worker ended without saying {words:?}"))
    }
}

pub fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn error_of<R>(run: impl FnOnce() -> R) -> String {
    repara::Error::catch(run).err().expect("the loop fails").to_string()
}
