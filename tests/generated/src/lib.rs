//! Runs each program that `generator/` wrote, with its attributes and without.

#![cfg(test)]
#![cfg_attr(clippy, allow(dead_code, reason = "clippy is spared the random programs"))]

use repara::{Options, Wait};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::{fmt, thread, time::Duration};

#[path = "../../common/shuffled.rs"]
mod shuffled;

mod refusals;

#[allow(warnings, clippy::all, reason = "random code is untidy")]
mod programs {
    use super::*;
    use repara::window::Windows;
    use std::collections::HashMap;

    macro_rules! bail_if {
        ($test:expr, $error:expr) => {
            if $test {
                return Err($error.into());
            }
        };
    }

    macro_rules! break_if {
        ($test:expr) => {
            if $test {
                break;
            }
        };
    }

    macro_rules! program {
        ($function:ident) => {
            |world, outer| $function(world, outer, 0..world.length, |n| n + world.length)
        };
    }

    macro_rules! skip_if {
        ($test:expr) => {
            if $test {
                continue;
            }
        };
    }

    /// In place of the standard one. Each line begins with its world's `id`.
    macro_rules! println {
        ($($text:tt)*) => {
            print(&format!($($text)*))
        };
    }

    #[cfg(not(any(clippy, feature = "refused")))]
    include!(concat!(env!("OUT_DIR"), "/programs.rs"));
    #[cfg(all(not(clippy), feature = "refused"))]
    include!(concat!(env!("OUT_DIR"), "/refused.rs"));
}

#[derive(Clone, Debug)]
struct Record {
    a: u64,
    s: String,
}

/// A source that the macro knows nothing of.
struct Queue {
    taken: AtomicU64,
    length: u64,
}

impl Queue {
    fn of(length: u64) -> Self {
        Self { taken: AtomicU64::new(0), length }
    }

    fn pop(&self) -> Option<u64> {
        Some(self.taken.fetch_add(1, Relaxed)).filter(|&n| n < self.length)
    }

    fn length(&self) -> u64 {
        self.length
    }

    fn into_closure(self) -> impl FnMut() -> Option<u64> + Send {
        move || self.pop()
    }
}

/// What a program reaches through a `&mut` parameter.
#[derive(Default)]
struct Outer {
    own1: u64,
    own2: u64,
    own3: u64,
    own4: u64,
    own5: u64,
    own6: u64,
}

/// The lines that each world has printed, with their items' `id`.
static PRINTED: Mutex<BTreeMap<u64, Vec<(u64, String)>>> = Mutex::new(BTreeMap::new());

fn print(line: &str) {
    let mut words = line.split(' ');
    let mut number = || words.next().unwrap().parse().unwrap();
    PRINTED.lock().unwrap().entry(number()).or_default().push((number(), words.collect()));
}

/// What a program is given, and what is seen of it.
#[derive(Default)]
struct World {
    id: u64,
    length: u64,
    options: Options,
    /// What reached the last statement, by the item's place in the program's order.
    log: Mutex<Vec<(u64, String)>>,
    /// The first item to leave the loop.
    left_at: OnceLock<u64>,
    /// It left by a panic, which refuses nothing.
    has_panicked: OnceLock<()>,
    /// What the stages kept.
    kept: Mutex<BTreeMap<String, String>>,
    /// The variables in `ahead(..)`.
    ahead: OnceLock<&'static str>,
    guards: Arc<()>,
    /// The tags of each iteration's tracers, in the order of their drops.
    drops: Mutex<BTreeMap<Iteration, Vec<u32>>>,
}

/// A loop's level, and an item's `id`.
type Iteration = (u8, u64);

struct Tracer<'a> {
    world: &'a World,
    iteration: Iteration,
    tag: u32,
}

impl Drop for Tracer<'_> {
    fn drop(&mut self) {
        self.world.drops.lock().unwrap().entry(self.iteration).or_default().push(self.tag);
    }
}

impl fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tag.fmt(f)
    }
}

