//! Real quotes, from the folder that `REPARA_DATA` names.

use crate::reference::{Quote, check_parabolas};
use crate::support::run_all_variants;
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
    assert!(said.contains("23412 quotes (and skipped 6587 trades)") && said.contains("bids: 2 missing"), "{said}");
}
