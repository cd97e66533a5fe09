//! What a pool is doing, and the socket on which the user's other programs ask for that.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::client::worker_call::Outcome;
use crate::marshal::split_raised;
use crate::{Result, os};

/// A status lists this many workers and failures at most, and cuts each text to this many bytes.
pub(crate) const MOST_WORKERS: usize = 64;
const MOST_FAILURES: usize = 10;
const LONGEST: usize = 300;
/// How often a pool looks for a question. One that ends sooner opens no socket.
const EVERY: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(2);

/// How a run or an agent is getting on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// A run's id, an agent's URL, or `pid N` for a program's own pool.
    pub id: String,
    /// Its state.
    pub state: State,
    /// Why it is paused, queued or has failed.
    pub reason: String,
    /// The routine that it runs, or an agent's programs.
    pub work: String,
    /// The sites of its workers.
    pub site: String,
    /// The number of its tasks, if that is known.
    pub tasks: Option<u64>,
    /// The tasks that have ended, with or without an error.
    pub done: u64,
    /// The tasks that have ended with an error.
    pub failed: u64,
    /// The time that the other tasks will take at the rate so far.
    pub seconds_left: Option<u64>,
    /// The size of its folder on the site.
    pub bytes: u64,
    /// The number of its workers that have started.
    pub started: usize,
    /// The first of those workers, each with what it is doing.
    pub workers: Vec<String>,
    /// What the other workers wait for, with the number that wait for each.
    pub waiting: BTreeMap<String, usize>,
    /// The first errors.
    pub failures: Vec<String>,
    /// The last lines that workers have printed.
    pub output: Vec<String>,
    /// The host of the process that drives it.
    pub host: String,
    /// That process's id.
    pub pid: u32,
}

/// The stage of a run or an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// Its agent's own job waits in the queue.
    Queued,
    /// It works, or waits for workers.
    #[default]
    Running,
    /// It waits for a fault to pass, such as a full disk.
    Paused,
    /// All of its tasks have ended.
    Finished,
    /// The user has ended it.
    Cancelled,
    /// Its agent has given up. Waiting for the run tries again.
    Failed,
    /// A named agent has had no client for a while. The next one starts it again.
    Idle,
}

impl State {
    /// Whether it has no agent, and needs none.
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Paused)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Status {
    /// The object that `ninf status --json` prints for it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Counts a task that has ended. `failure` gives its error, if that is still wanted.
    pub(crate) fn count(&mut self, failure: Option<impl FnOnce() -> String>) {
        self.done += 1;
        if let Some(failure) = failure {
            self.failed += 1;
            if self.failures.len() < MOST_FAILURES {
                self.failures.push(cut(&failure()));
            }
        }
    }

    /// Sets the time left, given that `count` tasks have taken `time`.
    pub(crate) fn forecast(&mut self, count: u64, time: Duration) {
        let left = (self.tasks.filter(|_| count > 0)).map(|it| it.saturating_sub(self.done));
        self.seconds_left = left.map(|it| (time.as_secs_f64() * it as f64 / count as f64) as u64);
    }
}

fn cut(text: &str) -> String {
    cut_to(text, LONGEST)
}

/// The start of a text, with no character that would act on a terminal.
pub(crate) fn cut_to(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    start.replace(|it: char| it.is_control() && it != '\n', " ")
}

/// The text of a call's error, if it has one.
pub(crate) fn failure_of(outcome: &Result<Outcome>) -> Option<impl FnOnce() -> String> {
    (!matches!(outcome, Ok(Outcome::Returned(_)))).then_some(move || match outcome {
        Ok(Outcome::Bytes(raised, _)) => split_raised(raised.bytes()).0.into_owned(),
        outcome => outcome
            .as_ref()
            .err()
            .map(ToString::to_string)
            .unwrap_or_default(),
    })
}

impl super::state::State {
    /// What the workers that have not started wait for, with the number that wait for each.
    pub(super) fn waiting(&self) -> BTreeMap<String, usize> {
        let mut all = BTreeMap::<String, usize>::new();
        let mut add = |reason: String, count| {
            if all.len() < MOST_WORKERS || all.contains_key(&reason) {
                *all.entry(reason).or_default() += count;
            }
        };
        for member in self.members.values() {
            match member.agent.as_ref().map(|it| &it.report.waiting) {
                Some(theirs) if !theirs.is_empty() => {
                    theirs
                        .iter()
                        .for_each(|(reason, count)| add(cut(reason), *count));
                }
                _ if member.host.is_some() => {}
                _ => {
                    let reason = member.worker.pending_reason();
                    add(
                        reason.map_or_else(|| "starting".to_owned(), |it| cut(&it)),
                        1,
                    );
                }
            }
        }
        all
    }
}

