use crate::running::Running;
use crate::support::{Folder, VARIANTS, run};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

const EACH_QUOTE: &str = "--window 1 --slide 1";

/// Version 1 of the protocol, written out from its description.
fn greeting() -> Vec<u8> {
    b"RPTICK\x01\x00S\x01\x00A".to_vec()
}

fn record(tag: u8, seconds: i64, values: [f64; 2]) -> Vec<u8> {
    [
        &[tag, 0, 0, 0, 0][..],
        &(seconds * 1_000_000_000).to_le_bytes(),
        &[3],
        values.map(f64::to_le_bytes).as_flattened(),
    ]
    .concat()
}

fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    (listener, address)
}

/// A run, and the feed's end of its connection.
fn subscriber(folder: &Folder, options: &str) -> (Running, TcpStream) {
    let (listener, address) = listener();
    let running = Running::start(folder, &format!("run {address} {EACH_QUOTE} {options}"));
    let (peer, _) = listener.accept().unwrap();
    peer.set_nodelay(true).unwrap();
    (running, peer)
}

#[test]
fn a_feed_gives_every_variant_the_rows_of_its_file() {
    let (folder, ticks) = (Folder::new(), "--quotes 5000 --symbols 20 --trade-share 0.2");
    let expected = folder.write("in.csv", run(&format!("generate {ticks}"), "").out).run("run in.csv --window 30");
    for source in [ticks, "in.csv --rate 1e6", "in.csv --speed 10"] {
        let (feed, address) = Running::feed(&folder, &format!("{source} --clients 5"));
        // One that only looks whether the port is open doesn't count.
        drop(TcpStream::connect(&address[6..]));
        for variant in VARIANTS {
            assert!(folder.run(&format!("run {address} --window 30 --variant {variant}")).rows() == expected.rows());
        }
        assert!(feed.finish().succeeded);
    }
}

#[test]
fn a_feed_sends_the_documented_bytes() {
    let folder = Folder::new();
    let (_feed, address) =
        Running::feed(folder.write("in.csv", "time,symbol,bid,ask,price,size\n1,A,,,5,9\n2,A,4,6,,"), "in.csv");
    let mut bytes = Vec::new();
    TcpStream::connect(&address[6..]).unwrap().read_to_end(&mut bytes).unwrap();
    assert_eq!(bytes, [greeting(), record(b'T', 1, [5.0, 9.0]), record(b'Q', 2, [4.0, 6.0]), b"E".to_vec()].concat());
}

#[test]
fn a_quiet_feed_gets_each_result_at_once_however_its_records_are_split() {
    for variant in VARIANTS {
        let (running, mut peer) = subscriber(&Folder::new(), &format!("--variant {variant}"));
        let quotes: Vec<u8> = (0..31).flat_map(|second| record(b'Q', second, [1.0, 2.0])).collect();
        greeting().chunks(1).for_each(|byte| peer.write_all(byte).unwrap());
        // Each write ends one record, and goes one byte further into the next.
        for (window, bytes) in quotes.chunks(31).enumerate() {
            peer.write_all(bytes).unwrap();
            if window == 0 {
                running.next_line();
            }
            assert!(running.next_line().starts_with(&format!("A,{window},")));
        }
        peer.write_all(b"E").unwrap();
        assert!(running.finish().succeeded);
    }
}

#[test]
fn a_feed_that_goes_wrong_is_an_error_with_earlier_results_kept() {
    let quote = record(b'Q', 1, [1.0, 2.0]);
    for (last, message) in [
        (&quote[..17], "record 3: the feed closed the connection in the middle of it"),
        (b"", "closed the connection after 2 records, without ending"),
        (b"?", "record 3: the tag 0x3f is not"),
        (&[b"Q\x07", &quote[2..]].concat(), "symbol 7 has not been defined"),
        (&record(b'Q', -1, [1.0, 2.0]), "before 1970"),
        (b"S\x02\x00\x1b[", "the symbol holds a control character"),
        (b"F\x03\x00n\x1bo", "the feed failed: n?o"),
    ] {
        let folder = Folder::new();
        let (running, mut peer) = subscriber(&folder, "--db results.db");
        peer.write_all(&[&greeting(), &quote, last].concat()).unwrap();
        drop(peer);
        let outcome = running.finish();
        outcome.fails_with(message);
        assert_eq!(outcome.out.lines().count(), 2);
        assert_eq!(folder.query("SELECT state, count(*) FROM runs, results"), ["failed|1"]);
    }
}

