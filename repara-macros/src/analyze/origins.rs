//! What a variable was made from, and whether anything can see it once the loop has been left.

use super::answer::Answer;
use super::exits::Leads;
use super::scope::{Code, Declared, Known, Origin, Sequel, Surroundings};
use crate::syntax::ident::hidden;
use crate::syntax::macro_call::possible_variables;
use crate::syntax::names::{callee, is_among};
use crate::syntax::place::Place;
use crate::syntax::tokens::find_call;
use crate::syntax::uses::{How, Use, Uses};
use quote::{ToTokens, quote_spanned};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use syn::{Expr, ItemMacro};

/// A variable from around the loop, a `static`, or a field of either.
#[derive(Clone)]
pub struct Found {
    /// Its place among the variables, unless it is a `static`.
    at: Option<usize>,
    pub place: Place,
    /// Whether code at the loop may name it. It isn't shadowed, and no closure around the loop would capture more.
    pub is_in_reach: bool,
}

impl Found {
    pub fn of_static(place: &Place) -> Self {
        Self { at: None, place: place.bare(), is_in_reach: true }
    }

    pub fn is_static(&self) -> bool {
        self.at.is_none()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.at == other.at && self.place.overlaps(&other.place)
    }
}

impl Surroundings {
    /// For a place that the loop uses.
    pub fn locate(&self, place: &Place) -> Option<Found> {
        self.locate_among(place, self.variables.len())
    }

    fn locate_among(&self, place: &Place, declared: usize) -> Option<Found> {
        let at = self.variables[..declared].iter().rposition(|variable| variable.text == place.name())?;
        Some(Found { at: Some(at), place: place.bare(), is_in_reach: true })
    }

    pub fn declaration(&self, found: &Found) -> Option<&Declared> {
        self.variables.get(found.at?)
    }

    pub fn is_mut(&self, found: &Found) -> bool {
        self.declaration(found).is_some_and(|declared| declared.is_mut)
    }

    /// The value that it was declared with.
    pub fn value_of(&self, found: &Found) -> Option<&Rc<Expr>> {
        if let Origin::Value(value, _) = &self.declaration(found)?.origin { Some(value) } else { None }
    }

