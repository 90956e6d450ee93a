use crate::running::{Running, wait_until};
use crate::support::{Folder, finish, run};
use rusqlite::Connection;
use std::process::Command;

const RUN: &str = "run in.csv --window 10 --slide 2 --db results.db";

fn with_input(quotes: usize) -> Folder {
    let folder = Folder::new();
    folder.write("in.csv", run(&format!("generate --quotes {quotes} --symbols 4 --trade-share 0.1"), "").out);
    folder
}

fn assert_sound(folder: &Folder) {
    assert_eq!(folder.query("PRAGMA integrity_check"), ["ok"]);
    let with_gaps = "SELECT symbol FROM results GROUP BY run, symbol HAVING count(*) != max(window) + 1 OR count(*) != count(DISTINCT window)";
    assert_eq!(folder.query(with_gaps), [""; 0]);
}

#[test]
fn each_run_adds_its_settings_its_counts_and_the_rows_that_it_prints() {
    let folder = with_input(500);
    let outcomes =
        [folder.run(RUN), folder.run(&format!("{RUN} --model reversion --horizon 1ms --variant otf --workers 3"))];
    for (outcome, run) in outcomes.iter().zip(1..) {
        let printed: Vec<_> = outcome.rows().iter().map(|row| [&row[..2], &row[3..10]].concat().join("|")).collect();
        let stored = format!(
            "SELECT symbol, window, bid, ask, status, vwap, signal, last_bid, last_ask FROM results WHERE run = {run} ORDER BY 1, 2"
        );
        assert_eq!(folder.query(&stored), printed);
    }
    assert_eq!(
        folder.query("SELECT state, input, variant, workers, window, slide, model, horizon_ns, vwap_window FROM runs"),
        ["finished|in.csv|hash||10|2|parabola||100", "finished|in.csv|otf|3|10|2|reversion|1000000|100"]
    );
    assert_eq!(folder.query("SELECT count FROM counts WHERE name = 'quotes'"), ["500"; 2]);
    assert_eq!(folder.query("SELECT count(*) FROM latencies WHERE latency_ns > 0"), ["10"]);
}

#[test]
fn a_row_has_the_candle_of_its_last_slide() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "time,symbol,bid,ask\n1,A';--,20,20\n2,A';--,10,12\n3,A';--,14,16\n4,A';--,8,10\n5,A';--,11,13\n6,A';--,,14",
    );
    assert!(folder.run("run in.csv --window 6 --slide 5 --horizon 2s --db results.db").succeeded);
    let stored =
        folder.query("SELECT symbol, time_ns, target_ns, open, high, low, close, last_bid, last_ask FROM results");
    assert_eq!(stored, ["A';--|6000000000|8000000000|11|15|9|12|11|14"]);
}

#[test]
fn a_quiet_feed_is_committed() {
    let folder = Folder::new();
    let mut running = Running::start(&folder, "run - --window 1 --db results.db");
    running.send("time,symbol,bid,ask\n1,A,1,2\n");
    assert!([running.next_line(), running.next_line()][1].starts_with("A,0,"));
    wait_until(|| folder.query("SELECT state FROM runs, results") == ["unfinished"]);
    running.close_input();
    assert!(running.finish().succeeded && folder.query("SELECT state FROM runs") == ["finished"]);
}

#[test]
fn after_a_kill_it_holds_a_prefix_of_an_unfinished_run() {
    let folder = with_input(100);
    assert!(folder.run(RUN).succeeded);
    let (_feed, address) = Running::feed(&folder, "--symbols 50");
    let running = Running::start(
        &folder,
        &format!("run {address} --window 3 --slide 2 --workers 3 --db results.db -o /dev/null"),
    );
    wait_until(|| folder.query("SELECT count(*) > 3000 FROM results") == ["1"]);
    running.signal("KILL");
    assert_eq!(running.finish().code, None);
    assert_sound(&folder);
    assert!(folder.run("report results.db -o -").out.contains("This run is unfinished"));
    assert!(folder.run(RUN).succeeded);
    assert_eq!(folder.query("SELECT state FROM runs"), ["finished", "unfinished", "finished"]);
}

/// A reader that closes while no other process holds a lock deletes the log. This process is that reader.
#[test]
fn readers_and_other_runs_cost_a_run_none_of_its_rows() {
    for is_killed in [false, true] {
        let folder = with_input(100);
        assert!(folder.run(RUN).succeeded);
        let mut runs = Vec::new();
        for quote in 0..8 {
            if quote < 2 {
                runs.push(Running::start(&folder, "run - --window 1 --slide 1 --db results.db"));
                runs[quote].send("time,symbol,bid,ask\n");
            }
            runs[quote % 2].send("1,A,1,2\n");
            wait_until(|| folder.query("SELECT count(*) FROM results WHERE run > 1") == [(quote + 1).to_string()]);
            assert!(folder.path("results.db-wal").exists() && folder.run("report results.db").succeeded);
        }
        for mut running in runs {
            if is_killed {
                running.signal("KILL")
            } else {
                running.close_input()
            }
            assert_eq!(running.finish().succeeded, !is_killed);
        }
        assert_eq!(folder.query("SELECT run, count(*) FROM results WHERE run > 1 GROUP BY run"), ["2|4", "3|4"]);
        assert_sound(&folder);
    }
}

