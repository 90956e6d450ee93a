//! Which cores a pipeline may use, which of them other pipelines hold, and pinning a thread to one.

use crate::halt::lock;
use crate::os;
use core_affinity::CoreId;
use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::thread;

/// The cores that running pipelines are pinned to, once for each thread.
static HELD: Mutex<Vec<usize>> = Mutex::new(Vec::new());

thread_local! {
    /// While a pipeline pins this thread, what was allowed before: a nested pipeline mustn't see only one core.
    static BEFORE_PINNING: RefCell<Option<Allowed>> = const { RefCell::new(None) };
}

#[derive(Clone)]
pub(crate) struct Allowed {
    pub cores: Arc<[usize]>,
    /// How many threads can run at once. A cgroup's quota may make that fewer than the cores.
    pub parallelism: usize,
}

impl Allowed {
    pub fn here() -> Self {
        BEFORE_PINNING.with_borrow(Clone::clone).unwrap_or_else(|| {
            let cores = own_mask();
            Self { parallelism: parallelism(cores.len()), cores: cores.into() }
        })
    }

    /// Whether a thread spawned from this one would start with a pinned mask.
    pub fn is_narrowed_here() -> bool {
        BEFORE_PINNING.with_borrow(Option::is_some)
    }

    /// Ties this thread to `core` until the result is dropped. If that is refused, the thread runs unpinned.
    pub fn pin(&self, core: usize) -> Option<Pinned> {
        let mask = own_mask();
        let pinned = os::CAN_PIN && core_affinity::set_for_current(CoreId { id: core });
        pinned.then(|| Pinned { mask, outer: BEFORE_PINNING.replace(Some(self.clone())) })
    }
}

fn own_mask() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect()
}

/// Reading the quota opens several files, so the answer is kept for as long as the mask has the same size.
fn parallelism(cores: usize) -> usize {
    static LAST: Mutex<Option<(usize, usize)>> = Mutex::new(None);
    let mut last = lock(&LAST);
    last.take_if(|(mask_size, _)| *mask_size != cores);
    last.get_or_insert_with(|| (cores, thread::available_parallelism().map_or(1, usize::from))).1
}

pub(crate) struct Pinned {
    mask: Vec<usize>,
    outer: Option<Allowed>,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        os::set_cores(&self.mask);
        BEFORE_PINNING.set(self.outer.take());
    }
}

/// Cores that automatic pinning leaves alone until this is dropped.
#[derive(Default)]
pub(crate) struct Hold(Vec<usize>);

impl Hold {
    pub fn these(cores: Vec<usize>) -> Self {
        lock(&HELD).extend(&cores);
        Self(cores)
    }

    /// A free core for each of `threads`, or none at all.
    pub fn free(allowed: &Allowed, threads: usize) -> Self {
        let mut held = lock(&HELD);
        let mut free: Vec<usize> = allowed.cores.iter().copied().filter(|core| !held.contains(core)).collect();
        if threads > free.len() || threads + held.len() > allowed.parallelism {
            return Self::default();
        }
        // Starting from where the scheduler put us keeps separate processes from all choosing the first cores.
        let current = os::current_core();
        let first = free.partition_point(|&core| core < current);
        free.rotate_left(first);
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
        let mut held = lock(&HELD);
        for core in &self.0 {
            if let Some(at) = held.iter().position(|other| other == core) {
                held.swap_remove(at);
            }
        }
    }
}
