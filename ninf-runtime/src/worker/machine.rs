//! The worker's side of the protocol, with no I/O: its queue, the running call and its replies.
//! [`requests`] handles what comes in, and [`forwarding`] the many calls that an agent runs at once.

mod forwarding;
#[cfg(any(test, fuzzing))]
mod harness;
mod requests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ninf_model::Method;

pub(crate) use self::forwarding::{Stop, Taken};
use crate::data::{BufferHolder, ExtendedToken};
use crate::marshal::callee::Activation;
use crate::marshal::caller::{Plan, Results};
use crate::marshal::{self, Bound, Signature, Workspace};
use crate::wire::tree::Forwarding;
use crate::wire::{
    BRIEF, Envelope, Heartbeat, Inbox, Kind, Label, Outbox, Outgoing, Sink, Status, Terms,
    WINDOW_CALLS, WorkerTimes,
};
use crate::{Error, ErrorKind, Result};

/// While it computes a worker beats at least this often, so that its memory use is known.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

/// After this many routines in a row have been brief, the next is taken to be so too.
const BRIEF_STREAK: u8 = 16;
/// The most bytes of replies that wait to share a write.
const MOST_HELD: usize = 4 << 10;

/// Tells the machine what a call asks for, so that it need know no routine and no store.
pub(crate) trait Dispatch: Sized + 'static {
    /// What the worker needs, beside the values, to run a routine.
    type Call;
    /// A store operation, which runs no routine.
    type ReceivedOperation: BufferHolder;

    /// Reads the start of a call's `head`. This runs under the connection's lock.
    fn read<'h>(
        &'static self,
        tag: u64,
        envelope: Envelope,
        head: &'h [u8],
        workspace: &Workspace,
    ) -> Result<Request<'h, Self>>;

    /// Takes in a routine that a pool has described to its agent.
    fn learn(&self, _routine: &[u8]) -> Result<()> {
        Ok(())
    }

    /// The worker's interface, as a client reads it.
    fn describe(&self) -> String;
}

pub(crate) enum Request<'h, D: Dispatch> {
    Run {
        call: D::Call,
        method: &'static Method,
        /// The parameters that data handles stand for.
        bound: Vec<Bound>,
        /// The rest of the head, which has the values.
        values: &'h [u8],
    },
    ReceivedOperation(D::ReceivedOperation, Vec<Sink>),
    /// The worker has no routine with that fingerprint.
    Unknown,
}

/// What the machine needs from its process.
pub(crate) struct Surroundings<D: Dispatch> {
    pub catalog: &'static D,
    pub workspace: Arc<Workspace>,
    /// The routine reads this flag without the lock.
    pub cancelled: Arc<AtomicBool>,
    pub now: fn() -> Instant,
    /// Gives the process's resident bytes and its host's load.
    pub usage: fn() -> Option<(u64, f64)>,
}

pub(crate) struct StateMachine<D: Dispatch> {
    pub host: Surroundings<D>,
    pub terms: Terms,
    inbox: Inbox<requests::Parcel<D>>,
    outbox: Outbox,
    heartbeats: Heartbeat,
    /// The last call that has arrived whole. No call up to it is ever taken again.
    pub last_seq: u64,
    queue: VecDeque<Queued<D>>,
    queued_bytes: u64,
    running: Option<Running>,
    last_ask: u64,
    /// A reply moves from `unsent` to `replying` and then to `unacked`.
    unsent: VecDeque<Kept>,
    replying: Option<(u64, WorkerTimes)>,
    /// The last operation that was answered out of turn.
    ahead: Option<u64>,
    unacked: VecDeque<Kept>,
    acked: u64,
    /// The client has yet to say, on a new connection, which replies it has.
    is_resuming: bool,
    closing: bool,
    /// How many routines in a row have been brief.
    brief: u8,
    /// Only an agent has this.
    forwarded: Option<Box<forwarding::Forwarded>>,
}

/// A call to run.
pub(crate) struct Task<D: Dispatch> {
    pub call: D::Call,
    pub activation: Activation,
    method: &'static Method,
    bound: Vec<Bound>,
    /// Only a pool's calls have a label.
    pub label: Option<Label>,
    /// Only the calls to an agent have this.
    pub forwarding: Option<Box<Forwarding>>,
}

/// A [batch](crate::wire::batch) of tasks, with its call's number and the label of the first.
pub(crate) struct Batch {
    pub seq: u64,
    pub label: Label,
    pub bytes: Vec<u8>,
}

