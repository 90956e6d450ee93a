fn work(n: u64) -> u64 {
    n
}

#[repara::pipeline]
fn prints() -> usize {
    (0..9).map(#[farm] |n| println!("{}", work(n))).skip(1).map(#[farm] |()| work(1)).count()
}

#[repara::pipeline]
fn writes(log: &mut Vec<u64>) -> Option<u64> {
    (0..9).map(#[farm] |n| { log.push(work(n)); n }).skip(1).map(#[farm] work).next()
}

fn main() {}
