//! How the value of a `break`, a `return` or a `?` comes back from a host, and how a panic does.
//!
//! A function's return type is seldom `Serialize` as a whole. So it is taken apart, and the statement is given a type in
//! which what can't cross has no values: only code that really returns such a thing is a compile error.

use crate::cluster::wire::{self, Result, text_of};
use crate::iteration::exits::{Jump, Witness};
use crate::sys::unwind::Payload;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::error::Error;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::{fmt, panic};

pub trait Passage {
    /// What the statement leaves with.
    type There;
    /// What the loop takes.
    type Here;

    fn bring(exit: Self::There) -> Self::Here;

    fn put(exit: &Self::There, out: &mut Vec<u8>) -> Result<()>;

    fn take(input: &mut &[u8]) -> Result<Self::There>;
}

/// Names a passage.
pub struct Way<P>(PhantomData<fn(P)>);

impl<P: Passage> Way<P> {
    pub(super) const NEW: Self = Self(PhantomData);

    pub fn there(&self) -> Witness<P::There> {
        Witness::NEW
    }

    /// This for a `break`, and `outer` for the jumps that go further.
    pub fn or<O: Passage>(self, _outer: Way<O>) -> Way<Jumps<P, O>> {
        Way::NEW
    }
}

impl<T> Way<Barred<T>> {
    pub fn barred(_: Witness<T>) -> Self {
        Self::NEW
    }
}

pub struct Whole<T>(T);

impl<T: Serialize + DeserializeOwned> Passage for Whole<T> {
    type There = T;
    type Here = T;

    fn bring(exit: T) -> T {
        exit
    }

    fn put(exit: &T, out: &mut Vec<u8>) -> Result<()> {
        wire::put(exit, out)
    }

    fn take(input: &mut &[u8]) -> Result<T> {
        wire::take(input)
    }
}

/// Has no value, so leaving a cluster farm with what can't cross is a type error with this name in it.
pub enum MustBeSerializeAndDeserializeOwnedToLeaveAClusterFarm {}

pub struct Barred<T>(T);

impl<T> Passage for Barred<T> {
    type There = MustBeSerializeAndDeserializeOwnedToLeaveAClusterFarm;
    type Here = T;

    fn bring(exit: Self::There) -> T {
        match exit {}
    }

    fn put(exit: &Self::There, _: &mut Vec<u8>) -> Result<()> {
        match *exit {}
    }

    fn take(_: &mut &[u8]) -> Result<Self::There> {
        unreachable!("no such value was put")
    }
}

/// An error's message, and those of its sources.
#[derive(Serialize, Deserialize)]
pub struct Messages(String, Option<Box<Self>>);

impl Messages {
    fn of(error: &dyn Error) -> Self {
        Self(error.to_string(), error.source().map(|source| Box::new(Self::of(source))))
    }
}

impl fmt::Display for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// As an error made of a string has it.
impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl Error for Messages {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.1.as_deref().map(|source| source as _)
    }
}

/// An error of any type behind a pointer: `Box<dyn Error>`, or anyhow's.
pub struct Dynamic<E>(E);

impl<E: From<Messages> + AsRef<dyn Error + Send + Sync>> Passage for Dynamic<E> {
    type There = E;
    type Here = E;

    fn bring(error: E) -> E {
        error
    }

    fn put(error: &E, out: &mut Vec<u8>) -> Result<()> {
        wire::put(&Messages::of(error.as_ref()), out)
    }

    fn take(input: &mut &[u8]) -> Result<E> {
        wire::take::<Messages>(input).map(E::from)
    }
}

pub struct Io;

impl Passage for Io {
    type There = io::Error;
    type Here = io::Error;

    fn bring(error: io::Error) -> io::Error {
        error
    }

    fn put(error: &io::Error, out: &mut Vec<u8>) -> Result<()> {
        wire::put(&(error.raw_os_error(), format!("{:?}", error.kind()), Messages::of(error)), out)
    }

    fn take(input: &mut &[u8]) -> Result<io::Error> {
        let (code, kind, messages): (Option<i32>, String, Messages) = wire::take(input)?;
        // The standard library has no list of the kinds, but nearly all belong to an error of the system.
        let of_the_system = (0..256).map(|code| io::Error::from_raw_os_error(code).kind());
        let mut kinds = of_the_system.chain([ErrorKind::InvalidData, ErrorKind::UnexpectedEof, ErrorKind::WriteZero]);
        let kind = kinds.find(|known| format!("{known:?}") == kind).unwrap_or(ErrorKind::Other);
        Ok(code.map_or_else(|| io::Error::new(kind, messages), io::Error::from_raw_os_error))
    }
}

pub struct Results<T, E>(T, E);

impl<T: Passage, E: Passage> Passage for Results<T, E> {
    type There = std::result::Result<T::There, E::There>;
    type Here = std::result::Result<T::Here, E::Here>;

