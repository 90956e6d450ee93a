//! A farm with `target(gpu)`. Its item evaluates the arguments, offers them to the device, and makes the call itself unless
//! it gets a result.

use super::{Expansion, nth_local};
use crate::environment;
use crate::parse::Gpu;
use crate::syntax::hidden;
use proc_macro2::{Ident, TokenStream};
use syn::{Expr, Stmt};

impl Expansion<'_> {
    pub fn declare_device(&self, at: usize, Gpu { function, are_outer }: &Gpu, name: &Ident) -> TokenStream {
        code! {self.stream.stages[at].attr.at=>
            let #name = __rt::gpu::DeviceFarm::new::<#function>(
                { static __DEVICE: __rt::gpu::DeviceSite = __rt::gpu::DeviceSite::new(); &__DEVICE },
                #at,
                &[#(#are_outer),*],
            );
        }
    }

    pub fn offer_to_device(&self, at: usize, Gpu { function, are_outer }: &Gpu, statements: &mut [Stmt]) {
        let span = hidden(self.stream.stages[at].attr.at.span);
        let Some(Stmt::Local(syn::Local { init: Some(init), .. })) = statements.last_mut() else { return };
        let Expr::Call(syn::ExprCall { func, args, .. }) = &*init.expr else { return };
        let names = Vec::from_iter((0..args.len()).map(|nth| nth_local("argument", nth)));
        let (device, places) = (environment::workers(at, span), 0..args.len());
        *init.expr = Expr::Verbatim(code! {span=>
            match <#function>::arguments(#args) {
                (#(#names,)*) => '__called: {
                    let __function = __rt::gpu::id_of(&#func);
                    if unsafe { #device.offer(__step, __function, |__batch| { #(__batch.put(#places, #are_outer, &#names);)* }) } {
                        __step = unsafe { #device.wait(__step) }.await;
                        if let __rt::Some(__result) = unsafe { #device.take::<#function>(__step) } {
                            break '__called __result;
                        }
                    }
                    #func(#(#names),*)
                }
            }
        });
    }
}
