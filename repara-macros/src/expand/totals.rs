//! Sets up the reductions whose updates are applied in order, and has each iteration hand its updates over.

use super::iteration::Frame;
use super::{Around, Expansion, nth_local, set_up};
use crate::environment;
use crate::parse::Operator;
use crate::rewrite::totals::{self, Total};
use crate::syntax::hidden;
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::BinOp;
use syn::spanned::Spanned;

impl Expansion<'_> {
    /// Returns the tuple for the environment.
    pub fn declare_totals(&self, all: &mut Around) -> TokenStream {
        let mut reached = Vec::new();
        for (nth, Total { reduction, partials, .. }) in self.totals.iter().enumerate() {
            let [total, start, loan, apart] =
                ["total", "start", "total_loan", "total_apart"].map(|stem| nth_local(stem, nth));
            let (place, span, usual) = (&reduction.place, hidden(reduction.place.span()), set_up::update(reduction));
            let (first_value, publish) = match reduction.operator {
                Operator::Binary(BinOp::And(_) | BinOp::Or(_)) => {
                    (code!(span=> __rt::SoFar::new(#place)), Some(code!(span=> #start.set(*__total);)))
                }
                Operator::Binary(BinOp::Add(_) | BinOp::Mul(_) | BinOp::BitXor(_)) => (quote!(()), None),
                _ => (code!(span=> __rt::shared_by_all(::core::clone::Clone::clone(&#place))), None),
            };
            let written =
                partials.iter().enumerate().filter_map(|(nth, form)| form.as_ref().map(|form| quote!(#nth => #form,)));
            // As for a variable that is lent.
            let set_apart = (!self.stream.awaits)
                .then(|| code!(span=> let mut #apart = __rt::Apart::EMPTY; unsafe { #apart.take(&mut __variable) };));
            let count = partials.len();
            all.declarations.extend(code! {span=>
                let #start = #first_value;
                #[allow(unused_mut)]
                let (mut __variable, #loan) = __rt::Access::<__rt::Changed>(0).exclusive(&mut #place);
                #set_apart
                let __reduced = __rt::Reduced::new(__variable, |__total, __part, __nth| {
                    match __nth { #(#written)* _ => #usual };
                    #publish
                });
                let __partials = __reduced.partials::<#count>();
                let #total = __rt::Target::new(__reduced, __partials, __rt::Witness::<__rt::Never>::NEW);
            });
            all.parts.push(code!(span=> #total.part()));
            all.end.extend(code!(span=> #loan.end();));
            reached.push(code!(span=> (&#total, &#start)));
        }
        quote!((#(#reached,)*))
    }

    /// The totals that an item of this level has `Updates` of. One between two loops only hands those of others down.
    fn updates(&self, level: usize) -> impl Iterator<Item = (usize, &Total, Ident)> {
        let has_updates = move |(outermost, innermost): (usize, usize)| {
            outermost <= level && (level <= innermost || level < self.stream.depth())
        };
        let totals = self.totals.iter().enumerate().filter(move |(_, total)| total.levels.is_some_and(has_updates));
        totals.map(move |(nth, total)| (nth, total, totals::updates(nth, level)))
    }

    pub fn frame_updates(&self, level: usize, frame: &mut Frame) {
        let (span, mut applied) = (self.span, Vec::new());
        for (nth, total, name) in self.updates(level) {
            let reached = environment::total(nth, span);
            frame.before.extend(code!(span=> let mut #name = unsafe { __rt::Updates::new(#reached.0, __step) };));
            match level == self.stream.depth() && total.goes_to_last_stage(self.stream) {
                true if self.stream.is_relaxed() => {
                    let is_exact = set_up::is_exact(&total.reduction, &code!(span=> #reached.0.variables.witness()));
                    frame.after.extend(code!(span=> if !#is_exact { unsafe { #name.leave_behind(__step, false) }; }));
                    applied.push(name);
                }
                true => applied.push(name),
                false => frame.after.extend(code!(span=> unsafe { #name.leave_behind(__step, false) };)),
            }
        }
        if applied.is_empty() {
            return;
        }
        let last = self.stream.stages.len() as u8 - 1;
        frame.after.extend(code! {span=>
            if __stage != #last && (#(#applied.are_pending())||*) {
                __step = unsafe { __step.cut(__rt::Destination::stage(#last)) }.await;
            }
            #(let _ = unsafe { #applied.apply() };)*
        });
    }

    pub fn updates_before_inner_loop(&self, level: usize) -> TokenStream {
        let names = self.updates(level).map(|(_, _, name)| name);
        code!(self.span=> #(unsafe { #names.leave_behind(__step, true) };)*)
    }
}
