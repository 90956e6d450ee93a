//! The statements of one loop of a nest, with a cut before each stage. Pieces go back into their forks here.

use super::iteration::Segments;
use super::{Expansion, drops, lend};
use crate::analyze::Segment;
use crate::parse::{Header, Keys, forks, forks::Fork, forks::Part, forks::StageId};
use crate::syntax::{Scope, hidden, relocated};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use std::collections::HashMap;
use syn::{Expr, Stmt};

/// A segment whose code uses what it is lent.
struct Prepared {
    segment: Segment,
    borrowed: lend::Borrowed,
}

struct Body<'a, 'e> {
    expansion: &'a Expansion<'e>,
    level: usize,
    prepared: Vec<Prepared>,
    /// Each piece's stage and statements.
    pieces: HashMap<usize, (usize, Vec<Stmt>)>,
    first_stage: Option<&'a Ident>,
}

/// The turns that may not have ended at a point.
type Turns = Vec<Ident>;

impl Expansion<'_> {
    /// All the segments of one level, and inside the last of them those of the deeper ones. Also returns how the first
    /// begins, and what it is lent, which comes before the loop's header.
    pub fn body(
        &self,
        segments: &mut Segments,
        first_stage: Option<&Ident>,
    ) -> (Option<Header>, TokenStream, TokenStream) {
        let level = segments[0].1.level;
        let mut body = Body { expansion: self, level, prepared: Vec::new(), pieces: HashMap::new(), first_stage };
        while let Some((at, mut segment)) = segments.pop_front_if(|(_, next)| next.level == level) {
            let borrowed = lend::in_segment(self, at, &mut segment);
            if self.stream.stages[segment.stage].attr.farm.is_none() {
                self.prepare(&mut segment, segments);
            }
            segment.statements.retain_mut(|statement| {
                let Some((number, block)) = forks::as_piece(statement) else { return true };
                body.pieces.insert(number, (segment.stage, block.stmts.split_off(1)));
                false
            });
            body.prepared.push(Prepared { segment, borrowed });
        }
        let first = &body.prepared[0];
        let mut turns = first.borrowed.turns.clone();
        let mut code = body.statements(first, &turns);
        for (before, next) in body.prepared.iter().zip(&body.prepared[1..]) {
            let stage = &self.stream.stages[next.segment.stage];
            if !stage.is_in_branch {
                code.extend([
                    body.enter(stage.id, &before.segment.tail, &[], &mut turns),
                    body.statements(next, &turns),
                ]);
            }
        }
        if let Some(Prepared { segment, borrowed }) = body.prepared.last().filter(|_| !segments.is_empty()) {
            code.extend(self.inner_loop(segment.tail.first(), [&borrowed.shared_turns, &turns], segments));
        }
        (first.segment.header.clone(), first.borrowed.bindings(&[]), code)
    }

    /// Makes the changes to a sequential segment's statements that don't come from what it is lent.
    fn prepare(&self, segment: &mut Segment, later: &Segments) {
        if !later.is_empty() && segment.statements.iter().any(|statement| drops::dropped_by(statement).is_some()) {
            let code = later.iter().flat_map(|(_, later)| {
                let tail = later.tail.iter().map(|expr| Stmt::Expr(expr.clone(), None));
                later.statements.iter().cloned().chain(later.header.as_ref().and_then(Header::condition)).chain(tail)
            });
            drops::wrap_what_is_dropped(segment, &Vec::from_iter(code), self.stream.stages[segment.stage].awaits);
        }
        let (level, is_at_home) = (segment.level, self.stream.is_at_home(segment.stage));
        let mut rewrite: &mut dyn FnMut(&mut Expr, &Scope) -> bool = &mut |expr, scope| match is_at_home {
            true => self.exits.keep_at_home(expr, scope, level),
            false => !self.around.may_box_errors || self.exits.check_errors(expr),
        };
        segment.walk(&mut rewrite);
    }
}

impl Body<'_, '_> {
    /// Those of a sequential segment that aren't in a fork, and its forks.
    fn statements(&self, Prepared { segment, .. }: &Prepared, turns: &Turns) -> TokenStream {
        let stream = self.expansion.stream;
        let statements = segment.statements.iter().filter(|_| stream.stages[segment.stage].attr.farm.is_none());
        let each = statements.map(|statement| match forks::as_mark(forks::FORK, statement) {
            Some(nth) => self.parts(std::slice::from_ref(&stream.forks[nth]), segment.stage, turns.clone()),
            None => statement.to_token_stream(),
        });
        each.collect()
    }

