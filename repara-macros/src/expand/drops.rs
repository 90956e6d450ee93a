//! Lets a value that isn't `Send` be given to `drop` before a cut.
//!
//! The compiler takes a variable that was ever borrowed to be held until its scope ends, even after `drop(x)`. So such a
//! variable is wrapped in a type that is `Send`, and reached as `x.0`, which changes neither its borrows nor its drop.

use crate::analyze::Segment;
use crate::stand_in::{Rewrite, Through};
use crate::syntax::{Place, Uses, jumps, names, same};
use proc_macro2::Ident;
use syn::{Expr, Stmt};

/// `later` is all the code that follows the segment in its loop. If its stage `awaits`, any macro may hide one more `.await`.
pub fn wrap_what_is_dropped(segment: &mut Segment, later: &[Stmt], awaits: bool) {
    // Each wrapping inserts a statement before the `drop`, so they are counted from the end.
    for from_end in 1..=2 * segment.statements.len() {
        let Some(end) = segment.statements.len().checked_sub(from_end) else { break };
        let Some(name) = dropped_by(&segment.statements[end]) else { continue };
        let binds = |statement: &Stmt| {
            names::bound_by_statement(statement).into_iter().find(|binding| same(&binding.ident, &name))
        };
        let in_statements = (0..end).rev().find_map(|at| Some((at + 1, binds(&segment.statements[at])?)));
        let in_header =
            || Some((0, segment.header_bindings().into_iter().rfind(|binding| same(&binding.ident, &name))?));
        let Some((start, binding)) = in_statements.or_else(in_header) else { continue };

        // A task may go on on another thread after an `.await`.
        if awaits && (start == 0 || jumps::may_await(&segment.statements[start..end])) {
            continue;
        }
        let tail = segment.tail.iter().map(|expr| Stmt::Expr(expr.clone(), None));
        let after =
            Vec::from_iter(segment.statements[end + 1..].iter().cloned().chain(tail).chain(later.iter().cloned()));
        let mut uses = Uses::default();
        names::walk(&mut segment.statements[start..end], &mut uses);
        let is_in_macro = uses.found.iter().any(|used| same(&used.place.root, &name) && used.context.is_in_macro);
        let is_plain = |it: &syn::Local| it.init.is_some() && !it.attrs.iter().any(|it| it.path().is_ident("cfg"));
        let is_plain = !matches!(segment.statements[..start].last(), Some(Stmt::Local(local)) if !is_plain(local));
        if is_in_macro || !is_plain || names::mentions(&after, &name) {
            continue;
        }
        let places = vec![(Place::from(name), Through::Wrapper)];
        names::walk(&mut segment.statements[start..=end], &mut Rewrite { places, takes_expression: &|_, _| false });
        let (name, mutable) = (&binding.ident, binding.mutability.filter(|_| binding.by_ref.is_none()));
        // Its first `mut` would seem unused. It is assigned and not borrowed, since a borrow would count as above.
        let keep_mut = mutable.map(|_| code!(name=> #name = ::core::convert::identity(#name);));
        let wrap = parsed! {name=>
            #[allow(unused_mut)]
            let #mutable #name = { #keep_mut unsafe { __rt::Dropped::new(#name) } };
        };
        segment.statements.insert(start, wrap);
    }
}

/// The variable of a statement `drop(x);`.
pub fn dropped_by(statement: &Stmt) -> Option<Ident> {
    let Stmt::Expr(Expr::Call(call), _) = statement else { return None };
    let Expr::Path(function) = &*call.func else { return None };
    let is_drop = function.path.segments.last()?.ident == "drop" && call.args.len() == 1 && call.attrs.is_empty();
    Place::of(call.args.first().filter(|_| is_drop)?)?.variable().cloned()
}
