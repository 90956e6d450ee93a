use crate::support::{Gate, panic_message, watched};
use repara::window::Windows;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;
use std::thread;

type Fixed = BuildHasherDefault<DefaultHasher>;

fn bump(counts: &mut HashMap<u64, u32, Fixed>, key: u64) -> u32 {
    *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
}

same_when_erased! { several_states_by_value_and_by_reference (&mut (0..9).map(|key| (key, 100)).collect()):
    fn run(counts: &mut HashMap<u64, u32, Fixed>) -> impl std::fmt::Debug + use<> {
        let (mut seen, mut out) = (HashSet::from([3, 40]), Vec::new());
        #[stream]
        for n in 0..400 {
            #[farm(4, hash(n % 17), state(counts, seen))]
            let row = (bump(counts, n % 17), seen.insert(n % 17));
            out.push(row);
        }
        (out, BTreeMap::from_iter(counts.clone()), BTreeSet::from_iter(seen))
    }
}

same_when_erased! { a_key_may_borrow_from_the_item ():
    fn run() -> Vec<usize> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..100 {
            let line = format!("k{},{n}", n % 5);
            #[farm(3, hash(line.split(',').next()))]
            let length = line.len();
            out.push(length);
        }
        out
    }
}

#[derive(Clone, Debug)]
struct Tick {
    symbol: String,
    price: u32,
}

same_when_erased! { on_the_fly_takes_over_and_hands_back_its_windows (1, 5, 2)(2, 5, 2)(3, 4, 4)(4, 3, 7)(7, 16, 1):
    fn run(workers: usize, size: usize, slide: usize) -> Result<Vec<(usize, Vec<u32>)>, std::num::TryFromIntError> {
        let (mut windows, mut out) = (Windows::count(size, slide), Vec::new());
        let tick = |price: u32| Tick { symbol: format!("s{}", price * price % 7), price };
        let prices = |window: repara::window::Window<String, Tick>| (window.index(), window.iter().map(|tick| tick.price).collect());
        for part in [0..3, 3..50, 50..51, 51..200] {
            out.extend(windows.push("s1".to_owned(), tick(1)).map(prices));
            #[stream]
            for price in part {
                #[farm(2)]
                let tick = tick(price);
                #[farm(workers, on_the_fly(tick.symbol), state(windows))]
                let Some(row) = windows.push(tick.symbol.clone(), Tick { price: u8::try_from(price)?.into(), ..tick }).map(prices) else { continue };
                out.push(row);
            }
        }
        out.extend((0..100).filter_map(|price| windows.push(tick(price).symbol, tick(price)).map(prices)));
        Ok(out)
    }
}

#[test]
fn on_the_fly_spreads_one_key_and_runs_once_for_each_item() {
    #[repara::pipeline]
    fn run() -> (usize, Vec<u32>) {
        let (mut windows, mut out) = (Windows::count(8, 2), Vec::new());
        let (runs, fitting) = (Gate::default(), Gate::default());
        #[stream]
        for n in 0..100 {
            let tick = Tick { symbol: "hot".to_owned(), price: n };
            #[farm(4, ordered(tick.symbol), on_the_fly(tick.symbol), state(windows))]
            let row = {
                let window = windows.push(tick.symbol.clone(), tick);
                runs.pass();
                let Some(window) = window else { continue };
                // Four windows of the one key are in the farm at once.
                fitting.pass();
                fitting.wait_for(4);
                window[0].price
            };
            out.push(row);
        }
        (runs.passes(), out)
    }
    assert_eq!(watched(run), (100, (0..=92).step_by(2).collect()));
}

#[test]
fn windows_stay_whole_when_on_the_fly_is_left_early() {
    #[repara::pipeline]
    fn run() {
        let (mut windows, read) = (Windows::count(10, 3), Gate::default());
        #[stream(ahead(read, windows), with = repara::Options::new().capacity(16))]
        for n in 0u64.. {
            read.pass();
            #[farm(3, on_the_fly(0), state(windows))]
            if windows.push(0, n).is_some() {
                read.wait_for(40);
                break;
            }
        }
        let pushed = windows.counts().next().unwrap().1;
        assert!(pushed >= 39);
        let fired = (pushed..pushed + 30)
            .filter_map(|n| windows.push(0, n).map(|window| (window.index() as u64 * 3, window.to_vec())));
        assert_eq!(fired.map(|(first, items)| assert_eq!(items, Vec::from_iter(first..first + 10))).count(), 10);
    }
    watched(run);
}

