//! The ways out of a loop. A macro that we don't know may hold any.

use super::{Answer, Line, Surroundings};
use crate::parse::{Stream, chain::Stop, is_stand_in};
use crate::syntax::{
    Observer, Scope, find_call, has_unknown_macro, has_word, is_among, macro_call, macro_call::Arguments, names,
};
use proc_macro2::Span;
use quote::quote;
use syn::{Expr, Lifetime, Macro};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Leads {
    /// To the code after the loop.
    Onward,
    /// To the end of what has this label.
    Past(Lifetime),
    /// To the next iteration of the loop that has it.
    Again(Lifetime),
    Return,
    Error,
    /// To the code after a chain, whose consumer has met an error or a `None`.
    Failure,
    /// Out of the process.
    Process,
}

impl Leads {
    /// Whether it is a normal way to end the loop.
    pub fn is_no_failure(&self) -> bool {
        !self.is_error() && *self != Self::Process
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error | Self::Failure)
    }
}

pub struct Exit {
    pub leads: Leads,
    pub line: Line,
    /// As in "the `break`".
    pub name: String,
    /// Only a chain's consumer leaves that to the types.
    pub is_possible: Answer,
}

/// For each stage, the first exit that leads to each place.
pub struct Exits(Vec<Vec<Exit>>);

impl Exits {
    pub fn of(stream: &Stream, around: &Surroundings) -> Self {
        let mut finder = Finder { stream, around, is_in_inner_loop: false, found: Vec::new() };
        let each = stream.stages.iter().map(|stage| {
            for statement in &stage.statements {
                finder.is_in_inner_loop |= is_stand_in(statement);
                names::walk(&mut statement.clone(), &mut finder);
                find_call(statement, "exit")
                    .into_iter()
                    .for_each(|span| finder.add(Leads::Process, "the `exit`", span));
            }
            std::mem::take(&mut finder.found)
        });
        let mut all: Vec<Vec<Exit>> = each.collect();
        if let Some(Stop { call, is_only_at_a_failure, filled }) =
            stream.attr.chain.as_ref().and_then(|it| it.stop.as_ref())
        {
            let (leads, name) = match is_only_at_a_failure {
                true => (Leads::Failure, format!("a failure that may end the `{call}`")),
                false => (Leads::Onward, format!("an early end of the `{call}`")),
            };
            let is_possible = !Answer::any(filled.iter().map(|filled| Answer::points_to("Insatiable", filled)));
            all[stream.stages.len() - 1].push(Exit { leads, name, line: Line(call.span()), is_possible });
        }
        Self(all)
    }

    /// Those that a stage runs ahead of: every later stage's, and a farm's own.
    pub fn after(&self, stream: &Stream, stage: usize) -> Vec<&Exit> {
        self.from(stage + usize::from(stream.stages[stage].attr.farm.is_none()))
    }

    /// Those of this stage and of the later ones.
    pub fn from(&self, stage: usize) -> Vec<&Exit> {
        let mut distinct: Vec<&Exit> = Vec::new();
        for exit in self.0.iter().skip(stage).flatten() {
            distinct.extend(distinct.iter().all(|other| other.leads != exit.leads).then_some(exit));
        }
        distinct
    }

    pub fn may_have_any(&self) -> bool {
        !matches!(self.has_any(), Answer::Known(false))
    }

    pub fn has_any(&self) -> Answer {
        let all = self.0.iter().flatten().filter(|exit| exit.leads != Leads::Process);
        Answer::any(all.map(|exit| exit.is_possible.clone()))
    }
}

struct Finder<'a> {
    stream: &'a Stream,
    around: &'a Surroundings,
    is_in_inner_loop: bool,
    found: Vec<Exit>,
}

impl Finder<'_> {
    fn add(&mut self, leads: Leads, name: &str, span: Span) {
        if self.found.iter().all(|other| other.leads != leads) {
            self.found.push(Exit { leads, name: name.to_owned(), line: Line(span), is_possible: true.into() });
        }
    }

    /// Where a `break` with this label leads, if out of the loop.
    fn target(&self, label: Option<&Lifetime>, scope: &Scope) -> Option<Leads> {
        match label {
            None => (scope.loops == 0 && !self.is_in_inner_loop && !self.stream.attr.is_map).then_some(Leads::Onward),
            Some(label) if scope.has_label(label) => None,
            Some(_) if label == self.stream.label.as_ref() => Some(Leads::Onward),
            Some(label) => self.stream.outer.iter().find(|it| it.0.name == *label).map(|_| Leads::Past(label.clone())),
        }
    }

    /// The walk finds the jumps among arguments that are expressions. Other tokens, and a definition in this function, are searched.
    fn macro_call(&mut self, call: &Macro, scope: &Scope) {
        let (name, span) = (macro_call::name(call), call.bang_token.span);
        let definition = self.around.definition_of(&name).map(|it| it.mac.tokens.clone());
        let is_known = macro_call::is_known_name(&name) && definition.is_none();
        let is_read = is_known && !matches!(Arguments::of(call), Arguments::Unknown);
        let (arguments, is_unknown) = ((!is_read).then_some(&call.tokens), !is_known && definition.is_none());
        let tokens = quote!(#definition #arguments);
        let is_unknown = is_unknown || has_unknown_macro(tokens.clone());
        let may_have = |wanted: &str| has_word(&tokens, wanted);

        let is_error = is_known && is_among(&name, "bail ensure");
        let what = if is_error { format!("the `{name}!`") } else { format!("an exit that may be in the `{name}!`") };
        let labels = self.stream.label.iter().chain(self.stream.outer.iter().map(|(outer, _)| &outer.name));
        let labels = labels.filter(|label| may_have(&label.ident.to_string())).map(Some);
        let breaks = labels.chain((is_unknown || may_have("break")).then_some(None));
        // A label that is given to a macro may be continued, which passes over less.
        let breaks = breaks.filter_map(|label| match self.target(label, scope)? {
            Leads::Past(label) => Some(Leads::Again(label)),
            leads => Some(leads),
        });
        let mut all = Vec::from_iter(breaks);
        all.extend((is_unknown || may_have("return")).then_some(Leads::Return));
        all.extend((is_error || may_have("? bail ensure")).then_some(Leads::Error));
        all.into_iter().for_each(|leads| self.add(leads, &what, span));
    }
}

impl Observer for Finder<'_> {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        match &*expr {
            Expr::Try(question) => self.add(Leads::Error, "the `?`", question.question_token.span),
            Expr::Return(leave) => {
                let leads = if leave.expr.as_deref().is_some_and(is_error) { Leads::Error } else { Leads::Return };
                self.add(leads, "the `return`", leave.return_token.span);
            }
            Expr::Break(jump) => {
                if let Some(leads) = self.target(jump.label.as_ref(), scope) {
                    self.add(leads, "the `break`", jump.break_token.span);
                }
            }
            Expr::Continue(jump) => {
                if let Some(Leads::Past(label)) = self.target(jump.label.as_ref(), scope) {
                    self.add(Leads::Again(label), "the `continue`", jump.continue_token.span);
                }
            }
            Expr::Macro(call) => self.macro_call(&call.mac, scope),
            _ => {}
        }
        names::is_body_of_its_own(expr)
    }

    fn statement_macro(&mut self, call: &Macro, scope: &Scope) {
        self.macro_call(call, scope);
    }
}

fn is_error(value: &Expr) -> bool {
    match value {
        Expr::MethodCall(call) => is_error(&call.receiver),
        _ => names::callee(value).is_some_and(|name| name == "Err"),
    }
}
