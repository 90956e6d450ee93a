//! A loop's body, cut wherever a stage or an inner loop begins.

use super::scope::{Declared, Known, Surroundings};
use crate::parse::forks;
use crate::parse::markers::is_stand_in;
use crate::parse::stream::{Header, Keys, Stream};
use crate::syntax::ident::{is_capitalized, name_of, same};
use crate::syntax::macro_call;
use crate::syntax::names::{self, Observer, Scope};
use crate::syntax::tokens::has_word;
use proc_macro2::Ident;
use quote::ToTokens;
use std::collections::HashMap;
use syn::visit_mut::VisitMut;
use syn::{Expr, Item, Pat, PatIdent, Stmt};

/// How a segment begins.
#[derive(Clone)]
pub enum Start {
    For(Box<Pat>),
    While(Box<Expr>),
    Loop,
    Cut,
}

/// The statements of one stage that are in one loop of the nest.
pub struct Segment {
    pub stage: usize,
    /// How many inner loops it is in.
    pub level: usize,
    pub start: Start,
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
        match &mut self.start {
            Start::For(pattern) => walker.bind(pattern),
            Start::While(condition) => walker.visit_expr_mut(condition),
            Start::Loop | Start::Cut => {}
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

    fn bind(&mut self, variables: impl IntoIterator<Item = Declared>, level: usize) {
        self.bound.extend(variables.into_iter().map(|variable| (variable.text.clone(), (variable, level))));
    }

    pub fn header_bindings(&self) -> Vec<PatIdent> {
        match &self.start {
            Start::For(pattern) => names::bound_by(pattern),
            Start::While(condition) => names::bound_by_condition(condition),
            Start::Loop | Start::Cut => Vec::new(),
        }
    }

    /// The one that comes after it, so far with no statement.
    fn next(&self, stage: usize, level: usize, start: Start) -> Self {
        let in_statements = self.statements.iter().flat_map(|statement| {
            let value = if let Stmt::Local(syn::Local { pat: Pat::Ident(_), init: Some(init), .. }) = statement {
                Some(&init.expr)
            } else {
                None
            };
            let known = value.map_or(Known::Nothing, |value| Known::of_value(value));
            names::bound_by_statement(statement)
                .into_iter()
                .map(move |binding| Declared { known, ..Declared::of(&binding) })
        });
        let own = self.header_bindings().iter().map(Declared::of).chain(in_statements).collect::<Vec<_>>();
        let mut next =
            Self { stage, level, start, statements: Vec::new(), tail: Vec::new(), bound: self.bound.clone() };
        next.bind(own.into_iter().filter(|variable| !is_capitalized(&variable.name)), self.level);
        next
    }
}

pub fn split(stream: &Stream, around: &Surroundings) -> Vec<Segment> {
    let start = match &stream.header {
        Header::For { pattern, .. } => Start::For(pattern.clone()),
        Header::While { condition } => Start::While(condition.clone()),
        Header::Loop { .. } => Start::Loop,
    };
    let bound = stream.attr.buffers.iter().map(|name| (name_of(name), (Declared::mutable(name), 0))).collect();
    let mut segments = vec![Segment { stage: 0, level: 0, start, statements: Vec::new(), tail: Vec::new(), bound }];
    for (at, stage) in stream.stages.iter().enumerate() {
        if let Some(last) = segments.last_mut().filter(|_| at > 0) {
            let keys = Vec::from_iter(stage.attr.farm.iter().flat_map(|farm| farm.keys()).cloned());
            last.tail.extend(keys.iter().filter(|_| stage.keys == Keys::InTail).cloned());
            // What a farm in a branch binds and sees is that branch's.
            let level = last.level;
            let is_outside = |segment: &&Segment| {
                let stage = &stream.stages[segment.stage];
                !stage.is_in_branch || stage.attr.farm.is_none()
            };
            let mut next = segments.iter().rfind(is_outside).expect("the source is").next(at, level, Start::Cut);
            next.bind(stage.in_scope.iter().map(Declared::of), level);
            for statement in segments
                .iter_mut()
                .filter(|_| matches!(stage.keys, Keys::InPiece(_)))
                .flat_map(|segment| &mut segment.statements)
            {
                if let Some((_, block)) =
                    forks::as_piece(statement).filter(|&(piece, _)| stage.keys == Keys::InPiece(piece))
                {
                    block.stmts.push(syn::parse_quote!((#(#keys,)*);));
                }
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
            let start = match (&fans.next().expect("each stand-in has a loop").shell, &*header.expr) {
                (Expr::ForLoop(each), items) => {
                    last.tail.push(items.clone());
                    Start::For(each.pat.clone())
                }
                (Expr::While(_), Expr::If(test)) => Start::While(test.cond.clone()),
                _ => Start::Loop,
            };
            let next = last.next(at, last.level + 1, start);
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
        let is_name = |word: &str| definition.ident.as_ref().is_some_and(|name| name == word);
        let is_called = segment.statements.iter().any(|statement| has_word(statement.to_token_stream(), &is_name));
        let words = macro_call::possible_variables(definition.mac.tokens.clone());
        let is_hidden = |word: &Ident| {
            around.find(word).is_some() && (segment.find(word).is_some() || own.iter().any(|name| same(name, word)))
        };
        if is_called && !words.iter().any(is_hidden) {
            segment.statements.insert(0, Stmt::Item(Item::Macro(definition.clone())));
        }
    }
}
