//! The programs in `examples/`, beside the same steps on each peer.
#![allow(dead_code, reason = "the examples' `main`s")]

#[path = "../../examples/csv_hashes.rs"]
mod csv_hashes;
#[path = "../../examples/gzip.rs"]
mod gzip;
#[path = "../../examples/json_lines.rs"]
mod json_lines;

use crate::peers::{self, Peer};
use crate::race::{Lap, Race, timed};
use crate::table::{Target, row};
use criterion::Criterion;
use std::io::BufRead;

/// Numbers that look random, and are the same in every run.
pub fn scrambled(count: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..count).map(|n| (n, (n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 24))
}

fn log(lines: u64) -> String {
    let line = |(n, random): (u64, u64)| {
        let (path, status, bytes) =
            (random % 200, [200, 200, 200, 304, 404, 500][(random >> 8) as usize % 6], random % 90_000);
        let request = serde_json::json!({
            "time": 1_767_623_400_000 + n * 7, "path": format!("/api/items/{path}"), "status": status, "bytes": bytes,
            "client": {"id": format!("{random:x}"), "agent": "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0", "flags": [1, 4, n % 9]},
            "timings": {"queue": 0.125, "database": bytes as f64 / 977.0, "render": path as f64 / 7.0},
        });
        format!("{request}\n")
    };
    scrambled(lines).map(line).collect()
}

pub fn compare<R: PartialEq>(
    criterion: &mut Criterion,
    name: &str,
    sequential: impl Fn() -> R,
    annotated: impl Fn() -> R,
    on_peer: impl Fn(Peer) -> R,
) {
    let (expected, on_peer) = (&sequential(), &on_peer);
    let checked = |run: &dyn Fn() -> R| {
        let (result, seconds) = timed(run);
        assert!(result == *expected, "{name} differs from its sequential result");
        seconds
    };
    let mut race = Race::new(name);
    race.enter("sequential", || checked(&sequential));
    race.enter("repara", || checked(&annotated));
    for (peer, settings) in peers::settings() {
        race.enter_best(peer, settings.into_iter().map(|peer| Box::new(move || checked(&|| on_peer(peer))) as Lap));
    }
    let results = race.run(criterion);
    row(name, "over sequential", results.speed("repara", "sequential"), Target::None);
    let (peer, speed) = results.over_best_peer("repara");
    row(name, &format!("over the best peer ({peer})"), speed, Target::AtLeast(1.0));
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut output = Vec::new();
    write(&mut output);
    output
}

pub fn gzip(criterion: &mut Criterion) {
    let input = log(50_000).into_bytes();
    let blocks = || {
        let mut rest = &input[..];
        std::iter::from_fn(move || gzip::read_block(&mut rest).ok().filter(|block| !block.is_empty()))
    };
    let work = |block: Vec<u8>| gzip::member(&block).unwrap();
    compare(
        criterion,
        "gzip in blocks",
        || blocks().flat_map(work).collect(),
        || written(|output| gzip::compress(&input[..], output).unwrap()),
        |peer| written(|output| peer.run(blocks(), work, |member| output.extend(member))),
    );
}

pub fn json_lines(criterion: &mut Criterion) {
    let input = log(300_000);
    let add =
        |totals: &mut _, request: Option<_>| request.into_iter().for_each(|request| json_lines::add(totals, request));
    let sequential = || {
        let (mut totals, mut line, mut rest) = (json_lines::Totals::new(), String::new(), input.as_bytes());
        while rest.read_line(&mut line).unwrap() > 0 {
            add(&mut totals, json_lines::failed(&line).unwrap());
            line.clear();
        }
        totals
    };
    compare(
        criterion,
        "JSON Lines",
        sequential,
        || json_lines::totals(input.as_bytes()).unwrap(),
        |peer| {
            let mut totals = json_lines::Totals::new();
            peer.run(
                input.as_bytes().lines(),
                |line| json_lines::failed(&line.unwrap()).unwrap(),
                |request| add(&mut totals, request),
            );
            totals
        },
    );
}

pub fn csv_hashes(criterion: &mut Criterion) {
    let line = |(n, random): (u64, u64)| {
        format!(
            "{n},customer {},\"{} High Street, Town\",{random:x},{}.{:02}\n",
            random % 5000,
            n % 300,
            random % 999,
            n % 100
        )
    };
    let input: String = scrambled(400_000).map(line).collect();
    let sequential = |output: &mut Vec<u8>| {
        let (mut rows, mut row) = (csv_hashes::reader(input.as_bytes()), csv::ByteRecord::new());
        while rows.read_byte_record(&mut row).unwrap() {
            output.extend(csv_hashes::digest(&row));
        }
    };
    compare(
        criterion,
        "CSV hashing",
        || written(sequential),
        || written(|output| csv_hashes::hash_rows(input.as_bytes(), output).unwrap()),
        |peer| {
            let rows = csv_hashes::reader(input.as_bytes()).into_byte_records();
            written(|output| peer.run(rows, |row| csv_hashes::digest(&row.unwrap()), |line| output.extend(line)))
        },
    );
}
