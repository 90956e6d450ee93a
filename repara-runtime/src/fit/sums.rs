//! The hot path: one pass over the data that sums the normal equations.
//!
//! A block of points is evaluated into the workspace by a plain loop, which the compiler vectorises along with the
//! user's model. The block's products are then summed with explicit SIMD, since the compiler may not regroup a sum.

use super::Model;
use pulp::{Arch, Simd, WithSimd};

/// Points evaluated at a time: few enough to stay in the first-level cache.
/// Not a power of two, so that the columns don't compete for the same cache sets.
const BLOCK: usize = 200;
/// The most `f64`s in any instruction set's vector.
const WIDEST: usize = 8;

pub(super) struct Problem<'a, M, X> {
    pub model: &'a M,
    pub inputs: &'a [X],
    pub observed: &'a [f64],
}

/// With J the Jacobian and r the residuals at some parameters.
pub(super) struct Sums<const P: usize> {
    /// The lower triangle of JᵀJ.
    pub curvature: [[f64; P]; P],
    /// Jᵀr.
    pub descent: [f64; P],
    /// rᵀr.
    pub error: f64,
}

impl<const P: usize> Sums<P> {
    pub fn are_finite(&self) -> bool {
        self.error.is_finite() && self.curvature.iter().flatten().chain(&self.descent).all(|sum| sum.is_finite())
    }

    pub fn column_norm(&self, param: usize) -> f64 {
        self.curvature[param][param].sqrt()
    }
}

#[derive(Clone, Debug)]
#[repr(align(64))]
struct Block<const P: usize> {
    jacobian: [[f64; BLOCK]; P],
    residuals: [f64; BLOCK],
}

#[derive(Clone, Debug)]
pub(super) struct Workspace<const P: usize> {
    arch: Arch,
    block: Box<Block<P>>,
}

impl<const P: usize> Workspace<P> {
    pub fn new() -> Self {
        Self { arch: Arch::new(), block: Box::new(Block { jacobian: [[0.0; BLOCK]; P], residuals: [0.0; BLOCK] }) }
    }

    /// `nudges` are the finite differences' steps.
    pub fn sum<X: Copy>(
        &mut self,
        problem: &Problem<impl Model<X, P>, X>,
        params: [f64; P],
        nudges: [f64; P],
    ) -> Sums<P> {
        self.arch.dispatch(Pass { problem, params, nudges, block: &mut self.block })
    }

    pub fn sum_of_squares(&self, values: &[f64]) -> f64 {
        self.arch.dispatch(Squares(values))
    }
}

struct Pass<'a, M, X, const P: usize> {
    problem: &'a Problem<'a, M, X>,
    params: [f64; P],
    nudges: [f64; P],
    block: &'a mut Block<P>,
}

impl<M: Model<X, P>, X: Copy, const P: usize> WithSimd for Pass<'_, M, X, P> {
    type Output = Sums<P>;

    // Indices, not iterators: loops of constant length unroll, and the sums stay in registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Sums<P> {
        let Pass { problem, params, nudges, block } = self;
        let zero = simd.splat_f64s(0.0);
        let (mut curvature, mut descent, mut error) = ([[zero; P]; P], [zero; P], zero);

        for (inputs, observed) in problem.inputs.chunks(BLOCK).zip(problem.observed.chunks(BLOCK)) {
            let filled = evaluate(problem.model, inputs, observed, &params, &nudges, block);
            let residuals = S::as_simd_f64s(&block.residuals).0;
            for at in 0..residuals.len().min(filled / S::F64_LANES) {
                let (mut row, residual) = ([zero; P], residuals[at]);
                for i in 0..P {
                    row[i] = S::as_simd_f64s(&block.jacobian[i]).0[at];
                }
                error = simd.mul_add_e_f64s(residual, residual, error);
                for i in 0..P {
                    descent[i] = simd.mul_add_e_f64s(row[i], residual, descent[i]);
                    for j in 0..P {
                        if j <= i {
                            curvature[i][j] = simd.mul_add_e_f64s(row[i], row[j], curvature[i][j]);
                        }
                    }
                }
            }
        }

        let mut sums = Sums { curvature: [[0.0; P]; P], descent: [0.0; P], error: simd.reduce_sum_f64s(error) };
        for i in 0..P {
            sums.descent[i] = simd.reduce_sum_f64s(descent[i]);
            for j in 0..P {
                sums.curvature[i][j] = simd.reduce_sum_f64s(curvature[i][j]);
            }
        }
        sums
    }
}

