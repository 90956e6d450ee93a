//! Farms and maps that write to outer variables.

use crate::support::{Gate, panic_message, watched};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

fn work(n: u64) -> u64 {
    (0..20 + n % 7 * 40).fold(n, |x, i| std::hint::black_box(x ^ i).wrapping_mul(31)) % 1000
}

#[derive(Debug, Default)]
struct Image {
    pixels: BTreeMap<(u64, u64), Colour>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Colour(#[allow(dead_code, reason = "it is shown")] [u8; 2]);

impl Image {
    fn put_pixel(&mut self, x: u64, y: u64, colour: Colour) {
        self.pixels.insert((x % 9, y % 9), colour);
    }

    fn note(&mut self, text: &str) {
        self.notes.push(text.to_owned());
    }
}

/// Takes this many bytes, and keeps each call's apart.
#[derive(Debug)]
struct Limited(Vec<String>, usize);

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 = self.1.checked_sub(bytes.len()).ok_or_else(|| io::Error::other(format!("full at {bytes:?}")))?;
        self.0.push(String::from_utf8_lossy(bytes).into_owned());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

same_when_erased! { every_form_is_made_in_order (0)(1)(4):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let (mut all, mut counts, mut cells) = (Vec::new(), BTreeMap::<u64, u32>::new(), vec![vec![0; 5]; 5]);
        let (mut best, mut best_at, mut hash, mut total, mut last) = (0, 0, 7u64, 0.0, None);
        let (mut image, mut log) = (Image::default(), String::new());
        #[stream]
        for n in 0..500 {
            #[farm(workers)]
            {
                let y = work(n);
                all.push((n, work(y)));
                *counts.entry(y % 7).or_default() += 1;
                if y > best { best = y; best_at = n; }
                for part in 0..n % 4 {
                    hash = hash.wrapping_mul(3).wrapping_add(work(y + part));
                    total += 1.0 / (y + part + 1) as f64;
                    match part {
                        0 => image.put_pixel(n, y, Colour([y as u8, n as u8])),
                        _ => cells[n as usize % 5][part as usize] = y,
                    }
                }
                if n % 5 == 0 { continue }
                last = Some(y.to_string());
                writeln!(log, "{n:>4} {}", y * 2).unwrap();
            }
        }
        (all, counts, cells, (best, best_at, hash, total, last), image, log)
    }
}

same_when_erased! { a_map_writes_to_any_index_in_order (0, 60)(3, 60)(3, 0):
    fn run(workers: usize, side: usize) -> impl std::fmt::Debug {
        let (mut grid, mut order, mut sum) = (vec![0; 101], Vec::new(), 0.0);
        #[map(workers)]
        for y in 0..side {
            for x in 0..side {
                grid[(y * side + x) % 101] = work((x * 31 + y) as u64);
                sum += 0.1 * x as f64;
            }
            order.push(y);
        }
        #[map(workers)]
        for word in "no slice has these words in place".split(' ').cycle().take(side * 9) {
            order.push(work(word.len() as u64) as usize);
        }
        (grid, order, sum)
    }
}

same_when_erased! { operands_may_borrow_temporaries_and_locals (0)(3):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let (mut text, mut bytes, mut image, mut words) = (String::new(), Vec::new(), Image::default(), Vec::new());
        let names = ["one two", "three", "four five six"];
        #[stream]
        for n in 0..200 {
            #[farm(workers)]
            {
                text.push_str(&work(n).to_string());
                bytes.extend_from_slice(format!("{n},").as_bytes());
                words.push(names[n as usize % 3]);
                let mut line = work(n).to_string();
                image.note(&line);
                line.push('!');
                for part in line.split('1') {
                    image.note(part);
                }
                bytes.extend(line.bytes().rev());
            }
        }
        #[map(workers)]
        for n in 0..100 {
            let line = work(n).to_string();
            text.push_str(line.trim_matches('1'));
        }
        (text, bytes, image, words)
    }
}

