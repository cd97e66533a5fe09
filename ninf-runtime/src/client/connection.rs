//! One worker's connection, driven by whoever holds it.
//!
//! All I/O is non-blocking and done under the lock; all sleeping is done outside it. A thread in a
//! blocking call sleeps on the socket itself, so its call passes through no other thread. When no
//! such thread is present the [supervisor](super::supervisor) takes over. Files are read and
//! written on the thread of the connection's [`FileQueue`], which takes the lock only to report.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::Route;
use super::machine::{Policy, StateMachine};
use super::status::{self, Report, WorkerStatus};
use super::supervisor::{self, Post};
use crate::client::interrupt;
use crate::os::files::FileQueue;
use crate::os::{self, Bell};
use crate::transport::{Link, Port, Progress};
use crate::wire::Terms;
use crate::{Error, Result, Timeouts, lock};

pub(crate) struct Connection {
    state: Mutex<State>,
    pub(super) summons: Notify,
    pub(super) files: FileQueue,
    /// The most bytes in one message.
    pub max_size: u64,
}

pub(crate) struct State {
    pub machine: StateMachine,
    pub status: WorkerStatus,
    link: Option<Box<dyn Link>>,
    /// The threads that sleep on the socket.
    waiters: Vec<Arc<Bell>>,
    /// Whether a thread has blocked on the connection since the supervisor last looked.
    pub(super) visited: bool,
    pub(super) post: Post,
    /// The supervisor has finished with the worker.
    pub(super) released: bool,
    /// A link was given up while its input waited for a disk, so replies may have been lost with it.
    pub(super) has_unread: bool,
}

/// The connection's lock. Releasing it wakes the threads that the changes concern.
pub(crate) struct Guard<'a> {
    connection: &'a Connection,
    state: Option<MutexGuard<'a, State>>,
    /// This thread is about to sleep on the socket.
    sleeper: Option<Arc<Bell>>,
}

impl Connection {
    pub(super) fn new(status: WorkerStatus, policy: Policy) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let files = FileQueue::new(move || {
                if let Some(connection) = this.upgrade() {
                    let mut state = connection.lock();
                    state.machine.poll_files();
                    state.send();
                }
            });
            let state = State {
                machine: StateMachine::new(Instant::now, policy, files.clone()),
                status,
                link: None,
                waiters: Vec::new(),
                visited: false,
                post: Post::Summoned,
                released: false,
                has_unread: false,
            };
            Self {
                state: Mutex::new(state),
                summons: Notify::new(),
                files,
                max_size: policy.max_size,
            }
        })
    }

    pub fn lock(&self) -> Guard<'_> {
        Guard {
            connection: self,
            state: Some(lock(&self.state)),
            sleeper: None,
        }
    }
}

impl Guard<'_> {
    /// Drives the connection on this thread until `ready` gives a value.
    pub fn block_until<T>(&mut self, mut ready: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
        loop {
            self.visited = true;
            let value = ready(self);
            self.send();
            if let Some(value) = value.or_else(|| ready(self)) {
                return Ok(value);
            }
            self.sleep(None)?;
            if interrupt::is_due() {
                self.unlock();
                let checked = interrupt::check();
                self.state = Some(lock(&self.connection.state));
                checked?;
            }
        }
    }

    /// Reads the running call's reply on this thread, if it comes within `limit`.
    pub fn await_reply(&mut self, limit: Duration) {
        self.visited = true;
        self.send();
        if self.machine.is_running() {
            let _ = self.sleep(Some(limit));
        }
    }

    /// Waits once for the link or for another thread's news, and takes in what has come.
    #[inline]
    fn sleep(&mut self, most: Option<Duration>) -> Result<()> {
        let bell = Bell::current()?;
        let (port, write, deadline) = (self.port(), self.wants_write(), self.next_deadline());
        self.sleeper = Some(bell.clone());
        self.unlock();
        let limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let limit = interrupt::shorten(limit.into_iter().chain(most).min());
        match port {
            Some(port) => port.wait(write, Some(&bell), limit),
            None => os::sleep(None, Some(&bell), limit),
        };
        self.state = Some(lock(&self.connection.state));
        self.waiters.retain(|waiter| !Arc::ptr_eq(waiter, &bell));
        self.receive();
        if deadline.is_some() {
            self.expire(Instant::now());
        }
        Ok(())
    }

    fn unlock(&mut self) {
        let Some(mut state) = self.state.take() else {
            return;
        };
        if std::mem::take(&mut state.machine.effects.changed) && state.is_attended() {
            state.waiters.iter().for_each(|bell| bell.ring());
            state.link.iter().for_each(|link| link.port().nudge());
        }
        state.waiters.extend(self.sleeper.take());
        if state.needs_supervisor() {
            state.post = Post::Summoned;
            self.connection.summons.notify_one();
        }
        // Standard error may be blocked, and this may be the supervisor's thread.
        let warning = state.machine.effects.warning.take();
        if let Some(line) = warning {
            supervisor::run_callback(move || super::streams::write(true, line.as_bytes()));
        }
        if !state.machine.effects.events.is_empty() {
            let events = std::mem::take(&mut state.machine.effects.events);
            super::events::post(&state.status.label, events);
        }
        if state.machine.effects.wake.is_empty() && state.machine.effects.run.is_empty() {
            return;
        }
        let effects = std::mem::take(&mut state.machine.effects);
        drop(state);
        effects.wake.into_iter().for_each(std::task::Waker::wake);
        effects
            .run
            .into_iter()
            .for_each(|(runner, id, seq)| supervisor::run_callback(move || runner(id, seq)));
    }
}

