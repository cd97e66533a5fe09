//! One request for workers: matching them to handles, and passing on what the invoke server says.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use ninf_invoke::{
    Ending, Event, FEATURE_KILL_WORKER, InvokeServer, JobId, JobRequest, JobState, Stream,
};

use super::connection::{Connection, State};
use super::output::Relay;
use super::status::Report;
use super::stderr::Tail;
use super::{Route, supervisor};
use crate::transport::{Compressed, Link, Memory};
use crate::wire::{Hello, Kind, Terms, Welcome};
use crate::{Error, lock};

pub(super) struct Job {
    server: Weak<InvokeServer>,
    id: OnceLock<JobId>,
    program: PathBuf,
    launch_options: LaunchOptions,
    count: usize,
    relay: Relay,
    members: Mutex<Workers>,
}

/// The options that the job's handles were made with.
pub(super) struct LaunchOptions {
    pub entry: Option<String>,
    pub encrypt: bool,
    /// The user has named the addresses, which may be those of a router or a tunnel.
    pub may_be_forwarded: bool,
    pub compress: bool,
    pub shared_memory: bool,
    pub is_remote: bool,
    pub is_batch: bool,
    pub is_mpi: bool,
    /// Its invoke server is not ours, so any wait may be in a queue.
    pub is_foreign: bool,
    pub status: Option<StatusHook>,
}

pub(super) type StatusHook = Arc<dyn Fn(&str) + Send + Sync>;

struct Workers {
    /// Handles with no worker yet. They get one in the order of connection.
    waiting: VecDeque<Arc<Connection>>,
    /// Workers that have neither connected nor ended.
    expected: usize,
    /// No worker from this number on is expected.
    expected_below: u32,
    /// Handles that are not finished.
    live: usize,
    /// The handles that have a worker, by the worker's identity.
    seated: HashMap<u64, Arc<Connection>>,
    /// The workers by number. `None` stands for all that the invoke server does not number.
    workers: HashMap<Option<u32>, Worker>,
}

#[derive(Default)]
struct Worker {
    connection: Option<Arc<Connection>>,
    /// It has connected or ended.
    accounted: bool,
    stderr: Tail,
    /// It is kept only for MPI, whose launcher may report there.
    stdout: Tail,
}

impl Job {
    pub fn new(
        server: &Arc<InvokeServer>,
        request: &JobRequest,
        launch_options: LaunchOptions,
        connections: &[Arc<Connection>],
        relay: Relay,
    ) -> Self {
        let count = connections.len();
        let waiting = connections.iter().cloned().collect();
        let members = Workers {
            waiting,
            expected: count,
            expected_below: count as u32,
            live: count,
            seated: HashMap::new(),
            workers: HashMap::new(),
        };
        let (server, program) = (Arc::downgrade(server), request.executable.clone());
        Self {
            server,
            id: OnceLock::new(),
            program,
            launch_options,
            count,
            relay,
            members: Mutex::new(members),
        }
    }

    pub fn created(&self, id: JobId) {
        let _ = self.id.set(id);
    }

    /// Whether a worker that dialled one address may come in clear to another. If it could, a
    /// stranger at the first could pass the proofs along and own the connection.
    pub fn admits_in_clear(&self, dialled: Option<SocketAddr>, reached: SocketAddr) -> bool {
        let is_same = dialled.is_some_and(|dialled| {
            (dialled.ip(), dialled.port()) == (reached.ip().to_canonical(), reached.port())
        });
        !self.launch_options.encrypt && (is_same || self.launch_options.may_be_forwarded)
    }

