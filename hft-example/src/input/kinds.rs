//! Works out which of a file's rows are trades, and which of those count.

use super::Problem;
use super::columns::{Columns, Given};
use super::names::{self, Role};
use super::number::Numbers;
use super::options::Holds;
use super::sample::{Sample, field};
use super::vendors::{Conditions, Vendor};
use foldhash::HashMap;

pub const TRADE_TYPES: &str = "trade t last";
pub const BID_TYPES: &str = "bid best_bid b";
pub const ASK_TYPES: &str = "ask offer best_ask a";
/// In a file of trades, the types and Databento's actions that mark a row as something else.
pub const OTHER_TYPES: [&str; 5] = ["quote", "q", "correction", "auction", "mkt. condition"];
pub const OTHER_ACTIONS: &str = "a c f m n r";

/// What a row's price is, where no type, action or flag says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prices {
    /// A trade's.
    Trades,
    /// A trade's in a row with no bid or ask, and otherwise that of the last sale.
    TradesIfAlone,
    /// That of the last sale, which may be long past.
    LastSale,
    /// That of the last sale, beside the volume so far. What that has grown by was traded.
    WithTotal,
    /// A bid's, an ask's or a trade's, as the row's type says.
    ByType,
}

/// One row of the sample.
#[derive(Clone, Copy)]
struct Snapshot {
    sides: [Option<f64>; 2],
    price: Option<f64>,
    size: Option<f64>,
}

/// Whether the field is one of these words, in any case.
#[inline]
pub fn is_one_of(field: &[u8], words: &str) -> bool {
    words.as_bytes().split(|&byte| byte == b' ').any(|word| field.eq_ignore_ascii_case(word))
}

/// Some files write 0 for what a row doesn't have.
#[inline]
pub fn is_set(price: Option<f64>) -> bool {
    price.is_some_and(|price| price != 0.0)
}

/// What the choice of [`Prices`] rests on.
pub struct Evidence<'a> {
    pub sample: &'a Sample<'a>,
    pub given: &'a Given,
    pub vendor: &'a Vendor,
    pub numbers: Numbers,
    pub holds: Holds,
    pub is_live: bool,
}

impl Evidence<'_> {
    /// A column of sizes that turns out to be a running total is given that role.
    pub fn prices(&self, columns: &mut Columns) -> Prices {
        let is_named = |role, words| {
            let name = columns[role].map(|column| names::plain(&self.sample.header[column]));
            let is_settled = self.given.settles(role) || self.vendor.columns.iter().any(|&(known, _)| known == role);
            !is_settled && name.is_some_and(|name| names::has_word(words, &name))
        };
        let has_type = |words| self.sample.any(columns[Role::Type], words);
        let has_sides = columns[Role::Bid].or(columns[Role::Ask]).is_some();
        // In a file of trades alone, `bid` and `ask` tell which side was hit. A pipe may have shown only its first row.
        let has_sides_as_rows = match (has_type(BID_TYPES) || has_type(ASK_TYPES), has_type(TRADE_TYPES)) {
            (has_side, has_trade) if self.holds == Holds::Trades => has_side && has_trade,
            (has_side, has_trade) => has_side || has_trade && self.is_live,
        };
        if !has_sides && has_sides_as_rows && columns[Role::Price].is_some() {
            return Prices::ByType;
        }
        let is_last_sale = is_named(Role::Price, "last lastprice lasttradeprice lasttradedprice ltp value");
        let (rows, pairs) = self.snapshots(columns);
        let is_price_beside_quote = rows.iter().any(|row| is_set(row.price) && row.sides.into_iter().any(is_set));
        let has_total = match columns[Role::TotalVolume] {
            Some(_) => {
                columns[Role::Size].is_none() || is_last_sale && has_sides || self.given.settles(Role::TotalVolume)
            }
            None => is_named(Role::Size, "volume") && is_running_total(&pairs, is_last_sale && is_price_beside_quote),
        };
        if has_total && columns[Role::Price].is_some() && columns[Role::Changes].is_none() {
            columns[Role::Size] = columns[Role::TotalVolume].or(columns[Role::Size]);
            return Prices::WithTotal;
        }
        if !has_sides || self.given.settles(Role::Price) && columns[Role::Size].is_some() {
            return Prices::Trades;
        }
        match is_last_sale || columns[Role::Size].is_none() && self.holds == Holds::Quotes {
            _ if self.vendor.repeats_last_sale || repeats_while_quotes_move(&pairs) => Prices::LastSale,
            true if is_price_beside_quote => Prices::LastSale,
            true => Prices::TradesIfAlone,
            false => Prices::Trades,
        }
    }

    /// The rows, and those with a price in pairs with the one before of their symbol and date.
    fn snapshots(&self, columns: &Columns) -> (Vec<Snapshot>, Vec<[Snapshot; 2]>) {
        let (mut rows, mut pairs, mut latest) = (Vec::new(), Vec::new(), HashMap::default());
        for row in &self.sample.rows {
            let number = |role| self.numbers.price(field(row, columns[role])?.as_bytes()).ok()?;
            let sides = [Role::Bid, Role::Ask].map(number);
            let snapshot = Snapshot { sides, price: number(Role::Price), size: number(Role::Size) };
            rows.push(snapshot);
            if is_set(snapshot.price) {
                let key = [Role::Symbol, Role::Suffix, Role::Expiry, Role::Strike, Role::Right, Role::Date];
                let before = latest.insert(key.map(|role| field(row, columns[role])), snapshot);
                pairs.extend(before.map(|before| [before, snapshot]));
            }
        }
        (rows, pairs)
    }
}

