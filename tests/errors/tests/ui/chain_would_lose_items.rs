fn work(n: u64) -> u64 {
    n
}

#[repara::pipeline]
fn found(items: impl Iterator<Item = u64>) -> Option<u64> {
    items.map(#[farm] work).find(|&value| value > 3)
}

#[repara::pipeline]
fn collected() -> (Option<Vec<u64>>, u64) {
    let mut taken = 0;
    let all = (0..9).inspect(|_| taken += 1).map(#[farm] |n| work(n).checked_sub(3)).collect();
    (all, taken)
}

fn main() {}
