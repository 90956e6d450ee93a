use super::Parcel;
use super::belt::Start;
use super::reorder::{Order, Tickets, Turn};
use super::router::{Dealer, Router};
use crate::flow::Flow;
use crate::halt::Halt;
use crate::profile::KeyCounter;
use crate::queue::Sender;
use crate::stage::Consumer;

pub(super) struct Emitter<'a, R, K, J, O, X> {
    pub router: &'a mut R,
    pub order: &'a mut Order<K>,
    /// Only for an order by key.
    pub tickets: Option<Tickets>,
    pub outlet: Outlet<J, O>,
    pub halt: &'a Halt<X>,
}

/// The way to the workers.
#[repr(u8)]
pub(super) enum Outlet<J, O> {
    Belt(Start<J, O>),
    Lanes(Lanes<J>),
}

/// A queue to each worker.
pub(super) struct Lanes<J> {
    pub jobs: Vec<Sender<Parcel<J>>>,
    /// Under total order, tells the collector which worker got each job.
    pub dealt: Option<Sender<u16>>,
    pub keys: Option<KeyCounter>,
}

impl<I, R: Router<I>, K: FnMut(&I) -> u64, O, X> Consumer<I> for Emitter<'_, R, K, R::Job, O, X> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, number: u64, item: I) {
        let Self { router, order, tickets, outlet, halt } = self;
        if let (true, None, Outlet::Belt(belt)) = (R::ON_DEMAND, &tickets, &mut *outlet) {
            // None of the user's code runs here, so nothing can panic.
            return router.deal(item, &mut Deal { number, keyed: None, to: belt });
        }
        halt.run(
            number,
            item,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |item| {
                let keyed = order.key(&item).zip(tickets.as_mut());
                match outlet {
                    Outlet::Belt(to) if R::ON_DEMAND => router.deal(item, &mut Deal { number, keyed, to }),
                    Outlet::Lanes(to) if !R::ON_DEMAND => router.deal(item, &mut Deal { number, keyed, to }),
                    _ => unreachable!("the router's type decides the outlet"),
                }
                Flow::<(), X>::Skip
            },
        );
    }
}

/// The dealing of one item.
struct Deal<'a, D> {
    number: u64,
    keyed: Option<(u64, &'a mut Tickets)>,
    to: &'a mut D,
}

impl<D> Deal<'_, D> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn turn(&mut self) -> Option<Turn> {
        self.keyed.as_mut().map(|(key, tickets)| tickets.issue(*key))
    }
}

impl<J, O> Dealer<J> for Deal<'_, Start<J, O>> {
    fn workers(&self) -> usize {
        1
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run(&mut self, _: usize, job: J) {
        let turn = self.turn();
        self.to.load(self.number, turn, job);
    }
}

impl<J> Deal<'_, Lanes<J>> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn send(&mut self, worker: usize, turn: Turn, content: J) {
        if let Some(dealt) = &mut self.to.dealt {
            dealt.put(worker as u16);
        }
        self.to.jobs[worker].send(Parcel { number: self.number, turn, content });
    }
}

impl<J> Dealer<J> for Deal<'_, Lanes<J>> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn workers(&self) -> usize {
        self.to.jobs.len()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run(&mut self, worker: usize, job: J) {
        let turn = self.turn().unwrap_or(Turn::NONE);
        self.send(worker, turn, job);
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn note_key(&mut self, hash: u64) {
        if let Some(keys) = &mut self.to.keys {
            keys.note(hash);
        }
    }

    #[inline]
    fn run_copy(&mut self, worker: usize, job: J) {
        let turn = self.turn().unwrap_or(Turn::NONE).of_copy();
        self.send(worker, turn, job);
    }
}
