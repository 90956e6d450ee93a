//! A source that decides by a lock or an atomic, which a later stage changes, would decide before that stage has run.

use super::exits::{self, Leads};
use super::flow::Flow;
use super::refusal::{Doubt, Refusal, Subject, on_line};
use super::scope::Surroundings;
use super::uses::{How, Use, Uses};
use crate::parse::forks;
use crate::parse::stream::{Header, Stream};
use crate::syntax::ident::{is_capitalized, same};
use crate::syntax::names::{self, Scope, is_among};
use proc_macro2::Ident;
use syn::{Expr, Result, Stmt};

/// Methods of locks, cells and atomics, beside those that begin with `fetch_`.
const LOOKING: &str = "borrow load read try_read";
const CHANGING: &str = "borrow_mut compare_exchange compare_exchange_weak lock store swap try_lock try_write write";
/// Methods of a queue that is changed through a shared reference.
const POLLING: &str = "is_empty len pop steal";
const FEEDING: &str = "push send try_send";

fn changes(used: &Use) -> bool {
    is_among(used.context.how.method(), CHANGING) || used.context.how.method().starts_with("fetch_")
}

fn only_looks(used: &Use) -> bool {
    is_among(used.context.how.method(), LOOKING)
}

pub fn check(stream: &Stream, flow: &Flow, around: &Surroundings) -> Result<Vec<Doubt>> {
    let of_stage = |at: usize| {
        let uses = Uses::in_statements(&stream.stages[at].statements).into_iter();
        uses.filter(move |used| flow.find(&used.place.root, at).is_none())
    };
    let (later, mut doubts) = (Vec::from_iter((1..stream.stages.len()).flat_map(of_stage)), Vec::new());
    let in_header = in_header(&stream.header).into_iter().map(|used| (used, true));
    for (used, is_in_header) in in_header.chain(deciding(stream).into_iter().map(|used| (used, false))) {
        let declared = around.find(&used.place.root).map(|(_, variable)| variable);
        let is_outer = declared.is_some() || is_capitalized(&used.place.root);
        if !is_outer || flow.find(&used.place.root, 1).is_some() || stream.may_be_ahead(&used.place) {
            continue;
        }
        // Two stages can't share a queue that needs a `&mut`, and that has a message of its own.
        let is_queue = is_among(used.context.how.method(), POLLING) && declared.is_none_or(|variable| !variable.is_mut);
        let is_lock = changes(&used) || only_looks(&used);
        let is_same = |other: &&Use| {
            around.may_be_one(&used.place, &other.place) || is_queue && around.is_sender_of(&other.place, &used.place)
        };
        let mut same = later.iter().filter(is_same).filter(|other| !only_looks(other));
        let plain = same.clone().find(|other| {
            is_lock && (is_in_header || changes(other)) || is_queue && is_among(other.context.how.method(), FEEDING)
        });
        if let Some(other) = plain {
            return Err(refuse(&used, other).into());
        }
        // It is given to a function.
        let is_passed = matches!(used.context.how, How::Read | How::Passed) && declared.is_some();
        let other = same.next().filter(|_| is_passed && is_in_header);
        doubts.extend(
            other.map(|other| Doubt { subject: Subject::Shared(used.place.clone()), refusal: refuse(&used, other) }),
        );
    }
    Ok(doubts)
}

/// The uses that the header makes for each item. In a `for`, those are its closures'.
fn in_header(header: &Header) -> Vec<Use> {
    let Header::For { items, .. } = header else { return header.expr().into_iter().flat_map(Uses::in_expr).collect() };
    let mut uses = Vec::new();
    names::walk_expr(&mut items.clone(), &mut |expr: &mut Expr, _: &Scope| {
        let Expr::Closure(closure) = expr else { return false };
        closure.capture = None;
        uses.extend(Uses::in_expr(expr));
        true
    });
    uses
}

/// The uses in those statements of the source that end the loop, or whose values such a statement uses.
fn deciding(stream: &Stream) -> Vec<Use> {
    let (mut uses, mut needed): (Vec<Use>, Vec<Ident>) = Default::default();
    let mut is_in_ending_fork = false;
    for statement in stream.stages[0].statements.iter().rev() {
        let binds = |name: &Ident| names::bound_by_statement(statement).iter().any(|own| same(&own.ident, name));
        let ends_loop = exits::of_statement(stream, statement, false).iter().any(|exit| exit.leads != Leads::Error);
        // A fork's header is a piece of its own.
        is_in_ending_fork = forks::is_piece(statement) && (is_in_ending_fork || ends_loop);
        if ends_loop || is_in_ending_fork || needed.iter().any(binds) {
            let statement: &[Stmt] = std::slice::from_ref(statement);
            needed.extend(names::free_in(statement));
            uses.extend(Uses::in_statements(statement));
        }
    }
    uses
}

fn refuse(in_source: &Use, later: &Use) -> Refusal {
    let (place, from, to) = (&in_source.place, in_source.place.root.span(), later.place.root.span());
    Refusal {
        message: format!(
            "the source looks at `{place}`{} before a later stage has changed it{}",
            on_line(from),
            on_line(to)
        ),
        advice: format!(
            "end the loop with a `break` in that stage, or keep a first-in, first-out work list in a channel that the \
             header polls with `try_recv`. If the source may run ahead of that change, say so with `#[stream(ahead({place}))]`"
        ),
        from,
        to,
    }
}
