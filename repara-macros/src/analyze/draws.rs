//! The source *draws on* a variable if it iterates over it, or calls it or passes it on where the result can decide whether
//! there is an item. In a `while` or a `loop`, any such use may.

use super::Flow;
use crate::parse::{Header, Stream, forks::is_piece, is_stand_in};
use crate::syntax::{How, Use, Uses, has_unknown_macro, has_word, is_among, name_of, names};
use quote::ToTokens;
use std::collections::HashSet;
use syn::{Expr, Stmt};

/// Where a use stands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    /// In a `for`'s header, which is evaluated once. It is a draw if the iterator holds on to the variable.
    Iterator,
    /// In a closure there.
    Closure,
    /// In the header of an inner `for`.
    InnerIterator,
    Statement,
    /// In a statement of a `for`. It decides nothing, but its name says that it takes an item.
    Taking,
}

pub fn of(stream: &Stream, flow: &Flow) -> Vec<(Use, Part)> {
    let statements = &stream.stages[0].statements;
    let (deciding, needed) = deciding(statements);
    let mut all = Vec::new();
    if let Header::For { pattern, items } = &stream.header {
        let decides = names::bound_by(pattern).iter().any(|binding| needed.contains(&name_of(&binding.ident)));
        let choosing = if decides { items } else { without_last_maps(items) };
        all.extend(Uses::of(items).into_iter().filter(|it| !it.context.in_closure).map(|it| (it, Part::Iterator)));
        all.extend(Uses::of(choosing).into_iter().filter(|it| it.context.in_closure).map(|it| (it, Part::Closure)));
    }
    for mention in flow.mentions[0].iter().filter(|mention| mention.origin.is_none()) {
        let (used, at) = (mention.used.clone(), mention.statement.unwrap_or(0));
        let verb = used.how.method().trim_start_matches("try_").split('_').next().unwrap_or_default();
        let decides = used.context.in_condition || deciding.contains(&at) || verb == "recv";
        if decides || !matches!(stream.header, Header::For { .. }) {
            all.push((used, Part::Statement));
        } else if is_stand_in(&statements[at]) {
            all.push((used, Part::InnerIterator));
        } else if is_among(verb, "dequeue next poll pop receive take") {
            all.push((used, Part::Taking));
        }
    }
    // An iterator is drawn on even if the header only names it.
    all.retain(|(used, part)| used.is_exposed() || *part == Part::Iterator && used.how == How::Matched);
    all
}

/// The statements whose values reach a condition around a jump, and the names of those values.
fn deciding(statements: &[Stmt]) -> (HashSet<usize>, HashSet<String>) {
    let (mut deciding, mut needed, mut jumps_later) = (HashSet::new(), HashSet::new(), false);
    for (at, statement) in statements.iter().enumerate().rev() {
        let (tokens, uses) = (statement.to_token_stream(), Uses::of(statement));
        let jumps = has_word(&tokens, "bail break continue ensure return") || has_unknown_macro(tokens);
        // A fork's header is a piece of its own, before those of its branches.
        jumps_later = jumps || jumps_later && is_piece(statement);
        let mut bound = names::bound_by_statement(statement).into_iter().map(|binding| name_of(&binding.ident));
        let changes = |used: &Use| used.how.seems_to_change() && needed.contains(used.place.name());
        if bound.any(|name| needed.contains(&name)) || uses.iter().any(changes) {
            deciding.insert(at);
        }
        let feeding = uses.iter().filter(|used| deciding.contains(&at) || jumps_later && used.context.in_condition);
        needed.extend(feeding.map(|used| used.place.name().to_owned()));
    }
    (deciding, needed)
}

/// The closures of the `map`s at the end of a chain make the items, and don't choose them.
fn without_last_maps(items: &Expr) -> &Expr {
    match items {
        Expr::MethodCall(it) if has_word(&it.method, "enumerate inspect map take") => without_last_maps(&it.receiver),
        _ => items,
    }
}
