//! `hft-example report`: one page about a run, whose size doesn't grow with the run's.

mod chart;
mod page;
mod read;
mod score;

use crate::arguments::{name_of, refuse_to_overwrite};
use crate::destination;
use crate::store::schema;
use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::PathBuf;

const MOST_SYMBOLS: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// A database that `run --db` has written
    db: PathBuf,
    /// Where the page goes, or - for standard output
    #[arg(long, short, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// Chart this symbol; give it again for more [default: the 6 busiest]
    #[arg(long, value_name = "S")]
    symbol: Vec<String>,
    /// The number of the run [default: the latest]
    #[arg(long, value_name = "N")]
    run: Option<i64>,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(args.symbol.len() <= MOST_SYMBOLS, "a report charts at most {MOST_SYMBOLS} symbols");
    refuse_to_overwrite("database", &args.db, &args.output)?;
    let report = schema::open_to_read(&args.db)
        .and_then(|mut database| read::report(&*database.transaction()?, args.run, &args.symbol));
    let page = page::of(&report.with_context(|| format!("cannot report on {}", name_of(&args.db)))?)?;
    let (mut output, name) = destination::open(&args.output)?;
    output.write_all(page.as_bytes()).and_then(|()| output.flush()).with_context(|| format!("cannot write to {name}"))
}
