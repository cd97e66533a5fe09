//! The state that callers, the watcher and the dispatcher share.
//!
//! A [`Listener`] is never dropped under the lock: its handler may own the server.

use std::collections::{HashMap, VecDeque};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::dispatcher::Listener;
use crate::protocol::{MAX_TEXT, printable};
use crate::{Error, Event, JobId, lock};

/// Reading stops at this many bytes of undelivered events, so that workers wait for the handlers.
const QUEUE_LIMIT: usize = 1 << 20;
/// The limit while somebody, perhaps a handler, waits for what lies further on in the stream.
const URGENT_QUEUE_LIMIT: usize = 64 << 20;
/// How long a caller that finds the server gone waits to hear how it ended.
const VERDICT_LIMIT: Duration = Duration::from_secs(1);

pub struct Shared {
    pub name: String,
    state: Mutex<State>,
    changed: Condvar,
    /// This pipe is readable from the moment that the server has ended or been given up.
    alarm: (PipeReader, PipeWriter),
}

#[derive(Default)]
pub struct State {
    /// The client has asked the server to end.
    pub closing: bool,
    /// How the process ended.
    pub ending: Option<String>,
    /// Why the server takes no more requests.
    pub lost: Option<Error>,
    /// The end of whatever the server printed that is not protocol.
    last_words: Vec<u8>,
    awaited: HashMap<u64, Listener>,
    created: HashMap<u64, Result<JobId, String>>,
    queue: VecDeque<(Item, usize)>,
    queued_bytes: usize,
}

/// Work for the dispatcher.
pub enum Item {
    Created(JobId, Listener),
    Event(JobId, Event),
    /// The server is lost, and no item follows.
    Lost(Error),
}

impl State {
    pub fn is_over(&self) -> bool {
        self.ending.is_some() || self.lost.is_some()
    }

    fn has_room(&self) -> bool {
        let urgent = self.closing || !self.awaited.is_empty();
        self.is_over()
            || self.queued_bytes
                < if urgent {
                    URGENT_QUEUE_LIMIT
                } else {
                    QUEUE_LIMIT
                }
    }
}

impl Shared {
    pub fn new(name: &str) -> io::Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            state: Mutex::default(),
            changed: Condvar::new(),
            alarm: io::pipe()?,
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let was_over = state.is_over();
        let result = change(&mut state);
        if state.is_over() && !was_over {
            let _ = (&self.alarm.1).write(b"!");
        }
        self.changed.notify_all();
        result
    }

    pub fn wait_until(
        &self,
        limit: Duration,
        done: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self
            .changed
            .wait_timeout_while(self.lock(), limit, |state| !done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn alarm(&self) -> BorrowedFd<'_> {
        self.alarm.0.as_fd()
    }

    pub fn error(&self, why: String) -> Error {
        Error::new(&self.name, why)
    }

    /// Gives the server up, which makes the watcher end it. The first reason given stands.
    pub fn lose(&self, why: &str) -> Error {
        self.update(|state| {
            let mut why = why.to_owned();
            let words = state.last_words.trim_ascii();
            if !words.is_empty() {
                why.push_str("\nits last output:");
                for line in words.split(|byte| *byte == b'\n') {
                    why.push_str("\n  ");
                    why.push_str(&printable(line));
                }
            }
            state.lost.get_or_insert(self.error(why)).clone()
        })
    }

    /// Why a server that no longer replies is gone.
    pub fn verdict(&self) -> Error {
        drop(self.wait_until(VERDICT_LIMIT, |state| state.lost.is_some()));
        self.lose("closed its reply stream")
    }

    pub fn keep_words(&self, words: &[u8]) {
        let kept = &mut self.lock().last_words;
        kept.extend_from_slice(words);
        kept.drain(..kept.len().saturating_sub(MAX_TEXT));
    }

    pub fn expect_creation(&self, request: u64, listener: Listener) -> Creation<'_> {
        self.update(|state| state.awaited.insert(request, listener));
        Creation {
            shared: self,
            request,
        }
    }

    /// Takes in a `CREATE_NOTIFY`, and says whether anybody waited for it.
    pub fn confirm_creation(&self, request: u64, result: Result<JobId, String>) -> bool {
        self.update(|state| {
            if !state.awaited.contains_key(&request) {
                return false;
            }
            if let Ok(job) = &result
                && let Some(listener) = state.awaited.remove(&request)
            {
                state
                    .queue
                    .push_back((Item::Created(job.clone(), listener), 0));
            }
            state.created.insert(request, result);
            true
        })
    }

    /// Queues an item that came as `size` bytes, once there is room.
    pub fn push(&self, item: Item, size: usize) {
        let size = size + size_of::<Item>();
        let mut state = self.wait_until(Duration::MAX, State::has_room);
        state.queued_bytes += size;
        state.queue.push_back((item, size));
        self.changed.notify_all();
    }

    pub fn pop(&self) -> Option<Item> {
        let mut state = self.wait_until(Duration::MAX, |state| !state.queue.is_empty());
        let (item, size) = state.queue.pop_front()?;
        state.queued_bytes -= size;
        self.changed.notify_all();
        Some(item)
    }
}

/// A wait for one `CREATE_NOTIFY`.
pub struct Creation<'a> {
    shared: &'a Shared,
    request: u64,
}

impl Creation<'_> {
    /// Waits for the answer. It is `None` if the time is up or the server is lost.
    pub fn wait(self, limit: Duration) -> Option<Result<JobId, String>> {
        let settled =
            |state: &State| state.created.contains_key(&self.request) || state.lost.is_some();
        self.shared
            .wait_until(limit, settled)
            .created
            .remove(&self.request)
    }
}

impl Drop for Creation<'_> {
    fn drop(&mut self) {
        let _unclaimed_listener = self.shared.update(|state| {
            state.created.remove(&self.request);
            state.awaited.remove(&self.request)
        });
    }
}
