//! How code uses the variables that it doesn't bind, and their fields.

use super::{Observer, Place, Scope, is_among, is_capitalized, macro_call, names, names::Code, same};
use proc_macro2::Ident;
use quote::ToTokens;
use std::collections::HashMap;
use syn::punctuated::Punctuated;
use syn::{Expr, Macro, Pat, PointerMutability, Token, UnOp};

/// The standard library's usual ways to read and to change. They are guesses, which rustc or the receiver's type must confirm.
const READING: &str = "as_bytes as_deref as_ref as_slice as_str binary_search chars chunks clone contains contains_key elapsed \
    ends_with first get is_empty is_none is_some iter keys last len lock max min starts_with to_owned to_string to_vec values windows \
    abs cos exp ln parse pow powf powi sin split split_whitespace sqrt to_lowercase to_uppercase trim lines bytes join display";
const CHANGING: &str = "clear copy_from_slice drain entry extend extend_from_slice fill get_mut insert iter_mut pop push push_back \
    push_str remove resize retain reverse sort sort_unstable truncate";

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum How {
    /// By an operator, an index or a format string.
    Read,
    /// By a `&`, which passes it on.
    Borrowed,
    /// As a value, which changes it only if it is a `&mut`.
    #[default]
    Passed,
    /// The same, by a pattern that binds a part of it.
    Matched,
    Method(String),
    /// By a call, or by a macro, either of which may do anything.
    Unknown,
    /// By `=`, or by an operator such as `+=`.
    Assigned,
    /// By `&mut`, or by `write!`.
    Written,
}

impl How {
    /// Whatever its type is.
    pub fn surely_reads(&self) -> bool {
        matches!(self, Self::Read | Self::Borrowed)
    }

    pub fn seems_to_read(&self) -> bool {
        self.surely_reads() || is_among(self.method(), READING)
    }

    pub fn is_by_value(&self) -> bool {
        matches!(self, Self::Passed | Self::Matched)
    }

    pub fn writes(&self) -> bool {
        matches!(self, Self::Assigned | Self::Written)
    }

    pub fn seems_to_change(&self) -> bool {
        self.writes() || is_among(self.method(), CHANGING)
    }

    pub fn method(&self) -> &str {
        if let Self::Method(name) = self { name } else { "" }
    }
}

#[derive(Clone)]
pub struct Use {
    pub place: Place,
    pub how: How,
    pub context: Context,
    /// What is done with the variable, or with its copy: a `move` closure only reads it, and then uses that.
    pub action: How,
}

/// What the code around an expression does with it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// A smart pointer wouldn't do in the variable's place, as in `v.push(v.len())` or `"{v}"`.
    pub needs_reference: bool,
    /// It is named in a format string, or in what a macro is given.
    pub is_by_name: bool,
    /// The same, for a macro that we don't know.
    pub is_in_macro: bool,
    /// The use is of what the place points to, or of a part of one of its elements.
    pub is_inside: bool,
    /// The use is of one whole element.
    pub is_element: bool,
    /// It is what `write!` writes to.
    pub is_output: bool,
    /// The call that it takes part in gives nothing back, neither by its result nor through another `&mut`.
    pub is_discarded: bool,
    pub is_awaited: bool,
    pub in_condition: bool,
    pub in_closure: bool,
}

impl Use {
    /// Whether other code gets to run on it: it is called, or passed on.
    pub fn is_exposed(&self) -> bool {
        !matches!(self.action, How::Read | How::Matched | How::Assigned)
    }

    pub fn assigns_the_variable(&self) -> bool {
        self.how == How::Assigned && self.place.is_variable() && !self.context.is_inside
    }
}

#[derive(Default)]
pub struct Uses {
    pub found: Vec<Use>,
    /// The names that a macro may have bound again.
    pub maybe_bound: Vec<Ident>,
    /// The names of the macros that are called, if we don't know them.
    pub macros: Vec<Ident>,
    /// The walk reaches an expression before its parts, which it then knows by their addresses.
    expected: HashMap<*const Expr, (How, Context)>,
}

impl Uses {
    pub fn of(code: &(impl Code + ?Sized)) -> Vec<Use> {
        names::observe::<Self>(code).found
    }

    fn expect(&mut self, expr: &Expr, how: How) {
        self.expected.insert(expr, (how, Context::default()));
    }

