//! Farms on the closures of iterator chains.

use crate::support::{Gate, panic_message, watched};
use repara::Options;
use std::collections::HashMap;
use std::io::{self, BufRead};
use std::num::ParseIntError;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::{cell::Cell, rc::Rc, thread};

fn work(n: u64) -> u64 {
    (0..20 + n % 7 * 40).fold(n, |x, i| std::hint::black_box(x ^ i).wrapping_mul(31)) % 1000
}

fn is_kept(n: &u64) -> bool {
    work(*n) > 300
}

same_when_erased! { each_adaptor_takes_a_closure_or_a_function (0)(1)(3000):
    fn run(length: u64) -> impl std::fmt::Debug {
        let offset = 5;
        let mapped: Vec<_> = (0..length).map(#[farm(2)] |n| work(n) + offset).collect();
        let kept: Vec<_> = mapped.iter().copied().filter(#[farm(2)] is_kept).collect();
        let some = kept.iter().filter_map(#[farm(3)] |&n| work(n).checked_sub(500)).collect::<Vec<_>>();
        let flat: String = some.iter().flat_map(#[farm] |n: &u64| vec![work(*n).to_string(); 2]).collect();
        let (sum, mut pushed) = ((0..length).map(#[farm] work).sum::<u64>(), Vec::new());
        (0..length).for_each(#[farm(2)] |n| pushed.push(work(n)));
        let tried = (0..length).try_for_each(#[farm(2)] |n| if work(n) > 990 { Err(n) } else { Ok(()) });
        (mapped, kept, some, flat, sum, pushed, tried)
    }
}

same_when_erased! { any_adaptor_and_consumer_may_follow (0)(7)(2000):
    fn run(length: u64) -> impl std::fmt::Debug {
        let numbers = Vec::from_iter(0..length);
        let first = numbers.iter().map(#[farm(2)] |&n| work(n)).skip(3).step_by(2).take(5).collect::<Vec<_>>();
        let found = (0..).map(#[farm(2)] work).enumerate().find(|&(_, value)| value > 995);
        let backwards: Vec<_> = (0..length).map(#[farm(2)] work).filter(is_kept).rev().take(9).collect();
        let zipped: Vec<_> = numbers.iter().copied().rev().zip((0..length).map(#[farm(2)] work)).collect();
        let both: Vec<_> = (0..length).map(#[farm(2)] work).zip((1..length).map(#[farm(3)] work)).collect();
        let mut all = Vec::from_iter((0..length).map(#[farm] work).peekable().map_while(|n| n.checked_sub(1)));
        all.extend((0..length).filter(#[farm(2)] is_kept).chain([1, 2]));
        let text = format!("{:?} {}", (0..length).map(#[farm(2)] work).max(), numbers.len());
        let hint = (0..length).map(#[farm] work).skip(1).size_hint();
        (first, found, backwards, zipped, both, all, text, hint)
    }
}

same_when_erased! { several_farms_have_sequential_closures_between_them (0)(3000):
    fn run(length: u64) -> impl std::fmt::Debug {
        let (seen, mut running, n) = (Rc::new(Cell::new(0)), 0, 3);
        let near: Vec<_> = (0..length)
            .map(#[farm(2)] |n| (n, work(n)))
            .inspect(|_| seen.set(seen.get() + n))
            .map(|(_, value)| {
                running += value;
                running
            })
            .filter(|value| value % 5 > 0)
            .map(#[farm(3, round_robin)] work)
            .collect();
        let far: Vec<_> = (0..length)
            .flat_map(#[farm(2)] |n| [n, work(n)])
            .enumerate()
            .map(#[farm(2)] |(at, value)| work(at as u64 + value))
            .take(2500)
            .collect();
        (near, far, seen, running)
    }
}

same_when_erased! { a_for_consumes_a_chain_with_all_its_jumps (10)(100)(1000)(2000):
    fn run(length: u64) -> Result<Vec<u64>, String> {
        let mut out = Vec::new();
        'rounds: for round in 0..3 {
            'items: for (n, value) in (0..length).map(#[farm(2)] |n| (n, work(n + round))) {
                match n {
                    _ if value % 4 == 0 => continue 'items,
                    50.. if round == 0 => break,
                    500.. if round == 1 => continue 'rounds,
                    1500.. => Err(format!("{n} after {}", out.len()))?,
                    _ => out.push(value),
                }
            }
            out.push(round);
        }
        #[stream]
        for value in (0..length).map(#[farm(2)] work) {
            #[farm(2)]
            let again = work(value);
            out.push(again);
        }
        Ok(out)
    }
}

same_when_erased! { a_closure_has_its_own_returns_and_the_first_error_wins ("1 2 3")("1 x 0 y")(""):
    fn run(text: &str) -> impl std::fmt::Debug {
        let halves: Result<Vec<_>, _> = text
            .split(' ')
            .map(#[farm(2)] |word| -> Result<u64, ParseIntError> {
                if word == "0" {
                    return Ok(99);
                }
                Ok(word.parse::<u64>()? / 2)
            })
            .collect();
        let firsts: Vec<_> = text.split(' ').filter_map(#[farm(2)] |word| Some(word.get(..1)?.trim())).collect();
        let lines: io::Result<Vec<_>> = text.as_bytes().lines().map(#[farm(2)] |line| Ok(line?.len())).collect();
        format!("{halves:?} {firsts:?} {lines:?}")
    }
}

same_when_erased! { a_farm_has_keys_state_scratch_space_and_reductions (0)(2000):
    fn run(length: u64) -> impl std::fmt::Debug {
        let (mut counts, mut scratch, mut total) = (HashMap::new(), Vec::new(), 0);
        let counted: Vec<_> = (0..length)
            .map(#[farm(2)] |n| (n % 7, work(n)))
            .map(#[farm(3, hash(key), state(counts))] |(key, value)| *counts.entry(key).and_modify(|sum| *sum += value).or_insert(0))
            .collect();
        let mut sums: Vec<u64> = (0..length)
            .map(#[farm(2, unordered, private(scratch))] #[reduce(total: +)] |n| {
                scratch.clear();
                scratch.extend((0..n % 5).map(work));
                total += n;
                scratch.iter().sum()
            })
            .collect();
        sums.sort_unstable();
        (counted, sums, total, std::collections::BTreeMap::from_iter(counts))
    }
}

same_when_erased! { a_farms_writes_stop_where_the_consumer_does (5)(900):
    fn run(wanted: usize) -> impl std::fmt::Debug {
        let (mut log, mut total) = (Vec::new(), 0);
        let last = (0..2000).map(#[farm(3)] #[reduce(total: +)] |n| {
            log.push(work(n + 1));
            total += n;
            work(n)
        }).nth(wanted);
        (last, log, total)
    }
}

same_when_erased! { a_move_closure_drops_what_it_took_when_the_chain_ends ():
    fn run() -> u64 {
        let (sender, results) = mpsc::channel();
        (0..500).for_each(#[farm(2)] move |n| sender.send(work(n)).unwrap());
        results.iter().sum()
    }
}

same_when_erased! { other_attributes_cover_the_whole_chain ():
    fn run() -> Vec<u64> {
        let mut out = Vec::new();
        #[cfg(any())]
        (0..9).for_each(#[farm] |n| out.push(work(n)));
        #[allow(clippy::manual_flatten, reason = "any attribute will do")]
        for value in (0..9).map(#[farm] |n| work(n).checked_sub(500)) {
            if let Some(value) = value {
                out.push(value);
            }
        }
        out
    }
}

same_when_erased! { a_write_that_shows_elsewhere_is_made_just_before_its_value_is_taken ():
    fn run() -> Vec<u64> {
        struct Journal(mpsc::Sender<u64>);

        impl Journal {
            fn note(&mut self, value: u64) {
                self.0.send(value).unwrap();
            }
        }

        let (sender, all) = mpsc::channel();
        let mut journal = Journal(sender.clone());
        (0..2000).map(#[farm(2)] |n| { journal.note(work(n)); n + 1 }).for_each(|n| sender.send(n).unwrap());
        all.try_iter().collect()
    }
}

same_when_erased! { what_comes_before_a_chain_is_evaluated_before_it ():
    fn run() -> Vec<(u64, u64)> {
        let mut next = 0;
        let mut from = || {
            next += 100;
            next..next + 50
        };
        from().zip(from().map(#[farm(2)] work)).collect()
    }
}

same_when_erased! { a_chain_runs_inside_a_farm_a_closure_and_an_async_block ():
    fn run() -> impl std::fmt::Debug {
        let mut out = Vec::new();
        #[stream]
        for n in 0..60 {
            #[farm(2)]
            let sum: u64 = (0..n).map(#[farm] |m| work(n + m)).sum();
            out.extend((0..3).map(#[farm] |m| work(sum + m)));
        }
        let nested: Vec<u64> = (0..30).map(#[farm(2)] |n| (0..n).map(#[farm(2)] work).sum::<u64>()).collect();
        let awaited = futures::executor::block_on(async {
            let values: Vec<_> = (0..300).map(#[farm(2)] work).collect();
            std::future::ready(values).await
        });
        (out, nested, awaited)
    }
}

#[test]
fn items_overlap_and_the_statement_takes_options() {
    #[repara::pipeline]
    fn run(items: &mut impl Iterator<Item = usize>, gate: &Gate) -> Option<usize> {
        #[stream(ahead(items), name = "overlap", with = Options::new().capacity(2))]
        let found = items
            .map(
                #[farm(4)]
                |n| (gate.pass(), gate.wait_for(4), n).2,
            )
            .find(|&n| n == 20);
        found
    }
    let (found, next) = watched(|| {
        let mut items = 0..usize::MAX;
        (run(&mut items, &Gate::default()), items.next().unwrap())
    });
    assert_eq!(found, Some(20));
    assert!((21..=21 + 4 * 3 + 1).contains(&next), "{next} items were taken");
}

#[test]
fn the_ends_stay_on_the_calling_thread_unless_the_source_may_move() {
    #[repara::pipeline]
    fn run() -> (usize, usize) {
        let (home, local) = (thread::current().id(), Rc::new(1));
        let is_home = || thread::current().id() == home;
        #[stream(ahead(is_home))]
        let at_both = (0..500)
            .filter(|_| is_home() && *local > 0)
            .map(
                #[farm(2)]
                work,
            )
            .filter(|_| is_home())
            .count();
        #[stream(on = any)]
        let at_end = (0..500)
            .map(|n| n + 1)
            .map(
                #[farm(2)]
                work,
            )
            .filter(|_| is_home() && *local > 0)
            .count();
        (at_both, at_end)
    }
    assert_eq!(watched(run), (500, 500));
}

#[test]
fn a_source_that_waits_on_a_channel_holds_back_no_answer() {
    #[repara::pipeline]
    fn serve(requests: &mpsc::Receiver<u64>, answers: &mpsc::Sender<u64>) {
        for answer in requests.iter().map(
            #[farm(2)]
            work,
        ) {
            answers.send(answer).unwrap();
        }
    }
    watched(|| {
        let ((ask, requests), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let server = thread::spawn(move || serve(&requests, &answer));
        for burst in [1, 50, 3] {
            (0..burst).for_each(|n| ask.send(n).unwrap());
            assert!(answers.iter().take(burst as usize).eq((0..burst).map(work)));
        }
        drop(ask);
        server.join().unwrap();
    });
}

#[test]
fn a_panic_in_any_part_comes_out_once_the_items_are_dropped() {
    #[repara::pipeline]
    fn run(part: &str, guard: &Arc<()>, taken: &AtomicUsize) {
        let check = |own: &str, n: usize| assert!(own != part || n < 700, "{own} {n}");
        (0..2000)
            .map(|n| (check("source", n), n).1)
            .map(
                #[farm(2)]
                |n| (check("farm", n), n, guard.clone()),
            )
            .for_each(|((), n, _guard)| {
                check("consumer", n);
                taken.fetch_add(1, SeqCst);
            });
    }
    for part in ["source", "farm", "consumer"] {
        watched(move || {
            let (guard, taken) = (Arc::new(()), AtomicUsize::new(0));
            assert_eq!(panic_message(|| run(part, &guard, &taken)), format!("{part} 700"));
            assert_eq!((Arc::strong_count(&guard), taken.into_inner()), (1, 700));
        });
    }
}

#[test]
fn a_panic_of_an_item_that_the_consumer_never_asks_for_is_forgotten() {
    #[repara::pipeline]
    fn run(gate: &Gate) -> Vec<usize> {
        let checked = |n| {
            if n == 1 {
                gate.pass();
                std::panic::resume_unwind(Box::new("unreached"));
            }
            gate.wait_for(usize::from(n == 0));
            n
        };
        #[stream(with = Options::new().capacity(2))]
        (0..9)
            .map(
                #[farm(2)]
                checked,
            )
            .take(1)
            .collect()
    }
    assert_eq!(watched(|| run(&Gate::default())), [0]);
}

#[test]
fn leaking_the_iterator_leaves_no_item_in_flight() {
    fn leak(mut values: impl Iterator) {
        values.next();
        std::mem::forget(values);
    }
    #[repara::pipeline]
    fn run(guard: &Arc<()>) {
        leak((0..).map(
            #[farm(3)]
            |_: u64| guard.clone(),
        ));
    }
    let guard = Arc::new(());
    assert_eq!(watched(move || (run(&guard), Arc::strong_count(&guard)).1), 1);
}

same_when_erased! { a_standard_collection_or_a_number_is_no_exit (&mut (0..500)):
    fn run(items: &mut impl Iterator<Item = u64>) -> impl std::fmt::Debug {
        use std::collections::{BTreeMap, BTreeSet};
        let mut all = Vec::new();
        all.extend(items.take(100).map(#[farm] |n| n * 3));
        let set = BTreeSet::from_iter(items.take(100).map(#[farm] |n| n % 7));
        let map = BTreeMap::from_iter(items.take(100).map(#[farm] |n| (n % 7, n)));
        let texts: Vec<_> = items.take(100).map(#[farm] |n| n.to_string()).collect();
        (all, set, map, texts, items.take(50).map(#[farm] |n| n * n).sum::<u64>(), items.next())
    }
}
