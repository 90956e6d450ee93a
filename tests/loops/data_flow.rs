use std::cell::RefCell;
use std::sync::{Mutex, mpsc};
use std::thread;

#[derive(Debug)]
#[allow(dead_code, reason = "compared through `Debug`")]
struct Row {
    id: u32,
    text: String,
}

same_when_erased! { patterns_shorthand_and_closures ():
    fn run() -> Vec<Row> {
        let (text, mut rows) = ("outer", Vec::new());
        #[stream]
        for (id, [first, .., last]) in (0..60).zip(std::iter::repeat([1, 2, 3])) {
            #[kernel]
            let (whole @ 1.., None) = (id % 7, u8::try_from(id * 10).err()) else { continue };
            let Row { text, .. } = Row { id, text: format!("{text}{whole}") };
            #[farm(2)]
            let id = [first, last].map(|first| first + id).into_iter().sum();
            let build = || Row { id, text };
            rows.push(build());
        }
        rows
    }
}

same_when_erased! { names_in_inner_scopes_do_not_travel ():
    fn run() -> Vec<u32> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..30u32 {
            let local = std::rc::Rc::new(n);
            let r#type = *local;
            drop(local);
            #[farm(2)]
            let value = match Some(n) {
                local if matches!(local, Some(local) if local > 20) => 0,
                Some(local) => (0..local).map(|local| local + 1).sum::<u32>(),
                None => stringify!(local).len() as u32,
            };
            if let Some(local) = value.checked_sub(1) {
                for local in 0..local % 3 {
                    out.push(local + format!("{type}").len() as u32);
                }
            }
        }
        out
    }
}

same_when_erased! { deferred_and_mutable_bindings ():
    fn run() -> Vec<(u32, Vec<u32>)> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..40u32 {
            let parity: u32;
            let mut list = Vec::new();
            #[kernel]
            list.push(n);
            #[farm(2)]
            if n % 2 == 0 {
                parity = 0;
                list.push(1);
            } else {
                parity = list[0];
            }
            out.push((parity, list));
        }
        out
    }
}

macro_rules! declare {
    ($name:ident = $value:expr) => {
        let $name = $value;
    };
}

macro_rules! pairs {
    ($($key:ident => $value:expr),*) => { vec![$((stringify!($key), $value)),*] };
}

same_when_erased! { items_and_macros_in_the_body ():
    fn run() -> Vec<Vec<(&'static str, u32)>> {
        let (made, mut out) = (1000, Vec::new());
        #[stream]
        for n in 0..20 {
            const STEP: u32 = 3;
            let base = scale(n) + made;
            macro_rules! plus_base {
                ($value:expr) => { $value + base };
            }
            #[kernel(out(made))]
            declare!(made = n + STEP);
            #[farm(2)]
            let listed = pairs!(one => plus_base!(made), two => scale(n));
            fn scale(n: u32) -> u32 {
                n * STEP
            }
            out.push(listed);
        }
        out
    }
}

struct Logged<'a>(&'a Mutex<Vec<(u32, &'static str)>>, u32, &'static str);

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap().push((self.1, self.2));
    }
}

same_when_erased! { unmentioned_guards_live_to_the_end_in_order ():
    fn run() -> Vec<(u32, &'static str)> {
        let log = Mutex::new(Vec::new());
        #[stream(ahead(log))]
        for n in 0..30 {
            let _guard = Logged(&log, n, "first");
            let _guard = Logged(&log, n, "second");
            #[farm(3)]
            let _held = Logged(&log, n, "third");
            log.lock().unwrap().push((n, "sink"));
        }
        let mut log = log.into_inner().unwrap();
        log.sort_by_key(|entry| entry.0);
        log
    }
}

