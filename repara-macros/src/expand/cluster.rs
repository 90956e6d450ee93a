//! What is added for `target(cluster)`. The statement's closure must capture nothing, so all that it uses from outside
//! is passed among the workers' locals. A second closure joins its result with the variables that stayed at home.

use super::farm::{list, workers_of};
use super::item::{self, Numbered};
use super::{Expansion, hidden, nth_local, rewrite};
use crate::attr::Farm;
use crate::cluster::Cluster;
use crate::place::Place;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Stmt, parse_quote_spanned};

fn must_cross(place: Span) -> TokenStream {
    quote_spanned!(hidden(place)=> .must_be_serialize_and_deserialize_owned_to_cross_the_network())
}

/// Goes after the state or the reduction of `place`.
pub fn check(farm: &Farm, place: &Place) -> Option<TokenStream> {
    farm.cluster.as_ref().map(|_| must_cross(place.span()))
}

pub fn same_on_every_host(read: &impl ToTokens) -> Stmt {
    parse_quote_spanned!(hidden(read.span())=> __rt::cluster::same_on_every_host((&&__rt::Witness::of(&#read)).__constancy());)
}

pub fn sent((_, variable): Numbered, value: &TokenStream) -> TokenStream {
    let check = must_cross(variable.name.span());
    quote_spanned!(hidden(variable.name.span())=> __rt::cluster::Sent(#value) #check)
}

impl Expansion<'_> {
    /// `value`, with a check if the variable is sent to `stage`.
    pub fn checked_for(&self, stage: usize, numbered @ (_, variable): Numbered, value: TokenStream) -> TokenStream {
        let is_sent = variable.used_in.contains(&stage) || item::is_pushed(variable);
        if is_sent && self.stream.cluster(stage).is_some() { sent(numbered, &value) } else { value }
    }

    /// The variables that come back, if the stage is a cluster farm.
    pub fn made_on_cluster(&self, at: usize) -> Option<Vec<Numbered<'_>>> {
        let made =
            self.flow.entering(at + 1).filter(|(_, variable)| variable.born == at || variable.used_in.contains(&at));
        self.stream.cluster(at).map(|_| made.collect())
    }

    pub fn set_up_cluster(&self, at: usize, cluster: &Cluster, count: &TokenStream) -> TokenStream {
        let stage = &self.stream.stages[at];
        let (name, workers, hosts) = (&stage.name, workers_of(at), nth_local("hosts", at));
        let checks = cluster.shared.iter().map(same_on_every_host);
        quote_spanned! {hidden(stage.attr.span)=>
            #(#checks)*
            let (#workers, #hosts) = __rt::cluster::hosts(&__setup, #name, #count);
        }
    }

    /// As `privates`.
    pub fn cluster_locals(
        &self,
        at: usize,
        farm: &Farm,
        cluster: &Cluster,
        reductions: Vec<TokenStream>,
    ) -> (TokenStream, TokenStream) {
        let span = hidden(self.stream.stages[at].attr.span);
        let (mut names, mut locals): (Vec<Ident>, _) =
            (farm.reductions.iter().map(|reduction| rewrite::reference(&reduction.place)).collect(), reductions);
        for (nth, private) in farm.private.iter().enumerate() {
            let name = &private.name;
            names.push(nth_local("slot", nth));
            locals.push(quote_spanned!(span=> __rt::cluster::made_by_each_worker(&#name)));
        }
        for (witness, way) in self.exits.passages(at) {
            names.push(witness);
            locals.push(quote_spanned!(span=> #way.there()));
        }
        let mut views = TokenStream::new();
        for (nth, place) in cluster.shared.iter().enumerate() {
            let (shared, text, check) = (nth_local("shared", nth), place.to_string(), must_cross(place.span()));
            let (value, reference) = (nth_local("value", nth), rewrite::reference(place));
            locals.push(quote_spanned!(hidden(place.span())=> (&&__rt::cluster::Outer(&#place)).__share(#text) #check));
            views.extend(quote_spanned! {span=>
                let #value = #shared.get();
                #[allow(unused_variables)]
                let #reference = #shared.view(&#value);
            });
            names.push(shared);
        }
        let pattern = list(span, names.iter().map(ToTokens::to_token_stream));
        let prologue = quote_spanned! {span=>
            let __item = __item.0;
            #[allow(unused_variables)]
            let #pattern = __private;
            #views
        };
        (list(span, locals.into_iter()), prologue)
    }

    /// Checks the statics, makes a worker's private values at its first item, and names them.
    pub fn before_statement_on_cluster(&self, at: usize) -> TokenStream {
        let stage = &self.stream.stages[at];
        let Some(Farm { private, cluster: Some(cluster), .. }) = &stage.attr.farm else { return quote!() };
        let (span, slots) =
            (hidden(stage.attr.span), Vec::from_iter((0..private.len()).map(|nth| nth_local("slot", nth))));
        let names = private.iter().map(|private| &private.name);
        let values = private.iter().map(|private| {
            let mut value = private.value_or_clone();
            rewrite::to_references(&mut value, cluster.shared.iter().cloned());
            value
        });
        let checks = &cluster.checks;
        quote_spanned! {span=>
            #(#checks)*
            #(if #slots.is_none() { *#slots = __rt::Some(#values); })*
            #(#[allow(unused_variables)] let __rt::Some(#names) = #slots.as_mut() else { __rt::impossible() };)*
        }
    }

    /// The call that finishes the farm.
    pub fn on_cluster(&self, at: usize, windows: Option<TokenStream>, work: &TokenStream) -> TokenStream {
        let (span, hosts) = (hidden(self.stream.stages[at].attr.span), nth_local("hosts", at));
        let ways = self.exits.passages(at).into_iter().rev().map(|(_, way)| way);
        let way = ways.reduce(|outer, way| quote_spanned!(span=> #way.or(#outer)));
        let part = |(index, variable): Numbered| match variable.dies > at {
            true => nth_local("part", index).into_token_stream(),
            false => quote!(_),
        };
        let made = item::tuple(span, &self.made_on_cluster(at).unwrap_or_default(), part);
        let at_home = item::tuple(span, &self.item(at).at_home.unwrap_or_default(), part);
        let next = self.item(at + 1).whole(span, |numbered| self.checked_for(at + 1, numbered, part(numbered)));
        let arguments = quote_spanned!(span=> #hosts, #way, #work, |#made, #at_home| #next, |__statement| __statement);
        match windows {
            Some(windows) => quote_spanned!(span=> .on_the_fly_on_cluster(#windows, #arguments)),
            None => quote_spanned!(span=> .work_on_cluster(#arguments)),
        }
    }
}
