//! Loops whose items any thread may begin, and then carries through their stages.

use crate::support::{Gate, panic_message, watched};
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

const LONG: usize = 150_000;

same_when_erased! { results_keep_their_order_past_a_filter (0) (1) (7) (LONG):
    fn run(items: usize) -> u64 {
        let (mut sum, mut scratch) = (0_u64, String::new());
        #[stream]
        for (place, n) in (0..items as u64).rev().step_by(2).enumerate() {
            #[farm(private(scratch))]
            let text = {
                scratch.clear();
                scratch.push_str(&n.to_string());
                if scratch.ends_with('3') {
                    continue;
                }
                scratch.clone()
            };
            sum = sum.wrapping_mul(31).wrapping_add(text.parse::<u64>().unwrap() ^ place as u64);
        }
        sum
    }
}

same_when_erased! { a_farm_may_be_the_last_stage (3) (LONG):
    fn run(items: usize) -> u64 {
        let mut squares = vec![0; items];
        #[stream]
        for (square, n) in squares.iter_mut().zip(1..=u64::MAX) {
            #[farm]
            {
                *square += n * n;
            }
        }
        squares.iter().fold(0, |sum, square| sum.rotate_left(7) ^ square)
    }
}

same_when_erased! { a_reduction_has_the_updates_up_to_an_exit_in_their_order (0, 9) (40, 700) (700, 40) (LONG, LONG + 1):
    fn run(in_farm: usize, after_it: usize) -> (f32, u64) {
        let (mut sum, mut count) = (0.0_f32, 0);
        #[stream]
        for n in 0..usize::MAX {
            #[farm]
            #[reduce(sum: +, count: +)]
            {
                sum += (n as f32).sqrt();
                if n >= in_farm {
                    break;
                } else if n % 3 == 0 {
                    continue;
                }
                count += 1;
            }
            if n >= after_it {
                break;
            }
        }
        (sum, count)
    }
}

struct Counted<'a>(&'a AtomicIsize);

impl<'a> Counted<'a> {
    fn new(alive: &'a AtomicIsize) -> Self {
        alive.fetch_add(1, SeqCst);
        Self(alive)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn the_earliest_exit_or_panic_wins_and_every_variable_is_dropped_once() {
    /// Each of the four ways out is taken by every item from its own on.
    #[repara::pipeline]
    fn run(from: [usize; 4], alive: &AtomicIsize, arrived: &mut usize) -> String {
        #[stream]
        for n in 0..usize::MAX {
            #[farm]
            let _held = match Counted::new(alive) {
                _ if n >= from[0] => return format!("0 at {n}"),
                _ if n >= from[1] => std::panic::resume_unwind(Box::new(format!("1 at {n}"))),
                held => held,
            };
            if n >= from[2] {
                return format!("2 at {n}");
            } else if n >= from[3] {
                std::panic::resume_unwind(Box::new(format!("3 at {n}")));
            }
            *arrived += usize::from(n == *arrived);
        }
        unreachable!("it has been left")
    }
    watched(|| {
        for (first, way) in [0, 1, 30, 77, 500, LONG].into_iter().flat_map(|first| (0..4).map(move |way| (first, way)))
        {
            let from = std::array::from_fn(|other| first + if other == way { 0 } else { 1 + 13 * other });
            let (alive, mut arrived) = (AtomicIsize::new(0), 0);
            let mut run = || run(from, &alive, &mut arrived);
            let said = if way % 2 == 0 { run() } else { panic_message(run) };
            assert_eq!((said, arrived, alive.into_inner()), (format!("{way} at {first}"), first, 0));
        }
    });
}

#[test]
fn items_that_block_get_the_results_of_all_before_them() {
    #[repara::pipeline]
    fn run(is_blocking: fn(usize) -> bool) -> usize {
        let arrived = Gate::default();
        #[stream]
        for n in 0..LONG {
            #[farm]
            if is_blocking(n) {
                arrived.wait_for(n);
            }
            arrived.pass();
        }
        arrived.passes()
    }
    // The second blocks every thread at once.
    for is_blocking in [|n| n % 9973 == 5000, |n| (LONG - 9000..LONG - 4000).contains(&n) && n % 97 == 0] {
        assert_eq!(watched(move || run(is_blocking)), LONG);
    }
}
