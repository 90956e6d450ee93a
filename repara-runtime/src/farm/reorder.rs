//! Restores the order within each key after the workers, in bounded memory.
//!
//! The emitter gives each item a ticket, and names the earlier ticket that it must follow: its key's previous one. The
//! collector holds a result until that one has gone. The emitter issues no ticket more than a *span* past the oldest that
//! is still out, which bounds what is held.

use super::Parcel;
use super::rest::Saturation;
use crate::bell::{Bell, Patience, Sleeper};
use crate::stage::Consumer;
use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub enum Order<K> {
    Total,
    ByKey(K),
    Any,
}

impl<K> Order<K> {
    pub(super) fn kind(&self) -> Order<()> {
        match self {
            Self::Total => Order::Total,
            Self::ByKey(_) => Order::ByKey(()),
            Self::Any => Order::Any,
        }
    }

    #[inline]
    pub(super) fn key<I>(&mut self, item: &I) -> Option<u64>
    where
        K: FnMut(&I) -> u64,
    {
        match self {
            Self::ByKey(key) => Some(key(item)),
            Self::Total | Self::Any => None,
        }
    }
}

/// The emitter's half and the collector's. Tickets travel as their low 32 bits, so the `span` is below 2³⁰.
pub(super) fn by_key<T>(span: usize, patience: Patience, saturation: Saturation) -> (Tickets, Reorder<T>) {
    let (span, sleeper, progress) = (span as u64, Sleeper::new(patience), Arc::new(Progress::default()));
    let reorder = Reorder { oldest: 0, slots: VecDeque::new(), progress: progress.clone(), bell: sleeper.bell() };
    let latest = HashMap::default();
    (Tickets { next: 0, end: span, span, progress, sleeper, saturation, latest, prune_at: 0 }, reorder)
}

/// An item's place in the order. It travels with every item, so it is packed into eight bytes.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    ticket: u32,
    flags_and_behind: u32,
}

impl Turn {
    const AWAITED: u32 = 1 << 31;
    const OF_COPY: u32 = 1 << 30;
    pub const NONE: Self = Self { ticket: 0, flags_and_behind: 0 };

    /// Under total order, which of its worker's jobs a result came from.
    #[inline]
    pub fn nth(count: u32) -> Self {
        Self { ticket: count, ..Self::NONE }
    }

    #[inline]
    pub fn is_nth(self, count: u32) -> bool {
        self.ticket == count
    }

    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.flags_and_behind) << 32 | u64::from(self.ticket)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self { ticket: bits as u32, flags_and_behind: (bits >> 32) as u32 }
    }

    #[inline]
    pub fn is_awaited(self) -> bool {
        self.flags_and_behind & Self::AWAITED != 0
    }

    #[inline]
    pub fn of_copy(self) -> Self {
        Self { flags_and_behind: self.flags_and_behind | Self::OF_COPY, ..self }
    }

    #[inline]
    pub fn is_of_copy(self) -> bool {
        self.flags_and_behind & Self::OF_COPY != 0
    }

    /// How many tickets back the one to follow is. 0 if there is none.
    #[inline]
    fn behind(self) -> u32 {
        self.flags_and_behind & !(Self::AWAITED | Self::OF_COPY)
    }
}

#[derive(Default)]
struct Progress {
    /// Every ticket below this has gone on.
    oldest: CachePadded<AtomicU64>,
    /// The value of `oldest` at which a waiting emitter resumes.
    wanted: AtomicU64,
}

pub(super) struct Tickets {
    next: u64,
    /// Tickets below this can be issued without a look at `progress`.
    end: u64,
    span: u64,
    progress: Arc<Progress>,
    sleeper: Sleeper,
    saturation: Saturation,
    /// Each key's latest ticket, by the key's hash.
    latest: HashMap<u64, u64>,
    prune_at: usize,
}

impl Tickets {
    #[inline]
    pub fn issue(&mut self, key: u64) -> Turn {
        let ticket = self.take();
        Turn { ticket: ticket as u32, flags_and_behind: Turn::AWAITED | self.behind(key, ticket) }
    }

