//! The crate that a timed copy of the user's program is linked with. Each loop says which of its statements it is in, and
//! a thread looks at that now and then. So a statement costs one store, and no reading of the clock.
//!
//! The file that `REPARA_PROBE_OUT` names gets these lines at the exit:
//!
//! - `loop LOOP CALLS ITEMS`
//! - `time NANOSECONDS WAITS LOOP:STATEMENT..`, for the loops that one thread was in. Statement 0 is the header.
//!
//! A program with a [`Stopwatch`] has no other probe, and writes only its nanoseconds.

#![allow(unsafe_code, reason = "the standard library has no hook for the exit")]

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};
use std::sync::{LazyLock, Mutex, Once};
use std::time::{Duration, Instant};
use std::{env, thread};

const INTERVAL: Duration = Duration::from_micros(400);

/// One loop on one thread.
#[derive(Default)]
struct Slot {
    depth: AtomicU64,
    statement: AtomicU64,
    calls: AtomicU64,
    items: AtomicU64,
    is_detailed: bool,
}

struct Watched {
    slots: &'static [Slot],
    /// The thread's line in `/proc`, where there is one.
    status: Option<File>,
}

/// By whether the thread waited, and by its loops with their statements.
type Times = HashMap<(bool, Vec<(usize, u64)>), Duration>;

static THREADS: Mutex<Vec<Watched>> = Mutex::new(Vec::new());
static TIMES: LazyLock<Mutex<Times>> = LazyLock::new(Mutex::default);

thread_local!(static SLOTS: Cell<&'static [Slot]> = const { Cell::new(&[]) });

unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
}

/// Only a task that moves between threads makes two of them write to one count.
#[inline(always)]
fn add(count: &AtomicU64, change: i64) {
    count.store(count.load(Relaxed).saturating_add_signed(change), Relaxed);
}

/// A loop that is running.
pub struct Call(&'static Slot, bool);

/// One of its iterations. It has no slot unless the statements are asked for, which lets the compiler keep a plain loop too.
pub struct Item(Option<&'static Slot>);

/// Begins a call of the loop with this `number`, of so many.
#[inline(always)]
pub fn enter(number: usize, loops: usize) -> Call {
    let slot = SLOTS.get().get(number).unwrap_or_else(|| &watch_this_thread(loops)[number]);
    add(&slot.depth, 1);
    add(&slot.calls, 1);
    Call(slot, slot.is_detailed)
}

/// Ends a call, once its value has been computed.
#[inline(always)]
pub fn after<G, T>(_call: G, value: T) -> T {
    value
}

/// Begins a closure of the chain with this `number`. The first counts the items.
#[inline(always)]
pub fn link(number: usize, statement: u64) -> Item {
    let item = Item(SLOTS.get().get(number));
    item.0.filter(|_| statement == 1).inspect(|slot| add(&slot.items, 1));
    item.at(statement);
    item
}

impl Call {
    /// Begins an iteration.
    #[inline(always)]
    pub fn item(&self) -> Item {
        Item(self.1.then_some(self.0).inspect(|slot| add(&slot.items, 1)))
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        add(&self.0.depth, -1);
    }
}

impl Item {
    /// Begins a statement.
    #[inline(always)]
    pub fn at(&self, statement: u64) {
        if let Some(slot) = self.0 {
            // The compiler would otherwise move the statement's work across the store.
            compiler_fence(SeqCst);
            slot.statement.store(statement, Relaxed);
            compiler_fence(SeqCst);
        }
    }
}

impl Drop for Item {
    #[inline(always)]
    fn drop(&mut self) {
        self.at(0);
    }
}

#[cold]
fn watch_this_thread(loops: usize) -> &'static [Slot] {
    static START: Once = Once::new();
    START.call_once(|| {
        thread::spawn(sample);
        atexit(write_out);
    });
    let detailed = env::var("REPARA_PROBE_DETAIL").unwrap_or_default();
    let detailed = Vec::from_iter(detailed.split(',').filter_map(|number| number.parse::<usize>().ok()));
    let slots = (0..loops).map(|number| Slot { is_detailed: detailed.contains(&number), ..Slot::default() });
    let slots = &*Vec::from_iter(slots).leak();
    THREADS.lock().unwrap().push(Watched { slots, status: File::open("/proc/thread-self/stat").ok() });
    SLOTS.set(slots);
    slots
}

impl Watched {
    /// `None` once the thread has ended, when its file is closed.
    fn is_waiting(&mut self) -> Option<bool> {
        let (mut file, mut line) = (self.status.take()?, [0; 128]);
        file.rewind().and_then(|()| file.read(&mut line)).ok()?;
        self.status = Some(file);
        Some(!line.rsplit(|&byte| byte == b')').next()?.starts_with(b" R"))
    }
}

fn sample() {
    let mut since = Instant::now();
    loop {
        thread::sleep(INTERVAL);
        let passed = std::mem::replace(&mut since, Instant::now()).elapsed();
        let mut found = Vec::new();
        for thread in THREADS.lock().unwrap().iter_mut() {
            let running = thread.slots.iter().enumerate().filter(|(_, slot)| slot.depth.load(Relaxed) > 0);
            let loops = Vec::from_iter(running.map(|(number, slot)| (number, slot.statement.load(Relaxed))));
            let is_waiting = thread.is_waiting() == Some(true);
            found.extend((!loops.is_empty()).then_some((is_waiting, loops)));
        }
        // The threads share the time that has passed, so that no loop has more than all of it.
        let each = passed / found.len().max(1) as u32;
        found.into_iter().for_each(|key| *TIMES.lock().unwrap().entry(key).or_default() += each);
    }
}

extern "C" fn write_out() {
    let mut text = String::new();
    for thread in THREADS.lock().unwrap().iter() {
        for (number, slot) in thread.slots.iter().enumerate().filter(|(_, slot)| slot.calls.load(Relaxed) > 0) {
            text += &format!("loop {number} {} {}\n", slot.calls.load(Relaxed), slot.items.load(Relaxed));
        }
    }
    for ((waits, loops), time) in TIMES.lock().unwrap().iter() {
        let loops: String = loops.iter().map(|(number, statement)| format!(" {number}:{statement}")).collect();
        text += &format!("time {} {}{loops}\n", time.as_nanos(), u8::from(*waits));
    }
    write(&text);
}

fn write(text: &str) {
    if let Some(file) = env::var_os("REPARA_PROBE_OUT") {
        fs::write(file, text).expect("the times can be written");
    }
}

/// Adds up the time for which any call of one loop is running.
pub struct Stopwatch(());

struct Laps {
    running: usize,
    since: Instant,
    total: Duration,
}

static LAPS: LazyLock<Mutex<Laps>> = LazyLock::new(|| {
    extern "C" fn write_total() {
        write(&Stopwatch::count(0).as_nanos().to_string());
    }
    atexit(write_total);
    Mutex::new(Laps { running: 0, since: Instant::now(), total: Duration::ZERO })
});

impl Stopwatch {
    /// Begins a call.
    pub fn start() -> Self {
        Self::count(1);
        Self(())
    }

    fn count(calls: isize) -> Duration {
        let laps = &mut *LAPS.lock().unwrap();
        let passed = std::mem::replace(&mut laps.since, Instant::now()).elapsed();
        laps.total += if laps.running > 0 { passed } else { Duration::ZERO };
        laps.running = laps.running.saturating_add_signed(calls);
        laps.total
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        Self::count(-1);
    }
}
