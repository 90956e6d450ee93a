//! A `#[map]` over an iterator that can't be cut in place.

#![allow(unsafe_code, reason = "it is a loop written on `iteration`, as the expansion is")]

use super::{Outer, Pieces};
use crate::builder::Flow;
use crate::error::Error;
use crate::iteration::Site;
use crate::iteration::answers::Answer;
use crate::iteration::cut::Table;
use crate::iteration::cut::{self, Destination};
use crate::iteration::locals::Sums;
use crate::iteration::part::{Part, PerWorker};
use crate::iteration::stream::Stream;
use crate::iteration::unaliased::Variables;
use crate::setup::Setup;
use crossbeam_utils::CachePadded;
use std::convert::{Infallible, identity};
use std::iter;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Streamed<I>(pub(super) I);

impl<I: Iterator<Item: Send>> Pieces for Streamed<I> {
    type Piece = iter::Once<I::Item>;

    fn run<L, V, A, X, W>(self, site: &Site, setup: &Setup, outer: Outer<L, V, A>, work: W) -> Result<Option<X>, Error>
    where
        L: Sums<Part: Send, Partials: Send> + Send,
        V: Variables,
        A: Answer,
        X: Send,
        W: Fn(Self::Piece, (Option<u64>, Table), &mut L::Part) -> Flow<(), X> + Sync,
    {
        let Outer { locals, variables, writes, .. } = outer;
        let locals = PerWorker::split_on_the_caller(locals);
        let parts = [locals.part(1), Part { stage: 1, part: &writes }];
        let stream = Stream::new(site, setup, &parts, |never: Infallible| match never {}, identity);
        let shared = &(&stream, &locals, variables, work, CachePadded::new(AtomicU64::new(0)));
        // SAFETY: only the item crosses the one cut, and after it this thread has the step's worker.
        unsafe {
            stream.try_run(
                self.0,
                ((), variables),
                #[cfg_attr(not(debug_assertions), inline(always))]
                |mut input| {
                    identity(
                        #[cfg_attr(not(debug_assertions), inline(always))]
                        async move {
                            let here = cut::begin().await;
                            let (item, (stream, locals, variables, work, numbered)) = (input.take(here), shared);
                            let number = (A::IS_YES && !here.is_inline()).then(|| numbered.fetch_add(1, Relaxed));
                            let here = here.cut(Destination::stage(1)).await;
                            let (piece, own) = (iter::once(item), locals.of(here.step().worker));
                            let flow = match here.is_surely_inline() {
                                true => work(piece, (None, here.table()), own),
                                false => variables.shared(
                                    (),
                                    #[inline(always)]
                                    |table, ()| work(piece, (number, table), own),
                                ),
                            };
                            stream.end(here, flow.end());
                            std::future::pending().await
                        },
                    )
                },
            )
        }
    }
}
