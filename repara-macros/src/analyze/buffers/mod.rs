//! Follows a buffer through an iteration, to see that nothing depends on what an earlier one left in it.
//!
//! That holds in two cases. Each iteration *refills* the buffer before it looks at it. Or each *empties* it at its end, and
//! then the runtime empties each new clone in the same way.

mod calls;
mod paths;

use super::scope::{Origin, Surroundings};
use crate::syntax::ident::same;
use crate::syntax::jumps::has_word;
use crate::syntax::names::{self, is_among};
use crate::syntax::place::Place;
use proc_macro2::{Ident, Span};
use quote::ToTokens;
use syn::{Expr, Lifetime};

/// What is known of the buffer on all the paths to a point.
#[derive(Clone)]
struct Contents {
    /// It may hold something from before the iteration.
    is_stale: bool,
    /// While it is stale, the fields and elements that have been set.
    set: Vec<String>,
    /// What emptied it, if nothing has changed it since.
    emptied_by: Option<Expr>,
    /// It has been looked at since it was last changed.
    is_seen: bool,
}

/// `None` where no path leads.
type State = Option<Contents>;

fn join(one: State, other: State) -> State {
    let (Some(one), Some(other)) = (&one, &other) else { return one.or(other) };
    let has = |contents: &Contents, part| !contents.is_stale || contents.set.contains(part);
    let set = one.set.iter().chain(&other.set).filter(|part| has(one, part) && has(other, part)).cloned().collect();
    let is_same = |by: &Expr| other.emptied_by.as_ref().is_some_and(|other| text(other) == text(by));
    let (is_stale, is_seen) = (one.is_stale || other.is_stale, one.is_seen || other.is_seen);
    Some(Contents { is_stale, set, emptied_by: one.emptied_by.clone().filter(is_same), is_seen })
}

fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string()
}

/// A loop or a labelled block, and the states in which it is jumped to.
#[derive(Default)]
struct Target {
    label: Option<Lifetime>,
    is_block: bool,
    continued: State,
    broken: State,
}

pub struct Life {
    /// Where an iteration may see what an earlier one left.
    pub stale_use: Option<Span>,
    /// What each iteration ends with, if they all empty it.
    pub emptied_by: Option<Expr>,
    /// The loop leaves it empty too.
    pub is_left_empty: bool,
}

struct Follower<'a> {
    name: &'a Ident,
    around: &'a Surroundings,
    is_sized: bool,
    /// If a stream inside the loop has this buffer: whether that reads the value from before it.
    stream_reads: Option<bool>,
    state: State,
    is_shadowed: bool,
    targets: Vec<Target>,
    /// Each use while it is stale, with the part that is used, and the parts that had been set.
    stale_uses: Vec<(Span, Option<String>, Vec<String>)>,
    /// The parts that are set anywhere. `None` is any of them.
    changed: Vec<Option<String>>,
    /// The branch that the walk is in is taken at the end of the input, where a read has added nothing.
    is_at_end_of_input: bool,
    is_left_empty: bool,
}

/// Follows `name` through the loop `repeat`. `stream_reads` is for a loop around the one that has the buffer.
pub fn follow(name: &Ident, repeat: &Expr, around: &Surroundings, stream_reads: Option<bool>) -> Life {
    let is_sized = around.find(name).is_some_and(|(_, variable)| match &variable.origin {
        Origin::Value(value, _) => has_word(value.to_token_stream(), &|word| word == ";"),
        _ => false,
    });
    let mut follower = Follower {
        name,
        around,
        is_sized,
        stream_reads,
        state: Some(Contents { is_stale: true, set: Vec::new(), emptied_by: None, is_seen: false }),
        is_shadowed: false,
        targets: Vec::new(),
        stale_uses: Vec::new(),
        changed: Vec::new(),
        is_at_end_of_input: false,
        is_left_empty: true,
    };
    let ended = follower.iteration(&mut repeat.clone()).continued;
    let Follower { stale_uses, changed, is_left_empty, .. } = follower;
    let depends = |part: &Option<String>, set: &[String]| {
        let is_unset = |changed: &String| !set.contains(changed) && part.as_ref().is_none_or(|part| part == changed);
        !part.as_ref().is_some_and(|part| set.contains(part))
            && changed.iter().any(|it| it.as_ref().is_none_or(is_unset))
    };
    let stale_use = stale_uses.iter().find(|(_, part, set)| depends(part, set)).map(|&(span, ..)| span);
    Life { stale_use, emptied_by: ended.and_then(|contents| contents.emptied_by), is_left_empty }
}

impl Follower<'_> {
    fn is_it(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Paren(syn::ExprParen { expr, .. })
            | Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => self.is_it(expr),
            _ => {
                !self.is_shadowed
                    && Place::of(expr).is_some_and(|place| place.variable().is_some_and(|name| same(name, self.name)))
            }
        }
    }

    /// The buffer, or a slice from its start.
    fn is_front(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Index(part) => {
                let is_from_start = matches!(&*part.index, Expr::Range(range) if range.start.as_ref().is_none_or(|start| text(start) == "0"));
                is_from_start && self.is_it(&part.expr)
            }
            Expr::MethodCall(call) => {
                is_among(&call.method.to_string(), "as_mut as_mut_slice") && self.is_it(&call.receiver)
            }
            _ => self.is_it(expr),
        }
    }

    /// The name of a field, or of an element with a constant index.
    fn part(&self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::Field(field) if self.is_it(&field.base) => Some(text(&field.member)),
            Expr::Index(part) if self.is_it(&part.expr) && matches!(*part.index, Expr::Lit(_)) => {
                Some(text(&part.index))
            }
            _ => None,
        }
    }

    fn mentions(&self, expr: &Expr) -> bool {
        !self.is_shadowed && names::free_in_expr(expr).iter().any(|name| same(name, self.name))
    }

    fn read(&mut self, span: Span, part: Option<String>) {
        if let Some(contents) = &mut self.state {
            contents.is_seen = true;
            self.stale_uses.extend(contents.is_stale.then(|| (span, part, contents.set.clone())));
        }
    }

    /// A change that keeps some of what it held.
    fn change(&mut self, span: Span, part: Option<String>) {
        self.read(span, part.clone());
        self.changed.push(part);
        self.state.iter_mut().for_each(|contents| (contents.emptied_by, contents.is_seen) = (None, false));
    }

    fn set(&mut self, part: String) {
        self.changed.push(Some(part.clone()));
        if let Some(contents) = &mut self.state {
            contents.set.push(part);
            contents.emptied_by = None;
        }
    }

    fn refill(&mut self, emptied_by: Option<Expr>) {
        self.changed.push(None);
        self.state =
            self.state.take().map(|_| Contents { is_stale: false, set: Vec::new(), emptied_by, is_seen: false });
    }
}
