//! The statement of a cluster farm, which sees only the part of the item that it uses.

use super::passage::{Passage, Way};
use crate::farm::on_the_fly::Update;
use crate::farm::router::Router;
use crate::farm::worker::Work;
use crate::flow::Flow;
use serde::{Deserialize, Serialize};

/// The variables that the statement uses, and those that only pass it by. A copy of the item goes without the latter.
#[derive(Serialize, Deserialize)]
#[serde(bound(serialize = "U: Serialize", deserialize = "U: Deserialize<'de>"))]
pub struct Split<U, B>(pub U, #[serde(skip, default = "Option::default")] pub Option<B>);

impl<U: Clone, B> Clone for Split<U, B> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), None)
    }
}

/// An item or a job that has a [`Split`] in it.
pub trait Carries {
    type Kept;

    fn leave_behind(&mut self) -> Option<Self::Kept>;
}

impl<U, B> Carries for Split<U, B> {
    type Kept = B;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn leave_behind(&mut self) -> Option<B> {
        self.1.take()
    }
}

impl<K, T, R: Carries> Carries for (K, T, R) {
    type Kept = R::Kept;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn leave_behind(&mut self) -> Option<R::Kept> {
        self.2.leave_behind()
    }
}

impl<K, T, R: Carries> Carries for (Option<Box<Update<K, T>>>, R) {
    type Kept = R::Kept;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn leave_behind(&mut self) -> Option<R::Kept> {
        self.1.leave_behind()
    }
}

pub struct Statement<W, J, Y> {
    pub(super) work: W,
    pub(super) join: J,
    pub(super) way: Way<Y>,
}

impl<W, J, Y: Passage> Statement<W, J, Y> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn bring_home<M, B, O>(&self, flow: Flow<M, Y::There>, kept: Option<B>) -> Flow<O, Y::Here>
    where
        J: Fn(M, B) -> O,
    {
        match (flow, kept) {
            (Flow::Next(made), Some(kept)) => Flow::Next((self.join)(made, kept)),
            (Flow::Next(_) | Flow::Skip, _) => Flow::Skip,
            (Flow::Stop(exit), _) => Flow::Stop(self.way.bring(exit)),
        }
    }
}

/// On local threads, where nothing is serialized.
impl<I, R, L, O, W, J, Y> Work<I, R, L, Y::Here> for Statement<W, J, Y>
where
    I: Carries,
    R: Router<I, Job: Carries<Kept = I::Kept>>,
    W: Work<I, R, L, Y::There>,
    J: Fn(W::Out, I::Kept) -> O,
    Y: Passage,
{
    type Out = O;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_job(&self, mut job: R::Job, routed: &mut R::Part, locals: &mut L) -> Flow<O, Y::Here> {
        let kept = job.leave_behind();
        self.bring_home(self.work.on_job(job, routed, locals), kept)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn on_item(&self, mut item: I, router: &mut R, locals: &mut L) -> Flow<O, Y::Here> {
        let kept = item.leave_behind();
        self.bring_home(self.work.on_item(item, router, locals), kept)
    }
}
