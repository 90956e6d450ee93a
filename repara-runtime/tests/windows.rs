//! Sliding windows against a plain reference, and the memory that they take.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use repara_runtime::window::Windows;
use std::collections::VecDeque;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_key_gets_the_windows_of_its_own_items(size in 1..20usize, slide in 1..25usize, keys in prop::collection::vec(0..4u8, 0..300)) {
        let mut windows = Windows::count(size, slide);
        let fired: Vec<_> = (0..keys.len())
            .filter_map(|at| windows.push(keys[at], at).map(|window| (*window.key(), window.index(), window.to_vec())))
            .collect();
        for key in 0..4 {
            let own: Vec<usize> = (0..keys.len()).filter(|&at| keys[at] == key).collect();
            let expected = own.windows(size).step_by(slide).enumerate().map(|(index, items)| (key, index, items.to_vec()));
            prop_assert!(fired.iter().filter(|window| window.0 == key).cloned().eq(expected));
        }
    }

    /// The items are large, so that they are gathered, and own memory, so that a stale one would show.
    #[test]
    fn long_windows_are_the_same_whether_or_not_they_are_held(size in 30..150usize, slide in 1..40usize, held in 0..5usize) {
        let item = |at: usize| (at.to_string(), [at; 13]);
        let (mut plain, mut windows) = (Windows::count(size, slide), Windows::count(size, slide));
        let (mut shared, mut waiting, mut fired) = (windows.share(), VecDeque::new(), 0);
        for at in 0..900 {
            let (window, copy) = (shared.push(at % 2, item(at)), plain.push(at % 2, item(at)));
            prop_assert_eq!(window.is_some(), copy.is_some());
            if let Some((window, copy)) = window.zip(copy) {
                prop_assert!(copy.iter().cloned().eq((at + 2 - 2 * size..=at).step_by(2).map(item)));
                waiting.push_back((window, copy.to_vec()));
                fired += 1;
            }
            for (window, copy) in waiting.drain(..waiting.len().saturating_sub(held)) {
                prop_assert!(*window.get() == *copy);
            }
        }
        prop_assert_eq!(fired, 2 * ((450 - size) / slide + 1));
    }
}

#[test]
fn a_rare_key_costs_its_items_and_not_a_window() {
    let mut windows = Windows::count(usize::MAX, usize::MAX);
    let used = allocation_counter::measure(|| (0..10_000u64).for_each(|key| assert!(windows.push(key, key).is_none())));
    assert!(used.bytes_current < 10_000 * 150, "{used:?}");
    assert_eq!(windows.len(), 10_000);
}

#[test]
fn a_full_key_holds_one_and_a_half_windows_and_allocates_no_more() {
    let mut windows = Windows::count(1000, 25);
    let mut push = |count: u64| allocation_counter::measure(|| (0..count).for_each(|n| _ = windows.push((), n)));
    assert!(push(1500).bytes_current < 1500 * 8 + 500);
    assert_eq!(push(100_000).count_total, 0);
}

#[test]
#[should_panic(expected = "a window's size must be at least 1")]
fn a_size_of_zero_is_refused() {
    let _ = Windows::<u8, u8>::count(0, 1);
}

#[test]
#[should_panic(expected = "a window's slide must be at least 1")]
fn a_slide_of_zero_is_refused() {
    let _ = Windows::<u8, u8>::count(1, 0);
}
