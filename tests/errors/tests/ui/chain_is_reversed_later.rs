#[repara::pipeline]
fn run(values: &[u64]) -> Vec<(usize, u64)> {
    values.iter().map(#[farm] |value| value + 1).enumerate().rev().collect()
}

fn main() {}
