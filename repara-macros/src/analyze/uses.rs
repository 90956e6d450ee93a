//! How code uses the variables that it doesn't bind, and their fields.

use crate::syntax::ident::same;
use crate::syntax::macro_call;
use crate::syntax::names::{self, Observer, Scope};
use crate::syntax::place::Place;
use proc_macro2::Ident;
use quote::ToTokens;
use syn::{Expr, Macro, Stmt, UnOp};

/// The standard library's usual ways to read and to change. They matter only where the compiler can't be asked.
const READING: &str = "as_bytes as_deref as_ref as_slice as_str binary_search chars chunks clone contains contains_key elapsed \
    ends_with first get is_empty is_none is_some iter keys last len lock max min starts_with to_owned to_string to_vec values windows \
    abs cos exp ln parse pow powf powi sin split split_whitespace sqrt to_lowercase to_uppercase trim";
pub const CHANGING: &str = "clear entry extend extend_from_slice get_mut insert pop push push_back push_str remove";

#[derive(Clone, Default, PartialEq)]
pub enum How {
    Read,
    /// As a value, which changes it only if it is a `&mut`.
    #[default]
    Passed,
    Method(String),
    /// By a call, or by a macro, either of which may do anything.
    Unknown,
    /// By `=`, or by an operator such as `+=`.
    Assigned,
    /// By `&mut`, or by `write!`.
    Written,
}

impl How {
    pub fn plainly_reads(&self) -> bool {
        matches!(self, Self::Read)
            || matches!(self, Self::Method(name) if READING.split_whitespace().any(|known| known == name))
    }

    pub fn writes(&self) -> bool {
        matches!(self, Self::Assigned | Self::Written)
    }

    pub fn method(&self) -> &str {
        if let Self::Method(name) = self { name } else { "" }
    }

    pub fn plainly_changes(&self) -> bool {
        self.writes() || matches!(self, Self::Method(name) if CHANGING.split(' ').any(|known| known == name))
    }
}

/// What the code around an expression does with it.
#[derive(Clone, Default)]
pub struct Context {
    pub how: How,
    /// A smart pointer wouldn't do in the variable's place, as in `v.push(v.len())` or `"{v}"`.
    pub needs_reference: bool,
    /// It is given by name to a macro that we don't know.
    pub is_in_macro: bool,
    /// It is what the place points to, or an element of it.
    pub is_inside: bool,
}

#[derive(Clone)]
pub struct Use {
    pub place: Place,
    pub context: Context,
}

#[derive(Default)]
pub struct Uses {
    pub found: Vec<Use>,
    /// The names that a macro may have bound again.
    pub maybe_bound: Vec<Ident>,
    /// The walk reaches an expression before its parts, which it then knows by their addresses.
    contexts: Vec<(*const Expr, Context)>,
}

impl Uses {
    fn expect(&mut self, expr: &Expr, how: How, needs_reference: bool) {
        self.contexts.push((expr, Context { how, needs_reference, ..Context::default() }));
    }

    pub fn in_statements(statements: &[Stmt]) -> Vec<Use> {
        let mut uses = Self::default();
        names::walk(&mut statements.to_vec(), &mut uses);
        uses.found
    }

    pub fn in_expr(expr: &Expr) -> Vec<Use> {
        Self::in_statements(&[Stmt::Expr(expr.clone(), None)])
    }

    fn add_by_name(&mut self, place: Place, how: How, scope: &Scope) {
        let is_in_macro = how == How::Unknown;
        if scope.is_free(&place.root) {
            self.found.push(Use {
                place,
                context: Context { how, needs_reference: true, is_in_macro, ..Context::default() },
            });
        }
    }
}

/// Whether `others` mention the variable that `expr` is a part of.
fn share_a_root<'a>(expr: &Expr, others: impl IntoIterator<Item = &'a Expr>) -> bool {
    let places = |expr: &Expr| Place::all_in(expr.to_token_stream());
    let own = places(expr).into_iter().next();
    own.is_some_and(|own| others.into_iter().flat_map(places).any(|other| other.overlaps(&own)))
}

