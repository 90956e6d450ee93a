//! What is declared around a loop, as far as its syntax shows.

use crate::syntax::ident::{is_capitalized, same};
use crate::syntax::jumps::has_word;
use crate::syntax::place::Place;
use crate::syntax::{macro_call, names};
use proc_macro2::Ident;
use quote::ToTokens;
use std::rc::Rc;
use syn::{Expr, ItemMacro, Lifetime, Pat, PatIdent, Type};

/// What is known of a variable's type.
#[derive(Clone, Copy, PartialEq)]
pub enum Known {
    Nothing,
    /// It is a `&mut`.
    MutableReference,
    /// Nothing can be changed through it, unless the binding is `mut`.
    NoMutableReference,
    /// It is a lock's guard or the like, whose fields can't be borrowed one by one.
    Guard,
}

impl Known {
    pub fn of_type(ty: &Type) -> Self {
        match ty {
            Type::Reference(reference) if reference.mutability.is_some() => Self::MutableReference,
            Type::Reference(_) => Self::NoMutableReference,
            _ if has_word(ty.to_token_stream(), &|word| {
                word.ends_with("Guard") || word == "RefMut" || word == "Pin"
            }) =>
            {
                Self::Guard
            }
            _ => Self::Nothing,
        }
    }

    pub fn of_value(value: &Expr) -> Self {
        let of_call = |name: &Ident, arguments: usize| match (name.to_string().as_str(), arguments) {
            ("lock" | "write" | "borrow_mut", 0) => Self::Guard,
            // The type of these may be open until the loop uses them, so it mustn't be asked for before.
            ("parse" | "into" | "try_into" | "collect" | "sum" | "product" | "default" | "from_str", _) => {
                Self::NoMutableReference
            }
            _ => Self::Nothing,
        };
        match value {
            Expr::Reference(reference) if reference.mutability.is_some() => Self::MutableReference,
            Expr::Reference(_) | Expr::Lit(_) | Expr::Binary(_) | Expr::Cast(_) => Self::NoMutableReference,
            Expr::Try(inner) => Self::of_value(&inner.expr),
            Expr::MethodCall(call)
                if ["unwrap", "expect", "map_err", "context", "with_context"]
                    .iter()
                    .any(|name| call.method == name) =>
            {
                Self::of_value(&call.receiver)
            }
            Expr::MethodCall(call) => of_call(&call.method, call.args.len()),
            Expr::Call(call) => match &*call.func {
                Expr::Path(path) => path.path.segments.last().map_or(Self::Nothing, |last| of_call(&last.ident, 1)),
                _ => Self::Nothing,
            },
            _ => Self::Nothing,
        }
    }
}

/// The pattern that binds a variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    /// A parameter or a `let` that has only this name. Adding `mut` to it changes nothing else.
    Alone,
    /// A parameter or a `let` that has a tuple or the like.
    Among,
    Other,
}

#[derive(Clone)]
pub struct Declared {
    pub name: Ident,
    pub is_mut: bool,
    pub known: Known,
    pub binding: Binding,
    pub origin: Origin,
}

/// Where a variable's value comes from.
#[derive(Clone, Default)]
pub enum Origin {
    #[default]
    Unknown,
    /// It is declared alone, with this type or none, and hasn't been given a value.
    Unset(Option<Rc<Type>>),
    /// A parameter whose type has a reference in it, with whether any is a `&mut`.
    Caller(bool),
    /// It is this value or a part of it, in which so many variables were declared.
    Value(Rc<Expr>, usize),
}

impl Origin {
    pub fn of_parameter(ty: &Type) -> Self {
        let has = |wanted| has_word(ty.to_token_stream(), &|word| word == wanted);
        if has("&") { Self::Caller(has("mut")) } else { Self::Unknown }
    }
}

/// Code that may run after the point reached.
#[derive(Clone)]
pub struct Sequel {
    /// It sees so many of the variables.
    pub declared: usize,
    /// A jump to one of these labels passes it over.
    pub labels: Vec<Lifetime>,
    pub code: Code,
}

#[derive(Clone)]
pub enum Code {
    /// It mentions these.
    Later(Vec<Place>),
    /// The next iteration of a loop around the point, with its label.
    Loop(Rc<Expr>, Option<Lifetime>),
}

impl Declared {
    pub fn mutable(name: &Ident) -> Self {
        Self {
            name: name.clone(),
            is_mut: true,
            known: Known::Nothing,
            binding: Binding::Other,
            origin: Origin::Unknown,
        }
    }

