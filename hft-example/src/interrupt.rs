//! Ends a run in good order on Ctrl-C, SIGTERM or a hang-up. A signal that was ignored at the start stays ignored.

use crate::stop::Stop;
use anyhow::{Context, Result};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// As a shell reports a command that Ctrl-C has ended.
pub const EXIT_STATUS: u8 = 130;

static HAS_COME: AtomicBool = AtomicBool::new(false);

pub fn has_come() -> bool {
    HAS_COME.load(SeqCst)
}

/// The first signal raises the stop. A second doesn't wait for an output that is stuck.
pub fn catch() -> Result<Stop> {
    let stop = Stop::default();
    let raised = stop.clone();
    let handler = move || if HAS_COME.swap(true, SeqCst) { process::exit(EXIT_STATUS.into()) } else { raised.raise() };
    on_signal(handler).context("cannot catch Ctrl-C")?;
    Ok(stop)
}

#[cfg(unix)]
fn on_signal(handler: impl Fn() + Send + 'static) -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    // Where the system doesn't tell, a hang-up is left as it is, so `nohup` works there too.
    let ignored = ignored_signals().unwrap_or(1 << (SIGHUP - 1));
    let caught = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| ignored & 1 << (signal - 1) == 0);
    let mut signals = signal_hook::iterator::Signals::new(caught)?;
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || signals.forever().for_each(|_| handler()))?;
    Ok(())
}

/// A bit for each, from signal 1 up. Asking `sigaction` would take unsafe code.
#[cfg(unix)]
fn ignored_signals() -> Option<u128> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u128::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

#[cfg(not(unix))]
fn on_signal(handler: impl Fn() + Send + 'static) -> Result<()> {
    Ok(ctrlc::set_handler(handler)?)
}
