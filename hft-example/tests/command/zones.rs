//! Local times.

use crate::support::{Folder, Outcome, run, run_all_variants};

const EACH: &str = "--window 1 --slide 1";

fn times(outcome: &Outcome) -> Vec<&str> {
    outcome.rows().iter().map(|row| &row[2][11..16]).collect()
}

#[test]
fn the_zone_is_the_options_or_else_the_files_and_the_summary_says_why() {
    for (header, time, options, expected, why) in [
        ("time", "2026-07-06 12:00", "", "12:00", "UTC, since none is named: see --zone"),
        ("time", "2026-07-06 12:00", "--zone Asia/Kolkata", "06:30", "Asia/Kolkata, as --zone says"),
        ("time", "2026-07-06 12:00", "--zone -03:00", "15:00", "UTC-03, as --zone says"),
        ("time", "2026-07-06 12:00Z", "--zone Asia/Kolkata", "12:00", "or have an offset"),
        ("Time (EET)", "2026-01-05 12:00", "", "10:00", "EET, as column \"Time (EET)\" says"),
        ("Time (EET)", "2026-07-06 12:00", "", "09:00", "EET"),
        ("Time (IST)", "2026-07-06 12:00", "--zone Europe/Dublin", "11:00", "Europe/Dublin"),
        ("time_et", "2026-07-06 12:00", "", "16:00", "America/New_York"),
        ("date,time_m", "2026-07-06,12:00", "", "16:00", "America/New_York, as WRDS TAQ files are"),
        ("Date[G],Time[G],GMT Offset", "06-JUL-2026,12:00,-4", "", "12:00", "UTC, as column \"Time[G]\" says"),
        ("Date[L],Time[L],GMT Offset", "06-JUL-2026,12:00,-4", "", "16:00", "as column \"GMT Offset\" says"),
        ("time,timezone", "2026-07-06 12:00,Europe/London", "", "11:00", "each row's own"),
    ] {
        let outcome = run(&format!("run - {EACH} {options}"), format!("{header},symbol,bid,ask\n{time},A,1,2\n"));
        assert!(times(&outcome) == [expected] && outcome.said.contains(why), "{header} {options}: {outcome:?}");
    }
}

#[test]
fn a_zone_that_is_in_doubt_or_a_time_that_never_came_is_refused() {
    run("run -", "Time (IST),symbol,bid,ask\n2026-07-06 12:00,A,1,2\n").fails_with("or several: give --zone");
    run("run - --zone ET", "time,symbol,bid,ask\n2026-03-08 02:30,A,1,2\n").fails_with("line 2, column 1");
    assert_eq!(run("run - --zone Mars/Olympus", "").code, Some(2));
}

#[test]
fn the_hour_that_repeats_follows_the_order_of_the_file() {
    for (rows, expected) in [
        ("A0:59 A1:30 A1:59 A1:00 A1:30 A2:00", "04:59 05:30 05:59 06:00 06:30 07:00"),
        // A tick that is a little late stays in its hour.
        ("A1:30 A1:29 A1:50 A1:10 A1:09", "05:30 05:29 05:50 06:10 06:09"),
        ("A1:05 B1:10 A1:50 A1:05 B1:20", "05:05 05:50 06:05 05:10 06:20"),
        ("A1:30 A1:10 B1:30 B1:10", "05:30 06:10 05:30 06:10"),
    ] {
        let rows = rows.split(' ').map(|row| format!("{},2026-11-01 {},1,2\n", &row[..1], &row[1..]));
        let text = format!("symbol,time,bid,ask\n{}", rows.collect::<String>());
        assert_eq!(times(&run(&format!("run - {EACH} --zone America/New_York"), text)).join(" "), expected);
    }
}

#[test]
fn the_hour_that_repeats_may_span_many_blocks() {
    let row = |second: u32| format!("2026-10-25 03:{:02}:{:02},A,1,2\n", second / 60 % 60, second % 60);
    let text = format!("Time (EET),symbol,bid,ask\n{}", (0..7200).map(row).collect::<String>());
    let outcome = run_all_variants("--window 1 --slide 1800", text.as_bytes());
    assert_eq!(times(&outcome), ["00:00", "00:30", "01:00", "01:30"]);
}

#[test]
fn quotes_never_see_the_trades_of_later_hours() {
    let folder = Folder::new();
    folder.write("t.csv", "DATE,TIME_M,SYM_ROOT,SIZE,PRICE\n20260105,9:30:00,A,1,10\n20260105,12:00:00,A,1,12\n");
    let with = |time: &str, options: &str| {
        folder.write("q.csv", format!("time,symbol,bid,ask\n2026-01-05 {time},A,10,11\n"));
        folder.run(&format!("run q.csv --trades t.csv {EACH} {options}"))
    };
    for (time, options) in
        [("14:31Z", ""), ("14:31", ""), ("09:31", ""), ("16:00", "--zone UTC"), ("16:00", "--zone CET")]
    {
        assert_eq!(with(time, options).rows()[0][6], "10", "{time} {options}");
    }
    assert_eq!(with("14:31Z", "--trades-zone UTC").rows()[0][6], "11");
    with("16:00", "").fails_with("q.csv names no time zone, and t.csv is in America/New_York: give --zone");
}