    /// The receiver or the function of a call, and its arguments.
    fn expect_call(&mut self, first: &Expr, how: How, arguments: &Punctuated<Expr, Token![,]>, call: &Context) {
        let is_lent = |argument: &&Expr| matches!(argument, Expr::Reference(it) if it.mutability.is_some());
        let lent = arguments.iter().filter(is_lent).count();
        let of_call = Context { is_awaited: call.is_awaited, ..Context::default() };
        let context = |lent: usize| Context { is_discarded: call.is_discarded && lent == 0, ..of_call };
        // The compiler decides how a closure is called too late for a handle to learn of it.
        let needs_reference = how == How::Unknown || share_a_root(first, arguments);
        self.expected.insert(first, (how, Context { needs_reference, ..context(lent) }));
        for argument in arguments {
            self.expected.insert(argument, (How::Passed, context(lent - usize::from(is_lent(&argument)))));
        }
    }

    /// The same goes for how a pattern binds.
    fn expect_match<'a>(&mut self, value: &Expr, patterns: impl Iterator<Item = &'a Pat>) {
        let bindings = Vec::from_iter(patterns.flat_map(names::bound_by).filter(|it| !is_capitalized(&it.ident)));
        let how = match bindings.iter().any(|it| it.by_ref.is_some() && it.mutability.is_some()) {
            true => How::Written,
            false if bindings.is_empty() => How::Read,
            false => How::Matched,
        };
        self.expected.insert(value, (how, Context { needs_reference: true, ..Context::default() }));
    }

    fn add(&mut self, place: Place, how: How, mut context: Context, scope: &Scope) {
        if scope.is_free(&place.root) {
            context.in_condition |= scope.in_condition;
            context.in_closure |= scope.in_closure;
            self.found.push(Use { place, action: how.clone(), how, context });
        }
    }

    fn add_by_name(&mut self, place: Place, how: How, scope: &Scope) {
        let mut context = Context { needs_reference: true, is_by_name: true, ..Context::default() };
        // A macro that we don't know may test it, and jump.
        (context.is_in_macro, context.in_condition) = (how == How::Unknown, how == How::Unknown);
        self.add(place, how, context, scope);
    }

    fn add_copies(&mut self, closure: &Expr, scope: &Scope) {
        let mut borrowing = closure.clone();
        match &mut borrowing {
            Expr::Closure(closure) => closure.capture = None,
            Expr::Async(block) => block.capture = None,
            _ => {}
        }
        for used in Self::of(&borrowing).into_iter().filter(|used| scope.is_free(&used.place.root)) {
            let in_condition = used.context.in_condition || scope.in_condition;
            let context = Context { needs_reference: true, is_in_macro: false, in_condition, ..used.context };
            self.found.push(Use { how: How::Read, context, ..used });
        }
    }
}

/// Whether `others` mention the variable that `expr` is a part of.
fn share_a_root<'a>(expr: &Expr, others: impl IntoIterator<Item = &'a Expr>) -> bool {
    let places = |other: &Expr| Place::all_in(other.to_token_stream());
    Place::under(expr).is_some_and(|own| others.into_iter().flat_map(places).any(|(other, _)| other.overlaps(&own)))
}

