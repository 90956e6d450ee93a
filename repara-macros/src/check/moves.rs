//! A stage only borrows outer variables, so the value of an exit can't use one up. The borrow checker sees to that, but in
//! terms of the generated code. `return Ok(rows)` and its like are no such case: see the rewrite `late_exits`.

use crate::analyze::{Deferred, Facts, Line};
use crate::syntax::{How, Place, Scope, Uses, is_among, is_capitalized, names};
use syn::{BinOp, Expr, Result};

/// The standard collections take `self` in these.
const CONSUMING: &str = "into into_boxed_slice into_bytes into_iter into_keys into_values";

pub fn check(Facts { stream, around, flow, .. }: &Facts, deferred: &mut Deferred) -> Result<()> {
    for (at, stage) in stream.own_stages().iter().enumerate() {
        let mut moved = Vec::new();
        names::each(&mut stage.statements.clone(), |expr, scope| {
            if let Expr::Return(syn::ExprReturn { expr: Some(value), .. }) = expr {
                used_up_by(value, scope, &mut moved);
            }
            names::is_body_of_its_own(expr)
        });
        let own = stage.attr.farm.as_ref().map(|farm| farm.locals()).unwrap_or_default();
        moved.retain(|it| flow.find_after(&it.root, at).is_none() && own.iter().all(|own| !own.bare().overlaps(it)));
        for (place, found) in moved.iter().filter_map(|place| Some((place, around.locate(place)?))) {
            let line = Line(place.root.span());
            deferred.refuse(place.name(), found.is("Collection"), || {
                refusal!(line line, "a stage only borrows `{place}`, so its `return` cannot use it up";
                    "write `{place}.clone()`, or `std::mem::take(&mut {place})` if this stage changes it, or `break` and return after the loop")
            })?;
        }
    }
    Ok(())
}

/// The places that the value takes by value, other than those that it is only put together from.
fn used_up_by(value: &Expr, scope: &Scope, moved: &mut Vec<Place>) {
    let parts = match value {
        Expr::Path(_) => Vec::new(),
        Expr::Paren(inner) => vec![&*inner.expr],
        Expr::Tuple(tuple) => tuple.elems.iter().collect(),
        Expr::Struct(record) if record.rest.is_none() => record.fields.iter().map(|field| &field.expr).collect(),
        Expr::Call(call) if matches!(&*call.func, Expr::Path(it) if it.path.segments.last().is_some_and(|it| is_capitalized(&it.ident))) => {
            call.args.iter().collect()
        }
        Expr::Binary(sum) if matches!(sum.op, BinOp::Add(_)) && Place::of(&sum.left).is_some() => {
            return moved.extend(Place::of(&sum.left).filter(|it| !it.is_dereferenced() && scope.is_free(&it.root)));
        }
        _ => {
            let uses = Uses::of(value).into_iter().filter(|it| scope.is_free(&it.place.root) && !it.context.is_inside);
            let takes = |how: &How| *how == How::Passed || is_among(how.method(), CONSUMING);
            return moved.extend(uses.filter(|it| takes(&it.how) && !it.context.in_closure).map(|it| it.place));
        }
    };
    parts.into_iter().for_each(|part| used_up_by(part, scope, moved));
}