impl Engine {
    pub fn status(&self) -> Status {
        let state = self.lock();
        let mut status = state.tally.clone();
        (status.host, status.pid) = (os::host_name(), std::process::id());
        status.id = format!("pid {}", status.pid);
        status.site = Vec::from_iter(state.places.iter().map(|it| &*it.spec.name)).join(", ");
        let mut live = (state.tasks.values())
            .filter(|it| it.is_counted())
            .peekable();
        (live.peek()).inspect(|it| status.work = it.marshalled.routine.to_string());
        let untaken = state.sweeps.iter().filter(|it| it.1.has_more);
        let untaken: Option<usize> = untaken.map(|it| it.1.untaken).sum();
        status.tasks = untaken.map(|it| status.done + (it + live.count()) as u64);
        let since = state.first_worker.map_or(0.0, |it| state.now - it);
        status.forecast(status.done, Duration::from_secs_f64(since.max(0.0)));
        status.waiting = state.waiting();
        for member in state.members.values().filter(|it| it.host.is_some()) {
            status.started += member.workers();
            if status.workers.len() < MOST_WORKERS {
                let doing = match member.flight.len() {
                    tasks if member.agent.is_some() => {
                        format!(
                            "an agent with {} workers and {tasks} tasks",
                            member.workers()
                        )
                    }
                    0 => "idle".to_owned(),
                    _ => "busy".to_owned(),
                };
                let left = member.worker.time_left().map(|it| it.as_secs() / 60);
                let left =
                    left.map_or_else(String::new, |it| format!(", {it} min of walltime left"));
                status
                    .workers
                    .push(format!("{}: {doing}{left}", member.worker.name()));
            }
        }
        drop(state);
        status.output = crate::client::recent_output()
            .iter()
            .map(|it| cut(it))
            .collect();
        status
    }
}

/// A pool's thread answers questions here. The socket is abstract, so it leaves no file behind.
pub(super) struct StatusSocket {
    listener: Option<UnixListener>,
    due: Instant,
}

fn prefix() -> String {
    format!("ninf-status-{}-", rustix::process::geteuid().as_raw())
}

impl StatusSocket {
    pub fn new() -> Self {
        let (listener, due) = (None, Instant::now() + EVERY);
        Self { listener, due }
    }

    pub fn answer(&mut self, engine: &Engine, now: Instant) {
        if now < self.due {
            return;
        }
        self.due = now + EVERY;
        let open = || {
            let name = prefix() + &os::random_hex(8)?;
            let listener = UnixListener::bind_addr(&os::local_address(&name)?)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        self.listener = self.listener.take().or_else(|| open().ok());
        let askers = self
            .listener
            .iter()
            .flat_map(|it| it.incoming().map_while(|it| it.ok()));
        for mut asker in askers.take(16).filter(|it| os::is_same_user(it)) {
            // A status fits the socket's buffer, so the pool never waits for its reader.
            let text = engine.status().to_json().into_bytes();
            let _ = asker
                .set_nonblocking(true)
                .and_then(|()| asker.write_all(&text));
        }
    }
}

/// The status of each pool of this user's programs on this machine.
pub(crate) fn of_attached_pools() -> Vec<Status> {
    let sockets = std::fs::read("/proc/net/unix").unwrap_or_default();
    let (sockets, prefix) = (String::from_utf8_lossy(&sockets), prefix());
    let names = sockets
        .lines()
        .filter_map(|it| it.split_once(" @"))
        .map(|it| it.1);
    let names = std::collections::BTreeSet::from_iter(names.filter(|it| it.starts_with(&prefix)));
    // Anyone can take such a name and never accept, so the connection is not waited for.
    let connect = |name: &str| {
        use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
        net::connect(
            &socket,
            &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?,
        )
        .ok()?;
        Some(UnixStream::from(socket)).filter(|it| it.set_nonblocking(false).is_ok())
    };
    // All are asked before any answer is awaited, so that the waits overlap.
    let asked = Vec::from_iter(
        names
            .into_iter()
            .filter_map(connect)
            .filter(|it| os::is_same_user(it)),
    );
    let read = |mut stream: UnixStream| {
        let mut text = Vec::new();
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        stream.read_to_end(&mut text).ok()?;
        serde_json::from_slice(&text).ok()
    };
    asked.into_iter().filter_map(read).collect()
}