impl World {
    fn tracer(&self, iteration: Iteration, tag: u32) -> Tracer<'_> {
        Tracer { world: self, iteration, tag }
    }

    fn leaves(&self, id: u64, test: bool) -> bool {
        test && (self.left_at.set(id), true).1
    }

    fn show(&self, name: &str, value: impl fmt::Debug) {
        self.kept.lock().unwrap().insert(name.to_owned(), format!("{value:?}"));
    }

    /// A panic that prints nothing.
    fn panic(&self, value: u64) {
        _ = self.has_panicked.set(());
        resume_unwind(Box::new(value));
    }
}

fn mix(one: u64, other: u64) -> u64 {
    (one.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ other).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 44
}

type Program = fn(&World, &mut Outer) -> Result<u64, Box<dyn std::error::Error>>;

fn run(program: Program, world: World) -> (String, World) {
    static WORLDS: AtomicU64 = AtomicU64::new(0);
    let ((done, ended), world) = (mpsc::channel(), World { id: WORLDS.fetch_add(1, Relaxed), ..world });
    thread::spawn(move || {
        let mut outer = Outer::default();
        let result = catch_unwind(AssertUnwindSafe(|| program(&world, &mut outer)));
        let Outer { own1, own2, own3, own4, own5, own6 } = outer;
        (1..)
            .zip([own1, own2, own3, own4, own5, own6])
            .for_each(|(nth, own)| world.show(&format!("outer.own{nth}"), own));
        let _ = done.send((format!("{:?}", result.map_err(|payload| payload.downcast::<u64>().ok())), world));
    });
    ended.recv_timeout(Duration::from_secs(60)).expect("the program hangs")
}

/// With `is_relaxed`, order is free, and later items may pass one that leaves.
fn compare(annotated: Program, erased: Program, is_relaxed: bool) {
    let options = [
        Options::new(),
        Options::new().capacity(1),
        Options::new().capacity(3).wait(Wait::Block),
        Options::new().sequential(true),
    ];
    for (length, options) in
        [0, 1, 5, 60, 400].into_iter().flat_map(|length| options.clone().map(|options| (length, options)))
    {
        let case = format!("{length} items, {options:?}");
        let (expected, sequential) = run(erased, World { length, ..World::default() });
        let (result, parallel) = run(annotated, World { length, options, ..World::default() });
        let (left_at, mut log) = (sequential.left_at.get(), parallel.log.into_inner().unwrap());
        if is_relaxed {
            log.retain(|(id, _)| left_at.is_none_or(|left_at| id < left_at));
            log.sort();
        }
        assert_eq!((result, log), (expected, sequential.log.into_inner().unwrap()), "{case}");
        let [mut kept, mut expected] = [parallel.kept, sequential.kept].map(|kept| kept.into_inner().unwrap());
        let is_all_open = is_relaxed || sequential.has_panicked.get().is_some();
        let is_exact = |name: &str| {
            left_at.is_none() || !is_all_open && !sequential.ahead.get().unwrap().split(", ").any(|it| it == name)
        };
        [&mut kept, &mut expected].into_iter().for_each(|all| all.retain(|name, _| is_exact(name)));
        assert_eq!(kept, expected, "{case}");
        let [mut printed, mut expected] =
            [parallel.id, sequential.id].map(|id| PRINTED.lock().unwrap().remove(&id).unwrap_or_default());
        for lines in [&mut printed, &mut expected].into_iter().filter(|_| is_relaxed) {
            lines.retain(|(id, _)| left_at.is_none_or(|left_at| id / 10 < left_at / 10));
            lines.sort();
        }
        assert_eq!(printed, expected, "{case}: the text");
        let mut drops = parallel.drops.into_inner().unwrap();
        drops.retain(|(_, id), _| left_at.is_none_or(|left_at| id <= left_at));
        assert_eq!(drops, sequential.drops.into_inner().unwrap(), "{case}: the order of drops");
        assert_eq!(Arc::strong_count(&parallel.guards), 1, "{case}");
    }
}
