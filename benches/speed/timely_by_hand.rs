//! The job of `cluster.rs` as a timely program: two processes of one worker each, a batch for each timestamp, a few
//! batches in flight, and the results put in order in the first process.

use crate::work::{Work, fold};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Instant;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{Allocator, Hooks};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange, Input, Inspect, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

const BATCHES_IN_FLIGHT: u64 = 4;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Setting {
    pub batch: u64,
    /// The first process runs every other item itself.
    pub shares_work: bool,
    /// A worker that has no timer spins instead.
    pub parks: bool,
}

pub fn serve(listener: &TcpListener) {
    for mut socket in listener.incoming().flatten() {
        let mut job = [b' '; 128];
        socket.read_exact(&mut job).unwrap();
        let (setting, work) = serde_json::from_slice(&job).unwrap();
        process(1, socket, setting, work, 0);
    }
}

pub fn run(address: &str, setting: Setting, work: Work, items: u64) -> u64 {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(format!("{:128}", serde_json::to_string(&(setting, work)).unwrap()).as_bytes()).unwrap();
    process(0, socket, setting, work, items)
}

fn process(index: usize, socket: TcpStream, setting: Setting, work: Work, items: u64) -> u64 {
    let Setting { batch, shares_work, parks } = setting;
    socket.set_nodelay(true).unwrap();
    let (hooks, mut sockets) = (Hooks::default(), vec![None, None]);
    sockets[1 - index] = Some(socket);
    let local = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
    let (mut builders, _threads) = initialize_networking_from_sockets(local, sockets, index, 1, hooks).unwrap();
    let mut worker =
        Worker::new(Default::default(), Allocator::Tcp(builders.remove(0).build()), parks.then(Instant::now));

    let (mut input, probe) = (InputHandle::new(), ProbeHandle::new());
    let batches = Rc::new(RefCell::new(BTreeMap::<u64, Vec<u64>>::new()));
    let arrived = batches.clone();
    worker.dataflow::<u64, _, _>(|scope| {
        let source = scope.input_from(&mut input).container::<Vec<u64>>();
        let results =
            source.exchange(move |&item| if shares_work { item } else { 1 }).map(move |item| (item, work.on(item)));
        results
            .exchange(|_| 0)
            .inspect_core(move |seen| {
                let Ok((_, results)) = seen else { return };
                let (time, mut arrived) = (results.first().map_or(0, |(item, _)| item / batch), arrived.borrow_mut());
                let slots = arrived.entry(time).or_insert_with(|| vec![0; batch.min(items - time * batch) as usize]);
                results.iter().for_each(|&(item, result)| slots[(item - time * batch) as usize] = result);
            })
            .probe_with(&probe);
    });
    let mut sum = 0;
    let mut take_up_to = |worker: &mut Worker, time: u64| {
        worker.step_or_park_while(None, || probe.less_than(&time));
        while let Some(done) = batches.borrow_mut().first_entry().filter(|first| *first.key() < time) {
            done.remove().into_iter().for_each(|result| fold(&mut sum, result));
        }
    };
    for time in 0..items.div_ceil(batch) {
        (time * batch..items.min((time + 1) * batch)).for_each(|item| input.send(item));
        input.advance_to(time + 1);
        take_up_to(&mut worker, (time + 1).saturating_sub(BATCHES_IN_FLIGHT));
    }
    drop(input);
    take_up_to(&mut worker, u64::MAX);
    while worker.has_dataflows() {
        worker.step_or_park(None);
    }
    sum
}
