//! Takes a buffer's state along every path through a loop's body.

use super::{Contents, Follower, State, Target, join, text};
use crate::analyze::uses::{How, Use, Uses};
use crate::parse::attr::StreamAttr;
use crate::parse::markers;
use crate::syntax::ident::same;
use crate::syntax::jumps::has_word;
use crate::syntax::macro_call::{self, Arguments};
use crate::syntax::names::{self, callee, is_among, label_of};
use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, Lifetime, Local, Macro, Pat, parse_quote};

const DIVERGING: &str = "bail panic todo unimplemented unreachable";

impl Follower<'_> {
    /// Follows a loop's header and body once.
    pub(super) fn iteration(&mut self, repeat: &mut Expr) -> Target {
        let (was_shadowed, label) = (self.is_shadowed, label_of(repeat));
        match repeat {
            Expr::While(header) => self.visit_expr_mut(&mut header.cond),
            Expr::ForLoop(each) => self.bind(&each.pat),
            _ => {}
        }
        let broken = self.state.clone().filter(|_| !matches!(repeat, Expr::Loop(_)));
        // A header that has looked at what it read may end the loop with that.
        self.is_left_empty &= !(self.targets.is_empty() && broken.as_ref().is_some_and(|contents| contents.is_seen));
        self.targets.push(Target { label, broken, ..Target::default() });
        self.visit_block_mut(markers::parts(repeat).expect("it is a loop").1);
        self.is_shadowed = was_shadowed;
        let target = self.targets.pop().expect("it was pushed");
        Target { continued: join(target.continued, self.state.take()), ..target }
    }

    fn inner_loop(&mut self, repeat: &mut Expr) {
        let attributes = markers::take_attributes(&mut repeat.clone()).unwrap_or_default();
        let has_buffer =
            !attributes.is_empty() && StreamAttr::parse(&attributes).is_ok_and(|attr| attr.buffers.contains(self.name));
        if let Some(reads) = self.stream_reads.filter(|_| has_buffer && !self.is_shadowed) {
            if reads {
                self.read(attributes[0].path().span(), None);
            }
            return self.changed.push(None);
        }
        if let Expr::ForLoop(each) = repeat {
            match self.is_refilled_by(each) {
                true => self.refill(None),
                false => self.visit_expr_mut(&mut each.expr),
            }
        }
        let Target { continued, broken, .. } = self.iteration(repeat);
        self.state = if matches!(repeat, Expr::Loop(_)) { broken } else { join(broken, continued) };
    }

    /// Only a macro of this function can be looked into.
    fn may_continue(&self, call: &Macro) -> bool {
        let (name, says_so) =
            (macro_call::name(call), |tokens: &TokenStream| has_word(tokens.clone(), &|word| word == "continue"));
        match self
            .around
            .macros
            .iter()
            .rfind(|(definition, _)| definition.ident.as_ref().is_some_and(|own| *own == name))
        {
            Some((definition, _)) => says_so(&definition.mac.tokens),
            None => {
                name.contains("skip")
                    || name.contains("continue")
                    || matches!(Arguments::of(call), Arguments::Unknown) && says_so(&call.tokens)
            }
        }
    }

    fn bind(&mut self, pattern: &Pat) {
        self.is_shadowed |= names::bound_by(pattern).iter().any(|binding| same(&binding.ident, self.name));
    }

    /// Follows one branch from `before`, and returns its end. `test` is its condition or its pattern.
    fn branch(&mut self, before: &State, test: &dyn ToTokens, inside: impl FnOnce(&mut Self)) -> State {
        let is_end = has_word(test.to_token_stream(), &|word| is_among(word, "0 Eof is_empty"));
        let outside = (self.is_shadowed, std::mem::replace(&mut self.is_at_end_of_input, is_end));
        let is_tested_empty = text(&test).replace(' ', "") == format!("{}.is_empty()", self.name);
        self.state =
            before.clone().map(|contents| Contents { is_seen: contents.is_seen && !is_tested_empty, ..contents });
        inside(self);
        (self.is_shadowed, self.is_at_end_of_input) = outside;
        self.state.take()
    }

    fn jump(&mut self, label: Option<&Lifetime>, is_break: bool) {
        let state = self.state.take();
        let is_it = |target: &Target| if label.is_some() { target.label.as_ref() == label } else { !target.is_block };
        let at = self.targets.iter().rposition(is_it);
        if at.is_none_or(|at| at == 0 && is_break) {
            let is_empty =
                |contents: &Contents| contents.emptied_by.is_some() || self.is_at_end_of_input && !contents.is_seen;
            self.is_left_empty &= state.as_ref().is_none_or(is_empty);
        }
        if let Some(target) = at.map(|at| &mut self.targets[at]) {
            let own = if is_break { &mut target.broken } else { &mut target.continued };
            *own = join(own.take(), state);
        }
    }
}

