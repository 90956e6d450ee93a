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

#[repara::pipeline]
fn only_its_error_is_shown(paths: &[&str]) -> io::Result<()> {
    #[stream]
    for path in paths {
        if let Err(error) = std::fs::remove_file(path) {
            eprintln!("{error}");
        }
        #[farm]
        std::fs::metadata("log")?;
    }
    Ok(())
}

#[repara::pipeline]
fn changed_before_a_later_look(section: &std::sync::RwLock<u32>) {
    #[stream]
    for n in 0..99 {
        *section.write().unwrap() = n / 10;
        #[farm]
        let square = n * n;
        println!("{} {square}", section.read().unwrap());
    }
}

#[repara::pipeline]
fn taken_in_a_counted_loop(jobs: &std::sync::mpsc::Receiver<u32>) -> Option<()> {
    #[stream]
    for _ in 0..99 {
        let job = jobs.recv().unwrap();
        #[farm]
        9u32.checked_sub(job)?;
    }
    Some(())
}

fn main() {}
