//! An item or a worker holds only a part of a reduction, so reading it would give a wrong value.

use crate::analyze::{Surroundings, updates::operands, writes};
use crate::parse::{Operator, Reduction, Stream};
use crate::syntax::{Uses, is_among, jumps, names};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Result, Stmt};

/// A farm's reduction that isn't written with its operator, as in `if y > best { best = y }`, is served by deferred writes.
/// Takes each such out of both versions of the loop.
pub fn leave_to_writes(as_written: &mut Stream, stream: &mut Stream, around: &Surroundings) {
    let local = as_written.farms().filter(|(_, farm)| farm.cluster.is_none());
    let all = Vec::from_iter(local.flat_map(|(at, farm)| farm.reductions.iter().map(move |sum| (at, sum.clone()))));
    for (at, sum) in all {
        if only_updates(&as_written.code_of(at), &sum).is_err() && writes::serves(as_written, at, &sum.place, around) {
            for farm in [&mut *as_written, stream].into_iter().flat_map(|it| &mut it.stages[at].attr.farm) {
                farm.reductions.retain(|other| other.place != sum.place);
            }
        }
    }
}

pub fn check(stream: &Stream) -> Result<()> {
    stream.stages.iter().enumerate().try_for_each(|(at, stage)| {
        let mut all = stream.attr.reductions.iter().chain(stage.attr.farm.iter().flat_map(|farm| &farm.reductions));
        all.try_for_each(|reduction| only_updates(&stream.code_of(at), reduction))
    })
}

pub fn only_updates(statements: &[Stmt], reduction: &Reduction) -> Result<()> {
    let (place, operator) = (&reduction.place, reduction.operator.text());
    let example = match &reduction.operator {
        Operator::Function { .. } => return Ok(()),
        Operator::Extreme(method) => format!("{place} = {place}.{method}(..)"),
        Operator::Binary(_) => format!("{place} = {place} {operator} .."),
    };
    // The walk reaches an update before the use on its left, which it then lets pass, by its address.
    let (mut target, mut operands_left, mut skipped): (*const Expr, _, _) = (std::ptr::null(), 0, None);
    let look = names::find(statements, |expr, scope| {
        match &*expr {
            Expr::Binary(it) if place.is(&it.left) && is_update_by(it.op, &operator) => target = &*it.left,
            Expr::Assign(it) if place.is(&it.left) && operands(&it.right, place, &operator).is_some() => {
                let may_leave = is_among(&operator, "&& ||") && jumps::may_return(it.right.to_token_stream());
                skipped = skipped.take().or(may_leave.then(|| it.right.clone()));
                (target, operands_left) = (&*it.left, 1);
            }
            _ if !scope.refers_to(expr, place) || std::ptr::eq(expr, target) => {}
            _ if operands_left > 0 => operands_left -= 1,
            _ => return Some(expr.span()),
        }
        None
    });
    if let Some(skipped) = skipped {
        refuse!(
            skipped,
            "an item doesn't know when `{operator}` would have skipped this, so it cannot leave the loop here: \
        update `{place}` in a sequential stage, without `#[reduce]`"
        );
    }
    // What a macro is given by name isn't shown as an expression.
    let by_name = Uses::of(statements).into_iter().find(|used| used.place == place.bare() && used.context.is_by_name);
    let Some(look) = look.or(by_name.map(|used| used.place.root.span())) else { return Ok(()) };
    refuse!(at look, "an item has only its own part of `{place}`, so it may only update it, as in `{example}`: \
    to look at it, keep all its uses in one sequential stage, without `#[reduce]`")
}

/// `&=` and `|=` also serve `&&` and `||`.
fn is_update_by(update: syn::BinOp, operator: &str) -> bool {
    names::is_update(update) && update.to_token_stream().to_string() == format!("{}=", &operator[..1])
}
