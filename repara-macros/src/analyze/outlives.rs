//! Whether anything can see a variable once the loop has been left, itself or through what it borrows from.

use super::exits::Leads;
use super::scope::{Code, Declared, Known, Origin, Sequel, Surroundings};
use super::uses::Uses;
use crate::syntax::ident::same;
use crate::syntax::names::{callee, is_among};
use crate::syntax::place::Place;
use syn::Expr;

/// Methods whose result goes on changing their receiver, as do those that end in `_mut`.
const BORROWING: &str = "by_ref byte_records deserialize drain entry extract_if lock records try_lock write";
/// Methods whose result holds on to whatever their receiver did.
const PASSING: &str = "bytes chain chunks context enumerate expect filter filter_map flat_map flatten fuse inspect into_iter \
    lines map map_err map_while ok_or or_default or_insert or_insert_with peekable rev scan skip skip_while split step_by \
    take take_while unwrap with_context zip";
/// Methods and functions whose result reaches the same channel or lock.
const SHARING: &str = "as_ref clone iter try_iter";

/// A variable from around the loop, or a field of it.
#[derive(Clone)]
pub struct Found {
    /// Its place among the variables.
    at: usize,
    pub place: Place,
}

/// What a value borrows from, and whether it may change that.
pub type Lender = (Found, bool);

impl Surroundings {
    pub fn locate(&self, place: &Place) -> Option<Found> {
        self.locate_among(place, self.variables.len())
    }

    fn locate_among(&self, place: &Place, declared: usize) -> Option<Found> {
        let at = self.variables[..declared].iter().rposition(|variable| same(&variable.name, &place.root))?;
        Some(Found { at, place: place.bare() })
    }

    pub fn declaration(&self, found: &Found) -> &Declared {
        &self.variables[found.at]
    }

    /// Whether the variable's own value is used after the exit.
    pub fn is_used_after(&self, found: &Found, leads: &Leads) -> bool {
        let is_reached = |sequel: &&Sequel| match (leads, &sequel.code) {
            (Leads::Return | Leads::Error, _) => false,
            (Leads::Past(label), Code::Loop(_, own)) if own.as_ref() == Some(label) => false,
            (Leads::Past(label) | Leads::Again(label), _) => !sequel.labels.contains(label),
            (Leads::Onward, _) => true,
        };
        let uses_it = |sequel: &Sequel| match &sequel.code {
            Code::Loop(..) => found.at < sequel.declared,
            Code::Later(places) => places.iter().any(|place| {
                place.overlaps(&found.place)
                    && self.locate_among(place, sequel.declared).is_some_and(|it| it.at == found.at)
            }),
        };
        found.at < self.outside_closure || self.sequels.iter().filter(is_reached).any(uses_it)
    }

    /// Whether a change through the variable can be seen after the exit. A channel `is_shared`: any reference changes it.
    pub fn outlives(&self, found: &Found, leads: &Leads, is_shared: bool) -> bool {
        self.is_used_after(found, leads)
            || matches!(self.declaration(found).origin, Origin::Caller(is_mutable) if is_mutable || is_shared)
            || self
                .lenders_of(found)
                .iter()
                .any(|(lender, changes)| (*changes || is_shared) && self.outlives(lender, leads, is_shared))
    }

    pub fn lenders_of(&self, found: &Found) -> Vec<Lender> {
        match &self.declaration(found).origin {
            Origin::Value(value, declared) => self.lenders(value, *declared),
            _ => Vec::new(),
        }
    }

    /// Whether it is known to be a `&mut`, or to hold one.
    pub fn is_exclusive_borrow(&self, found: &Found) -> bool {
        let Declared { known, origin, .. } = self.declaration(found);
        *known == Known::MutableReference
            || matches!(origin, Origin::Caller(true))
            || self.lenders_of(found).iter().any(|&(_, changes)| changes)
    }

    /// Whether the two may be the same lock or atomic.
    pub fn may_be_one(&self, one: &Place, other: &Place) -> bool {
        let (ones, others) = (self.aliases(one), self.aliases(other));
        ones.iter().any(|one| others.iter().any(|other| one.to_string() == other.to_string()))
    }

    fn aliases(&self, place: &Place) -> Vec<Place> {
        let mut all = Vec::from_iter(self.locate(place).filter(|_| place.variable().is_some()));
        let mut next = 0;
        while let Some(found) = all.get(next) {
            all.extend(self.lenders_of(found).into_iter().map(|(lender, _)| lender));
            next += 1;
        }
        all.into_iter().map(|found| found.place).chain([place.clone()]).collect()
    }

    /// What `value` plainly borrows from, where so many variables are declared.
    pub fn lenders(&self, value: &Expr, declared: usize) -> Vec<Lender> {
        let borrow = |expr: &Expr, changes: bool| match Place::under(expr) {
            Some(place) => Vec::from_iter(self.locate_among(&place, declared).map(|found| (found, changes))),
            None => self.lenders(expr, declared).into_iter().map(|(found, may)| (found, may && changes)).collect(),
        };
        let of_all =
            |parts: &mut dyn Iterator<Item = &Expr>| parts.flat_map(|part| self.lenders(part, declared)).collect();
        let name = callee(value).unwrap_or_default();
        match value {
            Expr::Reference(reference) => borrow(&reference.expr, reference.mutability.is_some()),
            Expr::Try(syn::ExprTry { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => {
                self.lenders(expr, declared)
            }
            Expr::Tuple(tuple) => of_all(&mut tuple.elems.iter()),
            Expr::Struct(record) => of_all(&mut record.fields.iter().map(|field| &field.expr)),
            Expr::MethodCall(call) if name.ends_with("_mut") || is_among(&name, BORROWING) => {
                borrow(&call.receiver, true)
            }
            Expr::MethodCall(call) if is_among(&name, SHARING) => borrow(&call.receiver, false),
            Expr::MethodCall(call) if is_among(&name, PASSING) => {
                of_all(&mut [&*call.receiver].into_iter().chain(&call.args))
            }
            Expr::Call(call) if is_constructor(&name) || is_among(&name, SHARING) => of_all(&mut call.args.iter()),
            Expr::Closure(_) => {
                let changed = Uses::in_expr(value).into_iter().filter(|used| !used.context.how.plainly_reads());
                changed.filter_map(|used| Some((self.locate_among(&used.place, declared)?, true))).collect()
            }
            // A reference that is moved, or borrowed again.
            _ => {
                let found = Place::of(value).filter(|place| place.variable().is_some());
                let found = found.and_then(|place| self.locate_among(&place, declared)).filter(|found| {
                    matches!(self.declaration(found).origin, Origin::Caller(_)) || !self.lenders_of(found).is_empty()
                });
                Vec::from_iter(found.map(|found| (found.clone(), self.is_exclusive_borrow(&found))))
            }
        }
    }
}

fn is_constructor(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
        || ["new", "from", "with_", "zip", "repeat_with", "successors"].iter().any(|start| name.starts_with(start))
}
