//! Whatever the runtime hands to another thread must be `Send`, and what it shares must be `Sync`.

use repara::window::Windows;
use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

#[repara::pipeline]
fn buffer(mut block: Vec<Rc<u32>>) {
    #[stream(block)]
    for n in 0..9 {
        block.push(Rc::new(n));
        #[farm]
        block.len();
    }
}

#[repara::pipeline]
fn private(scratch: Rc<u32>) {
    #[stream]
    for n in 0..9 {
        #[farm(private(scratch))]
        scratch.pow(n);
    }
}

#[repara::pipeline]
fn state(mut table: HashMap<u32, Rc<u32>>) {
    #[stream]
    for n in 0..9 {
        #[farm(hash(n), state(table))]
        table.remove(&n);
    }
}

#[repara::pipeline]
fn windows(mut windows: Windows<u32, Cell<u32>>) {
    #[stream]
    for n in 0..9 {
        #[farm(on_the_fly(n), state(windows))]
        windows.push(n, Cell::new(n)).is_some();
    }
}

#[repara::pipeline]
fn reduction(mut most: Rc<u32>) {
    #[stream]
    for n in 0..9 {
        #[farm]
        #[reduce(most: max)]
        {
            most = most.max(Rc::new(n));
        }
    }
}

#[repara::pipeline]
fn multicast() {
    #[stream]
    for n in 0..9 {
        let shared = Rc::new(n);
        #[farm(2, route(|_| [0, 1]))]
        drop(shared);
    }
}

#[repara::pipeline]
fn source_that_moves(shared: Rc<u32>) {
    #[stream]
    for n in (0..9).map(|n| n + *shared) {
        #[kernel(caller)]
        drop(n);
    }
}

#[repara::pipeline]
fn values_of_a_header(all: Vec<Rc<u32>>) {
    #[stream]
    for shared in &all {
        #[farm]
        drop(shared.clone());
    }
}

#[repara::pipeline]
fn map(count: Cell<u32>) {
    #[map]
    for n in 0..9 {
        count.set(n);
    }
}

#[repara::pipeline]
fn on_a_cluster(mut table: HashMap<u32, Rc<u32>>) {
    #[stream]
    for n in 0..9 {
        #[farm(hash(n), state(table), target(cluster))]
        table.remove(&n);
    }
}

fn main() {}
