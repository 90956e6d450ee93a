//! One connection between the first process and a host. It carries frames, and knows whether the peer is alive.
//!
//! An empty frame is a heartbeat. A thread sends those and does nothing else, so a slow kernel or a slow sink is never
//! taken for a dead peer. They share the socket with the items, so they vouch for the very path that the items take.

use super::wire::Result;
use crate::sys::sync::Lock;
use crossbeam_channel::{RecvTimeoutError, Sender};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const HEARTBEAT: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(3);
const BUFFER: usize = 1 << 17;

pub(crate) fn describe(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("it has been silent for {SILENCE:?}"),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => HUNG_UP.to_owned(),
        _ => error.to_string(),
    }
}

const HUNG_UP: &str = "it closed the connection";

pub(crate) enum End {
    /// The peer has said all that it had to say.
    Closed,
    Broken(String),
}

pub(crate) struct Link {
    socket: TcpStream,
    reader: Lock<BufReader<TcpStream>>,
    writer: Lock<BufWriter<TcpStream>>,
    end: OnceLock<End>,
}

impl Link {
    /// A fault shows at the next `receive`.
    pub fn send(&self, frame: &[u8]) {
        let mut writer = self.writer.lock();
        let sent = writer.write_all(&(frame.len() as u64).to_le_bytes()).and_then(|()| writer.write_all(frame));
        if let Err(error) = sent.and_then(|()| writer.flush()) {
            self.sever(describe(&error));
        }
    }

    /// Replaces `frame` by the next one that isn't a heartbeat.
    pub fn receive(&self, frame: &mut Vec<u8>) -> Result<()> {
        let mut reader = self.reader.lock();
        frame.clear();
        let mut read_frame = || {
            while frame.is_empty() {
                let mut length = [0; 8];
                reader.read_exact(&mut length)?;
                let length = u64::from_le_bytes(length);
                if reader.by_ref().take(length).read_to_end(frame)? as u64 != length {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
            }
            Ok(())
        };
        read_frame().map_err(|error| {
            self.sever(describe(&error));
            self.why_ended()
        })
    }

    /// Releases whoever reads or writes. The first cause is kept.
    pub fn sever(&self, cause: String) {
        let _ = self.end.set(End::Broken(cause));
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn note_closed(&self) {
        let _ = self.end.set(End::Closed);
    }

    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    /// For an end that came too soon, even if it was orderly.
    pub fn why_ended(&self) -> String {
        self.fault().unwrap_or(HUNG_UP).to_owned()
    }

    pub fn fault(&self) -> Option<&str> {
        match self.end.get()? {
            End::Closed => None,
            End::Broken(cause) => Some(cause),
        }
    }
}

/// A link with its heartbeat. Dropping it hangs up.
pub(crate) struct Connection {
    link: Arc<Link>,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Connection {
    pub fn over(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(SILENCE))?;
        socket.set_write_timeout(Some(SILENCE))?;
        let reader = Lock::new(BufReader::with_capacity(BUFFER, socket.try_clone()?));
        let writer = Lock::new(BufWriter::with_capacity(BUFFER, socket.try_clone()?));
        let link = Arc::new(Link { socket, reader, writer, end: OnceLock::new() });
        let ((stop, stopped), own) = (crossbeam_channel::bounded(0), link.clone());
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                own.send(&[]);
            }
        };
        Ok(Self { link, heart: Some((stop, thread::Builder::new().name("heartbeat".to_owned()).spawn(beat)?)) })
    }
}

impl Deref for Connection {
    type Target = Arc<Link>;

    fn deref(&self) -> &Arc<Link> {
        &self.link
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.link.sever(HUNG_UP.to_owned());
        if let Some((stop, thread)) = self.heart.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
