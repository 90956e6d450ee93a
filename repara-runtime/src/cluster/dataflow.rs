//! All that touches timely: one dataflow of two processes for each link, which takes each one's messages to the other.
//!
//! Operators must be `'static`, so they only move messages between queues. Whoever steps the dataflow may then borrow.
//!
//! Timely's network threads panic when a socket fails. So they never see a failure: the link keeps its cause, and they
//! are shown an orderly end of the stream.

use super::link::Link;
use super::wire::{Message, Result};
use crate::sys::unwind::catch;
use std::cell::RefCell;
use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::sync::Arc;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{Allocator, Hooks};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Operator;
use timely::dataflow::operators::generic::source;
use timely::scheduling::Activator;
use timely::worker::Worker;

/// What timely writes last, in a write of its own: a header with nothing after it.
const LAST_HEADER: [u8; 48] = [0; 48];

#[derive(Clone, Copy)]
pub(crate) enum Side {
    First,
    Host,
}

type Queue = Rc<RefCell<Vec<Message>>>;

pub(crate) struct Dataflow {
    leaving: Queue,
    departure: Activator,
    arrived: Queue,
    worker: Worker,
}

impl Dataflow {
    /// Runs `job`, and then waits for the peer's end or the link's. `on_news` is called, on another thread, when
    /// messages have come or the link has ended.
    pub fn over<T>(
        link: &Arc<Link>,
        side: Side,
        on_news: impl Fn() + Send + Sync + 'static,
        job: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let (index, hooks) = (side as usize, Hooks::default());
        let mut sockets = vec![None, None];
        sockets[1 - index] = Some(Frames::new(link.clone(), Arc::new(on_news)));
        let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
        let (mut builders, threads) = initialize_networking_from_sockets(local, sockets, index, 1, hooks)
            .map_err(|error| format!("a thread could not be spawned: {error}"))?;
        let outcome = catch(|| job(&mut Self::new(Allocator::Tcp(builders.remove(0).build()), 1 - index)));
        let outcome = outcome.unwrap_or_else(|payload| {
            let cause = super::session::describe_panic(&payload);
            link.sever(cause.clone());
            Err(cause)
        });
        let _ = catch(|| drop(threads));
        outcome
    }

    fn new(allocator: Allocator, peer: usize) -> Self {
        let mut worker = Worker::new(timely::WorkerConfig::default(), allocator, None);
        let (leaving, arrived) = (Queue::default(), Queue::default());
        let (from, to, mut departure) = (leaving.clone(), arrived.clone(), None);
        worker.dataflow::<u64, _, _>(|scope| {
            let messages =
                source::<_, CapacityContainerBuilder<Vec<Message>>, _, _>(scope, "Leave", |capability, info| {
                    departure = Some(scope.activator_for(info.address));
                    move |output| output.session(&capability).give_iterator(from.borrow_mut().drain(..))
                });
            messages.sink(Exchange::new(move |_: &Message| peer as u64), "Arrive", move |(input, _)| {
                input.for_each(|_, messages| to.borrow_mut().append(messages));
            });
        });
        Self { leaving, departure: departure.expect("the source was built"), arrived, worker }
    }

    pub fn send(&mut self, message: Message) {
        self.leaving.borrow_mut().push(message);
    }

    /// Sends what is waiting, and returns what has come.
    pub fn step(&mut self) -> Vec<Message> {
        if !self.leaving.borrow().is_empty() {
            self.departure.activate();
        }
        self.worker.step();
        self.arrived.take()
    }
}

/// A link as timely's socket. Timely writes whole messages, so a stream that ends between frames ends between messages.
#[derive(Clone)]
struct Frames {
    link: Arc<Link>,
    on_news: Arc<dyn Fn() + Send + Sync>,
    frame: Cursor<Vec<u8>>,
    is_last: bool,
}

impl Frames {
    fn new(link: Arc<Link>, on_news: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self { link, on_news, frame: Cursor::default(), is_last: false }
    }
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.frame.position() == self.frame.get_ref().len() as u64 && !self.is_last {
            // Timely has queued the last frame's messages by now.
            (self.on_news)();
            self.frame.set_position(0);
            let frame = self.frame.get_mut();
            self.is_last = self.link.receive(frame).is_err() || *frame == LAST_HEADER;
            if self.is_last {
                *frame = LAST_HEADER.to_vec();
                self.link.note_closed();
                (self.on_news)();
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
