//! A thread that does one connection's file I/O in order, so that a slow disk holds up no lock.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{lock, os};

/// The bytes that may wait to be written before their sender is held back.
const MOST_WAITING: usize = 4 << 20;
/// How long the thread waits for another job before it ends.
const LINGER: Duration = Duration::from_secs(1);
/// How long [`FileQueue::close`] waits for a disk that may have stalled.
const CLOSING: Duration = Duration::from_secs(2);

/// Runs jobs in the order in which they are pushed. Its thread exists only while it has work.
///
/// The default queue has no thread, and runs each job as it is pushed.
#[derive(Clone, Default)]
pub(crate) struct FileQueue(Option<Arc<Shared>>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// The sum of the weights of the jobs that have not ended.
    waiting: AtomicUsize,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    /// Each job has a weight, which is one more than the bytes that it holds.
    jobs: VecDeque<(usize, Box<dyn FnOnce() + Send>)>,
    thread: Option<JoinHandle<()>>,
    is_running: bool,
    is_closing: bool,
}

/// The result of a job. If this is dropped before the job starts, the job does not run.
pub(crate) struct Promise<T>(Arc<Mutex<Option<T>>>);

/// A value that is dropped on a queue's thread, because that closes or deletes a file.
pub(crate) struct DropOnQueue<T: Send + 'static> {
    value: Option<T>,
    pub(super) queue: FileQueue,
}

impl FileQueue {
    /// The queue's thread calls `wake` after each job.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Shared {
            state: Mutex::default(),
            changed: Condvar::new(),
            waiting: AtomicUsize::new(0),
            wake: Box::new(wake),
        })))
    }

    pub fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Promise<T> {
        let promise = Promise(Arc::new(Mutex::new(None)));
        let slot = Arc::downgrade(&promise.0);
        self.push(0, move || {
            if let Some(slot) = slot.upgrade() {
                let result = job();
                *lock(&slot) = Some(result);
            }
        });
        promise
    }

    /// Queues a job that holds so many `bytes`.
    pub(super) fn push(&self, bytes: usize, job: impl FnOnce() + Send + 'static) {
        let Some(shared) = &self.0 else { return job() };
        let mut state = lock(&shared.state);
        if !state.is_running {
            let (theirs, builder) = (shared.clone(), thread::Builder::new());
            let Ok(thread) = (builder.name("ninf-files".to_owned())).spawn(move || theirs.serve())
            else {
                // A process that may start no more threads can still pass files.
                drop(state);
                return job();
            };
            (state.thread, state.is_running) = (Some(thread), true);
        }
        shared.waiting.fetch_add(bytes + 1, Relaxed);
        state.jobs.push_back((bytes + 1, Box::new(job)));
        shared.changed.notify_all();
    }

    pub(super) fn is_inline(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting() > MOST_WAITING
    }

    #[inline]
    fn waiting(&self) -> usize {
        self.0.as_ref().map_or(0, |it| it.waiting.load(Acquire))
    }

    /// Blocks until the jobs that are queued now have ended. No lock may be held.
    #[inline]
    pub fn flush(&self) {
        if self.waiting() > 0 {
            let (sender, receiver) = mpsc::channel::<()>();
            self.push(0, move || drop(sender));
            let _ = receiver.recv();
        }
    }

    pub fn has_thread(&self) -> bool {
        (self.0.as_ref()).is_some_and(|it| lock(&it.state).thread.is_some())
    }

    /// Gives the queued jobs a moment to end, and ends the thread if they do.
    pub fn close(&self) {
        let Some(shared) = &self.0 else { return };
        let mut state = lock(&shared.state);
        state.is_closing = true;
        shared.changed.notify_all();
        let waited = (shared.changed).wait_timeout_while(state, CLOSING, |it| it.is_running);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        let thread = state.thread.take_if(|_| !wait.timed_out());
        drop(state);
        let _ = thread.map(JoinHandle::join);
    }
}

impl Shared {
    fn serve(&self) {
        os::leave_signals_to_other_threads();
        loop {
            let is_idle = |state: &mut State| state.jobs.is_empty() && !state.is_closing;
            let waited = (self.changed).wait_timeout_while(lock(&self.state), LINGER, is_idle);
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            let Some((weight, job)) = state.jobs.pop_front() else {
                state.is_running = false;
                return self.changed.notify_all();
            };
            drop(state);
            job();
            self.waiting.fetch_sub(weight, Release);
            // Waking a future runs its executor's code, whose panic must not end this thread.
            let _ = catch_unwind(AssertUnwindSafe(&self.wake));
        }
    }
}

impl<T> Promise<T> {
    pub fn is_ready(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// The result, once, after the job has ended.
    pub fn take(&self) -> Option<T> {
        lock(&self.0).take()
    }
}

impl<T: Send + 'static> DropOnQueue<T> {
    pub fn new(value: T, queue: &FileQueue) -> Self {
        let (value, queue) = (Some(value), queue.clone());
        Self { value, queue }
    }

    pub(super) fn get(&self) -> &T {
        self.value.as_ref().expect("only the end takes the value")
    }

    pub(super) fn into_inner(mut self) -> T {
        self.value.take().expect("only the end takes the value")
    }
}

impl<T: Send + 'static> Drop for DropOnQueue<T> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            self.queue.push(0, move || drop(value));
        }
    }
}
