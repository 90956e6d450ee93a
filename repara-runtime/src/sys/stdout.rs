//! Finds out whether a loop's caller holds the lock on standard output or standard error, where a helper that printed would wait for ever.
//!
//! That lock has no `try_lock`. So a thread that nobody waits for asks for it, and either gets it or is seen to block.

use super::os::{self, ThreadId};
use super::sync::{self, Lock};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A caller that has waited for this long checks whether it is in a deadlock on a standard stream.
pub(crate) const STALL: Duration = Duration::from_secs(3);
/// A thread that has been blocked for this many looks, this far apart, isn't just waiting for another's `println!`.
const LOOKS: u32 = 8;
const BETWEEN_LOOKS: Duration = Duration::from_micros(50);
const STACK: usize = 64 << 10;

#[allow(missing_docs, reason = "only generated code names it")]
#[derive(Clone, Copy, PartialEq)]
pub enum StdStream {
    Stdout,
    Stderr,
}

impl StdStream {
    fn pass_lock(self) {
        match self {
            Self::Stdout => drop(std::io::stdout().lock()),
            Self::Stderr => drop(std::io::stderr().lock()),
        }
    }
}

#[derive(Default)]
pub(crate) struct Probe {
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
        self.thread.get_or_init(ThreadId::current);
        stream.pass_lock();
        self.has_got_it.store(true, SeqCst);
    }

    /// Whether the lock has been free since the probe started.
    pub fn is_free(&self) -> bool {
        let mut looks = 0;
        while !self.has_got_it.load(SeqCst) && !self.is_blocked.load(SeqCst) {
            sync::sleep(BETWEEN_LOOKS);
            looks =
                if self.thread.get().is_some_and(|thread| thread.is_runnable() != Some(true)) { looks + 1 } else { 0 };
            self.is_blocked.fetch_or(looks == LOOKS, SeqCst);
        }
        self.has_got_it.load(SeqCst)
    }
}

/// For a caller that has long been waiting for these threads, each of which is in a stage. If one of them waits for a
/// stream that the caller has locked, it says so, once.
pub(crate) fn explain_stall(threads: &[(ThreadId, usize)], name_of: &dyn Fn(usize) -> String) {
    static HAS_SAID: AtomicBool = AtomicBool::new(false);
    let waiting = Vec::from_iter(threads.iter().filter_map(|&(thread, stage)| Some((thread.awaited_lock()?, stage))));
    if waiting.is_empty() || HAS_SAID.load(SeqCst) {
        return;
    }
    for (stream, name) in [(StdStream::Stdout, "stdout"), (StdStream::Stderr, "stderr")] {
        let probe = Probe::start(stream);
        let lock = if probe.is_free() { None } else { probe.thread.get().and_then(|thread| thread.awaited_lock()) };
        let Some(&(_, stage)) = waiting.iter().find(|&&(awaited, _)| Some(awaited) == lock) else { continue };
        // Only its holder passes the lock at once. Another holder may just be writing to a full pipe.
        let start = Instant::now();
        stream.pass_lock();
        if start.elapsed() < LOOKS * BETWEEN_LOOKS && !Probe::start(stream).is_free() && !HAS_SAID.swap(true, SeqCst) {
            os::write_to_raw_stderr(&format!(
                "repara: deadlock in {}: a function that it calls prints, while the loop's caller holds `{name}().lock()`. \
                 Take that lock after the loop, or for each write; or return the text, and print it in the loop's body.\n",
                name_of(stage)
            ));
        }
    }
}