struct Queued<D: Dispatch> {
    seq: u64,
    size: u64,
    work: Work<D>,
}

enum Work<D: Dispatch> {
    Run(Task<D>),
    Batch(Box<Batch>),
    ReceivedOperation(Box<D::ReceivedOperation>),
    /// The worker replies with its interface, under this status.
    Describe(Status),
    Fail(Error),
}

struct Running {
    seq: u64,
    /// A store operation has no method.
    method: Option<&'static Method>,
    scalars: Vec<Option<i64>>,
    since: Instant,
    in_callbacks: Duration,
    asked: Option<Asked>,
    answer: Option<Result<Results>>,
}

struct Asked {
    position: usize,
    plan: Plan,
    /// The token for the callback's arrays, which ends with the answer.
    loan: ExtendedToken,
    since: Instant,
    /// The message is `None` while the outbox has it.
    message: Option<Outgoing>,
    is_sent: bool,
}

struct Kept {
    seq: u64,
    times: WorkerTimes,
    is_ahead: bool,
    message: Outgoing,
}

pub(crate) struct RunningCall<'a> {
    pub seq: u64,
    pub method: &'static Method,
    pub scalars: &'a [Option<i64>],
}

/// What the main thread should do.
pub(crate) enum Next<D: Dispatch> {
    Run(Task<D>),
    Batch(Box<Batch>),
    ReceivedOperation(Box<D::ReceivedOperation>),
    Close,
}

// These may wait for a disk or clear a big array, so they run outside the connection's lock.
impl<D: Dispatch> Task<D> {
    /// Gets the values ready for the routine.
    #[inline]
    pub fn prepare(&mut self, workspace: &Workspace) -> Result<()> {
        // A routine finds the last call's temporary files gone.
        workspace.files.flush();
        self.activation
            .prepare(Signature::of(self.method), workspace)
    }

    /// The reply, once the routine has returned.
    #[inline]
    pub fn into_reply(self, workspace: &Workspace) -> Result<Outgoing> {
        let signature = Signature::of(self.method).with(&self.bound);
        self.activation.reply(signature, workspace)
    }
}

impl<D: Dispatch> StateMachine<D> {
    pub fn new(host: Surroundings<D>, terms: Terms) -> Self {
        let mut machine = Self {
            inbox: Inbox::new(terms.max_size),
            outbox: Outbox::new(&host.workspace.files),
            heartbeats: Heartbeat::new((host.now)(), terms.interval),
            last_seq: 0,
            queue: VecDeque::new(),
            queued_bytes: 0,
            running: None,
            last_ask: 0,
            unsent: VecDeque::new(),
            replying: None,
            ahead: None,
            unacked: VecDeque::new(),
            acked: 0,
            is_resuming: false,
            closing: false,
            brief: 0,
            forwarded: None,
            host,
            terms,
        };
        machine.report_memory();
        machine
    }

    pub fn has_output(&self) -> bool {
        self.outbox.has_output()
    }

    /// Whether it reads nothing from the client until a file has taken what has arrived.
    #[inline]
    pub fn waits_for_file(&self) -> bool {
        self.inbox.waits_for_file()
    }

    /// Whether a transfer is under way, which may come to wait for a file.
    #[inline]
    pub fn is_transferring(&self) -> bool {
        self.outbox.is_busy() || self.inbox.is_moving()
    }

    /// The next routine could rewrite a file that may have to be sent again.
    fn keeps_files(&self) -> bool {
        let last = self.unacked.iter().rfind(|reply| !reply.is_ahead);
        self.terms.reconnect.is_some() && last.is_some_and(|it| it.message.is_borrowed())
    }

    /// Returns the next work, but only once the last reply has left, so that no call delays it.
    pub fn next(&mut self) -> Option<Next<D>> {
        let is_sending = self.has_output() || self.outbox.is_busy();
        match is_sending || self.is_resuming || self.keeps_files() {
            true => None,
            false => self.take_next(),
        }
    }

