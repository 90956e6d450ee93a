//! What a variable was made from, and whether anything can see it once the loop has been left.

use super::{Answer, Code, Declared, Known, Leads, MadeOf, Sequel, Surroundings};
use crate::syntax::{How, Place, Use, Uses, callee, find_call, has_word, is_among, macro_call::possible_variables};
use std::{cell::RefCell, collections::HashMap, rc::Rc};
use syn::{Expr, ItemMacro};

/// A variable from around the loop, a `static`, or a field of either.
#[derive(Clone)]
pub struct Outer<'a> {
    around: &'a Surroundings,
    /// Its place among the variables, unless it is a `static`.
    at: Option<usize>,
    pub place: Place,
    /// Whether code at the loop may name it. It isn't shadowed, and no closure around the loop would capture more.
    pub is_in_reach: bool,
}

impl Surroundings {
    /// For a place that the loop uses.
    pub fn locate(&self, place: &Place) -> Option<Outer<'_>> {
        self.locate_among(place, self.variables.len())
    }

    pub fn as_static(&self, place: &Place) -> Outer<'_> {
        Outer { around: self, at: None, place: place.bare(), is_in_reach: true }
    }

    fn locate_among(&self, place: &Place, declared: usize) -> Option<Outer<'_>> {
        let at = self.variables[..declared].iter().rposition(|variable| variable.text == place.name())?;
        Some(Outer { at: Some(at), ..self.as_static(place) })
    }
}

