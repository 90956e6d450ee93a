//! Standard output, a file or a peer, to write text to.

use crate::arguments::name_of;
use crate::{net, overwrite};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

/// How long a peer gets to close its end. One that keeps it open is taken to have read everything.
const CLOSING: Duration = Duration::from_secs(2);

/// With its name.
pub fn open(path: &Path) -> Result<(Box<dyn Write + Send>, String, End)> {
    let name = name_of(path);
    Ok(match net::address_in(path) {
        Some(address) => {
            let peer = net::connect(&address).with_context(|| format!("cannot connect to {name}"))?;
            (Box::new(Peer(peer.try_clone()?)), name, End(Some(peer)))
        }
        None if path == "-" => (Box::new(io::stdout()), "standard output".to_owned(), End(None)),
        None => {
            overwrite::refuse_any_database(path)?;
            (Box::new(File::create(path).with_context(|| format!("cannot create {name}"))?), name, End(None))
        }
    })
}

/// What is left to do once all is written and flushed.
pub struct End(Option<TcpStream>);

impl End {
    /// A peer that leaves with text unread resets the connection.
    pub fn confirm(self) -> io::Result<()> {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        let Some(mut peer) = self.0 else { return Ok(()) };
        let (shut, start) = (peer.shutdown(Shutdown::Write), Instant::now());
        while shut.is_ok() && start.elapsed() < CLOSING {
            peer.set_read_timeout(Some(CLOSING / 10))?;
            match peer.read(&mut [0; 1024]) {
                Ok(0) => break,
                Err(error) if !matches!(error.kind(), Interrupted | TimedOut | WouldBlock) => return Err(gone(error)),
                _ => {}
            }
        }
        peer.take_error()?.map_or(shut, Err).map_err(gone)
    }
}

/// The reader has all that it wants, as under `| head`.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Unlike the reader of a pipe, a peer that leaves has lost results.
struct Peer(TcpStream);

fn gone(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => {
            io::Error::other("the peer has closed the connection")
        }
        _ => error,
    }
}

impl Write for Peer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(gone)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.take_error()?.map_or(Ok(()), |error| Err(gone(error)))
    }
}
