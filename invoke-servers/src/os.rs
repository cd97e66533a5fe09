//! The calls to the operating system that need `unsafe`, and small helpers around processes.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};
use std::time::Instant;
use std::{mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, WaitIdStatus};

use crate::Ending;

/// Lets the child of `command`, and no other, inherit `descriptors` under their present numbers.
pub fn pass_descriptors(command: &mut Command, descriptors: [OwnedFd; 3]) {
    let keep_open = move || {
        for descriptor in &descriptors {
            fcntl_setfd(descriptor, FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure makes system calls only: no allocation, no lock.
    unsafe { command.pre_exec(keep_open) };
}

/// Takes over a pipe or a socket that was passed to us, and hides it from our own children.
/// Only the role marker's reader calls this, once for each number.
pub fn adopt_pipe(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: all zeroes is a valid `stat`, and `fstat` checks the number before it writes there.
    let is_pipe = unsafe {
        let mut status: libc::stat = mem::zeroed();
        libc::fstat(number, &mut status) == 0
            && matches!(
                status.st_mode & libc::S_IFMT,
                libc::S_IFIFO | libc::S_IFSOCK
            )
    };
    if number < 3 || !is_pipe {
        return Err(io::Error::other(format!(
            "descriptor {number} is not an inherited pipe"
        )));
    }
    // SAFETY: it is open, and our parent passed it for this purpose alone, so nothing else owns it.
    let pipe = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&pipe, FdFlags::CLOEXEC)?;
    Ok(pipe)
}

/// Removes a variable from this process's environment. Unlike [`std::env::remove_var`], it is sound
/// while other threads read the environment, even from C.
pub fn clear_variable(name: &str) {
    replace_variable(name, None);
}

/// Sets a variable, as soundly as [`clear_variable`] removes one. A value with a NUL removes it.
pub fn set_variable(name: &str, value: &OsStr) {
    let entry = [name.as_bytes(), b"=", value.as_bytes()].concat();
    replace_variable(name, CString::new(entry).ok());
}

/// Publishes a changed copy of the environment. The old table stays as it is for good, so a thread
/// that is searching it comes to no harm.
fn replace_variable(name: &str, entry: Option<CString>) {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    /// This lock orders the changes, and the list keeps a leak checker from reporting old tables.
    static TABLES: Mutex<Vec<&[AtomicPtr<c_char>]>> = Mutex::new(Vec::new());

    let (mut tables, prefix) = (crate::lock(&TABLES), format!("{name}="));
    // SAFETY: `environ` is an aligned pointer that lasts as long as the process.
    let published = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let (mut next, mut entries) = (published.load(Ordering::Acquire), Vec::new());
    // SAFETY: the table is null or ends with a null, and its entries are C strings. Only `setenv`
    // and its kin could change it meanwhile, and their callers must rule out other threads.
    unsafe {
        while let Some(&old) = next.as_ref().filter(|old| !old.is_null()) {
            if !CStr::from_ptr(old)
                .to_bytes()
                .starts_with(prefix.as_bytes())
            {
                entries.push(old);
            }
            next = next.add(1);
        }
    }
    entries.extend(entry.map(CString::into_raw));
    entries.push(ptr::null_mut());
    let table: &[_] = Vec::from_iter(entries.into_iter().map(AtomicPtr::new)).leak();
    published.store(table.as_ptr().cast_mut().cast(), Ordering::Release);
    tables.push(table);
}

/// Raises the soft limit on descriptors to the hard one, and gives the limit as it was.
pub fn raise_descriptor_limit() -> Rlimit {
    let limit = process::getrlimit(Resource::Nofile);
    let current = limit.maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    limit
}

/// Gives the child of `command` a session without a terminal, so that it cannot be stopped for
/// reading one, and makes it die with the thread that spawns it.
pub fn leave_terminal(command: &mut Command) {
    // SAFETY: between fork and exec the closure makes one system call: no allocation, no lock.
    unsafe { command.pre_exec(|| Ok(process::setsid().map(drop)?)) };
    tie_to_this_thread(command, process::getrlimit(Resource::Nofile));
}

/// Makes the child of `command` die with the thread that spawns it, and sets its descriptor limit.
pub fn tie_to_this_thread(command: &mut Command, descriptor_limit: Rlimit) {
    let parent = process::getpid();
    let tie = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the line above took effect.
        if process::getppid() != Some(parent) {
            return Err(Errno::SRCH.into());
        }
        Ok(process::setrlimit(Resource::Nofile, descriptor_limit)?)
    };
    // SAFETY: between fork and exec the closure makes system calls only: no allocation, no lock.
    unsafe { command.pre_exec(tie) };
}

/// For each signal number, the pipe that its handler writes to.
static SIGNAL_PIPES: [AtomicI32; 32] = [const { AtomicI32::new(-1) }; 32];

extern "C" fn note_signal(signal: libc::c_int) {
    let Some(pipe) = SIGNAL_PIPES.get(signal as usize) else {
        return;
    };
    // SAFETY: `write` is async-signal-safe, the pipe is never closed, and `errno` is put back.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(pipe.load(Ordering::Acquire), b"!".as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}

/// From now on, runs `action` on a thread of its own after any of `signals` has arrived.
/// They are unblocked for the calling thread and for those it starts later.
pub fn on_signals(signals: &[Signal], action: impl Fn() + Send + 'static) -> io::Result<()> {
    let (mut arrivals, pipe) = io::pipe()?;
    rustix::io::ioctl_fionbio(&pipe, true)?;
    for signal in signals.iter().map(|signal| signal.as_raw()) {
        SIGNAL_PIPES[signal as usize].store(pipe.as_raw_fd(), Ordering::Release);
        // SAFETY: all zeroes is a valid `sigaction` and `sigset_t`; the handler is async-signal-safe.
        let installed = unsafe {
            let mut handling: libc::sigaction = mem::zeroed();
            handling.sa_sigaction = note_signal as *const () as libc::sighandler_t;
            handling.sa_flags = libc::SA_RESTART | libc::SA_NOCLDSTOP;
            let mut set: libc::sigset_t = mem::zeroed();
            libc::sigaddset(&mut set, signal);
            libc::sigaction(signal, &handling, ptr::null_mut()) == 0
                && libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut()) == 0
        };
        if !installed {
            return Err(io::Error::last_os_error());
        }
    }
    let _open_for_ever = pipe.into_raw_fd();
    crate::spawn_thread("ninf-signals", move || {
        while arrivals.read(&mut [0; 256]).is_ok_and(|count| count > 0) {
            action();
        }
    })?;
    Ok(())
}

/// Some child that has ended, left unreaped.
pub fn any_ended_child() -> Option<Pid> {
    // SAFETY: all zeroes is a valid `siginfo_t`, whose pid stays 0 unless `waitid` finds a child.
    let pid = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(
            libc::P_ALL,
            0,
            &mut info,
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        );
        info.si_pid()
    };
    Pid::from_raw(pid)
}

