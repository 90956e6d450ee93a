//! A connection that a test can watch and spoil.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Out,
    Back,
}

/// Forwards one connection, and returns its own address. `meddle` gets the bytes with their position, and says whether they
/// go on. The end of a stream comes to it as no bytes.
pub fn to(address: &str, meddle: impl Fn(Way, usize, &mut Vec<u8>) -> bool + Send + Sync + 'static) -> String {
    let (listener, far) = (TcpListener::bind("127.0.0.1:0").unwrap(), address.to_owned());
    let own = listener.local_addr().unwrap().to_string();
    let carry = move |way, mut from: &TcpStream, mut to: &TcpStream| {
        let (mut buffer, mut position) = ([0; 1 << 16], 0);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let mut bytes = buffer[..length].to_vec();
            let _ = meddle(way, position, &mut bytes) && to.write_all(&bytes).is_ok();
            position += length;
        }
        let _ = meddle(way, position, &mut Vec::new()) && to.shutdown(Shutdown::Write).is_ok();
    };
    thread::spawn(move || {
        let (near, far) = (listener.accept().unwrap().0, TcpStream::connect(far).unwrap());
        near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| carry(Way::Out, &near, &far));
            carry(Way::Back, &far, &near);
        });
    });
    own
}
