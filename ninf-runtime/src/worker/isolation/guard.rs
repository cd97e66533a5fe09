//! Sees each use of a path by a routine or its children, and has the directory prepare for it.

use std::ffi::c_long;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

use libc::*;

use super::directory::{Directory, Permission, Use};
use crate::lock;
use crate::os::{self, Trap, Trapped};

/// The directory that a routine is running in.
type Active = Mutex<Option<Arc<Mutex<Directory>>>>;

#[derive(Clone)]
pub(super) struct Guard(Arc<Active>);

/// Where a system call has a path, and what it does with it.
#[derive(Clone, Copy)]
struct Operand {
    /// The position of the descriptor that a relative path starts from.
    from: Option<usize>,
    path: Option<usize>,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Is(Use),
    /// The flags of `open` are at this position.
    Open(usize),
    /// The flags of `open` are the first word that the argument at this position points to.
    OpenAs(usize),
}

const fn plain(path: usize, action: Action) -> Operand {
    Operand {
        from: None,
        path: Some(path),
        action,
    }
}

/// The path follows the descriptor at this position.
const fn at(from: usize, action: Action) -> Operand {
    Operand {
        from: Some(from),
        path: Some(from + 1),
        action,
    }
}

const LOOK: Action = Action::Is(Use::Look);
const NAME: Action = Action::Is(Use::Name);
const CHANGE: Action = Action::Is(Use::Change);
const MOVE: Action = Action::Is(Use::Move);
const LIST: Operand = Operand {
    from: Some(0),
    path: None,
    action: Action::Is(Use::List),
};

const CALLS: &[(c_long, &[Operand])] = &[
    (SYS_openat, &[at(0, Action::Open(2))]),
    (SYS_openat2, &[at(0, Action::OpenAs(2))]),
    (SYS_newfstatat, &[at(0, LOOK)]),
    (SYS_statx, &[at(0, LOOK)]),
    (SYS_faccessat, &[at(0, LOOK)]),
    (SYS_faccessat2, &[at(0, LOOK)]),
    (SYS_readlinkat, &[at(0, LOOK)]),
    (SYS_execve, &[plain(0, LOOK)]),
    (SYS_execveat, &[at(0, LOOK)]),
    (SYS_chdir, &[plain(0, LOOK)]),
    (SYS_statfs, &[plain(0, LOOK)]),
    (SYS_getxattr, &[plain(0, LOOK)]),
    (SYS_lgetxattr, &[plain(0, LOOK)]),
    (SYS_getdents64, &[LIST]),
    (SYS_truncate, &[plain(0, CHANGE)]),
    (SYS_fchmodat, &[at(0, CHANGE)]),
    (SYS_fchownat, &[at(0, CHANGE)]),
    (SYS_utimensat, &[at(0, CHANGE)]),
    (SYS_mkdirat, &[at(0, NAME)]),
    (SYS_mknodat, &[at(0, NAME)]),
    (SYS_symlinkat, &[at(1, NAME)]),
    (SYS_linkat, &[at(0, LOOK), at(2, NAME)]),
    (SYS_unlinkat, &[at(0, MOVE)]),
    (SYS_renameat2, &[at(0, MOVE), at(2, MOVE)]),
    #[cfg(target_arch = "aarch64")]
    (38, &[at(0, MOVE), at(2, MOVE)]), // renameat
];

