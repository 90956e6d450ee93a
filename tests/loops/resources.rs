//! A loop uses about what the plain one would: items in flight, stack, and work on its state.

use crate::support::{Gate, is_shuffled, watched};
use repara::{Error, ErrorKind, Options};
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

#[test]
fn items_that_are_slow_to_use_are_few() {
    #[repara::pipeline]
    fn most_in_flight() -> usize {
        let (ended, mut most) = (AtomicUsize::new(0), 0);
        #[stream(ahead(ended))]
        for n in 0..150 {
            most = most.max(n - ended.load(Relaxed));
            #[farm(2)]
            std::hint::black_box(n);
            let start = Instant::now();
            while start.elapsed() < Duration::from_micros(500) {}
            ended.fetch_add(1, Relaxed);
        }
        most
    }
    let most = watched(most_in_flight);
    assert!(most <= 64 || is_shuffled(), "{most}");
}

#[test]
fn a_call_touches_only_the_keys_of_its_items() {
    static HASHES: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Counted(u32);

    impl Hash for Counted {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            HASHES.fetch_add(1, Relaxed);
            self.0.hash(hasher);
        }
    }

    #[repara::pipeline]
    fn add(counts: &mut HashMap<Counted, u32>) {
        #[stream]
        for key in (0..20).map(Counted) {
            #[farm(2, hash(key), state(counts))]
            {
                *counts.entry(key).or_default() += 1;
            }
        }
    }
    let mut counts = HashMap::with_capacity(100_000);
    counts.extend((0..20_000).map(|key| (Counted(key), 1)));
    HASHES.store(0, Relaxed);
    let counts = watched(move || (add(&mut counts), counts).1);
    assert!(HASHES.load(Relaxed) < 1000, "{HASHES:?}");
    assert_eq!((counts.len(), counts.values().sum::<u32>()), (20_000, 20_020));
}

#[test]
fn a_stage_has_as_much_stack_as_its_caller() {
    #[inline(never)]
    fn deep(levels: u32) -> u32 {
        let frame = std::hint::black_box([1; 1 << 14]);
        if levels == 0 { 0 } else { deep(levels - 1) + std::hint::black_box(&frame)[7] }
    }

    #[repara::pipeline]
    fn run() -> u32 {
        let (both, mut sum) = (Gate::default(), 0);
        #[stream]
        for _ in 0..2 {
            #[farm(2)]
            let levels = (both.pass(), both.wait_for(2), deep(300)).2;
            sum += levels;
        }
        sum
    }
    let caller = || std::thread::Builder::new().stack_size(128 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!(watched(caller), 600);
}

#[test]
fn a_map_over_a_channel_answers_each_request_before_the_next_comes() {
    #[repara::pipeline]
    fn serve(requests: mpsc::Receiver<usize>, answered: &Gate) {
        #[map(2)]
        for _ in requests {
            answered.pass();
        }
    }
    watched(|| {
        let ((sender, requests), answered) = (mpsc::channel(), &Gate::default());
        std::thread::scope(|scope| {
            scope.spawn(move || (0..100).for_each(|n| (sender.send(n).unwrap(), answered.wait_for(n + 1)).1));
            serve(requests, answered);
        });
        assert_eq!(answered.passes(), 100);
    });
}

#[test]
fn a_stream_and_a_map_raise_errors_of_one_kind() {
    #[repara::pipeline]
    fn map(workers: usize) {
        #[map(workers)]
        for n in 0..10 {
            std::hint::black_box(n);
        }
    }

    #[repara::pipeline]
    fn stream(options: Options) {
        #[stream(with = options)]
        for n in 0..10 {
            #[farm]
            std::hint::black_box(n);
        }
    }
    let kind = |job: fn()| watched(move || Error::catch(job).map_err(|error| error.kind()));
    assert_eq!(kind(|| map(1 << 20)), Err(ErrorKind::Options));
    assert_eq!(kind(|| stream(Options::new().capacity(0))), Err(ErrorKind::Options));
    assert_eq!(kind(|| stream(Options::new().plan("no such plan.toml"))), Err(ErrorKind::Plan));
}

#[test]
fn a_loop_runs_in_the_destructor_of_a_thread_local() {
    #[repara::pipeline]
    fn sum() -> u32 {
        let mut sum = 0;
        #[stream]
        for n in 0..100 {
            #[farm(2)]
            let double = 2 * n;
            sum += double;
        }
        sum
    }
    struct Last(mpsc::Sender<u32>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.0.send(sum()).unwrap();
        }
    }
    thread_local!(static LAST: std::cell::Cell<Option<Last>> = const { std::cell::Cell::new(None) });
    let (sender, result) = mpsc::channel();
    // It is made before the runtime's own, so it is destroyed after them.
    std::thread::spawn(move || (LAST.set(Some(Last(sender))), sum()));
    assert_eq!(watched(move || result.recv()), Ok(9900));
}
