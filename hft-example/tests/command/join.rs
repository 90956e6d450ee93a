use crate::support::{Folder, run, run_all_variants};
use std::collections::HashMap;

const HEADER: &str = "time,symbol,bid,ask,price,size";

#[test]
fn each_forecast_has_the_vwap_of_the_trades_before_its_last_quote() {
    let feed = run("generate --quotes 3000 --symbols 5 --trade-share 0.3", "").out;
    for last in [1, 7, 100_000] {
        let (mut trades, mut vwaps) = (HashMap::<_, Vec<(f64, f64)>>::new(), HashMap::<_, Vec<_>>::new());
        for row in feed.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
            let trades = trades.entry(row[1]).or_default();
            if row[2].is_empty() {
                trades.push((row[4].parse().unwrap(), row[5].parse().unwrap()));
            } else {
                let sum = |part: fn(&(f64, f64)) -> f64| trades.iter().rev().take(last).map(part).sum::<f64>();
                vwaps.entry(row[1]).or_default().push(sum(|(price, size)| price * size) / sum(|&(_, size)| size));
            }
        }
        let outcome = run_all_variants(&format!("--window 30 --slide 4 --vwap-window {last}"), feed.as_bytes());
        assert!(outcome.rows().len() > 700);
        for row in outcome.rows() {
            let expected = vwaps[row[0]][29 + 4 * row[1].parse::<usize>().unwrap()];
            assert!((row[6].parse::<f64>().unwrap() / expected - 1.0).abs() < 1e-13, "{row:?}, not {expected}");
        }
    }
}

#[test]
fn the_signal_is_the_distance_past_the_fair_price_and_empty_without_one() {
    let rows = "1,A,9,11,,\n2,A,,,10,0\n2,A,,,10,\n2,A,,,0,5\n2,B,,,7,5\n3,A,9,11,,\n4,A,,,10,5\n5,A,9,11,,\n6,A,9,9.5,,\n7,A,10.25,11,,\n8,A,,9,,";
    let outcome = run("run - --window 1 --slide 1", format!("{HEADER}\n{rows}"));
    let joined: Vec<_> = outcome.rows().iter().map(|row| row[6..8].join(" ")).collect();
    assert_eq!(joined, [" ", " ", "10 0", "10 0.5", "10 -0.25", "10 1"]);
    assert!(outcome.said.contains("trades: 1 with no usable price, 2 with no volume"), "{}", outcome.said);
}

#[test]
fn a_huge_trade_leaves_no_trace_once_it_has_expired() {
    let rows = "1,A,,,3.3,1e17\n2,A,,,2,0.001\n3,A,,,4,0.001\n4,A,3,3,,";
    assert_eq!(run("run - --window 1 --vwap-window 2", format!("{HEADER}\n{rows}")).rows()[0][6], "3");
}

#[test]
fn two_files_give_what_one_does_whether_sorted_by_time_or_by_symbol() {
    let feed = run("generate --quotes 2000 --symbols 3 --trade-share 0.5", "").out;
    // A trade goes before a quote of its own time, so the generator's order must be made that.
    let mut lines: Vec<&str> = feed.lines().skip(1).collect();
    lines.sort_by_key(|line| (&line[..19], !line.contains(",,,")));
    let expected = run("run - --window 5 --slide 2 --vwap-window 9", format!("{HEADER}\n{}", lines.join("\n")));
    let (mut trades, mut quotes): (Vec<&str>, Vec<&str>) = lines.iter().partition(|line| line.contains(",,,"));
    let folder = Folder::new();
    for _ in ["by time", "by symbol"] {
        folder.write("q.csv", format!("{HEADER}\n{}", quotes.join("\n")));
        folder.write("t.csv", format!("time,symbol,price,size\n{}", trades.join("\n").replace(",,,", ",")));
        let outcome = folder.run("run q.csv --trades t.csv --window 5 --slide 2 --vwap-window 9");
        assert!(outcome.rows() == expected.rows() && outcome.said.lines().next() == expected.said.lines().next());
        [&mut trades, &mut quotes].into_iter().for_each(|lines| lines.sort_by_key(|line| &line[20..24]));
    }
}

#[test]
fn a_second_file_that_does_not_fit_is_told() {
    let folder = Folder::new();
    folder
        .write("q.csv", format!("{HEADER}\n10,A,1,2,,\n11,A,,,5,5"))
        .write("late.csv", "time,symbol,price,size\n99,A,1,1");
    let said = folder.run("run q.csv --trades late.csv").said;
    assert!(
        said.contains("don't overlap the quotes") && said.contains("1 trades among the quotes were ignored"),
        "{said}"
    );
    folder
        .write("bad.csv", "time,symbol,price,size\n1,A,1,x")
        .run("run q.csv --trades bad.csv")
        .fails_with("bad.csv, line 2, column 4");
    assert!(folder.run("run q.csv --trades bad.csv --skip-bad-rows").said.contains("skipped    1 bad rows"));
    folder
        .write("none.csv", "time,symbol,bid,ask\n")
        .run("run q.csv --trades none.csv")
        .fails_with("no `price` column");
    folder.run("run q.csv --trades late.csv -o late.csv").fails_with("would overwrite the input, late.csv");
}
