//! The client's side of the protocol for one worker, with no I/O: what becomes of each call.
//! [`sending`] decides what goes out and [`replies`] handles what comes in; [`callbacks`],
//! [`agent`], [`behind`], [`clock`], [`resuming`] and [`storing`] have one concern each.

mod agent;
mod behind;
mod callbacks;
mod clock;
mod replies;
mod resuming;
mod sending;
#[cfg(test)]
mod simulation;
mod storing;
#[cfg(test)]
mod tests;
mod tracing;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use slab::Slab;

use self::callbacks::Callback;
use self::clock::{Alarm, Notice};
use crate::data::{Buffer, ExtendedToken, LoanNumber};
use crate::marshal::callee::Activation;
use crate::marshal::caller::{Plan, Results};
use crate::os::files::FileQueue;
use crate::wire::{Heartbeat, Inbox, Kind, Outbox, Outgoing, Status};
use crate::{Error, ErrorKind, Result, Routine, Stats, Timeouts};

/// `submit` waits while more than this has been copied or queued for one handle and not sent.
const QUEUE_BYTES: u64 = 64 << 20;
const QUEUE_CALLS: usize = 16 << 10;
/// Where a call might have to be sent again, copying up to this costs less than a round trip.
const CHEAP_COPY: u64 = 1 << 20;
/// A future that stops being polled in mid-transfer loses its turn after this long.
const STALL: Duration = Duration::from_millis(200);

pub(crate) type CallId = usize;
/// Runs the callback of the submitted call with this id and sequence number.
pub(crate) type Runner = Arc<dyn Fn(CallId, u64) + Send + Sync>;

/// A call as it is handed to a connection.
pub(crate) struct Submission {
    pub routine: Routine,
    pub message: Outgoing,
    pub plan: Plan,
    /// The machine can reach the caller's arrays only while this token covers them.
    pub loan: ExtendedToken,
    /// Inputs may be read only between [`StateMachine::lend`] and [`StateMachine::reclaim`].
    pub while_polled: bool,
    /// Results may be written to the caller's memory until the call is released.
    pub results_on_loan: bool,
    /// The caller blocks until the call has ended, and so reads the reply itself.
    pub is_attended: bool,
    /// The call's times are wanted, which costs looks at the clock.
    pub is_timed: bool,
    /// This limit counts from now, whatever the call is waiting for.
    pub timeout: Option<Duration>,
    pub timeouts: Option<Box<Timeouts>>,
    pub runner: Option<Runner>,
}

/// What a handle was made with.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub timeouts: Timeouts,
    /// The site's heartbeat timeout, which the worker goes on expecting beats for.
    pub first_heartbeat: Option<Duration>,
    /// A lost connection may be replaced, so messages are kept until they are known to have arrived.
    pub resumable: bool,
    /// The most bytes in one message.
    pub max_size: u64,
}

impl Policy {
    pub fn new(timeouts: Timeouts, is_remote: bool, max_size: u64) -> Self {
        let resumable = is_remote && !timeouts.reconnect_limit().is_zero();
        Self {
            timeouts,
            first_heartbeat: timeouts.heartbeat,
            resumable,
            max_size,
        }
    }
}

/// How a call ended, if Ninf itself had no error.
pub(crate) enum Reply {
    Returned(Results),
    /// Any other status but `Failed`, or the description that was asked for.
    Bytes(Status, Buffer),
}

/// A callback that the worker is waiting for.
pub(crate) struct Ask {
    pub seq: u64,
    /// The worker numbers its requests.
    pub number: u64,
    pub position: usize,
    pub activation: Activation,
    pub scalars: Vec<Option<i64>>,
}

