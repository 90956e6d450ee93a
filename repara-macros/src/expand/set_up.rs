//! What is evaluated before a loop: its stages' declarations, and what its farms keep.

use super::{Expansion, cluster, list, nth_local};
use crate::analyze::console::Console;
use crate::analyze::updates;
use crate::parse::attr::{Farm, Operator, Order, Reduction, Routing};
use crate::parse::stream::Stage;
use crate::stand_in::{self, Rewrite};
use crate::syntax::ident::{hidden, local};
use crate::syntax::names;
use crate::syntax::place::Place;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::BinOp;
use syn::spanned::Spanned;

/// What a loop's farms keep.
#[derive(Default)]
pub struct Farms {
    pub declarations: TokenStream,
    /// Each is a `Part` for the stream.
    pub parts: Vec<TokenStream>,
    /// For each stage, its tuple in the environment.
    pub kept: Vec<TokenStream>,
    /// Each cluster farm's offer to run on this host.
    pub offers: Vec<TokenStream>,
}

fn values_of(stage: usize, nth: usize) -> Ident {
    local(&format!("__values{stage}_{nth}"), Span::call_site())
}

impl Expansion<'_> {
    /// These are plain statements of the function, so a `?` in a private value is a real one.
    pub fn setup(&self, nth: usize) -> TokenStream {
        let (span, name) = (hidden(self.stream.attr.span), &self.stream.name);
        let stages = self.stream.stages.iter().enumerate().map(|(at, stage)| self.declare(at, stage));
        let (options, given) = match &self.stream.attr.options {
            Some(options) => (
                quote_spanned!(span=> let __options = __rt::Options::clone(&(#options));),
                quote_spanned!(span=> __rt::Some(&__options)),
            ),
            None => (quote!(), quote_spanned!(span=> __rt::None)),
        };
        let kind = match self.console {
            _ if self.stream.attr.is_map => quote_spanned!(span=> .of_map()),
            Some(Console { orders_text, found }) => {
                let (stdout, stderr) = (found.stdout, found.stderr);
                quote_spanned!(span=> .with_console::<#stdout, #stderr, #orders_text, { ::core::cfg!(test) }>())
            }
            None if !self.totals.is_empty() => quote_spanned!(span=> .with_ordered_effects()),
            None => quote!(),
        };
        let place = match self.stream.attr.on_caller {
            _ if self.stream.awaits => quote_spanned!(span=> .in_task()),
            Some(_) => quote_spanned!(span=> .on_caller()),
            None => quote!(),
        };
        let local_farms = self.stream.farms().filter(|(_, farm)| farm.cluster.is_none());
        let private = local_farms
            .flat_map(|(at, farm)| farm.private.iter().enumerate().map(move |(nth, private)| (at, nth, private)));
        let values = private.map(|(at, nth, private)| {
            let (name, values) = (&private.name, values_of(at, nth));
            let Some(value) = &private.value else {
                return quote_spanned!(hidden(name.span())=> let #values = __rt::clones(&#name););
            };
            quote_spanned! {hidden(name.span())=>
                let (mut #values, __each) = __rt::per_worker(&#name, &__setup, #at);
                for _ in __each { #values.push(#value); }
                let #values = __rt::ready_made(#values);
            }
        });
        // A span of the macro's own would give the line of `#[pipeline]`, which the function's loops share.
        let here = quote_spanned!(self.stream.attr.span=> here());
        quote_spanned! {span=>
            #options
            let __stages = [#(#stages),*];
            let __setup = __rt::Setup::new(#name, #nth, &__stages, #given).#here #kind #place;
            #(#values)*
        }
    }

    fn declare(&self, at: usize, stage: &Stage) -> TokenStream {
        let (span, name, inner_loops) = (hidden(stage.attr.span), &stage.name, stage.fans.len() as u8);
        let inner_loops = (inner_loops > 0).then(|| quote_spanned!(span=> .with_inner_loops(#inner_loops)));
        let Some(farm) = &stage.attr.farm else {
            return match () {
                _ if at == 0 => quote_spanned!(span=> __rt::Stage::SOURCE #inner_loops),
                _ if stage.attr.is_hidden => quote_spanned!(span=> __rt::Stage::hidden(#name)),
                _ if self.stream.is_at_home(at) => quote_spanned!(span=> __rt::Stage::caller(#name) #inner_loops),
                _ => quote_spanned!(span=> __rt::Stage::kernel(#name) #inner_loops),
            };
        };
        let routing = match farm.routing {
            Routing::OnDemand | Routing::OnTheFly(_) | Routing::Pushed => "OnDemand",
            Routing::RoundRobin => "RoundRobin",
            Routing::Hash(_) => "Hash",
            Routing::Custom(_) => "Directed",
        };
        let order = match farm.order {
            _ if self.stream.is_order_needed_after(at) => "Total",
            Order::Total => "Total",
            Order::ByKey(_) => "ByKey",
            // An item is kept behind its copies as if its number were a key.
            Order::Any if farm.may_multicast() => "ByKey",
            Order::Any => "Any",
        };
        let (routing, order, workers) = (
            local(routing, span),
            local(order, span),
            farm.workers.as_ref().map_or(quote!(0), ToTokens::to_token_stream),
        );
        let awaits = stage.awaits.then(|| quote_spanned!(span=> .awaiting()));
        let has_fixed_shards = farm.cluster.is_some() && matches!(farm.routing, Routing::Pushed);
        quote_spanned!(span=> __rt::Stage::farm(#name, #workers, __rt::Routing::#routing, __rt::Order::#order, #has_fixed_shards) #awaits)
    }

    pub fn farms(&self) -> Farms {
        let mut farms = Farms::default();
        for (at, stage) in self.stream.stages.iter().enumerate() {
            let Some(farm) = &stage.attr.farm else {
                farms.kept.push(quote!(()));
                continue;
            };
            let (span, workers) = (hidden(stage.attr.span), nth_local("workers", at));
            let mut kept = Vec::new();
            let is_split_by_worker = farm.cluster.is_some() && !matches!(farm.routing, Routing::Pushed);
            for (nth, place) in farm.state.iter().enumerate().filter(|_| !is_split_by_worker) {
                let (name, span) = (local(&format!("__state{at}_{nth}"), span), hidden(place.span()));
                let (whole, keyed) = (lend(place), keyed(place));
                let state = match farm.routing {
                    Routing::Pushed => quote_spanned!(span=> __rt::OnTheFly::new(#whole)),
                    _ => quote_spanned!(span=> __rt::Shards::new(#keyed)),
                };
                farms.declarations.extend(quote_spanned!(span=> let #name = #state;));
                farms.parts.push(quote_spanned!(span=> #name.part(#at)));
                kept.push(quote_spanned!(span=> &#name));
            }
            if let Some(cluster) = &farm.cluster {
                let windows = kept.first().cloned();
                let states =
                    farm.state.iter().filter(|_| is_split_by_worker).map(|place| cluster::checked(keyed(place), place));
                farms.declarations.extend(self.declare_cluster_farm(at, farm, cluster, windows, &list(span, states)));
                kept.push(nth_local("keyed", at).into_token_stream());
                farms.parts.push(quote_spanned!(span=> #workers.part()));
                farms.offers.push(quote_spanned!(span=> #workers.offer()));
            } else if has_locals(farm) {
                let locals = self.locals(at, farm);
                farms.declarations.extend(quote_spanned!(span=> let #workers = __rt::PerWorker::new(#locals);));
                farms.parts.push(quote_spanned!(span=> #workers.part(#at)));
            }
            let workers =
                if farm.cluster.is_some() || has_locals(farm) { quote_spanned!(span=> &#workers) } else { quote!(()) };
            farms.kept.push(quote!((#workers, #(#kept,)*)));
        }
        farms
    }

    /// The list of a local farm's private values and reductions.
    pub fn locals(&self, at: usize, farm: &Farm) -> TokenStream {
        let values = (0..farm.private.len()).map(|nth| values_of(at, nth).into_token_stream());
        let statements = &self.stream.stages[at].statements;
        let reductions = farm.reductions.iter().map(|it| reduce(it, updates::written_form(statements, it)));
        list(hidden(self.stream.stages[at].attr.span), values.chain(reductions))
    }

    /// The pattern for one worker's part of that list.
    pub fn names_of_locals(&self, farm: &Farm) -> TokenStream {
        let names = Vec::from_iter(farm.locals()[farm.state.len()..].iter().map(stand_in::reference));
        list(hidden(self.stream.attr.span), names.iter().map(ToTokens::to_token_stream))
    }
}

pub fn has_locals(farm: &Farm) -> bool {
    farm.private.len() + farm.reductions.len() > 0
}

fn lend(place: &Place) -> TokenStream {
    quote_spanned!(hidden(place.span())=> (#place).__lend())
}

fn keyed(place: &Place) -> TokenStream {
    let (whole, name) = (lend(place), place.to_string());
    quote_spanned!(hidden(place.span())=> __rt::Keyed(#whole).must_be_keyed_state_to_be_split_among_workers(#name))
}

/// `form` combines `(*__total)` and `__part`, if not in the operator's usual way.
pub fn reduce(reduction @ Reduction { place, .. }: &Reduction, form: Option<syn::Expr>) -> TokenStream {
    let (span, total, identity, update) =
        (hidden(place.span()), stand_in::reference(place), identity(reduction), update(reduction));
    let update = form.map_or(update, |form| quote_spanned!(span=> *__total = #form));
    let is_exact = is_exact(reduction, &quote_spanned!(span=> __type));
    quote_spanned! {span=>
        __rt::Reduce::new(&mut #place, |#[allow(unused_variables)] #total| #identity, |__total, __part| #update)
            .exact_if(|__type| #is_exact)
    }
}

/// Whether every order and grouping gives the same result. `witness` is of the variable's type.
pub fn is_exact(reduction: &Reduction, witness: &TokenStream) -> TokenStream {
    match reduction.operator {
        Operator::Function { .. } => quote!(false),
        Operator::Extreme(_) | Operator::Binary(BinOp::Add(_) | BinOp::Mul(_)) => {
            quote_spanned!(hidden(reduction.place.span())=> (&&#witness).__is_integer())
        }
        Operator::Binary(_) => quote!(true),
    }
}

/// Where combining a value with itself changes nothing, the variable's own value will do.
fn identity(Reduction { place, operator }: &Reduction) -> TokenStream {
    let (span, total) = (hidden(place.span()), stand_in::reference(place));
    match operator {
        Operator::Function { identity: Some(identity), .. } => {
            let mut identity = identity.clone();
            names::walk_expr(&mut identity, &mut Rewrite::to_references([place.clone()]));
            quote!(#identity)
        }
        Operator::Function { .. } | Operator::Binary(BinOp::Add(_) | BinOp::BitXor(_)) => {
            quote_spanned!(span=> ::core::default::Default::default())
        }
        Operator::Binary(BinOp::Mul(_)) => quote_spanned!(span=> __rt::one()),
        Operator::Binary(_) | Operator::Extreme(_) => quote_spanned!(span=> ::core::clone::Clone::clone(#total)),
    }
}

/// Combines `__part` with `*__total`.
pub fn update(Reduction { place, operator }: &Reduction) -> TokenStream {
    let span = hidden(place.span());
    match operator {
        Operator::Function { path, .. } => quote_spanned!(span=> #path(__total, __part)),
        Operator::Extreme(which) => {
            let better = Ident::new(if which == "min" { "Less" } else { "Greater" }, span);
            quote_spanned!(span=> __rt::keep_extreme(__total, __part, ::core::cmp::Ordering::#better))
        }
        Operator::Binary(BinOp::Add(_)) => quote_spanned!(span=> *__total += __part),
        Operator::Binary(BinOp::Mul(_)) => quote_spanned!(span=> *__total *= __part),
        Operator::Binary(BinOp::BitXor(_)) => quote_spanned!(span=> *__total ^= __part),
        Operator::Binary(BinOp::BitAnd(_) | BinOp::And(_)) => quote_spanned!(span=> *__total &= __part),
        Operator::Binary(_) => quote_spanned!(span=> *__total |= __part),
    }
}
