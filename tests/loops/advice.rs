//! Takes the advice of each message that could change a result, on the program that `tests/errors` has for it.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::mpsc;

/// `was` is the result of the loop that was refused, without its attributes.
macro_rules! follows {
    ($test:ident: $case:literal says $advice:literal; was $was:block; $($function:tt)*) => {
        #[test]
        fn $test() {
            let message = include_str!(concat!("../errors/tests/ui/", $case, ".stderr"));
            assert!(message.contains($advice), "{message}");
            #[repara::pipeline]
            $($function)*
            assert_eq!($crate::support::watched(run), $was);
        }
    };
}

fn tries() -> u32 {
    let mut tried = 0;
    for n in 0..5000 {
        tried += 1;
        if n == 3000 {
            break;
        }
    }
    tried
}

follows! { test_first: "ahead_counter" says "test for the exit before the first stage"; was { tries() };
    fn run() -> u32 {
        let mut tried = 0;
        #[stream]
        for n in 0..5000 {
            tried += 1;
            if n == 3000 {
                break;
            }
            #[farm(2)]
            std::hint::black_box(n);
        }
        tried
    }
}

follows! { change_last: "ahead_counter" says "change `tried` in the stage of the last exit"; was { tries() };
    fn run() -> u32 {
        let mut tried = 0;
        #[stream]
        for n in 0..5000 {
            #[farm(2)]
            let is_found = n == 3000;
            tried += 1;
            if is_found {
                break;
            }
        }
        tried
    }
}

follows! { reduce_ahead_of_an_exit: "ahead_counter" says "name it in `#[reduce(..)]`"; was { tries() };
    fn run() -> u32 {
        let mut tried = 0;
        #[stream]
        #[reduce(tried: +)]
        for n in 0..5000 {
            tried += 1;
            #[farm(2)]
            let is_found = n == 3000;
            if is_found {
                break;
            }
        }
        tried
    }
}

follows! { an_element_for_each_item: "later_stage_changes_an_element" says "by a loop over `values.iter_mut()`"; was { vec![0, 1, 8, 27] };
    fn run() -> Vec<u64> {
        let mut values = vec![0_u64, 1, 2, 3];
        #[stream]
        for value in values.iter_mut() {
            #[farm(2)]
            let cube = value.pow(3);
            *value = cube;
        }
        values
    }
}

follows! { a_write_in_one_statement: "later_stage_changes_an_element" says "as in `next[i] = value;`"; was { vec![0, 1, 4, 9] };
    fn run() -> Vec<u64> {
        let (cells, mut next) = ([0_u64, 1, 2, 3], vec![0; 4]);
        #[map]
        for i in 0..cells.len() {
            let value = cells[i].pow(2);
            next[i] = value;
        }
        next
    }
}

follows! { reduce_beside_the_stream: "two_stages_count" says "write `#[reduce(skipped: +)]` beside `#[stream]`";
    was { (0..5000).map(|n| n % 2 + n * n % 3).sum() };
    fn run() -> u32 {
        let mut skipped = 0;
        #[stream]
        #[reduce(skipped: +)]
        for n in 0..5000 {
            skipped += n % 2;
            #[farm(2)]
            let square = n * n;
            skipped += square % 3;
        }
        skipped
    }
}

follows! { one_stage: "two_stages_change" says "keep all its uses in one stage";
    was { (0..5000).fold(0, |level, n| (level + n).min(n * n)) };
    fn run() -> u32 {
        let mut level = 0;
        #[stream]
        for n in 0..5000 {
            #[farm(2)]
            let square = n * n;
            level += n;
            level = level.min(square);
        }
        level
    }
}

follows! { a_copy: "stages_share_a_counter" says "with `let line = line.clone();`"; was { (Vec::from_iter(1..=500), 500) };
    #[allow(clippy::clone_on_copy, reason = "the advice is for any type")]
    fn run() -> (Vec<u32>, u32) {
        let (mut line, mut out) = (0u32, Vec::new());
        #[stream(with = repara::Options::new().capacity(8))]
        for _ in 0..500 {
            line += 1;
            let line = line.clone();
            #[kernel]
            out.push(line);
        }
        (out, line)
    }
}

fn draw(random: &mut u32) -> u32 {
    *random = random.wrapping_mul(69_069).wrapping_add(1);
    *random
}

follows! { draw_before_the_farm: "farm_draws_random_numbers" says "in one sequential stage, before or after the farm";
    was { Vec::from_iter((0..500).scan(1, |random, _| Some(draw(random) / 2))) };
    fn run() -> Vec<u32> {
        let (mut random, mut out) = (1, Vec::new());
        #[stream]
        for _ in 0..500 {
            let drawn = draw(&mut random);
            #[farm(2)]
            let half = drawn / 2;
            out.push(half);
        }
        out
    }
}

