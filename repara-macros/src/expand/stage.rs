//! One stage's closure: it unpacks the item, runs the user's statements, and packs what later stages need.

use super::item::{self, Numbered};
use super::{Expansion, cluster, farm, hidden, local, rewrite};
use crate::flow::Origin;
use crate::names::name_of;
use crate::stream::Header;
use crate::{flatten, jumps};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Stmt;

impl Expansion<'_> {
    pub fn held_buffers(&self, at: usize) -> Vec<Numbered<'_>> {
        match at {
            0 => self
                .flow
                .variables
                .iter()
                .enumerate()
                .filter(|(_, variable)| variable.origin == Origin::Buffer)
                .collect(),
            _ => self.item(at).buffers,
        }
    }

    /// A buffer that ends in a cluster farm may be on another host, so it is dropped.
    pub fn returned_buffers(&self, at: usize) -> Vec<Numbered<'_>> {
        if self.stream.cluster(at).is_some() { Vec::new() } else { self.held_buffers(at) }
    }

    /// Each thread that may give a buffer back has its own way to do so.
    pub fn set_up_returns(&self, at: usize) -> TokenStream {
        let (span, workers) = (hidden(self.stream.attr.span), farm::workers_of(at));
        let each = self.returned_buffers(at).into_iter().map(|(nth, _)| {
            let (spare, returns) = (item::spare(nth), item::returns(nth, at));
            match self.stream.stages[at].attr.farm {
                Some(_) => quote_spanned!(span=> let #returns = #spare.returns_for(#workers);),
                None => quote_spanned!(span=> let mut #returns = #spare.returns();),
            }
        });
        each.collect()
    }

    /// `prologue` comes first in the closure's body.
    pub fn closure(&self, at: usize, parameters: TokenStream, prologue: TokenStream) -> TokenStream {
        let stage = &self.stream.stages[at];
        let (span, input, output) = (hidden(stage.attr.span), self.item(at), self.item(at + 1));
        let held = self.held_buffers(at);
        let opened = held.iter().filter(|(_, buffer)| buffer.used_in.contains(&at));
        let (boxes, buffers): (Vec<_>, Vec<_>) = opened.map(|&buffer| (item::name(buffer), &buffer.1.name)).unzip();
        let close = quote_spanned!(span=> #(#boxes.close(#buffers);)*);
        let give_back = |&buffer: &Numbered| {
            let (returns, name) = (item::returns(buffer.0, at), item::name(buffer));
            quote_spanned!(hidden(name.span())=> #returns.give(#name);)
        };
        let returned = self.returned_buffers(at);
        let on_skip = returned.iter().map(give_back);
        let at_end = returned.iter().filter(|(_, buffer)| buffer.dies == at).map(give_back);

        // Buffers are bound outside the loop that runs once, so that a `continue` can still give them back.
        let mut before = TokenStream::new();
        if at == 0 {
            before.extend(held.iter().map(|&buffer| {
                let (spare, binding) = (item::spare(buffer.0), item::binding(buffer));
                quote_spanned!(span=> #[allow(unused_mut)] let #binding = #spare.take();)
            }));
        } else if !held.is_empty() {
            let pattern = input.with_buffers(span, &quote_spanned!(span=> __item), item::binding);
            before.extend(quote_spanned!(span=> #[allow(unused_mut)] let #pattern = __item;));
        }
        before.extend(quote_spanned! {span=>
            #(#[allow(unused_mut)] let mut #buffers = #boxes.open();)*
            let mut __item = __rt::Some(__item);
        });

        let mut unpacked = item::tuple(span, &input.plain, item::binding);
        if input.bypassing.is_some() {
            unpacked = quote_spanned!(span=> (#unpacked, __bypass));
        }
        let made = self.made_on_cluster(at);
        let leaving = made.clone().unwrap_or_else(|| self.flow.entering(at + 1).collect());
        let leaving: Vec<Numbered> =
            leaving.into_iter().filter(|(_, variable)| variable.origin != Origin::Buffer).collect();
        let packed = |numbered @ (index, variable): Numbered| match variable.origin {
            Origin::Buffer => travels(numbered),
            _ => quote::ToTokens::into_token_stream(local(&format!("__{index}"), span)),
        };
        let next = match &made {
            Some(made) => item::tuple(span, made, |numbered| cluster::sent(numbered, &packed(numbered))),
            None => output.whole(span, |numbered| self.checked_for(at + 1, numbered, packed(numbered))),
        };
        let results = item::tuple(span, &leaving, packed);
        let send = (!stage.fans.is_empty()).then(|| {
            quote_spanned! {span=>
                let #results = __results;
                if !__fan.send(#next) { break '__stage __rt::Flow::Skip }
            }
        });
        let statements = self.under_header(at, &self.statements(at, &leaving, send.as_ref()));
        let (results, next, fan) = match send {
            None => (results, next, None),
            Some(_) => (quote!(()), quote!(()), Some(quote_spanned!(span=> , mut __fan))),
        };
        let (left_behind, on_cluster) = (self.left_behind(at), self.before_statement_on_cluster(at));
        let mut once = quote_spanned! {span=>
            #(#[allow(unused_variables)] let #left_behind: ();)*
            #[allow(unused_mut, unused_variables)]
            let __rt::Some(#unpacked) = __item.take() else { #close #(#on_skip)* break '__stage __rt::Flow::Skip };
            #on_cluster
            let #results = #statements;
            #close
            #(#at_end)*
            break '__stage __rt::Flow::Next(#next);
        };
        if let Some(inner) = self.stream.fans_before(at).next_back() {
            let label = Vec::from_iter(&inner.label);
            once = quote_spanned!(span=> let _: __rt::ALaterStageCannotEndOnlyTheInnerLoop = #(#label:)* loop { #(if false { continue #label })* #once };);
        }

        // A mutable use makes the closure borrow the variable exclusively, which needs only `Send`.
        let lent = stage.attr.lent.iter().map(|place| quote_spanned!(hidden(place.root.span())=> (#place).__lend();));
        let no_item = (at == 0).then(|| quote_spanned!(span=> let __item = ();));
        let body = self.exits.around(at, &before, &once);
        // Unless it is inlined, its result is copied through the stack, and that waits for the user's last cache miss.
        // The closure reaches from the attribute to the last statement, so that an error about it shows the stage.
        let last = stage.statements.last().and_then(|last| quote!(#last).into_iter().last());
        let body =
            quote_spanned!(last.map_or(span, |token| hidden(token.span()))=> { #no_item #prologue #(#lent)* #body });
        quote_spanned!(span=> #[cfg_attr(not(debug_assertions), inline(always))] |#parameters #fan| #body)
    }

    /// Two variables of one name may both be visible, if a `macro_rules!` made one. Only the later is seen to travel, so
    /// the earlier is declared without a value, which makes a use of it an error.
    fn left_behind(&self, at: usize) -> Vec<&Ident> {
        let earlier =
            self.flow.variables.iter().filter(|variable| variable.born < at && variable.origin != Origin::Buffer);
        let hidden_by_another = earlier.filter(|variable| {
            self.flow.find(&variable.name, at + 1).is_some_and(|latest| !std::ptr::eq(latest, *variable))
                && (variable.dies < at || variable.is_kept)
                && !name_of(&variable.name).starts_with(char::is_uppercase)
        });
        hidden_by_another.map(|variable| &variable.name).collect()
    }

    fn under_header(&self, at: usize, block: &TokenStream) -> TokenStream {
        let span = hidden(self.stream.attr.span);
        match &self.stream.header {
            Header::For { pattern, .. } if at == 0 => quote_spanned! {span=>
                match ::core::iter::Iterator::next(__items) {
                    __rt::Some(__next) => {
                        let #pattern = __next;
                        #block
                    }
                    __rt::None => break,
                }
            },
            Header::While { keyword, condition } if at == 0 => {
                // Tokens carry their edition, which decides whether `let` chains are allowed.
                let keyword = syn::Token![if](*keyword);
                quote_spanned!(span=> #keyword #condition #block else { break })
            }
            _ => quote!(#block),
        }
    }

    /// A block of the stage's statements, whose value is the variables that are `leaving`. With inner loops, the
    /// innermost ends in `send` instead.
    fn statements(&self, at: usize, leaving: &[Numbered], send: Option<&TokenStream>) -> TokenStream {
        let stage = &self.stream.stages[at];
        let span = hidden(stage.attr.span);
        let mut statements = stage.statements.clone();
        stage.attr.farm.iter().for_each(|farm| rewrite::to_locals(&mut statements, farm));

        let bypassing =
            self.item(at).bypassing.map(|bypassing| {
                let pattern = item::tuple(span, &bypassing, |numbered| {
                    if numbered.1.dies > at { item::binding(numbered) } else { quote!(_) }
                });
                quote_spanned! {span=>
                    #[allow(unreachable_code, unused_mut)]
                let __rt::Bypass(__rt::Some(#pattern)) = __bypass else { break '__stage __rt::Flow::Skip };
                }
            });
        // Only a later stage may need the `mut`.
        let mutable = leaving.iter().filter(|(_, variable)| {
            variable.is_mut && !variable.is_kept && variable.born == at && variable.origin != Origin::Macro
        });
        let (mutable, results) = (mutable.map(|(_, variable)| &variable.name), item::tuple(span, leaving, travels));
        let value = quote_spanned!(span=> __results);
        let end = send.unwrap_or(&value);
        let mut body = quote_spanned! {span=>
            #bypassing
            #(#[allow(unreachable_code)] let _ = &mut #mutable;)*
            #[allow(unreachable_code)]
            let __results = #results;
            #end
        };
        let mut fans = stage.fans.iter();
        for (position, statement) in statements.iter().enumerate().rev() {
            let fan = flatten::is_stand_in(statement).then(|| fans.next_back()).flatten();
            let attrs = match statement {
                Stmt::Local(local) if fan.is_none() => &local.attrs[..],
                _ => &[],
            };
            let kept = self.keep(at, Origin::Statement(position), attrs);
            body = match fan {
                None => quote!(#statement #kept #body),
                Some(fan) => {
                    let later = self.stream.stages[at + 1..].iter().flat_map(|later| &later.statements);
                    let later = quote!(#(#later)*);
                    let used = fan.label.iter().filter(|label| jumps::to_label(later.clone(), label).continues);
                    let inside = quote_spanned! {span=>
                        if __fan.is_closed() { break '__stage __rt::Flow::Skip }
                        #(if false { continue #used })*
                        #kept #body
                    };
                    fan.around(statement, inside)
                }
            };
        }
        let kept = self.keep(at, Origin::Header, &[]);
        quote_spanned!(span=> { #kept #body })
    }

    /// Takes hold of the unmentioned variables that were just bound. The stand-in keeps the user's warning alive.
    fn keep(&self, at: usize, origin: Origin, attrs: &[syn::Attribute]) -> TokenStream {
        let kept = self
            .flow
            .variables
            .iter()
            .enumerate()
            .filter(|(_, variable)| variable.is_kept && variable.born == at && variable.origin == origin);
        let each = kept.map(|numbered @ (_, variable)| {
            let (new, old) = (item::name(numbered), &variable.name);
            let stand_in =
                (!name_of(old).starts_with('_')).then(|| quote_spanned!(old.span()=> #(#attrs)* let #old = ();));
            quote_spanned!(hidden(old.span())=> #[allow(unreachable_code, clippy::used_underscore_binding)] let #new = (&&__rt::Witness::of(&#old)).__keeper()(#old); #stand_in)
        });
        each.collect()
    }
}

fn travels(numbered: Numbered) -> TokenStream {
    let name = item::name(numbered);
    let span: Span = hidden(name.span());
    quote_spanned!(span=> __rt::Travelling(#name).must_be_send_to_reach_a_later_stage())
}
