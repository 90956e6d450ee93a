//! How generated code names a device function's type.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;

/// The function on that type which coerces a call's arguments. If it is missing, rustc quotes its name.
pub fn coercion(function: &impl ToTokens) -> Ident {
    super::local("must_be_marked_repara_device_to_run_on_a_gpu", syn::spanned::Spanned::span(function))
}

/// `code`, in which `__Callee` is the type of the device function's name. For any other function it is `otherwise`, since a
/// `use` hides only in the namespaces that it brings something to.
pub fn with_callee(function: &impl ToTokens, otherwise: TokenStream, code: TokenStream) -> TokenStream {
    code!(function=> { #[allow(dead_code)] type __Callee = #otherwise; { use #function as __Callee; #code } })
}
