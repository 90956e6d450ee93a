use crate::support::{Gate, panic_message, watched};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Barrier, Mutex};

same_when_erased! { chains_on_slices_and_ranges_are_cut_in_place (0) (1) (2) (7) (10_007):
    fn run(length: usize) -> (Vec<usize>, [usize; 5], u32) {
        let (mut values, other, mut grid, mut letters) = (vec![1; length], Vec::from_iter(0..length / 2), [0; 5], 0);
        #[map]
        for (at, value) in values.iter_mut().enumerate() { *value += at; }
        #[map(3)]
        for ((at, value), other) in values.iter_mut().enumerate().zip(&other) { *value *= at + other; }
        #[map]
        'rows: for (row, chunk) in values.chunks_mut(3).enumerate() {
            for value in chunk {
                if *value % 5 == 0 { continue 'rows }
                *value += row;
            }
        }
        #[map]
        for (pair, (few, step)) in values.chunks_exact_mut(2).zip(other.chunks(4).zip(1..=100)) { pair[1] += few.len() * step; }
        #[map]
        for (at, (cell, pair)) in (1..).zip(grid.iter_mut().zip(other.chunks_exact(2))) { *cell = at * pair[1]; }
        #[map] #[reduce(letters: +)]
        for (letter, times) in ('a'..='z').zip(250..=255u8) { letters += u32::from(letter) * u32::from(times); }
        (values, grid, letters)
    }
}

same_when_erased! { any_other_iterator_is_buffered (0) (5000):
    fn run(length: u64) -> (u64, BTreeMap<u64, u64>, VecDeque<u64>, Option<u64>) {
        let (mut sum, mut map, mut queue) = (0, BTreeMap::from_iter((0..length).zip(7..)), VecDeque::from_iter(0..length));
        let mut source = 0..;
        #[map] #[reduce(sum: +)]
        for (n, m) in (0..length).rev().step_by(3).filter(|n| n % 2 == 0).zip(source.by_ref()) { sum += n * m; }
        #[map]
        for (key, value) in &mut map { *value *= key; }
        #[map(2)]
        for value in queue.iter_mut().skip(1) { *value += 1; }
        #[map] #[reduce(sum: ^)]
        for (key, text) in HashMap::from([(1, "a".to_owned()), (8, "bcd".to_owned())]) { sum ^= key + text.len() as u64; }
        (sum, map, queue, source.next())
    }
}

same_when_erased! { the_earliest_exit_wins_and_ends_an_endless_loop (100) (70_000) (3):
    fn run(from: u64) -> Result<u64, Box<dyn std::error::Error>> {
        let found = 'search: {
            #[map]
            for n in 0..u64::MAX {
                if n >= from { break 'search n }
            }
            0
        };
        #[map(4)]
        for n in found.. {
            if n % 1000 == 3 { return Ok(n) }
            u16::try_from(n)?;
        }
        Ok(0)
    }
}

same_when_erased! { maps_nest_in_stages_and_in_each_other (40):
    fn run(rows: usize) -> (Vec<String>, usize, [usize; 4]) {
        fn merge(total: &mut [usize; 4], part: [usize; 4]) {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
        }
        let (mut out, mut total, mut bins, mut scratch) = (Vec::new(), 5, [1; 4], String::new());
        #[stream]
        for row in 0..rows {
            let mut cells = vec![[row; 3]; row];
            #[kernel]
            #[map(private(scratch))] #[reduce(bins: merge)]
            for (at, cell) in cells.iter_mut().enumerate() {
                scratch.clear();
                scratch += &at.to_string();
                bins[at % 4] += 1;
                let digits = scratch.len();
                #[map(2)]
                for value in cell { *value += digits; }
            }
            #[farm(2)] #[reduce(total: +)]
            #[map] #[reduce(total: +)]
            for cell in &cells { total += cell[2]; }
            out.push(format!("{:?}", cells.last()));
        }
        (out, total, bins)
    }
}

#[test]
fn as_many_workers_as_were_asked_for_overlap() {
    #[repara::pipeline]
    fn run() {
        let all = Barrier::new(7);
        #[map(7)]
        for _ in 0..7 {
            all.wait();
        }
    }
    watched(run);
}

#[test]
fn the_earliest_panic_wins_though_it_is_the_last_to_happen() {
    #[repara::pipeline]
    fn run() {
        let later = Gate::default();
        #[map(2)]
        for n in 0..2 {
            if n == 0 {
                later.wait_for(1)
            } else {
                later.pass()
            }
            assert!(n > 1, "item {n}");
        }
    }
    assert_eq!(watched(|| panic_message(run)), "item 0");
}

#[test]
fn the_items_before_a_panic_in_the_iterator_still_run() {
    #[repara::pipeline]
    fn run(sum: &mut u32) {
        #[map]
        #[reduce(*sum: +)]
        for n in (0..).inspect(|&n| assert!(n < 500, "the iterator")) {
            *sum += n;
        }
    }
    let mut sum = 0;
    assert_eq!((panic_message(|| run(&mut sum)), sum), ("the iterator".to_owned(), 499 * 250));
}

#[test]
fn a_map_under_a_lock_never_waits_for_one_that_wants_the_lock() {
    #[repara::pipeline]
    fn run() -> u32 {
        let total = Mutex::new(0);
        #[map]
        for _ in 0..200 {
            let mut total = total.lock().unwrap();
            #[map]
            #[reduce(*total: +)]
            for n in 0..50 {
                *total += n;
            }
        }
        total.into_inner().unwrap()
    }
    assert_eq!(watched(run), 200 * 49 * 25);
}
