//! `#[map]`: the plain loop runs over pieces of the items, side by side.
//!
//! A range or a slice is cut in place, and needs no queue. Any other iterator may block, or wait for the results of its
//! earlier items, so it is the source of a stream, with a farm whose pieces have one item each.

#![allow(missing_docs, reason = "only generated code names these")]
#![allow(unsafe_code, reason = "it passes on what the expansion promises")]

mod fate;
mod in_place;
pub mod pieces;
mod plain_slice;
mod race;
mod streamed;
mod team;
pub mod turns;

use crate::builder::Flow;
use crate::error::Error;
use crate::iteration::Site;
use crate::iteration::answers::Answer;
use crate::iteration::cut::Table;
use crate::iteration::exits::Witness;
use crate::iteration::locals::Sums;
use crate::iteration::part::Part;
use crate::iteration::unaliased::Variables;
use crate::setup::Setup;
use pieces::InPlace;
use race::WriteCount;
use std::marker::PhantomData;

/// What the pieces share. `A` answers whether they write to outer variables.
pub struct Outer<'a, L, V, A> {
    locals: L,
    variables: V,
    writes: WriteCount<'a>,
    answer: PhantomData<A>,
}

impl<'a, L, V, A> Outer<'a, L, V, A> {
    /// # Safety
    /// The map's work reaches the lent variables only through its table, and any thread may have the others.
    #[inline]
    pub unsafe fn new(locals: L, variables: V, (_, targets): (A, &'a [Part<'a>])) -> Self {
        Self { locals, variables, writes: WriteCount(targets), answer: PhantomData }
    }
}

pub trait Pieces {
    type Piece: Iterator;

    /// The setup has a source and one farm.
    fn run<L, V, A, X, W>(self, site: &Site, setup: &Setup, outer: Outer<L, V, A>, work: W) -> Result<Option<X>, Error>
    where
        L: Sums<Part: Send, Partials: Send> + Send,
        V: Variables,
        A: Answer,
        X: Send,
        W: Fn(Self::Piece, (Option<u64>, Table), &mut L::Part) -> Flow<(), X> + Sync;
}

/// Runs `work` on all the items, and returns the earliest stop. The pieces that run side by side are numbered from 0 on. One
/// that runs alone has no number.
#[track_caller]
pub fn map<P, L, V, A, X, W>(site: &Site, setup: &Setup, items: P, outer: Outer<L, V, A>, work: W) -> Option<X>
where
    P: Pieces,
    L: Sums<Part: Send, Partials: Send> + Send,
    V: Variables,
    A: Answer,
    X: Send,
    W: Fn(P::Piece, (Option<u64>, Table), &mut L::Part) -> Flow<(), X>,
    W: Sync, // if not, use that variable in a sequential stage of a `#[stream]`
{
    match items.run(site, setup, outer, work) {
        Ok(stop) => stop,
        Err(error) => error.raise(),
    }
}

/// `(&&witness).__cutter()` takes the first of these that applies.
pub trait CutsInPlace<I> {
    fn __cutter(&self) -> fn(I) -> in_place::Cut<I> {
        in_place::Cut
    }
}

impl<I: InPlace> CutsInPlace<I> for &Witness<I> {}

pub trait CutsIntoItems<I> {
    fn __cutter(&self) -> fn(I) -> streamed::Streamed<I> {
        streamed::Streamed
    }
}

impl<I> CutsIntoItems<I> for Witness<I> {}
