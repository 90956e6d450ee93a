//! Starts timely's workers at one end of a link.
//!
//! Timely's network threads panic when a socket fails. So they never see a failure: the link keeps its cause, and they
//! are shown an orderly end of the stream.

use super::link::{HUNG_UP, Link};
use super::wire::{Result, guarded};
use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::allocator::TcpBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{Allocator, Hooks};
use timely::worker::{Config, ProgressMode, Worker};

/// What ends a stream for timely: a header with nothing after it.
const LAST_HEADER: [u8; 48] = [0; 48];

#[derive(Clone, Copy)]
pub(crate) enum Side {
    First,
    Host,
}

/// Runs `own` here, and each of the `others` on its thread. The link ends when `own` does, and its end unparks them all.
pub(crate) fn run(
    link: &Arc<Link>,
    side: Side,
    others: impl Iterator<Item = (thread::Builder, impl FnOnce(&mut Worker) -> Result<()> + Send)>,
    own: impl FnOnce(&mut Worker) -> Result<()>,
) -> Result<()> {
    let unspawned = |error| format!("a thread could not be spawned: {error}");
    // Without a timer it would never park, and to spin first would take a core from the others.
    let config = || Config::default().progress_mode(ProgressMode::Eager).idle_spin(Duration::ZERO);
    let worker_of = |builder: TcpBuilder| Worker::new(config(), Allocator::Tcp(builder.build()), Some(Instant::now()));
    let (outcome, _network) = thread::scope(|scope| {
        // Timely's workers wait for each other as they start, so none starts until all have a thread.
        let (mut threads, mut starters) = (vec![thread::current()], Vec::new());
        for (thread, job) in others {
            let (starter, start) = mpsc::channel();
            let work = move || {
                let Ok(mut worker) = start.recv().map(worker_of) else { return };
                guarded(|| job(&mut worker)).unwrap_or_else(|cause| link.sever(cause));
            };
            threads.push(thread.spawn_scoped(scope, work).map_err(unspawned)?.thread().clone());
            starters.push(starter);
        }
        let (index, count, hooks, mut sockets) = (side as usize, threads.len(), Hooks::default(), vec![None, None]);
        sockets[1 - index] = Some(Frames { link: link.clone(), threads, frame: Cursor::default(), is_last: false });
        let local = ProcessBuilder::new_typed_vector(count, hooks.refill.clone(), None);
        let (mut builders, network) =
            initialize_networking_from_sockets(local, sockets, index, count, hooks).map_err(unspawned)?;
        builders.drain(1..).zip(starters).for_each(|(builder, starter)| drop(starter.send(builder)));
        let mut worker = worker_of(builders.remove(0));
        let outcome = guarded(|| own(&mut worker));
        link.sever(HUNG_UP.to_owned());
        Result::Ok((outcome, network))
    })?;
    outcome
}

/// A link as timely's socket. Timely writes whole messages, so a stream that ends between frames ends between messages.
#[derive(Clone)]
struct Frames {
    link: Arc<Link>,
    threads: Vec<Thread>,
    frame: Cursor<Vec<u8>>,
    is_last: bool,
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.frame.position() == self.frame.get_ref().len() as u64 && !self.is_last {
            self.frame.set_position(0);
            if self.link.receive(self.frame.get_mut()).is_err() {
                (self.frame, self.is_last) = (Cursor::new(LAST_HEADER.to_vec()), true);
                self.threads.iter().for_each(Thread::unpark);
            }
        }
        self.frame.read(buffer)
    }
}

impl Write for Frames {
    fn write(&mut self, messages: &[u8]) -> io::Result<usize> {
        self.link.send(messages);
        Ok(messages.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Frames {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
