//! Notes what a farm with `target(cluster)` reads from outside the item, and so must be sent.
//!
//! The statement's closure may capture nothing, so whatever is missed here is a compile error and not a silent difference.

use super::statics;
use crate::analyze::Surroundings;
use crate::parse::Stream;
use crate::syntax::{Place, Uses, names};

pub fn note_what_is_sent(stream: &mut Stream, around: &Surroundings) {
    let is_sent = Vec::from_iter((0..stream.stages.len()).map(|at| stream.cluster(at).is_some()));
    let mut uses = Vec::from_iter(is_sent.iter().map(|_| Uses::default()));
    stream.each_statement(|at, statement, scope| {
        if is_sent[at] {
            names::walk_in(scope, statement, &mut uses[at]);
        }
    });
    for (stage, uses) in stream.stages.iter_mut().zip(uses) {
        let Some(farm) = stage.attr.farm.as_mut().filter(|farm| farm.cluster.is_some()) else { continue };
        let (own, mut shared) = (farm.locals(), Vec::<Place>::new());
        let for_private_values = farm.private.iter().flat_map(|private| Uses::of(&private.value_or_clone()));
        let in_statement = uses.found.into_iter().filter(|used| !own.iter().any(|own| own.bare().holds(&used.place)));
        for place in for_private_values.chain(in_statement).map(|used| used.place) {
            if around.find(&place.root).is_some() && !shared.iter().any(|other| other.holds(&place)) {
                shared.retain(|other| !place.holds(other));
                shared.push(place);
            }
        }
        farm.cluster = Some(crate::parse::attr::Cluster { shared, checks: statics::check(&mut stage.statements) });
    }
}
