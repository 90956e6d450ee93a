//! The curves that are fitted to one side of a window, on times from 0 to 1.

use repara::fit::{self, Fitter, Model as _, exp};
use serde::{Deserialize, Serialize};
use std::{f64::consts::LN_10, fmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Model {
    /// a + b*t + c*t^2
    Parabola,
    /// a + b*exp(-c*t)
    Reversion,
}

/// Which curve gave a forecast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// The model.
    Ok,
    /// All prices are equal.
    Flat,
    /// A line, since there are only two distinct times.
    Linear,
    /// The mean, since there is only one.
    Constant,
    /// A line, since the model has no optimum that the fitter could find.
    Unconverged,
    /// A line, since the best exponential grows more than tenfold over the horizon.
    Explosive,
    /// The curve of only the quotes since a break in trading, or since a jump of the price.
    Resumed,
    /// The last price, since the curve leaves the window's prices far behind.
    Runaway,
    /// There is no price.
    Missing,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ok => "ok",
            Self::Flat => "flat",
            Self::Linear => "linear",
            Self::Constant => "constant",
            Self::Unconverged => "unconverged",
            Self::Explosive => "explosive",
            Self::Resumed => "resumed",
            Self::Runaway => "runaway",
            Self::Missing => "missing",
        })
    }
}

#[derive(Clone)]
pub struct Fitters {
    line: Fitter<2>,
    parabola: Fitter<3>,
    reversion: Fitter<3>,
}

impl Fitters {
    pub(crate) fn new() -> Self {
        Self {
            line: Fitter::new(),
            parabola: Fitter::new(),
            reversion: Fitter::new().tolerance(1e-12).max_iterations(100),
        }
    }

    /// The fitted curve's value at `at`. `prices` holds a 0, and `distinct_times` needn't count past 3.
    pub(crate) fn extrapolate(
        &mut self,
        model: Model,
        times: &[f64],
        prices: &[f64],
        distinct_times: usize,
        at: f64,
    ) -> (f64, Status) {
        if prices.iter().all(|&price| price == 0.0) {
            return (0.0, Status::Flat);
        }
        let why_not = match (distinct_times, model) {
            (1, _) => return (prices.iter().sum::<f64>() / prices.len() as f64, Status::Constant),
            (2, _) => Status::Linear,
            (_, Model::Parabola) => match self.parabola.fit(&Polynomial, times, prices, [0.0; 3]) {
                fit if fit.status == fit::Status::Converged => return (Polynomial.value(at, &fit.params), Status::Ok),
                _ => Status::Unconverged,
            },
            (_, Model::Reversion) => {
                let (curve, start) = Reversion::guess(times, prices);
                match self.reversion.fit(&curve, times, prices, start) {
                    fit if fit.status != fit::Status::Converged => Status::Unconverged,
                    fit if -fit.params[2] * (at - 1.0) > LN_10 => Status::Explosive,
                    fit => return (curve.value(at, &fit.params), Status::Ok),
                }
            }
        };
        (Polynomial.value(at, &self.line.fit(&Polynomial, times, prices, [0.0; 2]).params), why_not)
    }
}

/// The value of a parabola or a line that has been fitted.
pub(crate) fn polynomial<const P: usize>(params: &[f64; P], time: f64) -> f64 {
    Polynomial.value(time, params)
}

/// In powers of the distance from the middle, which are far less alike than powers of the time.
struct Polynomial;

impl<const P: usize> fit::Model<f64, P> for Polynomial {
    const IS_LINEAR: bool = true;

    #[inline(always)]
    fn value(&self, time: f64, params: &[f64; P]) -> f64 {
        params[..P - 1].iter().rev().fold(params[P - 1], |sum, param| sum * (time - 0.5) + param)
    }

    #[inline(always)]
    fn gradient(&self, time: f64, _: &[f64; P]) -> Option<[f64; P]> {
        let mut powers = [1.0; P];
        for degree in 1..P {
            powers[degree] = powers[degree - 1] * (time - 0.5);
        }
        Some(powers)
    }
}

/// a + b·exp(−ct), written as level + slope·(1 − exp(−cu))/c with u = t − anchor. These are the same curves, but their
/// parameters stay finite as c passes through 0, where the curve is a line.
struct Reversion {
    anchor: f64,
}

impl Reversion {
    /// The squared error has several minima in c, so the start is the best of a few rates, judged on a sample.
    fn guess(times: &[f64], prices: &[f64]) -> (Self, [f64; 3]) {
        const RATES: [f64; 10] = [0.5, -0.5, 2.0, -2.0, 5.0, -5.0, 12.0, -12.0, 30.0, -30.0];
        let sample = || times.iter().zip(prices).step_by(times.len().div_ceil(64));
        let count = sample().count() as f64;
        let mean_price = sample().map(|(_, price)| price).sum::<f64>() / count;
        let candidates = RATES.map(|rate| {
            // Anchored where it is steepest, the exponential stays below 1.
            let curve = Self { anchor: if rate > 0.0 { 0.0 } else { 1.0 } };
            let (mut sum, mut squares, mut covariance) = (0.0, 0.0, 0.0);
            for (&time, price) in sample() {
                let shape = curve.value(time, &[0.0, 1.0, rate]);
                (sum, squares, covariance) =
                    (sum + shape, squares + shape * shape, covariance + shape * (price - mean_price));
            }
            let variance = squares - sum * sum / count;
            let slope = if variance > 1e-9 * squares { covariance / variance } else { 0.0 };
            (slope * covariance, curve, [mean_price - slope * sum / count, slope, rate])
        });
        let best = candidates.into_iter().reduce(|best, other| if other.0 > best.0 { other } else { best });
        best.map(|(_, curve, start)| (curve, start)).expect("there are rates")
    }
}

impl fit::Model<f64, 3> for Reversion {
    #[inline(always)]
    fn value(&self, time: f64, [level, slope, rate]: &[f64; 3]) -> f64 {
        level + slope * ((1.0 - exp(-rate * (time - self.anchor))) * rate.recip())
    }

    #[inline(always)]
    fn gradient(&self, time: f64, [_, slope, rate]: &[f64; 3]) -> Option<[f64; 3]> {
        let decay = exp(-rate * (time - self.anchor));
        let shape = (1.0 - decay) * rate.recip();
        Some([1.0, shape, slope * rate.recip() * ((time - self.anchor) * decay - shape)])
    }
}