    /// Gives a worker to the first handle that waits.
    pub fn seat(
        &self,
        hello: &Hello,
        route: Route,
        mut link: Box<dyn Link>,
        memory: Option<Memory>,
    ) {
        let mut members = lock(&self.members);
        if let Some(worker) = hello.resumes {
            return match members
                .seated
                .get(&worker)
                .map(|connection| connection.lock())
            {
                Some(mut state) if state.status.may_resume() => {
                    let link = self.welcome(link, None, worker, &state);
                    state.reattach(link, route);
                }
                _ => link.say(Kind::Welcome, &Welcome::NotNeeded),
            };
        }
        let mut link = Some(link);
        let index = hello.index.filter(|&index| (index as usize) < self.count);
        let is_new = index.is_none()
            || !std::mem::replace(
                &mut members.workers.entry(index).or_default().accounted,
                true,
            );
        members.expected = members.expected.saturating_sub(is_new.into());
        while let Some(connection) = members.waiting.pop_front_if(|_| is_new) {
            let mut state = connection.lock();
            let Some(link) = link.take_if(|_| state.status.is_starting()) else {
                continue;
            };
            let worker = self
                .relay
                .number(index.unwrap_or(members.seated.len() as u32));
            let memory = memory.filter(|_| self.launch_options.shared_memory);
            let route = route.through_memory(memory.is_some());
            let link = self.welcome(link, memory, worker, &state);
            let end = |left| Instant::now().checked_add(Duration::from_secs(left));
            state.status.allocation_end = hello.time_left.and_then(end);
            state.status.label = self.relay.label(worker).into();
            state.status.stderr = members.workers.entry(index).or_default().stderr.clone();
            state.attach(
                link,
                index,
                format!(
                    "worker {} (process {} on {})",
                    self.relay.label(worker),
                    hello.pid,
                    hello.host
                ),
                route,
            );
            drop(state);
            members.workers.entry(index).or_default().connection = Some(connection.clone());
            members.seated.insert(worker, connection);
            return;
        }
        link.iter_mut()
            .for_each(|link| link.say(Kind::Welcome, &Welcome::NotNeeded));
    }

    fn welcome(
        &self,
        mut link: Box<dyn Link>,
        memory: Option<Memory>,
        worker: u64,
        state: &State,
    ) -> Box<dyn Link> {
        let LaunchOptions {
            entry,
            compress,
            is_remote,
            ..
        } = &self.launch_options;
        let terms = Terms {
            shared: memory.is_some(),
            ..state.terms(*compress, *is_remote)
        };
        link.say(
            Kind::Welcome,
            &Welcome::Accepted {
                worker,
                entry: entry.clone(),
                terms,
            },
        );
        match memory {
            Some(memory) => Box::new(memory.for_client(link.socket().clone())),
            None if *compress => Box::new(Compressed::new(link)),
            None => link,
        }
    }

    /// Fails the handles that have no worker yet.
    pub fn fail_waiting(&self, error: &Error) {
        lock(&self.members)
            .waiting
            .drain(..)
            .for_each(|connection| connection.lock().end(error.clone()));
    }

    pub fn hear(&self, event: Event) {
        supervisor::mark_library_thread();
        match event {
            Event::Output {
                index,
                stream,
                bytes,
            } => {
                let index = index.filter(|&index| (index as usize) < self.count);
                if stream == Stream::Stderr || self.launch_options.is_mpi {
                    let mut members = lock(&self.members);
                    let worker = members.workers.entry(index).or_default();
                    match stream {
                        Stream::Stderr => worker.stderr.push(&bytes),
                        _ => worker.stdout.push(&bytes),
                    }
                }
                self.relay.pass(index, stream, &bytes);
            }
            Event::WorkerExit { index, ending } if (index as usize) < self.count => {
                self.worker_ended(index, &ending)
            }
            Event::Status {
                state: JobState::Failed,
                text,
            } if !text.is_empty() => self.ended(&format!("failed: {text}"), false, false),
            Event::Status { state, text } if state.is_final() => {
                let detail = if text.is_empty() {
                    text
                } else {
                    format!(" ({text})")
                };
                self.ended(&format!("ended with its job{detail}"), true, true);
            }
            Event::Status { state, text } => {
                let is_active = state == JobState::Active;
                let id = scheduler_id(&text).filter(|_| self.launch_options.is_batch);
                let members = lock(&self.members);
                for connection in members.waiting.iter().chain(members.seated.values()) {
                    let mut state = connection.lock();
                    id.inspect(|id| state.status.in_job(id));
                    state.progressed(
                        is_active,
                        !is_active && (id.is_some() || self.launch_options.is_foreign),
                        &text,
                    );
                }
                drop(members);
                if let Some(hook) = self
                    .launch_options
                    .status
                    .as_ref()
                    .filter(|_| !text.is_empty())
                {
                    supervisor::run_hook(|| hook(&text));
                }
            }
            Event::ServerLost { why } => self.ended(
                &format!("was lost with its invoke server ({why})"),
                false,
                false,
            ),
            _ => {}
        }
    }

