//! Real quotes, from the folder that `REPARA_DATA` names.

use crate::cluster::assert_same_on_a_cluster;
use crate::reference::{Quote, check_parabolas};
use crate::running::Running;
use crate::support::{Folder, VARIANTS, run, run_all_variants};
use std::collections::HashMap;
use std::{env, fs, path::Path};

fn read(file: &str) -> String {
    let folder = env::var_os("REPARA_DATA").expect("set REPARA_DATA to the folder of real data");
    fs::read_to_string(Path::new(&folder).join("market").join(file)).unwrap()
}

fn check(text: &str, size: usize, slide: usize, quote: impl Fn(Vec<&str>) -> Option<Quote>) -> String {
    let quotes: Vec<Quote> = text.lines().skip(1).filter_map(|line| quote(line.split(',').collect())).collect();
    let args = format!("--window {size} --slide {slide}");
    let parabolas = run_all_variants(&args, text.as_bytes());
    println!("the largest relative error is {:e}", check_parabolas(&parabolas.rows(), &quotes, size, slide));
    assert_same_on_a_cluster(&args, text.as_bytes());
    let reversions = run_all_variants(&format!("{args} --model reversion"), text.as_bytes());
    assert_eq!(reversions.rows().len(), parabolas.rows().len());
    for (reversion, parabola) in reversions.rows().iter().zip(parabolas.rows()) {
        let ratio = |side: usize| reversion[side].parse::<f64>().unwrap() / parabola[side].parse::<f64>().unwrap();
        assert!([3, 4].into_iter().all(|side| (0.5..2.0).contains(&ratio(side))), "{reversion:?} beside {parabola:?}");
    }
    parabolas.said
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn tardis() {
    let said = check(&read("tardis/quotes.csv"), 1000, 25, |row| {
        let time = row[2].parse::<i64>().unwrap() * 1000;
        Some(Quote { symbol: row[1].to_owned(), time, prices: [row[6].parse().ok(), row[5].parse().ok()] })
    });
    assert!(said.contains("9999 quotes") && said.contains("forecasts  360,"), "{said}");
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn reuters() {
    let said = check(&read("reuters/TradesAndQuotes.csv"), 20, 5, |row| {
        let time = format!("2005-12-27T{}Z", row[2]).parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64;
        (row[4] == "Quote").then(|| Quote {
            symbol: row[0].to_owned(),
            time,
            prices: [row[10].parse().ok(), row[14].parse().ok()],
        })
    });
    assert!(said.contains("23412 quotes and 6587 trades") && said.contains("bids: 2 missing"), "{said}");
}

/// The file's own column is cumulative. Each trade is followed by a made-up quote, whose forecast shows the VWAP.
#[test]
#[ignore = "reads REPARA_DATA"]
fn the_vwap_is_that_of_the_reuters_file() {
    let (text, mut theirs) = (read("reuters/TradesAndQuotes.csv"), Vec::new());
    let mut probed = text.lines().next().unwrap().to_owned();
    for line in text.lines().filter(|line| line.contains(",Trade,")) {
        let mut row: Vec<&str> = line.split(',').collect();
        probed += &format!("\n{line}");
        if let Ok(vwap) = row[8].parse::<f64>()
            && !row[6].is_empty()
        {
            theirs.push((row[0], vwap));
            (row[4], row[10], row[14]) = ("Quote", row[6], row[6]);
            probed += &format!("\n{}", row.join(","));
        }
    }
    theirs.sort_by_key(|&(symbol, _)| symbol);
    let outcome = run("run - --window 1 --slide 1 --vwap-window 100000", probed);
    let (ours, mut differing) = (outcome.rows(), HashMap::<&str, usize>::new());
    assert_eq!(ours.len(), theirs.len());
    for (row, &(symbol, vwap)) in ours.iter().zip(&theirs).filter(|(row, _)| !row[6].is_empty()) {
        if (row[6].parse::<f64>().unwrap() - vwap).abs() > 1e-4 {
            *differing.entry(symbol).or_default() += 1;
        }
    }
    println!("of {} trades, these differ: {differing:?}", theirs.len());
    assert!(
        theirs.len() > 6500 && differing.keys().all(|symbol| ["HPQ", "PFE", "WYE"].contains(symbol)),
        "{differing:?}"
    );
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn every_variant_stores_the_same_rows_from_a_file_and_over_tcp() {
    for (files, quotes, trades, window) in [
        (&["reuters/TradesAndQuotes.csv"][..], 23_412, 6587, "--window 20 --slide 5"),
        (&["tardis/quotes.csv", "tardis/trades.csv"], 9999, 9999, ""),
    ] {
        let folder = Folder::new();
        files.iter().zip(["quotes.csv", "trades.csv"]).for_each(|(file, name)| _ = folder.write(name, read(file)));
        let input = if files.len() == 1 { "quotes.csv" } else { "quotes.csv --trades trades.csv" };
        let (feed, address) = Running::feed(&folder, &format!("{input} --clients 5"));
        for (variant, input) in VARIANTS.iter().flat_map(|variant| [(variant, input), (variant, &address)]) {
            let outcome = folder.run(&format!("run {input} {window} --variant {variant} --db results.db"));
            assert!(
                outcome.succeeded && outcome.said.contains(&format!("{quotes} quotes and {trades} trades")),
                "{}",
                outcome.said
            );
        }
        assert!(feed.finish().succeeded);
        let rows = |run| folder.query(&format!("SELECT * FROM results WHERE run = {run} ORDER BY symbol, window"));
        let without_run =
            |run| rows(run).iter().map(|row| row.split_once('|').unwrap().1.to_owned()).collect::<Vec<_>>();
        assert!(rows(1).len() >= 360 && (2..=10).all(|run| without_run(run) == without_run(1)));
        assert_ne!(folder.query("SELECT count(vwap) FROM results"), ["0"]);
        assert!(folder.run("report results.db").succeeded && folder.read("report.html").len() > 10_000);
    }
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn the_other_vendors_files_need_no_option() {
    let folder = Folder::new();
    for (file, expected) in [
        ("taq-monthly/taq.csv", "10000 quotes and 0 trades\nquoted     from 2022-02-20T11:24:34Z"),
        ("histdata/quote_tick_data.csv", "9500 quotes and 0 trades\nquoted     from 2020-01-01T22:00:00.065Z"),
        (
            "nyse-daily-taq/EQY_US_ALL_BBO_20260401.head.psv",
            "68 quotes and 0 trades\nquoted     from 2026-04-01T07:59:00.016426629Z",
        ),
    ] {
        let name = file.split_once('/').unwrap().1;
        let outcome = folder.write(name, read(file)).run(&format!("run {name} --window 3 --db results.db"));
        assert!(folder.run("report results.db").succeeded);
        assert!(!outcome.rows().is_empty() && outcome.said.contains(expected), "{}", outcome.said);
    }
}

/// The expected price is that of ZEXIT's seven trades that were neither cancelled nor repeats.
#[test]
#[ignore = "reads REPARA_DATA"]
fn the_vwap_of_the_nyse_file_has_only_trades_that_stand() {
    let folder = Folder::new();
    folder.write("TRADE_20250701.psv", read("nyse-daily-taq/EQY_US_ALL_TRADE_20250701.psv"));
    folder.write("q.csv", "time,symbol,bid,ask\n2025-07-01T13:29:00Z,ZEXIT,10,11\n2025-07-01T23:00:00Z,ZEXIT,10,11\n");
    let outcome = folder.run("run q.csv --trades TRADE_20250701.psv --window 1 --slide 1");
    let rows = outcome.rows();
    assert!(rows[0][6].is_empty() && (rows[1][6].parse::<f64>().unwrap() - 10.1392).abs() < 5e-5, "{rows:?}");
    assert!(outcome.said.contains("left out   3 cancelled trades"), "{}", outcome.said);
}
