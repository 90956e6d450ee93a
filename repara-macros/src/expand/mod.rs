//! Turns a loop into a call of the runtime, with its body as one `async` block. The test in `lib.rs` has a sample.

mod body;
mod buffers;
mod cluster;
mod drops;
mod exits;
mod farm;
mod iteration;
mod lend;
mod routing;
mod set_up;
mod totals;

use crate::analyze::buffers::Buffer;
use crate::analyze::console::Console;
use crate::analyze::flow::Flow;
use crate::analyze::loans::Loan;
use crate::analyze::refusal::{self, Deferred, Inferred};
use crate::analyze::scope::Surroundings;
use crate::analyze::segments::Segment;
use crate::environment;
use crate::parse::attr::{Farm, Routing};
use crate::parse::stream::{Header, Stream};
use crate::rewrite::Channels;
use crate::rewrite::totals::Total;
use crate::syntax::ident::{hidden, local, runtime};
use crate::syntax::output;
use exits::Exits;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

/// A loop, and all that the analysis has found out about it.
pub struct Analysed<'a> {
    pub stream: &'a Stream,
    pub flow: &'a Flow,
    pub loans: &'a [Loan],
    pub buffers: &'a [Buffer],
    pub around: &'a Surroundings,
    pub totals: &'a [Total],
    pub deferred: &'a Deferred,
    pub channels: Channels,
    pub console: Option<Console>,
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
    let [items, run] = [items, run].map(|code| match expansion.console {
        Some(mut console) => output::replace(code, &mut console.found),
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
            match #items {
                __items => {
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
        let (buffers, environment, stream) = (self.declare_buffers(), environment::name(0), environment::stream(span));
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
        let (parts, inferred) = (quote!([#(#parts,)* #(#total_parts),*]), self.inferred());
        let checks = refusal::checks(&self.deferred.checks);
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
        quote_spanned! {span=> {
            #declarations
            #totals
            #reborrowed
            #borrows
            let (__parts, __buffers, __inferred) = (#parts, #buffers, #inferred);
            let __stream = __rt::Stream::new(&__SITE, &__setup, &__parts, #returned, #bring_home);
            let #environment = unsafe { __rt::Environment::new((&__stream, #witnesses, (#(#kept,)*), #lent, #reached, __inferred)) };
            #make
            #checks
            #may_move
            #serve
            let __exit = #run;
            #end
            #totals_end
            #ended
        }}
    }

    /// The tuple for the environment.
    fn inferred(&self) -> TokenStream {
        let span = hidden(self.stream.attr.span);
        let each = self.deferred.inferred.iter().map(|inferred| match inferred {
            Inferred::View => quote_spanned!(span=> __rt::Access(0)),
            Inferred::Loan(place) => lend::is_changed(self.loans, place),
        });
        quote!((#(#each,)*))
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
            Some(Console { found: output::Found { stdout, stderr, .. }, .. }) => (
                quote_spanned!(span=> let __console = __rt::MapConsole::new([#stdout, #stderr], ::core::cfg!(test));),
                quote_spanned!(span=> let __entered = unsafe { __console.enter() };),
            ),
            None => Default::default(),
        };
        let work = self.closure(
            1,
            &quote_spanned!(span=> __item, __locals),
            &quote_spanned!(span=> #[allow(unused_variables)] let #names = __locals; #enter #body),
        );
        let (environment, inferred, checks) =
            (environment::name(0), self.inferred(), refusal::checks(&self.deferred.checks));
        quote_spanned! {span=> {
            #console
            let __locals = #locals;
            let #environment = unsafe { __rt::Environment::new(((), (), (), (), (), #inferred)) };
            let __exit = __rt::map(&__SITE, &__setup, (&&__rt::Witness::of(&__items)).__cutter()(__items), __locals, #work);
            #checks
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
