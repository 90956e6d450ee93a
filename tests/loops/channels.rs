//! Sources that wait on a channel, or poll one.

use crate::support::{Gate, watched};
use std::sync::{Arc, Mutex, mpsc};

/// The sender lives on. The item that fails waits until the source has nothing more to take.
macro_rules! fails_while_the_header_waits {
    ($($test:ident($channel:path, $receiver:ident $(= $holder:expr)?) { $($header:tt)* } $n:ident { $($first:tt)* })*) => {$(
        #[test]
        fn $test() {
            #[repara::pipeline]
            fn run(read: &Gate) -> Result<u32, u32> {
                let ((sender, $receiver), mut sum) = ($channel(), 0);
                (0..50u32).for_each(|n| sender.send(n).unwrap());
                $(let $receiver = $holder;)?
                #[stream(ahead(read), with = repara::Options::new().capacity(64))]
                $($header)* {
                    $($first)*
                    read.pass();
                    #[farm(2)]
                    if $n == 40 {
                        read.wait_for(50);
                        return Err($n);
                    }
                    sum += $n;
                }
                Ok(sum)
            }
            assert_eq!(watched(|| run(&Gate::default())), Err(40));
        }
    )*};
}

fails_while_the_header_waits! {
    by_value(mpsc::channel, jobs) { for n in jobs } n {}
    by_reference(mpsc::channel, jobs) { for n in &jobs } n {}
    under_adaptors(mpsc::channel, jobs) { for (_, n) in jobs.iter().map(|n| n).enumerate() } n {}
    into_iter(mpsc::channel, jobs) { for n in jobs.into_iter().take(100) } n {}
    zipped(mpsc::channel, jobs = &jobs) { for (_, n) in (0..).zip(jobs) } n {}
    from_fn(mpsc::channel, jobs) { for n in std::iter::from_fn(|| jobs.recv().ok()) } n {}
    while_let(mpsc::channel, jobs) { while let Ok(n) = jobs.recv() } n {}
    in_the_source(mpsc::channel, jobs) { loop } n { let Ok(n) = jobs.recv() else { break }; }
    behind_a_lock(mpsc::channel, jobs = Arc::new(Mutex::new(jobs))) { while let Ok(n) = jobs.lock().unwrap().recv() } n {}
    crossbeam_by_value(crossbeam_channel::unbounded, jobs) { for n in jobs.clone() } n {}
    crossbeam_shared(crossbeam_channel::unbounded, jobs = Arc::new(jobs)) { for n in jobs.iter() } n {}
    crossbeam_while_let(crossbeam_channel::unbounded, jobs) { while let Ok(n) = jobs.recv() } n {}
}

macro_rules! crawls {
    ($($test:ident($channel:path, $queue:ident) { $($header:tt)* } $page:ident { $($first:tt)* })*) => {$(
        same_when_erased! { $test ():
            fn run() -> Vec<u32> {
                let ((todo, $queue), mut visited) = ($channel(), Vec::new());
                todo.send(1u32).unwrap();
                #[stream]
                $($header)* {
                    $($first)*
                    #[farm(2)]
                    let links = if $page < 512 { vec![2 * $page, 2 * $page + 1] } else { vec![] };
                    visited.push($page);
                    links.into_iter().for_each(|link| todo.send(link).unwrap());
                }
                visited
            }
        }
    )*};
}

crawls! {
    a_crawl_polls(mpsc::channel, queue) { while let Ok(page) = queue.try_recv() } page {}
    a_crawl_iterates(crossbeam_channel::unbounded, queue) { for page in queue.try_iter().filter(|page| page % 7 > 0) } page {}
    a_crawl_takes_the_next(mpsc::channel, queue) { while let Some(page) = queue.try_iter().next() } page {}
    a_crawl_waits_a_while(mpsc::channel, queue) { while let Ok(page) = queue.recv_timeout(std::time::Duration::ZERO) } page {}
    a_crawl_polls_in_its_source(mpsc::channel, queue) { loop } page { let page = match queue.try_recv() { Ok(page) => page, Err(_) => break }; }
}

same_when_erased! { a_later_stage_may_send_the_signal_to_stop ():
    fn run() -> Vec<u32> {
        let ((stop, stopped), mut next, mut out) = (mpsc::channel(), 0, Vec::new());
        #[stream]
        while stopped.try_recv().is_err() {
            next += 1;
            let n = next;
            #[farm(2)]
            let square = n * n;
            out.push(square);
            if n == 100 {
                stop.send(()).unwrap();
            }
        }
        out
    }
}

/// It has a `recv`, but is no channel.
struct Countdown(u32);

impl Countdown {
    fn recv(&mut self) -> Option<u32> {
        self.0 = self.0.checked_sub(1)?;
        Some(self.0)
    }

    fn iter(&mut self) -> impl Iterator<Item = u32> {
        std::iter::from_fn(|| self.recv())
    }
}

same_when_erased! { what_only_looks_like_a_channel_is_left_alone ():
    fn run() -> Vec<u32> {
        let (mut first, mut second, mut out) = (Countdown(50), Countdown(9), Vec::new());
        #[stream]
        while let Some(n) = first.recv() {
            #[kernel]
            out.push(n);
        }
        #[stream]
        for n in second.iter() {
            #[kernel]
            out.push(n);
        }
        out
    }
}

/// The source's first item takes long, and it would then block for ever.
#[test]
fn a_slow_source_is_not_read_ahead() {
    #[repara::pipeline]
    fn run(workers: usize, items: impl Iterator<Item = u32>) -> Option<u32> {
        #[stream(ahead(items))]
        for n in items {
            #[farm(workers)]
            let is_found = n == 7;
            if is_found {
                return Some(n);
            }
        }
        None
    }
    let items = || {
        let slow = std::iter::once_with(|| (std::thread::sleep(std::time::Duration::from_secs(3)), 7).1);
        slow.chain(std::iter::from_fn(|| (Gate::default().wait_for(1), None).1))
    };
    let runs = [0, 2].map(|workers| std::thread::spawn(move || watched(move || run(workers, items()))));
    assert_eq!(runs.map(|run| run.join().unwrap()), [Some(7); 2]);
}

same_when_erased! { a_polling_iterator_may_be_made_before_the_loop ():
    fn run() -> Vec<u32> {
        let ((todo, queue), mut visited) = (mpsc::channel(), Vec::new());
        let mut pages = queue.try_iter().map(|page| page + 1);
        todo.send(0u32).unwrap();
        #[stream]
        for page in &mut pages {
            #[kernel]
            visited.extend((page < 100).then(|| (todo.send(page), page).1));
        }
        todo.send(500).unwrap();
        #[stream]
        while let Some(page) = pages.next() {
            #[kernel]
            visited.extend((page < 600).then(|| (todo.send(page), page).1));
        }
        visited
    }
}
