//! Loops against their erased selves.

use crate::support::{Gate, panic_message, watched};
use crate::{in_every_way, is_rerun, on_a_device, rerun};
use repara::{Options, Pinning, device};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

fn compare<const N: usize>(annotated: fn() -> [String; N], erased: fn() -> [String; N]) {
    in_every_way(move || assert!(annotated() == erased()));
}

#[device]
fn pull(at: f64, others: &[f64]) -> f64 {
    let mut sum = 0.0;
    for &other in others {
        let distance = other - at;
        sum += distance / (distance * distance + 0.01).sqrt();
    }
    sum
}

#[device]
fn steps(mut n: u64, table: &[u64]) -> u64 {
    let mut count = table[n as usize / 1000];
    while n > 1 {
        n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
        count += 1;
    }
    count
}

same_when_erased! { @compare, a_map_in_place (0) (1) (700):
    fn run(count: usize) -> Vec<f64> {
        let (places, mut pulls) = (Vec::from_iter((0..count).map(|n| (n as f64).sin())), vec![0.0; count]);
        #[map(target(gpu))]
        for (out, &at) in pulls.iter_mut().zip(&places) {
            *out = pull(at, &places);
        }
        pulls
    }
}

same_when_erased! { @compare, a_map_that_writes_by_index_and_one_that_adds_floats (&[1.0, 2.5, -3.0]) (&[]):
    fn run(places: &[f64]) -> (Vec<f64>, f64) {
        let (mut grid, mut sum) = (vec![0.0; 5000], 0.1);
        #[map(2, target(gpu))]
        for at in 0..5000 {
            grid[at * 7 % 5000] = pull(at as f64, places);
        }
        #[map(target(gpu))]
        #[reduce(sum: +)]
        for &at in &grid {
            sum += pull(at, &places[0..]);
        }
        (grid, sum)
    }
}

same_when_erased! { @compare, a_stream_with_other_stages_and_an_exit (&Options::new(), 250) (&Options::new().capacity(1), 100) (&Options::new(), 999):
    fn run(options: &Options, limit: u64) -> Result<Vec<String>, u64> {
        let (table, mut lines) = (vec![1; 30], Vec::new());
        #[stream(with = options)]
        for n in 0..20_000 {
            #[farm]
            let name = if n % 5 == 0 { continue } else { format!("n{n}") };
            #[farm(target(gpu))]
            let found = steps(n, &table);
            if found > limit {
                return Err(n);
            }
            #[farm(target(gpu))]
            let again = steps(found, &table);
            lines.push(format!("{name} {again}"));
        }
        Ok(lines)
    }
}

same_when_erased! { @compare, any_layout_of_the_stages (&Options::new().pinning(Pinning::Auto)) (&Options::new().workers("found", 1)) (&Options::new().fuse("found")):
    fn run(options: &Options) -> Vec<u64> {
        let mut all = Vec::new();
        #[stream(with = options)]
        for n in 0..20_000 {
            #[farm(target(gpu))]
            let found = steps(n % 1000, &[n]);
            #[kernel(caller)]
            all.push(found);
        }
        all
    }
}

same_when_erased! { @compare, items_that_hold_files_do_not_run_out_of_them (30_000):
    fn run(count: u64) -> (u64, u64) {
        let (mut sum, mut bytes, program) = (0, 0, std::env::current_exe().unwrap());
        #[stream(ahead(..))]
        for n in 0..count {
            let file = std::fs::File::open(&program).unwrap();
            #[farm(target(gpu))]
            let found = pull(n as f64, &[0.5; 2000]);
            sum ^= found.to_bits();
            bytes += file.metadata().unwrap().len();
        }
        (sum, bytes)
    }
}

/// The sleeps are the stages' costs, and any longer ones would do.
#[test]
fn few_items_pile_up_in_the_stages_after_a_device() {
    #[repara::pipeline]
    fn run() -> u64 {
        let (made, mut most_waiting) = (AtomicU64::new(0), 0);
        #[stream]
        for n in 0..700 {
            #[farm(target(gpu))]
            let _ = steps(n, &[0]);
            #[farm(2)]
            let _ = (thread::sleep(Duration::from_micros(150)), made.fetch_add(1, SeqCst));
            thread::sleep(Duration::from_millis(1));
            most_waiting = most_waiting.max(made.load(SeqCst) - n);
        }
        most_waiting
    }
    on_a_device(|| assert_eq!(run().max(100), 100));
}

same_when_erased! { @compare, more_bytes_of_slices_than_one_batch_takes (100):
    fn run(count: usize) -> Vec<u64> {
        #[device]
        fn ends(part: &[[u64; 128]]) -> u64 {
            part[0][0] + part[part.len() - 1][127]
        }
        let (table, mut all) = (Vec::from_iter((0..2000).map(|n| [n; 128])), Vec::new());
        #[map(target(gpu))]
        for n in 0..count {
            all.push(ends(&table[n..2000 - 2 * n]));
        }
        all
    }
}

same_when_erased! { @compare, a_farm_in_a_branch_of_an_inner_loop (60):
    fn run(rows: u64) -> Vec<u64> {
        let mut all = Vec::new();
        #[stream]
        for row in 0..rows {
            let table = vec![row; 4];
            #[stream(flatten)]
            for column in 0..row {
                if column % 3 != 0 {
                    #[farm(target(gpu))]
                    let found = steps(row * column, &table);
                    all.push(found);
                } else {
                    all.push(0);
                }
            }
        }
        all
    }
}

