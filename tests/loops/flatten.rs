use crate::support::{Gate, panic_message, watched};
use repara::Options;
use std::rc::Rc;
use std::sync::Arc;

same_when_erased! { the_source_flattens_what_is_not_send ("a b\n\nc d e", false) ("a b\n\nc d e", true) ("", false):
    fn run(text: &str, sequential: bool) -> Vec<String> {
        let mut out = Vec::new();
        #[stream(with = Options::new().sequential(sequential))]
        for (number, line) in text.lines().enumerate() {
            let (mut position, lengths) = (0, Rc::<str>::from(line).len());
            #[stream(flatten)]
            for word in Rc::<str>::from(&line[..lengths]).split_whitespace().map(str::to_owned) {
                position += 1;
                #[farm(3)]
                let word = word.to_uppercase();
                out.push(format!("{number}.{position} {word}"));
            }
        }
        out
    }
}

same_when_erased! { every_jump_keeps_its_meaning (0, false) (1, false) (2, false) (3, false) (4, false) (5, false) (1, true) (4, true):
    fn run(how: u32, sequential: bool) -> Result<Vec<(u32, u32)>, String> {
        let mut out = Vec::new();
        #[stream(with = Options::new().sequential(sequential).capacity(2))]
        'outer: for group in 0..30 {
            #[farm(3, unordered)]
            let size = if how == 5 && group == 21 { break } else { group % 9 };
            #[stream(flatten)]
            'inner: for n in 0.. {
                match (group, n) {
                    _ if n == size => break,
                    (4, 2) => continue 'outer,
                    (5, 1) => continue,
                    (20, 1) if how == 1 => break 'outer,
                    (20, 1) if how == 2 => Err(format!("before the cut, after {group}"))?,
                    _ => {}
                }
                #[farm(2)]
                match (group, n) {
                    (6, 0) => continue,
                    (7, 3) => continue 'inner,
                    (17, 4) if how == 3 => break 'outer,
                    (17.., 4) if how == 4 => return Err(format!("past the cut, at {group}")),
                    _ => {}
                }
                out.push((group, n));
            }
        }
        Ok(out)
    }
}

same_when_erased! { loops_nest_three_deep_with_any_header (false) (true):
    fn run(sequential: bool) -> Vec<String> {
        let (mut out, mut outer) = (Vec::new(), 0..5);
        #[stream(with = Options::new().sequential(sequential))]
        while let Some(a) = outer.next() {
            #[kernel]
            let mut middle = 0..a;
            let name = Arc::new(format!("<{a}>"));
            #[stream(flatten)]
            while let Some(b) = middle.next() && b < 3 {
                #[farm(2, ordered(b % 2))]
                let mut c = 0;
                #[stream(flatten)]
                loop {
                    c += 1;
                    if c > b { break }
                    #[stream(flatten)]
                    for d in ['x', 'y'] {
                        #[kernel]
                        out.push(format!("{name}{b}{c}{d}"));
                    }
                }
            }
        }
        out
    }
}

same_when_erased! { the_calling_thread_may_flatten_or_come_after (99) (7):
    fn run(stop: u32) -> (Rc<Vec<u32>>, Vec<u32>) {
        let (mut first, mut second) = (Rc::new(Vec::new()), Vec::new());
        #[stream]
        for a in 0..6 {
            #[stream(flatten)]
            for b in 0..a {
                #[kernel(caller)]
                Rc::make_mut(&mut first).push(a * 10 + b);
                if a + b == stop { return (Rc::default(), vec![a, b]) }
            }
        }
        #[stream]
        'all: for a in 0..6 {
            #[kernel(caller)]
            #[stream(flatten)]
            for &b in first.iter().take(a) {
                #[kernel]
                second.push(b);
                if b == 31 { break 'all }
            }
        }
        (first, second)
    }
}

same_when_erased! { buffers_reach_later_stages (["a\nb\n", "", "c"]):
    fn run(files: [&str; 3]) -> std::io::Result<Vec<String>> {
        use std::io::BufRead;
        let (mut out, mut title, mut line) = (Vec::new(), String::new(), String::new());
        #[stream(title)]
        for (number, file) in files.into_iter().enumerate() {
            title.clear();
            title += &number.to_string();
            let mut reader = file.as_bytes();
            #[stream(flatten, line)]
            while { line.clear(); reader.read_line(&mut line)? > 0 } {
                #[kernel]
                line.insert_str(0, &title);
                out.push(line.clone());
            }
        }
        Ok(out)
    }
}

same_when_erased! { an_inner_loop_without_stages_is_a_plain_one (5):
    fn run(n: u32) -> u32 {
        let mut sum = 0;
        #[stream]
        for a in 0..n {
            #[kernel]
            #[stream(flatten)]
            for b in 0..a {
                if b == 2 { break }
                sum += b;
            }
        }
        sum
    }
}

#[test]
fn an_endless_inner_loop_is_held_back_and_ends_with_the_sink() {
    const CAPACITY: usize = 4;

    #[repara::pipeline]
    fn made_when_left() -> usize {
        let made = Gate::default();
        #[stream(with = Options::new().capacity(CAPACITY))]
        'all: for _ in 0.. {
            #[kernel]
            #[stream(flatten)]
            for n in 0u64.. {
                made.pass();
                #[kernel]
                if n == 0 {
                    made.wait_for(CAPACITY + 1);
                    break 'all;
                }
            }
        }
        made.passes()
    }
    assert!((CAPACITY + 1..=CAPACITY + 2).contains(&watched(made_when_left)));
}

#[test]
fn an_inner_loop_that_only_skips_still_notices_the_exit() {
    #[repara::pipeline]
    fn run() -> u64 {
        #[stream]
        for start in [7u64] {
            #[stream(flatten)]
            for n in start.. {
                if n > start {
                    continue;
                }
                #[kernel]
                return n;
            }
        }
        0
    }
    assert_eq!(watched(run), 7);
}

#[test]
fn an_inner_exit_wins_over_a_later_outer_one_that_happened_first() {
    #[repara::pipeline]
    fn run() {
        let later_left = Arc::new(Gate::default());
        let opens = later_left.clone();
        #[stream(with = Options::new().capacity(5).on_stop(move || opens.pass()))]
        for a in 0..2 {
            #[kernel]
            assert!(a == 0, "outer");
            #[stream(flatten)]
            for b in 0..5 {
                #[kernel]
                later_left.wait_for(1);
                assert!(b < 4, "inner");
            }
        }
    }
    assert_eq!(watched(|| panic_message(run)), "inner");
}

same_when_erased! { an_exit_from_an_inner_loop_stops_the_later_outer_items_of_its_stage (3) (40) (171) (30_000):
    fn run(last: u64) -> (u64, u64, u64) {
        let (mut outer, mut middle, mut sum) = (0, 0, 0);
        #[stream]
        'all: for n in 0..40_000 {
            #[kernel]
            {
                outer += 1;
            }
            #[stream(flatten)]
            for m in n..n + 3 {
                middle += 1;
                #[stream(flatten)]
                for k in m..m + 2 {
                    if k > last {
                        break 'all;
                    }
                    #[kernel]
                    {
                        sum += k;
                    }
                }
            }
        }
        (outer, middle, sum)
    }
}
