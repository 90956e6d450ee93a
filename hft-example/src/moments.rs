//! One pass over a window, which is all that its two parabolas need. The window mostly comes from main memory, and the
//! arithmetic is done while it comes.

use crate::tick::{Point, Time};
use pulp::{Arch, Scalar, Simd, WithSimd};
use repara::fit;

/// Below this, an integer becomes a float by an addition. It is 52 days.
const LONGEST_SPAN: Time = 1 << 52;
/// The most `f64`s in any instruction set's vector.
const WIDEST: usize = 8;
/// In bytes.
#[cfg(target_arch = "x86_64")]
const PREFETCH_DISTANCE: usize = 1536;

/// Sums over the points. `u` is the time, from -0.5 at the first to 0.5 at the last, and a change is a price less the last.
#[derive(Clone, Copy)]
struct Sums<F> {
    /// Of u, u², u³ and u⁴.
    powers: [F; 4],
    /// For each side, of the change times 1, u and u².
    products: [[F; 3]; 2],
    /// The size of the largest change. One for each side wouldn't fit the registers of AVX2.
    largest: F,
}

pub struct Moments {
    count: usize,
    span: Time,
    /// The bitwise or of the gaps between the times, which is negative if any is, and otherwise no less than the longest.
    pub gaps: Time,
    sums: Sums<f64>,
}

impl Moments {
    pub fn of(points: &[Point], arch: Arch) -> Self {
        arch.dispatch(Pass(points))
    }

    /// The size of the largest change of either side, or NaN if a price is missing.
    pub fn largest_change(&self) -> f64 {
        if self.sums.products.iter().any(|[changes, ..]| changes.is_nan()) { f64::NAN } else { self.sums.largest }
    }

    /// The parabola's parameters, in powers of `u`. With `None`, the fitter must look at the points themselves.
    pub fn parabola(&self, side: usize) -> Option<[f64; 3]> {
        let (count, [first, second, third, fourth]) = (self.count as f64, self.sums.powers);
        let curvature = [[count, first, second], [first, second, third], [second, third, fourth]];
        (self.gaps >= 0 && self.span < LONGEST_SPAN).then(|| fit::solve(curvature, self.sums.products[side]))?
    }
}

struct Pass<'a>(&'a [Point]);

impl WithSimd for Pass<'_> {
    type Output = Moments;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Moments {
        let (points, mut gaps) = (self.0, 0);
        let (first, last) = (points[0], points[points.len() - 1]);
        let (mut vectors, mut previous) = (Sums::new(simd), first.time);
        let mut note_gaps = |group: &[Point]| {
            group.iter().for_each(|point| (gaps, previous) = (gaps | (point.time - previous), point.time));
        };
        let mut groups = points.chunks_exact(S::F64_LANES);
        for group in &mut groups {
            prefetch_ahead_of(group);
            note_gaps(group);
            vectors.add(simd, group, &first, &last);
        }
        let Sums { powers, products, largest } = vectors;
        let mut sums = Sums { powers: [0.0; 4], products: [[0.0; 3]; 2], largest: simd.reduce_max_f64s(largest) };
        (0..4).for_each(|i| sums.powers[i] = simd.reduce_sum_f64s(powers[i]));
        (0..6).for_each(|i| sums.products[i / 3][i % 3] = simd.reduce_sum_f64s(products[i / 3][i % 3]));
        for group in groups.remainder().chunks(1) {
            note_gaps(group);
            sums.add(Scalar, group, &first, &last);
        }
        Moments { count: points.len(), span: last.time - first.time, gaps, sums }
    }
}

/// The processor's own guesses stop at the end of each page.
#[inline(always)]
fn prefetch_ahead_of(group: &[Point]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        for line in (0..size_of_val(group)).step_by(64) {
            let address = group.as_ptr().cast::<i8>().wrapping_add(PREFETCH_DISTANCE + line);
            sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
        }
    }
    let _ = group;
}

impl<F: Copy> Sums<F> {
    #[inline(always)]
    fn new<S: Simd<f64s = F>>(simd: S) -> Self {
        let zero = simd.splat_f64s(0.0);
        Self { powers: [zero; 4], products: [[zero; 3]; 2], largest: zero }
    }

