use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex};
use std::{thread, time::Duration};

const PATIENCE: Duration = Duration::from_secs(60);

/// A test that compiles `fn run` with its attributes and without them, and compares the two on each list of arguments.
/// After `@` it takes another function to compare them with.
macro_rules! same_when_erased {
    (@$compare:path, $test:ident $(($($argument:expr),*))+ : $($function:tt)*) => {
        #[test]
        fn $test() {
            let annotated = || {
                #[repara::pipeline]
                $($function)*
                [$(format!("{:?}", run($($argument),*))),+]
            };
            let erased = || {
                #[allow(unused_variables, unused_assignments, dead_code, reason = "some are there only for an attribute")]
                #[repara_macros::erase]
                $($function)*
                [$(format!("{:?}", run($($argument),*))),+]
            };
            $compare(annotated, erased);
        }
    };
    ($($test:tt)*) => {
        same_when_erased! { @$crate::support::assert_same, $($test)* }
    };
}

#[track_caller]
pub fn assert_same<const N: usize>(annotated: fn() -> [String; N], erased: fn() -> [String; N]) {
    assert_eq!(watched(annotated), erased());
}

/// Fails if `test` hangs.
pub fn watched<R: Send + 'static>(test: impl FnOnce() -> R + Send + 'static) -> R {
    let (done, finished) = mpsc::channel::<()>();
    let thread = thread::Builder::new().stack_size(8 << 20).spawn(move || {
        let _done = done;
        test()
    });
    let thread = thread.unwrap();
    assert_eq!(finished.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected), "the test hangs");
    thread.join().unwrap_or_else(|payload| resume_unwind(payload))
}

pub fn is_shuffled() -> bool {
    std::env::var_os("REPARA_SHUFFLE").is_some()
}

pub fn panic_message<R>(run: impl FnOnce() -> R) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(run)) else { panic!("there was no panic") };
    let text = payload.downcast_ref::<String>().cloned();
    text.or_else(|| payload.downcast_ref::<&str>().map(ToString::to_string)).expect("the payload is text")
}

/// A counter that threads can wait on, to force an interleaving.
#[derive(Default)]
pub struct Gate(Mutex<usize>, Condvar);

impl Gate {
    pub fn pass(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    pub fn wait_for(&self, passes: usize) {
        drop(self.1.wait_while(self.0.lock().unwrap(), |passed| *passed < passes).unwrap());
    }

    pub fn passes(&self) -> usize {
        *self.0.lock().unwrap()
    }
}
