//! Lends the variables that farms write to, and gives each item its turn at them.

use super::iteration::Frame;
use super::{Around, Expansion, lend, list};
use crate::analyze::Answer;
use crate::analyze::writes::Written;
use crate::environment;
use crate::rewrite::writes::Deferring;
use crate::syntax::hidden;
use proc_macro2::TokenStream;
use quote::quote;

impl Expansion<'_> {
    /// They come first, since a farm's order may depend on them.
    pub fn declare_write_modes(&self) -> TokenStream {
        let span = self.span;
        let each = self.writes.iter().flat_map(|farm| {
            let (name, stage) = (farm.name("WRITE_STAGE"), farm.stage(self.stream) as u8);
            let modes = farm.writes.variables.iter().enumerate().map(move |(nth, variable)| {
                let (name, mode) =
                    (farm.writes.mode(nth), (!variable.is_open).then(|| code!(span=> ::<__rt::Changed>)));
                code!(span=> let #name = __rt::Access #mode (0);)
            });
            modes.chain([code!(span=> #[allow(dead_code)] const #name: u8 = #stage;)])
        });
        each.collect()
    }

    /// Whether this farm or a later one has writes, which need the items in the program's order.
    pub fn has_writes_from(&self, stage: usize) -> Answer {
        Answer::any(self.writes.iter().filter(|it| it.stage(self.stream) > stage).map(|it| it.writes.changes_any()))
    }

    /// Returns the tuple for the environment.
    pub fn declare_targets(&self, around: &mut Around) -> TokenStream {
        let (span, mut all) = (self.span, Vec::new());
        for farm @ Deferring { writes, slots, .. } in &self.writes {
            let is_in_farm_at_home = self.stream.stages[self.stream.position(writes.farm)].awaits;
            let mut loans = Vec::new();
            for (nth, Written { place, is_open, .. }) in writes.variables.iter().enumerate() {
                let (name, mode) = (farm.loan(nth), writes.mode(nth));
                let is_reborrowed = place.variable().and_then(|it| self.around.find(it)).is_some_and(|it| !it.1.is_mut);
                let loan =
                    lend::Terms { place, mode: quote!(#mode), is_reborrowed, may_change: true, may_read: *is_open };
                lend::borrow(&name, &loan, !self.stream.awaits, around);
                let borrow = match (writes.is_at_home && !farm.writes_in_farm, is_in_farm_at_home) {
                    (false, _) => Some("as_borrow"),
                    (true, false) => Some("as_shared_borrow"),
                    (true, true) => None,
                };
                let advice = "write to it in a statement after the farm, and put `on = caller` in `#[stream(..)]`";
                around.borrows.extend(borrow.map(|method| lend::on_any_thread(&name, method, place, advice)));
                loans.push(name);
            }
            let slots = slots.iter().map(|slot| match slot {
                None => code!(span=> __rt::Option<_>),
                Some(count) => {
                    let write = (0..*count).fold(code!(span=> __rt::Never), |it, _| code!(span=> __rt::Either<_, #it>));
                    code!(span=> __rt::Vec<#write>)
                }
            });
            let (target, pending) = (farm.name("target"), list(span, slots));
            let returns =
                if writes.may_fail { self.exits.returns() } else { code!(span=> __rt::Witness::<__rt::Never>::NEW) };
            around.borrows.extend(code! {span=>
                let #target = __rt::Target::new((#(#loans,)*), __rt::Witness::<#pending>::NEW, #returns);
            });
            around.parts.push(code!(span=> #target.part()));
            all.push(code!(span=> &#target));
        }
        quote!((#(#all,)*))
    }

    /// The loop's `__exit`, unless a write that its item had left behind has failed.
    pub fn failures_of_writes(&self) -> TokenStream {
        let targets = self.writes.iter().filter(|farm| farm.writes.may_fail).map(|farm| farm.name("target"));
        code!(self.span=> #(let __exit = __stream.or_failure(__exit, &#targets);)*)
    }

    fn writes_of_level(&self, level: usize) -> impl Iterator<Item = (usize, &Deferring)> {
        self.writes
            .iter()
            .enumerate()
            .filter(move |(_, it)| self.stream.fans_before(it.stage(self.stream)).count() == level)
    }

    pub fn frame_writes(&self, level: usize, frame: &mut Frame) {
        for (nth, farm) in self.writes_of_level(level) {
            let (own, target) = (farm.name("writes"), environment::target(nth, self.span));
            let variables = self.written_through(&code!(self.span=> __step.table()), nth);
            frame
                .before
                .extend(code!(self.span=> let mut #own = unsafe { __rt::Writes::new(#target, #variables, __step) };));
            frame.after.extend(self.go_and_write(farm));
        }
    }

    fn go_and_write(&self, farm: &Deferring) -> TokenStream {
        let span = self.stream.stages[self.stream.position(farm.writes.farm)].attr.at.span;
        let (own, enter, write) = (farm.name("writes"), farm.enter(span), self.take_turn(farm));
        code!(span=> #[allow(unused_assignments)] if #own.are_pending() { #enter #write })
    }

    /// The item is in the stage that gives it its turn.
    fn take_turn(&self, farm: &Deferring) -> TokenStream {
        let (span, own) = (hidden(self.span), farm.name("writes"));
        let is_last = farm.stage(self.stream) + 1 == self.stream.stages.len();
        let text = (is_last && self.console.is_some() && !self.stream.is_relaxed())
            .then(|| code!(span=> unsafe { __step.print_earlier_text() };));
        let failure = farm.return_failure(span);
        code!(span=> #text unsafe { #own.take_turn() }; #failure)
    }

    /// What comes before the cut into the stage `next`, and what comes after it.
    pub fn writes_at_cut(&self, next: usize, level: usize) -> [TokenStream; 2] {
        let (mut before, mut after) = (TokenStream::new(), TokenStream::new());
        for (_, farm) in self.writes_of_level(level) {
            let stage = farm.stage(self.stream);
            if stage == next {
                after.extend(self.take_turn(farm));
            } else if stage < next && self.stream.stages[stage..next].iter().all(|it| it.is_in_branch) {
                before.extend(self.go_and_write(farm));
            }
        }
        [before, after]
    }

    /// Puts a piece of a `#[map]` in its place among the others. Also returns what comes before the loop.
    pub fn in_turns(&self, piece: TokenStream) -> [TokenStream; 2] {
        let Some(farm) = self.writes.first() else { return [code!(self.span=> let __is_changed = __rt::No;), piece] };
        let (span, own, target) = (self.span, farm.name("writes"), environment::target(0, self.span));
        let (is_changed, variables) = (farm.writes.changes_any(), self.written_through(&code!(span=> __table), 0));
        let returned =
            if farm.writes.may_fail { self.exits.ways_back().0 } else { code!(span=> |__never| match __never {}) };
        let piece = code! {span=>
            let __piece = #target.for_piece(#[cfg_attr(not(debug_assertions), inline(always))] |#own, __is_alone| { #piece });
            unsafe { __turns.run((#target, #variables, __rt::is_yes(__is_changed)), __number, #returned, __piece) }
        };
        [code!(span=> let (__turns, __is_changed) = (__rt::Turns::default(), #is_changed);), piece]
    }
}