same_when_erased! { an_item_that_waits_keeps_what_its_worker_has (0)(2)(5):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let (mut out, mut scratch, mut seen) = (Vec::new(), String::new(), BTreeMap::<u64, u64>::new());
        #[stream]
        for n in 0..300 {
            #[farm(workers, hash(n % 11), state(seen), private(scratch))]
            {
                let count = seen.entry(n % 11).or_default();
                *count += work(n);
                scratch.clear();
                write!(scratch, "{count} ").unwrap();
                out.extend_from_slice(scratch.as_bytes());
            }
        }
        (String::from_utf8(out), seen)
    }
}

same_when_erased! { what_is_lazy_stays_so (0)(3):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let calls = AtomicUsize::new(0);
        let counted = |n: u64| (calls.fetch_add(1, SeqCst), n.to_string()).1;
        let (mut first, mut longest, mut seen, mut fresh) = (BTreeMap::new(), String::new(), BTreeSet::new(), Vec::new());
        #[stream]
        for n in 0..300 {
            #[farm(workers)]
            {
                let y = work(n);
                first.entry(y % 9).or_insert_with(|| counted(n));
                if seen.insert(y % 20) && counted(n).len() > 1 { fresh.push(n) }
                let name = "x".repeat(y as usize % 40);
                if name.len() > longest.len() { longest = name.clone() }
            }
        }
        (first, longest, fresh, calls.into_inner())
    }
}

same_when_erased! { writes_stop_at_the_earliest_exit (0, 0)(3, 0)(3, 1)(3, 2)(3, 3)(3, 4):
    fn run(workers: usize, way: u64) -> impl std::fmt::Debug {
        let mut out = Vec::new();
        let ended = (|| {
            #[stream]
            for n in 0..400 {
                #[farm(workers)]
                {
                    out.push(work(n));
                    if way == 1 && n >= 100 { break }
                    if way == 2 && n >= 150 { return Err(n) }
                    for part in 0..3 { out.push(part + n) }
                }
                if way == 3 && n == 77 { break }
            }
            Ok::<_, u64>(())
        })();
        let mut cells = Vec::new();
        let mut fill = || {
            #[map(workers)]
            for n in 0..400 {
                cells.push(work(n));
                if way == 4 && n % 100 == 99 { return Some(n) }
            }
            None
        };
        (ended, out, fill(), cells)
    }
}

same_when_erased! { a_write_that_fails_is_the_exit (0, 900, 0)(3, 900, 0)(3, 901, 0)(3, 0, 0)(3, 99999, 0)(3, 40, 3)(3, 900, 3):
    fn run(workers: usize, room: usize, bad: u64) -> impl std::fmt::Debug {
        let (mut out, mut in_map, mut lines) = (Limited(Vec::new(), room), Limited(Vec::new(), room), 0);
        let mut stream = || -> io::Result<()> {
            #[stream]
            for n in 1..400 {
                #[farm(workers)]
                {
                    for part in 0..3 {
                        writeln!(out, "{n}.{part}: {}", work(n))?;
                        lines += 1;
                    }
                    if n == bad { return Err(io::Error::other("bad")) }
                    out.write_all(&[b'.'; 2])?;
                }
            }
            Ok(())
        };
        let ended = stream();
        let mut map = || -> io::Result<()> {
            #[map(workers)]
            for n in 1..400 {
                writeln!(in_map, "{n}: {:>12}", work(n))?;
                if n == bad { return Err(io::Error::other("bad")) }
            }
            Ok(())
        };
        (ended, out, lines, map(), in_map)
    }
}

same_when_erased! { writes_keep_their_order_in_any_shape_of_loop (0)(3):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let (mut first, mut inner, mut branched, mut last, mut sum) = (Vec::new(), Vec::new(), Vec::new(), Vec::new(), 0);
        #[stream]
        for n in 0..120 {
            #[farm(workers, unordered)]
            let y = { first.push(work(n)); work(n + 1) };
            #[farm(workers, hash(y))]
            let z = y + 1;
            #[stream(flatten)]
            for part in 0..z % 4 {
                if part != 1 {
                    #[farm(workers)]
                    branched.push(work(z + part));
                }
                #[farm(workers, unordered)]
                #[reduce(sum: +)]
                {
                    (0..part).for_each(|at| inner.push(work(at + n)));
                    sum += part;
                }
            }
        }
        #[stream]
        for n in 0..200 {
            #[farm(workers, unordered)]
            last.push(work(n));
        }
        (first, inner, branched, last, sum)
    }
}

