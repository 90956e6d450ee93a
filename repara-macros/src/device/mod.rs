//! `#[device]`. It leaves the function as it is, and adds a type of the same name, by which loops and other device
//! functions find its *twin*. That is code which calls the runtime's tracer for each step of the function.
//!
//! The twin binds the function's own variables, so rustc resolves its names. And beside it stands a copy of the function that
//! never runs, with a probe around each literal, so rustc infers its types.

mod expr;
mod methods;
mod pattern;

use crate::syntax::{compile_error, device, hidden, local, runtime};
use expr::Twin;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, FnArg, ItemFn, Lifetime, Pat, Result, ReturnType, Safety, Type};

pub fn expand(args: &TokenStream, item: TokenStream) -> TokenStream {
    let function: ItemFn = match syn::parse2(item.clone()) {
        Ok(function) => function,
        Err(_) => {
            let error = syn::Error::new(Span::call_site(), "`#[device]` goes on a function that has a body");
            return TokenStream::from_iter([compile_error(&error), item]);
        }
    };
    let added = described(args, &function, true).unwrap_or_else(|error| {
        // Its callers then have no errors of their own.
        let without_twin = described(&TokenStream::new(), &function, false).unwrap_or_default();
        TokenStream::from_iter([compile_error(&error), without_twin])
    });
    quote!(#item #added)
}

fn parameters(function: &ItemFn) -> Result<(Vec<Pat>, Vec<Type>)> {
    let signature = &function.sig;
    if let Some(generic) = signature.generics.params.first() {
        refuse!(generic, "a device function cannot be generic: give it plain types, and leave lifetimes out");
    } else if signature.asyncness.is_some() || !matches!(signature.safety, Safety::Default) {
        refuse!(signature.fn_token, "a device function cannot be `async` or `unsafe`");
    }
    let typed = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(typed) => Ok(((*typed.pat).clone(), (*typed.ty).clone())),
        FnArg::Receiver(_) => refuse!(input, "a device function cannot be a method: pass the fields that it needs"),
    });
    typed.collect()
}

/// Finds an attribute that might change what the code does, as `cfg` would.
struct Attributes(Option<Attribute>);

impl VisitMut for Attributes {
    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        if !["allow", "doc", "expect"].iter().any(|harmless| attribute.path().is_ident(harmless)) {
            self.0.get_or_insert(attribute.clone());
        }
    }
}

fn twin_of(function: &ItemFn, mut patterns: Vec<Pat>, types: &[Type]) -> Result<TokenStream> {
    let (mut body, mut attributes, span) =
        ((*function.block).clone(), Attributes(None), hidden(function.sig.ident.span()));
    attributes.visit_block_mut(&mut body);
    if let Some(attribute) = attributes.0 {
        refuse!(attribute, "a device function cannot have this attribute inside it");
    }
    let (mut twin, output) = (Twin::of(&function.sig.ident), &function.sig.output);
    let bound = |(at, pattern): (usize, &mut Pat)| pattern::bind(pattern, Some(code!(span=> __arguments[#at])));
    let bindings = patterns.iter_mut().enumerate().map(bound).collect::<Result<TokenStream>>()?;
    let (steps, probes) = (twin.block(&mut body)?, &twin.probes);
    Ok(code! {span=>
        #(let #probes = __gpu::Literal::UNKNOWN;)*
        // Borrows aren't checked in code that isn't reached. A probe's value lives less long than its literal.
        let _ = |#(#patterns: #types),*| #output { loop {} #body };
        #bindings
        #steps
    })
}

fn described(args: &TokenStream, function: &ItemFn, has_twin: bool) -> Result<TokenStream> {
    if !args.is_empty() {
        refuse!(args, "`#[device]` takes no arguments");
    }
    let (ItemFn { vis, sig, .. }, (patterns, types)) = (function, parameters(function)?);
    let (name, span) = (&sig.ident, hidden(sig.ident.span()));
    let twin = if has_twin { twin_of(function, patterns, &types)? } else { code!(span=> __tracer.give_up()) };
    let output = match &sig.output {
        ReturnType::Type(_, output) => output.to_token_stream(),
        ReturnType::Default => quote!(()),
    };
    let (coercion, mut borrowing) = (device::coercion(name), types.clone());
    for ty in &mut borrowing {
        Lifetimes.visit_type_mut(ty);
    }
    let arguments = Vec::from_iter((0..types.len()).map(|at| local(&format!("__argument{at}"), span)));
    let (rt, text, kinds) =
        (runtime(span), name.to_string(), types.iter().map(|ty| code!(ty=> <#ty as __gpu::Data>::ty())));
    Ok(code! {span=>
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations, missing_copy_implementations)]
        #vis struct #name {}

        #[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery)]
        const _: () = {
            use #rt::gpu as __gpu;

            impl #name {
                /// Coerces a call's arguments, as the call would.
                #[doc(hidden)]
                #[inline(always)]
                #vis fn #coercion<'__a>(#(#arguments: #borrowing),*) -> (#(#borrowing,)*) {
                    (#(#arguments,)*)
                }
            }

            impl __gpu::Function for #name {
                type Output = #output;
                const NAME: &'static str = #text;

                #[inline(always)]
                fn id() -> ::std::any::TypeId {
                    __gpu::id_of(&#name)
                }

                fn parameters() -> ::std::vec::Vec<__gpu::Type> {
                    ::std::vec::Vec::from([#(#kinds),*])
                }

                fn trace(__tracer: &__gpu::Tracer, __arguments: &[__gpu::Value], __return: __gpu::Exit) -> __gpu::Value {
                    #twin
                }
            }
        };
    })
}

/// Gives every reference that has none of its own one lifetime.
struct Lifetimes;

impl VisitMut for Lifetimes {
    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.take_if(|lifetime| lifetime.ident == "_");
        reference.lifetime.get_or_insert(Lifetime::new("'__a", hidden(Span::call_site())));
        self.visit_type_mut(&mut reference.elem);
    }
}
