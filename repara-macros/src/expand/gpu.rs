//! A farm with `target(gpu)`. Its item evaluates the arguments, offers them to the device, and makes the call itself unless
//! it gets a result.

use super::{Expansion, nth_local};
use crate::environment;
use crate::parse::Gpu;
use crate::syntax::{device, hidden};
use proc_macro2::{Ident, TokenStream};
use syn::{Expr, Stmt};

impl Expansion<'_> {
    pub fn declare_device(&self, at: usize, Gpu { function, are_outer }: &Gpu, name: &Ident) -> TokenStream {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let farm = code! {span=>
            static __DEVICE: __rt::gpu::DeviceSite = __rt::gpu::DeviceSite::new();
            __rt::gpu::DeviceFarm::new::<__Callee>(&__DEVICE, #at, &[#(#are_outer),*])
        };
        let farm = device::with_callee(function, code!(span=> __rt::gpu::PlainFunction), farm);
        code!(span=> let #name = #farm;)
    }

    pub fn offer_to_device(&self, at: usize, Gpu { function, are_outer }: &Gpu, statements: &mut [Stmt]) {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let Some(Stmt::Local(syn::Local { init: Some(init), .. })) = statements.last_mut() else { return };
        let Expr::Call(syn::ExprCall { func, args, .. }) = &*init.expr else { return };
        let names = Vec::from_iter((0..args.len()).map(|nth| nth_local("argument", nth)));
        let (farm, places, coercion) = (environment::workers(at, span), 0..args.len(), device::coercion(function));
        let coercion =
            device::with_callee(function, code!(span=> __rt::gpu::PlainFunction), code!(span=> __Callee::#coercion));
        let put = code! {span=>
            |__batch, (#(#names,)*), __are_outer| { #(if __are_outer == #are_outer { __batch.put(#places, #names); })* }
        };
        *init.expr = Expr::Verbatim(code! {span=>
            match __rt::gpu::Call::new((#coercion)(#args), #put) {
                mut __call => {
                    if unsafe { #farm.offer(__step, __rt::gpu::id_of(&#func), &mut __call) } {
                        __step = unsafe { #farm.wait(__step) }.await;
                    }
                    match (__call.result, __call.arguments) {
                        (__rt::Some(__result), _) => __result,
                        (__rt::None, (#(#names,)*)) => #func(#(#names),*),
                    }
                }
            }
        });
    }
}
