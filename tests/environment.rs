//! `REPARA_SEQUENTIAL` and `REPARA_SHUFFLE`, each time in a process of its own.

use std::process::Command;
use std::{env, thread};

#[repara::pipeline]
fn workers_of_a_farm() -> usize {
    let mut workers = 1;
    #[stream]
    for _ in 0..1 {
        #[farm(3, route(|count| (workers = count, 0).1))]
        std::hint::black_box(());
    }
    workers
}

#[repara::pipeline]
fn is_kernel_elsewhere() -> bool {
    let caller = thread::current().id();
    #[stream]
    loop {
        #[kernel]
        return thread::current().id() != caller;
    }
}

/// What a child says, with this variable set.
fn said(test: &str, variable: &str, value: &str) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--nocapture", test]).env_remove("REPARA_SHUFFLE").envs([("IS_CHILD", "1"), (variable, value)]);
    String::from_utf8(child.output().unwrap().stderr).unwrap()
}

#[test]
fn a_sequential_farm_has_no_workers_to_route_to() {
    if env::var_os("IS_CHILD").is_some() {
        return eprintln!("workers: {}", workers_of_a_farm());
    }
    for (value, expected) in [
        ("1", "workers: 1"),
        ("0", "workers: 3"),
        ("", "workers: 3"),
        ("no", "REPARA_SEQUENTIAL must be 0 or 1, not \"no\""),
    ] {
        let said = said("sequential", "REPARA_SEQUENTIAL", value);
        assert!(said.contains(expected), "{value:?}: {said}");
    }
}

#[test]
fn a_shuffle_takes_even_a_short_quick_loop_off_its_caller() {
    if env::var_os("IS_CHILD").is_some() {
        return eprintln!("elsewhere in {} calls", (0..500).filter(|_| is_kernel_elsewhere()).count());
    }
    for (value, expected) in [("7", "elsewhere in 500 calls"), ("x", "REPARA_SHUFFLE must be a whole number")] {
        let said = said("shuffle", "REPARA_SHUFFLE", value);
        assert!(said.contains(expected), "{value:?}: {said}");
    }
}
