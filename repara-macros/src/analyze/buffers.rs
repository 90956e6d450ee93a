//! What an iteration may see of the buffer that the one before it left.
//!
//! Unless the loop shows otherwise, that is everything. The buffer is then copied at the first cut, and later stages can't
//! change it. A method's name only suggests that it refills a buffer: the types must prove it.

use super::{Answer, Facts, Origin};
use crate::parse::markers;
use crate::syntax::{Place, Scope, Use, has_unknown_macro, has_word, names, names::mentions, same, spelling};
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprMethodCall, ExprRange, LocalInit, Pat, RangeLimits, Stmt, parse_quote};

#[derive(Clone, Copy, PartialEq)]
pub enum Carry {
    Everything,
    /// Each iteration refills it, but leaves its length.
    Length,
    Nothing,
    /// Each iteration that leaves the source ends by emptying it.
    Emptied,
}

pub struct Buffer {
    pub name: Ident,
    /// For an inner loop's: the stage in which that begins.
    pub inner: Option<usize>,
    pub carry: Carry,
    /// Whether the types prove that less than everything is carried.
    pub is_proven: Answer,
    /// Where a later stage seems to change it.
    pub later_change: Option<Span>,
    /// Whether the next run of the loop may see what this one leaves.
    pub is_seen_again: Answer,
    /// The variable gets the last value back.
    pub is_given_back: bool,
}

pub fn of(facts: &Facts, written: &Expr) -> Vec<Buffer> {
    let Facts { stream, .. } = facts;
    let mut buffers =
        Vec::from_iter(stream.attr.buffers.iter().map(|name| follow(name, None, written, written, facts)));
    let mut inner = written.clone();
    for (at, fan) in stream.stages.iter().enumerate().flat_map(|(at, it)| it.fans.iter().map(move |fan| (at, fan))) {
        inner = markers::last_expr(&mut inner).expect("the inner loop ends the outer one").clone();
        buffers.extend(fan.buffers.iter().map(|name| follow(name, Some(at), &inner, written, facts)));
    }
    buffers
}

/// `own` is the buffer's loop, and `whole` the nest.
fn follow(name: &Ident, inner: Option<usize>, own: &Expr, whole: &Expr, facts: &Facts) -> Buffer {
    let Facts { stream, flow, around, .. } = facts;
    // The types are asked for before the loop.
    let is_outer = |reader: &Place| {
        inner.is_none() && flow.outer(0).any(|used| used.place == *reader) && around.find(&reader.root).is_some()
    };
    let refill = |repeat: &Expr| {
        let mut refill = Refill { name, is_outer: &is_outer, keeps_length: false, proof: true.into() };
        (refill.expr(repeat) != First::Stale).then_some((refill.keeps_length, refill.proof))
    };
    // A later stage has a clone in an inner loop, and on a cluster. That is `mut` only where this finds a change.
    let later_change = (inner.unwrap_or(0) + 1..stream.stages.len()).find_map(|at| {
        let is_cloned = (inner.is_some() || stream.cluster(at).is_some()) && refill(own).is_some();
        let changes =
            |Use { how, .. }: &Use| how.seems_to_change() || is_cloned && !how.seems_to_read() && !how.is_by_value();
        let mut uses = flow.mentions[at].iter().filter(|it| it.origin == Some(Origin::Buffer)).map(|it| &it.used);
        uses.find(|used| same(&used.place.root, name) && changes(used)).map(|used| used.place.root.span())
    });
    let enclosing = Vec::from_iter(around.loops_inside_scope_of(name).chain(inner.map(|_| whole)).map(refill));
    let is_emptied = later_change.is_some() && is_emptied_last(name, own);
    let (carry, is_proven) = match refill(own).filter(|_| enclosing.iter().all(Option::is_some)) {
        Some((true, proof)) => (Carry::Length, proof & inner.is_none()),
        Some((false, proof)) => (Carry::Nothing, proof),
        None if is_emptied => (Carry::Emptied, Answer::is("Collection", name)),
        None => (Carry::Everything, false.into()),
    };
    let at = around.find(name).map(|(at, _)| at);
    let is_captured = at.is_some_and(|at| at < around.level.outside_closure && !around.level.owns_captures);
    let again = enclosing.into_iter().chain(is_captured.then(|| refill(own)));
    let is_seen_again = Answer::any(again.map(|refill| !refill.map_or(false.into(), |(_, proof)| proof)));
    let is_given_back = around.can_change(name) && !matches!(is_seen_again, Answer::Known(false));
    Buffer { name: name.clone(), inner, carry, is_proven, later_change, is_seen_again, is_given_back }
}

/// Whether the statements seem to refill a variable before they look at it.
pub fn is_refilled(name: &Ident, statements: &[Stmt]) -> bool {
    let mut refill = Refill { name, is_outer: &|_| true, keeps_length: false, proof: true.into() };
    refill.statements(statements) == First::Refills
}

/// What some code does with the buffer first, on every path.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum First {
    /// It may look at what is in it.
    Stale,
    /// It doesn't look, but may not refill it either.
    Nothing,
    Refills,
}