same_when_erased! { @compare, an_outer_argument_is_sent_again_in_each_run_of_the_loop (3):
    fn run(rounds: u64) -> Vec<f64> {
        let mut places = vec![0.0, 1.0, 5.0];
        for _ in 0..rounds {
            let mut next = Vec::new();
            #[map(target(gpu))]
            for at in 0..=places.len() {
                next.push(pull(at as f64, &places));
            }
            places = next;
        }
        places
    }
}

same_when_erased! { @compare, a_name_that_the_loop_binds_again_is_the_items (500):
    fn run(count: u64) -> Vec<u64> {
        macro_rules! bind {
            ($name:ident, $value:expr) => {
                let $name = $value;
            };
        }
        let (table, start, mut all) = ([0], 0, Vec::new());
        all.push(steps(start, &table));
        #[stream(ahead(..))]
        for n in 0..count {
            let table = [n];
            bind!(start, n + 1);
            #[farm(target(gpu))]
            all.push(steps(start, &table));
        }
        all
    }
}

same_when_erased! { @compare, a_function_that_hides_the_device_function_is_the_one_called (100):
    fn run(count: u64) -> Vec<u64> {
        fn steps(n: u64, _: &[u64]) -> u64 {
            n
        }
        let mut all = Vec::new();
        #[map(target(gpu))]
        for n in 0..count {
            all.push(steps(n, &[0]));
        }
        all
    }
}

#[test]
fn a_call_among_the_arguments_is_made_once_for_each_item() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    #[device]
    fn same(n: u64) -> u64 {
        n
    }
    #[repara::pipeline]
    fn run() -> Vec<u64> {
        let mut all = Vec::new();
        #[map(target(gpu))]
        for _ in 0..3000 {
            all.push(same(CALLS.fetch_add(1, SeqCst)));
        }
        all
    }
    in_every_way(|| {
        let mut all = run();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..3000));
    });
}

#[test]
fn a_bad_index_panics_as_on_the_cpu_after_the_earlier_items() {
    #[repara::pipeline]
    fn run(seen: &mut Vec<u64>) {
        #[map(target(gpu))]
        for n in 0..100_000 {
            seen.push(steps(n, &[0, 0, 0]));
        }
    }
    in_every_way(|| {
        let mut seen = Vec::new();
        assert_eq!(panic_message(|| run(&mut seen)), "index out of bounds: the len is 3 but the index is 3");
        assert!(seen.into_iter().eq((0..3000).map(|n| steps(n, &[0, 0, 0]))));
    });
}

#[test]
fn an_item_past_an_exit_panics_without_a_word() {
    struct Witness<'a>(&'a Gate);
    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            if thread::panicking() {
                self.0.pass();
            }
        }
    }
    #[repara::pipeline]
    fn run(panics: &Gate) -> u64 {
        #[stream(ahead(..), on = any, with = Options::new().capacity(4000))]
        for n in 0..1001 {
            let _witness = Witness(panics);
            #[farm(target(gpu))]
            let found = steps(n, &[0]);
            if n == 999 {
                panics.wait_for(1);
                return found;
            }
        }
        0
    }
    if is_rerun() {
        return assert_eq!(watched(|| run(&Gate::default())), steps(999, &[0]));
    }
    rerun(&[("REPARA_GPU", "require")]).inspect(|said| assert_eq!(said, ""));
}

#[test]
fn an_argument_may_wait_for_an_earlier_result() {
    fn after(n: u64, ended: &Gate) -> u64 {
        ended.wait_for(n as usize / 500 * 500);
        n
    }
    #[repara::pipeline]
    fn run(ended: &Gate) {
        #[stream(on = any)]
        for n in 0..3000 {
            #[farm(target(gpu))]
            let _ = steps(after(n, ended), &[0; 3]);
            ended.pass();
        }
    }
    on_a_device(|| {
        let ended = Gate::default();
        run(&ended);
        assert_eq!(ended.passes(), 3000);
    });
}

#[test]
fn no_item_waits_for_a_batch_to_fill() {
    #[repara::pipeline]
    fn run(arrived: &Gate) {
        #[stream]
        for n in 0..20 {
            arrived.wait_for(n);
            #[farm(target(gpu))]
            let _ = steps(n as u64, &[0]);
            arrived.pass();
        }
    }
    in_every_way(|| {
        let arrived = Gate::default();
        run(&arrived);
        assert_eq!(arrived.passes(), 20);
    });
}

/// The later items would take an hour in all. The CPU runs at most a few of them.
#[test]
fn long_items_after_an_exit_do_not_hold_it_up() {
    #[device]
    fn mixed(rounds: u64) -> u64 {
        let mut state = 1u64;
        for round in 0..rounds {
            state = (state ^ round).wrapping_mul(state | 3);
        }
        state
    }
    #[repara::pipeline]
    fn run() -> u64 {
        let mut sum = 0;
        #[stream]
        for n in 0..100_000 {
            #[farm(target(gpu))]
            let found = mixed(if n <= 50_000 { 3 } else { 40_000_000 });
            sum += found;
            if n == 50_000 {
                break;
            }
        }
        sum
    }
    on_a_device(|| assert_eq!(run(), 50_001 * mixed(3)));
}
