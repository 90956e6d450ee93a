use crate::support::{panic_message, watched};
use repara::Options;
use std::collections::BTreeSet;
use std::thread;

fn here() -> String {
    thread::current().name().unwrap_or("caller").to_owned()
}

/// The threads that ran each stage, and the farm's routing.
#[repara::pipeline]
fn threads(options: Options) -> String {
    let (mut seen, routed) = (<[BTreeSet<String>; 3]>::default(), std::sync::Mutex::new(String::from("-")));
    let route = |n: usize| {
        *routed.lock().unwrap() = here();
        n % 2
    };
    #[stream(name = "job", with = options)]
    for n in 0..10 {
        #[kernel]
        let parse = here();
        #[farm(2, name = "fit", route(|_| route(n)))]
        let worker = here();
        seen.iter_mut().zip([parse, worker, here()]).for_each(|(seen, name)| _ = seen.insert(name));
    }
    let [parse, fit, sink] = seen.map(|names| Vec::from_iter(names).join("+"));
    format!("{parse} {} {fit} {sink}", routed.lock().unwrap())
}

#[test]
fn stages_are_fused_and_separated_at_start_up() {
    for (options, expected) in [
        (Options::new().separate("parse"), "parse parse fit.0+fit.1 for_each"),
        (Options::new().fuse("parse").separate("for_each"), "caller caller fit.0+fit.1 for_each"),
        (Options::new().separate("fit").separate("for_each"), "parse parse fit.0+fit.1 for_each"),
        (Options::new().separate("parse").fuse("fit"), "parse - parse for_each"),
        (Options::new().separate("parse").fuse("fit").fuse("for_each"), "parse - parse parse"),
        (Options::new().sequential(true), "caller - caller caller"),
    ] {
        assert_eq!(watched(|| threads(options)), expected);
    }
}

#[test]
fn options_that_do_not_fit_are_clear_errors() {
    for (options, expected) in [
        (
            Options::new().fuse("fitt"),
            "the options name a stage `fitt`, but its stages are `source`, `parse`, `fit`, `for_each`",
        ),
        (Options::new().pin("parse", [100_000]), "stage `parse` is pinned to core 100000, but the cores allowed are ["),
        (Options::new().pin("fit", []), "stage `fit` is pinned to an empty list of cores"),
        (Options::new().fuse("source"), "stage `source` cannot be fused"),
        (Options::new().capacity(0), "a queue's capacity must be from 1 to 1048576, not 0"),
    ] {
        let message = watched(|| panic_message(|| threads(options)));
        assert!(message.starts_with(&format!("pipeline `job` cannot start: {expected}")), "{message}");
    }
}

#[test]
fn a_stage_has_a_main_threads_stack() {
    #[repara::pipeline]
    fn run() -> u8 {
        #[stream]
        for n in 1..2 {
            #[kernel]
            let mut large = [n; 6 << 20];
            if std::hint::black_box(&mut large)[5 << 20] == 1 {
                return large[0];
            }
        }
        0
    }
    assert_eq!(watched(run), 1);
}
