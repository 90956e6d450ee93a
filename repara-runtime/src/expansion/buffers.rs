//! Returns the buffers of `#[stream(..)]` to the source, as their last stage left them.

use crate::halt::lock;
use crossbeam_utils::CachePadded;
use std::sync::{Arc, Mutex};

/// A buffer between stages. It may be a large array, which mustn't be copied at every call and into every queue.
#[derive(Clone)]
pub struct Boxed<T>(Box<Option<T>>);

impl<T> Boxed<T> {
    #[inline(always)]
    pub fn open(&mut self) -> T {
        self.0.take().expect("a stage closes what it opens")
    }

    #[inline(always)]
    pub fn close(&mut self, buffer: T) {
        *self.0 = Some(buffer);
    }

    #[inline(always)]
    pub fn peek(&self) -> &T {
        Option::as_ref(&self.0).expect("a stage closes what it opens")
    }
}

/// The source's end.
pub struct Buffers<T> {
    template: Boxed<T>,
    spare: Vec<Boxed<T>>,
    returned: Returns<T>,
}

/// Every stage's end. It needs no bound, for there are only as many buffers as items were ever in flight.
pub struct Returns<T>(Arc<CachePadded<Mutex<Vec<Boxed<T>>>>>);

pub fn buffers<T: Clone>(at_entry: &T) -> (CachePadded<Buffers<T>>, Returns<T>) {
    let (template, returned) = (Boxed(Box::new(Some(at_entry.clone()))), Arc::default());
    (
        CachePadded::new(Buffers { template, spare: Vec::new(), returned: Returns(Arc::clone(&returned)) }),
        Returns(returned),
    )
}

impl<T: Clone> Buffers<T> {
    #[inline]
    pub fn take(&mut self) -> Boxed<T> {
        if self.spare.is_empty() {
            std::mem::swap(&mut self.spare, &mut lock(&self.returned.0));
        }
        self.spare.pop().unwrap_or_else(|| self.template.clone())
    }
}

impl<T> Returns<T> {
    #[inline]
    pub fn give(&self, buffer: Boxed<T>) {
        lock(&self.0).push(buffer);
    }
}
