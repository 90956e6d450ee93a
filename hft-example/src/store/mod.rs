//! Where results go.

mod csv;

pub use csv::{CsvStore, figures};

use crate::feed::Moment;
use crate::forecast::Forecast;
use crate::pricing::Vwap;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// A forecast, joined with its symbol's fair price as of the window's last quote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub forecast: Forecast,
    pub vwap: Vwap,
}

impl Row {
    /// How far the forecast ask is below the fair price, less how far the bid is above it.
    pub fn signal(&self) -> Option<f64> {
        let (vwap, Forecast { bid, ask, .. }) = (self.vwap.get()?, &self.forecast);
        let excess = |gap: Option<f64>| gap.filter(|&gap| gap > 0.0).unwrap_or(0.0);
        Some(excess(ask.price.map(|ask| vwap - ask)) - excess(bid.price.map(|bid| bid - vwap)))
    }

    pub fn status(&self) -> impl Display {
        let (bid, ask) = (self.forecast.bid.status, self.forecast.ask.status);
        fmt::from_fn(move |f| if bid == ask { bid.fmt(f) } else { write!(f, "{bid}/{ask}") })
    }
}

/// A row that is ready to be written.
#[derive(Serialize, Deserialize)]
pub struct Line {
    pub row: Row,
    /// Its fields after the symbol, if the store wants them as text.
    pub figures: String,
}

pub trait Store: Send {
    /// Does the part of the writing that any worker can.
    fn line(forecast: Forecast, vwap: Vwap) -> Line {
        Line { row: Row { forecast, vwap }, figures: String::new() }
    }

    /// `received` is when the window's last quote came in.
    fn write(&mut self, line: Line, received: Moment) -> Result<()>;
}

impl Store for Vec<Row> {
    fn write(&mut self, line: Line, _: Moment) -> Result<()> {
        self.push(line.row);
        Ok(())
    }
}

pub struct OrEmpty(pub Option<f64>);

impl Display for OrEmpty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |number| number.fmt(f))
    }
}
