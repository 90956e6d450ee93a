//! An operating system with nothing to tell, for the models and for the simulation.

/// There is no `membarrier`, so each side passes its own fence. The kernel's promise is to put one in the same place.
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

/// Virtual threads share one real thread's locals, so none says which item it is running.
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

pub mod load {
    pub fn has_idle_core(_: usize) -> bool {
        unreachable!("each thread's state is known")
    }
}

pub mod os {
    pub fn after_fork(_: extern "C" fn()) {}

    pub fn has_many_files_open() -> bool {
        false
    }

    pub fn open_file_limit() -> usize {
        1024
    }

    #[derive(Clone, Copy)]
    pub struct ThreadId;

    impl ThreadId {
        pub fn current() -> Self {
            Self
        }

        pub fn is_runnable(self) -> Option<bool> {
            Some(!crate::sys::STAGES_BLOCK)
        }
    }
}

pub mod stdout {
    pub const STALL: std::time::Duration = std::time::Duration::from_secs(3600);

    pub fn explain_stall(_: &[(super::os::ThreadId, usize)], _: &dyn Fn(usize) -> String) {}
}
