//! The iteration: a trust region on the normal equations, after Moré's form of the method.
//!
//! Convergence is judged by the undamped step alone. A damped step is small whenever the search is stuck, so a test on
//! it would call a stall converged.

use super::step::{self, Step, norm};
use super::sums::{Problem, Sums};
use super::{Fit, Fitter, Model, Status};
use std::array::from_fn;

/// The cube root of `f64::EPSILON`, which balances a central difference's two errors.
const NUDGE: f64 = 6.055e-6;

struct Point<const P: usize> {
    params: [f64; P],
    sums: Sums<P>,
}

struct Search<'a, M, X, const P: usize> {
    fitter: &'a mut Fitter<P>,
    problem: &'a Problem<'a, M, X>,
    /// The observations' sum of squares, which sets the size of rounding errors.
    magnitude: f64,
    best: Point<P>,
    /// The largest norm so far of each column of the Jacobian. It makes the search blind to the parameters' units.
    scales: [f64; P],
    /// The largest size so far of each parameter.
    sizes: [f64; P],
    iterations: usize,
}

pub(super) fn minimise<X: Copy, const P: usize>(
    fitter: &mut Fitter<P>,
    problem: &Problem<impl Model<X, P>, X>,
    start: [f64; P],
) -> Fit<P> {
    let sizes = start.map(|param| if param == 0.0 { 1.0 } else { param.abs() });
    let sums = fitter.workspace.sum(problem, start, sizes.map(|size| NUDGE * size));
    let scales = from_fn(|i| if sums.column_norm(i) > 0.0 { sums.column_norm(i) } else { 1.0 });
    let magnitude = fitter.workspace.sum_of_squares(problem.observed);
    let best = Point { params: start, sums };
    let mut search = Search { fitter, problem, magnitude, best, scales, sizes, iterations: 0 };
    let status = if search.is_in_range() { search.run() } else { Status::NonFinite };
    Fit { params: search.best.params, status, squared_error: search.best.sums.error, iterations: search.iterations }
}

impl<const P: usize> Point<P> {
    fn is_finite(&self) -> bool {
        self.sums.are_finite() && self.params.iter().all(|param| param.is_finite())
    }
}

impl<M: Model<X, P>, X: Copy, const P: usize> Search<'_, M, X, P> {
    fn is_in_range(&self) -> bool {
        let underflows = self.magnitude < 1e-270 && self.problem.observed.iter().any(|&value| value != 0.0);
        self.best.is_finite() && self.magnitude.is_finite() && !underflows
    }

    fn run(&mut self) -> Status {
        let start_length = norm(from_fn::<_, P, _>(|i| self.scales[i] * self.best.params[i]));
        let mut radius = if start_length > 0.0 { start_length } else { 100.0 * self.best.sums.error.sqrt() };
        let below_rounding = (2.0 * f64::EPSILON).powi(2) * self.magnitude;
        loop {
            let error = self.best.sums.error;
            let undamped = step::undamped(&self.best.sums, &self.scales);
            if undamped.is_some_and(|step| step.promise <= self.fitter.tolerance * error + below_rounding) {
                return Status::Converged;
            }
            if self.iterations >= self.fitter.max_iterations {
                return Status::IterationLimit;
            }
            if let Some(step) = undamped.filter(|step| M::IS_LINEAR && step.is_accurate) {
                self.best.params = from_fn(|i| self.best.params[i] + step.change[i]);
                self.best.sums.error = (error - step.promise).max(0.0);
                self.iterations += 1;
                return if self.best.is_finite() { Status::Converged } else { Status::NonFinite };
            }
            let noise = 8.0 * f64::EPSILON * error.sqrt() * (error + self.magnitude).sqrt();
            if let Some(step) = undamped.filter(|step| step.promise <= noise) {
                if self.polish(&step, noise) {
                    continue;
                }
                return Status::Converged;
            }

            let step = undamped
                .filter(|step| step.length <= 1.1 * radius)
                .or_else(|| step::damped(&self.best.sums, &self.scales, radius));
            let Some(step) = step.filter(|step| step.promise > f64::EPSILON * error + below_rounding) else {
                return if undamped.is_some() { Status::Stalled } else { Status::Singular };
            };
            let trial = self.try_step(&step);
            let gain = if trial.is_finite() { (error - trial.sums.error) / step.promise } else { f64::NEG_INFINITY };
            radius = match gain {
                0.75.. => radius.max(2.0 * step.length),
                0.25.. => radius,
                -1.0.. => 0.5 * step.length,
                _ => 0.25 * step.length,
            };
            if gain > 1e-4 {
                self.accept(trial);
            }
        }
    }

    /// Takes a step whose gain would drown in the error's rounding, if it brings the gradient nearer to zero.
    fn polish(&mut self, step: &Step<P>, noise: f64) -> bool {
        let trial = self.try_step(step);
        let nearer = trial.is_finite()
            && trial.sums.error <= self.best.sums.error + noise
            && step::undamped(&trial.sums, &self.scales).is_some_and(|next| next.promise < 0.9 * step.promise);
        if nearer {
            self.accept(trial);
        }
        nearer
    }

    fn try_step(&mut self, step: &Step<P>) -> Point<P> {
        self.iterations += 1;
        let params: [f64; P] = from_fn(|i| self.best.params[i] + step.change[i]);
        // A parameter that passes near zero is still nudged enough to move the curve.
        let visible = |i: usize| (0.01 * self.magnitude.sqrt() / self.best.sums.column_norm(i)).min(self.sizes[i]);
        let nudges = from_fn(|i| NUDGE * params[i].abs().max(visible(i)));
        Point { params, sums: self.fitter.workspace.sum(self.problem, params, nudges) }
    }

    fn accept(&mut self, point: Point<P>) {
        self.scales = from_fn(|i| self.scales[i].max(point.sums.column_norm(i)));
        self.sizes = from_fn(|i| self.sizes[i].max(point.params[i].abs()));
        self.best = point;
    }
}
