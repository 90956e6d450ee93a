//! What is evaluated before a loop: its stages' declarations, and what its farms keep.

use super::{Around, Expansion, cluster, list, nth_local};
use crate::analyze::{Answer, console::Console, updates};
use crate::parse::{Farm, Operator, Order, Reduction, Routing, Stage};
use crate::stand_in::{self, Rewrite};
use crate::syntax::{Place, hidden, is_among, is_capitalized, local, names};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr};

const OF_THREAD_LOCALS: &str = "get replace set take try_with update with with_borrow with_borrow_mut";

fn values_of(stage: usize, nth: usize) -> Ident {
    local(&format!("__values{stage}_{nth}"), Span::call_site())
}

impl Expansion<'_> {
    /// These are plain statements of the function, so a `?` in a private value is a real one.
    pub fn setup(&self, nth: usize) -> TokenStream {
        let (span, name) = (self.span, &self.stream.name);
        let stages = self.stream.stages.iter().enumerate().map(|(at, stage)| self.declare(at, stage));
        let options =
            self.stream.attr.options.as_ref().map(|it| code!(span=> let __options = __rt::Options::clone(&(#it));));
        let given = if options.is_some() { code!(span=> __rt::Some(&__options)) } else { code!(span=> __rt::None) };
        let kind = match self.console {
            _ if self.stream.attr.is_map => code!(span=> .of_map()),
            Some(Console { orders_text, found }) => {
                let (stdout, stderr) = (found.stdout, found.stderr);
                code!(span=> .with_console::<#stdout, #stderr, #orders_text, { ::core::cfg!(test) }>())
            }
            None if self.has_updates() => code!(span=> .with_ordered_effects()),
            None => quote!(),
        };
        let place = match self.stream.attr.on_caller {
            _ if self.stream.awaits => code!(span=> .in_task()),
            Some(_) if self.stream.attr.chain.is_some() => quote!(),
            Some(_) => code!(span=> .on_caller()),
            None if self.stream.attr.on_any.is_some() => code!(span=> .on_any()),
            None => quote!(),
        };
        let local_farms = self.stream.farms().filter(|(_, farm)| farm.cluster.is_none());
        let private = local_farms
            .flat_map(|(at, farm)| farm.private.iter().enumerate().map(move |(nth, private)| (at, nth, private)));
        let values = private.map(|(at, nth, private)| {
            let (name, values) = (&private.name, values_of(at, nth));
            let Some(value) = &private.value else {
                return code!(name=> let #values = __rt::clones(&#name););
            };
            code! {name=>
                let (mut #values, __each) = __rt::per_worker(&#name, &__setup, #at);
                for _ in __each { #values.push(#value); }
                let #values = __rt::ready_made(#values);
            }
        });
        let modes = self.declare_write_modes();
        // A span of the macro's own would give the line of `#[pipeline]`, which the function's loops share.
        let here = quote_spanned!(self.stream.attr.at.span=> here());
        code! {span=>
            #options
            #modes
            let __stages = [#(#stages),*];
            let __setup = __rt::Setup::new(#name, #nth, &__stages, #given).#here #kind #place;
            #(#values)*
        }
    }

    fn declare(&self, at: usize, stage: &Stage) -> TokenStream {
        let (span, name, inner_loops) = (hidden(stage.attr.at.span), &stage.name, stage.fans.len() as u8);
        let inner_loops = (inner_loops > 0).then(|| code!(span=> .with_inner_loops(#inner_loops)));
        let Some(farm) = &stage.attr.farm else {
            return match () {
                _ if at == 0 => code!(span=> __rt::Stage::SOURCE #inner_loops),
                _ if stage.attr.is_hidden => code!(span=> __rt::Stage::hidden(#name)),
                // The source of a chain has none of the user's statements, so any thread may begin its items.
                _ if self.stream.is_at_home(at) && self.stream.attr.chain.is_some() && stage.attr.caller.is_none() => {
                    code!(span=> __rt::Stage::plain(#name, true))
                }
                _ if self.stream.is_at_home(at) => code!(span=> __rt::Stage::caller(#name) #inner_loops),
                _ if stage.attr.is_plain => {
                    let is_local = self.names_a_thread_local(stage);
                    code!(span=> __rt::Stage::plain(#name, #is_local) #inner_loops)
                }
                _ => code!(span=> __rt::Stage::kernel(#name) #inner_loops),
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
            Order::Any => "Any",
        };
        let (routing, order) = (local(routing, span), local(order, span));
        let workers = farm.workers.as_ref().map_or(quote!(0), ToTokens::to_token_stream);
        let awaits = stage.awaits.then(|| code!(span=> .awaiting()));
        let order = match self.has_writes_from(at) {
            Answer::Known(false) => code!(span=> __rt::Order::#order),
            has_writes => {
                code!(span=> [__rt::Order::#order, __rt::Order::Total][usize::from(__rt::is_yes(#has_writes))])
            }
        };
        // An item that blocks for its turn keeps its worker, so each shard needs a worker of its own.
        let blocks = self.writes.iter().filter(|it| it.writes.farm == stage.id && it.blocks);
        let has_fixed_shards =
            Answer::any(blocks.map(|it| it.writes.changes_any())) | (farm.cluster.is_some() && farm.is_pushed());
        code!(span=> __rt::Stage::farm(#name, #workers, __rt::Routing::#routing, #order, __rt::is_yes(#has_fixed_shards)) #awaits)
    }

    /// The type of each static that it calls a method of `LocalKey`'s on says so. One that the loop declares can't be asked.
    fn names_a_thread_local(&self, stage: &Stage) -> TokenStream {
        let mut answers = Vec::new();
        names::each(&mut stage.statements.clone(), |expr, _| {
            if let Expr::MethodCall(call) = expr
                && let Expr::Path(path) = &*call.receiver
                && path.path.segments.last().is_some_and(|last| is_capitalized(&last.ident))
                && is_among(&call.method.to_string(), OF_THREAD_LOCALS)
            {
                let is_declared_here = self.stream.may_declare(&path.path.segments[0].ident);
                answers.push(match is_declared_here {
                    true => quote!(true),
                    false => code!(self.span=> {
                        #[allow(unused_unsafe, static_mut_refs, clippy::all, clippy::pedantic)]
                        let __witness = __rt::Witness::made_by(|| unsafe { __rt::Witness::of(&#path) });
                        (&&__witness).__is_thread_local()
                    }),
                });
            }
            false
        });
        quote!(false #(|| #answers)*)
    }

    /// Returns what they keep, as a tuple for the environment.
    pub fn declare_farms(&self, around: &mut Around) -> TokenStream {
        let mut all = Vec::new();
        for (at, stage) in self.stream.stages.iter().enumerate() {
            let Some(farm) = &stage.attr.farm else {
                all.push(quote!(()));
                continue;
            };
            let (span, workers) = (hidden(stage.attr.at.span), nth_local("workers", at));
            let mut kept = Vec::new();
            let is_split_by_worker = farm.cluster.is_some() && !farm.is_pushed();
            for (nth, place) in farm.state.iter().enumerate().filter(|_| !is_split_by_worker) {
                let (name, span) = (local(&format!("__state{at}_{nth}"), span), hidden(place.span()));
                let (whole, keyed) = (lend(place), keyed(place));
                let state = match farm.routing {
                    Routing::Pushed => code!(span=> __rt::OnTheFly::new(#whole)),
                    _ => code!(span=> __rt::Shards::new(#keyed)),
                };
                around.declarations.extend(code!(span=> let #name = #state;));
                around.parts.push(code!(span=> #name.part(#at)));
                kept.push(code!(span=> &#name));
            }
            if farm.cluster.is_some() {
                let windows = kept.first().cloned();
                let states =
                    farm.state.iter().filter(|_| is_split_by_worker).map(|place| cluster::checked(keyed(place), place));
                around.declarations.extend(self.declare_cluster(at, farm, windows, list(span, states)));
                kept.push(nth_local("keyed", at).into_token_stream());
                around.parts.push(code!(span=> #workers.part()));
                around.offers.push(code!(span=> #workers.offer()));
            } else if let Some(gpu) = &farm.gpu {
                around.declarations.extend(self.declare_device(at, gpu, &workers));
                around.parts.push(code!(span=> #workers.part()));
            } else if has_locals(farm) {
                let locals = self.locals(at, farm);
                around.declarations.extend(code!(span=> let #workers = __rt::PerWorker::new(#locals);));
                around.parts.push(code!(span=> #workers.part(#at)));
            }
            let is_declared = farm.cluster.is_some() || farm.gpu.is_some() || has_locals(farm);
            let workers = if is_declared { code!(span=> &#workers) } else { quote!(()) };
            all.push(quote!((#workers, #(#kept,)*)));
        }
        quote!((#(#all,)*))
    }

    /// The list of a local farm's private values and reductions.
    pub fn locals(&self, at: usize, farm: &Farm) -> TokenStream {
        let values = (0..farm.private.len()).map(|nth| values_of(at, nth).into_token_stream());
        let statements = &self.stream.stages[at].statements;
        let reductions = farm.reductions.iter().map(|it| reduce(it, updates::written_form(statements, it)));
        list(hidden(self.stream.stages[at].attr.at.span), values.chain(reductions))
    }

    /// The pattern for one worker's part of that list.
    pub fn names_of_locals(&self, farm: &Farm) -> TokenStream {
        let names = Vec::from_iter(farm.locals()[farm.state.len()..].iter().map(stand_in::reference));
        list(self.span, names.iter().map(ToTokens::to_token_stream))
    }
}

pub fn has_locals(farm: &Farm) -> bool {
    farm.private.len() + farm.reductions.len() > 0
}

fn lend(place: &Place) -> TokenStream {
    code!(place=> (#place).__lend())
}

fn keyed(place: &Place) -> TokenStream {
    let (whole, name) = (lend(place), place.to_string());
    code!(place=> __rt::Keyed(#whole).must_be_keyed_state_to_be_split_among_workers(#name))
}

/// `form` combines `(*__total)` and `__part`, if not in the operator's usual way.
pub fn reduce(reduction @ Reduction { place, .. }: &Reduction, form: Option<syn::Expr>) -> TokenStream {
    let (span, total, identity, update) =
        (hidden(place.span()), stand_in::reference(place), identity(reduction), update(reduction));
    let update = form.map_or(update, |form| code!(span=> *__total = #form));
    let is_exact = is_exact(reduction, &code!(span=> __type));
    code! {span=>
        __rt::Reduce::new(&mut #place, |#[allow(unused_variables)] #total| #identity, |__total, __part| #update)
            .exact_if(|__type| #is_exact)
    }
}

/// Whether every order and grouping gives the same result. `witness` is of the variable's type.
pub fn is_exact(reduction: &Reduction, witness: &TokenStream) -> TokenStream {
    match reduction.operator {
        Operator::Function { .. } => quote!(false),
        Operator::Extreme(_) | Operator::Binary(BinOp::Add(_) | BinOp::Mul(_)) => {
            code!(reduction.place=> (&&#witness).__is_integer())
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
            names::walk(&mut identity, &mut Rewrite::to_references([place.clone()]));
            quote!(#identity)
        }
        Operator::Function { .. } | Operator::Binary(BinOp::Add(_) | BinOp::BitXor(_)) => {
            code!(span=> ::core::default::Default::default())
        }
        Operator::Binary(BinOp::Mul(_)) => code!(span=> __rt::one()),
        Operator::Binary(_) | Operator::Extreme(_) => code!(span=> ::core::clone::Clone::clone(#total)),
    }
}

/// Combines `__part` with `*__total`.
pub fn update(Reduction { place, operator }: &Reduction) -> TokenStream {
    let span = hidden(place.span());
    match operator {
        Operator::Function { path, .. } => code!(span=> #path(__total, __part)),
        Operator::Extreme(which) => {
            let better = Ident::new(if which == "min" { "Less" } else { "Greater" }, span);
            code!(span=> __rt::keep_extreme(__total, __part, ::core::cmp::Ordering::#better))
        }
        Operator::Binary(BinOp::Add(_)) => code!(span=> *__total += __part),
        Operator::Binary(BinOp::Mul(_)) => code!(span=> *__total *= __part),
        Operator::Binary(BinOp::BitXor(_)) => code!(span=> *__total ^= __part),
        Operator::Binary(BinOp::BitAnd(_) | BinOp::And(_)) => code!(span=> *__total &= __part),
        Operator::Binary(_) => code!(span=> *__total |= __part),
    }
}
