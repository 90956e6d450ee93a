//! Each end proves that it knows the secret, and says which build it is. Until then only a fixed number of bytes is read.
//!
//! Each sends its greeting and one Noise message. A replayed one gets an answer, but not the keys for a frame.

use super::link::{self, Connection, TAG, Until};
use super::wire::Result;
use crate::sys::os;
use blake3::{Hash, Hasher};
use snow::HandshakeState;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs};

const SECRET: &str = "REPARA_SECRET";
const SHORTEST_SECRET: usize = 16;
const TIMEOUT: &str = "REPARA_TIMEOUT";
const LIMIT: Duration = Duration::from_secs(3);

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
const FIRST: &[u8; 16] = b"repara cluster?\n";
const WORKER: &[u8; 16] = b"repara cluster!\n";
/// A build's hash, a time limit in milliseconds, and a number of cores.
const PAYLOAD: usize = 32 + 4 + 4;
/// It begins with a public key.
const MESSAGE: usize = 32 + PAYLOAD + TAG;

/// Covers the compiler, its flags and every dependency.
static BUILD: LazyLock<Result<Hash>> = LazyLock::new(|| {
    let hashed = || io::Result::Ok(Hasher::new().update_reader(fs::File::open(os::own_executable()?)?)?.finalize());
    hashed().map_err(|error| format!("this program cannot read its own file to compare builds: {error}"))
});

pub(crate) struct Credentials {
    key: [u8; 32],
    has_secret: bool,
    build: Hash,
    /// For the whole handshake. Later it is for a peer's silence, and the lower of the two ends' holds.
    pub limit: Duration,
}

impl Credentials {
    pub fn of_this_process() -> Result<Self> {
        let secret = env::var_os(SECRET).unwrap_or_default();
        if (1..SHORTEST_SECRET).contains(&secret.len()) {
            return Err(format!("{SECRET} must have at least {SHORTEST_SECRET} bytes"));
        }
        let limit = env::var_os(TIMEOUT).filter(|text| !text.is_empty()).map_or(Ok(LIMIT), |text| {
            let seconds = text.to_string_lossy().parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
            seconds
                .map(Duration::from_secs_f64)
                .ok_or(format!("{TIMEOUT} must be from 0.01 to 86400 seconds, not {text:?}"))
        })?;
        let key = blake3::derive_key("repara cluster handshake 2", secret.as_encoded_bytes());
        Ok(Self { key, has_secret: !secret.is_empty(), build: BUILD.clone()?, limit })
    }

    pub fn suffice_for(&self, address: SocketAddr) -> Result<()> {
        let suffice = self.has_secret || address.ip().to_canonical().is_loopback();
        let refusal =
            || format!("{address} is not a loopback address, so {SECRET} must be set, the same on every host");
        suffice.then_some(()).ok_or_else(refusal)
    }

    /// Also returns the worker's cores.
    pub fn greet_worker(&self, socket: TcpStream) -> Result<(Connection, usize)> {
        let mut exchange = self.exchange(socket, snow::Builder::build_initiator)?;
        exchange.write(FIRST, 0)?;
        let theirs = exchange.read(WORKER, "it is not a repara worker")?;
        exchange.end(theirs)
    }

    pub fn greet_first_process(&self, socket: TcpStream, cores: usize) -> Result<Connection> {
        let mut exchange = self.exchange(socket, snow::Builder::build_responder)?;
        let theirs = exchange.read(FIRST, "it is not a repara program")?;
        exchange.write(WORKER, cores)?;
        Ok(exchange.end(theirs)?.0)
    }

    fn exchange<'a>(
        &'a self,
        socket: TcpStream,
        role: fn(snow::Builder<'a>) -> std::result::Result<HandshakeState, snow::Error>,
    ) -> Result<Exchange<'a>> {
        let noise = PROTOCOL.parse().and_then(|it| role(snow::Builder::new(it).prologue(FIRST)?.psk(0, &self.key)?));
        let socket = Until(socket, Instant::now() + self.limit);
        Ok(Exchange { own: self, socket, noise: noise.map_err(|error| error.to_string())? })
    }
}

struct Exchange<'a> {
    own: &'a Credentials,
    socket: Until,
    noise: HandshakeState,
}

impl Exchange<'_> {
    /// After a message that was refused it sends zeros, which the peer refuses in turn.
    fn write(&mut self, greeting: &[u8; 16], cores: usize) -> Result<()> {
        let numbers = [self.own.limit.as_millis() as u32, cores as u32].map(u32::to_le_bytes);
        let (payload, mut message) = ([self.own.build.as_bytes(), numbers.as_flattened()].concat(), [0; MESSAGE]);
        if self.noise.is_my_turn() {
            self.noise.write_message(&payload, &mut message).map_err(|error| error.to_string())?;
        }
        let written = self.socket.0.write_all(&[&greeting[..], &message].concat());
        written.map_err(|error| link::describe(&error, self.own.limit))
    }

    /// It is `None` from a peer that has another secret.
    fn read(&mut self, greeting: &[u8; 16], stranger: &str) -> Result<Option<[u8; PAYLOAD]>> {
        let mut read =
            |field: &mut [u8]| self.socket.read_exact(field).map_err(|it| link::describe(&it, self.own.limit));
        let (mut heard, mut message, mut payload) = ([0; 16], [0; MESSAGE], [0; PAYLOAD]);
        read(&mut heard)?;
        if heard != *greeting {
            return Err(stranger.to_owned());
        }
        read(&mut message)?;
        Ok(self.noise.read_message(&message, &mut payload).ok().map(|_| payload))
    }

    fn end(self, theirs: Option<[u8; PAYLOAD]>) -> Result<(Connection, usize)> {
        let theirs = theirs.ok_or_else(|| format!("it does not have the same {SECRET}"))?;
        if self.own.build != theirs[..32] {
            return Err("it runs a different build: copy one executable to every host".to_owned());
        }
        let [limit, cores] = [8, 9].map(|at| u32::from_le_bytes(theirs.as_chunks().0[at]).max(1));
        let cipher = self.noise.into_stateless_transport_mode().map_err(|error| error.to_string())?;
        let limit = self.own.limit.min(Duration::from_millis(limit.into()));
        let connection = Connection::over(self.socket.0, self.own.has_secret.then_some(cipher), limit);
        Ok((connection.map_err(|error| error.to_string())?, cores as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_loopback_a_secret_is_needed() {
        let suffice = |has_secret, address: &str| {
            let credentials = Credentials { key: [0; 32], has_secret, build: blake3::hash(&[]), limit: LIMIT };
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