#[test]
fn an_entry_that_a_helper_stores_under_another_key_is_reported() {
    fn pay(balances: &mut HashMap<u32, u32>, to: u32) {
        balances.insert(to, 5);
    }
    #[repara::pipeline]
    fn run() {
        let mut balances = HashMap::new();
        #[stream]
        for from in 0..100u32 {
            #[farm(4, hash(from), state(balances))]
            pay(&mut balances, from + 1);
        }
    }
    let message = watched(|| panic_message(run));
    assert!(message.contains("entries in `balances` under keys that they don't own"), "{message}");
}

#[test]
fn a_multicast_runs_on_each_listed_worker_and_hands_on_the_first_result() {
    struct NotClone(u32);

    #[repara::pipeline]
    fn run() -> (Vec<String>, Vec<(u32, String)>) {
        let (ran, mut out) = (Mutex::new(Vec::new()), Vec::new());
        #[stream(with = repara::Options::new().separate("w"))]
        for n in 0..3u32 {
            let passing = NotClone(n);
            #[farm(3, name = "w", route(|workers| (passing.0 as usize..workers).rev()))]
            let worker = {
                let worker = thread::current().name().unwrap().to_owned();
                ran.lock().unwrap().push(format!("{n}@{worker}"));
                worker
            };
            out.push((passing.0, worker));
        }
        (ran.into_inner().unwrap(), out)
    }
    let (mut ran, out) = watched(run);
    ran.sort();
    assert_eq!(ran, ["0@w.0", "0@w.1", "0@w.2", "1@w.1", "1@w.2", "2@w.2"]);
    assert_eq!(out, [0, 1, 2].map(|n| (n, "w.2".to_owned())));
}

#[test]
fn a_bad_route_is_a_clear_panic() {
    #[repara::pipeline]
    fn run(listed: Vec<usize>) {
        #[stream]
        for n in 0..3 {
            #[farm(2, name = "check", route(|_| listed.clone()))]
            assert!(n < 3);
        }
    }
    assert_eq!(watched(|| panic_message(|| run(vec![]))), "the route of farm `check` listed no worker");
    assert_eq!(
        watched(|| panic_message(|| run(vec![0, 2]))),
        "the route of farm `check` chose worker 2, but the workers are 0..2"
    );
}

#[derive(Debug)]
struct Accounts {
    fee: i64,
    balances: BTreeMap<String, i64>,
}

impl repara::Partition for Accounts {
    type Key = str;

    fn empty(&self) -> Self {
        Self { fee: self.fee, balances: BTreeMap::new() }
    }

    fn move_entries(&mut self, parts: &mut [Self], mut part_of: impl FnMut(&str) -> usize) {
        for (name, balance) in std::mem::take(&mut self.balances) {
            parts[part_of(&name)].balances.insert(name, balance);
        }
    }
}

