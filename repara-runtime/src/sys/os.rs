//! All that depends on the operating system. Threads are pinned only where their mask can be restored.

#[cfg(feature = "cluster")]
pub(crate) use system::own_executable;
pub(crate) use system::{
    CAN_PIN, Policy, ThreadId, cores, current_core, first_sibling, set_cores, stack_size, times_blocked, used_by_others,
};
pub(super) use system::{fence_all_threads, register_for_barriers};

/// Has a child of `fork` call `reset`, which may only store to atomics.
#[allow(unsafe_code, reason = "the standard library has no such hook")]
pub(crate) fn after_fork(reset: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: `reset` is a safe function that lives as long as the process.
    unsafe {
        libc::pthread_atfork(None, None, Some(reset));
    }
    let _ = reset;
}

/// Has `hook` called when the process exits.
#[allow(unsafe_code, reason = "the standard library has no such hook")]
pub(crate) fn at_exit(hook: extern "C" fn()) {
    unsafe extern "C" {
        // SAFETY: it is standard C, and only keeps the pointer to a function that lives as long as the process.
        safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(hook);
}

/// The CPU time that this thread has had. Windows counts it too coarsely to be of use.
pub(crate) fn thread_time() -> Option<std::time::Duration> {
    cpu_time::ThreadTime::try_now().ok().filter(|_| cfg!(unix)).map(|time| time.as_duration())
}

/// Takes no lock, and isn't captured by a test harness.
#[allow(unsafe_code, reason = "the standard library has no such call")]
pub(crate) fn write_to_raw_stderr(text: &str) {
    #[cfg(unix)]
    // SAFETY: the pointer and the length are those of a string.
    unsafe {
        libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
    }
    let _ = text;
}

/// How many files the process may have open. If that isn't known, it is the usual limit.
pub(crate) fn open_file_limit() -> usize {
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "a system call")]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it only writes to `limit`.
        if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0 {
            return usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX);
        }
    }
    1024
}

/// Whether about a quarter of the files that the process may have are open. Each gets the lowest number that is free.
pub(crate) fn has_many_files_open() -> bool {
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "a system call")]
    if let Ok(number) = (open_file_limit() / 4).try_into() {
        // SAFETY: it changes nothing, and fails if no file has that number.
        return unsafe { libc::fcntl(number, libc::F_GETFD) } != -1;
    }
    false
}

