//! One connection between the first process and a host. It carries frames, and knows whether the peer is alive.
//!
//! A frame is its length and its channel, and then its bytes, in pieces. With a secret, each of those is a Noise message.
//!
//! An empty frame is a heartbeat. A thread sends those and does nothing else, so a slow kernel or a slow sink is never
//! taken for a dead peer. They share the socket with the items, so they vouch for the very path that the items take.

use super::wire::Result;
use crate::sys::sync::Lock;
use snow::StatelessTransportState as Cipher;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) const HUNG_UP: &str = "it closed the connection";
/// In one time limit.
const HEARTBEATS: u32 = 6;
pub(crate) const TAG: usize = 16;
/// The most that a Noise message holds.
const PIECE: usize = u16::MAX as usize - TAG;

pub(crate) fn describe(error: &io::Error, limit: Duration) -> String {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("it has been silent for {limit:?}"),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => HUNG_UP.to_owned(),
        _ => error.to_string(),
    }
}

/// Reads until a deadline, so that a peer can't keep it going a byte at a time.
pub(crate) struct Until(pub TcpStream, pub Instant);

impl Read for Until {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.1.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.0.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        self.0.read(buffer)
    }
}

/// One direction: its stream, how many messages it has carried, and room for one.
type Half<S> = Lock<(S, u64, Vec<u8>)>;

pub(crate) struct Link {
    socket: TcpStream,
    limit: Duration,
    cipher: Option<Cipher>,
    reader: Half<BufReader<Until>>,
    writer: Half<BufWriter<TcpStream>>,
    end: OnceLock<String>,
    ending: (Mutex<()>, Condvar),
}

impl Link {
    /// A fault shows at the next `receive`.
    pub fn send(&self, channel: u16, frame: &[u8]) {
        let ((writer, nonce, sealed), header) =
            (&mut *self.writer.lock(), (frame.len() as u64) << 16 | u64::from(channel));
        let sent = [&header.to_le_bytes()[..]].into_iter().chain(frame.chunks(PIECE)).try_for_each(|piece| {
            let Some(cipher) = &self.cipher else { return writer.write_all(piece) };
            *nonce += 1;
            let length = cipher.write_message(*nonce, piece, sealed).map_err(io::Error::other)?;
            writer.write_all(&sealed[..length])
        });
        sent.and_then(|()| writer.flush()).unwrap_or_else(|error| self.sever(describe(&error, self.limit)));
    }

    /// Replaces `frame` by the next one that isn't a heartbeat, and returns its channel.
    pub fn receive(&self, frame: &mut Vec<u8>) -> Result<u16> {
        let ((reader, nonce, sealed), mut header) = (&mut *self.reader.lock(), [0; 8]);
        let mut read = |piece: &mut [u8]| {
            reader.get_mut().1 = Instant::now() + self.limit;
            let Some(cipher) = &self.cipher else { return reader.read_exact(piece) };
            let sealed = &mut sealed[..piece.len() + TAG];
            reader.read_exact(sealed)?;
            *nonce += 1;
            let forged = |_| io::Error::other("a message was changed or replayed on its way");
            cipher.read_message(*nonce, sealed, piece).map(drop).map_err(forged)
        };
        let mut read_frame = || {
            frame.clear();
            while header == [0; 8] {
                read(&mut header)?;
            }
            let header = u64::from_le_bytes(header);
            while let (start, left @ 1..) = (frame.len(), (header >> 16) as usize - frame.len()) {
                frame.resize(start + left.min(PIECE), 0);
                read(&mut frame[start..])?;
            }
            Ok(header as u16)
        };
        read_frame().map_err(|error| {
            self.sever(describe(&error, self.limit));
            self.why_ended()
        })
    }

    /// Releases whoever reads, writes or waits. The first cause is kept.
    pub fn sever(&self, cause: String) {
        let _ = self.end.set(cause);
        let _ = self.socket.shutdown(Shutdown::Both);
        drop(self.ending.0.lock());
        self.ending.1.notify_all();
    }

    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    fn ends_within(&self, time: Duration) -> bool {
        drop(self.ending.0.lock().map(|guard| self.ending.1.wait_timeout_while(guard, time, |()| !self.has_ended())));
        self.has_ended()
    }

    pub fn why_ended(&self) -> String {
        self.end.get().cloned().unwrap_or_default()
    }
}

/// A link with its heartbeat. Dropping it hangs up.
pub(crate) struct Connection(Arc<Link>);

impl Connection {
    /// The peer is lost once a piece takes longer than `limit`.
    pub fn over(socket: TcpStream, cipher: Option<Cipher>, limit: Duration) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(limit))?;
        let (reading, room) = (Until(socket.try_clone()?, Instant::now()), || vec![0; PIECE + TAG]);
        let reader = Lock::new((BufReader::with_capacity(2 * PIECE, reading), 0, room()));
        let writer = Lock::new((BufWriter::with_capacity(2 * PIECE, socket.try_clone()?), 0, room()));
        let (end, ending) = Default::default();
        let link = Arc::new(Link { socket, limit, cipher, reader, writer, end, ending });
        let own = link.clone();
        thread::Builder::new().name("heartbeat".to_owned()).spawn(move || {
            while !own.ends_within(limit / HEARTBEATS) {
                own.send(0, &[]);
            }
        })?;
        Ok(Self(link))
    }
}

impl Deref for Connection {
    type Target = Arc<Link>;

    fn deref(&self) -> &Arc<Link> {
        &self.0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.sever(HUNG_UP.to_owned());
    }
}
