//! The experiments, made tiny. What they measure is not checked here, only that it is reported.

use crate::support::{Outcome, command, finish, run};
use std::fs;

/// The outcome, and the plot.
fn experiment(args: &str) -> (Outcome, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.csv"), run("generate --quotes 300 --symbols 3", "").out).unwrap();
    let outcome = finish(command(&format!("experiment {args}")).current_dir(&folder));
    (outcome, fs::read_to_string(folder.path().join("plot.svg")).unwrap_or_default())
}

#[test]
fn each_gives_a_table_and_a_plot() {
    for (args, last_row, cells) in [
        ("rate --symbols 2 --duration 1ms", "skewed, window 2000", 5),
        ("latency --symbols 2 --duration 2ms", "otf", 3),
        ("scale --symbols 2 --workers 2 --duration 8ms", "skewed", 3),
    ] {
        let (outcome, plot) = experiment(&format!("{args} -o plot.svg"));
        let row = outcome.out.lines().last().and_then(|row| row.strip_prefix(last_row));
        assert_eq!(row.map(|row| row.split_whitespace().count()), Some(cells), "{outcome:?}");
        assert!(
            plot.starts_with("<svg") && plot.contains("hash") && plot.contains(outcome.out.lines().next().unwrap())
        );
    }
}

#[test]
fn one_worker_meets_a_deadline_of_an_hour_and_none_one_of_nothing() {
    for (deadline, fewest) in [("1h", "1"), ("0s", "none")] {
        let (outcome, _) = experiment(&format!("workers in.csv --window 10 --speed 5,50 --deadline {deadline}"));
        let last: Vec<_> = outcome.out.lines().last().unwrap().split_whitespace().collect();
        assert_eq!(last, ["50x", fewest, fewest, fewest]);
    }
}

#[test]
fn mistakes_are_named() {
    for (args, expected) in [
        ("workers in.csv --speed 5", "no window ever filled"),
        ("workers in.csv --speed 5 -o in.csv", "would overwrite the input"),
        ("rate -o nowhere/plot.svg", "cannot write to nowhere/plot.svg"),
        ("latency --duration 0s", "from 1ms to 1h"),
    ] {
        let (outcome, _) = experiment(args);
        assert!(!outcome.succeeded && outcome.said.contains(expected), "{args}: {outcome:?}");
    }
}
