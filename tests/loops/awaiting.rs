//! Loops in async code.

use crate::support::{panic_message, watched};
use futures::channel::{mpsc, oneshot};
use futures::executor::block_on;
use futures::{FutureExt, StreamExt};
use repara::window::Windows;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use tokio::sync::{Barrier, Semaphore};

/// Is pending so many times.
async fn pause(times: u32) {
    let mut left = times;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        left.checked_sub(1).map_or(Poll::Ready(()), |fewer| (left = fewer, Poll::Pending).1)
    })
    .await;
}

fn must_be_send<F: Future + Send>(future: F) -> F {
    future
}

same_when_erased! { every_routing_and_exit_works_across_awaits (0)(1)(2)(3):
    fn run(exit: u32) -> impl std::fmt::Debug {
        let (mut out, mut total, name) = (Vec::new(), 0.5f32, "borrowed".to_owned());
        let result = block_on(must_be_send(async {
            let (mut counts, mut windows, mut text) = (HashMap::new(), Windows::count(3, 2), String::new());
            let (mut items, mut scratch) = (futures::stream::iter(0..600u32), Vec::new());
            #[stream(ahead(..), text)]
            while let Some(n) = items.next().await {
                text.clear();
                text += &name[..n as usize % 5];
                pause(n % 2).await;
                if exit == 0 && n == 400 {
                    break;
                }
                #[farm(hash(n % 5), state(counts))]
                #[reduce(total: +)]
                let count = {
                    let count = counts.entry(n % 5).or_insert(0);
                    pause(n % 7).await;
                    *count += 1;
                    total += (n as f32).sqrt();
                    if n % 11 == 0 {
                        continue;
                    }
                    if exit == 1 && n >= 400 {
                        return Err(n);
                    }
                    *count
                };
                #[farm(2, private(scratch))]
                let length = {
                    scratch.clone_from(&text.clone().into_bytes());
                    scratch.len() as u32
                };
                #[farm(3, on_the_fly(n % 2), state(windows))]
                let sum = match windows.push(n % 2, count + length).map(|window| window.iter().sum()) {
                    Some(sum) => (pause(n % 3).await, sum).1,
                    None => 0u32,
                };
                if n % 3 == 0 {
                    #[farm(2, route(|workers| [0, workers - 1]))]
                    pause(n % 4).await;
                }
                #[kernel]
                pause(1).await;
                out.push(sum);
                if exit == 2 && n == 400 {
                    return Ok(BTreeMap::new());
                }
            }
            Ok(BTreeMap::from([(0, out.len())]))
        }));
        (result, out, total.to_bits())
    }
}

same_when_erased! { a_loop_that_only_awaits_needs_nothing_to_be_send ():
    fn run() -> Vec<u32> {
        block_on(async {
            let (step, mut out) = (Rc::new(3), Vec::new());
            #[stream]
            for n in 0..100 {
                let own = Rc::new(n);
                #[farm]
                let sum = (pause(n % 5).await, *own + *step).1;
                out.push(sum);
            }
            out
        })
    }
}

same_when_erased! { a_work_list_is_polled_again ():
    fn run() -> Vec<u32> {
        block_on(must_be_send(async {
            let ((todo, mut queue), mut visited) = (tokio::sync::mpsc::unbounded_channel(), Vec::new());
            todo.send(1u32).unwrap();
            #[stream]
            while let Ok(page) = queue.try_recv() {
                #[farm]
                let links = (pause(page % 3).await, if page < 200 { vec![2 * page, 2 * page + 1] } else { vec![] }).1;
                visited.push(page);
                links.into_iter().for_each(|link| todo.send(link).unwrap());
            }
            visited
        }))
    }
}

#[test]
fn a_loop_without_an_await_never_yields() {
    #[repara::pipeline]
    async fn run() -> u64 {
        let mut sum = 0;
        #[stream]
        for n in 0..5000 {
            #[farm(2)]
            let square = n * n;
            sum += square;
        }
        sum
    }
    assert_eq!(watched(|| must_be_send(run()).now_or_never()), Some((0..5000).map(|n| n * n).sum()));
}

#[test]
fn a_farm_keeps_just_its_number_going() {
    #[repara::pipeline]
    async fn run(workers: usize, all: Barrier) -> usize {
        let (going, mut most) = (AtomicUsize::new(0), 0);
        #[stream]
        for _ in 0..80 {
            #[farm(workers)]
            let others = {
                let others = going.fetch_add(1, SeqCst);
                all.wait().await;
                going.fetch_sub(1, SeqCst);
                others
            };
            most = most.max(others + 1);
        }
        most
    }
    for (workers, expected) in [(5, 5), (0, 16)] {
        assert_eq!(watched(move || block_on(run(workers, Barrier::new(expected)))), expected);
    }
}

