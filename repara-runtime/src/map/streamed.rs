//! A `#[map]` over an iterator that can't be cut in place.

#![allow(unsafe_code, reason = "it is a loop written on `iteration`, as the expansion is")]

use super::Pieces;
use crate::builder::Flow;
use crate::error::Error;
use crate::iteration::Site;
use crate::iteration::cut::{self, Destination};
use crate::iteration::locals::Sums;
use crate::iteration::part::PerWorker;
use crate::iteration::stream::Stream;
use crate::setup::Setup;
use std::convert::{Infallible, identity};
use std::iter;

pub struct Streamed<I>(pub(super) I);

impl<I: Iterator<Item: Send>> Pieces for Streamed<I> {
    type Piece = iter::Once<I::Item>;

    fn run<L, X, W>(self, site: &Site, setup: &Setup, locals: L, work: W) -> Result<Option<X>, Error>
    where
        L: Sums<Part: Send, Partials: Send> + Send,
        X: Send,
        W: Fn(Self::Piece, u64, &mut L::Part) -> Flow<(), X> + Sync,
    {
        let locals = PerWorker::split_on_the_caller(locals);
        let parts = [locals.part(1)];
        let stream = Stream::new(site, setup, &parts, |never: Infallible| match never {}, identity);
        let shared = &(&stream, &locals, work);
        // SAFETY: only the item crosses the one cut, and after it this thread has the step's worker.
        unsafe {
            stream.try_run(self.0.zip(0..), ((), ()), |mut input| async move {
                let here = cut::begin().await;
                let (item, number) = input.take(here);
                let here = here.cut(Destination::stage(1)).await;
                let (stream, locals, work) = shared;
                stream.end(here, work(iter::once(item), number, locals.of(here.step().worker)).end());
                std::future::pending().await
            })
        }
    }
}
