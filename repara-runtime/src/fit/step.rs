//! Solves the damped normal equations for one step.

use super::sums::Sums;
use std::array::from_fn;

/// A pivot below this share of its diagonal entry is rounding error: that column depends on the others.
const SMALLEST_PIVOT: f64 = 1e-13;

#[derive(Clone, Copy)]
pub(super) struct Step<const P: usize> {
    pub change: [f64; P],
    /// The fall in the squared error if the model were linear.
    pub promise: f64,
    /// The length of `change`, each parameter times its scale.
    pub length: f64,
    /// The equations lost no more than about four digits.
    pub is_accurate: bool,
}

/// The Gauss-Newton step, unless the equations are singular.
pub(super) fn undamped<const P: usize>(sums: &Sums<P>, scales: &[f64; P]) -> Option<Step<P>> {
    Factor::of(sums, scales, 0.0).map(|factor| factor.step(sums, scales))
}

/// The best step no longer than about `radius`. The damping is found by Newton's method, kept within a bracket.
pub(super) fn damped<const P: usize>(sums: &Sums<P>, scales: &[f64; P], radius: f64) -> Option<Step<P>> {
    let (mut low, mut high) = (0.0, norm(from_fn::<_, P, _>(|i| sums.descent[i] / scales[i])) / radius);
    let mut damping = high;
    let mut best = None;
    for _ in 0..30 {
        let mut proposal = 0.0;
        if let Some(factor) = Factor::of(sums, scales, damping) {
            let step = factor.step(sums, scales);
            if (step.length - radius).abs() <= 0.1 * radius {
                return Some(step);
            }
            if step.length < radius {
                (high, best) = (damping, Some(step));
            } else {
                low = damping;
            }
            let slope = norm(factor.forward(from_fn(|i| scales[i] * scales[i] * step.change[i])));
            proposal = damping + (step.length / slope).powi(2) * (step.length - radius) / radius;
        } else {
            low = damping;
        }
        damping = if low < proposal && proposal < high { proposal } else { (low * high).sqrt().max(1e-3 * high) };
    }
    best
}

pub(super) fn norm<const P: usize>(vector: [f64; P]) -> f64 {
    vector.iter().map(|entry| entry * entry).sum::<f64>().sqrt()
}

/// The Cholesky factor of JᵀJ + damping · diag(scales²).
struct Factor<const P: usize> {
    lower: [[f64; P]; P],
    damping: f64,
}

impl<const P: usize> Factor<P> {
    fn of(sums: &Sums<P>, scales: &[f64; P], damping: f64) -> Option<Self> {
        let mut lower = sums.curvature;
        for i in 0..P {
            for j in 0..i {
                lower[i][j] = (lower[i][j] - (0..j).map(|k| lower[i][k] * lower[j][k]).sum::<f64>()) / lower[j][j];
            }
            let diagonal = lower[i][i] + damping * scales[i] * scales[i];
            let pivot = diagonal - lower[i][..i].iter().map(|entry| entry * entry).sum::<f64>();
            lower[i][i] = (pivot > SMALLEST_PIVOT * diagonal).then(|| pivot.sqrt())?;
        }
        Some(Self { lower, damping })
    }

    fn forward(&self, mut vector: [f64; P]) -> [f64; P] {
        for i in 0..P {
            vector[i] = (vector[i] - (0..i).map(|k| self.lower[i][k] * vector[k]).sum::<f64>()) / self.lower[i][i];
        }
        vector
    }

    fn step(&self, sums: &Sums<P>, scales: &[f64; P]) -> Step<P> {
        let mut change = self.forward(sums.descent);
        let along_descent = norm(change).powi(2);
        for i in (0..P).rev() {
            change[i] = (change[i] - (i + 1..P).map(|k| self.lower[k][i] * change[k]).sum::<f64>()) / self.lower[i][i];
        }
        let length = norm(from_fn::<_, P, _>(|i| scales[i] * change[i]));
        let is_accurate = (0..P).all(|i| self.lower[i][i].powi(2) > 1e-3 * sums.curvature[i][i]);
        Step { change, promise: along_descent + self.damping * length * length, length, is_accurate }
    }
}
