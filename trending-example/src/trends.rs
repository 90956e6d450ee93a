//! The loop: posts, their hashtags, counts over a sliding window, and the top few on every slide.

use crate::posts::{Hashtags, Post};
use crate::schedule::Schedule;
use anyhow::Result;
use repara::window::{TimeWindow, TimeWindows};
use std::cmp::Reverse;
use std::fmt;
use std::time::{Duration, Instant};

/// A post is its time, which may close windows, and then its hashtags.
enum Event {
    Time(Instant),
    Use(String),
}

#[repara::pipeline]
pub fn trending(
    posts: impl Iterator<Item = Result<Post>>,
    schedule: &mut Schedule,
    counter: &mut Counter,
    top: usize,
    write: &mut (impl FnMut(Ranking) -> Result<()> + Send),
) -> Result<()> {
    let finder = Hashtags::new();
    #[stream(ahead(posts, schedule, counter))]
    for post in posts {
        let (Post { time, text }, due) = (post?, schedule.release());
        #[farm(private(finder))]
        let tags = finder.of(&text);
        #[stream(flatten)]
        for event in [Event::Time(due)].into_iter().chain(tags.into_iter().map(Event::Use)) {
            #[kernel(name = "count")]
            let Some(closed) = counter.count(time, event) else { continue };
            #[kernel(name = "rank")]
            closed.into_iter().try_for_each(|counts| write(counts.top(top)))?;
        }
    }
    counter.finish().into_iter().try_for_each(|counts| write(counts.top(top)))
}

pub struct Counter {
    windows: TimeWindows<String, ()>,
    size: Duration,
    slide: Duration,
    lateness: Duration,
    /// That of the first window that is open.
    next_end: Duration,
    pub uses: u64,
    /// Uses that at least one window has had to do without.
    pub late: u64,
}

/// Each hashtag's uses in one window.
pub struct Counts {
    end: Duration,
    due: Instant,
    counts: Vec<(Reverse<usize>, String)>,
}

impl Counter {
    pub fn new(size: Duration, slide: Duration, lateness: Duration) -> Self {
        let windows = TimeWindows::sliding(size, slide).lateness(lateness);
        Self { windows, size, slide, lateness, next_end: size, uses: 0, late: 0 }
    }

    /// Returns the windows that the event closes.
    fn count(&mut self, time: Duration, event: Event) -> Option<Vec<Counts>> {
        match event {
            Event::Use(tag) => {
                // The post's time has gone before it, so this closes nothing.
                let _ = self.windows.push(tag, time, ());
                self.uses += 1;
                self.late += u64::from(self.next_end > self.size && time < self.next_end - self.slide);
                None
            }
            Event::Time(due) => {
                let until = time.saturating_sub(self.lateness);
                let slides = until.checked_sub(self.next_end)?.as_nanos() / self.slide.as_nanos() + 1;
                self.next_end += Duration::from_nanos_u128(slides * self.slide.as_nanos());
                Some(by_window(self.windows.close_until(until), due))
            }
        }
    }

    fn finish(&mut self) -> Vec<Counts> {
        by_window(self.windows.close_all(), Instant::now())
    }
}

fn by_window<'a>(closed: impl Iterator<Item = TimeWindow<'a, String, ()>>, due: Instant) -> Vec<Counts> {
    let closed: Vec<_> = closed.collect();
    let counts = |windows: &[TimeWindow<String, ()>]| {
        windows.iter().map(|window| (Reverse(window.len()), window.key().clone())).collect()
    };
    closed
        .chunk_by(|one, other| one.end() == other.end())
        .map(|windows| Counts { end: windows[0].end(), due, counts: counts(windows) })
        .collect()
}

/// The commonest first, and equals by name.
pub struct Ranking {
    pub due: Instant,
    top: Counts,
}

impl Counts {
    fn top(mut self, top: usize) -> Ranking {
        self.counts.sort_unstable();
        self.counts.truncate(top);
        Ranking { due: self.due, top: self }
    }
}

/// Rows of CSV. A hashtag has only letters, marks, digits and `_`, so with its `#` no reader takes it for anything else.
impl fmt::Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = jiff::Timestamp::UNIX_EPOCH.saturating_add(self.top.end).unwrap_or(jiff::Timestamp::MAX);
        self.top
            .counts
            .iter()
            .zip(1..)
            .try_for_each(|((Reverse(count), tag), rank)| writeln!(f, "{end},{rank},#{tag},{count}"))
    }
}
