//! Which outer variables a farm writes to, and by which statements. Those are *deferred*: see the runtime's `writes` module.
//!
//! A method's name can't tell whether it changes its receiver. Such a variable is *open*: the compiler finds out, and
//! leaves the statement in the farm if it only reads.

use super::operands::{self, Parts};
use super::{Answer, Flow, Known, Surroundings};
use crate::parse::{Stage, Stream, forks::StageId, markers};
use crate::syntax::{How, Place, Scope, Use, Uses, has_word, local, macro_call, names, output, words_in_attributes};
use proc_macro2::{Ident, Span};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Stmt};

#[derive(Clone)]
pub struct Written {
    pub place: Place,
    pub is_open: bool,
    /// A use of it that is no deferred write.
    pub other_use: Option<Place>,
}

/// What one farm writes to.
#[derive(Clone)]
pub struct Writes {
    pub farm: StageId,
    pub variables: Vec<Written>,
    /// The next stage can't give the items their turns, so one is added for that.
    pub adds_stage: bool,
    /// The stage that does so is on the calling thread.
    pub is_at_home: bool,
    pub may_fail: bool,
    pub has_write_in_closure: bool,
    /// If the farm prints or exits, how many of its writes stand before the last such call.
    pub before_output: Option<usize>,
    /// Something is left for its workers to do.
    pub has_work: bool,
}

impl Writes {
    pub fn places(&self) -> Vec<Place> {
        self.variables.iter().map(|variable| variable.place.clone()).collect()
    }

    /// The runtime's `Access` of its `nth` variable. It is declared before the loop's stages are.
    pub fn mode(&self, nth: usize) -> Ident {
        local(&format!("__write_mode{}_{nth}", self.farm), Span::call_site())
    }

