//! Items in flight are bounded, and none waits for a later one.

use crate::hosts;
use crate::support::{Gate, watched};
use repara::Options;
use std::io::Read;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

/// A gate for a kernel in another process: it waits until the listener hangs up.
fn wait_at(gate: SocketAddr) {
    let _ = TcpStream::connect(gate).unwrap().read(&mut [0]);
}

fn gate() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

#[test]
fn an_endless_source_runs_ahead_of_a_stalled_item_by_no_more_than_the_bound() {
    const SPAN: usize = 4 * (5 + 1);
    #[repara::pipeline]
    fn run(options: Options, stall: SocketAddr, made: &Gate) -> Vec<usize> {
        let mut seen = Vec::new();
        #[stream(ahead(made), with = options)]
        for n in 0.. {
            made.pass();
            #[farm(4, round_robin, target(cluster))]
            if n == 0 {
                wait_at(stall);
            }
            // The farm's span, and one item in the source's hands.
            assert!(made.passes() <= n + SPAN + 1);
            if n == 1000 {
                break;
            }
            seen.push(n);
        }
        seen
    }
    let ((listener, stall), made) = (gate(), Gate::default());
    let hosts = hosts::start(2, |options| run(options, stall, &made));
    let options = hosts::of(&hosts).capacity(5);
    let seen = watched(move || {
        thread::scope(|scope| {
            scope.spawn(|| {
                made.wait_for(SPAN);
                listener.accept().unwrap();
            });
            run(options, stall, &made)
        })
    });
    assert_eq!(seen, Vec::from_iter(0..1000));
}

#[test]
fn hosts_that_take_nothing_are_sent_no_more_than_their_windows() {
    #[repara::pipeline]
    fn run(options: Options, stall: SocketAddr, made: &Gate, done: &AtomicUsize) {
        #[stream(ahead(done), with = options)]
        for n in 0..2000 {
            made.pass();
            // Two workers hold three each, the collector's queues two each, and two threads one each.
            assert!(n <= done.load(SeqCst) + 6 + 4 + 2);
            #[farm(2, unordered, round_robin, target(cluster))]
            if n < 2 {
                wait_at(stall);
            }
            done.fetch_add(1, SeqCst);
        }
    }
    let ((listener, stall), made, done) = (gate(), Gate::default(), AtomicUsize::new(0));
    let hosts = hosts::start(2, |options| run(options, stall, &made, &done));
    let options = hosts::of(&hosts).capacity(2);
    watched(move || {
        thread::scope(|scope| {
            scope.spawn(|| {
                made.wait_for(7);
                assert_eq!(listener.incoming().take(2).flatten().count(), 2);
            });
            run(options, stall, &made, &done);
        });
        assert_eq!(done.into_inner(), 2000);
    });
}

#[test]
fn a_result_waits_neither_for_the_source_nor_for_the_next_item_of_its_batch() {
    #[repara::pipeline]
    fn run(options: Options, stall: SocketAddr, listener: TcpListener) -> usize {
        let arrived = Gate::default();
        #[stream(with = options)]
        for n in 0..3 {
            if n == 2 {
                arrived.wait_for(2);
            }
            #[farm(1, round_robin, target(cluster))]
            if n == 1 {
                wait_at(stall);
            }
            if n == 0 {
                listener.accept().unwrap();
            }
            arrived.pass();
        }
        arrived.passes()
    }
    let (listener, stall) = gate();
    let hosts = hosts::start(1, |options| run(options, stall, gate().0));
    let options = hosts::of(&hosts);
    assert_eq!(watched(move || run(options, stall, listener)), 3);
}

#[test]
fn unordered_items_pass_one_that_is_stalled() {
    #[repara::pipeline]
    fn run(options: Options, stall: SocketAddr, listener: TcpListener) -> Vec<u64> {
        let mut seen = Vec::new();
        #[stream(with = options)]
        for n in 0..100 {
            #[farm(2, unordered, target(cluster))]
            if n == 0 {
                wait_at(stall);
            }
            if n == 50 {
                listener.accept().unwrap();
            }
            seen.push(n);
        }
        seen
    }
    let (listener, stall) = gate();
    let hosts = hosts::start(2, |options| run(options, stall, gate().0));
    let options = hosts::of(&hosts);
    let seen = watched(move || run(options, stall, listener));
    let place = |item| seen.iter().position(|&n| n == item).unwrap();
    assert!(seen.len() == 100 && place(50) < place(0));
}

#[test]
#[cfg(target_os = "linux")]
fn a_host_keeps_nothing_of_the_items_that_pass_a_stalled_one() {
    const ITEMS: usize = 6000;
    #[repara::pipeline]
    fn run(options: Options, stall: SocketAddr, listener: TcpListener) {
        let mut arrived = 0;
        #[stream(with = options)]
        for n in 0..ITEMS {
            let text = "x".repeat(50_000);
            #[farm(2, unordered, target(cluster))]
            if n == 0 && !text.is_empty() {
                wait_at(stall);
            }
            arrived += 1;
            // The stalled worker has one more.
            if arrived == ITEMS - 2 {
                listener.accept().unwrap();
            }
        }
    }
    let (listener, stall) = gate();
    let hosts = hosts::start(1, |options| run(options, stall, gate().0));
    let options = hosts::of(&hosts).capacity(16);
    watched(move || run(options, stall, listener));
    let status = std::fs::read_to_string(format!("/proc/{}/status", hosts[0].process.id())).unwrap();
    let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()).unwrap();
    assert!(peak.parse::<usize>().unwrap() < 100_000, "{peak} kB, after 300 MB of items");
}
