//! Notices two tasks on one host that write to the same file by its absolute path.
//!
//! The first to open it binds a socket that is named after it, and the others connect to that. So
//! each learns of the other, and a task that is killed leaves nothing behind.

use std::collections::HashMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::directory::Stamp;
use crate::{Error, Result, os};

/// Each claim holds a descriptor. A task with more files is assumed to name them uniquely.
const MOST: usize = 64;

#[derive(Default)]
pub(super) struct Claims(HashMap<PathBuf, Claim>);

struct Claim {
    /// The socket is `None` if another task claimed the file first.
    socket: Option<UnixListener>,
    before: Option<Stamp>,
}

impl Claims {
    /// The routine is about to open this file in a way that lets it write.
    pub fn take(&mut self, path: &Path) {
        let folder = path.parent().and_then(|it| fs::canonicalize(it).ok());
        let Some(path) = folder.zip(path.file_name()).map(|(it, name)| it.join(name)) else {
            return;
        };
        let before = fs::metadata(&path).ok();
        let is_file = before.as_ref().is_none_or(|it| it.is_file());
        let is_device = ["/dev", "/proc", "/sys"]
            .iter()
            .any(|it| path.starts_with(it));
        if !is_file || is_device || self.0.len() >= MOST || self.0.contains_key(&path) {
            return;
        }
        let mut hasher = DefaultHasher::new();
        (rustix::process::getuid().as_raw(), &path).hash(&mut hasher);
        let name = format!("ninf-file-{:x}", hasher.finish());
        let socket = match os::local_address(&name).and_then(|it| UnixListener::bind_addr(&it)) {
            Ok(socket) => Some(socket),
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                let _ = tell(&name);
                None
            }
            Err(_) => return,
        };
        let before = before.as_ref().map(Stamp::of);
        self.0.insert(path, Claim { socket, before });
    }

    /// Ends a call's claims. It fails if a file has changed that another task had open too.
    pub fn release(&mut self) -> Result<()> {
        let is_spoilt = |(path, claim): &(PathBuf, Claim)| {
            let is_shared = claim.socket.as_ref().is_none_or(|socket| {
                socket.set_nonblocking(true).is_ok() && socket.accept().is_ok()
            });
            let now = || fs::metadata(path).ok().as_ref().map(Stamp::of);
            // One that was not there before, and has gone again, was a scratch file.
            is_shared && (claim.before.is_none() || claim.before != now())
        };
        let Some((path, _)) = self.0.drain().find(is_spoilt) else {
            return Ok(());
        };
        let why = format!(
            "this task and another wrote to {} at the same time, so the result cannot be trusted; \
             use a relative name, which is private to each task",
            path.display()
        );
        Err(Error::new(crate::ErrorKind::File, why))
    }
}

/// Connects without waiting, since the other end looks only when its task has ended.
fn tell(name: &str) -> rustix::io::Result<()> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}
