//! Values as bytes. Both ends run the same build, so none of this is a format to keep.

use super::format;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::any::type_name;
use std::fmt::Display;

/// The error is a clause that can follow a host's name and a colon.
pub type Result<T> = std::result::Result<T, String>;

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
pub(crate) fn split<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = u32::from_le_bytes(field(input)?);
    input.split_off(..length as usize).ok_or_else(cut_short)
}

#[inline]
fn field<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (field, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*field)
}

/// A job's type begins with its window's, which most farms don't have.
#[cold]
fn name_of<T: ?Sized>() -> String {
    let name = type_name::<T>();
    let starts =
        ["(core::option::Option<((), usize, alloc::vec::Vec<()>)>, ", "(core::option::Option<(&(), usize, &[()])>, &"];
    starts.iter().find_map(|start| name.strip_prefix(start)?.strip_suffix(')')).unwrap_or(name).to_owned()
}

#[cold]
fn cut_short() -> String {
    "a message is cut short".to_owned()
}

#[inline]
pub(crate) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    format::read(bytes).map_err(|cause| format!("a `{}` does not read back as it was written: {cause}", name_of::<T>()))
}

#[inline]
pub(crate) fn take<T: DeserializeOwned>(input: &mut &[u8]) -> Result<T> {
    read(split(input)?)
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

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Each job is a [`Ticket`] and a value. Without a `worker`, any may take them.
    Jobs {
        worker: Option<usize>,
        jobs: ByteBuf,
    },
    /// The loop was left at this item.
    Cutoff(u64),
    NoMoreJobs,
    /// Each result is a slot, an [`Outcome`], and its value's bytes.
    Results(ByteBuf),
    /// What each worker ended with. It is the host's last message.
    Parts(Vec<ByteBuf>),
    Failed(String),
}

/// It goes with every item, so it is written by hand.
pub(crate) struct Ticket {
    /// Where the rest of the item waits in the first process.
    pub slot: u32,
    pub number: u64,
}

impl Ticket {
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.slot.to_le_bytes());
        out.extend(self.number.to_le_bytes());
    }

    #[inline]
    pub fn take(input: &mut &[u8]) -> Result<Self> {
        Ok(Self { slot: u32::from_le_bytes(field(input)?), number: u64::from_le_bytes(field(input)?) })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Next,
    Skip,
    Stop,
    Panic,
}

#[inline]
pub(crate) fn put_result(slot: u32, outcome: Outcome, value: &[u8], out: &mut Vec<u8>) {
    out.extend(slot.to_le_bytes());
    out.push(outcome as u8);
    out.extend((value.len() as u64).to_le_bytes());
    out.extend_from_slice(value);
}

#[inline]
pub(crate) fn take_result<'a>(input: &mut &'a [u8]) -> Result<(u32, Outcome, &'a [u8])> {
    let (slot, [tag], length) = (u32::from_le_bytes(field(input)?), field(input)?, u64::from_le_bytes(field(input)?));
    let outcome = [Outcome::Next, Outcome::Skip, Outcome::Stop, Outcome::Panic][usize::from(tag)];
    Ok((slot, outcome, input.split_off(..length as usize).ok_or_else(cut_short)?))
}
