//! The program that is checked is this executable, run again for the test `program` alone.

use crate::{outcome, repara};
use std::cell::Cell;
use std::io::Write;
use std::process::{self, Command};
use std::sync::{Mutex, mpsc};
use std::{env, io, thread};

thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });

fn count_call() -> u64 {
    CALLS.replace(CALLS.get() + 1)
}

#[repara::pipeline]
fn sound(lines: &[String]) -> usize {
    let mut length = 0;
    #[stream]
    for line in lines {
        #[farm]
        let own = line.len();
        length += own;
    }
    length
}

/// Returns the line of the loop that does too.
#[repara::pipeline]
fn uses_a_thread_local() -> (Vec<u64>, u32) {
    let mut numbers = Vec::new();
    #[stream]
    for n in 0..10 {
        #[farm]
        let square = n * n;
        numbers.push(square);
    }
    let line = line!() + 1;
    #[stream]
    for _ in 0..300 {
        #[farm(3)]
        let number = count_call();
        numbers.push(number);
    }
    (numbers, line)
}

/// Off the calling thread, it waits for a message that never comes.
#[repara::pipeline]
fn needs_its_caller() {
    let (caller, (_sender, receiver)) = (thread::current().id(), mpsc::channel::<()>());
    let receiver = Mutex::new(receiver);
    let visit = || _ = (thread::current().id() != caller).then(|| receiver.lock().unwrap().recv());
    #[stream]
    for _ in 0..300 {
        #[farm(3)]
        visit();
    }
}

#[test]
fn program() {
    let lines = |text: String| Vec::from_iter(text.lines().map(String::from));
    let Ok(kind) = env::var("PROGRAM") else { return assert_eq!(sound(&lines("a\nbc".into())), 3) };
    let mut out = io::stdout();
    writeln!(out, "{}", sound(&lines(io::read_to_string(io::stdin()).unwrap()))).unwrap();
    match &*kind {
        "prints" => uses_a_thread_local().0.iter().for_each(|number| writeln!(out, "call {number}").unwrap()),
        "fails" => process::exit(if uses_a_thread_local().0.into_iter().skip(10).eq(0..300) { 0 } else { 7 }),
        "hangs" => needs_its_caller(),
        "varies" => writeln!(out, "{}", process::id()).unwrap(),
        _ => {}
    }
    // The harness would go on to print how long it took.
    process::exit(0);
}

fn check(kind: &str, options: &[&str]) -> Command {
    let mut command = repara();
    command.arg("check").args(options).arg("--").arg(env::current_exe().unwrap());
    command.args(["--exact", "check::program", "--nocapture"]).env("PROGRAM", kind);
    command
}

#[track_caller]
fn expect(command: &mut Command, status: i32, parts: &[&str]) {
    let (found, printed, said) = outcome(command);
    let told = if status == 2 { &said } else { &printed };
    assert!(found == status && parts.iter().all(|part| told.contains(part)), "{found}: {printed}{said}");
}

#[test]
fn a_sound_program_agrees() {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, "a line\n".repeat(500)).unwrap();
    let options = ["--runs", "3", "--stdin", input.path().to_str().unwrap()];
    expect(&mut check("sound", &options), 0, &["and 3 shuffled ones agree", "`sound` at "]);
}

#[test]
fn a_difference_is_shown_with_its_seed_and_its_loop() {
    let cause = format!("the loop `uses_a_thread_local` at {}:{}.", file!(), uses_a_thread_local().1);
    let output = ["With seed ", "standard output differs at line ", "sequential: call ", &cause];
    expect(&mut check("prints", &[]), 1, &output);
    expect(&mut check("fails", &[]), 1, &["the exit status differs", ": 7", &cause]);
}

#[test]
fn a_hang_is_ended_and_told() {
    expect(&mut check("hangs", &[]), 1, &["the program hangs", "the loop `needs_its_caller`"]);
}

#[test]
fn no_loop_is_blamed_for_a_program_that_varies_anyway() {
    expect(&mut check("varies", &[]), 1, &["Two sequential runs differ"]);
}

#[test]
fn bad_use_is_told_apart() {
    expect(&mut check("sound", &["--runs", "0"]), 2, &["--runs"]);
    expect(&mut check("sound", &["--stdin", "no such file"]), 2, &["cannot read \"no such file\""]);
    expect(repara().args(["check", "--", "./no such program"]), 2, &["cannot run \"./no such program\""]);
    expect(repara().arg("check"), 2, &["<COMMAND>"]);
}
