//! With the feature `tokio`, a helper has the caller's runtime.

use std::sync::{Barrier, mpsc};

/// The barrier is passed only by two threads.
#[repara::pipeline]
fn spawn_both() -> Vec<tokio::task::JoinHandle<u32>> {
    let (both, mut tasks) = (Barrier::new(2), Vec::new());
    #[stream]
    for n in 1..=2 {
        #[farm(2)]
        let task = {
            both.wait();
            tokio::spawn(async move { n })
        };
        tasks.push(task);
    }
    tasks
}

#[test]
fn a_farm_may_spawn_tasks() {
    let (done, ended) = mpsc::channel();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        done.send(runtime.block_on(async { futures::future::try_join_all(spawn_both()).await.unwrap() }))
    });
    assert_eq!(ended.recv_timeout(std::time::Duration::from_secs(60)).unwrap(), [1, 2]);
}
