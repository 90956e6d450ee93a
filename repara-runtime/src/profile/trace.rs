//! A timeline of every batch, in the Trace Event format that Perfetto opens.

use super::spans::Segment;
use crate::sys::sync::Lock;
use std::fmt::Write;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// About 100 MB of JSON. The timeline ends there.
const MOST_EVENTS: usize = 1_000_000;

struct Event {
    /// Its name and its category, as JSON.
    label: Arc<str>,
    thread: usize,
    start: Duration,
    length: Duration,
}

pub(super) struct Trace {
    start: Instant,
    threads: Lock<Vec<String>>,
    events: Lock<Vec<Event>>,
}

pub(super) static TRACE: LazyLock<Trace> =
    LazyLock::new(|| Trace { start: Instant::now(), threads: Lock::default(), events: Lock::default() });

thread_local! {
    static THREAD: usize = {
        let mut threads = TRACE.threads.lock();
        threads.push(quoted(std::thread::current().name().unwrap_or("thread")));
        threads.len()
    };
}

fn quoted(text: &str) -> String {
    let escaped = |char: char| {
        if char < ' ' || "\"\\".contains(char) { format!("\\u{:04x}", u32::from(char)) } else { char.into() }
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

pub(super) fn label(of_loop: &str, stage: &str) -> Arc<str> {
    format!(r#""name":{},"cat":{}"#, quoted(stage), quoted(of_loop)).into()
}

impl Trace {
    pub fn add(&self, label: &Arc<str>, segment: &Segment) {
        let thread = THREAD.with(|&number| number);
        let event =
            || Event { label: label.clone(), thread, start: segment.start - self.start, length: segment.length };
        let mut events = self.events.lock();
        if events.len() < MOST_EVENTS {
            events.push(event());
        }
    }

    pub fn json(&self) -> String {
        let mut json =
            String::from(r#"{"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"repara"}}"#);
        for (name, thread) in self.threads.lock().iter().zip(1..) {
            let _ =
                write!(json, r#",{{"ph":"M","pid":1,"tid":{thread},"name":"thread_name","args":{{"name":{name}}}}}"#);
        }
        for Event { label, thread, start, length } in self.events.lock().iter() {
            let [start, length] = [start, length].map(|time| time.as_nanos() as f64 / 1e3);
            let _ =
                write!(json, ",\n{{\"ph\":\"X\",\"pid\":1,\"tid\":{thread},\"ts\":{start},\"dur\":{length},{label}}}");
        }
        json + "]}\n"
    }
}
