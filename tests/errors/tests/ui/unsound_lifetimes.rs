//! The runtime erases lifetimes, so each borrow must be shown to end in time.

use repara::window::Windows;
use std::collections::HashMap;

#[repara::pipeline]
fn an_item_in_an_outer_variable() {
    let mut kept: Vec<&str> = Vec::new();
    #[stream]
    for n in 0..9 {
        #[farm]
        let text = n.to_string();
        kept.push(&text);
    }
}

#[repara::pipeline]
fn an_item_in_an_exit() -> &'static str {
    #[stream]
    for n in 0..9 {
        let text = n.to_string();
        #[farm]
        return text.as_str();
    }
    ""
}

#[repara::pipeline]
fn a_lent_variable_after_its_end() -> usize {
    let mut kept = Vec::new();
    {
        let table = vec![1];
        #[stream]
        for _ in 0..9 {
            let length = || table.len();
            #[kernel]
            kept.push(length);
        }
    }
    kept[0]()
}

#[repara::pipeline]
fn a_workers_own_value(mut scratch: Vec<u32>, out: &mut Vec<u32>) {
    #[stream]
    for n in 0..9 {
        #[farm(private(scratch))]
        let first = (scratch.push(n), &scratch[0]).1;
        out.push(*first);
    }
}

#[repara::pipeline]
fn an_entry_of_a_shard(mut counts: HashMap<u32, u32>) {
    #[stream]
    for n in 0..9 {
        #[farm(hash(n), state(counts))]
        let count = counts.entry(n).or_default();
        *count += 1;
    }
}

#[repara::pipeline]
fn a_window(mut windows: Windows<u32, u32>) {
    let mut kept = Vec::new();
    #[stream]
    for n in 0..9 {
        #[farm(on_the_fly(n), state(windows))]
        let window = windows.push(n, n);
        kept.push(window);
    }
}

#[repara::pipeline]
fn a_multicasts_copy() {
    #[stream]
    for n in 0..9 {
        let text = n.to_string();
        let part = text.trim();
        #[farm(2, route(|_| [0, 1]))]
        part.len();
    }
}

#[repara::pipeline]
fn an_inner_item_in_the_outer_one() {
    #[stream]
    for _ in 0..9 {
        let mut kept: Vec<&str> = Vec::new();
        #[stream(flatten)]
        for n in 0..9 {
            let text = n.to_string();
            kept.push(&text);
            #[farm]
            drop(n);
        }
    }
}

#[repara::pipeline]
fn a_maps_iteration(kept: &std::sync::Mutex<Vec<&u32>>) {
    #[map]
    for n in 0..9 {
        kept.lock().unwrap().push(&n);
    }
}

fn main() {}
