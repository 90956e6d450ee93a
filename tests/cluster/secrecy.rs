//! With a secret, nobody on the way can read, change or replay the traffic.

use crate::cable::{self, Way};
use crate::hosts::{self, Host, SECRET, SILENT, error_of};
use crate::support::watched;
use repara::Options;
use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

const FORGED: &str = "a message was changed or replayed on its way";
/// A greeting and a Noise message.
const HANDSHAKE: usize = 16 + 88;
const ITEMS: usize = 300;

/// One item is longer than a Noise message.
fn line(n: usize) -> String {
    format!("private {n}.").repeat(if n == 200 { 20_000 } else { 1 })
}

#[repara::pipeline]
fn shout(options: Options, seen: &mut Vec<String>) {
    #[stream(with = options)]
    for n in 0..ITEMS {
        let line = line(n);
        #[farm(2, target(cluster))]
        let loud = line.to_uppercase();
        seen.push(loud);
    }
}

fn start() -> Host {
    hosts::start(1, |options| shout(options, &mut Vec::new())).remove(0)
}

fn is_prefix(seen: &[String]) -> bool {
    seen.iter().enumerate().all(|(n, loud)| *loud == line(n).to_uppercase())
}

/// Returns what went out, and what came back.
fn overhear(host: &Host) -> [Vec<u8>; 2] {
    let (heard, mut seen) = (Arc::new(Mutex::new([Vec::new(), Vec::new()])), Vec::new());
    let own = heard.clone();
    let address = cable::to(&host.address, move |way, _, bytes| {
        own.lock().unwrap()[way as usize].extend(&*bytes);
        true
    });
    watched(move || {
        shout(Options::new().cluster([address]), &mut seen);
        assert!(seen.len() == ITEMS && is_prefix(&seen));
    });
    heard.lock().unwrap().clone()
}

#[test]
fn items_and_results_are_in_the_clear_only_without_a_secret() {
    let (has_secret, host) = (hosts::is_worker() || hosts::is_rerun_with(SECRET), start());
    for (heard, word) in overhear(&host).iter().zip([b"private", b"PRIVATE"]) {
        assert_eq!(heard.windows(word.len()).any(|bytes| bytes == word), !has_secret);
    }
}

#[test]
fn a_changed_byte_ends_the_run_after_a_correct_prefix() {
    if !hosts::is_rerun_with(SECRET) {
        return;
    }
    let mut host = start();
    let other_secret = "it does not have the same REPARA_SECRET";
    // In the handshake, in the first length, in the first frame, among small items, and in the long one.
    for at in [40, HANDSHAKE, HANDSHAKE + 25, 4_000, 150_000] {
        for way in [Way::Out, Way::Back] {
            let address = cable::to(&host.address, move |own, position, bytes| {
                let byte = at.checked_sub(position).and_then(|at| bytes.get_mut(at)).filter(|_| own == way);
                byte.into_iter().for_each(|byte| *byte ^= 1);
                true
            });
            let (error, seen) = watched(move || {
                let mut seen = Vec::new();
                (error_of(|| shout(Options::new().cluster([address]), &mut seen)), seen)
            });
            let cause = if at < HANDSHAKE { other_secret } else { FORGED };
            assert!(seen.len() < ITEMS && is_prefix(&seen));
            match way {
                Way::Out => drop(host.says(cause)),
                Way::Back => assert!(error.ends_with(cause), "{at}: {error}"),
            }
        }
    }
}

#[test]
fn a_replayed_run_is_turned_away_and_so_is_a_handshake_with_nothing_after_it() {
    if !hosts::is_rerun_with(SECRET) {
        return;
    }
    let mut host = hosts::start_hasty(1, |options| shout(options, &mut Vec::new())).remove(0);
    let [recorded, _] = overhear(&host);
    for (length, expected) in [(2 * HANDSHAKE, FORGED), (HANDSHAKE, SILENT)] {
        let mut stranger = TcpStream::connect(&host.address).unwrap();
        stranger.write_all(&recorded[..length]).unwrap();
        assert_eq!(host.says(" away: "), expected);
    }
    overhear(&host);
}
