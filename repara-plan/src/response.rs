//! Response-time analysis of one thread under fixed priorities, in whole nanoseconds.

use crate::units::Nanos;

/// Near full load a busy period can be astronomically long. After so many terms, a closed bound is taken instead.
const MOST_TERMS: usize = 20_000;
const OVERLOAD: f64 = 1.0 + 1e-12;

/// So much work, at most once in each period.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) cost: Nanos,
    pub(crate) period: Nanos,
}

impl Demand {
    fn within(self, time: Nanos) -> Nanos {
        time.div_ceil(self.period).saturating_mul(self.cost)
    }

    fn share(&self) -> f64 {
        self.cost as f64 / self.period as f64
    }
}

fn total(demands: &[Demand], time: Nanos) -> Nanos {
    demands.iter().fold(0, |sum, demand| sum.saturating_add(demand.within(time)))
}

/// The longest time from a release to its completion, or `None` under overload. `own` are the stages of the thread, of
/// which the first sets its releases. `others` are those of the threads that can pre-empt it.
///
/// A job may still run when the next is released, so every job of the busy period is looked at (Lehoczky, 1990).
///
/// It comes with the number of terms that were added up.
pub(crate) fn response(own: &[Demand], blocking: Nanos, others: &[Demand]) -> (Option<Nanos>, usize) {
    let (taken, terms): (f64, _) = (others.iter().map(Demand::share).sum(), own.len() + others.len());
    if taken + own.iter().map(Demand::share).sum::<f64>() > OVERLOAD {
        return (None, terms);
    }
    let (period, mut release, mut finish, mut worst): (_, Nanos, Nanos, _) = (own[0].period, 0, 0, 0);
    let most_rounds = (MOST_TERMS / terms).max(20);
    for round in 1..=most_rounds {
        let next_release = release.saturating_add(period);
        let needed = total(own, next_release).saturating_add(total(others, finish.max(1))).saturating_add(blocking);
        if needed > finish {
            finish = needed;
            continue;
        }
        worst = worst.max(finish.saturating_sub(release));
        if finish <= next_release {
            return (Some(worst).filter(|_| finish < Nanos::MAX), (round + 1) * terms);
        }
        release = next_release;
    }
    // Bini, Nguyen, Richard and Baruah, 2009.
    let carried: f64 = others.iter().map(|other| other.cost as f64 * (1.0 - other.share())).sum();
    let bound = (blocking as f64 + own.iter().map(|own| own.cost as f64).sum::<f64>() + carried) / (1.0 - taken);
    ((taken < 1.0 && bound < Nanos::MAX as f64).then(|| bound.ceil() as Nanos), most_rounds * terms)
}
