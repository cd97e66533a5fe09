//! The client's end: starts an invoke server and drives it.
//!
//! A request is written, and its reply read, by the calling thread. Three threads serve all jobs:
//! one waits for the process, the *watcher* reads notifications into a bounded queue, and the
//! *dispatcher* runs event handlers, which may therefore make requests themselves.

mod dispatcher;
mod launch;
mod requests;
mod shared;
mod watcher;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use launch::Launch;

use self::dispatcher::Listener;
use self::requests::{Failure, Requests};
use self::shared::Shared;
use crate::error::explain;
use crate::protocol::job_create::{self, Extensions};
use crate::protocol::line::join;
use crate::protocol::reply::Reply;
use crate::protocol::request::KILL_WORKER;
use crate::{
    Error, Event, FEATURE_ESCAPING, FEATURE_KILL_WORKER, FEATURE_LIVE_OUTPUT, FEATURE_SECRET,
    FEATURE_WORKER_EXIT, JobId, JobRequest, lock, spawn_thread,
};

/// The longest wait for a server to end after `EXIT`.
const EXIT_LIMIT: Duration = Duration::from_secs(10);
/// A year is as good as for ever, and is safe to add to an `Instant`.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// A running invoke server.
///
/// Dropping it ends the server and its jobs, and returns once all events have been delivered.
/// When one of its own event handlers drops it, the remaining events follow that handler's return.
pub struct InvokeServer {
    shared: Arc<Shared>,
    requests: Mutex<Requests>,
    reply_timeout: Duration,
    features: Vec<String>,
    next_request: AtomicU64,
    threads: Vec<JoinHandle<()>>,
}

impl InvokeServer {
    /// Starts a server and asks for its features. If it ever takes longer than `reply_timeout` to
    /// reply, or to confirm a job, it counts as lost and is ended.
    pub fn start(launch: Launch, reply_timeout: Duration) -> Result<Self, Error> {
        let (name, hint) = (launch.name(), launch.hint());
        let cannot =
            |error| Error::new(&name, format!("could not be started: {}", explain(&error)));
        let shared = Arc::new(Shared::new(&name).map_err(cannot)?);
        let (process, requests) = launch.spawn().map_err(cannot)?;
        let mut server = Self {
            shared: shared.clone(),
            requests: Mutex::new(requests),
            reply_timeout: reply_timeout.min(LONGEST_TIMEOUT),
            features: Vec::new(),
            next_request: AtomicU64::new(1),
            threads: vec![watcher::start(process, shared.clone()).map_err(cannot)?],
        };
        let dispatcher = spawn_thread("ninf-events", move || dispatcher::run(&shared));
        server.threads.push(dispatcher.map_err(cannot)?);
        server.features = server
            .query_features()
            .map_err(|error| error.with_hint(hint))?;
        Ok(server)
    }

    /// Creates a job, and returns without waiting for its workers to start.
    ///
    /// `events` is called in order, on a thread shared by all of this server's jobs, possibly before
    /// this returns. While it blocks, so do workers that print a lot. It is dropped after the job's
    /// last event.
    pub fn create_job(
        &self,
        request: &JobRequest,
        events: Box<dyn Fn(Event) + Send + Sync>,
    ) -> Result<JobId, Error> {
        let executable = request.executable.display();
        let refused = |why| self.shared.error(format!("cannot run {executable}: {why}"));
        let live = self.has_feature(FEATURE_LIVE_OUTPUT);
        let (listener, output) = Listener::new(events, request.workers(), live).map_err(refused)?;
        let extensions = Extensions {
            escaping: self.has_feature(FEATURE_ESCAPING),
            worker_exit: self.has_feature(FEATURE_WORKER_EXIT),
            secret: self.has_feature(FEATURE_SECRET),
        };
        let id = self.next_request.fetch_add(1, Ordering::Relaxed);
        let lines = job_create::encode(id, request, &output, extensions).map_err(refused)?;

        // The listener is registered first, because the notification may overtake the reply.
        let creation = self.shared.expect_creation(id, listener);
        if let Reply::Failure(why) = self.ask("JOB_CREATE", &lines)? {
            return Err(refused(why));
        }
        match creation.wait(self.reply_timeout) {
            Some(result) => result.map_err(refused),
            None => Err(self.timed_out("sent no CREATE_NOTIFY")),
        }
    }

