//! Symbols are dealt into groups. A tick is too little work to hand to another core, and a block's ticks of one group are enough.

use crate::symbol::Symbol;
use crate::tick::RawTick;
use serde::{Deserialize, Serialize};

const MOST_GROUPS: usize = 64;
/// More would share the work out more evenly, but each is fetched from another core on its own.
const GROUPS_PER_WORKER: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group(u8);

/// How many groups there are. It is a power of two, so each is made of whole groups of the finest.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Grouping(usize);

impl Grouping {
    pub const FINEST: Self = Self(MOST_GROUPS);

    pub fn for_workers(workers: usize) -> Self {
        Self((GROUPS_PER_WORKER * workers).next_power_of_two().min(MOST_GROUPS))
    }

    #[inline]
    pub fn of(self, symbol: Symbol) -> Group {
        Group((symbol.number() & (self.0 - 1)) as u8)
    }

    /// The group that has one of the finest.
    pub fn around(self, Group(finest): Group) -> Group {
        Group(finest % self.0 as u8)
    }

    pub fn all(self) -> impl Iterator<Item = Group> {
        (0..self.0 as u8).map(Group)
    }

    /// The ticks of each group that has any, in their order.
    pub fn sort(self, ticks: &[RawTick]) -> Vec<(Group, Vec<RawTick>)> {
        let (mut counts, place) = ([0; MOST_GROUPS], |tick: &RawTick| usize::from(self.of(tick.symbol()).0));
        ticks.iter().for_each(|tick| counts[place(tick)] += 1);
        let mut groups = Vec::from_iter(self.all().zip(counts.map(Vec::with_capacity)));
        ticks.iter().for_each(|tick| groups[place(tick)].1.push(*tick));
        groups.retain(|(_, ticks)| !ticks.is_empty());
        groups
    }
}

/// A value for each symbol, stored so that those of each of the finest groups can be moved together.
#[derive(Serialize, Deserialize)]
pub struct BySymbol<T>(Vec<Vec<T>>);

impl<T> Default for BySymbol<T> {
    fn default() -> Self {
        Self(Grouping::FINEST.all().map(|_| Vec::new()).collect())
    }
}

impl<T: Default> BySymbol<T> {
    #[inline(always)]
    pub fn entry(&mut self, symbol: Symbol) -> &mut T {
        let (group, place) = (&mut self.0[symbol.number() % MOST_GROUPS], symbol.number() / MOST_GROUPS);
        if place >= group.len() {
            group.resize_with(place + 1, T::default);
        }
        &mut group[place]
    }

    pub fn has(&self, Group(group): Group) -> bool {
        !self.0[usize::from(group)].is_empty()
    }

    /// At most one of the two has that group.
    pub fn move_group(&mut self, Group(group): Group, to: &mut Self) {
        to.0[usize::from(group)].append(&mut self.0[usize::from(group)]);
    }
}
