//! All that depends on the operating system. Threads are pinned only where their mask can be restored.

#[cfg(feature = "cluster")]
pub(crate) use system::own_executable;
pub(crate) use system::{CAN_PIN, Policy, current_core, set_cores, thread_time};

#[cfg(target_os = "linux")]
mod system {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

    use rustix::time::{ClockId, clock_gettime};
    use std::{io, time::Duration};

    pub(crate) const CAN_PIN: bool = true;

    /// The file that is running, even if a new build has taken its name.
    #[cfg(feature = "cluster")]
    pub(crate) fn own_executable() -> io::Result<std::path::PathBuf> {
        Ok("/proc/self/exe".into())
    }

    /// The CPU time that this thread has had.
    pub(crate) fn thread_time() -> Option<Duration> {
        clock_gettime(ClockId::ThreadCPUTime).try_into().ok()
    }

    /// How this thread was scheduled. Dropping it brings that back.
    pub(crate) struct Policy(libc::c_int, libc::sched_param);

    #[allow(unsafe_code, reason = "rustix has no call for real-time priorities")]
    impl Policy {
        /// Puts this thread under `SCHED_FIFO`. Threads and processes that it starts don't inherit that.
        pub(crate) fn raise(priority: u8) -> io::Result<Self> {
            // SAFETY: `sched_param` is plain integers, the pointers are to locals, and thread 0 is this one.
            unsafe {
                let (policy, mut before) = (libc::sched_getscheduler(0), std::mem::zeroed());
                libc::sched_getparam(0, &mut before);
                #[allow(clippy::needless_update, reason = "musl has more fields")]
                let raised = libc::sched_param { sched_priority: priority.into(), ..before };
                match libc::sched_setscheduler(0, libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, &raised) {
                    0 => Ok(Self(policy, before)),
                    _ => Err(io::Error::last_os_error()),
                }
            }
        }
    }

    #[allow(unsafe_code, reason = "as above")]
    impl Drop for Policy {
        fn drop(&mut self) {
            // SAFETY: the pointer is to a field. Only a privileged thread may clear the flag, hence the second try.
            [0, libc::SCHED_RESET_ON_FORK]
                .iter()
                .any(|flag| unsafe { libc::sched_setscheduler(0, self.0 | flag, &self.1) } == 0);
        }
    }

    pub(crate) fn current_core() -> usize {
        sched_getcpu()
    }

    /// Lets this thread run on any of `cores`. If that is refused, the thread stays where it is.
    pub(crate) fn set_cores(cores: &[usize]) {
        let mut mask = CpuSet::new();
        cores.iter().for_each(|&core| mask.set(core));
        let _ = sched_setaffinity(None, &mask);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{io, time::Duration};

    pub(crate) const CAN_PIN: bool = false;

    #[cfg(feature = "cluster")]
    pub(crate) use std::env::current_exe as own_executable;

    pub(crate) fn thread_time() -> Option<Duration> {
        None
    }

    pub(crate) struct Policy;

    impl Policy {
        pub(crate) fn raise(_: u8) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    pub(crate) fn current_core() -> usize {
        0
    }

    pub(crate) fn set_cores(_: &[usize]) {}
}
