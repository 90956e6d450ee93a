//! The `#[pipeline]` attribute of [`repara`](https://docs.rs/repara). Depend on that crate, which re-exports it.
//!
//! `function` finds the loops, and `one_loop` takes each through the phases: it is split into stages (`parse`), read for what
//! each stage uses (`analyze`), refused if it could give another result (`check`), changed where the runtime needs that
//! (`rewrite`), and written out as one `async` block (`expand`).

// Each module uses only those above it. The blank lines keep rustfmt from sorting them.

#[macro_use]
mod shorthand;

mod syntax;

#[cfg(feature = "gpu")]
mod device;
mod environment;
mod parse;

mod stand_in;

mod analyze;

mod check;

mod rewrite;

mod expand;
mod fallback;

mod one_loop;

mod function;

use proc_macro2::TokenStream;
use syntax::groups;

/// Runs the `#[stream]` loops of a function or method in parallel.
///
/// It reads the attributes `#[stream]`, `#[kernel]`, `#[farm]`, `#[map]` and `#[reduce]` inside the function, which need no import.
/// The documentation of the `repara` crate describes them.
#[proc_macro_attribute]
pub fn pipeline(args: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand_or_report(&args.into(), item.into()).into()
}

/// Lets a function run on a GPU, in a `#[map]` or a `#[farm]` with `target(gpu)`. It is left as it is for every other caller.
///
/// `docs/gpu.md` says what it may use.
#[cfg(feature = "gpu")]
#[proc_macro_attribute]
pub fn device(args: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    device::expand(&args.into(), item.into()).into()
}

/// Deletes the attributes, for tests that compare a loop with its sequential self.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn erase(_: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    fallback::erase(groups::parenthesize(item.into())).into()
}

fn expand_or_report(args: &TokenStream, item: TokenStream) -> TokenStream {
    let item = groups::parenthesize(item);
    function::expand(args, item.clone()).unwrap_or_else(|error| fallback::report(&error, item))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_iteration_is_one_async_block() {
        let function = quote::quote! {
            fn forecast(feed: &mut Feed, store: &mut Store, nw: usize) -> io::Result<()> {
                let mut windows = Windows::count(1000, 25);
                #[stream]
                while let Some(quote) = feed.receive()? {
                    #[farm(nw, unordered, hash(quote.symbol), state(windows))]
                    let Some(result) = windows.push(quote.symbol, quote).map(fit) else { continue };
                    store.write(&result)?;
                }
                Ok(())
            }
        };
        let expansion = super::expand_or_report(&quote::quote!(), function);
        insta::assert_snapshot!(prettyplease::unparse(&syn::parse2(expansion).unwrap()));
    }
}
