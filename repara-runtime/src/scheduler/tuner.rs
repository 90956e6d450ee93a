//! Decides whether a loop is faster on its caller alone, or shared with helpers.
//!
//! No model could tell: threads may fight over the allocator, a lock or a cache. So it measures the one way, now and then
//! tries the other, and keeps the faster. Trials are spaced so that they lose about a hundredth of the time. All times are
//! in nanoseconds.

use crate::constants::{
    BATCH_TIME, CHANGE, CHEAP, GROWTH, MARGIN, MOST_BACKOFF, SLOW_SOURCE, SYSTEM_CALL, THRIFT, TICK, WAKE_UP,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Alone,
    Shared,
}

/// A stretch of a loop's running.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    pub items: u64,
    pub time: u64,
    /// What the stages after the source took, on all threads. Alone, that isn't always known.
    pub work: Option<u64>,
    /// How many calls have ended in it.
    pub calls: u64,
    /// The writes that its items have held back in their inner loops.
    pub writes: u64,
}

struct Epoch {
    cost: f64,
    time: u64,
    /// For an item.
    work: f64,
    is_of_short_calls: bool,
}

/// What one call site has learnt.
pub(crate) struct Tuner {
    winner: Mode,
    is_on_trial: bool,
    /// The first sample, and the first after a switch, hold cold caches and the start of threads.
    is_warming_up: bool,
    sum: Sample,
    /// The time that the switches of this trial have taken.
    overhead: u64,
    /// The winner's cost for an item in its last two epochs. The lower is taken, since noise only ever adds.
    costs: [f64; 2],
    cost_at_verdict: f64,
    /// The time of all its epochs.
    age: u64,
    since_verdict: u64,
    pause: u64,
    backoff: u64,
    /// The last time that it was known, the stages took under a tenth of the time, or threads made no difference.
    is_source_slow: bool,
    has_judged: bool,
    /// For an item on threads, and at least 1. Holding a write back costs about as much as passing an item on.
    writes: f64,
}

impl Tuner {
    pub const NEW: Self = Self {
        // Nothing is known of the stages, so they may block.
        winner: Mode::Shared,
        is_on_trial: false,
        is_warming_up: true,
        sum: Sample { items: 0, time: 0, work: None, calls: 0, writes: 0 },
        overhead: 0,
        costs: [f64::MAX; 2],
        cost_at_verdict: 0.0,
        age: 0,
        since_verdict: 0,
        pause: 0,
        backoff: GROWTH as u64,
        is_source_slow: false,
        has_judged: false,
        writes: 1.0,
    };

    pub fn mode(&self) -> Mode {
        match (self.winner, self.is_on_trial) {
            (winner, false) => winner,
            (Mode::Alone, true) => Mode::Shared,
            (Mode::Shared, true) => Mode::Alone,
        }
    }

    /// If not, calls needn't be timed, beyond one for each tick.
    pub fn is_on_trial(&self) -> bool {
        self.is_on_trial
    }

    /// The winner's nanoseconds for an item.
    pub fn cost(&self) -> f64 {
        self.costs[0].min(self.costs[1])
    }

    /// `width` is how many items the loop could run at once. An epoch on threads must see several times as many.
    pub fn record(&mut self, ran: Mode, sample: Sample, width: usize) {
        if ran != self.mode() {
            return;
        }
        let work = sample.work.unwrap_or(if self.is_source_slow { 0 } else { sample.time });
        if std::mem::take(&mut self.is_warming_up) && (work as f64) < BATCH_TIME as f64 * sample.items.max(1) as f64 {
            return self.overhead += sample.time;
        }
        let Sample { items, time, calls, .. } = self.sum;
        let work = self.sum.work.unwrap_or(0) + work;
        let (items, time, calls) = (items + sample.items, time + sample.time, calls + sample.calls);
        let writes = self.sum.writes + sample.writes;
        self.sum = Sample { items, time, work: Some(work), calls, writes };
        let least = if ran == Mode::Alone || sample.calls > 0 { 1 } else { 2 * width as u64 };
        // A stretch is timed from one tick to the next, and a shorter one is mostly the ramp at its start.
        if time as f64 * MARGIN >= TICK as f64 && items >= least {
            self.sum = Sample::default();
            if ran == Mode::Shared {
                self.writes = (writes as f64 / items as f64).max(1.0);
            }
            let (cost, work) = (time as f64 / items as f64, work as f64 / items as f64);
            self.end_epoch(&Epoch { cost, time, work, is_of_short_calls: time < calls * WAKE_UP });
        }
    }

    /// The loop has spent this time on items that it began in its other mode. A nest's are half done, and would look cheap.
    pub fn note_switching(&mut self, time: u64) {
        (self.sum, self.is_warming_up, self.overhead) = (Sample::default(), true, self.overhead + time);
    }

