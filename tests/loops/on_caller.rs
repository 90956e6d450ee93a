//! `#[stream(on = caller)]`.

use crate::support::{Gate, watched};
use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;

/// Like a database connection, it is used through a shared reference, and is neither `Send` nor `Sync`.
struct Connection(Rc<Vec<u32>>, RefCell<Vec<u32>>);

impl Connection {
    fn row(&self, at: usize) -> Option<u32> {
        self.0.get(at).copied()
    }

    fn store(&self, value: u32) -> Result<(), Box<dyn std::error::Error>> {
        self.1.borrow_mut().push(value);
        if value < 1_000_000 { Ok(()) } else { Err("too large".into()) }
    }
}

same_when_erased! { both_ends_share_what_is_not_send (500)(2000):
    fn run(rows: u32) -> (Result<(), String>, Vec<u32>, Vec<u8>) {
        let (connection, mut log) = (Connection(Rc::new((0..rows).collect()), RefCell::default()), Vec::new());
        let copy = |out: &mut dyn Write| -> Result<(), Box<dyn std::error::Error>> {
            #[stream(ahead(connection), on = caller)]
            for at in 0.. {
                let Some(n) = connection.row(at) else { break };
                #[farm(2)]
                let square = n * n;
                connection.store(square)?;
                #[kernel]
                let text = square.to_string();
                writeln!(out, "{text}")?;
            }
            Ok(())
        };
        let result = copy(&mut io::BufWriter::new(&mut log)).map_err(|error| error.to_string());
        (result, connection.1.into_inner(), log)
    }
}

#[test]
fn plain_statements_stay_and_the_others_move() {
    thread_local!(static COUNT: Cell<u32> = const { Cell::new(0) });

    #[repara::pipeline]
    fn run(both: &Gate) -> u32 {
        #[stream(on = caller)]
        for n in 0..300 {
            COUNT.set(COUNT.get() + 1);
            #[farm(2)]
            if n < 2 {
                both.pass();
                both.wait_for(2);
            }
            #[stream(flatten)]
            for part in 0..2 {
                COUNT.set(COUNT.get() + 1);
                if part == 1 {
                    #[kernel]
                    std::hint::black_box(n);
                    COUNT.set(COUNT.get() + 1);
                }
                COUNT.set(COUNT.get() + 1);
            }
        }
        COUNT.get()
    }
    assert_eq!(watched(|| run(&Gate::default())), 300 * 6);
}

#[test]
fn items_do_not_wait_for_a_source_that_waits_on_a_channel() {
    #[repara::pipeline]
    fn serve(requests: mpsc::Receiver<u32>, replies: Rc<mpsc::Sender<u32>>) {
        #[stream(on = caller)]
        for request in requests {
            #[farm(2)]
            let reply = request * 2;
            replies.send(reply).unwrap();
        }
    }
    watched(|| {
        let ((request, requests), (replies, reply)) = (mpsc::channel(), mpsc::channel());
        let server = thread::spawn(move || serve(requests, Rc::new(replies)));
        for burst in [1, 3000, 1, 5] {
            (0..burst).for_each(|n| request.send(n).unwrap());
            (0..burst).for_each(|n| assert_eq!(reply.recv(), Ok(2 * n)));
        }
        drop(request);
        server.join().unwrap();
    });
}
