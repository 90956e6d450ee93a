//! Ticks and results over TCP.

pub mod serve;
pub mod wire;

use socket2::{SockRef, TcpKeepalive};
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

/// How long a peer that was started at the same time may take to listen.
const STARTING: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(10);

/// A port alone is on the loopback address.
pub fn with_host(address: &str) -> String {
    let port = address.strip_prefix(':').unwrap_or(address);
    if port.parse::<u16>().is_ok() { format!("127.0.0.1:{port}") } else { address.to_owned() }
}

/// The host and port, if the argument is `tcp://..`.
pub fn address_in(argument: &Path) -> Option<String> {
    argument.to_str()?.strip_prefix("tcp://").map(|address| with_host(address.trim_end_matches('/')))
}

pub fn connect(address: &str) -> io::Result<TcpStream> {
    let (start, addresses) = (Instant::now(), address.to_socket_addrs()?.collect::<Vec<_>>());
    loop {
        let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
        for address in &addresses {
            match TcpStream::connect_timeout(address, PATIENCE) {
                Ok(stream) => return tuned(stream),
                Err(error) => failure = error,
            }
        }
        if failure.kind() != ErrorKind::ConnectionRefused || start.elapsed() > STARTING {
            return Err(failure);
        }
        thread::sleep(STARTING / 40);
    }
}

/// Small writes leave at once, and a peer whose machine has gone is noticed in the end.
fn tuned(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE))?;
    Ok(stream)
}
