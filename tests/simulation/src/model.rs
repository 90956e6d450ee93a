//! A loop as far as its speed goes, and the bound on that.

use crate::machine::Costs;

/// This many prefetched lines are on their way at once.
const LINES_IN_FLIGHT: f64 = 24.0;

/// Who begins a loop's items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Header {
    /// Any thread, from values that any thread has read, as with a range or a slice.
    Plain,
    /// Any thread, from the lines that the caller has read.
    Lines,
    /// The caller.
    Opaque,
}

/// The keys of a hash router.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    /// This many, all equally likely.
    Even(u64),
    /// This many, by Zipf's law, as words are.
    Zipf(u64),
}

impl Keys {
    /// That of the `nth` item.
    pub fn key(self, nth: u64) -> u64 {
        let random = nth.wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32;
        match self {
            Self::Even(keys) => random % keys,
            Self::Zipf(keys) => (keys as f64).powf(random as f64 / f64::from(u32::MAX)) as u64,
        }
    }

    fn share_of_hottest(self) -> f64 {
        match self {
            Self::Even(keys) => 1.0 / keys as f64,
            Self::Zipf(keys) => 2f64.log(keys as f64),
        }
    }
}

/// Which threads may run a stage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Workers {
    /// One at a time.
    One,
    /// All, on demand.
    Any,
    /// All, by the hash of a key.
    ByKey(Keys),
}

/// One stage.
#[derive(Clone, Copy)]
pub struct Stage {
    /// Who runs it. For the source, the header says that.
    pub workers: Workers,
    /// The user's own time for an item.
    pub work: f64,
    /// One item in this many goes on to the next stage.
    pub passes_one_in: u64,
    /// The time that such an item takes beyond `work`.
    pub work_if_passed: f64,
}

impl Stage {
    /// One that hands every item on.
    pub const fn new(workers: Workers, work: f64) -> Self {
        Self { workers, work, passes_one_in: 1, work_if_passed: 0.0 }
    }
}

/// One loop, or a nest of two.
#[derive(Clone)]
pub struct Loop {
    /// Its kind.
    pub header: Header,
    /// The time that the header takes for an item of the outer loop, in the source's turn.
    pub reading: f64,
    /// If there is an inner loop: the sequential stage that it stands in, and its items for each outer one. That stage and the
    /// later ones are then those items'.
    pub inner: Option<(usize, u64)>,
    /// The first is the source's statements.
    pub stages: Vec<Stage>,
    /// Of an item's variables.
    pub bytes: usize,
}

impl Loop {
    /// Each stage's time for an outer item, with what it `takes` for each item that reaches it, and for each that it hands on.
    fn shares(&self, takes: impl Fn(usize) -> [f64; 2]) -> impl Iterator<Item = f64> {
        self.stages.iter().enumerate().scan(1.0, move |reaching, (at, stage)| {
            *reaching *= self.inner.filter(|&(own, _)| own == at).map_or(1.0, |(_, items)| items as f64);
            let (passing, [to_take, to_hand_on]) = (*reaching / stage.passes_one_in as f64, takes(at));
            let time = *reaching * (stage.work + to_take) + passing * (stage.work_if_passed + to_hand_on);
            *reaching = passing;
            Some(time)
        })
    }

    /// The plain loop's time for an outer item.
    pub fn plain(&self) -> f64 {
        self.reading + self.shares(|_| [0.0; 2]).sum::<f64>()
    }

    /// The speed-up that the cores, the slowest sequential stage and the hottest key allow. Each stage must poll its items,
    /// and hash the keys of the next. One that has a core to itself, or a shard, must fetch them from another core.
    pub fn bound(&self, cores: usize, costs: &Costs) -> f64 {
        let is_keyed = |at: usize| self.stages.get(at).is_some_and(|stage| matches!(stage.workers, Workers::ByKey(_)));
        let takes = |at: usize, is_fetched: bool| {
            [costs.poll + f64::from(is_fetched) * self.fetch(costs), f64::from(is_keyed(at + 1)) * costs.hashing]
        };
        let all = self.reading + self.shares(|at| takes(at, is_keyed(at))).sum::<f64>();
        let in_turn = self.shares(|at| takes(at, at > 0)).enumerate().map(|(at, time)| match self.stages[at].workers {
            _ if at == 0 => self.reading + if self.header == Header::Opaque { time } else { 0.0 },
            Workers::One => time,
            Workers::Any => 0.0,
            Workers::ByKey(keys) => time * keys.share_of_hottest(),
        });
        self.plain() / in_turn.fold(all / cores as f64, f64::max)
    }

    /// The time to bring an item from another core's cache.
    pub(crate) fn fetch(&self, costs: &Costs) -> f64 {
        self.bytes.div_ceil(64) as f64 * costs.line / LINES_IN_FLIGHT
    }
}
