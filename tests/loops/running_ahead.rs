//! Loops with an exit that need no `ahead`, since nothing can see what ran ahead.

use std::collections::HashMap;
use std::io::{self, BufRead};

same_when_erased! { a_local_does_not_outlive_a_return (100)(5000):
    fn run(last: u32) -> Result<(u32, usize), u32> {
        let (mut tried, mut counts) = (0, HashMap::new());
        #[stream]
        for n in 0..1000 {
            tried += 1;
            #[farm(2, hash(n % 3), state(counts))]
            let count = *counts.entry(n % 3).and_modify(|count| *count += 1).or_insert(1);
            if n == last {
                return Err(count);
            }
        }
        Ok((tried, counts.len()))
    }
}

struct Reader<'a> {
    input: &'a [u8],
    width: usize,
    rows: Vec<usize>,
}

impl Reader<'_> {
    fn widths(&self) -> std::ops::Range<usize> {
        0..self.width
    }
}

same_when_erased! { what_the_source_reads_may_be_further_on_after_an_error (&mut Reader { input: b"1\n2\nx\n4\n", width: 9, rows: Vec::new() }, &mut &b"5\n"[..]):
    fn run(reader: &mut Reader, other: &mut impl BufRead) -> (bool, Vec<usize>) {
        let mut read = || {
            let mut line = String::new();
            #[stream]
            for line in other.lines() {
                #[farm(2)]
                let number = line?.parse().map_err(io::Error::other)?;
                reader.rows.push(number);
            }
            #[stream(line)]
            loop {
                line.clear();
                if reader.input.read_line(&mut line)? == 0 {
                    return io::Result::Ok(());
                }
                #[farm(2)]
                let number: usize = line.trim().parse().map_err(io::Error::other)?;
                reader.rows.push(number * reader.width);
            }
        };
        (read().is_err(), reader.rows.clone())
    }
}

same_when_erased! { a_header_that_only_reads_or_takes_all_at_once (&mut Reader { input: b"", width: 90, rows: vec![7; 90] }, &mut vec![3; 90]):
    fn run(reader: &mut Reader, values: &mut Vec<usize>) -> (usize, usize, Vec<usize>) {
        let mut sum = 0;
        #[stream]
        for (width, row) in reader.widths().zip(reader.rows.iter().map(|row| row + 1)) {
            #[farm(2)]
            if width == 50 {
                break;
            }
            sum += row;
        }
        #[stream]
        for (at, value) in values.iter_mut().enumerate() {
            #[farm(2)]
            let next = *value * at.pow(2);
            if at == 50 {
                break;
            }
            *value = next;
        }
        #[stream]
        for (row, value) in std::mem::take(&mut reader.rows).into_iter().map(|row| row * 2).zip(values.drain(40..)) {
            #[farm(2)]
            if value > 7000 {
                break;
            }
            sum += row;
        }
        (sum, reader.rows.len(), values.clone())
    }
}

same_when_erased! { a_variable_that_the_jump_passes_over_or_that_is_only_read (true)(false):
    fn run(is_parallel: bool) -> Vec<usize> {
        let (mut out, mut settings) = (Vec::new(), Reader { input: b"", width: 2, rows: Vec::new() });
        settings.width += 1;
        'files: for file in 0..4 {
            let (mut line, mut items) = (0, 0..100);
            if !is_parallel {
                out.extend(items);
                continue;
            }
            #[stream]
            for n in &mut items {
                line += settings.widths().count();
                let here = line;
                #[farm(2)]
                if n == 60 * file {
                    continue 'files;
                }
                out.push(here);
            }
            out.push(line);
        }
        out
    }
}

same_when_erased! { with_the_word_all_else_is_exact ():
    fn run() -> (Vec<u32>, bool) {
        let (mut items, mut tried, mut out) = (0..10_000, 0, Vec::new());
        #[stream(ahead(items, tried))]
        while let Some(n) = items.next() {
            tried += 1;
            #[farm(2)]
            if n == 100 {
                break;
            }
            out.push(n);
        }
        (out, tried > 100 && items.start == tried)
    }
}

same_when_erased! { an_exit_ends_a_search_that_would_find_nothing_more ():
    fn run() -> Vec<u64> {
        let mut found = Vec::new();
        #[stream]
        for n in (1u64..).filter(|&n| std::hint::black_box(n) < 4) {
            #[farm(2)]
            let square = n * n;
            found.push(square);
            if found.len() == 3 {
                break;
            }
        }
        found
    }
}

same_when_erased! { a_closure_that_only_reads_plain_data_may_choose_the_items ():
    fn run() -> Vec<u32> {
        let (wanted, mut found) = (Vec::from_iter((0..900).step_by(3)), Vec::new());
        let is_wanted = |n: u32| wanted.contains(&n);
        #[stream]
        for n in 0..1000 {
            if !is_wanted(n) {
                continue;
            }
            #[farm(2)]
            let square = n * n;
            found.push(square);
            if found.len() == 50 {
                break;
            }
        }
        found
    }
}

same_when_erased! { a_work_list_is_polled_again_behind_any_adaptor ():
    #[allow(clippy::while_let_on_iterator, reason = "a `for` takes another way")]
    fn run() -> Vec<u32> {
        let ((todo, queue), mut visited) = (std::sync::mpsc::channel(), Vec::new());
        todo.send(0u32).unwrap();
        let mut pending = queue.try_iter().peekable();
        #[stream]
        while let Some(n) = pending.next() {
            #[farm(2)]
            let next = Some(n + 1).filter(|&next| next < 300);
            visited.push(n);
            next.into_iter().for_each(|next| todo.send(next).unwrap());
        }
        visited
    }
}
