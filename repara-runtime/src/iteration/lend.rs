//! Lends an outer variable to the one sequential stage that mentions it.
//!
//! Whether the stage changes the variable decides everything: if it does, the variable is borrowed exclusively, and no
//! reference into it may cross a cut; if not, it is shared, and references may travel. The macro can't tell from
//! `names.get(key)`, so it lets the compiler find out:
//!
//! 1. The variable's [`Mode`] begins as the type of an integer literal, which is open.
//! 2. The stage reaches the variable through a [`Handle`], which has `DerefMut` only if the mode is `u8`. So any change
//!    makes it `u8`. Without one, it falls back to `i32`, as literals do.
//! 3. Before the loop, the variable is borrowed both ways, in two branches. Each begins with a call that has no return
//!    value in the other mode, so the borrow checker sees only the one that applies.

use super::answers::{Answer, No, Yes};
use super::exits::{Never, Witness};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

pub type Changed = u8;
pub type Read = i32;

pub trait Mode: Copy {
    const IS_CHANGED: bool = <Self::IsChanged as Answer>::IS_YES;
    type IsChanged: Answer;
    type IfChanged: Inhabited;
    type IfRead: Inhabited;
    /// Has the lifetime of the turn in it, if borrows must end with that.
    type Limit<'turn>;
    type Borrow<'a, T: ?Sized + 'a>;
}

impl Mode for Changed {
    type IsChanged = Yes;
    type IfChanged = ();
    type IfRead = Never;
    type Limit<'turn> = &'turn ();
    type Borrow<'a, T: ?Sized + 'a> = &'a mut T;
}

impl Mode for Read {
    type IsChanged = No;
    type IfChanged = Never;
    type IfRead = ();
    type Limit<'turn> = ();
    type Borrow<'a, T: ?Sized + 'a> = &'a T;
}

pub trait Inhabited {
    fn value() -> Self;
}

impl Inhabited for () {
    #[inline]
    fn value() {}
}

impl Inhabited for Never {
    fn value() -> Self {
        unreachable!("the branch is for the other mode")
    }
}

/// A stage's right to what it is lent. It is assigned anew at the cut, which no borrow of it survives.
pub struct Turn;

/// Keeps a variable borrowed for as long as a stage may change it.
pub struct Loan<'a>(PhantomData<&'a ()>);

impl Loan<'_> {
    #[inline]
    pub fn end(self) {}
}

#[derive(Clone, Copy)]
pub struct Access<M>(pub M);

impl<M: Mode> Access<M> {
    #[inline]
    pub fn is_changed(self) -> bool {
        M::IS_CHANGED
    }

    #[inline]
    pub fn if_changed(self) -> M::IfChanged {
        Inhabited::value()
    }

    #[inline]
    pub fn if_read(self) -> M::IfRead {
        Inhabited::value()
    }

    /// The borrow is only the loan's, so that it may end with an inner loop's header, while that loop's items go on.
    #[inline]
    pub fn exclusive<'a, 'loan, T: ?Sized>(self, variable: &'loan mut T) -> (Lent<'a, T, M>, Loan<'loan>) {
        assert!(M::IS_CHANGED);
        (Lent::new(variable), Loan(PhantomData))
    }

    #[inline]
    pub fn shared<'a, 'loan, T: ?Sized>(self, variable: &'a T) -> (Lent<'a, T, M>, Loan<'loan>) {
        assert!(!M::IS_CHANGED);
        (Lent::new(std::ptr::from_ref(variable).cast_mut()), Loan(PhantomData))
    }
}

/// Holds a small variable that a stage changes, for as long as the loop runs. On the caller's stack it would share a cache
/// line with variables that other threads read for every item.
pub struct Apart<T: ?Sized> {
    room: CachePadded<MaybeUninit<[u8; 64]>>,
    home: Option<*mut T>,
}

