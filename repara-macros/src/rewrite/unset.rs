//! A variable that is declared before the loop without a value, and set in it, holds nothing from one iteration to the next.
//! So it becomes the iteration's own. If it is used after the loop, each `break` carries it out.

use crate::analyze::{Code, Declared, MadeOf, Surroundings};
use crate::parse::markers;
use crate::syntax::{hidden, jumps::Label, local, names, same};
use proc_macro2::Ident;
use syn::{Expr, Stmt};

/// Moves one such variable into the stream `repeat`. Returns its place among the variables, and whether its own declaration
/// is still needed.
pub fn move_in(repeat: &mut Expr, around: &Surroundings) -> Option<(usize, bool)> {
    let is_unset = |name: &Ident| match around.find(name).filter(|(at, _)| *at >= around.level.outside_closure)? {
        (at, Declared { name, origin: MadeOf::Unset(ty), .. }) => Some((at, name.clone(), ty.clone())),
        _ => None,
    };
    let (at, name, ty) = names::free_in(repeat).iter().find_map(is_unset)?;
    let is_used_after = around.sequels.iter().any(|sequel| {
        at < sequel.declared
            && matches!(&sequel.code, Code::Later(places, _) if places.iter().any(|it| same(&it.root, &name)))
    });
    let (span, mut first) = (hidden(name.span()), Vec::<Stmt>::new());
    match repeat {
        Expr::While(written) if is_used_after || names::free_in(&written.cond).contains(&name) => {
            let syn::ExprWhile { attrs, label, cond, body, .. } = written.clone();
            if names::tests(&cond).next().is_some() {
                return None;
            }
            first.push(parsed!(span=> if #cond {} else { break }));
            *repeat = parsed!(span=> #(#attrs)* #label loop #body);
        }
        Expr::ForLoop(_) if is_used_after => return None,
        _ => {}
    }
    let (label, ty) = (Label::of(repeat).map(|it| it.name), ty.iter());
    first.insert(0, parsed!(span=> #[allow(unused_mut, clippy::needless_late_init)] let mut #name #(: #ty)*;));
    let body = &mut markers::parts(repeat)?.1.stmts;
    body.splice(..0, first);
    if is_used_after {
        names::each(&mut body[1..], |expr, scope| {
            if let Expr::Break(jump) = expr
                && scope.is_to_loop(jump.label.as_ref(), label.as_ref())
            {
                let value = jump.expr.take().unwrap_or_else(|| parsed!(span=> ()));
                jump.expr = Some(parsed!(span=> (#value, #name)));
            }
            false
        });
        let carried = local("__carried", span);
        *repeat = parsed!(span=> { let #carried = #repeat; #name = #carried.1; #carried.0 });
    }
    Some((at, is_used_after))
}
