//! Every number that decides how work is scheduled. None changes a result.

/// The nanoseconds that a batch takes in its slowest stage. Claiming and finishing it costs about one microsecond.
pub const BATCH_TIME: u64 = 128_000;
/// With many cores a batch takes this many nanoseconds for each, so that the scheduler's lock stays mostly free.
pub const BATCH_TIME_PER_CORE: u64 = 12_000;
/// The nanoseconds that a batch takes where latency matters more than throughput.
pub const PROMPT_BATCH_TIME: u64 = 5_000;
/// The most bytes of a batch's slots, so that two batches fit a core's second-level cache.
pub const BATCH_BYTES: usize = 192 << 10;
/// A batch has at most this many times the items of the one before it.
pub const GROWTH: usize = 4;
/// A job that has run for this many times its planned time is overdue.
pub const OVERDUE: u64 = 3;
/// A stage's queue holds this many batches for each worker: one to take now, and one for while the source is busy.
pub const QUEUE_DEPTH: usize = 2;
/// Keys come unevenly, so a farm with lanes holds up to this many slow items for each worker.
pub const LANE_DEPTH: usize = 64;
/// Beside a busy process a thread may be off its core for this many nanoseconds, and the others should go on meanwhile.
pub const TIME_SLICE: u64 = 6_000_000;
/// The most items that pile up in such a time slice. Each may be an open file, of which 1,024 are usually allowed.
pub const PILE: usize = 384;
/// An item that is made in fewer nanoseconds than this holds no file.
pub const SYSTEM_CALL: f64 = 500.0;
/// A slot is fetched from another core's cache this many items before it is needed.
pub const PREFETCH_DISTANCE: usize = 16;
/// A device has this many launches at once, so that one is copied while another is computed.
pub const LAUNCHES: usize = 2;
/// An `auto` farm that awaits has this many items going. Few servers mind that many requests, whatever the cores here.
pub const AWAITING_WORKERS: usize = 16;

/// The nanoseconds that it takes to wake a thread. Less work than this is never worth one.
pub const WAKE_UP: u64 = 15_000;
/// The nanoseconds for which an idle thread spins before it sleeps.
pub const SPIN: u64 = 50_000;
/// The nanoseconds between two beats of the heartbeat. Each takes a core from a worker for about ten microseconds.
pub const TICK: u64 = 1_000_000;
/// Work that has waited for this many nanoseconds behind a thread that spins gets a helper all the same.
pub const STARVATION: u64 = 20_000_000;
/// A helper beyond the number of cores ends after this many nanoseconds without a job.
pub const RETIREMENT: u64 = 10_000_000_000;

/// Items that take fewer nanoseconds than this never gain from threads.
pub const CHEAP: f64 = 6.0;
/// Inline, this many of those run between two looks at the heartbeat.
pub const STRIDE: u64 = 512;
/// A source is slow if the later stages take less than this share of its time.
pub const SLOW_SOURCE: f64 = 0.1;
/// Threads must be this many times as fast to win, since the caller alone has the lower latency and uses less CPU.
pub const MARGIN: f64 = 1.05;
/// A loop whose cost has changed by this factor is raced again at once.
pub const CHANGE: f64 = 2.5;
/// The time between two races is this many times what the last one lost.
pub const THRIFT: f64 = 100.0;
/// While races agree, the time between them doubles, up to this many times a race's length.
pub const MOST_BACKOFF: u64 = 512;
