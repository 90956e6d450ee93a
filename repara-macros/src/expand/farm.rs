//! A farm's statement, after its cut.

use super::set_up::has_locals;
use super::{Expansion, lend};
use crate::environment;
use crate::parse::{Farm, Routing};
use crate::rewrite::on_the_fly::{self, WINDOW};
use crate::stand_in;
use crate::syntax::{hidden, local, names};
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::Stmt;
use syn::spanned::Spanned;

impl Expansion<'_> {
    /// The statement with what its worker keeps, and the turns that end at the next cut.
    pub fn farm(&self, at: usize, farm: &Farm) -> (TokenStream, Vec<Ident>) {
        if let Some(cluster) = &farm.cluster {
            return (self.on_cluster(at, farm, cluster), Vec::new());
        }
        let span = hidden(self.stream.stages[at].attr.at.span);
        let (turn, mut code) =
            (lend::turn("what_a_worker_keeps", self.stream.stages[at].attr.at.span), TokenStream::new());
        if has_locals(farm) {
            let (names, workers) = (self.names_of_locals(farm), environment::workers(at, span));
            code.extend(code!(span=> #[allow(unused_variables)] let #names = unsafe { #workers.get(__step, &#turn) };));
        }
        match &farm.routing {
            Routing::Pushed => {
                let (window, view) = (local(WINDOW, span), on_the_fly::view(at));
                code.extend(code!(span=> let mut #window = #view.as_ref().map(__rt::View::window);));
            }
            Routing::Hash(key) => {
                // A key may read what the names below stand for, so it comes first.
                let mut states = TokenStream::new();
                for (nth, place) in farm.state.iter().enumerate() {
                    let (name, shards) = (stand_in::reference(place), environment::state(at, nth, hidden(key.span())));
                    states.extend(code! {key=>
                        if unsafe { #shards.may_lack_entries(__step) } {
                            match (#key).__as_key() {
                                __key => unsafe { #shards.fetch(__step, __key, (&&#shards.witness()).__mover(__key)) },
                            };
                        }
                    });
                    code.extend(code! {span=>
                        #[allow(unused_mut, unused_variables)]
                        let mut #name = unsafe { #shards.get(__step, &#turn) };
                    });
                }
                code = quote!(#states #code);
            }
            Routing::OnDemand | Routing::RoundRobin | Routing::OnTheFly(_) | Routing::Custom(_) => {}
        }
        let has_turn = has_locals(farm) || matches!(farm.routing, Routing::Hash(_)) && !farm.state.is_empty();
        let (begin, mut statements) = (has_turn.then(|| lend::begin_turn(&turn)), self.statements_of_farm(at, farm));
        let shared = self.read_through(&code!(span=> __step.table()), at, &mut statements);
        if let Some(gpu) = &farm.gpu {
            self.offer_to_device(at, gpu, &mut statements);
        }
        (quote!(#begin #code #shared #(#statements)*), Vec::from_iter(has_turn.then_some(turn)))
    }

    pub fn statements_of_farm(&self, at: usize, farm: &Farm) -> Vec<Stmt> {
        let mut statements = self.stream.stages[at].statements.clone();
        stand_in::to_locals(&mut statements, farm);
        if self.around.may_box_errors && farm.cluster.is_none() && !self.stream.attr.is_map {
            names::each(&mut statements, |expr, _| self.exits.check_errors(expr));
        }
        statements
    }
}
