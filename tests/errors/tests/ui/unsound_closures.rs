//! A closure is as `Send` as the borrows that it takes, and lives no longer than they do.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

#[repara::pipeline]
fn over_an_rc(table: Rc<Vec<u32>>) {
    #[stream]
    for n in 0..9 {
        let look_up = |at: usize| table.clone()[at];
        #[farm]
        look_up(n);
    }
}

#[repara::pipeline]
fn over_a_cell() {
    let cache = RefCell::new(Vec::new());
    #[stream]
    for n in 0..9 {
        let remember = || cache.borrow_mut().push(n);
        #[farm]
        remember();
    }
}

#[repara::pipeline]
fn over_an_outer_item() {
    #[stream]
    for row in 0..9 {
        let count = Cell::new(row);
        #[stream(flatten)]
        for _ in 0..9 {
            let add = || count.set(1);
            #[farm]
            add();
        }
    }
}

#[repara::pipeline]
fn over_what_its_stage_changes(mut seen: Vec<u32>) {
    #[stream]
    for n in 0..9 {
        let mut note = || seen.push(n);
        #[farm]
        note();
    }
}

#[repara::pipeline]
fn over_what_is_dropped() {
    #[stream]
    for n in 0..9 {
        let shared = Rc::new(n);
        let other = shared.clone();
        let read = move || *other;
        drop(shared);
        #[farm]
        read();
    }
}

fn main() {}