    /// Takes a point for each lane.
    #[inline(always)]
    fn add<S: Simd<f64s = F>>(&mut self, simd: S, group: &[Point], first: &Point, last: &Point) {
        let (long, scale) = (LONGEST_SPAN as f64, ((last.time - first.time) as f64).max(1.0).recip());
        // Times stay integers until the first is subtracted, since an `f64` can't hold them.
        let times = simd.transmute_u64s_f64s(lanes::<S>(group, |point| f64::from_bits(point.time as u64)));
        let biased = simd.add_u64s(times, simd.splat_u64s(long.to_bits().wrapping_sub(first.time as u64)));
        let since_first = simd.sub_f64s(simd.transmute_f64s_u64s(biased), simd.splat_f64s(long));
        let u = simd.mul_add_e_f64s(since_first, simd.splat_f64s(scale), simd.splat_f64s(-0.5));
        let (square, [one, two, three, four]) = (simd.mul_f64s(u, u), self.powers);
        self.powers = [
            simd.add_f64s(u, one),
            simd.add_f64s(square, two),
            simd.mul_add_e_f64s(square, u, three),
            simd.mul_add_e_f64s(square, square, four),
        ];
        for side in 0..2 {
            let prices = lanes::<S>(group, |point| point.price(side));
            let (change, [zero, one, two]) =
                (simd.sub_f64s(prices, simd.splat_f64s(last.price(side))), self.products[side]);
            self.products[side] = [
                simd.add_f64s(change, zero),
                simd.mul_add_e_f64s(change, u, one),
                simd.mul_add_e_f64s(change, square, two),
            ];
            self.largest = simd.max_f64s(self.largest, simd.abs_f64s(change));
        }
    }
}

#[inline(always)]
fn lanes<S: Simd>(group: &[Point], field: impl Fn(&Point) -> f64) -> S::f64s {
    let mut values = [0.0; WIDEST];
    (0..S::F64_LANES).for_each(|lane| values[lane] = field(&group[lane]));
    S::as_simd_f64s(&values).0[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its bids are on the parabola 3u - 8u², and its asks on the line u.
    fn window(length: usize) -> Vec<Point> {
        let point = |nth: usize| {
            let u = nth as f64 / (length - 1) as f64 - 0.5;
            Point {
                time: 1_767_623_400_000_000_000 + 7 * nth as Time,
                bid: 50.0 + 3.0 * u - 8.0 * u * u,
                ask: 60.0 + u,
            }
        };
        (0..length).map(point).collect()
    }

    #[test]
    fn every_instruction_set_finds_the_curves_at_every_length() {
        for (arch, length) in [Arch::Scalar, Arch::new()].into_iter().flat_map(|arch| (3..40).map(move |n| (arch, n))) {
            let points = window(length);
            let moments = Moments::of(&points, arch);
            for (side, expected) in [[0.5, 3.0, -8.0], [-0.5, 1.0, 0.0]].into_iter().enumerate() {
                let params = moments.parabola(side).unwrap();
                assert!((0..3).all(|i| (params[i] - expected[i]).abs() < 1e-11), "{params:?} of {length}");
            }
            assert_eq!((moments.gaps, moments.largest_change()), (7, 3.0));
        }
    }

    #[test]
    fn a_missing_price_or_a_time_out_of_order_is_noticed_anywhere() {
        for at in 1..19 {
            let (mut missing, mut backwards) = (window(19), window(19));
            (missing[at].ask, backwards[at].time) = (f64::NAN, backwards[at].time - 8);
            let [missing, backwards] = [missing, backwards].map(|points| Moments::of(&points, Arch::new()));
            assert!(
                missing.largest_change().is_nan() && missing.parabola(0).is_some() && missing.parabola(1).is_none()
            );
            assert!(backwards.gaps < 0 && backwards.parabola(0).is_none());
        }
    }

    #[test]
    fn months_are_left_to_the_fitter() {
        let mut points = window(9);
        points.iter_mut().zip(0..).for_each(|(point, nth)| point.time += nth * (LONGEST_SPAN / 8));
        assert_eq!(Moments::of(&points, Arch::new()).parabola(0), None);
    }
}
