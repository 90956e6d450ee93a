use crate::support::text;
use repara_plan::analysis::Analysis;
use repara_plan::model::Model;

#[test]
fn version_1_is_read_whole() {
    for file in [include_str!("version_1.toml"), include_str!("version_1_cluster.toml")] {
        for text in [file.to_owned(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
            assert_eq!(text.parse::<Model>().unwrap().to_string(), file.split_once('\n').unwrap().1);
        }
    }
}

#[test]
fn the_keys_of_a_cluster_keep_their_meaning() {
    let analysis = Analysis::of(&include_str!("version_1_cluster.toml").parse().unwrap());
    // Each proxy and each worker has every second item. One of the workers is on a CPU of half the speed.
    assert_eq!(analysis.loads, [0.002, 0.011, 0.004, 0.25, 0.0, 0.5, 0.0]);
    assert_eq!(analysis.apps[0].response, Some(2_000 + 3 * 11_000 + 2 * 100_000 + 1_000_000 + 4_000));
}

#[test]
fn a_mistake_is_told_with_its_line() {
    let (head, with) = ("cpus = 2 | rate = '1Hz'", |stage| text("cpus = 2 | rate = '1Hz'", &["1ms", stage]));
    for (text, expected) in [
        (text("cpus = 2 | rate = '0Hz'", &["1ms"]), "line 5: `rate`: a rate must be above zero"),
        (text("cpus = 2 | rate = 100", &["1ms"]), "line 5: `rate`: expected a rate with its unit"),
        (text("cpus = 2 | dedline = '1s'", &["1ms"]), "line 5: there is no key `dedline`: did you mean `deadline`?"),
        (text("cpus = 0 | rate = '1Hz'", &["1ms"]), "line 2: `cpus`: expected a whole number from 1"),
        (text("cpus = 2 | ", &["1ms"]), "line 3: `rate`: give either a rate or a period"),
        (text(head, &[]), "line 3: `stage`: expected at least one table [[app.stage]]"),
        (
            text(head, &["1ms after = ['s2']", "1ms", "1ms", "1ms"]),
            "line 9: `after`: the stages form a cycle through `s0`",
        ),
        (text(head, &["1ms"]).replace("version = 1", "version = 2\nnew = 1"), "line 1: `version`: this is version 2"),
        (with("4"), "line 12: `cost`: expected a time with its unit"),
        (with("1,5ms"), "line 12: `cost`: expected a time with its unit"),
        (with("1ms after = ['S0']"), "line 13: `after`: there is no stage `S0`: did you mean `s0`?"),
        (with("1ms cpu = 2"), "line 13: `cpu`: expected a whole number from 0 to 1"),
        (with("1ms passes = nan"), "line 13: `passes`: expected a number"),
        (
            with("1ms fused = true; caller = true"),
            "line 13: `fused`: this stage cannot be: it keeps the calling thread",
        ),
        (with("1ms cost = '2ms'"), "line 13: duplicate key"),
        (with("1ms").replace("s1", "s0"), "line 11: `name`: another stage"),
    ] {
        let error = text.parse::<Model>().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}, not {expected}");
    }
}
