//! Rewrites a farm's writes to outer variables, as the runtime's `writes` module has them. `out.push(work(n))` becomes:
//!
//! ```text
//! if __writes.has_turn() {
//!     (*out).push(work(n));
//! } else {
//!     match work(n) {
//!         __operand0 if CAN_BE_KEPT => keep(__operand0, |out, __operand0| (*out).push(__operand0)),
//!         __operand0 => { WAIT_FOR_THE_TURN; (*out).push(__operand0); }
//!     }
//! }
//! ```
//!
//! The types answer whether it can be kept, and the borrow checker sees only that arm.

use crate::analyze::operands::{self, Operand, Parts, Role};
use crate::analyze::writes::{Finder, Writes};
use crate::analyze::{Answer, Facts, Surroundings};
use crate::parse::{Keys, Stream};
use crate::stand_in::{self, Rewrite, Through};
use crate::syntax::{Place, Scope, Use, Uses, hidden, local, names};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, Index};

/// A farm whose writes have been rewritten.
pub struct Deferring {
    pub writes: Writes,
    /// For each part of an item's list of writes: `None` for one statement, or how many share a vector.
    pub slots: Vec<Option<usize>>,
    /// An item may take its turn in the farm, on whatever thread.
    pub writes_in_farm: bool,
    /// It may block for that.
    pub blocks: bool,
}

impl Deferring {
    /// One of its variables or constants in the generated code.
    pub fn name(&self, stem: &str) -> Ident {
        local(&format!("__{stem}{}", self.writes.farm), Span::call_site())
    }

    /// The loan of its `nth` variable.
    pub fn loan(&self, nth: usize) -> Ident {
        local(&format!("__written{}_{nth}", self.writes.farm), self.writes.variables[nth].place.root.span())
    }

    /// The stage that gives the items their turns.
    pub fn stage(&self, stream: &Stream) -> usize {
        stream.position(self.writes.farm) + 1
    }

