#[repara::pipeline]
fn run() {
    let queue = std::sync::Mutex::new(vec![1]);
    #[stream]
    while let Some(page) = { queue.lock().unwrap().pop() } {
        #[farm]
        let links = if page < 9 { vec![2 * page] } else { vec![] };
        queue.lock().unwrap().extend(links);
    }
}

#[repara::pipeline]
fn in_the_source(done: std::sync::Arc<AtomicBool>) {
    let flag = done.clone();
    #[stream]
    for n in 0.. {
        let is_done = done.load(Ordering::SeqCst);
        if is_done {
            break;
        }
        #[farm]
        flag.store(n == 9, Ordering::SeqCst);
    }
}

#[repara::pipeline]
fn through_functions(done: &AtomicBool, is_set: fn(&AtomicBool) -> bool, set: fn(&AtomicBool)) {
    #[stream]
    while !is_set(done) {
        #[kernel]
        set(done);
    }
}

use std::sync::atomic::{AtomicBool, Ordering};

fn main() {}
