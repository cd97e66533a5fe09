//! Putting a thread to sleep on a socket, so that it does its own I/O when it wakes.

use std::cell::OnceCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::{Error, Result};

/// Lets other threads interrupt one thread's [`wait`].
pub(crate) struct Bell {
    event: OwnedFd,
    /// A wait that makes no system call looks at this.
    is_rung: AtomicBool,
}

impl Bell {
    pub fn new() -> Result<Self> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self {
            event: fd.map_err(|error| Error::system("prepare to wait", error))?,
            is_rung: AtomicBool::new(false),
        })
    }

    /// This thread's bell.
    pub fn current() -> Result<Arc<Self>> {
        thread_local!(static BELL: OnceCell<Arc<Bell>> = const { OnceCell::new() });
        // A handle can be closed while the thread's own variables are being destroyed.
        if let Ok(Some(bell)) = BELL.try_with(|cell| cell.get().cloned()) {
            return Ok(bell);
        }
        let bell = Arc::new(Self::new()?);
        let _ = BELL.try_with(|cell| cell.set(bell.clone()));
        Ok(bell)
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.event, &1u64.to_ne_bytes());
        self.is_rung.store(true, Ordering::SeqCst);
    }

    #[inline]
    pub fn is_rung(&self) -> bool {
        self.is_rung.load(Ordering::Relaxed)
    }

    /// Clears the bell. Its thread must then look again at what it waits for.
    #[inline]
    pub fn silence(&self) {
        if self.is_rung() {
            self.drain();
        }
    }

    fn drain(&self) {
        self.is_rung.store(false, Ordering::SeqCst);
        let _ = rustix::io::read(&self.event, &mut [0; 8]);
    }
}

/// Sleeps until the socket has input (or room, if its flag is set), the bell rings, or the time
/// is up. It may return early, and returns `false` only when the time is up.
pub(crate) fn wait(
    socket: Option<(BorrowedFd<'_>, bool)>,
    bell: Option<&Bell>,
    limit: Option<Duration>,
) -> bool {
    let now = Timespec::default();
    let mut only = socket.map(interest);
    let is_ready =
        || bell.is_some_and(Bell::is_rung) || poll(only.as_mut_slice(), Some(&now)) != Ok(0);
    let woken = super::spin(1, is_ready) || sleep(socket, bell, limit);
    bell.inspect(|bell| bell.silence());
    woken
}

/// As [`wait`], with no spin first.
pub(crate) fn sleep(
    socket: Option<(BorrowedFd<'_>, bool)>,
    bell: Option<&Bell>,
    limit: Option<Duration>,
) -> bool {
    let limit = limit.and_then(|limit| limit.try_into().ok());
    let socket = socket.map(interest);
    let ring = bell.map(|bell| PollFd::from_borrowed_fd(bell.event.as_fd(), PollFlags::IN));
    let fds: &mut [PollFd<'_>] = match (ring, socket) {
        (Some(ring), Some(socket)) => &mut [ring, socket],
        (Some(one), None) | (None, Some(one)) => &mut [one],
        (None, None) => &mut [],
    };
    let is_ready = poll(fds, limit.as_ref()) != Ok(0);
    if let Some(bell) = bell.filter(|_| !fds[0].revents().is_empty()) {
        bell.drain();
    }
    is_ready
}

/// As [`wait`], for several sockets.
pub(crate) fn wait_for_any(sockets: &[(BorrowedFd<'_>, bool)], limit: Duration) {
    let mut fds: Vec<_> = sockets.iter().copied().map(interest).collect();
    let _ = poll(&mut fds, limit.try_into().ok().as_ref());
}

fn interest((socket, write): (BorrowedFd<'_>, bool)) -> PollFd<'_> {
    PollFd::from_borrowed_fd(
        socket,
        if write {
            PollFlags::IN | PollFlags::OUT
        } else {
            PollFlags::IN
        },
    )
}

/// A socket with little traffic, which stays registered with the runtime between a task's waits.
pub(crate) struct QuietSocket {
    pub socket: Arc<OwnedFd>,
    registered: std::sync::OnceLock<Option<AsyncFd<Arc<OwnedFd>>>>,
}

impl QuietSocket {
    pub fn new(socket: Arc<OwnedFd>) -> Self {
        let registered = Default::default();
        Self { socket, registered }
    }

    /// Waits until something has arrived since the last such wait, or the socket has ended.
    pub async fn arrival(&self) {
        match (self.registered).get_or_init(|| register(self.socket.clone(), Interest::READABLE)) {
            Some(socket) => _ = socket.readable().await.map(|mut it| it.clear_ready()),
            None => tokio::time::sleep(POLL).await,
        }
    }
}

/// A socket that the kernel has no room to watch is polled at this interval.
const POLL: Duration = Duration::from_millis(5);

fn register(socket: Arc<OwnedFd>, interest: Interest) -> Option<AsyncFd<Arc<OwnedFd>>> {
    // SAFETY: the `Arc` keeps the descriptor open and unchanged for as long as it is registered.
    unsafe { AsyncFd::register_with_interest(socket, interest) }.ok()
}

/// As [`wait`], for a task. The socket is registered only meanwhile, so that at other times its
/// traffic does not wake the runtime's thread.
pub(crate) async fn ready(socket: Arc<OwnedFd>, write: bool) {
    let interest = if write {
        Interest::READABLE | Interest::WRITABLE
    } else {
        Interest::READABLE
    };
    match register(socket, interest) {
        Some(socket) => drop(socket.ready(interest).await),
        None => tokio::time::sleep(POLL).await,
    }
}
