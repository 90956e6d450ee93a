use crate::support::{panic_message, watched};
use anyhow::{bail, ensure};
use std::{error::Error, rc::Rc, thread};

same_when_erased! { jumps_to_outer_labels (0)(1)(2)(3):
    fn run(mode: u32) -> (Vec<u32>, Option<String>) {
        let mut seen = Vec::new();
        let found = 'search: {
            'files: for file in 0..4 {
                #[stream]
                'rows: for row in 0..50 {
                    if mode == 3 && row == 30 {
                        continue 'files;
                    }
                    #[farm(3)]
                    let cell = {
                        for probe in 0..3 {
                            if (row + probe) % 11 == 0 {
                                continue 'rows;
                            }
                        }
                        if mode == 0 && row == 20 + file * 3 {
                            continue 'files;
                        }
                        file * 100 + row
                    };
                    seen.push(cell);
                    match (mode, cell) {
                        (1, 107) => break 'files,
                        (2, 205) => break 'search Some(format!("at {cell}")),
                        (_, 340) => break 'rows,
                        _ => {}
                    }
                }
                seen.push(0);
            }
            None
        };
        (seen, found)
    }
}

same_when_erased! { an_endless_outer_loop_stays_endless ():
    fn run() -> String {
        let mut round = 0;
        'rounds: loop {
            round += 1;
            let this_round = round;
            #[stream]
            for n in 0..10 {
                #[farm(2)]
                if n > this_round {
                    continue 'rounds;
                }
                if n == 4 {
                    return format!("round {this_round}");
                }
            }
        }
    }
}

macro_rules! next_or_break {
    ($items:expr) => {
        match $items.next() {
            Some(item) => item,
            None => break,
        }
    };
}

macro_rules! skip_unless {
    ($wanted:expr) => {
        if !$wanted {
            continue;
        }
    };
}

same_when_erased! { macros_hide_jumps (40, 999)(999, 60)(999, 999):
    fn run(bail_at: u32, ensure_at: u32) -> Result<u32, String> {
        let attempt = || -> anyhow::Result<u32> {
            let (mut numbers, mut sum) = (0..100, 0);
            #[stream]
            loop {
                let n = next_or_break!(numbers);
                #[farm(2)]
                skip_unless!(n % 4 == 0);
                #[farm(2)]
                if n == bail_at {
                    bail!("bailed at {n}");
                }
                ensure!(n != ensure_at, "refused {n}");
                sum += n;
            }
            Ok(sum)
        };
        attempt().map_err(|error| error.to_string())
    }
}

same_when_erased! { a_loop_without_a_break_is_the_tail (7):
    fn run(limit: u32) -> Result<Rc<u32>, Box<dyn Error>> {
        let mut next = 0;
        #[stream]
        loop {
            next += 1;
            let n = next;
            #[farm(2)]
            skip_unless!(n > limit);
            format!("x{n}").parse::<u8>()?;
        }
    }
}

same_when_erased! { a_break_value_is_coerced_and_widened (3)(99):
    fn run(bad: u32) -> Result<u32, Box<dyn Error>> {
        let mut numbers = 0..;
        #[stream]
        loop {
            let n = numbers.next().unwrap();
            #[farm(2)]
            if n == bad {
                break Err(format!("bad {n}").into());
            }
            if n == 50 {
                break Ok(n);
            }
        }
    }
}

same_when_erased! { what_the_calling_thread_returns_need_not_be_send (5)(50):
    fn run(stop: u32) -> Option<Rc<u32>> {
        #[stream]
        for n in 0..100 {
            if n == stop {
                return Some(Rc::new(n));
            }
            #[farm(2)]
            20u32.checked_sub(n)?;
        }
        Some(Rc::new(0))
    }
}

fn boxed(n: u32) -> Result<u32, Box<dyn Error>> {
    if n == 30 { Err("thirty".into()) } else { Ok(n) }
}

same_when_erased! { a_caller_stage_in_the_middle (10)(40):
    fn run(stop: u32) -> (Result<Rc<u32>, Box<dyn Error>>, Vec<u32>) {
        let (shared, mut out) = (Rc::new(2), Vec::new());
        let mut attempt = || -> Result<Rc<u32>, Box<dyn Error>> {
            #[stream]
            for n in 0..100u32 {
                #[farm(2)]
                let n = u32::from(u8::try_from(n)?);
                #[kernel(caller)]
                let doubled = boxed(n)? * *shared;
                if n == stop {
                    return Ok(shared.clone());
                }
                #[farm(2)]
                let next = doubled + 1;
                out.push(next);
            }
            Err("ran out".into())
        };
        (attempt(), out)
    }
}