struct Refill<'a> {
    name: &'a Ident,
    is_outer: &'a dyn Fn(&Place) -> bool,
    keeps_length: bool,
    proof: Answer,
}

impl Refill<'_> {
    fn statements(&mut self, statements: &[Stmt]) -> First {
        for (at, statement) in statements.iter().enumerate() {
            let first = match statement {
                _ if !mentions(statement, self.name) => First::Nothing,
                Stmt::Local(syn::Local { pat, init: Some(LocalInit { expr, diverge, .. }), .. }) => {
                    if self.reads_a_part(expr, pat, &statements[at + 1..]) {
                        return First::Nothing;
                    }
                    self.expr(expr).or_else(|| diverge.as_ref().map_or(First::Nothing, |(_, it)| self.expr(it).maybe()))
                }
                Stmt::Expr(expr, _) => self.expr(expr),
                _ => First::Stale,
            };
            if first != First::Nothing || names::binds(statement, self.name) {
                return first;
            }
        }
        First::Nothing
    }

    fn expr(&mut self, expr: &Expr) -> First {
        match expr {
            _ if !mentions(expr, self.name) => First::Nothing,
            Expr::MethodCall(call)
                if self.is_whole(&call.receiver) && !call.args.iter().any(|it| mentions(it, self.name)) =>
            {
                match call.method.to_string().as_str() {
                    _ if is_clear(expr, self.name) => self.needs("Collection", false),
                    "clone_from" => self.needs("Collection", false),
                    "clone_from_slice" | "copy_from_slice" | "fill" => self.needs("Sequence", true),
                    _ => First::Stale,
                }
            }
            Expr::MethodCall(call) if self.is_read(call, "read_exact") => First::Refills,
            Expr::MethodCall(call) if mentions(&call.receiver, self.name) => {
                self.expr(&call.receiver).or_else(|| First::Stale)
            }
            Expr::Assign(it) if is_variable(&it.left, self.name) => self.expr(&it.right).or_else(|| First::Refills),
            Expr::Binary(both) => self.expr(&both.left).or_else(|| self.expr(&both.right).maybe()),
            Expr::Try(syn::ExprTry { expr, .. })
            | Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Unary(syn::ExprUnary { expr, .. })
            | Expr::Let(syn::ExprLet { expr, .. }) => self.expr(expr),
            Expr::Block(block) if block.label.is_none() => self.statements(&block.block.stmts),
            Expr::Block(it) => self.statements(&it.block.stmts).maybe(),
            Expr::Loop(it) => self.statements(&it.body.stmts).maybe(),
            Expr::If(it) => self.expr(&it.cond).or_else(|| {
                let otherwise = it.else_branch.as_ref().map_or(First::Nothing, |(_, it)| self.expr(it));
                self.statements(&it.then_branch.stmts).min(otherwise)
            }),
            Expr::Match(choice) => self.expr(&choice.expr).or_else(|| {
                let each = choice.arms.iter().map(|arm| match &arm.pat {
                    Pat::Guard(guarded) if mentions(&guarded.guard, self.name) => First::Stale,
                    _ => self.expr(&arm.body),
                });
                each.min().unwrap_or(First::Nothing)
            }),
            Expr::While(repeat) => match &*repeat.cond {
                Expr::Let(test) if self.reads_a_part(&test.expr, &test.pat, &repeat.body.stmts) => First::Nothing,
                condition => self.expr(condition).or_else(|| self.statements(&repeat.body.stmts).maybe()),
            },
            Expr::ForLoop(each) => self.expr(&each.expr).or_else(|| self.statements(&each.body.stmts).maybe()),
            _ => First::Stale,
        }
    }

    fn needs(&mut self, kind: &str, keeps_length: bool) -> First {
        self.keeps_length |= keeps_length;
        self.proof = self.proof.clone() & Answer::is(kind, self.name);
        First::Refills
    }

    /// `buffer` or `buffer[..]`.
    fn is_whole(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Index(part) => spelling(&part.index) == ".." && self.is_whole(&part.expr),
            _ => is_variable(expr, self.name),
        }
    }

    /// Whether the call is `reader.method(&mut buffer)`. If so, the reader must be a `Read`.
    fn is_read(&mut self, call: &ExprMethodCall, method: &str) -> bool {
        let is_lent = |argument: &Expr| matches!(argument, Expr::Reference(it) if self.is_whole(&it.expr));
        let reader = Place::of(&call.receiver).filter(|reader| call.method == method && (self.is_outer)(reader));
        let Some(reader) = reader.filter(|_| call.args.first().is_some_and(is_lent)) else { return false };
        self.proof = self.proof.clone() & Answer::is("Reader", &reader);
        self.needs("Sequence", true) == First::Refills
    }

    /// Whether the `pattern` binds the count of a `read`, and the `rest` looks only at `buffer[..count]`.
    fn reads_a_part(&mut self, value: &Expr, pattern: &Pat, rest: &[Stmt]) -> bool {
        let ([count], Some(call)) = (&names::bound_by(pattern)[..], read_behind(value)) else { return false };
        let (buffer, end, mut rest) = (Place::from(self.name.clone()), Place::from(count.ident.clone()), rest.to_vec());
        names::each(&mut rest, |expr, scope| {
            if let Expr::Index(part) = expr
                && let Expr::Range(ExprRange { limits: RangeLimits::HalfOpen(_), end: Some(written), .. }) =
                    &*part.index
                && scope.refers_to(&part.expr, &buffer)
                && scope.refers_to(written, &end)
            {
                *part.expr = parse_quote!(());
            }
            false
        });
        let is_only_use = names::free_in(value).iter().filter(|other| same(other, self.name)).count() == 1;
        count.mutability.is_none() && is_only_use && !mentions(&rest, self.name) && self.is_read(call, "read")
    }
}

