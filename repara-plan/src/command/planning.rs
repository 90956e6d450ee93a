//! `repara analyze` and `repara plan`.

use crate::{page, show};
use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use repara_plan::analysis::{self, Analysis, AppAnalysis};
use repara_plan::model::{App, MOST_CPUS, Model};
use repara_plan::search::{self, Goal};
use repara_plan::system::System;
use repara_plan::{explain, units};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Analyze {
    #[command(flatten)]
    input: Input,
    /// Add the applications of this model too, leaving the others' threads where they are
    #[arg(long, value_name = "FILE")]
    admit: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    input: Input,
    /// What to make best, once the deadlines hold [default: latency, or throughput for a batch job]
    #[arg(long = "for", value_name = "GOAL")]
    goal: Option<Goal>,
    /// Have the runtime keep each thread's items as far apart as the analysis takes them to be
    #[arg(long)]
    enforce: bool,
    /// Write the plan here
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a page of charts
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "plan.html")]
    html: Option<PathBuf>,
}

#[derive(Args)]
struct Input {
    /// A model or a plan
    file: PathBuf,
    /// Only this application of the file
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// So many CPUs of speed 1, instead of the file's; a cluster keeps its own
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_CPUS as i64))]
    cpus: Option<u16>,
    /// Each application's rate, such as 200kHz
    #[arg(long = "rate", value_name = "R", value_parser = units::period_of_rate)]
    period: Option<f64>,
    /// Each application's deadline, such as 2ms
    #[arg(long, value_name = "D", value_parser = units::positive_time)]
    deadline: Option<u64>,
    /// Which costs to go by [default: worst, or mean in a plan for throughput]
    #[arg(long)]
    costs: Option<Costs>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Costs {
    /// Each stage's `cost`
    Worst,
    /// Its `mean_cost`, which gives an estimate and no bound
    Mean,
}

impl Input {
    fn model(&self) -> Result<Model> {
        let mut model = Model::read(&self.file)?;
        if let Some(cpus) = self.cpus {
            model = Model { cpus: vec![1.0; cpus.into()], ..model.unplaced() };
        }
        model.apps.retain(|app| self.app.as_ref().is_none_or(|name| *name == app.name));
        ensure!(
            !model.apps.is_empty(),
            "{} has no application {:?}",
            self.file.display(),
            self.app.as_deref().unwrap_or_default()
        );
        for app in &mut model.apps {
            (app.period, app.deadline) = (self.period.unwrap_or(app.period), self.deadline.or(app.deadline));
        }
        Ok(model)
    }
}

impl Costs {
    fn of(self, model: &Model) -> Model {
        if self == Self::Mean { model.with_mean_costs() } else { model.clone() }
    }
}

/// What to print, and whether the deadlines hold.
pub fn analyze(args: &Analyze) -> Result<(String, bool)> {
    let mut model = args.input.model()?;
    if let Some(more) = &args.admit {
        model = analysis::admitting(&model, &Model::read(more)?);
    }
    let model = args.input.costs.unwrap_or(Costs::Worst).of(&model);
    let analysis = Analysis::of(&model);
    let admission = args
        .admit
        .as_ref()
        .map_or("", |_| if analysis.is_schedulable { "It can be admitted.\n" } else { "It cannot be admitted.\n" });
    let is_asked_to_keep_up = args.input.period.is_some() || args.admit.is_some();
    let is_good = if is_asked_to_keep_up { analysis.is_schedulable } else { show::meets_deadlines(&model, &analysis) };
    let text =
        if args.json { show::json(&model, &analysis, is_good) } else { show::analysis(&model, &analysis) + admission };
    Ok((text, is_good))
}

pub fn plan(args: &Plan) -> Result<(String, bool)> {
    let given = args.input.model()?;
    for output in args.output.iter().chain(&args.html) {
        let is_the_model = output.is_file() && same_file::is_same_file(output, &args.input.file)?;
        ensure!(!is_the_model, "{} would overwrite the model", output.display());
    }
    let has_deadline = given.apps.iter().any(|app| app.deadline.is_some());
    let is_batch_job = args.input.period.is_none() && given.apps.iter().all(show::is_batch_job);
    let goal = args.goal.unwrap_or(if is_batch_job { Goal::Throughput } else { Goal::Latency });
    let costs =
        args.input.costs.unwrap_or(if goal == Goal::Throughput && !has_deadline { Costs::Mean } else { Costs::Worst });
    let before = costs.of(&given);
    let plan = search::finish(search::plan(&before, goal), &given, goal, args.enforce);
    let after = costs.of(&plan);
    let is_asked_to_keep_up = goal != Goal::Throughput || args.input.period.is_some() || has_deadline;
    let systems = [&before, &after].map(System::of);
    let analyses = [&before, &after].map(Analysis::of);
    let keeps_up =
        |(app, found): (&App, &AppAnalysis)| if app.pool { found.mean_rate >= app.rate() } else { found.holds };
    let holds = !is_asked_to_keep_up || after.apps.iter().zip(&analyses[1].apps).all(keeps_up);
    let steps = explain::steps(&systems[0], &systems[1]);
    let obstacle = if holds { Vec::new() } else { explain::obstacle(&after) };
    let outcome = show::Outcome { analyses, systems, steps, obstacle, are_costs_mean: costs == Costs::Mean };
    let mut text = show::plan(&outcome);
    if let Some(path) = &args.html {
        write(path, &page::of(&outcome))?;
        text += &format!("The charts are in {}.\n", path.display());
    }
    match &args.output {
        Some(path) if holds => {
            write(path, &plan.to_string())?;
            text += &format!("Apply it with REPARA_PLAN={}\n", path.display());
        }
        None if holds => text += "Give -o plan.toml to keep it.\n",
        _ => {}
    }
    Ok((text, holds))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write to {}", path.display()))
}
