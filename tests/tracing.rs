//! With the feature `tracing`, an event on a helper has the caller's span and dispatcher.

use std::sync::{Arc, Barrier, Mutex};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// Notes each event's span.
struct Spans(Arc<Mutex<Vec<Option<&'static str>>>>);

impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_event(&self, event: &tracing::Event, context: Context<S>) {
        self.0.lock().unwrap().push(context.event_span(event).map(|span| span.name()));
    }
}

/// Each barrier is passed only by two threads.
#[repara::pipeline]
fn run(options: &repara::Options) {
    let both = Barrier::new(2);
    #[stream(with = options)]
    for _ in 0..2 {
        #[farm(2, name = "work")]
        tracing::info!("{}", both.wait().is_leader());
    }
    #[map(2)]
    for _ in 0..2 {
        tracing::info!("{}", both.wait().is_leader());
    }
}

#[test]
fn events_keep_their_span() {
    let (done, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let spans = Arc::default();
        tracing::subscriber::with_default(tracing_subscriber::registry().with(Spans(Arc::clone(&spans))), || {
            tracing::info_span!("pooled").in_scope(|| run(&repara::Options::new()));
            tracing::info_span!("separate").in_scope(|| run(&repara::Options::new().separate("work")));
        });
        done.send(spans.lock().unwrap().clone())
    });
    let spans = ended.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    assert_eq!(spans, [[Some("pooled"); 4], [Some("separate"); 4]].concat());
}
