//! Lends outer variables before a loop, and hands them to their stage for each turn.

use super::{Around, Expansion};
use crate::analyze::{Segment, loans::Access, loans::Loan};
use crate::environment;
use crate::parse::Stream;
use crate::stand_in::{self, Rewrite, Through};
use crate::syntax::{Place, has_word, hidden, local, macro_call, relocated};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Macro;

/// A level's loans, each with its place in that level's environment.
fn of_level(loans: &[Loan], level: usize) -> impl Iterator<Item = (usize, &Loan)> {
    loans.iter().filter(move |loan| loan.level == level).enumerate()
}

pub fn name(level: usize, nth: usize, span: Span) -> Ident {
    local(&format!("__lent{level}_{nth}"), span)
}

/// Returns the tuple for the environment.
pub fn before_loop(stream: &Stream, loans: &[Loan], level: usize, lending: &mut Around) -> TokenStream {
    let mut all = Vec::new();
    for (nth, Loan { place, access, is_reborrowed, is_away, stage, .. }) in of_level(loans, level) {
        let (span, lent) = (hidden(place.root.span()), name(level, nth, place.root.span()));
        let mode = match access {
            Access::Read => code!(span=> __rt::Access::<__rt::Read>(0)),
            Access::Changed => code!(span=> __rt::Access::<__rt::Changed>(0)),
            Access::Open => code!(span=> __rt::Access(0)),
        };
        let (may_change, may_read) = (*access != Access::Read, *access != Access::Changed);
        let terms = Terms { place, mode, is_reborrowed: *is_reborrowed, may_change, may_read };
        // A future can be leaked, and would then never put the variable back.
        borrow(&lent, &terms, level == 0 && !stream.awaits, lending);
        // `on = caller` always compiles, where `caller` would need a source that is `Send`.
        let advice = "write `#[stream(on = caller)]`, ".to_owned()
            + match stream.stages[*stage].attr.is_plain {
                true => "which keeps every statement without an attribute on the calling thread",
                false => "and take the `#[kernel]` off this stage, which then stays on the calling thread",
            };
        lending.borrows.extend(is_away.then(|| on_any_thread(&lent, "as_borrow", place, &advice)));
        all.push(lent);
    }
    quote!((#(#all,)*))
}

/// How a place is borrowed for a loop.
pub struct Terms<'a> {
    pub place: &'a Place,
    /// The runtime's `Access`.
    pub mode: TokenStream,
    /// As in a `Loan`.
    pub is_reborrowed: bool,
    pub may_change: bool,
    pub may_read: bool,
}

/// Declares `lent`. With `sets_apart`, a small variable that is changed gets a cache line of its own.
pub fn borrow(lent: &Ident, terms: &Terms, sets_apart: bool, lending: &mut Around) {
    let &Terms { place, is_reborrowed, may_change, may_read, .. } = terms;
    let (span, mut mode) = (hidden(place.root.span()), terms.mode.clone());
    let [loan, reborrowed, apart] = ["loan", "reborrowed", "apart"].map(|stem| local(&format!("{lent}_{stem}"), span));
    let mut exclusive = code!(span=> __access.exclusive(&mut #place));
    if is_reborrowed {
        lending.declarations.extend(code!(span=> #[allow(unused_mut)] let mut #reborrowed;));
        mode = code!(span=> (&&__rt::Witness::of(&#place)).__at_most(#mode));
        exclusive = code!(span=> #reborrowed = #place.__reborrow(); __access.exclusive(&mut #reborrowed));
    }
    let shared = code!(span=> __access.shared(&#place));
    let borrow = match (may_change, may_read || is_reborrowed) {
        (false, _) => shared,
        (true, false) => exclusive,
        (true, true) => code! {span=>
            if __access.is_changed() { __access.if_changed(); #exclusive } else { __access.if_read(); #shared }
        },
    };
    lending.borrows.extend(code! {span=>
        let __access = #mode;
        #[allow(unreachable_code, unused_assignments, unused_mut)]
        let (mut #lent, #loan) = #borrow;
    });
    if sets_apart && may_change {
        lending.borrows.extend(code! {span=>
            let mut #apart = __rt::Apart::EMPTY;
            unsafe { #apart.take(&mut #lent) };
        });
    }
    lending.end.extend(code!(span=> #loan.end();));
}

/// Whether the stage that is lent a place changes it. It comes after the loans are made.
pub fn is_changed(loans: &[Loan], place: &Place) -> TokenStream {
    let nth = of_level(loans, 0).position(|(_, loan)| loan.place.overlaps(place));
    let lent = nth.map(|nth| name(0, nth, place.root.span()));
    lent.map_or(code!(place.root=> __rt::No), |lent| code!(lent=> #lent.is_changed()))
}

/// Refuses the loop unless what this `method` of the loan gives is `Send`.
pub fn on_any_thread(lent: &Ident, method: &str, place: &Place, advice: &str) -> TokenStream {
    let message = format!("`{place}` cannot be used on another thread, and this stage may run on any");
    let (span, method) = (hidden(place.root.span()), local(method, place.root.span()));
    let (reference, borrow) = (quote_spanned!(place.root.span()=> &), Ident::new("__borrow", place.root.span()));
    code! {span=>
        #[allow(clippy::used_underscore_binding, unreachable_code, non_local_definitions)]
        if false {
            #[diagnostic::on_unimplemented(message = #message, label = "it isn't `Send`, or is only read here and isn't `Sync`", note = #advice)]
            trait Movable {}
            #[diagnostic::do_not_recommend]
            impl<T: ::core::marker::Send> Movable for T {}
            let #borrow = #lent.#method();
            let _: &dyn Movable = #reference #borrow;
        }
    }
}

/// A variable that no borrow of what it guards can outlast. The borrow checker's messages can't be reworded, but they
/// do print this name, if `span` is one of the user's.
pub fn turn(owner: &str, span: Span) -> Ident {
    let owner = owner.replace(|letter: char| !letter.is_alphanumeric(), "_");
    Ident::new(&format!("a_borrow_of_{owner}_cannot_cross_a_cut_so_take_an_owned_value"), span)
}

pub fn begin_turn(turn: &Ident) -> TokenStream {
    let pattern = quote_spanned!(turn.span()=> mut #turn);
    code!(turn=> #[allow(unused_mut, unused_assignments, unused_variables, non_snake_case)] let #pattern = __rt::Turn;)
}

/// Reports at `span`.
pub fn end_turns(turns: &[Ident], span: Span) -> TokenStream {
    let turns = turns.iter().map(|turn| relocated(turn, span));
    code!(span=> #(#[allow(unreachable_code, unused_assignments)] { #turns = __rt::Turn; __rt::consume(&#turns); })*)
}

/// What a segment is lent.
#[derive(Default)]
pub struct Borrowed {
    /// The statements that begin its turns, and each binding with its name.
    begin: TokenStream,
    bindings: Vec<(Ident, TokenStream)>,
    /// Of what an inner loop's first statements are lent too, so that these turns must end before that loop begins.
    pub shared_turns: Vec<Ident>,
    pub turns: Vec<Ident>,
}

impl Borrowed {
    /// Comes before its statements, where a branch may have bound some of the names.
    pub fn bindings(&self, taken: &[Ident]) -> TokenStream {
        let bindings = self.bindings.iter().filter(|(name, _)| !taken.contains(name)).map(|(_, binding)| binding);
        let begin = &self.begin;
        quote!(#begin #(#bindings)*)
    }
}

/// Rewrites the segment at `at` to use what it is lent.
pub fn in_segment(expansion: &Expansion, at: usize, segment: &mut Segment) -> Borrowed {
    let Expansion { loans, around, .. } = expansion;
    let mut borrowed = Borrowed::default();
    let (mut places, mut names) = (Vec::new(), std::collections::HashSet::new());
    let all = (0..=segment.level).flat_map(|level| of_level(loans, level));
    for (nth, Loan { place, level, segments, access, .. }) in all.filter(|(_, loan)| loan.segments.contains(&at)) {
        let span = hidden(place.root.span());
        let (name, mut lent) = (stand_in::reference(place), environment::lent(*level, nth, span));
        if let Some(entry) = expansion.entry_of_loan(nth) {
            lent = code!(span=> __step.table().get(#entry, #lent));
        }
        let turn = turn(&place.to_string(), place.root.span());
        let turn = if names.insert(turn.to_string()) { turn } else { Ident::new(&format!("{turn}{nth}"), turn.span()) };
        let (method, through) = match access {
            Access::Read => ("reference", Through::Shared),
            Access::Changed => ("reference", Through::Reference),
            Access::Open => ("handle", Through::Handle),
        };
        let (method, begin) = (local(method, span), begin_turn(&turn));
        let binding = code! {span=>
            #[allow(unused_mut, unused_variables, non_snake_case)]
            let mut #name = unsafe { #lent.#method(&#turn) };
        };
        borrowed.begin.extend(begin);
        borrowed.bindings.push((name, binding));
        places.push((place.clone(), through));
        if segments.last() == Some(&at) { &mut borrowed.turns } else { &mut borrowed.shared_turns }.push(turn);
    }
    // A reference to a collection serves a macro as well as the collection does, and is still an identifier.
    let takes_expression = |call: &Macro, name: &Ident| {
        let takes_identifiers =
            around.definition_of(&macro_call::name(call)).is_some_and(|it| has_word(&it.mac.tokens, "ident"));
        !takes_identifiers && !around.find(name).is_some_and(|(_, variable)| variable.is_collection)
    };
    segment.walk(&mut Rewrite { places, takes_expression: &takes_expression });
    borrowed
}
