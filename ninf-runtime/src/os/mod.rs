//! The calls that tie Ninf to Linux, and others that need `unsafe`.
#![allow(unsafe_code)]

mod account;
mod alarm;
mod crash;
pub(crate) mod files;
mod hardware;
mod held;
mod mapping;
pub(crate) mod parting;
mod spin;
pub mod streams;
mod task;
mod trap;
mod wait;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use account::account_home;
pub(crate) use alarm::Alarm;
pub(crate) use crash::{Crash, demangle, library_at, on_crash};
pub use hardware::Machine;
pub(crate) use held::set_holding;
pub(crate) use mapping::{Mapping, sleep_on, wake_all};
pub(crate) use ninf_invoke::set_variable;
pub(crate) use spin::spin;
pub(crate) use task::{
    LeftOpen, before_exit, draw_from_generators, exit_as_c_does, flush_all, fork, pause_openmp,
    seed_generators, seed_random_number, set_shell_directory, set_task_number, set_task_seed,
};
pub(crate) use trap::{Trap, Trapped};
pub(crate) use wait::{Bell, QuietSocket, ready, sleep, wait, wait_for_any};

#[cfg(not(all(
    target_os = "linux",
    target_endian = "little",
    target_pointer_width = "64"
)))]
compile_error!("Ninf supports 64-bit little-endian Linux");

/// The most to copy at once. For more, glibc uses `rep movsb`, which on AMD processors has less
/// than half the speed unless both ends are aligned alike, and frame headers see to it that they
/// are not.
pub(crate) const FAST_COPY: usize = 2 << 10;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// Asks for huge pages under a big new buffer, which saves most of its page faults.
pub(crate) fn prefer_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes.len() >= 2 * HUGE_PAGE {
        let skip = bytes.as_ptr().align_offset(HUGE_PAGE);
        let inner = &mut bytes[skip..];
        let len = inner.len() / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range is within `bytes`, and this advice changes no content.
        let _ = unsafe {
            rustix::mm::madvise(
                inner.as_mut_ptr().cast(),
                len,
                rustix::mm::Advice::LinuxHugepage,
            )
        };
    }
}

/// The address of a socket with no file, so that a killed client leaves nothing behind.
/// Anyone on the host can reach it: both ends must check [`is_same_user`].
pub(crate) fn local_address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(name)
}

/// Whether the other end of a Unix socket runs as this user.
pub(crate) fn is_same_user(socket: impl AsFd) -> bool {
    rustix::net::sockopt::socket_peercred(socket)
        .is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// A path to the running program, even if a rebuild has replaced its file.
pub(crate) fn own_executable() -> PathBuf {
    if let Some(launched) = ninf_invoke::Launched::find() {
        return launched.program;
    }
    // The name of a file that has been replaced ends in " (deleted)".
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    path.unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into())
}

pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a function of this library, and takes no arguments.
    unsafe { libc::atexit(hook) };
}

pub(crate) fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// The addresses at which other hosts might reach this one.
pub(crate) fn own_addresses() -> Vec<std::net::IpAddr> {
    /// Hosts with containers can have hundreds.
    const MOST: usize = 16;
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = (interfaces.iter()).filter(|it| !it.is_loopback() && !it.is_link_local());
    let mut addresses: Vec<_> = usable.map(if_addrs::Interface::ip).collect();
    addresses.sort_by_key(std::net::IpAddr::is_ipv6);
    addresses.truncate(MOST);
    addresses
}

/// Fails where writing a file of this size would raise a signal.
pub(crate) fn check_file_size(bytes: u64) -> io::Result<()> {
    match rustix::process::getrlimit(rustix::process::Resource::Fsize).current {
        Some(most) if most < bytes => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(()),
    }
}

/// `bytes` random bytes from the kernel, in hexadecimal.
pub(crate) fn random_hex(bytes: usize) -> io::Result<String> {
    let mut random = vec![0; bytes];
    // Requests of up to 256 bytes are filled whole.
    rustix::rand::getrandom(&mut random[..], rustix::rand::GetRandomFlags::empty())?;
    Ok(hex(&random))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads and clears a variable that was meant for this process and not for its children.
pub(crate) fn take_variable(name: &str) -> Option<OsString> {
    let value = std::env::var_os(name)?;
    ninf_invoke::clear_variable(name);
    Some(value)
}

/// Makes C's `printf` deliver each line at once, though the stream is a pipe.
pub(crate) fn line_buffer_c_output() {
    // SAFETY: `stdout` is the C library's stream, and it supplies the buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// Delivers a line that C code left unfinished.
pub(crate) fn flush_c_output() {
    // SAFETY: `stdout` is the C library's stream. Asking takes no lock, and flushing does.
    unsafe {
        if __fpending(stdout) > 0 {
            libc::fflush(stdout);
        }
    }
}

/// Ends a worker without running exit handlers, which a routine in mid-call could deadlock.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// This process's resident memory.
pub(crate) fn resident_bytes() -> Option<u64> {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm")
        .ok()?
        .split(' ')
        .nth(1)?
        .parse()
        .ok()?;
    // SAFETY: `sysconf` has no preconditions. rustix's way crashes under valgrind.
    Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)
}

/// Blocks all signals here, so that a routine's `alarm` or `sigwait` works as with one thread.
pub(crate) fn leave_signals_to_other_threads() {
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set, and the mask is this thread's own.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);

/// Makes [`is_forked_child`] work, which is cheaper than asking for the process id in each call.
pub(crate) fn watch_for_forks() {
    extern "C" fn in_child() {
        IS_FORKED_CHILD.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is safe between `fork` and `exec`.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub(crate) fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(Ordering::Relaxed)
}

/// The seconds and nanoseconds that a file would get if it were written now.
pub(crate) fn file_clock() -> (i64, i64) {
    // SAFETY: zeros are a valid time, and the call writes only there. rustix's own function for
    // this crashes under Valgrind.
    unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &raw mut now);
        (now.tv_sec, now.tv_nsec)
    }
}
