#![cfg(feature = "command")]

use crate::support::text;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(model: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("model.toml"), model).unwrap();
        Self(folder)
    }

    /// The exit status, and all that was printed.
    fn run(&self, args: &str) -> (i32, String) {
        let output =
            Command::new(env!("CARGO_BIN_EXE_repara")).args(args.split(' ')).current_dir(&self.0).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    fn expect(&self, args: &str, status: i32, message: &str) {
        let (found, said) = self.run(args);
        assert!(found == status && said.contains(message), "{found}: {said}");
    }
}

fn two_stages() -> Folder {
    Folder::with(&text(
        "cpus = 2; hop = '0.5ms' | rate = '100Hz'; deadline = '3ms'",
        &["1ms", "2ms mean_cost = '1.5ms'"],
    ))
}

#[test]
fn the_status_says_whether_the_deadlines_hold() {
    let folder = two_stages();
    folder.expect("analyze model.toml", 1, "response       3.5ms: missed");
    folder.expect("analyze model.toml --deadline 4ms", 0, "Every deadline holds");
    folder.expect("analyze model.toml --costs mean", 0, "response       3ms: holds");
    folder.expect("analyze model.toml --rate 1GHz", 1, "unbounded: overloaded");
    folder.expect("analyze model.toml --deadline 1s --admit model.toml", 1, "It cannot be admitted");
    folder.expect("analyze missing.toml", 2, "error: missing.toml: No such file");
    folder.expect("analyze model.toml --app other", 2, "has no application \"other\"");
}

#[test]
fn a_batch_job_is_not_overloaded_and_misses_no_deadline() {
    let folder = Folder::with(&text("cpus = 2 | rate = '1kHz'", &["9ms mean_cost = '1ms'", "9ms mean_cost = '1ms'"]));
    for command in ["analyze model.toml", "plan model.toml -o plan.toml", "analyze plan.toml"] {
        let (status, said) = folder.run(command);
        assert!(status == 0 && !["overloaded", "Not every", "missed"].iter().any(|it| said.contains(it)), "{said}");
    }
    assert!(fs::read_to_string(folder.0.path().join("plan.toml")).unwrap().contains("pool = true"));
    folder.expect("analyze model.toml --rate 2kHz", 1, "runs below this rate");
}

#[test]
fn json_has_the_documented_keys() {
    let read = |args| serde_json::from_str::<Value>(&two_stages().run(args).1).unwrap();
    let stage = |name, utilization, response, cpu| json!({"name": name, "utilization": utilization, "response_ns": response, "cpu": cpu, "cpus": [cpu], "priority": 1});
    let app = json!({
        "name": "app", "schedulable": true, "response_ns": 3_500_000, "gathering_ns": 0, "max_rate_hz": 400.0, "mean_rate_hz": 500.0,
        "expandability": 4.0, "stages": [stage("s0", 0.1, 1_000_000, 1), stage("s1", 0.25, 2_500_000, 0)],
    });
    let whole = json!({"schedulable": true, "utilization": 0.35, "cpu_loads": [0.25, 0.1], "cpus_estimated": 1, "cpus_needed": 2, "apps": [app]});
    assert_eq!(read("analyze model.toml --json --deadline 4ms"), whole);
    assert_eq!(read("analyze model.toml --json --rate 1kHz")["apps"][0]["response_ns"], Value::Null);
}

#[test]
fn a_plan_is_written_only_if_it_holds() {
    let folder = two_stages();
    folder.expect("plan model.toml --deadline 1ms -o plan.toml", 1, "`s1` of `app` is in the way");
    assert!(!folder.0.path().join("plan.toml").exists());
    folder.expect("plan model.toml -o model.toml", 2, "would overwrite the model");
    folder.expect("plan model.toml --enforce -o plan.toml", 0, "single stage: `s1` joins the thread of `s0`");
    folder.expect("analyze plan.toml", 0, "response       3ms: holds");
    folder.expect("analyze plan.toml --rate 134Hz", 1, "overloaded");
}

#[test]
fn names_stay_text_in_the_page() {
    let folder = Folder::with(&text("cpus = 2 | rate = '1Hz'", &["1ms", "0s"]).replace("s1", "<script>&"));
    folder.expect("plan model.toml --html", 0, "The charts are in plan.html");
    let page = fs::read_to_string(folder.0.path().join("plan.html")).unwrap();
    assert!(
        page.contains("&lt;script&gt;&amp;")
            && page.contains("<polyline")
            && !page.contains("<script")
            && !page.contains("NaN")
    );
}

#[test]
fn every_output_tells_the_cluster_from_the_first_process() {
    let head = "cpus = 1; [cluster]; cpus = 2; hop = '100us'; latency = '1ms' | rate = '1kHz'";
    let folder = Folder::with(&text(head, &["200us", "1.5ms cluster = true; replicable = true"]));
    folder.expect("analyze model.toml", 1, "by CPU, 30%; on the cluster, 160% 0.0%");
    folder.expect(
        "plan model.toml -o plan.toml --html",
        0,
        "`s1` on the cluster's CPU 1, 2, where the load is then 80%",
    );
    folder.expect("plan model.toml", 0, "`s1`'s proxy on CPU 0, where the load is then 30%");
    folder.expect("analyze plan.toml", 0, "2 on cluster");
    folder.expect("analyze plan.toml --cpus 3", 0, "0.0%; on the cluster, 80% 80%");
    let json: Value = serde_json::from_str(&folder.run("analyze plan.toml --json").1).unwrap();
    let farm = &json["apps"][0]["stages"][1];
    assert_eq!([&farm["cpus"], &farm["proxy_cpus"], &json["cpu_loads"][2]], [&json!([1, 2]), &json!([0]), &json!(0.8)]);
    let page = fs::read_to_string(folder.0.path().join("plan.html")).unwrap();
    assert!(["CPU 0<", "CPU 2, on the cluster", "2 on the cluster"].iter().all(|part| page.contains(part)), "{page}");
}
