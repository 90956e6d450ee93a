//! Compile errors for what can't cross the network, or mustn't.

use crate::iteration::locals::{Reduce, State};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// If the method is missing, the compiler quotes its name and the line of the struct.
pub struct Sent<T>(pub T); // it goes to a cluster farm or comes back from one: make it an owned value that derives both

impl<T: Serialize + DeserializeOwned> Sent<T> {
    #[inline]
    pub fn must_be_serialize_and_deserialize_owned_to_cross_the_network(self) -> T {
        self.0
    }
}

impl<P: Serialize + DeserializeOwned> State<'_, P> {
    #[must_use]
    pub fn must_be_serialize_and_deserialize_owned_to_cross_the_network(self) -> Self {
        self
    }
}

impl<T: Serialize + DeserializeOwned, I, F> Reduce<'_, T, I, F> {
    #[must_use]
    pub fn must_be_serialize_and_deserialize_owned_to_cross_the_network(self) -> Self {
        self
    }
}

pub struct Constant;
pub struct Changeable<T>(PhantomData<T>);

#[diagnostic::on_unimplemented(
    message = "a cluster farm cannot use this, since each host would have its own",
    label = "it can change, or is set at run time",
    note = "copy its value into a variable before the loop, make it with `private(x = ..)`, or add it up with `reduce`"
)]
pub trait SameOnEveryHost {}

#[diagnostic::do_not_recommend]
impl SameOnEveryHost for Constant {}

/// Takes `(&&Witness::of(&x)).__constancy()`, for an outer variable or a `static`.
pub fn same_on_every_host(_: impl SameOnEveryHost) {}

pub mod methods {
    use super::{Changeable, Constant, PhantomData};
    use crate::iteration::exits::Witness;
    use std::sync::{Arc, LazyLock, Mutex, OnceLock, RwLock, atomic};
    use std::thread::LocalKey;

    pub trait __Changes {}

    impl<T: ?Sized> __Changes for Mutex<T> {}
    impl<T: ?Sized> __Changes for RwLock<T> {}
    impl<T> __Changes for OnceLock<T> {}
    impl<T, F> __Changes for LazyLock<T, F> {}
    impl<T> __Changes for LocalKey<T> {}
    impl<T: __Changes + ?Sized> __Changes for &T {}
    impl<T: __Changes + ?Sized> __Changes for Arc<T> {}
    // Not a `Vec` or an `Option`, whose contents may have no type yet and would then be taken to change.
    impl<T: __Changes> __Changes for [T] {}
    impl<T: __Changes, const N: usize> __Changes for [T; N] {}

    macro_rules! atomics {
        ($($name:ident)*) => { $(impl __Changes for atomic::$name {})* };
    }

    atomics!(AtomicBool AtomicU8 AtomicU16 AtomicU32 AtomicU64 AtomicUsize AtomicI8 AtomicI16 AtomicI32 AtomicI64 AtomicIsize);

    pub trait __MayChange<T> {
        fn __constancy(&self) -> Changeable<T> {
            Changeable(PhantomData)
        }
    }

    impl<T: __Changes> __MayChange<T> for &Witness<T> {}

    pub trait __Stays {
        fn __constancy(&self) -> Constant {
            Constant
        }
    }

    impl<T> __Stays for Witness<T> {}
}
