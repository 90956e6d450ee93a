//! A variable that a farm or several stages use isn't lent, and so can't be changed. The borrow checker would say so in
//! terms of the generated code. So a method that may change it is called through a view, which lets the compiler tell.

use super::loans::Loan;
use super::refusal::{Doubt, Refusal, Subject, on_line};
use super::scope::{Known, Surroundings};
use super::segments::Segment;
use super::uses::{How, Use, Uses};
use crate::parse::stream::Stream;
use crate::syntax::ident::hidden;
use crate::syntax::names::{self, Scope};
use crate::syntax::place::Place;
use proc_macro2::{Span, TokenStream};
use syn::visit_mut::VisitMut;
use syn::{Expr, Result, parse_quote_spanned};

/// `mode` gives the expression that learns of the `nth` use.
pub fn view(
    stream: &mut Stream,
    segments: &mut [Segment],
    loans: &[Loan],
    around: &Surroundings,
    mode: impl Fn(usize, Span) -> TokenStream,
) -> Result<Vec<Doubt>> {
    let mut all: Vec<(usize, Use)> = Vec::new();
    for segment in &mut *segments {
        let mut uses = Uses::default();
        segment.walk(&mut uses);
        all.extend(
            uses.found
                .into_iter()
                .filter(|used| segment.find(&used.place.root).is_none())
                .map(|used| (segment.stage, used)),
        );
    }
    let (mut doubts, mut places) = (Vec::new(), Vec::new());
    for segment in segments.iter_mut().filter(|_| !stream.attr.is_map) {
        let (at, bound) =
            (segment.stage, Vec::from_iter(segment.bound.iter().map(|(variable, _)| variable.name.clone())));
        let stage = &mut stream.stages[at];
        let farm = stage.attr.farm.as_ref();
        let own = farm.map(|farm| farm.locals()).unwrap_or_default();
        let refusal = |place: &Place| {
            let (_, declared) = around.find(&place.root).filter(|_| farm.is_none_or(|farm| farm.cluster.is_none()))?;
            let is_kept =
                loans.iter().any(|loan| loan.place.overlaps(place)) || own.iter().any(|own| own.bare().overlaps(place));
            let other = all.iter().find(|(stage, other)| *stage != at && other.place.overlaps(place));
            match other {
                _ if is_kept || !declared.is_mut && declared.known != Known::MutableReference => None,
                _ if farm.is_some() => Some(in_farm(place)),
                other => other.map(|(stage, other)| in_two_stages(place, &other.place, *stage < at)),
            }
        };
        let mut failure = None;
        let mut rewrite = |expr: &mut Expr, scope: &Scope| {
            let free =
                |expr: &Expr| Place::of(expr).filter(|place| scope.is_free(&place.root) && !place.is_dereferenced());
            match expr {
                Expr::Closure(syn::ExprClosure { capture: Some(_), .. })
                | Expr::Async(syn::ExprAsync { capture: Some(_), .. }) => return true,
                Expr::MethodCall(call)
                    if !How::Method(call.method.to_string()).plainly_reads()
                        && !call.method.to_string().starts_with("__") =>
                {
                    if let Some((place, refusal)) =
                        free(&call.receiver).and_then(|place| Some((place.clone(), refusal(&place)?)))
                    {
                        // All the uses of one place share an error, which shows one that plainly changes it.
                        let nth = places.iter().position(|other| *other == place.to_string()).unwrap_or(places.len());
                        let (mode, doubt) =
                            (mode(nth, place.root.span()), Doubt { subject: Subject::Viewed(nth), refusal });
                        if nth == places.len() {
                            places.push(place.to_string());
                            doubts.push(doubt);
                        } else if How::Method(call.method.to_string()).plainly_changes() {
                            doubts[nth] = doubt;
                        }
                        *call.receiver =
                            parse_quote_spanned!(hidden(place.root.span())=> (**unsafe { __rt::view(&#place, #mode) }));
                    }
                }
                Expr::Assign(syn::ExprAssign { left: changed, .. })
                | Expr::Reference(syn::ExprReference { expr: changed, mutability: Some(_), .. })
                    if !scope.in_macro =>
                {
                    failure = failure.take().or_else(|| refusal(&free(changed)?))
                }
                Expr::Binary(update) if names::is_update(update.op) && !scope.in_macro => {
                    failure = failure.take().or_else(|| refusal(&free(&update.left)?))
                }
                _ => {}
            }
            false
        };
        // A farm is expanded from its stage, and a sequential stage from its segment.
        if farm.is_some() {
            let mut walker = names::walker(bound, &mut rewrite);
            stage.statements.iter_mut().for_each(|statement| walker.visit_stmt_mut(statement));
        } else if segment.level == 0 {
            segment.walk(&mut rewrite);
        }
        failure.map_or(Ok(()), Err)?;
    }
    Ok(doubts)
}

fn in_farm(place: &Place) -> Refusal {
    Refusal {
        message: format!("the workers of a farm cannot all change `{place}`"),
        advice: "change it in a sequential stage, before or after the farm".to_owned(),
        from: place.root.span(),
        to: place.root.span(),
    }
}

fn in_two_stages(changed: &Place, used: &Place, is_used_first: bool) -> Refusal {
    let (change, other) = (changed.root.span(), used.root.span());
    let advice = match used.holds(changed) && !changed.holds(used) {
        true => format!(
            "if the other stage doesn't need `{changed}`, give it only the fields that it does, as in `helper(&{used}.settings, item)`; \
             if it does, keep both in one stage"
        ),
        false => "keep all its uses in one stage".to_owned(),
    };
    let (from, to) = if is_used_first { (other, change) } else { (change, other) };
    Refusal {
        message: format!(
            "one stage changes `{changed}`{} while another uses `{used}`{}",
            on_line(change),
            on_line(other)
        ),
        advice,
        from,
        to,
    }
}