impl State {
    /// Returns the port to sleep on, or `None` while input has to wait for a file.
    pub(super) fn port(&self) -> Option<Port> {
        self.readable_link().map(|link| link.port())
    }

    fn readable_link(&self) -> Option<&dyn Link> {
        (self.link.as_deref()).filter(|_| !self.machine.waits_for_file())
    }

    /// Whether its driver must wake when the socket has room.
    pub(super) fn wants_write(&self) -> bool {
        self.machine.has_output() || self.link.as_ref().is_some_and(|link| link.wants_turn())
    }

    pub(super) fn is_attended(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether something would be held up until a thread comes to block on the connection.
    pub(super) fn is_urgent(&self) -> bool {
        self.wants_write() || self.machine.has_sleepers()
    }

    /// Whether anything is expected that no blocking call will come to read.
    pub(super) fn needs_listener(&self) -> bool {
        self.is_urgent() || self.machine.has_unattended()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.machine
            .next_deadline()
            .into_iter()
            .chain(self.status.deadline())
            .min()
    }

    /// Returns the next deadline or heartbeat. Only the supervisor sends heartbeats.
    pub(super) fn next_look(&self) -> Option<Instant> {
        self.next_deadline()
            .into_iter()
            .chain(self.machine.next_beat())
            .min()
    }

    fn needs_supervisor(&self) -> bool {
        let sooner = |than: Option<Instant>| {
            self.next_look()
                .is_some_and(|due| than.is_none_or(|than| due < than))
        };
        let alone = !self.is_attended() && self.readable_link().is_some();
        match self.post {
            Post::Summoned => false,
            Post::Burying => !self.status.is_unreported(),
            _ if self.status.is_over() => true,
            Post::Ticking => alone && self.is_urgent(),
            Post::Away { until } => alone || sooner(until),
            Post::Watching {
                write,
                listens,
                until,
            } => {
                let is_deaf = !listens && self.needs_listener();
                self.link.is_none()
                    || sooner(until)
                    || (alone && (is_deaf || !write && self.wants_write()))
            }
        }
    }

    /// Sends what the socket takes at once. Call this after any change to the machine.
    pub fn send(&mut self) {
        let Some(link) = &mut self.link else { return };
        if self.machine.is_quiet() && !link.has_unsent() {
            return;
        }
        if let Err(fault) = link.send(&mut self.machine) {
            // A worker may have replied before it went.
            while link
                .receive(&mut self.machine)
                .is_ok_and(|progress| progress != Progress::Blocked)
            {}
            self.lose(fault);
        }
    }

    /// Takes in what has arrived.
    pub fn receive(&mut self) {
        if let Some(Err(fault)) = self
            .link
            .as_mut()
            .map(|link| link.receive(&mut self.machine))
        {
            self.lose(fault);
        } else if !self.machine.is_running() {
            self.status
                .fell_idle(self.machine.timeouts().stop_limit(), Instant::now);
        }
    }

    pub(super) fn attach(
        &mut self,
        link: Box<dyn Link>,
        index: Option<u32>,
        name: String,
        route: Route,
    ) {
        self.link = Some(link);
        tracing::info!(worker = name, %route, "connected");
        self.status.connected(index, name, route);
        self.machine.connect();
        self.send();
    }

    /// The worker is back, and the old link is of no more use even if it looks alive.
    pub(super) fn reattach(&mut self, link: Box<dyn Link>, route: Route) {
        tracing::info!(worker = self.status.name(), %route, "reconnected");
        self.hang_up();
        self.link = Some(link);
        self.status.resumed(route);
        self.machine.connect();
        // The supervisor may be watching the old socket.
        self.post = Post::Away { until: None };
        self.send();
    }

    /// How the worker is to keep its end of the connection.
    pub(super) fn terms(&self, compress: bool, is_remote: bool) -> Terms {
        let (
            Policy {
                resumable,
                max_size,
                timeouts,
                ..
            },
            interval,
        ) = (self.machine.policy, self.machine.longest_interval());
        // A worker that can reconnect tries to do so long before the client gives up.
        let silence = if resumable {
            3 * interval
        } else {
            timeouts.heartbeat.unwrap_or(self.machine.least_silence())
        };
        let reconnect = resumable.then(|| timeouts.reconnect_limit());
        Terms {
            compress,
            shared: false,
            max_size,
            interval,
            silence: is_remote.then_some(silence),
            reconnect,
            log_level: super::events::wanted_level(),
        }
    }

    pub(super) fn set_timeouts(&mut self, timeouts: Timeouts) {
        self.machine.set_timeouts(timeouts);
        timeouts
            .start
            .into_iter()
            .for_each(|limit| self.status.set_start_limit(limit, Instant::now()));
        self.machine.effects.changed = true;
    }

    /// Notes that the worker's job is waiting in a queue, or has left it.
    pub(super) fn progressed(&mut self, is_active: bool, is_queued: bool, text: &str) {
        self.status
            .progressed(is_active, is_queued, text, Instant::now());
        self.machine.effects.changed = true;
    }

    pub(super) fn reported(&mut self, report: Report) {
        self.status.memory = self.machine.memory;
        let end = self.status.reported(report, Instant::now());
        self.changed(end);
    }

    pub(super) fn close(&mut self) {
        if self.status.refusal().is_none() {
            self.machine.close(&status::closed());
            let (is_running, limits) = (self.machine.is_running(), self.machine.current_limits());
            // A worker that is away has not yet been told.
            let limit = if is_running && self.link.is_some() {
                limits.grace_limit()
            } else {
                limits.stop_limit()
            };
            let end = self.status.close(is_running, limit, Instant::now());
            self.changed(end);
            self.send();
        }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if self.next_look().is_some_and(|deadline| deadline <= now) {
            // A reply that is already here is not late.
            self.receive();
            self.link.iter_mut().for_each(|link| link.rest());
            let overrun = self.machine.expire(now).err().map(|error| {
                let (name, memory) = (
                    self.status.name(),
                    status::describe_memory(self.machine.memory),
                );
                let stderr = super::stderr::describe_stderr(&self.status.stderr.text());
                Error::new(error.kind(), format!("{name}: {error}{memory}{stderr}"))
            });
            self.changed(overrun.or_else(|| self.status.expire(now)));
            self.send();
        }
    }

    /// Fails every call, now and from now on.
    pub(super) fn end(&mut self, error: Error) {
        match self.status.refusal() {
            None => tracing::warn!(%error, "worker lost"),
            Some(_) => tracing::debug!(worker = self.status.name(), "closed"),
        }
        self.hang_up();
        if let Some(routine) = self.machine.running() {
            self.status.last_routine = Some(routine.clone());
        }
        self.machine.fail_all(self.status.end(error));
    }

    fn lose(&mut self, fault: Error) {
        self.hang_up();
        self.machine.disconnect();
        tracing::debug!(worker = self.status.name(), %fault, "connection lost");
        self.status.memory = self.machine.memory;
        let end = self.status.link_lost(fault, Instant::now());
        self.changed(end);
    }

    fn changed(&mut self, end: Option<Error>) {
        self.machine.effects.changed = true;
        end.into_iter().for_each(|error| self.end(error));
    }

    fn hang_up(&mut self) {
        self.has_unread |= self.link.is_some() && self.machine.waits_for_file();
        self.link.take().inspect(|link| link.hang_up());
    }
}

impl Deref for Guard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
            .as_ref()
            .expect("the lock is let go only while sleeping")
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.state
            .as_mut()
            .expect("the lock is let go only while sleeping")
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.unlock();
    }
}
