//! One iteration as an `async` block: the user's statements as they stand, with an `.await` at each stage attribute.

use super::{Around, Expansion, lend};
use crate::analyze::Segment;
use crate::environment;
use crate::parse::Header;
use crate::syntax::{has_word, has_word_that, hidden, names, spelling};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use std::collections::VecDeque;
use syn::{Expr, Pat};

/// The segments that are yet to be written, each with its place among all.
pub type Segments = VecDeque<(usize, Segment)>;

/// What begins a loop's iteration, and ends it.
#[derive(Default)]
pub struct Frame {
    pub before: TokenStream,
    /// Begins the body, inside the loop that runs once.
    pub start: TokenStream,
    /// Comes after the variables are dropped, unless the loop is left.
    pub after: TokenStream,
    /// Comes if it is.
    pub on_leaving: TokenStream,
    /// Is moved at the first cut of an inner loop, so that a later `break` is an error with this name in it.
    pub first_stage: Option<Ident>,
}

impl Expansion<'_> {
    /// Declares `__make`, the closure that makes an iteration of the loop that `segments` begin with, for `__items` and these `buffers`.
    pub fn make_iteration(&self, segments: &mut Segments, buffers: &TokenStream) -> TokenStream {
        let (span, level) = (self.span, segments[0].1.level);
        let mut frame = Frame::default();
        if level == 0 {
            self.frame_buffers(&mut frame);
        } else {
            frame.first_stage =
                Some(Ident::new("a_later_stage_cannot_end_only_the_inner_loop", self.stream.attr.at.span));
        }
        self.frame_writes(level, &mut frame);
        self.frame_updates(level, &mut frame);
        if self.tracks_stage() {
            let first = segments[0].1.stage as u8;
            frame.before.extend(
                code!(span=> #[allow(unused_assignments, unused_mut, unused_variables)] let mut __stage = #first;),
            );
        }
        let (header, bindings, body) = self.body(segments, frame.first_stage.as_ref());
        let body = code!(span=> #body #[allow(unreachable_code)] break '__ended __rt::End::Done;);
        let body = under_header(header.as_ref(), &body, span);
        let made = code!(span=> __rt::made_by(&__make));
        let mut future = self.future(level, &frame, &quote!(#bindings #body));
        if self.has_loop_in_a_farm() {
            let (variables, is_plain) = (environment::unaliased(None, span), self.is_source_plain());
            future = code!(span=> { let __future = #future; unsafe { __rt::Unaliased::<_, _, #is_plain>::new(&#variables, __future) } });
        }
        // The compiler's message for a future that isn't `Send` can't be reworded, but it does print this name.
        let advice =
            Ident::new("put_it_in_a_block_that_ends_before_the_next_stage_attribute", self.stream.attr.at.span);
        let is_sent =
            self.stream.stages.iter().enumerate().any(|(at, stage)| !stage.awaits && !self.stream.is_at_home(at));
        let check = (is_sent || !self.stream.awaits).then(|| {
            let mut whole = quote_spanned!(self.stream.attr.at.span=> #advice(#made));
            if let Some(is_refused) = &self.deferred.is_not_sent {
                whole = quote_spanned!(self.stream.attr.at.span=> __rt::unless(#is_refused, #whole));
            }
            let whole = quote_spanned!(self.stream.attr.at.span=> &#whole);
            code! {span=>
                #[allow(unreachable_code)]
                if false {
                    async fn #advice<F: ::core::future::Future>(item: F) { item.await; }
                    let _: &dyn ::core::marker::Send = #whole;
                }
            }
        });
        code! {span=>
            let __make = __rt::maker(&__items, &#buffers, #[cfg_attr(not(debug_assertions), inline(always))] |mut __input| #future);
            #check
        }
    }

    /// An `async` block that takes `__input`.
    pub fn future(&self, level: usize, frame: &Frame, body: &TokenStream) -> TokenStream {
        let Frame { before, start, after, on_leaving, first_stage } = frame;
        let span = self.span;
        let (returns, stream) = (self.exits.declare_return(), environment::stream(span));
        let loops = self.exits.around_iteration(level, &quote!(#start #body), first_stage.as_ref());
        let wrapper =
            if self.console.is_some() { code!(span=> __rt::Printing) } else { code!(span=> ::core::convert::identity) };
        code! {span=>
            #wrapper(#[cfg_attr(not(debug_assertions), inline(always))] async {
                // This makes the block own its input, while it only borrows all else.
                #[allow(unreachable_code, clippy::diverging_sub_expression)]
                if false { __rt::consume(__input); #returns }
                #[allow(unused_mut)]
                let mut __step = unsafe { __rt::begin() }.await;
                let __end = '__over: {
                    #before
                    let __end = '__ended: { let __end = '__left: { #loops }; #on_leaving break '__over __end };
                    #after
                    __rt::End::widen(__end)
                };
                unsafe { #stream.end(__step, __end) };
                __rt::pending().await
            })
        }
    }

    /// Makes the inner loop's items, ends the stage's turn, and waits for them to end.
    pub fn inner_loop(&self, items: Option<&Expr>, [shared, turns]: [&[Ident]; 2], rest: &mut Segments) -> TokenStream {
        let level = rest[0].1.level;
        let fan =
            self.stream.fans_before(self.stream.stages.len()).nth(level - 1).expect("each inner level has its loop");
        let span = hidden(fan.span);
        let items = items
            .map_or(code!(span=> __rt::endless()), |items| code!(span=> ::core::iter::IntoIterator::into_iter(#items)));
        let (mut around, environment, stream) =
            (Around::default(), environment::name(level), environment::stream(span));
        let (lent, Around { declarations, borrows, end, .. }) =
            (lend::before_loop(self.stream, &self.loans, level, &mut around), around);
        let make = self.make_iteration(rest, &code!(span=> ()));
        let (end_shared, end_turns) = (lend::end_turns(shared, span), lend::end_turns(turns, span));
        let (text, items_as_run) = match self.console {
            Some(_) => (code!(span=> unsafe { __step.hand_text_down() };), code!(span=> __rt::Printing(__items))),
            None => (quote!(), code!(span=> __items)),
        };
        let updates = self.updates_before_inner_loop(level - 1);
        let hand_on = (level == 1).then(|| self.hand_buffers_on());
        let attrs =
            crate::parse::markers::parts(&mut fan.shell.clone()).map(|(attrs, _)| attrs.clone()).unwrap_or_default();
        code! {span=>
            #(#attrs)*
            #[allow(unreachable_code, unused_assignments)]
            {
                #declarations
                #[allow(unused_variables)]
                let #environment;
                let mut __inner = __rt::InnerLoop::default();
                match #items {
                    __items => {
                        #end_shared
                        #borrows
                        #[allow(unused_assignments)]
                        { #environment = unsafe { __rt::Environment::new(((), (), (), #lent)) }; }
                        #make
                        #updates
                        #text
                        unsafe { #stream.run_inner(__step, &mut __inner, #items_as_run, __make) };
                        #end
                    }
                };
                #end_turns
                #hand_on
                __step = unsafe { __inner.join(__step) }.await;
            }
        }
    }
}

fn under_header(header: Option<&Header>, body: &TokenStream, span: Span) -> TokenStream {
    let value = code!(span=> unsafe { __input.take(__step) });
    match header {
        // What the pattern leaves out lives to the end of the iteration.
        Some(Header::For { pattern, .. }) if leaves_a_part_out(pattern) => {
            code!(span=> let __next = #value; let #pattern = __next; #body)
        }
        Some(Header::For { pattern, .. }) => code!(span=> let #pattern = #value; #body),
        Some(Header::While { condition }) => {
            let parts = names::conjuncts(condition);
            let in_chain = (parts.len() > 1).then(|| code!(span=> #[allow(irrefutable_let_patterns)]));
            let body = parts.into_iter().rfold(body.clone(), |body, part| match part {
                Expr::Let(syn::ExprLet { pat, expr, .. }) if may_hold_a_guard(expr) => {
                    code!(span=> #[allow(irrefutable_let_patterns, unused_parens)] let (#pat) = (#expr) else { break }; #body)
                }
                _ => code!(span=> #in_chain if #part { #body } else { break }),
            });
            code!(span=> #value; #body)
        }
        _ => code!(span=> #value; #body),
    }
}

fn leaves_a_part_out(pattern: &Pat) -> bool {
    has_word(pattern, "_ . ref !")
}

/// A `while let` keeps its temporaries through the body. A lock's guard can't cross a cut, and would keep the next item
/// from being read, so such a header drops them first. So does one with an iterator, which may be a receiver's.
fn may_hold_a_guard(header: &Expr) -> bool {
    let is_guard =
        |word: &str| ["lock", "borrow", "guard", "stdin"].iter().any(|part| word.to_lowercase().contains(part));
    let text = spelling(&header);
    has_word_that(header.to_token_stream(), &is_guard)
        || [".read()", ".write()", "iter()"].iter().any(|call| text.contains(call))
}
