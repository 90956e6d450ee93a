//! Reads posts from CSV or JSON Lines.

use crate::posts::{Post, without_stump};
use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

const LONGEST_POST: usize = 1 << 20;
const MOST_TITLES: usize = 100;
/// In lower case and with only letters, the likeliest first.
const TIME: [&str; 9] =
    ["createdat", "timestamp", "datetime", "time", "timestampms", "date", "tweetcreated", "createdutc", "created"];
const TEXT: [&str; 7] = ["fulltext", "text", "tweet", "content", "body", "message", "post"];
/// Where the whole text is, if `TEXT` has only its start: that of the post that a retweet repeats, or of a long post. In
/// CSV, a column is named after the whole path.
const WHOLE_TEXT: [&str; 5] = [
    "/retweeted_status/extended_tweet/full_text",
    "/retweeted_status/full_text",
    "/retweeted_status/text",
    "/extended_tweet/full_text",
    "/note_tweet/text",
];

pub type Posts = Box<dyn Iterator<Item = Result<Post>>>;

struct Lines {
    input: Box<dyn BufRead>,
    /// That of the last line read.
    number: u64,
}

impl Lines {
    /// Adds a line to `text`, and says whether there was one.
    fn read(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        let length = self.input.by_ref().take(LONGEST_POST as u64 + 1).read_until(b'\n', text)?;
        ensure!(text.len() <= LONGEST_POST, "the post is longer than 1 MiB; is a quote left open?");
        self.number += 1;
        Ok(length > 0)
    }

    /// The next that isn't blank, with its number. In CSV, a quoted field goes on over the lines that follow.
    fn next(&mut self, delimiter: Option<u8>) -> Result<Option<(u64, String)>> {
        loop {
            let (mut text, number, mut is_quoted) = (Vec::new(), self.number + 1, false);
            let mut read = || {
                let mut scanned = 0;
                while self.read(&mut text)? {
                    is_quoted =
                        delimiter.is_some_and(|delimiter| ends_in_quotes(&text[scanned..], delimiter, is_quoted));
                    if !is_quoted {
                        return Ok(true);
                    }
                    scanned = text.len();
                }
                ensure!(!is_quoted, "a quote is opened and never closed");
                Ok(false)
            };
            if !read().with_context(|| format!("line {number}"))? {
                return Ok(None);
            }
            let text = String::from_utf8(text).map_err(|_| anyhow!("line {number}: the text is not UTF-8"))?;
            if !text.bytes().all(|byte| byte.is_ascii_whitespace() || Some(byte) == delimiter) {
                return Ok(Some((number, text)));
            }
        }
    }
}

/// A quote opens at the start of a field, or again just after one has closed. Elsewhere it is text.
fn ends_in_quotes(line: &[u8], delimiter: u8, starts_in_quotes: bool) -> bool {
    let step = |(is_inside, may_open): (bool, bool), &byte: &u8| match byte {
        b'"' if is_inside || may_open => (!is_inside, true),
        _ => (is_inside, byte == delimiter),
    };
    line.iter().fold((starts_in_quotes, true), step).0
}

/// A carriage return within a row is text.
fn fields(row: &str, delimiter: u8) -> Result<csv::StringRecord> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).delimiter(delimiter).terminator(csv::Terminator::Any(b'\n')).buffer_capacity(row.len());
    Ok(builder
        .from_reader(row.trim_end_matches(['\r', '\n']).as_bytes())
        .records()
        .next()
        .transpose()?
        .unwrap_or_default())
}

fn find<'a>(known: &[&str], names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase())
    }
    known.iter().find_map(|known| names.clone().position(|name| letters(name).eq(letters(known))))
}

pub fn open(path: &Path) -> Result<Posts> {
    let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
    let posts = posts_in(path).with_context(|| name.clone())?;
    Ok(Box::new(posts.map(move |post| post.with_context(|| name.clone()))))
}

