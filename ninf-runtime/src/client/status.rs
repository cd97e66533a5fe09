//! A worker's life as its handle sees it, and the words for how it ended. No I/O.
//!
//! The end comes in two parts, in either order: the connection closes, and the invoke server
//! reports. After the first, the other gets a short time to arrive.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Route;
use super::stderr::{Tail, describe_stderr};
use crate::error::{Cause, Origin};
use crate::trace::Track;
use crate::{Error, ErrorKind, Routine, advice};

/// How long one part of the end waits for the other.
const OTHER_PART: Duration = Duration::from_secs(2);
/// How long a closed connection waits for the report.
pub(super) const REPORT: Duration = OTHER_PART;
/// The wait is longer where the report needs a batch scheduler's verdict.
pub(super) const BATCH_REPORT: Duration = Duration::from_secs(10);

/// How the invoke server says that a worker ended.
#[derive(Clone)]
pub(crate) struct Report {
    pub program: PathBuf,
    /// Follows the worker's name in a sentence.
    pub how: String,
    pub started: bool,
    pub clean: bool,
    pub stderr: String,
}

/// How long a worker may take to appear, and to be accounted for.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The limit on the time that the worker's job is pending.
    pub queue: Duration,
    /// The limit from when the job runs until the worker has connected.
    pub start: Duration,
    /// Whether `start` runs from the handle's making instead, through logins and queues.
    pub starts_at_once: bool,
    /// The limit from when the connection closes until the invoke server says why.
    pub report: Duration,
    /// The limit from when the connection closes until the worker is back, if it may reconnect.
    pub reconnect: Option<Duration>,
}

pub(crate) struct WorkerStatus {
    name: String,
    pub origin: Arc<Origin>,
    /// The site and the worker's number, such as `local:3`, once it has connected.
    pub label: Arc<str>,
    /// The worker's object has a checkpoint, so its handle outlives a loss.
    pub is_replaceable: bool,
    connected: bool,
    born: Instant,
    /// How long it took to connect.
    pub launch_time: Option<Duration>,
    pub route: Option<Route>,
    /// The worker's number in its job.
    pub index: Option<u32>,
    /// The scheduler's id of its job.
    job: Option<String>,
    /// When the scheduler will end it.
    pub allocation_end: Option<Instant>,
    limits: Limits,
    /// What its job is waiting for, while it is.
    waiting_for: Option<String>,
    is_queued: bool,
    expects_report: bool,
    deadline: Option<Instant>,
    /// A close sets this, to whether a call is still running.
    closed: Option<bool>,
    link_fault: Option<Error>,
    report: Option<Report>,
    /// Its resident bytes, as last heard.
    pub memory: Option<u64>,
    pub stderr: Tail,
    /// What it was running when it ended.
    pub last_routine: Option<Routine>,
    /// What every call now fails with.
    end: Option<Error>,
    pub trace: Option<Track>,
}

