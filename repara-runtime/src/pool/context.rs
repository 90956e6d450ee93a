//! What a helper takes over from the thread that it helps: with the feature `tracing`, its span and its dispatcher.

#[derive(Clone, Default)]
pub(crate) struct Context {
    #[cfg(feature = "tracing")]
    tracing: Option<(tracing::Span, tracing::Dispatch)>,
}

impl Context {
    pub fn current() -> Self {
        Self {
            #[cfg(feature = "tracing")]
            tracing: Some((tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone))),
        }
    }

    pub fn run(self, job: impl FnOnce()) {
        #[cfg(feature = "tracing")]
        if let Some((span, dispatch)) = self.tracing {
            return tracing::dispatcher::with_default(&dispatch, || span.in_scope(job));
        }
        job();
    }
}