    pub fn of(binding: &PatIdent) -> Self {
        let known = match (binding.by_ref, binding.mutability) {
            (Some(_), Some(_)) => Known::MutableReference,
            (Some(_), None) => Known::NoMutableReference,
            (None, _) => Known::Nothing,
        };
        let is_mut = binding.mutability.is_some() && binding.by_ref.is_none();
        Self { is_mut, known, ..Self::mutable(&binding.ident) }
    }
}

#[derive(Clone, Default)]
pub struct Surroundings {
    /// In the order of their declarations.
    pub variables: Vec<Declared>,
    /// So many of them are outside the closure or the annotated loop that this loop is in.
    pub captured: usize,
    /// So many are outside the closure alone, and so outlive a `return`.
    pub outside_closure: usize,
    pub is_in_async: bool,
    /// The function may return a `Result` with a boxed error.
    pub may_box_errors: bool,
    /// What a `return` takes, in an `async` function. An executor's attribute may hide that from type inference.
    pub returns: Option<Type>,
    pub sequels: Vec<Sequel>,
    /// So many are outside the farm that it is in. Of those, only the farm's own may be changed.
    pub outside_farm: usize,
    pub own_of_farm: Vec<Ident>,
    /// The function's `macro_rules!`, each with the number of variables that were declared before it.
    pub macros: Vec<(ItemMacro, usize)>,
}

impl Surroundings {
    /// With its place in the list.
    pub fn find(&self, name: &Ident) -> Option<(usize, &Declared)> {
        self.variables.iter().enumerate().rfind(|(_, variable)| same(&variable.name, name))
    }

    /// The loops around the point that the variable is declared outside of.
    pub fn loops_inside_scope_of(&self, name: &Ident) -> impl Iterator<Item = &Expr> {
        let at = self.find(name).map_or(usize::MAX, |(at, _)| at);
        self.sequels.iter().filter(move |sequel| at < sequel.declared).filter_map(|sequel| match &sequel.code {
            Code::Loop(repeat, _) => Some(&**repeat),
            Code::Later(_) => None,
        })
    }

    /// The macros that may change a variable without its being named at the call, and mean the same if defined again here.
    pub fn macros_that_may_change(&self) -> impl Iterator<Item = &ItemMacro> {
        self.macros.iter().filter_map(|(definition, declared_before)| {
            let words = macro_call::possible_variables(definition.mac.tokens.clone());
            let variables = Vec::from_iter(words.iter().filter_map(|word| self.find(word)));
            let may_change =
                variables.iter().any(|(_, variable)| variable.is_mut || variable.known == Known::MutableReference);
            (may_change && variables.iter().all(|(at, _)| at < declared_before)).then_some(definition)
        })
    }

    /// Whether a macro of this function wants an identifier among its arguments.
    pub fn takes_identifiers(&self, name: &str) -> bool {
        let is_it = |definition: &&ItemMacro| definition.ident.as_ref().is_some_and(|own| own == name);
        self.macros
            .iter()
            .map(|(definition, _)| definition)
            .rfind(is_it)
            .is_some_and(|it| has_word(it.mac.tokens.clone(), &|word| word == "ident"))
    }
}

/// The variables of a `let` or a parameter. `known` is what its value or its type says of the whole.
pub fn declared_by(pattern: &Pat, known: Known, origin: &Origin) -> Vec<Declared> {
    if let (Pat::Tuple(patterns), Origin::Value(value, declared)) = (pattern, origin)
        && let Expr::Tuple(values) = &**value
        && values.elems.len() == patterns.elems.len()
    {
        let of_part = |(pattern, value): (_, &Expr)| {
            declared_by(pattern, known, &Origin::Value(Rc::new(value.clone()), *declared))
        };
        let parts = patterns.elems.iter().zip(&values.elems).flat_map(of_part);
        return parts
            .map(
                |part| if part.binding == Binding::Alone { Declared { binding: Binding::Among, ..part } } else { part },
            )
            .collect();
    }
    let origin = origin.clone();
    match pattern {
        Pat::Type(typed) => declared_by(
            &typed.pat,
            Some(Known::of_type(&typed.ty)).filter(|&of_type| of_type != Known::Nothing).unwrap_or(known),
            &origin,
        ),
        Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
            vec![Declared { known, binding: Binding::Alone, origin, ..Declared::of(binding) }]
        }
        _ => {
            let binding = if matches!(pattern, Pat::Struct(_)) { Binding::Other } else { Binding::Among };
            let variables = names::bound_by(pattern).into_iter().filter(|variable| !is_capitalized(&variable.ident));
            variables.map(|variable| Declared { binding, origin: origin.clone(), ..Declared::of(&variable) }).collect()
        }
    }
}