follows! { private_scratch: "farm_refills_outer" says "write `private(text)`";
    was { Vec::from_iter((0..500).map(|n| n.to_string().len())) };
    fn run() -> Vec<usize> {
        let (mut text, mut out) = (String::new(), Vec::new());
        #[stream]
        for n in 0..500 {
            #[farm(2, private(text))]
            let length = {
                text.clear();
                text += &n.to_string();
                text.len()
            };
            out.push(length);
        }
        out
    }
}

follows! { state_by_key: "farm_counts_by_key" says "write `hash(key), state(counts)`"; was { HashMap::from([(0, 250), (1, 250)]) };
    fn run() -> HashMap<u32, u32> {
        let mut counts = HashMap::new();
        #[stream]
        for n in 0..500 {
            #[farm(2, hash(n % 2), state(counts))]
            {
                *counts.entry(n % 2).or_insert(0) += 1;
            }
        }
        counts
    }
}

follows! { state_in_one_stage: "state_under_another_key" says "use `balances` in a sequential stage";
    was { HashMap::from([(1, -500), (2, 500)]) };
    fn run() -> HashMap<u32, i64> {
        let mut balances = HashMap::new();
        #[stream]
        for (from, to) in [(1, 2); 500] {
            #[kernel]
            {
                *balances.entry(from).or_default() -= 1;
                *balances.entry(to).or_default() += 1;
            }
        }
        balances
    }
}

follows! { a_buffer_changed_in_the_source: "buffer_carries_a_value" says "change it only before the first stage"; was { vec![6; 500] };
    fn run() -> Vec<usize> {
        let text = "a\\\nbc\n".repeat(500);
        let (mut input, mut line, mut out) = (text.as_bytes(), String::new(), Vec::new());
        #[stream(line)]
        loop {
            if !line.ends_with("\\\n") {
                line.clear();
            }
            if input.read_line(&mut line).unwrap() == 0 {
                break;
            }
            #[farm(2)]
            if line.ends_with("\\\n") {
                continue;
            }
            out.push(line.len());
        }
        out
    }
}

follows! { collected_first: "ahead_of_what_is_opaque" says "collect them into a `Vec` first"; was { (None, 3) };
    fn run() -> (Option<()>, usize) {
        let mut firsts = Vec::new();
        let mut check = |words: &mut dyn Iterator<Item = &str>| {
            let words = Vec::from_iter(words);
            #[stream]
            for word in words {
                #[farm(2)]
                let first = word.chars().next()?;
                firsts.push(first);
            }
            Some(())
        };
        (check(&mut "a b c  d".split(' ')), firsts.len())
    }
}

follows! { a_buffer: "buffer_is_not_declared" says "write `#[stream(line)]`"; was { vec![3; 500] };
    fn run() -> Vec<usize> {
        let text = "ab\n".repeat(500);
        let (mut input, mut line, mut out) = (text.as_bytes(), String::new(), Vec::new());
        #[stream(line)]
        while input.read_line(&mut line).unwrap() > 0 {
            #[farm(2)]
            let length = line.len();
            out.push(length);
            line.clear();
        }
        out
    }
}

follows! { a_channel_as_the_work_list: "work_list_behind_a_lock" says "in a channel that the header polls with `try_recv`";
    was { vec![1, 2, 4, 8, 16] };
    fn run() -> Vec<u32> {
        let ((todo, queue), mut visited) = (mpsc::channel(), Vec::new());
        todo.send(1).unwrap();
        #[stream]
        while let Ok(page) = queue.try_recv() {
            #[farm(2)]
            let links = if page < 9 { vec![2 * page] } else { vec![] };
            links.into_iter().for_each(|link| todo.send(link).unwrap());
            visited.push(page);
        }
        visited
    }
}

follows! { no_flatten: "inner_stage_breaks" says "drop `flatten`"; was { Vec::from_iter((0..50).map(|n| (0..n.min(7)).sum())) };
    fn run() -> Vec<u32> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..50 {
            let mut sum = 0;
            #[stream]
            for part in 0..n {
                #[farm(2)]
                if part == 7 {
                    break;
                }
                sum += part;
            }
            out.push(sum);
        }
        out
    }
}

follows! { a_stream_for_a_map: "map_breaks" says "make it a `#[stream]` with a `#[farm]`"; was { (0..3000).sum() };
    fn run() -> u32 {
        let mut sum = 0;
        #[stream]
        for n in 0..5000 {
            #[farm(2)]
            #[reduce(sum: +)]
            if n == 3000 { break } else { sum += n }
        }
        sum
    }
}

follows! { no_reduction: "reduction_is_read" says "keep all its uses in one sequential stage";
    was { Vec::from_iter((1..=500).map(|n| n * (n + 1))) };
    fn run() -> Vec<u32> {
        let (mut total, mut out) = (0, Vec::new());
        #[stream]
        for n in 1..=500 {
            #[farm(2)]
            let double = 2 * n;
            total += double;
            out.push(total);
        }
        out
    }
}
