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

same_when_erased! { updates_stop_at_the_exit_wherever_that_is (0)(1)(2)(3)(4):
    fn run(stage: u32) -> (u64, u64) {
        let (mut total, mut skipped) = (5, 0);
        #[stream]
        #[reduce(skipped: +)]
        for n in 0..3000u64 {
            skipped += n % 2;
            if n % 3 == 0 {
                continue;
            }
            if stage == 0 && n == 2000 {
                break;
            }
            #[farm(3, hash(n % 5))]
            #[reduce(total: +)]
            {
                total += n;
                if stage == 1 && n == 2000 {
                    break;
                }
                skipped += 3;
                if n % 7 == 0 {
                    continue;
                }
            }
            #[farm(2, round_robin)]
            if stage == 2 && n == 2000 {
                break;
            }
            skipped += 1;
            if stage == 3 && n == 2000 {
                break;
            }
        }
        (total, skipped)
    }
}

same_when_erased! { floats_are_added_in_order_even_if_the_farm_is_not ():
    fn run() -> [u32; 4] {
        let (mut sum, mut product, mut free, mut zero) = (0.1f32, 1.0f32, 0.1f32, -0.0f32);
        #[stream]
        for n in 1..20_000u16 {
            #[farm(3)]
            #[reduce(sum: +, product: *, zero: +)]
            {
                sum = 0.3 + (sum + f32::from(n).sqrt()) + 1e-3;
                product *= 1.0 + 1.0 / f32::from(n);
                sum += &0.7;
                zero += -0.0;
            }
        }
        #[stream]
        for n in 1..20_000u16 {
            #[farm(3, unordered)]
            #[reduce(free: +)]
            {
                free += f32::from(n).sqrt();
            }
        }
        [sum, product, free, zero].map(f32::to_bits)
    }
}

same_when_erased! { a_part_of_a_sum_cannot_overflow ():
    fn run() -> (i8, i8) {
        let (mut once, mut often) = (0i8, -100i8);
        #[stream]
        for n in 0..1000 {
            let step = if n % 2 == 0 { 100 } else { -100 };
            #[farm(2, round_robin)]
            #[reduce(once: +, often: +)]
            {
                once += step;
                for _ in 0..2 {
                    often += step;
                }
            }
        }
        (once, often)
    }
}

/// Compares by its first part alone, so that a tie shows which one was kept.
#[derive(Clone, Copy, Debug, Eq)]
struct Scored(u32, #[allow(dead_code, reason = "it is shown")] u32);

impl PartialEq for Scored {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl PartialOrd for Scored {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Scored {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

same_when_erased! { a_tie_goes_as_it_is_written ():
    fn run() -> [Scored; 3] {
        let (mut last, mut first, mut mapped) = (Scored(9, 0), Scored(0, 0), Scored(0, 0));
        #[stream]
        for n in 0..2005 {
            #[farm(3)]
            #[reduce(last: max, first: max)]
            {
                last = last.max(Scored(n % 10, n));
                first = std::cmp::max(Scored(n % 10, n), first);
            }
        }
        #[map(3)]
        #[reduce(mapped: max)]
        for n in 0..2005 {
            mapped = mapped.max(Scored(n % 10, n));
        }
        [last, first, mapped]
    }
}

same_when_erased! { outer_items_count_up_to_an_inner_exit (0)(700)(5000):
    fn run(last: u32) -> (u32, u32) {
        let (mut outer, mut both) = (0.5f32, 0);
        #[stream]
        #[reduce(both: +)]
        'all: for n in 0..1000u32 {
            #[farm(2)]
            #[reduce(outer: +)]
            {
                outer += (n as f32).sqrt();
                both += 1;
                if n % 3 == 1 {
                    continue;
                }
            }
            #[stream(flatten)]
            for row in 0..n % 4 {
                #[stream(flatten)]
                for column in 0..(n + row) % 3 {
                    #[farm(2)]
                    if n >= last && column == 1 {
                        break 'all;
                    }
                    both += column;
                }
            }
        }
        (outer.to_bits(), both)
    }
}

same_when_erased! { the_callers_total_is_exact_after_an_error (&mut 0):
    fn run(total: &mut u32) -> (Result<(), u32>, u32) {
        let mut add = || {
            #[stream]
            for n in 0..3000 {
                #[farm(2)]
                #[reduce(*total: +)]
                {
                    *total += n;
                    if n == 1000 { Err(n) } else { Ok(()) }?;
                }
            }
            Ok(())
        };
        (add(), *total)
    }
}

#[test]
fn a_map_reduces_alike_on_any_number_of_workers() {
    #[repara::pipeline]
    fn run(workers: usize, values: &[f32], last: usize) -> (u32, Vec<usize>) {
        let (mut sum, mut multiples) = (0.5f32, vec![1]);
        let append = |all: &mut Vec<usize>, more: Vec<usize>| all.extend(more);
        'all: {
            #[map(workers)]
            #[reduce(sum: +, multiples: append)]
            for (at, value) in values.iter().enumerate() {
                sum += value;
                multiples.extend((at % 1000 == 0).then_some(at));
                if at == last {
                    break 'all;
                }
            }
        }
        (sum.to_bits(), multiples)
    }
    crate::support::watched(|| {
        let values = Vec::from_iter((0..50_000).map(|n| (n as f32).sqrt()));
        for last in [0, 20_500, 49_999] {
            let (sum, multiples) = run(1, &values, last);
            assert_eq!(multiples, Vec::from_iter([1].into_iter().chain((0..=last).step_by(1000))));
            let exact = 0.5 + values[..=last].iter().copied().map(f64::from).sum::<f64>();
            assert!((f64::from(f32::from_bits(sum)) / exact - 1.0).abs() < 1e-5);
            [0, 2, 7].into_iter().for_each(|workers| assert_eq!(run(workers, &values, last), (sum, multiples.clone())));
        }
    });
}