/// An open file, pipe or socket, for as long as its owner lives.
#[derive(Clone, Copy)]
pub struct Descriptor(#[cfg(unix)] std::os::fd::RawFd);

impl Descriptor {
    #[cfg(unix)]
    pub(crate) fn of(owner: &impl std::os::fd::AsFd) -> Self {
        Self(std::os::fd::AsRawFd::as_raw_fd(&owner.as_fd()))
    }

    /// Waits up to `limit`, rounded up to a millisecond, until a read wouldn't block.
    #[cfg(unix)]
    #[allow(unsafe_code, reason = "the standard library has no such call")]
    pub(crate) fn has_input(self, limit: std::time::Duration) -> bool {
        let mut wanted = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        // SAFETY: it writes only to `wanted`, which is the one entry that it is told of.
        unsafe { libc::poll(&mut wanted, 1, limit.as_micros().div_ceil(1000) as libc::c_int) > 0 }
    }

    #[cfg(not(unix))]
    pub(crate) fn has_input(self, _: std::time::Duration) -> bool {
        unreachable!("only Unix has descriptors")
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library has none of these calls")]
mod system {
    use std::{fs, io, mem};

    pub(crate) const CAN_PIN: bool = true;

    /// The file that is running, even if a new build has taken its name.
    #[cfg(feature = "cluster")]
    pub(crate) fn own_executable() -> io::Result<std::path::PathBuf> {
        Ok("/proc/self/exe".into())
    }

    pub(crate) fn register_for_barriers() -> bool {
        membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
    }

    pub(crate) fn fence_all_threads() -> bool {
        membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
    }

    fn membarrier(command: libc::c_int) -> bool {
        // SAFETY: the call takes no pointer.
        !cfg!(miri) && unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0
    }

    /// How often this thread has given up its core of its own accord.
    pub(crate) fn times_blocked() -> Option<u64> {
        // SAFETY: `rusage` is plain integers, and the pointer is to a local.
        unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            (libc::getrusage(libc::RUSAGE_THREAD, &mut usage) == 0).then_some(usage.ru_nvcsw as u64)
        }
    }

    /// The seconds for which these cores have run other processes, from some fixed time. It moves in steps of 10 ms.
    pub(crate) fn used_by_others(cores: &[usize]) -> Option<f64> {
        let table = fs::read_to_string("/proc/stat").ok()?;
        let ticks = table.lines().filter_map(|line| {
            let mut fields = line.strip_prefix("cpu")?.split(' ').map(|field| field.parse::<usize>().ok());
            // The first three are the times in user mode, in user mode at a low priority, and in the kernel.
            cores.contains(&fields.next()??).then(|| fields.take(3).flatten().sum::<usize>())
        });
        Some(ticks.sum::<usize>() as f64 / 100.0 - cpu_time::ProcessTime::try_now().ok()?.as_duration().as_secs_f64())
    }

    /// The size that this thread's stack has, or may grow to.
    pub(crate) fn stack_size() -> Option<usize> {
        // SAFETY: the attributes are read and destroyed only after the first call has filled them in.
        unsafe {
            let (mut attributes, mut size) = (mem::zeroed(), 0);
            (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then(|| {
                libc::pthread_attr_getstacksize(&attributes, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
                size
            })
        }
    }

    #[derive(Clone, Copy)]
    pub(crate) struct ThreadId(libc::c_long);

    impl ThreadId {
        pub(crate) fn current() -> Self {
            // SAFETY: the call takes no arguments, and can't fail.
            Self(unsafe { libc::syscall(libc::SYS_gettid) })
        }

        /// Whether the thread has a core or is waiting for one, if that can be told.
        pub(crate) fn is_runnable(self) -> Option<bool> {
            let status = fs::read(format!("/proc/self/task/{}/stat", self.0)).ok()?;
            Some(status.rsplit(|&byte| byte == b')').next()?.starts_with(b" R"))
        }

        /// The address of the lock that the thread sleeps on.
        pub(crate) fn awaited_lock(self) -> Option<u64> {
            let call = fs::read_to_string(format!("/proc/self/task/{}/syscall", self.0)).ok()?;
            let arguments = call.strip_prefix(&format!("{} 0x", libc::SYS_futex))?;
            u64::from_str_radix(arguments.split(' ').next()?, 16).ok()
        }
    }

    /// How this thread was scheduled. Dropping it brings that back.
    ///
    /// It asks the kernel itself. The C library remembers a policy that a new thread hasn't inherited.
    pub(crate) struct Policy {
        policy: libc::c_int,
        priority: libc::c_int,
    }

    impl Policy {
        /// Puts this thread under `SCHED_FIFO`. Threads and processes that it starts don't inherit that.
        pub(crate) fn raise(raised: u8) -> io::Result<Self> {
            let mut priority: libc::c_int = 0;
            // SAFETY: thread 0 is this one, and the kernel's `sched_param` is one integer.
            let policy = unsafe {
                libc::syscall(libc::SYS_sched_getparam, 0, &raw mut priority);
                libc::syscall(libc::SYS_sched_getscheduler, 0) as libc::c_int
            };
            set_policy(libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, raised.into())?;
            Ok(Self { policy, priority })
        }
    }

    impl Drop for Policy {
        fn drop(&mut self) {
            // Only a privileged thread may clear the flag, hence the second try.
            if set_policy(self.policy, self.priority).is_err() {
                _ = set_policy(self.policy | libc::SCHED_RESET_ON_FORK, self.priority);
            }
        }
    }

    fn set_policy(policy: libc::c_int, priority: libc::c_int) -> io::Result<()> {
        // SAFETY: thread 0 is this one, and the kernel's `sched_param` is one integer.
        match unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub(crate) fn current_core() -> usize {
        // SAFETY: the call takes no arguments.
        unsafe { libc::sched_getcpu() }.try_into().unwrap_or(0)
    }

    /// The lowest of the hardware threads that share a physical core with `core`.
    pub(crate) fn first_sibling(core: usize) -> Option<usize> {
        let list =
            fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")).ok()?;
        list.split([',', '-', '\n']).next()?.parse().ok()
    }

    /// The cores that this thread may run on. The core_affinity crate tests every bit, which is 2 µs of each call of a loop.
    pub(crate) fn cores() -> Vec<usize> {
        // SAFETY: the set is plain integers, its size is given, and thread 0 is this one. After an error it is still empty.
        unsafe {
            let mut mask: libc::cpu_set_t = mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&mask), &mut mask);
            let words = mem::transmute::<libc::cpu_set_t, [u64; size_of::<libc::cpu_set_t>() / 8]>(mask);
            let in_use = words.iter().rposition(|&word| word != 0).map_or(0, |last| 64 * (last + 1));
            (0..in_use).filter(|&core| libc::CPU_ISSET(core, &mask)).collect()
        }
    }

    /// Lets this thread run on any of `cores`. If that is refused, the thread stays where it is.
    pub(crate) fn set_cores(cores: &[usize]) {
        // SAFETY: the set is plain integers, its size is given, and thread 0 is this one.
        unsafe {
            let mut mask: libc::cpu_set_t = mem::zeroed();
            cores.iter().for_each(|&core| libc::CPU_SET(core, &mut mask));
            libc::sched_setaffinity(0, size_of_val(&mask), &mask);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;

    pub(crate) const CAN_PIN: bool = false;

    #[cfg(feature = "cluster")]
    pub(crate) use std::env::current_exe as own_executable;

    pub(crate) fn register_for_barriers() -> bool {
        false
    }

    pub(crate) fn fence_all_threads() -> bool {
        false
    }

    pub(crate) fn times_blocked() -> Option<u64> {
        None
    }

    pub(crate) fn used_by_others(_: &[usize]) -> Option<f64> {
        None
    }

    pub(crate) fn stack_size() -> Option<usize> {
        None
    }

    #[derive(Clone, Copy)]
    pub(crate) struct ThreadId;

    impl ThreadId {
        pub(crate) fn current() -> Self {
            Self
        }

        pub(crate) fn is_runnable(self) -> Option<bool> {
            None
        }

        pub(crate) fn awaited_lock(self) -> Option<u64> {
            None
        }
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

    pub(crate) fn first_sibling(_: usize) -> Option<usize> {
        None
    }

    pub(crate) fn cores() -> Vec<usize> {
        core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect()
    }

    pub(crate) fn set_cores(_: &[usize]) {}
}
