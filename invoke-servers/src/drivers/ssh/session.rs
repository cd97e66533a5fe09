//! One login with a running far end: the threads that talk to it, and its end.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::jobs::{Request, Table};
use super::process::Process;
use super::reattach::{Outcome, Reattach};
use crate::carrier::mux::{Link, Mux, News, Side};
use crate::carrier::{NOTIFICATIONS, REQUESTS, SHELL};
use crate::protocol::MAX_TEXT;
use crate::protocol::line::{Splitter, join};
use crate::protocol::notification::Notification;
use crate::protocol::reply::{Reply, ReplyParser};
use crate::server::jobs::JobKey;
use crate::{JobId, JobState, lock, spawn_thread};

/// How long the reason for a link's end may take to arrive.
const REASON_LIMIT: Duration = Duration::from_secs(1);

pub struct Session {
    host: String,
    jobs: Arc<Table>,
    mux: Mux,
    requests: Arc<Sender<Request>>,
    /// The client's sockets that jobs have named. The site may reach no others.
    relays: Arc<Mutex<HashMap<Vec<u8>, SocketAddr>>>,
    /// Submitted jobs, with how long their first status may take.
    watched: Sender<(JobKey, Duration)>,
    state: Mutex<State>,
}

enum State {
    /// The login is open. The channel will give the multiplexer's reason for ending.
    Open(Carrier, Receiver<Option<String>>),
    Over(String),
}

enum Carrier {
    OneLogin(Process),
    /// A thread has ssh, and replaces it when it is lost.
    Resumable(Receiver<Outcome>),
}

impl Session {
    pub fn start(
        host: &str,
        jobs: Arc<Table>,
        process: Process,
        link: Link,
        reattach: Option<Reattach>,
    ) -> io::Result<Arc<Self>> {
        let (link, carrier) = match reattach {
            Some(reattach) => {
                let (link, outcome) = reattach.start(process, link)?;
                (link, Carrier::Resumable(outcome))
            }
            None => (link, Carrier::OneLogin(process)),
        };
        let (mux, news) = Mux::start(link, Side::Near)?;
        let control = mux.connect(REQUESTS)?;
        let notifications = mux.connect(NOTIFICATIONS)?;
        let (requests, outbox) = mpsc::channel::<Request>();
        let (tell_reason, reason) = mpsc::channel();
        let (watched, submitted) = mpsc::channel();
        let (table, name) = (jobs.clone(), host.to_owned());
        spawn_thread("ninf-far-watch", move || watch(&table, &name, &submitted))?;
        let session = Arc::new(Self {
            host: host.to_owned(),
            jobs,
            mux: mux.clone(),
            requests: Arc::new(requests),
            relays: Arc::default(),
            watched,
            state: Mutex::new(State::Open(carrier, reason)),
        });

        let relays = session.relays.clone();
        spawn_thread("ninf-streams", move || {
            for news in news {
                match news {
                    News::Opened { stream, target } => {
                        let address = lock(&relays).get(&target).cloned();
                        let socket = address.and_then(|to| UnixStream::connect_addr(&to).ok());
                        mux.attach(stream, socket);
                    }
                    News::Ended(why) => drop(tell_reason.send(why)),
                }
            }
        })?;
        // Requests do not wait for earlier replies, each of which costs a round trip.
        let (sent, unanswered) = mpsc::channel();
        let mut writer = control.try_clone()?;
        spawn_thread("ninf-far-requests", move || {
            for (lines, job) in outbox {
                let _ = sent.send(job);
                let _ = writer.write_all(&lines);
            }
        })?;
        let this = session.clone();
        spawn_thread("ninf-far-replies", move || {
            this.read_replies(control, &unanswered);
        })?;
        let this = session.clone();
        spawn_thread("ninf-far-news", move || {
            this.read_notifications(notifications);
            this.close();
        })?;
        Ok(session)
    }

    pub fn is_open(&self) -> bool {
        matches!(*lock(&self.state), State::Open(..))
    }

    /// A link to a new shell on the site.
    pub fn shell(&self) -> io::Result<Link> {
        let socket = self.mux.connect(SHELL)?;
        Ok(Link {
            input: socket.try_clone()?.into(),
            output: socket.into(),
        })
    }

    pub fn submit(
        &self,
        key: JobKey,
        lines: Vec<u8>,
        relay: Option<&SocketAddr>,
        timeout: Duration,
    ) -> Result<(), String> {
        if let Some(address) = relay {
            let name = address.as_abstract_name().unwrap_or_default();
            lock(&self.relays).insert(name.to_vec(), address.clone());
        }
        match &*lock(&self.state) {
            State::Open(..) => self.jobs.submit(key, &self.requests, lines),
            State::Over(why) => return Err(why.clone()),
        }
        let _ = self.watched.send((key, timeout));
        Ok(())
    }

