//! Stages inside `if`, `match` and blocks.

use crate::support::{Gate, watched};
use repara::window::Windows;
use std::collections::HashMap;

same_when_erased! { every_branch_keeps_its_items_places ():
    fn run() -> (Vec<String>, u32) {
        let (mut out, mut skipped) = (Vec::new(), 0);
        #[stream]
        for n in 0..2000u32 {
            let text = n.to_string();
            if n % 5 == 0 {
                #[farm(2, round_robin)]
                let long = text.repeat(2);
                out.push(long);
            } else if let Some(rest) = text.strip_prefix('1') {
                match n % 3 {
                    0 => {
                        #[farm(3, hash(rest))]
                        let length = rest.len();
                        #[kernel]
                        let shown = format!("{length}");
                        out.push(shown);
                    }
                    1 if n > 500 => out.push(rest.to_owned()),
                    _ => skipped += 1,
                }
            } else {
                out.push(text);
                continue;
            }
            out.push("after".to_owned());
        }
        (out, skipped)
    }
}

same_when_erased! { a_branch_has_a_value ():
    fn run() -> Result<(Vec<u64>, u64), std::num::ParseIntError> {
        let (mut out, mut total) = (Vec::new(), 0);
        #[stream]
        for n in 0..2000u64 {
            let shown: Box<dyn std::fmt::Display + Send> = if n % 2 == 0 {
                #[farm(2)]
                Box::new(n * n)
            } else {
                Box::new("7")
            };
            let text = shown.to_string();
            let Some(number) = (match n % 3 {
                0 => #[farm] Some(text.parse::<u64>()?),
                1 => None,
                _ => 'found: {
                    if n > 1000 {
                        break 'found Some(0);
                    }
                    #[farm(2, route(|workers| [0, workers - 1]))]
                    Some(n + 1)
                }
            }) else {
                continue;
            };
            total += {
                #[kernel]
                number * 2
            };
            out.push(total);
        }
        Ok((out, total))
    }
}

same_when_erased! { state_windows_and_reductions_work_in_branches (1500)(5000):
    #[allow(unsafe_code, unused_unsafe, reason = "it is one kind of block")]
    fn run(last: u32) -> (Vec<u32>, u32) {
        let (mut counts, mut windows, mut out, mut odd) = (HashMap::new(), Windows::count(3, 2), Vec::new(), 0);
        #[stream]
        for n in 0..2000u32 {
            if n % 2 == 0 {
                let key = n % 7;
                #[farm(3, hash(key), state(counts))]
                let count = *counts.entry(key).and_modify(|count| *count += 1).or_insert(1);
                #[farm(2, on_the_fly(key), state(windows))]
                let Some(sum) = windows.push(key, count).map(|window| window.iter().sum()) else { continue };
                out.push(sum);
            } else {
                unsafe {
                    #[farm(2)]
                    #[reduce(odd: +)]
                    {
                        odd += n;
                    }
                }
            }
            if n >= last {
                break;
            }
        }
        (out, odd)
    }
}

same_when_erased! { a_branch_may_shadow_an_outer_variable ():
    fn run() -> Vec<usize> {
        let (mut size, mut out) = (0, Vec::new());
        #[stream]
        for n in 0..500 {
            if let Some(size) = Some(n).filter(|n| n % 2 == 0) {
                #[farm(2, hash(size))]
                let size = size + 1;
                out.push(size);
            }
            size += 1;
            out.push(size);
        }
        out
    }
}

same_when_erased! { an_inner_loop_has_branches ():
    fn run() -> Vec<u32> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..200 {
            let count = if n % 2 == 0 { #[farm(2)] n % 5 } else { 1 };
            #[stream(flatten)]
            for part in 0..count {
                if part == 1 {
                    #[farm(2)]
                    let square = n * n;
                    out.push(square);
                } else {
                    out.push(part);
                }
            }
        }
        out
    }
}

#[test]
fn a_farm_in_a_branch_runs_side_by_side() {
    #[repara::pipeline]
    fn run(both: &Gate) -> Vec<u32> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..4 {
            if n % 2 == 1 {
                #[farm(2)]
                {
                    both.pass();
                    both.wait_for(2);
                }
            }
            out.push(n);
        }
        out
    }
    assert_eq!(watched(|| run(&Gate::default())), [0, 1, 2, 3]);
}

same_when_erased! { a_variable_without_a_value_may_be_set_in_the_loop ():
    fn run() -> (Vec<u32>, u32, u32) {
        let (mut items, mut out) = (1..500u32, Vec::new());
        let mut n;
        let mut square: u32;
        let found;
        #[stream]
        while {
            n = items.next().unwrap_or(0);
            n > 0
        } {
            #[farm(2)]
            {
                square = n * n;
            }
            out.push(square);
        }
        let mut next = 0;
        let root = #[stream]
        loop {
            next += 1;
            let own = next;
            #[farm(2)]
            if own * own > 1000 {
                found = own * own;
                break own;
            }
        };
        (out, found, root)
    }
}

same_when_erased! { a_reduced_counter_does_not_hold_a_branch_in_the_source ():
    fn run() -> (Vec<u32>, u32) {
        let (mut kept, mut dropped) = (Vec::new(), 0);
        #[stream]
        #[reduce(dropped: +)]
        for n in 0..2000u32 {
            if n % 7 == 0 {
                dropped += 1;
                continue;
            }
            if n % 2 == 0 {
                #[farm(2)]
                let square = n * n;
                Vec::push(&mut kept, square);
            } else if n % 3 == 0 {
                Vec::push(&mut kept, n);
            } else {
                dropped += 1;
            }
        }
        (kept, dropped)
    }
}
