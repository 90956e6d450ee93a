//! A file of trades, regrouped so that each symbol's can be read at that symbol's own pace.
//!
//! Some vendors sort by time, and others by symbol and then time, so the two files can't be read in step. The trades go
//! to a temporary file in pages of one symbol, each with the place of the next. Memory holds a page for each symbol.

use crate::symbol::Symbol;
use crate::tick::{RawTrade, Time};
use anyhow::{Context, Result};
use byteorder::{ByteOrder, NativeEndian};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// A time, a price and a size.
const TRADE: usize = 3 * 8;
const TRADES: usize = 128 * TRADE;
const PAGE: usize = TRADES + 8;

pub struct TradeFile {
    pages: Pages,
    symbols: Vec<Chain>,
    /// The symbols before this have no trade left.
    emptied: usize,
    pub held_back: Option<HeldBack>,
}

/// The trades that are behind a later one of their symbol, and so wait for its time.
#[derive(Clone, Copy)]
pub struct HeldBack {
    pub trades: u64,
    /// The longest wait, and the symbol and time of the trade that causes it.
    wait: Time,
    pub behind: (Symbol, Time),
}

struct Pages {
    file: File,
    end: u64,
}

#[derive(Default)]
struct Chain {
    symbol: Option<Symbol>,
    latest: Time,
    /// The page being read, of which `read` bytes are used up.
    head: Vec<u8>,
    read: usize,
    /// The places of the next page to read and of the next to write.
    stored: Option<(u64, u64)>,
    /// The trades after the last full page.
    tail: Vec<u8>,
}

impl Pages {
    fn reserve(&mut self) -> u64 {
        self.end += PAGE as u64;
        self.end - PAGE as u64
    }

    fn at(&mut self, place: u64) -> io::Result<&mut File> {
        self.file.seek(SeekFrom::Start(place))?;
        Ok(&mut self.file)
    }
}

impl TradeFile {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot create a temporary file for the trades: set TMPDIR")?;
        Ok(Self { pages: Pages { file, end: 0 }, symbols: Vec::new(), emptied: 0, held_back: None })
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.symbols.iter().filter_map(|chain| chain.symbol)
    }

    pub fn has(&self, symbol: Symbol) -> bool {
        self.symbols.get(symbol.number()).is_some_and(|chain| chain.symbol.is_some())
    }

    pub fn add(&mut self, RawTrade { symbol, time, price, size }: RawTrade) -> Result<()> {
        let chain = symbol.entry(&mut self.symbols);
        chain.symbol = Some(symbol);
        chain.latest = chain.latest.max(time);
        if time < chain.latest {
            let (wait, behind) = (chain.latest.saturating_sub(time), (symbol, chain.latest));
            let held = self.held_back.get_or_insert(HeldBack { trades: 0, wait, behind });
            held.trades += 1;
            if wait > held.wait {
                (held.wait, held.behind) = (wait, behind);
            }
        }
        let [price, size] = [price, size].map(|number| number.unwrap_or(f64::NAN).to_ne_bytes());
        chain.tail.extend([time.to_ne_bytes(), price, size].as_flattened());
        if chain.tail.len() == TRADES {
            let (_, free) = chain.stored.get_or_insert_with(|| [self.pages.reserve(); 2].into());
            let place = std::mem::replace(free, self.pages.reserve());
            chain.tail.extend(free.to_ne_bytes());
            let written = self.pages.at(place).and_then(|file| file.write_all(&chain.tail));
            written.context("cannot write the trades to a temporary file: set TMPDIR to a disk with room")?;
            chain.tail.clear();
        }
        Ok(())
    }

    /// The symbol's next trade, unless that is after `time`.
    pub fn next_until(&mut self, symbol: Symbol, time: Time) -> Result<Option<RawTrade>> {
        let Some(chain) = self.symbols.get_mut(symbol.number()) else { return Ok(None) };
        if chain.read == chain.head.len() {
            chain.turn_page(&mut self.pages).context("cannot read the trades back from their temporary file")?;
        }
        let Some(bytes) = chain.head.get(chain.read..chain.read + TRADE) else { return Ok(None) };
        let number = |at: usize| Some(NativeEndian::read_f64(&bytes[at..])).filter(|number| !number.is_nan());
        let trade = RawTrade { symbol, time: NativeEndian::read_i64(bytes), price: number(8), size: number(16) };
        if trade.time > time {
            return Ok(None);
        }
        chain.read += TRADE;
        Ok(Some(trade))
    }

    /// Those that came after their symbol's last quote.
    pub fn next_left(&mut self) -> Result<Option<RawTrade>> {
        while let Some(chain) = self.symbols.get(self.emptied) {
            match chain.symbol.map_or(Ok(None), |symbol| self.next_until(symbol, Time::MAX))? {
                None => self.emptied += 1,
                trade => return Ok(trade),
            }
        }
        Ok(None)
    }
}

impl Chain {
    fn turn_page(&mut self, pages: &mut Pages) -> io::Result<()> {
        self.read = 0;
        match &mut self.stored {
            Some((next, free)) if next != free => {
                self.head.resize(PAGE, 0);
                pages.at(*next)?.read_exact(&mut self.head)?;
                *next = NativeEndian::read_u64(&self.head[TRADES..]);
                self.head.truncate(TRADES);
            }
            _ => self.head = std::mem::take(&mut self.tail),
        }
        Ok(())
    }
}
