//! A worker process. A thread that reaches a loop stays there, and offers its farms; the listener hands it the callers.

use super::handshake::Credentials;
use super::hosts::{IS_WORKER, LISTEN, address_to_listen_on};
use super::link::HUNG_UP;
use super::session::{self, Call, Offer};
use super::wire::{self, Identity, Opening, Result};
use crate::sys::cores::{Allowed, MAIN_THREAD_STACK};
use crate::sys::warn;
use std::cell::RefCell;
use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

/// Connections that haven't proved anything yet. More are hung up on.
const MOST_STRANGERS: usize = 256;

/// The farms of one loop, and the way to its thread.
type Stall = (Vec<Identity>, Sender<Call>);

thread_local! {
    /// Where this thread is to offer the first cluster loop that it reaches.
    static MARKET: RefCell<Option<Sender<Stall>>> = const { RefCell::new(None) };
}

/// Makes this process a worker for the loops that `loops` reach, for as long as it lives.
///
/// Each closure is called once, on a thread of its own, and must call a function that has a loop with a
/// `#[farm(target(cluster))]`. It gets no further than that loop, which reads none of its input, so empty arguments will
/// do. Their types must be those of the first process.
///
/// `REPARA_LISTEN` does the same with no code, for the first such loop that the program reaches.
///
/// ```no_run
/// # use repara_runtime as repara;
/// # fn word_counts(_: &[String]) {}
/// # fn main() -> std::io::Result<()> {
/// let listener = std::net::TcpListener::bind("127.0.0.1:7000")?;
/// match repara::cluster::serve(listener, [|| word_counts(&[])])? {}
/// # }
/// ```
///
/// # Errors
/// If a closure ends without reaching such a loop, or the address isn't loopback and `REPARA_SECRET` isn't set.
pub fn serve<F: FnOnce() + Send + 'static>(
    listener: TcpListener,
    loops: impl IntoIterator<Item = F>,
) -> io::Result<Infallible> {
    let door = Door::new(listener).map_err(io::Error::other)?;
    let mut stalls = Vec::new();
    for (nth, reach_loop) in loops.into_iter().enumerate() {
        let (market, offered) = mpsc::channel();
        thread::Builder::new().name("loop".to_owned()).stack_size(MAIN_THREAD_STACK).spawn(move || {
            IS_WORKER.set(true);
            MARKET.set(Some(market));
            reach_loop();
        })?;
        let missed = |_| io::Error::other(format!("closure {nth} ended without reaching a loop with a cluster farm"));
        stalls.push(offered.recv().map_err(missed)?);
    }
    door.admit(stalls)
}

/// Returns only if this thread is to run the loop itself.
pub(crate) fn serve_if_asked(offers: &[Offer]) -> Result<()> {
    static IS_LISTENING: AtomicBool = AtomicBool::new(false);
    let (caller, calls) = mpsc::channel();
    let stall = (offers.iter().map(|offer| offer.identity.clone()).collect(), caller);
    match (MARKET.take(), address_to_listen_on()) {
        (Some(market), _) => drop(market.send(stall)),
        (None, Some(address)) if !IS_WORKER.get() && !IS_LISTENING.swap(true, Relaxed) => {
            let refused = |error| format!("cannot listen on {} ({LISTEN}): {error}", address.escape_debug());
            let door = Door::new(TcpListener::bind(&address).map_err(refused)?)?;
            thread::Builder::new().name("listener".to_owned()).spawn(|| door.admit(vec![stall])).map_err(refused)?;
        }
        _ => return Ok(()),
    }
    thread::scope(|scope| {
        for call in calls {
            let offer = offers.iter().find(|offer| *offer.identity == call.opening.farm);
            let (peer, offer) = (call.peer, offer.expect("the listener chose this loop for it"));
            // It unpacks the user's values, which may be deep.
            let stack_size = call.opening.stack_size;
            let session = move || session::run(offer, call);
            let builder =
                thread::Builder::new().name("session".to_owned()).stack_size(stack_size.max(MAIN_THREAD_STACK));
            if let Err(error) = builder.spawn_scoped(scope, session) {
                warn(format_args!("turned {peer} away: {error}"));
            }
        }
    });
    // `serve` has failed for another loop. What follows this one is not a worker's to run.
    loop {
        thread::park();
    }
}

struct Door {
    listener: TcpListener,
    address: SocketAddr,
    credentials: Credentials,
    cores: usize,
    strangers: AtomicUsize,
}

impl Door {
    fn new(listener: TcpListener) -> Result<Self> {
        let address = listener.set_nonblocking(false).and_then(|()| listener.local_addr());
        let (address, credentials) = (address.map_err(|error| error.to_string())?, Credentials::of_this_process()?);
        credentials.suffice_for(address)?;
        Ok(Self { listener, address, credentials, cores: Allowed::here().parallelism, strangers: 0.into() })
    }

    fn admit(self, stalls: Vec<Stall>) -> ! {
        warn(format_args!("listening on {}", self.address));
        let shared = Arc::new((self, stalls));
        let door = &shared.0;
        loop {
            let Ok((socket, peer)) = door.listener.accept() else {
                // Descriptors may have run out, and come back as strangers time out.
                thread::sleep(Duration::from_millis(50));
                continue;
            };
            let own = shared.clone();
            let receive = move || {
                if let Err(cause) = own.0.receive(socket, peer, &own.1) {
                    warn(format_args!("turned {peer} away: {cause}"));
                }
            };
            if door.strangers.fetch_add(1, Relaxed) >= MOST_STRANGERS
                || thread::Builder::new().name("handshake".to_owned()).spawn(receive).is_err()
            {
                door.strangers.fetch_sub(1, Relaxed);
            }
        }
    }

    fn receive(&self, socket: TcpStream, peer: SocketAddr, stalls: &[Stall]) -> Result<()> {
        let (mut frame, greeted) = (Vec::new(), self.credentials.greet_first_process(socket, self.cores));
        // Only its first frame shows that it hasn't replayed another's handshake.
        let called = greeted.map(|connection| (connection.receive(&mut frame), connection));
        self.strangers.fetch_sub(1, Relaxed);
        let connection = match called? {
            // It had no use for this host after all.
            (Err(cause), _) if cause == HUNG_UP => return Ok(()),
            (received, connection) => received.map(|_| connection)?,
        };
        let opening: Opening = wire::read(&frame)?;
        if let Some((_, stall)) = stalls.iter().find(|(farms, _)| farms.contains(&opening.farm)) {
            return stall.send(Call { peer, connection, opening }).map_err(|error| error.to_string());
        }
        let offered: Vec<&str> = stalls.iter().flat_map(|(farms, _)| farms).map(|farm| &*farm.place).collect();
        let cause = match &opening.farm.place {
            wanted if offered.contains(&&**wanted) => format!("the worker is at {wanted} with other generic arguments"),
            wanted => format!("the worker is at {}, not at {wanted}", offered.join(" and ")),
        };
        session::answer(&connection, Err(cause))
    }
}