    /// Whether it is of one of the runtime's `kinds`. What can't be asked is opaque.
    pub fn is(&self, kind: &str, found: &Found) -> Answer {
        let (place, span) = (&found.place, hidden(found.place.root.span()));
        match self.declaration(found) {
            None => Answer::points_to(kind, &quote_spanned!(span=> unsafe { &#place })),
            Some(_) if found.is_in_reach => Answer::is(kind, place),
            Some(Declared { ty: Some(ty), .. }) if place.variable().is_some() => {
                Answer::points_to(kind, &quote_spanned!(span=> ::core::ptr::null::<#ty>()))
            }
            Some(_) => false.into(),
        }
    }

    /// The whole variable of a place.
    pub fn root_of(&self, found: &Found) -> Found {
        let is_in_reach = found.is_in_reach && (found.place.variable().is_some() || found.at >= Some(self.captured));
        Found { at: found.at, place: found.place.root.clone().into(), is_in_reach }
    }

    /// Whether the place can be changed at all, other than through a lock or a cell.
    pub fn may_change(&self, found: &Found) -> bool {
        self.declaration(found).is_some_and(|declared| declared.is_mut || declared.known != Known::NoMutableReference)
    }

    /// The variables that its value was made from, each with its use there.
    pub fn ingredients(&self, found: &Found) -> Vec<(Found, Use)> {
        let Some(Declared { origin: Origin::Value(value, declared), .. }) = self.declaration(found) else {
            return Vec::new();
        };
        let each = Uses::in_expr(value).into_iter().filter_map(|used| {
            let given = self.locate_among(&used.place, *declared)?;
            let is_captured_anyway = found.at >= Some(self.captured) && self.captured == self.outside_closure;
            let is_in_reach =
                self.locate(&used.place)?.at == given.at && (given.at >= Some(self.captured) || is_captured_anyway);
            Some((Found { is_in_reach, ..given }, used))
        });
        each.collect()
    }

    /// The place, and those that it is plainly another way to: by a reference, a clone, or a closure.
    pub fn aliases(&self, found: &Found) -> Vec<Found> {
        let (mut all, mut next) = (vec![found.clone()], 0);
        while let Some(found) = all.get(next) {
            let is_alias = |value: &&Rc<Expr>| match &***value {
                Expr::Reference(_) | Expr::Closure(_) | Expr::Path(_) | Expr::Field(_) => true,
                call => callee(call).is_some_and(|name| is_among(&name, "as_ref clone from_fn")),
            };
            for (given, _) in self.value_of(found).filter(is_alias).map(|_| self.ingredients(found)).unwrap_or_default()
            {
                all.extend(all.iter().all(|other| other.at != given.at || other.place != given.place).then_some(given));
            }
            next += 1;
        }
        all
    }

    /// Whether the variable's own value is used after the exit.
    pub fn is_used_after(&self, found: &Found, leads: &Leads) -> bool {
        let Some(at) = found.at.filter(|&at| at >= self.outside_closure || self.owns_captures) else {
            return *leads != Leads::Process;
        };
        let is_reached = |sequel: &&Sequel| match (leads, &sequel.code) {
            (Leads::Return | Leads::Error | Leads::Process, _) => false,
            (Leads::Past(label), Code::Loop(_, own)) if own.as_ref() == Some(label) => false,
            (Leads::Past(label) | Leads::Again(label), _) => !sequel.labels.contains(label),
            (Leads::Onward, _) => true,
        };
        let is_in_macro = |(it, declared): &(ItemMacro, usize)| {
            let mut words = possible_variables(it.mac.tokens.clone()).into_iter();
            words.any(|word| self.locate_among(&word.into(), *declared).is_some_and(|it| it.at == found.at))
        };
        let uses_it = |sequel: &Sequel| match &sequel.code {
            Code::Later(_, true) if self.macros.iter().any(is_in_macro) => true,
            Code::Loop(..) => at < sequel.declared,
            Code::Later(places, _) => places.iter().any(|place| {
                place.overlaps(&found.place)
                    && self.locate_among(place, sequel.declared).is_some_and(|it| it.at == found.at)
            }),
        };
        self.sequels.iter().filter(is_reached).any(uses_it)
    }
}

/// How a stage uses a variable ahead of an exit.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Trace {
    pub leads: Leads,
    /// It takes something out, as from a reader, and isn't there for its effect.
    pub is_taking: bool,
    pub is_in_source: bool,
}

/// Works out what may outlive an exit. A variable is an ingredient of many others, so the answers are kept.
pub struct Lives<'a> {
    around: &'a Surroundings,
    known: RefCell<HashMap<(Option<usize>, String, Option<Trace>), Answer>>,
}

impl<'a> Lives<'a> {
    pub fn new(around: &'a Surroundings) -> Self {
        Self { around, known: RefCell::default() }
    }

    fn remember(&self, found: &Found, trace: Option<&Trace>, work_out: impl FnOnce() -> Answer) -> Answer {
        let key = (found.at, format!("{} {}", found.place, found.is_in_reach), trace.cloned());
        let known = self.known.borrow().get(&key).cloned();
        let answer = known.unwrap_or_else(work_out);
        self.known.borrow_mut().insert(key, answer.clone());
        answer
    }

    /// Whether anything can see the trace afterwards. If its variable is of the kind `detached`, it leads to no other.
    pub fn outlives(&self, found: &Found, trace: &Trace, detached: &[&str]) -> Answer {
        let (around, root) = (self.around, self.around.root_of(found));
        let [is_reader, is_writer] = ["Reader", "Writer"].map(|kind| around.is(kind, found));
        let is_only_read = is_reader & (!is_writer.clone() | trace.is_taking);
        let is_detached =
            Answer::any(detached.iter().filter(|_| root.place.root != "self").map(|kind| around.is(kind, &root)));
        let leads_on = !is_detached & self.remember(&root, Some(trace), || self.has_outliving_origin(&root, trace));
        let outlives = is_writer & !is_only_read.clone() | leads_on | around.is_used_after(found, &trace.leads);
        // After an error a reader may be further on, as behind any buffer.
        outlives & !(is_only_read & (trace.leads == Leads::Error && trace.is_in_source))
    }

    fn has_outliving_origin(&self, variable: &Found, trace: &Trace) -> Answer {
        let around = self.around;
        let Some(value) = around.value_of(variable).filter(|_| variable.at >= Some(around.outside_closure)) else {
            return (trace.leads != Leads::Process).into();
        };
        let each = around.ingredients(variable).into_iter().map(|(given, used)| {
            let is_passed_on = match used.action() {
                How::Read => false.into(),
                how if how.writes() => true.into(),
                how if how.is_by_value() => !around.is("Detached", &given),
                how if how.seems_to_read() || !around.may_change(&given) => !around.is("Plain", &given),
                _ => !(around.is("Detached", &given) & (given.place.variable().is_some() && !around.is_mut(&given))),
            };
            is_passed_on & self.outlives(&given, trace, &["Detached"])
        });
        Answer::any(each) | (reads_stdin(value) && !matches!(trace.leads, Leads::Error | Leads::Process))
    }

    /// A closure that is written in this function, and only reads plain data, is as a function is.
    pub fn is_opaque(&self, found: &Found) -> Answer {
        let around = self.around;
        match around.value_of(found).map(|value| &**value) {
            Some(value @ Expr::Closure(_)) if !reads_stdin(value) && !around.is_mut(found) => {
                Answer::any(around.ingredients(found).iter().map(|(given, _)| self.is_opaque(given)))
            }
            _ => !around.is("Plain", found),
        }
    }

    /// Whether taking from it may wait, in a way that no exit can end.
    pub fn may_block(&self, found: &Found) -> Answer {
        self.remember(found, None, || {
            let is = |kind| self.around.is(kind, found);
            // The closures of an iterator's adaptors are known by what they were made from.
            let through_closures = match self.around.value_of(found).filter(|_| found.place.variable().is_some()) {
                Some(_) => Answer::any(self.around.ingredients(found).iter().map(|(given, _)| self.may_block(given))),
                None => true.into(),
            };
            !is("Plain") & !is("Reader") & (!is("Input") | through_closures)
        })
    }
}

fn reads_stdin(value: &Expr) -> bool {
    find_call(value.to_token_stream(), "stdin").is_some()
}
