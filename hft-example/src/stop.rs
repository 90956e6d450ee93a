//! Ends the input early: on Ctrl-C, or when an output has failed.

use crossbeam_channel::{Receiver, Sender, TryRecvError, bounded, select};
use std::io::{self, BufRead, Cursor, Read};
use std::sync::{Arc, Mutex};
use std::thread;

const READ_SIZE: usize = 1 << 16;

#[derive(Clone)]
pub struct Stop {
    /// Dropping it wakes all who wait on `raised`.
    lowered: Arc<Mutex<Option<Sender<()>>>>,
    raised: Receiver<()>,
}

impl Default for Stop {
    fn default() -> Self {
        let (lowered, raised) = bounded(0);
        Self { lowered: Arc::new(Mutex::new(Some(lowered))), raised }
    }
}

impl Stop {
    pub fn raise(&self) {
        self.lowered.lock().expect("nothing panics under this lock").take();
    }

    pub fn is_raised(&self) -> bool {
        self.raised.try_recv() == Err(TryRecvError::Disconnected)
    }

    /// Opens and reads on a thread of its own, which is left behind if it is blocked when the stop is raised. A read then
    /// fails, after what had already come, so that a row that was cut short isn't taken for the last.
    pub fn reader<R: Read>(&self, open: impl FnOnce() -> io::Result<R> + Send + 'static) -> io::Result<Stoppable> {
        let ((sender, chunks), stop) = (bounded(4), self.clone());
        let read_all = move |sender: &Sender<_>| {
            let (mut input, mut buffer) = (open()?, vec![0; READ_SIZE]);
            sender.send(Ok(Vec::new())).map_err(io::Error::other)?;
            while !stop.is_raised() {
                match input.read(&mut buffer) {
                    Ok(0) => return Ok(()),
                    Ok(length) => sender.send(Ok(buffer[..length].to_vec())).map_err(io::Error::other)?,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Err(stopped())
        };
        thread::Builder::new()
            .name("reader".to_owned())
            .spawn(move || read_all(&sender).map_err(|error| drop(sender.send(Err(error)))))?;
        let reader = Stoppable { chunks, chunk: Cursor::default(), stop: self.clone() };
        // The first is empty, and only says that the input is open.
        reader.next_chunk().map(|_| reader)
    }
}

fn stopped() -> io::Error {
    io::Error::other("the run was stopped")
}

pub struct Stoppable {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    stop: Stop,
}

impl Stoppable {
    fn next_chunk(&self) -> io::Result<Vec<u8>> {
        select! {
            recv(self.chunks) -> chunk => chunk.unwrap_or(Ok(Vec::new())),
            recv(self.stop.raised) -> _ => self.chunks.try_recv().unwrap_or_else(|_| Err(stopped())),
        }
    }
}

impl Read for Stoppable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.fill_buf()?.is_empty() {
            self.chunk = Cursor::new(self.next_chunk()?);
        }
        self.chunk.read(buffer)
    }
}
