//! Nonlinear least squares by the Levenberg-Marquardt method.
//!
//! ```
//! # use repara_runtime as repara;
//! use repara::fit::{self, Fitter, Status};
//!
//! let times: Vec<f64> = (0..100).map(f64::from).collect();
//! let levels: Vec<f64> = times.iter().map(|t| 5.0 * (-0.03 * t).exp()).collect();
//! let decay = |t: f64, p: &[f64; 2]| p[0] * fit::exp(-p[1] * t);
//!
//! let fit = Fitter::new().fit(&decay, &times, &levels, [1.0, 0.1]);
//! assert_eq!(fit.status, Status::Converged);
//! assert!((fit.params[1] - 0.03).abs() < 1e-9);
//! ```
//!
//! The passes over the data use AVX-512, AVX2 or portable code, chosen when the program runs. One machine always gives
//! the same bits for the same input; machines with different instruction sets may differ in the last few.

mod exp;
mod model;
mod search;
mod step;
mod sums;

pub use exp::exp;
pub use model::Model;

/// Fits models of `P` parameters. It is also the workspace: keep one, and no fit allocates.
///
/// Nothing carries over from one fit to the next.
#[derive(Clone, Debug)]
pub struct Fitter<const P: usize> {
    tolerance: f64,
    max_iterations: usize,
    workspace: sums::Workspace<P>,
}

/// The result of [`Fitter::fit`]. Look at `status` before you use `params`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit<const P: usize> {
    /// The best parameters found.
    pub params: [f64; P],
    /// Why the search ended.
    pub status: Status,
    /// The sum of squared residuals at `params`.
    pub squared_error: f64,
    /// The steps tried.
    pub iterations: usize,
}

/// Why a fit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// The parameters are at a local minimum, within the tolerance or as near as rounding allows.
    Converged,
    /// No step helps, and the data don't determine every parameter here: there are too few points, or a parameter has
    /// no effect of its own.
    Singular,
    /// The gradient promises a better fit, but no step finds one. Check the model's gradient, or try another start.
    Stalled,
    /// The iteration limit came first.
    IterationLimit,
    /// The data, the start or the model's value there is NaN or infinite, or can't be squared in an `f64`.
    NonFinite,
}

impl<const P: usize> Fitter<P> {
    /// A fitter with a tolerance of 1e-20 and a limit of 1,000 iterations.
    #[must_use]
    pub fn new() -> Self {
        Self { tolerance: 1e-20, max_iterations: 1000, workspace: sums::Workspace::new() }
    }

    /// A fit has converged when an undamped step promises to remove no more than this share of the squared error.
    /// The parameters are then right to about its square root.
    ///
    /// # Panics
    /// If `tolerance` is not at least 0 and below 1.
    #[must_use]
    #[track_caller]
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        assert!((0.0..1.0).contains(&tolerance), "a fit's tolerance must be at least 0 and below 1, not {tolerance}");
        self.tolerance = tolerance;
        self
    }

    /// The most steps that a fit may try.
    #[must_use]
    pub fn max_iterations(mut self, limit: usize) -> Self {
        self.max_iterations = limit;
        self
    }

    /// Searches from `start` for the parameters that minimise the sum of `(observed[i] - model(inputs[i]))²`.
    ///
    /// # Panics
    /// If `inputs` and `observed` differ in length.
    #[track_caller]
    pub fn fit<X: Copy>(
        &mut self,
        model: &impl Model<X, P>,
        inputs: &[X],
        observed: &[f64],
        start: [f64; P],
    ) -> Fit<P> {
        let (inputs_len, observed_len) = (inputs.len(), observed.len());
        assert!(inputs_len == observed_len, "a fit was given {inputs_len} inputs but {observed_len} observations");
        let problem = sums::Problem { model, inputs, observed };
        search::minimise(self, &problem, start)
    }
}

impl<const P: usize> Default for Fitter<P> {
    fn default() -> Self {
        Self::new()
    }
}

/// The fit of a linear model from its normal equations, for a caller that can sum them faster than [`Fitter::fit`] does,
/// as when several curves share their inputs. It is the step that the fitter would take first, from a start of zeros.
///
/// With *g* the model's gradient at a point and *y* the observation, `curvature[i][j]` is the sum of *gᵢgⱼ*, and
/// `descent[i]` that of *gᵢy*. The answer is `None` if it would lose more than about four digits. Use the fitter then.
///
/// ```
/// # use repara_runtime as repara;
/// // The line through (0, 1), (1, 3) and (2, 5).
/// let [a, b] = repara::fit::solve([[3.0, 3.0], [3.0, 5.0]], [9.0, 13.0]).unwrap();
/// assert!((a - 1.0).abs() < 1e-12 && (b - 2.0).abs() < 1e-12);
/// // Two points with one input don't determine a line.
/// assert_eq!(repara::fit::solve([[2.0, 2.0], [2.0, 2.0]], [4.0, 4.0]), None);
/// ```
#[must_use]
pub fn solve<const P: usize>(curvature: [[f64; P]; P], descent: [f64; P]) -> Option<[f64; P]> {
    let step = step::undamped(&sums::Sums { curvature, descent, error: 0.0 }, &[1.0; P])?;
    (step.is_accurate && step.change.iter().all(|param| param.is_finite())).then_some(step.change)
}
