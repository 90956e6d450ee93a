//! Turns a loop into a call of the runtime, with its body as one `async` block. The test in `lib.rs` has a sample.

mod body;
mod cluster;
mod doubts;
mod drops;
pub mod environment;
mod exits;
mod farm;
mod iteration;
mod lend;
pub mod output;
mod rewrite;
mod routing;
mod set_up;
mod totals;

use crate::analyze::channels::Channels;
use crate::analyze::flow::Flow;
use crate::analyze::loans::Loan;
use crate::analyze::refusal::{Doubt, Subject};
use crate::analyze::scope::Surroundings;
use crate::analyze::segments::Segment;
use crate::analyze::totals::Total;
use crate::analyze::variables::Variables;
use crate::parse::attr::{Farm, Routing};
use crate::parse::stream::{Header, Stream};
use crate::syntax::ident::{hidden, local, runtime};
use exits::Exits;
use output::Console;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

/// A loop, and all that the analysis has found out about it.
pub struct Analysed<'a> {
    pub stream: &'a Stream,
    pub flow: &'a Flow,
    pub loans: &'a [Loan],
    pub variables: &'a Variables,
    pub around: &'a Surroundings,
    pub totals: &'a [Total],
    pub doubts: &'a [Doubt],
    pub channels: Channels,
    pub console: Option<Console>,
    /// The header, before its channels were watched.
    pub written_header: Option<&'a syn::Expr>,
}

struct Expansion<'a> {
    analysed: Analysed<'a>,
    exits: Exits<'a>,
}

impl<'a> std::ops::Deref for Expansion<'a> {
    type Target = Analysed<'a>;

    fn deref(&self) -> &Analysed<'a> {
        &self.analysed
    }
}

/// One of a series of variables of the generated code.
fn nth_local(stem: &str, nth: usize) -> Ident {
    local(&format!("__{stem}{nth}"), Span::call_site())
}

