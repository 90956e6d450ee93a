//! `output NAME annotated|erased` runs one program. A test's own loops leave their text to the caller, so these can't be tests.

#![allow(clippy::explicit_write, reason = "text that doesn't go through `print!` is part of what is tested")]

use std::io::{self, BufRead, Write};
use std::process::{self, exit};
use std::sync::{Barrier, mpsc};

macro_rules! programs {
    ($(fn $name:ident() $body:block)*) => {
        fn main() {
            // The usual one names the thread.
            std::panic::set_hook(Box::new(|panic| _ = writeln!(io::stderr(), "the hook sees {:?}", panic.payload_as_str())));
            let arguments = Vec::from_iter(std::env::args().skip(1));
            match (arguments[0].as_str(), arguments[1].as_str()) {
                $((stringify!($name), "annotated") => {
                    #[repara::pipeline]
                    fn run() $body
                    run();
                }
                (stringify!($name), _) => {
                    #[repara_macros::erase]
                    fn run() $body
                    run();
                })*
                (name, _) => panic!("there is no program `{name}`"),
            }
        }
    };
}

fn work(n: u64) -> u64 {
    (0..200 + n % 7 * 100).fold(n, |hash, _| std::hint::black_box(hash).wrapping_mul(0x100_0000_01b3) >> 3)
}

fn report(value: u64) {
    println!("reported {value}");
}

#[repara::pipeline]
fn row(n: u64) {
    #[stream]
    for column in 0..n % 40 {
        #[farm(2)]
        print!("{} ", work(column));
    }
}

