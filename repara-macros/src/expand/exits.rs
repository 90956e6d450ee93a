//! The ways out of a stage: the loop itself, each label outside it that the body names, and the function.
//!
//! Inside a stage, each of those loops is declared again as a loop that runs once, so the user's jumps keep their
//! meaning untouched. After the run, the jump that won is made for real.

use super::{hidden, local};
use crate::jumps::{self, Labelled};
use crate::stream::{Header, Stage, Stream};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Lifetime;

struct Target {
    label: Option<Lifetime>,
    value: Value,
    continues: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Never,
    Unit,
    Any,
}

pub struct Exits<'a> {
    /// The loop itself, then outwards. The function comes after the last.
    targets: Vec<Target>,
    stream: &'a Stream,
    span: Span,
}

/// On a cluster, the stage also makes its private values.
fn code_of(stage: &Stage) -> TokenStream {
    let on_cluster = stage.attr.farm.iter().filter(|farm| farm.cluster.is_some());
    let values = on_cluster.flat_map(|farm| &farm.private).filter_map(|private| private.value.as_ref());
    let statements = &stage.statements;
    quote!(#(#values;)* #(#statements)*)
}

impl<'a> Exits<'a> {
    pub fn of(stream: &'a Stream) -> Self {
        let value = match stream.header {
            Header::Loop { may_break: true } => Value::Any,
            Header::Loop { may_break: false } => Value::Never,
            Header::For { .. } | Header::While { .. } => Value::Unit,
        };
        let outer = stream.outer.iter().map(|(label, jumps)| {
            let value = match label.on {
                _ if !jumps.breaks => Value::Never,
                Labelled::Repetition => Value::Unit,
                Labelled::Loop | Labelled::Block => Value::Any,
            };
            Target { label: Some(label.name.clone()), value, continues: jumps.continues }
        });
        let targets =
            [Target { label: stream.label.clone(), value, continues: false }].into_iter().chain(outer).collect();
        Self { targets, stream, span: hidden(stream.attr.span) }
    }

    fn name(&self, stem: &str, depth: usize) -> Ident {
        let target = if depth == self.targets.len() { "return".to_owned() } else { format!("break{depth}") };
        local(&format!("__{target}_{stem}"), self.span)
    }

    /// Stands for the type that `stage` leaves a target with. Off the calling thread, that must be `Send`.
    fn witness(&self, depth: usize, stage: usize) -> Ident {
        match self.stream.cluster(stage) {
            Some(_) => self.name("abroad", depth),
            None => self.name(if stage == self.stream.home() { "home" } else { "away" }, depth),
        }
    }

    /// For a cluster farm, each target's witness inside it, and the way that its value comes back.
    pub fn passages(&self, stage: usize) -> Vec<(Ident, TokenStream)> {
        let code = code_of(&self.stream.stages[stage]);
        let body = syn::parse_quote!({ #code });
        let each = (0..=self.targets.len()).map(|depth| {
            // A type that isn't known yet would be taken to cross, so it is asked of only where it may.
            let may_cross = match self.targets.get(depth) {
                None => jumps::may_return(code.clone()),
                Some(Target { value: Value::Unit, .. }) => true,
                Some(Target { label, .. }) if depth == 0 => jumps::may_break(&body, label.as_ref()),
                Some(Target { label, .. }) => label.iter().any(|label| jumps::to_label(code.clone(), label).breaks),
            };
            let away = self.name("away", depth);
            let way = match may_cross {
                // Fewer references pass over the passages that bring a success back, which may be one that borrows.
                true if depth == self.targets.len() && !jumps::may_return_any_value(code.clone()) => {
                    quote_spanned!(self.span=> (&&&&&&#away).__passage())
                }
                true => quote_spanned!(self.span=> (&&&&&&&&&&&#away).__passage()),
                false => quote_spanned!(self.span=> __rt::cluster::Way::barred(#away)),
            };
            (self.witness(depth, stage), way)
        });
        each.collect()
    }

    /// If not, the type needn't be `Send`, nor even known yet, as an `impl Trait` isn't.
    fn is_left_from_away(&self, depth: usize) -> bool {
        let away = self.stream.stages.iter().enumerate().filter(|&(at, _)| at != self.stream.home());
        let stages = away.map(|(_, stage)| code_of(stage));
        let condition = match &self.stream.header {
            Header::While { condition, .. } if self.stream.home() != 0 => Some(condition),
            _ => None,
        };
        let code = quote!(#condition #(#stages)*);
        match self.targets.get(depth) {
            None => jumps::may_return(code),
            Some(Target { label: Some(label), .. }) if depth > 0 => jumps::to_label(code, label).breaks,
            Some(_) => true,
        }
    }

    /// The label of the block that replaces the loop, if that has a value to take the type of.
    pub fn own_label(&self) -> Option<TokenStream> {
        (self.targets[0].value == Value::Any).then(|| quote_spanned!(self.span=> '__loop:))
    }

    pub fn witnesses(&self) -> TokenStream {
        let each = (0..=self.targets.len()).map(|depth| {
            let [home, away, back] = ["home", "away", "back"].map(|stem| self.name(stem, depth));
            let inferred = |jump: TokenStream| {
                quote_spanned!(self.span=> __rt::Witness::NEW; #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { #jump #home.conjure(); })
            };
            let witness = match self.targets.get(depth) {
                None => inferred(quote_spanned!(self.span=> return)),
                Some(Target { value: Value::Never, .. }) => quote_spanned!(self.span=> __rt::Witness::<__rt::Never>::NEW;),
                Some(Target { value: Value::Unit, .. }) => quote_spanned!(self.span=> __rt::Witness::<()>::NEW;),
                Some(_) if depth == 0 => inferred(quote_spanned!(self.span=> break '__loop)),
                Some(Target { label, .. }) => inferred(quote_spanned!(self.span=> break #label)),
            };
            let crossing = match self.is_left_from_away(depth) {
                true => quote_spanned!(self.span=> (&&&&&&&#home).__crossing()),
                false => quote_spanned!(self.span=> #home.at_home_only()),
            };
            quote_spanned! {self.span=>
                let #home = #witness
                let (#away, #back) = #crossing;
            }
        });
        each.collect()
    }

    /// Turns another thread's exit into the calling thread's type.
    pub fn bring_home(&self) -> TokenStream {
        let returned = self.name("back", self.targets.len());
        (0..self.targets.len()).rev().fold(quote!(#returned), |outer, depth| {
            let back = self.name("back", depth);
            quote_spanned!(self.span=> |__jump| __rt::Jump::map(__jump, #back, #outer))
        })
    }

    /// `jump` as an expression or pattern of the whole exit type.
    fn nest(&self, depth: usize, jump: TokenStream) -> TokenStream {
        (0..depth).fold(jump, |inner, _| quote_spanned!(self.span=> __rt::Jump::Outer(#inner)))
    }

    /// Makes the jump in `__exit` for real.
    pub fn leave(&self) -> TokenStream {
        let arms = self.targets.iter().enumerate().map(|(depth, Target { label, value, continues })| {
            let broken = self.nest(depth, quote_spanned!(self.span=> __rt::Jump::Break(__value)));
            let breaks = match value {
                Value::Never => quote_spanned!(self.span=> match __value {}),
                _ if depth == 0 => quote_spanned!(self.span=> __value),
                Value::Unit => quote_spanned!(self.span=> break #label),
                Value::Any => quote_spanned!(self.span=> break #label __value),
            };
            let continued = self.nest(depth, quote_spanned!(self.span=> __rt::Jump::Continue));
            let continues = if *continues {
                quote_spanned!(self.span=> continue #label)
            } else {
                quote_spanned!(self.span=> __rt::impossible())
            };
            quote_spanned!(self.span=> #broken => #breaks, #continued => #continues,)
        });
        let returned = self.nest(self.targets.len(), quote_spanned!(self.span=> __value));
        quote_spanned!(self.span=> #[allow(unreachable_code, clippy::diverging_sub_expression)] match __exit { #(#arms)* #returned => return __value })
    }

    /// A stage's closure body, which runs `once` with all the targets around it. `before` may read `__item`, and runs
    /// outside the loop that a `continue` restarts.
    pub fn around(&self, stage: usize, before: &TokenStream, once: &TokenStream) -> TokenStream {
        let span = hidden(self.stream.stages[stage].attr.span);
        let mut body = quote!(#before);
        for (depth, Target { label, .. }) in self.targets.iter().enumerate() {
            let (witness, declared) = (self.witness(depth, stage), label.iter());
            let [broken, continued] = [quote_spanned!(span=> Break(__value)), quote_spanned!(span=> Continue)]
                .map(|jump| self.nest(depth, quote_spanned!(span=> __rt::Jump::#jump)));
            let (before, inside) = match depth {
                0 => (body, quote!(#once)),
                _ => (
                    quote_spanned!(span=> let mut __item = __rt::Some(__item);),
                    quote_spanned! {span=>
                        let __rt::Some(__item) = __item.take() else { break '__stage __rt::Flow::Stop(#continued) };
                        #body
                    },
                ),
            };
            body = quote_spanned! {span=>
                #before
                let __value = #(#declared:)* loop {
                    #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { break #label #witness.conjure(); }
                    #inside
                };
                #[allow(unreachable_code)]
                break '__stage __rt::Flow::Stop(#broken);
            };
        }
        let returns = self.witness(self.targets.len(), stage);
        let returned = self.nest(self.targets.len(), quote_spanned!(span=> __value));
        // The borrow checker's messages can't be reworded, but they do print this name.
        let next = self.stream.stages.get(stage + 1).map_or(span, |next| next.attr.span);
        let slot = local("an_item_cannot_borrow_from_itself_so_send_an_owned_value", next);
        let assign = quote_spanned!(hidden(next)=> #slot = __flow;);
        quote_spanned! {span=>
            let mut #slot = __rt::Flow::Skip;
            let __returned = #returns.poll_once(#[cfg_attr(not(debug_assertions), inline(always))] async {
                #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { return #returns.conjure(); }
                let __flow = '__stage: { #body };
                #assign
                __rt::pending().await
            });
            match __returned {
                #[allow(unreachable_code)]
                __rt::Some(__value) => __rt::Flow::Stop(#returned),
                __rt::None => #slot,
            }
        }
    }
}
