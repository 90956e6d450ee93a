//! Keeps the loading of a driver, and its compiler, from disturbing the program.

use crate::sys::sync::Lock;
use std::{io, thread};

const STACK: usize = 16 << 20;

/// Runs `work` on a stack of its own, and for one loop at a time, since a driver may crash if two threads load it.
pub(super) fn apart<R: Send>(work: impl FnOnce() -> R + Send) -> io::Result<R> {
    static TURN: Lock<()> = Lock::new(());
    let _turn = TURN.lock();
    #[cfg(unix)]
    let _handlers = signals::Handlers::of_the_program();
    thread::scope(|scope| {
        let thread =
            thread::Builder::new().name("repara.driver".to_owned()).stack_size(STACK).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload)))
    })
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "system calls")]
mod signals {
    use std::ffi::{c_int, c_void};
    use std::mem::zeroed;
    use std::ptr::null;

    /// A driver's LLVM takes over many signals. Dropping this gives them back.
    pub struct Handlers(Vec<(c_int, libc::sigaction)>);

    fn action(signal: c_int) -> libc::sigaction {
        // SAFETY: all zeros is a valid action, and the call only writes to it.
        unsafe {
            let mut action = zeroed();
            libc::sigaction(signal, null(), &mut action);
            action
        }
    }

    /// The executable or the library that has this code.
    fn home_of(code: *const c_void) -> Option<*mut c_void> {
        // SAFETY: all zeros is a valid answer, and the call only writes to it.
        unsafe {
            let mut found = zeroed();
            (libc::dladdr(code, &mut found) != 0).then_some(found.dli_fbase)
        }
    }

    impl Handlers {
        pub fn of_the_program() -> Self {
            Self(Vec::from_iter((1..32).map(|signal| (signal, action(signal)))))
        }
    }

    impl Drop for Handlers {
        fn drop(&mut self) {
            for (signal, before) in &self.0 {
                let handler = action(*signal).sa_sigaction;
                // Another of the program's threads may have set one meanwhile.
                let is_foreign = |home| Some(home) != home_of(action as *const c_void);
                if handler != before.sa_sigaction && home_of(handler as *const c_void).is_some_and(is_foreign) {
                    // SAFETY: the program itself has set this action.
                    unsafe { libc::sigaction(*signal, before, std::ptr::null_mut()) };
                }
            }
        }
    }
}
