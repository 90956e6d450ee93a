//! The outer variables that a cluster farm reads, and the private values that its workers make of them.

use super::shipped::{Fingerprints, Shipped};
use crate::cluster::wire::{self, Result};
use crate::iteration::locals::Locals;
use crate::sys::unwind::Cleanup;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;
use std::sync::Arc;

/// `(&&Outer(&x)).__share("x")` sends what `x` refers to if it is a reference, and else `x` itself.
pub struct Outer<'a, T: ?Sized>(pub &'a T);

pub enum Referred {}
pub enum Owned {}

/// Its method is missing unless the value can be sent, and the compiler then quotes this line.
pub struct Read<'a, T: ?Sized, K>(Shared<'a, T, K>); // the farm reads it, so it is sent to each host

impl<'a, T: ?Sized, K> Read<'a, T, K> {
    fn new(name: &str, value: &'a T) -> Self {
        Self(Shared { name: name.to_owned(), value: Value::AtHome(value), kind: PhantomData })
    }
}

impl<'a, T: Serialize + ?Sized, K> Read<'a, T, K>
where
    Box<T>: DeserializeOwned,
{
    pub fn must_be_serialize_and_deserialize_owned_to_cross_the_network(self) -> Shared<'a, T, K> {
        self.0
    }
}

pub trait ByReference<'a, T: ?Sized> {
    fn __share(&self, name: &str) -> Read<'a, T, Referred>;
}

impl<'a, T: ?Sized> ByReference<'a, T> for &Outer<'a, &T> {
    fn __share(&self, name: &str) -> Read<'a, T, Referred> {
        Read::new(name, *self.0)
    }
}

impl<'a, T: ?Sized> ByReference<'a, T> for &Outer<'a, &mut T> {
    fn __share(&self, name: &str) -> Read<'a, T, Referred> {
        Read::new(name, &**self.0)
    }
}

pub trait ByValue<'a, T: ?Sized> {
    fn __share(&self, name: &str) -> Read<'a, T, Owned>;
}

impl<'a, T: ?Sized> ByValue<'a, T> for Outer<'a, T> {
    fn __share(&self, name: &str) -> Read<'a, T, Owned> {
        Read::new(name, self.0)
    }
}

enum Value<'a, T: ?Sized> {
    AtHome(&'a T),
    Received(Arc<T>),
}

pub struct Shared<'a, T: ?Sized, K> {
    name: String,
    value: Value<'a, T>,
    kind: PhantomData<fn(K)>,
}

impl<T: ?Sized, K> Shared<'_, T, K> {
    #[inline]
    pub fn get(&self) -> &T {
        match &self.value {
            Value::AtHome(value) => value,
            Value::Received(value) => value,
        }
    }
}

/// `view(&shared.get())` is a reference to what has the type of the user's variable.
impl<T: ?Sized> Shared<'_, T, Referred> {
    #[inline]
    pub fn view<'v>(&self, value: &'v &'v T) -> &'v &'v T {
        value
    }
}

impl<T: ?Sized> Shared<'_, T, Owned> {
    #[inline]
    pub fn view<'v>(&self, value: &'v &'v T) -> &'v T {
        value
    }
}

impl<T: ?Sized, K> Locals for Shared<'_, T, K> {
    type Part = Self;

    fn split(&mut self, workers: usize) -> Vec<Self> {
        let Value::AtHome(value) = self.value else { unreachable!("a host gets its parts ready made") };
        (0..workers).map(|_| Read::new(&self.name, value).0).collect()
    }

    fn merge(&mut self, _: Vec<Self>, _: &mut Cleanup) {}
}

impl<T: Serialize + ?Sized, K> Shipped for Shared<'_, T, K>
where
    Box<T>: DeserializeOwned,
{
    type Common = Option<(String, Arc<T>)>;

    fn put_common(&self, out: &mut Vec<u8>) -> Result<()> {
        wire::put(&self.name, out).and_then(|()| wire::put(self.get(), out))
    }

    fn take_common(input: &mut &[u8]) -> Result<Self::Common> {
        Ok(Some((wire::take(input)?, wire::take::<Box<T>>(input)?.into())))
    }

    fn take_out(common: &Self::Common, _: &mut &[u8]) -> Result<Self> {
        let (name, value) = common.as_ref().expect("`take_common` gives a value");
        Ok(Self { name: name.clone(), value: Value::Received(value.clone()), kind: PhantomData })
    }

    fn fingerprint(part: &Self, all: &mut Fingerprints) -> Result<()> {
        all.add(&part.name, part.get())
    }
}

/// A private value. The worker makes it at its first item, so it never crosses the network.
pub struct MadeThere<T>(PhantomData<fn(T) -> T>);

pub fn made_by_each_worker<T>(_sequential: &T) -> MadeThere<T> {
    MadeThere(PhantomData)
}

impl<T> Locals for MadeThere<T> {
    type Part = Option<T>;

    fn split(&mut self, workers: usize) -> Vec<Option<T>> {
        (0..workers).map(|_| None).collect()
    }

    fn merge(&mut self, values: Vec<Option<T>>, cleanup: &mut Cleanup) {
        cleanup.attempt(|| drop(values));
    }
}

impl<T> Shipped for MadeThere<T> {
    type Common = ();

    fn take_out((): &(), _: &mut &[u8]) -> Result<Option<T>> {
        Ok(None)
    }
}
