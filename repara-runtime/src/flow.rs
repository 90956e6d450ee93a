/// What a stage does with an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Flow<T, X = ()> {
    /// Hand this to the next stage.
    Next(T),
    /// Drop the item, as `continue` does.
    Skip,
    /// End the run with this value, as `break` does. Earlier items still finish, and the earliest stop wins.
    Stop(X),
}

impl<T, X> Flow<T, X> {
    /// Hands the item on. Returns what ends the run, be it this stop or a later stage's.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn settle<E>(self, stopped: impl FnOnce(X) -> E, next: impl FnOnce(T) -> Option<E>) -> Option<E> {
        match self {
            Self::Next(item) => next(item),
            Self::Skip => None,
            Self::Stop(exit) => Some(stopped(exit)),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn pass_to(self, next: impl FnOnce(T)) -> Flow<(), X> {
        match self {
            Self::Next(item) => {
                next(item);
                Flow::Next(())
            }
            Self::Skip => Flow::Skip,
            Self::Stop(exit) => Flow::Stop(exit),
        }
    }
}

/// Where a run's stop came from. What stops the calling thread's stage needn't be `Send`, so it has its own type.
pub enum Exit<H, X> {
    /// The stage on the calling thread.
    Home(H),
    /// Any other stage.
    Away(X),
}
