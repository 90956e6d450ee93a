//! Turns a loop into a chain of calls on the runtime's builder. Each closure's input type is then known before its body
//! is checked, so inference works as in the plain loop.

mod cluster;
mod exits;
mod farm;
mod item;
mod rewrite;
mod stage;

pub use cluster::same_on_every_host;

use crate::flow::Flow;
use crate::stream::{Header, Stage, Stream};
use exits::Exits;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

/// A span that reports at `place`, but whose names can't meet the user's.
pub fn hidden(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// A variable of the generated code.
pub fn local(name: &str, place: Span) -> Ident {
    Ident::new(name, hidden(place))
}

/// One of a series of such variables.
fn nth_local(stem: &str, nth: usize) -> Ident {
    local(&format!("__{stem}{nth}"), Span::call_site())
}

pub fn runtime(place: Span) -> TokenStream {
    let name = match proc_macro_crate::crate_name("repara") {
        Ok(proc_macro_crate::FoundCrate::Name(renamed)) => Ident::new(&renamed, hidden(place)),
        _ => Ident::new("repara", hidden(place)),
    };
    quote_spanned!(hidden(place)=> ::#name::__private)
}

struct Expansion<'a> {
    stream: &'a Stream,
    flow: &'a Flow,
    exits: Exits<'a>,
}

/// `nth` counts the function's loops.
pub fn stream(stream: &Stream, flow: &Flow, nth: usize) -> TokenStream {
    let expansion = Expansion { stream, flow, exits: Exits::of(stream) };
    let span = hidden(stream.attr.span);
    let Stream { name, items, .. } = stream;
    let options = stream
        .attr
        .options
        .as_ref()
        .map_or(quote_spanned!(span=> __rt::Options::new()), |options| quote_spanned!(span=> (#options)));
    let farms = stream.farms().map(|(at, farm)| expansion.set_up_farm(at, farm));
    let buffers = stream.attr.buffers.iter().enumerate().map(|(nth, buffer)| {
        let spare = item::spare(nth);
        quote_spanned!(hidden(buffer.span())=> let mut #spare = __rt::buffers(&#buffer);)
    });

    let returns = (0..stream.stages.len()).map(|at| expansion.set_up_returns(at));

    let source = expansion.closure(0, quote_spanned!(span=> __items), quote!());
    let method = |stage: &Stage, role: &str| {
        let prefix = if stage.fans.is_empty() { "" } else { "flat_" };
        Ident::new(&format!("{prefix}{role}"), hidden(stage.attr.span))
    };
    let begin = method(&stream.stages[0], "source");
    let stages = stream.stages.iter().enumerate().skip(1).map(|(at, stage)| {
        let name = &stage.name;
        let method = method(stage, if stage.attr.caller.is_some() { "caller" } else { "kernel" });
        let sequential = || {
            let work = expansion.closure(at, quote_spanned!(hidden(stage.attr.span)=> __item), quote!());
            quote!(.#method(#name, #work))
        };
        stage.attr.farm.as_ref().map_or_else(sequential, |farm| expansion.farm(at, farm))
    });
    let (witnesses, bring_home, leave) =
        (expansion.exits.witnesses(), expansion.exits.bring_home(), expansion.exits.leave());
    let iterator = if let Header::For { .. } = stream.header { quote_spanned!(span=> __items) } else { quote!(()) };
    let exit = match stream.farms().find(|_| stream.attr.is_map) {
        Some((at, farm)) => {
            let map = expansion.map(at, farm);
            quote_spanned!(span=> #map.map_or(__rt::Jump::Break(()), #bring_home))
        }
        None => quote_spanned!(span=> __rt::#begin(__setup, #iterator, #source) #(#stages)* .run_loop(#bring_home)),
    };
    let mut run = quote_spanned! {span=>
        #(#items)*
        let __exit = #exit;
        #leave
    };
    if let Header::For { items, .. } = &stream.header {
        // As in a `for`, a `match` keeps the expression's temporaries alive.
        run = quote_spanned! {span=>
            match ::core::iter::IntoIterator::into_iter(#items) { __items => { #run } }
        };
    } else if !items.is_empty() {
        run = quote_spanned!(span=> { #run });
    }
    let setup = if stream.attr.is_map {
        quote_spanned!(span=> unplanned(#name, #nth))
    } else {
        quote_spanned!(span=> new(#name, #nth, &#options))
    };
    let (rt, label) = (runtime(stream.attr.span), expansion.exits.own_label());
    quote_spanned! {span=>
        #label {
            #[allow(unused_imports)]
            use #rt::{self as __rt, methods::*};
            #witnesses
            let __setup = __rt::Setup::#setup;
            #(#farms)*
            #(#buffers)*
            #(#returns)*
            #run
        }
    }
}
