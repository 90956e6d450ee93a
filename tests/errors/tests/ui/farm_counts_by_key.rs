#[repara::pipeline]
fn run(words: &[&str]) {
    let mut counts = HashMap::new();
    #[stream]
    for word in words {
        #[farm]
        counts.entry(word).or_insert(1);
    }
}

use std::collections::HashMap;

fn main() {}
