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

fn main() {}
