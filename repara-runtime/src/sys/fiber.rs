//! A call with a stack of its own, which can stop halfway and go on later on the same thread.

#![allow(unsafe_code, reason = "a fiber borrows from the stack of its thread")]

pub(crate) use switching::{Fiber, Yielder};

#[cfg(any(
    all(unix, any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64", target_arch = "riscv64")),
    all(windows, any(target_arch = "x86_64", target_arch = "x86"))
))]
mod switching {
    use corosensei::{Coroutine, stack::DefaultStack};
    use std::cell::Cell;

    thread_local!(static SPARE: Cell<Option<DefaultStack>> = const { Cell::new(None) });

    /// Its `suspend` returns what the fiber is next resumed with.
    pub(crate) type Yielder = corosensei::Yielder<bool, ()>;

    pub(crate) struct Fiber<R>(Option<Coroutine<bool, (), R>>);

    impl<R: 'static> Fiber<R> {
        /// It has as much stack as this thread. Returns `None` if there is no memory for that.
        ///
        /// # Safety
        /// It is resumed until it has returned, while all that `call` borrows is still there.
        pub unsafe fn new(call: impl FnOnce(&Yielder) -> R) -> Option<Self> {
            let spare = SPARE.try_with(Cell::take).ok().flatten();
            let stack = spare.or_else(|| DefaultStack::new(crate::sys::cores::stack_like_this_threads()).ok())?;
            // SAFETY: the borrows of `call` outlast the coroutine's run.
            Some(Self(Some(unsafe { Coroutine::with_stack_unchecked(stack, |yielder, _| call(yielder)) })))
        }

        /// Gives its result, unless it has been suspended. Its panic goes on from here.
        pub fn resume(&mut self, answer: bool) -> Option<R> {
            self.0.as_mut()?.resume(answer).as_return()
        }
    }

    impl<R> Drop for Fiber<R> {
        fn drop(&mut self) {
            let stack = self.0.take().filter(Coroutine::done).map(Coroutine::into_stack);
            _ = SPARE.try_with(|spare| spare.set(stack));
        }
    }
}

/// No fiber can be made for this processor.
#[cfg(not(any(
    all(unix, any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64", target_arch = "riscv64")),
    all(windows, any(target_arch = "x86_64", target_arch = "x86"))
)))]
mod switching {
    pub(crate) enum Yielder {}

    impl Yielder {
        pub fn suspend(&self, (): ()) -> bool {
            match *self {}
        }
    }

    pub(crate) struct Fiber<R>(Yielder, std::marker::PhantomData<R>);

    impl<R> Fiber<R> {
        pub unsafe fn new(_: impl FnOnce(&Yielder) -> R) -> Option<Self> {
            None
        }

        pub fn resume(&mut self, _: bool) -> Option<R> {
            match self.0 {}
        }
    }
}
