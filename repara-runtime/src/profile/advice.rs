//! Names what limits a loop.

use super::report::StageReport;
use super::tally::Tally;
use crate::route::Routing;
use repara_plan::units::percent;

/// Stages that cost less than this many nanoseconds for each item gain nothing from a thread.
const TINY: f64 = 40.0;

pub(super) fn of(tally: &Tally, reports: &[StageReport]) -> String {
    let elapsed = tally.elapsed.as_nanos().max(1) as f64;
    // With what a stage waits for by itself, such as a disk.
    let held = |at: usize| {
        let stage = &tally.stages[at];
        let stalled = if at == 0 { 0.0 } else { stage.samples.stalls.quantile(0.5) * stage.items_in as f64 / elapsed };
        reports[at].load * stage.shape.workers as f64 + stalled
    };
    let busiest_thread = |at: usize| {
        let (hottest, workers) = (tally.stages[at].hottest_share(), tally.stages[at].shape.workers as f64);
        held(at) * (hottest + (1.0 - hottest) / workers)
    };
    let at =
        (0..reports.len()).max_by(|&one, &other| busiest_thread(one).total_cmp(&busiest_thread(other))).unwrap_or(0);
    let (stage, in_all) = (&tally.stages[at], (0..reports.len()).map(held).sum::<f64>());
    let on_cpus: f64 =
        reports.iter().zip(&tally.stages).map(|(report, stage)| report.load * stage.shape.workers as f64).sum();
    let hops: u64 = tally.stages[1..].iter().filter(|stage| !stage.shape.is_fused).map(|stage| stage.items_in).sum();
    let source_waited = tally.stages[0].samples.stalls.mean() * reports[0].items_in as f64 / elapsed;
    let remedy = match stage.shape.farm {
        _ if reports[0].items_in == 0 => return "There was no item.".to_owned(),
        _ if source_waited > 0.5 && on_cpus < 0.5 && busiest_thread(at) < 0.5 => {
            return "The source mostly waits for its input, so the loop keeps up.".to_owned();
        }
        _ if on_cpus * elapsed < TINY * hops as f64 && in_all < 1.1 * on_cpus => {
            return "The stages cost less than the hops between them: try fewer kernels, or `repara plan` to fuse them.".to_owned();
        }
        _ if on_cpus > 0.85 * tally.cpus as f64 => {
            "every core is busy, so make it cheaper or use more cores".to_owned()
        }
        None if at == 0 => "try moving work from the source to a `#[farm]`".to_owned(),
        None => "try `#[farm]`, with `hash(key)` and `state(..)` if it keeps state".to_owned(),
        Some((Routing::Hash, _)) if stage.hottest_share() * stage.shape.workers as f64 > 1.0 => {
            format!("one key has {} of its items, so try a finer key or `on_the_fly`", percent(stage.hottest_share()))
        }
        Some(_) => "try more workers".to_owned(),
    };
    format!("`{}` takes {} of the time: {remedy}.", stage.shape.name, percent(held(at) / in_all.max(f64::MIN_POSITIVE)))
}
