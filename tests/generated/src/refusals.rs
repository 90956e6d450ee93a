//! Has the compiler look at the programs that must be refused.

use std::ops::RangeInclusive;
use std::process::Command;

/// Each one's seed, its lines, and the variables that are at fault.
const EXPECTED: &[(u64, RangeInclusive<usize>, &[&str])] = include!(concat!(env!("OUT_DIR"), "/expected.rs"));

#[test]
fn each_program_that_would_differ_is_refused_by_name() {
    if std::env::var_os("REPARA_SHUFFLE").is_some() {
        return;
    }
    let arguments = ["check", "--package=generated", "--features=refused", "--tests", "--message-format=short"];
    let said = String::from_utf8(Command::new(env!("CARGO")).args(arguments).output().unwrap().stderr).unwrap();
    let errors = Vec::from_iter(said.lines().filter(|line| line.contains(": error")).map(|line| {
        let (number, message) = line.split_once("refused.rs:").and_then(|(_, rest)| rest.split_once(':')).expect(line);
        (number.parse::<usize>().unwrap(), message)
    }));
    assert!(!EXPECTED.is_empty(), "these seeds have nothing to refuse");
    for (seed, lines, variables) in EXPECTED {
        let own = Vec::from_iter(errors.iter().filter(|(line, _)| lines.contains(line)).map(|(_, message)| message));
        let names_one = |message: &&&str| variables.iter().any(|name| message.contains(&format!(": `{name}` ")));
        assert!(
            !own.is_empty() && own.iter().all(names_one),
            "seed {seed} is to be refused for {variables:?}: {own:?}"
        );
    }
}
