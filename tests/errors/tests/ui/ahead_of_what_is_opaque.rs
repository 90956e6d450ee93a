use std::cell::Cell;
use std::io;

struct Frontier(Cell<u32>);

impl Frontier {
    fn take(&self) -> Option<u32> {
        self.0.get().checked_sub(1)
    }

    fn add(&self, n: u32) {
        self.0.set(n);
    }
}

#[repara::pipeline]
fn fed_by_a_later_stage(frontier: &Frontier) {
    #[stream(on = caller)]
    while let Some(n) = frontier.take() {
        #[farm]
        let half = n / 2;
        frontier.add(half);
    }
}

#[repara::pipeline]
fn looked_at_behind_methods(frontier: &Frontier) {
    #[stream(on = caller)]
    for _ in 0..9 {
        let last = frontier.take();
        #[farm]
        let half = last.unwrap_or(0) / 2;
        frontier.add(half);
    }
}

#[repara::pipeline]
fn items_of_a_parameter(words: impl Iterator<Item = String>) -> Option<()> {
    #[stream]
    for word in words {
        #[farm]
        word.chars().next()?;
    }
    Some(())
}

#[repara::pipeline]
fn only_for_its_effect(paths: &[&str]) -> io::Result<()> {
    #[stream]
    for path in paths {
        std::fs::remove_file(path)?;
        #[farm]
        std::fs::metadata("log")?;
    }
    Ok(())
}

#[repara::pipeline]
fn may_block() {
    let frontier = Frontier(Cell::new(9));
    #[stream]
    while let Some(n) = frontier.take() {
        #[farm]
        if n == 3 {
            break;
        }
    }
}

#[repara::pipeline]
fn standard_input() {
    #[stream]
    for line in io::stdin().lines() {
        #[farm]
        if line.unwrap().is_empty() {
            break;
        }
    }
}

#[repara::pipeline]
fn polled_once() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let mut pending = receiver.try_iter().peekable();
    #[stream]
    while let Some(&n) = pending.peek() {
        #[farm]
        let half: u32 = n / 2u32;
        sender.send(half).unwrap();
    }
}

fn main() {}
