//! CTP dates a night session by its trading day, which is the next weekday. There is none before a holiday.

use super::columns::{Columns, named};
use super::{clock_face::DAY, kinds::is_one_of, names::Role, rows::Row};
use crate::tick::Time;

/// The columns that tell whether a row's date is that of the calendar.
pub struct Nights([Option<usize>; 4]);

impl Nights {
    /// `None` unless the file's dates are CTP's own.
    pub fn find(header: &[String], columns: &Columns) -> Option<Self> {
        let [trading, action, exchange] = ["tradingday", "actionday", "exchangeid"].map(|name| named(header, name));
        let are_own = columns[Role::Date].is_some() && [trading, action].contains(&columns[Role::Date]);
        are_own.then_some(Self([trading, action, exchange, columns[Role::Symbol]]))
    }

    /// The row's date, and whether that is a trading day. Zhengzhou, whose symbols are in capitals, has none.
    pub fn date_of<E>(&self, row: &Row, mut day: impl FnMut(usize) -> Result<Time, E>) -> Result<(Time, bool), E> {
        let [.., exchange, symbol] = self.0.map(|column| column.map_or(&[][..], |column| row.field(column)));
        let [trading, action, ..] = self.0.map(|column| column.filter(|&column| !row.field(column).is_empty()));
        let date = day(action.or(self.0[0]).or(self.0[1]).expect("one of them is the date"))?;
        let is_same = trading.map(day).transpose()?.map_or(is_one_of(exchange, "dce gfex"), |trading| trading == date);
        let is_zhengzhou = exchange == b"CZCE" || exchange.is_empty() && matches!(symbol, [b'A'..=b'Z', ..]);
        Ok((date, is_same && !is_zhengzhou))
    }
}

/// The calendar's date of a time of day on this trading day.
pub fn calendar_day(trading_day: Time, since_midnight: Time) -> Time {
    // 1970 began on a Thursday.
    let weekday_before = trading_day - if trading_day / DAY % 7 == 4 { 3 * DAY } else { DAY };
    match since_midnight / (DAY / 24) {
        18.. => weekday_before,
        ..6 => weekday_before + DAY,
        _ => trading_day,
    }
}
