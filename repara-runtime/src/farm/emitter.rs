use super::Parcel;
use super::reorder::{Order, Tickets, Turn};
use super::router::{Dealer, Router};
use crate::flow::Flow;
use crate::halt::Halt;
use crate::queue::Sender;
use crate::stage::Consumer;

pub(super) struct Emitter<'a, R, K, J, X> {
    pub router: &'a mut R,
    pub order: &'a mut Order<K>,
    /// One for each worker, or one for the pool.
    pub lanes: Vec<Sender<Parcel<J>>>,
    pub tickets: Option<Tickets>,
    pub halt: &'a Halt<X>,
}

impl<I, R: Router<I>, K: FnMut(&I) -> u64, X> Consumer<I> for Emitter<'_, R, K, R::Job, X> {
    #[inline]
    fn push(&mut self, number: u64, item: I) {
        self.halt.run(
            number,
            item,
            #[inline(always)]
            |item| {
                let key = self.order.key(&item);
                self.router.deal(item, &mut Deal { number, key, lanes: &mut self.lanes, tickets: &mut self.tickets });
                Flow::<(), X>::Skip
            },
        );
    }
}

/// The dealing of one item.
struct Deal<'a, J> {
    number: u64,
    key: Option<u64>,
    lanes: &'a mut [Sender<Parcel<J>>],
    tickets: &'a mut Option<Tickets>,
}

impl<J> Deal<'_, J> {
    #[inline]
    fn turn(&mut self) -> Turn {
        self.tickets.as_mut().map_or(Turn::NONE, |tickets| tickets.issue(self.key))
    }

    #[inline]
    fn send(&mut self, worker: usize, turn: Turn, content: J) {
        self.lanes[worker].send(Parcel { number: self.number, turn, content });
    }
}

impl<J> Dealer<J> for Deal<'_, J> {
    #[inline]
    fn workers(&self) -> usize {
        self.lanes.len()
    }

    #[inline]
    fn run(&mut self, worker: usize, content: J) {
        let turn = self.turn();
        self.send(worker, turn, content);
    }

    #[inline]
    fn run_copy(&mut self, worker: usize, content: J) {
        let turn = self.turn().of_copy();
        self.send(worker, turn, content);
    }

    #[inline]
    fn tell(&mut self, worker: usize, content: J) {
        self.send(worker, Turn::NONE, content);
    }
}
