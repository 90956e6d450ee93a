//! A cluster farm's workers, as a host has them.

use super::passage::{Panic, Passage};
use super::replica::{Replica, Replicas, Update};
use super::shipped::{Fingerprints, Shipped, bytes_of};
use crate::builder::Flow;
use crate::cluster::session::Runner;
use crate::cluster::wire::{self, Opening, Outcome, Result};
use crate::sys::unwind::catch;
use crate::window::Window;
use crossbeam_utils::CachePadded;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use std::hash::Hash;
use std::marker::PhantomData;

pub(super) struct Member<K, T, L: Shipped, J, M, Y, W> {
    statement: W,
    part: CachePadded<(Replica<K, T>, L::Part)>,
    /// The workers share the outer variables, so only the first has them checked.
    received: Option<Fingerprints>,
    types: PhantomData<fn(J, M, Y)>,
}

impl<K, T, L: Shipped, J, M, Y, W> Member<K, T, L, J, M, Y, W> {
    pub fn unpack<'a>(opening: &Opening, statement: fn() -> W) -> Result<Vec<Box<dyn Runner + 'a>>>
    where
        Self: Runner + 'a,
    {
        let common = <(Replicas<K, T>, L)>::take_common(&mut &opening.common[..])?;
        let member = |(nth, bytes): (usize, &ByteBuf)| {
            let part = <(Replicas<K, T>, L)>::take_out(&common, &mut &bytes[..])?;
            let received = (nth == 0).then(|| Fingerprints::of::<L>(&part.1)).transpose()?;
            Ok(Box::new(Self { statement: statement(), part: part.into(), received, types: PhantomData }) as _)
        };
        opening.parts.iter().enumerate().map(member).collect()
    }
}

impl<K, T, L, J, M, Y, W> Runner for Member<K, T, L, J, M, Y, W>
where
    K: DeserializeOwned + Hash + Eq + Clone + Send,
    T: DeserializeOwned + Send,
    L: Shipped<Part: Send>,
    J: DeserializeOwned,
    M: Serialize,
    Y: Passage,
    W: Fn(J, Option<Window<'_, K, T>>, &mut L::Part) -> Flow<M, Y::There> + Send,
{
    fn run(&mut self, job: &[u8], is_cut: bool, out: &mut Vec<u8>) -> Outcome {
        let (replica, locals) = &mut *self.part;
        let run = || {
            let (update, job): (Option<Update<K, T>>, J) = wire::read(job)?;
            // Even if the job is cut off: where order was relaxed, a later window may be wanted, and builds on this one.
            let window = update.map(|update| replica.apply(update));
            match if is_cut { Flow::Skip } else { (self.statement)(job, window, locals) } {
                Flow::Next(made) => wire::put(&made, out).map(|()| Outcome::Next),
                Flow::Skip => Ok(Outcome::Skip),
                Flow::Stop(exit) => Y::put(&exit, out).map(|()| Outcome::Stop),
            }
        };
        let panic = match catch(run) {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(cause)) => Panic::saying(cause),
            Err(payload) => Panic::of(&payload),
        };
        out.clear();
        wire::put(&panic, out).expect("a message is text");
        Outcome::Panic
    }

    fn hand_back(&self) -> Result<ByteBuf> {
        self.received.iter().try_for_each(|received| received.still_hold::<L>(&self.part.1))?;
        bytes_of(|out| <(Replicas<K, T>, L)>::put_back(&self.part, out))
    }
}
