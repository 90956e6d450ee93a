//! A test that needs a device runs itself again with `REPARA_GPU` set. Without OpenCL it says that it is skipped.

#[macro_use]
#[allow(dead_code, reason = "the loop tests use the rest")]
#[path = "../../../loops/support.rs"]
mod support;

mod generated;
mod language;
mod loops;
mod settings;

use repara::profile::{DeviceReport, Profile};
use std::io::Write;
use std::process::{Command, Output};
use std::{env, thread};

const RERUN: &str = "GPU_TEST_IS_RERUN";

fn is_rerun() -> bool {
    env::var_os(RERUN).is_some()
}

/// Runs the current test in a process of its own, which must pass. It is `None` if that needs OpenCL and finds none.
fn rerun(settings: &[(&str, &str)]) -> Option<String> {
    let (name, program) = (thread::current().name().unwrap().to_owned(), env::current_exe().unwrap());
    let mut command = Command::new(if cfg!(unix) { "sh".as_ref() } else { program.as_os_str() });
    if cfg!(unix) {
        // The usual limit.
        command.args(["-c", r#"ulimit -n 1024; exec "$0" "$@""#]).arg(&program);
    }
    command.args([&name, "--exact", "--nocapture"]).env(RERUN, "1").envs(settings.iter().copied());
    let Output { status, stderr, .. } = command.output().unwrap();
    let said = String::from_utf8_lossy(&stderr).into_owned();
    if !status.success() && said.contains("there is no OpenCL device") && env::var_os("REPARA_NEEDS_OPENCL").is_none() {
        // `eprintln!` would be captured.
        std::io::stderr().write_all(format!("skipped {name}: there is no OpenCL device\n").as_bytes()).unwrap();
        return None;
    }
    assert!(status.success(), "{settings:?}: {said}");
    Some(said)
}

fn on_a_device(test: impl FnOnce() + Send + 'static) {
    if is_rerun() { support::watched(test) } else { drop(rerun(&[("REPARA_GPU", "require")])) }
}

/// With the device, on threads alone, and with the device under a shuffle.
fn in_every_way(test: impl FnOnce() + Send + 'static) {
    if is_rerun() {
        return support::watched(test);
    }
    rerun(&[("REPARA_GPU", "off")]);
    rerun(&[("REPARA_GPU", "require")]).and_then(|_| rerun(&[("REPARA_GPU", "require"), ("REPARA_SHUFFLE", "1")]));
}

fn report_of(profile: &Profile) -> DeviceReport {
    profile.reports().into_iter().flat_map(|report| report.stages).find_map(|stage| stage.device).unwrap()
}
