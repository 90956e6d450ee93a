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
