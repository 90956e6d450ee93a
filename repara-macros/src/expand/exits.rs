//! The ways out of an iteration: the loop itself, each label outside it that the body names, and the function.
//!
//! Inside the iteration, each of those loops is declared again as a loop that runs once, so the user's jumps keep their
//! meaning untouched. After the run, the jump that won is made for real.

use crate::analyze::answer::Answer;
use crate::analyze::refusal::{self, Refusal};
use crate::environment;
use crate::parse::stream::{Header, Stage, Stream};
use crate::syntax::ident::{hidden, local};
use crate::syntax::jumps::{self, Labelled};
use crate::syntax::names::{self, Scope};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lifetime};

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
    /// For each, and for the function: whether a stage off the calling thread may jump there.
    left_from_away: Vec<bool>,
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
        let mut exits = Self { targets, left_from_away: Vec::new(), stream, span: hidden(stream.attr.span) };
        exits.left_from_away = (0..=exits.targets.len()).map(|depth| exits.is_left_from_away(depth)).collect();
        exits
    }

    fn name(&self, stem: &str, depth: usize) -> Ident {
        let target = if depth == self.targets.len() { "return".to_owned() } else { format!("break{depth}") };
        local(&format!("__{target}_{stem}"), self.span)
    }

    /// Stands for the type that a statement in a closure leaves a target with.
    fn witness(&self, depth: usize, stage: usize) -> Ident {
        self.name(if self.stream.cluster(stage).is_some() { "abroad" } else { "away" }, depth)
    }

    /// The same for an iteration: the type that must be `Send`, or else the one that the calling thread has.
    fn witness_in_iteration(&self, depth: usize, is_home: bool) -> TokenStream {
        environment::witness(2 * depth + usize::from(is_home), self.span)
    }

    pub fn witnesses_for_environment(&self) -> TokenStream {
        let all = (0..=self.targets.len()).flat_map(|depth| [self.name("away", depth), self.name("home", depth)]);
        quote!((#(#all,)*))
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
        let away = self.stream.stages.iter().enumerate().filter(|&(at, _)| !self.stream.is_at_home(at));
        let stages = away.map(|(_, stage)| code_of(stage));
        let condition = self.stream.header.condition().filter(|_| !self.stream.is_at_home(0));
        let code = quote!(#condition #(#stages)*);
        match self.targets.get(depth) {
            None => jumps::may_return(code),
            Some(Target { label: Some(label), .. }) if depth > 0 => jumps::to_label(code, label).breaks,
            Some(Target { value: Value::Any, label, .. }) => {
                jumps::may_break(&syn::parse_quote!({ #code }), label.as_ref())
            }
            Some(_) => true,
        }
    }

    /// The label of the block that replaces the loop, if that has a value to take the type of.
    pub fn own_label(&self) -> Option<TokenStream> {
        (self.targets[0].value == Value::Any).then(|| quote_spanned!(self.span=> '__loop:))
    }

    /// `returns` is the function's type, where rustc may not have inferred it yet.
    pub fn witnesses(&self, returns: Option<&syn::Type>) -> TokenStream {
        let each = (0..=self.targets.len()).map(|depth| {
            let [home, away, back] = ["home", "away", "back"].map(|stem| self.name(stem, depth));
            let inferred = |jump: TokenStream| {
                quote_spanned!(self.span=> __rt::Witness::NEW; #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { #jump #home.conjure(); })
            };
            let witness = match self.targets.get(depth) {
                None if returns.is_some() => quote_spanned!(self.span=> __rt::Witness::<#returns>::NEW;),
                None => inferred(quote_spanned!(self.span=> return)),
                Some(Target { value: Value::Never, .. }) => quote_spanned!(self.span=> __rt::Witness::<__rt::Never>::NEW;),
                Some(Target { value: Value::Unit, .. }) => quote_spanned!(self.span=> __rt::Witness::<()>::NEW;),
                Some(_) if depth == 0 => inferred(quote_spanned!(self.span=> break '__loop)),
                Some(Target { label, .. }) => inferred(quote_spanned!(self.span=> break #label)),
            };
            let crossing = match self.left_from_away[depth] {
                true => quote_spanned!(self.span=> (&&&&&&&#home).__crossing()),
                false if self.stream.attr.is_map => quote_spanned!(self.span=> #home.never_left()),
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

    /// Turns what an iteration returns into an exit.
    pub fn returned(&self) -> TokenStream {
        let exit = self.nest(self.targets.len(), quote_spanned!(self.span=> __value));
        quote_spanned!(self.span=> |__value| #exit)
    }

    /// Gives an `async` block the type that the function returns.
    pub fn declare_return(&self) -> TokenStream {
        let witness = self.witness_in_iteration(self.targets.len(), false);
        quote_spanned!(self.span=> return #witness.conjure();)
    }

    /// Puts the loops that an iteration of `level` may leave around its `body`. Each jump ends in a `break` with an `End`,
    /// out of `'__ended` if the loop goes on, and else out of `'__left`. `first_stage` is a variable that a `break` uses.
    pub fn around_iteration(&self, level: usize, body: &TokenStream, first_stage: Option<&Ident>) -> TokenStream {
        let span = self.span;
        let loops = |count: usize| match count as u8 {
            0 => quote_spanned!(span=> break '__ended __rt::End::Skipped),
            count => quote_spanned!(span=> break '__left __rt::End::Loops(#count)),
        };
        let left = |depth, jump| {
            let exit = self.nest(depth, quote_spanned!(span=> __rt::Jump::#jump));
            quote_spanned!(span=> break '__left __rt::End::Left(#exit))
        };
        let inner = self.stream.fans_before(self.stream.stages.len()).take(level).collect::<Vec<_>>();
        let inner =
            inner.into_iter().rev().enumerate().map(|(out, fan)| (&fan.label, quote!(()), loops(out + 1), loops(out)));
        let outer = self.targets.iter().enumerate().map(|(depth, target)| {
            let witness = self.witness_in_iteration(depth, false);
            let continued = if depth == 0 { loops(level) } else { left(depth, quote_spanned!(span=> Continue)) };
            (
                &target.label,
                quote_spanned!(span=> #witness.conjure()),
                left(depth, quote_spanned!(span=> Break(__value))),
                continued,
            )
        });
        let mut body = body.clone();
        for (nth, (label, value, broken, continued)) in
            inner.chain(outer).enumerate().filter(|(nth, (label, ..))| *nth == 0 || label.is_some())
        {
            let (declared, first_stage) = (label.iter(), first_stage.filter(|_| nth == 0));
            let pattern = first_stage.map(|name| quote_spanned!(name.span()=> mut #name));
            let declare = pattern.map(|pattern| quote_spanned!(span=> #[allow(unused_mut)] let #pattern;));
            let restart = first_stage.map(|name| quote_spanned!(span=> #name = __rt::FirstStage;));
            let after_break = first_stage.map(|name| quote_spanned!(span=> __rt::consume(#name);));
            body = quote_spanned! {span=>
                #declare
                let __value = #(#declared:)* loop {
                    if __input.is_taken() { #continued; }
                    #restart
                    #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::unused_unit)]
                    if false { break #label #value; }
                    #body
                };
                #[allow(unreachable_code)]
                { #after_break #broken; }
            };
        }
        body
    }

    /// An iteration has one type for each exit, which must be `Send` if another thread may take it. So the jumps that are
    /// written in the calling thread's stage leave their values with the stream instead, in the types that they had.
    pub fn keep_at_home(&self, expr: &mut Expr, scope: &Scope, level: usize) -> bool {
        let (returns, span) = (self.targets.len(), hidden(expr.span()));
        let is_both = |depth: usize| {
            self.targets.get(depth).is_none_or(|target| target.value == Value::Any) && self.left_from_away[depth]
        };
        let leave = |depth: usize, value: TokenStream| {
            let (stream, witness) = (environment::stream(span), self.witness_in_iteration(depth, true));
            let value = quote_spanned!(span=> #witness.#value);
            let exit = self
                .nest(depth, if depth == returns { value } else { quote_spanned!(span=> __rt::Jump::Break(#value)) });
            quote_spanned!(span=> { let __exit = #exit; unsafe { #stream.leave_at_home(__step, __exit) }; break '__left __rt::End::LeftAtHome })
        };
        let (depth, value) = match &mut *expr {
            Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) => return true,
            Expr::Try(syn::ExprTry { expr: value, .. }) | Expr::Return(syn::ExprReturn { expr: Some(value), .. }) => {
                (Some(returns), value)
            }
            Expr::Break(syn::ExprBreak { label: None, expr: Some(value), .. }) => {
                ((scope.loops == 0 && level == 0).then_some(0), value)
            }
            Expr::Break(syn::ExprBreak { label, expr: Some(value), .. })
                if !label.as_ref().is_some_and(|label| scope.has_label(label)) =>
            {
                (self.targets.iter().position(|target| target.label == *label), value)
            }
            _ => return false,
        };
        let Some(depth) = depth.filter(|&depth| is_both(depth)) else { return false };
        names::walk_in(scope, value, &mut |expr: &mut Expr, scope: &Scope| self.keep_at_home(expr, scope, level));
        let value = value.clone();
        let rewritten = match expr {
            Expr::Try(syn::ExprTry { question_token, .. }) => {
                let leave =
                    leave(depth, quote_spanned!(span=> convert(|| { __residual #question_token; __rt::impossible() })));
                quote_spanned! {span=>
                    (match __rt::Branch::branch(#value) {
                        __rt::ControlFlow::Continue(__value) => __value,
                        #[allow(unreachable_code)]
                        __rt::ControlFlow::Break(__residual) => #leave,
                    })
                }
            }
            _ => {
                let leave = leave(depth, quote_spanned!(span=> check(#value)));
                quote_spanned!(span=> (#leave))
            }
        };
        *expr = Expr::Verbatim(rewritten);
        true
    }

    /// In a stage off the calling thread, has the operand of each `?` checked for an error that can't leave it.
    pub fn check_errors(&self, expr: &mut Expr) -> bool {
        if let Expr::Try(syn::ExprTry { expr: value, question_token, .. }) = expr {
            let (span, away) = (hidden(value.span()), self.witness_in_iteration(self.targets.len(), false));
            let refusal = Refusal {
                message:
                    "this error is a `Box<dyn Error>`, which isn't `Send`, and so cannot leave this stage's thread"
                        .to_owned(),
                advice:
                    "make the callee return `Box<dyn Error + Send + Sync>`, or call it in a stage on the calling thread"
                        .to_owned(),
                from: value.span(),
                to: question_token.span,
            };
            let check = refusal::checks(&[(Answer::asked(quote_spanned!(span=> (&&&__types).__is_stuck())), refusal)]);
            **value = syn::parse_quote_spanned! {span=>
                (match #value {
                    __operand => {
                        let __types = (__rt::Witness::of(&__operand), #away);
                        #check
                        (&&&__types).__leaves(__operand)
                    }
                })
            };
        }
        matches!(expr, Expr::Closure(_) | Expr::Async(_) | Expr::Const(_))
    }

    /// The body of a closure that runs `once`, a `#[map]`'s or a cluster farm's statement, with all the targets around it.
    /// `once` takes its input out of the option `__item`, and ends in a `break` out of `'__stage`.
    pub fn around_closure(&self, stage: usize, once: &TokenStream) -> TokenStream {
        let span = hidden(self.stream.stages[stage].attr.span);
        let mut body = once.clone();
        if let Some(inner) = self.stream.fans_before(stage).next_back() {
            let label = Vec::from_iter(&inner.label);
            body = quote_spanned! {span=>
                let _: __rt::cluster::ALaterStageCannotEndOnlyTheInnerLoop = #(#label:)* loop { #(if false { continue #label })* #body };
            };
        }
        for (depth, Target { label, .. }) in self.targets.iter().enumerate() {
            let (witness, declared) = (self.witness(depth, stage), label.iter());
            let [broken, continued] = [quote_spanned!(span=> Break(__value)), quote_spanned!(span=> Continue)]
                .map(|jump| self.nest(depth, quote_spanned!(span=> __rt::Jump::#jump)));
            let on_continue = (depth > 0)
                .then(|| quote_spanned!(span=> if __item.is_none() { break '__stage __rt::Flow::Stop(#continued); }));
            body = quote_spanned! {span=>
                let __value = #(#declared:)* loop {
                    #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { break #label #witness.conjure(); }
                    #on_continue
                    #body
                };
                #[allow(unreachable_code)]
                break '__stage __rt::Flow::Stop(#broken);
            };
        }
        let returns = self.witness(self.targets.len(), stage);
        let returned = self.nest(self.targets.len(), quote_spanned!(span=> __value));
        // The borrow checker's messages can't be reworded, but they do print this name.
        let result = local("a_cluster_farm_cannot_hand_on_a_borrow_so_make_an_owned_value", span);
        quote_spanned! {span=>
            let (mut __item, mut #result) = (__rt::Some(__item), __rt::Flow::Skip);
            let __returned = #returns.poll_once(#[cfg_attr(not(debug_assertions), inline(always))] async {
                #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { return #returns.conjure(); }
                #result = '__stage: { #body };
                __rt::pending().await
            });
            match __returned {
                #[allow(unreachable_code)]
                __rt::Some(__value) => __rt::Flow::Stop(#returned),
                __rt::None => #result,
            }
        }
    }
}