#[test]
fn another_protocol_is_refused_before_the_output_is_touched() {
    for (greeting, message) in [
        (&b"HTTP/1.1 400 Bad Request\r\n"[..], "another protocol than `hft-example feed`: it began with \"HTTP/1\""),
        (b"RPTICK\x02\x00", "speaks version 2"),
        (b"", "no greeting came"),
    ] {
        let folder = Folder::new();
        let (running, mut peer) = subscriber(folder.write("out.csv", "earlier"), "-o out.csv");
        peer.write_all(greeting).unwrap();
        running.finish().fails_with(message);
        assert_eq!(folder.read("out.csv"), b"earlier");
    }
}

#[test]
fn a_bad_row_in_a_replay_is_told_at_both_ends() {
    let folder = Folder::new();
    let (feed, address) = Running::feed(folder.write("in.csv", "time,symbol,bid,ask\n1,A,1,2\n2,A,x,2\n"), "in.csv");
    folder.run(&format!("run {address}")).fails_with("the feed failed: in.csv, line 3, column 3");
    feed.finish().fails_with("in.csv, line 3, column 3");
}

#[test]
fn ctrl_c_releases_a_blocked_source_and_keeps_all() {
    for variant in VARIANTS {
        let (folder, options) = (Folder::new(), format!("--variant {variant} --db results.db"));
        let mut piped = Running::start(&folder, &format!("run - {EACH_QUOTE} {options}"));
        piped.send("time,symbol,bid,ask\n1,A,1,2\n2,A,1,2");
        let (connected, mut peer) = subscriber(&folder, &options);
        peer.write_all(&[greeting(), record(b'Q', 1, [1.0, 2.0]), b"Q".to_vec()].concat()).unwrap();
        for running in [piped, connected] {
            assert!([running.next_line(), running.next_line()][1].starts_with("A,0,"));
            running.interrupt();
            let outcome = running.finish();
            assert!(
                outcome.code == Some(130) && outcome.out.is_empty() && outcome.said.starts_with("read       1 quotes"),
                "{outcome:?}"
            );
        }
        assert_eq!(
            folder.query("SELECT state, count(*) FROM runs JOIN results ON run = id GROUP BY id"),
            ["interrupted|1"; 2]
        );
    }
}

#[test]
fn ctrl_c_before_the_greeting_still_gives_a_summary() {
    let folder = Folder::new();
    let (running, _peer) = subscriber(&folder, "");
    running.interrupt();
    let outcome = running.finish();
    assert!(outcome.code == Some(130) && outcome.said.starts_with("read       0 quotes"), "{outcome:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn an_ignored_signal_stays_ignored() {
    let folder = Folder::new();
    let mut running = Running::ignoring("HUP INT", &folder, &format!("run - {EACH_QUOTE}"));
    running.send("time,symbol,bid,ask\n1,A,1,2\n");
    running.next_line();
    for window in 0..3 {
        assert!(running.next_line().starts_with(&format!("A,{window},")));
        ["HUP", "INT"].into_iter().for_each(|signal| running.signal(signal));
        running.send("2,A,1,2\n");
    }
    running.close_input();
    let outcome = running.finish();
    assert!(outcome.code == Some(0) && outcome.said.starts_with("read       4 quotes"), "{outcome:?}");
}

#[test]
fn results_go_on_to_a_peer_whose_leaving_is_an_error() {
    let (folder, (listener, address)) = (Folder::new(), listener());
    let (_feed, source) = Running::feed(&folder, "--symbols 1");
    let running = Running::start(&folder, &format!("run {source} {EACH_QUOTE} --output {address}"));
    let row = BufReader::new(listener.accept().unwrap().0).lines().nth(1).unwrap().unwrap();
    assert!(row.starts_with("AAAA,0,2026-01-05T14:30:00.000005Z,"), "{row}");
    running.finish().fails_with(&format!("cannot write to {address}: the peer has closed the connection"));
}

#[test]
fn a_peer_must_read_the_last_results_before_it_closes() {
    let (folder, (listener, address)) = (Folder::new(), listener());
    folder.write("in.csv", "time,symbol,bid,ask\n1,A,1,2\n");
    for reads_all in [true, false] {
        let running = Running::start(&folder, &format!("run in.csv {EACH_QUOTE} --output {address}"));
        let (mut peer, _) = listener.accept().unwrap();
        (&mut peer).take(if reads_all { u64::MAX } else { 1 }).read_to_end(&mut Vec::new()).unwrap();
        drop(peer);
        let outcome = running.finish();
        assert!(outcome.succeeded == reads_all && outcome.said.contains("peer has closed") != reads_all, "{outcome:?}");
    }
}
