//! Stands in for the runtime's `sys`.

#[path = "../../../src/sys/prefetch.rs"]
pub mod prefetch;
pub mod sync;
#[path = "../../../src/sys/unwind.rs"]
pub mod unwind;

/// Loom has no `membarrier`, so each side passes its own fence. The kernel's promise is to put one in the same place.
pub mod barrier {
    pub fn register() {}

    pub fn is_available() -> bool {
        false
    }

    pub fn fence_all_threads() -> bool {
        unreachable!("it isn't available")
    }
}

pub mod cores {
    pub const MAIN_THREAD_STACK: usize = 0;

    #[derive(Clone)]
    pub struct Allowed {
        pub cores: [usize; 0],
        pub parallelism: usize,
    }

    impl Allowed {
        pub fn here() -> Self {
            unreachable!("each model says how many cores it has")
        }

        pub fn adopt(&self) {}
    }
}

/// Loom's threads share one thread's locals, so no model says which item it is running.
pub mod hook {
    #[derive(PartialEq)]
    pub enum Fate {
        Reached,
        Unreached,
        Open,
    }

    pub type Ticket = std::sync::Arc<dyn Fn() -> Fate + Send + Sync>;

    pub trait Running {
        fn ticket(&self) -> Ticket;

        fn is_in_the_way(&self) -> bool {
            false
        }

        fn make_way(&self) -> bool {
            false
        }
    }

    pub fn within(_: Option<&Ticket>, own: Fate) -> Fate {
        own
    }

    pub fn ticket() -> Option<Ticket> {
        None
    }

    pub fn while_running<R>(_: &dyn Running, run: impl FnOnce() -> R) -> R {
        run()
    }
}

pub mod os {
    pub fn after_fork(_: extern "C" fn()) {}

    pub fn thread_time() -> Option<std::time::Duration> {
        None
    }

    pub struct ThreadId;

    impl ThreadId {
        pub fn current() -> Self {
            Self
        }

        pub fn is_runnable(&self) -> bool {
            false
        }
    }
}
