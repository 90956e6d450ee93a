use crate::reference::{Quote, check_parabolas};
use crate::support::{Folder, run, run_all_variants};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

fn csv(rows: impl IntoIterator<Item = (f64, f64)>) -> String {
    let rows = rows.into_iter().map(|(seconds, price)| format!("{},A,{price},{price}\n", 1e9 + seconds));
    format!("time,symbol,bid,ask\n{}", rows.collect::<String>())
}

/// The bid and the status of the one window that holds all the rows.
fn forecast(args: &str, rows: &[(f64, f64)]) -> (f64, String) {
    let outcome = run(&format!("run - --window {} {args}", rows.len()), csv(rows.iter().copied()));
    let [row] = &outcome.rows()[..] else { panic!("{outcome:?}") };
    (row[3].parse().unwrap(), row[5].to_owned())
}

#[track_caller]
fn assert_near((price, status): (f64, String), expected: f64, expected_status: &str) {
    assert!((price / expected - 1.0).abs() < 1e-9 && status == expected_status, "{price} {status}, not {expected}");
}

#[test]
fn the_variants_agree_with_each_other_and_with_exact_least_squares() {
    let feed = run("generate --quotes 3000 --symbols 9 --hot 0.5", "").out;
    // Every seventh quote loses its bid.
    let one_sided = |(number, line): (usize, &str)| {
        let mut row: Vec<_> = line.split(',').collect();
        row[2] = if number % 7 == 6 { "" } else { row[2] };
        row.join(",")
    };
    let lines: Vec<String> = feed.lines().enumerate().map(one_sided).collect();
    let quotes = lines[1..].iter().map(|line| line.split(',').collect::<Vec<_>>()).map(|row| Quote {
        symbol: row[1].to_owned(),
        time: row[0].parse().unwrap(),
        prices: [row[2].parse().ok(), row[3].parse().ok()],
    });
    let (quotes, feed): (Vec<_>, _) = (quotes.collect(), lines.join("\n"));
    for (size, slide) in [(50, 20), (10, 33)] {
        let outcome = run_all_variants(&format!("--window {size} --slide {slide}"), feed.as_bytes());
        check_parabolas(&outcome.rows(), &quotes, size, slide);
    }
    assert!(run_all_variants("--window 50 --model reversion", feed.as_bytes()).rows().len() > 90);
}

#[test]
fn the_horizon_counts_from_the_last_quote() {
    let curve = |t: f64| 100.0 + t - 0.01 * t * t;
    let rows: Vec<_> = (0..=40).map(f64::from).map(|t| (t, curve(t))).collect();
    assert_near(forecast("--horizon 0s", &rows), curve(40.0), "ok");
    assert_near(forecast("--horizon 1500ms", &rows), curve(41.5), "ok");
    assert_near(forecast("--slide 10", &rows), curve(40.0 + 40.0 * 10.0 / 41.0), "ok");
    let mut late_last = rows;
    late_last.swap(39, 40);
    assert_near(forecast("--horizon 2s", &late_last), curve(41.0), "ok");
}

#[test]
fn reversion_finds_slow_fast_and_growing_exponentials() {
    for (size, rate) in [(5.0, 0.001), (5.0, 0.03), (-5.0, 0.4), (0.1, -0.02)] {
        let curve = |t: f64| 100.0 + size * (-rate * t).exp();
        let rows: Vec<_> = (0..200).map(f64::from).map(|t| (t, curve(t))).collect();
        assert_near(forecast("--model reversion --horizon 10s", &rows), curve(209.0), "ok");
    }
}

#[test]
fn too_little_variety_gives_a_lower_degree() {
    for model in ["parabola", "reversion"] {
        let args = format!("--model {model} --horizon 1s");
        assert_near(forecast(&args, &[(0.0, 7.5), (1.0, 7.5), (2.0, 7.5)]), 7.5, "flat");
        assert_near(forecast(&args, &[(0.0, 10.0), (0.0, 12.0), (2.0, 15.0)]), 17.0, "linear");
        assert_near(forecast(&args, &[(3.0, 10.0), (3.0, 12.0), (3.0, 17.0)]), 13.0, "constant");
        assert_near(forecast(&args, &[(3.0, 10.0)]), 10.0, "flat");
    }
    // A step has no best exponential.
    let step = [(0.0, 10.0), (1.0, 10.0), (2.0, 9.0), (3.0, 14.0)];
    assert_near(forecast("--model reversion --horizon 0s", &step), 12.4, "unconverged");
    let doubling = [(0.0, 11.0), (1.0, 12.0), (2.0, 14.0), (3.0, 18.0)];
    assert_near(forecast("--model reversion --horizon 3s", &doubling), 74.0, "ok");
    assert_near(forecast("--model reversion --horizon 4s", &doubling), 26.4, "explosive");
}

