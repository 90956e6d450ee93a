//! What a reduction may know of its type, if that is a primitive number.

use super::exits::Witness;

pub trait Number: Copy {
    /// Adding it changes nothing, not even the sign of a zero.
    const ZERO: Self;
    const IS_INTEGER: bool;

    fn sum_fits(&self, other: &Self) -> bool;

    fn product_fits(&self, other: &Self) -> bool;
}

macro_rules! numbers {
    ($($type:ty)*, $zero:literal, $is_integer:literal, $sum_fits:expr, $product_fits:expr) => {$(
        impl Number for $type {
            const ZERO: Self = $zero;
            const IS_INTEGER: bool = $is_integer;

            fn sum_fits(&self, other: &Self) -> bool {
                ($sum_fits as fn(Self, Self) -> bool)(*self, *other)
            }

            fn product_fits(&self, other: &Self) -> bool {
                ($product_fits as fn(Self, Self) -> bool)(*self, *other)
            }
        }
    )*};
}

numbers!(f32 f64, -0.0, false, |_, _| true, |_, _| true);
numbers!(
    i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize, 0, true,
    |one: Self, other| one.checked_add(other).is_some(), |one: Self, other| one.checked_mul(other).is_some()
);

/// `(&&witness).__zero()` and the others take the first of these two traits that applies.
pub trait IsNumber<T: Number> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn __zero(&self) -> T {
        T::ZERO
    }

    fn __is_integer(&self) -> bool {
        T::IS_INTEGER
    }

    fn __sum_fits(&self) -> fn(&T, &T) -> bool {
        T::sum_fits
    }

    fn __product_fits(&self) -> fn(&T, &T) -> bool {
        T::product_fits
    }
}

impl<T: Number> IsNumber<T> for &Witness<T> {}

pub trait IsNoNumber<T> {
    fn __zero(&self) -> T
    where
        T: Default,
    {
        T::default()
    }

    fn __is_integer(&self) -> bool {
        false
    }

    fn __sum_fits(&self) -> fn(&T, &T) -> bool {
        |_, _| true
    }

    fn __product_fits(&self) -> fn(&T, &T) -> bool {
        |_, _| true
    }
}

impl<T> IsNoNumber<T> for Witness<T> {}
