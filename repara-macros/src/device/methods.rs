//! The methods that a device function may call. The runtime's `numbers` has the rule for each.

use crate::syntax::{hidden, is_among};
use proc_macro2::Ident;
use syn::{ExprMethodCall, Result};

pub const NUMBER_TYPES: &str = "u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64";

const EXACT: &str = "abs abs_diff ceil clamp copysign count_ones count_zeros div_ceil div_euclid floor fract ilog2 is_finite \
    is_infinite is_multiple_of is_nan is_negative is_positive is_power_of_two is_sign_negative is_sign_positive leading_zeros \
    max min mul_add overflowing_add overflowing_mul overflowing_sub pow recip rem_euclid reverse_bits rotate_left rotate_right \
    round round_ties_even saturating_add saturating_mul saturating_sub signum sqrt swap_bytes to_be_bytes to_bits to_degrees \
    to_le_bytes to_radians trailing_zeros trunc unsigned_abs wrapping_abs wrapping_add wrapping_div wrapping_mul wrapping_neg \
    wrapping_pow wrapping_rem wrapping_shl wrapping_shr wrapping_sub";

const INEXACT: &str = "acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp exp2 exp_m1 hypot ln ln_1p log log10 log2 powf \
    sin sin_cos sinh tan tanh";

pub fn check(method: &Ident) -> Result<String> {
    let name = method.to_string();
    match name.as_str() {
        _ if is_among(&name, EXACT) => Ok(name),
        "powi" => refuse!(
            method,
            "a device function cannot call `powi`, which may round in another way there: multiply, as in `x * x`"
        ),
        _ if is_among(&name, INEXACT) => refuse!(
            method,
            "a device function cannot call `{name}`, since no device gives the CPU's bits for it: pass its value in, or write it as a polynomial"
        ),
        _ => refuse!(
            method,
            "a device function cannot call the method `{name}`: it has `len`, and the methods of numbers and the `for` loops that `docs/gpu.md` lists"
        ),
    }
}

/// Has rustc check that the call is of the standard method, and not of one that a trait in scope has by that name.
pub fn must_be_standard(ExprMethodCall { receiver, method, args, .. }: &mut ExprMethodCall) {
    let (span, is_of_ord) = (hidden(method.span()), is_among(&method.to_string(), "min max clamp"));
    let units = Vec::from_iter(args.iter().map(|_| code!(span=> ())));
    **receiver = parsed! {span=>
        (*__gpu::Trial::of(&#receiver, |__receiver| {
            trait Decoy {
                fn #method(&mut self, #(_: #units),*) -> __gpu::Standard {
                    __gpu::Standard
                }
            }
            impl<T: __gpu::TriedLast> Decoy for T {}
            // What follows isn't reached, so it may borrow as it likes.
            loop {}
            (*__receiver).#method(#({ #units; __gpu::any() }),*)
        }).receiver::<#is_of_ord>())
    };
}
