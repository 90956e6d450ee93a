//! When the device is used, and what is said of that.

use crate::support::watched;
use crate::{is_rerun, on_a_device, report_of, rerun};
use repara::profile::Profile;
use repara::{Error, ErrorKind, Options, device};
use std::env;

/// The loader then finds no driver.
const NO_DRIVER: (&str, &str) = ("OCL_ICD_VENDORS", "/nowhere");

#[device]
fn at(n: u64, table: &[u64]) -> u64 {
    table[n as usize % table.len()].wrapping_mul(n)
}

#[repara::pipeline]
fn check(options: Options, count: u64, table: &[u64]) {
    let mut next = 0;
    #[stream(with = options)]
    for n in 0..count {
        #[farm(target(gpu))]
        let found = at(n, table);
        assert_eq!((n, found), (next, at(n, table)));
        next += 1;
    }
    assert_eq!(next, count);
}

/// Calls the loop until its profile gives this reason.
fn run_until(reason: &'static str) -> Profile {
    let profile = Profile::new();
    watched(move || {
        loop {
            check(Options::new().profile(&profile), 50_000, &[3, 5]);
            let why = report_of(&profile).why;
            if why.contains(reason) {
                return profile;
            }
            assert!(why.contains("yet to run") || why.contains("on trial"), "{why}");
        }
    })
}

#[test]
fn with_no_driver_the_loop_runs_on_threads_unless_a_device_is_required() {
    if !is_rerun() {
        return ["auto", "require"]
            .into_iter()
            .for_each(|gpu| assert!(rerun(&[("REPARA_GPU", gpu), NO_DRIVER]).is_some()));
    } else if env::var("REPARA_GPU").unwrap() == "auto" {
        return assert_eq!(report_of(&run_until("there is no GPU")).items, 0);
    }
    let error = Error::catch(|| check(Options::new(), 1, &[])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert_eq!(
        error.to_string(),
        "pipeline `check` cannot start: REPARA_GPU is `require`, but there is no OpenCL device"
    );
}

#[test]
fn items_stay_in_order_while_the_loop_moves_to_the_device_and_back() {
    if !is_rerun() {
        return drop(rerun(&[("REPARA_GPU", "any")]));
    }
    assert!(report_of(&run_until("on the device, and")).items > 0);
}

#[test]
fn the_profile_says_which_ran_and_why() {
    if is_rerun() {
        return check(Options::new(), 1000, &[1]);
    }
    let said = |gpu| rerun(&[("REPARA_GPU", gpu), ("REPARA_PROFILE", "1")]);
    assert!(said("off").unwrap().contains("`found`: no item ran on a device; REPARA_GPU is `off`"));
    said("require").inspect(|said| assert!(said.contains("`found`: 1000 items ran on "), "{said}"));
}

#[test]
fn a_word_that_means_nothing_is_refused() {
    if !is_rerun() {
        return drop(rerun(&[("REPARA_GPU", "yes")]));
    }
    let error = Error::catch(|| check(Options::new(), 1, &[1])).unwrap_err().to_string();
    assert!(error.ends_with("REPARA_GPU must be off, auto, any or require, not \"yes\""), "{error}");
}

#[test]
fn when_the_device_fails_its_items_run_on_the_cpu() {
    if !is_rerun() {
        // PoCL then has no room for the table. Another driver would.
        return drop(rerun(&[("REPARA_GPU", "require"), ("POCL_MEMORY_LIMIT", "1")]));
    }
    let profile = Profile::new();
    check(Options::new().profile(&profile), 20_000, &vec![7; (256 << 17) + 1]);
    let report = report_of(&profile);
    let is_pocl = ["pthread", "cpu"].iter().any(|start| report.name.as_ref().unwrap().starts_with(start));
    assert_eq!(report.items == 0 && report.reruns > 0 && report.why.contains("has failed"), is_pocl, "{report}");
}

#[test]
fn a_function_that_no_device_can_run_says_why() {
    #[device]
    fn is_even(n: u32) -> bool {
        n == 0 || is_odd(n - 1)
    }
    #[device]
    fn is_odd(n: u32) -> bool {
        n != 0 && is_even(n - 1)
    }
    #[repara::pipeline]
    fn run(all: &mut Vec<bool>) {
        #[map(target(gpu))]
        for n in 0..3 {
            all.push(is_even(n));
        }
    }
    on_a_device(|| {
        let error = Error::catch(|| run(&mut Vec::new())).unwrap_err().to_string();
        assert!(error.ends_with("but `is_even` comes to call itself, which no device allows"), "{error}");
    });
}

#[test]
fn a_method_of_the_users_own_is_not_taken_for_the_standard_one() {
    trait Parity {
        fn is_power_of_two(&self) -> bool;
    }
    impl Parity for i32 {
        fn is_power_of_two(&self) -> bool {
            self.unsigned_abs().is_power_of_two()
        }
    }
    #[device]
    fn is_power(n: i32) -> bool {
        n.is_power_of_two()
    }
    #[repara::pipeline]
    fn run(all: &mut Vec<bool>) {
        #[map(target(gpu))]
        for n in -2..0 {
            all.push(is_power(n));
        }
    }
    on_a_device(|| {
        let error = Error::catch(|| run(&mut Vec::new())).unwrap_err().to_string();
        assert!(error.ends_with("but `is_power_of_two` has no translation for i32"), "{error}");
    });
}

#[test]
fn several_small_threads_may_load_the_driver_at_once() {
    macro_rules! loop_of_its_own {
        () => {{
            #[repara::pipeline]
            fn run(all: &mut Vec<u64>) {
                #[map(target(gpu))]
                for n in 0..3 {
                    all.push(at(n, &[5]));
                }
            }
            run as fn(&mut Vec<u64>)
        }};
    }
    on_a_device(|| {
        let start = &std::sync::Barrier::new(3);
        std::thread::scope(|scope| {
            let threads = [loop_of_its_own!(), loop_of_its_own!(), loop_of_its_own!()].map(|run| {
                let body = move || {
                    let mut all = Vec::new();
                    start.wait();
                    run(&mut all);
                    all
                };
                std::thread::Builder::new().stack_size(96 << 10).spawn_scoped(scope, body).unwrap()
            });
            assert_eq!(threads.map(|thread| thread.join().unwrap()), [[0, 5, 10]; 3]);
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_driver_is_left_none_of_the_programs_signals() {
    let caught = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        // The C library uses some of the later ones.
        u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff
    };
    on_a_device(move || {
        let before = caught();
        check(Options::new(), 1000, &[1]);
        assert_eq!(caught(), before);
    });
}