/// The last stage waits for a permit that only a later item's farm gives.
#[test]
fn items_go_on_while_a_later_stage_awaits() {
    #[repara::pipeline]
    async fn run(permits: Semaphore) -> Vec<u32> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..4 {
            #[farm(4)]
            {
                pause(100 * n).await;
                permits.add_permits(usize::from(n == 3));
            }
            drop(permits.acquire().await);
            out.push(n);
        }
        out
    }
    assert_eq!(watched(|| block_on(run(Semaphore::new(0)))), [0, 1, 2, 3]);
}

#[test]
fn a_panic_ends_a_header_that_awaits() {
    #[repara::pipeline]
    async fn run(mut items: mpsc::UnboundedReceiver<u32>) {
        #[stream]
        while let Some(n) = items.next().await {
            #[farm(2)]
            assert!(n != 7, "item {n}");
        }
    }
    let (sender, items) = mpsc::unbounded();
    (0..8).for_each(|n| sender.unbounded_send(n).unwrap());
    assert_eq!(watched(|| panic_message(|| block_on(run(items)))), "item 7");
}

#[test]
fn dropping_the_future_drops_every_item() {
    #[repara::pipeline]
    async fn run(token: &Arc<()>, never: oneshot::Receiver<()>) {
        let never = never.shared();
        #[stream]
        for n in 0.. {
            let _own = token.clone();
            #[farm(2)]
            std::hint::black_box(n);
            #[farm(4)]
            never.clone().await.unwrap();
        }
    }
    watched(|| {
        let (token, (_sender, never)) = (Arc::new(()), oneshot::channel());
        let mut future = Box::pin(run(&token, never));
        while Arc::strong_count(&token) < 8 {
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        drop(future);
        assert_eq!(Arc::strong_count(&token), 1);
    });
}

/// The loop is endless and always has work, so each poll ends only because its time is up.
#[test]
fn a_poll_ends_and_no_helper_works_between_two() {
    #[repara::pipeline]
    async fn run(entered: &AtomicUsize, left: &AtomicUsize) {
        #[stream]
        loop {
            pause(0).await;
            #[farm(2)]
            {
                entered.fetch_add(1, SeqCst);
                (0..2000).for_each(|n| _ = std::hint::black_box(n));
                left.fetch_add(1, SeqCst);
            }
        }
    }
    watched(|| {
        let (entered, left, mut after_poll) = (AtomicUsize::new(0), AtomicUsize::new(0), 0);
        let mut future = Box::pin(run(&entered, &left));
        while after_poll < 5000 {
            assert_eq!(entered.load(SeqCst), after_poll);
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            after_poll = left.load(SeqCst);
            (0..200).for_each(|_| std::thread::yield_now());
        }
    });
}

#[test]
fn an_await_that_a_macro_hides_is_a_panic() {
    macro_rules! rest {
        () => {
            pause(1).await
        };
    }

    #[repara::pipeline]
    async fn run() {
        #[stream]
        for _ in 0..3 {
            #[kernel]
            rest!();
        }
    }
    assert!(watched(|| panic_message(|| block_on(run()))).contains("write the `.await` in the stage itself"));
}

type Failure = Box<dyn std::error::Error>;

#[test]
fn an_executors_attribute_may_come_first_or_last() {
    #[repara::pipeline]
    #[tokio::main]
    async fn first(words: &[&str], sum: &mut u32) -> Result<(), Failure> {
        #[stream(ahead(..))]
        for word in words {
            pause(1).await;
            #[farm(2)]
            let number: u32 = word.parse()?;
            *sum += number;
        }
        Ok(())
    }

    #[tokio::main]
    #[repara::pipeline]
    async fn last(words: &[&str], sum: &mut u32) -> Result<(), Failure> {
        #[stream(ahead(..))]
        for word in words {
            pause(1).await;
            #[farm(2)]
            let number: u32 = word.parse()?;
            *sum += number;
        }
        Ok(())
    }

    for run in [first, last] {
        let outcome = watched(move || {
            let mut sum = 0;
            (run(&["1", "2", "three", "4"], &mut sum).unwrap_err().to_string(), sum)
        });
        assert_eq!(outcome, ("invalid digit found in string".to_owned(), 3));
    }
}
