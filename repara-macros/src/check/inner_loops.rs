//! Past a cut, the inner loop of a `flatten` has run on, and the outer item's variables are clones.

use super::{farm::root, inspect, written};
use crate::flatten;
use crate::flow::Flow;
use crate::jumps;
use crate::names::same;
use crate::stream::{Stage, Stream};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Expr, Item, Lifetime, Result, Stmt};

pub fn inner_loops(stream: &Stream, flow: &Flow) -> Result<()> {
    for (at, stage) in stream.stages.iter().enumerate().filter(|&(at, _)| stream.fans_before(at).next().is_some()) {
        jumps_leave_both_loops(stream, at, stage)?;
        let buffers = || stream.fans_before(at).flat_map(|fan| &fan.buffers);
        inspect(stage, |expr, scope| {
            let Some(name) = written(expr, scope).and_then(|target| root(target, &[])) else { return Ok(false) };
            let is_clone = flow.find(&name, at).is_some_and(|variable| variable.fanned_in.is_some_and(|fan| fan < at));
            if is_clone && scope.is_free(&name) && !buffers().any(|buffer| same(buffer, &name)) {
                let message = format!(
                    "each item of the inner loop has its own clone of `{name}` here, so a change would be lost: \
                     change it before the inner loop's first stage, or declare it before the outer loop"
                );
                return Err(Error::new_spanned(name, message));
            }
            Ok(false)
        })?;
    }
    Ok(())
}

fn jumps_leave_both_loops(stream: &Stream, at: usize, stage: &Stage) -> Result<()> {
    let refuse = |tokens: &dyn ToTokens| {
        let message = "a later stage cannot end only the inner loop, which has already run on: \
                       move this before the inner loop's first stage, `continue`, or leave the outer loop too";
        Err(Error::new_spanned(tokens, message))
    };
    let inner: Vec<Option<&Lifetime>> = stream.fans_before(at).map(|fan| fan.label.as_ref()).collect();
    let around: Vec<Option<&Lifetime>> = [stream.label.as_ref()].into_iter().chain(inner.iter().copied()).collect();
    let (cannot_break, cannot_continue) = (&inner, &around[..inner.len()]);
    let own: Vec<Option<&Lifetime>> = stage.fans.iter().map(|fan| fan.label.as_ref()).collect();
    let mut is_in_own_loop = false;
    for statement in &stage.statements {
        let alone =
            Stage { statements: vec![statement.clone()], ..Stage::new(crate::attr::StageAttr::plain(stage.attr.span)) };
        inspect(&alone, |expr, scope| {
            let is_one_of = |labels: &[Option<&Lifetime>], label: &Lifetime| {
                labels.contains(&Some(label)) && !scope.has_label(label) && !own.contains(&Some(label))
            };
            match expr {
                Expr::Closure(_) | Expr::Async(_) => Ok(true),
                Expr::Break(jump) => match &jump.label {
                    None if scope.loops == 0 && !is_in_own_loop => refuse(jump),
                    Some(label) if is_one_of(cannot_break, label) => refuse(jump),
                    _ => Ok(false),
                },
                Expr::Continue(jump) if jump.label.as_ref().is_some_and(|label| is_one_of(cannot_continue, label)) => {
                    refuse(jump)
                }
                _ => Ok(false),
            }
        })?;
        is_in_own_loop |= flatten::is_stand_in(statement);
    }
    // What is left was given to a macro, which may do anything with it.
    let (statements, outer) = (&stage.statements, stream.label.as_ref().filter(|label| !own.contains(&Some(label))));
    match outer.filter(|label| jumps::to_label(quote!(#(#statements)*), label).continues) {
        Some(label) => refuse(label).map(drop),
        None => Ok(()),
    }
}

/// The items of an inner loop's body are moved out to where the code `around` it would see them too.
pub fn items_stay_inside(body: &[Stmt], around: &TokenStream) -> Result<()> {
    let names = body.iter().filter_map(|statement| match statement {
        Stmt::Item(Item::Const(item)) => Some(&item.ident),
        Stmt::Item(Item::Static(item)) => Some(&item.ident),
        Stmt::Item(Item::Fn(item)) => Some(&item.sig.ident),
        Stmt::Item(Item::Struct(item)) => Some(&item.ident),
        Stmt::Item(Item::Enum(item)) => Some(&item.ident),
        Stmt::Item(Item::Type(item)) => Some(&item.ident),
        _ => None,
    });
    match names.into_iter().find(|name| jumps::has_word(around.clone(), &|word| *name == word)) {
        Some(name) => Err(Error::new_spanned(name, format!("the outer loop uses another `{name}`: rename this one"))),
        None => Ok(()),
    }
}