/// Newer processors have only the calls that take a descriptor.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, &[Operand])] = &[
    (SYS_open, &[plain(0, Action::Open(1))]),
    (SYS_creat, &[plain(0, Action::Is(Use::Overwrite))]),
    (SYS_stat, &[plain(0, LOOK)]),
    (SYS_lstat, &[plain(0, LOOK)]),
    (SYS_access, &[plain(0, LOOK)]),
    (SYS_readlink, &[plain(0, LOOK)]),
    (SYS_getdents, &[LIST]),
    (SYS_chmod, &[plain(0, CHANGE)]),
    (SYS_chown, &[plain(0, CHANGE)]),
    (SYS_utime, &[plain(0, CHANGE)]),
    (SYS_utimes, &[plain(0, CHANGE)]),
    (SYS_mkdir, &[plain(0, NAME)]),
    (SYS_mknod, &[plain(0, NAME)]),
    (SYS_symlink, &[plain(1, NAME)]),
    (SYS_link, &[plain(0, LOOK), plain(1, NAME)]),
    (SYS_unlink, &[plain(0, MOVE)]),
    (SYS_rmdir, &[plain(0, MOVE)]),
    (SYS_rename, &[plain(0, MOVE), plain(1, MOVE)]),
    (SYS_renameat, &[at(0, MOVE), at(2, MOVE)]),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, &[Operand])] = &[];

impl Guard {
    /// Guards this thread and all that it starts. It gives `None` where the system does not allow that.
    pub fn start() -> Option<Self> {
        if !Trap::is_possible() {
            return None;
        }
        let (active, (sender, installed)) = (Arc::<Active>::default(), mpsc::channel::<Trap>());
        let watched = active.clone();
        // This thread starts before the trap is set, so that its own calls are not trapped.
        let watch = move || {
            os::leave_signals_to_other_threads();
            let Ok(trap) = installed.recv() else { return };
            while let Some(call) = trap.next() {
                let directory = lock(&watched);
                let failure = directory.as_ref().and_then(|it| prepare(it, &call).err());
                trap.release(&call, failure);
            }
        };
        let thread = std::thread::Builder::new().name("ninf-files".to_owned());
        thread.spawn(watch).ok()?;
        // The C library's `fstat` is one of these two, with no path.
        let flags = |number| {
            [(SYS_newfstatat, 3), (SYS_statx, 2)]
                .into_iter()
                .find(|it| it.0 == number)
        };
        let calls = CALLS.iter().chain(OLDER_CALLS);
        let calls = Vec::from_iter(calls.map(|it| (it.0, flags(it.0).map(|it| it.1))));
        sender.send(Trap::install(&calls).ok()?).ok()?;
        Some(Self(active))
    }

    /// The worker must lock no directory while one is watched, since its own calls are trapped too.
    pub fn watch(&self, directory: Option<&Arc<Mutex<Directory>>>) {
        *lock(&self.0) = directory.cloned();
    }
}

fn prepare(directory: &Mutex<Directory>, call: &Trapped) -> Permission {
    let mut calls = CALLS.iter().chain(OLDER_CALLS);
    let operands = calls
        .find(|it| it.0 == call.number)
        .map_or(&[][..], |it| it.1);
    for operand in operands {
        let how = match operand.action {
            Action::Is(how) => how,
            Action::Open(at) => opening(call.args[at] as i32),
            Action::OpenAs(at) => opening(call.word(at).unwrap_or(0) as i32),
        };
        if let Some(path) = absolute(call, operand) {
            lock(directory).prepare(&path, how)?;
        }
    }
    Ok(())
}

fn opening(flags: i32) -> Use {
    match flags & O_ACCMODE {
        _ if flags & O_TRUNC != 0 => Use::Overwrite,
        O_RDONLY if flags & O_CREAT == 0 => Use::Read,
        _ if flags & O_APPEND != 0 => Use::Append,
        _ => Use::Change,
    }
}

/// `None` if the call is about to fail anyway, or names no path.
fn absolute(call: &Trapped, operand: &Operand) -> Option<PathBuf> {
    let path = match operand.path {
        Some(at) => call.path(at).filter(|it| it != Path::new(""))?,
        None => PathBuf::new(),
    };
    if path.is_absolute() {
        return Some(path);
    }
    let from = operand.from.map_or(AT_FDCWD, |at| call.args[at] as i32);
    let start = match from {
        AT_FDCWD => format!("/proc/{}/cwd", call.thread),
        _ => format!("/proc/{}/fd/{from}", call.thread),
    };
    Some(std::fs::read_link(start).ok()?.join(path))
}
