//! Reductions with a built-in operator. Each update is rewritten to go into one of the item's *partials*, and the runtime's
//! `updates` module applies those to the variable in order.
//!
//! An update that an item makes at most once has a partial of its own, so the variable sees the plain loop's very
//! operations. All those inside one loop in a stage share a partial.

use crate::analyze::{updates::Operand, updates::operands};
use crate::environment;
use crate::parse::{Operator, Reduction, Stream, is_stand_in};
use crate::syntax::{Scope, hidden, local, names};
use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Expr};

pub struct Total {
    pub reduction: Reduction,
    /// For each partial, how it is combined with `*__total`, as `__part`. `None` is the operator's usual way.
    pub partials: Vec<Option<TokenStream>>,
    /// The outermost and the innermost loop of the nest that update it.
    pub levels: Option<(usize, usize)>,
    /// Order is relaxed, and an exit must cut the updates off all the same.
    needs_ledger: bool,
}

/// The item's `Updates` of the `nth` total.
pub fn updates(nth: usize, level: usize) -> Ident {
    local(&format!("__updates{nth}_{level}"), Span::call_site())
}

/// Takes the built-in reductions from the stream and its farms.
pub fn take(stream: &mut Stream, has_exit: bool) -> Vec<Total> {
    let mut wanted: Vec<(Reduction, Vec<usize>)> =
        stream.attr.reductions.drain(..).map(|reduction| (reduction, (0..stream.stages.len()).collect())).collect();
    for (at, stage) in stream.stages.iter_mut().enumerate().filter(|_| !stream.attr.is_map) {
        let farm = stage.attr.farm.iter_mut().filter(|farm| farm.cluster.is_none());
        for reduction in farm.flat_map(|farm| farm.reductions.extract_if(.., |reduction| reduction.is_built_in())) {
            let spelt = |it: &Reduction| (it.place.to_string(), it.operator.text());
            match wanted.iter_mut().find(|(other, _)| spelt(other) == spelt(&reduction)) {
                Some((_, stages)) => stages.push(at),
                None => wanted.push((reduction, vec![at])),
            }
        }
    }
    let (mut totals, needs_ledger) = (Vec::new(), has_exit && stream.is_relaxed());
    for (nth, (reduction, stages)) in wanted.into_iter().enumerate() {
        let reached = environment::total(nth, reduction.place.span());
        let total = Total { reduction, partials: Vec::new(), levels: None, needs_ledger };
        let mut rewriter = Rewriter { total, nth, reached, level: 0, in_loop: None };
        stream.each_statement(|at, statement, scope| {
            if stages.contains(&at) {
                names::each_in(scope, statement, |expr, scope| rewriter.expr(expr, scope));
            }
            rewriter.level += usize::from(is_stand_in(statement));
        });
        totals.push(rewriter.total);
    }
    let last = stream.stages.last().filter(|last| last.attr.farm.is_some());
    if let Some(farm) = last.filter(|_| totals.iter().any(|total| total.goes_to_last_stage(stream))) {
        let mut added = stream.added_stage(format!("{}.reduce", farm.name), farm.attr.at.span);
        added.attr.is_hidden = true;
        stream.stages.push(added);
    }
    totals
}

impl Total {
    /// Whether the innermost loop's items take their updates to the last stage, and apply them there. If order is
    /// relaxed, they do so only where the order makes no difference.
    pub fn goes_to_last_stage(&self, stream: &Stream) -> bool {
        self.levels.is_some_and(|(_, innermost)| innermost == stream.depth()) && !self.needs_ledger
    }
}

struct Rewriter {
    total: Total,
    nth: usize,
    reached: TokenStream,
    level: usize,
    /// The partial of the loop that the walk is in.
    in_loop: Option<usize>,
}

impl Rewriter {
    fn walk(&mut self, scope: &Scope, expr: &mut Expr) {
        names::each_in(scope, expr, |expr, scope| self.expr(expr, scope));
    }

    fn is_sensitive_to_order(&self) -> bool {
        matches!(self.total.reduction.operator, Operator::Extreme(_) | Operator::Binary(BinOp::Add(_) | BinOp::Mul(_)))
    }