    /// As `next`, for a worker that [may hold](Self::may_hold_replies) its replies.
    #[inline]
    pub fn take_next(&mut self) -> Option<Next<D>> {
        if self.closing {
            self.host.cancelled.store(false, Ordering::Relaxed);
            return Some(Next::Close);
        }
        let Queued { seq, size, work } = self.queue.pop_front()?;
        self.queued_bytes -= size;
        let reply = match work {
            Work::Run(mut task) => {
                let scalars = std::mem::take(&mut task.activation.scalars);
                self.begin(seq, Some(task.method), scalars);
                return Some(Next::Run(task));
            }
            Work::Batch(batch) => {
                self.begin(seq, None, Vec::new());
                return Some(Next::Batch(batch));
            }
            Work::ReceivedOperation(operation) => {
                self.begin(seq, None, Vec::new());
                return Some(Next::ReceivedOperation(operation));
            }
            Work::Describe(status) => {
                marshal::with_bytes(status, self.host.catalog.describe().into())
            }
            Work::Fail(error) => Err(error),
        };
        self.reply(seq, WorkerTimes::default(), reply);
        None
    }

    #[inline]
    fn begin(&mut self, seq: u64, method: Option<&'static Method>, scalars: Vec<Option<i64>>) {
        self.running = Some(Running {
            seq,
            method,
            scalars,
            since: (self.host.now)(),
            in_callbacks: Duration::ZERO,
            asked: None,
            answer: None,
        });
        self.host.cancelled.store(false, Ordering::Relaxed);
    }

    pub fn finish_operation(&mut self, answer: Result<Vec<u8>>) {
        self.finish(answer.and_then(|bytes| marshal::with_bytes(Status::Returned, bytes)));
    }

    /// Replies to the running call.
    #[inline]
    pub fn finish(&mut self, reply: Result<Outgoing>) {
        let Some(Running {
            seq,
            since,
            in_callbacks,
            ..
        }) = self.running.take()
        else {
            return;
        };
        let compute = ((self.host.now)() - since).saturating_sub(in_callbacks);
        self.brief = if compute + in_callbacks < BRIEF {
            self.brief.saturating_add(1)
        } else {
            0
        };
        let reply = match self.host.cancelled.load(Ordering::Relaxed) {
            true => Err(cancelled()),
            false => reply,
        };
        let reply = reply.and_then(|message| {
            marshal::check_size(message.size(), self.terms.max_size).map(|()| message)
        });
        self.reply(
            seq,
            WorkerTimes {
                compute,
                callbacks: in_callbacks,
            },
            reply,
        );
    }

    /// Whether another reply will probably follow at once, so that the two can share a write. On the
    /// client's own host none is held, since a pool there knows from them which calls have run.
    #[inline]
    pub fn may_hold_replies(&self) -> bool {
        let is_free = !(self.outbox.is_busy() || self.is_resuming || self.closing);
        (self.brief >= BRIEF_STREAK && self.terms.silence.is_some())
            && (is_free && self.outbox.backlog() < MOST_HELD)
            && matches!(
                self.queue.front(),
                Some(Queued {
                    work: Work::Run(_),
                    ..
                })
            )
            && !self.keeps_files()
    }

    /// Whether the last routine was not brief.
    pub fn had_long_call(&self) -> bool {
        self.brief == 0
    }

    /// The routines that wait directly behind the running one, each with its call's size.
    pub fn upcoming(&self) -> impl Iterator<Item = (&Task<D>, u64)> {
        self.queue.iter().map_while(|queued| match &queued.work {
            Work::Run(task) => Some((task, queued.size)),
            _ => None,
        })
    }

    /// Lists the store operations behind a routine that could be answered now, with their numbers.
    pub fn waiting_operations(&self) -> impl Iterator<Item = (u64, &D::ReceivedOperation)> {
        let is_free = self.replying.is_none() && self.unsent.is_empty() && !self.is_resuming;
        let is_due = self.running.is_some() && is_free && self.unacked.len() < WINDOW_CALLS;
        let queue = self.queue.iter().take_while(move |_| is_due);
        queue.filter_map(|queued| match &queued.work {
            Work::ReceivedOperation(operation) => Some((queued.seq, &**operation)),
            _ => None,
        })
    }

    /// Answers one of the [`waiting_operations`](Self::waiting_operations) out of turn.
    pub fn overtake(&mut self, seq: u64, answer: Result<Vec<u8>>) {
        self.unqueue(seq);
        let reply = answer.and_then(|bytes| marshal::with_bytes(Status::Returned, bytes));
        self.unsent.push_back(Kept {
            seq,
            times: WorkerTimes::default(),
            is_ahead: true,
            message: reply.unwrap_or_else(|error| marshal::failure(&error)),
        });
        self.feed();
    }