#[derive(Debug, Default)]
struct Model {
    gain: u64,
    rows: Vec<Box<dyn std::fmt::Debug + Send + Sync>>,
    image: Image,
    calls: AtomicUsize,
}

impl Model {
    fn count(&self, n: u64) {
        self.calls.fetch_add(n as usize, SeqCst);
    }

    fn meet(&self, gate: &Gate) {
        gate.pass();
        gate.wait_for(3);
    }

    #[repara::pipeline]
    fn read_side_by_side(&mut self, gate: &Gate) {
        #[stream]
        for _ in 0..3 {
            #[farm(3, unordered)]
            self.meet(gate);
        }
    }
}

same_when_erased! { fields_and_borrowed_variables_are_served (0, &mut Model::default(), &mut Vec::new(), &mut 0)(3, &mut Model::default(), &mut vec![1], &mut 0):
    fn run(workers: usize, model: &mut Model, out: &mut Vec<u64>, total: &mut u64) -> String {
        fn add(out: &mut Vec<u64>, value: u64) { out.push(value) }
        let mut seen = Vec::new();
        let mut on_result = |value: u64| seen.push(value);
        #[stream]
        for n in 0..100 {
            #[farm(workers)]
            {
                model.rows.push(if n % 2 == 0 { Box::new(work(n) + model.gain) } else { Box::new("odd") });
                model.image.put_pixel(n, work(n), Colour([1, 2]));
                add(out, work(n));
                out.push(n.to_string().parse().unwrap());
                *total += work(n);
                on_result(work(n));
            }
        }
        #[map(workers)]
        for n in 0..100 {
            model.count(work(n));
        }
        format!("{model:?} {out:?} {total} {seen:?}")
    }
}

#[test]
fn a_method_that_only_reads_stays_in_the_farm() {
    watched(|| Model::default().read_side_by_side(&Gate::default()));
}

same_when_erased! { a_reduction_takes_the_forms_of_a_write (0)(3):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let (mut best, mut sum, mut low) = (0, u64::MAX - 5, u64::MAX);
        #[map(workers)]
        #[reduce(best: max, sum: +)]
        for n in 0..500 {
            let y = work(n);
            if y > best { best = y; }
            sum = sum.wrapping_add(y << 60);
        }
        #[stream]
        for n in 9..500 {
            #[farm(workers)]
            #[reduce(low: min)]
            if n < low { low = n }
        }
        (best, sum, low)
    }
}

same_when_erased! { a_writer_that_is_not_send_is_written_on_the_caller (0)(3):
    fn run(workers: usize) -> impl std::fmt::Debug {
        let mut out = (std::rc::Rc::new(()), Vec::new());
        let mut kept = Vec::<std::rc::Rc<u64>>::new();
        #[stream(on = caller)]
        for n in 0..200 {
            #[farm(workers)]
            for part in 0..n % 3 {
                out.1.push(work(n + part));
                let value = work(n);
                if kept.len() < 50 { kept.push(std::rc::Rc::new(value)) }
            }
        }
        (out, kept)
    }
}

same_when_erased! { a_farm_that_awaits_writes_too (0)(8):
    fn run(workers: usize) -> impl std::fmt::Debug {
        async fn fetch(n: u64) -> String {
            for _ in 0..n % 4 { tokio::task::yield_now().await }
            work(n).to_string()
        }
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let (mut pages, mut text, mut sum) = (Vec::new(), String::new(), 0);
            #[stream]
            for n in 0..100 {
                #[farm(workers)]
                {
                    pages.push(fetch(n).await);
                    let page = fetch(n + 1).await;
                    text.push_str(&page);
                    fetch(n).await;
                }
                #[farm]
                for part in 0..3 { sum += work(n + part) }
            }
            (pages, text, sum)
        })
    }
}

