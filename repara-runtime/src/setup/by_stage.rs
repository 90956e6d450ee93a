//! A setting for some of a loop's stages.

use std::fmt;

/// A loop has few stages, and a tree for each kind of setting would add some tens of kilobytes to every program.
#[derive(Clone)]
pub(crate) struct ByStage<T>(Vec<(String, T)>);

impl<T> ByStage<T> {
    pub const EMPTY: Self = Self(Vec::new());

    pub fn set(&mut self, stage: &str, value: T) {
        self.0.retain(|(other, _)| other != stage);
        self.0.push((stage.to_owned(), value));
    }

    pub fn get(&self, stage: &str) -> Option<&T> {
        self.iter().find_map(|(other, value)| (other == stage).then_some(value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(stage, value)| (stage.as_str(), value))
    }

    pub fn stages(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(stage, _)| stage)
    }
}

impl<T: fmt::Debug> fmt::Debug for ByStage<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