    /// The loop has run for about so much longer than its samples say, which brings its next trial nearer.
    pub fn note_untimed(&mut self, time: u64) {
        (self.age, self.since_verdict) = (self.age + time, self.since_verdict + time);
    }

    fn end_epoch(&mut self, epoch: &Epoch) {
        let ran = self.mode();
        self.age += epoch.time;
        let was_source_slow = std::mem::replace(&mut self.is_source_slow, epoch.work < epoch.cost * SLOW_SOURCE);
        if epoch.work / self.writes >= BATCH_TIME as f64 {
            self.settle(Mode::Shared, epoch.cost, 0);
        } else if self.is_source_slow && ran == Mode::Shared {
            // One such epoch may be a source that has lost its core for a while.
            if was_source_slow {
                self.settle(Mode::Alone, epoch.cost, MOST_BACKOFF * TICK);
            }
        } else if self.is_on_trial {
            self.judge(epoch);
        } else {
            self.costs = [epoch.cost, self.costs[0]];
            self.since_verdict += epoch.time;
            self.is_on_trial = self.is_trial_due(epoch);
            self.overhead = 0;
        }
        self.is_warming_up = self.mode() != ran;
    }

    fn is_trial_due(&self, epoch: &Epoch) -> bool {
        // While the cost is still rising, a trial would be held against a figure that is past.
        let is_rising = self.costs[0] > CHANGE.sqrt() * self.costs[1];
        let has_changed =
            self.cost() * CHANGE < self.cost_at_verdict || self.cost() > CHANGE * self.cost_at_verdict && !is_rising;
        let is_certain = match self.winner {
            Mode::Alone if self.cost() < CHEAP || epoch.is_of_short_calls => return false,
            Mode::Alone => self.is_source_slow,
            // The stages overlap, and take too long for the scheduler's own work to account for that.
            Mode::Shared => epoch.work > (CHANGE.sqrt() * epoch.cost).max(SYSTEM_CALL * self.writes),
        };
        match is_certain {
            // Threads that spin on one lock look as if they overlapped too, so the first trial comes sooner.
            true if !self.has_judged && self.winner == Mode::Shared => {
                self.since_verdict as f64 >= THRIFT / 2.0 * epoch.time as f64
            }
            true => self.since_verdict >= self.pause.max(MOST_BACKOFF * epoch.time),
            false => self.since_verdict >= self.pause || has_changed,
        }
    }

    fn judge(&mut self, trial: &Epoch) {
        let (alone, shared) = match self.winner {
            Mode::Alone => (self.cost(), trial.cost),
            Mode::Shared => (trial.cost, self.cost()),
        };
        self.has_judged = true;
        // If the two ways tie while the stages are mostly idle, the source's input sets the pace.
        let is_paced = shared.max(alone) < MARGIN * shared.min(alone) && trial.work < trial.cost / 2.0;
        self.is_source_slow |= is_paced;
        let winner = if shared * MARGIN < alone { Mode::Shared } else { Mode::Alone };
        if winner == self.winner {
            // The switch back will cost about what the switch here did.
            let lost = (trial.time + 2 * self.overhead) as f64 * (1.0 - self.cost() / trial.cost).max(0.0);
            // Threads may have lost to a hiccup of the machine, so they wait no longer than the loop has run so far.
            let longest = if winner == Mode::Alone { self.age.max(THRIFT as u64 * TICK) } else { u64::MAX };
            let thrifty = longest.min((THRIFT * lost) as u64);
            self.backoff = if is_paced { MOST_BACKOFF } else { MOST_BACKOFF.min(2 * self.backoff) };
            self.settle(winner, self.cost(), thrifty.max(self.backoff * trial.time));
        } else {
            // One measurement may have been noise, so a new winner is soon tried again.
            self.backoff = GROWTH as u64;
            self.settle(winner, trial.cost, self.backoff * (trial.time + self.overhead));
        }
    }

