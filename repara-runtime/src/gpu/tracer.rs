//! Writes a device function in OpenCL C, as its twin calls for each step: here its variables, its jumps and its calls.
//!
//! Each step is a statement of its own, so C's order of evaluation never matters. Every type follows from those of the
//! arguments, the literals and the constants, which are rustc's.

use super::source::{Body, Source};
use super::types::{Data, Plain, Type};
use std::any::TypeId;
use std::cell::RefCell;
use std::fmt::Write;

/// `#[device]` implements it for a type that has the function's name.
#[diagnostic::on_unimplemented(
    message = "a device function can call only device functions: if this one is yours, mark it `#[repara::device]`",
    label = "it is a plain function"
)]
pub trait Function {
    type Output: Plain;
    const NAME: &str;

    /// Of the function itself. A variable or another function may hide that, and leave this type in sight.
    fn id() -> TypeId;

    fn parameters() -> Vec<Type>;

    fn trace(tracer: &Tracer, arguments: &[Value], exit: Exit) -> Value;
}

/// Stands in for the type that a function without `#[device]` lacks, so that its loop has only one error.
pub enum PlainFunction {}

impl Function for PlainFunction {
    type Output = ();
    const NAME: &str = "";

    fn id() -> TypeId {
        TypeId::of::<Self>()
    }

    fn parameters() -> Vec<Type> {
        Vec::new()
    }

    fn trace(tracer: &Tracer, _: &[Value], _: Exit) -> Value {
        tracer.give_up()
    }
}

#[inline]
pub fn id_of<T>(_: &T) -> TypeId {
    typeid::of::<T>()
}

/// A value in the C, or a place there.
#[derive(Clone, Copy)]
pub struct Value(usize);

#[derive(Clone)]
struct Known {
    ty: Type,
    text: String,
    may_change: bool,
    /// The address space that it lies in.
    space: &'static str,
}

pub(super) const GLOBAL: &str = "__global";

/// The end of a loop, a block or a function, with the variable for its value.
#[derive(Clone, Copy)]
pub struct Exit(usize, Value);

/// What a name in a device function may stand for: a variable, or a constant.
#[diagnostic::on_unimplemented(
    message = "a device function cannot use a `{Self}`",
    note = "it takes integers of up to 64 bits, `f32`, `f64`, `bool`, tuples and arrays of those, and shared slices"
)]
pub trait Named {
    fn value(&self, tracer: &Tracer) -> Value;
}

