use fastrand::Rng;
use repara_plan::model::{App, Model, Stage};

/// One application. `head` has the keys of the model, then a `|`, and those of the application. Each stage is its cost
/// and any other keys, and they are named `s0`, `s1` and so on.
pub fn text(head: &str, stages: &[&str]) -> String {
    let (model, app) = head.split_once('|').unwrap();
    let stage = |(at, stage): (usize, &&str)| {
        let (cost, keys) = stage.split_once(' ').unwrap_or((stage, ""));
        format!("[[app.stage]]\nname = 's{at}'\ncost = '{cost}'\n{keys}\n")
    };
    format!(
        "version = 1\n{model}\n[[app]]\nname = 'app'\n{app}\n{}",
        stages.iter().enumerate().map(stage).collect::<String>()
    )
    .replace("; ", "\n")
}

pub fn model(head: &str, stages: &[&str]) -> Model {
    text(head, stages).parse().unwrap()
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 2e-3, "{value}, not {expected}");
}

/// A chain of up to `most` stages with short, whole times.
pub fn random_app(random: &mut Rng, name: usize, most: u32) -> App {
    let stages = (0..random.u32(1..=most) as usize).map(|at| Stage {
        passes: [1.0, 1.0, 1.0, 0.5, 2.0][random.u32(..5) as usize],
        replicable: random.u32(..3) == 0,
        ..Stage::new(&format!("s{at}"), random.u64(1..30), at)
    });
    let stages = stages.collect();
    App {
        name: name.to_string(),
        period: random.u32(20..150).into(),
        deadline: Some(random.u64(30..300)),
        pin: true,
        pool: false,
        stages,
    }
}