    /// Goes on to that stage, unless the item is there.
    pub fn enter(&self, span: Span) -> TokenStream {
        let (stage, wait) = (self.name("WRITE_STAGE"), code!(span=> .await));
        code! {span=>
            if __stage < #stage {
                __step = unsafe { __step.cut(__rt::Destination::stage(#stage)) } #wait;
                __stage = #stage;
            }
        }
    }

    pub fn return_failure(&self, span: Span) -> Option<TokenStream> {
        let own = self.name("writes");
        self.writes.may_fail.then(|| code!(span=> if let __rt::Some(__exit) = #own.take_failure() { return __exit; }))
    }
}

pub fn defer(stream: &mut Stream, facts: &Facts) -> Vec<Deferring> {
    facts.writes.iter().map(|writes| of_farm(stream, writes, facts.around)).collect()
}

fn of_farm(stream: &mut Stream, writes: &Writes, around: &Surroundings) -> Deferring {
    let at = stream.position(writes.farm);
    let (farm, is_in_branch) =
        (stream.stages[at].attr.farm.as_ref().expect("it is one"), stream.stages[at].is_in_branch);
    let reduced = stream.attr.reductions.iter().map(|sum| sum.place.clone());
    let mut rewriter = Rewriter {
        done: Deferring { writes: writes.clone(), slots: Vec::new(), writes_in_farm: false, blocks: false },
        around,
        is_map: stream.attr.is_map,
        is_in_task: stream.awaits,
        has_locals: farm.locals().len() > farm.reductions.iter().filter(|sum| sum.is_built_in()).count(),
        has_reductions: !farm.reductions.is_empty() || !stream.attr.reductions.is_empty(),
        own: farm.locals().into_iter().chain(reduced).map(|place| place.bare()).collect(),
        count: 0,
    };
    let finder = Finder { places: &writes.places(), around, is_in_task: stream.awaits };
    stream.each_statement(|stage, statement, scope| {
        if stage == at {
            finder.walk((statement, is_in_branch), scope, |expr, scope, parts| {
                if let Some(parts) = parts {
                    *expr = rewriter.write(expr, scope, &parts);
                }
            });
        }
    });
    rewriter.done
}

/// It comes once no other rewrite goes by the stages' numbers.
pub fn add_stages(stream: &mut Stream, all: &[Deferring]) {
    for Deferring { writes, .. } in all.iter().filter(|it| it.writes.adds_stage && !stream.attr.is_map) {
        let at = stream.position(writes.farm);
        let mut added =
            stream.added_stage(format!("{}.writes", stream.stages[at].name), stream.stages[at].attr.at.span);
        // Only the items that have writes enter it.
        (added.is_in_branch, added.attr.is_plain, added.attr.is_hidden) = (true, true, !writes.is_at_home);
        stream.stages.insert(at + 1, added);
        if let Some(next) = stream.stages.get_mut(at + 2).filter(|next| next.keys == Keys::InTail) {
            next.keys = Keys::AsWritten;
        }
    }
}

struct Rewriter<'a> {
    done: Deferring,
    around: &'a Surroundings,
    is_map: bool,
    is_in_task: bool,
    /// Its workers keep something, which an item can't take to the next stage.
    has_locals: bool,
    has_reductions: bool,
    /// The outer places that a worker or an item has its own of.
    own: Vec<Place>,
    /// The writes so far.
    count: usize,
}

impl Rewriter<'_> {
    fn write(&mut self, written: &Expr, scope: &Scope, parts: &Parts) -> Expr {
        let (span, own, places) = (hidden(written.span()), self.done.name("writes"), self.done.writes.places());
        let uses = Vec::from_iter(Uses::of(written).into_iter().filter(|it| operands::is_written(it, scope, &places)));
        let used = Vec::from_iter((0..places.len()).filter(|&nth| uses.iter().any(|it| places[nth].holds(&it.place))));
        let variables = code!(span=> #own.variables());
        let is_changed = Answer::any(used.iter().map(|&nth| {
            let index = Index::from(nth);
            Answer::asked(code!(span=> #variables.#index.is_changed())) | !self.done.writes.variables[nth].is_open
        }));
        let (at_once, later) =
            (self.with_variables(written, &used, &variables), self.with_variables(&parts.rest, &used, &variables));
        let turn = self.turn(scope, span);
        let mut deferred = code!(span=> #turn if #own.has_turn() { #later });
        if let Some(can_be_kept) = self.can_be_kept(parts, scope, &variables) {
            let (can_be_kept, keep) = (can_be_kept & is_changed.clone(), self.keep(parts, scope, &used, span));
            deferred = code! {span=>
                let __is_kept = #can_be_kept;
                if __rt::is_yes(__is_kept) { __rt::only_if(__is_kept, ()); #keep }
                else { __rt::only_if(__rt::not(__is_kept), ()); #deferred }
            };
        }
        self.count += 1;
        let witness = |operand: &Operand| local(&format!("{}_type", operand.name), span);
        for (nth, operand @ Operand { name, value, probe, .. }) in parts.operands.iter().enumerate().rev() {
            let probe = probe.as_ref().map(|call| {
                let (names, types) =
                    (parts.operands[nth..].iter().map(|it| &it.name), parts.operands[nth..].iter().map(witness));
                let call = self.with_variables(call, &used, &variables);
                code!(span=> if false { __rt::impossible(); #(let mut #names = #types.conjure();)* #call })
            });
            let ty = witness(operand);
            // A `match` keeps the value's temporaries alive, as the statement did.
            deferred = code!(span=> #probe match #ty.check(#value) { mut #name => { #deferred } };);
        }
        let types = parts.operands.iter().map(witness);
        // Inline this is a constant, so the compiler leaves only the plain statement. A closure that borrowed the step would hide that.
        let is_alone = match self.is_map {
            true => Some(code!(span=> __is_alone ||)),
            false => (!scope.in_closure).then(|| code!(span=> __step.is_surely_inline() ||)),
        };
        parsed! {span=> {
            if !__rt::is_yes(#is_changed) || #is_alone #own.has_turn() {
                #at_once
            } else {
                // The statement has its warnings once already.
                #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery)]
                { __rt::only_if(#is_changed, ()); #(let #types = __rt::Witness::NEW;)* #deferred }
            }
        }}
    }

    /// A statement that reaches the `used` variables through the tuple of their loans.
    fn with_variables(&self, statement: &Expr, used: &[usize], variables: &TokenStream) -> TokenStream {
        let (mut statement, span, mut places) = (statement.clone(), hidden(statement.span()), Vec::new());
        let bindings = used.iter().map(|&nth| {
            let (variable, index) = (&self.done.writes.variables[nth], Index::from(nth));
            let (method, through) = if variable.is_open { ("handle", Through::Handle) } else { ("reference", Through::Reference) };
            let (name, method) = (stand_in::reference(&variable.place), local(method, span));
            places.push((variable.place.clone(), through));
            code!(span=> #[allow(unused_mut, non_snake_case)] let mut #name = unsafe { #variables.#index.#method(&__turn) };)
        });
        let bindings = TokenStream::from_iter(bindings);
        names::walk(&mut statement, &mut Rewrite { places, takes_expression: &|_, _| true });
        code!(span=> { let __turn = __rt::Turn; #bindings let _ = #statement; })
    }

    fn is_in_loop(scope: &Scope) -> bool {
        scope.loops > 0 || scope.in_closure
    }

    /// Whether an item that needs its turn here goes on to the next stage for it. Otherwise its thread waits.
    fn moves_on(&self, scope: &Scope) -> bool {
        let is_held = self.is_map || self.has_locals || scope.in_closure;
        self.is_in_task || !is_held && (self.done.writes.is_at_home || scope.loops == 0)
    }

    fn queue(&self, span: Span) -> TokenStream {
        if self.is_map { code!(span=> &__turns) } else { code!(span=> __step) }
    }

    /// Statements after which the item has its turn, unless it is in a closure and its turn will never come.
    fn turn(&mut self, scope: &Scope, span: Span) -> TokenStream {
        if !self.moves_on(scope) {
            self.done.blocks = true;
            return self.wait(scope, span);
        }
        let (own, enter, failure) = (self.done.name("writes"), self.done.enter(span), self.done.return_failure(span));
        code!(span=> #enter unsafe { #own.take_turn() }; #failure)
    }

    fn wait(&mut self, scope: &Scope, span: Span) -> TokenStream {
        self.done.writes_in_farm = true;
        let (own, queue, failure) = (self.done.name("writes"), self.queue(span), self.done.return_failure(span));
        let end = if self.is_map {
            code!(span=> '__stage __rt::Flow::Skip)
        } else {
            code!(span=> '__ended __rt::End::Skipped)
        };
        let leave = (!scope.in_closure).then(|| code!(span=> if #own.is_lost() { #failure break #end; }));
        code!(span=> unsafe { #own.wait_for_turn(#queue) }; #leave)
    }

    /// The places of the item that the rest uses.
    fn captured(parts: &Parts, scope: &Scope) -> Vec<Place> {
        let all = Vec::from_iter(parts.captures.iter().map(|used| &used.place).filter(|it| !scope.is_free(&it.root)));
        let is_first = |(nth, place): &(usize, &&Place)| {
            !all[..*nth].contains(place) && !all.iter().any(|other| other != *place && other.holds(place))
        };
        all.iter().enumerate().filter(is_first).map(|(_, place)| (*place).clone()).collect()
    }

    /// Whether the operands surely borrow nothing that the item may change or end. The compiler checks a yes.
    fn can_be_kept(&self, parts: &Parts, scope: &Scope, variables: &TokenStream) -> Option<Answer> {
        let writes = &self.done.writes;
        let is_own = |used: &Use| scope.is_free(&used.place.root) && self.own.iter().any(|it| it.overlaps(&used.place));
        let is_changed = |used: &Use| {
            scope.mutability(&used.place.root) == Some(true) && !used.how.seems_to_read() && !used.how.is_by_value()
        };
        // A write may fail or panic, and the item's later text and updates can't be taken back.
        let precedes_output =
            !self.is_map && writes.before_output.is_some_and(|before| self.count < before || Self::is_in_loop(scope));
        if parts.captures.iter().any(|used| is_own(used) || is_changed(used))
            || parts.may_fail() && (scope.in_closure || self.has_reductions)
            || precedes_output
        {
            return None;
        }
        let span = hidden(parts.rest.span());
        let borrows = |value: &dyn ToTokens| Answer::is("Borrowing AnyIterator", &value);
        let is_unfit = |value: &dyn ToTokens| borrows(value) | !Answer::is("Copyable", &value);
        let of_operands = parts.operands.iter().map(|Operand { name, value, role, .. }| match role {
            Role::Assigned => false.into(),
            Role::Inspected => is_unfit(&code!(span=> *#name)),
            _ if self.borrows_from_outside(value, scope) => false.into(),
            Role::Offered(place) if self.is_collection(place) => false.into(),
            Role::Offered(place) if let Some(nth) = writes.variables.iter().position(|it| it.place == *place) => {
                let index = Index::from(nth);
                borrows(name) & !Answer::points_to("Collection", &code!(span=> #variables.#index.as_pointer()))
            }
            Role::Offered(_) | Role::Passed => borrows(name),
        });
        Some(!Answer::any(of_operands.chain(Self::captured(parts, scope).iter().map(|place| is_unfit(place)))))
    }

    fn is_collection(&self, place: &Place) -> bool {
        place.variable().and_then(|name| self.around.find(name)).is_some_and(|(_, declared)| declared.is_collection)
    }

    fn borrows_from_outside(&self, value: &Expr, scope: &Scope) -> bool {
        let is_outer = |place: Place| scope.is_free(&place.root) && !self.own.iter().any(|own| own.overlaps(&place));
        matches!(value, Expr::Reference(_)) && Place::under(value).is_some_and(is_outer)
    }

    /// Adds the write to the item's list.
    fn keep(&mut self, parts: &Parts, scope: &Scope, used: &[usize], span: Span) -> TokenStream {
        let (own, captured, mut rest) = (self.done.name("writes"), Self::captured(parts, scope), parts.rest.clone());
        names::walk(&mut rest, &mut Rewrite::to_references(captured.iter().cloned()));
        let copy = |reference: TokenStream| code!(span=> (&&__rt::Witness::of(&#reference)).__copy(#reference));
        let (mut names, mut values, mut copies, mut measured) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Operand { name, role, .. } in &parts.operands {
            names.push(name.clone());
            values.push(if *role == Role::Inspected { copy(quote!(#name)) } else { quote!(#name) });
            copies.extend((*role == Role::Inspected).then(|| name.clone()));
            // What the variable keeps, the plain loop holds too.
            let is_kept = matches!(role, Role::Offered(place) if self.is_collection(place));
            measured.extend((matches!(role, Role::Passed | Role::Offered(_)) && !is_kept).then_some(name));
        }
        for place in &captured {
            names.push(stand_in::reference(place));
            values.push(copy(code!(span=> &#place)));
            copies.push(stand_in::reference(place));
        }
        let rest = self.with_variables(&rest, used, &code!(span=> __variables));
        let rest = match parts.may_fail() {
            true => {
                code!(span=> __returns.poll_once(async { if false { return __returns.conjure(); } #rest __rt::pending().await }))
            }
            false => code!(span=> #rest __rt::None),
        };
        let (store, due) = (self.store(scope, span), self.take_turn_if_due(scope, span));
        code! {span=>
            let __heap = 0 #(+ (&&__rt::Witness::of(&#measured)).__heap(&#measured))*;
            let __write = #own.write(__heap, (#(#values,)*), |__variables, (#(mut #names,)*), __returns| {
                #(let #copies = &*#copies;)*
                #rest
            });
            let __write = __rt::only_if(__is_kept, __write);
            #store
            #due
        }
    }

    /// A statement outside the loops runs once at most, in the order in which it stands. Those in loops share a vector.
    fn store(&mut self, scope: &Scope, span: Span) -> TokenStream {
        let (own, slots) = (self.done.name("writes"), &mut self.done.slots);
        let is_repeated = Self::is_in_loop(scope) || self.done.writes.has_write_in_closure;
        match slots.last_mut() {
            Some(Some(count)) if is_repeated => *count += 1,
            _ => slots.push(is_repeated.then_some(1)),
        }
        let slot = (1..slots.len()).fold(code!(span=> #own.pending()), |list, _| code!(span=> (#list).1));
        let Some(&Some(count)) = slots.last() else { return code!(span=> (#slot).0 = __rt::Some(__write);) };
        let write =
            (1..count).fold(code!(span=> __rt::Either::This(__write)), |it, _| code!(span=> __rt::Either::Later(#it)));
        code!(span=> (#slot).0.push(#write);)
    }

    /// The oldest item writes at once, and one that holds too much waits until it is the oldest.
    fn take_turn_if_due(&mut self, scope: &Scope, span: Span) -> TokenStream {
        let (own, queue) = (self.done.name("writes"), self.queue(span));
        let is_oldest = code!(span=> unsafe { #own.is_oldest(#queue) });
        match (Self::is_in_loop(scope), self.done.writes.is_at_home) {
            (true, _) if !(self.is_in_task && self.has_locals) => {
                let turn = self.turn(scope, span);
                code!(span=> if #own.is_full() || #is_oldest { #turn })
            }
            (false, false) => {
                let turn = self.wait(scope, span);
                code!(span=> if (#is_oldest) { #turn })
            }
            _ => quote!(),
        }
    }
}
