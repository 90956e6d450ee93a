//! A branch with no attribute stays in the turn that its fork began in. But if it shares something with the stage after
//! the fork, as two branches that push to one vector do, it goes there, so that its items keep their places.

use super::flow::Flow;
use super::uses::{Use, Uses};
use crate::parse::forks::{self, StageId};
use crate::parse::split::Loose;
use crate::parse::stream::Stream;
use crate::syntax::ident::is_capitalized;

/// Also drops the merges that have stayed empty.
pub fn settle(stream: &mut Stream, flow: &Flow) {
    let all = std::mem::take(&mut stream.loose);
    for &Loose { piece, stage, merge } in &all {
        let [from, to] = [stage, merge].map(|id: StageId| stream.position(id));
        let is_it = |statement: &mut syn::Stmt| forks::as_piece(statement).is_some_and(|(number, _)| number == piece);
        let at = stream.stages[from].statements.iter_mut().position(is_it).expect("the stage has the piece");
        let statement = stream.stages[from].statements.remove(at);
        let is_outer =
            |used: &Use| flow.find(&used.place.root, from + 1).is_none() && !is_capitalized(&used.place.root);
        let is_reduced = |used: &Use| stream.attr.reductions.iter().any(|sum| sum.place.bare().overlaps(&used.place));
        let own = Uses::in_statements(std::slice::from_ref(&statement)).into_iter();
        let own = Vec::from_iter(own.filter(|used| is_outer(used) && !is_reduced(used)));
        let conflicts_with = |at: usize| {
            let header = stream.header.expr().filter(|_| at == 0).into_iter().flat_map(Uses::in_expr);
            let is_loose = |statement: &mut syn::Stmt| {
                forks::as_piece(statement).is_some_and(|(own, _)| all.iter().any(|it| it.piece == own))
            };
            let mut others = stream.stages[at].statements.clone();
            others.retain_mut(|other| at == to || !is_loose(other));
            Uses::in_statements(&others).into_iter().chain(header).any(|other| {
                own.iter().any(|used| {
                    used.place.overlaps(&other.place)
                        && !(used.context.how.plainly_reads() && other.context.how.plainly_reads())
                })
            })
        };
        match conflicts_with(to) && !conflicts_with(from) {
            true => stream.stages[to].statements.insert(0, statement),
            false => stream.stages[from].statements.insert(at, statement),
        }
    }
    stream.stages.retain(|stage| !stage.is_merge || !stage.statements.is_empty());
}