struct Pending {
    submission: Submission,
    stage: Stage,
    seq: u64,
    size: u64,
    is_borrowed: bool,
    /// The worker is known to have the whole call.
    is_confirmed: bool,
    is_recalled: bool,
    notice: Notice,
    alarms: [Option<Instant>; Alarm::ALL.len()],
    /// When the call was made, if it is timed.
    made: Option<Instant>,
    /// When it became the oldest call in flight.
    turn: Option<Instant>,
    stats: Stats,
    /// Why the call was stopped after it had been sent.
    verdict: Option<Error>,
    outcome: Option<Result<Reply>>,
    waker: Option<Waker>,
    /// The task that last polled it, if its callbacks run in polls.
    task: Option<Waker>,
    /// The number of a callback that its task neglects, and how often the task was reminded.
    reminders: (u64, u8),
    released: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Stage {
    Queued,
    /// The call is out of the queue until its future is polled again.
    Parked,
    Sending,
    Sent,
    /// The reply has arrived, and waits for files to be put in place.
    Storing,
    /// The protocol has finished with the call.
    Over,
}

/// Where a call has got to, for its caller.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Standing {
    Unconnected,
    /// The call is on its way, or waits for earlier calls.
    Behind,
    Running,
    Over,
}

/// What the machine wants done once its lock is free.
#[derive(Default)]
pub(crate) struct Effects {
    /// Threads that are blocked on this connection should look again.
    pub changed: bool,
    pub wake: Vec<Waker>,
    pub run: Vec<(Runner, CallId, u64)>,
    /// A line for standard error.
    pub warning: Option<String>,
    /// The worker's `log` and `tracing` events, encoded.
    pub events: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Link {
    Unborn,
    Up,
    Down,
    /// The worker is back, and has yet to say which calls it has.
    Resuming,
}

pub(crate) struct StateMachine {
    now: fn() -> Instant,
    pub policy: Policy,
    pub effects: Effects,
    /// The worker's resident bytes at its last heartbeat.
    pub memory: Option<u64>,
    pub trace: Option<crate::trace::Track>,
    /// The load of the worker's host at its last heartbeat.
    pub load: Option<f64>,
    /// This is set if the worker is an agent, which runs many calls at once.
    agent: Option<Box<agent::Agent>>,
    inbox: Inbox<replies::Parcel>,
    outbox: Outbox,
    files: FileQueue,
    link: Link,
    heartbeats: Heartbeat,
    /// The bulk bytes moved by the last heartbeat, and how long a transfer has been stuck there.
    progress: (u64, Duration),
    /// Connections lost in mid-transfer since a transfer last got through.
    interruptions: u32,
    is_closing: bool,
    /// The last routine to reply took next to no time.
    was_brief: bool,
    /// A call that is both recalled and cancelled may be answered twice.
    has_recalled: bool,
    /// The heartbeat is set by the limits of the call whose turn it is.
    has_own_heartbeats: bool,
    /// The user has been warned that a call waits behind a callback.
    has_warned: bool,
    calls: Slab<Pending>,
    queue: VecDeque<CallId>,
    queued_bytes: u64,
    /// Calls that are `Sending` or `Sent`, oldest first.
    flight: VecDeque<CallId>,
    flight_bytes: u64,
    /// Calls that are `Storing`, oldest first.
    storing: VecDeque<(CallId, Reply)>,
    last_seq: u64,
    sending: Option<CallId>,
    callback: Option<Callback>,
    /// The results so far of the batch with this number, which has met a long task.
    part: Option<(u64, Vec<u8>)>,
    alarms: BTreeSet<(Instant, CallId, Alarm)>,
    stall: Stall,
    sleepers: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Stall {
    No,
    Until(Instant),
    Overdue,
}

impl StateMachine {
    pub fn new(now: fn() -> Instant, policy: Policy, files: FileQueue) -> Self {
        Self {
            now,
            policy,
            effects: Effects::default(),
            memory: None,
            trace: None,
            load: None,
            agent: None,
            inbox: Inbox::new(policy.max_size),
            outbox: Outbox::new(&files),
            files,
            link: Link::Unborn,
            heartbeats: Heartbeat::new(now(), Duration::ZERO),
            progress: Default::default(),
            interruptions: 0,
            is_closing: false,
            was_brief: false,
            has_recalled: false,
            has_own_heartbeats: false,
            has_warned: false,
            calls: Slab::new(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            flight: VecDeque::new(),
            flight_bytes: 0,
            storing: VecDeque::new(),
            last_seq: 0,
            sending: None,
            callback: None,
            part: None,
            alarms: BTreeSet::new(),
            stall: Stall::No,
            sleepers: 0,
        }
    }

    pub fn has_output(&self) -> bool {
        self.outbox.has_output()
    }

    /// Whether it reads nothing from the worker until a file has taken what has arrived.
    #[inline]
    pub fn waits_for_file(&self) -> bool {
        self.inbox.waits_for_file()
    }

    /// Whether a future or a set of sessions is waiting, and needs someone else to do the I/O.
    pub fn has_sleepers(&self) -> bool {
        self.sleepers > 0 || self.agent.as_ref().is_some_and(|it| it.waker.is_some())
    }

    pub fn has_unattended(&self) -> bool {
        let mut calls = (self.flight.iter().chain(&self.queue)).map(|&id| &self.calls[id]);
        calls.any(|call| !call.submission.is_attended || call.released || call.verdict.is_some())
    }

    pub fn running(&self) -> Option<&Routine> {
        self.flight
            .front()
            .map(|&id| &self.calls[id].submission.routine)
    }

    pub fn is_running(&self) -> bool {
        !self.flight.is_empty()
    }

    /// Whether a call would be sent at once, and never again after a reconnection.
    pub fn is_free(&self) -> bool {
        !self.would_wait() && self.is_quiet() && !self.policy.resumable
    }

    fn would_wait(&self) -> bool {
        self.link != Link::Up || self.is_running() || !self.queue.is_empty()
    }

    /// Whether a call of this size would keep its caller waiting, and there is room to copy it.
    pub fn should_copy(&self, size: u64) -> bool {
        (self.would_wait() || (self.policy.resumable && size <= CHEAP_COPY))
            && self.queued_bytes + size <= QUEUE_BYTES
    }

    pub fn start(&mut self, submission: Submission) -> CallId {
        let (size, overall) = (submission.message.size(), submission.timeout);
        let start = submission.timeouts.as_ref().and_then(|own| own.start);
        let made = (submission.is_timed || self.trace.is_some()).then(self.now);
        let is_next = self.link == Link::Up && self.flight.is_empty() && self.queue.is_empty();
        let id = self.calls.insert(Pending {
            is_borrowed: submission.message.is_borrowed(),
            is_confirmed: false,
            is_recalled: false,
            notice: Notice::None,
            stats: Stats {
                bytes_sent: submission.message.wire_size(),
                ..Stats::default()
            },
            submission,
            stage: Stage::Queued,
            seq: 0,
            size,
            alarms: Default::default(),
            made,
            turn: made.filter(|_| is_next),
            verdict: None,
            outcome: None,
            waker: None,
            task: None,
            reminders: (0, 0),
            released: false,
        });
        self.arm(id, Alarm::Overall, overall);
        self.arm(id, Alarm::Start, start);
        self.queue.push_back(id);
        self.queued_bytes += size;
        self.effects.changed = true;
        id
    }

    /// Ends the loan of the caller's inputs, and returns whether it could. It can once they have
    /// been sent for good, or if `may_queue` is set and their copies fit in the queue.
    pub fn release_inputs(&mut self, id: CallId, may_queue: bool) -> bool {
        let room = self.queued_bytes <= QUEUE_BYTES && self.queue.len() <= QUEUE_CALLS;
        let call = &mut self.calls[id];
        let is_done = match call.stage {
            Stage::Storing | Stage::Over => true,
            Stage::Sent => {
                !(self.policy.resumable && call.is_borrowed)
                    || call.is_confirmed
                    || call.verdict.is_some()
            }
            _ => may_queue && room && !call.is_borrowed,
        };
        if is_done {
            let outputs = std::mem::take(&mut call.submission.loan).into_outputs();
            if call.submission.results_on_loan {
                call.submission.loan = outputs;
            }
        }
        is_done
    }

    /// The call that still has the token of this loan.
    pub fn holder_of(&self, loan: LoanNumber) -> Option<CallId> {
        let mut calls = self.calls.iter();
        calls.find_map(|(id, call)| (call.submission.loan.number() == Some(loan)).then_some(id))
    }

    /// Cancels a call, and ends its loan at once.
    pub fn revoke(&mut self, id: CallId) {
        self.stop(
            id,
            Error::new(ErrorKind::Cancelled, "the call was cancelled"),
        );
        if let Some(call) = self.calls.get_mut(id) {
            call.submission.loan = ExtendedToken::default();
        }
    }

    /// Exchanges a call's token with its owner's, as a poll starts and as it ends.
    pub fn swap_loan(&mut self, id: CallId, loan: &mut ExtendedToken) {
        std::mem::swap(&mut self.calls[id].submission.loan, loan);
    }

    pub fn stats(&self, id: CallId) -> Stats {
        self.calls[id].stats
    }

    pub fn standing(&self, id: CallId) -> Standing {
        match self.calls[id].stage {
            Stage::Over => Standing::Over,
            Stage::Storing => Standing::Running,
            Stage::Sent if self.flight.front() == Some(&id) => Standing::Running,
            _ if self.calls[id].outcome.is_some() => Standing::Over,
            _ if self.link == Link::Unborn => Standing::Unconnected,
            _ => Standing::Behind,
        }
    }

    /// Whether any of the call has gone to the worker.
    pub fn has_left(&self, id: CallId) -> bool {
        self.calls[id].seq != 0
    }

    pub fn outcome(&self, id: CallId) -> Option<&Result<Reply>> {
        self.calls[id].outcome.as_ref()
    }

    pub fn take_outcome(&mut self, id: CallId) -> Option<Result<Reply>> {
        self.calls[id].outcome.take()
    }

    pub fn take_part(&mut self, id: CallId) -> Option<Vec<u8>> {
        self.part
            .take_if(|it| it.0 == self.calls[id].seq)
            .map(|it| it.1)
    }

    pub fn has_part(&self, id: CallId) -> bool {
        self.part
            .as_ref()
            .is_some_and(|it| it.0 == self.calls[id].seq)
    }

    pub fn set_waker(&mut self, id: CallId, waker: Option<&Waker>) {
        let slot = &mut self.calls[id].waker;
        self.sleepers = self.sleepers + usize::from(waker.is_some()) - usize::from(slot.is_some());
        *slot = waker.cloned();
    }

    /// Cancels a call. One that has been sent ends when the worker says so, with `why`.
    pub fn stop(&mut self, id: CallId, why: Error) {
        self.effects.changed = true;
        self.collect_transfer();
        match self.calls[id].stage {
            Stage::Queued => {
                // Many calls are dropped oldest first or newest first; both must be quick.
                if self.queue.pop_back_if(|last| *last == id).is_none() {
                    self.queue
                        .iter()
                        .position(|&queued| queued == id)
                        .and_then(|at| self.queue.remove(at));
                }
                self.queued_bytes -= self.calls[id].size;
                self.finish(id, Err(why));
            }
            Stage::Sending => match self.withdraw() {
                Some(_) => self.finish(id, Err(why)),
                None => self.stop(id, why),
            },
            Stage::Parked => self.finish(id, Err(why)),
            Stage::Sent => {
                let call = &mut self.calls[id];
                if call.verdict.is_none() {
                    let seq = call.seq;
                    self.inbox.discard(seq, || why.clone());
                    call.verdict = Some(why);
                    self.signal(Kind::Cancel, seq);
                }
                self.refuse_callback(id);
            }
            Stage::Storing => self.abandon_files(id, why),
            Stage::Over => {}
        }
    }

    /// Cancels a call unless its routine has started, in which case it ends as usual.
    pub fn recall(&mut self, id: CallId) {
        self.collect_transfer();
        if self.calls[id].stage == Stage::Sending && self.withdraw().is_some() {
            self.calls[id].stage = Stage::Parked;
        }
        let call = &mut self.calls[id];
        if call.stage == Stage::Storing {
            return;
        }
        if call.stage != Stage::Sent {
            self.stop(
                id,
                Error::new(ErrorKind::Cancelled, "the call was cancelled"),
            );
        } else if !std::mem::replace(&mut call.is_recalled, true) {
            let seq = call.seq;
            self.has_recalled = true;
            self.signal(Kind::Recall, seq);
        }
    }

    /// The owner is done with the call, and its memory is never touched again. The runner comes
    /// back to be dropped outside the lock.
    pub fn release(&mut self, id: CallId) -> Option<Runner> {
        self.set_waker(id, None);
        if self.calls[id].stage != Stage::Over {
            self.stop(id, Error::new(ErrorKind::Cancelled, "the call was dropped"));
        }
        let call = &mut self.calls[id];
        let runner = call.submission.runner.take();
        (call.released, call.submission.loan) = (true, ExtendedToken::default());
        if call.stage == Stage::Over {
            self.calls.remove(id);
        }
        runner
    }

    /// Ends every call at once with `why`, and tells the worker to exit.
    pub fn close(&mut self, why: &Error) {
        // The newest ends first, so that the worker starts no call as an older one is cancelled.
        let parked = self
            .calls
            .iter()
            .filter(|(_, call)| call.stage == Stage::Parked)
            .map(|(id, _)| id);
        let ids: Vec<CallId> = (self.storing.iter().map(|(id, _)| id))
            .chain(&self.flight)
            .chain(&self.queue)
            .copied()
            .chain(parked)
            .collect();
        ids.into_iter()
            .rev()
            .for_each(|id| self.detach(id, why.clone()));
        self.signal(Kind::Close, 0);
        (self.is_closing, self.effects.changed) = (true, true);
    }

    /// The connection is gone: every call ends with `why`, unless all of its reply has arrived.
    pub fn fail_all(&mut self, why: &Error) {
        self.disconnect();
        (
            self.queue,
            self.flight,
            self.queued_bytes,
            self.flight_bytes,
        ) = Default::default();
        let live = self
            .calls
            .iter()
            .filter(|(_, call)| !matches!(call.stage, Stage::Storing | Stage::Over));
        for id in live.map(|(id, _)| id).collect::<Vec<_>>() {
            self.finish(id, Err(why.clone()));
        }
    }

    /// Stops a call and gives its outcome now, without waiting for the worker.
    fn detach(&mut self, id: CallId, why: Error) {
        self.stop(id, why);
        if let Some(call) = self
            .calls
            .get_mut(id)
            .filter(|call| call.stage == Stage::Sent)
        {
            call.outcome = call.verdict.clone().map(Err);
            self.wake(id);
        }
    }

    fn finish(&mut self, id: CallId, outcome: Result<Reply>) {
        self.trace_end(id, &outcome, false);
        self.wake(id);
        if !self.alarms.is_empty() {
            Alarm::ALL
                .into_iter()
                .for_each(|alarm| self.disarm(id, alarm));
        }
        self.callback.take_if(|callback| callback.id == id);
        let call = &mut self.calls[id];
        call.outcome = Some(call.verdict.take().map_or(outcome, Err));
        (call.stage, call.submission.message) = (Stage::Over, Outgoing::default());
        if call.released {
            self.calls.remove(id);
        }
    }

    fn wake(&mut self, id: CallId) {
        self.effects.changed = true;
        if let Some(agent) = &mut self.agent {
            agent.changed.push(id);
            self.effects.wake.extend(agent.waker.take());
        }
        if let Some(waker) = self.calls[id].waker.take() {
            self.sleepers -= 1;
            self.effects.wake.push(waker);
        }
    }
}
