/// A curve with `P` parameters over inputs of type `X`.
///
/// Any `Fn(X, &[f64; P]) -> f64` is a model, differentiated by central differences. Implement the trait to supply the
/// gradient, which is faster and more exact.
///
/// The fitter evaluates many points at once if the methods are `#[inline(always)]` and call nothing out of line. Use
/// [`exp`](super::exp) in place of [`f64::exp`] for that reason.
///
/// ```
/// # use repara_runtime as repara;
/// use repara::fit::{Fitter, Model};
///
/// struct Line;
///
/// impl Model<f64, 2> for Line {
///     #[inline(always)]
///     fn value(&self, x: f64, [a, b]: &[f64; 2]) -> f64 {
///         a + b * x
///     }
///
///     #[inline(always)]
///     fn gradient(&self, x: f64, _: &[f64; 2]) -> Option<[f64; 2]> {
///         Some([1.0, x])
///     }
/// }
///
/// let [a, b] = Fitter::new().fit(&Line, &[0.0, 1.0, 2.0], &[1.0, 3.0, 5.0], [0.0; 2]).params;
/// assert!((a - 1.0).abs() < 1e-12 && (b - 2.0).abs() < 1e-12);
/// ```
pub trait Model<X, const P: usize> {
    /// Says that the value is linear in the parameters, as a polynomial's is. A well-conditioned fit then takes one pass
    /// over the data instead of two, and its `squared_error` is computed rather than summed.
    const IS_LINEAR: bool = false;

    /// The curve's value at `input`.
    fn value(&self, input: X, params: &[f64; P]) -> f64;

    /// The value's derivative by each parameter, or `None` for finite differences.
    #[inline(always)]
    fn gradient(&self, input: X, params: &[f64; P]) -> Option<[f64; P]> {
        let _ = (input, params);
        None
    }
}

impl<X, const P: usize, F: Fn(X, &[f64; P]) -> f64> Model<X, P> for F {
    #[inline(always)]
    fn value(&self, input: X, params: &[f64; P]) -> f64 {
        self(input, params)
    }
}
