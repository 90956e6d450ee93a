//! Standard output, a file or a peer, to write text to.

use crate::arguments::name_of;
use crate::net;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;

/// With its name.
pub fn open(path: &Path) -> Result<(Box<dyn Write + Send>, String)> {
    let name = name_of(path);
    Ok(match net::address_in(path) {
        Some(address) => {
            (Box::new(Peer(net::connect(&address).with_context(|| format!("cannot connect to {name}"))?)), name)
        }
        None if path == "-" => (Box::new(io::stdout()), "standard output".to_owned()),
        None => (Box::new(File::create(path).with_context(|| format!("cannot create {name}"))?), name),
    })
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
