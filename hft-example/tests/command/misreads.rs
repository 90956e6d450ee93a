//! Files that could be read wrongly without a word.

use crate::support::{Folder, run};

const EACH: &str = "run - --window 1 --slide 1";
const QUOTES: &str = "time,symbol,bid,ask\n1704187805,A,10,11\n";

fn with_trades(trades: &str) -> crate::support::Outcome {
    Folder::new().write("q.csv", QUOTES).write("t.csv", trades).run("run q.csv --trades t.csv --window 1 --symbol A")
}

#[test]
fn a_row_with_a_price_in_a_file_of_trades_is_a_trade_unless_it_says_otherwise() {
    for trades in [
        "time,price,size,bid,ask\n1704187801,10.5,1,10,11",
        "time,action,price,size\n1704187801,BUY,10.5,1\n1704187802,C,9,1",
        "time,type,price,size\n1704187801,market,10.5,1\n1704187802,Quote,9,1",
        "1,10.5,2,21,1704187801000,true",
    ] {
        assert_eq!(with_trades(trades).rows()[0][6], "10.5", "{trades}");
    }
    assert!(with_trades("time,action,price,size\n1704187801,C,9,1").said.contains("t.csv gave no trades"));
    with_trades("1704187801,10.5,1").fails_with("--trades-columns time,price,size,_");
}

#[test]
fn zero_sides_beside_a_price_are_a_trade() {
    let outcome = run(EACH, "time,symbol,bid,ask,price,size\n1,A,0,0,10.5,100\n2,A,10,11,0,0\n3,A,0,0,0,0");
    assert!(outcome.rows()[0][6] == "10.5" && outcome.said.contains("2 quotes and 1 trades"), "{outcome:?}");
}

#[test]
fn a_trade_that_holds_back_others_is_named() {
    let said = with_trades("time,price,size\n1794187801,10,1\n1704187802,11,1\n1704187803,11,1").said;
    assert!(said.contains("2 trades were kept out of the VWAP") && said.contains("\"A\" at 2026-11-09"), "{said}");
}

#[test]
fn no_output_replaces_another_database_or_the_input_of_a_recorded_run() {
    let (folder, trades) = (Folder::new(), "time,symbol,price,size\n1704187801,A,10,1");
    assert!(folder.write("q.csv", QUOTES).write("t.csv", trades).run("run q.csv --trades t.csv --db r.db").succeeded);
    folder.run("run q.csv -o r.db").fails_with("would overwrite a SQLite database");
    folder.run("experiment rate -o r.db").fails_with("would overwrite a SQLite database");
    for input in ["q.csv", "t.csv"] {
        folder.run(&format!("report r.db -o {input}")).fails_with("would overwrite the input of a run");
    }
    assert!(folder.read("q.csv") == QUOTES.as_bytes() && folder.run("report r.db").succeeded);
}

#[test]
fn digits_are_not_guessed_to_be_in_the_seventies() {
    let at =
        |time: &str, options: &str| run(&format!("{EACH} {options}"), format!("time,symbol,bid,ask\n{time},A,1,2"));
    for time in ["093000", "093000123", "143000123", "34200.1", "45293.39583"] {
        at(time, "").fails_with("give --time-unit");
    }
    at("20240102", "").fails_with("it seems to be a date");
    for (time, unit) in [("093000", ""), ("093000000", ""), ("34200", "--time-unit s")] {
        assert_eq!(at(time, &format!("--date 2024-01-02 {unit}")).rows()[0][2], "2024-01-02T09:30:00Z");
    }
    assert!(at("34200", "--time-unit s").said.contains("give --date"));
    assert!(at("930", "").said.contains("fall in 1970"));
}

#[test]
fn times_that_are_only_dates_get_a_note() {
    let text = "date,qtime,symbol,bid,ask\n2024-01-02,09:30:00,A,10,11";
    assert!(run(EACH, text).said.contains("give --columns time=NAME"));
    assert!(!run(&format!("{EACH} --columns time=qtime"), text).said.contains("note"));
}

#[test]
fn a_known_shape_hides_neither_a_header_nor_a_bad_first_row() {
    let (args, row) = (format!("{EACH} --symbol A"), "20200101 170010447,11,10,0");
    run(&args, format!("stamp,ask,bid,vol\n{row}")).fails_with("no `time` column");
    run(&args, format!("20200101 170000065,11,oops,0\n{row}")).fails_with("line 1, column 3");
    assert_eq!(run(&args, format!("20200101 170000065,,10,0\n{row}")).rows().len(), 2);
}

#[test]
fn columns_by_number_tell_ticks_and_titles_from_the_header() {
    for above in ["", "My export,,,\ntime,symbol,bid,ask\n"] {
        let text = format!("{above}1704187801,TS,10,11\n1704187802,TS,10,11");
        assert_eq!(run(&format!("{EACH} --columns time=1,symbol=2,bid=3,ask=4"), text).rows().len(), 2);
    }
}

#[test]
fn rows_between_stray_quote_marks_are_bad_rows() {
    let text = "time,symbol,bid,ask,note\n1,A,1,2,\"x\n2,A,1,2,\n3,A,1,2,\"ok\"\n4,A,1,2,\"a\n\"\"b\"\" c\"\r\n";
    run(EACH, text).fails_with("line 2: a stray quote mark joins all the rows up to line 4");
    let outcome = run(&format!("{EACH} --skip-bad-rows"), text);
    assert!(outcome.rows().len() == 1 && outcome.said.contains("skipped    3 bad rows"), "{outcome:?}");
}
