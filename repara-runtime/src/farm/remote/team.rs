//! A cluster farm's workers, as a host has them.

use super::passage::{Panic, Passage};
use super::shipped::{Fingerprints, Shipped, bytes_of};
use crate::cluster::session::{Offer, Runner, Team};
use crate::cluster::wire::{self, Identity, Opening, Outcome, Result};
use crate::farm::router::Router;
use crate::farm::worker::Work;
use crate::flow::Flow;
use crate::halt::catch;
use crossbeam_utils::CachePadded;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use std::marker::PhantomData;

struct Workers<'a, I, R: Shipped, L: Shipped, W, Y> {
    work: &'a W,
    parts: Vec<CachePadded<(R::Part, L::Part)>>,
    received: Fingerprints,
    types: PhantomData<fn(I, Y)>,
}

pub(super) fn offer<'a, I: 'a, R, L, W, Y>(identity: &'a Identity, work: &'a W) -> Offer<'a>
where
    R: Router<I, Job: DeserializeOwned, Part: Send> + Shipped + 'a,
    L: Shipped<Part: Send> + 'a,
    W: Work<I, R, L::Part, Y::There, Out: Serialize> + Sync,
    Y: Passage + 'a,
{
    let unpack = move |opening: &Opening| {
        let common = <(R, L)>::take_common(&mut &opening.common[..])?;
        let parts = opening.parts.iter().map(|part| <(R, L)>::take_out(&common, &mut &part[..]).map(CachePadded::new));
        let parts: Vec<_> = parts.collect::<Result<_>>()?;
        let received = Fingerprints::of::<L>(&parts[0].1)?;
        Ok(Box::new(Workers::<I, R, L, W, Y> { work, parts, received, types: PhantomData }) as Box<dyn Team>)
    };
    Offer { identity, unpack: Box::new(unpack) }
}

impl<I, R, L, W, Y> Team for Workers<'_, I, R, L, W, Y>
where
    R: Router<I, Job: DeserializeOwned, Part: Send> + Shipped,
    L: Shipped<Part: Send>,
    W: Work<I, R, L::Part, Y::There, Out: Serialize> + Sync,
    Y: Passage,
{
    fn runners(&mut self) -> Vec<Runner<'_>> {
        let work = self.work;
        let runners = self.parts.iter_mut().map(|part| -> Runner<'_> {
            let (routed, locals) = &mut **part;
            Box::new(move |job, is_cut, out| {
                let mut run = || {
                    let job = wire::read(job)?;
                    if is_cut {
                        R::discard(job, routed);
                        return Ok(Outcome::Skip);
                    }
                    match work.on_job(job, routed, locals) {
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
        self.parts.iter().map(|part| bytes_of(|out| <(R, L)>::put_back(part, out))).collect()
    }
}
