//! A reader's `lines()`, which are read in blocks.

use crate::support::{Gate, watched};
use std::io::{self, BufRead, BufReader, Read, Write};

/// Lines of many lengths and endings, some of which aren't UTF-8 if the text `is_damaged`. The last has no ending.
fn text(is_damaged: bool) -> Vec<u8> {
    let line = |n: usize| {
        let word = if is_damaged && n % 997 == 500 { &b"\xff"[..] } else { "né".as_bytes() };
        let length = if n % 1500 == 7 { 9000 } else { n % 11 };
        [word.repeat(length), [&b"\n"[..], b"\r\n", b"\r\r\n"][n % 3].to_vec()].concat()
    };
    (0..6000).flat_map(line).chain(*b"last\r").collect()
}

/// Fails now and then, and goes on afterwards.
struct Flaky<'a>(&'a [u8], u32);

impl Read for Flaky<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.1 += 1;
        match self.1 % 23 {
            5 => Err(io::ErrorKind::Interrupted.into()),
            17 => Err(io::ErrorKind::TimedOut.into()),
            _ => self.0.read(out),
        }
    }
}

same_when_erased! { the_items_and_errors_are_those_of_lines (1) (7) (1024) (1 << 20):
    fn run(buffer: usize) -> Vec<Result<String, io::ErrorKind>> {
        let (text, mut out) = (text(true), Vec::new());
        #[stream]
        for line in BufReader::with_capacity(buffer, Flaky(&text, 0)).lines() {
            #[farm(2)]
            let line = line.map_err(|error| error.kind());
            out.push(line);
        }
        out
    }
}

same_when_erased! { only_the_lines_that_the_header_takes_are_consumed (0, 0) (3, 0) (0, 1) (5, 2500) (5990, 99) (7000, 1):
    fn run(skipped: usize, taken: usize) -> (Vec<(usize, usize)>, usize) {
        let (text, mut out) = (text(false), Vec::new());
        let mut reader = BufReader::new(&text[..]);
        #[stream]
        for (number, line) in (&mut reader).lines().enumerate().skip(skipped).take(taken) {
            let line = line.unwrap();
            #[farm(2)]
            let length = line.len();
            out.push((number, length));
        }
        (out, reader.bytes().count())
    }
}

same_when_erased! { an_error_that_the_source_returns_comes_after_the_lines_before_it (true) (false):
    fn run(is_damaged: bool) -> (Result<(), io::ErrorKind>, usize) {
        let (text, mut words) = (text(is_damaged), 0);
        let mut count = || -> io::Result<()> {
            #[stream]
            for line in text.lines() {
                let line = line?;
                #[stream(flatten)]
                for word in line.split('é') {
                    #[farm(2, hash(word))]
                    let length = word.len();
                    words += 1 + length;
                }
            }
            Ok(())
        };
        (count().map_err(|error| error.kind()), words)
    }
}

same_when_erased! { the_words_of_a_text_keep_their_order (0) (40_000):
    fn run(lines: usize) -> u64 {
        let text = String::from_iter((0..lines).map(|n| format!("{}\n", format!("w{} ", n % 89).repeat(n % 7))));
        let (mut counts, mut sum) = (std::collections::HashMap::new(), 0_u64);
        #[stream]
        for line in text.lines() {
            #[stream(flatten)]
            for word in line.split_whitespace() {
                #[farm(3, hash(word), state(counts))]
                let count = *counts.entry(word).and_modify(|count| *count += 1).or_insert(0);
                sum = sum.wrapping_mul(31).wrapping_add(count);
            }
        }
        sum
    }
}

#[test]
fn a_quiet_pipe_hides_no_exit() {
    #[repara::pipeline]
    fn total(input: BufReader<io::PipeReader>) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        let mut sum = 0;
        #[stream]
        for line in input.lines() {
            #[farm(2)]
            let value: u64 = line?.parse()?;
            sum += value;
        }
        Ok(sum)
    }
    // The second fills the reader's buffer exactly.
    for lines in [3, 4095] {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(("7\n".repeat(lines) + "x\n").as_bytes()).unwrap();
        assert!(watched(|| total(BufReader::new(reader))).is_err());
    }
}

#[test]
fn a_quiet_reader_of_any_type_holds_back_no_answer() {
    #[repara::pipeline]
    fn serve(input: impl BufRead, answers: &Gate) {
        #[stream(on = caller)]
        for line in input.lines() {
            #[farm(2)]
            line.unwrap();
            answers.pass();
        }
    }
    watched(|| {
        let ((reader, mut writer), answers) = (io::pipe().unwrap(), Gate::default());
        std::thread::scope(|scope| {
            scope.spawn(|| serve(BufReader::new(reader), &answers));
            for burst in 1..=3 {
                writer.write_all("7\n".repeat(200).as_bytes()).unwrap();
                answers.wait_for(200 * burst);
            }
            drop(writer);
        });
    });
}
