//! The ways out of an iteration: the loop itself, each label outside it that the body names, and the function.
//!
//! Inside the iteration, each of those loops is declared again as a loop that runs once, so the user's jumps keep their
//! meaning untouched. After the run, the jump that won is made for real.

use crate::analyze::{Answer, Line, refusal};
use crate::environment;
use crate::parse::{Header, Stream};
use crate::syntax::{Scope, hidden, jumps, jumps::Labelled, local, names};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lifetime, Stmt};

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
        let mut exits = Self { targets, left_from_away: Vec::new(), stream, span: hidden(stream.attr.at.span) };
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
        let code = self.code_of(stage);
        let each = (0..=self.targets.len()).map(|depth| {
            let away = self.name("away", depth);
            let only_fails = depth == self.targets.len() && !jumps::may_return_any_value(quote!(#(#code)*));
            // A type that isn't known yet would be taken to cross, so it is asked of only where it may.
            let way = match self.may_be_left(depth, &code) {
                // Fewer references pass over the passages that bring a success back, which may be one that borrows.
                true if only_fails => code!(self.span=> (&&&&&&#away).__passage()),
                true => code!(self.span=> (&&&&&&&&&&&#away).__passage()),
                false => code!(self.span=> __rt::cluster::Way::barred(#away)),
            };
            (self.witness(depth, stage), way)
        });
        each.collect()
    }

    /// If not, the type needn't be `Send`, nor even known yet, as an `impl Trait` isn't.
    fn is_left_from_away(&self, depth: usize) -> bool {
        let away = (0..self.stream.stages.len()).filter(|&at| !self.stream.is_at_home(at));
        self.stream.attr.chain.is_none()
            && self.may_be_left(depth, &Vec::from_iter(away.flat_map(|at| self.code_of(at))))
    }

    fn may_be_left(&self, depth: usize, code: &[Stmt]) -> bool {
        match self.targets.get(depth) {
            None => jumps::may_return(quote!(#(#code)*)),
            Some(Target { value: Value::Unit, .. }) => true,
            Some(Target { label: Some(label), .. }) if depth > 0 => jumps::to_label(quote!(#(#code)*), label).breaks,
            Some(Target { label, .. }) => jumps::may_break(code, label.as_ref()),
        }
    }

    /// On a cluster, the stage also makes its private values.
    fn code_of(&self, at: usize) -> Vec<Stmt> {
        let on_cluster = self.stream.stages[at].attr.farm.iter().filter(|farm| farm.cluster.is_some());
        let values = on_cluster.flat_map(|farm| &farm.private).filter_map(|private| private.value.clone());
        values.map(|value| Stmt::Expr(value, Some(Default::default()))).chain(self.stream.code_of(at)).collect()
    }

    /// The label of the block that replaces the loop, if that has a value to take the type of.
    pub fn own_label(&self) -> Option<TokenStream> {
        (self.targets[0].value == Value::Any).then(|| code!(self.span=> '__loop:))
    }

    /// `returns` is the function's type, where rustc may not have inferred it yet.
    pub fn witnesses(&self, returns: Option<&syn::Type>) -> TokenStream {
        let each = (0..=self.targets.len()).map(|depth| {
            let [home, away, back] = ["home", "away", "back"].map(|stem| self.name(stem, depth));
            let inferred = |jump: TokenStream| {
                code!(self.span=> __rt::Witness::NEW; #[allow(unreachable_code, clippy::diverging_sub_expression)] if false { #jump #home.conjure(); })
            };
            let witness = match self.targets.get(depth) {
                None if self.stream.attr.chain.is_some() => code!(self.span=> __rt::Witness::<__rt::Never>::NEW;),
                None if returns.is_some() => code!(self.span=> __rt::Witness::<#returns>::NEW;),
                None => inferred(code!(self.span=> return)),
                Some(Target { value: Value::Never, .. }) => code!(self.span=> __rt::Witness::<__rt::Never>::NEW;),
                Some(Target { value: Value::Unit, .. }) => code!(self.span=> __rt::Witness::<()>::NEW;),
                Some(_) if depth == 0 => inferred(code!(self.span=> break '__loop)),
                Some(Target { label, .. }) => inferred(code!(self.span=> break #label)),
            };
            let crossing = match self.left_from_away[depth] {
                true => code!(self.span=> (&&&&&&&#home).__crossing()),
                false if self.stream.attr.is_map => code!(self.span=> #home.never_left()),
                false => code!(self.span=> #home.at_home_only()),
            };
            code! {self.span=>
                let #home = #witness
                let (#away, #back) = #crossing;
            }
        });
        each.collect()
    }

    /// Closures that turn what an iteration returns into an exit, and another thread's exit into the calling thread's type.
    pub fn ways_back(&self) -> (TokenStream, TokenStream) {
        let (exit, returned) =
            (self.nest(self.targets.len(), code!(self.span=> __value)), self.name("back", self.targets.len()));
        let bring_home = (0..self.targets.len()).rev().fold(quote!(#returned), |outer, depth| {
            let back = self.name("back", depth);
            code!(self.span=> |__jump| __rt::Jump::map(__jump, #back, #outer))
        });
        (code!(self.span=> |__value| #exit), bring_home)
    }

    /// `jump` as an expression or pattern of the whole exit type.
    fn nest(&self, depth: usize, jump: TokenStream) -> TokenStream {
        (0..depth).fold(jump, |inner, _| code!(self.span=> __rt::Jump::Outer(#inner)))
    }

    /// Makes the jump in `__exit` for real.
    pub fn leave(&self) -> TokenStream {
        let arms = self.targets.iter().enumerate().map(|(depth, Target { label, value, continues })| {
            let broken = self.nest(depth, code!(self.span=> __rt::Jump::Break(__value)));
            let breaks = match value {
                Value::Never => code!(self.span=> match __value {}),
                _ if depth == 0 => code!(self.span=> __value),
                Value::Unit => code!(self.span=> break #label),
                Value::Any => code!(self.span=> break #label __value),
            };
            let continued = self.nest(depth, code!(self.span=> __rt::Jump::Continue));
            let continues =
                if *continues { code!(self.span=> continue #label) } else { code!(self.span=> __rt::impossible()) };
            code!(self.span=> #broken => #breaks, #continued => #continues,)
        });
        let returned = self.nest(self.targets.len(), code!(self.span=> __value));
        code!(self.span=> #[allow(unreachable_code, clippy::diverging_sub_expression)] match __exit { #(#arms)* #returned => return __value })
    }

    /// The witness of what an iteration returns, outside the iteration.
    pub fn returns(&self) -> TokenStream {
        let witness = self.name("away", self.targets.len());
        quote!(#witness)
    }

    /// Gives an `async` block the type that the function returns.
    pub fn declare_return(&self) -> TokenStream {
        let witness = self.witness_in_iteration(self.targets.len(), false);
        code!(self.span=> return #witness.conjure();)
    }

    /// Puts the loops that an iteration of `level` may leave around its `body`. Each jump ends in a `break` with an `End`,
    /// out of `'__ended` if the loop goes on, and else out of `'__left`. `first_stage` is a variable that a `break` uses.
    pub fn around_iteration(&self, level: usize, body: &TokenStream, first_stage: Option<&Ident>) -> TokenStream {
        let span = self.span;
        let loops = |count: usize| match count as u8 {
            0 => code!(span=> break '__ended __rt::End::Skipped),
            count => code!(span=> break '__left __rt::End::Loops(#count)),
        };
        let left = |depth, jump| {
            let exit = self.nest(depth, code!(span=> __rt::Jump::#jump));
            code!(span=> break '__left __rt::End::Left(#exit))
        };
        let inner = self.stream.fans_before(self.stream.stages.len()).take(level).collect::<Vec<_>>();
        let inner =
            inner.into_iter().rev().enumerate().map(|(out, fan)| (&fan.label, quote!(()), loops(out + 1), loops(out)));
        let outer = self.targets.iter().enumerate().map(|(depth, target)| {
            let witness = self.witness_in_iteration(depth, false);
            let continued = if depth == 0 { loops(level) } else { left(depth, code!(span=> Continue)) };
            (&target.label, code!(span=> #witness.conjure()), left(depth, code!(span=> Break(__value))), continued)
        });
        let mut body = body.clone();
        for (nth, (label, value, broken, continued)) in
            inner.chain(outer).enumerate().filter(|(nth, (label, ..))| *nth == 0 || label.is_some())
        {
            let (declared, first_stage) = (label.iter(), first_stage.filter(|_| nth == 0));
            let pattern = first_stage.map(|name| quote_spanned!(name.span()=> mut #name));
            let declare = pattern.map(|pattern| code!(span=> #[allow(unused_mut)] let #pattern;));
            let restart = first_stage.map(|name| code!(span=> #name = __rt::FirstStage;));
            let after_break = first_stage.map(|name| code!(span=> __rt::consume(#name);));
            body = code! {span=>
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
            let value = code!(span=> #witness.#value);
            let exit = self.nest(depth, if depth == returns { value } else { code!(span=> __rt::Jump::Break(#value)) });
            code!(span=> ({ let __exit = #exit; unsafe { #stream.leave_at_home(__step, __exit) }; break '__left __rt::End::LeftAtHome }))
        };
        let (depth, value) = match &mut *expr {
            Expr::Try(it) => (Some(returns), &mut it.expr),
            Expr::Return(syn::ExprReturn { expr: Some(value), .. }) => (Some(returns), value),
            Expr::Break(syn::ExprBreak { label, expr: Some(value), .. }) if label.is_some() || level == 0 => {
                (self.targets.iter().position(|it| scope.is_to_loop(label.as_ref(), it.label.as_ref())), value)
            }
            other => return names::is_body_of_its_own(other),
        };
        let Some(depth) = depth.filter(|&depth| is_both(depth)) else { return false };
        names::each_in(scope, value, |expr, scope| self.keep_at_home(expr, scope, level));
        let value = value.clone();
        let rewritten = match expr {
            Expr::Try(syn::ExprTry { question_token, .. }) => {
                let leave = leave(depth, code!(span=> convert(|| { __residual #question_token; __rt::impossible() })));
                code! {span=>
                    (match __rt::Branch::branch(#value) {
                        __rt::ControlFlow::Continue(__value) => __value,
                        #[allow(unreachable_code)]
                        __rt::ControlFlow::Break(__residual) => #leave,
                    })
                }
            }
            _ => leave(depth, code!(span=> check(#value))),
        };
        *expr = Expr::Verbatim(rewritten);
        true
    }

    /// In a stage off the calling thread, has the operand of each `?` checked for an error that can't leave it.
    pub fn check_errors(&self, expr: &mut Expr) -> bool {
        if let Expr::Try(syn::ExprTry { expr: value, question_token, .. }) = expr {
            let (span, away) = (hidden(value.span()), self.witness_in_iteration(self.targets.len(), false));
            let (from, to) = (Line(value.span()), Line(question_token.span));
            let refusal = refusal!(from to, "this error is a `Box<dyn Error>`, which isn't `Send`, and so cannot leave this stage's thread";
    "make the callee return `Box<dyn Error + Send + Sync>`, or call it in a stage on the calling thread");
            let check = refusal::checks(&[(Answer::asked(code!(span=> (&&&__types).__is_stuck())), refusal)]);
            **value = parsed! {span=>
                (match #value {
                    __operand => {
                        let __types = (__rt::Witness::of(&__operand), #away);
                        #check
                        (&&&__types).__leaves(__operand)
                    }
                })
            };
        }
        names::is_body_of_its_own(expr)
    }

    /// The body of a closure with all the targets around its `statements`, which are a `#[map]`'s or a cluster farm's.
    /// They take its `__item` by the pattern `input`.
    pub fn around_closure(&self, stage: usize, [input, statements, output]: [TokenStream; 3]) -> TokenStream {
        let span = hidden(self.stream.stages[stage].attr.at.span);
        let mut body = code! {span=>
            #[allow(unused_mut, unused_variables)]
            let __rt::Some(#input) = __item.take() else { break '__stage __rt::Flow::Skip };
            #statements
            #[allow(unreachable_code)]
            break '__stage __rt::Flow::Next(#output);
        };
        if let Some(inner) = self.stream.fans_before(stage).next_back() {
            let label = Vec::from_iter(&inner.label);
            body = code! {span=>
                let _: __rt::cluster::ALaterStageCannotEndOnlyTheInnerLoop = #(#label:)* loop { #(if false { continue #label })* #body };
            };
        }
        for (depth, Target { label, .. }) in self.targets.iter().enumerate() {
            let (witness, declared) = (self.witness(depth, stage), label.iter());
            let [broken, continued] = [code!(span=> Break(__value)), code!(span=> Continue)]
                .map(|jump| self.nest(depth, code!(span=> __rt::Jump::#jump)));
            let on_continue =
                (depth > 0).then(|| code!(span=> if __item.is_none() { break '__stage __rt::Flow::Stop(#continued); }));
            body = code! {span=>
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
        let returned = self.nest(self.targets.len(), code!(span=> __value));
        // The borrow checker's messages can't be reworded, but they do print this name.
        let result = local("a_cluster_farm_cannot_hand_on_a_borrow_so_make_an_owned_value", span);
        code! {span=>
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