/// The sizes of single trades fall about as often as they rise. A total falls only when a day begins.
fn is_running_total(pairs: &[[Snapshot; 2]], is_beside_last_sale: bool) -> bool {
    let steps = || pairs.iter().filter_map(|[before, after]| Some((before.size?, after.size? - before.size?)));
    let rises = steps().filter(|&(_, step)| step > 0.0).count();
    let falls = steps().filter(|&(_, step)| step < 0.0).count();
    let are_small = steps().all(|(total, step)| step < total / 10.0);
    rises >= 10 * (falls + 1)
        || falls == 0
            && rises
                >= if is_beside_last_sale {
                    1
                } else if are_small {
                    2
                } else {
                    10
                }
}

/// Two trades in a row seldom have the same price and size when the quote has moved between them.
fn repeats_while_quotes_move(pairs: &[[Snapshot; 2]]) -> bool {
    let moves = || pairs.iter().filter(|[before, after]| before.sides != after.sides && after.sides != [None; 2]);
    let repeats = moves().filter(|[before, after]| (before.price, before.size) == (after.price, after.size)).count();
    repeats >= 2 && 2 * repeats > moves().count()
}

/// Whether the trade was cancelled or is only the record of a change, by the codes of the US consolidated tape. A trade
/// that was corrected (1) holds the right values, and the record of its correction (12) the wrong ones.
pub fn is_void(correction: &[u8]) -> Result<bool, Problem> {
    match atoi_simd::parse_pos::<u8, true>(correction.strip_suffix(b".0").unwrap_or(correction)) {
        Ok(0..=2) => Ok(false),
        Ok(7 | 8 | 10..=12) => Ok(true),
        _ if is_one_of(correction, " n no false null") => Ok(false),
        _ if is_one_of(correction, "cancel canceled cancelled") => Ok(true),
        _ => Err(
            "is no correction code of the consolidated tape: to pass over the column, name correction=_ in the columns",
        ),
    }
}

pub fn is_yes(flag: &[u8]) -> Result<bool, Problem> {
    match (is_one_of(flag, "1 t true y yes"), is_one_of(flag, " 0 f false n no null")) {
        (false, false) => Err("is neither true nor false: to pass over the column, name cancelled=_ in the columns"),
        (is_yes, _) => Ok(is_yes),
    }
}

pub fn repeats_an_auction(conditions: &[u8], known: Conditions) -> bool {
    match known {
        Conditions::Characters(marks) => conditions.iter().any(|byte| marks.as_bytes().contains(byte)),
        Conditions::Codes(codes) => {
            conditions.split(|byte| !byte.is_ascii_alphanumeric()).any(|code| is_one_of(code, codes))
        }
    }
}