impl<T: ?Sized> Apart<T> {
    pub const EMPTY: Self = Self { room: CachePadded::new(MaybeUninit::uninit()), home: None };

    /// Anything behind a `&mut` may be moved. But a plain struct is left alone, since C code may know its address.
    ///
    /// # Safety
    /// This isn't moved again. It is dropped after the last use of `lent`, and before the variable is next used.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn take<M: Mode>(&mut self, lent: &mut Lent<T, M>) {
        let variable = &mut lent.0;
        // SAFETY: the variable is borrowed exclusively. The pointer is thin, and its value fits the room.
        unsafe {
            let most = if std::mem::needs_drop::<T>() { size_of_val(&*self.room) } else { size_of::<u64>() };
            if M::IS_CHANGED
                && size_of::<*mut T>() == size_of::<usize>()
                && (1..=most).contains(&size_of_val(&**variable))
            {
                let room = (&raw mut *self.room).cast::<u8>();
                room.copy_from_nonoverlapping(variable.cast(), size_of_val(&**variable));
                self.home = Some(std::mem::replace(variable, std::mem::transmute_copy(&room)));
            }
        }
    }
}

impl<T: ?Sized> Drop for Apart<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if let Some(home) = self.home {
            // SAFETY: the room holds the value, which nothing borrows any more.
            unsafe {
                let value: *const T = std::mem::transmute_copy(&self.room.as_ptr());
                home.cast::<u8>().copy_from_nonoverlapping(value.cast(), size_of_val(&*value));
            }
        }
    }
}

/// Stands for a variable, and learns whether it is changed. It has no size, and lies at the variable's address. So a closure
/// that captures a reference to it has the lifetime and the auto traits of a reference to the variable.
pub struct Handle<T, M>(PhantomData<(T, M)>);

impl<T, M> Handle<T, M> {
    /// # Safety
    /// The variable is borrowed for `'a`, and exclusively if the mode is `Changed`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn at<'a>(variable: *const T) -> &'a mut Self {
        // SAFETY: any pointer that isn't null will do for a type of no size.
        unsafe { &mut *std::ptr::without_provenance_mut(variable.expose_provenance()) }
    }
}

/// A handle to a variable that stages share.
///
/// # Safety
/// The loop doesn't compile if the mode is `Changed`.
#[cfg_attr(not(debug_assertions), inline(always))]
#[allow(clippy::mut_from_ref, reason = "it has no size")]
pub unsafe fn view<T, M>(variable: &T, _: Access<M>) -> &mut Handle<T, M> {
    // SAFETY: the result borrows the variable, and the mode is `Read`.
    unsafe { Handle::at(variable) }
}

impl<T, M> Deref for Handle<T, M> {
    type Target = T;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deref(&self) -> &T {
        // SAFETY: only `at` makes a handle, from a borrow that outlives it.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(self).addr()) }
    }
}

impl<T> DerefMut for Handle<T, Changed> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: in this mode that borrow is exclusive.
        unsafe { &mut *std::ptr::with_exposed_provenance_mut(std::ptr::from_mut(self).addr()) }
    }
}

#[repr(transparent)]
pub struct Lent<'a, T: ?Sized, M>(*mut T, PhantomData<(&'a (), M)>);

impl<T: ?Sized, M> Clone for Lent<'_, T, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, M> Copy for Lent<'_, T, M> {}

// SAFETY: only a future that also holds the variable holds this, so that future is `Send` only if the variable may move.
unsafe impl<T: ?Sized, M> Send for Lent<'_, T, M> {}

impl<'a, T: ?Sized, M: Mode> Lent<'a, T, M> {
    #[inline]
    fn new(variable: *mut T) -> Self {
        Self(variable, PhantomData)
    }

