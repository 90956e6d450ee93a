//! Under `on_the_fly`, `windows.push(key, value)` must be made in order. So it is moved to the end of the stage before,
//! which is the farm's emitter, and the statement is handed the window that came of it.

use crate::analyze::keys;
use crate::environment;
use crate::parse::{Farm, Keys, Order, Routing, Stage, StageAttr, Stream, forks};
use crate::syntax::{Place, is_among, local, spelling};
use proc_macro2::{Ident, Span, TokenStream};
use syn::spanned::Spanned;
use syn::{Expr, LocalInit, Pat, Stmt};

pub const WINDOW: &str = "__window";

/// The item's variable that holds the window on its way to the farm at `stage`.
pub fn view(stage: usize) -> Ident {
    local(&format!("__view{stage}"), Span::call_site())
}

fn key_of(stage: &Stage) -> Option<Expr> {
    if let Routing::OnTheFly(key) = &stage.attr.farm.as_ref()?.routing { Some(key.clone()) } else { None }
}

pub fn hoist_pushes(stream: &mut Stream) {
    for at in (1..stream.stages.len()).rev() {
        let stage = &stream.stages[at];
        let before = &stream.stages[at - 1];
        if key_of(stage).is_some() && !stage.is_in_branch && (before.attr.farm.is_some() || before.is_in_branch) {
            let keys = stream.added_stage(format!("{}.keys", stage.name), stage.attr.at.span);
            stream.stages[at].keys = Keys::InTail;
            stream.stages.insert(at, keys);
        }
    }
    for at in 1..stream.stages.len() {
        let (key, is_last) =
            (key_of(&stream.stages[at]), at + 1 == stream.stages.len() && !stream.stages[at].is_in_branch);
        let Stage { attr: StageAttr { farm: Some(farm), at: word, .. }, statements, .. } = &mut stream.stages[at]
        else {
            continue;
        };
        let (Some(key), span) = (key, word.span) else { continue };
        let mut hoisted = hoist(&key, farm, statements, &environment::emitter(at, span), &view(at));
        if statements.last().is_some_and(|statement| only_ends_without_a_window(statement, is_last)) {
            let view = view(at);
            hoisted.push(parsed!(span=> if #view.is_none() { continue }));
        }
        match stream.stages[at].keys {
            Keys::InPiece(piece) => {
                forks::piece_among(stream.stages.iter_mut().flat_map(|it| &mut it.statements), piece)
                    .stmts
                    .extend(hoisted)
            }
            Keys::InTail | Keys::AsWritten => stream.stages[at - 1].statements.extend(hoisted),
        }
    }
}

/// Whether an item that completes no window would run none of the user's code, and end. It then needn't go to a worker.
fn only_ends_without_a_window(statement: &Stmt, is_last: bool) -> bool {
    let is_some = |pattern: &Pat| matches!(pattern, Pat::TupleStruct(variant) if variant.path.is_ident("Some"));
    let value = match statement {
        Stmt::Local(syn::Local { init: Some(LocalInit { expr, diverge: Some((_, otherwise)), .. }), pat, .. }) => {
            return is_some(pat) && is_window(expr) && only_continues(otherwise);
        }
        Stmt::Local(syn::Local { init: Some(init), .. }) => &init.expr,
        Stmt::Expr(expr, _) => expr,
        _ => return false,
    };
    match value {
        Expr::Block(block) => {
            let statements = &block.block.stmts;
            statements.first().is_some_and(|first| only_ends_without_a_window(first, is_last && statements.len() == 1))
        }
        Expr::Match(choice) => {
            let for_none = choice.arms.iter().find(|arm| !is_some(&arm.pat));
            is_window(&choice.expr)
                && for_none
                    .is_some_and(|arm| matches!(&arm.pat, Pat::Ident(_) | Pat::Wild(_)) && only_continues(&arm.body))
        }
        Expr::If(branch) => {
            matches!(&*branch.cond, Expr::Let(test) if is_some(&test.pat) && is_window(&test.expr))
                && branch.else_branch.as_ref().map_or(is_last, |(_, otherwise)| only_continues(otherwise))
        }
        _ => false,
    }
}

/// Whether `expr` is `None` if there is no window, and has no effect then.
fn is_window(expr: &Expr) -> bool {
    let Expr::MethodCall(call) = expr else { return false };
    match call.method.to_string().as_str() {
        "take" => Place::of(&call.receiver).is_some_and(|place| place.root == WINDOW),
        "map" | "and_then" | "filter" => {
            call.args.iter().all(|function| matches!(function, Expr::Closure(_) | Expr::Path(_)))
                && is_window(&call.receiver)
        }
        _ => false,
    }
}

fn only_continues(expr: &Expr) -> bool {
    is_among(&spelling(expr), "continue {continue} {continue;}")
}

fn hoist(key: &Expr, farm: &mut Farm, statements: &mut [Stmt], emitter: &TokenStream, view: &Ident) -> Vec<Stmt> {
    let push = statements.last_mut().and_then(|statement| keys::first_push(statement, &farm.state[0]));
    let push = push.expect("the checks have found it");
    let window = local(WINDOW, push.span());
    let Expr::MethodCall(call) = std::mem::replace(push, parsed!(window=> #window.take())) else {
        unreachable!("a push is a method call")
    };
    let (pushed_key, pushed_value) = (&call.args[0], &call.args[1]);

    let (order, mut hoisted) = (local(&format!("{view}_order"), key.span()), Vec::<Stmt>::new());
    if let Order::ByKey(order_key) = &mut farm.order {
        // The push may move it.
        hoisted.push(parsed!(order=> let #order = __rt::Key::of(&(#order_key)).untyped();));
        *order_key = parsed!(order=> #order);
    }
    hoisted.push(parsed! {key=>
        let #view = {
            if false { #emitter.is_keyed_by((#key).__as_key()); }
            let __pushed = (#emitter.types().0.check(#pushed_key), #emitter.types().1.check(#pushed_value));
            unsafe { #emitter.push(__step, __pushed.0, __pushed.1) }
        };
    });
    farm.routing = Routing::Pushed;
    hoisted
}
