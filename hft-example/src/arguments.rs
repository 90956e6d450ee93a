//! What the commands' arguments have in common.

use crate::forecast::{SETTINGS, Settings};
use crate::generate::{self, Distribution, Generator};
use crate::models::Model;
use anyhow::{Result, bail, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
    duration.ok_or("expected a duration of 0 or more with its unit, such as 0s, 250ms or 1m")
}

pub fn trial_time(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(3600);
    duration(text).ok().filter(|time| allowed.contains(time)).ok_or("expected a duration from 1ms to 1h, such as 10s")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a share from 0 to 1, such as 0.8")
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("expected a number above 0")
}

/// Does nothing to a terminal.
pub fn harmless(text: &str) -> String {
    text.replace(char::is_control, "?")
}

pub fn name_of(path: &Path) -> String {
    harmless(&path.to_string_lossy())
}

/// One on each line.
pub fn names_of(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| name_of(path)).collect::<Vec<_>>().join("\n")
}

/// As it is typed in an argument.
pub fn word_for(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

#[derive(Args)]
pub struct Curve {
    /// Quotes in a window
    #[arg(long, value_name = "N", default_value_t = SETTINGS.window, value_parser = up_to(10_000_000))]
    window: usize,
    /// A symbol's quotes from one window to the next
    #[arg(long, value_name = "N", default_value_t = SETTINGS.slide, value_parser = up_to(10_000_000))]
    slide: usize,
    /// The curve to fit
    #[arg(long, default_value = "parabola")]
    model: Model,
}

impl Curve {
    pub fn settings(&self) -> Settings {
        Settings { window: self.window, slide: self.slide, model: self.model, ..SETTINGS }
    }
}

#[derive(Args)]
pub struct Symbols {
    /// How many symbols
    #[arg(long, value_name = "N", default_value_t = generate::SYMBOLS, value_parser = up_to(10_000_000))]
    symbols: usize,
    /// How often each symbol is quoted [default: uniform, or skewed with --hot]
    #[arg(long)]
    distribution: Option<Law>,
    /// The share of the hot symbol under `skewed`, from 0 to 1 [default: 0.2]
    #[arg(long, value_name = "P", value_parser = share)]
    hot: Option<f64>,
    /// The same seed gives the same quotes
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// The share of the ticks that are trades, below 1
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = share)]
    trade_share: f64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Law {
    /// All equally often
    Uniform,
    /// As on NASDAQ, where the busiest 100 of 2,836 have 45% of the quotes
    Nasdaq,
    /// One hot symbol, and the others equally often
    Skewed,
}

impl Symbols {
    pub fn generator(&self) -> Result<Generator> {
        let distribution = match (self.distribution, self.hot) {
            (Some(Law::Uniform) | None, None) => Distribution::Uniform,
            (Some(Law::Nasdaq), None) => Distribution::Nasdaq,
            (Some(Law::Skewed) | None, hot) => Distribution::Skewed(hot.unwrap_or(0.2)),
            (Some(_), Some(_)) => bail!("--hot goes with --distribution skewed"),
        };
        ensure!(self.trade_share < 1.0, "--trade-share must be below 1, to leave room for quotes");
        Ok(Generator::new(self.symbols, distribution, self.seed).with_trades(self.trade_share))
    }
}
