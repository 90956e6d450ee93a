//! What other threads are given must be `Send`, or `Sync` if they share it. The check on the whole iteration sees to that, but
//! in terms of the generated code. These refusals name the user's variable, and take its place where they apply.

use crate::analyze::{Answer, Deferred, Facts, Line, Origin, Refusal};
use crate::parse::{Header, is_stand_in};
use crate::syntax::{Place, Use, has_unknown_macro, has_word, names, same, words_in_attributes};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use std::collections::HashSet;
use syn::{Expr, Result};

const CURE: &str = "give a trait object the bounds, as in `Box<dyn Trait + Send + Sync>`, or put an `Arc` in place of an `Rc`, \
    and a `Mutex` in place of a cell";

/// Returns whether any of them applies.
pub fn check(facts: &Facts, deferred: &mut Deferred) -> Result<Answer> {
    let mut all = Vec::new();
    if !facts.stream.attr.is_map && !facts.stream.awaits {
        shared_by_workers(facts, &mut all);
        of_items(facts, &mut all);
    }
    let mut seen = HashSet::new();
    all.retain(|(place, _, refusal): &(&Place, Answer, Refusal)| {
        seen.insert((place.to_string(), refusal.message.clone()))
    });
    let any = Answer::any(all.iter().map(|(_, answer, _)| answer.clone()));
    all.into_iter().try_for_each(|(place, answer, refusal)| deferred.refuse(place.name(), answer, || refusal))?;
    Ok(any)
}

type Found<'a> = Vec<(&'a Place, Answer, Refusal)>;

/// A macro may do anything with a name, or nothing.
fn is_sure(used: &Use) -> bool {
    !used.context.is_in_macro
}

fn shared_by_workers<'a>(facts: &'a Facts, all: &mut Found<'a>) {
    let Facts { stream, around, flow, .. } = facts;
    for (at, farm) in stream.farms().filter(|(_, farm)| farm.cluster.is_none()) {
        let statements = &stream.stages[at].statements;
        let (own, of_inner_loops) = (farm.locals(), words_in_attributes(quote!(#(#statements)*)));
        let in_statements = flow.mentions[at].iter().filter(|it| it.origin.is_none() && it.statement.is_some());
        for used @ Use { place, .. } in in_statements.map(|it| &it.used).filter(|used| is_sure(used)) {
            let is_shared = own.iter().all(|own| !own.bare().overlaps(place))
                && !stream.reduces(place)
                && facts.written(at, place).is_none()
                && !of_inner_loops.contains(place.name());
            let (Some(found), line) = (around.locate(&used.place).filter(|_| is_shared), Line(place.root.span()))
            else {
                continue;
            };
            let refusal = refusal!(line line, "the workers of a farm share `{place}`, which isn't `Sync`";
                "{CURE}. Or give each worker its own, with `private({place})`");
            all.push((place, !found.is("Shareable"), refusal));
        }
    }
}

/// Those that the header of a `for` binds, whose types can be asked for before the loop.
fn of_items<'a>(facts: &'a Facts, all: &mut Found<'a>) {
    let Facts { stream, flow, .. } = facts;
    let Header::For { pattern, .. } = &stream.header else { return };
    let outer = code!(stream.attr.at=> let #pattern = __rt::item_of(&__items););
    let (inner_names, inner) = inner_header(facts).unwrap_or_default();
    for (at, mentions) in flow.mentions.iter().enumerate().skip(1) {
        for mention in mentions.iter().filter(|it| it.statement.is_some() && is_sure(&it.used)) {
            let (place, line) = (&mention.used.place, Line(mention.used.place.root.span()));
            let Some(variable) = flow.find(&place.root, at).filter(|it| Some(it.origin) == mention.origin) else {
                continue;
            };
            let is_inner = variable.born == 0 && inner_names.iter().any(|name| same(name, &place.root));
            let is_rebound = stream.stages[at].statements.iter().any(|it| names::binds(it, &place.root));
            let bindings = match variable.origin {
                Origin::Header => outer.clone(),
                Origin::Statement if is_inner && !is_rebound => quote!(#outer #inner),
                _ => continue,
            };
            let what = if stream.attr.chain.is_some() { "each item".to_owned() } else { format!("`{place}`") };
            let (kind, refusal) = match variable.fanned_in.is_some_and(|fan| fan < at) && !variable.is_mut {
                true => {
                    ("Shareable", refusal!(line line, "the inner items share {what}, which isn't `Sync`"; "{CURE}"))
                }
                false => ("Sendable", refusal!(line line, "{what} goes to another thread, and isn't `Send`"; "{CURE}")),
            };
            all.push((place, (!Answer::is(kind, place)).after(&bindings), refusal));
        }
    }
}

/// If the source ends in an inner `for` whose header needs none of its statements: the variables of that, and a `let` of them.
fn inner_header(Facts { stream, .. }: &Facts) -> Option<(Vec<proc_macro2::Ident>, TokenStream)> {
    let source = &stream.stages[0];
    let [fan] = &source.fans[..] else { return None };
    let Expr::ForLoop(syn::ExprForLoop { pat, expr, .. }) = &fan.shell else { return None };
    let (before, after) = source.statements.split_at(source.statements.iter().position(is_stand_in)?);
    let is_bound_by = |statements: &[syn::Stmt], name: &_| statements.iter().any(|it| names::binds(it, name));
    let is_free_standing = !names::free_in(expr).iter().any(|name| is_bound_by(before, name))
        && before.iter().all(|it| matches!(it, syn::Stmt::Local(_) | syn::Stmt::Expr(..)))
        && !has_word(expr, "break continue")
        && !has_unknown_macro(expr.to_token_stream());
    let own = names::bound_by(pat).into_iter().map(|it| it.ident).filter(|name| !is_bound_by(&after[1..], name));
    let binding = code!(fan.span=> let #pat = __rt::item_of(&::core::iter::IntoIterator::into_iter(#expr)););
    is_free_standing.then(|| (own.collect(), binding))
}
