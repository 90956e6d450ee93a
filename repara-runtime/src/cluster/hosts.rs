//! The first process finds its hosts, and shares a farm's workers out among them.

use super::handshake::Credentials;
use super::link::Connection;
use super::wire::{self, Opening, Result};
use crate::setup::Options;
use std::cell::Cell;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};
use std::{env, thread};

const CLUSTER: &str = "REPARA_CLUSTER";
pub(super) const LISTEN: &str = "REPARA_LISTEN";
const MOST_HOSTS: usize = 1024;
const RETRY: Duration = Duration::from_millis(50);

pub(crate) struct Host {
    /// As the user wrote it.
    pub address: String,
    pub connection: Connection,
    pub round_trip: Duration,
    pub workers: usize,
}

thread_local!(pub(super) static IS_WORKER: Cell<bool> = const { Cell::new(false) });

pub(super) fn address_to_listen_on() -> Option<String> {
    env::var_os(LISTEN).filter(|address| !address.is_empty()).map(|address| address.to_string_lossy().into_owned())
}

/// A worker calls no other host.
pub(crate) fn addresses(options: &Options) -> Vec<String> {
    let listed = || {
        let list = env::var_os(CLUSTER).unwrap_or_default().to_string_lossy().into_owned();
        list.split(',').map(str::trim).filter(|address| !address.is_empty()).map(str::to_owned).collect()
    };
    let is_worker = IS_WORKER.get() || address_to_listen_on().is_some();
    if is_worker { Vec::new() } else { options.cluster.clone().unwrap_or_else(listed) }
}

/// With 0 `workers`, each host has one for each of its cores. A host that gets none is left out.
pub(crate) fn connect(addresses: &[String], workers: usize) -> Result<Vec<Host>> {
    if addresses.len() > MOST_HOSTS {
        return Err(format!("a cluster may have {MOST_HOSTS} hosts, not {}", addresses.len()));
    }
    let (credentials, start) = (Credentials::of_this_process()?, Instant::now());
    let mut hosts = Vec::new();
    for address in addresses {
        hosts.push(Host::reach(address, &credentials, start).map_err(|cause| blame(address, &cause))?);
    }
    if workers > 0 {
        let cores: Vec<usize> = hosts.iter().map(|host| host.workers).collect();
        hosts.iter_mut().zip(share_out(workers, &cores)).for_each(|(host, share)| host.workers = share);
        hosts.retain(|host| host.workers > 0);
    }
    Ok(hosts)
}

pub(crate) fn blame(address: &str, cause: &str) -> String {
    format!("host {}: {cause}", address.escape_debug())
}

/// In proportion to the cores, once every host has one.
fn share_out(workers: usize, cores: &[usize]) -> Vec<usize> {
    let mut shares = vec![0; cores.len()];
    for _ in 0..workers {
        let least_served = (0..cores.len()).min_by(|&a, &b| (shares[a] * cores[b]).cmp(&(shares[b] * cores[a])));
        least_served.into_iter().for_each(|host| shares[host] += 1);
    }
    shares
}

impl Host {
    fn reach(address: &str, credentials: &Credentials, start: Instant) -> Result<Self> {
        // Workers may be started after the first process.
        let patience = credentials.limit * 10 / 3;
        let deadline = start + patience;
        let socket = loop {
            match dial(address, credentials, deadline)? {
                Ok(socket) => break socket,
                Err(_) if Instant::now() + RETRY < deadline => thread::sleep(RETRY),
                Err(cause) => return Err(format!("no worker came up within {patience:?}: {cause}")),
            }
        };
        let asked = Instant::now();
        let (connection, workers) = credentials.greet_worker(socket)?;
        Ok(Self { address: address.to_owned(), connection, round_trip: asked.elapsed(), workers })
    }

    pub fn open(&self, opening: &Opening) -> Result<()> {
        let mut frame = Vec::new();
        wire::write(opening, &mut frame)?;
        self.connection.send(0, &frame);
        Ok(())
    }

    pub fn await_opened(&self) -> Result<()> {
        let mut answer = Vec::new();
        self.connection.receive(&mut answer)?;
        wire::take(&mut &answer[..])?
    }
}

/// The inner error may pass.
fn dial(address: &str, credentials: &Credentials, deadline: Instant) -> Result<Result<TcpStream>> {
    let candidates: Vec<SocketAddr> = match address.to_socket_addrs() {
        Ok(found) => found.collect(),
        Err(error) if error.kind() == ErrorKind::InvalidInput => return Err("expected HOST:PORT".to_owned()),
        Err(error) => return Ok(Err(error.to_string())),
    };
    candidates.iter().try_for_each(|&candidate| credentials.suffice_for(candidate))?;
    let mut cause = "the name has no address".to_owned();
    for (tried, candidate) in candidates.iter().enumerate() {
        let share = deadline.saturating_duration_since(Instant::now()) / (candidates.len() - tried) as u32;
        match TcpStream::connect_timeout(candidate, share.max(Duration::from_secs(1))) {
            // With nobody listening, the system may give this socket the very port that it dials.
            Ok(socket) if socket.local_addr().ok() == Some(*candidate) => {}
            Ok(socket) => return Ok(Ok(socket)),
            Err(error) => cause = error.to_string(),
        }
    }
    Ok(Err(cause))
}

#[cfg(test)]
mod tests {
    use super::share_out;

    #[test]
    fn workers_go_by_cores_once_every_host_has_one() {
        assert_eq!(share_out(10, &[2, 8]), [2, 8]);
        assert_eq!(share_out(2, &[64, 2]), [1, 1]);
        assert_eq!(share_out(2, &[4, 4, 4]), [1, 1, 0]);
    }
}
