//! One worker process, as its owner sees it. The owner is a handle or a pool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connection::{Connection, State};
use super::interrupt::with_interrupts;
use super::launcher::Launcher;
use super::streams::Closing;
use super::{Route, Site};
use crate::{Error, ErrorKind, Machine, Result, Timeouts};

/// Dropping a `Worker` tells its process to end.
pub(crate) struct Worker {
    pub connection: Arc<Connection>,
    /// The cores and the memory that its job asked for.
    pub(super) share: (Option<u32>, Option<u64>),
    /// This keeps the invoke server running.
    pub(super) launcher: Arc<Launcher>,
}

impl Worker {
    /// Returns the worker's site, without the choices that it was started with.
    pub fn site(&self) -> Site {
        Site::new(self.launcher.clone())
    }

    pub fn name(&self) -> String {
        self.connection.lock().status.name().to_owned()
    }

    /// Whether it has connected and can still take calls.
    pub fn is_ready(&self) -> bool {
        self.connection.lock().status.is_serving()
    }

    pub fn set_timeouts(&self, timeouts: Timeouts) {
        self.connection.lock().set_timeouts(timeouts);
    }

    pub fn timeouts(&self) -> Timeouts {
        self.connection.lock().machine.timeouts()
    }

    /// Notes that its handle will go on without it, so that its errors do not say otherwise.
    pub fn mark_replaceable(&self) {
        self.connection.lock().status.is_replaceable = true;
    }

    pub fn route(&self) -> Option<Route> {
        self.connection.lock().status.route.clone()
    }

    pub fn machine(&self) -> Option<Machine> {
        let state = self.connection.lock();
        let (cores, memory) = state.status.route.as_ref()?.hardware;
        Some(Machine {
            cores: self.share.0.unwrap_or(cores),
            memory: self.share.1.unwrap_or(memory),
            load: state.machine.load.unwrap_or_default(),
        })
    }

    /// The scheduler's id of its job.
    pub fn job(&self) -> Option<String> {
        self.connection.lock().status.job().map(str::to_owned)
    }

    pub fn pending_reason(&self) -> Option<String> {
        self.connection.lock().status.pending_reason()
    }

    pub fn time_left(&self) -> Option<Duration> {
        let end = self.connection.lock().status.allocation_end;
        end.map(|end| end.saturating_duration_since(Instant::now()))
    }

    /// How long it took to connect, or zero if it has not.
    pub fn launch_time(&self) -> Duration {
        self.connection
            .lock()
            .status
            .launch_time
            .unwrap_or_default()
    }

    /// Why it can take no more calls.
    pub fn refusal(&self) -> Option<Error> {
        self.connection.lock().status.refusal()
    }

    pub fn wait_ready(&self) -> Result<()> {
        (self.connection.lock()).block_until(|state| match state.status.refusal() {
            Some(error) => Some(Err(error)),
            None => state.status.is_serving().then_some(Ok(())),
        })?
    }

    /// Waits until each call whose reply has arrived has its OUT files, and so its outcome. Returns
    /// whether all that the worker sent has been read.
    pub fn finish_replies(&self) -> bool {
        let mut state = self.connection.lock();
        let is_stored = |state: &mut State| (!state.machine.is_storing()).then_some(());
        with_interrupts(None, || state.block_until(is_stored)).is_ok() && !state.has_unread
    }

    /// Fails its calls and tells it to end.
    pub fn start_closing(&self) {
        self.connection.lock().close();
    }

    /// Closes the worker, and waits until it has gone. An error is that of its finaliser.
    pub fn close(&self) -> Result<()> {
        let _closing = Closing::begin();
        let mut state = self.connection.lock();
        state.close();
        let closed = state.block_until(|state| {
            (state.released).then(|| state.status.close_fault().map_or(Ok(()), Err))
        });
        drop(state);
        super::events::deliver();
        closed?
    }

    /// Ends it at once, and fails all its calls with a timeout.
    pub fn give_up(&self, why: &str) {
        let mut state = self.connection.lock();
        if state.status.refusal().is_none() {
            state.end(Error::new(ErrorKind::Timeout, why));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.start_closing();
    }
}