#[test]
fn later_items_compute_while_the_oldest_has_yet_to_write() {
    #[repara::pipeline]
    fn run() -> [Vec<u64>; 2] {
        let (mut in_farm, mut in_map, gates) = (Vec::new(), Vec::new(), [Gate::default(), Gate::default()]);
        let step = |gate: &Gate, n: u64, part: u64| {
            if n == 0 {
                gate.wait_for(3)
            } else {
                gate.pass()
            }
            n * 10 + part
        };
        #[stream]
        for n in 0..2 {
            #[farm(2)]
            for part in 0..3 {
                in_farm.push(step(&gates[0], n, part));
            }
        }
        #[map(2)]
        for n in 0..2 {
            for part in 0..3 {
                in_map.push(step(&gates[1], n, part));
            }
        }
        [in_farm, in_map]
    }
    assert_eq!(watched(run), [[0, 1, 2, 10, 11, 12]; 2]);
}

#[test]
fn an_endless_item_holds_a_bounded_amount_and_the_oldest_writes_at_once() {
    static ALIVE: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    struct Token;
    impl Token {
        fn new() -> Self {
            MOST.fetch_max(ALIVE.fetch_add(1, SeqCst), SeqCst);
            Self
        }
    }
    struct Sink(u32);
    impl Sink {
        fn take(&mut self, _: Token) -> Result<(), u32> {
            ALIVE.fetch_sub(1, SeqCst);
            self.0 += 1;
            if self.0 == 100_000 { Err(self.0) } else { Ok(()) }
        }
    }
    impl Drop for Token {
        fn drop(&mut self) {}
    }

    #[repara::pipeline]
    fn in_farm(sink: &mut Sink) -> Result<(), u32> {
        #[stream]
        for _ in 0..3 {
            #[farm(3)]
            loop {
                sink.take(Token::new())?;
            }
        }
        Ok(())
    }

    #[repara::pipeline]
    fn in_map(sink: &mut Sink) -> Result<(), u32> {
        #[map(3)]
        for _ in 0..3 {
            loop {
                sink.take(Token::new())?;
            }
        }
        Ok(())
    }
    for run in [in_farm, in_map] {
        ALIVE.store(0, SeqCst);
        assert_eq!(watched(move || run(&mut Sink(0))), Err(100_000));
        assert!(MOST.load(SeqCst) < 15_000, "{MOST:?}");
    }
}

#[test]
fn a_panic_in_a_write_ends_the_loop_after_the_earlier_writes() {
    #[repara::pipeline]
    fn run(cells: &mut [u64], is_map: bool) {
        if is_map {
            #[map(3)]
            for n in 0..1000 {
                cells[n] = work(n as u64) + 1;
            }
        }
        #[stream]
        for n in 0..1000 {
            #[farm(3)]
            for at in [n, 0] {
                cells[at] = n as u64 + work(0) + 1;
            }
        }
    }
    for is_map in [false, true] {
        let (message, cells) = watched(move || {
            let mut cells = [0; 300];
            (panic_message(|| run(&mut cells, is_map)), cells)
        });
        assert!(message.ends_with("the len is 300 but the index is 300"), "{message}");
        assert!(cells.iter().all(|&cell| cell > 0) && (is_map || cells[0] == cells[299]));
    }
}

same_when_erased! { a_long_map_of_small_writes_may_change_between_threads_and_the_caller (3) (40_000):
    fn run(rows: usize) -> (Vec<usize>, Vec<usize>) {
        let (mut cells, mut streamed) = (vec![1; 61], vec![1; 61]);
        #[map]
        for row in 0..rows {
            for column in 0..9 {
                let at = row * column % 61;
                cells[at] = cells[at] * 31 % 1009 + row;
            }
        }
        #[map]
        for row in (0..rows).filter(|row| row % 3 > 0) {
            let at = row * row % 61;
            streamed[at] = streamed[at] * 31 % 1009 + row;
        }
        (cells, streamed)
    }
}
