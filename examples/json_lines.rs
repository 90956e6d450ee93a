//! Totals the bytes of failed requests for each path, in a JSON Lines log on standard input.
//!
//! `echo '{"path": "/a", "status": 500, "bytes": 12}' | cargo run --release --example json_lines`

use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::io::{self, BufRead};

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    path: String,
    status: u16,
    bytes: u32,
}

pub(crate) type Totals = BTreeMap<String, u64>;

pub(crate) fn failed(line: &str) -> serde_json::Result<Option<Request>> {
    // Some editors start a file with a byte-order mark.
    match line.trim_start_matches('\u{feff}').trim() {
        "" => Ok(None),
        line => serde_json::from_str(line).map(|request: Request| (request.status >= 400).then_some(request)),
    }
}

pub(crate) fn add(totals: &mut Totals, request: Request) {
    *totals.entry(request.path).or_default() += u64::from(request.bytes);
}

#[repara::pipeline]
pub(crate) fn totals(mut log: impl BufRead) -> Result<Totals> {
    let (mut totals, mut line) = (Totals::new(), String::new());
    #[stream(line)]
    for number in 1u64.. {
        line.clear();
        if log.read_line(&mut line).with_context(|| format!("line {number}"))? == 0 {
            break;
        }
        #[farm]
        let Some(request) = failed(&line).with_context(|| format!("line {number}"))? else { continue };
        add(&mut totals, request);
    }
    Ok(totals)
}

fn main() -> Result<()> {
    Ok(serde_json::to_writer_pretty(io::stdout(), &totals(io::stdin().lock())?)?)
}
