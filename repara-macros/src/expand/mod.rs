//! Turns a loop into a call of the runtime, with its body as one `async` block. The test in `lib.rs` has a sample.

mod body;
mod buffers;
mod chain;
mod cluster;
mod drops;
mod exits;
mod farm;
mod gpu;
mod header;
mod iteration;
mod lend;
mod routing;
mod set_up;
mod totals;
pub mod unaliased;
mod writes;

use crate::analyze::{
    Answer, Deferred, Flow, Inferred, Segment, Surroundings, buffers::Buffer, console::Console, loans::Loan, refusal,
};
use crate::environment;
use crate::parse::{Header, Stream};
use crate::rewrite::Channels;
use crate::rewrite::totals::Total;
use crate::rewrite::writes::Deferring;
use crate::syntax::{local, output, runtime};
pub use exits::Exits;
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

/// A loop, and all that the analysis has found out about it.
pub struct Expansion<'a> {
    pub stream: &'a Stream,
    pub around: &'a Surroundings,
    pub flow: Flow,
    pub loans: Vec<Loan>,
    pub shared: Vec<unaliased::Shared>,
    pub buffers: Vec<Buffer>,
    pub console: Option<Console>,
    pub deferred: Deferred,
    pub totals: Vec<Total>,
    pub writes: Vec<Deferring>,
    pub channels: Channels,
    pub exits: Exits<'a>,
    /// It may be left before its header ends.
    pub has_exit: Answer,
    /// That of the loop's attribute.
    pub span: Span,
}

/// The code around one loop of a nest.
#[derive(Default)]
pub struct Around {
    /// Declares what must outlive the loop's items.
    declarations: TokenStream,
    borrows: TokenStream,
    /// Comes after the loop's header has ended.
    end: TokenStream,
    /// Each is a `Part` for the stream.
    parts: Vec<TokenStream>,
    /// Each cluster farm's offer to run on this host.
    offers: Vec<TokenStream>,
}

/// One of a series of variables of the generated code.
fn nth_local(stem: &str, nth: usize) -> Ident {
    local(&format!("__{stem}{nth}"), Span::call_site())
}

