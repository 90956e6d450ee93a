//! Three hosts, each in a network namespace of its own. All that leads into one is a tunnel, which has a delay.

use crate::cable;
use crate::hosts::{self, HASTE, Host, SECRET, SILENT, error_of};
use crate::support::watched;
use repara::Options;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

/// Each host has it to itself.
const ADDRESS: &str = "127.0.0.1:7000";
const DELAY: Duration = Duration::from_millis(10);

#[repara::pipeline]
fn totals(options: Options, seen: &mut Vec<u64>, count: u64, strike: &(dyn Fn(u64) + Sync)) {
    #[stream(with = options)]
    for n in 0..count {
        #[farm(6, hash(n % 100), target(cluster))]
        let total = n * (n + 1) / 2;
        seen.push(total);
        strike(n);
    }
}

fn carry(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static, delay: Duration) {
    let ((sent, on_the_way), mut buffer) = (mpsc::channel(), [0; 1 << 16]);
    thread::spawn(move || {
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sent.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in on_the_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
    });
}

fn join(tcp: TcpStream, unix: UnixStream, delay: Duration) {
    tcp.set_nodelay(true).unwrap();
    carry(tcp.try_clone().unwrap(), unix.try_clone().unwrap(), delay);
    carry(unix, tcp, delay);
}

#[test]
#[ignore = "it needs iproute2, and the right to make namespaces"]
fn a_run_is_exact_over_slow_links_and_a_partition_ends_it_after_a_prefix() {
    if let Some(path) = env::var_os("TUNNEL") {
        let mouth = UnixListener::bind(path).unwrap();
        let pass_on = |unix| join(TcpStream::connect(ADDRESS).unwrap(), unix, Duration::ZERO);
        thread::spawn(move || mouth.incoming().flatten().for_each(pass_on));
        return totals(Options::new(), &mut Vec::new(), 0, &|_| {});
    } else if !hosts::is_rerun_with(SECRET) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let start = |name| {
        let (path, test, mut command) = (folder.path().join(name), hosts::worker(), Command::new("unshare"));
        command.args(["--net", "--map-root-user", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]);
        command.arg(test.get_program()).args(test.get_args()).envs([HASTE, ("REPARA_LISTEN", ADDRESS)]);
        let (mut host, mouth) = (Host::of(command.env("TUNNEL", &path)), TcpListener::bind("127.0.0.1:0").unwrap());
        host.address = mouth.local_addr().unwrap().to_string();
        let pass_on = move |tcp| join(tcp, UnixStream::connect(&path).unwrap(), DELAY);
        thread::spawn(move || mouth.incoming().flatten().for_each(pass_on));
        host
    };
    let (mut hosts, is_cut) = (["a", "b", "c"].map(start), Arc::new(AtomicBool::new(false)));
    let own = is_cut.clone();
    let victim = cable::to(&hosts[2].address, move |_, _, _| !own.load(SeqCst));
    let (parted, whole) = (Options::new().cluster([&hosts[0].address, &hosts[1].address, &victim]), hosts::of(&hosts));
    watched(move || {
        let (mut seen, mut all) = (Vec::new(), Vec::new());
        let error = error_of(|| totals(parted, &mut seen, u64::MAX, &|n| is_cut.store(n >= 5000, SeqCst)));
        assert!(error.ends_with(&format!("host {victim}: {SILENT}")), "{error}");
        totals(whole, &mut all, seen.len() as u64 + 5000, &|_| {});
        assert!(seen.len() > 5000 && all.len() == seen.len() + 5000 && all.starts_with(&seen));
        assert!(all.iter().zip(0..).all(|(&total, n)| total == n * (n + 1) / 2));
    });
    assert_eq!(hosts[2].says("has ended early: "), SILENT);
}
