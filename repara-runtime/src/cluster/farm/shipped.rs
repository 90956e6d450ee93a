//! How each kind of a worker's locals gets to its host, and back.

use crate::cluster::wire::{self, Result};
use crate::iteration::exits::Witness;
use crate::iteration::locals::{Locals, Reduce, State};
use crate::partition::Partition;
use crate::sys::unwind::Cleanup;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

pub trait Shipped: Locals {
    /// What the workers of one host share.
    type Common: Default;

    fn put_common(&self, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn take_common(_: &mut &[u8]) -> Result<Self::Common> {
        Ok(Self::Common::default())
    }

    fn put_out(_: &Self::Part, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn take_out(common: &Self::Common, input: &mut &[u8]) -> Result<Self::Part>;

    fn put_back(_: &Self::Part, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn take_back(_: &mut Self::Part, _: &mut &[u8]) -> Result<()> {
        Ok(())
    }

    /// Adds those of the variables that must not change.
    fn fingerprint(_: &Self::Part, _: &mut Fingerprints) -> Result<()> {
        Ok(())
    }
}

pub(super) fn bytes_of(put: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<ByteBuf> {
    let mut bytes = Vec::new();
    put(&mut bytes).map(|()| bytes.into())
}

/// A lock or an atomic inside an outer variable would let one host's copy part from the others.
#[derive(Default)]
pub struct Fingerprints(Vec<(String, blake3::Hash)>);

impl Fingerprints {
    pub(super) fn of<L: Shipped>(part: &L::Part) -> Result<Self> {
        let mut all = Self::default();
        L::fingerprint(part, &mut all).map(|()| all)
    }

    pub(super) fn add<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        self.0.push((name.to_owned(), blake3::hash(&bytes_of(|out| wire::put(value, out))?)));
        Ok(())
    }

    pub(super) fn still_hold<L: Shipped>(&self, part: &L::Part) -> Result<()> {
        let now = Self::of::<L>(part)?.0;
        // A value that is written differently each time can't be compared.
        let is_steady = |at: &usize| Self::of::<L>(part).is_ok_and(|again| again.0[*at] == now[*at]);
        match (0..now.len()).filter(|&at| now[at] != self.0[at]).find(is_steady).map(|at| &now[at].0) {
            None => Ok(()),
            Some(name) => Err(format!(
                "`{name}` changed during the loop, but each host has a copy from its start: \
                 send what changes with the item, or use `state` or `reduce`"
            )),
        }
    }
}

impl Shipped for () {
    type Common = ();

    fn take_out((): &(), _: &mut &[u8]) -> Result<()> {
        Ok(())
    }
}

impl<A: Shipped, B: Shipped> Shipped for (A, B) {
    type Common = (A::Common, B::Common);

    fn put_common(&self, out: &mut Vec<u8>) -> Result<()> {
        self.0.put_common(out).and_then(|()| self.1.put_common(out))
    }

    fn take_common(input: &mut &[u8]) -> Result<Self::Common> {
        Ok((A::take_common(input)?, B::take_common(input)?))
    }

    fn put_out((a, b): &Self::Part, out: &mut Vec<u8>) -> Result<()> {
        A::put_out(a, out).and_then(|()| B::put_out(b, out))
    }

    fn take_out((a, b): &Self::Common, input: &mut &[u8]) -> Result<Self::Part> {
        Ok((A::take_out(a, input)?, B::take_out(b, input)?))
    }

    fn put_back((a, b): &Self::Part, out: &mut Vec<u8>) -> Result<()> {
        A::put_back(a, out).and_then(|()| B::put_back(b, out))
    }

    fn take_back((a, b): &mut Self::Part, input: &mut &[u8]) -> Result<()> {
        A::take_back(a, input).and_then(|()| B::take_back(b, input))
    }

    fn fingerprint((a, b): &Self::Part, all: &mut Fingerprints) -> Result<()> {
        A::fingerprint(a, all).and_then(|()| B::fingerprint(b, all))
    }
}

/// The first process keeps its part until the worker's replaces it, so a lost host loses only what the loop did.
macro_rules! there_and_back {
    ($part:ty) => {
        type Common = ();

        fn put_out(part: &$part, out: &mut Vec<u8>) -> Result<()> {
            wire::put(part, out)
        }

        fn take_out((): &(), input: &mut &[u8]) -> Result<$part> {
            wire::take(input)
        }

        fn put_back(part: &$part, out: &mut Vec<u8>) -> Result<()> {
            wire::put(part, out)
        }

        fn take_back(part: &mut $part, input: &mut &[u8]) -> Result<()> {
            wire::take(input).map(|ended| *part = ended)
        }
    };
}

impl<P: Partition + Serialize + DeserializeOwned> Shipped for State<'_, P> {
    there_and_back!(P);
}

impl<T: Serialize + DeserializeOwned, I: FnMut(&T) -> T, F: FnMut(&mut T, T)> Shipped for Reduce<'_, T, I, F> {
    there_and_back!(T);
}

/// The statement can't capture the witnesses of its exits' types, so they are among its locals.
impl<T> Locals for Witness<T> {
    type Part = Self;

    fn split(&mut self, workers: usize) -> Vec<Self> {
        vec![Self::NEW; workers]
    }

    fn merge(&mut self, _: Vec<Self>, _: &mut Cleanup) {}
}

impl<T> Shipped for Witness<T> {
    type Common = ();

    fn take_out((): &(), _: &mut &[u8]) -> Result<Self> {
        Ok(Self::NEW)
    }
}