    fn settle(&mut self, winner: Mode, cost: f64, pause: u64) {
        (self.winner, self.is_on_trial, self.since_verdict, self.pause) = (winner, false, 0, pause);
        (self.costs, self.cost_at_verdict) = ([cost; 2], cost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop's nanoseconds for an item, alone and shared, and the part of the former that is after the source.
    #[derive(Clone, Copy)]
    struct Costs(f64, f64, f64);

    /// Runs the loop for a virtual `time`, and returns its speed as a share of the better mode's.
    fn efficiency(tuner: &mut Tuner, Costs(alone, shared, work): Costs, time: u64) -> f64 {
        let (mut items, mut passed) = (0, 0);
        while passed < time {
            let mode = tuner.mode();
            let cost = if mode == Mode::Alone { alone } else { shared };
            let count = (1e6 / cost).ceil();
            let sample = Sample {
                items: count as u64,
                time: (count * cost) as u64,
                work: Some((count * work) as u64),
                ..Sample::default()
            };
            tuner.record(mode, sample, 4);
            (items, passed) = (items + sample.items, passed + sample.time);
        }
        items as f64 * alone.min(shared) / passed as f64
    }

    #[test]
    fn it_comes_within_a_few_hundredths_of_the_better_mode() {
        let loops =
            [Costs(2.0, 12.0, 1.0), Costs(45.0, 27.0, 44.0), Costs(70.0, 140.0, 60.0), Costs(1e3, 510.0, 990.0)];
        for costs in loops {
            let share = efficiency(&mut { Tuner::NEW }, costs, 1_000_000_000);
            assert!(share > 0.97, "{share} at {} ns", costs.0);
        }
    }

    #[test]
    fn it_follows_costs_that_change_a_thousandfold() {
        let mut tuner = Tuner::NEW;
        for costs in [Costs(5.0, 15.0, 4.0), Costs(5e3, 2.6e3, 5e3)].repeat(4) {
            let share = efficiency(&mut tuner, costs, 100_000_000);
            assert!(share > 0.88, "{share} at {} ns", costs.0);
        }
    }

    #[test]
    fn a_cost_that_rises_by_steps_is_tried_at_its_top() {
        let mut tuner = Tuner::NEW;
        efficiency(&mut tuner, Costs(30.0, 90.0, 20.0), 60_000_000);
        efficiency(&mut tuner, Costs(140.0, 130.0, 120.0), 900_000);
        efficiency(&mut tuner, Costs(320.0, 220.0, 300.0), 6_000_000);
        assert_eq!(tuner.winner, Mode::Shared);
    }

    #[test]
    fn one_trial_that_meets_a_hiccup_does_not_decide_a_whole_run() {
        let mut tuner = Tuner::NEW;
        efficiency(&mut tuner, Costs(200.0, 2e4, 190.0), 9_000_000);
        tuner.note_switching(8_000_000);
        efficiency(&mut tuner, Costs(200.0, 2e4, 190.0), 9_000_000);
        assert_eq!(tuner.winner, Mode::Alone);
        let share = efficiency(&mut tuner, Costs(200.0, 120.0, 190.0), 600_000_000);
        assert!(share > 0.85, "{share}");
    }

    #[test]
    fn a_source_that_stalls_once_is_not_taken_for_a_slow_one() {
        let (mut tuner, costs) = (Tuner::NEW, Costs(200.0, 120.0, 150.0));
        efficiency(&mut tuner, costs, 50_000_000);
        tuner.record(Mode::Shared, Sample { items: 900, time: 9_000_000, work: Some(135_000), ..Sample::default() }, 4);
        let share = efficiency(&mut tuner, costs, 200_000_000);
        assert!(share > 0.97, "{share}");
    }

    #[test]
    fn a_paced_nest_is_seldom_tried_on_threads() {
        let (mut tuner, mut on_threads) = (Tuner::NEW, 0);
        for _millisecond in 0..5000 {
            let mode = tuner.mode();
            let work = (mode == Mode::Shared).then_some(130_000);
            on_threads += u32::from(mode == Mode::Shared);
            tuner.record(mode, Sample { items: 200, time: 1_000_000, work, ..Sample::default() }, 4);
        }
        assert!(on_threads < 30, "{on_threads} ms");
    }

    #[test]
    fn a_slow_source_that_looks_quicker_alone_is_seldom_tried_until_it_is_quick() {
        let (mut tuner, mut on_threads) = (Tuner::NEW, 0);
        for _millisecond in 0..2000 {
            let mode = tuner.mode();
            let work = Some(if mode == Mode::Shared { 80_000 } else { 150_000 });
            on_threads += u32::from(mode == Mode::Shared);
            tuner.record(mode, Sample { items: 200, time: 1_000_000, work, ..Sample::default() }, 4);
        }
        assert!(on_threads < 20, "{on_threads} ms");
        let share = efficiency(&mut tuner, Costs(500.0, 260.0, 480.0), 100_000_000);
        assert!(share > 0.9, "{share}");
    }

    #[test]
    fn a_long_item_of_many_small_writes_runs_alone_if_that_is_faster() {
        let (mut tuner, mut on_threads) = (Tuner::NEW, 0);
        for _stretch in 0..1000 {
            let mode = tuner.mode();
            let (time, writes) = if mode == Mode::Shared { (8_000_000, 800_000) } else { (2_000_000, 0) };
            on_threads += u32::from(mode == Mode::Shared);
            tuner.record(mode, Sample { items: 8, time, work: Some(time), calls: 0, writes }, 4);
        }
        assert!(on_threads < 30, "{on_threads} of 1,000");
    }

    #[test]
    fn a_slow_source_runs_alone_unless_its_stages_are_slow_too() {
        for (work, expected) in [(1e3, Mode::Alone), (1e6, Mode::Shared)] {
            let mut tuner = Tuner::NEW;
            efficiency(&mut tuner, Costs(1e8, 1e8, work), 3_000_000_000);
            assert_eq!(tuner.mode(), expected);
        }
    }
}
