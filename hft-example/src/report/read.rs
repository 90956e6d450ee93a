//! Gathers what a report shows, in two passes over a run's results.

use super::score::{Score, Scorer, Sides};
use crate::quoted::Candle;
use crate::tick::Time;
use anyhow::{Context, Result};
use foldhash::{HashMap, HashMapExt};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension};
use std::cmp::Reverse;

const BUSIEST: usize = 6;
const MOST_CANDLES: u64 = 120;

pub struct Report {
    pub run: i64,
    pub runs: i64,
    /// The columns of `runs` that have a value.
    pub settings: HashMap<String, String>,
    pub counts: Vec<(String, i64)>,
    /// Percentiles, with nanoseconds.
    pub latencies: Vec<(f64, i64)>,
    pub score: Score,
    pub symbols: usize,
    pub charted: Vec<Charted>,
}

pub struct Charted {
    pub symbol: String,
    pub score: Score,
    pub windows_in_a_bar: u64,
    pub bars: Vec<Bar>,
}

/// Some windows in a row. All but the candle is the last one's.
#[derive(Clone, Copy)]
pub struct Bar {
    pub candle: Candle,
    pub time: Time,
    pub forecast: Sides,
    pub vwap: Option<f64>,
}

pub fn report(database: &Connection, run: Option<i64>, chosen: &[String]) -> Result<Report> {
    let (runs, latest): (i64, Option<i64>) =
        database.query_row("SELECT count(*), max(id) FROM runs", [], |row| row.try_into())?;
    let latest = latest.context("it has no run")?;
    let run = run.unwrap_or(latest);
    let settings = settings(database, run)?.with_context(|| format!("it has no run {run}: the latest is {latest}"))?;
    let mut scores = scores(database, run)?;
    scores.sort_by(|one, other| (Reverse(one.1.forecasts), &one.0).cmp(&(Reverse(other.1.forecasts), &other.0)));
    let find = |name: &String| {
        scores
            .iter()
            .find(|(symbol, _)| symbol == name)
            .with_context(|| format!("run {run} has no result for the symbol {name:?}"))
    };
    let shown: Vec<_> = if chosen.is_empty() {
        scores.iter().take(BUSIEST).collect()
    } else {
        chosen.iter().map(find).collect::<Result<_>>()?
    };
    let mut charted: Vec<Charted> = Vec::new();
    for (symbol, score) in shown {
        if charted.iter().all(|earlier| earlier.symbol != *symbol) {
            charted.push(Charted {
                symbol: symbol.clone(),
                score: *score,
                windows_in_a_bar: score.forecasts.div_ceil(MOST_CANDLES),
                bars: Vec::new(),
            });
        }
    }
    add_bars(database, run, &mut charted)?;
    Ok(Report {
        run,
        runs,
        settings,
        counts: pairs(database, "SELECT name, count FROM counts WHERE run = ? ORDER BY rowid", run)?,
        latencies: pairs(
            database,
            "SELECT percentile, latency_ns FROM latencies WHERE run = ? ORDER BY percentile",
            run,
        )?,
        score: scores.iter().fold(Score::default(), |sum, (_, score)| sum.plus(score)),
        symbols: scores.len(),
        charted,
    })
}

fn pairs<K: rusqlite::types::FromSql>(database: &Connection, query: &str, run: i64) -> rusqlite::Result<Vec<(K, i64)>> {
    database.prepare(query)?.query_map([run], |row| row.try_into())?.collect()
}

fn settings(database: &Connection, run: i64) -> rusqlite::Result<Option<HashMap<String, String>>> {
    let found = database.query_row("SELECT * FROM runs WHERE id = ?", [run], |row| {
        let text = |name: &str| match row.get(name).ok()? {
            Value::Text(text) => Some(text),
            Value::Integer(number) => Some(number.to_string()),
            _ => None,
        };
        Ok(row.as_ref().column_names().filter_map(|name| Some((name.to_owned(), text(name)?))).collect())
    });
    found.optional()
}

fn scores(database: &Connection, run: i64) -> Result<Vec<(String, Score)>> {
    let mut query = database.prepare(
        "SELECT symbol, time_ns, last_bid, last_ask, target_ns, bid, ask FROM results WHERE run = ? ORDER BY rowid",
    )?;
    let (mut rows, mut scorers) = (query.query([run])?, HashMap::<String, Scorer>::new());
    while let Some(row) = rows.next()? {
        let (symbol, time, last_bid, last_ask, target, bid, ask) = row.try_into()?;
        scorers.entry(symbol).or_default().add(time, [last_bid, last_ask], target, [bid, ask]);
    }
    Ok(scorers.into_iter().map(|(symbol, scorer)| (symbol, scorer.finish())).collect())
}

fn add_bars(database: &Connection, run: i64, charted: &mut [Charted]) -> Result<()> {
    let mut query = database.prepare(
        "SELECT symbol, open, high, low, close, time_ns, bid, ask, vwap FROM results WHERE run = ? ORDER BY rowid",
    )?;
    let (mut rows, mut seen) = (query.query([run])?, vec![0; charted.len()]);
    while let Some(row) = rows.next()? {
        let symbol = row.get_ref(0)?.as_str()?;
        let Some((chart, seen)) = charted.iter_mut().zip(&mut seen).find(|(chart, _)| chart.symbol == symbol) else {
            continue;
        };
        let (_, open, high, low, close, time, bid, ask, vwap): (String, _, _, _, _, _, _, _, _) = row.try_into()?;
        let bar = Bar { candle: Candle { open, high, low, close }, time, forecast: [bid, ask], vwap };
        match chart.bars.last_mut().filter(|_| *seen % chart.windows_in_a_bar != 0) {
            Some(last) => *last = Bar { candle: last.candle.then(bar.candle), ..bar },
            None => chart.bars.push(bar),
        }
        *seen += 1;
    }
    Ok(())
}
