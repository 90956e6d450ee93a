//! Pipelines in one process share the cores, so this is one test, alone in its process.
#![cfg(target_os = "linux")]

use repara::{Options, Pinning};

fn mask() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap().into_iter().map(|core| core.id).collect()
}

/// The masks of the source and of the kernel, and what `inside` gives in the kernel.
#[repara::pipeline]
fn masks<R: Send>(options: Options, inside: impl Fn() -> R + Sync) -> (Vec<usize>, Vec<usize>, R) {
    #[stream(with = options)]
    loop {
        let source = mask();
        #[kernel(name = "look")]
        return (source, mask(), inside());
    }
}

#[repara::pipeline]
fn worker_masks(options: Options, workers: usize) -> Vec<Vec<usize>> {
    let mut all = Vec::new();
    #[stream(with = options)]
    for _ in 0..workers {
        #[farm(workers, round_robin)]
        let mask = mask();
        all.push(mask);
    }
    all
}

#[test]
fn pinning() {
    let allowed = mask();
    let (first, last) = (allowed[0], allowed[allowed.len() - 1]);
    let unpinned = (allowed.clone(), allowed.clone(), ());

    assert_eq!(masks(Options::new(), || ()), unpinned, "nothing is pinned unless asked");
    let auto = || Options::new().pinning(Pinning::Auto);
    assert_eq!(masks(Options::new().pin("source", [last]).pin("look", [first]), || ()), (vec![last], vec![first], ()));
    assert_eq!(mask(), allowed, "the caller's mask is restored");
    assert_eq!(
        masks(Options::new().pin("source", [last]), || ()).1,
        allowed,
        "a stage doesn't inherit the caller's pin"
    );
    assert_eq!(worker_masks(Options::new().pin("mask", [last, first]), 3), [[last], [first], [last]]);
    assert!(worker_masks(auto(), allowed.len()).iter().all(|mask| *mask == allowed), "too many threads to pin");

    let nested = masks(Options::new().pin("look", [first]), || masks(Options::new().pinning(Pinning::Off), || ())).2;
    assert_eq!(nested.1, allowed, "a nested pipeline sees every core");

    let panicked = std::panic::catch_unwind(|| masks(Options::new().pin("source", [first]), || panic!("in a stage")));
    assert!(panicked.is_err() && mask() == allowed, "the mask is restored after a panic");

    if std::thread::available_parallelism().unwrap().get() >= 2 {
        // Twice, since the first run must give its cores back.
        for _ in 0..2 {
            let (source, kernel, (_, second, ())) = masks(auto(), || masks(auto(), || ()));
            assert!(source.len() == 1 && kernel.len() == 1 && source != kernel, "{source:?} {kernel:?}");
            assert!(second != source && second != kernel, "a second pipeline piled onto {second:?}");
        }
    }

    assert!(core_affinity::set_for_current(core_affinity::CoreId { id: last }));
    assert_eq!(masks(auto(), || ()), (vec![last], vec![last], ()), "only allowed cores are used");
}
