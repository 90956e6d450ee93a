//! Starts the threads that a run has beside the pool's helpers, and runs its source where that belongs.

use super::part::Part;
use crate::engine::{Place, Role, Run, Runner};
use crate::error::{ErrorKind, Fault};
use crate::pool::{self, Job};
use crate::setup::{Layout, Seat};
use crate::sys::sync::Lock;
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread::{self, Scope};

/// The user's loop header, on its way to another thread.
struct MakeItems(NonNull<dyn FnMut(Role)>);

// SAFETY: `launch` asks for it.
unsafe impl Send for MakeItems {}

/// A source that leaves the caller to its `caller` stage.
struct Away {
    run: Arc<Run>,
    make_items: Lock<Option<MakeItems>>,
}

impl Away {
    fn make_items(&self, role: Role) {
        let mut make_items = self.make_items.lock().take().expect("it runs once");
        // SAFETY: the caller waits in `launch` until it is told that the source is no longer running.
        let make_items = unsafe { make_items.0.as_mut() };
        make_items(role);
        self.run.set_source_running(false);
    }
}

impl Job for Away {
    fn help(self: Arc<Self>) {
        self.make_items(Role::Helper);
    }
}

/// Calls `make_items`, which ends with no item in flight. Returns false, and doesn't, if a thread can't be started.
///
/// # Safety
/// If a stage takes the caller, `make_items` may be called on another thread. No item is in flight in `parts`' farms.
pub(super) unsafe fn launch(
    run: &Arc<Run>,
    layout: &Layout,
    parts: &[Part],
    make_items: &mut dyn FnMut(Role),
) -> Result<bool, Fault> {
    let mut proxies = Vec::new();
    for (stage, farm) in parts.iter().filter_map(|part| Some((part.stage, part.part.proxies()?))) {
        // SAFETY: no item is in the farm.
        proxies.extend(
            (0..unsafe { farm.open(layout.stages[stage].workers, layout.settings.needs.stack_size) }?)
                .map(|host| (farm, stage, host)),
        );
    }
    if layout.seats.is_empty() && proxies.is_empty() {
        // SAFETY: the caller answers for it.
        return Ok(unsafe { run_source(run, layout, None, make_items) });
    }
    let has_run = thread::scope(|scope| {
        let mut seats = layout.seats.iter().filter(|seat| matches!(seat.role, Role::Dedicated { stage: 1.., .. }));
        let has_threads = seats.all(|seat| spawn_seated(scope, layout, seat, || Runner::new(run, seat.role.clone()).serve_until_closed()))
            // SAFETY: the farm has been opened.
            && proxies.iter().all(|&(farm, stage, host)| spawn(scope, layout, "proxy", move || unsafe { farm.serve(run, stage, host) }));
        // SAFETY: the caller answers for it.
        let has_run = has_threads && unsafe { run_source(run, layout, Some(scope), make_items) };
        run.dismiss();
        has_run
    });
    match has_run || proxies.is_empty() {
        true => Ok(has_run),
        false => Err(ErrorKind::Cluster.because("a thread for a host could not be started")),
    }
}

unsafe fn run_source<'scope>(
    run: &Arc<Run>,
    layout: &'scope Layout,
    scope: Option<&'scope Scope<'scope, '_>>,
    make_items: &mut dyn FnMut(Role),
) -> bool {
    let seat_of = |role: Role| layout.seats.iter().find(|seat| seat.role == role);
    // After the last spawn, since a new thread inherits its parent's mask.
    let take_seat = || seat_of(Role::Caller).map(|seat| seat.take(&layout.settings.needs.allowed));
    if !run.warm_up() {
        return false;
    }
    if layout.stages[0].place == Place::Caller {
        let _seated = take_seat();
        make_items(Role::Caller);
        return true;
    }
    // SAFETY: only the lifetime changes, and this function doesn't return while the source runs.
    let make_items =
        unsafe { std::mem::transmute::<NonNull<dyn FnMut(Role) + '_>, NonNull<dyn FnMut(Role)>>(make_items.into()) };
    let away = Arc::new(Away { run: run.clone(), make_items: Lock::new(Some(MakeItems(make_items))) });
    run.set_source_running(true);
    let has_started = match scope.zip(seat_of(Role::Dedicated { stage: 0, worker: 0 })) {
        Some((scope, seat)) => spawn_seated(scope, layout, seat, move || away.make_items(seat.role.clone())),
        None => pool::global().hire(away, &layout.settings.needs).is_ok(),
    };
    if has_started {
        let _seated = take_seat();
        Runner::new(run, Role::Caller).serve_until_source_is_done();
    }
    has_started
}

fn spawn_seated<'scope>(
    scope: &'scope Scope<'scope, '_>,
    layout: &'scope Layout,
    seat: &'scope Seat,
    job: impl FnOnce() + Send + 'scope,
) -> bool {
    spawn(scope, layout, &seat.name, move || {
        let _seated = seat.take(&layout.settings.needs.allowed);
        job();
    })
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
        needs.context.clone().run(job);
    });
    builder.spawn_scoped(scope, job).is_ok()
}