fn posts_in(path: &Path) -> Result<Posts> {
    let bytes: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut lines = Lines { input: Box::new(BufReader::new(text)), number: 0 };
    for _ in 0..MOST_TITLES {
        let Some((number, line)) = lines.next(None)? else { break };
        ensure!(!line.contains('\0'), "line {number}: the text is not UTF-8, since it has a zero byte");
        if line.trim_start().starts_with('{') {
            let rest = std::iter::from_fn(move || lines.next(None).transpose());
            return Ok(each([Ok((number, line))].into_iter().chain(rest), from_json));
        }
        ensure!(!line.trim_end().contains('\r'), "lines end in a carriage return alone: save the file with LF or CRLF");
        for delimiter in *b",;\t|" {
            let header = fields(&line, delimiter).with_context(|| format!("line {number}"))?;
            let (Some(time), Some(text)) = (find(&TIME, header.iter()), find(&TEXT, header.iter())) else { continue };
            let date = find(&["date"], header.iter()).filter(|&date| date != time);
            // A column of full texts may be filled only for long posts.
            let texts = WHOLE_TEXT.iter().chain(&TEXT[..2]).filter_map(|name| find(&[name], header.iter()));
            let texts: Vec<_> = texts.chain([text]).collect();
            let truncated = find(&["truncated"], header.iter());
            return Ok(each(std::iter::from_fn(move || lines.next(Some(delimiter)).transpose()), move |row| {
                let row = fields(row, delimiter)?;
                ensure!(
                    row.len() == header.len(),
                    "the row has {} fields, but the header has {}",
                    row.len(),
                    header.len()
                );
                let with_date = |error| {
                    date.map_or(Err(error), |date| instant(&format!("{} {}", row[date].trim(), row[time].trim())))
                };
                let is_filled = |&column: &usize| !["", "NA", "null"].contains(&&row[column]);
                let fullest = texts.iter().copied().find(is_filled).unwrap_or(text);
                let is_cut = Some(&fullest) == texts.last()
                    && truncated.is_some_and(|column| row[column].trim().eq_ignore_ascii_case("true"));
                Ok(Post { time: instant(&row[time]).or_else(with_date)?, text: without_stump(&row[fullest], is_cut) })
            }));
        }
    }
    Err(anyhow!("expected JSON Lines, or CSV whose header has a time and a text, such as created_at,text"))
}

fn each(
    rows: impl Iterator<Item = Result<(u64, String)>> + 'static,
    parse: impl Fn(&str) -> Result<Post> + 'static,
) -> Posts {
    Box::new(rows.map(move |row| row.and_then(|(number, row)| parse(&row).with_context(|| format!("line {number}")))))
}

fn from_json(line: &str) -> Result<Post> {
    let post: serde_json::Value = serde_json::from_str(line)
        .map_err(|error| anyhow!("it is not one JSON object: see column {}", error.column()))?;
    let object = post.as_object().context("it is not one JSON object")?;
    let value = |known: &[&str]| find(known, object.keys().map(String::as_str)).and_then(|at| object.values().nth(at));
    let time = value(&TIME).context("there is no `created_at`, `timestamp` or `time`")?;
    let whole = WHOLE_TEXT.iter().find_map(|path| post.pointer(path)?.as_str());
    let text = whole.or_else(|| TEXT.iter().find_map(|name| value(&[name])?.as_str()));
    let text = text.context("there is no `text` that is a string")?;
    let text = without_stump(text, whole.is_none() && post["truncated"] == true);
    Ok(Post { time: instant(&time.as_str().map_or(time.to_string(), str::to_owned))?, text })
}

/// Since 1970. A time without an offset is in UTC, and the size of a number tells its unit.
fn instant(text: &str) -> Result<Duration> {
    let text = text.trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let epoch =
        whole.parse::<u64>().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit())).and_then(|count| {
            let places = 9 - 3 * (count.max(1).ilog10().saturating_sub(8) / 3).min(3) as usize;
            Timestamp::from_nanosecond(format!("{count}{fraction:0<places$.places$}").parse::<i64>().ok()?.into()).ok()
        });
    // A spreadsheet's number of the day has 5 digits, and a date such as 20170827 has 8.
    let is_doubtful = epoch.is_some() && matches!(whole.len(), 5 | 8);
    ensure!(
        !is_doubtful,
        "as a count since 1970, {text:.60} is before 1978: if it is a date or a spreadsheet's number of the day, write it as 2017-08-27T00:05:34Z"
    );
    let civil = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok().filter(|_| text.contains(':'))?).ok();
    let time = epoch
        .or_else(|| text.parse().ok())
        .or_else(|| {
            Timestamp::strptime("%F %T%.f %z", text).or_else(|_| Timestamp::strptime("%F %T%.f %:z", text)).ok()
        })
        .or_else(civil)
        .or_else(|| TimeZone::UTC.to_timestamp(text.strip_suffix(" UTC")?.parse().ok()?).ok())
        .or_else(|| Timestamp::strptime("%a %b %d %H:%M:%S %z %Y", text).ok());
    let shown: String = text.chars().take(60).collect();
    time.and_then(|time| time.as_duration().try_into().ok())
        .with_context(|| format!("{shown:?} is not a time since 1970: write it as 2017-08-27T00:05:34Z"))
}
