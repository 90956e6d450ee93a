//! Takes one loop through the checks and the analyses, in order, and expands it.

use crate::analyze::ahead::Ahead;
use crate::analyze::exits::Exit;
use crate::analyze::scope::Surroundings;
use crate::analyze::variables::Variables;
use crate::analyze::{
    channels, clones, cluster, exits, feedback, flow, keys, late_exits, loans, loose, on_the_fly, segments, sharing,
    totals,
};
use crate::check;
use crate::expand::{self, Analysed, environment, output};
use crate::parse::stream::{Borrowed, Stream, Use};
use proc_macro2::TokenStream;
use syn::{Expr, Result};

/// A loop, twice over.
pub struct Versions {
    /// With its attributes, and as a stream. The loops inside it are as the user wrote them.
    pub written: (Expr, Stream),
    /// Those loops have been expanded.
    pub stream: Stream,
}

/// Also returns the outer variables whose declarations must suit the loop. `nth` counts the function's loops.
pub fn expand(
    Versions { written: (written, mut as_written), mut stream }: Versions,
    variables: &Variables,
    around: &Surroundings,
    nth: usize,
) -> Result<(TokenStream, Vec<Borrowed>)> {
    for version in [&mut as_written, &mut stream] {
        let flow = flow::analyse(version);
        loose::settle(version, &flow);
        version.finish(around.is_in_async)?;
    }
    // A `#[map]` says that later iterations may have run.
    let mut exits = if stream.attr.is_map { vec![Vec::new(); 2] } else { exits::of_stages(&as_written) };
    let (written_flow, console) = (flow::analyse(&as_written), output::console(&stream, &exits, variables));
    check::reductions(&as_written)?;
    check::inner_loops(&stream, &flow::analyse(&stream))?;
    stream.emptied = check::buffers(&as_written, &written, around)?;
    clones::clone_what_cannot_be_shared(&mut stream)?;
    let flow = flow::analyse(&stream);
    check::stream(&stream, &flow, variables, around)?;
    let mut doubts = Ahead { stream: &as_written, exits: &exits, around }.check_farms_and_header(&written_flow)?;
    if !stream.attr.is_map {
        doubts.extend(feedback::check(&as_written, &written_flow, around)?);
    }

    let written_header = stream.header.expr().cloned();
    let late_exits = late_exits::postpone(&mut stream, &flow, variables, nth);
    keys::check(&mut stream, &flow)?;
    let channels = channels::watch(&mut stream, around)?;
    on_the_fly::hoist_pushes(&mut stream, environment::emitter)?;
    let totals = totals::take(&mut stream, exits.iter().any(|exits| !exits.is_empty()), environment::total);
    exits = of_all_stages(exits, &as_written, &stream);

    let flow = flow::analyse(&stream);
    cluster::find_what_is_read(&mut stream, &flow, around);
    let mut segments = segments::split(&stream, around);
    let loans = loans::find(&stream, &mut segments, around);
    doubts.extend(Ahead { stream: &stream, exits: &exits, around }.check_loans(&loans, variables)?);
    doubts.extend(sharing::view(&mut stream, &mut segments, &loans, around, environment::mode)?);
    let made_mut = loans
        .iter()
        .filter(|loan| loan.needs_mut)
        .map(|loan| Borrowed { name: loan.place.root.clone(), how: Use::Lent });
    let borrowed = stream.borrowed().into_iter().chain(made_mut).collect();

    let (stream, flow, loans, totals, doubts, written_header) =
        (&stream, &flow, &loans, &totals, &doubts, written_header.as_ref());
    let analysed =
        Analysed { stream, flow, loans, variables, around, totals, doubts, channels, console, written_header };
    let (attrs, expansion) = (&stream.attrs, expand::stream(analysed, segments, nth));
    let expansion = late_exits::around(expansion, &late_exits, stream.attr.span, nth);
    Ok((quote::quote!(#(#attrs)* #expansion), borrowed))
}

/// The stages that the analyses have added have no exits.
fn of_all_stages(exits: Vec<Vec<Exit>>, as_written: &Stream, stream: &Stream) -> Vec<Vec<Exit>> {
    let of = |id| as_written.stages.iter().position(|stage| stage.id == id).map(|at| exits[at].clone());
    stream.stages.iter().map(|stage| of(stage.id).unwrap_or_default()).collect()
}
