use crate::slots::{Emptied, Hand, Loader, ring};
use crate::{explore, retry};
use loom::thread;

type Job = Box<u32>;

fn load(loader: &mut Loader<Job, Job>, job: u32) {
    retry(|| loader.next_slot().or_else(|| (loader.reserve(2) > 0).then_some(0)));
    loader.load(Box::new(job));
}

/// Does what one claim or theft brings, and returns those jobs.
fn work(hand: &Hand<Job, Job>, most: usize, finish: impl Fn(Job, Emptied<Job>)) -> Vec<u32> {
    if hand.claim(most) == 0 {
        hand.steal();
    }
    let drawn = std::iter::from_fn(|| hand.draw(1)).flatten();
    drawn.map(|(job, slot)| (*job, finish(job, slot)).0).collect()
}

fn keep_even(job: Job, slot: Emptied<Job>) {
    if job.is_multiple_of(2) { slot.fill(job) } else { slot.skip() }
}

#[test]
fn a_thief_and_the_owner_never_take_the_same_job() {
    explore(|| {
        let (mut loader, hands, mut unloader) = ring(3, 2);
        (0..3).for_each(|job| load(&mut loader, job));
        let workers: Vec<_> = hands.into_iter().map(|hand| thread::spawn(move || work(&hand, 3, keep_even))).collect();
        let mut results = Vec::new();
        unloader.unload(|_| (), |_, (), result| results.push(result));
        let mut done: Vec<u32> = workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
        done.sort_unstable();
        assert_eq!(done, [0, 1, 2]);
        while !unloader.is_empty() {
            unloader.unload(|_| (), |_, (), result| results.push(result));
        }
        assert_eq!(results, [Some(Box::new(0)), None, Some(Box::new(2))]);
    });
}

#[test]
fn a_slot_goes_from_the_loader_through_a_worker_to_the_unloader() {
    explore(|| {
        let (mut loader, mut hands, mut unloader) = ring(1, 1);
        let hand = hands.remove(0);
        let worker = thread::spawn(move || [(); 2].map(|()| retry(|| work(&hand, 1, keep_even).pop())));
        for job in [0, 2] {
            load(&mut loader, job);
            let mut result = None;
            retry(|| (unloader.unload(|_| (), |_, (), taken| result = taken) > 0).then_some(()));
            assert_eq!(result, Some(Box::new(job)));
        }
        assert_eq!(worker.join().unwrap(), [0, 2]);
    });
}

#[test]
fn a_slot_that_is_unloaded_is_loaded_again() {
    explore(|| {
        let (mut loader, hands, mut unloader) = ring(1, 1);
        let collector = thread::spawn(move || {
            let mut results = Vec::new();
            while results.len() < 2 {
                retry(|| (unloader.unload(|_| (), |_, (), result| results.push(result)) > 0).then_some(()));
            }
            results
        });
        for job in [0, 2] {
            load(&mut loader, job);
            work(&hands[0], 1, keep_even);
        }
        assert_eq!(collector.join().unwrap(), [Some(Box::new(0)), Some(Box::new(2))]);
    });
}

#[test]
fn a_slot_that_a_worker_vacates_is_loaded_again() {
    explore(|| {
        let (mut loader, mut hands, _unloader) = ring(1, 1);
        let hand = hands.remove(0);
        let worker = thread::spawn(move || [(); 3].map(|()| retry(|| work(&hand, 1, |_, slot| slot.vacate()).pop())));
        (0..3).for_each(|job| load(&mut loader, job));
        assert_eq!(worker.join().unwrap(), [0, 1, 2]);
    });
}