#[test]
#[cfg(unix)]
fn no_file_of_a_database_is_an_input_or_an_output_under_any_name() {
    let folder = with_input(100);
    std::os::unix::fs::symlink("results.db", folder.path("link")).unwrap();
    folder.run(&format!("{RUN} -o link")).fails_with("would overwrite the database");
    assert!(folder.run(RUN).succeeded);
    std::fs::hard_link(folder.path("results.db"), folder.path("twin")).unwrap();
    for file in ["link", "twin", "results.db-wal", "./results.db-shm", "results.db-journal"] {
        folder.run(&format!("run in.csv --db link -o {file}")).fails_with("would overwrite the database");
        folder.run(&format!("report results.db -o {file}")).fails_with("would overwrite the database");
        folder.run(&format!("{RUN} --trades {file}")).fails_with("would overwrite the input");
        folder.run(&format!("run in.csv -o {file}")).fails_with("would overwrite a SQLite database");
    }
    assert_eq!(folder.query("SELECT state FROM runs"), ["finished"]);
}

#[test]
fn a_file_that_is_not_ours_or_is_newer_is_left_as_it_is() {
    let folder = with_input(100);
    assert!(folder.run(RUN).succeeded);
    folder.query("PRAGMA user_version = 2");
    Connection::open(folder.path("other.db")).unwrap().execute_batch("CREATE TABLE runs (id)").unwrap();
    folder.write("notes.db", "notes").write("byte.db", "x").write("out.csv", "earlier");
    for (file, message) in [
        ("results.db", "has version 2"),
        ("other.db", "not a results"),
        ("notes.db", "not a results"),
        ("byte.db", "not a results"),
    ] {
        let before = folder.read(file);
        folder.run(&format!("run in.csv --db {file} -o out.csv")).fails_with(message);
        folder.run(&format!("report {file} -o out.csv")).fails_with(message);
        assert!(folder.read(file) == before && folder.read("out.csv") == b"earlier");
    }
}

#[test]
fn no_output_overwrites_an_input_or_the_database() {
    let folder = with_input(100);
    let input = folder.read("in.csv");
    folder.run("run in.csv --db ./in.csv").fails_with("would overwrite the input");
    folder.run(&format!("{RUN} -o results.db")).fails_with("would overwrite the database");
    folder.run("report results.db -o results.db").fails_with("would overwrite the database");
    let appending = std::fs::File::options().append(true).open(folder.path("in.csv")).unwrap();
    finish(folder.command("run in.csv").stdout(appending)).fails_with("would overwrite the input");
    assert!(folder.read("in.csv") == input && folder.run(RUN).succeeded);
}

#[test]
fn a_lock_is_an_error_that_also_releases_a_blocked_source() {
    let folder = with_input(100);
    let mut running = Running::start(&folder, "run - --window 1 --slide 1 --db results.db");
    running.send("time,symbol,bid,ask\n1,A,1,2\n");
    running.next_line();
    wait_until(|| folder.query("SELECT count(*) FROM results") == ["1"]);
    let other = Connection::open(folder.path("results.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    running.send("2,A,1,2\n");
    folder.run(RUN).fails_with("cannot use results.db: database is locked");
    running.finish().fails_with("cannot write to results.db: database is locked");
    drop(other);
    assert_sound(&folder);
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_write_that_fails_damages_nothing() {
    let folder = with_input(20_000);
    assert!(folder.run("run in.csv --db results.db").succeeded);
    let earlier = folder.query("SELECT * FROM results");
    let limited = format!("trap '' XFSZ; ulimit -f 400; exec \"$0\" {RUN}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &limited, env!("CARGO_BIN_EXE_hft-example")]).current_dir(folder.path(""));
    finish(&mut shell).fails_with("cannot write to results.db");
    assert_sound(&folder);
    assert_eq!(folder.query("SELECT * FROM results WHERE run = 1"), earlier);
    folder.run("run in.csv -o /dev/full").fails_with("cannot write to /dev/full: No space left");
}

#[test]
fn a_database_of_version_1_is_reported_on_and_added_to() {
    let folder = with_input(100);
    Connection::open(folder.path("results.db")).unwrap().execute_batch(include_str!("version_1.sql")).unwrap();
    let earlier = folder.query("SELECT * FROM results");
    assert!(folder.run(RUN).succeeded);
    assert!(earlier.len() == 3 && folder.query("SELECT * FROM results WHERE run = 1") == earlier);
    assert!(folder.run("report results.db --run 1 -o -").out.contains("3 forecasts for 1 symbol:"));
}
