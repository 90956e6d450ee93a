//! Gives each item of an inner loop its clones.

use crate::analyze::{Facts, buffers::Carry, clones, refusal};
use crate::check;
use crate::parse::Stream;
use crate::syntax::same;
use quote::quote;
use syn::Stmt;

pub fn add(stream: &mut Stream, facts: &Facts) {
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let Some((names, before)) = clones::of_stage(facts.stream, &facts.flow, at) else { continue };
        let each = names.into_iter().map(|name| -> Stmt {
            let buffer = facts.buffers.iter().find(|buffer| buffer.inner == Some(at) && same(&buffer.name, name));
            // Any other clone isn't `mut`, so rustc refuses a change that the next item would have seen.
            let check = buffer.and_then(check::buffers::later_change).map(|check| refusal::checks(&[check]));
            let mutable = check.is_some().then(|| quote!(mut));
            // A later stage would empty only its clone.
            let empty = buffer.filter(|buffer| buffer.carry == Carry::Emptied).map(|_| quote!(#name.clear()));
            parsed! {name=>
                #[allow(unused_mut)]
                let #mutable #name = (__rt::Repeats::repeat(&#name), { #check #empty }).0;
            }
        });
        stage.statements.splice(before..before, each);
    }
}