    /// The cut before a stage, and what the stage is lent, or a farm's statement. `tail` is that of the segment before.
    fn enter(&self, id: StageId, tail: &[Expr], bound: &[Ident], turns: &mut Turns) -> TokenStream {
        let (expansion, at) = (self.expansion, self.expansion.stream.position(id));
        let (stage, span) = (&expansion.stream.stages[at], hidden(expansion.stream.stages[at].attr.at.span));
        let (mut code, keys) = match stage.keys {
            Keys::InTail => (quote!(), tail.to_vec()),
            Keys::AsWritten => (quote!(), stage.keys().cloned().collect()),
            Keys::InPiece(piece) => match &self.pieces[&piece].1[..] {
                [hoisted @ .., Stmt::Expr(Expr::Tuple(keys), _)] => {
                    (quote!(#(#hoisted)*), keys.elems.iter().cloned().collect())
                }
                _ => unreachable!("the piece ends in the keys"),
            },
        };
        let leaves = self.first_stage.map(|name| relocated(name, span)).into_iter();
        let ends = lend::end_turns(&std::mem::take(turns), span);
        let last = code!(span=> #ends #(#[allow(unused_assignments)] { #leaves = __rt::FirstStage; __rt::consume(#leaves); })*);
        code.extend(expansion.cut(at, self.level, &keys, &last));
        if let Some(farm) = &stage.attr.farm {
            let (statement, own) = expansion.farm(at, farm);
            *turns = own;
            return quote!(#code #statement);
        }
        if at + 1 == expansion.stream.stages.len() && expansion.console.is_some() && !expansion.stream.is_relaxed() {
            code.extend(code!(span=> #[allow(unreachable_code)] unsafe { __step.print_earlier_text() };));
        }
        let own = self.prepared.iter().find(|own| own.segment.stage == at).expect("the stage is of this level");
        let bindings = own.borrowed.bindings(bound);
        turns.clone_from(&own.borrowed.turns);
        quote!(#code #bindings)
    }

    /// `stage` is the one that the fork around them began in.
    fn parts(&self, parts: &[Part], mut stage: usize, mut turns: Turns) -> TokenStream {
        let (stream, mut code) = (self.expansion.stream, TokenStream::new());
        for part in parts {
            match part {
                Part::Enter(id, bound) => {
                    stage = stream.position(*id);
                    code.extend(self.enter(*id, &[], bound, &mut turns));
                }
                Part::Piece(piece) => code.extend(self.pieces[piece].1.iter().map(ToTokens::to_token_stream)),
                Part::Loose(piece, bound) => {
                    let (own, statements) = &self.pieces[piece];
                    code.extend((*own != stage).then(|| self.enter(stream.stages[*own].id, &[], bound, &mut turns)));
                    code.extend(quote!(#(#statements)*));
                }
                Part::Tokens(tokens) => code.extend(tokens.clone()),
                Part::Fork(before, fork, after) => {
                    code.extend([before.clone(), self.fork(fork, stage, &turns), after.clone()])
                }
            }
        }
        code
    }

    fn fork(&self, fork: &Fork, stage: usize, turns: &Turns) -> TokenStream {
        let branch = |parts: &Vec<Part>| {
            let code = self.parts(parts, stage, turns.clone());
            code!(self.expansion.stream.attr.at=> { #code })
        };
        let header_of = |piece: &usize| match self.pieces[piece].1.last() {
            Some(Stmt::Expr(header, _)) => header,
            _ => unreachable!("the piece is the header"),
        };
        match fork {
            Fork::Block(before, parts) => TokenStream::from_iter([before.clone(), branch(parts)]),
            Fork::If { header, then, otherwise } => {
                let Expr::If(syn::ExprIf { attrs, if_token, cond, .. }) = header_of(header) else {
                    unreachable!("it is an `if`")
                };
                let (then, otherwise) = (branch(then), otherwise.iter().map(branch));
                quote!(#(#attrs)* #if_token #cond #then #(else #otherwise)*)
            }
            Fork::Match { header, arms } => {
                let Expr::Match(mut choice) = header_of(header).clone() else { unreachable!("it is a `match`") };
                for (arm, parts) in choice.arms.iter_mut().zip(arms) {
                    *arm.body = Expr::Verbatim(branch(parts));
                }
                choice.into_token_stream()
            }
        }
    }
}
