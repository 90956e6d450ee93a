//! In which order a farm's results go on.

use super::emitter::Batch;
use super::item::Item;
use foldhash::HashMap;
use std::collections::VecDeque;

/// The order that a farm restores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// That in which the items came.
    Total,
    /// That order, within each key.
    ByKey,
    /// None.
    Any,
}

/// How a farm's results come to its collector.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// With the items that they entered with, as they do on demand.
    InBatches,
    Singly,
    /// Singly, and one that has ended needn't wait for its turn, as it would behind its copies or under a capacity.
    Independent,
}

/// The results whose turn has come.
pub(crate) struct Collected {
    pub onward: Vec<Item>,
    pub ended: Vec<Item>,
}

pub(crate) struct Collector {
    early: Early,
    /// The ticket of the next item that enters the farm.
    issued: u32,
    held: usize,
}

/// The results that wait for an earlier one.
enum Early {
    None,
    /// By their first item's place. `next` is the place that is awaited.
    Batches {
        next: u64,
        batches: HashMap<u64, Vec<Item>>,
    },
    /// A ring with a place for each ticket from `next` on. Its length is a power of two.
    Items {
        next: u32,
        marks: Vec<Mark>,
        places: Vec<Option<Item>>,
        keeps_ended: bool,
    },
    /// Each key's tickets in order, and each ticket's key and result.
    Keys {
        tickets: Vec<VecDeque<u32>>,
        results: HashMap<u32, (u8, Option<Item>)>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Awaited,
    Gone,
    Held,
}

impl Collector {
    pub fn new(order: Order, arrival: Arrival) -> Self {
        let early = match order {
            Order::Any => Early::None,
            Order::Total if arrival == Arrival::InBatches => Early::Batches { next: 0, batches: HashMap::default() },
            Order::Total => {
                Early::Items { next: 0, marks: Vec::new(), places: Vec::new(), keeps_ended: arrival == Arrival::Singly }
            }
            Order::ByKey => {
                Early::Keys { tickets: (0..256).map(|_| VecDeque::new()).collect(), results: HashMap::default() }
            }
        };
        Self { early, issued: 0, held: 0 }
    }

    pub fn held(&self) -> usize {
        self.held
    }

    /// Notes the order of items that enter the farm.
    pub fn expect(&mut self, items: &mut [Item]) {
        if let Early::None | Early::Batches { .. } = self.early {
            return;
        }
        for item in &mut *items {
            item.ticket = self.issued;
            self.issued = self.issued.wrapping_add(1);
        }
        match &mut self.early {
            Early::Items { next, marks, places, .. } => {
                let length = (self.issued.wrapping_sub(*next) as usize).next_power_of_two();
                if length > marks.len() {
                    widen(marks, *next, length, Mark::Awaited);
                    widen(places, *next, length, None);
                }
            }
            Early::Keys { tickets, results } => items.iter().for_each(|item| {
                tickets[usize::from(item.next.key())].push_back(item.ticket);
                results.insert(item.ticket, (item.next.key(), None));
            }),
            Early::None | Early::Batches { .. } => {}
        }
    }

    /// If the stage `is_last`, all its items have ended.
    pub fn collect(&mut self, Batch { first, mut items }: Batch, is_last: bool) -> Collected {
        self.held += items.len();
        match &mut self.early {
            Early::None => {}
            Early::Batches { next, batches } if first == *next => {
                while let Some(more) = batches.remove(&(first + items.len() as u64)) {
                    items.extend(more);
                }
                *next += items.len() as u64;
            }
            Early::Batches { batches, .. } => drop(batches.insert(first, std::mem::take(&mut items))),
            Early::Items { next, marks, places, keeps_ended } => {
                let (mask, start, mut onward) = (marks.len() - 1, *next, Vec::new());
                items.retain(|item| {
                    let (at, is_gone) = (item.ticket as usize & mask, !*keeps_ended && item.next.has_ended());
                    marks[at] = if is_gone { Mark::Gone } else { Mark::Held };
                    if !is_gone {
                        places[at] = Some(*item);
                    }
                    is_gone
                });
                loop {
                    match std::mem::replace(&mut marks[*next as usize & mask], Mark::Awaited) {
                        Mark::Awaited => break,
                        Mark::Gone => {}
                        Mark::Held => onward.extend(places[*next as usize & mask]),
                    }
                    *next = next.wrapping_add(1);
                }
                self.held -= next.wrapping_sub(start) as usize;
                return if *keeps_ended { sort_out(onward) } else { Collected { onward, ended: items } };
            }
            Early::Keys { tickets, results } => {
                for item in std::mem::take(&mut items) {
                    let (key, result) = results.get_mut(&item.ticket).expect("it was expected");
                    *result = Some(item);
                    let of_key = &mut tickets[usize::from(*key)];
                    while let Some(ticket) = of_key.pop_front_if(|ticket| results[ticket].1.is_some()) {
                        items.extend(results.remove(&ticket).and_then(|(_, result)| result));
                    }
                }
            }
        }
        self.held -= items.len();
        if is_last { Collected { onward: Vec::new(), ended: items } } else { sort_out(items) }
    }
}

fn sort_out(mut items: Vec<Item>) -> Collected {
    match items.iter().filter(|item| item.next.has_ended()).count() {
        0 => Collected { onward: items, ended: Vec::new() },
        all if all == items.len() => Collected { onward: Vec::new(), ended: items },
        _ => Collected { onward: items.extract_if(.., |item| !item.next.has_ended()).collect(), ended: items },
    }
}

/// Keeps what the ring has for each ticket from `first` on.
fn widen<T: Copy>(ring: &mut Vec<T>, first: u32, length: usize, blank: T) {
    let old = std::mem::replace(ring, vec![blank; length]);
    for ticket in (0..old.len()).map(|nth| (first as usize).wrapping_add(nth)) {
        ring[ticket % length] = old[ticket % old.len()];
    }
}
