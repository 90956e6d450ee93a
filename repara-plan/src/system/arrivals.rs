//! How often items reach a stage.

/// Periods are held below this, where sums of them still fit.
pub(super) const RAREST: f64 = 1e18;

/// Items come `burst` at a time, once in `every` of the application's periods. Thinning is taken to be even.
#[derive(Clone, Copy)]
pub(crate) struct Arrivals {
    pub(crate) every: f64,
    pub(crate) burst: f64,
}

impl Arrivals {
    pub(super) const AT_A_SOURCE: Self = Self { every: 1.0, burst: 1.0 };

    pub(super) fn times(self, factor: f64) -> Self {
        let burst = self.burst * factor;
        Self { every: (self.every / burst.min(1.0)).min(RAREST), burst: burst.clamp(1.0, RAREST) }
    }

    /// Items are whole, and come at the source's beats: 1.5 a period may be 2 in one, and 0.7 may be 1 in the next.
    pub(super) fn rounded_up(self) -> Self {
        Self { every: (self.every * (1.0 + 1e-12)).floor(), burst: (self.burst * (1.0 - 1e-12)).ceil() }
    }

    pub(super) fn is_whole(self) -> bool {
        self.rounded_up().items() <= self.items() * (1.0 + 1e-11)
    }

    /// For each item of the application's.
    pub(super) fn items(self) -> f64 {
        self.burst / self.every
    }
}
