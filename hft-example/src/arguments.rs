//! What the commands' arguments have in common.

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use same_file::Handle;
use std::path::Path;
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

/// Harmless on a terminal.
pub fn name_of(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}

pub fn refuse_to_overwrite(input: &Handle, name: &str, output: &Path) -> anyhow::Result<()> {
    // Only a regular file is opened to compare: opening a named pipe would wait for its writer.
    let is_same = output.is_file() && Handle::from_path(output).is_ok_and(|output| output == *input);
    ensure!(!is_same, "the output would overwrite the input, {name}");
    Ok(())
}
