//! A branch with no attribute stays in the turn that its fork began in. But if it shares something with the stage after
//! the fork, as two branches that push to one vector do, it goes there, so that its items keep their places.

use super::{Stream, forks, split::Loose};
use crate::syntax::{How, Use, Uses, is_capitalized, name_of, names};
use std::collections::HashSet;
use syn::Stmt;

/// Moves the pieces that go to their merges, or those that `moved` in another version of the loop. Drops the merges that stay empty.
pub fn settle(stream: &mut Stream, all: &[Loose], moved: Option<&[usize]>) {
    let in_statements = stream.stages.iter().flat_map(|stage| &stage.statements).flat_map(names::bound_by_statement);
    let bound = stream.header.bindings().into_iter().chain(in_statements).map(|binding| binding.ident);
    let of_item = HashSet::<String>::from_iter(bound.chain(stream.attr.buffers.clone()).map(|name| name_of(&name)));
    let number = |statement: &mut Stmt| forks::as_piece(statement).map(|(number, _)| number);
    for &Loose { piece, stage, merge } in all {
        let [from, to] = [stage, merge].map(|id| stream.position(id));
        let at = stream.stages[from].statements.iter_mut().position(|it| number(it) == Some(piece));
        let at = at.expect("the stage has it");
        let statement = stream.stages[from].statements.remove(at);
        let mut own = Uses::of(&statement);
        own.retain(|Use { place, .. }| {
            !of_item.contains(place.name()) && !is_capitalized(&place.root) && !stream.reduces(place)
        });
        let conflicts_with = |at: usize, reads: fn(&How) -> bool| {
            let header = stream.header.expr().filter(|_| at == 0).into_iter().flat_map(Uses::of);
            let mut others = stream.stages[at].statements.clone();
            others.retain_mut(|other| at == to || number(other).is_none_or(|own| all.iter().all(|it| it.piece != own)));
            Uses::of(&others).into_iter().chain(header).any(|other| {
                own.iter().any(|used| used.place.overlaps(&other.place) && !(reads(&used.how) && reads(&other.how)))
            })
        };
        // To move it is never wrong, since rustc refuses two stages that share what one changes.
        let goes = || conflicts_with(to, |how| *how == How::Read) && !conflicts_with(from, How::seems_to_read);
        if moved.map_or_else(goes, |moved| moved.contains(&piece)) {
            stream.stages[to].statements.insert(0, statement);
            stream.moved.push(piece);
        } else {
            stream.stages[from].statements.insert(at, statement);
        }
    }
    stream.stages.retain(|stage| !stage.is_merge || !stage.statements.is_empty());
}
