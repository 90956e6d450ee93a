//! The feed's binary format, which `docs/trading.md` describes.

use super::PATIENCE;
use crate::arguments::harmless;
use crate::symbol::Symbol;
use crate::tick::{RawQuote, RawTick, RawTrade, Tick};
use anyhow::{Context, Result, anyhow, bail, ensure};
use byteorder::{LittleEndian, ReadBytesExt, WriteBytesExt};
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

const MAGIC: [u8; 6] = *b"RPTICK";
const VERSION: u16 = 1;

const SYMBOL: u8 = b'S';
const QUOTE: u8 = b'Q';
const TRADE: u8 = b'T';
const END: u8 = b'E';
const FAILURE: u8 = b'F';

/// With its tag.
const TICK_BYTES: usize = 30;
const READ_SIZE: usize = 1 << 16;

pub struct Encoder<W> {
    output: W,
    /// The number that each symbol has on the wire, by its own.
    numbers: Vec<Option<u32>>,
    defined: u32,
}

impl<W: Write> Encoder<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&MAGIC)?;
        output.write_u16::<LittleEndian>(VERSION)?;
        output.flush()?;
        Ok(Self { output, numbers: Vec::new(), defined: 0 })
    }

    pub fn tick(&mut self, tick: RawTick) -> io::Result<()> {
        let (tag, symbol, time, values) = match tick {
            Tick::Quote(RawQuote { symbol, time, bid, ask }) => (QUOTE, symbol, time, [bid, ask]),
            Tick::Trade(RawTrade { symbol, time, price, size }) => (TRADE, symbol, time, [price, size]),
        };
        let number = *symbol.entry(&mut self.numbers).get_or_insert(self.defined);
        if number == self.defined {
            self.text(SYMBOL, &symbol.name())?;
            self.defined += 1;
        }
        self.output.write_u8(tag)?;
        self.output.write_u32::<LittleEndian>(number)?;
        self.output.write_i64::<LittleEndian>(time)?;
        self.output.write_u8(u8::from(values[0].is_some()) | u8::from(values[1].is_some()) << 1)?;
        values.into_iter().try_for_each(|value| self.output.write_f64::<LittleEndian>(value.unwrap_or(0.0)))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    pub fn end(mut self, failure: Option<&str>) -> io::Result<()> {
        match failure {
            Some(message) => self.text(FAILURE, &message[..message.floor_char_boundary(u16::MAX.into())])?,
            None => self.output.write_u8(END)?,
        }
        self.flush()
    }

    fn text(&mut self, tag: u8, text: &str) -> io::Result<()> {
        self.output.write_u8(tag)?;
        self.output.write_u16::<LittleEndian>(text.len() as u16)?;
        self.output.write_all(text.as_bytes())
    }
}

/// Connects, and reads the greeting. A feed speaks first, so a peer that waits for a request is something else.
pub fn subscribe(address: &str) -> io::Result<TcpStream> {
    let mut stream = super::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut magic = [0; MAGIC.len()];
    let greeting = stream.read_exact(&mut magic).and_then(|()| stream.read_u16::<LittleEndian>());
    let problem = match greeting.map_err(|error| error.kind()) {
        Ok(VERSION) if magic == MAGIC => return stream.set_read_timeout(None).map(|()| stream),
        Ok(version) if magic == MAGIC => {
            format!("the feed speaks version {version} of the protocol, and this program {VERSION}")
        }
        Ok(_) => format!(
            "the peer speaks another protocol than `hft-example feed`: it began with \"{}\"",
            magic.escape_ascii()
        ),
        Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            format!(
                "no greeting came in {PATIENCE:?}: the peer speaks another protocol than `hft-example feed`, or is busy"
            )
        }
        Err(_) => "the peer closed the connection before it had greeted as `hft-example feed` does".to_owned(),
    };
    Err(io::Error::other(problem))
}

/// Reads what follows the greeting.
pub struct Decoder<R> {
    input: BufReader<R>,
    symbols: Vec<Symbol>,
    records: u64,
    has_ended: bool,
}

impl<R: Read> Decoder<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(READ_SIZE, input), symbols: Vec::new(), records: 0, has_ended: false }
    }

    /// Waits for one tick, and adds all that have come with it. It adds none at the end.
    pub fn read(&mut self, ticks: &mut Vec<RawTick>) -> Result<()> {
        let has_whole_tick = |waiting: &[u8]| waiting.len() >= TICK_BYTES && matches!(waiting[0], QUOTE | TRADE);
        while !self.has_ended && (ticks.is_empty() || has_whole_tick(self.input.buffer())) {
            let tag = match self.input.read_u8() {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    bail!("the feed closed the connection after {} records, without ending its stream", self.records)
                }
                tag => tag?,
            };
            self.records += 1;
            let tick = self.record(tag).map_err(|error| match error.downcast_ref::<io::Error>() {
                Some(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                    anyhow!("the feed closed the connection in the middle of it")
                }
                _ => error,
            });
            ticks.extend(tick.with_context(|| format!("record {}", self.records))?);
        }
        Ok(())
    }

    fn record(&mut self, tag: u8) -> Result<Option<RawTick>> {
        match tag {
            QUOTE | TRADE => return self.tick(tag).map(Some),
            SYMBOL => {
                let name = self.text()?;
                ensure!(self.symbols.len() < crate::symbol::MOST, "{name:?} {}", crate::symbol::TOO_MANY);
                self.symbols.push(Symbol::new(&name).map_err(|problem| anyhow!("the symbol {problem}"))?);
            }
            END => self.has_ended = true,
            FAILURE => bail!("the feed failed: {}", harmless(&self.text()?)),
            _ => bail!("the tag {tag:#04x} is not one of the protocol's"),
        }
        Ok(None)
    }

    fn tick(&mut self, tag: u8) -> Result<RawTick> {
        let mut bytes = [0; TICK_BYTES - 1];
        self.input.read_exact(&mut bytes)?;
        let mut fields = &bytes[..];
        let (number, time, present) =
            (fields.read_u32::<LittleEndian>()?, fields.read_i64::<LittleEndian>()?, fields.read_u8()?);
        let symbol =
            *self.symbols.get(number as usize).with_context(|| format!("symbol {number} has not been defined"))?;
        ensure!(time >= 0, "the time {time} is before 1970");
        ensure!(present < 4, "the flags {present:#04x} are not the protocol's");
        let mut value = |bit: u8| fields.read_f64::<LittleEndian>().map(|value| (present & bit != 0).then_some(value));
        Ok(match tag {
            QUOTE => Tick::Quote(RawQuote { symbol, time, bid: value(1)?, ask: value(2)? }),
            _ => Tick::Trade(RawTrade { symbol, time, price: value(1)?, size: value(2)? }),
        })
    }

    fn text(&mut self) -> Result<String> {
        let mut bytes = vec![0; self.input.read_u16::<LittleEndian>()?.into()];
        self.input.read_exact(&mut bytes)?;
        String::from_utf8(bytes).context("the text is not UTF-8")
    }
}