    /// It can be asked only outside the iteration.
    pub fn is_changed(&self, nth: usize) -> Answer {
        let mode = self.mode(nth);
        Answer::asked(code!(mode=> __rt::is_changed(#mode))) | !self.variables[nth].is_open
    }

    pub fn changes_any(&self) -> Answer {
        Answer::any((0..self.variables.len()).map(|nth| self.is_changed(nth)))
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Change {
    None,
    Open,
    Sure,
}

fn change_by(Use { place, how, context, .. }: &Use, around: &Surroundings) -> Change {
    let Some((position, declared)) = around.find(&place.root).filter(|_| !context.is_in_macro) else {
        return Change::None;
    };
    let is_borrowed = declared.known == Known::MutableReference;
    let may_change = match how {
        _ if around.is_shared_by_workers(&place.root) => return Change::None,
        _ if how.writes() && (declared.is_mut || is_borrowed || !context.is_output) => return Change::Sure,
        How::Unknown if place.is_variable() && declared.is_mut => return Change::Sure,
        How::Method(_) => !how.seems_to_read() && (declared.is_mut || is_borrowed),
        How::Passed => is_borrowed && place.is_variable() && !context.is_inside,
        _ => false,
    };
    // Where the compiler can't be asked, a wrong guess would refuse a loop that only reads.
    let can_be_asked = !context.needs_reference && !context.in_closure && position >= around.level.captured;
    let is_plain = how.seems_to_change() && (declared.is_collection || declared.is_mut && place.is_variable());
    match may_change {
        true if can_be_asked => Change::Open,
        true if is_plain => Change::Sure,
        _ => Change::None,
    }
}

/// Finds a farm's deferred writes to these places.
pub struct Finder<'a> {
    pub places: &'a [Place],
    pub around: &'a Surroundings,
    pub is_in_task: bool,
}

impl Finder<'_> {
    /// Shows `visit` each expression of the statement that is in no write, and each write with its parts.
    pub fn walk(
        &self,
        (statement, is_in_branch): (&mut Stmt, bool),
        scope: &Scope,
        mut visit: impl FnMut(&mut Expr, &Scope, Option<Parts>),
    ) {
        Statements.visit_stmt_mut(statement);
        let visit = |expr: &mut Expr, scope: &Scope| {
            let parts = self.write(expr, scope);
            let is_done = parts.is_some() || names::moves_its_captures(expr) || markers::is_annotated(expr);
            visit(expr, scope, parts);
            is_done
        };
        match statement {
            Stmt::Expr(value, None) if is_in_branch => names::each_in(scope, value, visit),
            Stmt::Expr(_, semicolon @ None) => {
                *semicolon = Some(Default::default());
                names::each_in(scope, statement, visit);
            }
            _ => names::each_in(scope, statement, visit),
        }
    }

    fn write(&self, expr: &mut Expr, scope: &Scope) -> Option<Parts> {
        let (first, is_unit) = match &*expr {
            Expr::If(branch) => (&*branch.cond, branch.else_branch.is_none()),
            Expr::Match(choice) => (&*choice.expr, false),
            Expr::Assign(assignment) => (&*assignment.left, true),
            Expr::Binary(both) if names::is_update(both.op) => (&*both.left, true),
            Expr::Macro(call) if !macro_call::writes(&call.mac) => return None,
            Expr::Call(_) | Expr::MethodCall(_) | Expr::Try(_) | Expr::Macro(_) => (&*expr, false),
            _ => return None,
        };
        if !is_unit && !scope.is_discarded || scope.in_macro || scope.in_closure && self.is_in_task {
            return None;
        }
        let is_own = |used: &Use| operands::is_written(used, scope, self.places);
        let is_change = |used: &Use| {
            let is_call = matches!(used.how, How::Method(_)) && !used.how.seems_to_read();
            is_own(used) && (is_call || change_by(used, self.around) != Change::None)
        };
        let is_write = Uses::of(first).iter().any(|used| is_own(used) && !used.context.in_closure)
            && Uses::of(expr).iter().any(is_change);
        let parts = is_write.then(|| operands::take_apart(expr, scope, self.places))?;
        let has_loop = names::find(&parts.rest, |it, _| markers::is_annotated(it).then_some(())).is_some();
        (!parts.flows_back(scope) && !has_loop).then_some(parts)
    }
}

/// Makes statements of what the walk wouldn't show as such: a `write!`, and the body of a `for_each`.
struct Statements;

impl VisitMut for Statements {
    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        if let Stmt::Macro(syn::StmtMacro { attrs, mac, semi_token }) = statement
            && macro_call::writes(mac)
        {
            *statement =
                Stmt::Expr(Expr::Macro(syn::ExprMacro { attrs: attrs.clone(), mac: mac.clone() }), *semi_token);
        }
        visit_mut::visit_stmt_mut(self, statement);
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut syn::ExprMethodCall) {
        if let (true, Some(Expr::Closure(closure))) = (call.method == "for_each", call.args.first_mut()) {
            let body = &closure.body;
            *closure.body = parsed!(body=> { #body; });
        }
        visit_mut::visit_expr_method_call_mut(self, call);
    }
}

/// A farm's statements, taken apart.
#[derive(Default)]
struct Survey {
    /// The uses of outer variables in its writes.
    in_writes: Vec<Use>,
    /// Those in all else.
    elsewhere: Vec<Use>,
    may_fail: bool,
    has_write_in_closure: bool,
    before_output: Option<usize>,
    has_work: bool,
}

impl Survey {
    fn of(stream: &mut Stream, at: usize, places: &[Place], around: &Surroundings) -> Self {
        let (finder, is_in_branch) =
            (Finder { places, around, is_in_task: stream.awaits }, stream.stages[at].is_in_branch);
        let (mut survey, mut count, mut calls_in_turn, mut has_operator) = (Self::default(), 0, false, false);
        stream.each_statement(|stage, statement, scope| {
            let Some(mut left) = (stage == at).then(|| statement.clone()) else { return };
            finder.walk((&mut left, is_in_branch), scope, |expr, scope, parts| {
                let Some(parts) = parts else {
                    let has_output = matches!(expr, Expr::Macro(_) | Expr::Call(_)) && output::is_in(expr);
                    survey.before_output = survey.before_output.max(has_output.then_some(count));
                    return;
                };
                let (own, others): (Vec<_>, Vec<_>) = (Uses::of(expr).into_iter())
                    .filter(|used| scope.is_free(&used.place.root))
                    .partition(|used| operands::is_written(used, scope, places));
                survey.in_writes.extend(own.into_iter().map(|mut used| {
                    used.context.in_closure |= scope.in_closure;
                    used
                }));
                survey.elsewhere.extend(others);
                survey.may_fail |= parts.may_fail() && !scope.in_closure;
                survey.has_write_in_closure |= scope.in_closure;
                calls_in_turn |= names::find(&parts.rest, |it, _| matches!(it, Expr::Call(_)).then_some(())).is_some();
                count += 1;
                let values = parts.operands.iter().map(|operand| &operand.value);
                *expr = syn::parse_quote!((#(#values,)*));
            });
            let mut uses = Uses::default();
            names::walk_in(scope, &mut left, &mut uses);
            survey.elsewhere.extend(uses.found);
            names::each(&mut left, |expr, _| {
                // A map's loop over its piece is the macro's own.
                let is_call = matches!(expr, Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_) | Expr::Await(_));
                survey.has_work |= is_call && !has_word(expr, "__piece");
                has_operator |= matches!(expr, Expr::Binary(_));
                false
            });
        });
        survey.has_work |= has_operator && !calls_in_turn;
        survey
    }
}

/// Whether all the farm's uses of the place are deferred writes.
pub fn serves(stream: &mut Stream, at: usize, place: &Place, around: &Surroundings) -> bool {
    let survey = Survey::of(stream, at, &[place.bare()], around);
    !survey.elsewhere.iter().any(|used| used.place.overlaps(&place.bare()))
}

pub fn of(stream: &mut Stream, flow: &Flow, around: &Surroundings) -> Vec<Writes> {
    let farms = Vec::from_iter(stream.farms().filter(|(_, farm)| !farm.takes_its_variables()).map(|(at, _)| at));
    farms.into_iter().filter_map(|at| of_farm(stream, at, flow, around)).collect()
}

fn of_farm(stream: &mut Stream, at: usize, flow: &Flow, around: &Surroundings) -> Option<Writes> {
    let Stage { statements, attr, id: farm, .. } = &stream.stages[at];
    let (farm, own, of_inner_loops) =
        (*farm, attr.farm.as_ref()?.locals(), words_in_attributes(quote!(#(#statements)*)));
    let mut places: Vec<Place> = Vec::new();
    for Use { place, .. } in flow.outer(at).filter(|used| change_by(used, around) != Change::None) {
        let is_taken = own.iter().any(|own| own.bare().overlaps(place))
            || stream.reduces(place)
            || of_inner_loops.contains(place.name());
        places.extend((!is_taken && !places.contains(place)).then(|| place.clone()));
    }
    let change_of = |place: &Place, survey: &Survey| {
        let uses = || survey.in_writes.iter().filter(|used| place.holds(&used.place));
        let has = |change| uses().any(|used| change_by(used, around) == change);
        let can_be_asked = || !uses().any(|used| used.context.needs_reference || used.context.in_closure);
        if has(Change::Sure) {
            Change::Sure
        } else if has(Change::Open) && can_be_asked() {
            Change::Open
        } else {
            Change::None
        }
    };
    // Dropping one may leave another's statement as it is written.
    let (survey, places) = loop {
        let (before, survey) = (places.len(), (!places.is_empty()).then(|| Survey::of(stream, at, &places, around))?);
        let is_changed_itself = |place: &Place| {
            survey.in_writes.iter().any(|used| used.place == *place && change_by(used, around) != Change::None)
        };
        places.retain(|place| is_changed_itself(place) && change_of(place, &survey) != Change::None);
        if places.len() == before {
            let is_inside = |place: &Place| places.iter().any(|other| other != place && other.holds(place));
            break (survey, Vec::from_iter(places.iter().filter(|place| !is_inside(place)).cloned()));
        }
    };
    let in_other_stages = (0..stream.stages.len()).flat_map(|stage| {
        let outside = flow.mentions[stage].iter().filter(move |it| stage != at || it.statement.is_none());
        outside.filter(|mention| mention.origin.is_none()).map(|mention| &mention.used)
    });
    let others = Vec::from_iter(survey.elsewhere.iter().chain(in_other_stages));
    let variables = places.into_iter().map(|place| Written {
        is_open: change_of(&place, &survey) == Change::Open,
        other_use: others.iter().find(|used| used.place.overlaps(&place)).map(|used| used.place.clone()),
        place,
    });
    let next = stream.stages.get(at + 1).filter(|next| next.attr.farm.is_none() && !next.is_in_branch);
    let adds_stage = next.is_none() || stream.awaits && !stream.is_at_home(at + 1);
    let is_at_home =
        if adds_stage { stream.attr.on_caller.is_some() || stream.awaits } else { stream.is_at_home(at + 1) };
    let Survey { may_fail, has_write_in_closure, before_output, has_work, .. } = survey;
    let variables = variables.collect();
    Some(Writes { farm, variables, adds_stage, is_at_home, may_fail, has_write_in_closure, before_output, has_work })
}
