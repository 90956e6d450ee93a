//! Ticks that are out of order, or that aren't one instrument's prices.

use crate::support::{Folder, run, run_all_variants};

/// Each quote is its second since a midnight, its bid and its ask.
fn quotes(all: impl IntoIterator<Item = (i64, f64, f64)>) -> String {
    let rows = all.into_iter().map(|(second, bid, ask)| format!("{},A,{bid},{ask}\n", 1_767_571_200 + second));
    format!("time,symbol,bid,ask\n{}", String::from_iter(rows))
}

fn steady(seconds: impl IntoIterator<Item = i64>, bid: f64) -> impl Iterator<Item = (i64, f64, f64)> {
    seconds.into_iter().map(move |second| (second, bid + (second % 3) as f64 / 64.0, bid + 0.125))
}

#[test]
fn a_file_that_is_newest_first_is_refused() {
    run("run -", quotes(steady((0..9).rev(), 50.0))).fails_with("standard input is newest first");
    run("run -", quotes(steady((0..900).rev().map(|nth| nth / 100), 50.0))).fails_with("newest first");
    let trades = String::from_iter((0..9).rev().map(|second| format!("{},A,50,1\n", 1_767_571_200 + second)));
    let folder = Folder::new();
    folder.write("q.csv", quotes(steady(0..9, 50.0))).write("t.csv", format!("time,symbol,price,size\n{trades}"));
    folder.run("run q.csv --trades t.csv").fails_with("t.csv is newest first");
}

#[test]
fn two_series_in_turn_are_refused() {
    let mixed = steady(0..5, 50.0).zip(steady(600..605, 60.0)).flat_map(|(one, other)| [one, other]);
    run("run -", quotes(mixed)).fails_with("is out of order");
}

#[test]
fn no_window_is_fitted_across_a_large_step_back() {
    let options = "--window 8 --slide 100 --horizon 0s";
    let outcome = run_all_variants(options, quotes(steady(100..104, 60.0).chain(steady(0..4, 50.0))).as_bytes());
    let alone = run("run - --window 4 --horizon 0s", quotes(steady(0..4, 50.0)));
    assert_eq!([outcome.rows()[0][3], outcome.rows()[0][5]], [alone.rows()[0][3], "resumed"]);
    let jittered = run_all_variants(options, quotes(steady([0, 2, 1, 3, 5, 4, 6, 7], 50.0)).as_bytes());
    assert_eq!(jittered.rows()[0][5], "ok/flat");
}

#[test]
fn rows_that_turn_backwards_late_give_no_forecast_from_later_quotes() {
    let file = quotes(steady(0..4000, 50.0).chain(steady((4000..4008).rev(), 51.0)));
    let outcome = run_all_variants("--window 8 --slide 4000 --horizon 0s", file.as_bytes());
    assert_eq!(outcome.rows()[1][3..6], ["51.015625", "51.125", "resumed"]);
}

#[test]
fn an_auctions_quotes_are_no_prices_and_slightly_crossed_ones_are() {
    for (bid, ask, forecasts) in [(57.5, 50.125, 9), (57.5, 43.0, 4), (200.0, 10.0, 4)] {
        let auction = (6..11).map(|second| (second, bid, ask));
        let file = quotes(steady(0..6, 50.0).chain(auction).chain(steady(11..14, 50.0)));
        let outcome = run_all_variants("--window 6 --slide 1", file.as_bytes());
        assert!(outcome.said.contains("left out   5 quotes that are crossed as in an auction"), "{}", outcome.said);
        assert_eq!(outcome.rows().len(), forecasts);
        let prices = outcome.rows().into_iter().flat_map(|row| [row[3], row[4]]).filter(|price| !price.is_empty());
        assert!(prices.into_iter().all(|price| (price.parse::<f64>().unwrap() - 50.0).abs() < 0.25), "{}", outcome.out);
    }
    let outcome =
        run("run -", quotes([(0, 55.0, 45.0)].into_iter().chain(steady(1..6, 50.0)).chain([(6, 50.25, 50.0)])));
    assert!(outcome.said.contains("left out   1 quotes") && outcome.said.contains("kept       1 crossed"));
}

#[test]
fn symbols_under_another_name_are_asked_for_and_the_advice_works() {
    let folder = Folder::new();
    folder.write("q.csv", quotes(steady(9..10, 50.0)));
    for (name, other_price) in [("id", 50), ("Papier", 80)] {
        let rows = (0..4).map(|second| format!("{0},A,50,1\n{0},B,{other_price},1\n", 1_767_571_200 + second));
        folder.write("t.csv", format!("time,{name},price,size\n{}", String::from_iter(rows)));
        let (command, advice) = ("run q.csv --window 1 --trades t.csv", format!("symbol={}", name.to_lowercase()));
        folder.run(command).fails_with(&format!("add {advice} to --trades-columns"));
        folder.run(&format!("{command} --symbol A")).fails_with(&advice);
        assert_eq!(folder.run(&format!("{command} --trades-columns {advice}")).rows()[0][6], "50");
    }
}

#[test]
fn a_number_that_is_no_time_leads_to_the_column_that_is() {
    let file = "time,clock,bid,ask\n20260105,14:30:00,1,2\n";
    run("run - --symbol A", file).fails_with("add date=1,time=NAME to --columns");
    assert_eq!(
        run("run - --symbol A --window 1 --columns date=1,time=clock", file).rows()[0][2],
        "2026-01-05T14:30:00Z"
    );
    let outcome = run("run - --symbol A", "time,received,bid,ask\n17,1767571200123,1,2\n");
    outcome.fails_with("add time=2 to --columns");
    assert!(!outcome.said.contains("--time-unit"));
}

#[test]
fn a_file_whose_trades_are_all_left_out_is_an_error() {
    let file = "time,symbol,type,price,size,bid,ask\n1767571200,A,1,50,3,49,51\n1767571201,A,2,52,1,49,53\n";
    run("run -", file).fails_with("every trade of the input is left out: 2 rows of other types");
    for columns in ["type=_", "price=price,size=size"] {
        assert_eq!(run(&format!("run - --window 2 --columns {columns}"), file).rows()[0][6], "50.5");
    }
    let folder = Folder::new();
    folder
        .write("q.csv", quotes(steady(0..2, 50.0)))
        .write("t.csv", "time,symbol,price,size,cancelled\n1767571200,A,50,1,true\n");
    folder.run("run q.csv --trades t.csv").fails_with("every trade of t.csv is left out: 1 cancelled");
    folder.write("t.csv", "time,symbol,price,size\n1767571200,A,50,0\n");
    folder.run("run q.csv --trades t.csv").fails_with("1 have no volume");
}
