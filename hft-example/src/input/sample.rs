//! The first rows of a file, and what they show of its columns.

use super::clock_face::{SECOND, Stamp};
use super::names::{self, Role};
use super::time::{Clock, Hints, Times};
use crate::tick::Time;

/// Zones differ by multiples of this.
const QUARTER_HOUR: Time = 900 * SECOND;

pub struct Sample<'a> {
    pub header: &'a [String],
    pub rows: Vec<&'a [String]>,
}

/// The nanoseconds in the unit of a column that holds parts of a second.
pub fn unit_of(role: Role) -> i64 {
    match role {
        Role::Millis => 1_000_000,
        Role::Micros => 1000,
        _ => 1,
    }
}

/// `None` if there is no such column, or the row is too short for it.
pub fn field(row: &[String], column: Option<usize>) -> Option<&str> {
    row.get(column?).map(String::as_str)
}

impl<'a> Sample<'a> {
    pub fn values(&self, column: Option<usize>) -> impl Iterator<Item = &'a str> {
        self.rows.iter().filter_map(move |row| field(row, column))
    }

    /// Whether the column has any of these words, in any case.
    pub fn any(&self, column: Option<usize>, words: &str) -> bool {
        self.values(column).any(|value| names::has_word(words, &value.to_ascii_lowercase()))
    }

    pub fn varies(&self, column: usize) -> bool {
        let mut values = self.values(Some(column)).filter(|value| !value.is_empty());
        values.next().is_some_and(|first| values.any(|value| value != first))
    }

    pub fn holds_parts_of_seconds(&self, column: usize, role: Role) -> bool {
        let is_part = |value: &str| value.parse().is_ok_and(|value: i64| value < SECOND / unit_of(role));
        let has_other_time = || {
            let is_time = |name: &String| names::role_of(name).is_some_and(|(role, _)| role == Role::Time);
            self.header.iter().enumerate().any(|(other, name)| other != column && is_time(name))
        };
        2 * self.values(Some(column)).filter(|value| is_part(value)).count() > self.rows.len() && has_other_time()
    }

    /// The date, if there is such a column, and the time of each row.
    pub fn times(&self, date: Option<usize>, time: Option<usize>) -> Vec<(Option<&'a str>, &'a str)> {
        self.rows.iter().filter_map(|row| Some((field(row, date), field(row, time)?))).collect()
    }

    /// Each row's, if it can be read.
    pub fn stamps(&self, times: Times, date: Option<usize>, time: Option<usize>) -> Vec<Option<Stamp>> {
        let mut clock = Clock::new(times);
        let stamp = |row: &&[String]| {
            let day = field(row, date).map(|date| clock.day(date)).transpose().ok()?;
            clock.time(day, field(row, time)?.as_bytes()).ok()
        };
        self.rows.iter().map(stamp).collect()
    }

    /// Of columns with their ranks, leaves out those that hold another's times with fewer digits. That other takes the
    /// best of their ranks.
    pub fn without_coarser_times(&self, ranked: &[(usize, usize)], date: Option<usize>) -> Vec<(usize, usize)> {
        /// A header of thousands of times isn't worth comparing pair by pair.
        const MOST: usize = 16;
        if !(2..=MOST).contains(&ranked.len()) {
            return ranked.to_vec();
        }
        let read = |&(_, column): &(usize, usize)| {
            let times = Times::learn(Hints::default(), &self.times(date, Some(column)));
            let stamps = self.stamps(times, date, Some(column));
            let is_whole = |unit: &i64| stamps.iter().flatten().all(|stamp| stamp.time % unit == 0);
            let shown = [60 * SECOND, SECOND, 1_000_000, 1000].into_iter().find(is_whole).unwrap_or(1);
            // The first rows down a pipe may all fall on whole seconds.
            (names::unit_in(&self.header[column]).map_or(shown, |role| shown.min(unit_of(role))), stamps)
        };
        let columns: Vec<_> = ranked.iter().map(read).collect();
        let refines = |fine: usize, coarse: usize| {
            let ((fine_unit, fine), (unit, coarse)) = (&columns[fine], &columns[coarse]);
            // The coarse time may be cut or rounded, and in another zone.
            let agree = |(fine, coarse): (&Option<Stamp>, &Option<Stamp>)| {
                Some((fine.as_ref()?.time - coarse.as_ref()?.time + unit / 2).rem_euclid(QUARTER_HOUR) < unit / 2 * 3)
            };
            let agreeing = fine.iter().zip(coarse).filter(|&pair| agree(pair) == Some(true)).count();
            fine_unit < unit && *unit >= SECOND && 2 * agreeing > self.rows.len()
        };
        let all = || 0..ranked.len();
        let best_rank =
            |fine| all().filter(|&other| other == fine || refines(fine, other)).map(|at| ranked[at].0).min();
        let finest = all().filter(|&column| !all().any(|other| refines(other, column)));
        let mut finest: Vec<_> = finest.filter_map(|column| Some((best_rank(column)?, ranked[column].1))).collect();
        finest.sort_unstable();
        finest
    }
}