impl<'a> Outer<'a> {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.at == other.at && self.place.overlaps(&other.place)
    }

    /// A `static` has none.
    pub fn declaration(&self) -> Option<&'a Declared> {
        self.around.variables.get(self.at?)
    }

    pub fn is_mut(&self) -> bool {
        self.declaration().is_some_and(|declared| declared.is_mut)
    }

    /// Whether it can be changed at all, other than through a lock or a cell.
    pub fn may_change(&self) -> bool {
        self.declaration().is_some_and(|it| it.is_mut || it.known != Known::NoMutableReference)
    }

    /// The value that it was declared with.
    pub fn value(&self) -> Option<&'a Rc<Expr>> {
        if let MadeOf::Value(value, _) = &self.declaration()?.origin { Some(value) } else { None }
    }

    /// Whether it is of any of the runtime's `kinds`, which have spaces between. What can't be asked is opaque.
    pub fn is(&self, kinds: &str) -> Answer {
        let place = &self.place;
        let pointer = match self.declaration() {
            None => code!(place.root=> unsafe { &#place }),
            Some(_) if self.is_in_reach => return Answer::is(kinds, place),
            Some(Declared { ty: Some(ty), .. }) if place.is_variable() => {
                code!(place.root=> ::core::ptr::null::<#ty>())
            }
            Some(_) => return false.into(),
        };
        Answer::points_to(kinds, &pointer)
    }

    /// Its whole variable.
    pub fn root(&self) -> Self {
        let is_in_reach = self.is_in_reach && (self.place.is_variable() || self.at >= Some(self.around.level.captured));
        Self { place: self.place.root.clone().into(), is_in_reach, ..*self }
    }

    /// It, and each place that it is a field of.
    pub fn holders(&self) -> Vec<Self> {
        let is_in_reach = self.root().is_in_reach;
        self.place.prefixes().into_iter().map(|place| Self { place, is_in_reach, ..*self }).collect()
    }

    /// The variables that its value was made from, each with its use there.
    pub fn ingredients(&self) -> Vec<(Self, Use)> {
        let Some(MadeOf::Value(value, declared)) = self.declaration().map(|it| &it.origin) else { return Vec::new() };
        let (around, captured) = (self.around, self.around.level.captured);
        let is_captured_anyway = self.at >= Some(captured) && captured == around.level.outside_closure;
        let each = Uses::of(&**value).into_iter().filter_map(|used| {
            let given = around.locate_among(&used.place, *declared)?;
            let is_shadowed = around.locate(&used.place)?.at != given.at;
            Some((
                Self { is_in_reach: !is_shadowed && (given.at >= Some(captured) || is_captured_anyway), ..given },
                used,
            ))
        });
        each.collect()
    }

    /// It, and the places that it is plainly another way to: by a reference, a clone, or a closure.
    pub fn aliases(&self) -> Vec<Self> {
        let (mut all, mut next) = (vec![self.clone()], 0);
        while let Some(found) = all.get(next) {
            let is_alias = found.value().is_some_and(|value| match &**value {
                Expr::Reference(_) | Expr::Closure(_) | Expr::Path(_) | Expr::Field(_) => true,
                call => callee(call).is_some_and(|name| is_among(&name, "as_ref clone from_fn")),
            });
            for (given, _) in if is_alias { found.ingredients() } else { Vec::new() } {
                all.extend(all.iter().all(|other| other.at != given.at || other.place != given.place).then_some(given));
            }
            next += 1;
        }
        all
    }

    /// Whether the variable's own value is used after the exit.
    pub fn is_used_after(&self, leads: &Leads) -> bool {
        let around = self.around;
        let Some(at) = self.at.filter(|&at| at >= around.level.outside_closure || around.level.owns_captures) else {
            return *leads != Leads::Process;
        };
        let is_reached = |sequel: &&Sequel| match (leads, &sequel.code) {
            (Leads::Return | Leads::Error | Leads::Process, _) => false,
            (Leads::Past(label), Code::Loop(_, own)) if own.as_ref() == Some(label) => false,
            (Leads::Past(label) | Leads::Again(label), _) => !sequel.labels.contains(label),
            (Leads::Onward | Leads::Failure, _) => true,
        };
        let is_it = |place: &Place, declared: usize| {
            place.overlaps(&self.place) && around.locate_among(place, declared).is_some_and(|it| it.at == self.at)
        };
        let is_in_macro = |(it, declared): &(ItemMacro, usize)| {
            possible_variables(it.mac.tokens.clone()).into_iter().any(|word| is_it(&word.into(), *declared))
        };
        around.sequels.iter().filter(is_reached).any(|sequel| match &sequel.code {
            Code::Loop(..) => at < sequel.declared,
            Code::Later(_, true) if around.macros.iter().any(is_in_macro) => true,
            Code::Later(places, _) => places.iter().any(|place| is_it(place, sequel.declared)),
        })
    }

    /// A closure that is written in this function, and only reads plain data, is as a function is.
    pub fn is_opaque(&self) -> Answer {
        match self.value().filter(|it| matches!(***it, Expr::Closure(_)) && find_call(it, "stdin").is_none()) {
            Some(_) if !self.is_mut() => Answer::any(self.ingredients().iter().map(|(given, _)| given.is_opaque())),
            _ => !self.is("Plain"),
        }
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
#[derive(Default)]
pub struct Lives(RefCell<HashMap<(String, Option<Trace>), Answer>>);

impl Lives {
    fn remember(&self, found: &Outer, trace: Option<&Trace>, work_out: impl FnOnce() -> Answer) -> Answer {
        let key = (format!("{:?} {} {}", found.at, found.place, found.is_in_reach), trace.cloned());
        let known = self.0.borrow().get(&key).cloned();
        let answer = known.unwrap_or_else(work_out);
        self.0.borrow_mut().entry(key).or_insert(answer).clone()
    }

    /// Whether anything can see the trace afterwards. If its variable is of the kinds `detached`, it leads to no other.
    pub fn outlives(&self, found: &Outer, trace: &Trace, detached: &str) -> Answer {
        let (root, is_only_read) = (found.root(), found.is("Reader") & (!found.is("Writer") | trace.is_taking));
        let is_detached = root.is(detached) & (root.place.root != "self");
        let leads_on = !is_detached & self.remember(&root, Some(trace), || self.has_outliving_origin(&root, trace));
        let outlives = found.is("Writer") & !is_only_read.clone() | leads_on | found.is_used_after(&trace.leads);
        // After an error a reader may be further on, as behind any buffer.
        outlives & !(is_only_read & (trace.leads.is_error() && trace.is_in_source))
    }

    fn has_outliving_origin(&self, variable: &Outer, trace: &Trace) -> Answer {
        let Some(value) = variable.value().filter(|_| variable.at >= Some(variable.around.level.outside_closure))
        else {
            return (trace.leads != Leads::Process).into();
        };
        let each = variable.ingredients().into_iter().map(|(given, used)| {
            let is_passed_on = match used.action {
                How::Read => false.into(),
                how if how.writes() => true.into(),
                how if how.is_by_value() => !given.is("Detached"),
                how if how.seems_to_read() || !given.may_change() => !given.is("Plain"),
                _ => !(given.is("Detached") & (given.place.is_variable() && !given.is_mut())),
            };
            is_passed_on & self.outlives(&given, trace, "Detached")
        });
        let may_write = !trace.is_taking && has_word(value, "File OpenOptions TcpStream create stdout");
        Answer::any(each) | may_write | (find_call(value, "stdin").is_some() && trace.leads.is_no_failure())
    }

    /// Whether taking from it may wait, in a way that no exit can end.
    pub fn may_block(&self, found: &Outer) -> Answer {
        self.remember(found, None, || {
            // The closures of an iterator's adaptors are known by what they were made from.
            let is_unknown = found.value().is_none() || !found.place.is_variable();
            let through_closures = Answer::any(found.ingredients().iter().map(|(given, _)| self.may_block(given)));
            !found.is("Plain Reader") & (!found.is("Input") | is_unknown | through_closures)
        })
    }
}