impl AsMut<Accounts> for Accounts {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

fn pay(accounts: &mut impl AsMut<Accounts>, name: &str, amount: i64) {
    let Accounts { fee, balances } = accounts.as_mut();
    *balances.entry(name.to_owned()).or_default() += amount - *fee;
}

same_when_erased! { a_users_own_partition ():
    fn run() -> Accounts {
        let mut accounts = Accounts { fee: 2, balances: BTreeMap::from([("n3".to_owned(), 100), ("idle".to_owned(), 1)]) };
        #[stream]
        for amount in 0..200 {
            let name = format!("n{}", amount % 11);
            #[farm(3, hash(name.as_str()), state(accounts))]
            pay(&mut accounts, &name, amount);
        }
        accounts
    }
}

same_when_erased! { time_windows_are_keyed_state (0) (1) (5):
    fn run(workers: usize) -> (Vec<(u64, u64, Vec<u64>)>, usize) {
        use std::time::Duration;
        let seconds = Duration::from_secs;
        let mut windows = repara::window::TimeWindows::sliding(seconds(20), seconds(8)).lateness(seconds(3));
        let (mut out, mut late) = (Vec::new(), 0);
        let summary = |window: repara::window::TimeWindow<u64, u64>| (*window.key(), window.end().as_secs(), window.to_vec());
        for round in [0, 1000] {
            #[stream]
            for n in round..round + 1000 {
                let (key, time) = (n * n % 7, seconds(n + 40 - n * n % 41));
                #[farm(workers, hash(key), state(windows))]
                let closed: Option<Vec<_>> = match n % 101 {
                    0 => Some(windows.close(&key).map(summary).collect()),
                    _ => windows.push(key, time, n).ok().map(|closed| closed.map(summary).collect()),
                };
                late += usize::from(closed.is_none());
                out.extend(closed.into_iter().flatten());
            }
            out.extend(windows.close_until(seconds(1030)).map(summary));
        }
        out.extend(windows.close_all().map(summary));
        assert!(late > 0 && out.len() > 500);
        (out, late)
    }
}

#[test]
fn another_key_is_a_panic_at_that_access_inline_too() {
    #[repara::pipeline]
    fn run(options: &repara::Options, seen: &mut Vec<u32>) {
        let mut balances = HashMap::from([(1, 0), (2, 0)]);
        #[stream(with = options)]
        for n in 0..100u32 {
            let (from, to) = (n % 4, n % 4 + u32::from(n == 50));
            #[farm(2, hash(from), state(balances))]
            {
                *balances.entry(from).or_insert(0) -= 1;
                balances.get_mut(&to).into_iter().for_each(|balance| *balance += 1);
            }
            seen.push(n);
        }
    }
    watched(|| {
        for is_sequential in [false, true] {
            let mut seen = Vec::new();
            let message = panic_message(|| run(&repara::Options::new().sequential(is_sequential), &mut seen));
            assert!(message.contains("only its item's key in `balances`"), "{message}");
            assert_eq!(seen, Vec::from_iter(0..50));
        }
    });
}

same_when_erased! { an_equal_key_may_be_spelt_in_any_way ():
    fn run() -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        #[stream]
        for n in 0..500 {
            let word = format!("w{}", n % 7);
            #[farm(3, hash(word), state(counts))]
            {
                let (borrowed, again) = (word.as_str(), String::from(&word));
                let known = counts.get(borrowed).map_or(0, |_| counts[&again]);
                counts.insert(borrowed.into(), known + 1);
            }
        }
        counts
    }
}

#[test]
fn a_key_that_the_farm_has_changed_is_checked() {
    #[repara::pipeline]
    fn run() {
        let mut counts = HashMap::from([("a".to_owned(), 0)]);
        #[stream]
        for mut word in ["a", "A"].map(str::to_owned) {
            #[farm(2, hash(word), state(counts))]
            {
                word.make_ascii_lowercase();
                counts.get_mut(&word).into_iter().for_each(|count| *count += 1);
            }
        }
    }
    let message = watched(|| panic_message(run));
    assert!(message.contains("only its item's key in `counts`"), "{message}");
}

#[test]
fn without_an_order_a_keys_results_still_come_as_they_are_finished() {
    #[repara::pipeline]
    fn results(stalls_at: usize) -> Vec<usize> {
        let (mut results, later) = (Vec::new(), crate::support::Gate::default());
        // The calling thread may be the one that stalls, and the source must go on.
        #[stream(on = any)]
        for n in 0..6000 {
            #[farm(2, unordered, route(|_| usize::from(n == stalls_at)))]
            if n == stalls_at {
                later.wait_for(1);
            }
            if n == stalls_at + 20 {
                later.pass();
            }
            results.extend((n != stalls_at).then_some(n));
        }
        results
    }
    for stalls_at in (100..5000).step_by(331) {
        let results = watched(move || results(stalls_at));
        assert!(results.is_sorted() && results.len() == 5999, "{stalls_at}");
    }
}

same_when_erased! { a_key_keeps_its_order_past_an_unordered_farm (2) (50):
    fn run(keys: u64) -> Vec<u64> {
        let mut sums = vec![0_u64; keys as usize];
        #[stream]
        for n in 0..100_000 {
            #[farm(3, unordered, hash(n % keys))]
            let value = (0..n % keys * 5).fold(n, |value, _| std::hint::black_box(value));
            let sum = &mut sums[(n % keys) as usize];
            *sum = sum.wrapping_mul(31).wrapping_add(value);
        }
        sums
    }
}
