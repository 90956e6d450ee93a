//! The report as HTML. maud escapes all text that is put into it.

use super::chart::{self, LINES};
use super::read::{Charted, Report};
use super::score::Score;
use crate::tick::timestamp;
use anyhow::Result;
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;
use std::time::Duration;

pub fn of(report: &Report) -> Result<String> {
    let setting = |name: &str| report.settings.get(name).map_or("", String::as_str);
    let charts: Vec<Markup> = report.charted.iter().map(symbol).collect::<Result<_>>()?;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Forecasts for " (setting("input")) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Forecasts for " (setting("input")) }
                (introduction(report))
                h2 { "Forecast error" }
                (errors(report))
                h2 { "Prices" }
                p.aside {
                    "Candles are quoted mid prices: hollow if they rose, filled if they fell. "
                    "Forecasts stand where they were made. Times are in UTC."
                }
                p.aside {
                    @for (name, RGBColor(red, green, blue), _) in LINES {
                        span.key style=(format!("background: rgb({red}, {green}, {blue})")) {} (name)
                    }
                }
                @for chart in charts { (chart) }
                div.beside { section { (latencies(report)) } section { (counts(report)) } }
            }
        }
    };
    Ok(page.into_string())
}

fn introduction(Report { run, runs, settings, score, symbols, .. }: &Report) -> Markup {
    let setting = |name: &str| settings.get(name).map_or("", String::as_str);
    let horizon = setting("horizon_ns")
        .parse()
        .map_or("one slide".to_owned(), |horizon| format!("{:?}", Duration::from_nanos(horizon)));
    html! {
        p {
            (counted(score.forecasts, "forecast")) " for " (counted(*symbols as u64, "symbol")) ": a " (setting("model"))
            " over " (setting("window")) " quotes, every " (setting("slide")) ", looking " (horizon) " ahead. "
            "The VWAP is over the last " (setting("vwap_window")) " trades"
            @if let Some(trades) = settings.get("trades") { ", from " (trades) } "."
        }
        p.aside { "Run " (run) " of " (runs) ", started " (setting("started").split('.').next().unwrap_or_default()) " UTC, variant " (setting("variant")) "." }
        @match setting("state") {
            "finished" => {}
            "unfinished" => p.warning { "This run is unfinished: it is still going, or it was killed. These are its results so far." }
            "failed" => p.warning { "This run failed, and these are its results until then. " (setting("error")) }
            state => p.warning { "This run was " (state) " before the end of its input." }
        }
    }
}

fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

fn verdict(Score { scored, model, naive, .. }: &Score) -> String {
    let compared = "the naive forecast that the last price will hold";
    match model / naive {
        _ if *scored == 0 => "No forecast could be scored.".to_owned(),
        _ if model == naive => format!("The model does just as well as {compared}."),
        _ if *naive == 0.0 => format!("The model does worse than {compared}, which was always right."),
        ratio => format!(
            "The model does {} than {compared}: its mean error is {ratio:.2} times as large.",
            if ratio < 1.0 { "better" } else { "worse" }
        ),
    }
}

fn errors(report: &Report) -> Markup {
    let row = |name: &str, score: &Score| {
        let mean = |sum: f64, decimals: usize, unit: &str| {
            if score.scored == 0 { "–".to_owned() } else { format!("{:.decimals$}{unit}", sum / score.scored as f64) }
        };
        html! {
            tr {
                td { (name) } td { (HumanCount(score.forecasts)) } td { (HumanCount(score.scored)) }
                td { (mean(score.model, 2, "")) } td { (mean(score.naive, 2, "")) }
                td { (mean(100.0 * score.wins as f64, 0, "%")) } td { (mean(100.0 * score.losses as f64, 0, "%")) }
            }
        }
    };
    html! {
        p { strong { (verdict(&report.score)) } }
        div.wide { table {
            thead { tr { @for title in ["symbol", "forecasts", "scored", "model's error, bp", "last price's error, bp", "model nearer", "model further"] { th { (title) } } } }
            tbody {
                (row("all symbols", &report.score))
                @for charted in &report.charted { (row(&charted.symbol, &charted.score)) }
            }
        } }
        p.aside {
            "Errors are mean absolute errors of the bid and the ask, in basis points. A forecast is held against the prices at "
            "the end of the window nearest to its target time. It isn't scored if none ends within half the horizon of that."
        }
    }
}

fn symbol(Charted { symbol, score, windows_in_a_bar, bars }: &Charted) -> Result<Markup> {
    Ok(html! {
        h3 {
            bdi { (symbol) } " "
            small {
                (counted(score.forecasts, "window")) ", " (windows_in_a_bar) " to a candle"
                @if let Some(first) = bars.first() { ", from " (timestamp(first.time).strftime("%Y-%m-%d")) }
                @if bars.iter().all(|bar| bar.vwap.is_none()) { "; no trades" }
            }
        }
        (PreEscaped(chart::of(bars)?))
    })
}

fn latencies(Report { latencies, .. }: &Report) -> Markup {
    html! {
        h2 { "Latency" }
        table { @for &(percentile, nanoseconds) in latencies {
            tr {
                td { @if percentile == 100.0 { "highest" } @else { "p" (percentile) } }
                td { (format!("{:.1?}", Duration::from_nanos(nanoseconds.unsigned_abs()))) }
            }
        } }
        p.aside {
            "From reading a window's last quote until its row reached the outputs. A file is read ahead, so there this is "
            "mostly time spent in queues."
        }
    }
}

fn counts(Report { counts, .. }: &Report) -> Markup {
    html! {
        h2 { "Read and dropped" }
        @if counts.is_empty() { p { "The counts are stored when a run ends." } }
        table { @for (name, count) in counts {
            @if *count > 0 || ["quotes", "trades", "bad_rows", "quotes_dropped"].contains(&name.as_str()) {
                tr { td { (label(name)) } td { (HumanCount(count.unsigned_abs())) } }
            }
        } }
    }
}

fn label(count: &str) -> String {
    match count.split_once('_') {
        Some((side @ ("bids" | "asks"), why)) => format!("{side} dropped as {}", why.replace('_', "-")),
        Some(("trades", why @ ("without_price" | "without_volume" | "far_off"))) => {
            format!("trades dropped, {}", why.replace('_', " "))
        }
        Some(("bad", _)) => "bad rows skipped".to_owned(),
        None if count == "crossed" => "crossed quotes, kept".to_owned(),
        None if count == "backwards" => "times that go backwards, kept".to_owned(),
        _ => count.replace('_', " ").replace("vwap", "a VWAP"),
    }
}
