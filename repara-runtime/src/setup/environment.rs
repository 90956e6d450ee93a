//! The variables that change how every loop runs. They are read once.

use crate::error::{ErrorKind, Fault};
use std::env;
use std::sync::LazyLock;

pub(crate) struct Environment {
    pub is_sequential: bool,
    pub shuffle: Option<u64>,
}

pub(crate) static ENVIRONMENT: LazyLock<Result<Environment, Fault>> = LazyLock::new(|| {
    let is_sequential = read("REPARA_SEQUENTIAL", "0 or 1", |value| ["0", "1"].contains(&value).then(|| value == "1"))?;
    let shuffle = read("REPARA_SHUFFLE", "a whole number, the seed", |value| value.parse().ok())?;
    Ok(Environment { is_sequential: is_sequential == Some(true), shuffle })
});

fn read<T>(name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>, Fault> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| {
        let refused = || ErrorKind::Environment.because(format!("{name} must be {expected}, not {value:?}"));
        value.to_str().and_then(parse).ok_or_else(refused)
    });
    parsed.transpose()
}
