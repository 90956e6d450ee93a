//! Ends the run when a host is lost.
//!
//! Every item that is still anywhere before the last stage is then cut off. So what has been output is a correct prefix,
//! and nothing waits for another host's slow kernel.

use crate::bell::Bell;
use crate::cluster::hosts::{Host, blame};
use crate::flow::Flow;
use crate::halt::{Cause, Halt};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::sync::OnceLock;
use std::time::Duration;

const ROUND: Duration = Duration::from_millis(100);

pub(super) struct Watchman<'a, X> {
    pub hosts: &'a [Host],
    pub halt: &'a Halt<X>,
    pub failure: &'a OnceLock<String>,
}

impl<X> Watchman<'_, X> {
    pub fn abandon(&self, host: &Host, cause: &str) {
        self.failure.get_or_init(|| blame(&host.address, cause));
        self.halt.leave(0, Cause::Abandoned);
        self.hosts.iter().for_each(|host| host.connection.sever("the run was abandoned".to_owned()));
    }

    /// Once the run is abandoned. Its failure comes before any panic in a `Drop`.
    pub fn discard<T>(&self, item: T) {
        self.halt.run(0, item, |_| Flow::<(), X>::Skip);
    }

    /// A proxy that waits for a slow sink doesn't look at its link, nor one that waits for its host at the cutoff.
    pub fn make_rounds(&self, proxies: &[Bell], until: &Receiver<()>) {
        while until.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
            if let Some((host, cause)) = self.hosts.iter().find_map(|host| Some((host, host.connection.fault()?))) {
                return self.abandon(host, cause);
            }
            if self.halt.cutoff().is_lowered() {
                proxies.iter().for_each(Bell::wake);
            }
        }
    }
}
