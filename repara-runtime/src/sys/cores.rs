//! Which cores a loop may use, which of them other loops hold, and pinning a thread to one.

use super::os;
use super::sync::Lock;
use core_affinity::CoreId;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

/// A main thread's usual stack, and the least that the runtime's threads get by default.
pub(crate) const MAIN_THREAD_STACK: usize = 8 << 20;
/// A main thread without a limit reports all the free address space.
const LARGEST_STACK: usize = if usize::BITS > 32 { u32::MAX as usize / 4096 * 4096 } else { 64 << 20 };

/// The cores that running pipelines are pinned to, once for each thread.
static HELD: Lock<Vec<usize>> = Lock::new(Vec::new());

thread_local! {
    /// While a pipeline pins this thread, what was allowed before: a nested pipeline mustn't see only one core.
    /// It has no destructor, since it is read in those of other thread-locals and at the exit. By then it is empty.
    static BEFORE_PINNING: ManuallyDrop<RefCell<Option<Allowed>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    /// Asking a main thread for it reads a file.
    static STACK: usize = os::stack_size().unwrap_or(0).clamp(MAIN_THREAD_STACK, LARGEST_STACK);
}

/// The stack that a thread needs in order to run what this one can.
pub(crate) fn stack_like_this_threads() -> usize {
    STACK.with(|size| *size)
}

#[derive(Clone)]
pub(crate) struct Allowed {
    pub cores: Arc<[usize]>,
    /// How many threads can run at once. A cgroup's quota may make that fewer than the cores.
    pub parallelism: usize,
}

impl Allowed {
    pub fn here() -> Self {
        BEFORE_PINNING.with(|before| before.borrow().clone()).unwrap_or_else(|| {
            let cores = os::cores();
            Self { parallelism: parallelism(cores.len()), cores: cores.into() }
        })
    }

    /// Gives this thread these cores, in place of those that it had from the thread that spawned it.
    pub fn adopt(&self) {
        os::set_cores(&self.cores);
    }

    /// Ties this thread to `core` until the result is dropped. If that is refused, the thread runs unpinned.
    pub fn pin(&self, core: usize) -> Option<Pinned> {
        let mask = os::cores();
        let pinned = os::CAN_PIN && core_affinity::set_for_current(CoreId { id: core });
        pinned.then(|| Pinned { mask, outer: BEFORE_PINNING.with(|before| before.replace(Some(self.clone()))) })
    }
}

/// Reading the quota opens several files, so the answer is kept for as long as the mask has the same size.
fn parallelism(cores: usize) -> usize {
    static LAST: AtomicU64 = AtomicU64::new(u64::MAX);
    let last = LAST.load(Relaxed);
    if last >> 32 == cores as u64 {
        return last as u32 as usize;
    }
    let parallelism = thread::available_parallelism().map_or(1, usize::from);
    LAST.store((cores as u64) << 32 | parallelism as u64, Relaxed);
    parallelism
}

pub(crate) struct Pinned {
    mask: Vec<usize>,
    outer: Option<Allowed>,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        os::set_cores(&self.mask);
        BEFORE_PINNING.with(|before| before.replace(self.outer.take()));
    }
}

/// Cores that automatic pinning leaves alone until this is dropped.
#[derive(Default)]
pub(crate) struct Hold(Vec<usize>);

impl Hold {
    pub fn these(cores: Vec<usize>) -> Self {
        HELD.lock().extend(&cores);
        Self(cores)
    }

    /// A free core for each of `threads`, or none at all.
    pub fn free(allowed: &Allowed, threads: usize) -> Self {
        let mut held = HELD.lock();
        let mut free: Vec<usize> = allowed.cores.iter().copied().filter(|core| !held.contains(core)).collect();
        if threads > free.len() || threads + held.len() > allowed.parallelism {
            return Self::default();
        }
        // Starting from where the scheduler put us keeps separate processes from all choosing the first cores.
        let current = os::current_core();
        let first = free.partition_point(|&core| core < current);
        free.rotate_left(first);
        let mut free = whole_cores_first(free, &held, |core| os::first_sibling(core).unwrap_or(core));
        free.truncate(threads);
        held.extend(&free);
        Self(free)
    }

    pub fn cores(&self) -> &[usize] {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut held = HELD.lock();
        for core in &self.0 {
            if let Some(at) = held.iter().position(|other| other == core) {
                held.swap_remove(at);
            }
        }
    }
}

/// Puts the second hardware thread of each physical core after the first of every other.
fn whole_cores_first(free: Vec<usize>, held: &[usize], physical: impl Fn(usize) -> usize) -> Vec<usize> {
    let mut in_use: Vec<usize> = held.iter().map(|&core| physical(core)).collect();
    let mut ranked = Vec::new();
    for core in free {
        let own = physical(core);
        ranked.push((in_use.iter().filter(|&&other| other == own).count(), core));
        in_use.push(own);
    }
    let with = |count: usize| ranked.iter().filter(move |rank| rank.0 == count).map(|&(_, core)| core);
    (0..in_use.len()).flat_map(with).collect()
}

#[cfg(test)]
mod tests {
    use super::whole_cores_first;

    #[test]
    fn siblings_are_taken_last() {
        assert_eq!(whole_cores_first(vec![0, 1, 2, 3, 4, 5], &[], |core| core / 2), [0, 2, 4, 1, 3, 5]);
        assert_eq!(whole_cores_first(vec![1, 2, 3], &[0], |core| core / 2), [2, 1, 3]);
        assert_eq!(whole_cores_first(vec![2, 3, 0, 1], &[], |core| core % 2), [2, 3, 0, 1]);
    }
}
