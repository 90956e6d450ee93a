//! A function's future is `Send` only if the plain one is.

use std::future::ready;
use std::rc::Rc;

#[repara::pipeline]
async fn drops_it_after_an_await() {
    #[stream]
    for n in 0..9 {
        let shared = Rc::new(n);
        ready(()).await;
        drop(shared);
        #[farm(2)]
        ready(n).await;
    }
}

#[repara::pipeline]
async fn lends_it() {
    let shared = Rc::new(1u32);
    #[stream]
    for n in 0..9 {
        let n = n + shared.pow(2);
        #[farm(2)]
        ready(n).await;
    }
}

#[repara::pipeline]
async fn iterates_over_it() {
    #[stream]
    for n in std::iter::repeat_n(Rc::new(1), 9).map(|n| *n) {
        #[farm(2)]
        ready(n).await;
    }
}

#[repara::pipeline]
async fn returns_it() -> Option<Rc<u32>> {
    #[stream]
    for n in 0..9 {
        if n == 5 {
            return Some(Rc::new(n));
        }
        #[farm(2)]
        ready(n).await;
    }
    None
}

fn spawn(_: impl Future + Send) {}

fn main() {
    spawn(drops_it_after_an_await());
    spawn(lends_it());
    spawn(iterates_over_it());
    spawn(returns_it());
}