    /// Ends a job if it still runs, and lets the server forget it. Call it once for each job.
    /// Events go on until the job's final status.
    pub fn destroy_job(&self, job: &JobId) -> Result<(), Error> {
        match self.ask("JOB_DESTROY", &join(&[b"JOB_DESTROY", &job.0]))? {
            Reply::Failure(why) => Err(self
                .shared
                .error(format!("cannot destroy job {job}: {why}"))),
            _ => Ok(()),
        }
    }

    /// Kills one worker at once, if it has not ended. Needs [`FEATURE_KILL_WORKER`].
    pub fn kill_worker(&self, job: &JobId, index: u32) -> Result<(), Error> {
        let refused = |why| {
            self.shared
                .error(format!("cannot kill worker {index} of job {job}: {why}"))
        };
        if !self.has_feature(FEATURE_KILL_WORKER) {
            let why = format!(
                "it lacks the feature {FEATURE_KILL_WORKER}; destroy the whole job instead"
            );
            return Err(refused(why));
        }
        let line = join(&[KILL_WORKER.as_bytes(), &job.0, index.to_string().as_bytes()]);
        match self.ask(KILL_WORKER, &line)? {
            Reply::Failure(why) => Err(refused(why)),
            _ => Ok(()),
        }
    }

    /// Whether the server still takes requests. A lost one never recovers: start another.
    pub fn is_alive(&self) -> bool {
        !self.shared.lock().is_over()
    }

    /// Whether the server announced `feature`, such as [`FEATURE_WORKER_EXIT`].
    pub fn has_feature(&self, feature: &str) -> bool {
        self.features.iter().any(|announced| announced == feature)
    }

    fn query_features(&self) -> Result<Vec<String>, Error> {
        match self.ask("QUERY_FEATURES", &join(&[b"QUERY_FEATURES"]))? {
            // Ninf-G 4 has no such request.
            Reply::Failure(_) => Ok(Vec::new()),
            Reply::Block(block) if block.iter().any(|(name, _)| name == "protocol_version") => {
                let features = block.into_iter().filter(|(name, _)| name == "feature");
                Ok(features.map(|(_, feature)| feature).collect())
            }
            _ => Err(self
                .shared
                .lose("answered QUERY_FEATURES without a protocol_version")),
        }
    }

    fn ask(&self, name: &str, lines: &[u8]) -> Result<Reply, Error> {
        // The lock is held until a failure is recorded, so that the next caller cannot read a late
        // reply.
        let mut requests = lock(&self.requests);
        if !self.is_alive() {
            return Err(self.shared.verdict());
        }
        let deadline = Instant::now() + self.reply_timeout;
        requests
            .exchange(lines, self.shared.alarm(), deadline)
            .map_err(|failure| match failure {
                Failure::Gone => self.shared.verdict(),
                Failure::TimedOut => self.timed_out(&format!("did not answer {name}")),
                Failure::Broken(why) => self.shared.lose(&why),
            })
    }

    fn timed_out(&self, what: &str) -> Error {
        let limit = self.reply_timeout;
        self.shared.lose(&format!(
            "{what} within {limit:?}; if it is only slow, allow it more time"
        ))
    }
}

impl Drop for InvokeServer {
    fn drop(&mut self) {
        let deadline = Instant::now() + self.reply_timeout.min(EXIT_LIMIT);
        self.shared.update(|state| state.closing = true);
        if self.is_alive() {
            lock(&self.requests).send_last(&join(&[b"EXIT"]), self.shared.alarm(), deadline);
            let left = deadline.saturating_duration_since(Instant::now());
            if !self
                .shared
                .wait_until(left, |state| state.is_over())
                .is_over()
            {
                self.shared.lose("did not end after EXIT");
            }
        }
        for handle in self.threads.drain(..) {
            if handle.thread().id() != thread::current().id() {
                let _ = handle.join();
            }
        }
    }
}

impl fmt::Debug for InvokeServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InvokeServer")
            .field("name", &self.shared.name)
            .field("features", &self.features)
            .finish_non_exhaustive()
    }
}
