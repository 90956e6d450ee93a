//! The fitter against the levenberg-marquardt crate: the same 1,000 points, analytic Jacobian, start and tolerance.

use crate::race::{Race, timed};
use crate::table::{Target, row};
use criterion::Criterion;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DVector, Dyn, OMatrix, Owned, U3, Vector3};
use repara::fit::{self, Fitter, Model, Status};
use std::hint::black_box;

const POINTS: usize = 1000;
const TOLERANCE: f64 = 1e-8;
const FITS: u32 = 200;

pub struct Parabola;

impl Model<f64, 3> for Parabola {
    #[inline(always)]
    fn value(&self, t: f64, [a, b, c]: &[f64; 3]) -> f64 {
        a + t * (b + t * c)
    }

    #[inline(always)]
    fn gradient(&self, t: f64, _: &[f64; 3]) -> Option<[f64; 3]> {
        Some([1.0, t, t * t])
    }
}

struct Reversion;

impl Model<f64, 3> for Reversion {
    #[inline(always)]
    fn value(&self, t: f64, [a, b, c]: &[f64; 3]) -> f64 {
        a + b * fit::exp(-c * t)
    }

    #[inline(always)]
    fn gradient(&self, t: f64, [_, b, c]: &[f64; 3]) -> Option<[f64; 3]> {
        let decay = fit::exp(-c * t);
        Some([1.0, decay, -b * t * decay])
    }
}

struct Peer<'a, M> {
    model: &'a M,
    times: &'a [f64],
    prices: &'a [f64],
    params: [f64; 3],
}

impl<M: Model<f64, 3>> LeastSquaresProblem<f64, Dyn, U3> for Peer<'_, M> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, U3>;
    type ParameterStorage = Owned<f64, U3>;

    fn set_params(&mut self, params: &Vector3<f64>) {
        self.params = (*params).into();
    }

    fn params(&self) -> Vector3<f64> {
        self.params.into()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        let each = self.times.iter().zip(self.prices).map(|(&t, price)| self.model.value(t, &self.params) - price);
        Some(DVector::from_vec(each.collect()))
    }

    fn jacobian(&self) -> Option<OMatrix<f64, Dyn, U3>> {
        let mut entries = vec![0.0; 3 * POINTS];
        let [first, second, third] = entries.as_chunks_mut::<POINTS>().0 else { return None };
        for (at, &t) in self.times[..POINTS].iter().enumerate() {
            [first[at], second[at], third[at]] = self.model.gradient(t, &self.params)?;
        }
        Some(OMatrix::<f64, Dyn, U3>::from_vec(entries))
    }
}

pub fn fit_by_peer(model: &impl Model<f64, 3>, times: &[f64], prices: &[f64], params: [f64; 3]) -> [f64; 3] {
    let solver = LevenbergMarquardt::new().with_ftol(TOLERANCE).with_xtol(TOLERANCE).with_gtol(TOLERANCE.sqrt());
    solver.minimize(Peer { model, times, prices, params }).0.params
}

fn against_the_peer(
    criterion: &mut Criterion,
    (name, target): (&str, f64),
    model: &impl Model<f64, 3>,
    truth: [f64; 3],
    start: [f64; 3],
) {
    let times: Vec<f64> = (0..POINTS).map(|at| at as f64 / POINTS as f64).collect();
    let prices: Vec<f64> = times.iter().map(|&t| model.value(t, &truth) + 0.05 * (t * 98_765.0).sin()).collect();
    let mut fitter = Fitter::new().tolerance(TOLERANCE);
    let mut ours = || fitter.fit(model, black_box(&times), &prices, start);
    let theirs = || fit_by_peer(model, black_box(&times), &prices, start);

    assert_eq!(ours().status, Status::Converged);
    assert!(ours().params.iter().zip(theirs()).all(|(ours, theirs)| (ours / theirs - 1.0).abs() < 1e-4));
    let each = |fit: &mut dyn FnMut()| timed(|| (0..FITS).for_each(|_| fit())).1 / f64::from(FITS);
    let mut race = Race::new(name);
    race.enter("levenberg-marquardt", || each(&mut || _ = black_box(theirs())));
    race.enter("repara", || each(&mut || _ = black_box(ours())));
    let speed = race.run(criterion).speed("repara", "levenberg-marquardt");
    row(&format!("{name} through 1,000 points"), "over the levenberg-marquardt crate", speed, Target::AtLeast(target));
}

pub fn fits(criterion: &mut Criterion) {
    against_the_peer(criterion, ("parabola", 20.0), &Parabola, [0.3, 1.0, -0.7], [0.0; 3]);
    against_the_peer(criterion, ("reversion", 10.0), &Reversion, [0.3, 1.0, 3.0], [0.0, 0.5, 1.0]);
}