same_when_erased! { state_lends_what_is_not_sync (&mut RefCell::new(0)):
    fn run(total: &mut RefCell<u32>) -> (Vec<u32>, u32) {
        let (offsets, receiver) = mpsc::channel();
        (0..50).for_each(|n| offsets.send(n).unwrap());
        let out = RefCell::new(Vec::new());
        #[stream]
        for n in 0..50 {
            #[kernel(state(receiver))]
            let n = n + receiver.recv().unwrap();
            #[kernel(state(out, total))]
            out.borrow_mut().push(n);
            total.replace_with(|total| *total + n);
        }
        (out.into_inner(), total.take())
    }
}

same_when_erased! { items_borrow_mutably_from_outside ():
    fn run() -> Vec<u32> {
        let mut pixels: Vec<u32> = (0..1000).collect();
        #[stream]
        for (row, line) in pixels.chunks_mut(String::from("temporary").as_str().len()).enumerate() {
            #[farm(3, unordered)]
            line.iter_mut().for_each(|pixel| *pixel *= row as u32);
        }
        pixels
    }
}

same_when_erased! { private_values_have_the_variables_own_type ("4")("four"):
    fn run(level: &str) -> Result<Vec<String>, std::num::ParseIntError> {
        let (mut scratch, mut calls, mut out) = (Vec::new(), 0u32, Vec::new());
        let mut factor = RefCell::new(level.parse::<u32>()?);
        #[stream]
        for n in 0..50 {
            #[farm(3, private(scratch, calls, factor = RefCell::new(level.parse()?)))]
            let text = {
                scratch.clear();
                scratch.extend(0..n % 5);
                calls = 0;
                for _ in &scratch {
                    calls += *factor.get_mut();
                }
                assert_eq!(calls % 4, 0);
                format!("{scratch:?} {}", calls + 1)
            };
            out.push(text);
        }
        Ok(out)
    }
}

#[derive(Default, Debug)]
struct Counter<T> {
    input: Vec<T>,
    offset: u32,
    counts: std::collections::BTreeMap<u32, u32>,
    errors: u32,
    log: Vec<u32>,
}

impl<T: Into<u32> + Send> Counter<T> {
    #[repara::pipeline]
    fn count(&mut self) {
        #[stream(ahead(self))]
        while let Some(item) = self.input.pop() {
            #[kernel]
            let key = item.into() + self.offset;
            #[farm(3, hash(key), state(self.counts))]
            #[reduce(self.errors: +)]
            let count = {
                self.errors += key % 2;
                *self.counts.entry(key).or_default() += self.offset;
                pairs!(count => self.counts[&key])[0].1
            };
            self.log.push(count);
        }
    }
}

#[test]
fn a_method_splits_the_fields_of_self_among_its_stages() {
    let mut counter = Counter::<u8> { input: vec![1, 2, 1, 1, 2, 3], offset: 10, ..Counter::default() };
    let counter = crate::support::watched(move || {
        counter.count();
        counter
    });
    assert_eq!(counter.counts, [(11, 30), (12, 20), (13, 10)].into());
    assert_eq!((counter.errors, counter.log), (4, vec![10, 10, 10, 20, 20, 30]));
}

same_when_erased! { an_unused_reference_into_the_item_stays_behind ():
    fn run() -> Vec<u32> {
        let mut out = Vec::new();
        #[stream]
        for line in ["a=1", "b=2"].map(String::from) {
            let (_key, value) = line.split_once('=').unwrap();
            let value: u32 = value.parse().unwrap();
            #[kernel]
            out.push(value);
        }
        out
    }
}

#[test]
fn an_expression_from_macro_rules_stays_one_operand() {
    macro_rules! make {
        ($sum:expr, $either:expr, $negative:expr) => {
            #[repara::pipeline]
            fn run() -> Vec<String> {
                let mut out = vec![($sum * 10).to_string()];
                #[stream]
                for n in 1..3 {
                    #[farm(2)]
                    if !$either {
                        continue;
                    }
                    out.push(format!("{} {}", n * $sum, $negative.abs()));
                }
                out
            }
        };
    }
    make!(1 + 2, thread::panicking() || std::hint::black_box(true), -4i32);
    assert_eq!(crate::support::watched(run), ["30", "3 4", "6 4"]);
}
