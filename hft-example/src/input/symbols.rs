//! From a row's fields to its symbol.

use super::Problem;
use super::columns::Columns;
use super::names::Role;
use super::rows::Row;
use crate::symbol::Symbol;
use foldhash::HashMap;

/// The symbols that one thread has met, so that workers don't contend for the table of all.
#[derive(Default)]
pub struct Known {
    /// Names of under 8 bytes, as numbers.
    short: HashMap<u64, Symbol>,
    long: HashMap<Box<[u8]>, Symbol>,
}

impl Known {
    #[inline(always)]
    pub fn symbol(&mut self, name: &[u8]) -> Result<Symbol, Problem> {
        let number = (name.len() < 8).then(|| name.iter().fold(1, |number, &byte| number << 8 | u64::from(byte)));
        let known = match number {
            Some(number) => self.short.get(&number),
            None => self.long.get(name),
        };
        match known {
            Some(&symbol) => Ok(symbol),
            None => self.learn(name, number),
        }
    }

    #[cold]
    fn learn(&mut self, name: &[u8], number: Option<u64>) -> Result<Symbol, Problem> {
        let symbol = Symbol::new(str::from_utf8(name).map_err(|_| "is not UTF-8 text")?)?;
        match number {
            Some(number) => self.short.insert(number, symbol),
            None => self.long.insert(name.into(), symbol),
        };
        Ok(symbol)
    }
}

pub const PARTS: [Role; 4] = [Role::Suffix, Role::Expiry, Role::Strike, Role::Right];

/// Adds the share class, and the terms of a contract that `name` doesn't tell already, as in `AAA 2026-02-20 50 C`.
pub fn add_parts(name: &mut Vec<u8>, row: &Row, columns: &Columns) {
    let [suffix, expiry, strike, right] = PARTS.map(|role| columns[role].map_or(&[][..], |column| row.field(column)));
    let digits = name.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_contract = if strike.is_empty() { digits > 0 } else { digits >= 4 && name.len() >= 8 };
    let right = right.first().map(u8::to_ascii_uppercase);
    let terms = [expiry, without_trailing_zeros(strike), right.as_slice()];
    for part in [suffix].iter().chain(terms.iter().filter(|_| !is_contract)).filter(|part| !part.is_empty()) {
        name.push(b' ');
        name.extend_from_slice(part);
    }
}

/// Two files may write one strike as `50` and `50.00`.
fn without_trailing_zeros(mut number: &[u8]) -> &[u8] {
    while let (true, [start @ .., b'0' | b'.']) = (number.contains(&b'.'), number) {
        number = start;
    }
    number
}
