//! An iteration gets a buffer as some earlier one left it, so it mustn't depend on which.

use crate::analyze::buffers::{Life, follow};
use crate::analyze::scope::Surroundings;
use crate::analyze::uses::{How, Uses};
use crate::parse::markers;
use crate::parse::stream::Stream;
use crate::syntax::ident::same;
use proc_macro2::{Ident, Span};
use syn::{Error, Expr, Result};

/// Returns the buffers that each iteration empties at its end. `written` is the loop of `stream`, with its attributes.
pub fn buffers(stream: &Stream, written: &Expr, around: &Surroundings) -> Result<Vec<(Ident, Expr)>> {
    let mut emptied = Vec::new();
    for name in &stream.attr.buffers {
        emptied.extend(check(name, written, &[], around)?);
    }
    let (mut nest, mut inner) = (Vec::new(), written.clone());
    for (at, fan) in
        stream.stages.iter().enumerate().flat_map(|(at, stage)| stage.fans.iter().map(move |fan| (at, fan)))
    {
        nest.push(inner.clone());
        inner = markers::last_expr(&mut inner).expect("the inner loop ends the outer one").clone();
        // The inner loop's first stage has the variable itself, and only the later ones have clones.
        let later =
            Vec::from_iter(stream.stages[at + 1..].iter().flat_map(|stage| Uses::in_statements(&stage.statements)));
        let is_changed = |name: &&Ident| {
            later.iter().any(|used| {
                same(&used.place.root, name) && !used.context.how.plainly_reads() && used.context.how != How::Passed
            })
        };
        for name in fan.buffers.iter().filter(is_changed) {
            emptied.extend(check(name, &inner, &nest, around)?);
        }
    }
    Ok(emptied)
}

/// `nest` has the loops of the stream that are around `repeat`.
fn check(name: &Ident, repeat: &Expr, nest: &[Expr], around: &Surroundings) -> Result<Option<(Ident, Expr)>> {
    let Life { stale_use, emptied_by, is_left_empty } = follow(name, repeat, around, None);
    if let (Some(span), None) = (stale_use, &emptied_by) {
        return Err(refuse(name, span, "an earlier iteration"));
    }
    let emptied_by = emptied_by.filter(|_| stale_use.is_some());
    if emptied_by.is_none() || !is_left_empty {
        let mut outer_loops = around.loops_inside_scope_of(name).chain(nest);
        if let Some(span) =
            outer_loops.find_map(|outer| follow(name, outer, around, Some(emptied_by.is_some())).stale_use)
        {
            return Err(refuse(name, span, "an earlier run of the stream"));
        }
    }
    Ok(emptied_by.map(|emptied_by| (name.clone(), emptied_by)))
}

fn refuse(name: &Ident, span: Span, earlier: &str) -> Error {
    let message = format!(
        "`{name}` may hold here what {earlier} left in it, but each item has a buffer of its own: take `{name}` out of \
         `#[stream(..)]`, change it in one stage only, and give the later stages a copy, with `let {name} = {name}.clone();`"
    );
    Error::new(span, message)
}
