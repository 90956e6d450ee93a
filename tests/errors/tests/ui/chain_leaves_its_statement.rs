fn work(n: u64) -> u64 {
    n
}

#[repara::pipeline]
fn kept() -> usize {
    let values = (0..9).map(#[farm] work);
    values.count()
}

#[repara::pipeline]
fn returned() -> Box<dyn Iterator<Item = u64>> {
    Box::new((0..9).map(#[farm] work))
}

fn main() {}
