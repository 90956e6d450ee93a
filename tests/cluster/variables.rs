//! What is sent, and what stays at home.

use crate::hosts::{self, error_of};
use repara::Options;
use serde::{Deserialize, Serialize, Serializer};
use std::collections::HashSet;
use std::io::BufRead;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// It can't be serialized.
#[derive(Clone, Debug)]
struct Homebody(u64);

fn scale(n: u64) -> u64 {
    n * 10
}

const OFFSETS: [u64; 2] = [1, 2];

same_on_a_cluster! { outer_variables_of_every_shape (&[5, 6, 7], "label", &mut 4):
    fn run(options: &Options, table: &[u64], label: &str, step: &mut u64) -> Vec<(String, Homebody)> {
        struct Settings {
            limits: (u64, Vec<u64>),
            _other: Homebody,
        }
        let settings = Settings { limits: (3, vec![9]), _other: Homebody(0) };
        let (width, mut results) = (table.iter().filter(|&&scale| scale > 0).count() + 3, Vec::new());
        #[stream(with = options)]
        for n in 0..50u64 {
            let passing = Homebody(n);
            #[farm(target(cluster))]
            let text = {
                const INNER: [u64; 1] = [8];
                let sum = table[n as usize % table.len()] + settings.limits.0 + settings.limits.1[0] + *step;
                assert!(label.starts_with('l') && !table.is_empty());
                format!("{label}{:>width$}", scale(sum) + OFFSETS[n as usize % 2] + INNER[0])
            };
            results.push((text, passing));
        }
        results
    }
}

same_on_a_cluster! { private_values_are_made_where_they_are_used ("12") ("x"):
    fn run(options: &Options, seed: &str) -> Result<Vec<String>, Box<dyn std::error::Error>> {
        let (mut maker, mut scratch, mut results) = (Homebody(seed.parse()?), vec![1u64], Vec::new());
        #[stream(with = options)]
        for n in 0..50 {
            #[farm(3, private(scratch, maker = Homebody(seed.parse()?)), target(cluster))]
            let text = {
                scratch.truncate(1);
                scratch.push(n + *std::hint::black_box(&mut maker.0));
                format!("{scratch:?}")
            };
            results.push(text);
        }
        Ok(results)
    }
}

same_on_a_cluster! { buffers_cross_or_pass_by ("one\ntwo\n\nfour\n".repeat(50)):
    fn run(options: &Options, text: String) -> std::io::Result<Vec<String>> {
        let (mut reader, mut line, mut passing, mut results) = (text.as_bytes(), String::new(), Homebody(0), Vec::new());
        #[stream(line, passing, with = options)]
        while { line.clear(); reader.read_line(&mut line)? > 0 } {
            passing.0 = line.len() as u64;
            #[farm(2, hash(passing.0), target(cluster))]
            if line.len() == 1 { continue } else { line.make_ascii_uppercase() }
            results.push(format!("{line}{passing:?}"));
        }
        Ok(results)
    }
}

same_on_a_cluster! { a_value_that_cannot_be_sent_loses_to_an_earlier_exit (b"\xff"):
    fn run(options: &Options, unsendable: &[u8]) -> Vec<usize> {
        let mut lengths = Vec::new();
        #[stream(with = options)]
        for name in [b"a", &b"stop"[..], unsendable] {
            let path = std::path::PathBuf::from(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name));
            #[farm(2, target(cluster))]
            let length = path.as_os_str().len();
            if length == 4 {
                break;
            }
            lengths.push(length);
        }
        lengths
    }
}

