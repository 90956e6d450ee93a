//! `REPARA_SEQUENTIAL`, each time in a process of its own.

use std::process::Command;
use std::{env, thread};

#[repara::pipeline]
fn stages_elsewhere() -> usize {
    let (caller, mut elsewhere) = (thread::current().id(), 0);
    #[stream]
    for n in 0..1 {
        #[kernel]
        let kernel = thread::current().id();
        // With one worker, this route would divide by zero.
        #[farm(3, route(|workers| 1 + n % (workers - 1)))]
        let worker = thread::current().id();
        elsewhere += [kernel, worker, thread::current().id()].iter().filter(|&&id| id != caller).count();
    }
    elsewhere
}

#[test]
fn the_variable_decides() {
    if env::var_os("IS_CHILD").is_some() {
        return eprintln!("{} stages elsewhere", stages_elsewhere());
    }
    for (value, expected) in [
        ("1", "0 stages elsewhere"),
        ("0", "3 stages elsewhere"),
        ("", "3 stages elsewhere"),
        ("no", "REPARA_SEQUENTIAL must be 0 or 1, not \"no\""),
    ] {
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child.arg("--nocapture").envs([("IS_CHILD", "1"), ("REPARA_SEQUENTIAL", value)]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains(expected), "{value:?}: {said}");
    }
}