    fn unqueue(&mut self, seq: u64) {
        if let Ok(at) = self.queue.binary_search_by_key(&seq, |queued| queued.seq) {
            self.queued_bytes -= self.queue.remove(at).map_or(0, |queued| queued.size);
        }
    }

    /// What a callback of the running call is marshalled for.
    #[inline]
    pub fn caller(&self) -> Result<RunningCall<'_>> {
        let running = self.running.as_ref().ok_or_else(misused)?;
        if self.host.cancelled.load(Ordering::Relaxed) {
            return Err(cancelled());
        }
        Ok(RunningCall {
            seq: running.seq,
            method: running.method.ok_or_else(misused)?,
            scalars: &running.scalars,
        })
    }

    /// Starts the callback at `position` of the call `seq`. The `loan` is kept until its answer.
    pub fn ask(
        &mut self,
        (seq, position): (u64, usize),
        message: Outgoing,
        plan: Plan,
        loan: ExtendedToken,
    ) -> Result<()> {
        let running = self.running.as_mut().filter(|it| it.seq == seq);
        running.ok_or_else(misused)?.asked = Some(Asked {
            position,
            plan,
            loan,
            since: (self.host.now)(),
            message: Some(message),
            is_sent: false,
        });
        self.last_ask += 1;
        self.feed();
        Ok(())
    }

    /// The running call's integer scalars, which size its callbacks' arrays.
    pub fn scalars(&self) -> Vec<Option<i64>> {
        (self.running.as_ref()).map_or_else(Vec::new, |it| it.scalars.clone())
    }

    pub fn take_answer(&mut self) -> Option<Result<Results>> {
        self.running.as_mut()?.answer.take()
    }

    pub fn next_beat(&self) -> Instant {
        self.heartbeats.next()
    }

    /// Sends a heartbeat if one is due. An error means that the connection is as good as lost.
    pub fn beat(&mut self, now: Instant) -> Result<()> {
        let most = if self.running.is_some() {
            BUSY_INTERVAL
        } else {
            Duration::MAX
        };
        self.heartbeats.set_interval(self.terms.interval.min(most));
        // While this end does not read, the client cannot be heard, and is not to blame.
        if self.inbox.waits_for_file() {
            self.heartbeats.hear();
        }
        if self.heartbeats.beat(now, &mut self.outbox).is_some() {
            self.report_memory();
        }
        // A worker that can redial must do so before the client gives up, however slow the link.
        let adapt = |least| {
            if self.terms.reconnect.is_some() {
                least
            } else {
                self.heartbeats.adapt(least)
            }
        };
        match self.terms.silence.map(adapt) {
            Some(allowed) if self.heartbeats.silence() >= allowed => Err(Error::new(
                ErrorKind::HeartbeatTimeout,
                format!("the client was silent for {allowed:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// There is a new connection: all that was half sent or half received on the old one is void.
    pub fn reconnect(&mut self) {
        if let Some(message) = self.outbox.reset() {
            self.keep(message);
        }
        self.inbox = Inbox::new(self.terms.max_size);
        self.heartbeats = Heartbeat::new((self.host.now)(), self.terms.interval);
        self.unacked.append(&mut self.unsent);
        self.unsent = std::mem::take(&mut self.unacked);
        self.asked()
            .into_iter()
            .for_each(|asked| asked.is_sent = false);
        self.is_resuming = true;
        self.outbox.signal(Kind::Resume, self.last_seq);
    }

    /// Queues one of the worker's encoded events.
    pub fn log(&mut self, head: Vec<u8>) {
        self.tell(Kind::Log, 0, head);
    }

    /// Queues a message that is not sent again after a lost connection.
    pub fn tell(&mut self, kind: Kind, seq: u64, head: Vec<u8>) {
        let message = Outgoing {
            head,
            ..Outgoing::default()
        };
        self.outbox.send(kind, seq, 0, message);
    }

    /// Whether the link is so far behind that events should wait.
    pub fn is_backed_up(&self) -> bool {
        self.outbox.unsent() >= 4 * crate::wire::CHUNK
    }

    fn report_memory(&mut self) {
        if self.outbox.unsent() < crate::wire::CHUNK
            && let Some((bytes, load)) = (self.host.usage)()
        {
            self.outbox.signal(Kind::Memory, bytes);
            self.outbox.signal(Kind::Load, load.to_bits());
        }
    }

    fn asked(&mut self) -> Option<&mut Asked> {
        self.running.as_mut()?.asked.as_mut()
    }

    fn reply(&mut self, seq: u64, times: WorkerTimes, reply: Result<Outgoing>) {
        let message = reply.unwrap_or_else(|error| marshal::failure(&error));
        self.unsent.push_back(Kept {
            is_ahead: false,
            seq,
            times,
            message,
        });
        self.feed();
    }

    /// Moves replies, and then the callback that is waiting, to the outbox.
    fn feed(&mut self) {
        loop {
            self.outbox.fill(loan_of(self.running.as_ref()));
            match self.outbox.take_ended() {
                Some((message, None)) => self.keep(message),
                Some((_, Some(error))) => self.abandoned(error),
                None => {}
            }
            if self.outbox.is_busy() || self.is_resuming {
                return;
            }
            let sent = if let Some(Kept {
                seq,
                times,
                is_ahead,
                message,
            }) = self.unsent.pop_front()
            {
                self.ahead = is_ahead.then_some(seq).or(self.ahead);
                self.replying = Some((seq, times));
                self.outbox.send(Kind::Reply, seq, times.to_mark(), message)
            } else if let Some(Running {
                seq,
                asked: Some(asked @ Asked { is_sent: false, .. }),
                ..
            }) = &mut self.running
            {
                asked.is_sent = true;
                asked
                    .message
                    .take()
                    .and_then(|message| self.outbox.send(Kind::Ask, *seq, self.last_ask, message))
            } else {
                return;
            };
            sent.into_iter().for_each(|message| self.keep(message));
        }
    }

    /// Takes a message back from the outbox, in case it must be sent again.
    fn keep(&mut self, message: Outgoing) {
        match self.replying.take() {
            Some((seq, times)) => {
                // It is not acknowledged until the routine has ended, so its bytes are not kept.
                // If it is lost, the client gets none, and asks again.
                let is_ahead = self.ahead == Some(seq);
                let empty = is_ahead.then(|| marshal::with_bytes(Status::Returned, Vec::new()));
                let message = empty.and_then(Result::ok).unwrap_or(message);
                // An agent's replies are taken one by one, in the order in which they were sent.
                let is_later = |it: &&Kept| it.seq > seq && self.forwarded.is_none();
                let later = self.unacked.iter().rev().take_while(is_later).count();
                let reply = Kept {
                    seq,
                    times,
                    is_ahead,
                    message,
                };
                self.unacked.insert(self.unacked.len() - later, reply);
            }
            None => self
                .asked()
                .into_iter()
                .zip([message])
                .for_each(|(asked, message)| asked.message = Some(message)),
        }
    }

    /// The transfer under way has been given up.
    fn abandoned(&mut self, why: Error) {
        match self.replying.take() {
            Some((seq, times)) => self.unsent.push_front(Kept {
                is_ahead: false,
                seq,
                times,
                message: marshal::failure(&why),
            }),
            None => self.answered(Err(why)),
        }
    }

    fn answered(&mut self, mut answer: Result<Results>) {
        let Some(running) = &mut self.running else {
            return;
        };
        if let (Some((signature, asked)), Ok(results)) = (running.callback(), &mut answer) {
            answer = asked.plan.complete(signature, results).and(answer);
        }
        running.in_callbacks += running
            .asked
            .take()
            .map_or(Duration::ZERO, |asked| (self.host.now)() - asked.since);
        running.answer = Some(answer);
    }
}

impl Running {
    fn callback(&mut self) -> Option<(Signature<'_>, &mut Asked)> {
        let (asked, method) = (self.asked.as_mut()?, self.method?);
        let signature = Signature::of_callback(method, asked.position, &self.scalars)?;
        Some((signature, asked))
    }
}

/// The token of the callback that is waiting for its answer. A reply borrows nothing.
#[inline]
fn loan_of(running: Option<&Running>) -> &ExtendedToken {
    let asked = running.and_then(|it| it.asked.as_ref());
    asked.map_or(ExtendedToken::NONE, |it| &it.loan)
}

#[inline]
fn loan_of_mut(running: Option<&mut Running>) -> Option<&mut ExtendedToken> {
    Some(&mut running?.asked.as_mut()?.loan)
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}

pub(super) fn misused() -> Error {
    Error::new(ErrorKind::Callback, "a callback was used outside its call")
}
