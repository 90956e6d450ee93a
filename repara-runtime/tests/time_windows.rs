//! Time windows, against brute force.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use repara_runtime::window::{TimeWindow, TimeWindows};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The start, the key, and the times and items.
type Fired = (u64, u8, Vec<(u64, usize)>);

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A key, and how far its time is from the clock.
    Push(u8, i64),
    Close(u8),
    CloseUntil(i64),
}

/// Keeps every open window on its own.
#[derive(Default)]
struct BruteForce {
    open: BTreeMap<(u64, u8), Vec<(u64, usize)>>,
    /// Windows that end by these times have closed.
    marks: BTreeMap<u8, u64>,
    mark: u64,
}

impl BruteForce {
    fn close(&mut self, is_closed: impl Fn(u64, u8) -> bool) -> Vec<Fired> {
        let closed = self.open.extract_if(.., |&(start, key), _| is_closed(start, key));
        closed.map(|((start, key), items)| (start, key, BTreeSet::from_iter(items).into_iter().collect())).collect()
    }
}

fn fired<'a>(windows: impl Iterator<Item = TimeWindow<'a, u8, usize>>) -> Vec<Fired> {
    let items = |window: &TimeWindow<u8, usize>| {
        window.times().iter().map(Duration::as_secs).zip(window.iter().copied()).collect()
    };
    windows.map(|window| (window.start().as_secs(), *window.key(), items(&window))).collect()
}

fn steps() -> impl Strategy<Value = Vec<(u64, Step)>> {
    let step = prop_oneof![
        20 => (0..3u8, -8..2i64).prop_map(|(key, off)| Step::Push(key, off)),
        1 => (0..3u8).prop_map(Step::Close),
        2 => (-8..4i64).prop_map(Step::CloseUntil),
    ];
    prop::collection::vec((prop_oneof![9 => 0..3u64, 1 => 0..30u64], step), 0..120)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn windows_are_those_of_brute_force(size in 1..9u64, slide in 1..9u64, lateness in 0..4u64, steps in steps()) {
        let seconds = Duration::from_secs;
        let mut windows = TimeWindows::sliding(seconds(size), seconds(slide)).lateness(seconds(lateness));
        let (mut model, mut clock) = (BruteForce::default(), 0u64);
        for (item, (advance, step)) in steps.into_iter().enumerate() {
            clock += advance;
            match step {
                Step::Push(key, off) => {
                    let time = clock.saturating_add_signed(off);
                    let mark = model.mark.max(model.marks.get(&key).copied().unwrap_or(0));
                    let starts: Vec<u64> = (0..=time).filter(|start| start % slide == 0 && time < start + size).collect();
                    let open: Vec<u64> = starts.iter().copied().filter(|start| start + size > mark).collect();
                    let expected = (starts.is_empty() || !open.is_empty()).then(|| {
                        open.iter().for_each(|&start| model.open.entry((start, key)).or_default().push((time, item)));
                        let mark = mark.max(time.saturating_sub(lateness));
                        model.marks.insert(key, mark);
                        model.close(|start, other| other == key && start + size <= mark)
                    });
                    prop_assert_eq!(windows.push(key, seconds(time), item).map(fired).map_err(|late| late.0), expected.ok_or(item));
                }
                Step::Close(key) => {
                    model.marks.remove(&key);
                    prop_assert_eq!(fired(windows.close(&key)), model.close(|_, other| other == key));
                }
                Step::CloseUntil(off) => {
                    let time = clock.saturating_add_signed(off);
                    model.mark = model.mark.max(time);
                    prop_assert_eq!(fired(windows.close_until(seconds(time))), model.close(|start, _| start + size <= time));
                }
            }
        }
        prop_assert_eq!(fired(windows.close_all()), model.close(|_, _| true));
        prop_assert!(windows.is_empty());
    }
}

#[test]
fn quiet_keys_are_forgotten_and_a_long_gap_costs_nothing() {
    let mut windows = TimeWindows::sliding(Duration::from_nanos(2), Duration::from_nanos(1));
    (0..100).for_each(|key| assert_eq!(windows.push(key, Duration::from_nanos(5), ()).unwrap().count(), 0));
    assert_eq!(windows.push(0, Duration::MAX, ()).unwrap().count(), 2);
    assert_eq!(windows.close_until(Duration::from_secs(1)).count(), 99 * 2);
    assert_eq!(windows.len(), 1);
    assert!(windows.close_all().map(|window| window.end()).eq([Duration::MAX; 2]));
}

#[test]
fn items_are_dropped_once_their_windows_have_closed() {
    let (mut windows, item) =
        (TimeWindows::sliding(Duration::from_secs(10), Duration::from_secs(2)), std::rc::Rc::new(()));
    for second in 0..1000 {
        assert!(windows.push((), Duration::from_secs(second), item.clone()).is_ok());
        assert!(std::rc::Rc::strong_count(&item) < 25);
    }
}