same_when_erased! { impl_trait_and_generic_returns (&[3u8, 4, 5, 6])(&[1u8]):
    fn run<T: Copy + Into<u64> + Sync>(items: &[T]) -> impl std::fmt::Debug + use<T> {
        #[stream]
        for item in items {
            #[farm(2)]
            if (*item).into() == 5 {
                return vec![5u64];
            }
        }
        Vec::new()
    }
}

same_when_erased! { a_stage_that_always_leaves ():
    fn run() -> u32 {
        let mut first = 0;
        #[stream]
        for n in 7.. {
            #[farm(2)]
            let square = n * n;
            if square > 0 {
                first = square;
            }
            break;
        }
        first
    }
}

same_when_erased! { streams_nest_in_stages (3)(99):
    fn run(bad_row: u32) -> Result<Vec<u32>, String> {
        let mut sums = Vec::new();
        #[stream]
        'rows: for row in 0..12u32 {
            let width = row as usize % 3 + 1;
            #[farm(2)]
            let sum = {
                let mut sum = 0;
                #[stream]
                for column in 0..20 {
                    #[farm(width)]
                    let cell = match (row, column) {
                        (1, 5) => continue 'rows,
                        (_, 9) if row == bad_row => return Err(format!("row {row}")),
                        _ => row * column,
                    };
                    sum += cell;
                }
                sum
            };
            #[kernel]
            #[stream]
            for copy in 0..2 {
                #[kernel]
                sums.push(sum + copy);
            }
        }
        Ok(sums)
    }
}

same_when_erased! { a_while_with_a_let_chain ():
    fn run() -> Vec<usize> {
        let (mut words, mut lengths) = ("a bb ccc dddd e".split(' '), Vec::new());
        #[stream]
        while let Some(word) = words.next()
            && let length = word.len()
            && length < 4
        {
            #[farm]
            let total = length + word.len();
            lengths.push(total)
        }
        lengths
    }
}

same_when_erased! { a_stream_without_stages ():
    fn run() -> Rc<u32> {
        let mut sum = Rc::new(0);
        #[stream]
        for n in 0..10 {
            sum = Rc::new(*sum + n);
        }
        sum
    }
}

#[derive(Debug)]
#[allow(dead_code, reason = "compared through `Debug`")]
struct Failure {
    path: String,
    cause: Box<dyn Error>,
}

same_when_erased! { an_exit_gives_an_outer_variable_away (0)(1)(2)(3):
    fn run(mode: u32) -> Result<(Vec<u32>, u32), Failure> {
        let (path, mut out, mut next) = (String::from("in.txt"), Vec::new(), 0);
        let rows = #[stream]
        loop {
            next += 1;
            let n = next;
            if mode == 0 && n == 5 {
                return Err(Failure { path, cause: boxed(30).unwrap_err() });
            }
            #[farm(2)]
            let square = n * n;
            out.push(square);
            #[stream]
            for probe in 0..3 {
                #[kernel]
                match (mode, n, probe) {
                    (1, 7, 1) => return Ok((out, square + probe)),
                    (2, 8, 2) => return Ok((out, 0)),
                    _ => {}
                }
            }
            if n == 9 {
                break out;
            }
        };
        Ok((rows, path.len() as u32))
    }
}

same_when_erased! { a_return_type_that_no_stage_returns_need_not_be_send ():
    fn run() -> impl std::fmt::Debug {
        let mut sum = 0;
        #[stream]
        for n in 0..10 {
            #[farm(2)]
            let square = n * n;
            sum += square;
        }
        Rc::new(sum)
    }
}

#[test]
fn a_function_may_never_return() {
    #[repara::pipeline]
    fn run() -> ! {
        #[stream]
        loop {
            #[kernel]
            if !thread::panicking() {
                panic!("the only way out");
            }
        }
    }
    assert_eq!(watched(|| panic_message(|| run())), "the only way out");
}

same_when_erased! { a_long_cheap_loop_is_left_wherever_it_then_runs (300)(150_000)(u32::MAX):
    fn run(bad: u32) -> Result<u64, (u32, u64)> {
        let mut sum = 0u64;
        #[stream]
        for n in 0..200_000 {
            #[farm]
            let next = if n % 3 == 1 { continue } else { n + 1 };
            if n == bad {
                return Err((next, sum));
            }
            sum = sum.wrapping_mul(31).wrapping_add(next.into());
        }
        Ok(sum)
    }
}
