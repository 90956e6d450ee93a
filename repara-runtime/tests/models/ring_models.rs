use crate::ring::{Producer, ring};
use crate::{explore, retry};
use loom::thread;
use std::sync::Arc;

fn send<T>(producer: &mut Producer<T>, capacity: usize, item: T) {
    if !producer.has_reserved() {
        let room = retry(|| Some(capacity - producer.len()).filter(|&room| room > 0));
        producer.reserve(room);
    }
    producer.push(item);
}

#[test]
fn items_arrive_in_order_over_several_laps() {
    for capacity in [1, 2] {
        explore(move || {
            let (mut producer, mut consumer) = ring(capacity);
            let sender = thread::spawn(move || (0..4).for_each(|item| send(&mut producer, capacity, Box::new(item))));
            for item in 0..4 {
                assert_eq!(retry(|| consumer.peek().map(|item| **item)), item);
                assert_eq!(consumer.pop(), Some(Box::new(item)));
            }
            sender.join().unwrap();
            assert_eq!(consumer.pop(), None);
        });
    }
}

#[test]
fn what_is_left_is_dropped_once() {
    explore(|| {
        let (original, (mut producer, mut consumer)) = (Arc::new(()), ring(2));
        let items = vec![original.clone(); 2];
        let sender = thread::spawn(move || items.into_iter().for_each(|item| send(&mut producer, 2, item)));
        consumer.pop();
        sender.join().unwrap();
        drop(consumer);
        assert_eq!(Arc::strong_count(&original), 1);
    });
}