impl Named for Value {
    fn value(&self, _: &Tracer) -> Value {
        *self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data> Named for T {
    fn value(&self, tracer: &Tracer) -> Value {
        let ty = match (T::ty(), self.length()) {
            (Type::Slice(element), Some(length)) => Type::Array(element, length),
            (ty, _) => ty,
        };
        tracer.constant(ty, &self.text())
    }
}

/// An argument's type, and for an array the space that its pointer points into. Nothing changes that during the call.
type Passed = (Type, Option<&'static str>);

/// A function as it is written for some types of arguments. A slice may be given as an array.
struct Instance {
    id: TypeId,
    arguments: Vec<Passed>,
    /// It has none until it is complete.
    name: Option<String>,
}

#[derive(Default)]
pub struct Tracer {
    pub(super) source: RefCell<Source>,
    values: RefCell<Vec<Known>>,
    instances: RefCell<Vec<Instance>>,
}

impl Tracer {
    fn add(&self, known: Known) -> Value {
        let mut values = self.values.borrow_mut();
        values.push(known);
        Value(values.len() - 1)
    }

    fn new_value(&self, ty: Type, text: String, may_change: bool) -> Value {
        self.add(Known { ty, text, may_change, space: "__private" })
    }

    pub(super) fn lying_in(&self, space: &'static str, ty: Type, text: String) -> Value {
        self.add(Known { ty, text, may_change: false, space })
    }

    fn known(&self, value: Value) -> Known {
        self.values.borrow()[value.0].clone()
    }

    pub(super) fn ty(&self, value: Value) -> Type {
        self.known(value).ty
    }

    pub(super) fn text(&self, value: Value) -> String {
        // Every function has one `()`, which stands for all.
        if self.ty(value) == Type::Tuple(Vec::new()) { "nothing".to_owned() } else { self.known(value).text }
    }

    pub(super) fn name_of(&self, ty: &Type) -> String {
        self.source.borrow_mut().name_of(ty)
    }

    fn fresh_name(&self, stem: char) -> String {
        format!("{stem}{}", self.source.borrow_mut().fresh_number())
    }

    pub(super) fn line(&self, statement: &str) {
        let _ = writeln!(self.source.borrow_mut().body().statements, "{statement}");
    }

    /// Leaves the item to the CPU.
    pub fn give_up(&self) -> Value {
        self.line("goto give_up;");
        self.variable()
    }

    /// For operands that fit no rule. If one has no value, the code is never reached.
    pub(super) fn refuse(&self, what: &str, operands: &[Value]) -> Value {
        let types = Vec::from_iter(operands.iter().map(|&operand| self.ty(operand)));
        if !types.contains(&Type::Never) && !types.contains(&Type::Tuple(Vec::new())) {
            let types = Vec::from_iter(types.iter().map(Type::to_string)).join(" and ");
            self.source.borrow_mut().refuse(format!("`{what}` has no translation for {types}"));
        }
        self.give_up()
    }

    pub fn named(&self, name: &impl Named) -> Value {
        name.value(self)
    }

    fn constant(&self, ty: Type, initializer: &str) -> Value {
        if ty.scalar_name().is_some() {
            return self.computed(ty, initializer);
        }
        let (type_name, name) = (self.name_of(&ty), self.fresh_name('c'));
        let _ = writeln!(self.source.borrow_mut().text, "__constant {type_name} {name} = {initializer};");
        self.lying_in("__constant", ty, name)
    }

    /// It gets its type from its first value.
    pub fn variable(&self) -> Value {
        self.new_value(Type::Never, self.fresh_name('v'), true)
    }

    pub(super) fn declared(&self, ty: Type) -> Value {
        let name = self.fresh_name('v');
        self.source.borrow_mut().declare(&ty, &name);
        self.new_value(ty, name, false)
    }

    pub(super) fn computed(&self, ty: Type, expression: &str) -> Value {
        let value = self.declared(ty);
        self.line(&format!("{} = {expression};", self.text(value)));
        value
    }

    /// What the place holds now.
    pub fn read(&self, place: Value) -> Value {
        match self.known(place) {
            Known { ty, may_change: true, .. } if ty != Type::Never => self.computed(ty, &self.text(place)),
            _ => place,
        }
    }

    pub fn mutable(&self, value: Value) -> Value {
        let variable = self.variable();
        self.assign(variable, value);
        variable
    }

    /// A `()` that meets another type is of code that isn't reached, such as `{ return; }`, or else rustc would have refused it.
    pub fn assign(&self, place: Value, value: Value) {
        let (old, new, unit) = (self.known(place), self.known(value), Type::Tuple(Vec::new()));
        let is_open = old.ty == Type::Never || old.ty == unit;
        if new.ty == unit && is_open {
            self.values.borrow_mut()[place.0].ty = unit;
        } else if new.ty == unit || new.ty == Type::Never || !is_open && old.ty != new.ty {
            self.refuse("=", &[place, value]);
        } else {
            if is_open {
                self.source.borrow_mut().declare(&new.ty, &old.text);
                self.values.borrow_mut()[place.0].ty = new.ty;
            }
            self.line(&format!("{} = {};", old.text, new.text));
        }
    }

    pub fn unit(&self) -> Value {
        self.new_value(Type::Tuple(Vec::new()), String::new(), false)
    }

    pub fn tuple(&self, fields: &[Value]) -> Value {
        self.compound(Type::Tuple(fields.iter().map(|&field| self.ty(field)).collect()), fields)
    }

    pub fn array(&self, elements: &[Value]) -> Value {
        self.compound(Type::Array(self.ty(elements[0]).into(), elements.len()), elements)
    }

    fn compound(&self, ty: Type, parts: &[Value]) -> Value {
        if parts.iter().any(|&part| self.ty(part) == Type::Never) {
            return self.give_up();
        }
        let whole = self.declared(ty);
        (0..).zip(parts).for_each(|(at, &part)| self.assign(self.field(whole, at), part));
        whole
    }

    pub fn repeated(&self, element: Value, length: usize) -> Value {
        if self.ty(element) == Type::Never {
            return self.give_up();
        }
        let array = self.declared(Type::Array(self.ty(element).into(), length));
        self.line(&format!("for (int i = 0; i < {length}; i++) {}.e[i] = {};", self.text(array), self.text(element)));
        array
    }

    /// Of a tuple, or in a pattern of an array or a slice whose length has been tested.
    pub fn field(&self, whole: Value, at: usize) -> Value {
        match self.known(whole) {
            Known { ty: Type::Tuple(fields), .. } => self.part(whole, fields[at].clone(), &format!("f{at}")),
            Known { ty: Type::Array(_, length), .. } if at >= length => self.give_up(),
            Known { ty: Type::Array(element, _) | Type::Slice(element), .. } => {
                self.part(whole, *element, &format!("e[{at}]"))
            }
            _ => self.refuse("match", &[whole]),
        }
    }

    pub(super) fn part(&self, whole: Value, ty: Type, selector: &str) -> Value {
        let whole = self.known(whole);
        let space = if matches!(whole.ty, Type::Slice(_)) { GLOBAL } else { whole.space };
        self.add(Known { ty, text: format!("{}.{selector}", whole.text), space, ..whole })
    }

    pub fn branch(&self, condition: Value, then: impl FnOnce() -> Value, otherwise: impl FnOnce() -> Value) -> Value {
        if self.ty(condition) != Type::Bool {
            return self.refuse("if", &[condition]);
        }
        self.block(|exit| {
            self.line(&format!("if ({}) {{", self.text(condition)));
            self.leave(exit, then());
            self.line("}");
            otherwise()
        })
    }

    pub fn when(&self, condition: Value, then: impl FnOnce() -> Value) -> Value {
        self.branch(condition, then, || self.unit())
    }

    pub fn block(&self, body: impl FnOnce(Exit) -> Value) -> Value {
        let label = self.source.borrow_mut().fresh_number();
        let exit = Exit(label, self.variable());
        self.assign(exit.1, body(exit));
        self.line(&format!("end{}:;", exit.0));
        self.new_value(self.ty(exit.1), self.text(exit.1), false)
    }

    pub fn repeat(&self, body: impl FnOnce(Exit) -> Value) -> Value {
        self.repeat_unchecked(|exit| {
            self.line("if (*steps_left <= 0) goto give_up;");
            body(exit)
        })
    }

    /// It counts its steps, and leaves it to the body to give up once none are left.
    pub(super) fn repeat_unchecked(&self, body: impl FnOnce(Exit) -> Value) -> Value {
        self.block(|exit| {
            self.line("for (;; --*steps_left) {");
            body(exit);
            self.line(&format!("next{}:; }}", exit.0));
            self.variable()
        })
    }

    pub fn leave(&self, exit: Exit, value: Value) -> Value {
        self.assign(exit.1, value);
        self.line(&format!("goto end{};", exit.0));
        self.variable()
    }

    pub fn go_on(&self, exit: Exit) -> Value {
        self.line(&format!("goto next{};", exit.0));
        self.variable()
    }

    /// `function` is what the call names.
    pub fn call<F: Function>(&self, function: TypeId, arguments: &[Value]) -> Value {
        let passed = |Known { ty, space, .. }| (ty.clone(), matches!(ty, Type::Array(..)).then_some(space));
        let types = Vec::from_iter(arguments.iter().map(|&argument| passed(self.known(argument))));
        if function != F::id() {
            self.source.borrow_mut().refuse(format!("another function hides the device function `{}`", F::NAME));
        }
        if types.contains(&(Type::Never, None)) {
            return self.give_up();
        }
        let Some(name) = self.instance::<F>(&types) else {
            self.source.borrow_mut().refuse(format!("`{}` comes to call itself, which no device allows", F::NAME));
            return self.give_up();
        };
        let argument =
            |(&it, (_, space)): (&Value, Passed)| format!(", {}{}", space.map_or("", |_| "&"), self.text(it));
        let arguments = String::from_iter(arguments.iter().zip(types).map(argument));
        let result = self.computed(F::Output::ty(), &format!("{name}(has_given_up, steps_left{arguments})"));
        self.line("if (*has_given_up) goto give_up;");
        result
    }

    /// Returns the function's name in C, unless it is being written.
    fn instance<F: Function>(&self, types: &[Passed]) -> Option<String> {
        let is_it = |known: &&Instance| known.id == F::id() && (known.name.is_none() || known.arguments == types);
        if let Some(known) = self.instances.borrow().iter().find(is_it) {
            return known.name.clone();
        }
        let at = self.instances.borrow().len();
        self.instances.borrow_mut().push(Instance { id: F::id(), arguments: types.to_vec(), name: None });
        self.source.borrow_mut().bodies.push(Body::default());
        let mut parameters = String::new();
        let arguments = Vec::from_iter(types.iter().cloned().map(|(ty, space)| {
            let (type_name, name) = (self.name_of(&ty), self.fresh_name('p'));
            parameters +=
                &space.map_or(format!(", {type_name} {name}"), |it| format!(", {it} const {type_name}* {name}"));
            match space {
                Some(space) => self.lying_in(space, ty, format!("(*{name})")),
                // The copy counts it among the function's values.
                None => self.computed(ty, &name),
            }
        }));
        let result = self.declared(F::Output::ty());
        self.assign(result, self.block(|exit| F::trace(self, &arguments, exit)));

        let (name, output, result) = (self.fresh_name('f'), self.name_of(&F::Output::ty()), self.text(result));
        let unit = self.name_of(&self.ty(self.unit()));
        let source = &mut *self.source.borrow_mut();
        let Body { declarations, statements } = source.bodies.pop()?;
        let _ = writeln!(
            source.text,
            "static {output} {name}(uchar* has_given_up, long* steps_left{parameters}) {{\n{unit} nothing = {{0}};\n{output} unknown = {{0}};\n\
             {declarations}{statements}return {result};\ngive_up: *has_given_up = 1; return unknown;\n}}"
        );
        Some(self.instances.borrow_mut()[at].name.insert(name).clone())
    }
}
