//! Starts the threads that a run has beside the pool's helpers.

use super::part::Part;
use crate::error::{ErrorKind, Fault};
use crate::scheduler::{Place, Role, Run, Runner};
use crate::setup::Layout;
use std::sync::Arc;
use std::thread::{self, Scope};

/// Calls `serve` on this thread, which ends with no item in flight. Returns false if a thread can't be started.
///
/// # Safety
/// No item is in flight in `parts`' farms.
pub(super) unsafe fn launch(
    run: &Arc<Run>,
    layout: &Layout,
    parts: &[Part],
    serve: &mut dyn FnMut() -> bool,
) -> Result<bool, Fault> {
    let needs = &layout.settings.needs;
    let mut proxies = Vec::new();
    for (stage, farm) in parts.iter().filter_map(|part| Some((part.stage, part.part.proxies()?))) {
        // SAFETY: no item is in the farm.
        let hosts = unsafe { farm.open(layout.stages[stage].workers, needs.stack_size) }?;
        proxies.extend((0..hosts).map(|host| (farm, stage, host)));
    }
    let mut serve = || {
        // After the last spawn, since a new thread inherits its parent's mask.
        let _seated = layout.seats.iter().find(|seat| seat.role == Role::Caller).map(|seat| seat.take(&needs.allowed));
        let is_source_moved = layout.stages[0].place == Place::Dedicated && layout.seats.is_empty();
        (!is_source_moved || run.move_source()) && serve()
    };
    if layout.seats.is_empty() && proxies.is_empty() {
        return Ok(serve());
    }
    let has_run = thread::scope(|scope| {
        let has_seats = layout.seats.iter().filter(|seat| seat.role != Role::Caller).all(|seat| {
            spawn(scope, layout, &seat.name, move || {
                let _seated = seat.take(&needs.allowed);
                Runner::new(run, seat.role).serve_until_closed();
            })
        });
        // SAFETY: the farm has been opened.
        let start_proxy =
            |&(farm, stage, host): &(&dyn super::part::Proxies, _, _)| unsafe { farm.serve(run, stage, host) };
        let has_run = has_seats
            && proxies.iter().all(|proxy| spawn(scope, layout, "proxy", move || run.guarded(|| start_proxy(proxy))))
            && serve();
        run.dismiss();
        has_run
    });
    match has_run || proxies.is_empty() {
        true => Ok(has_run),
        false => Err(ErrorKind::Cluster.because("a thread for a host could not be started")),
    }
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    layout: &'scope Layout,
    name: &str,
    job: impl FnOnce() + Send + 'scope,
) -> bool {
    let needs = &layout.settings.needs;
    let builder = thread::Builder::new().name(name.to_owned()).stack_size(needs.stack_size);
    // Boxed, so that the standard library's spawning code is compiled once.
    let job: Box<dyn FnOnce() + Send + 'scope> = Box::new(move || {
        needs.allowed.adopt();
        needs.run(job);
    });
    builder.spawn_scoped(scope, job).is_ok()
}