programs! {
    fn a_chain_prints_until_its_consumer_stops() {
        let found = (0..5000)
            .inspect(|n| if n % 100 == 0 { println!("source {n}") })
            .map(#[farm(3)] |n| (n, print!("{n}: ")).0)
            .filter(|n| { print!("between "); n % 3 > 0 })
            .map(#[farm(2)] |n| { print!("again "); (n, work(n)) })
            .inspect(|&(_, value)| report(value))
            .find(|&(n, _)| n > 4000);
        println!("{found:?}");
    }

    fn a_chain_panics_only_where_its_consumer_comes() {
        let checked = |n| {
            assert!(n != 3000, "item {n}");
            work(n)
        };
        (0..5000).map(#[farm(2)] checked).take(3000).for_each(report);
        (0..5000).map(#[farm(2)] checked).for_each(report);
    }

    fn a_chain_exits_after_the_earlier_values() {
        for value in (0..5000).map(#[farm(3)] |n| if n == 4000 { exit(6) } else { work(n) }) {
            report(value);
        }
    }

    fn every_stage_prints_until_a_break() {
        #[stream]
        for n in (0..5000).inspect(|n| if n % 100 == 0 { println!("header {n}") }) {
            print!("{n}: ");
            if n % 3 == 0 {
                println!();
                continue;
            }
            #[farm(3, hash(n % 5))]
            let value = {
                [1, 2].iter().for_each(|part| print!("{part},"));
                if n % 7 == 0 {
                    continue;
                }
                work(n)
            };
            println!("{value}");
            #[farm]
            if n == 4001 {
                println!("last");
                break;
            }
            println!("done");
        }
        println!("after");
    }

    fn the_last_stage_prints_unseen() {
        #[stream]
        for n in 0..3000 {
            #[farm(2)]
            let value = (print!("{n} "), work(n)).1;
            report(value);
            writeln!(io::stdout(), "written").unwrap();
            println!("printed");
        }
    }

    fn inner_loops_print() {
        #[stream]
        for n in 0..400 {
            #[farm(2)]
            println!("outer {}", work(n));
            #[stream(flatten)]
            for row in 0..n % 4 {
                println!("row {row}");
                #[stream(flatten)]
                for column in (0..(n + row) % 5).inspect(|column| print!("<{column}>")) {
                    if column == 2 {
                        continue;
                    }
                    #[farm(2)]
                    if work(column) > 0 && n == 350 {
                        return;
                    }
                    println!("cell");
                }
            }
        }
    }

    fn a_loop_in_a_farm_prints() {
        #[stream]
        for n in 0..200 {
            #[farm(2)]
            {
                print!("row {n}: ");
                row(n);
                println!();
            }
        }
    }

    fn a_farm_prints_and_panics() {
        #[stream]
        for n in 0..3000 {
            #[farm(2)]
            {
                println!("{}", work(n));
                assert!(n != 2000);
            }
        }
    }

    fn the_caller_holds_the_lock() {
        let mut out = io::stdout().lock();
        #[stream]
        for n in 0..3000 {
            #[farm(2)]
            let value = (print!("{n} "), io::stdout().flush().unwrap(), work(n)).2;
            #[kernel(caller)]
            writeln!(out, "{value}").unwrap();
        }
        #[stream(with = repara::Options::new().separate("last"))]
        for n in 0..3000 {
            #[kernel(name = "last")]
            println!("{}", work(n));
        }
        #[map(2)]
        for n in 0..3000 {
            println!("{}", work(n) <= u64::MAX >> 3);
        }
        row(39);
    }

    fn a_farm_exits_from_a_closure() {
        #[stream]
        for n in 0..3000 {
            #[farm(2, hash(n % 7))]
            let value = Some(work(n)).filter(|_| n < 2000).unwrap_or_else(|| {
                print!("giving up");
                exit((n % 100 + 3) as i32)
            });
            report(value);
        }
    }

    fn an_earlier_break_wins_over_an_exit() {
        #[stream]
        for n in 0..3000 {
            let Some(n) = Some(n).filter(|&n| n != 101) else { process::exit(9) };
            #[farm(2)]
            let value = work(n);
            if n == 100 {
                break;
            }
            report(value);
        }
    }

    fn an_exit_does_not_wait_for_the_source() {
        let (never, forever) = mpsc::channel::<u64>();
        let items = (0..50).chain(std::iter::from_fn(|| (&never, forever.iter().next()).1));
        #[stream]
        for n in items {
            #[farm(2)]
            if work(n) > 0 && n == 49 {
                std::process::exit(4);
            }
            report(n);
        }
    }

    fn both_streams_keep_their_order_until_a_panic() {
        #[stream]
        for n in 0..3000 {
            eprint!("{n}: ");
            #[farm(2)]
            let value = (println!("out"), eprintln!("error"), work(n)).2;
            assert!(n != 2000, "at {value}");
        }
    }

    fn the_caller_holds_the_lock_of_standard_error() {
        let mut log = io::stderr().lock();
        #[stream(on = caller)]
        for n in 0..3000 {
            #[farm(2)]
            let value = (eprint!("{n} "), work(n)).1;
            writeln!(log, "{value}").unwrap();
        }
    }

    fn a_panic_past_an_exit_calls_no_hook() {
        let checked = |n: u64| (assert!(n <= 1000, "at {n}"), work(n)).1;
        #[stream]
        for n in 0..3000 {
            #[farm(2, hash(n % 7))]
            let value = checked(n);
            if n == 1000 {
                break;
            }
            report(value);
        }
        #[stream(on = caller)]
        for n in 0..3000 {
            let n = (checked(n), n).1;
            #[farm(2)]
            let value = work(n);
            if n == 1000 {
                break;
            }
            report(value);
        }
        let simple = || {
            #[stream]
            for n in 0..100_000 {
                #[farm]
                assert!(n <= 90_000);
                (n < 90_000).then_some(())?;
            }
            Some(())
        };
        let map = || {
            #[map(2)]
            for n in 0..3000 {
                (checked(n) > 0 && n < 1000 || n == 0).then_some(())?;
            }
            Some(())
        };
        println!("{:?} {:?}", simple(), map());
    }

    fn only_the_earliest_panic_calls_the_hook() {
        #[stream]
        for n in 0..3000 {
            #[farm(3)]
            let value = (assert!(n < 1000, "at {n}"), work(n)).1;
            report(value);
        }
    }

    fn prompts() {
        let mut lines = io::BufReader::new(io::stdin()).lines();
        #[stream(with = repara::Options::new().capacity(8))]
        loop {
            print!("> ");
            io::stdout().flush().unwrap();
            let Some(line) = lines.next() else { break };
            #[farm(2)]
            let length = (0..2000).map(work).count() / 2000 * line.unwrap().len();
            println!("{length}");
        }
    }

    fn text_shows_while_its_item_is_blocked() {
        let both = Barrier::new(if std::env::args().any(|it| it == "erased") { 1 } else { 2 });
        #[stream]
        for n in 0..2 {
            #[farm(2)]
            {
                print!("{}", ["", "> "][n]);
                both.wait();
                _ = n == 1 && io::stdin().read_line(&mut String::new()).is_ok();
            }
        }
    }

    fn a_called_function_prints_under_the_callers_lock() {
        let (_held, both) = (io::stdout().lock(), Barrier::new(2));
        #[stream]
        for n in 0..2 {
            #[farm(2, name = "reports")]
            report(n + u64::from(both.wait().is_leader()));
        }
    }

    fn a_called_function_prints_under_the_callers_lock_before_the_source_has_ended() {
        let (_held, both) = (io::stdout().lock(), Barrier::new(2));
        #[stream]
        for n in 0_u64.. {
            #[farm(2, name = "reports")]
            if n < 2 {
                report(n + u64::from(both.wait().is_leader()));
            }
            std::hint::black_box(n);
        }
    }

    fn prints_for_ever() {
        #[stream]
        for n in 0.. {
            #[farm(2)]
            println!("{}", work(n));
        }
    }
}