impl Observer for Uses {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        let (how, mut context) = self.expected.remove(&std::ptr::from_ref(expr)).unwrap_or_default();
        context.is_discarded |= scope.is_discarded;
        if let Some(place) = Place::of(expr).filter(|place| !place.is_dereferenced()) {
            self.add(place, how, context, scope);
            return true;
        }
        let inside = Context { is_inside: true, ..context };
        let (plain, Context { is_discarded, is_awaited, .. }) = (Context::default(), context);
        let of_result = Context { is_discarded, is_awaited, ..plain };
        let (part, expected): (&Expr, _) = match &*expr {
            Expr::Paren(inner) => (&inner.expr, (how, context)),
            Expr::Try(inner) => (&inner.expr, (How::Passed, of_result)),
            Expr::Await(inner) => (&inner.base, (How::Passed, Context { is_awaited: true, ..of_result })),
            Expr::Field(part) => (&part.base, (how, inside)),
            Expr::Unary(inner) if matches!(inner.op, UnOp::Deref(_)) => (&inner.expr, (how, inside)),
            Expr::Index(part) => {
                self.expect(&part.index, How::Read);
                let needs_reference = inside.needs_reference || share_a_root(&part.expr, [&*part.index]);
                let is_element = !context.is_inside && !matches!(*part.index, Expr::Range(_));
                (&part.expr, (how, Context { needs_reference, is_element, ..inside }))
            }
            Expr::Reference(it) if it.mutability.is_some() => (&it.expr, (How::Written, of_result)),
            Expr::Reference(it) => (&it.expr, (if how == How::Read { how } else { How::Borrowed }, of_result)),
            Expr::Assign(assignment) => (&assignment.left, (How::Assigned, plain)),
            Expr::Binary(both) => {
                self.expect(&both.right, How::Read);
                (&both.left, (if names::is_update(both.op) { How::Assigned } else { How::Read }, plain))
            }
            Expr::RawAddr(it) if matches!(it.mutability, PointerMutability::Mut(_)) => {
                (&it.expr, (How::Written, plain))
            }
            Expr::RawAddr(it) => (&it.expr, (How::Read, plain)),
            Expr::Unary(it) => (&it.expr, (How::Read, plain)),
            Expr::Cast(it) => (&it.expr, (How::Read, plain)),
            _ if names::moves_its_captures(expr) => {
                self.add_copies(expr, scope);
                return true;
            }
            several => {
                match several {
                    Expr::Tuple(it) if how == How::Assigned => {
                        it.elems.iter().for_each(|it| self.expect(it, how.clone()))
                    }
                    Expr::Range(it) => it.start.iter().chain(&it.end).for_each(|end| self.expect(end, How::Read)),
                    Expr::MethodCall(call) => {
                        self.expect_call(&call.receiver, How::Method(call.method.to_string()), &call.args, &context)
                    }
                    Expr::Call(call) => self.expect_call(&call.func, How::Unknown, &call.args, &context),
                    Expr::Match(choice) => self.expect_match(&choice.expr, choice.arms.iter().map(|arm| &arm.pat)),
                    Expr::Let(test) => self.expect_match(&test.expr, [&*test.pat].into_iter()),
                    Expr::Macro(call) => self.macros.extend(macro_call::name_if_unknown(&call.mac)),
                    _ => {}
                }
                return false;
            }
        };
        self.expected.insert(part, expected);
        false
    }

    fn formatted(&mut self, place: &Place, scope: &Scope) {
        if !place.is_dereferenced() {
            self.add_by_name(place.clone(), How::Read, scope);
        }
    }

    fn macro_argument(&mut self, call: &Macro, position: usize, argument: &mut Expr, scope: &Scope) -> bool {
        let how = if macro_call::only_shows(call) { How::Read } else { How::Unknown };
        if let Some(variable) = Place::of(argument).filter(|it| it.is_variable() && !macro_call::is_standard(call)) {
            self.add_by_name(variable, how, scope);
            return true;
        }
        let is_output = position == 0 && macro_call::writes(call);
        if !matches!(argument, Expr::Lit(_) | Expr::Assign(_)) {
            let context = Context { is_output, in_condition: how == How::Unknown, ..Context::default() };
            self.expected.insert(argument, (if is_output { How::Written } else { how }, context));
        }
        false
    }

    fn statement_macro(&mut self, call: &Macro, _: &Scope) {
        self.macros.extend(macro_call::name_if_unknown(call));
        if !macro_call::only_shows(call) {
            self.maybe_bound.extend(may_be_bound_by(call));
        }
    }

    fn opaque(&mut self, call: &mut Macro, scope: &Scope) {
        let (places, only_shows) = (Place::all_in(call.tokens.clone()), macro_call::only_shows(call));
        let in_strings = macro_call::possible_variables(call.tokens.clone())
            .into_iter()
            .filter(|word| !places.iter().any(|(place, _)| same(&place.root, word)));
        in_strings.for_each(|word| self.add_by_name(word.into(), How::Read, scope));
        for (place, method) in places {
            let how = match method {
                _ if !only_shows => How::Unknown,
                Some(method) => How::Method(method),
                None => How::Read,
            };
            self.add_by_name(place, how, scope);
        }
    }
}

/// A macro can bind only a name that it is given as such.
fn may_be_bound_by(call: &Macro) -> Vec<Ident> {
    let macro_call::Arguments::List(list) = macro_call::Arguments::of(call) else {
        return macro_call::possible_variables(call.tokens.clone());
    };
    let patterns = list.iter().map(|argument| if let Expr::Assign(pair) = argument { &*pair.left } else { argument });
    let patterns = patterns.filter(|pattern| {
        matches!(pattern, Expr::Path(_) | Expr::Tuple(_) | Expr::Struct(_) | Expr::Call(_) | Expr::Array(_))
    });
    patterns.flat_map(|pattern| macro_call::possible_variables(pattern.to_token_stream())).collect()
}
