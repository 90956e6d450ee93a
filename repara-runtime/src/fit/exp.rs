use std::f64::consts::LOG2_E;

/// Adding this rounds to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_145_751_953_125;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;
/// Results are normal numbers between these arguments.
const LOWEST: f64 = -707.0;
const HIGHEST: f64 = 709.782_712_893_384;

/// 1/2!, 1/3!, ... 1/13!
const TAYLOR: [f64; 12] = {
    let mut terms = [0.5; 12];
    let mut index = 1;
    while index < terms.len() {
        terms[index] = terms[index - 1] / (index + 2) as f64;
        index += 1;
    }
    terms
};

/// e<sup>x</sup>, written so that a [`Model`](super::Model) that calls it still runs on SIMD.
///
/// It is within 2 units in the last place of [`f64::exp`], except that it gives 0 below x = -707.
#[inline(always)]
#[must_use]
pub fn exp(x: f64) -> f64 {
    let shifted = x * LOG2_E + ROUNDER;
    let exponent = shifted - ROUNDER;
    let r = x - exponent * LN_2_HIGH - exponent * LN_2_LOW;

    // Estrin's scheme: its products don't wait for each other as Horner's do.
    let (r2, r4) = (r * r, r * r * (r * r));
    let four_terms = |at: usize| (TAYLOR[at] + TAYLOR[at + 1] * r) + (TAYLOR[at + 2] + TAYLOR[at + 3] * r) * r2;
    let fraction = 1.0 + (r + r2 * (four_terms(0) + (four_terms(4) + four_terms(8) * r4) * r4));

    // Half the power of two, since the whole one overflows just below `HIGHEST`.
    let half_scale = f64::from_bits(shifted.to_bits().wrapping_add(1022) << 52);
    let value = (fraction + fraction) * half_scale;
    let value = if x < LOWEST { 0.0 } else { value };
    if x > HIGHEST { f64::INFINITY } else { value }
}