    fn bring(exit: Self::There) -> Self::Here {
        exit.map(T::bring).map_err(E::bring)
    }

    fn put(exit: &Self::There, out: &mut Vec<u8>) -> Result<()> {
        wire::put(&exit.is_ok(), out)?;
        match exit {
            Ok(value) => T::put(value, out),
            Err(error) => E::put(error, out),
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self::There> {
        if wire::take(input)? { T::take(input).map(Ok) } else { E::take(input).map(Err) }
    }
}

/// An `Option` whose value can't cross.
pub struct OnlyNone<T>(T);

impl<T> Passage for OnlyNone<T> {
    type There = Option<<Barred<T> as Passage>::There>;
    type Here = Option<T>;

    fn bring(exit: Self::There) -> Option<T> {
        exit.map(Barred::bring)
    }

    fn put(_: &Self::There, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn take(_: &mut &[u8]) -> Result<Self::There> {
        Ok(None)
    }
}

pub struct Jumps<B, O>(B, O);

impl<B: Passage, O: Passage> Passage for Jumps<B, O> {
    type There = Jump<B::There, O::There>;
    type Here = Jump<B::Here, O::Here>;

    fn bring(exit: Self::There) -> Self::Here {
        exit.map(B::bring, O::bring)
    }

    fn put(exit: &Self::There, out: &mut Vec<u8>) -> Result<()> {
        match exit {
            Jump::Break(value) => wire::put(&Some(true), out).and_then(|()| B::put(value, out)),
            Jump::Continue => wire::put(&Some(false), out),
            Jump::Outer(jump) => wire::put(&None::<bool>, out).and_then(|()| O::put(jump, out)),
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self::There> {
        match wire::take(input)? {
            Some(true) => B::take(input).map(Jump::Break),
            Some(false) => Ok(Jump::Continue),
            None => O::take(input).map(Jump::Outer),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Panic {
    text: String,
    is_literal: bool,
}

impl Panic {
    pub fn of(payload: &Payload) -> Self {
        let text = text_of(payload).unwrap_or("a cluster farm panicked with a payload that is not text");
        Self { text: text.to_owned(), is_literal: payload.is::<&str>() }
    }

    /// A value that can't cross is its item's panic, so that an earlier exit still wins.
    pub fn saying(text: String) -> Self {
        Self { text, is_literal: false }
    }

    /// Unlike `resume_unwind`, this prints the message in the first process too.
    pub fn raise(self) -> ! {
        if self.is_literal { panic::panic_any(&*self.text.leak()) } else { panic::panic_any(self.text) }
    }
}

/// `witness.__passage()`, behind eleven references, takes the first of these that applies, as `__crossing` does. Behind
/// six, it starts after the gap.
pub mod methods {
    use super::*;

    macro_rules! passages {
        ($($name:ident[$($generics:tt)*] ($($refs:tt)*) $exit:ty => $passage:ty;)*) => {$(
            pub trait $name {
                type Passage: Passage;

                fn __passage(&self) -> Way<Self::Passage> {
                    Way::NEW
                }
            }

            impl<$($generics)*> $name for $($refs)* Witness<$exit> {
                type Passage = $passage;
            }
        )*};
    }

    type Either<T, E> = std::result::Result<T, E>;

    pub trait __Crosses: Serialize + DeserializeOwned {}
    impl<T: Serialize + DeserializeOwned> __Crosses for T {}

    pub trait __Dynamic: From<Messages> + AsRef<dyn Error + Send + Sync> {}
    impl<E: From<Messages> + AsRef<dyn Error + Send + Sync>> __Dynamic for E {}

    passages! {
        __WholeCrosses[T: __Crosses] (& & & & & & & & & &) T => Whole<T>;
        __WithIo[T: __Crosses] (& & & & & & & & &) io::Result<T> => Results<Whole<T>, Io>;
        __WithDynamic[T: __Crosses, E: __Dynamic] (& & & & & & & &) Either<T, E> => Results<Whole<T>, Dynamic<E>>;
        __OkCrosses[T: __Crosses, E] (& & & & & & &) Either<T, E> => Results<Whole<T>, Barred<E>>;
        __ErrorCrosses[T, E: __Crosses] (& & & & &) Either<T, E> => Results<Barred<T>, Whole<E>>;
        __IoCrosses[T] (& & & &) io::Result<T> => Results<Barred<T>, Io>;
        __DynamicCrosses[T, E: __Dynamic] (& & &) Either<T, E> => Results<Barred<T>, Dynamic<E>>;
        __NeitherCrosses[T, E] (& &) Either<T, E> => Results<Barred<T>, Barred<E>>;
        __NoneCrosses[T] (&) Option<T> => OnlyNone<T>;
        __NothingCrosses[T] () T => Barred<T>;
    }
}
