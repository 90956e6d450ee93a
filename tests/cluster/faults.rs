//! A lost peer is an error that names it, and the output so far is a correct prefix.

use crate::cable;
use crate::hosts::{self, HASTE, Host, SILENT, error_of, signal};
use crate::support::{Gate, watched};
use repara::Options;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

#[repara::pipeline]
fn squares(options: Options, seen: &mut Vec<u64>, strike: &(dyn Fn() + Sync)) {
    #[stream(with = options)]
    for n in 0u64.. {
        #[farm(4, target(cluster))]
        let square = n * n;
        seen.push(square);
        if n == 5000 {
            strike();
        }
    }
}

fn start(count: usize) -> Vec<Host> {
    hosts::start_hasty(count, |options| squares(options, &mut Vec::new(), &|| {}))
}

fn assert_fails_after_a_prefix(options: Options, expected: String, strike: impl Fn() + Send + Sync + 'static) {
    watched(move || {
        let mut seen = Vec::new();
        let error = error_of(|| squares(options, &mut seen, &strike));
        assert!(
            error.starts_with("pipeline `squares` has failed: farm `square`") && error.ends_with(&expected),
            "{error}"
        );
        assert!(seen.len() > 5000 && seen.iter().zip(0..).all(|(&square, n)| square == n * n));
    });
}

#[test]
fn a_killed_worker() {
    let mut hosts = start(2);
    let (victim, expected) = (hosts[1].process.id(), format!("host {}: it closed the connection", hosts[1].address));
    assert_fails_after_a_prefix(hosts::of(&hosts), expected, move || signal(victim, "KILL"));
    hosts[0].says("has ended early");
}

#[test]
fn a_frozen_worker() {
    let hosts = start(2);
    let (victim, expected) = (hosts[0].process.id(), format!("host {}: {SILENT}", hosts[0].address));
    assert_fails_after_a_prefix(hosts::of(&hosts), expected, move || signal(victim, "STOP"));
}

#[test]
fn a_cut_link() {
    let (mut hosts, is_cut) = (start(2), Arc::new(AtomicBool::new(false)));
    let own = is_cut.clone();
    let address = cable::to(&hosts[1].address, move |_, _, _| !own.load(SeqCst));
    let options = Options::new().cluster([&hosts[0].address, &address]);
    assert_fails_after_a_prefix(options, format!("host {address}: {SILENT}"), move || is_cut.store(true, SeqCst));
    assert_eq!(hosts[1].says("has ended early: "), SILENT);
}

#[test]
fn a_loss_releases_a_blocked_source_and_waits_for_no_other_hosts_kernel() {
    #[repara::pipeline]
    fn run(options: Options, released: &Gate) {
        #[stream(ahead(released), with = options)]
        for n in 0..3 {
            if n == 2 {
                released.wait_for(1);
            }
            #[farm(2, round_robin, target(cluster))]
            match n {
                0 => loop {
                    thread::park();
                },
                _ => std::process::exit(1),
            }
        }
    }
    let released = Arc::new(Gate::default());
    let (hosts, own) = (hosts::start(2, |options| run(options, &released)), released.clone());
    let options = hosts::of(&hosts).on_stop(move || own.pass());
    let error = watched(move || error_of(|| run(options, &released)));
    assert!(error.contains(&format!("host {}: it closed", hosts[1].address)), "{error}");
}

#[test]
fn slow_stages_are_not_taken_for_dead_peers() {
    /// The limit of silence is a time, so only time can pass it.
    fn dawdle() {
        thread::sleep(Duration::from_millis(900));
    }
    #[repara::pipeline]
    fn run(options: Options) -> Vec<u64> {
        let mut seen = Vec::new();
        #[stream(with = options)]
        for n in 0..200 {
            #[farm(2, target(cluster))]
            if n == 0 {
                dawdle();
            }
            if n == 0 {
                dawdle();
            }
            seen.push(n);
        }
        seen
    }
    let hosts = hosts::start_hasty(2, run);
    let options = hosts::of(&hosts).capacity(2);
    assert_eq!(watched(|| run(options)), Vec::from_iter(0..200));
}

#[test]
fn a_peer_that_never_comes_up_times_out() {
    if !hosts::is_rerun_with((HASTE.0, "0.06")) {
        return;
    }
    // A port that is held, and on which nobody listens.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let options = Options::new().cluster([&address]);
    let error = watched(|| error_of(|| squares(options, &mut Vec::new(), &|| {})));
    assert!(
        error.contains("cannot start") && error.contains(&format!("host {address}: no worker came up within 200ms")),
        "{error}"
    );
}

#[test]
fn workers_notice_a_first_process_that_is_killed_or_frozen_and_live_on() {
    if let Ok(how) = env::var("SIGNAL") {
        return squares(Options::new(), &mut Vec::new(), &|| signal(std::process::id(), &how));
    }
    let mut hosts = start(1);
    for (how, expected) in [("KILL", "it closed the connection"), ("STOP", SILENT)] {
        let mut first = hosts::this_test(&env::current_exe().unwrap());
        let mut first = first.envs([("SIGNAL", how), ("REPARA_CLUSTER", &hosts[0].address)]).spawn().unwrap();
        let cause = hosts[0].says("has ended early: ");
        first.kill().and_then(|()| first.wait()).unwrap();
        assert_eq!(cause, expected);
    }
}