    /// Logs out, if the login is not lost already, and fails the jobs that are left.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        if let State::Over(_) = *state {
            return;
        }
        let State::Open(carrier, reason) =
            std::mem::replace(&mut *state, State::Over(String::new()))
        else {
            return;
        };
        self.mux.close();
        let reason = reason.recv_timeout(REASON_LIMIT).ok().flatten();
        let (loss, ending, errors) = match carrier {
            Carrier::OneLogin(process) => {
                let (ending, errors) = process.finish();
                (None, ending, errors)
            }
            Carrier::Resumable(outcome) => outcome.recv().unwrap_or_default(),
        };
        let cause = reason.or(loss).unwrap_or_else(|| match ending {
            Some(ending) => format!("ssh {ending}"),
            None => "the far end stopped".to_owned(),
        });
        let mut why = format!("the login was lost: {cause}. A new job will log in again");
        if !errors.is_empty() {
            why = format!("{why}. Error output: {errors}");
        }
        self.jobs.lose(&self.requests, &self.located(&why));
        *state = State::Over(why);
    }

    fn located(&self, text: &str) -> String {
        format!("ssh to {}: {text}", self.host)
    }

    fn read_replies(&self, socket: UnixStream, unanswered: &Receiver<Option<JobKey>>) {
        let mut replies = BufReader::new(socket);
        let mut line = Vec::new();
        let limit = 2 * MAX_TEXT as u64;
        while let Ok(1..) = (&mut replies).take(limit).read_until(b'\n', &mut line) {
            if let (Ok(Some(key)), Ok(Some(Reply::Failure(why)))) =
                (unanswered.try_recv(), ReplyParser::default().feed(&line))
            {
                self.jobs.status(key, JobState::Failed, self.located(&why));
            }
            line.clear();
        }
    }

    fn read_notifications(&self, mut socket: UnixStream) {
        let mut lines = Splitter::default();
        let mut keys = HashMap::new();
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = socket.read(&mut buffer) {
            for line in lines.feed(&buffer[..count]).into_iter().flatten() {
                if let Some(notification) = Notification::parse(&line) {
                    self.pass_on(notification, &mut keys);
                }
            }
        }
    }

    /// Gives `None` for news of a job that is not this login's.
    fn pass_on(&self, news: Notification, keys: &mut HashMap<JobId, JobKey>) -> Option<()> {
        match news {
            Notification::Create { request, result }
                if !self.jobs.awaits(request, &self.requests) =>
            {
                // The job has timed out here, so its workers are not wanted.
                let JobId(id) = result.ok().filter(|id| !keys.contains_key(id))?;
                let _ = self.requests.send((join(&[b"JOB_DESTROY", &id]), None));
                return None;
            }
            Notification::Create { request, result } => match result {
                Ok(id) => {
                    keys.insert(id.clone(), request);
                    self.jobs.confirm(request, id);
                }
                Err(why) => self
                    .jobs
                    .status(request, JobState::Failed, self.located(&why)),
            },
            Notification::Status { job, state, text } => {
                let key = match state.is_final() {
                    true => keys.remove(&job)?,
                    false => *keys.get(&job)?,
                };
                let text = match state {
                    JobState::Failed => self.located(&text),
                    _ => text,
                };
                self.jobs.status(key, state, text);
            }
            Notification::WorkerExit { job, index, ending } => {
                self.jobs.worker_exit(*keys.get(&job)?, index, ending);
            }
            Notification::Output {
                job,
                index,
                stream,
                bytes,
            } => self.jobs.output(*keys.get(&job)?, index, stream, &bytes),
        }
        Some(())
    }
}

/// Fails each job of which the far end says nothing in time. Ends with the session.
fn watch(jobs: &Table, host: &str, submitted: &Receiver<(JobKey, Duration)>) {
    let mut due = BTreeMap::<Instant, Vec<_>>::new();
    loop {
        while let Some(first) = due.first_entry().filter(|it| *it.key() <= Instant::now()) {
            for (key, limit) in first.remove() {
                if jobs.is_unheard(key) {
                    let why = format!(
                        "ssh to {host}: starting the workers timed out after {limit:?}. Check the \
                         network, and that the disks with the program and `work_directory` \
                         answer, or raise `login_timeout`"
                    );
                    jobs.status(key, JobState::Failed, why);
                }
            }
        }
        let next = due.keys().next();
        let patience = next.map_or(Duration::MAX, |at| at.duration_since(Instant::now()));
        match submitted.recv_timeout(patience) {
            Ok(job @ (_, limit)) => due.entry(Instant::now() + limit).or_default().push(job),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
