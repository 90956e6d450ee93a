fn work(n: u64) -> u64 {
    n
}

#[repara::pipeline]
fn run() -> u64 {
    let mut total = 0;
    (0..9).for_each(#[farm] move |n| total += work(n));
    total
}

fn main() {}
