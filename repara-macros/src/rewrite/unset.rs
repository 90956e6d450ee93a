//! A variable that is declared before the loop without a value, and set in it, holds nothing from one iteration to the next.
//! So it becomes the iteration's own. If it is used after the loop, each `break` carries it out.

use crate::analyze::scope::{Code, Origin, Surroundings};
use crate::parse::markers;
use crate::syntax::ident::{hidden, local, same};
use crate::syntax::names::{self, Scope, label_of};
use proc_macro2::Ident;
use syn::{Expr, Stmt, parse_quote_spanned};

/// Moves one such variable into the stream `repeat`. Returns its place among the variables, and whether its own declaration
/// is still needed.
pub fn move_in(repeat: &mut Expr, around: &Surroundings) -> Option<(usize, bool)> {
    let is_unset = |name: &Ident| match around.find(name)? {
        (at, variable) if at >= around.outside_closure => match &variable.origin {
            Origin::Unset(ty) => Some((at, variable.name.clone(), ty.clone())),
            _ => None,
        },
        _ => None,
    };
    let (at, name, ty) = names::free_in_expr(repeat).iter().find_map(is_unset)?;
    let is_used_after = around.sequels.iter().any(|sequel| {
        at < sequel.declared
            && matches!(&sequel.code, Code::Later(places, _) if places.iter().any(|it| same(&it.root, &name)))
    });
    let (span, mut first) = (hidden(name.span()), Vec::<Stmt>::new());
    match repeat {
        Expr::While(written) if is_used_after || names::free_in_expr(&written.cond).contains(&name) => {
            let syn::ExprWhile { attrs, label, cond, body, .. } = written.clone();
            if names::conjuncts(&cond).iter().any(|part| matches!(part, Expr::Let(_))) {
                return None;
            }
            first.push(parse_quote_spanned!(span=> if #cond {} else { break }));
            *repeat = parse_quote_spanned!(span=> #(#attrs)* #label loop #body);
        }
        Expr::ForLoop(_) if is_used_after => return None,
        _ => {}
    }
    let (label, ty) = (label_of(repeat), ty.iter());
    first.insert(
        0,
        parse_quote_spanned!(span=> #[allow(unused_mut, clippy::needless_late_init)] let mut #name #(: #ty)*;),
    );
    let body = &mut markers::parts(repeat)?.1.stmts;
    body.splice(..0, first);
    if is_used_after {
        names::walk(&mut body[1..], &mut |expr: &mut Expr, scope: &Scope| {
            if let Expr::Break(jump) = expr
                && jump
                    .label
                    .as_ref()
                    .map_or(scope.loops == 0, |own| Some(own) == label.as_ref() && !scope.has_label(own))
            {
                let value = jump.expr.take().unwrap_or_else(|| parse_quote_spanned!(span=> ()));
                jump.expr = Some(parse_quote_spanned!(span=> (#value, #name)));
            }
            matches!(expr, Expr::Closure(_) | Expr::Async(_))
        });
        let carried = local("__carried", span);
        *repeat = parse_quote_spanned!(span=> { let #carried = #repeat; #name = #carried.1; #carried.0 });
    }
    Some((at, is_used_after))
}
