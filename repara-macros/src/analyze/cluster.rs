//! What a farm with `target(cluster)` reads from outside the item, and so must be sent.
//!
//! The statement's closure may capture nothing, so whatever is missed here is a compile error and not a silent difference.

use super::scope::Surroundings;
use crate::analyze::flow::Flow;
use crate::analyze::statics;
use crate::parse::attr::Cluster;
use crate::parse::stream::Stream;
use crate::syntax::names::{self, Observer, Scope};
use crate::syntax::place::Place;
use proc_macro2::Ident;
use syn::Expr;

pub fn find_what_is_read(stream: &mut Stream, flow: &Flow, around: &Surroundings) {
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let Some(farm) = stage.attr.farm.as_mut().filter(|farm| farm.cluster.is_some()) else { continue };
        let is_outer = |name: &Ident| flow.find(name, at).is_none() && around.find(name).is_some();
        let mut reads = Reads { is_outer: &is_outer, own: Vec::new(), found: Cluster::default() };
        for private in &farm.private {
            names::walk_expr(&mut private.value_or_clone(), &mut reads);
        }
        reads.own = farm.locals();
        names::walk(&mut stage.statements, &mut reads);
        reads.found.checks = statics::check(&mut stage.statements);
        farm.cluster = Some(reads.found);
    }
}

struct Reads<'a> {
    is_outer: &'a dyn Fn(&Ident) -> bool,
    /// Each worker has its own of these.
    own: Vec<Place>,
    found: Cluster,
}

impl Reads<'_> {
    fn add(&mut self, place: Place) {
        let shared = &mut self.found.shared;
        if !self.own.iter().chain(&*shared).any(|other| other.holds(&place)) {
            shared.retain(|other| !place.holds(other));
            shared.push(place);
        }
    }
}

impl Observer for Reads<'_> {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        match Place::of(expr).filter(|place| scope.is_free(&place.root) && (self.is_outer)(&place.root)) {
            Some(place) if self.own.iter().any(|own| own.holds(&place)) => {}
            Some(place) if !place.is_dereferenced() => self.add(place),
            _ => return false,
        }
        true
    }

    fn mention(&mut self, name: &Ident) {
        if (self.is_outer)(name) {
            self.add(name.clone().into());
        }
    }
}
