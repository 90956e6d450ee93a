//! Takes one loop through the macro's phases, in order.

use crate::analyze::{Facts, Surroundings, flow, loans, segments};
use crate::expand::{Exits, Expansion, unaliased};
use crate::parse::{Borrowed, Stream, Taken};
use crate::rewrite::{Rewritten, late_exits};
use crate::syntax::hidden;
use crate::{check, rewrite};
use proc_macro2::TokenStream;
use syn::{Expr, Result};

/// The loop comes as it was written, and as a `stream` in which the loops inside it have been expanded, with its `consumer` if it is a chain's.
/// `nth` counts the function's loops. Also returns the outer variables whose declarations must suit the loop.
pub fn expand(
    (written, mut as_written): (&Expr, Stream),
    (mut stream, consumer): (Stream, Option<&Expr>),
    around: &Surroundings,
    nth: usize,
) -> Result<(TokenStream, Vec<Borrowed>)> {
    check::reduce::leave_to_writes(&mut as_written, &mut stream, around);
    let facts = Facts::of(&mut as_written, written, around);
    let mut checked = check::all(&facts)?;
    let rewritten = rewrite::all(&mut stream, &facts, &mut checked, nth)?;

    // The rewrites have added stages and variables, so what crosses a cut and what is lent are found from their result.
    let flow = flow::analyse(&stream, around);
    let mut segments = segments::split(&stream, around);
    let loans = loans::find(&stream, &mut segments, around);
    let made_mut = loans.iter().filter(|loan| loan.needs_mut);
    let made_mut = made_mut.map(|loan| Borrowed { name: loan.place.root.clone(), how: Taken::Lent });
    let borrowed = stream.borrowed().into_iter().chain(made_mut).collect();

    let has_exit = facts.exits.has_any();
    let (Facts { buffers, console, .. }, Rewritten { late_exits, channels, totals, writes }) = (facts, rewritten);
    let (stream, deferred, span) = (&stream, checked.deferred, hidden(stream.attr.at.span));
    let (exits, shared) = (Exits::of(stream), unaliased::find(stream, &mut segments, (&loans, &totals), around));
    let expansion = Expansion {
        stream,
        around,
        flow,
        loans,
        shared,
        buffers,
        console,
        deferred,
        totals,
        writes,
        channels,
        exits,
        has_exit,
        span,
    };
    let (attrs, code) =
        (&stream.attrs, late_exits::around(expansion.write(segments, consumer, nth), &late_exits, span, nth));
    Ok((quote::quote!(#(#attrs)* #code), borrowed))
}
