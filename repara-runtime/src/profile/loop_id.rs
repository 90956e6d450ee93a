//! Tells a loop from others of its name.

use std::borrow::Cow;
use std::panic::Location;

#[derive(Clone, PartialEq)]
pub(crate) struct LoopId<'a> {
    pub name: Cow<'a, str>,
    pub place: &'static Location<'static>,
    /// Among those of one function.
    pub nth: usize,
}

impl LoopId<'_> {
    pub fn to_static(&self) -> LoopId<'static> {
        LoopId { name: self.name.to_string().into(), ..*self }
    }

    /// Its name in reports and plans, given the loops that started before it.
    pub fn name_after<'a>(&self, earlier: impl Iterator<Item = &'a LoopId<'static>>) -> String {
        match earlier.filter(|other| other.name == self.name).count() {
            0 => self.name.to_string(),
            namesakes => format!("{}#{}", self.name, namesakes + 1),
        }
    }
}
