fn find_divisors(n: u64, divisors: &mut Vec<u64>) {
    divisors.clear();
    divisors.extend((1..n).filter(|divisor| n % divisor == 0));
}

#[repara::pipeline]
fn run() -> usize {
    let (mut divisors, mut count) = (Vec::new(), 0);
    #[map]
    for n in 0..100 {
        find_divisors(n, &mut divisors);
        count += divisors.len();
    }
    count
}

#[repara::pipeline]
fn sets_a_field(out: &mut Vec<u64>) {
    let mut range = 1..1;
    #[map]
    for n in 0..100 {
        range.end = n;
        let sum = Iterator::sum(Clone::clone(&range));
        out.push(sum);
    }
}

fn main() {}
