//! What is declared around a loop, as far as its syntax shows.

use crate::parse::Site;
use crate::syntax::{
    Place, callee, has_word, has_word_that, is_among, is_capitalized, macro_call, name_of, names, same,
};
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
        let is_guard = |word: &str| word.ends_with("Guard") || word == "RefMut" || word == "Pin";
        match ty {
            Type::Reference(reference) if reference.mutability.is_some() => Self::MutableReference,
            Type::Reference(_) => Self::NoMutableReference,
            _ if has_word_that(ty.to_token_stream(), &is_guard) => Self::Guard,
            _ => Self::Nothing,
        }
    }

    pub fn of_value(value: &Expr) -> Self {
        let calls = |names| callee(value).is_some_and(|name| is_among(&name, names));
        match value {
            Expr::Reference(reference) if reference.mutability.is_some() => Self::MutableReference,
            Expr::Reference(_) | Expr::Lit(_) | Expr::Binary(_) | Expr::Cast(_) => Self::NoMutableReference,
            Expr::Try(inner) => Self::of_value(&inner.expr),
            Expr::MethodCall(it) if calls("context expect map_err unwrap with_context") => Self::of_value(&it.receiver),
            Expr::MethodCall(it) if it.args.is_empty() && calls("borrow_mut lock write") => Self::Guard,
            // The type of these may be open until the loop uses them, so it mustn't be asked for before.
            _ if calls("collect default from_str into parse product sum try_into") => Self::NoMutableReference,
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
    /// Its name, as it is spelt.
    pub text: String,
    pub is_mut: bool,
    pub known: Known,
    /// The type that it is declared with, if that can be written elsewhere.
    pub ty: Option<Rc<Type>>,
    /// It seems to be a standard collection, or a reference to one.
    pub is_collection: bool,
    pub binding: Binding,
    pub origin: MadeOf,
}

/// Where a variable's value comes from.
#[derive(Clone, Default)]
pub enum MadeOf {
    /// It may be anything, as a parameter's may.
    #[default]
    Unknown,
    /// It is declared alone, with this type or none, and hasn't been given a value.
    Unset(Option<Rc<Type>>),
    /// It is this value or a part of it, in which this many variables were declared.
    Value(Rc<Expr>, usize),
}

/// Code that may run after the point reached.
#[derive(Clone)]
pub struct Sequel {
    /// It sees this many of the variables.
    pub declared: usize,
    /// A jump to one of these labels passes it over.
    pub labels: Vec<Lifetime>,
    pub code: Code,
}

#[derive(Clone)]
pub enum Code {
    /// It mentions these, and may call a macro that mentions more.
    Later(Vec<Place>, bool),
    /// The next iteration of a loop around the point, with its label.
    Loop(Rc<Expr>, Option<Lifetime>),
}

impl Declared {
    pub fn mutable(name: &Ident) -> Self {
        let (text, known, binding, origin) = (name_of(name), Known::Nothing, Binding::Other, MadeOf::Unknown);
        Self { name: name.clone(), text, ty: None, is_collection: false, is_mut: true, known, binding, origin }
    }

    /// Whether its pattern binds the whole value.
    pub fn is_whole(&self) -> bool {
        self.binding == Binding::Alone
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

#[derive(Default)]
pub struct Surroundings {
    /// In the order of their declarations.
    pub variables: Vec<Declared>,
    pub level: Level,
    /// The function may return a `Result` with a boxed error.
    pub may_box_errors: bool,
    pub sequels: Vec<Sequel>,
    /// The function's `macro_rules!`, each with the number of variables that were declared before it.
    pub macros: Vec<(ItemMacro, usize)>,
}

/// What the closures, loops and farms around a point mean for it.
#[derive(Clone, Default)]
pub struct Level {
    /// This many variables are outside the closure or the annotated loop that it is in.
    pub captured: usize,
    /// This many are outside the closure alone, and so outlive a `return`.
    pub outside_closure: usize,
    /// That closure has taken them by `move`, and runs once at most.
    pub owns_captures: bool,
    /// This many are outside the farm that it is in. Of those, only the farm's own may be changed.
    pub outside_farm: usize,
    pub own_of_farm: Vec<Ident>,
    /// What a `return` takes, in an `async` function. An executor's attribute may hide that from type inference.
    pub returns: Option<Rc<Type>>,
    pub site: Site,
    /// Of the variables that a pattern there binds.
    pub origin: MadeOf,
}

impl Surroundings {
    /// With its place in the list.
    pub fn find(&self, name: &Ident) -> Option<(usize, &Declared)> {
        let name = name_of(name);
        self.variables.iter().enumerate().rfind(|(_, variable)| variable.text == name)
    }

    /// Whether it is outside the farm that the loop is in, and isn't that farm's own.
    pub fn is_shared_by_workers(&self, name: &Ident) -> bool {
        self.find(name).is_some_and(|(at, _)| at < self.level.outside_farm)
            && !self.level.own_of_farm.iter().any(|own| same(own, name))
    }

    pub fn can_change(&self, name: &Ident) -> bool {
        self.find(name).is_some_and(|(_, variable)| variable.is_mut) && !self.is_shared_by_workers(name)
    }

    /// The loops around the point that the variable is declared outside of.
    pub fn loops_inside_scope_of(&self, name: &Ident) -> impl Iterator<Item = &Expr> {
        let at = self.find(name).map_or(usize::MAX, |(at, _)| at);
        self.sequels.iter().filter(move |sequel| at < sequel.declared).filter_map(|sequel| match &sequel.code {
            Code::Loop(repeat, _) => Some(&**repeat),
            Code::Later(..) => None,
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

    pub fn definition_of(&self, name: &str) -> Option<&ItemMacro> {
        self.macros.iter().map(|(it, _)| it).rfind(|it| it.ident.as_ref().is_some_and(|own| own == name))
    }
}

/// Whether a type, or a value's constructor, begins by naming a standard collection.
fn names_a_collection(code: &dyn ToTokens) -> bool {
    let mut words = code.to_token_stream().into_iter().map(|token| token.to_string());
    let first = words.find(|word| word != "&" && word != "mut");
    first.is_some_and(|word| is_among(&word, "BTreeMap BTreeSet HashMap HashSet String Vec VecDeque vec"))
}

/// The variables of a `let` or a parameter. `known` is what its value or its type says of the whole.
pub fn declared_by(pattern: &Pat, known: Known, origin: &MadeOf) -> Vec<Declared> {
    if let (Pat::Tuple(patterns), MadeOf::Value(value, declared)) = (pattern, origin)
        && let Expr::Tuple(values) = &**value
        && values.elems.len() == patterns.elems.len()
    {
        let of_part = |(pattern, value): (_, &Expr)| {
            declared_by(pattern, known, &MadeOf::Value(Rc::new(value.clone()), *declared))
        };
        let parts = patterns.elems.iter().zip(&values.elems).flat_map(of_part);
        let among = |it: Binding| if it == Binding::Alone { Binding::Among } else { it };
        return parts.map(|part| Declared { binding: among(part.binding), ..part }).collect();
    }
    let origin = origin.clone();
    match pattern {
        Pat::Type(typed) => {
            let known = Some(Known::of_type(&typed.ty)).filter(|&of_type| of_type != Known::Nothing).unwrap_or(known);
            let mut variables = declared_by(&typed.pat, known, &origin);
            for variable in variables.iter_mut().filter(|variable| variable.binding == Binding::Alone) {
                variable.ty = (!has_word(&typed.ty, "impl _")).then(|| typed.ty.clone().into());
                variable.is_collection = names_a_collection(&typed.ty);
            }
            variables
        }
        Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
            let is_collection = matches!(&origin, MadeOf::Value(value, _) if names_a_collection(value));
            vec![Declared { known, binding: Binding::Alone, origin, is_collection, ..Declared::of(binding) }]
        }
        _ => {
            let binding = if matches!(pattern, Pat::Struct(_)) { Binding::Other } else { Binding::Among };
            let variables = names::bound_by(pattern).into_iter().filter(|variable| !is_capitalized(&variable.ident));
            variables.map(|variable| Declared { binding, origin: origin.clone(), ..Declared::of(&variable) }).collect()
        }
    }
}