/// How `child` ended. It is left unreaped, so its number still names its process group only.
pub fn peek_ending(child: Pid, options: WaitIdOptions) -> io::Result<Option<Ending>> {
    let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let status = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(child), options))?;
    let ending = |status: WaitIdStatus| match status.terminating_signal() {
        Some(signal) => Ending::Signalled(signal),
        None => Ending::Exited(status.exit_status().unwrap_or(-1)),
    };
    Ok(status.map(ending))
}

/// Signals an unreaped child and the process group that it was started in.
pub fn signal_group(leader: Pid, signal: Signal) {
    // Errors mean that nobody is left to signal.
    let _ = process::kill_process_group(leader, signal);
    if process::getpgid(Some(leader)).is_ok_and(|group| group != leader) {
        let _ = process::kill_process(leader, signal);
    }
}

/// Asks a process group to end, even if it is stopped.
pub fn terminate_group(leader: Pid) {
    signal_group(leader, Signal::TERM);
    signal_group(leader, Signal::CONT);
}

/// Waits for any of `interests`, and says which are ready: none, once `deadline` has passed.
pub fn wait_ready<const N: usize>(
    interests: [(BorrowedFd<'_>, PollFlags); N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut polled = interests.map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags));
    rustix::io::retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::event::poll(&mut polled, left.as_ref())
    })?;
    Ok(polled.map(|fd| !fd.revents().is_empty()))
}

/// Hands `take` what `pipe` holds now. It never waits for the end of the file, which a
/// grandchild could put off for ever.
pub fn drain(pipe: BorrowedFd<'_>, buffer: &mut [u8], mut take: impl FnMut(&[u8])) {
    let mut left = rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize;
    while left > 0 {
        let size = left.min(buffer.len());
        match rustix::io::retry_on_intr(|| rustix::io::read(pipe, &mut buffer[..size])) {
            Ok(count @ 1..) => {
                take(&buffer[..count]);
                left -= count;
            }
            _ => return,
        }
    }
}

/// A C client blocks the signals that it handles, and its children would inherit that.
pub fn unblock_signals(command: &mut Command) {
    let unblock = || {
        let mut none = std::mem::MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set, and the mask is the child's own.
        unsafe {
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: both calls are safe between `fork` and `exec`.
    unsafe { command.pre_exec(unblock) };
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_reader_in_c_never_misses_a_variable_while_those_before_it_change() {
        let names = Vec::from_iter((0..100).map(|number| format!("NINF_TEST_{number}")));
        names
            .iter()
            .for_each(|name| set_variable(name, "old".as_ref()));
        set_variable("NINF_TEST_LAST", "kept".as_ref());
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    // SAFETY: the name is a C string, and nothing changes a table in place.
                    assert!(!unsafe { libc::getenv(c"NINF_TEST_LAST".as_ptr()) }.is_null());
                }
            });
            names.iter().for_each(|name| clear_variable(name));
            set_variable(&names[1], "new".as_ref());
            is_done.store(true, Ordering::Relaxed);
        });
        let script = "echo $NINF_TEST_0,$NINF_TEST_1,$NINF_TEST_LAST";
        let inherited = Command::new("sh").args(["-c", script]).output().unwrap();
        assert_eq!(inherited.stdout, b",new,kept\n");
    }
}