#[test]
fn only_the_quotes_since_a_break_are_fitted_and_it_adds_nothing_to_the_horizon() {
    let morning = |t: f64| 21.0 + 0.001 * t;
    for (pause, pace) in [(17.5 * 3600.0, 1.0), (300.0, 0.5), (5400.0, 60.0)] {
        let evening = (0..20).map(|nth| (f64::from(nth) * pace, 20.0 + 0.01 * f64::from(nth % 2)));
        let resumed = (0..20).map(f64::from).map(|nth| (pause + (19.0 + nth) * pace, morning(nth)));
        let rows: Vec<_> = evening.chain(resumed).collect();
        assert_near(forecast("--slide 2", &rows), morning(19.0 + 38.0 * 2.0 / 40.0), "resumed");
        assert_near(forecast("--horizon 0s", &rows[..21]), morning(0.0), "resumed");
    }
    // Daily prices, and a weekend between them.
    let days: Vec<_> = [0.0, 1.0, 2.0, 3.0, 4.0, 7.0, 8.0].map(|day| (day * 86_400.0, morning(day))).into();
    assert_near(forecast("--horizon 24h", &days), morning(9.0), "ok");
}

#[test]
fn a_bad_first_quote_or_a_split_is_not_fitted() {
    let after = (1..9).map(f64::from).map(|t| (t, 50.0 + 0.01 * t));
    let outcome = run("run - --window 8 --horizon 0s", csv([(0.0, 9999.0)].into_iter().chain(after)));
    let row = &outcome.rows()[0];
    assert_near((row[3].parse().unwrap(), row[5].to_owned()), 50.08, "resumed");
}

#[test]
fn at_the_default_horizon_no_forecast_leaves_its_window_far_behind() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut time, mut price) = (0.0, 40.0);
    let step = |_| {
        time += 10f64.powi(random.random_range(-3..5)) * f64::from(random.random_range(0..3));
        price += 0.01 * f64::from(random.random_range(-3i32..=3).pow(3));
        (time, price)
    };
    let rows: Vec<_> = (0..1500).map(step).collect();
    for (model, size, slide) in [("parabola", 3, 25), ("parabola", 12, 6), ("reversion", 11, 1)] {
        let outcome = run(&format!("run - --window {size} --slide {slide} --model {model}"), csv(rows.iter().copied()));
        for (row, window) in outcome.rows().iter().zip(rows.windows(size).step_by(slide)) {
            let prices = || window.iter().map(|&(_, price)| price);
            let (low, high) = (prices().fold(f64::MAX, f64::min), prices().fold(0.0, f64::max));
            let (bid, margin) = (row[3].parse::<f64>().unwrap(), 2.0 * (high - low) + 1e-9);
            assert!((low - margin..=high + margin).contains(&bid), "{row:?}");
            assert!(row[5] != "runaway" || row[3] == row[8], "{row:?}");
        }
        assert!(outcome.out.contains(",runaway,"));
    }
}

#[test]
fn prices_below_zero_are_forecast_and_reported() {
    let rows: String =
        (0..60).map(|t| format!("{t},{},{}\n", f64::from(t - 30) / 4.0, f64::from(t - 29) / 4.0)).collect();
    let folder = Folder::new();
    let outcome = folder
        .write("spread.csv", format!("time,bid,ask\n{rows}"))
        .run("run spread.csv --window 8 --slide 1 --horizon 1s --db r.db");
    assert_eq!(outcome.rows().len(), 53);
    for (row, next) in outcome.rows().iter().zip(8..) {
        assert!(
            (row[3].parse::<f64>().unwrap() - f64::from(next - 30) / 4.0).abs() < 1e-9 && row[5] == "ok",
            "{row:?}"
        );
    }
    let page = folder.run("report r.db -o -").out;
    assert!(page.contains("<svg") && !page.contains("NaN") && !page.contains(">inf"));
}

#[test]
fn a_side_with_no_price_is_empty() {
    let outcome = run("run - --window 2", "time,symbol,bid,ask\n1,A,0,5\n2,A,,\n3,A,NaN,5\n");
    assert_eq!(
        outcome.rows(),
        [["A", "0", "1970-01-01T00:00:03Z", "", "5", "missing/flat", "", "", "", "5", "1970-01-01T00:00:28Z"]]
    );
    assert!(
        outcome.said.contains("dropped    1 quotes") && outcome.said.contains("bids: 1 missing, 1 zero, 1 non-finite")
    );
}

#[test]
fn the_suggested_window_fills() {
    let feed = csv((0..81).map(|t| (f64::from(t), 5.0)));
    let said = run("run -", &feed).said;
    assert!(said.ends_with(
        "No window ever filled: a window is 1000 quotes, and the busiest symbol has 81. Try --window 20 --slide 5.\n"
    ));
    assert!(!run("run - --window 20 --slide 5", &feed).said.contains("No window"));
}
