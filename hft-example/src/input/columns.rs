//! Finds the columns by name.

use super::shown;
use anyhow::{Result, anyhow, bail};
use csv::ByteRecord;

// What each column may be called, in lower case and with only letters and digits.
const TIME: &[&str] = &["time", "timestamp", "timeg"];
const DATE: &[&str] = &["date", "dateg"];
const SYMBOL: &[&str] = &["symbol", "ric"];
const BID: &[&str] = &["bid", "bidprice"];
const ASK: &[&str] = &["ask", "askprice"];
const KIND: &[&str] = &["type"];

pub struct Columns {
    pub time: usize,
    pub date: Option<usize>,
    pub symbol: usize,
    pub bid: usize,
    pub ask: usize,
    /// Tells trades from quotes.
    pub kind: Option<usize>,
}

impl Columns {
    pub fn find(header: &ByteRecord) -> Result<Self> {
        let plain = |name: &[u8]| -> String {
            String::from_utf8_lossy(name).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
        };
        let names: Vec<String> = header.iter().map(plain).collect();
        let optional = |known: &[&str]| {
            let mut found = (0..names.len()).filter(|&column| known.contains(&names[column].as_str()));
            match (found.next(), found.next()) {
                (Some(one), Some(other)) => {
                    let [one, other] =
                        [one, other].map(|column| format!("{} ({})", column + 1, shown(header[column].trim_ascii())));
                    bail!("columns {one} and {other} could both be the {}: rename or remove one", known[0])
                }
                (column, _) => Ok(column),
            }
        };
        let required = |known: &[&str]| {
            optional(known)?.ok_or_else(|| {
                let header = shown(header.iter().collect::<Vec<_>>().join(&b',').trim_ascii());
                anyhow!(
                    "there is no `{}` column in {header}: \
                     expected comma-separated UTF-8 whose first row names time, symbol, bid and ask",
                    known[0]
                )
            })
        };
        Ok(Self {
            time: required(TIME)?,
            date: optional(DATE)?,
            symbol: required(SYMBOL)?,
            bid: required(BID)?,
            ask: required(ASK)?,
            kind: optional(KIND)?,
        })
    }
}
