//! The guard of a pool's lock, through which a caller does the pool's work or sleeps.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::MutexGuard;
use std::thread;
use std::time::{Duration, Instant};

use super::Engine;
use crate::lock;
use crate::pool::pacing::Pace;
use crate::pool::state::State;

/// With more calls than this in flight, a member's calls are so short that a `map` polls for them.
const BRISK: usize = 32;

pub(in crate::pool) struct Guard<'a>(
    pub(super) &'a Engine,
    pub(super) Option<MutexGuard<'a, State>>,
);

impl Guard<'_> {
    /// Does the pool's work on this thread, and leaves what comes later to the pool's own.
    pub fn drive(&mut self) {
        self.drive_as(usize::MAX);
    }

    /// Drives the pool for a `map`. If the map stalls, the pool's thread takes over at a tick.
    pub fn drive_briskly(&mut self) {
        self.drive_as(BRISK);
    }

    /// Drives the pool for a caller that will poll it, so that no other thread reads the replies.
    pub fn drive_unwatched(&mut self) {
        self.drive_as(0);
    }

    /// Drives the pool after a deferred call, or only once a round if calls come quickly.
    pub fn drive_in_rounds(&mut self) {
        match self.pacing.note_call(Instant::now()) {
            Pace::Alone => {
                self.drive();
                self.pacing.resume();
            }
            Pace::RoundIsFull if !self.is_closed => {
                self.step(0);
                self.pacing.resume();
            }
            Pace::RoundIsFull | Pace::Gathering => {}
        }
        self.pacing
            .end()
            .into_iter()
            .for_each(|end| self.look_by(end));
    }

    fn drive_as(&mut self, brisk: usize) {
        if !self.is_closed {
            let due = self.step(brisk);
            self.look_by(due);
        }
    }

    fn look_by(&mut self, due: Instant) {
        if due < self.manager_due {
            self.manager_due = due;
            self.signal.manager.get().inspect(|it| it.unpark());
        }
    }

    /// Sleeps until a member or a sweep has news. Call [`drive`](Self::drive) afterwards.
    pub fn sleep(&mut self, limit: Duration) {
        let (engine, this) = (self.0, thread::current());
        *lock(&engine.signal.driver) = Some(this.clone());
        self.wake_sleepers();
        self.sleepers.push(this.clone());
        let has_news =
            self.watch(usize::MAX) || self.signal.has_news() || self.graph.inbox.has_notes();
        self.unlock();
        if !has_news {
            thread::park_timeout(limit);
        }
        lock(&engine.signal.driver).take_if(|it| it.id() == this.id());
        self.1 = Some(lock(&engine.state));
        self.sleepers.retain(|it| it.id() != this.id());
    }

    fn unlock(&mut self) {
        let Some(mut state) = self.1.take() else {
            return;
        };
        if state.waiting_for_room > 0 && !state.is_full() {
            self.0.room.notify_all();
        }
        state.wake_sleepers();
        let (wakers, dead) = (
            std::mem::take(&mut state.wakers),
            std::mem::take(&mut state.to_drop),
        );
        drop(state);
        // Wakers and drops run the user's code, whose panic must not end the pool's thread.
        for waker in wakers {
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
        let _ = catch_unwind(AssertUnwindSafe(|| drop(dead)));
    }
}

impl Deref for Guard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.1
            .as_ref()
            .expect("the lock is let go only while sleeping")
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.1
            .as_mut()
            .expect("the lock is let go only while sleeping")
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.unlock();
    }
}
