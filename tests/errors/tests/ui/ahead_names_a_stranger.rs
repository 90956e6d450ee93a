#[repara::pipeline]
fn run(mut items: std::ops::Range<u32>) {
    #[stream(ahead(item))]
    for _ in &mut items {}
}

fn main() {}
