same_when_erased! { every_operator_counts_the_first_value_once (1, &mut 5)(4, &mut 5):
    fn run(workers: usize, borrowed: &mut u64) -> impl std::fmt::Debug + use<> {
        let (mut sum, mut product, mut low, mut high) = (1000, 3u64, f64::NAN, 0);
        let (mut and, mut or, mut xor, mut all, mut any) = (0xff1u64, 1 << 40, 0x55, true, false);
        #[stream]
        for n in 1..=300u64 {
            #[farm(workers, round_robin)]
            #[reduce(sum: +, product: *, low: min, high: max, *borrowed: +)]
            #[reduce(and: &, or: |, xor: ^, all: &&, any: ||)]
            {
                sum += n;
                product *= if n % 50 == 0 { 2 } else { 1 };
                low = low.min(1.0 / n as f64);
                high = std::cmp::max(n % 77, high);
                *borrowed += 2;
                and &= n * 2 + 1;
                or |= n;
                xor ^= n * n;
                all = all && n < 300;
                any |= n == 123;
            }
        }
        (sum, product, low, high, and, or, xor, all, any, *borrowed)
    }
}

fn add_each(total: &mut [u32; 4], part: [u32; 4]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
}

same_when_erased! { a_function_combines_with_or_without_an_identity ():
    fn run() -> ([u32; 4], [u32; 4]) {
        let (mut first, mut second) = ([1; 4], [2; 4]);
        #[stream]
        for n in 0..100 {
            #[farm(3)]
            #[reduce(first: add_each = [0; 4], second: add_each)]
            {
                first[n % 4] += 1;
                add_each(&mut second, [n as u32; 4]);
            }
        }
        (first, second)
    }
}