impl WorkerStatus {
    pub fn new(site: &str, limits: Limits, expects_report: bool) -> Self {
        Self {
            name: format!("a worker on site {site}"),
            origin: Arc::default(),
            label: Arc::default(),
            is_replaceable: false,
            connected: false,
            born: Instant::now(),
            launch_time: None,
            index: None,
            route: None,
            job: None,
            allocation_end: None,
            limits,
            waiting_for: None,
            is_queued: false,
            expects_report,
            deadline: Instant::now().checked_add(limits.start),
            closed: None,
            link_fault: None,
            report: None,
            memory: None,
            stderr: Tail::default(),
            last_routine: None,
            end: None,
            trace: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// This may be heard before or after the worker connects.
    pub fn in_job(&mut self, id: &str) {
        if self.job.is_none() {
            self.name += &format!(" in job {id}");
            self.job = Some(id.to_owned());
        }
    }

    pub fn job(&self) -> Option<&str> {
        self.job.as_deref()
    }

    pub fn pending_reason(&self) -> Option<String> {
        let reason = self.waiting_for.clone();
        reason.filter(|reason| self.is_starting() && !reason.is_empty())
    }

    pub fn is_starting(&self) -> bool {
        !self.connected && self.end.is_none()
    }

    pub fn is_serving(&self) -> bool {
        self.connected && self.refusal().is_none() && self.link_fault.is_none()
    }

    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    /// Whether its process may still exist.
    pub fn is_unreported(&self) -> bool {
        self.report.is_none()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Why no call can be started.
    pub fn refusal(&self) -> Option<Error> {
        let earlier = |end: Error| {
            let place = self
                .last_routine
                .as_ref()
                .map(|routine| format!(", in {routine}"))
                .unwrap_or_default();
            match self.connected {
                true if self.is_replaceable => end.with_kind(ErrorKind::WorkerLost),
                true => end.with_kind(ErrorKind::WorkerLost).within(format_args!(
                    "the worker was lost earlier{place}, so further calls need a new handle"
                )),
                false => end,
            }
        };
        self.closed
            .map(|_| closed())
            .or_else(|| self.end.clone().map(earlier))
    }

    /// Logging in and copying come before the queue, and their driver bounds them itself.
    pub fn progressed(&mut self, is_active: bool, is_queued: bool, text: &str, now: Instant) {
        if self.is_starting() {
            let is_new = is_active == self.waiting_for.is_some() || is_queued != self.is_queued;
            if is_new && !self.limits.starts_at_once {
                let limit = if is_active {
                    Some(self.limits.start)
                } else {
                    is_queued.then_some(self.limits.queue)
                };
                self.deadline = limit.and_then(|limit| now.checked_add(limit));
            }
            self.is_queued = is_queued;
            self.trace.iter().for_each(|track| track.queued(is_queued));
            self.waiting_for = (!is_active).then(|| text.to_owned());
        }
    }

    pub fn connected(&mut self, index: Option<u32>, name: String, route: Route) {
        self.trace.iter().for_each(|track| track.connected(&name));
        let (site, host) = (self.origin.site.clone(), Some(route.host().to_owned()));
        self.origin = Arc::new(Origin { site, host });
        (self.route, self.launch_time) = (Some(route), Some(self.born.elapsed()));
        (self.connected, self.index, self.name, self.deadline) = (true, index, name, None);
        if let Some(id) = self.job.take() {
            self.in_job(&id);
        }
    }

    /// This and the following methods return an error when the worker's life is over.
    pub fn link_lost(&mut self, fault: Error, now: Instant) -> Option<Error> {
        if matches!(
            fault.kind(),
            ErrorKind::Protocol | ErrorKind::TransferTimeout
        ) {
            return Some(fault.within(&self.name));
        }
        self.link_fault = Some(fault);
        // It may only have lost its connection, and its finaliser keeps the time that it had.
        if self.closed.is_some() && self.may_resume() && self.expects_report {
            return None;
        }
        let is_direct = self.route.as_ref().is_some_and(|route| !route.is_relayed());
        let wait = match self.limits.reconnect.filter(|_| self.closed.is_none()) {
            _ if self.report.is_some() => None,
            // Nobody will say whether it has died. A worker that saw the same break dials at once.
            Some(grace) if !self.expects_report && is_direct => Some(grace.min(self.limits.report)),
            Some(grace) => Some(grace),
            None => self.expects_report.then_some(self.limits.report),
        };
        self.deadline = wait.and_then(|wait| now.checked_add(wait));
        wait.is_none().then(|| self.verdict())
    }

    /// Whether its worker may be given a new connection.
    pub fn may_resume(&self) -> bool {
        self.limits.reconnect.is_some()
            && self.connected
            && self.report.is_none()
            && self.end.is_none()
    }

    pub fn resumed(&mut self, route: Route) {
        if let Some(track) = &self.trace {
            track.reconnected(self.link_fault.as_ref());
        }
        (self.route, self.link_fault) = (Some(route), None);
        self.deadline = self.deadline.filter(|_| self.closed.is_some());
    }

    /// Sets the start timeout. For a worker that is starting, it counts from `now`.
    pub fn set_start_limit(&mut self, limit: Duration, now: Instant) {
        self.limits.start = limit;
        if self.is_starting() && self.waiting_for.is_none() {
            self.deadline = now.checked_add(limit);
        }
    }

    pub fn reported(&mut self, report: Report, now: Instant) -> Option<Error> {
        if self.report.is_some() {
            return None;
        }
        self.report = Some(report);
        self.deadline = self.end.is_none().then(|| now + OTHER_PART);
        (!self.connected || self.link_fault.is_some()).then(|| self.verdict())
    }

    /// `limit` is the grace if a call is running, and else the time to stop.
    pub fn close(&mut self, is_running: bool, limit: Duration, now: Instant) -> Option<Error> {
        self.closed = Some(is_running);
        self.deadline = self
            .deadline
            .into_iter()
            .chain(now.checked_add(limit))
            .min();
        (!self.connected).then(closed)
    }

    /// No routine is running any more, so a finaliser gets its full time.
    pub fn fell_idle(&mut self, limit: Duration, now: impl FnOnce() -> Instant) {
        if self.closed == Some(true)
            && self.link_fault.is_none()
            && self.report.is_none()
            && self.end.is_none()
        {
            (self.closed, self.deadline) = (Some(false), now().checked_add(limit));
        }
    }

    pub fn expire(&self, now: Instant) -> Option<Error> {
        self.deadline
            .is_some_and(|deadline| deadline <= now)
            .then(|| self.verdict())
    }

    pub fn end(&mut self, error: Error) -> &Error {
        self.deadline = None;
        let error = error.at(Some(self.origin.clone()));
        if let Some(track) = self.trace.take() {
            self.end.get_or_insert_with(|| error.clone());
            let fault = match self.closed {
                Some(_) => self.close_fault(),
                None => self.end.clone(),
            };
            track.ended(fault.as_ref());
        }
        self.end.get_or_insert(error)
    }

    /// What went wrong between a close and the worker's exit, such as a finaliser's crash.
    pub fn close_fault(&self) -> Option<Error> {
        let clean = self
            .report
            .as_ref()
            .map_or(self.link_fault.is_some(), |report| report.clean);
        self.end
            .clone()
            .filter(|_| self.closed == Some(false) && self.connected && !clean)
    }

    /// Returns the worker's name, without its job if `words` name that anyway.
    fn name_beside(&self, words: &str) -> &str {
        let job = self.job.as_ref().map(|id| format!("job {id}"));
        let said = job.filter(|job| words.contains(job));
        said.and_then(|job| self.name.strip_suffix(&format!(" in {job}")))
            .unwrap_or(&self.name)
    }

    fn verdict(&self) -> Error {
        let name = self.name_beside(match &self.report {
            Some(report) => &report.how,
            None => self
                .waiting_for
                .as_ref()
                .filter(|_| !self.connected)
                .map_or("", String::as_str),
        });
        let memory = describe_memory(self.memory);
        let (kind, message) = match (&self.report, &self.link_fault) {
            (Some(report), _) => {
                let Report {
                    program,
                    how,
                    stderr,
                    ..
                } = report;
                let (kind, mut message) = match (self.connected, report.started) {
                    (true, _) => (ErrorKind::WorkerLost, format!("{name} {how}{memory}")),
                    (false, false) => (ErrorKind::Launch, format!("{name} {how}")),
                    (false, true) => {
                        // A scheduler's report goes on with a cause, and where its logs are.
                        let clauses = [": ", "; "].iter().filter_map(|mark| how.find(mark));
                        let end = clauses.min().filter(|_| self.job.is_some());
                        let (how, more) = how.split_at(end.unwrap_or(how.len()));
                        let advice = start_advice(program, how, stderr);
                        (
                            ErrorKind::Launch,
                            format!("{name} {how} before it connected{advice}{more}"),
                        )
                    }
                };
                message += &describe_stderr(stderr);
                if stderr.contains(crate::worker::RANK_STOPPED) {
                    return Error::new(kind, message).caused_by(Cause::RankStopped);
                }
                (kind, message)
            }
            (None, Some(fault)) => {
                let advice = self.limits.reconnect.map_or(
                    "",
                    |_| ", and it did not come back in time (see `reconnect_timeout`)",
                );
                (
                    ErrorKind::WorkerLost,
                    format!("{name} was lost: {fault}{advice}{memory}"),
                )
            }
            (None, None) if self.connected => (
                ErrorKind::Timeout,
                format!("{name} did not stop in time, and was ended; see `stop_timeout`"),
            ),
            (None, None) if self.waiting_for.is_some() => {
                let (limit, reason) = (
                    self.limits.queue,
                    self.waiting_for.as_deref().unwrap_or_default(),
                );
                (
                    ErrorKind::StartTimeout,
                    format!(
                        "{name} was still pending after {limit:?} ({reason}); raise `queue_timeout`"
                    ),
                )
            }
            (None, None) => (
                ErrorKind::StartTimeout,
                format!(
                    "{name} did not connect within {:?}; raise `start_timeout` if it is only slow; {}",
                    self.limits.start,
                    advice::not_a_server()
                ),
            ),
        };
        Error::new(kind, message)
    }
}

pub(super) fn describe_memory(bytes: Option<u64>) -> String {
    bytes
        .map(|bytes| format!("; it was last using {} MiB of memory", bytes >> 20))
        .unwrap_or_default()
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the handle has been closed")
}

/// What to try when a worker ends before it connects, going by what it printed.
fn start_advice(program: &Path, how: &str, stderr: &str) -> String {
    let advice = match stderr {
        _ if stderr.contains(crate::worker::UNREACHABLE) => return String::new(),
        _ if stderr.contains(advice::SETUP_FAILED) => return String::new(),
        // A Python worker gives its own advice.
        _ if stderr.contains("ninf: the site's Python") => return String::new(),
        _ if stderr.contains("GLIBC_") => {
            "the C library there is too old for it; build on an older system"
        }
        _ if stderr.contains("error while loading shared libraries") => {
            "a shared library is missing there; provide it with `setup`, `environment` or `stage`"
        }
        _ if how.contains("SIGSEGV") || stderr.contains("memory allocation") => {
            "a limit on memory may be too low for it even to start; see `memory` and `ulimit -v`"
        }
        // MPI's own message gives the cause.
        _ if stderr.contains("MPI") || stderr.contains("mpirun") => return String::new(),
        _ => &advice::not_a_server(),
    };
    format!(" ({}: {advice})", program.display())
}
