use crate::support::{Gate, watched};
use repara::Options;
use repara::profile::Profile;
use repara_plan::model::Model;
use std::time::{Duration, Instant};

#[repara::pipeline]
fn words(options: Options, lines: usize) -> usize {
    let mut total = 0;
    #[stream(with = options)]
    for line in 0..lines {
        #[kernel(name = "odd")]
        if line % 2 == 0 {
            continue;
        }
        #[stream(flatten)]
        for word in [0, 0, 0, line] {
            #[farm(2, hash(word))]
            let length = word.min(1);
            total += length;
        }
    }
    total
}

#[test]
fn counts_add_up_over_runs_and_make_a_model() {
    let profile = Profile::new();
    for is_sequential in [true, false] {
        let options = Options::new().profile(&profile).sequential(is_sequential);
        assert_eq!(watched(|| words(options, 10_000)), 5000);
    }
    let [report] = &profile.reports()[..] else { panic!("one loop ran") };
    let counts: Vec<_> = report.stages.iter().map(|stage| (stage.threads, stage.items_in, stage.items_out)).collect();
    assert_eq!(counts, [(1, 20_000, 20_000), (1, 20_000, 40_000), (2, 40_000, 40_000), (1, 40_000, 40_000)]);
    assert!(report.runs == 2 && report.latency.is_some() && report.deadline_misses.is_none());
    assert!(report.to_string().contains("\n`words`: 20000 items in "));
    let model: Model = profile.model().parse().unwrap();
    let [_, odd, farm, _] = &model.apps[0].stages[..] else { panic!("{model}") };
    assert!(
        odd.passes == 2.0 && farm.replicable && farm.workers == 2 && (0.68..0.8).contains(&farm.hottest),
        "{model}"
    );
}

#[test]
fn loops_of_one_name_are_kept_apart_and_can_be_read_while_they_run() {
    #[repara::pipeline]
    fn twice(profile: &Profile) -> Vec<u64> {
        let (mut seen, arrived) = (Vec::new(), Gate::default());
        #[stream(with = Options::new().profile(profile))]
        for _ in 0..7 {
            #[kernel]
            arrived.pass();
        }
        #[stream(with = Options::new().profile(profile))]
        for n in 0..3 {
            arrived.wait_for(7 + n);
            seen.push(profile.reports()[1].stages[1].items_in);
            // A stage's items are counted when it hands them on.
            #[kernel]
            std::hint::black_box(n);
            #[kernel]
            arrived.pass();
        }
        seen
    }
    let profile = Profile::new();
    let shared = profile.clone();
    assert_eq!(watched(move || twice(&shared)), [0, 1, 2]);
    let loops: Vec<_> = profile.reports().into_iter().map(|report| (report.name, report.stages[0].items_in)).collect();
    assert_eq!(loops, [("twice".to_owned(), 7), ("twice#2".to_owned(), 3)]);
}

#[test]
fn the_stage_that_works_is_named_and_waiting_for_input_costs_nothing() {
    #[repara::pipeline]
    fn run(options: Options) {
        #[stream(with = options)]
        for _ in 0..20 {
            std::thread::sleep(Duration::from_micros(100));
            #[kernel(name = "fit")]
            let start = cpu_time::ThreadTime::now();
            while start.elapsed() < Duration::from_millis(5) {}
        }
    }
    let profile = Profile::new();
    run(Options::new().profile(&profile));
    let report = profile.reports().remove(0);
    assert!(!report.advice.contains("more workers") && !report.advice.contains("the source"), "{report}");
    assert!(
        report.stages[1].cost.mean > Duration::from_millis(4)
            && report.stages[0].cost.mean < report.stages[1].cost.mean / 4,
        "{report}"
    );
}

#[test]
fn every_item_that_misses_the_deadline_is_counted() {
    for (deadline, misses) in [(Duration::ZERO, 400), (Duration::from_secs(3600), 0)] {
        let profile = Profile::new();
        let options = Options::new().profile(&profile).deadline(deadline);
        watched(|| words(options, 200));
        assert_eq!(profile.reports()[0].deadline_misses, Some(misses));
    }
}

#[test]
fn no_item_is_released_before_its_gap_has_passed() {
    let (start, gap) = (Instant::now(), Duration::from_millis(3));
    assert_eq!(watched(move || words(Options::new().min_gap("odd", gap), 11)), 5);
    assert!(start.elapsed() >= 10 * gap);
}

#[test]
fn a_miss_counts_from_when_the_item_was_due() {
    #[repara::pipeline]
    fn run(options: Options) {
        #[stream(with = options)]
        for n in 0..300 {
            let lateness = Duration::from_secs(if n % 3 == 0 { 40 } else { 0 });
            repara::profile::wait_until(Instant::now() - lateness);
            #[farm(2)]
            std::hint::black_box(n);
        }
    }
    let profile = Profile::new();
    let options = Options::new().profile(&profile).deadline(Duration::from_secs(30));
    watched(|| run(options));
    assert_eq!(profile.reports()[0].deadline_misses, Some(100));
}
