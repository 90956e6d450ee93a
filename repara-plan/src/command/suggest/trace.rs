//! Finds the writes that a command is denied, by following its system calls. Landlock tells nobody but the command.

pub use system::{become_traced, denied_writes};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod system {
    use anyhow::{Context, Result};
    use nix::libc;
    use nix::sys::ptrace::{self, Options};
    use nix::sys::signal::Signal;
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
    use nix::unistd::Pid;
    use std::collections::BTreeSet;
    use std::ffi::{OsStr, OsString};
    use std::fs::{self, File};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::FileExt;
    use std::os::unix::process::CommandExt;
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};

    /// The hidden `repara traced`. Only a process itself can ask to be traced before its first instruction, and asking
    /// between `fork` and `exec` would be `unsafe`.
    pub fn become_traced(program: &Path, arguments: &[OsString]) -> Result<()> {
        ptrace::traceme().context("cannot be traced")?;
        let name = program.file_name().unwrap_or(program.as_os_str());
        Err(Command::new(program).arg0(name).args(arguments).exec()).with_context(|| format!("cannot run {program:?}"))
    }

    /// `None` if the command can't be traced. The thread must end after this, which kills what the command has left running.
    pub fn denied_writes(command: &Command, stdin: Option<&Path>) -> Result<Option<BTreeSet<PathBuf>>> {
        let mut traced = Command::new(std::env::current_exe()?);
        traced.args(["traced", "--"]).arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => traced.env(name, value),
                None => traced.env_remove(name),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            traced.current_dir(folder);
        }
        let input = stdin.map(|file| File::open(file).with_context(|| format!("cannot read {file:?}"))).transpose()?;
        traced.stdin(input.map_or(Stdio::null(), Stdio::from)).stdout(Stdio::null()).stderr(Stdio::null());
        let head = traced.spawn().context("cannot start a traced run")?.id();
        Ok(follow(Pid::from_raw(head.try_into()?)))
    }

    /// Follows a process, its threads and its children until it ends.
    fn follow(head: Pid) -> Option<BTreeSet<PathBuf>> {
        // It stops at its `exec`, or has ended because tracing is forbidden.
        let WaitStatus::Stopped(..) = waitpid(head, None).ok()? else { return None };
        let family = Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK;
        let others = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_EXITKILL;
        ptrace::setoptions(head, family | others).and_then(|()| ptrace::syscall(head, None)).ok()?;
        let mut denied = BTreeSet::new();
        loop {
            let (thread, signal) = match waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)).ok()? {
                WaitStatus::Exited(ended, _) | WaitStatus::Signaled(ended, ..) if ended == head => return Some(denied),
                WaitStatus::PtraceSyscall(thread) => {
                    denied.extend(denied_paths(thread).unwrap_or_default());
                    (thread, None)
                }
                // Each new thread begins with a `SIGSTOP`, which is meant for us.
                WaitStatus::PtraceEvent(thread, ..) | WaitStatus::Stopped(thread, Signal::SIGSTOP) => (thread, None),
                WaitStatus::Stopped(thread, signal) => (thread, Some(signal)),
                _ => continue,
            };
            // It may have been killed meanwhile.
            let _ = ptrace::syscall(thread, signal);
        }
    }

    /// The paths of the call at which the thread has stopped, if that is a write and was denied.
    fn denied_paths(thread: Pid) -> Option<Vec<PathBuf>> {
        let registers = ptrace::getregs(thread).ok()?;
        #[cfg(target_arch = "x86_64")]
        let result = registers.rax as i64;
        #[cfg(target_arch = "aarch64")]
        let result = registers.regs[0] as i64;
        // A hard link to a file outside is refused as if that were on another device.
        if ![libc::EACCES, libc::EXDEV].iter().any(|&code| result == -i64::from(code)) {
            return None;
        }
        // The call's number, and then its arguments in hexadecimal.
        let line = fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
        let (number, rest) = line.split_once(' ')?;
        let arguments = rest.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let arguments: Vec<u64> = arguments.collect::<Option<_>>()?;
        let memory = File::open(format!("/proc/{thread}/mem")).ok()?;
        let path = |&(folder, name): &Operand| {
            let folder = match folder.map(|at| arguments[at] as i32) {
                None | Some(libc::AT_FDCWD) => format!("/proc/{thread}/cwd"),
                Some(descriptor) => format!("/proc/{thread}/fd/{descriptor}"),
            };
            let mut bytes = [0; libc::PATH_MAX as usize];
            memory.read_at(&mut bytes, arguments[name]).ok()?;
            let name = OsStr::from_bytes(bytes.split(|&byte| byte == 0).next()?);
            Some(fs::read_link(folder).unwrap_or_default().join(name))
        };
        Some(written_by(number.parse().ok()?, &arguments, &memory)?.iter().filter_map(path).collect())
    }

    /// Which arguments of a call hold a path: a folder's descriptor if there is one, and the name.
    type Operand = (Option<usize>, usize);

    fn written_by(call: libc::c_long, arguments: &[u64], memory: &File) -> Option<&'static [Operand]> {
        let writes = |flags: u64| flags as i32 & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
        match call {
            libc::SYS_openat if writes(arguments[2]) => Some(&[(Some(0), 1)]),
            libc::SYS_openat2 => {
                let mut flags = [0; 8];
                memory.read_exact_at(&mut flags, arguments[2]).ok()?;
                writes(u64::from_ne_bytes(flags)).then_some(&[(Some(0), 1)])
            }
            libc::SYS_mkdirat | libc::SYS_mknodat | libc::SYS_unlinkat => Some(&[(Some(0), 1)]),
            RENAMEAT | libc::SYS_renameat2 | libc::SYS_linkat => Some(&[(Some(0), 1), (Some(2), 3)]),
            libc::SYS_symlinkat => Some(&[(Some(1), 2)]),
            libc::SYS_truncate => Some(&[(None, 0)]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open if writes(arguments[1]) => Some(&[(None, 0)]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_creat | libc::SYS_mkdir | libc::SYS_mknod | libc::SYS_rmdir | libc::SYS_unlink => {
                Some(&[(None, 0)])
            }
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename | libc::SYS_link => Some(&[(None, 0), (None, 1)]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_symlink => Some(&[(None, 1)]),
            _ => None,
        }
    }

    #[cfg(target_arch = "x86_64")]
    const RENAMEAT: libc::c_long = libc::SYS_renameat;
    /// The crate `libc` lacks it for this processor.
    #[cfg(target_arch = "aarch64")]
    const RENAMEAT: libc::c_long = 38;
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod system {
    use anyhow::{Result, bail};
    use std::collections::BTreeSet;
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    pub fn become_traced(_: &Path, _: &[OsString]) -> Result<()> {
        bail!("this system's calls can't be traced")
    }

    pub fn denied_writes(_: &Command, _: Option<&Path>) -> Result<Option<BTreeSet<PathBuf>>> {
        Ok(None)
    }
}
