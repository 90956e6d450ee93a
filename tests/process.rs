//! What loops do to the process as a whole, so this is one test, alone in it.
#![cfg(target_os = "linux")]

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Only ends if two threads are at work.
#[repara::pipeline]
fn pairs() -> u32 {
    let (both, mut sum) = (Barrier::new(2), 0);
    #[stream]
    for n in 0..2 {
        #[farm(2)]
        both.wait();
        sum += n + 1;
    }
    sum
}

#[repara::pipeline]
fn leaves(depth: u32, most_threads: &AtomicUsize) -> u32 {
    if depth == 0 {
        most_threads.fetch_max(std::fs::read_dir("/proc/self/task").unwrap().count(), Relaxed);
        return 1;
    }
    let mut total = 0;
    #[stream]
    for _ in 0..2 {
        #[farm]
        let count = leaves(depth - 1, most_threads);
        total += count;
    }
    total
}

#[test]
#[allow(unsafe_code, reason = "the standard library has no `fork`")]
fn recursion_shares_a_few_threads_and_a_child_of_fork_gets_its_own() {
    // SAFETY: the call only sets a timer, whose signal ends a process that hangs.
    let set_watchdog = || unsafe { libc::alarm(60) };
    set_watchdog();
    let most_threads = AtomicUsize::new(0);
    assert_eq!(leaves(9, &most_threads), 512);
    let allowed = 4 * std::thread::available_parallelism().unwrap().get() + 16;
    assert!(most_threads.load(Relaxed) <= allowed, "{most_threads:?}");

    assert_eq!(pairs(), 3);
    let mut status = -1;
    // SAFETY: the pool is idle, and the child runs one loop and exits. The pointer is to a local.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((set_watchdog(), pairs()).1 as i32),
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 3, "{status}");
}
