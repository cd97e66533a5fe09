//! The notification stream: a bounded buffer, and the thread that writes it out.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::protocol::notification::Notification;
use crate::{lock, spawn_thread};

/// Output has to wait while this many bytes are unsent.
pub const OUTPUT_LIMIT: usize = 128 << 10;
/// New jobs wait at this many unsent bytes. It is more, so that output cannot starve them.
pub const CREATE_LIMIT: usize = 16 << 20;

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    /// The bytes that have not been written, including those that the thread is writing now.
    unsent: usize,
}

impl Outbox {
    /// Once the client has closed the stream, `on_broken` is called and everything is discarded.
    pub fn start(mut stream: File, on_broken: impl Fn() + Send + 'static) -> io::Result<Arc<Self>> {
        let outbox = Arc::new(Self::default());
        let this = outbox.clone();
        spawn_thread("ninf-notify", move || {
            loop {
                let mut state = this.wait_until(Duration::MAX, |state| !state.waiting.is_empty());
                let bytes = std::mem::take(&mut state.waiting);
                drop(state);
                if stream.write_all(&bytes).is_err() {
                    on_broken();
                }
                lock(&this.state).unsent -= bytes.len();
                this.changed.notify_all();
            }
        })?;
        Ok(outbox)
    }

    /// Queues a notification, and never blocks. A source of endless lines calls `wait_for_room`
    /// first.
    pub fn send(&self, notification: &Notification) {
        let line = notification.encode();
        let mut state = lock(&self.state);
        state.unsent += line.len();
        state.waiting.extend(line);
        self.changed.notify_all();
    }

    pub fn wait_for_room(&self, limit: usize) {
        drop(self.wait_until(Duration::MAX, |state| state.unsent < limit));
    }

    pub fn flush(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(self.wait_until(left, |state| state.unsent == 0));
    }

    fn wait_until(&self, limit: Duration, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self
            .changed
            .wait_timeout_while(lock(&self.state), limit, |state| !done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
