//! Each end proves that it knows the secret, and says which build it is. Until then only fields of a fixed size are read.
//!
//! ```text
//! first process: greeting, nonce          worker: greeting, nonce
//! first process: proof, build             worker: verdict, and unless the proof was wrong: proof, cores
//! ```

use super::wire::Result;
use crate::sys::os;
use blake3::{Hash, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs};

const SECRET: &str = "REPARA_SECRET";
const SHORTEST_SECRET: usize = 16;
/// For the whole exchange, so that a peer can't keep it going a byte at a time.
const PATIENCE: Duration = Duration::from_secs(3);

const FIRST: &[u8; 16] = b"repara cluster?\n";
const WORKER: &[u8; 16] = b"repara cluster!\n";
const ACCEPTED: u8 = 0;
const OTHER_SECRET: u8 = 1;
const OTHER_BUILD: u8 = 2;

type Nonce = [u8; 32];

/// Covers the compiler, its flags and every dependency.
static BUILD: LazyLock<Result<Hash>> = LazyLock::new(|| {
    let hashed = || io::Result::Ok(Hasher::new().update_reader(fs::File::open(os::own_executable()?)?)?.finalize());
    hashed().map_err(|error| format!("this program cannot read its own file to compare builds: {error}"))
});

pub(crate) struct Credentials {
    key: [u8; 32],
    has_secret: bool,
    build: Hash,
}

pub(crate) struct Greeted {
    pub cores: usize,
    pub round_trip: Duration,
}

impl Credentials {
    pub fn of_this_process() -> Result<Self> {
        let secret = env::var_os(SECRET).unwrap_or_default();
        if (1..SHORTEST_SECRET).contains(&secret.len()) {
            return Err(format!("{SECRET} must have at least {SHORTEST_SECRET} bytes"));
        }
        let key = blake3::derive_key("repara cluster handshake 1", secret.as_encoded_bytes());
        Ok(Self { key, has_secret: !secret.is_empty(), build: BUILD.clone()? })
    }

    pub fn suffice_for(&self, address: SocketAddr) -> Result<()> {
        match self.has_secret || address.ip().to_canonical().is_loopback() {
            true => Ok(()),
            false => {
                Err(format!("{address} is not a loopback address, so {SECRET} must be set, the same on every host"))
            }
        }
    }

    /// Comparing a `Hash` takes constant time.
    fn proof(&self, role: &[u8; 16], nonces: [Nonce; 2]) -> Hash {
        Hasher::new_keyed(&self.key).update(role).update(nonces.as_flattened()).finalize()
    }

    pub fn greet_worker(&self, socket: &TcpStream) -> Result<Greeted> {
        let (peer, ours) = (Exchange::on(socket), nonce()?);
        peer.write(&[FIRST, &ours])?;
        if peer.read()? != *WORKER {
            return Err("it is not a repara worker".to_owned());
        }
        let (nonces, asked) = ([ours, peer.read()?], Instant::now());
        peer.write(&[self.proof(FIRST, nonces).as_bytes(), self.build.as_bytes()])?;
        let [verdict] = peer.read()?;
        let round_trip = asked.elapsed();
        if verdict == OTHER_SECRET || self.proof(WORKER, nonces) != peer.read::<32>()? {
            return Err(other_secret());
        }
        let cores = u16::from_le_bytes(peer.read()?).max(1).into();
        if verdict == ACCEPTED { Ok(Greeted { cores, round_trip }) } else { Err(other_build()) }
    }

    pub fn greet_first_process(&self, socket: &TcpStream, cores: usize) -> Result<()> {
        let (peer, ours) = (Exchange::on(socket), nonce()?);
        if peer.read()? != *FIRST {
            return Err("it is not a repara program".to_owned());
        }
        let nonces = [peer.read()?, ours];
        peer.write(&[WORKER, &ours])?;
        let (proof, build) = (peer.read::<32>()?, peer.read::<32>()?);
        if self.proof(FIRST, nonces) != proof {
            return peer.write(&[&[OTHER_SECRET]]).and(Err(other_secret()));
        }
        let (verdict, cores) = (if self.build == build { ACCEPTED } else { OTHER_BUILD }, u16::try_from(cores));
        peer.write(&[&[verdict], self.proof(WORKER, nonces).as_bytes(), &cores.unwrap_or(u16::MAX).to_le_bytes()])?;
        if verdict == ACCEPTED { Ok(()) } else { Err(other_build()) }
    }
}

fn other_secret() -> String {
    format!("it does not have the same {SECRET}")
}

fn other_build() -> String {
    "it runs a different build: copy one executable to every host".to_owned()
}

fn nonce() -> Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(|error| format!("this host gives no random numbers: {error}"))?;
    Ok(nonce)
}

struct Exchange<'a> {
    socket: &'a TcpStream,
    deadline: Instant,
}

impl<'a> Exchange<'a> {
    fn on(socket: &'a TcpStream) -> Self {
        Self { socket, deadline: Instant::now() + PATIENCE }
    }

    fn write(&self, fields: &[&[u8]]) -> Result<()> {
        Write::write_all(&mut &*self.socket, &fields.concat()).map_err(|error| super::link::describe(&error))
    }

    fn read<const N: usize>(&self) -> Result<[u8; N]> {
        let mut field = [0; N];
        Read::read_exact(&mut &*self, &mut field).map_err(|error| super::link::describe(&error))?;
        Ok(field)
    }
}

impl Read for &Exchange<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.socket.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        Read::read(&mut &*self.socket, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_loopback_a_secret_is_needed() {
        let suffice = |has_secret, address: &str| {
            let credentials = Credentials { key: [0; 32], has_secret, build: blake3::hash(&[]) };
            credentials.suffice_for(address.parse().unwrap()).is_ok()
        };
        assert!(
            ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].iter().all(|here| suffice(false, here))
        );
        assert!(
            ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].iter().all(|other| !suffice(false, other) && suffice(true, other))
        );
    }
}