same_on_a_cluster! { deep_and_unsteady_outer_variables_and_local_constants (4000):
    fn run(options: &Options, depth: u64) -> u64 {
        #[derive(Serialize, Deserialize)]
        struct List(u64, Option<Box<List>>);
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(into = "HashSet<u64>", from = "HashSet<u64>")]
        struct Unsteady(Vec<u64>);
        impl From<Unsteady> for HashSet<u64> {
            fn from(values: Unsteady) -> Self {
                values.0.into_iter().collect()
            }
        }
        impl From<HashSet<u64>> for Unsteady {
            fn from(values: HashSet<u64>) -> Self {
                Self(values.into_iter().collect())
            }
        }
        let list = (0..depth).fold(List(0, None), |rest, n| List(n, Some(Box::new(rest))));
        let (unsteady, mut sum) = (Unsteady((0..50).collect()), 0);
        #[stream(with = options)]
        for n in 0..4 {
            const STEPS: [u64; 2] = [1, 2];
            #[farm(2, target(cluster))]
            let term = list.1.as_ref().unwrap().0 + unsteady.clone().0.len() as u64 + STEPS[n % 2];
            sum += term;
        }
        sum
    }
}

same_on_a_cluster! { fields_whose_names_run_together_are_kept_apart (2):
    fn run(options: &Options, n: u64) -> u64 {
        struct Limits {
            low: (u64,),
            low_0: u64,
        }
        let (limits, mut sum) = (Limits { low: (1,), low_0: 100 }, 0);
        #[stream(with = options)]
        for _ in 0..n {
            #[farm(target(cluster))]
            let both = limits.low.0 + limits.low_0;
            sum += both;
        }
        sum
    }
}

struct Scaler {
    factor: u64,
    results: Vec<u64>,
}

impl Scaler {
    #[repara::pipeline]
    fn scale(&mut self, options: Options, offset: u64) {
        #[stream(with = options)]
        for n in 0..3 {
            #[farm(2, round_robin, target(cluster))]
            let scaled = n * self.factor + offset;
            self.results.push(scaled);
        }
    }
}

#[test]
fn a_worker_uses_the_first_processs_values_and_not_its_own() {
    let hosts = hosts::start(2, |options| Scaler { factor: 7, results: Vec::new() }.scale(options, 7));
    let mut scaler = Scaler { factor: 10, results: Vec::new() };
    scaler.scale(hosts::of(&hosts), 1);
    scaler.scale(hosts::of(&hosts), 2);
    assert_eq!(scaler.results, [1, 11, 21, 2, 12, 22]);
}

#[test]
fn an_outer_variable_is_sent_once_however_many_items_and_workers_there_are() {
    static WRITTEN: AtomicU64 = AtomicU64::new(0);
    #[derive(Deserialize)]
    struct Counted(u64);
    impl Serialize for Counted {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            WRITTEN.fetch_add(1, SeqCst);
            self.0.serialize(serializer)
        }
    }
    #[repara::pipeline]
    fn sum(options: Options, counted: &Counted) -> u64 {
        let mut sum = 0;
        #[stream(with = options)]
        for _ in 0..1000 {
            #[farm(8, target(cluster))]
            let n = std::convert::identity(counted).0;
            sum += n;
        }
        sum
    }
    let hosts = hosts::start(2, |options| sum(options, &Counted(0)));
    assert_eq!(sum(hosts::of(&hosts), &Counted(2)), 2000);
    // Twice more, to see that it hasn't changed.
    assert_eq!(WRITTEN.load(SeqCst), 3);
}

#[test]
fn an_outer_variable_that_changes_behind_a_reference_is_an_error() {
    #[derive(Default, Serialize, Deserialize)]
    struct Counter(AtomicU64);
    impl Counter {
        fn add(&self, step: u64) -> u64 {
            self.0.fetch_add(step, SeqCst)
        }
    }
    #[repara::pipeline]
    fn count(options: Options, [there, here]: [u64; 2]) {
        let counter = Counter::default();
        #[stream(with = options)]
        for _ in 0..10 {
            #[farm(target(cluster))]
            counter.add(there);
            counter.add(here);
        }
    }
    let hosts = hosts::start(1, |options| count(options, [0, 0]));
    count(hosts::of(&hosts), [0, 0]);
    for steps in [[1, 0], [0, 1]] {
        let error = error_of(|| count(hosts::of(&hosts), steps));
        assert!(error.contains("`counter` changed during the loop"), "{error}");
    }
}