/// `(a, (b, ()))`, as an expression or a pattern.
fn list(span: Span, parts: impl DoubleEndedIterator<Item = TokenStream>) -> TokenStream {
    parts.rfold(quote_spanned!(span=> ()), |rest, part| quote_spanned!(span=> (#part, #rest)))
}

/// `nth` counts the function's loops.
pub fn stream(analysed: Analysed, segments: Vec<Segment>, nth: usize) -> TokenStream {
    let stream = analysed.stream;
    let expansion = Expansion { analysed, exits: Exits::of(stream) };
    let span = hidden(stream.attr.span);
    let items = match &stream.header {
        Header::For { items, .. } => quote_spanned!(span=> ::core::iter::IntoIterator::into_iter(#items)),
        Header::While { .. } | Header::Loop { .. } => quote_spanned!(span=> __rt::endless()),
    };
    let run = if stream.attr.is_map { expansion.map() } else { expansion.run(segments) };
    let (rt, exits) = (runtime(stream.attr.span), &expansion.exits);
    let (label, witnesses, leave, setup) =
        (exits.own_label(), exits.witnesses(expansion.around.returns.as_ref()), exits.leave(), expansion.setup(nth));
    let source = expansion
        .channels
        .are_watched
        .then(|| quote_spanned!(span=> let __source = &__rt::channel::Source::default();));
    let (before_header, after_header) = (expansion.doubts_before_header(), expansion.doubts_after_header());
    let [items, run] = [items, run].map(|code| match expansion.console {
        Some(_) => output::rewrite(code, expansion.variables),
        None => code,
    });
    // As in a `for`, a `match` keeps the expression's temporaries alive.
    quote_spanned! {span=>
        #label {
            #[allow(unused_imports)]
            use #rt::{self as __rt, methods::*};
            static __SITE: __rt::Site = __rt::Site::new();
            #witnesses
            #setup
            #source
            #before_header
            match #items {
                __items => {
                    #after_header
                    let __exit = #run;
                    #leave
                }
            }
        }
    }
}

impl Expansion<'_> {
    /// A block whose value is the exit.
    fn run(&self, segments: Vec<Segment>) -> TokenStream {
        let span = hidden(self.stream.attr.span);
        let set_up::Farms { declarations, parts, kept, offers } = self.farms();
        let totals::Totals { declarations: totals, parts: total_parts, reached, end: totals_end } =
            self.declare_totals();
        let lend::Lending { declarations: reborrowed, borrows, lent, end } =
            lend::before_loop(self.stream, self.loans, 0);
        let (witnesses, returned, bring_home) =
            (self.exits.witnesses_for_environment(), self.exits.returned(), self.exits.bring_home());
        let buffers = self.stream.attr.buffers.iter().map(|buffer| {
            let span = hidden(buffer.span());
            let life = quote_spanned!(span=> (&&__rt::Witness::of(&#buffer)).__life());
            match self.stream.emptied_by(buffer).cloned() {
                Some(mut empty) => {
                    crate::syntax::names::walk_expr(&mut empty, &mut rewrite::Rewrite::to_references([buffer.clone().into()]));
                    quote_spanned!(span=> __rt::Buffer::emptied_last(#life, &mut #buffer, |#buffer| __rt::consume(#empty)))
                }
                None => quote_spanned!(span=> __rt::Buffer::new(&#buffer, #life)),
            }
        });
        let (buffers, environment, stream) = (list(span, buffers), environment::name(0), environment::stream(span));
        let is_simple = self.is_simple(&segments[0]);
        let make =
            self.make_iteration(&mut segments.into_iter().enumerate().collect(), &quote_spanned!(span=> __buffers));
        let may_move = self.stream.moves_source().map(
            |(_, caller)| quote_spanned!(hidden(caller)=> __rt::the_source_moves_to_another_thread(&__items, &__buffers);),
        );
        let serve = (!offers.is_empty())
            .then(|| quote_spanned!(span=> __rt::cluster::serve_if_asked(&__setup, &[#(#offers),*]);));
        let ended = match self.stream.header {
            Header::For { .. } => quote_spanned!(span=> __exit.unwrap_or(__rt::Jump::Break(()))),
            Header::While { .. } | Header::Loop { .. } => {
                quote_spanned!(span=> __exit.unwrap_or_else(|| __rt::impossible()))
            }
        };
        let (parts, doubts) = (quote!([#(#parts,)* #(#total_parts),*]), self.doubts_about_loans());
        let mut items = quote_spanned!(span=> __items);
        if let Channels { are_watched: true, is_polled } = self.channels {
            items =
                quote_spanned!(span=> __rt::channel::Watched { items: #items, source: __source, polls: #is_polled });
        }
        if self.console.is_some() {
            items = quote_spanned!(span=> __rt::Printing(#items));
        }
        if is_simple {
            items = quote_spanned!(span=> (&&__rt::Witness::of(&__items)).__header(__items, |__items| #items));
        }
        let run = match self.stream.awaits {
            true => quote_spanned!(span=> unsafe { __stream.run_in_task(#items, __buffers, __make) }.await),
            false => quote_spanned!(span=> unsafe { #stream.run(#items, __buffers, __make) }),
        };
        let modes = self
            .doubts
            .iter()
            .filter(|doubt| matches!(doubt.subject, Subject::Viewed(_)))
            .map(|_| quote_spanned!(span=> __rt::Access(0)));
        quote_spanned! {span=> {
            #declarations
            #totals
            #reborrowed
            #borrows
            let (__parts, __buffers) = (#parts, #buffers);
            let __stream = __rt::Stream::new(&__SITE, &__setup, &__parts, #returned, #bring_home);
            let #environment = unsafe { __rt::Environment::new((&__stream, #witnesses, (#(#kept,)*), #lent, #reached, (#(#modes,)*))) };
            #doubts
            #make
            #may_move
            #serve
            let __exit = #run;
            #end
            #totals_end
            #ended
        }}
    }

    /// Whether the loop is a header, a farm on demand and at most one sequential stage, with nothing that needs the engine.
    fn is_simple(&self, source: &Segment) -> bool {
        let Stream { header, stages, forks, attr, awaits, .. } = self.stream;
        let is_on_demand = |farm: &Farm| matches!(farm.routing, Routing::OnDemand) && farm.cluster.is_none();
        let is_sequential = |at: usize| stages[at].attr.farm.is_none() && !self.stream.is_at_home(at);
        matches!(header, Header::For { .. })
            && source.statements.is_empty()
            && (2..=3).contains(&stages.len())
            && stages[1].attr.farm.as_ref().is_some_and(is_on_demand)
            && (2..stages.len()).all(is_sequential)
            && stages.iter().all(|stage| stage.fans.is_empty())
            && forks.is_empty()
            && attr.buffers.is_empty()
            && self.totals.iter().all(|total| total.goes_to_last_stage(self.stream) && !self.stream.is_relaxed())
            && self.console.is_none()
            && !awaits
    }

    fn map(&self) -> TokenStream {
        let span = hidden(self.stream.attr.span);
        let (farm, bring_home) =
            (self.stream.stages[1].attr.farm.as_ref().expect("a map is a farm"), self.exits.bring_home());
        let (locals, names) = (self.locals(1, farm), self.names_of_locals(farm));
        let (statements, body) = (self.statements_of_farm(1, farm), local("__piece", span));
        let body = self.exits.around_closure(
            1,
            &quote_spanned! {span=>
                let __rt::Some(mut #body) = __item.take() else { break '__stage __rt::Flow::Skip };
                #(#statements)*
                #[allow(unreachable_code)]
                break '__stage __rt::Flow::Next(());
            },
        );
        let (console, enter) = match self.console {
            Some(_) => (
                quote_spanned!(span=> let __console = __rt::MapConsole::new(::core::cfg!(test));),
                quote_spanned!(span=> let __entered = unsafe { __console.enter() };),
            ),
            None => Default::default(),
        };
        let work = self.closure(
            1,
            &quote_spanned!(span=> __item, __locals),
            &quote_spanned!(span=> #[allow(unused_variables)] let #names = __locals; #enter #body),
        );
        quote_spanned! {span=> {
            #console
            let __exit = __rt::map(&__SITE, &__setup, (&&__rt::Witness::of(&__items)).__cutter()(__items), #locals, #work);
            __exit.map_or(__rt::Jump::Break(()), #bring_home)
        }}
    }

    /// It reaches from the stage's attribute to its last statement, so that an error about it shows the stage.
    fn closure(&self, at: usize, parameters: &TokenStream, body: &TokenStream) -> TokenStream {
        let stage = &self.stream.stages[at];
        let last = stage.statements.last().and_then(|last| quote!(#last).into_iter().last());
        let body = quote_spanned!(hidden(last.map_or(stage.attr.span, |token| token.span()))=> { #body });
        // Unless it is inlined, its result is copied through the stack, and that waits for the user's last cache miss.
        quote_spanned!(hidden(stage.attr.span)=> #[cfg_attr(not(debug_assertions), inline(always))] |#parameters| #body)
    }
}
