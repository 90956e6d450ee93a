//! Loops beside what belongs to a thread: thread-locals, rayon's pools and tokio's runtimes.

use crate::support::{Gate, watched};
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::thread;

same_when_erased! { a_source_on_any_thread_gives_its_items_in_order (0) (20_000):
    fn run(items: u64) -> (u64, u64) {
        let (mut made, mut sum) = (0, 0_u64);
        #[stream(on = any)]
        for text in (0..items).map(|n| n.to_string()) {
            made += text.len() as u64;
            #[farm(2)]
            let value: u64 = text.parse().unwrap();
            sum = sum.wrapping_mul(31).wrapping_add(value);
        }
        (made, sum)
    }
}

#[test]
fn without_that_word_the_sources_code_stays_on_the_caller() {
    #[repara::pipeline]
    fn threads() -> Vec<thread::ThreadId> {
        let mut seen = Vec::new();
        #[stream]
        for n in 0..20_000 {
            seen.push(thread::current().id());
            #[farm(2)]
            std::hint::black_box(n);
        }
        seen
    }
    assert!(watched(|| threads().into_iter().all(|id| id == thread::current().id())));
}

thread_local!(static TOTAL: Cell<u64> = const { Cell::new(0) });

same_when_erased! { a_plain_stage_that_names_a_thread_local_has_the_callers ():
    fn run() -> u64 {
        #[stream]
        for n in 0..300_000 {
            #[farm(2)]
            let square = n * n;
            TOTAL.set(TOTAL.get() + square);
        }
        TOTAL.take()
    }
}

/// Only ends if a helper calls rayon while the caller waits for it.
#[repara::pipeline]
fn calls_rayon() -> u64 {
    let (both, mut sum) = (Barrier::new(2), 0);
    #[stream]
    for n in 0..2 {
        #[farm(2)]
        let part = {
            both.wait();
            (0..1000).into_par_iter().map(|other| other ^ n).sum::<u64>()
        };
        sum += part;
    }
    #[map(2)]
    for _ in 0..2 {
        both.wait();
        rayon::join(|| (), || ());
    }
    sum
}

#[test]
fn loops_on_all_of_rayons_threads_may_call_rayon() {
    let everyone = Barrier::new(rayon::current_num_threads());
    let sums = watched(move || {
        rayon::broadcast(|_| {
            everyone.wait();
            let sum = calls_rayon();
            everyone.wait();
            sum
        })
    });
    assert!(sums.into_iter().all(|sum| sum == 999_000));
}

#[test]
fn a_loop_that_waits_runs_none_of_rayons_other_jobs_under_its_callers_lock() {
    #[repara::pipeline]
    fn locked(lock: &Mutex<u32>) {
        let (mut held, both) = (lock.lock().unwrap(), Barrier::new(2));
        #[stream]
        for _ in 0..2 {
            #[farm(2)]
            both.wait();
        }
        *held += 1;
    }
    watched(|| {
        let (pool, lock) = (rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap(), Mutex::new(0));
        pool.join(|| locked(&lock), || locked(&lock));
        assert_eq!(lock.into_inner().unwrap(), 2);
    });
}

fn on_tokio<F: Future<Output: Send + 'static>>(job: impl FnOnce() -> F + Send + 'static) -> F::Output {
    watched(|| tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(job()))
}

#[test]
fn plain_statements_in_async_code_stay_on_the_calling_thread() {
    #[repara::pipeline]
    async fn all_at_home() -> bool {
        let (mut tasks, home, mut are_at_home) = (Vec::new(), thread::current().id(), true);
        #[stream]
        for n in 0..3000 {
            #[farm(2)]
            let square = n * n;
            are_at_home &= thread::current().id() == home;
            tasks.push(tokio::spawn(async move { square }));
        }
        are_at_home && futures::future::try_join_all(tasks).await.unwrap()[2999] == 2999 * 2999
    }
    assert!(on_tokio(all_at_home));
}

#[test]
fn a_farm_that_awaits_holds_no_more_items_than_its_size_with_the_finished_ones() {
    #[repara::pipeline]
    async fn most_held() -> usize {
        let (held, mut most) = (AtomicUsize::new(0), 0);
        #[stream]
        for n in 0..200 {
            #[farm(4)]
            let seen = {
                let seen = 1 + held.fetch_add(1, SeqCst);
                for _ in 0..if n % 20 == 0 { 50 } else { 0 } {
                    tokio::task::yield_now().await;
                }
                seen
            };
            most = most.max(seen);
            held.fetch_sub(1, SeqCst);
        }
        most
    }
    assert_eq!(on_tokio(most_held), 4);
}

#[test]
fn a_loop_yields_when_tokios_budget_is_spent() {
    #[repara::pipeline]
    async fn received_when_the_other_task_ran() -> usize {
        let (sender, mut inbox) = tokio::sync::mpsc::unbounded_channel();
        (0..2000).for_each(|n| sender.send(n).unwrap());
        drop(sender);
        let received = std::sync::Arc::new(Gate::default());
        let (seen, mut sum) = (received.clone(), 0);
        let other = tokio::spawn(async move { seen.passes() });
        #[stream(ahead(..))]
        while let Some(n) = inbox.recv().await {
            received.pass();
            #[farm]
            let double = n * 2;
            sum += double;
        }
        assert_eq!(sum, 2000 * 1999);
        other.await.unwrap()
    }
    assert!(on_tokio(received_when_the_other_task_ran) <= 128);
}

same_when_erased! { quick_items_reach_a_stage_on_the_caller_from_a_source_that_could_move (300_000):
    fn run(items: u64) -> u64 {
        #[stream]
        for n in 0..items {
            #[farm(2)]
            let square = n * n;
            #[kernel(caller)]
            TOTAL.set(TOTAL.get() ^ square);
        }
        #[stream(on = any)]
        for n in (0..items).map(|n| n + 7) {
            #[farm(2)]
            let square = n * n;
            TOTAL.set(TOTAL.get().rotate_left(1) ^ square);
        }
        TOTAL.take()
    }
}
