//! A cluster farm's workers, as a host has them.

use super::passage::{Panic, Passage};
use super::replica::{Replica, Replicas, Update};
use super::shipped::{Fingerprints, Shipped, bytes_of};
use crate::builder::Flow;
use crate::cluster::session::{Offer, Runner, Team};
use crate::cluster::wire::{self, Identity, Opening, Outcome, Result};
use crate::sys::unwind::catch;
use crate::window::Window;
use crossbeam_utils::CachePadded;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use std::hash::Hash;
use std::marker::PhantomData;

struct Workers<K, T, L: Shipped, J, M, Y, W> {
    statement: W,
    parts: Vec<CachePadded<(Replica<K, T>, L::Part)>>,
    received: Fingerprints,
    types: PhantomData<fn(J, M, Y)>,
}

pub(super) fn offer<'a, K, T, L, J, M, Y, W>(identity: &'a Identity, statement: fn() -> W) -> Offer<'a>
where
    K: DeserializeOwned + Hash + Eq + Clone + Send + 'a,
    T: DeserializeOwned + Send + 'a,
    L: Shipped<Part: Send> + 'a,
    J: DeserializeOwned + 'a,
    M: Serialize + 'a,
    Y: Passage + 'a,
    W: Fn(J, Option<Window<'_, K, T>>, &mut L::Part) -> Flow<M, Y::There> + Sync + 'a,
{
    let unpack = move |opening: &Opening| {
        let common = <(Replicas<K, T>, L)>::take_common(&mut &opening.common[..])?;
        let part = |bytes: &ByteBuf| <(Replicas<K, T>, L)>::take_out(&common, &mut &bytes[..]).map(CachePadded::new);
        let parts: Vec<_> = opening.parts.iter().map(part).collect::<Result<_>>()?;
        let received = Fingerprints::of::<L>(&parts[0].1)?;
        Ok(Box::new(Workers::<K, T, L, J, M, Y, W> { statement: statement(), parts, received, types: PhantomData })
            as Box<dyn Team>)
    };
    Offer { identity, unpack: Box::new(unpack) }
}

impl<K, T, L, J, M, Y, W> Team for Workers<K, T, L, J, M, Y, W>
where
    K: DeserializeOwned + Hash + Eq + Clone + Send,
    T: DeserializeOwned + Send,
    L: Shipped<Part: Send>,
    J: DeserializeOwned,
    M: Serialize,
    Y: Passage,
    W: Fn(J, Option<Window<'_, K, T>>, &mut L::Part) -> Flow<M, Y::There> + Sync,
{
    fn runners(&mut self) -> Vec<Runner<'_>> {
        let statement = &self.statement;
        let runners = self.parts.iter_mut().map(|part| -> Runner<'_> {
            let (replica, locals) = &mut **part;
            Box::new(move |job, is_cut, out| {
                let mut run = || {
                    let (update, job): (Option<Update<K, T>>, J) = wire::read(job)?;
                    // Even if the job is cut off: where order was relaxed, a later window may be wanted, and builds on this one.
                    let window = update.map(|update| replica.apply(update));
                    match if is_cut { Flow::Skip } else { statement(job, window, locals) } {
                        Flow::Next(made) => wire::put(&made, out).map(|()| Outcome::Next),
                        Flow::Skip => Ok(Outcome::Skip),
                        Flow::Stop(exit) => Y::put(&exit, out).map(|()| Outcome::Stop),
                    }
                };
                let panic = match catch(&mut run) {
                    Ok(Ok(outcome)) => return Ok(outcome),
                    Ok(Err(cause)) => Panic::saying(cause),
                    Err(payload) => Panic::of(&payload),
                };
                out.clear();
                wire::put(&panic, out).map(|()| Outcome::Panic)
            })
        });
        runners.collect()
    }

    fn hand_back(&self) -> Result<Vec<ByteBuf>> {
        self.received.still_hold::<L>(&self.parts[0].1)?;
        self.parts.iter().map(|part| bytes_of(|out| <(Replicas<K, T>, L)>::put_back(part, out))).collect()
    }
}
