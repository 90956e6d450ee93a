//! A farm's part of the chain, and what must be evaluated for it before the loop.

use super::item::{self, Numbered};
use super::{Expansion, cluster, hidden, local, nth_local, rewrite};
use crate::attr::{Farm, Operator, Order, Reduction, Routing};
use crate::flow::Origin;
use crate::on_the_fly::WINDOW;
use crate::place::Place;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr};

/// `(a, (b, ()))`, as an expression or a pattern.
pub fn list(span: Span, parts: impl DoubleEndedIterator<Item = TokenStream>) -> TokenStream {
    parts.rfold(quote_spanned!(span=> ()), |rest, part| quote_spanned!(span=> (#part, #rest)))
}

pub fn workers_of(stage: usize) -> Ident {
    nth_local("workers", stage)
}

/// The values of a private variable, or the identities of a reduction.
fn values_of(stage: usize, nth: usize) -> Ident {
    local(&format!("__values{stage}_{nth}"), Span::call_site())
}

impl Expansion<'_> {
    /// These are plain statements of the function, so a `?` in a private value is a real one.
    pub fn set_up_farm(&self, at: usize, farm: &Farm) -> TokenStream {
        let stage = &self.stream.stages[at];
        let (span, name, workers) = (hidden(stage.attr.span), &stage.name, workers_of(at));
        let count = farm.workers.as_ref().map_or(quote!(0), |count| quote!(#count));
        let private = farm
            .private
            .iter()
            .map(|private| (private.name.to_token_stream(), private.value_or_clone().into_token_stream()));
        let identities =
            farm.reductions.iter().map(|reduction @ Reduction { place, .. }| (quote!(#place), identity(reduction)));
        let made_there = if farm.cluster.is_some() { farm.private.len() } else { 0 };
        let values = private.chain(identities).enumerate().skip(made_there).map(|(nth, (sequential, value))| {
            let values = values_of(at, nth);
            quote_spanned! {span=>
                let (mut #values, __each) = __rt::per_worker(&#sequential, #workers);
                for _ in __each { #values.0.push(#value); }
            }
        });
        let mut set_up = match &farm.cluster {
            Some(cluster) => self.set_up_cluster(at, cluster, &count),
            None => quote_spanned!(span=> let #workers = __setup.workers(#name, #count);),
        };
        set_up.extend(values);
        if let Routing::Multicast { types, .. } = &farm.routing {
            let windows = lend(&farm.state[0]);
            set_up.extend(quote_spanned!(span=> let #types = __rt::pushed_types(#windows);));
        }
        set_up
    }

    pub fn farm(&self, at: usize, farm: &Farm) -> TokenStream {
        let stage = &self.stream.stages[at];
        let (span, name, workers) = (hidden(stage.attr.span), &stage.name, workers_of(at));
        let order = match &farm.order {
            Order::Total => quote!(),
            Order::Any if self.stream.is_order_needed_after(at) => quote!(),
            Order::Any => quote_spanned!(span=> .unordered()),
            Order::ByKey(key) => {
                let key = self.reading_item(at, key, quote!(), untyped_key);
                let total = self.stream.is_order_needed_after(at).then(|| quote_spanned!(span=> .ordered()));
                quote_spanned!(span=> .ordered_by(#key) #total)
            }
        };
        let (privates, mut prologue) = self.privates(at, farm);
        let state: Vec<Ident> = farm.state.iter().map(rewrite::reference).collect();
        let state_pattern = list(span, state.iter().map(|name| quote!(#name)));
        let is_on_the_fly = matches!(farm.routing, Routing::Multicast { .. });
        let work = if is_on_the_fly {
            let window = local(WINDOW, span);
            self.closure(at, quote_spanned!(span=> __item, mut #window, __private), prologue)
        } else {
            prologue.extend(quote_spanned! {span=>
                let #state_pattern = __state;
                #(#[allow(unused_mut, unused_variables)] let mut #state = #state;)*
            });
            self.closure(at, quote_spanned!(span=> __item, __state, __private), prologue)
        };
        let work = match is_on_the_fly.then(|| lend(&farm.state[0])) {
            windows if farm.cluster.is_some() => self.on_cluster(at, windows, &work),
            Some(windows) => quote_spanned!(span=> .on_the_fly(#windows, #work)),
            None => quote_spanned!(span=> .work_with(#work)),
        };
        let routing = self.routing(at, farm);
        quote_spanned!(span=> .sized_farm(#name, #workers) #order #routing .privates(#privates) #work)
    }

    /// The call that runs a `#[map]`.
    pub fn map(&self, at: usize, farm: &Farm) -> TokenStream {
        let (span, workers, (privates, prologue)) =
            (hidden(self.stream.attr.span), workers_of(at), self.privates(at, farm));
        let work = self.closure(at, quote_spanned!(span=> __item, __private), prologue);
        quote_spanned!(span=> __rt::map(__setup, #workers, (&&__rt::Witness::of(&__items)).__cutter()(__items), #privates, #work))
    }

    /// What each worker keeps beside its state, and the statement that unpacks it.
    fn privates(&self, at: usize, farm: &Farm) -> (TokenStream, TokenStream) {
        let span = hidden(self.stream.stages[at].attr.span);
        let values = (0..farm.private.len()).map(|nth| values_of(at, nth).into_token_stream());
        let reductions = farm.reductions.iter().enumerate().map(|(nth, reduction)| {
            let (place, values, combine) =
                (&reduction.place, values_of(at, farm.private.len() + nth), combine(reduction));
            let check = cluster::check(farm, place);
            quote_spanned!(hidden(place.span())=> __rt::Reduce::new(&mut #place, #values, #combine) #check)
        });
        if let Some(cluster) = &farm.cluster {
            return self.cluster_locals(at, farm, cluster, reductions.collect());
        }
        let returns: Vec<Ident> = self.held_buffers(at).iter().map(|&(nth, _)| item::returns(nth, at)).collect();
        let privates = list(span, values.chain(reductions).chain(returns.iter().map(|returns| quote!(#returns))));
        let names: Vec<Ident> =
            farm.locals()[farm.state.len()..].iter().map(rewrite::reference).chain(returns).collect();
        let pattern = list(span, names.iter().map(|name| quote!(#name)));
        (privates, quote_spanned!(span=> #[allow(unused_variables)] let #pattern = __private;))
    }

    fn routing(&self, at: usize, farm: &Farm) -> TokenStream {
        let span = hidden(self.stream.stages[at].attr.span);
        match &farm.routing {
            Routing::OnDemand | Routing::OnTheFly(_) | Routing::Multicast { .. } => quote!(),
            Routing::RoundRobin => quote_spanned!(span=> .round_robin()),
            Routing::Hash(key) if farm.state.is_empty() => {
                let key = self.reading_item(at, key, quote!(), untyped_key);
                quote_spanned!(span=> .hash(#key))
            }
            Routing::Hash(key) => {
                let span = hidden(key.span());
                let key = self.reading_item(
                    at,
                    key,
                    quote!(),
                    |key, span| quote_spanned!(span=> __rt::Key::of((#key).__as_key())),
                );
                let states = farm.state.iter().map(|place| {
                    let (name, whole, check) = (place.to_string(), lend(place), cluster::check(farm, place));
                    quote_spanned!(hidden(place.span())=> __rt::Keyed(#whole).must_be_keyed_state_to_be_split_among_workers(#name) #check)
                });
                let states = list(span, states);
                quote_spanned!(span=> .hash(#key).states(#states))
            }
            Routing::Custom(route) => {
                let call =
                    Ident::new(if farm.reductions.is_empty() { "route" } else { "route_to_one" }, hidden(route.span()));
                let closure = self.reading_item(
                    at,
                    route,
                    quote_spanned!(span=> __workers),
                    |route, span| quote_spanned!(span=> __rt::#call(__workers, #route)),
                );
                quote_spanned!(hidden(route.span())=> .route(#closure))
            }
        }
    }

    /// A closure that evaluates `expr` with the item borrowed.
    fn reading_item(
        &self,
        at: usize,
        expr: &Expr,
        more: TokenStream,
        wrap: impl Fn(&Expr, Span) -> TokenStream,
    ) -> TokenStream {
        let span = hidden(expr.span());
        let is_read = |(_, variable): &Numbered| variable.is_key_of.contains(&at);
        let pattern = self.item(at).whole(span, |numbered| {
            if is_read(&numbered) { item::name(numbered).into_token_stream() } else { quote!(_) }
        });
        let mut expr = expr.clone();
        rewrite::to_references(
            &mut expr,
            self.flow.entering(at).filter(is_read).map(|(_, variable)| variable.name.clone()),
        );
        let buffers = self.flow.entering(at).filter(is_read).filter(|(_, variable)| variable.origin == Origin::Buffer);
        let (boxes, buffers): (Vec<_>, Vec<_>) = buffers.map(|buffer| (item::name(buffer), &buffer.1.name)).unzip();
        let body = wrap(&expr, span);
        quote_spanned! {span=> |__item, #more| {
            #[allow(irrefutable_let_patterns, unused_variables)]
            let #pattern = __item else { __rt::impossible() };
            #(let #buffers = #boxes.peek();)*
            #body
        }}
    }
}

fn untyped_key(key: &Expr, span: Span) -> TokenStream {
    quote_spanned!(span=> __rt::Key::of(&(#key)).untyped())
}

fn lend(place: &Place) -> TokenStream {
    quote_spanned!(hidden(place.span())=> (#place).__lend())
}

/// Where combining a value with itself changes nothing, the variable's own value will do.
fn identity(Reduction { place, operator }: &Reduction) -> TokenStream {
    let span = hidden(place.span());
    match operator {
        Operator::Function { identity: Some(identity), .. } => quote!(#identity),
        Operator::Function { .. } | Operator::Binary(BinOp::Add(_) | BinOp::BitXor(_)) => {
            quote_spanned!(span=> ::core::default::Default::default())
        }
        Operator::Binary(BinOp::Mul(_)) => quote_spanned!(span=> __rt::one()),
        Operator::Binary(_) | Operator::Extreme(_) => quote_spanned!(span=> ::core::clone::Clone::clone(&#place)),
    }
}

fn combine(Reduction { place, operator }: &Reduction) -> TokenStream {
    let span = hidden(place.span());
    let update = match operator {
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
    };
    quote_spanned!(span=> |__total, __part| #update)
}
