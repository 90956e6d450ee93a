//! `REPARA_PROFILE` and `REPARA_PLAN` are read once, so each case runs this program again.

use repara_plan::model::Model;
use repara_plan::search::{self, Goal};
use std::process::Command;
use std::{env, fs};

#[repara::pipeline]
fn two_loops() -> String {
    let (mut sum, mut thread) = (0, None);
    #[stream]
    for n in 0..100 {
        #[farm(3)]
        let square = n * n;
        sum += square;
    }
    #[stream(with = repara::Options::new().separate("look"))]
    for _ in 0..1 {
        #[kernel(name = "look")]
        thread = Some(std::thread::current().id());
    }
    format!("{sum} {}", if thread == Some(std::thread::current().id()) { "fused" } else { "apart" })
}

/// What the program printed, and what it said beside, with each of `variables` set to `value`.
fn child(variables: &str, value: impl AsRef<std::ffi::OsStr>) -> [String; 2] {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--nocapture", "a_profile_becomes"])
        .env("IS_CHILD", "1")
        .envs(variables.split(' ').map(|variable| (variable, &value)))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_profile_becomes_a_plan_without_a_rebuild() {
    if env::var_os("IS_CHILD").is_some() {
        (0..2).for_each(|_| println!("{}", two_loops()));
        // The profile is then written by this thread, whose thread-locals have been destroyed.
        std::process::exit(0);
    }
    let [printed, table] = child("REPARA_PROFILE", "1");
    assert!(
        printed.contains("328350 apart")
            && table.contains("`two_loops`: 200 items in ")
            && table.contains("`two_loops#2`: 2 items"),
        "{table}"
    );
    assert_eq!(child("REPARA_PROFILE", "0")[1], "");
    assert!(child("REPARA_PROFILE", "true")[1].contains("`two_loops`: 200 items in "));

    let folder = tempfile::tempdir().unwrap();
    let (model_file, plan_file) = (folder.path().join("model.toml"), folder.path().join("plan.toml"));
    assert_eq!(child("REPARA_PROFILE", &model_file)[1], "");
    let mut model = Model { hop: 1_000_000_000, ..Model::read(&model_file).unwrap() };
    model.apps.iter_mut().for_each(|app| (app.period, app.deadline) = (1e12, None));
    let mut plan = search::finish(search::plan(&model, Goal::Throughput), &model, Goal::Throughput, false);
    fs::write(&plan_file, plan.to_string()).unwrap();
    let [printed, said] = child("REPARA_PLAN", &plan_file);
    assert!(printed.contains("328350 fused") && said.is_empty(), "{printed}{said}");

    assert!(child("REPARA_PLAN REPARA_PROFILE", &plan_file)[1].contains("is the plan"));
    assert_eq!(fs::read_to_string(&plan_file).unwrap(), plan.to_string(), "a model never replaces the plan");

    plan.apps.pop();
    plan.apps[0].deadline = Some(1);
    fs::write(&plan_file, plan.to_string()).unwrap();
    let [printed, said] = child("REPARA_PLAN", &plan_file);
    assert!(
        printed.contains("328350 apart") && said.matches("the plan has no loop `two_loops#2`").count() == 1,
        "{said}"
    );
    assert!(said.contains("in `two_loops`, 100 items missed the deadline of 1ns"), "{said}");
    assert!(child("REPARA_PROFILE", folder.path().join("no/model.toml"))[1].contains("cannot write"));
}

#[test]
fn a_trace_has_each_stage_on_a_named_thread() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    assert_eq!(child("REPARA_PROFILE", &file)[1], "");
    let trace: serde_json::Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let spans = Vec::from_iter(events.iter().filter(|event| event["ph"] == "X"));
    for (of_loop, stage) in [("two_loops", "source"), ("two_loops", "square"), ("two_loops#2", "look")] {
        assert!(spans.iter().any(|span| span["cat"] == of_loop && span["name"] == stage), "no {stage} in {trace}");
    }
    for span in spans {
        assert!(span["ts"].as_f64() >= Some(0.0) && span["dur"].as_f64() >= Some(0.0), "{span}");
        assert!(events.iter().any(|event| event["name"] == "thread_name" && event["tid"] == span["tid"]), "{span}");
    }
}
