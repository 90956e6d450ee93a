//! An item or a worker holds only a part of a reduction, so reading it would give a wrong value.

use super::inspect;
use crate::analyze::updates::operands;
use crate::parse::attr::{Operator, Reduction};
use crate::parse::stream::Stream;
use crate::syntax::uses::Uses;
use crate::syntax::{jumps, names};
use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result, Stmt};

pub fn check(stream: &Stream) -> Result<()> {
    for (at, stage) in stream.stages.iter().enumerate() {
        let of_farm = stage.attr.farm.iter().flat_map(|farm| &farm.reductions);
        stream
            .attr
            .reductions
            .iter()
            .chain(of_farm)
            .try_for_each(|reduction| only_updates(&stream.code_of(at), reduction))?;
    }
    Ok(())
}

pub fn only_updates(statements: &[Stmt], reduction: &Reduction) -> Result<()> {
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
    inspect(statements, |expr, scope| {
        match &*expr {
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
    // What a macro is given by name isn't shown as an expression.
    let by_name =
        Uses::in_statements(statements).into_iter().find(|used| used.place == place.bare() && used.context.is_by_name);
    by_name.map_or(Ok(()), |used| Err(refuse(used.place.root.span())))
}

/// `&=` and `|=` also serve `&&` and `||`.
fn is_update_by(update: syn::BinOp, operator: &str) -> bool {
    names::is_update(update) && update.to_token_stream().to_string() == format!("{}=", &operator[..1])
}