    /// It is `Send` if the variable can be used on another thread.
    pub fn as_borrow(&self) -> M::Borrow<'_, T> {
        unreachable!("only its type is asked for")
    }

    /// It is `Send` if the variable is changed, or can be read on another thread.
    pub fn as_shared_borrow(&self) -> <<M::IsChanged as Answer>::Not as Answer>::Only<&T> {
        unreachable!("only its type is asked for")
    }

    /// For a question about its type.
    #[inline]
    pub fn as_pointer(&self) -> *const T {
        self.0
    }

    #[inline]
    pub fn is_changed(&self) -> M::IsChanged {
        Default::default()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn handle<'turn, 'borrow>(&self, _: &'turn Turn) -> &'borrow mut Handle<T, M>
    where
        T: Sized,
        'a: 'borrow,
        M::Limit<'turn>: 'borrow,
    {
        // SAFETY: the variable is borrowed for `'a`. If it is changed, the handle lasts only for this thread's turn.
        unsafe { Handle::at(self.0) }
    }
}

impl<T: ?Sized> Lent<'_, T, Changed> {
    /// In place of a handle, where the mode is known.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[allow(clippy::mut_from_ref, reason = "the turn stands for the right to it")]
    pub unsafe fn reference<'turn>(&self, _: &'turn Turn) -> &'turn mut T {
        // SAFETY: only the thread that has the turn is here.
        unsafe { &mut *self.0 }
    }
}

impl<'a, T: ?Sized> Lent<'a, T, Read> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn reference(&self, _: &Turn) -> &'a T {
        // SAFETY: the variable is borrowed for `'a`.
        unsafe { &*self.0 }
    }
}

/// A variable that isn't `mut` can be changed only if it is a `&mut`. `(&&witness).__at_most(access)` keeps the mode for
/// those, and `variable.__reborrow()` gives what is lent in their place.
pub trait MayChange {
    fn __at_most<M>(&self, access: Access<M>) -> Access<M> {
        access
    }
}

impl<T: ?Sized> MayChange for &Witness<&mut T> {}

pub trait IsFixed {
    fn __at_most<M>(&self, _: Access<M>) -> Access<Read> {
        Access(0)
    }
}

impl<T> IsFixed for Witness<T> {}

pub trait Reborrow {
    #[inline]
    fn __reborrow(&mut self) -> &mut Self {
        self
    }
}

impl<T: ?Sized> Reborrow for T {}

pub trait CannotReborrow {
    fn __reborrow<T>(&self) -> T {
        unreachable!("only a `&mut` has the mode that calls this")
    }
}

impl<T: ?Sized> CannotReborrow for T {}

/// A variable that is given to `drop` before the next cut. The compiler would take it to be held across that.
#[non_exhaustive]
pub struct Dropped<T>(pub T);

// SAFETY: the value is moved out before the iteration is next suspended, so it stays on the thread that made it.
unsafe impl<T> Send for Dropped<T> {}

impl<T> Dropped<T> {
    /// # Safety
    /// The value is moved out before the next cut or `.await`, and not used again.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(value: T) -> Self {
        Self(value)
    }
}

/// For a macro that is given the variable by name.
impl<T> Deref for Dropped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Dropped<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

macro_rules! formats {
    ($($format:ident)*) => {$(
        impl<T: std::fmt::$format> std::fmt::$format for Dropped<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

formats!(Binary Debug Display LowerExp LowerHex Octal Pointer UpperExp UpperHex);

/// All that a loop's iterations reach by turns, behind one reference. Inside an iteration, `'a` is a lifetime that none
/// of its own variables has.
pub struct Environment<'a, T>(T, PhantomData<fn(&'a ()) -> &'a ()>);

// SAFETY: each of its parts is used only through unsafe calls, or is `Sync`, and each was checked where it was made.
unsafe impl<T> Sync for Environment<'_, T> {}

impl<T> Environment<'_, T> {
    #[inline]
    pub unsafe fn new(parts: T) -> Self {
        Self(parts, PhantomData)
    }

    /// Unlike a field, this makes a closure capture the whole.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self) -> &T {
        &self.0
    }
}
