use crate::support::{Gate, watched};
use repara::{Options, Wait};
use std::sync::{Barrier, mpsc};

#[test]
fn every_other_item_passes_a_straggler_in_an_unordered_farm() {
    const ITEMS: usize = 30_000;

    #[repara::pipeline]
    fn last_to_arrive(straggler: usize) -> usize {
        let (arrived, mut last) = (Gate::default(), 0);
        #[stream]
        for n in 0..ITEMS {
            #[farm(2, unordered)]
            if n == straggler {
                arrived.wait_for(ITEMS - 1);
            }
            last = n;
            arrived.pass();
        }
        last
    }
    // By the later ones, workers claim many items at a time.
    for straggler in [0, 20_000, 20_001] {
        assert_eq!(watched(move || last_to_arrive(straggler)), straggler);
    }
}

#[test]
fn slow_items_after_quick_ones_reach_every_worker() {
    #[repara::pipeline]
    fn run() -> usize {
        let (all_four, mut count) = (Barrier::new(4), 0);
        #[stream]
        for n in 0..20_004 {
            #[farm(4)]
            if n >= 20_000 {
                all_four.wait();
            }
            count += 1;
        }
        count
    }
    assert_eq!(watched(run), 20_004);
}

#[test]
fn other_keys_pass_a_stalled_key() {
    #[repara::pipeline]
    fn run() -> Vec<u32> {
        let (arrived, mut out) = (Gate::default(), Vec::new());
        #[stream]
        for n in 0..8 {
            #[farm(2, ordered(n % 2))]
            if n == 0 {
                arrived.wait_for(4);
            }
            out.push(n);
            arrived.pass();
        }
        out
    }
    assert_eq!(watched(run), [1, 3, 5, 7, 0, 2, 4, 6]);
}

#[test]
fn behind_a_straggler_an_ordered_farm_fills_up_to_its_bound() {
    const WORKERS: usize = 3;
    const CAPACITY: usize = 5;
    const BOUND: usize = WORKERS * (CAPACITY + 1) + 1;

    #[repara::pipeline]
    fn read_when_left() -> usize {
        let (read, worked) = (Gate::default(), Gate::default());
        #[stream(ahead(read), with = Options::new().capacity(CAPACITY))]
        for n in 0.. {
            read.pass();
            #[farm(WORKERS)]
            if n == 0 {
                worked.wait_for(BOUND - 2);
                read.wait_for(BOUND);
                break;
            } else {
                worked.pass();
            }
        }
        read.passes()
    }
    assert_eq!(watched(read_when_left), BOUND);
}

#[test]
fn no_item_waits_for_a_later_one() {
    #[repara::pipeline]
    fn run(wait: Wait) -> usize {
        let answered = Gate::default();
        #[stream(with = Options::new().wait(wait))]
        for n in 0..200 {
            answered.wait_for(n);
            #[kernel]
            let key = n % 3;
            #[farm(3, ordered(key))]
            let key = key + 1;
            #[farm(2, hash(key))]
            assert!(key > 0);
            answered.pass();
        }
        answered.passes()
    }
    for wait in [Wait::Adaptive, Wait::Spin, Wait::Block] {
        assert_eq!(watched(move || run(wait)), 200);
    }
}

#[test]
fn on_stop_releases_a_blocked_source() {
    #[repara::pipeline]
    fn run() -> Result<(), String> {
        let (sender, requests) = mpsc::channel();
        sender.send(Ok(1)).unwrap();
        let options = Options::new().on_stop(move || sender.send(Err("interrupted")).unwrap());
        #[stream(with = options)]
        for request in requests {
            let n = request?;
            #[kernel]
            Err(format!("refused {n}"))?;
        }
        Ok(())
    }
    assert_eq!(watched(run), Err("refused 1".to_owned()));
}
