//! What an expression evaluates first.

use super::{Place, names::is_update};
use syn::{Expr, Stmt};

pub fn first_expr(statement: &mut Stmt) -> Option<&mut Expr> {
    match statement {
        Stmt::Local(local) => Some(&mut local.init.as_mut()?.expr),
        Stmt::Expr(expr, _) => Some(expr),
        Stmt::Item(_) | Stmt::Macro(_) => None,
    }
}

/// The part of `expr` that `is_wanted`, if nothing with an effect is evaluated before it.
pub fn find_first<'a>(expr: &'a mut Expr, is_wanted: &impl Fn(&Expr) -> bool) -> Option<&'a mut Expr> {
    if is_wanted(expr) {
        return Some(expr);
    }
    let has_no_effect = |expr: &Expr| match expr {
        Expr::Reference(reference) => Place::of(&reference.expr).is_some(),
        _ => matches!(expr, Expr::Path(_) | Expr::Lit(_)) || Place::of(expr).is_some(),
    };
    let first_of = |parts: Vec<&'a mut Expr>| parts.into_iter().find(|part| !has_no_effect(part));
    let first = match expr {
        Expr::MethodCall(call) => first_of([&mut *call.receiver].into_iter().chain(&mut call.args).collect())?,
        Expr::Call(call) => first_of([&mut *call.func].into_iter().chain(&mut call.args).collect())?,
        Expr::Tuple(tuple) => first_of(tuple.elems.iter_mut().collect())?,
        Expr::Block(block) => first_expr(block.block.stmts.first_mut()?)?,
        Expr::If(branch) => &mut branch.cond,
        Expr::Let(test) => &mut test.expr,
        Expr::Match(choice) => &mut choice.expr,
        Expr::Binary(it) => {
            if is_update(it.op) && has_no_effect(&it.left) {
                &mut it.right
            } else {
                &mut it.left
            }
        }
        Expr::Assign(assignment) if has_no_effect(&assignment.left) => &mut assignment.right,
        Expr::Try(inner) => &mut inner.expr,
        Expr::Paren(inner) => &mut inner.expr,
        Expr::Group(inner) => &mut inner.expr,
        Expr::Unary(inner) => &mut inner.expr,
        Expr::Reference(inner) => &mut inner.expr,
        Expr::Cast(inner) => &mut inner.expr,
        Expr::Field(inner) => &mut inner.base,
        _ => return None,
    };
    find_first(first, is_wanted)
}
