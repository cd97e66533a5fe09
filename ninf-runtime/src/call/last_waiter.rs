//! Lets `wait_any` skip, without a lock, the calls that will wake it already.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::lock;

const NOBODY: u64 = 0;

#[derive(Default)]
pub(crate) struct LastWaiter {
    /// The number of the waiter who will be woken when the call moves on.
    waiter: AtomicU64,
    waker: Mutex<Option<Waker>>,
}

impl LastWaiter {
    /// Whether the call has ended. If not, `waker` is woken when it may have. `waiter` is a number
    /// above 0 that stands for the waker, and `probe` asks the call itself.
    #[inline]
    pub fn has_ended(
        self: &Arc<Self>,
        waiter: u64,
        waker: &Waker,
        probe: impl FnOnce(&Waker) -> bool,
    ) -> bool {
        if self.waiter.load(Ordering::Acquire) == waiter {
            return false;
        }
        *lock(&self.waker) = Some(waker.clone());
        self.waiter.store(waiter, Ordering::Release);
        let has_ended = probe(&self.clone().into());
        if has_ended {
            self.waiter.store(NOBODY, Ordering::Release);
        }
        has_ended
    }

    /// Whether the call may have moved on since it was last asked.
    pub fn is_woken(&self) -> bool {
        self.waiter.load(Ordering::Acquire) == NOBODY
    }
}

impl Wake for LastWaiter {
    fn wake(self: Arc<Self>) {
        self.waiter.store(NOBODY, Ordering::Release);
        let waker = lock(&self.waker).clone();
        waker.into_iter().for_each(Waker::wake);
    }
}
