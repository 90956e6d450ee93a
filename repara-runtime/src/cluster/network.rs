//! Lets the dataflows of one host share its link, each on a channel of its own.
//!
//! Timely's network threads panic when a socket fails. So they never see a failure: the link keeps its cause, and they
//! are shown an orderly end of the stream.

use super::link::{HUNG_UP, Link};
use super::wire::{Result, guarded};
use crate::sys::sync::Lock;
use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, mpsc};
use std::thread::{self, Scope, Thread};
use std::time::{Duration, Instant};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::{CommsGuard, initialize_networking_from_sockets};
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{Allocator, Hooks};
use timely::worker::{Config, ProgressMode, Worker};

/// What ends a stream for timely, in a write of its own: a header with nothing after it.
const LAST_HEADER: [u8; 48] = [0; 48];

#[derive(Clone, Copy)]
pub(crate) enum Side {
    First,
    Host,
}

pub(crate) fn unspawned(error: io::Error) -> String {
    format!("a thread could not be spawned: {error}")
}

/// Gives `job` this many channels. The link ends when it does, and the threads of its scope are then waited for.
pub(crate) fn with_channels<'env>(
    link: &'env Arc<Link>,
    count: usize,
    job: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>, Vec<Channel>) -> Result<()>,
) -> Result<()> {
    let (inboxes, frames): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel()).unzip();
    let channel = |(number, frames)| Channel { link: link.clone(), number, frames: Arc::new(Lock::new(frames)) };
    let (channels, mut frame) = (Vec::from_iter((0..).zip(frames).map(channel)), Vec::new());
    let sort = move || {
        while let Ok(number) = link.receive(&mut frame) {
            inboxes.get(usize::from(number)).map(|inbox| inbox.send(std::mem::take(&mut frame)));
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().name("link".to_owned()).spawn_scoped(scope, sort).map_err(unspawned)?;
        let outcome = guarded(|| job(scope, channels));
        link.sever(HUNG_UP.to_owned());
        outcome
    })
}

#[derive(Clone)]
pub(crate) struct Channel {
    link: Arc<Link>,
    number: u16,
    frames: Arc<Lock<mpsc::Receiver<Vec<u8>>>>,
}

impl Channel {
    /// Timely's worker for this thread, which the link's end unparks. The guard waits for that end, and for the worker's.
    pub fn start(self, side: Side) -> Result<(Worker, CommsGuard)> {
        let (index, mut hooks, mut sockets) = (side as usize, Hooks::default(), vec![None, None]);
        hooks.refill.limit = Some(0);
        sockets[1 - index] =
            Some(Frames { channel: self, owner: thread::current(), frame: Cursor::default(), is_last: false });
        let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
        let (mut builders, guard) =
            initialize_networking_from_sockets(local, sockets, index, 1, hooks).map_err(unspawned)?;
        // Without a timer it would never park, and to spin first would take a core from the others.
        let config = Config::default().progress_mode(ProgressMode::Eager).idle_spin(Duration::ZERO);
        Ok((Worker::new(config, Allocator::Tcp(builders.remove(0).build()), Some(Instant::now())), guard))
    }
}

/// A channel as timely's socket. Timely writes whole messages, so a stream that ends between frames ends between messages.
#[derive(Clone)]
struct Frames {
    channel: Channel,
    owner: Thread,
    frame: Cursor<Vec<u8>>,
    is_last: bool,
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.frame.position() == self.frame.get_ref().len() as u64 && !self.is_last {
            self.frame = Cursor::new(self.channel.frames.lock().recv().unwrap_or_else(|_| {
                self.is_last = true;
                self.owner.unpark();
                LAST_HEADER.to_vec()
            }));
        }
        self.frame.read(buffer)
    }
}

impl Write for Frames {
    /// Only the link's end ends a stream.
    fn write(&mut self, messages: &[u8]) -> io::Result<usize> {
        if messages != LAST_HEADER {
            self.channel.link.send(self.channel.number, messages);
        }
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
