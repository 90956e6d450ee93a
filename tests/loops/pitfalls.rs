//! What users of other libraries have tripped on. `liveness.rs` has stalled items and blocked sources, and
//! `tests/pinning.rs` pipelines in a row and nested.

use crate::support::{Gate, panic_message, watched};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::thread;

same_when_erased! { a_sink_that_breaks_ends_an_endless_source (0) (1) (8):
    fn run(workers: usize) -> bool {
        let mut seen = Vec::new();
        #[stream]
        for n in 0u64.. {
            #[farm(workers)]
            let n = std::hint::black_box(n);
            seen.push(n);
            if seen.len() == 100 { break }
        }
        assert!(seen.into_iter().eq(0..100));
        true
    }
}

#[test]
fn a_run_that_is_stopped_from_outside_can_be_told_from_one_that_finished() {
    #[repara::pipeline]
    fn run(items: u64, stop: &AtomicBool, running: &Gate) -> &'static str {
        #[stream]
        for _ in 0..items {
            if stop.load(SeqCst) {
                return "stopped";
            }
            #[farm(2)]
            running.pass();
        }
        "finished"
    }
    watched(|| {
        let (stop, running) = (AtomicBool::new(false), Gate::default());
        assert_eq!(run(10, &stop, &running), "finished");
        thread::scope(|scope| {
            let run = scope.spawn(|| run(u64::MAX, &stop, &running));
            running.wait_for(100);
            stop.store(true, SeqCst);
            assert_eq!(run.join().unwrap(), "stopped");
        });
    });
}

#[test]
fn when_every_item_panics_no_worker_panics_twice() {
    #[repara::pipeline]
    fn run(is_ordered: bool, panics: &Gate) {
        let fail = |n: u64| {
            panics.pass();
            panic!("item {n}")
        };
        if is_ordered {
            #[stream]
            for n in 0..u64::MAX {
                #[farm(4)]
                fail(n);
            }
        }
        #[stream]
        for n in 0..u64::MAX {
            #[farm(4, unordered, round_robin)]
            fail(n);
        }
    }
    for is_ordered in [true, false] {
        watched(move || {
            let panics = Gate::default();
            assert_eq!(panic_message(|| run(is_ordered, &panics)), "item 0");
            assert!(panics.passes() <= 4, "{} panics", panics.passes());
        });
    }
}

same_when_erased! { a_kernel_holds_a_mutex_and_runs_a_nested_pipeline (0) (3):
    fn run(workers: usize) -> u32 {
        let total = Mutex::new(0);
        #[stream]
        for n in 0..30 {
            #[farm(workers)]
            {
                let mut guard = total.lock().unwrap();
                let sum = &mut *guard;
                #[stream]
                for m in 0..n {
                    #[farm(workers)]
                    let product = n * m;
                    *sum += product;
                }
            }
        }
        total.into_inner().unwrap()
    }
}

#[test]
fn a_stage_may_use_4_mib_of_stack() {
    #[inline(never)]
    fn deep(n: u8) -> u8 {
        let mut large = [0; 4 << 20];
        std::hint::black_box(&mut large)[77] = n;
        large[77]
    }

    #[repara::pipeline]
    fn run() -> u8 {
        let mut sum = 0;
        #[stream]
        for n in 0..5 {
            #[farm(2)]
            let n = deep(n);
            sum += deep(n);
        }
        sum
    }
    assert_eq!(watched(run), 10);
}

#[test]
#[cfg(target_os = "linux")]
fn when_all_keys_go_to_one_worker_the_others_sleep() {
    fn sleepers() -> usize {
        let stats = std::fs::read_dir("/proc/self/task")
            .unwrap()
            .flat_map(|task| std::fs::read_to_string(task?.path().join("stat")));
        stats.filter(|stat| stat.contains("(lopsided.") && stat.contains(") S ")).count()
    }

    #[repara::pipeline]
    fn run() {
        let seen = Gate::default();
        #[stream(ahead(seen), with = repara::Options::new().separate("lopsided"))]
        for n in 0..3 {
            seen.wait_for(n);
            #[farm(4, hash(7), name = "lopsided")]
            while sleepers() < 3 {
                thread::yield_now();
            }
            seen.pass();
            if n == 1 {
                break;
            }
        }
    }
    watched(run);
}

#[test]
fn those_who_wait_for_a_reply_are_released_when_the_sink_leaves() {
    #[repara::pipeline]
    fn serve(requests: Vec<(u32, mpsc::Sender<u32>)>) {
        let read = Gate::default();
        #[stream(ahead(read), with = repara::Options::new().capacity(8))]
        for (n, reply) in requests {
            read.pass();
            #[farm(2)]
            let answer = n * 2;
            read.wait_for(10);
            if n == 2 {
                break;
            }
            reply.send(answer).unwrap();
        }
    }
    let replies = watched(|| {
        let (requests, waiters): (Vec<_>, Vec<_>) =
            (0..10).map(|n| (n, mpsc::channel())).map(|(n, (reply, waiter))| ((n, reply), waiter)).unzip();
        serve(requests);
        waiters.iter().map(|waiter| waiter.recv().ok()).collect::<Vec<_>>()
    });
    assert_eq!(replies, [&[Some(0), Some(2)][..], &[None; 8]].concat());
}
