//! Takes one loop through the macro's phases, in order.

use crate::analyze::scope::Surroundings;
use crate::analyze::{Facts, flow, loans, segments};
use crate::expand::{self, Analysed};
use crate::parse::stream::{Borrowed, Stream, Use};
use crate::{check, rewrite};
use proc_macro2::TokenStream;
use syn::{Expr, Result};

/// The loop comes as it was written, and as a `stream` in which the loops inside it have been expanded. `nth` counts the function's
/// loops. Also returns the outer variables whose declarations must suit the loop.
pub fn expand(
    (written, as_written): (&Expr, &Stream),
    mut stream: Stream,
    around: &Surroundings,
    nth: usize,
) -> Result<(TokenStream, Vec<Borrowed>)> {
    let facts = Facts::of(as_written, written, around);
    let mut checked = check::all(&facts)?;
    let rewritten = rewrite::all(&mut stream, &facts, &mut checked, nth)?;

    // The rewrites have added stages and variables, so what crosses a cut and what is lent are found from their result.
    let flow = flow::analyse(&stream, around);
    let mut segments = segments::split(&stream, around);
    let loans = loans::find(&stream, &mut segments, around);
    let made_mut = loans.iter().filter(|loan| loan.needs_mut);
    let made_mut = made_mut.map(|loan| Borrowed { name: loan.place.root.clone(), how: Use::Lent });
    let borrowed = stream.borrowed().into_iter().chain(made_mut).collect();

    let analysed = Analysed {
        stream: &stream,
        flow: &flow,
        loans: &loans,
        around,
        buffers: &facts.buffers,
        console: facts.console,
        deferred: &checked.deferred,
        totals: &rewritten.totals,
        channels: rewritten.channels,
    };
    let (attrs, expansion) = (&stream.attrs, expand::stream(analysed, segments, nth));
    let expansion = rewrite::late_exits::around(expansion, &rewritten.late_exits, stream.attr.span, nth);
    Ok((quote::quote!(#(#attrs)* #expansion), borrowed))
}
