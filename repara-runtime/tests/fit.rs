//! The fitter's answers and statuses on made-up data.

use repara_runtime::fit::{Fitter, Model, Status, exp};

fn line(x: f64, [a, b]: &[f64; 2]) -> f64 {
    a + b * x
}

fn decay(t: f64, [a, b, c]: &[f64; 3]) -> f64 {
    a + b * exp(-c * t)
}

/// `decay`, with its gradient times a factor.
struct Decay(f64);

impl Model<f64, 3> for Decay {
    fn value(&self, t: f64, params: &[f64; 3]) -> f64 {
        decay(t, params)
    }

    fn gradient(&self, t: f64, [_, b, c]: &[f64; 3]) -> Option<[f64; 3]> {
        Some([1.0, exp(-c * t), -b * t * exp(-c * t)].map(|slope| slope * self.0))
    }
}

fn sample(count: usize, curve: impl Fn(f64) -> f64) -> (Vec<f64>, Vec<f64>) {
    (0..count).map(|i| i as f64 / count as f64).map(|x| (x, curve(x))).unzip()
}

fn noisy_decay() -> (Vec<f64>, Vec<f64>) {
    sample(777, |t| 3.0 + 2.0 * (-4.0 * t).exp() + 0.01 * (t * 9999.0).sin())
}

#[test]
fn a_noisy_line_matches_the_closed_form_in_any_unit() {
    for unit in [1e-100, 1e-9, 1.0, 1e9, 1e100] {
        let (xs, ys) = sample(501, |x| unit * (2.0 - 3.0 * x + (x * 1234.5).sin()));
        let (mean_x, mean_y) = (xs.iter().sum::<f64>() / 501.0, ys.iter().sum::<f64>() / 501.0);
        let covariance: f64 = xs.iter().zip(&ys).map(|(x, y)| (x - mean_x) * (y - mean_y)).sum();
        let slope = covariance / xs.iter().map(|x| (x - mean_x).powi(2)).sum::<f64>();
        let fit = Fitter::new().fit(&line, &xs, &ys, [unit; 2]);
        assert_eq!(fit.status, Status::Converged);
        assert!((fit.params[1] / slope - 1.0).abs() < 1e-9, "{fit:?}");
        assert!((fit.params[0] / (mean_y - slope * mean_x) - 1.0).abs() < 1e-9, "{fit:?}");
    }
}

#[test]
fn a_linear_model_takes_one_step_unless_it_is_ill_conditioned() {
    struct Line;

    impl Model<f64, 2> for Line {
        const IS_LINEAR: bool = true;

        fn value(&self, x: f64, params: &[f64; 2]) -> f64 {
            line(x, params)
        }

        fn gradient(&self, x: f64, _: &[f64; 2]) -> Option<[f64; 2]> {
            Some([1.0, x])
        }
    }

    // The residuals of 1 + 2x alternate so that they cancel.
    let ys = [1.0 + 1.0, 3.0 - 1.0, 5.0 - 1.0, 7.0 + 1.0];
    for (offset, is_one_step) in [(0.0, true), (1e5, false)] {
        let fit = Fitter::new().fit(&Line, &[0.0, 1.0, 2.0, 3.0].map(|x| x + offset), &ys, [0.0; 2]);
        assert_eq!((fit.status, fit.iterations == 1), (Status::Converged, is_one_step));
        assert!((fit.params[1] - 2.0).abs() < 1e-9 && (fit.squared_error - 4.0).abs() < 1e-8, "{fit:?}");
    }
}

#[test]
fn analytic_and_finite_difference_gradients_agree() {
    let (ts, ys) = noisy_decay();
    let analytic = Fitter::new().fit(&Decay(1.0), &ts, &ys, [0.0, 1.0, 1.0]);
    let differences = Fitter::new().fit(&decay, &ts, &ys, [0.0, 1.0, 1.0]);
    assert_eq!((analytic.status, differences.status), (Status::Converged, Status::Converged));
    for ((analytic, differences), truth) in analytic.params.iter().zip(differences.params).zip([3.0, 2.0, 4.0]) {
        assert!((analytic - differences).abs() < 1e-8 && (analytic - truth).abs() < 0.01);
    }
}

