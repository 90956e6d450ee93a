//! Returns the buffers of `#[stream(..)]` to the source, as their last stage left them.

use crate::farm::Private;
use crate::recycle::{Returns, Spares};
use crate::setup::Workers;
use crossbeam_utils::CachePadded;

/// A buffer between stages. It may be a large array, which mustn't be copied at every call and into every queue.
#[derive(Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub struct Boxed<T>(Box<Option<T>>);

impl<T> Boxed<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn open(&mut self) -> T {
        self.0.take().expect("a stage closes what it opens")
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn close(&mut self, buffer: T) {
        *self.0 = Some(buffer);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn peek(&self) -> &T {
        Option::as_ref(&self.0).expect("a stage closes what it opens")
    }
}

/// The source's end.
pub struct Buffers<T> {
    template: Boxed<T>,
    spares: Spares<Boxed<T>>,
}

pub fn buffers<T: Clone>(at_entry: &T) -> CachePadded<Buffers<T>> {
    CachePadded::new(Buffers { template: Boxed(Box::new(Some(at_entry.clone()))), spares: Spares::new() })
}

impl<T: Clone> Buffers<T> {
    #[inline]
    pub fn take(&mut self) -> Boxed<T> {
        self.spares.take().unwrap_or_else(|| self.template.clone())
    }

    /// A sequential stage's end.
    pub fn returns(&self) -> CachePadded<Returns<Boxed<T>>> {
        CachePadded::new(self.spares.returns())
    }

    /// A farm's ends.
    pub fn returns_for(&self, workers: Workers) -> Private<Returns<Boxed<T>>> {
        Private((0..workers.count()).map(|_| self.spares.returns()).collect())
    }
}