/// `(a, (b, ()))`, as an expression or a pattern.
fn list(span: Span, parts: impl DoubleEndedIterator<Item = TokenStream>) -> TokenStream {
    parts.rfold(code!(span=> ()), |rest, part| code!(span=> (#part, #rest)))
}

impl Expansion<'_> {
    /// `nth` counts the function's loops. That of a chain has a `consumer`.
    pub fn write(&self, segments: Vec<Segment>, consumer: Option<&syn::Expr>, nth: usize) -> TokenStream {
        let Self { stream, exits, span, .. } = self;
        let items = match &stream.header {
            Header::For { items, .. } if consumer.is_some() => code!(*span=> (#items).__a_farm_needs_an_iterator()),
            Header::For { items, .. } => code!(*span=> ::core::iter::IntoIterator::into_iter(#items)),
            Header::While { .. } | Header::Loop { .. } => code!(*span=> __rt::endless()),
        };
        let run = if stream.attr.is_map { self.map() } else { self.run(segments) };
        let (rt, label, leave, setup) = (runtime(*span), exits.own_label(), exits.leave(), self.setup(nth));
        let witnesses = exits.witnesses(self.around.level.returns.as_deref());
        let source =
            self.channels.are_watched.then(|| code!(*span=> let __source = &__rt::channel::Source::default();));
        let [items, run] = [items, run].map(|code| match self.console {
            Some(mut console) => output::replace(code, &mut console.found),
            None => code,
        });
        // As in a `for`, a `match` keeps the expression's temporaries alive.
        let whole = match &stream.attr.chain {
            None => code!(*span=> match #items { __items => { let __exit = { #run }; #leave } }),
            Some(chain) => {
                let moved = self.drop_what_is_moved(chain);
                code!(*span=> let __value = match #items { __items => { #run let __value = #consumer; __value } }; #moved __value)
            }
        };
        code! {*span=>
            #label {
                #[allow(unused_imports)]
                use #rt::{self as __rt, methods::*};
                static __SITE: __rt::Site = __rt::Site::new();
                #witnesses
                #setup
                #source
                #whole
            }
        }
    }

    /// Statements whose value is the exit, or that open a chain's scope.
    fn run(&self, segments: Vec<Segment>) -> TokenStream {
        let span = self.span;
        let mut around = Around::default();
        let (kept, reached) = (self.declare_farms(&mut around), self.declare_totals(&mut around));
        let lent = lend::before_loop(self.stream, &self.loans, 0, &mut around);
        let (targets, failures) = (self.declare_targets(&mut around), self.failures_of_writes());
        let Around { declarations, borrows, end, parts, offers } = around;
        let (witnesses, (returned, bring_home)) = (self.exits.witnesses_for_environment(), self.exits.ways_back());
        let (buffers, environment, stream) = (self.declare_buffers(), environment::name(0), environment::stream(span));
        let items = self.header(&segments);
        let make = self.make_iteration(&mut segments.into_iter().enumerate().collect(), &code!(span=> __buffers));
        let caller = self.stream.moves_source();
        let may_move = caller.map(|at| code!(at=> __rt::the_source_moves_to_another_thread(&__items, &__buffers);));
        let serve = offers.first().map(|_| code!(span=> __rt::cluster::serve_if_asked(&__setup, &[#(#offers),*]);));
        let ended = match self.stream.header {
            Header::For { .. } => code!(span=> __exit.unwrap_or(__rt::Jump::Break(()))),
            _ => code!(span=> __exit.unwrap_or_else(|| __rt::impossible())),
        };
        let (inferred, checks) = (self.inferred(), refusal::checks(&self.deferred.checks));
        let (unaliased, variables) = (self.declare_unaliased(), environment::unaliased(None, span));
        let run = match self.stream.awaits {
            true => code!(span=> unsafe { __stream.run_in_task(#items, __buffers, __make) }.await),
            false => code!(span=> unsafe { #stream.run(#items, (__buffers, #variables), __make) }),
        };
        let (run, handover) = match &self.stream.attr.chain {
            Some(chain) => (self.open_scope(chain, &end, &items), Some(code!(span=> &__handover))),
            None => (code!(span=> let __exit = #run; #failures #end #ended), None),
        };
        let declare_handover = handover.as_ref().map(|_| self.declare_handover());
        code! {span=>
            #declare_handover
            #declarations
            // A buffer may ask for the type of a reader, which is about to be lent.
            let __buffers = #buffers;
            #borrows
            let (__parts, __inferred) = ([#(#parts),*], #inferred);
            let __stream = __rt::Stream::new(&__SITE, &__setup, &__parts, #returned, #bring_home);
            let #environment = unsafe { __rt::Environment::new((&__stream, #witnesses, #kept, #lent, #reached, __inferred, #unaliased, #targets, #handover)) };
            #make
            #checks
            #may_move
            #serve
            #run
        }
    }

    /// The tuple for the environment.
    fn inferred(&self) -> TokenStream {
        let span = self.span;
        let each = self.deferred.inferred.iter().map(|inferred| match inferred {
            Inferred::View => code!(span=> __rt::Access(0)),
            Inferred::Answer(answer) => code! {span=>
                #[allow(warnings, unused, clippy::all, clippy::pedantic)]
                match false {
                    true => { __rt::impossible(); #answer }
                    false => ::core::default::Default::default(),
                }
            },
            Inferred::Loan(place) => lend::is_changed(&self.loans, place),
        });
        quote!((#(#each,)*))
    }

    fn map(&self) -> TokenStream {
        let span = self.span;
        let farm = self.stream.stages[1].attr.farm.as_ref().expect("a map is a farm");
        let (locals, names, (_, bring_home)) =
            (self.locals(1, farm), self.names_of_locals(farm), self.exits.ways_back());
        let (mut statements, piece) = (self.statements_of_farm(1, farm), local("__piece", span));
        let shared = self.read_through(&code!(span=> __table), 1, &mut statements);
        let body =
            self.exits.around_closure(1, [code!(span=> mut #piece), quote!(#shared #(#statements)*), code!(span=> ())]);
        let (console, enter) = match self.console {
            Some(Console { found: output::Found { stdout, stderr, .. }, .. }) => (
                code!(span=> let __console = __rt::MapConsole::new([#stdout, #stderr], ::core::cfg!(test));),
                code!(span=> let __entered = unsafe { __console.enter() };),
            ),
            None => Default::default(),
        };
        let (unaliased, variables) = (self.declare_unaliased(), environment::unaliased(None, span));
        let ([turns, body], mut around) = (self.in_turns(body), Around::default());
        let (targets, Around { declarations, borrows, end, parts, .. }) = (self.declare_targets(&mut around), around);
        let body = code!(span=> #[allow(unused_variables)] let #names = __locals; #enter #body);
        let parameters = code!(span=> __item, #[allow(unused_variables)] (__number, __table), __locals);
        let (work, environment) = (self.closure(1, &parameters, &body), environment::name(0));
        let (inferred, checks) = (self.inferred(), refusal::checks(&self.deferred.checks));
        code! {span=>
            #console
            let __locals = #locals;
            #declarations
            #borrows
            #turns
            let #environment = unsafe { __rt::Environment::new(((), (), (), (), (), #inferred, #unaliased, #targets)) };
            let __writes = (__is_changed, &[#(#parts),*][..]);
            let __outer = unsafe { __rt::Outer::new(__locals, #variables, __writes) };
            let __exit = __rt::map(&__SITE, &__setup, (&&__rt::Witness::of(&__items)).__cutter()(__items), __outer, #work);
            #checks
            #end
            __exit.map_or(__rt::Jump::Break(()), #bring_home)
        }
    }

    /// It reaches from the stage's attribute to its last statement, so that an error about it shows the stage.
    fn closure(&self, at: usize, parameters: &TokenStream, body: &TokenStream) -> TokenStream {
        let stage = &self.stream.stages[at];
        let last = stage.statements.last().and_then(|last| quote!(#last).into_iter().last());
        let body = code!(last.map_or(stage.attr.at.span, |token| token.span())=> { #body });
        // Unless it is inlined, its result is copied through the stack, and that waits for the user's last cache miss.
        code!(stage.attr.at=> #[cfg_attr(not(debug_assertions), inline(always))] |#parameters| #body)
    }
}