#[test]
fn a_parameter_whose_optimum_is_zero_converges() {
    let (xs, ys) = sample(50, |_| 7.0);
    let fit = Fitter::new().fit(&line, &xs, &ys, [1.0, 1.0]);
    assert_eq!(fit.status, Status::Converged);
    assert!((fit.params[0] - 7.0).abs() < 1e-12 && fit.params[1].abs() < 1e-12, "{fit:?}");
}

#[test]
fn an_earlier_fit_leaves_no_trace() {
    let (ts, ys) = noisy_decay();
    let mut used = Fitter::new();
    used.fit(&decay, &ts, &[f64::NAN; 777], [9.0; 3]);
    let fresh = Fitter::new().fit(&decay, &ts[..101], &ys[..101], [0.0, 1.0, 1.0]);
    assert_eq!(used.fit(&decay, &ts[..101], &ys[..101], [0.0, 1.0, 1.0]), fresh);
}

#[test]
fn numbers_out_of_range_are_reported() {
    let status = |xs: [f64; 3], ys: [f64; 3], start| Fitter::new().fit(&line, &xs, &ys, start).status;
    for bad in [f64::NAN, f64::INFINITY, 1e200] {
        assert_eq!(status([0.0, 1.0, bad], [1.0, 2.0, 3.0], [1.0; 2]), Status::NonFinite);
        assert_eq!(status([0.0, 1.0, 2.0], [1.0, bad, 3.0], [1.0; 2]), Status::NonFinite);
        assert_eq!(status([0.0, 1.0, 2.0], [1.0, 2.0, 3.0], [bad, 1.0]), Status::NonFinite);
    }
    assert_eq!(status([0.0, 1.0, 2.0], [1e-200, 2e-200, 4e-200], [0.0; 2]), Status::NonFinite);
}

#[test]
fn a_step_into_nan_is_taken_back() {
    let (xs, ys) = sample(20, |x| 0.01 * x);
    let fit = Fitter::new().fit(&|x: f64, p: &[f64; 1]| p[0].sqrt() * x, &xs, &ys, [4.0]);
    assert_eq!(fit.status, Status::Converged);
    assert!((fit.params[0] - 1e-4).abs() < 1e-14, "{fit:?}");
}

#[test]
fn a_wrong_gradient_stalls() {
    let (ts, ys) = noisy_decay();
    assert_eq!(Fitter::new().fit(&Decay(-1.0), &ts, &ys, [0.0, 1.0, 1.0]).status, Status::Stalled);
}

#[test]
fn undetermined_parameters_are_singular() {
    let status = |xs: &[f64], ys: &[f64]| Fitter::new().fit(&line, xs, ys, [1.0; 2]).status;
    assert_eq!(status(&[], &[]), Status::Singular);
    assert_eq!(status(&[2.0], &[5.0]), Status::Singular);
    assert_eq!(status(&[2.0; 3], &[5.0, 6.0, 7.0]), Status::Singular);
    let (ts, ys) = noisy_decay();
    let on_a_plateau = Fitter::new().fit(&Decay(1.0), &ts[1..], &ys[1..], [0.0, 1.0, 1e9]);
    assert_eq!(on_a_plateau.status, Status::Singular);
}

#[test]
fn the_iteration_limit_holds() {
    let (ts, ys) = noisy_decay();
    let fit = Fitter::new().max_iterations(2).fit(&decay, &ts, &ys, [0.0, 1.0, 1.0]);
    assert_eq!((fit.status, fit.iterations), (Status::IterationLimit, 2));
}

#[test]
#[should_panic(expected = "2 inputs but 1 observations")]
fn unequal_lengths_are_refused() {
    Fitter::new().fit(&line, &[1.0, 2.0], &[1.0], [0.0; 2]);
}

#[test]
fn exp_matches_the_standard_library() {
    for x in (-707_000..709_782).map(|i| f64::from(i) / 1000.0).chain([1e-300, -1e-17, 709.782_712_893_384]) {
        assert!(exp(x).to_bits().abs_diff(x.exp().to_bits()) <= 2, "exp({x})");
    }
    assert_eq!([-708.0, -1e300, f64::NEG_INFINITY].map(exp), [0.0; 3]);
    assert_eq!([709.79, 1e300, f64::INFINITY].map(exp), [f64::INFINITY; 3]);
    assert!(exp(f64::NAN).is_nan());
}
