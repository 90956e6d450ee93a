//! The arguments of the items that go to the device together, and then their results.

use super::types::{Data, Plain};
use crate::scheduler::Parcel;

/// One argument's values.
#[derive(Clone, Default)]
pub(super) struct Column {
    pub values: Vec<u8>,
    /// For slices: a `u64` for where each one ends among the elements.
    pub ends: Vec<u8>,
    elements: u64,
}

pub(super) struct Results {
    pub values: Vec<u8>,
    pub has_given_up: Vec<u8>,
}

pub struct Batch {
    pub(super) columns: Vec<Column>,
    pub(super) items: usize,
    /// The device has yet to be sent the outer arguments.
    wants_outer: bool,
    pub(super) has_run: bool,
    /// There are none if the device has failed.
    pub(super) results: Option<Results>,
    /// How many items have had their turn at the results, and how many of those have taken one.
    asked: usize,
    pub(super) taken: u64,
}

impl Batch {
    pub(super) fn new(arguments: usize, wants_outer: bool) -> Self {
        Self {
            columns: vec![Column::default(); arguments],
            items: 0,
            wants_outer,
            has_run: false,
            results: None,
            asked: 0,
            taken: 0,
        }
    }

    #[inline]
    pub fn put<T: Data>(&mut self, at: usize, is_outer: bool, argument: &T) {
        if is_outer && !(self.wants_outer && self.items == 0) {
            return;
        }
        let column = &mut self.columns[at];
        argument.put(&mut column.values);
        if let Some(length) = argument.length() {
            column.elements += length as u64;
            column.elements.put(&mut column.ends);
        }
    }

    /// How many items go on together: the next, and those after it that the device hasn't given up on.
    pub(super) fn next_row(&self) -> Option<usize> {
        let later = self.results.iter().flat_map(|results| results.has_given_up.iter().skip(self.asked + 1));
        (self.asked < self.items).then(|| 1 + later.take_while(|&&flag| flag == 0).count())
    }

    /// The next item's result, unless the CPU is to make that.
    #[inline]
    pub(super) fn take<T: Plain>(&mut self) -> Option<T> {
        let nth = self.asked;
        self.asked += 1;
        let results = self.results.as_ref().filter(|results| results.has_given_up[nth] == 0)?;
        let result = T::take(&results.values, &mut (nth * (results.values.len() / self.items)));
        (!result.has_nan()).then_some(result).inspect(|_| self.taken += 1)
    }
}

impl Parcel for Batch {
    fn skip(&mut self) {
        self.asked += usize::from(self.has_run);
    }
}
