//! An iteration's variables live, borrow and end as they do in the plain loop.

use std::collections::HashMap;
use std::sync::Mutex;

/// Writes its name down when it is dropped.
struct Noisy<'a>(&'a Mutex<Vec<&'static str>>, &'static str);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap().push(self.1);
    }
}

same_when_erased! { an_item_borrows_from_itself_and_from_its_buffer ():
    fn run() -> Vec<String> {
        let (mut line, mut out) = (String::new(), Vec::new());
        #[stream(line)]
        for n in 0..300 {
            line.clear();
            line += &format!("  {n},{}  ", n * n);
            let upper = format!("N{line}");
            let (trimmed, tail) = (line.trim(), &upper[1..]);
            #[kernel]
            let fields: Vec<&str> = trimmed.split(',').collect();
            #[farm(3, hash(fields[0]))]
            let longest = fields.iter().max_by_key(|field| field.len()).unwrap();
            out.push(format!("{longest}{tail}"));
        }
        out
    }
}

same_when_erased! { stages_move_parts_and_assign_again ():
    fn run() -> Vec<(String, usize, String)> {
        let mut out = Vec::new();
        #[stream]
        for n in 0..100 {
            let (job, mut spare) = ((n.to_string(), vec![0; n]), n.to_string());
            #[farm(2)]
            let length = job.1.into_boxed_slice().len() + spare.into_bytes().len();
            spare = "again".to_owned();
            out.push((job.0, length, spare));
        }
        out
    }
}

same_when_erased! { variables_are_dropped_at_the_plain_loops_points (false) (true):
    fn run(skips: bool) -> Vec<Vec<&'static str>> {
        let logs: Vec<_> = (0..50).map(|_| Mutex::new(Vec::new())).collect();
        #[stream]
        for log in &logs {
            let (first, _second) = (Noisy(log, "first"), Noisy(log, "second"));
            let early = Noisy(log, "early");
            log.lock().unwrap().push(first.1);
            #[farm(2)]
            let _third = (drop(early), Noisy(log, "third"));
            if skips {
                continue;
            }
            log.lock().unwrap().push("last statement");
        }
        logs.into_iter().map(|log| log.into_inner().unwrap()).collect()
    }
}

same_when_erased! { a_scratch_folder_outlives_the_stage_that_reads_it ():
    fn run() -> std::io::Result<Vec<String>> {
        let mut out = Vec::new();
        #[stream(ahead(..))]
        for n in 0..20 {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("item");
            std::fs::write(&path, n.to_string())?;
            #[farm(2)]
            let text = std::fs::read_to_string(&path)?;
            out.push(text);
        }
        Ok(out)
    }
}

same_when_erased! { names_mean_what_the_compiler_takes_them_for ():
    fn run() -> Vec<(u32, u32, u32)> {
        const LIMIT: u32 = 30;
        macro_rules! bind {
            ($name:ident = $value:expr) => {
                let $name = $value;
            };
        }
        let (mut next, mut out) = (0, Vec::new());
        #[stream(ahead(..))]
        while next < LIMIT {
            const LIMIT: u32 = 2;
            next += LIMIT;
            let n = next;
            macro_rules! earlier {
                () => {
                    n
                };
            }
            #[cfg(test)]
            let n = n + 100;
            #[cfg(not(test))]
            let n = n + 200;
            bind!(double = n * 2);
            #[farm(2)]
            let before = earlier!();
            out.push((before, n, double));
        }
        out
    }
}

same_when_erased! { inner_items_share_an_outer_item_that_is_not_clone ():
    fn run() -> Vec<(usize, Vec<&'static str>)> {
        let logs: Vec<_> = (0..40).map(|_| Mutex::new(Vec::new())).collect();
        let mut lengths = vec![0; logs.len()];
        #[stream]
        for (at, log) in logs.iter().enumerate() {
            let (outer, text) = (Noisy(log, "outer"), "a word or two ".repeat(at % 4));
            #[stream(flatten)]
            for word in text.split_whitespace() {
                #[farm(3)]
                let length = word.len() + outer.1.len();
                lengths[at] += length;
                outer.0.lock().unwrap().push("inner");
            }
        }
        lengths.into_iter().zip(logs.into_iter().map(|log| log.into_inner().unwrap())).collect()
    }
}

same_when_erased! { outer_variables_are_shared_or_lent_as_their_use_asks ():
    fn run() -> (HashMap<u8, Vec<usize>>, usize) {
        let (mut names, mut groups) = (HashMap::new(), HashMap::<u8, Vec<usize>>::new());
        names.extend((0..10).map(|n| (n, "x".repeat(n))));
        let (out, jobs, offset) = (groups.entry(0).or_default(), Mutex::new(Vec::from_iter(0..300)), Mutex::new(3));
        let mut count = 0;
        #[stream]
        while let Some(job) = jobs.lock().unwrap().pop() {
            let guard = offset.lock().unwrap();
            let key = (job + *guard) % 10;
            drop(guard);
            count += 1;
            #[kernel]
            let name = names.get(&key).unwrap();
            #[farm(2)]
            let length = name.len();
            out.push(length);
        }
        (groups, count)
    }
}

#[test]
fn a_large_plain_struct_stays_at_its_address_and_a_small_value_comes_back_after_a_panic() {
    #[repara::pipeline]
    fn run(kept: &mut ([usize; 2], u32, Vec<u32>)) {
        #[stream]
        for n in 0..10 {
            #[farm(2)]
            assert!(n < 5, "five");
            kept.0[0] = kept.0.as_ptr().addr();
            kept.1 += n;
            kept.2.push(n);
        }
    }
    crate::support::watched(|| {
        let mut kept = Default::default();
        assert_eq!(crate::support::panic_message(|| run(&mut kept)), "five");
        assert_eq!((kept.0[0], kept.1, &kept.2), (kept.0.as_ptr().addr(), 10, &vec![0, 1, 2, 3, 4]));
    });
}

same_when_erased! { a_move_closure_copies_the_field_that_it_names ():
    fn run() -> (u64, (u64, String)) {
        let (mut cursor, mut sum) = ((0, "kept".to_owned()), 0);
        #[stream]
        for n in 0..500 {
            #[farm(2)]
            let value = n * n;
            cursor.0 += 1;
            let places = std::iter::repeat_with(move || {
                cursor.0 += 10;
                cursor.0
            });
            sum += places.take(3).sum::<u64>() + value + cursor.1.len() as u64;
        }
        (sum, cursor)
    }
}
