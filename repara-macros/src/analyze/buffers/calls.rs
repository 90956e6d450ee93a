//! What calls and assignments do to a buffer, as far as their names tell.

use super::{Follower, text};
use crate::analyze::uses::{How, Uses};
use crate::syntax::ident::{is_capitalized, same};
use crate::syntax::names::{self, callee, is_among};
use crate::syntax::place::Place;
use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, parse_quote};

/// Methods of the buffer that replace all that it holds.
const REPLACING: &str = "clone_from clone_from_slice copy_from_slice fill fill_with";
/// Functions that do so to a buffer that they are given. After a short `read`, only its part of the buffer is meant.
const REFILLING: &str = "clone_into copy_to_slice encode_utf8 fill fill_bytes next_frame read read_at read_byte_record \
    read_exact read_exact_at read_record recv recv_from";
/// A buffer of a fixed length has nothing to add to, so functions whose names begin like this refill it too.
const REFILLING_IF_SIZED: [&str; 5] = ["fill", "next", "read", "receive", "recv"];
/// Methods that say nothing of its contents.
const NEUTRAL: &str = "capacity reserve reserve_exact shrink_to shrink_to_fit";

impl Follower<'_> {
    /// A loop that assigns to each element.
    pub(super) fn is_refilled_by(&self, each: &syn::ExprForLoop) -> bool {
        let is_own = |place: &Place| same(&place.root, self.name);
        let by_reference = Uses::in_expr(&each.expr).into_iter().any(|used| {
            is_own(&used.place) && (used.context.how.writes() || used.context.how.method().ends_with("_mut"))
        });
        let pattern = names::bound_by(&each.pat);
        let is_element =
            |place: &Place| is_own(place) || by_reference && pattern.iter().any(|it| same(&it.ident, &place.root));
        !self.is_shadowed
            && each.body.stmts.iter().any(|statement| match statement {
                syn::Stmt::Expr(Expr::Assign(assignment), _) => {
                    Place::under(&assignment.left).filter(is_element).is_some_and(|place| {
                        let mentions = Uses::in_statements(&each.body.stmts)
                            .into_iter()
                            .filter(|used| used.place.root == place.root);
                        mentions.count() == 1
                    })
                }
                _ => false,
            })
    }

    /// A method of the buffer.
    pub(super) fn method(&mut self, expr: &Expr, call: &mut syn::ExprMethodCall) {
        call.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
        let (method, name, span) = (call.method.to_string(), self.name, call.receiver.span());
        let (is_whole, arguments) = (self.is_it(&call.receiver), text(&call.args));
        match method.as_str() {
            "clear" | "truncate" if is_whole && (arguments.is_empty() || arguments == "0") => {
                self.refill(Some(parse_quote!(#name.clear())))
            }
            "reset" | "fill" if is_whole && call.args.iter().all(is_constant) => self.refill(Some(expr.clone())),
            "drain" if is_whole && arguments == ".." => {
                self.read(span, None);
                self.refill(Some(parse_quote!(#name.clear())));
            }
            "resize" => self.set("len".to_owned()),
            "len" if self.is_sized => self.stale_length(span),
            _ if is_among(&method, REPLACING) => self.refill(None),
            _ if is_among(&method, NEUTRAL) => {}
            _ if How::Method(method.clone()).plainly_reads() => self.read(span, None),
            _ => self.change(span, None),
        }
    }

    /// Refilling a buffer of a fixed length leaves that as it is.
    pub(super) fn stale_length(&mut self, span: Span) {
        if self.changed.contains(&Some("len".to_owned())) {
            self.read(span, Some("len".to_owned()));
        }
    }

    /// An argument of a call to `function`.
    pub(super) fn argument(&mut self, argument: &mut Expr, function: &str) {
        let lent = match &mut *argument {
            Expr::Reference(reference) if reference.mutability.is_some() => &mut *reference.expr,
            Expr::MethodCall(_) => argument,
            _ => return self.visit_expr_mut(argument),
        };
        let is_read_into = self.is_sized && REFILLING_IF_SIZED.iter().any(|start| function.starts_with(start));
        let name = self.name;
        if function == "take" && self.is_it(lent) {
            self.read(lent.span(), None);
            self.refill(Some(parse_quote!(::core::mem::take(&mut #name))));
        } else if self.is_front(lent) && (is_read_into || is_among(function, REFILLING)) {
            self.refill(None);
        } else {
            self.visit_expr_mut(argument);
        }
    }

    pub(super) fn assignment(&mut self, expr: &Expr, assignment: &mut syn::ExprAssign) {
        self.visit_expr_mut(&mut assignment.right);
        match self.part(&assignment.left) {
            Some(part) => self.set(part),
            None if self.is_it(&assignment.left) => self.refill(is_constant(&assignment.right).then(|| expr.clone())),
            None => self.written(&mut assignment.left),
        }
    }

    pub(super) fn written(&mut self, target: &mut Expr) {
        match Place::under(target).filter(|place| !self.is_shadowed && same(&place.root, self.name)) {
            Some(_) => self.change(target.span(), self.part(target)),
            None => self.visit_expr_mut(target),
        }
    }
}

/// It has the same value wherever and whenever it is evaluated.
fn is_constant(value: &Expr) -> bool {
    match value {
        Expr::Call(call) => {
            callee(value).is_some_and(|name| is_among(&name, "default new with_capacity"))
                && call.args.iter().all(is_constant)
        }
        Expr::Repeat(array) => is_constant(&array.expr),
        Expr::Path(path) => path.path.segments.last().is_some_and(|last| is_capitalized(&last.ident)),
        _ => matches!(value, Expr::Lit(_)),
    }
}
