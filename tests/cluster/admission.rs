//! Who may talk to a worker.

use crate::hosts::{self, Host, SECRET, SILENT, error_of};
use repara::Options;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::{env, fs, thread};

#[repara::pipeline]
fn sum<const FACTOR: u64>(options: Options) -> u64 {
    let mut sum = 0;
    #[stream(with = options)]
    for n in 1..=4u64 {
        #[farm(target(cluster))]
        let scaled = n * FACTOR;
        sum += scaled;
    }
    sum
}

#[repara::pipeline]
fn another(options: Options) -> u64 {
    let mut last = 0;
    #[stream(with = options)]
    for n in 1..=4u64 {
        #[farm(target(cluster))]
        let next = n + 1;
        last = next;
    }
    last
}

fn said_by(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stderr).unwrap()
}

#[test]
fn strays_are_turned_away_and_the_worker_lives_on() {
    let mut hosts = hosts::start_hasty(1, sum::<1>);
    let greeting = b"repara cluster?\n";
    let strays: [(&[u8], _); 3] = [
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "it is not a repara program"),
        (&[&greeting[..], &[0xff; 200]].concat(), "it does not have the same REPARA_SECRET"),
        (greeting, SILENT),
    ];
    for (bytes, expected) in strays {
        let mut stray = TcpStream::connect(&hosts[0].address).unwrap();
        stray.write_all(bytes).unwrap();
        assert_eq!(sum::<1>(hosts::of(&hosts)), 10);
        assert_eq!(hosts[0].says(" away: "), expected);
    }
}

#[test]
fn another_loop_or_another_instance_of_it_is_refused() {
    let hosts = hosts::start(1, sum::<1>);
    let error = error_of(|| another(hosts::of(&hosts)));
    assert!(
        error.contains("the worker is at farm `scaled` (tests/cluster/admission.rs:")
            && error.contains("not at farm `next`"),
        "{error}"
    );
    let error = error_of(|| sum::<2>(hosts::of(&hosts)));
    assert!(error.ends_with("with other generic arguments"), "{error}");
    assert_eq!(sum::<1>(hosts::of(&hosts)), 10);
}

#[test]
fn loops_that_one_macro_made_are_told_apart() {
    macro_rules! loops {
        ($($operator:tt)*) => {
            #[repara::pipeline]
            fn run(options: Options, results: &mut Vec<u64>) {$(
                #[stream(with = options)]
                for n in 3..4 {
                    #[farm(target(cluster))]
                    let result = n $operator 10;
                    results.push(result);
                }
            )*}
        };
    }
    loops!(+ *);
    let (hosts, mut results) = (hosts::start(1, |options| run(options, &mut Vec::new())), Vec::new());
    let error = error_of(|| run(hosts::of(&hosts), &mut results));
    assert!(results == [13] && error.contains("the worker is at"), "{results:?}: {error}");
}

#[test]
fn another_build_is_refused() {
    hosts::start(0, sum::<1>);
    let folder = tempfile::tempdir().unwrap();
    let (own, other) = (env::current_exe().unwrap(), folder.path().join("other"));
    // Were this process to write it, a child that another test forks just then would keep it from being run.
    let script = r#"cp "$0" "$1" && echo >> "$1""#;
    assert!(Command::new("sh").args(["-c", script]).args([&own, &other]).status().unwrap().success());
    assert_ne!(fs::metadata(own).unwrap().len(), fs::metadata(&other).unwrap().len());
    let mut host = Host::of(hosts::this_test(&other).env("REPARA_LISTEN", "127.0.0.1:0"));
    let error = error_of(|| sum::<1>(Options::new().cluster([&host.address])));
    assert!(error.contains(&format!("host {}: it runs a different build", host.address)), "{error}");
    host.says("it runs a different build");
}

#[test]
fn both_ends_must_know_the_secret() {
    if env::var_os("REPARA_CLUSTER").is_some() {
        return eprintln!("the sum is {}", sum::<1>(Options::new()));
    }
    let open = hosts::start(1, sum::<1>);
    let guarded = Host::of(hosts::worker().envs([SECRET]));
    for (host, secret, expected) in [
        (&guarded, "sixteen bytes or more", "the sum is 10"),
        (&guarded, "sixteen other bytes", "it does not have the same REPARA_SECRET"),
        (&guarded, "", "it does not have the same REPARA_SECRET"),
        (&open[0], "sixteen bytes or more", "it does not have the same REPARA_SECRET"),
        (&guarded, "short", "REPARA_SECRET must have at least 16 bytes"),
    ] {
        let mut first = hosts::this_test(&env::current_exe().unwrap());
        let said = said_by(first.envs([("REPARA_CLUSTER", &*host.address), ("REPARA_SECRET", secret)]));
        assert!(said.contains(expected), "{secret:?}: {said}");
    }
}

#[test]
fn a_false_worker_is_sent_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = Options::new().cluster([listener.local_addr().unwrap().to_string()]);
    let impostor = thread::spawn(move || {
        let (mut socket, mut heard) = (listener.accept().unwrap().0, Vec::new());
        socket.write_all(&[&b"repara cluster!\n"[..], &[0; 88]].concat()).unwrap();
        socket.read_to_end(&mut heard).unwrap()
    });
    assert!(error_of(|| sum::<1>(options)).ends_with("it does not have the same REPARA_SECRET"));
    assert_eq!(impostor.join().unwrap(), 16 + 88, "a greeting and one Noise message");
}

#[test]
fn bad_addresses_and_limits_are_refused() {
    let hosts = hosts::start(1, sum::<1>);
    assert!(error_of(|| sum::<1>(Options::new().cluster(["no port"]))).ends_with("host no port: expected HOST:PORT"));
    let said = said_by(hosts::worker().env("REPARA_LISTEN", &hosts[0].address));
    assert!(said.contains(&format!("cannot listen on {} (REPARA_LISTEN)", hosts[0].address)), "{said}");
    let said = said_by(hosts::worker().env("REPARA_TIMEOUT", "3s"));
    assert!(said.contains("REPARA_TIMEOUT must be from 0.01 to 86400 seconds, not \"3s\""), "{said}");
}

#[test]
fn one_worker_serves_several_loops_and_runs_nothing_after_them() {
    let serve = |loops: Vec<fn()>| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let options = Options::new().cluster([listener.local_addr().unwrap().to_string()]);
        (options, thread::spawn(|| repara::cluster::serve(listener, loops).unwrap_err().to_string()))
    };
    let (options, _) =
        serve(vec![|| _ = sum::<3>(Options::new()), || std::process::exit(another(Options::new()) as i32)]);
    assert_eq!((another(options.clone()), sum::<3>(options)), (5, 30));
    let (_, refused) = serve(vec![|| {}]);
    assert_eq!(refused.join().unwrap(), "closure 0 ended without reaching a loop with a cluster farm");
}
