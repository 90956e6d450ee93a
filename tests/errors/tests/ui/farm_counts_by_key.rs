#[repara::pipeline]
fn run(words: &[&str]) {
    let mut counts = HashMap::new();
    #[stream]
    for word in words {
        #[farm]
        let first = *counts.entry(word).or_insert(word.len());
        println!("{first}");
    }
}

use std::collections::HashMap;

fn main() {}
