//! Turns a plan into options.

use super::by_stage::ByStage;
use super::options::{Cut, Options, Pinning, PlanFile};
use super::{Kind, Stage};
use crate::error::{ErrorKind, Fault};
use crate::profile::LoopId;
use crate::sys::cores::Allowed;
use crate::sys::sync::Lock;
use crate::sys::warn;
use repara_plan::model::{App, Model};
use std::env;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

static ASKED: LazyLock<Option<PlanFile>> = LazyLock::new(|| {
    env::var_os("REPARA_PLAN").filter(|path| !path.is_empty()).map(|path| Arc::new(Model::read(Path::new(&path))))
});

/// The options that the loop's plan makes of the `given` ones, if it has a plan.
pub(super) fn apply<'a>(
    id: &LoopId,
    stages: &[Stage],
    given: &Options,
    allowed: impl FnOnce() -> &'a Allowed,
) -> Result<Option<Options>, Fault> {
    let refused = |cause| ErrorKind::Plan.because(cause);
    let Some(app) = find(id, given).map_err(refused)? else { return Ok(None) };
    let mut options = given.clone();
    let allowed = allowed();
    if app.pool {
        leave_on_pool(&app, stages, allowed.parallelism, &mut options)
    } else {
        lay_out(&app, &allowed.cores, &mut options).map_err(refused)?
    }
    options.deadline = app.deadline.map(Duration::from_nanos).or(options.deadline);
    for (stage, gap) in app.stages.iter().filter_map(|stage| Some((stage, stage.min_gap?))) {
        options.min_gaps.set(&stage.name, Duration::from_nanos(gap));
    }
    if options.deadline.is_some() || !options.min_gaps.is_empty() {
        options.watcher = Some(crate::profile::watch);
    }
    let planned = Vec::from_iter(app.stages.iter().map(|stage| stage.name.as_str()));
    let own = Vec::from_iter(stages.iter().filter(|stage| stage.kind != Kind::Hidden).map(|stage| stage.name));
    if planned != own {
        let [planned, own] = [planned, own].map(|names| names.join("`, `"));
        return Err(refused(format!("its plan is for the stages `{planned}`, but it has `{own}`: profile it again")));
    }
    Ok(Some(options))
}

/// The loop's part of the plan, if it has one. `REPARA_PLAN` goes before the options, and needn't cover every loop.
fn find(id: &LoopId, options: &Options) -> Result<Option<App>, String> {
    let app_of = |file: &PlanFile, name: &str| {
        let apps = &file.as_ref().as_ref().map_err(|error| format!("its plan cannot be read: {error}"))?.apps;
        let known = || apps.iter().map(|app| app.name.as_str()).collect::<Vec<_>>().join("`, `");
        Ok::<_, String>(
            apps.iter()
                .find(|app| app.name == name)
                .cloned()
                .ok_or_else(|| format!("the plan has no loop `{name}`, only `{}`", known())),
        )
    };
    if let Some((file, (name, is_new))) = ASKED.as_ref().zip(name_in_plan(id)) {
        match app_of(file, &name)? {
            Ok(app) => return Ok(Some(app)),
            Err(missing) if is_new => warn(format_args!("{missing}, so it runs without")),
            Err(_) => {}
        }
    }
    options.plan.as_ref().map(|file| app_of(file, &id.name)?).transpose()
}

/// Under `REPARA_PLAN`, the name that a profile would have given the loop, and whether it starts for the first time.
pub(super) fn name_in_plan(id: &LoopId) -> Option<(String, bool)> {
    static STARTED: Lock<Vec<LoopId>> = Lock::new(Vec::new());
    let mut started = ASKED.as_ref().map(|_| STARTED.lock())?;
    let (name, is_new) =
        (id.name_after(started.iter().take_while(|&other| other != id)), !started.iter().any(|other| other == id));
    started.extend(is_new.then(|| id.to_static()));
    Some((name, is_new))
}

/// A farm whose size the runtime chooses stays so if it can, since only such a loop may run inline.
fn leave_on_pool(app: &App, stages: &[Stage], cores: usize, options: &mut Options) {
    let given = std::mem::replace(&mut options.workers, ByStage::EMPTY);
    (options.cuts, options.pins, options.priorities) = (ByStage::EMPTY, ByStage::EMPTY, ByStage::EMPTY);
    options.pinning = Pinning::Off;
    for (planned, stage) in app.stages.iter().zip(stages.iter().filter(|stage| stage.kind != Kind::Hidden)) {
        let asked = stage.as_farm().map(|farm| given.get(stage.name).copied().unwrap_or(farm.workers));
        match asked {
            _ if planned.fused => options.cuts.set(stage.name, Cut::Fused),
            Some(0) if planned.replicable || planned.workers == cores => options.workers.set(stage.name, 0),
            Some(_) => options.workers.set(stage.name, planned.workers),
            None => {}
        }
    }
}

/// The plan's CPUs count among the `allowed` cores. All that the options said of the layout is replaced.
fn lay_out(app: &App, allowed: &[usize], options: &mut Options) -> Result<(), String> {
    let core = |&cpu: &usize| {
        allowed
            .get(cpu)
            .copied()
            .ok_or_else(|| format!("the plan uses CPU {cpu}, but only {} are allowed here", allowed.len()))
    };
    (options.cuts, options.pins) = (ByStage::EMPTY, ByStage::EMPTY);
    (options.workers, options.priorities) = (ByStage::EMPTY, ByStage::EMPTY);
    (options.is_planned, options.pinning) = (true, if app.pin { Pinning::Auto } else { Pinning::Off });
    // One thread runs fastest as the plain loop does, and has nothing to be kept apart from.
    let is_plain = app.stages[1..].iter().all(|stage| stage.fused)
        && app.stages[0].priority.is_none()
        && app.stages[0].workers == 1;
    for (at, stage) in app.stages.iter().enumerate() {
        if stage.after != Vec::from_iter(at.checked_sub(1)) {
            return Err(format!(
                "in the plan `{}` doesn't follow the stage before it, but a loop's stages are a chain",
                stage.name
            ));
        }
        let name = &stage.name;
        if stage.is_farm() {
            options.workers.set(name, stage.workers);
        } else if at > 0 && !stage.caller {
            // The stage after a farm has a thread of its own in any case.
            let has_thread = stage.fused || app.stages[at - 1].is_farm();
            options.cuts.set(name, if has_thread { Cut::Fused } else { Cut::Alone });
        }
        // The cluster's CPUs are other hosts', and no cores here.
        if app.pin && !is_plain && !stage.cpu.is_empty() && !stage.cluster {
            options.pins.set(name, stage.cpu.iter().map(core).collect::<Result<_, _>>()?);
        }
        if let Some(priority) = stage.priority.filter(|_| !stage.cluster) {
            options.priorities.set(name, priority.clamp(0, 255) as u8);
        }
    }
    Ok(())
}
