use super::date::{self, DateOrder};
use super::number::Decimal;
use super::time::Unit;
use super::zone;
use crate::tick::Time;
use jiff::tz::TimeZone;
use std::path::PathBuf;

/// What a file is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Quotes,
    Trades,
}

impl Holds {
    /// The option of this name for such a file.
    pub fn option(self, name: &str) -> String {
        format!("--{}{name}", if self == Self::Trades { "trades-" } else { "" })
    }
}

/// How to read a file, where it doesn't show by itself.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Files")]
pub struct InputOptions {
    /// A second file, which has the trades; give it again for each further one
    #[arg(long, value_name = "FILE")]
    pub trades: Vec<PathBuf>,
    /// All the columns in order, as in time,bid,ask,_; or some by name or number, as in time=local_timestamp,bid=7,size=_
    #[arg(long, value_name = "LIST")]
    pub columns: Option<String>,
    /// The same for the file of trades
    #[arg(long, value_name = "LIST", requires = "trades")]
    pub trades_columns: Option<String>,
    /// The symbol of a file that has no such column [default: the file's name]
    #[arg(long, value_name = "S")]
    pub symbol: Option<String>,
    /// The day of a file that has only times of day [default: a date in the file's name]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = |text: &str| date::parse(text, None))]
    pub date: Option<Time>,
    /// How to read a date such as 01/02/2024
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// What a time that is a number counts [default: told by its size]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<Unit>,
    /// The same for the file of trades [default: told by its size, else --time-unit]
    #[arg(long, value_name = "UNIT", requires = "trades")]
    pub trades_time_unit: Option<Unit>,
    /// The zone of times with no offset, such as America/New_York or +02:00 [default: as the file says, else UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone::parse, allow_hyphen_values = true)]
    pub zone: Option<TimeZone>,
    /// The same for the file of trades [default: as the file says, else --zone]
    #[arg(long, value_name = "ZONE", value_parser = zone::parse, allow_hyphen_values = true, requires = "trades")]
    pub trades_zone: Option<TimeZone>,
    /// The decimal mark [default: as the first rows show]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Decimal>,
    /// Count bad rows and go on, instead of stopping at the first
    #[arg(long)]
    pub skip_bad_rows: bool,
    /// A long file gets a bar, if standard error is a terminal.
    #[arg(skip)]
    pub shows_progress: bool,
}
