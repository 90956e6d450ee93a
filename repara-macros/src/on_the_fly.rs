//! Under `on_the_fly` the emitter needs the key and the value of `windows.push(key, value)`, to send them to several
//! workers. So they are computed at the end of the stage before, and the statement is handed the window that came of it.

use crate::attr::{Farm, Order, Routing, StageAttr};
use crate::expand::{local, runtime};
use crate::names::{self, Scope};
use crate::place::Place;
use crate::stream::{Stage, Stream};
use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Error, Expr, Result, Stmt, parse_quote, parse_quote_spanned};

pub const KEY: &str = "__key";
pub const VALUE: &str = "__value_pushed";
pub const WINDOW: &str = "__window";

pub fn hoist_pushes(stream: &mut Stream) -> Result<()> {
    for at in (1..stream.stages.len()).rev() {
        let Stage { attr: StageAttr { farm: Some(farm), span, .. }, statements, name, .. } = &mut stream.stages[at]
        else {
            continue;
        };
        let Routing::OnTheFly(key) = &farm.routing else { continue };
        let hoisted = hoist(&key.clone(), farm, statements, *span, at)?;
        let keys = Stage { name: format!("{name}.keys"), ..Stage::new(StageAttr::plain(*span)) };
        let before = if stream.stages[at - 1].attr.farm.is_some() {
            stream.stages.insert(at, keys);
            at
        } else {
            at - 1
        };
        stream.stages[before].statements.extend(hoisted);
    }
    Ok(())
}

fn hoist(key: &Expr, farm: &mut Farm, statements: &mut [Stmt], span: Span, at: usize) -> Result<Vec<Stmt>> {
    let [windows] = &farm.state[..] else {
        let message = "`on_the_fly` needs exactly one `state(windows)`, since a key's items go to different workers: \
                       keep other state in a `hash` farm or a sequential stage";
        return Err(Error::new_spanned(key, message));
    };
    let misplaced = |span| {
        let message = format!(
            "under `on_the_fly`, the statement must begin with `{windows}.push(key, value)`, and not use `{windows}` again: \
             move what comes before the push into an earlier statement"
        );
        Error::new(span, message)
    };
    let whole = statements.last().map_or(span, Spanned::span);
    let first = statements.last_mut().and_then(|statement| find_push(first_expr(statement)?, windows));
    let push = first.ok_or_else(|| misplaced(whole))?;
    let window = local(WINDOW, push.span());
    let Expr::MethodCall(call) = std::mem::replace(push, parse_quote_spanned!(window.span()=> #window.take())) else {
        unreachable!("`find_push` found it")
    };
    let (pushed_key, pushed_value) = (&call.args[0], &call.args[1]);

    let mut again = names::free_in(statements)
        .into_iter()
        .find(|name| windows.variable().is_some_and(|own| names::same(own, name)))
        .map(|name| name.span());
    names::walk(statements, &mut |expr: &mut Expr, scope: &Scope| {
        again = again.or(scope.refers_to(expr, windows).then(|| expr.span()));
        false
    });
    if let Some(span) = again {
        return Err(misplaced(span));
    }
    let in_arguments = call.args.iter().flat_map(names::free_in_expr);
    let locals = farm.locals();
    if let Some(name) = in_arguments
        .into_iter()
        .find(|name| locals.iter().filter_map(Place::variable).any(|own| names::same(own, name)))
    {
        let message =
            format!("the arguments of this `push` are computed before a worker is chosen, so they cannot use `{name}`");
        return Err(Error::new_spanned(name, message));
    }

    let (rt, types, order) = (runtime(span), local(&format!("__pushed{at}"), span), local("__order", span));
    let (key_variable, value_variable) = (local(KEY, pushed_key.span()), local(VALUE, pushed_value.span()));
    let at_key = local("_", key.span()).span();
    let mut hoisted: Vec<Stmt> = Vec::new();
    if let Order::ByKey(order_key) = &mut farm.order {
        hoisted.push(parse_quote!(let #order = #rt::hash_of(&(#order_key));));
        *order_key = parse_quote!(#order);
    }
    hoisted.push(parse_quote_spanned! {at_key=>
        let #key_variable = {
            #rt::same_key(#types.0, (#key).__as_key());
            #types.0.check(#pushed_key)
        };
    });
    hoisted.push(parse_quote!(let #value_variable = #types.1.check(#pushed_value);));
    // As keys, the two travel to the farm.
    farm.routing = Routing::Multicast { pushed: parse_quote!((#key_variable, #value_variable)), types };
    Ok(hoisted)
}

fn first_expr(statement: &mut Stmt) -> Option<&mut Expr> {
    match statement {
        Stmt::Local(local) => Some(&mut local.init.as_mut()?.expr),
        Stmt::Expr(expr, _) => Some(expr),
        Stmt::Item(_) | Stmt::Macro(_) => None,
    }
}

/// The push, if it is the first thing that `expr` evaluates.
fn find_push<'a>(expr: &'a mut Expr, windows: &Place) -> Option<&'a mut Expr> {
    if matches!(expr, Expr::MethodCall(call) if call.method == "push" && call.args.len() == 2 && windows.is(&call.receiver))
    {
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
        Expr::Binary(both) => match crate::check::is_update(both.op) && has_no_effect(&both.left) {
            true => &mut both.right,
            false => &mut both.left,
        },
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
    find_push(first, windows)
}