    /// The number of the partial for an update at this point, and the expression for it.
    fn partial(&mut self, span: Span) -> (usize, TokenStream) {
        if let Some(nth) = self.in_loop {
            return (nth, local(&format!("__near{}", self.nth), span).into_token_stream());
        }
        self.total.levels = Some((self.total.levels.map_or(self.level, |(outermost, _)| outermost), self.level));
        // The others give the same result in any grouping, and `&&` must see what the item has done so far.
        if self.total.partials.is_empty() || self.is_sensitive_to_order() {
            self.total.partials.push(None);
        }
        let (nth, updates) = (self.total.partials.len() - 1, updates(self.nth, self.level));
        (nth, code!(span=> #updates.pending[#nth]))
    }

    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        let (place, span) = (self.total.reduction.place.clone(), hidden(expr.span()));
        let is_total = |expr: &Expr| scope.refers_to(expr, &place);
        let has_total = |expr: &Expr| {
            names::find(expr, |it, inner| (is_total(it) && inner.is_free(&place.root)).then_some(())).is_some()
        };
        *expr = match &*expr {
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) if self.in_loop.is_none() && has_total(expr) => {
                let (nth, partial) = self.partial(span);
                self.in_loop = Some(nth);
                self.walk(scope, expr);
                self.in_loop = None;
                let near = local(&format!("__near{}", self.nth), span);
                parsed!(span=> { let mut #near = #partial.near(); #expr })
            }
            Expr::Binary(update) if self.is_sensitive_to_order() && is_total(&update.left) => {
                let (operator, mut value, identity) = (update.op, (*update.right).clone(), self.identity(span));
                self.walk(scope, &mut value);
                let add = self.add(None, &local("__operand", span), span);
                parsed!(span=> ({ let mut __operand = #identity; __operand #operator #value; #add }))
            }
            Expr::Assign(assignment) if self.is_sensitive_to_order() && is_total(&assignment.left) => {
                match operands(&assignment.right, &place, &self.total.reduction.operator.text()) {
                    Some(operands) => self.assignment(operands, scope, span),
                    None => return false,
                }
            }
            _ if is_total(expr) => {
                let ((_, partial), identity) = (self.partial(span), self.identity(span));
                parsed!(span=> (*#partial.or(|| #identity)))
            }
            _ => return false,
        };
        true
    }

    /// Evaluates the operands in the order in which they are written, and then adds them.
    fn assignment(&mut self, operands: Vec<Operand>, scope: &Scope, span: Span) -> Expr {
        let (mut values, mut additions, reached) = (Vec::new(), Vec::new(), self.reached.clone());
        for (nth, Operand { mut value, form, is_total_first }) in operands.into_iter().enumerate() {
            self.walk(scope, &mut value);
            let (name, identity) = (local(&format!("__operand{nth}"), span), self.identity(span));
            let (value, form) = match (&self.total.reduction.operator, is_total_first) {
                (Operator::Binary(operator), true) => (code!(span=> #identity #operator #value), None),
                (Operator::Binary(operator), false) => {
                    let update: BinOp =
                        syn::parse_str(&format!("{}=", operator.to_token_stream())).expect("it is `+` or `*`");
                    let form =
                        code!(span=> { let __part = ::core::mem::replace(__total, __part); *__total #update __part });
                    (code!(span=> #value #operator #identity), Some(form))
                }
                _ => (value.into_token_stream(), Some(code!(span=> *__total = #form))),
            };
            let at = if is_total_first { values.len() } else { 0 };
            values.insert(at, code!(span=> let #name = #reached.0.variables.witness().check(#value);));
            additions.push(self.add(form, &name, span));
        }
        parsed!(span=> ({ #(#values)* #(#additions)* }))
    }

    fn add(&mut self, form: Option<TokenStream>, operand: &Ident, span: Span) -> TokenStream {
        let ((nth, partial), reached) = (self.partial(span), &self.reached);
        self.total.partials[nth] = self.total.partials[nth].take().or(form);
        let fits = match self.total.reduction.operator {
            Operator::Binary(BinOp::Add(_)) => code!(span=> (&&#reached.0.variables.witness()).__sum_fits()),
            Operator::Binary(_) => code!(span=> (&&#reached.0.variables.witness()).__product_fits()),
            _ => code!(span=> |_, _| true),
        };
        code!(span=> #partial.add(#operand, #fits, |__total, __part| #reached.0.variables.combine(__total, __part, #nth));)
    }

    /// Where combining a value with itself changes nothing, an earlier value of the variable will do.
    fn identity(&self, span: Span) -> TokenStream {
        let reached = &self.reached;
        match self.total.reduction.operator {
            Operator::Binary(BinOp::Add(_) | BinOp::BitXor(_)) => {
                code!(span=> (&&#reached.0.variables.witness()).__zero())
            }
            Operator::Binary(BinOp::Mul(_)) => code!(span=> #reached.0.variables.witness().check(__rt::one())),
            Operator::Binary(BinOp::And(_) | BinOp::Or(_)) => code!(span=> #reached.1.get()),
            _ => code!(span=> ::core::clone::Clone::clone(#reached.1)),
        }
    }
}