    /// For a total order, in which each follows the one before.
    #[cfg(feature = "cluster")]
    #[inline]
    pub fn issue_next(&mut self) -> Turn {
        let ticket = self.take();
        Turn { ticket: ticket as u32, flags_and_behind: Turn::AWAITED | u32::from(ticket > 0) }
    }

    #[inline]
    fn take(&mut self) -> u64 {
        if self.next == self.end {
            self.wait_for_room();
        }
        self.next += 1;
        self.next - 1
    }

    fn behind(&mut self, key: u64, ticket: u64) -> u32 {
        if self.latest.len() >= self.prune_at {
            let oldest = self.progress.oldest.load(Ordering::Acquire);
            self.latest.retain(|_, ticket| *ticket >= oldest);
            self.prune_at = (2 * self.latest.len()).max(4096);
        }
        let behind = self.latest.insert(key, ticket).map_or(0, |previous| ticket - previous);
        if behind > self.span { 0 } else { behind as u32 }
    }

    #[cold]
    fn wait_for_room(&mut self) {
        let wanted = self.next - self.span + self.span.div_ceil(4);
        let oldest = || self.progress.oldest.load(Ordering::Acquire);
        if oldest() < wanted {
            let _waiting = crate::profile::Waiting::ForRoom.begin();
            self.saturation.report();
            self.progress.wanted.store(wanted, Ordering::Relaxed);
            self.sleeper.wait_for_room(&mut || oldest() >= wanted);
        }
        self.end = oldest().saturating_add(self.span);
    }
}

enum State<T> {
    Absent,
    Held(Parcel<Option<T>>),
    Gone,
}

struct Slot<T> {
    state: State<T>,
    /// How many tickets on a result is held for this one. 0 if none is.
    follower: u32,
}

pub(super) struct Reorder<T> {
    oldest: u64,
    /// From ticket `oldest` on.
    slots: VecDeque<Slot<T>>,
    progress: Arc<Progress>,
    bell: Bell,
}

impl<T> Reorder<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn arrive(&mut self, result: Parcel<Option<T>>, next: &mut impl Consumer<T>) {
        if result.turn.is_nth(self.oldest as u32) && self.slots.is_empty() {
            self.oldest += 1;
            result.deliver(next);
        } else {
            self.arrive_among_others(result, next);
        }
    }

    #[inline(never)]
    fn arrive_among_others(&mut self, mut result: Parcel<Option<T>>, next: &mut impl Consumer<T>) {
        let turn = result.turn;
        let mut at = turn.ticket.wrapping_sub(self.oldest as u32) as usize;
        while self.slots.len() <= at {
            self.slots.push_back(Slot { state: State::Absent, follower: 0 });
        }
        let leader = at.checked_sub(turn.behind() as usize).filter(|&leader| leader != at);
        if let Some(leader) = leader.filter(|&leader| !matches!(self.slots[leader].state, State::Gone)) {
            self.slots[leader].follower = turn.behind();
            self.slots[at].state = State::Held(result);
            return;
        }
        self.slots[at].state = State::Gone;
        loop {
            result.deliver(next);
            let follower = self.slots[at].follower as usize;
            at += follower;
            match std::mem::replace(&mut self.slots[at].state, State::Gone) {
                State::Held(held) => result = held,
                State::Absent | State::Gone => break,
            }
        }
        while self.slots.pop_front_if(|slot| matches!(slot.state, State::Gone)).is_some() {
            self.oldest += 1;
        }
    }

    pub fn report_progress(&self) {
        self.progress.oldest.store(self.oldest, Ordering::Release);
        if self.bell.has_sleeper() && self.oldest >= self.progress.wanted.load(Ordering::Relaxed) {
            self.bell.wake();
        }
    }
}

impl<T> Drop for Reorder<T> {
    /// Should the collector end early, the emitter mustn't wait for it.
    fn drop(&mut self) {
        self.progress.oldest.store(u64::MAX, Ordering::Release);
        self.bell.wake();
    }
}
