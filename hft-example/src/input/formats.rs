//! Refuses what isn't delimited text by the name of its format, with a command that converts it.

use crate::arguments::harmless;
use anyhow::{Result, bail, ensure};
use std::fs::File;
use std::path::Path;
use zip::ZipArchive;

pub const LONGEST_MAGIC: u64 = 4;
const ZIP: &[u8] = b"PK\x03\x04";
const WORKBOOK: &str = "a workbook: save it as CSV";

/// How each begins, and what it is. `FILE` stands for its name, and `'SQL'` for the same within a query.
const FORMATS: [(&[u8], &str); 9] = [
    (b"\x28\xb5\x2f\xfd", "compressed with zstd: pipe it in with `zstd -dc FILE`"),
    (b"\xfd7zX", "compressed with xz: pipe it in with `xz -dc FILE`"),
    (b"BZh", "compressed with bzip2: pipe it in with `bzip2 -dc FILE`"),
    (b"7z\xbc\xaf", "a 7z archive: pipe it in with `7z x -so FILE '*.csv'`"),
    (b"PAR1", "Parquet: convert it with `duckdb -c \"COPY (FROM read_parquet('SQL')) TO 'ticks.csv'\"`"),
    (b"ARRO", "Arrow: convert it to CSV, as with `read_feather` and `to_csv` in pandas"),
    (b"\x89HDF", "HDF5: convert it to CSV, as with `read_hdf` and `to_csv` in pandas"),
    (b"DBN", "Databento's DBN: pipe it in with `dbn --csv --map-symbols FILE`"),
    (b"\xd0\xcf\x11\xe0", WORKBOOK),
];
const JSON: &str = "convert it with `duckdb -c \"COPY (FROM read_json('SQL')) TO 'ticks.csv'\"`";

fn for_shell(text: &str) -> String {
    format!("'{}'", harmless(text).replace('\'', r"'\''"))
}

fn with_name(advice: &str, name: &str) -> String {
    let name = if name == "standard input" { "FILE" } else { name };
    let escape = |c: char| match c {
        '\'' => "''".to_owned(),
        '"' | '$' | '`' | '\\' => format!("\\{c}"),
        _ => c.to_string(),
    };
    match advice.contains("'SQL'") {
        true => advice.replace("SQL", &name.chars().map(escape).collect::<String>()),
        false => advice.replace("FILE", &for_shell(name)),
    }
}

/// `file` is given if it can be read again.
pub fn refuse_binary(name: &str, start: &[u8], file: Option<&Path>) -> Result<()> {
    if start == ZIP {
        let members = file.and_then(members_of).unwrap_or_default();
        ensure!(members.iter().all(|(_, member)| member != "[Content_Types].xml"), "{name} is {WORKBOOK}");
        bail!(
            "{name} is a zip archive: pipe it in with `{} {}`, and give --symbol if its rows name none",
            with_name("unzip -p FILE", name),
            tables_in(&members)
        );
    }
    // Three letters may begin a header too, but a digit or a control character wouldn't follow them.
    let fits =
        |magic: &[u8]| start.strip_prefix(magic).is_some_and(|rest| rest.first().is_none_or(|&byte| byte <= b'9'));
    match FORMATS.iter().find(|(magic, _)| fits(magic)) {
        Some((_, advice)) => bail!("{name} is {}", with_name(advice, name)),
        None => Ok(()),
    }
}

/// The sizes and names.
fn members_of(file: &Path) -> Option<Vec<(u64, String)>> {
    let mut archive = ZipArchive::new(File::open(file).ok()?).ok()?;
    let member =
        |at| archive.by_index_raw(at).ok().and_then(|member| Some((member.size(), member.name().ok()?.into_owned())));
    Some((0..usize::MAX).map_while(member).collect())
}

/// What to ask `unzip` for. Vendors pack a text file beside the table, and macOS a second file for each.
fn tables_in(members: &[(u64, String)]) -> String {
    const MACOS: &str = "__MACOSX/";
    let is_table = |name: &&String| {
        let name = name.to_ascii_lowercase();
        !name.starts_with(&MACOS.to_ascii_lowercase()) && [".csv", ".tsv", ".psv"].iter().any(|end| name.ends_with(end))
    };
    let mut tables = members.iter().map(|(_, name)| name).filter(is_table);
    match (tables.next().or(members.iter().max().map(|(_, name)| name)), tables.next()) {
        (Some(only), None) => for_shell(&only.replace('[', "[[]")),
        (Some(first), Some(_)) if members.iter().any(|(_, name)| name.starts_with(MACOS)) => {
            format!("'*{}' -x '{MACOS}*'", &first[first.len() - 4..])
        }
        (Some(first), Some(_)) => format!("'*{}'", &first[first.len() - 4..]),
        (None, _) => "'*.csv'".to_owned(),
    }
}

/// `start` has been unpacked, and decoded if it had a byte-order mark.
pub fn refuse_text(name: &str, start: &[u8]) -> Result<()> {
    let first_line = start.iter().position(|byte| b"\r\n".contains(byte)).map_or(start.len(), |end| end + 2);
    ensure!(
        !start.iter().take(first_line).any(|&byte| byte == 0),
        "{name} is not UTF-8 text: its first line has a zero byte. Save it as CSV in UTF-8"
    );
    let mut marks = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    match [marks.next(), marks.next()] {
        [Some(b'{'), Some(b'"')] => bail!("{name} is JSON Lines: {}", with_name(JSON, name)),
        [Some(b'['), Some(b'{' | b'[')] => bail!("{name} is JSON: {}", with_name(JSON, name)),
        _ => Ok(()),
    }
}
