//! The threads that help the caller of a `#[map]`.
//!
//! A job is given to the pool only when one of its threads is free, and no thread of a pool ever waits for a job. Else a
//! loop that runs under a lock could wait for a job that is queued behind one that wants the lock.

use crate::cores::Allowed;
use crate::crew::MAIN_THREAD_STACK;
use crate::os;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

struct Pool {
    threads: ThreadPool,
    free: AtomicUsize,
}

/// Rayon's global pool would see only one core if a pinned stage were the first to use it.
static POOL: LazyLock<Option<Pool>> = LazyLock::new(|| {
    let allowed = Allowed::here();
    let size = allowed.parallelism.max(2) - 1;
    let builder = ThreadPoolBuilder::new()
        .num_threads(size)
        .stack_size(MAIN_THREAD_STACK)
        .thread_name(|nth| format!("map.{nth}"));
    let threads = builder.start_handler(move |_| os::set_cores(&allowed.cores)).build().ok()?;
    Some(Pool { threads, free: size.into() })
});

/// Runs `work` on the first part here, and on as many others as there are threads free. If `needs_all`, it starts the
/// threads that are lacking.
pub(super) fn share<T: Send>(parts: &mut [T], needs_all: bool, work: impl Fn(&mut T) + Sync) {
    let Some((own, others)) = parts.split_first_mut() else { return };
    let (work, mut taken) = (&work, 0);
    let pool = (!others.is_empty() && rayon_core::current_thread_index().is_none()).then(|| POOL.as_ref()).flatten();
    if let Some(pool) = pool {
        let _ = pool.free.fetch_update(Relaxed, Relaxed, |free| {
            taken = free.min(others.len());
            Some(free - taken)
        });
    }
    let (pooled, lacking) = others.split_at_mut(taken);
    let with_pool = || match pool {
        Some(pool) if taken > 0 => pool.threads.in_place_scope(|scope| {
            for part in pooled {
                scope.spawn(move |_| {
                    work(part);
                    pool.free.fetch_add(1, Relaxed);
                });
            }
            work(own);
        }),
        _ => work(own),
    };
    if !needs_all || lacking.is_empty() {
        return with_pool();
    }
    let allowed = &Allowed::here();
    thread::scope(|scope| {
        for part in lacking {
            // The others do the share of a thread that can't be spawned.
            let _ = thread::Builder::new().name("map".to_owned()).stack_size(MAIN_THREAD_STACK).spawn_scoped(
                scope,
                move || {
                    os::set_cores(&allowed.cores);
                    work(part);
                },
            );
        }
        with_pool();
    });
}
