#[repara::pipeline]
fn run() {
    #[stream]
    (0..10).map(|n| n * n).for_each(drop);
}

fn main() {}
