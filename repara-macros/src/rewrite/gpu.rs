//! Notes the call of a farm with `target(gpu)`, and which of its arguments are sent only once.

use crate::analyze::Surroundings;
use crate::parse::{Gpu, Stream};
use crate::syntax::{Uses, is_capitalized, names, same};
use proc_macro2::Ident;
use syn::{Expr, Stmt, UnOp};

pub fn note_calls(stream: &mut Stream, around: &Surroundings) {
    let (mut uses, mut calls) = (Uses::default(), Vec::new());
    if stream.farms().all(|(_, farm)| farm.gpu.is_none()) {
        return;
    }
    stream.each_statement(|at, statement, scope| {
        names::walk_in(scope, statement, &mut uses);
        let Stmt::Local(syn::Local { init: Some(init), .. }) = statement else { return };
        let Expr::Call(syn::ExprCall { func, args, .. }) = &*init.expr else { return };
        let Expr::Path(function) = &**func else { return };
        let is_outer = |name: &Ident| {
            let is_the_items = !scope.is_free(name) || uses.maybe_bound.iter().any(|bound| same(bound, name));
            !is_the_items && (around.find(name).is_some() || is_capitalized(name))
        };
        let are_outer = args.iter().map(|argument| stays_the_same(argument, &is_outer)).collect();
        calls.push((at, Gpu { function: Some(function.path.clone()), are_outer }));
    });
    for (at, call) in calls {
        if let Some(gpu) = stream.stages[at].attr.farm.as_mut().and_then(|farm| farm.gpu.as_mut()) {
            *gpu = call;
        }
    }
}

/// No stage can change what a farm reads from outside. But a call may give something new each time.
fn stays_the_same(argument: &Expr, is_outer: &impl Fn(&Ident) -> bool) -> bool {
    let stays = |part: &Expr| stays_the_same(part, is_outer);
    match argument {
        Expr::Lit(_) => true,
        Expr::Path(path) => path.path.get_ident().is_none_or(is_outer),
        Expr::Reference(syn::ExprReference { expr, .. })
        | Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Cast(syn::ExprCast { expr, .. })
        | Expr::Field(syn::ExprField { base: expr, .. })
        | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => stays(expr),
        Expr::Index(index) => stays(&index.expr) && stays(&index.index),
        Expr::Range(range) => range.start.iter().chain(&range.end).all(|end| stays(end)),
        _ => false,
    }
}
