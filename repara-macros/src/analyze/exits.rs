//! The ways out of a loop that are written in it.

use crate::parse::markers::is_stand_in;
use crate::parse::stream::Stream;
use crate::syntax::macro_call;
use crate::syntax::names::{self, Observer, Scope};
use proc_macro2::Span;
use syn::{Expr, Lifetime, Macro, Stmt};

#[derive(Clone, PartialEq)]
pub enum Leads {
    /// To the code after the loop.
    Onward,
    /// To the end of what has this label.
    Past(Lifetime),
    /// To the next iteration of the loop that has it.
    Again(Lifetime),
    Return,
    Error,
}

#[derive(Clone)]
pub struct Exit {
    pub leads: Leads,
    pub word: String,
    pub span: Span,
}

/// Each stage's exits. `stream` is as it was written.
pub fn of_stages(stream: &Stream) -> Vec<Vec<Exit>> {
    let mut is_in_inner_loop = false;
    let each = stream.stages.iter().map(|stage| {
        let of_statement = |statement| {
            is_in_inner_loop |= is_stand_in(statement);
            of_statement(stream, statement, is_in_inner_loop)
        };
        stage.statements.iter().flat_map(of_statement).collect()
    });
    each.collect()
}

pub fn of_statement(stream: &Stream, statement: &Stmt, is_in_inner_loop: bool) -> Vec<Exit> {
    let mut finder = Finder { stream, is_in_inner_loop, found: Vec::new() };
    names::walk(&mut [statement.clone()], &mut finder);
    finder.found
}

struct Finder<'a> {
    stream: &'a Stream,
    is_in_inner_loop: bool,
    found: Vec<Exit>,
}

impl Finder<'_> {
    fn add(&mut self, leads: Option<Leads>, word: &str, span: Span) {
        self.found.extend(leads.map(|leads| Exit { leads, word: word.to_owned(), span }));
    }
}

impl Observer for Finder<'_> {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        let is_outer = |label: &Lifetime| self.stream.outer.iter().any(|(outer, _)| outer.name == *label);
        match &*expr {
            Expr::Closure(_) | Expr::Async(_) | Expr::Const(_) => return true,
            Expr::Try(question) => self.add(Some(Leads::Error), "?", question.question_token.span),
            Expr::Return(leave) => {
                let leads = if leave.expr.as_deref().is_some_and(is_error) { Leads::Error } else { Leads::Return };
                self.add(Some(leads), "return", leave.return_token.span);
            }
            Expr::Break(jump) => {
                let leads = match &jump.label {
                    None => (scope.loops == 0 && !self.is_in_inner_loop).then_some(Leads::Onward),
                    Some(label) if scope.has_label(label) => None,
                    Some(_) if jump.label == self.stream.label => Some(Leads::Onward),
                    Some(label) => is_outer(label).then(|| Leads::Past(label.clone())),
                };
                self.add(leads, "break", jump.break_token.span);
            }
            Expr::Continue(jump) => {
                let label = jump.label.as_ref().filter(|label| !scope.has_label(label) && is_outer(label));
                self.add(label.cloned().map(Leads::Again), "continue", jump.continue_token.span);
            }
            Expr::Macro(call) => self.statement_macro(&call.mac, scope),
            _ => {}
        }
        false
    }

    fn statement_macro(&mut self, call: &Macro, _: &Scope) {
        let name = macro_call::name(call);
        self.add(
            names::is_among(&name, "bail ensure").then_some(Leads::Error),
            &format!("{name}!"),
            call.bang_token.span,
        );
    }
}

fn is_error(value: &Expr) -> bool {
    match value {
        Expr::MethodCall(call) => is_error(&call.receiver),
        _ => names::callee(value).is_some_and(|name| name == "Err"),
    }
}
