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
