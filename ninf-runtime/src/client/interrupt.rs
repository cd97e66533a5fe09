//! Lets an interpreter that hosts the client break off a wait, as on Ctrl-C.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// The hook runs at most this often.
const PERIOD: Duration = Duration::from_millis(50);

type Hook = fn() -> bool;

thread_local! {
    static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
    static LAST: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// While `body` waits on this thread, `hook` is asked every 50 ms whether the wait must end, as after
/// Ctrl-C. The call is then cancelled by force. The hook runs with none of the library's locks held.
pub fn with_interrupts<T>(hook: Option<fn() -> bool>, body: impl FnOnce() -> T) -> T {
    struct Restore(Option<Hook>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOOK.set(self.0);
        }
    }

    let _restore = Restore(HOOK.replace(hook));
    body()
}

/// `limit`, or less if the hook must be asked sooner, or a callback must look for a
/// [cycle](crate::client::cycle).
#[inline]
pub(crate) fn shorten(limit: Option<Duration>) -> Option<Duration> {
    match HOOK.get().is_some() || crate::client::callback::is_in_callback() {
        true => Some(limit.map_or(PERIOD, |limit| limit.min(PERIOD))),
        false => limit,
    }
}

#[inline]
pub(crate) fn is_due() -> bool {
    HOOK.get().is_some() && LAST.get().is_none_or(|last| last.elapsed() >= PERIOD)
}

/// Asks the hook, if that is due. No lock may be held.
pub(crate) fn check() -> Result<()> {
    let Some(hook) = HOOK.get().filter(|_| is_due()) else {
        return Ok(());
    };
    LAST.set(Some(Instant::now()));
    match with_interrupts(None, hook) {
        true => Err(Error::new(ErrorKind::Cancelled, "the wait was interrupted")),
        false => Ok(()),
    }
}

/// As `std::thread::park`, and then [`check`].
pub(crate) fn park() -> Result<()> {
    shorten(None).map_or_else(std::thread::park, std::thread::park_timeout);
    check()
}

/// Returns a number that identifies this thread, and a waker that unparks it.
pub(crate) fn thread_waker() -> (u64, Waker) {
    thread_local!(static WAITER: (u64, Waker) = waiter());
    WAITER.try_with(Clone::clone).unwrap_or_else(|_| waiter())
}

fn waiter() -> (u64, Waker) {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    static NEXT: AtomicU64 = AtomicU64::new(1);
    let waker = Arc::new(Unpark(std::thread::current())).into();
    (NEXT.fetch_add(1, Ordering::Relaxed), waker)
}
