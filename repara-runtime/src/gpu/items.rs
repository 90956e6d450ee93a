//! Slices, arrays and ranges in OpenCL C: their elements, and what a `for` goes over.

use super::tracer::{Exit, Tracer, Value};
use super::types::Type;

/// An iterator, as a number of items and a way to the nth.
pub struct Items<'a> {
    tracer: &'a Tracer,
    count: Value,
    nth: Box<dyn Fn(Value) -> Value + 'a>,
}

impl Tracer {
    pub fn length(&self, whole: Value) -> Value {
        match self.ty(whole) {
            Type::Array(_, length) => self.named(&length),
            Type::Slice(_) => self.computed(Type::USIZE, &format!("{}.length", self.text(whole))),
            _ => self.refuse("len", &[whole]),
        }
    }

    pub fn index(&self, whole: Value, at: Value) -> Value {
        if self.ty(at) != Type::USIZE {
            return self.refuse("[]", &[at]);
        }
        self.give_up_if("$0 >= $1", &[at, self.length(whole)]);
        self.element(whole, at)
    }

    fn element(&self, whole: Value, at: Value) -> Value {
        match self.ty(whole) {
            Type::Array(ty, _) | Type::Slice(ty) => self.part(whole, *ty, &format!("e[{}]", self.text(at))),
            _ => self.refuse("[]", &[whole]),
        }
    }

    pub fn subslice(&self, whole: Value, start: Option<Value>, end: Option<Value>, is_inclusive: bool) -> Value {
        let (length, one) = (self.length(whole), self.named(&1usize));
        let end = end.map_or(length, |end| if is_inclusive { self.apply("+", &[end, one]) } else { end });
        let start = start.unwrap_or_else(|| self.named(&0usize));
        if matches!(self.ty(whole), Type::Array(..)) {
            self.source
                .borrow_mut()
                .refuse("it takes a part of an array or a constant: pass that in as a slice".to_owned());
        }
        if !matches!(self.ty(whole), Type::Slice(_)) || [start, end].iter().any(|&it| self.ty(it) != Type::USIZE) {
            return self.refuse("[..]", &[whole, start, end]);
        }
        self.give_up_if("$0 > $1 || $1 > $2", &[start, end, length]);
        let part = self.computed(self.ty(whole), &self.text(whole));
        let [name, start, end] = [part, start, end].map(|value| self.text(value));
        self.line(&format!("{name}.e += {start}; {name}.length = {end} - {start};"));
        part
    }

    pub fn elements(&self, whole: Value) -> Items<'_> {
        Items::new(self, self.cast::<u64>(self.length(whole)), move |at| self.element(whole, at))
    }

    pub fn range(&self, start: Value, end: Value, is_inclusive: bool) -> Items<'_> {
        let (ty, ends) = (self.ty(start), [start, end]);
        let count = match ty {
            _ if !matches!(ty, Type::Integer { .. }) || self.ty(end) != ty => self.refuse("..", &ends),
            _ if is_inclusive => {
                self.give_up_if("$B == 64 && $0 == $MIN && $1 == $MAX", &ends);
                self.by_rule(Type::U64, "$0 <= $1 ? (ulong)$1 - (ulong)$0 + 1 : 0", &ends)
            }
            _ => self.by_rule(Type::U64, "$0 < $1 ? (ulong)$1 - (ulong)$0 : 0", &ends),
        };
        Items::new(self, count, move |at| self.by_rule(ty.clone(), "($W)$0 + ($W)$1", &[start, at]))
    }
}

impl<'a> Items<'a> {
    fn new(tracer: &'a Tracer, count: Value, nth: impl Fn(Value) -> Value + 'a) -> Self {
        Self { tracer, count, nth: Box::new(nth) }
    }

    pub fn enumerate(self) -> Self {
        let Self { tracer, count, nth } = self;
        Self::new(tracer, count, move |at| tracer.tuple(&[tracer.cast::<usize>(at), nth(at)]))
    }

    pub fn rev(self) -> Self {
        let Self { tracer, count, nth } = self;
        Self::new(tracer, count, move |at| nth(tracer.by_rule(Type::U64, "$0 - 1 - $1", &[count, at])))
    }

    pub fn zip(self, other: Self) -> Self {
        let Self { tracer, count, nth } = self;
        Self::new(tracer, tracer.apply("min", &[count, other.count]), move |at| {
            tracer.tuple(&[nth(at), (other.nth)(at)])
        })
    }

    pub fn take(self, most: Value) -> Self {
        Self { count: self.tracer.apply("min", &[self.count, self.tracer.cast::<u64>(most)]), ..self }
    }

    pub fn skip(self, skipped: Value) -> Self {
        let Self { tracer, count, nth } = self;
        let skipped = tracer.cast::<u64>(skipped);
        let count = tracer.apply("saturating_sub", &[count, skipped]);
        Self::new(tracer, count, move |at| nth(tracer.apply("wrapping_add", &[at, skipped])))
    }

    pub fn step_by(self, step: Value) -> Self {
        let Self { tracer, count, nth } = self;
        let step = tracer.cast::<u64>(step);
        let count = tracer.apply("div_ceil", &[count, step]);
        Self::new(tracer, count, move |at| nth(tracer.apply("wrapping_mul", &[at, step])))
    }

    pub fn each(self, body: impl FnOnce(Value, Exit) -> Value) -> Value {
        let Self { tracer, count, nth } = self;
        let next = tracer.mutable(tracer.named(&0u64));
        // One bound, known at the start, lets the compiler vectorize the loop.
        let most = tracer.by_rule(Type::U64, "min($0, (ulong)max(*steps_left, 0L))", &[count]);
        tracer.repeat_unchecked(|exit| {
            let at = tracer.read(next);
            tracer.when(tracer.apply(">=", &[at, most]), || {
                tracer.line(&format!(
                    "if ({} < {}) {{ *steps_left = 0; goto give_up; }}",
                    tracer.text(most),
                    tracer.text(count)
                ));
                tracer.leave(exit, tracer.unit())
            });
            tracer.line(&format!("{}++;", tracer.text(next)));
            body(nth(at), exit)
        })
    }
}
