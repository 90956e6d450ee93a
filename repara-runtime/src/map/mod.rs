//! `#[map]`: the plain loop runs over pieces of the items, side by side.
//!
//! A range or a slice is cut in place, and needs no queue. Any other iterator may block, or wait for the results of its
//! earlier items, so it is the source of a stream, with a farm whose pieces have one item each.

#![allow(missing_docs, reason = "only generated code names these")]

mod fate;
mod in_place;
pub mod pieces;
mod plain_slice;
mod streamed;
mod team;
pub mod turns;

use crate::builder::Flow;
use crate::iteration::Site;
use crate::iteration::exits::Witness;
use crate::iteration::locals::Sums;
use crate::setup::Setup;
use pieces::InPlace;

pub trait Pieces {
    type Piece: Iterator;

    /// The setup has a source and one farm.
    fn run<L, X, W>(self, site: &Site, setup: &Setup, locals: L, work: W) -> Result<Option<X>, crate::error::Error>
    where
        L: Sums<Part: Send, Partials: Send> + Send,
        X: Send,
        W: Fn(Self::Piece, u64, &mut L::Part) -> Flow<(), X> + Sync;
}

/// Runs `work` on all the items, and returns the earliest stop. It is told each piece's number, from 0 on.
#[track_caller]
pub fn map<P, L, X, W>(site: &Site, setup: &Setup, items: P, locals: L, work: W) -> Option<X>
where
    P: Pieces,
    L: Sums<Part: Send, Partials: Send> + Send,
    X: Send,
    W: Fn(P::Piece, u64, &mut L::Part) -> Flow<(), X>,
    W: Sync, // if not, use that variable in a sequential stage of a `#[stream]`
{
    match items.run(site, setup, locals, work) {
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
