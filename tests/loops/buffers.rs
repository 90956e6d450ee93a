use crate::support::is_shuffled;
use crate::support::watched;
use repara::Options;
use std::io::{self, BufRead};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

same_when_erased! { a_buffer_survives_continue_shadowing_and_a_move_on_exit ("")("stop"):
    fn run(stop: &str) -> io::Result<Result<Vec<String>, String>> {
        let text: String = (0..500).map(|n| if n == 400 { "stop\n".to_owned() } else { format!(" {n} \n") }).collect();
        let (mut reader, mut line, mut out) = (text.as_bytes(), String::new(), Vec::new());
        #[stream(line)]
        while { line.clear(); reader.read_line(&mut line)? > 0 } {
            #[farm(2, route(|workers| line.len() % workers))]
            if line.contains('7') {
                continue;
            }
            if line.trim() == stop {
                return Ok(Err(line));
            }
            let line = line.trim().to_owned();
            #[kernel]
            out.push(line);
        }
        Ok(Ok(out))
    }
}

same_when_erased! { both_the_source_and_a_farm_may_skip_an_item_whose_buffer_is_carried ():
    fn run() -> Vec<String> {
        let (mut text, mut out) = (String::new(), Vec::new());
        #[stream(text)]
        for n in 0..200 {
            text = text.chars().skip(text.len() / 2).chain(n.to_string().chars()).collect();
            text.push('.');
            if n % 5 == 0 {
                continue;
            }
            #[farm(2)]
            if text.contains('7') {
                continue;
            }
            out.push(text.clone());
        }
        out
    }
}

same_when_erased! { a_buffer_serves_every_run_of_its_loop ():
    fn run() -> Vec<[u8; 4]> {
        let (mut block, mut out) = ([9u8; 4], Vec::new());
        for round in 0..3 {
            #[stream(block)]
            for n in 0..20 {
                block.fill(n);
                #[farm(2)]
                {
                    block[1] = block[0] + round;
                }
                out.push(block);
            }
        }
        out
    }
}

struct Counted<'a>(&'a AtomicUsize, u32);

impl Clone for Counted<'_> {
    fn clone(&self) -> Self {
        self.0.fetch_add(1, Relaxed);
        Self(self.0, self.1)
    }

    fn clone_from(&mut self, source: &Self) {
        self.1 = source.1;
    }
}

#[test]
fn buffers_are_reused_also_after_a_continue() {
    #[repara::pipeline]
    fn clones() -> (usize, u32) {
        let clones = AtomicUsize::new(0);
        let (mut buffer, mut sum) = (Counted(&clones, 0), 0);
        #[stream(buffer, with = Options::new().capacity(4))]
        for n in 0..5000 {
            buffer.1 = n;
            #[farm(2)]
            if n % 2 == 0 {
                continue;
            }
            sum += buffer.1;
        }
        (clones.load(Relaxed), sum)
    }
    let (clones, sum) = watched(clones);
    assert_eq!(sum, 2500 * 2500);
    // The template, the source's one, and the farm's bound. Batches of any size leave more slots, but not one for each item.
    assert!(clones <= if is_shuffled() { 200 } else { 2 + (2 * 5 + 1) }, "{clones} clones");
}

same_when_erased! { a_large_array_fits_a_test_threads_stack ():
    fn run() -> u64 {
        let (mut block, mut sum) = ([0u8; 64 * 1024], 0);
        #[stream(block)]
        for n in 0..20 {
            block.fill(n);
            #[farm(2, hash(block[7]))]
            let total: u64 = block.iter().map(|&byte| u64::from(byte)).sum();
            sum += total;
        }
        sum
    }
}

same_when_erased! { a_buffer_that_is_cleared_last_begins_with_its_value_once ():
    fn run() -> io::Result<Vec<String>> {
        let (mut line, mut out) = ("left over ".to_owned(), Vec::new());
        for text in ["a\n#b\nc\n".repeat(300), "d\n".repeat(300)] {
            let mut reader = text.as_bytes();
            #[stream(line)]
            loop {
                if reader.read_line(&mut line)? == 0 {
                    break;
                }
                if line.starts_with('#') {
                    line.clear();
                    continue;
                }
                #[farm(2)]
                let upper = line.to_uppercase();
                out.push(upper);
                line.clear();
            }
        }
        Ok(out)
    }
}

same_when_erased! { an_inner_loops_buffer_may_be_cleared_in_a_later_stage ():
    fn run() -> Vec<usize> {
        let (mut word, mut out) = (String::new(), Vec::new());
        #[stream]
        for n in 0..100 {
            #[stream(flatten, word)]
            for part in 0..n % 5 {
                word += &part.to_string();
                #[farm(2)]
                let length = word.len();
                out.push(length);
                word.clear();
            }
        }
        out
    }
}

same_when_erased! { the_usual_ways_to_refill_compile ():
    fn run() -> Result<Vec<usize>, csv::Error> {
        let text = "a,bb\n".repeat(200);
        let (mut rows, mut bytes) = (csv::Reader::from_reader(text.as_bytes()), text.as_bytes());
        let (mut record, mut block, mut exact) = (csv::StringRecord::new(), [0; 3], Vec::new());
        let (mut squares, mut name, mut out) = (vec![0; 4], String::new(), Vec::new());
        #[stream(record, block, exact, squares, name)]
        while rows.read_record(&mut record)? {
            let most = block.len();
            let count = io::Read::read(&mut bytes, &mut block[..most])?;
            exact.resize(count % 2 + 1, 0);
            io::Read::read_exact(&mut bytes, &mut exact)?;
            for (at, square) in squares.iter_mut().enumerate() {
                *square = at * count;
            }
            name = record[1].to_owned();
            #[farm(2)]
            let sum = usize::from(block[..count][0] + exact[0]) + squares.iter().sum::<usize>() + name.len() + record.len();
            out.push(sum);
        }
        Ok(out)
    }
}

same_when_erased! { a_buffer_carries_whatever_the_source_leaves_in_it ():
    fn run() -> Vec<String> {
        fn read_next(order: &mut [usize; 4], n: usize) {
            order.swap(n % 4, n % 3);
        }
        let (mut order, mut recent, mut out) = ([0, 1, 2, 3], vec![0; 4], Vec::new());
        for round in 0..3 {
            #[stream(order, recent)]
            for n in 0..500 {
                read_next(&mut order, n + round);
                recent[n % 4] += n;
                #[farm(2)]
                let text = format!("{order:?} {recent:?}");
                out.push(text);
            }
        }
        out
    }
}

#[test]
fn a_later_change_of_a_length_that_is_carried_is_a_panic() {
    #[repara::pipeline]
    fn run() {
        let mut block = vec![0; 4];
        #[stream(block)]
        for n in 0..500 {
            block.fill(n);
            #[farm(2)]
            block.push(n);
        }
    }
    let message = watched(|| crate::support::panic_message(run));
    assert!(message.contains("changed the length of a buffer"), "{message}");
}
