//! Has chosen system calls wait until another thread has looked at them, through seccomp.
//!
//! This is no barrier against hostile code: it only lets a worker prepare the files that a routine,
//! or a program that the routine starts, is about to use.

use std::ffi::{OsString, c_long};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// No call matches this, but [`Trap::is_possible`] is false there anyway.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const ARCHITECTURE: u32 = 0;

// The requests of `linux/seccomp.h`.
const RECEIVE: u32 = 0xc050_2100;
const SEND: u32 = 0xc018_2101;
const SET_FLAGS: u32 = 0x4008_2104;
/// The kernel hands the processor straight to the thread that answers, and back.
const SYNCHRONOUS: u64 = 1;
const PAGE: u64 = 4096;

/// Where the trapped calls arrive.
pub(crate) struct Trap(OwnedFd);

/// A system call that waits for [`Trap::release`].
pub(crate) struct Trapped {
    id: u64,
    pub thread: u32,
    pub number: c_long,
    pub args: [u64; 6],
}

impl Trap {
    /// Whether a trapped call can be read and then let go, which takes Linux 5.5.
    pub fn is_possible() -> bool {
        let name = rustix::system::uname();
        let release = name.release().to_string_lossy();
        let mut version = release.split(['.', '-']).map(|it| it.parse().unwrap_or(0));
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        let probe = c"probe";
        ARCHITECTURE != 0
            && (version.next(), version.next()) >= (Some(5u32), Some(5))
            && !scope.is_ok_and(|it| it.trim() >= "2")
            && read(std::process::id(), probe.as_ptr() as u64, &mut [0; 5]) == 5
    }

    /// Traps these calls for good, in this thread and in all that it starts. A call with a position
    /// beside it is left alone if the argument there has `AT_EMPTY_PATH`.
    pub fn install(calls: &[(c_long, Option<u32>)]) -> io::Result<Self> {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};
        let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter {
            code: code as u16,
            jt,
            jf,
            k,
        };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let unless = |value, skip| step(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip);
        let allow = step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
        let trap = step(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
        let is_ours = step(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
        let mut steps = vec![load(4), is_ours, allow, load(0)];
        for &(number, flags) in calls {
            let is_empty = step(BPF_JMP | BPF_JSET | BPF_K, libc::AT_EMPTY_PATH as u32, 0, 1);
            match flags.map(|at| load(16 + 8 * at)) {
                Some(flags) => {
                    steps.extend([unless(number as u32, 4), flags, is_empty, allow, trap])
                }
                None => steps.extend([unless(number as u32, 1), trap]),
            }
        }
        steps.push(allow);
        let program = libc::sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        rustix::thread::set_no_new_privs(true)?;
        // Older kernels would otherwise slow the routine down, against speculation.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let install = |flags: libc::c_ulong| {
            // SAFETY: the kernel copies the program, which `steps` holds meanwhile.
            let done = unsafe {
                let mode = libc::SECCOMP_SET_MODE_FILTER;
                libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program)
            };
            (done >= 0).then_some(done as i32)
        };
        // Since Linux 5.19, a signal need not interrupt a call that is being looked at.
        let descriptor = install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            .or_else(|| install(flags))
            .ok_or_else(io::Error::last_os_error)?;
        // SAFETY: the descriptor is new, and the request takes its argument by value.
        unsafe {
            libc::ioctl(descriptor, SET_FLAGS as _, SYNCHRONOUS);
            Ok(Self(OwnedFd::from_raw_fd(descriptor)))
        }
    }

    /// Waits for a call. It gives `None` once the trap is of no more use.
    pub fn next(&self) -> Option<Trapped> {
        loop {
            // SAFETY: all zeroes is a valid notice, and the kernel writes no more than one.
            let (done, notice) = unsafe {
                let mut notice: libc::seccomp_notif = std::mem::zeroed();
                let done = libc::ioctl(self.0.as_raw_fd(), RECEIVE as _, &raw mut notice);
                (done, notice)
            };
            if done == 0 {
                return Some(Trapped {
                    id: notice.id,
                    thread: notice.pid,
                    number: notice.data.nr.into(),
                    args: notice.data.args,
                });
            }
            // ENOENT means that the caller was killed or interrupted meanwhile.
            let error = io::Error::last_os_error().raw_os_error();
            if !matches!(error, Some(libc::EINTR | libc::ENOENT)) {
                return None;
            }
        }
    }

    /// Lets the call go on, or has it fail with this error number.
    pub fn release(&self, call: &Trapped, failure: Option<i32>) {
        let answer = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: -failure.unwrap_or(0),
            flags: match failure {
                Some(_) => 0,
                None => libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            },
        };
        // SAFETY: the kernel only reads the answer. It fails only if the caller has gone.
        unsafe { libc::ioctl(self.0.as_raw_fd(), SEND as _, &raw const answer) };
    }
}

impl Trapped {
    /// The path that the argument at this position points to.
    pub fn path(&self, position: usize) -> Option<PathBuf> {
        let (mut address, mut path) = (self.args[position], Vec::new());
        while path.len() < libc::PATH_MAX as usize {
            // The page after the text may not be there.
            let mut piece = [0; 256];
            let piece = &mut piece[..(PAGE - address % PAGE).min(256) as usize];
            if read(self.thread, address, piece) < piece.len() {
                return None;
            }
            if let Some(end) = piece.iter().position(|&byte| byte == 0) {
                path.extend(&piece[..end]);
                return Some(OsString::from_vec(path).into());
            }
            path.extend(&*piece);
            address += piece.len() as u64;
        }
        None
    }

    /// The word that the argument at this position points to.
    pub fn word(&self, position: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (read(self.thread, self.args[position], &mut bytes) == 8).then(|| u64::from_le_bytes(bytes))
    }
}

/// Copies from a process's memory, and gives the count of bytes.
fn read(thread: u32, address: u64, out: &mut [u8]) -> usize {
    let [local, remote] =
        [out.as_mut_ptr().cast(), address as *mut _].map(|iov_base| libc::iovec {
            iov_base,
            iov_len: out.len(),
        });
    // SAFETY: the kernel writes to `out` alone, and checks the other address.
    let count = unsafe { libc::process_vm_readv(thread as i32, &local, 1, &remote, 1, 0) };
    count.max(0) as usize
}