/// Fills the block, with zeros up to a whole vector, and returns the length filled.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn evaluate<X: Copy, const P: usize>(
    model: &impl Model<X, P>,
    inputs: &[X],
    observed: &[f64],
    params: &[f64; P],
    nudges: &[f64; P],
    block: &mut Block<P>,
) -> usize {
    let points = inputs.len().min(observed.len()).min(BLOCK);
    for at in 0..points {
        block.residuals[at] = observed[at] - model.value(inputs[at], params);
        let gradient = match model.gradient(inputs[at], params) {
            Some(gradient) => gradient,
            None => central_differences(model, inputs[at], params, nudges),
        };
        for i in 0..P {
            block.jacobian[i][at] = gradient[i];
        }
    }
    let filled = points.next_multiple_of(WIDEST);
    if filled > points {
        block.residuals[points..filled].fill(0.0);
        block.jacobian.iter_mut().for_each(|column| column[points..filled].fill(0.0));
    }
    filled
}

#[inline(always)]
fn central_differences<X: Copy, const P: usize>(
    model: &impl Model<X, P>,
    input: X,
    params: &[f64; P],
    nudges: &[f64; P],
) -> [f64; P] {
    let mut gradient = [0.0; P];
    for i in 0..P {
        let (mut above, mut below) = (*params, *params);
        above[i] += nudges[i];
        below[i] -= nudges[i];
        gradient[i] = (model.value(input, &above) - model.value(input, &below)) * (above[i] - below[i]).recip();
    }
    gradient
}

struct Squares<'a>(&'a [f64]);

impl WithSimd for Squares<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        // Four sums, so that no addition waits for the one before it.
        let mut sums = [simd.splat_f64s(0.0); 4];
        let (groups, _) = S::as_simd_f64s(self.0).0.as_chunks::<4>();
        for group in groups {
            for (sum, &values) in sums.iter_mut().zip(group) {
                *sum = simd.mul_add_e_f64s(values, values, *sum);
            }
        }
        let vectors = simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
        let rest = &self.0[size_of_val(groups) / size_of::<f64>()..];
        simd.reduce_sum_f64s(vectors) + rest.iter().map(|value| value * value).sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instruction_sets() -> Vec<Arch> {
        let mut sets = vec![Arch::Scalar, Arch::new()];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
        sets
    }

    #[test]
    fn every_instruction_set_gives_the_plain_sums_at_every_length() {
        let line = |x: f64, p: &[f64; 2]| p[0] + p[1] * x;
        for arch in instruction_sets() {
            let mut workspace = Workspace { arch, ..Workspace::new() };
            // Longest first, so that a short pass meets what a long one left. Small integers keep every sum exact.
            for len in [1000, BLOCK + 1, BLOCK, BLOCK - 1].into_iter().chain((0..40).rev()) {
                let inputs: Vec<f64> = (0..len).map(|i| (i % 17) as f64).collect();
                let observed: Vec<f64> = (0..len).map(|i| (i % 5) as f64).collect();
                let total = |term: fn(f64, f64) -> f64| -> f64 {
                    inputs.iter().zip(&observed).map(|(&x, y)| term(x, y - 1.0 - 2.0 * x)).sum()
                };
                let problem = Problem { model: &line, inputs: &inputs, observed: &observed };
                let sums = workspace.sum(&problem, [1.0, 2.0], [0.5; 2]);
                assert_eq!(sums.curvature, [[len as f64, 0.0], [total(|x, _| x), total(|x, _| x * x)]]);
                assert_eq!(sums.descent, [total(|_, r| r), total(|x, r| x * r)]);
                assert_eq!(sums.error, total(|_, r| r * r));
                assert_eq!(workspace.sum_of_squares(&inputs), total(|x, _| x * x));
            }
        }
    }
}
