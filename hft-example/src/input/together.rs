//! Settles what one file leaves open by the others of its run: the zone, and the symbol of a file that names none.

use super::layout::Layout;
use super::options::InputOptions;
use super::source::Opened;
use crate::symbol::Symbol;
use crate::trade_file::TradeFile;
use anyhow::{Context, Result, anyhow, ensure};
use std::path::Path;

pub fn settle_zones(quotes: &mut [Opened], trades: &mut [Opened]) -> Result<()> {
    agree(trades, quotes).and_then(|()| agree(quotes, trades))
}

/// The first of each are compared, and the later files follow their first.
fn agree(files: &mut [Opened], others: &[Opened]) -> Result<()> {
    let mut layouts = files.iter_mut().filter_map(Opened::file_mut).map(|(_, layout)| layout);
    let (Some(first), Some(other)) = (layouts.next(), others.iter().find_map(Opened::layout)) else { return Ok(()) };
    let before = first.timekeeping.basis.clone();
    first.timekeeping.agree_with(&other.timekeeping, [&first.name, &other.name], first.holds)?;
    for later in layouts.filter(|later| later.timekeeping.basis == before && first.timekeeping.basis != before) {
        later.timekeeping.zone = first.timekeeping.zone.clone();
        later.timekeeping.basis = first.timekeeping.basis.clone();
    }
    Ok(())
}

/// A line for each run of files that are alike.
pub fn zones<'a>(files: impl Iterator<Item = &'a Opened>) -> Vec<String> {
    let accounts: Vec<_> = files
        .filter_map(Opened::layout)
        .map(|layout| (&layout.name, layout.timekeeping.account(layout.holds)))
        .collect();
    let line = |alike: &[(&String, String)]| match alike {
        [(name, account)] => format!("{name}: {account}"),
        [(one, account), (other, _)] => format!("{one} and {other}: {account}"),
        _ => format!("{} and {} more: {}", alike[0].0, alike.len() - 1, alike[0].1),
    };
    accounts.chunk_by(|one, next| one.1 == next.1).map(line).collect()
}

fn unnamed(files: &mut [Opened]) -> impl Iterator<Item = (&Path, &mut Layout)> {
    files.iter_mut().filter_map(Opened::file_mut).filter(|(_, layout)| !layout.names_symbols())
}

/// The symbol of all the quotes, if they have the same and no column for it.
fn only_symbol(quotes: &[Opened]) -> Option<Symbol> {
    let mut symbols = quotes.iter().map(|file| file.layout()?.symbol);
    let first = symbols.next()??;
    symbols.all(|symbol| symbol == Some(first)).then_some(first)
}

/// Returns the notes on the trades.
pub fn settle_symbols(quotes: &mut [Opened], trades: &mut [Opened], options: &InputOptions) -> Result<Vec<String>> {
    let given =
        options.symbol.as_deref().map(Symbol::new).transpose().map_err(|problem| anyhow!("--symbol {problem}"))?;
    ensure!(
        given.is_none() || unnamed(quotes).chain(unnamed(trades)).next().is_some(),
        "{} names its own symbols, and --symbol is for a file that doesn't",
        quotes[0].name()
    );
    let settle = |files: &mut [Opened], symbol: Option<Symbol>| {
        unnamed(files).try_for_each(|(path, layout)| {
            let symbol = symbol.or_else(|| symbol_in_name(path));
            layout.symbol =
                Some(symbol.with_context(|| format!("{} has no `symbol` column: give --symbol", layout.name))?);
            anyhow::Ok(())
        })
    };
    settle(quotes, given)?;
    let of_quotes = only_symbol(quotes);
    settle(trades, given.or(of_quotes))?;
    Ok(if of_quotes.is_some() { Vec::new() } else { notes_on_names(trades, options) })
}

/// Quotes that are only called after their file take the symbol of trades that have just one. Returns a note if so.
pub fn adopt_symbol(quotes: &mut [Opened], trades: &TradeFile, options: &InputOptions) -> Result<Option<String>> {
    let (mut traded, name) = (trades.symbols(), quotes[0].name().to_owned());
    let (Some(quoted), Some(first)) = (only_symbol(quotes), traded.next()) else { return Ok(None) };
    // The terms of a contract may follow the file's symbol.
    let (root, with_terms) = (quoted.name(), format!("{} ", quoted.name()));
    if trades.symbols().map(Symbol::name).any(|symbol| symbol == root || symbol.starts_with(&with_terms)) {
        return Ok(None);
    }
    ensure!(
        options.symbol.is_none() && traded.next().is_none(),
        "the quotes and the trades share no symbol: all of {name} is {quoted:?}, and the trades have {first:?}. \
         Give --symbol as the trades write it"
    );
    unnamed(quotes).for_each(|(_, layout)| layout.symbol = Some(first));
    Ok(Some(format!("{name} has no `symbol` column, so it takes that of the trades, {first:?}")))
}

/// For the files whose symbol the user hasn't said.
pub fn notes_on_names(files: &[Opened], options: &InputOptions) -> Vec<String> {
    let note = |layout: &Layout| {
        let symbol = layout.symbol.filter(|_| options.symbol.is_none())?;
        Some(format!("{} has no `symbol` column, so all its rows are {symbol:?}: see --symbol", layout.name))
    };
    files.iter().filter_map(Opened::layout).filter_map(note).collect()
}

fn symbol_in_name(path: &Path) -> Option<Symbol> {
    let name = Path::new(
        path.file_name().filter(|_| path != "-" && !path.starts_with("/dev"))?.to_str()?.trim_end_matches(".gz"),
    );
    Symbol::new(name.file_stem()?.to_str()?).ok()
}
