//! Finds out whether a loop's caller holds the lock on standard output or standard error, where a helper that printed would wait for ever.
//!
//! That lock has no `try_lock`. So a thread that nobody waits for asks for it, and either gets it or is seen to block.

use crate::sys::os::ThreadId;
use crate::sys::sync::{self, Lock};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A thread that has been blocked for so many looks, this far apart, isn't just waiting for another's `println!`.
const LOOKS: u32 = 8;
const BETWEEN_LOOKS: Duration = Duration::from_micros(50);
const STACK: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum StdStream {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub(super) struct Probe {
    /// It is set just before the thread asks for the lock.
    thread: OnceLock<ThreadId>,
    has_got_it: AtomicBool,
    is_blocked: AtomicBool,
}

impl Probe {
    /// A probe that hasn't had the lock before this call. While one is blocked, all loops share it.
    pub fn start(stream: StdStream) -> Arc<Self> {
        // With the process that started it, since a child of `fork` doesn't have the thread.
        static LATEST: [Lock<Option<(u32, Arc<Probe>)>>; 2] = [Lock::new(None), Lock::new(None)];
        let mut latest = LATEST[stream as usize].lock();
        match &*latest {
            Some((process, probe)) if *process == std::process::id() && !probe.has_got_it.load(SeqCst) => probe.clone(),
            _ => {
                let probe = Arc::new(Self::default());
                let own = probe.clone();
                match sync::spawn("repara.stdout", STACK, move || own.ask(stream)) {
                    Ok(()) => *latest = Some((std::process::id(), probe.clone())),
                    Err(_) => probe.is_blocked.store(true, SeqCst),
                }
                probe
            }
        }
    }

    fn ask(&self, stream: StdStream) {
        let (stdout, stderr) = (std::io::stdout(), std::io::stderr());
        self.thread.get_or_init(ThreadId::current);
        match stream {
            StdStream::Stdout => drop(stdout.lock()),
            StdStream::Stderr => drop(stderr.lock()),
        }
        self.has_got_it.store(true, SeqCst);
    }

    /// Whether the lock has been free since the probe started.
    pub fn is_free(&self) -> bool {
        let mut looks = 0;
        while !self.has_got_it.load(SeqCst) && !self.is_blocked.load(SeqCst) {
            sync::sleep(BETWEEN_LOOKS);
            looks = if self.thread.get().is_some_and(|thread| !thread.is_runnable()) { looks + 1 } else { 0 };
            self.is_blocked.fetch_or(looks == LOOKS, SeqCst);
        }
        self.has_got_it.load(SeqCst)
    }
}
