//! Changes the user's statements, for a loop that has passed its checks.

mod channels;
mod checks;
mod clones;
mod cluster;
mod gpu;
mod keys;
pub mod late_exits;
pub mod on_the_fly;
pub mod statics;
pub mod totals;
pub mod unset;
pub mod writes;

pub use channels::Channels;

use crate::analyze::Facts;
use crate::check::Checked;
use crate::parse::Stream;
use syn::Result;

/// What the expansion must know of the changes.
pub struct Rewritten {
    pub late_exits: Vec<late_exits::LateExit>,
    pub channels: Channels,
    pub totals: Vec<totals::Total>,
    pub writes: Vec<writes::Deferring>,
}

/// The only errors are those of the checks that are made where a call stands.
pub fn all(stream: &mut Stream, facts: &Facts, checked: &mut Checked, nth: usize) -> Result<Rewritten> {
    checks::of_effects(stream, facts, &mut checked.deferred)?;
    let late_exits = late_exits::postpone(stream, facts, nth);
    clones::add(stream, facts);
    keys::check_at_run_time(stream, facts);
    let writes = writes::defer(stream, facts);
    checks::views(stream, &checked.views);
    let channels = channels::watch(stream, facts);
    // These add stages, after which the facts' numbers no longer fit.
    writes::add_stages(stream, &writes);
    on_the_fly::hoist_pushes(stream);
    let totals = totals::take(stream, facts.exits.may_have_any());
    cluster::note_what_is_sent(stream, facts.around);
    gpu::note_calls(stream, facts.around);
    Ok(Rewritten { late_exits, channels, totals, writes })
}
