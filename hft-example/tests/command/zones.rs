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

#[test]
fn the_option_is_applied_to_a_brokers_counts_and_is_never_ignored_in_silence() {
    let broker = "time,bid,ask,time_msc,flags\n1720015200,1.1,1.2,1720015200250,6\n";
    let time = |options: &str, file: &str| {
        let outcome = crate::support::run(&format!("run - --symbol A --window 1 {options}"), file);
        (outcome.rows()[0][2].to_owned(), outcome.said)
    };
    assert_eq!(time("--zone EET", broker).0, "2024-07-03T11:00:00.25Z");
    assert!(time("", broker).1.contains("zone isn't known"));
    let (counted, said) = time("--zone EET", "time,bid,ask\n1720015200,1.1,1.2\n");
    assert!(counted == "2024-07-03T14:00:00Z" && said.contains("--zone is not applied"), "{said}");
    assert_eq!(time("", "20180709 093000000,1.1,1.2,0\n").0, "2018-07-09T13:30:00Z");
    assert_eq!(time("", "date,time,bid,ask\n2026.01.05,0D14:30:00.5,1.1,1.2\n").0, "2026-01-05T14:30:00.5Z");
}

#[test]
fn each_exchanges_nights_fall_on_the_calendars_day() {
    // 5 February 2024 is a Monday.
    for (row, expected) in [
        ("20240205,m2405,DCE,21:30:00,20240205", "02T13:30"),
        ("20240205,m2405,,21:30:00,20240205", "02T13:30"),
        ("20240206,m2405,DCE,21:30:00,20240206", "05T13:30"),
        ("20240205,m2405,DCE,09:30:00,20240205", "05T01:30"),
        ("20240205,au2406,SHFE,21:30:00,20240202", "02T13:30"),
        ("20240205,au2406,SHFE,01:30:00,20240203", "02T17:30"),
        ("20240205,au2406,SHFE,01:30:00,", "02T17:30"),
        ("20240206,au2406,SHFE,01:30:00,20240206", "05T17:30"),
        ("20240207,au2406,,01:30:00,", "06T17:30"),
        ("20240202,SR405,CZCE,21:30:00,20240202", "02T13:30"),
        ("20240202,SR405,,21:30:00,", "02T13:30"),
    ] {
        let file = format!(
            "TradingDay,InstrumentID,ExchangeID,UpdateTime,ActionDay,UpdateMillisec,BidPrice1,AskPrice1\n{row},0,1,2\n"
        );
        assert_eq!(
            crate::support::run("run - --window 1", file).rows()[0][2],
            format!("2024-02-{expected}:00Z"),
            "{row}"
        );
    }
}

#[test]
fn a_trading_day_is_read_as_a_date_however_the_header_is_spaced() {
    let file =
        |day| format!("Trading Day,Update Time,Action Day,Update Millisec,Bid,Ask\n{day},21:30:00,20240205,0,1,2\n");
    let run = |day| crate::support::run("run - --window 1 --symbol X", file(day));
    assert_eq!(run("2024-02-05").rows()[0][2], "2024-02-02T13:30:00Z");
    run("soon").fails_with("Trading Day");
}
