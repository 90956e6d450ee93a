use crate::running::Running;
use crate::support::{Folder, run};

/// Three processes give the sequential rows. The workers are given none of `args`.
pub fn assert_same_on_a_cluster(args: &str, input: &[u8]) {
    let folder = Folder::new();
    let [(_first, one), (_second, other)] = [(); 2].map(|()| Running::worker(&folder));
    let sequential = run(&format!("run - --variant sequential {args}"), input);
    assert!(sequential.rows().len() > 10);
    for variant in ["hash", "otf", "hash --workers 5", "otf --workers 3"] {
        let outcome = run(&format!("run - --variant {variant} --cluster {one},{other} {args}"), input);
        assert!(outcome.rows() == sequential.rows(), "{variant} differs with {args}");
        assert!(variant.starts_with("hash") || outcome.out == sequential.out, "otf keeps the order");
        // The line of symbols comes from the windows, which `hash` has had to bring back.
        let counts = |said: &str| said.lines().find(|line| line.starts_with("forecasts")).unwrap().to_owned();
        assert_eq!(counts(&outcome.said), counts(&sequential.said));
    }
}

#[test]
fn workers_give_the_sequential_rows() {
    let ticks = run("generate --quotes 6000 --symbols 20 --hot 0.4 --trade-share 0.2", "").out;
    assert_same_on_a_cluster("--window 40 --slide 7 --model reversion --horizon 2s", ticks.as_bytes());
}

#[test]
fn a_lost_worker_fails_a_run_that_waits_for_input_and_its_rows_are_kept() {
    let folder = Folder::new();
    let (worker, address) = Running::worker(&folder);
    let mut running =
        Running::start(&folder, &format!("run - --window 1 --slide 1 --db results.db --cluster {address}"));
    running.send("symbol,time,bid,ask\nA,2024-01-02T03:04:05Z,1,2\n");
    assert!(running.next_line().starts_with("symbol,") && running.next_line().starts_with("A,0,"));
    worker.signal("KILL");
    let (outcome, message) = (running.finish(), format!("host {address}: it closed the connection"));
    outcome.fails_with(&message);
    assert!(!outcome.said.contains("panicked"), "{}", outcome.said);
    assert_eq!(folder.query("select count(*) from results"), ["1"]);
    assert!(folder.run("report results.db -o -").out.contains(&message));
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    folder.write("in.csv", "symbol,time,bid,ask\n");
    folder.run("run in.csv --variant farm --cluster 1").fails_with("--cluster goes with --variant hash or otf");
    folder.run("run in.csv --cluster nowhere").fails_with("host nowhere: expected HOST:PORT");
    let (_worker, address) = Running::worker(&folder);
    folder.run(&format!("worker --listen {address}")).fails_with(&format!("cannot listen on {address}"));
}