impl VisitMut for Follower<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if self.is_it(expr) || self.part(expr).is_some() {
            return self.read(expr.span(), self.part(expr));
        }
        let (written, function) =
            (matches!(expr, Expr::MethodCall(_) | Expr::Assign(_)).then(|| expr.clone()), callee(expr));
        let (written, function) = (written.unwrap_or(Expr::PLACEHOLDER), function.unwrap_or_default());
        match expr {
            Expr::MethodCall(call) if self.is_front(&call.receiver) => self.method(&written, call),
            Expr::MethodCall(call) => {
                match How::Method(function.clone()).plainly_reads() {
                    true => self.visit_expr_mut(&mut call.receiver),
                    false => self.written(&mut call.receiver),
                }
                call.args.iter_mut().for_each(|argument| self.argument(argument, &function));
            }
            Expr::Call(call) => {
                self.visit_expr_mut(&mut call.func);
                call.args.iter_mut().for_each(|argument| self.argument(argument, &function));
                self.state = self.state.take().filter(|_| function != "exit");
            }
            Expr::Assign(assignment) => self.assignment(&written, assignment),
            Expr::Binary(update) if names::is_update(update.op) => {
                self.visit_expr_mut(&mut update.right);
                self.written(&mut update.left);
            }
            Expr::Binary(both) if matches!(both.op, syn::BinOp::Or(_)) => {
                self.visit_expr_mut(&mut both.left);
                let skipped = self.state.clone();
                self.visit_expr_mut(&mut both.right);
                self.state = join(skipped, self.state.take());
            }
            Expr::Reference(reference) if reference.mutability.is_some() => self.written(&mut reference.expr),
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&test.pat);
            }
            Expr::If(branch) => {
                let was_shadowed = self.is_shadowed;
                let (first, others) = first_conjunct(&mut branch.cond);
                self.visit_expr_mut(first);
                let failed = self.state.clone();
                others.into_iter().for_each(|other| self.visit_expr_mut(other));
                let tested = self.state.take();
                let taken = self.branch(&tested, &branch.cond, |this| this.visit_block_mut(&mut branch.then_branch));
                (self.state, self.is_shadowed) = (join(failed, tested), was_shadowed);
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
                self.state = join(taken, self.state.take());
            }
            Expr::Match(choice) => {
                self.visit_expr_mut(&mut choice.expr);
                let before = self.state.take();
                self.state = choice.arms.iter_mut().fold(None, |joined, arm| {
                    let ended = self.branch(&before, &arm.pat.clone(), |this| {
                        this.bind(&arm.pat);
                        visit_mut::visit_arm_mut(this, arm);
                    });
                    join(joined, ended)
                });
            }
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => self.inner_loop(expr),
            Expr::Block(block) if block.label.is_some() => {
                let label = block.label.as_ref().map(|label| label.name.clone());
                self.targets.push(Target { label, is_block: true, ..Target::default() });
                self.visit_block_mut(&mut block.block);
                self.state = join(self.targets.pop().and_then(|target| target.broken), self.state.take());
            }
            Expr::Break(jump) => {
                jump.expr.iter_mut().for_each(|value| self.visit_expr_mut(value));
                self.jump(jump.label.as_ref(), true);
            }
            Expr::Continue(jump) => self.jump(jump.label.as_ref(), false),
            Expr::Return(leave) => {
                leave.expr.iter_mut().for_each(|value| self.visit_expr_mut(value));
                self.state = None;
            }
            // It may run any number of times.
            Expr::Closure(_) | Expr::Async(_) if self.mentions(expr) => {
                let is_change = |used: &Use| same(&used.place.root, self.name) && !used.context.how.plainly_reads();
                if Uses::in_expr(expr).iter().any(is_change) {
                    self.change(expr.span(), None)
                } else {
                    self.read(expr.span(), None)
                }
            }
            Expr::Closure(_) | Expr::Async(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let was_shadowed = self.is_shadowed;
        visit_mut::visit_block_mut(self, block);
        self.is_shadowed = was_shadowed;
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        if let Some(init) = &mut local.init {
            self.visit_expr_mut(&mut init.expr);
            let bound = self.state.clone();
            init.diverge.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            self.state = bound;
        }
        self.bind(&local.pat);
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let name = macro_call::name(call);
        if let Arguments::List(mut arguments) = Arguments::of(call) {
            for (position, argument) in arguments.iter_mut().enumerate() {
                if position == 0 && name.starts_with("write") {
                    self.written(argument)
                } else {
                    self.visit_expr_mut(argument)
                }
            }
        }
        if self.mentions(&parse_quote!(#call))
            && !matches!(Arguments::of(call), Arguments::List(_) if !is_captured(call, self.name))
        {
            self.read(call.path.span(), None);
        }
        if !macro_call::is_standard(call) && self.may_continue(call) {
            let state = self.state.clone();
            self.jump(None, false);
            self.state = state;
        }
        self.state = self.state.take().filter(|_| !is_among(&name, DIVERGING));
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
}

/// Whether a format string among the macro's arguments names the variable.
fn is_captured(call: &Macro, name: &Ident) -> bool {
    let strings = call.tokens.clone().into_iter().filter_map(|token| syn::parse2(token.into()).ok());
    strings.flat_map(|format| macro_call::captures(&format)).any(|captured| same(&captured, name))
}

/// The part of a condition that is always evaluated, and those that `&&` joins to it.
fn first_conjunct(condition: &mut Expr) -> (&mut Expr, Vec<&mut Expr>) {
    if !matches!(condition, Expr::Binary(both) if matches!(both.op, syn::BinOp::And(_))) {
        return (condition, Vec::new());
    }
    let Expr::Binary(both) = condition else { unreachable!("it has just been matched") };
    let (first, mut others) = first_conjunct(&mut both.left);
    others.push(&mut both.right);
    (first, others)
}
