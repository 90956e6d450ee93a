use crate::bell::{Bell, Patience, Sleeper};
use crate::explore;
use crate::sync::{AtomicU8, fence};
use loom::thread;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

/// Two threads each count an event and then `signal`, while a third sleeps until it has seen both.
fn two_events(signal: fn(&Bell)) {
    explore(move || {
        let (sleeper, events) = (Sleeper::new(Patience::None), Arc::new([AtomicU8::new(0), AtomicU8::new(0)]));
        for event in 0..2 {
            let (bell, events) = (sleeper.bell(), events.clone());
            thread::spawn(move || {
                events[event].store(1, Release);
                signal(&bell);
            });
        }
        sleeper.sleep_until(&mut || events.iter().all(|event| event.load(Acquire) == 1));
        assert!(!sleeper.bell().has_sleeper());
    });
}

#[test]
fn a_wake_is_never_missed() {
    two_events(Bell::wake);
    two_events(Bell::nudge);
}

/// Without the fence, loom finds the miss that the time limit on every sleep is for.
#[test]
fn a_ring_is_never_missed_once_the_store_has_left_its_core() {
    two_events(|bell| {
        fence(SeqCst);
        bell.ring();
    });
}