impl First {
    fn or_else(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Nothing { next() } else { self }
    }

    /// For code that may not run.
    fn maybe(self) -> Self {
        self.min(Self::Nothing)
    }
}

/// The call whose success `value` is.
fn read_behind(value: &Expr) -> Option<&ExprMethodCall> {
    let gives_it_or_jumps = |arm: &syn::Arm| match (&names::bound_by(&arm.pat)[..], &*arm.body) {
        (_, Expr::Break(_) | Expr::Continue(_) | Expr::Return(_)) => true,
        ([count], body) => is_variable(body, &count.ident),
        _ => false,
    };
    match value {
        Expr::Try(inner) => read_behind(&inner.expr),
        Expr::Match(choice) if choice.arms.iter().all(gives_it_or_jumps) => read_behind(&choice.expr),
        Expr::MethodCall(it) if has_word(&it.method, "expect map_err unwrap") => read_behind(&it.receiver),
        Expr::MethodCall(call) => Some(call),
        _ => None,
    }
}

fn is_variable(expr: &Expr, name: &Ident) -> bool {
    Place::from(name.clone()).is(expr)
}

fn is_clear(expr: &Expr, name: &Ident) -> bool {
    let Expr::MethodCall(call) = expr else { return false };
    let (method, arguments) = (call.method.to_string(), call.args.to_token_stream().to_string());
    is_variable(&call.receiver, name) && matches!((&*method, &*arguments), ("clear", "") | ("truncate", "0"))
}

/// Whether the last use of the buffer empties it, and no item that has left the source can skip that.
fn is_emptied_last(name: &Ident, repeat: &Expr) -> bool {
    /// Takes out each `continue` that comes just after a `clear`.
    struct Cleared<'a>(&'a Ident);

    impl VisitMut for Cleared<'_> {
        fn visit_block_mut(&mut self, block: &mut Block) {
            if matches!(&block.stmts[..], [.., Stmt::Expr(clear, _), Stmt::Expr(Expr::Continue(_), _)] if is_clear(clear, self.0))
            {
                block.stmts.pop();
            }
            visit_mut::visit_block_mut(self, block);
        }
    }

    let Some(mut body) = markers::parts(&mut repeat.clone()).map(|(_, body)| body.clone()) else { return false };
    Cleared(name).visit_block_mut(&mut body);
    let Some(last) = last_that_empties(name, &body.stmts) else { return false };
    let first = body.stmts.iter().position(|it| has_word(it, "farm kernel")).unwrap_or(0).min(last);
    let later = &body.stmts[first..=last];
    let skips = |expr: &mut Expr, scope: &Scope| match expr {
        Expr::Continue(jump) => scope.is_to_loop(jump.label.as_ref(), jump.label.as_ref()).then_some(()),
        _ => None,
    };
    names::find(later, skips).is_none() && !has_unknown_macro(quote!(#(#later)*))
}

/// The place of the last statement that uses the buffer, if it leaves it empty.
fn last_that_empties(name: &Ident, statements: &[Stmt]) -> Option<usize> {
    let last = (0..statements.len()).rfind(|&at| mentions(&statements[at..=at], name))?;
    let is_shadowed = statements[..last].iter().any(|it| names::binds(it, name));
    let value = match &statements[last] {
        Stmt::Expr(Expr::ForLoop(each), _) if !mentions(&each.body.stmts, name) => &*each.expr,
        Stmt::Expr(value, _) => value,
        Stmt::Local(local) => &local.init.as_ref()?.expr,
        _ => return None,
    };
    let empties = match value {
        Expr::Block(block) if block.label.is_none() => last_that_empties(name, &block.block.stmts).is_some(),
        _ => is_clear(value, name) || takes_all(name, value),
    };
    (empties && !is_shadowed).then_some(last)
}

/// Whether the value's only use of the buffer is `drain(..)` or `mem::take`, with nothing that might pass over that.
fn takes_all(name: &Ident, value: &Expr) -> bool {
    let text = spelling(&value);
    (text.contains(&format!("{name}.drain(..)")) || text.contains(&format!("mem::take(&mut{name})")))
        && names::free_in(value).iter().filter(|other| same(other, name)).count() == 1
        && !(has_word(value, "| for if loop match while") || text.contains("&&"))
}