    fn worker_ended(&self, index: u32, ending: &Ending) {
        self.relay.finish(Some(index));
        let mut members = lock(&self.members);
        let worker = members.workers.entry(Some(index)).or_default();
        worker.stderr.push(worker.stdout.mpich_report().as_bytes());
        let report = Report {
            program: self.program.clone(),
            how: crate::advice::complete(&super::stderr::describe_ending(ending)),
            started: !matches!(ending, Ending::NotStarted(_)),
            clean: matches!(ending, Ending::Exited(0)),
            stderr: std::mem::take(&mut worker.stderr).text(),
        };
        let mut connection = worker.connection.take();
        if !std::mem::replace(&mut worker.accounted, true) {
            members.expected = members.expected.saturating_sub(1);
            // A handle that was closed early leaves its worker to the others.
            if members.waiting.len() > members.expected {
                connection = members.waiting.pop_back();
            }
        }
        connection.inspect(|connection| connection.lock().reported(report));
    }

    fn ended(&self, how: &str, started: bool, clean: bool) {
        self.relay.finish(None);
        let members = &mut *lock(&self.members);
        let stderr = members
            .workers
            .get(&None)
            .map(|worker| worker.stderr.text())
            .unwrap_or_default();
        let report = Report {
            program: self.program.clone(),
            how: crate::advice::complete(how),
            started,
            clean,
            stderr,
        };
        for connection in members
            .waiting
            .drain(..)
            .chain(std::mem::take(&mut members.seated).into_values())
        {
            connection.lock().reported(report.clone());
        }
    }

    /// Notes that a handle is finished, and returns whether it was the last.
    pub fn release(&self, connection: &Arc<Connection>) -> bool {
        let mut members = lock(&self.members);
        members
            .waiting
            .retain(|waiting| !Arc::ptr_eq(waiting, connection));
        members.live -= 1;
        members.live == 0
    }

    /// Gives up a queued worker that no handle waits for, if there is one, so that it can be ended.
    /// That is the last, which a scheduler would start last.
    pub fn take_surplus(&self) -> Option<u32> {
        let server = self.server.upgrade()?;
        let can_end = self.launch_options.is_batch && server.has_feature(FEATURE_KILL_WORKER);
        let members = &mut *lock(&self.members);
        // A worker that connected without its number could be any of them.
        let is_unsure = (members.workers.get(&None)).is_some_and(|it| it.connection.is_some());
        if !can_end || is_unsure || members.expected <= members.waiting.len() {
            return None;
        }
        let index = (0..members.expected_below).rev().find(|index| {
            let worker = members.workers.entry(Some(*index)).or_default();
            !std::mem::replace(&mut worker.accounted, true)
        })?;
        members.expected -= 1;
        members.expected_below = index;
        Some(index)
    }

    /// Has the invoke server end one worker, or with `None` the whole job. This blocks.
    /// Returns whether it agreed; if not, it is gone and so are its workers.
    pub fn end(&self, index: Option<u32>) -> bool {
        let (Some(server), Some(id)) = (self.server.upgrade(), self.id.get()) else {
            return false;
        };
        match index {
            Some(index) => server.kill_worker(id, index).is_ok(),
            None => server.destroy_job(id).is_ok(),
        }
    }
}

/// A batch site's statuses begin `job ID`.
fn scheduler_id(status: &str) -> Option<&str> {
    status.strip_prefix("job ")?.split_whitespace().next()
}
