//! Values as bytes. Both ends run the same build, so none of this is a format to keep.

use super::format;
use crate::sys::unwind::{Payload, catch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::any::type_name;
use std::fmt::Display;

/// The error is a clause that can follow a host's name and a colon.
pub type Result<T> = std::result::Result<T, String>;

pub(crate) fn text_of(payload: &Payload) -> Option<&str> {
    payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(|text| &**text))
}

/// For a panic outside the statement, such as in a user's `Serialize`.
pub(crate) fn guarded<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(job).unwrap_or_else(|payload| {
        let text = text_of(&payload).unwrap_or("its payload is not text");
        Err(format!("a panic while a value was sent or received: {text}"))
    })
}

/// Appends a user's value after its length, so that one that reads back wrongly can't spoil the next.
#[inline]
pub(crate) fn put<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    out.extend([0; 4]);
    write(value, out)?;
    let length = u32::try_from(out.len() - start - 4).map_err(|_| unsendable::<T>(&"it is larger than 4 GiB"))?;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

/// Appends a value with no length, for [`read`].
#[inline]
pub(crate) fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    format::write(value, out).map_err(|cause| unsendable::<T>(&cause))
}

#[cold]
fn unsendable<T: ?Sized>(cause: &dyn Display) -> String {
    format!("a `{}` cannot be sent: {cause}", name_of::<T>())
}

/// The bytes of the next value that was `put`.
#[inline]
fn split<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(field(input)?);
    input.split_off(..length as usize)
}

#[inline]
fn field<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}

/// A job's type begins with its window's, which most farms don't have.
#[cold]
fn name_of<T: ?Sized>() -> String {
    let name = type_name::<T>();
    let starts =
        ["(core::option::Option<((), usize, alloc::vec::Vec<()>)>, ", "(core::option::Option<(&(), usize, &[()])>, &"];
    starts.iter().find_map(|start| name.strip_prefix(start)?.strip_suffix(')')).unwrap_or(name).to_owned()
}

#[inline]
pub(crate) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    format::read(bytes).map_err(|cause| format!("a `{}` does not read back as it was written: {cause}", name_of::<T>()))
}

#[inline]
pub(crate) fn take<T: DeserializeOwned>(input: &mut &[u8]) -> Result<T> {
    read(split(input).ok_or("a message is cut short")?)
}

/// Tells one farm of a build from the others.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub place: String,
    /// Tells apart the instances of a generic function, and loops that one macro made.
    pub code: String,
}

/// The first frame after the handshake. The answer is a `Result<()>`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Opening {
    pub farm: Identity,
    pub stack_size: usize,
    /// What the host's workers share.
    pub common: ByteBuf,
    /// What each of them starts with.
    pub parts: Vec<ByteBuf>,
}

/// A batch, as it is written.
#[derive(Default)]
pub(crate) struct Jobs {
    bytes: Vec<u8>,
    /// Whatever follows is of a job that failed halfway.
    length: usize,
    pub count: usize,
}

impl Jobs {
    #[inline]
    pub fn put(&mut self, number: u64, job: &impl Serialize) -> Result<()> {
        self.bytes.truncate(self.length);
        self.bytes.extend(number.to_le_bytes());
        put(job, &mut self.bytes)?;
        (self.length, self.count) = (self.bytes.len(), self.count + 1);
        Ok(())
    }

    pub fn into_bytes(mut self) -> ByteBuf {
        self.bytes.truncate(self.length);
        self.bytes.into()
    }
}

#[inline]
pub(crate) fn take_job<'a>(input: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    Some((u64::from_le_bytes(field(input)?), split(input)?))
}

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Next,
    Skip,
    Stop,
    Panic,
}

#[inline]
pub(crate) fn put_result(outcome: Outcome, value: &[u8], out: &mut Vec<u8>) {
    out.extend(((value.len() as u64) << 2 | outcome as u64).to_le_bytes());
    out.extend_from_slice(value);
}

#[inline]
pub(crate) fn take_result<'a>(input: &mut &'a [u8]) -> Option<(Outcome, &'a [u8])> {
    let header = u64::from_le_bytes(field(input)?);
    let outcome = [Outcome::Next, Outcome::Skip, Outcome::Stop, Outcome::Panic][header as usize & 3];
    Some((outcome, input.split_off(..(header >> 2) as usize)?))
}
