//! An item or a worker holds only a part of a reduction, so reading it would give a wrong value.

use super::inspect;
use crate::analyze::totals::operands;
use crate::parse::attr::{Operator, Reduction};
use crate::parse::stream::Stage;
use crate::syntax::{jumps, names};
use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

pub fn only_updates(stage: &Stage, reduction: &Reduction) -> Result<()> {
    let (place, operator) = (&reduction.place, reduction.operator.text());
    let example = match &reduction.operator {
        Operator::Function { .. } => return Ok(()),
        Operator::Extreme(method) => format!("{place} = {place}.{method}(..)"),
        Operator::Binary(_) => format!("{place} = {place} {operator} .."),
    };
    let refuse = |span: Span| {
        let message = format!(
            "an item has only its own part of `{place}`, so it may only update it, as in `{example}`: \
             to look at it, keep all its uses in one sequential stage, without `#[reduce]`"
        );
        Error::new(span, message)
    };
    // The walk reaches an update before the use on its left, which it then lets pass, by its address.
    let (mut target, mut operands_left): (*const Expr, _) = (std::ptr::null(), 0);
    inspect(stage, |expr, scope| {
        match expr {
            Expr::Binary(update) if place.is(&update.left) && is_update_by(update.op, &operator) => {
                target = &*update.left
            }
            Expr::Assign(assignment)
                if place.is(&assignment.left) && operands(&assignment.right, place, &operator).is_some() =>
            {
                if matches!(operator.as_str(), "&&" | "||") && jumps::may_return(assignment.right.to_token_stream()) {
                    let message = format!(
                        "an item doesn't know when `{operator}` would have skipped this, so it cannot leave the loop here: \
                         update `{place}` in a sequential stage, without `#[reduce]`"
                    );
                    return Err(Error::new_spanned(&assignment.right, message));
                }
                (target, operands_left) = (&*assignment.left, 1);
            }
            _ if !scope.refers_to(expr, place) || std::ptr::eq(expr, target) => {}
            _ if operands_left > 0 => operands_left -= 1,
            _ => return Err(refuse(expr.span())),
        }
        Ok(scope.refers_to(expr, place))
    })?;
    names::hidden_in_macro(&stage.statements, place).map_or(Ok(()), |span| Err(refuse(span)))
}

/// `&=` and `|=` also serve `&&` and `||`.
fn is_update_by(update: syn::BinOp, operator: &str) -> bool {
    names::is_update(update) && update.to_token_stream().to_string() == format!("{}=", &operator[..1])
}
