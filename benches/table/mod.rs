//! The one table that `cargo bench` ends with. The memory benchmark has an allocator of its own, and so a process of its
//! own, so rows gather in a file.

use std::fs::{self, OpenOptions};
use std::io::Write;

const ROWS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/benchmark-rows.md");

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "each benchmark uses some")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

pub fn row(work: &str, measure: &str, value: f64, target: Target) {
    let (target, holds) = match target {
        Target::AtLeast(least) => (format!("≥ {least}"), value >= least),
        Target::AtMost(most) => (format!("≤ {most}"), value <= most),
        Target::None => (String::new(), true),
    };
    let digits = if value.abs() >= 100.0 {
        0
    } else if value.abs() >= 10.0 {
        1
    } else if value.abs() >= 0.1 {
        2
    } else {
        3
    };
    let row = format!(
        "| {work:<34} | {measure:<52} | {value:>6.digits$} | {target:<6} {:<6} |\n",
        if holds { "" } else { "missed" }
    );
    print!("{row}");
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(ROWS)
        .and_then(|mut file| file.write_all(row.as_bytes()))
        .unwrap();
}

/// The rows so far, which are then forgotten.
pub fn take() -> String {
    let rows = fs::read_to_string(ROWS).unwrap_or_default();
    let _ = fs::remove_file(ROWS);
    format!(
        "| {:<34} | {:<52} | {:>6} | {:<13} |\n| --- | --- | ---: | --- |\n{rows}",
        "work", "measure", "value", "target"
    )
}

/// Whether `cargo bench -- FILTER` asks for this group.
pub fn is_selected(group: &str) -> bool {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    std::env::args().any(|arg| arg == "--bench")
        && filter.is_none_or(|filter| filter.split(',').any(|part| group.contains(part)))
}
