//! What a farm with `target(cluster)` reads from outside the item, and so must be sent or refused.
//!
//! The statement's closure may capture nothing, so whatever is missed here is a compile error and not a silent difference.

use crate::flow::Flow;
use crate::names::{self, Observer, Scope, name_of, same};
use crate::place::Place;
use crate::stream::Stream;
use proc_macro2::Ident;
use quote::quote;
use syn::{Expr, ExprPath, parse_quote};

#[derive(Default)]
pub struct Cluster {
    /// Outer variables, or those of their fields that are used.
    pub shared: Vec<Place>,
    /// Constants and statics, which look alike.
    pub globals: Vec<ExprPath>,
}

/// `in_scope` are the variables around the loop.
pub fn find_what_is_read(stream: &mut Stream, flow: &Flow, in_scope: &[Ident]) {
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let Some(farm) = stage.attr.farm.as_mut().filter(|farm| farm.cluster.is_some()) else { continue };
        let is_outer = |name: &Ident| flow.find(name, at).is_none() && in_scope.iter().any(|bound| same(bound, name));
        let mut reads = Reads { is_outer: &is_outer, own: Vec::new(), found: Cluster::default() };
        for private in &farm.private {
            let name = &private.name;
            names::walk_expr(&mut private.value.clone().unwrap_or(parse_quote!(#name)), &mut reads);
        }
        reads.own = farm.locals();
        names::walk(&mut stage.statements, &mut reads);
        // They are checked before the loop, where the statement's own items can't be seen.
        let statements = &stage.statements;
        let code = format!(" {}", quote!(#(#statements)*)).replace('{', " ");
        let declares = |name: &Ident| ["const", "static"].iter().any(|word| code.contains(&format!(" {word} {name} ")));
        reads.found.globals.retain(|path| !declares(&path.path.segments[0].ident) && !code.contains(" use "));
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

fn is_global(path: &ExprPath) -> bool {
    let mut words = path.path.segments.iter().rev().map(|segment| name_of(&segment.ident));
    let is_shouted = |word: String| word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase);
    path.qself.is_none()
        && words.next().is_some_and(is_shouted)
        && words.all(|module| !module.starts_with(char::is_uppercase))
}

impl Observer for Reads<'_> {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        match Place::of(expr).filter(|place| scope.is_free(&place.root) && (self.is_outer)(&place.root)) {
            Some(place) if self.own.iter().any(|own| own.holds(&place)) => return true,
            Some(place) if !place.is_dereferenced() => {
                self.add(place);
                return true;
            }
            _ => {}
        }
        // Only through a method or a reference can a static be seen to change.
        let used = match &*expr {
            Expr::MethodCall(call) => &*call.receiver,
            Expr::Reference(reference) => &*reference.expr,
            Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Deref(_)) => &*unary.expr,
            Expr::Field(field) => &*field.base,
            Expr::Index(index) => &*index.expr,
            _ => return false,
        };
        if let Expr::Path(path) = used
            && is_global(path)
        {
            self.found.globals.push(path.clone());
        }
        false
    }

    fn mention(&mut self, name: &Ident) {
        if (self.is_outer)(name) {
            self.add(name.clone().into());
        }
    }
}