impl Observer for Uses {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        let expected = self.contexts.iter().position(|&(other, _)| std::ptr::eq(other, expr));
        let context = expected.map(|at| self.contexts.swap_remove(at).1).unwrap_or_default();
        if let Some(place) = Place::of(expr).filter(|place| !place.is_dereferenced()) {
            self.found.extend(scope.is_free(&place.root).then_some(Use { place, context }));
            return true;
        }
        let (how, inside) = (context.how.clone(), Context { is_inside: true, ..context.clone() });
        match &*expr {
            Expr::Paren(inner) => self.contexts.push((&*inner.expr, context)),
            Expr::Field(part) => self.contexts.push((&*part.base, inside)),
            Expr::Unary(inner) if matches!(inner.op, UnOp::Deref(_)) => self.contexts.push((&*inner.expr, inside)),
            Expr::Index(part) => {
                let needs_reference = inside.needs_reference || share_a_root(&part.expr, [&*part.index]);
                self.contexts.push((&*part.expr, Context { needs_reference, ..inside }));
                self.expect(&part.index, How::Read, false);
            }
            Expr::Tuple(parts) if how == How::Assigned => {
                parts.elems.iter().for_each(|part| self.expect(part, How::Assigned, false))
            }
            Expr::Assign(assignment) => self.expect(&assignment.left, How::Assigned, false),
            Expr::Binary(both) => {
                self.expect(&both.left, if names::is_update(both.op) { How::Assigned } else { How::Read }, false);
                self.expect(&both.right, How::Read, false);
            }
            Expr::Reference(reference) => {
                self.expect(
                    &reference.expr,
                    if reference.mutability.is_some() { How::Written } else { How::Read },
                    false,
                );
            }
            Expr::Unary(syn::ExprUnary { expr, .. }) | Expr::Cast(syn::ExprCast { expr, .. }) => {
                self.expect(expr, How::Read, false)
            }
            Expr::Range(range) => {
                range.start.iter().chain(&range.end).for_each(|end| self.expect(end, How::Read, false))
            }
            Expr::MethodCall(call) => {
                self.expect(
                    &call.receiver,
                    How::Method(call.method.to_string()),
                    share_a_root(&call.receiver, &call.args),
                );
            }
            // The compiler decides how a closure is called, and how a pattern binds, too late for a handle to learn of it.
            Expr::Call(call) => self.expect(&call.func, How::Unknown, true),
            Expr::Match(syn::ExprMatch { expr, .. }) | Expr::Let(syn::ExprLet { expr, .. }) => {
                self.expect(expr, How::Passed, true)
            }
            Expr::Closure(syn::ExprClosure { capture: Some(_), .. })
            | Expr::Async(syn::ExprAsync { capture: Some(_), .. }) => {
                let mut inside = Self::default();
                let mut copy = expr.clone();
                match &mut copy {
                    Expr::Closure(closure) => closure.capture = None,
                    Expr::Async(block) => block.capture = None,
                    _ => {}
                }
                names::walk_expr(&mut copy, &mut inside);
                // It works on copies.
                inside.found.into_iter().for_each(|used| self.add_by_name(used.place, How::Read, scope));
                return true;
            }
            _ => {}
        }
        false
    }

    fn formatted(&mut self, place: &Place) {
        if !place.is_dereferenced() {
            self.found.push(Use {
                place: place.clone(),
                context: Context { how: How::Read, needs_reference: true, ..Context::default() },
            });
        }
    }

    fn macro_argument(&mut self, call: &Macro, position: usize, argument: &mut Expr, scope: &Scope) -> bool {
        let name = macro_call::name(call);
        if !macro_call::is_standard(call) {
            let variable = Place::of(argument).filter(|place| place.variable().is_some());
            self.contexts.extend(
                variable.is_none().then(|| (&raw const *argument, Context { how: How::Unknown, ..Context::default() })),
            );
            return variable.map(|variable| self.add_by_name(variable, How::Unknown, scope)).is_some();
        }
        let is_written = position == 0 && name.starts_with("write");
        if !matches!(argument, Expr::Lit(_) | Expr::Assign(_)) {
            self.expect(argument, if is_written { How::Written } else { How::Read }, false);
        }
        false
    }

    fn statement_macro(&mut self, call: &Macro, _: &Scope) {
        if macro_call::may_bind(call) {
            self.maybe_bound.extend(may_be_bound_by(call));
        }
    }

    fn opaque(&mut self, call: &mut Macro, scope: &Scope) {
        let places = Place::all_in(call.tokens.clone());
        let in_strings = macro_call::possible_variables(call.tokens.clone())
            .into_iter()
            .filter(|word| !places.iter().any(|place| same(&place.root, word)));
        in_strings.for_each(|word| self.add_by_name(word.into(), How::Read, scope));
        places.into_iter().for_each(|place| self.add_by_name(place, How::Unknown, scope));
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
