//! Has the compiler refuse a `static` that can change, where a cluster farm names it: each host has its own.
//!
//! Only its type tells it from a constant. The check goes into the block that the use is in, where the name means the same.

use crate::syntax::{Scope, is_capitalized, is_shouted, names};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, Stmt, UnOp};

pub fn same_on_every_host(read: &impl quote::ToTokens) -> Stmt {
    parsed!(read=> __rt::cluster::same_on_every_host((&&__rt::Witness::of(&#read)).__constancy());)
}

/// Adds checks to the blocks in `statements`, and returns those for the rest.
pub fn check(statements: &mut [Stmt]) -> Vec<Stmt> {
    statements.iter_mut().flat_map(checks_before).collect()
}

fn checks_before(statement: &mut Stmt) -> Vec<Stmt> {
    let mut without_blocks = statement.clone();
    EachBlock(|block| block.stmts.clear()).visit_stmt_mut(&mut without_blocks);
    EachBlock(|block| {
        let checked = |mut statement| checks_before(&mut statement).into_iter().chain([statement]);
        block.stmts = std::mem::take(&mut block.stmts).into_iter().flat_map(checked).collect();
    })
    .visit_stmt_mut(statement);

    let mut checks = Vec::new();
    names::each(&mut without_blocks, |expr, scope| {
        // A value that is only copied out can't be one that changes.
        let used = match &*expr {
            Expr::MethodCall(call) => &call.receiver,
            Expr::Reference(reference) => &reference.expr,
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => &unary.expr,
            Expr::Field(field) => &field.base,
            Expr::Index(index) => &index.expr,
            _ => return false,
        };
        checks.extend(is_in_a_global(used, scope).then(|| same_on_every_host(used)));
        false
    });
    checks
}

fn is_in_a_global(expr: &Expr, scope: &Scope) -> bool {
    let path = match expr {
        Expr::Field(field) => return is_in_a_global(&field.base, scope),
        Expr::Path(path) if path.qself.is_none() => &path.path,
        _ => return false,
    };
    let mut words = path.segments.iter().rev().map(|segment| &segment.ident);
    path.get_ident().is_none_or(|it| scope.is_free(it))
        && words.next().is_some_and(is_shouted)
        && !words.any(is_capitalized)
}

/// Visits the outermost blocks that run where they stand.
struct EachBlock(fn(&mut Block));

impl VisitMut for EachBlock {
    fn visit_block_mut(&mut self, block: &mut Block) {
        (self.0)(block);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if !matches!(expr, Expr::Const(_)) {
            visit_mut::visit_expr_mut(self, expr);
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}
