//! Jumps, errors and panics come back from a host, and the earliest wins.

use crate::hosts;
use crate::support::panic_message;
use anyhow::Context;
use repara::Options;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, ErrorKind};

/// It can't be serialized.
#[derive(Debug)]
struct Sums(#[allow(dead_code, reason = "it is printed")] Vec<u64>);

#[derive(Debug, Serialize, Deserialize)]
enum Refusal {
    TooLarge(u64),
}

same_on_a_cluster! { a_serializable_error_comes_back_whole (5000) (40):
    fn run(options: &Options, limit: u64) -> Result<Sums, Refusal> {
        let mut sums = Vec::new();
        #[stream(with = options)]
        for n in 0..1000 {
            #[farm(4, target(cluster))]
            let sum = if n > limit { Err(Refusal::TooLarge(n))? } else { n + 1 };
            sums.push(sum);
        }
        Ok(Sums(sums))
    }
}

same_on_a_cluster! { jumps_reach_their_loops (3) (4) (5) (6):
    fn run(options: &Options, how: u64) -> Option<(Vec<u64>, String)> {
        let (mut seen, mut found) = (Vec::new(), String::new());
        'rounds: for round in 1..3u64 {
            let mut n = 0;
            found = #[stream(with = options)]
            loop {
                n += round;
                let n = n;
                #[farm(3, target(cluster))]
                match how {
                    _ if n < 100 => {}
                    3 => break format!("at {n}"),
                    4 => continue 'rounds,
                    5 => break 'rounds,
                    _ => None?,
                }
                seen.push(n);
            };
        }
        Some((seen, found))
    }
}

#[test]
fn dynamic_errors_keep_their_messages_and_sources() {
    #[repara::pipeline]
    fn with_anyhow(options: Options) -> anyhow::Result<Sums> {
        #[stream(with = options)]
        for text in ["1", "one", "two"].map(String::from) {
            #[farm(target(cluster))]
            text.parse::<u64>().with_context(|| format!("in {text:?}"))?;
        }
        Ok(Sums(Vec::new()))
    }
    let hosts = hosts::start(2, with_anyhow);
    assert_eq!(
        format!("{:#}", with_anyhow(hosts::of(&hosts)).unwrap_err()),
        "in \"one\": invalid digit found in string"
    );
}

same_on_a_cluster! { a_success_that_borrows_stays_at_home (&["1", "22"]) (&["1", ""]):
    fn run<'a>(options: &Options, words: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut long = Vec::new();
        #[stream(with = options)]
        for &word in words {
            let length = word.len();
            #[farm(target(cluster))]
            let rest = length.checked_sub(1)?;
            long.extend((rest > 0).then_some(word));
        }
        Some(long)
    }
}

same_on_a_cluster! { a_boxed_error (7):
    fn run(options: &Options, bad: u64) -> Result<(), Box<dyn Error>> {
        #[stream(with = options)]
        for n in 0.. {
            #[farm(target(cluster))]
            if n >= bad {
                Err(format!("{n} is bad"))?;
            }
        }
        Ok(())
    }
}

#[test]
fn an_io_error_keeps_its_kind_and_code() {
    fn errors() -> [io::Error; 3] {
        [io::Error::from_raw_os_error(2), io::Error::new(ErrorKind::InvalidData, "no"), ErrorKind::TimedOut.into()]
    }
    #[repara::pipeline]
    fn fail(options: Options, nth: usize) -> io::Result<u64> {
        #[stream(with = options)]
        loop {
            #[farm(target(cluster))]
            errors().into_iter().nth(nth).map_or(Ok(()), Err)?;
        }
    }
    let hosts = hosts::start(1, |options| fail(options, 0));
    let look = |error: io::Error| (error.kind(), error.raw_os_error(), error.to_string());
    for (nth, error) in errors().into_iter().enumerate() {
        assert_eq!(look(fail(hosts::of(&hosts), nth).unwrap_err()), look(error));
    }
}

#[test]
fn a_panic_arrives_after_the_earlier_items_and_state_is_merged_back() {
    #[repara::pipeline]
    fn count(options: Options, counts: &mut BTreeMap<u64, u64>, seen: &mut Vec<u64>) {
        #[stream(with = options)]
        for n in 0..u64::MAX {
            #[farm(4, hash(n % 10), state(counts), target(cluster))]
            {
                assert!(n < 100, "item {n}");
                *counts.entry(n % 10).or_default() += 1;
            }
            seen.push(n);
        }
    }
    let hosts = hosts::start(2, |options| count(options, &mut BTreeMap::new(), &mut Vec::new()));
    let (mut counts, mut seen) = (BTreeMap::new(), Vec::new());
    // The second round shows that the workers live on.
    for round in 1..=2 {
        seen.clear();
        assert_eq!(panic_message(|| count(hosts::of(&hosts), &mut counts, &mut seen)), "item 100");
        assert_eq!((&seen, &counts), (&(0..100).collect(), &(0..10).map(|key| (key, 10 * round)).collect()));
    }
}
