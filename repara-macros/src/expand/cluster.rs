//! A farm with `target(cluster)`. Its statement is a closure that captures nothing: it is given the item's variables that
//! it uses, and all that it reads from outside is among the workers' locals.

use super::{Expansion, list, nth_local, set_up};
use crate::analyze::{Origin, Variable};
use crate::environment;
use crate::parse::{Cluster, Farm};
use crate::rewrite::on_the_fly::{self, WINDOW};
use crate::rewrite::statics::same_on_every_host;
use crate::stand_in::{self, Rewrite};
use crate::syntax::{hidden, local, names};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

/// `value`, which stands for `place`, with the check that it can cross the network.
pub fn checked(value: TokenStream, place: &impl ToTokens) -> TokenStream {
    code!(place=> #value.must_be_serialize_and_deserialize_owned_to_cross_the_network())
}

/// A tuple of the variables, which are moved into it. A buffer is cloned, since its item must give it back.
fn sent(variables: &[&Variable], span: Span) -> TokenStream {
    let each = variables.iter().map(|Variable { name, origin, .. }| {
        let value =
            if *origin == Origin::Buffer { code!(span=> ::core::clone::Clone::clone(&#name)) } else { quote!(#name) };
        checked(code!(name=> __rt::cluster::Sent(#value)), name)
    });
    // Only the other side may need the `mut`.
    let mutable = variables.iter().filter(|it| it.is_mut && it.origin != Origin::Buffer).map(|variable| &variable.name);
    let tuple = (!variables.is_empty()).then(|| code!(span=> (#(#each,)*)));
    code!(span=> { #(let _ = &mut #mutable;)* #tuple })
}

impl Expansion<'_> {
    /// The pattern for such a tuple. A buffer's clone can be changed only where that has been checked.
    fn received(&self, variables: &[&Variable], span: Span) -> TokenStream {
        let each = variables.iter().map(|Variable { name, is_mut, origin, .. }| {
            let is_frozen = *origin == Origin::Buffer
                && self.buffers.iter().any(|it| it.name == *name && it.later_change.is_none());
            if *is_mut && !is_frozen { code!(span=> mut #name) } else { quote!(#name) }
        });
        code!(span=> (#(#each,)*))
    }

    /// `windows` is the farm's `OnTheFly`, and `states` the list of its other state.
    pub fn declare_cluster(
        &self,
        at: usize,
        farm: &Farm,
        windows: Option<TokenStream>,
        states: TokenStream,
    ) -> TokenStream {
        let cluster = self.stream.cluster(at).expect("it has one");
        let span = hidden(self.stream.stages[at].attr.at.span);
        let (workers, keyed, checks) =
            (nth_local("workers", at), nth_local("keyed", at), cluster.shared.iter().map(same_on_every_host));
        let reductions =
            farm.reductions.iter().map(|reduction| checked(set_up::reduce(reduction, None), &reduction.place));
        let private = farm.private.iter().map(|private| &private.name);
        let private = private.map(|name| code!(span=> __rt::cluster::made_by_each_worker(&#name)));
        let ways = Vec::from_iter(self.exits.passages(at).into_iter().map(|(_, way)| way));
        let witnesses = ways.iter().map(|way| code!(span=> #way.there()));
        let shared = cluster.shared.iter().map(|place| {
            let text = place.to_string();
            checked(code!(place=> (&&__rt::cluster::Outer(&#place)).__share(#text)), place)
        });
        let locals = list(span, reductions.chain(private).chain(witnesses).chain(shared));
        let way = ways.iter().rev().cloned().reduce(|outer, way| code!(span=> #way.or(#outer)));
        let replicas = windows.map_or(
            code!(span=> __rt::cluster::Replicas::NONE),
            |windows| code!(span=> unsafe { __rt::cluster::Replicas::of(#windows) }),
        );
        code! {span=>
            #(#checks)*
            let __states = #states;
            let #keyed = __rt::Witness::of(&__states);
            let #workers = __rt::cluster::ClusterFarm::new(&__setup, #at, #replicas, (__states, #locals), #way);
        }
    }

    /// Sends the job, waits for its result, and binds the variables that come back.
    pub fn on_cluster(&self, at: usize, farm: &Farm, cluster: &Cluster) -> TokenStream {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let used = Vec::from_iter(self.flow.used_by(at));
        let made = Vec::from_iter(
            self.flow.entering(at + 1).filter(|variable| variable.born == at || variable.used_in.contains(&at)),
        );
        let (job, results, statement) =
            (sent(&used, span), self.received(&made, span), self.statement(at, farm, cluster, [&used, &made]));
        let (workers, call) = (environment::workers(at, span), self.call(at));
        code! {span=>
            let __job = #job;
            #workers.define(&__job, #statement, |__statement| __statement);
            #[allow(unused_mut, unused_variables)]
            let #results = #call;
        }
    }

    /// The same for a multicast's copy, whose result is dropped.
    pub fn copy_on_cluster(&self, at: usize) -> TokenStream {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let (job, call) = (sent(&Vec::from_iter(self.flow.used_by(at)), span), self.call(at));
        code!(span=> let __job = #job; let _ = #call;)
    }

    /// What the statement makes of `__job`, here or on a host.
    fn call(&self, at: usize) -> TokenStream {
        let stage = &self.stream.stages[at];
        let (span, has_windows) = (stage.attr.at.span, stage.attr.farm.as_ref().is_some_and(Farm::is_pushed));
        let view = if has_windows { on_the_fly::view(at).into_token_stream() } else { code!(span=> __rt::None) };
        let workers = environment::workers(at, span);
        code! {span=>
            match '__called: {
                if let __rt::Some(__flow) = unsafe { #workers.send(__step, __job, &#view) } { break '__called __flow; }
                __step = unsafe { #workers.wait(__step) }.await;
                unsafe { #workers.receive(__step) }
            } {
                __rt::Flow::Next(__made) => __made,
                __rt::Flow::Stop(__exit) => break '__left __rt::End::Left(__exit),
                _ => break '__ended __rt::End::Skipped,
            }
        }
    }

    fn statement(&self, at: usize, farm: &Farm, cluster: &Cluster, [used, made]: [&[&Variable]; 2]) -> TokenStream {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let states = Vec::from_iter(farm.state.iter().filter(|_| !farm.is_pushed()).map(stand_in::reference));
        let slots = Vec::from_iter((0..farm.private.len()).map(|nth| nth_local("slot", nth)));
        let shared = Vec::from_iter((0..cluster.shared.len()).map(|nth| nth_local("shared", nth)));
        let reductions = farm.reductions.iter().map(|reduction| stand_in::reference(&reduction.place));
        let witnesses = self.exits.passages(at).into_iter().map(|(witness, _)| witness);
        let locals =
            Vec::from_iter(reductions.chain(slots.iter().cloned()).chain(witnesses).chain(shared.iter().cloned()));
        let [state_names, locals] =
            [&states, &locals].map(|names| list(span, names.iter().map(ToTokens::to_token_stream)));
        let values = Vec::from_iter((0..shared.len()).map(|nth| nth_local("value", nth)));
        let references = cluster.shared.iter().map(stand_in::reference);

        // A worker makes its private values at its first item.
        let private = farm.private.iter().map(|private| &private.name);
        let private_values = farm.private.iter().map(|private| {
            let mut value = private.value_or_clone();
            names::walk(&mut value, &mut Rewrite::to_references(cluster.shared.iter().cloned()));
            value
        });
        let (job, results, checks, statements) =
            (self.received(used, span), sent(made, span), &cluster.checks, self.statements_of_farm(at, farm));
        let statements = code! {span=>
            #(#checks)*
            #(if #slots.is_none() { *#slots = __rt::Some(#private_values); })*
            #(#[allow(unused_variables)] let __rt::Some(#private) = #slots.as_mut() else { __rt::impossible() };)*
            #(#statements)*
        };
        let (body, window) = (self.exits.around_closure(at, [job, statements, results]), local(WINDOW, span));
        let body = code! {span=>
            #[allow(unused_variables)]
            let (#state_names, #locals) = __locals;
            #(#[allow(unused_mut, unused_variables)] let mut #states = #states;)*
            #(let #values = #shared.get(); #[allow(unused_variables)] let #references = #shared.view(&#values);)*
            #body
        };
        self.closure(at, &code!(span=> __item, #[allow(unused_mut, unused_variables)] mut #window, __locals), &body)
    }
}
