//! What is bound, within the code being walked, at the point reached.

use super::{Place, name_of};
use proc_macro2::Ident;
use std::collections::HashMap;
use syn::{Expr, Lifetime, PatIdent};

#[derive(Default)]
pub struct Scope<'a> {
    outer: Option<&'a Scope<'a>>,
    /// For each name, whether each of its bindings is `mut`.
    bound: HashMap<String, Vec<bool>>,
    in_order: Vec<String>,
    pub labels: Vec<Lifetime>,
    /// How many loops have been entered.
    pub loops: usize,
    pub in_macro: bool,
    pub in_closure: bool,
    /// The code decides which way an `if`, a `while`, a `match` or a `let else` goes.
    pub in_condition: bool,
    /// Nothing uses the value of the expression that an observer is being shown.
    pub is_discarded: bool,
}

impl<'a> Scope<'a> {
    pub fn with<'n>(names: impl IntoIterator<Item = &'n Ident>) -> Self {
        let mut scope = Self::default();
        names.into_iter().for_each(|name| scope.bind_name(name, false));
        scope
    }

    /// A scope that begins as this one.
    pub fn inner(&'a self) -> Self {
        Self { outer: Some(self), bound: HashMap::new(), in_order: Vec::new(), labels: self.labels.clone(), ..*self }
    }

    pub fn bind(&mut self, binding: &PatIdent) {
        self.bind_name(&binding.ident, binding.mutability.is_some());
    }

    pub fn bind_name(&mut self, name: &Ident, is_mut: bool) {
        self.in_order.push(name_of(name));
        self.bound.entry(name_of(name)).or_default().push(is_mut);
    }

    /// How many bindings it has.
    pub fn mark(&self) -> usize {
        self.in_order.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for name in self.in_order.drain(mark..) {
            self.bound.get_mut(&name).and_then(Vec::pop);
        }
    }

    /// Whether the name's binding is `mut`, if it is bound.
    pub fn mutability(&self, name: &Ident) -> Option<bool> {
        let (name, mut scopes) = (name_of(name), std::iter::successors(Some(self), |scope| scope.outer));
        scopes.find_map(|scope| scope.bound.get(&name)?.last().copied())
    }

    pub fn is_free(&self, name: &Ident) -> bool {
        self.mutability(name).is_none()
    }

    pub fn has_label(&self, label: &Lifetime) -> bool {
        self.labels.contains(label)
    }

    /// Whether a jump with this label is to the loop around the code, which has its `own`.
    pub fn is_to_loop(&self, label: Option<&Lifetime>, own: Option<&Lifetime>) -> bool {
        !self.in_closure && label.map_or(self.loops == 0, |label| Some(label) == own && !self.has_label(label))
    }

    /// Whether `expr` is `place`, and not something else of that name.
    pub fn refers_to(&self, expr: &Expr, place: &Place) -> bool {
        place.is(expr) && self.is_free(&place.root)
    }
}
