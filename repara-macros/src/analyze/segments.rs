//! A loop's body, cut wherever a stage or an inner loop begins.

use super::{Declared, Known, Surroundings};
use crate::parse::{Header, Keys, Stream, forks, is_stand_in};
use crate::syntax::{Observer, Scope, has_word, is_capitalized, macro_call, name_of, names, same, spelling};
use proc_macro2::Ident;
use std::collections::HashMap;
use syn::visit_mut::VisitMut;
use syn::{Expr, Item, Pat, PatIdent, Stmt};

/// The statements of one stage that are in one loop of the nest.
#[derive(Default)]
pub struct Segment {
    pub stage: usize,
    /// How many inner loops it is in.
    pub level: usize,
    /// That of the loop that it begins, if it does.
    pub header: Option<Header>,
    pub statements: Vec<Stmt>,
    /// What is evaluated after them: the next farm's keys, or the items of an inner `for`.
    pub tail: Vec<Expr>,
    /// The item's variables at its start, each with its level.
    bound: HashMap<String, (Declared, usize)>,
}

impl Segment {
    /// Shows `observer` its code, in which the variables of outer levels are free.
    pub fn walk(&mut self, observer: &mut impl Observer) {
        let own = self.own_variables();
        let mut walker = names::walker(&own, observer);
        match &mut self.header {
            Some(Header::For { pattern, .. }) => walker.bind(pattern),
            Some(Header::While { condition }) => walker.visit_expr_mut(condition),
            _ => {}
        }
        self.statements.iter_mut().for_each(|statement| walker.visit_stmt_mut(statement));
        self.tail.iter_mut().for_each(|expr| walker.visit_expr_mut(expr));
    }

    /// Those of its own level, at its start.
    pub fn own_variables(&self) -> Scope<'static> {
        Scope::with(self.bound.values().filter(|(_, level)| *level == self.level).map(|(variable, _)| &variable.name))
    }

    pub fn find(&self, name: &Ident) -> Option<&(Declared, usize)> {
        self.bound.get(&name_of(name))
    }

    fn bind(&mut self, variables: impl Iterator<Item = Declared>, level: usize) {
        self.bound.extend(variables.filter(|it| !is_capitalized(&it.name)).map(|it| (it.text.clone(), (it, level))));
    }

    pub fn header_bindings(&self) -> Vec<PatIdent> {
        self.header.iter().flat_map(Header::bindings).collect()
    }

    /// The one that comes after it, so far with no statement.
    fn next(&self, stage: usize, level: usize, header: Option<Header>) -> Self {
        let declared_by = |statement: &Stmt| {
            let known = match statement {
                Stmt::Local(syn::Local { pat: Pat::Ident(_), init: Some(init), .. }) => Known::of_value(&init.expr),
                _ => Known::Nothing,
            };
            names::bound_by_statement(statement).into_iter().map(move |it| Declared { known, ..Declared::of(&it) })
        };
        let mut next = Self { stage, level, header, bound: self.bound.clone(), ..Self::default() };
        next.bind(self.header_bindings().iter().map(Declared::of), self.level);
        next.bind(self.statements.iter().flat_map(declared_by), self.level);
        next
    }
}

pub fn split(stream: &Stream, around: &Surroundings) -> Vec<Segment> {
    let mut segments = vec![Segment { header: Some(stream.header.clone()), ..Segment::default() }];
    segments[0].bind(stream.attr.buffers.iter().map(Declared::mutable), 0);
    for (at, stage) in stream.stages.iter().enumerate() {
        if let Some(last) = segments.last_mut().filter(|_| at > 0) {
            let keys = Vec::from_iter(stage.keys().cloned());
            last.tail.extend(keys.iter().filter(|_| stage.keys == Keys::InTail).cloned());
            // What a farm in a branch binds and sees is that branch's.
            let level = last.level;
            let before =
                segments.iter().rfind(|it| !stream.stages[it.stage].is_farm_in_branch()).expect("the source is none");
            let mut next = before.next(at, level, None);
            next.bind(stage.in_scope.iter().map(Declared::of), level);
            if let Keys::InPiece(piece) = stage.keys {
                let statements = segments.iter_mut().flat_map(|segment| &mut segment.statements);
                forks::piece_among(statements, piece).stmts.push(syn::parse_quote!((#(#keys,)*);));
            }
            segments.push(next);
        }
        let mut fans = stage.fans.iter();
        for statement in &stage.statements {
            let last = segments.last_mut().expect("there is one");
            let (Stmt::Local(syn::Local { init: Some(header), .. }), true) = (statement, is_stand_in(statement)) else {
                last.statements.push(statement.clone());
                continue;
            };
            // The stand-in has the header as the earlier passes have left it.
            let header = match (&fans.next().expect("each stand-in has a loop").shell, &*header.expr) {
                (Expr::ForLoop(each), _) => Header::For { pattern: each.pat.clone(), items: header.expr.clone() },
                (Expr::While(_), Expr::If(test)) => Header::While { condition: test.cond.clone() },
                _ => Header::Loop { may_break: true },
            };
            last.tail.extend(header.expr().filter(|_| matches!(header, Header::For { .. })).cloned());
            let next = last.next(at, last.level + 1, Some(header));
            segments.push(next);
        }
    }
    segments.iter_mut().for_each(|segment| repeat_macros(segment, around));
    segments
}

/// A macro from before the loop would reach the variables themselves, past what the stage is lent. So the stage gets a copy.
fn repeat_macros(segment: &mut Segment, around: &Surroundings) {
    let own: Vec<Ident> = segment.header_bindings().into_iter().map(|binding| binding.ident).collect();
    for definition in around.macros_that_may_change().collect::<Vec<_>>().into_iter().rev() {
        let name = spelling(&definition.ident);
        let is_called = segment.statements.iter().any(|statement| has_word(statement, &name));
        let words = macro_call::possible_variables(definition.mac.tokens.clone());
        let is_hidden = |word: &Ident| {
            around.find(word).is_some() && (segment.find(word).is_some() || own.iter().any(|name| same(name, word)))
        };
        if is_called && !words.iter().any(is_hidden) {
            segment.statements.insert(0, Stmt::Item(Item::Macro(definition.clone())));
        }
    }
}
