//! A variable that a farm or several stages use isn't lent, and so can't be changed. The borrow checker sees to that, but in
//! terms of the generated code. These refusals say it in the user's.

use super::{reduce, writes};
use crate::analyze::{Answer, Deferred, Facts, Inferred, Line, Refusal};
use crate::parse::Reduction;
use crate::syntax::{How, Place, Use, names, words_in_attributes};
use proc_macro2::TokenStream;
use quote::quote;
use std::collections::HashMap;
use syn::Result;

/// A method of a shared variable, whose calls in one stage go through a view.
pub struct View {
    pub stage: usize,
    pub place: Place,
    pub method: String,
    pub mode: TokenStream,
}

pub fn check(facts: &Facts, deferred: &mut Deferred) -> Result<Vec<View>> {
    let Facts { stream, around, flow, .. } = facts;
    let mut by_variable: HashMap<&str, Vec<(usize, &Use)>> = HashMap::new();
    for at in 0..stream.stages.len() {
        flow.outer(at).for_each(|used| by_variable.entry(used.place.name()).or_default().push((at, used)));
    }
    let mut views: Vec<View> = Vec::new();
    for (at, stage) in stream.stages.iter().enumerate() {
        let (farm, statements) = (stage.attr.farm.as_ref(), &stage.statements);
        let own = Vec::from_iter(farm.iter().flat_map(|farm| farm.locals()).map(|own| own.bare()));
        // A loop inside the stage may give its workers or its items their own.
        let of_inner_loops = words_in_attributes(quote!(#(#statements)*));
        let in_statements = flow.mentions[at].iter().filter(|it| it.origin.is_none() && it.statement.is_some());
        for used @ Use { place, how, context, .. } in in_statements.map(|it| &it.used) {
            let is_plain = how.writes() && !context.is_output;
            let may_change = matches!(how, How::Method(_))
                && !how.seems_to_read()
                && (!context.is_inside || farm.is_none())
                && farm.is_none_or(|farm| farm.cluster.is_none())
                && !views.iter().any(|view| view.stage == at && view.place == *place && view.method == how.method());
            let Some(found) = around.locate(place).filter(|_| is_plain || may_change) else { continue };
            if own.iter().any(|own| own.overlaps(place))
                || stream.reduces(place)
                || is_plain && facts.written(at, place).is_some()
                || of_inner_loops.contains(place.name())
            {
                continue;
            }
            let refusal = match by_variable[place.name()]
                .iter()
                .find(|(stage, other)| *stage != at && other.place.overlaps(place))
            {
                _ if !is_plain && !found.may_change() => continue,
                _ if farm.is_some() => in_farm(facts, at, used),
                Some(&other) => in_two_stages(facts, (at, used), other),
                None => continue,
            };
            if is_plain {
                return Err(refusal.into());
            }
            let mode = deferred.infer(Inferred::View);
            let is_changed = Answer::asked(code!(refusal.from=> __rt::is_changed(#mode)));
            deferred.refuse(place.name(), is_changed, || refusal)?;
            views.push(View { stage: at, place: place.clone(), method: how.method().to_owned(), mode });
        }
    }
    Ok(views)
}

/// The operator of a reduction that would serve these stages.
fn operator_for(facts: &Facts, used: &Use, stages: std::ops::Range<usize>) -> Option<&'static str> {
    ["+", "*", "&", "|", "^", "&&", "||", "min", "max"].into_iter().find(|operator| {
        let reduction = syn::parse_str::<Reduction>(&format!("{}: {operator}", used.place)).ok();
        let serves =
            |sum: Reduction| stages.clone().all(|at| reduce::only_updates(&facts.stream.code_of(at), &sum).is_ok());
        used.how == How::Assigned && reduction.is_some_and(serves)
    })
}

fn in_farm(facts: &Facts, at: usize, used: &Use) -> Refusal {
    let (place, is_map) = (&used.place, facts.stream.attr.is_map);
    let advice = match operator_for(facts, used, at..at + 1) {
        Some(operator) => format!("write `#[reduce({place}: {operator})]` beside it"),
        None => writes::advice(facts, at, place),
    };
    let (who, span) =
        (if is_map { "the iterations of a `#[map]`" } else { "the workers of a farm" }, place.root.span());
    Refusal { message: format!("{who} cannot all change `{place}`"), advice, from: span, to: span }
}

fn in_two_stages(facts: &Facts, (at, change): (usize, &Use), (other, used): (usize, &Use)) -> Refusal {
    let (changed, used, stages) = (&change.place, &used.place, facts.stream.stages.len());
    let mut later = (at + 1..stages).flat_map(|at| facts.flow.outer(at)).filter(|it| it.place.overlaps(changed));
    let is_for_later = other > at && changed.is_variable();
    let is_in_header =
        at.min(other) == 0 && facts.stream.header.expr().is_some_and(|it| names::mentions(it, &changed.root));
    let advice = match operator_for(facts, change, 0..stages) {
        Some(operator) => format!("write `#[reduce({changed}: {operator})]` beside `#[stream]`"),
        None if !changed.holds(used) => format!(
            "if the other stage doesn't need `{changed}`, give it only the fields that it does, as in `helper(&{used}.settings, item)`; \
             if it does, keep both in one stage"
        ),
        None if is_for_later && at == 0 && change.how == How::Written => {
            format!("write `#[stream({changed})]`, which gives each item its own, or keep all its uses in one stage")
        }
        None if is_for_later && later.all(|it| it.how.seems_to_read() || it.how.is_by_value()) => {
            format!("copy it into the item at the end of the earlier stage, with `let {changed} = {changed}.clone();`")
        }
        None if other < at && change.context.is_inside => format!(
            "if no item needs what an earlier one writes, read from a copy that is made before the loop, as in `let before = {changed}.to_vec();`, \
             or give each item its own element, by a loop over `{changed}.iter_mut()`. If one does, keep all its uses in one stage"
        ),
        None if is_in_header && change.how == How::Assigned => {
            "to end the loop, `break` in the later stage. Or keep all its uses in one stage".to_owned()
        }
        None if is_in_header => {
            "give the source and the later stage a half each, as `try_clone` or `split` make them, or take all the items into a `Vec` first. \
             A work list goes in a channel that the header polls with `try_recv`"
                .to_owned()
        }
        None => "keep all its uses in one stage".to_owned(),
    };
    let (here, there) = (changed.root.span(), used.root.span());
    let what = if used == changed { "it".to_owned() } else { format!("`{used}`") };
    let message = format!("one stage changes `{changed}`{} while another uses {what}{}", Line(here), Line(there));
    let (from, to) = if other > at { (here, there) } else { (there, here) };
    Refusal { message, advice, from, to }
}
