//! `hft-example report`: one page about a run, whose size doesn't grow with the run's.

mod chart;
mod page;
mod read;
mod score;

use crate::arguments::name_of;
use crate::database::schema;
use crate::{destination, overwrite};
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use std::io::Write;
use std::path::{Path, PathBuf};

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

fn refuse_inputs(database: &Connection, Args { db, output, .. }: &Args) -> Result<()> {
    let mut names =
        database.prepare("SELECT input FROM runs UNION SELECT trades FROM runs WHERE trades IS NOT NULL")?;
    let names: Vec<String> = names.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for name in names.iter().flat_map(|names| names.lines()) {
        // A run doesn't record its directory, which was most likely this one or the database's.
        for input in [Path::new(".").join(name), db.with_file_name(name)] {
            overwrite::refuse("input of a run", &input, output)?;
        }
    }
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(args.symbol.len() <= MOST_SYMBOLS, "a report charts at most {MOST_SYMBOLS} symbols");
    overwrite::files_of(&args.db).iter().try_for_each(|file| overwrite::refuse("database", file, &args.output))?;
    let report = schema::open_to_read(&args.db).and_then(|mut database| {
        let database = database.transaction()?;
        refuse_inputs(&database, args)?;
        read::report(&database, args.run, &args.symbol)
    });
    let page = page::of(&report.with_context(|| format!("cannot report on {}", name_of(&args.db)))?)?;
    let (mut output, name, end) = destination::open(&args.output)?;
    output
        .write_all(page.as_bytes())
        .and_then(|()| output.flush())
        .and_then(|()| end.confirm())
        .with_context(|| format!("cannot write to {name}"))
}
