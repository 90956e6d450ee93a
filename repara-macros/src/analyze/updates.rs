//! The operands of a reduction's update.

use crate::parse::{Operator, Reduction};
use crate::syntax::{Place, callee, hidden, names};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Stmt};

/// One operand of an update.
pub struct Operand {
    pub value: Expr,
    /// The operation, with `(*__total)` and `__part` as its operands.
    pub form: Expr,
    pub is_total_first: bool,
}

/// The operands that `expr` combines with `place`, in the order in which it does. It is `None` if `place` isn't one of them.
pub fn operands(expr: &Expr, place: &Place, operator: &str) -> Option<Vec<Operand>> {
    let mut form = expr.clone();
    let is_named = callee(expr).is_some_and(|name| name == operator);
    let [first, second]: [&mut Expr; 2] = match &mut form {
        _ if place.is(expr) => return Some(Vec::new()),
        Expr::Paren(inner) => return operands(&inner.expr, place, operator),
        Expr::Binary(both) if both.op.to_token_stream().to_string() == operator => [&mut both.left, &mut both.right],
        Expr::MethodCall(call) if is_named && call.args.len() == 1 => [&mut call.receiver, call.args.first_mut()?],
        Expr::Call(call) if is_named => Vec::from_iter(&mut call.args).try_into().ok()?,
        _ => return None,
    };
    let (mut all, is_total_first) = operands(first, place, operator)
        .map(|all| (all, true))
        .or_else(|| Some((operands(second, place, operator)?, false)))?;
    let (total, other) = if is_total_first { (first, second) } else { (second, first) };
    let span = hidden(expr.span());
    *total = parsed!(span=> (*__total));
    let value = std::mem::replace(other, parsed!(span=> __part));
    all.push(Operand { value, form, is_total_first });
    Some(all)
}

/// How the first update by `min` or `max` in `statements` is written, which decides a tie.
pub fn written_form(statements: &[Stmt], Reduction { place, operator }: &Reduction) -> Option<Expr> {
    names::find(statements, |expr, scope| match (expr, operator) {
        (Expr::Assign(it), Operator::Extreme(name)) if scope.refers_to(&it.left, place) => {
            Some(operands(&it.right, place, &name.to_string())?.pop()?.form)
        }
        _ => None,
    })
}
