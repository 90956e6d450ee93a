//! Apart from `bell.rs`, which the loom models also compile.

use crate::bell::{Bell, Patience, Sleeper};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

/// Starts a sleeper, and returns once it has taken its last look before it sleeps.
fn asleep_until(flag: Arc<AtomicBool>) -> (Bell, mpsc::Receiver<()>) {
    let sleeper = Sleeper::new(Patience::None);
    let bell = sleeper.bell();
    let ((looked, looks), (done, finished)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        sleeper.sleep_until(&mut || {
            let ready = flag.load(Ordering::Acquire);
            let _ = looked.send(());
            ready
        });
        done.send(())
    });
    looks.iter().nth(3).unwrap();
    (bell, finished)
}

#[test]
fn ringing_wakes_once() {
    let flag = Arc::new(AtomicBool::new(false));
    let (bell, finished) = asleep_until(flag.clone());
    assert!(bell.has_sleeper());
    flag.store(true, Ordering::Release);
    bell.ring();
    finished.recv_timeout(Duration::from_secs(30)).unwrap();
    assert!(!bell.has_sleeper());
}

#[test]
fn a_missed_ring_is_not_a_hang() {
    let flag = Arc::new(AtomicBool::new(false));
    let (_bell, finished) = asleep_until(flag.clone());
    flag.store(true, Ordering::Release);
    finished.recv_timeout(Duration::from_secs(30)).unwrap();
}
