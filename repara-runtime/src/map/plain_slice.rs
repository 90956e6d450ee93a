//! The types whose `chunks` is known to be that of slices.

use std::rc::Rc;
use std::sync::Arc;

#[diagnostic::on_unimplemented(
    message = "a `#[map]` cannot tell what the chunks of a `{Self}` are",
    label = "this may be a method of its own",
    note = "for the chunks of a slice, write `values[..].chunks(n)`; for a type's own, bind them to a variable before the loop"
)]
pub trait PlainSlice {
    type Element;

    fn elements(&self) -> &[Self::Element];
}

#[diagnostic::on_unimplemented(
    message = "a `#[map]` cannot tell what the chunks of a `{Self}` are",
    label = "this may be a method of its own",
    note = "for the chunks of a slice, write `values[..].chunks_mut(n)`; for a type's own, bind them to a variable before the loop"
)]
pub trait PlainSliceMut: PlainSlice {
    fn elements_mut(&mut self) -> &mut [Self::Element];
}

macro_rules! owners {
    ($([$($length:ident)?] $owner:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T $(, const $length: usize)?> PlainSlice for $owner {
            type Element = T;

            fn elements(&self) -> &[T] {
                self
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T $(, const $length: usize)?> PlainSliceMut for $owner {
            fn elements_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

owners!([] [T], [N] [T; N], [] Vec<T>);

macro_rules! pointers {
    (shared $($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: PlainSlice + ?Sized> PlainSlice for $pointer {
            type Element = S::Element;

            fn elements(&self) -> &[S::Element] {
                S::elements(self)
            }
        }
    )*};
    (unique $($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: PlainSliceMut + ?Sized> PlainSliceMut for $pointer {
            fn elements_mut(&mut self) -> &mut [S::Element] {
                S::elements_mut(self)
            }
        }
    )*};
}

pointers!(shared & S, &mut S, Box<S>, Rc<S>, Arc<S>);
pointers!(unique &mut S, Box<S>);
