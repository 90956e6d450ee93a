//! All that depends on the operating system. Threads are pinned only where their mask can be restored.

pub(crate) use system::{CAN_PIN, current_core, set_cores};

#[cfg(target_os = "linux")]
mod system {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

    pub(crate) const CAN_PIN: bool = true;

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
    pub(crate) const CAN_PIN: bool = false;

    pub(crate) fn current_core() -> usize {
        0
    }

    pub(crate) fn set_cores(_: &[usize]) {}
}
