//! A worker holds only a part of a reduction, so reading it would give a wrong value.

use super::inspect;
use crate::parse::attr::{Operator, Reduction};
use crate::parse::stream::Stage;
use crate::syntax::place::Place;
use crate::syntax::{jumps, names};
use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

pub fn only_updates(stage: &Stage, reduction: &Reduction) -> Result<()> {
    let place = &reduction.place;
    let (operator, example) = match &reduction.operator {
        Operator::Function { .. } => return Ok(()),
        Operator::Extreme(method) => (method.to_string(), format!("{place} = {place}.{method}(..)")),
        Operator::Binary(operator) => {
            let operator = operator.to_token_stream().to_string();
            (operator.clone(), format!("{place} = {place} {operator} .."))
        }
    };
    let refuse = |span: Span| {
        let message =
            format!("each worker has only a part of `{place}`, so the farm may only update it, as in `{example}`");
        Error::new(span, message)
    };
    // The walk reaches an update before the uses in it, which it then lets pass, by their addresses.
    let mut allowed: Vec<*const Expr> = Vec::new();
    inspect(stage, |expr, scope| {
        match expr {
            Expr::Binary(update) if place.is(&update.left) && is_update_by(update.op, &operator) => {
                allowed.push(&*update.left)
            }
            Expr::Assign(assignment) if place.is(&assignment.left) => {
                if matches!(operator.as_str(), "&&" | "||") && jumps::may_return(assignment.right.to_token_stream()) {
                    let message = format!(
                        "a worker doesn't know when `{operator}` would have skipped this, so it cannot leave the loop here: \
                         compute the operand first, or update `{place}` after the farm"
                    );
                    return Err(Error::new_spanned(&assignment.right, message));
                }
                if let Some(operand) = operand(&assignment.right, place, &operator) {
                    allowed.extend([&*assignment.left as *const Expr, operand]);
                }
            }
            _ if scope.refers_to(expr, place) && !allowed.contains(&(expr as *const Expr)) => {
                return Err(refuse(expr.span()));
            }
            _ => {}
        }
        Ok(scope.refers_to(expr, place))
    })?;
    names::hidden_in_macro(&stage.statements, place).map_or(Ok(()), |span| Err(refuse(span)))
}

/// `&=` and `|=` also serve `&&` and `||`.
fn is_update_by(update: syn::BinOp, operator: &str) -> bool {
    names::is_update(update) && update.to_token_stream().to_string() == format!("{}=", &operator[..1])
}

/// Where `place` is among the operands that `expr` combines with `operator`.
fn operand<'a>(expr: &'a Expr, place: &Place, operator: &str) -> Option<&'a Expr> {
    let is_named = |function: &Expr| matches!(function, Expr::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == operator));
    let operands: Vec<&Expr> = match expr {
        _ if place.is(expr) => return Some(expr),
        Expr::Paren(inner) => vec![&inner.expr],
        Expr::Binary(both) if both.op.to_token_stream().to_string() == operator => vec![&both.left, &both.right],
        Expr::MethodCall(call) if call.method == operator => [&*call.receiver].into_iter().chain(&call.args).collect(),
        Expr::Call(call) if is_named(&call.func) => call.args.iter().collect(),
        _ => return None,
    };
    operands.into_iter().find_map(|part| operand(part, place, operator))
}
