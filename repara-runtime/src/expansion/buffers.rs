//! Returns the buffers of `#[stream(..)]` to the source, as their last stage left them.

use crate::layout::Setup;
use crate::queue::Settings;
use crossbeam_channel::{Receiver, Sender};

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
    returned: Receiver<Boxed<T>>,
}

/// Every stage's end.
pub struct Returns<T>(Sender<Boxed<T>>);

pub fn buffers<T: Clone>(setup: &Setup, at_entry: &T) -> (Buffers<T>, Returns<T>) {
    // The source takes all at once, and wakes often enough that two queues' worth seldom fills up.
    let (returns, returned) =
        crossbeam_channel::bounded(2 * Settings::of(&setup.options, false).capacity::<Boxed<T>>() + 64);
    (Buffers { template: Boxed(Box::new(Some(at_entry.clone()))), spare: Vec::new(), returned }, Returns(returns))
}

impl<T: Clone> Buffers<T> {
    #[inline]
    pub fn take(&mut self) -> Boxed<T> {
        if self.spare.is_empty() {
            self.spare.extend(self.returned.try_iter());
        }
        self.spare.pop().unwrap_or_else(|| self.template.clone())
    }
}

impl<T> Returns<T> {
    /// Never waits: a buffer that finds no room is dropped.
    #[inline]
    pub fn give(&self, buffer: Boxed<T>) {
        let _ = self.0.try_send(buffer);
    }
}
