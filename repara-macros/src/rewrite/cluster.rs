//! Notes what a farm with `target(cluster)` reads from outside the item, and so must be sent.
//!
//! The statement's closure may capture nothing, so whatever is missed here is a compile error and not a silent difference.

use super::statics;
use crate::analyze::scope::Surroundings;
use crate::parse::stream::Stream;
use crate::syntax::names;
use crate::syntax::place::Place;
use crate::syntax::uses::Uses;

pub fn note_what_is_sent(stream: &mut Stream, around: &Surroundings) {
    let is_sent = Vec::from_iter((0..stream.stages.len()).map(|at| stream.cluster(at).is_some()));
    let mut uses = Vec::from_iter(is_sent.iter().map(|_| Uses::default()));
    stream.each_statement(|at, statement, scope| {
        if is_sent[at] {
            names::walk_from(scope, std::slice::from_mut(statement), &mut uses[at]);
        }
    });
    for (stage, uses) in stream.stages.iter_mut().zip(uses) {
        let Some(farm) = stage.attr.farm.as_mut().filter(|farm| farm.cluster.is_some()) else { continue };
        let (own, mut shared) = (farm.locals(), Vec::<Place>::new());
        let for_private_values = farm.private.iter().flat_map(|private| Uses::in_expr(&private.value_or_clone()));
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
