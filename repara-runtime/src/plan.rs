//! Turns a plan into options.

use crate::halt::lock;
use crate::options::{Cut, Options, Pinning};
use crate::profile::warn;
use crate::setup::Site;
use repara_plan::FileError;
use repara_plan::model::{App, Model};
use std::env;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

pub(crate) type PlanFile = Arc<Result<Model, FileError>>;

static ASKED: LazyLock<Option<PlanFile>> = LazyLock::new(|| {
    env::var_os("REPARA_PLAN").filter(|path| !path.is_empty()).map(|path| Arc::new(Model::read(Path::new(&path))))
});

/// The loop's part of the plan, if it has one. `REPARA_PLAN` goes before the options, and needn't cover every loop.
pub(crate) fn find(site: &Site, options: &Options) -> Result<Option<App>, String> {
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
    if let Some(file) = &*ASKED {
        static STARTED: Mutex<Vec<Site>> = Mutex::new(Vec::new());
        let mut started = lock(&STARTED);
        let (name, is_new) =
            (site.name_after(started.iter().take_while(|&other| other != site)), !started.contains(site));
        started.extend(is_new.then(|| site.clone()));
        match app_of(file, &name)? {
            Ok(app) => return Ok(Some(app)),
            Err(missing) if is_new => warn(format_args!("{missing}, so it runs without")),
            Err(_) => {}
        }
    }
    options.plan.as_ref().map(|file| app_of(file, &site.name)?).transpose()
}

/// The plan's CPUs count among the `allowed` cores. All that the options said of the layout is replaced.
pub(crate) fn apply(app: &App, allowed: &[usize], options: &mut Options) -> Result<(), String> {
    let core = |&cpu: &usize| {
        allowed
            .get(cpu)
            .copied()
            .ok_or_else(|| format!("the plan uses CPU {cpu}, but only {} are allowed here", allowed.len()))
    };
    (options.cuts, options.pins, options.workers, options.priorities) = Default::default();
    options.deadline = app.deadline.map(Duration::from_nanos).or(options.deadline);
    options.pinning = if app.pin { options.pinning } else { Pinning::Off };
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
        let name = || stage.name.clone();
        if stage.is_farm() {
            options.workers.insert(name(), stage.workers);
        } else if at > 0 {
            // The stage after a farm has the collector's thread.
            let has_thread = stage.fused || app.stages[at - 1].is_farm();
            options.cuts.extend((!stage.caller).then(|| (name(), if has_thread { Cut::Fused } else { Cut::Alone })));
        }
        if app.pin && !is_plain && !stage.cpu.is_empty() {
            // The cluster's CPUs are other hosts', and no cores here.
            if !stage.cluster {
                options.pins.insert(name(), stage.cpu.iter().map(core).collect::<Result<_, _>>()?);
            }
            options.pins.extend(
                stage
                    .collector_cpu
                    .iter()
                    .map(core)
                    .next()
                    .transpose()?
                    .map(|core| (format!("{}.collector", stage.name), vec![core])),
            );
        }
        let priority = stage.priority.filter(|_| !stage.cluster);
        options.priorities.extend(priority.map(|priority| (name(), priority.clamp(0, 255) as u8)));
        options.min_gaps.extend(stage.min_gap.map(|gap| (name(), Duration::from_nanos(gap))));
    }
    Ok(())
}
