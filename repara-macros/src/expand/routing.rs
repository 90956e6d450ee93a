//! A cut: where the item goes, and the `.await`. Keys and routes are evaluated at the end of the stage before their farm.

use super::Expansion;
use super::iteration::Frame;
use crate::environment;
use crate::parse::{Farm, Order, Routing};
use crate::rewrite::on_the_fly;
use crate::syntax::hidden;
use proc_macro2::TokenStream;
use quote::quote;
use syn::Expr;
use syn::spanned::Spanned;

impl Expansion<'_> {
    /// `keys` are those of the farm at `next`, as the stage before reaches them. `last` comes just before the `.await`.
    pub fn cut(&self, next: usize, level: usize, keys: &[Expr], last: &TokenStream) -> TokenStream {
        let stage = &self.stream.stages[next];
        let (span, number, items) = (hidden(stage.attr.at.span), next as u8, &stage.items);
        let route =
            stage.attr.farm.as_ref().map(|farm| self.route(next, level, farm, keys)).filter(|route| !route.is_empty());
        let route =
            route.map(|route| code!(span=> if let __rt::Some(__lanes) = unsafe { __step.lanes(__to) } { #route }));
        let wait = code!(stage.attr.at=> .await);
        let [earlier_writes, own_writes] = self.writes_at_cut(next, level);
        let unless_there = (stage.is_merge || !own_writes.is_empty()).then(|| code!(span=> if __stage < #number));
        let note = self.tracks_stage().then(|| code!(span=> __stage = #number;));
        let hand_on = (level == 0 && (next == 1 || !self.stream.forks.is_empty())).then(|| self.hand_buffers_on());
        code! {span=>
            #(#items)*
            #[allow(unreachable_code, unused_assignments, unused_mut, unused_variables)]
            {
                let mut __to = __rt::Destination::stage(#number);
                #route
                #last
                #hand_on
                #earlier_writes
                #unless_there {
                    __step = unsafe { __step.cut(__to) } #wait;
                }
                #note
                #own_writes
            }
        }
    }

    /// Whether an iteration has a `__stage`, since not every path to some point is in the same one.
    pub fn tracks_stage(&self) -> bool {
        !self.stream.forks.is_empty() || self.has_updates()
    }

    /// Whether items hold changes back, which are put in order by the items' numbers.
    pub fn has_updates(&self) -> bool {
        !self.totals.is_empty() || !self.writes.is_empty()
    }

    /// Statements that change `__to`.
    fn route(&self, at: usize, level: usize, farm: &Farm, keys: &[Expr]) -> TokenStream {
        let (span, mut keys) = (hidden(self.stream.stages[at].attr.at.span), keys.iter());
        let mut key = || keys.next().map(|key| (key, hidden(key.span()))).expect("the farm has such a key");
        let mut route = match (&farm.order, &farm.routing) {
            (Order::ByKey(_), Routing::Pushed) => {
                let (hash, span) = key();
                code!(span=> __to = __to.ordered_by(#hash);)
            }
            (Order::ByKey(_), _) => {
                let (key, span) = key();
                code!(span=> __to = __to.ordered_by(__rt::Key::of(&(#key)));)
            }
            (Order::Any | Order::Total, _) => quote!(),
        };
        route.extend(match &farm.routing {
            Routing::Hash(_) => {
                let (key, span) = key();
                let hash = match (farm.state.is_empty(), &farm.cluster) {
                    (true, _) => code!(span=> __rt::Key::of(&(#key))),
                    (false, None) => code!(span=> __rt::Key::of((#key).__as_key())),
                    (false, Some(_)) => {
                        let states = environment::state(at, 0, span);
                        code!(span=> __rt::keyed_as(#states, __rt::Key::of((#key).__as_key())))
                    }
                };
                code!(span=> __to = __to.by_hash(#hash, __lanes);)
            }
            Routing::Custom(_) => {
                let ((route, span), name) = (key(), &self.stream.stages[at].name);
                let to_one = (!farm.may_multicast()).then(|| code!(span=> .to_one()));
                let copies = farm.may_multicast().then(|| self.copies(at, level, farm));
                code! {span=>
                    let __route = __rt::Route::ask(#name, __to, __lanes, #route) #to_one;
                    __to = __route.first;
                    #copies
                }
            }
            Routing::Pushed if farm.cluster.is_some() => {
                let (cluster, view) = (environment::workers(at, span), on_the_fly::view(at));
                code!(span=> __to = unsafe { #cluster.deal(__step, __to, __lanes, &#view) };)
            }
            Routing::OnDemand | Routing::RoundRobin | Routing::OnTheFly(_) | Routing::Pushed => quote!(),
        });
        route
    }

    /// Has each further worker of `__route` run the statement, on clones of the variables that it uses.
    fn copies(&self, at: usize, level: usize, farm: &Farm) -> TokenStream {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let names = Vec::from_iter(self.flow.used_by(at).map(|variable| &variable.name));
        let clones = names.iter().map(|name| code!(name=> __route.clone_of(&#name)));
        let statement = if farm.cluster.is_some() { self.copy_on_cluster(at) } else { self.farm(at, farm).0 };
        let body = code! {span=>
            let (#(mut #names,)*) = __input.take();
            #statement
            break '__ended __rt::End::Done;
        };
        let (future, stream) = (self.future(level, &Frame::default(), &body), environment::stream(span));
        let whole = environment::name(0);
        code! {span=>
            let mut __copies = __rt::Vec::new();
            for __to in __route.others() {
                let mut __input = __rt::Clones::new((#(#clones,)*));
                // The statement has its warnings once already.
                #[allow(warnings, unused, clippy::all, clippy::pedantic)]
                let __copy = #future;
                __copies.push(unsafe { #stream.copy(&#whole, &__route, __to, __copy) });
            }
            unsafe { __step.multicast(__copies) };
        }
    }
}
