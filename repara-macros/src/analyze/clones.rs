//! The items of an inner loop share the outer item's variables. Some can't be shared, and are cloned for each.

use super::flow::{self, Flow, Variable};
use super::uses::{How, Use, Uses};
use crate::parse::forks::is_piece;
use crate::parse::markers::is_stand_in;
use crate::parse::stream::Stream;
use crate::syntax::ident::{hidden, same};
use crate::syntax::names;
use proc_macro2::Ident;
use quote::quote;
use syn::{Error, Expr, Result, Stmt, parse_quote_spanned};

/// Clones the inner loops' buffers, what their first stage may change, and what must be sent or copied later on.
pub fn clone_what_cannot_be_shared(stream: &mut Stream) -> Result<()> {
    for at in 0..stream.stages.len() {
        let Some(first) = stream.stages[at].statements.iter().position(is_stand_in) else { continue };
        let (flow, stage) = (flow::analyse(stream), &stream.stages[at]);
        let buffers: Vec<&Ident> = stage.fans.iter().flat_map(|fan| &fan.buffers).collect();
        let is_buffer = |name: &Ident| buffers.iter().any(|buffer| same(buffer, name));
        let is_cloned = |variable: &&Variable| {
            is_buffer(&variable.name)
                || variable.is_mut && may_change(&stage.statements[first..], &variable.name)
                || variable.used_in.iter().any(|&later| later > at && takes_its_variables(stream, later))
        };
        let of_the_item = flow.entering(at + 1).filter(|variable| variable.fanned_in == Some(at)).filter(is_cloned);
        let from_before_the_loop = buffers.iter().copied().filter(|name| is_used_after(at, name, &flow));
        let names = Vec::from_iter(of_the_item.map(|variable| &variable.name).chain(from_before_the_loop));
        // They are made before a fork, since each of its branches has cuts of its own.
        let last = stage.statements.iter().rposition(is_stand_in).unwrap_or(first);
        let end = (last..stage.statements.len())
            .find(|&at| is_piece(&stage.statements[at]))
            .unwrap_or(stage.statements.len());
        // A buffer carries nothing to the next item. The other clones aren't `mut`, so rustc refuses the changes that aren't plain.
        let in_fork = Uses::in_statements(&stage.statements[end..]).into_iter();
        let mut in_fork = in_fork.filter(|used| used.context.how.plainly_changes() && !is_buffer(&used.place.root));
        if let Some(Use { place, .. }) = in_fork.find(|used| names.iter().any(|name| same(name, &used.place.root))) {
            let message = format!(
                "each inner item takes a clone of `{place}` before this branch, so it cannot be changed here: \
                 drop `flatten`, so that the inner loop is a stream of its own"
            );
            return Err(Error::new_spanned(place, message));
        }
        let clones = names.into_iter().map(|name| {
            let mutable = is_buffer(name).then(|| quote!(mut));
            // A later stage would empty only its clone.
            let empty = stream.emptied_by(name).filter(|_| is_buffer(name)).into_iter();
            parse_quote_spanned! {hidden(name.span())=>
                #[allow(unused_mut)]
                let #mutable #name = (__rt::Repeats::repeat(&#name), #(__rt::consume(#empty))*).0;
            }
        });
        let clones: Vec<Stmt> = clones.collect();
        stream.stages[at].statements.splice(end..end, clones);
    }
    Ok(())
}

fn is_used_after(stage: usize, name: &Ident, flow: &Flow) -> bool {
    flow.outer[stage + 1..].iter().flatten().any(|later| same(later, name))
}

fn takes_its_variables(stream: &Stream, stage: usize) -> bool {
    stream.stages[stage].attr.farm.as_ref().is_some_and(|farm| farm.cluster.is_some() || farm.may_multicast())
}

/// `inner` begins with an inner loop's stand-in. A `for` evaluates its header once, before any item.
fn may_change(inner: &[Stmt], name: &Ident) -> bool {
    let is_while =
        matches!(&inner[0], Stmt::Local(syn::Local { init: Some(header), .. }) if matches!(*header.expr, Expr::If(_)));
    let mut uses = Uses::default();
    // One by one, since the variable may be bound among them, for a loop further in.
    inner[usize::from(!is_while)..].iter().for_each(|statement| names::walk(&mut [statement.clone()], &mut uses));
    uses.found.iter().any(|used| same(&used.place.root, name) && changes(used))
}

fn changes(used: &Use) -> bool {
    !used.context.how.plainly_reads() && used.context.how != How::Passed
}
