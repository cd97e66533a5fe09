//! The worker's side of the protocol, with no I/O: its queue, the running call and its replies.
//! [`requests`] handles what comes in.

mod requests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{Catalog, Fault, Offered, Served};
use crate::data::Pool;
use crate::marshal::callee::Activation;
use crate::marshal::caller::{self, Plan, Results, Stores};
use crate::marshal::{self, Scratch, Signature};
use crate::store::Chore;
use crate::store::order::Binding;
use crate::wire::{
    Inbox, Kind, Label, Outbox, Outgoing, Pulse, Status, Terms, WINDOW_CALLS, WorkerTimes,
};
use crate::{Arg, Error, ErrorKind, Result};

/// While it computes a worker beats at least this often, so that its memory use is known.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

/// What the machine needs from its process.
pub(crate) struct Surroundings {
    pub catalog: &'static Catalog,
    pub scratch: Arc<Scratch>,
    /// Shared with the routine, which reads it without the lock.
    pub cancelled: Arc<AtomicBool>,
    pub now: fn() -> Instant,
    pub memory: fn() -> Option<u64>,
}

pub(crate) struct Machine {
    host: Surroundings,
    terms: Terms,
    pub pool: Pool,
    inbox: Inbox<requests::Parcel>,
    outbox: Outbox,
    pulse: Pulse,
    /// The last call that has arrived whole. No call up to it is ever taken again.
    pub last_seq: u64,
    queue: VecDeque<Queued>,
    queued_bytes: u64,
    running: Option<Running>,
    last_ask: u64,
    /// Replies pass through these three in order.
    unsent: VecDeque<Kept>,
    replying: Option<(u64, WorkerTimes)>,
    /// The last chore that was answered out of turn.
    ahead: Option<u64>,
    unacked: VecDeque<Kept>,
    acked: u64,
    /// The client has yet to say, on a new connection, which replies it has.
    is_resuming: bool,
    closing: bool,
}

/// A call to run.
pub(crate) struct Task {
    pub offered: &'static Offered,
    pub activation: Activation,
    /// The parameters that data handles stand for.
    pub bindings: Vec<Binding>,
    /// It is there if a pool has sent the call.
    pub label: Option<Label>,
}

struct Queued {
    seq: u64,
    size: u64,
    work: Work,
}

enum Work {
    Run(Task),
    Chore(Box<Chore>),
    /// Reply with the interface, under this status.
    Describe(Status),
    Fail(Error),
}

struct Running {
    seq: u64,
    /// `None` for a chore.
    offered: Option<&'static Offered>,
    scalars: Vec<Option<i64>>,
    since: Instant,
    in_callbacks: Duration,
    asked: Option<Asked>,
    answer: Option<Result<Results>>,
}

struct Asked {
    position: usize,
    plan: Plan,
    since: Instant,
    /// `None` while the outbox has it.
    message: Option<Outgoing>,
    is_sent: bool,
}

struct Kept {
    seq: u64,
    times: WorkerTimes,
    is_ahead: bool,
    message: Outgoing,
}

/// What the main thread should do.
pub(crate) enum Next {
    Run(Task),
    Chore(Box<Chore>),
    Close,
}

impl Machine {
    pub fn new(host: Surroundings, terms: Terms) -> Self {
        let mut machine = Self {
            pool: Pool::default(),
            inbox: Inbox::new(terms.max_size),
            outbox: Outbox::default(),
            pulse: Pulse::new((host.now)(), terms.interval),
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
            host,
            terms,
        };
        machine.report_memory();
        machine
    }

    pub fn has_output(&self) -> bool {
        self.outbox.has_output()
    }

    /// Gives nothing until the last reply has left, so that it never waits behind another call.
    pub fn next(&mut self) -> Option<Next> {
        // The next routine could rewrite a file that may have to be sent again.
        let needs_files =
            |reply: &Kept| self.terms.reconnect.is_some() && reply.message.is_borrowed();
        let last = self.unacked.iter().rfind(|reply| !reply.is_ahead);
        if self.has_output() || self.is_resuming || last.is_some_and(needs_files) {
            return None;
        }
        if self.closing {
            self.host.cancelled.store(false, Ordering::Relaxed);
            return Some(Next::Close);
        }
        let Queued { seq, size, work } = self.queue.pop_front()?;
        self.queued_bytes -= size;
        let reply = match work {
            Work::Run(mut task) => {
                let signature = Signature::of(task.offered.routine.method());
                match task
                    .activation
                    .prepare(signature, &mut self.pool, &self.host.scratch)
                {
                    Ok(()) => {
                        let scalars = std::mem::take(&mut task.activation.scalars);
                        self.begin(seq, Some(task.offered), scalars);
                        return Some(Next::Run(task));
                    }
                    Err(error) => Err(error),
                }
            }
            Work::Chore(chore) => {
                self.begin(seq, None, Vec::new());
                return Some(Next::Chore(chore));
            }
            Work::Describe(status) => {
                marshal::with_bytes(status, self.host.catalog.interface.to_description().into())
            }
            Work::Fail(error) => Err(error),
        };
        self.reply(seq, WorkerTimes::default(), reply);
        None
    }

    #[inline]
    fn begin(&mut self, seq: u64, offered: Option<&'static Offered>, scalars: Vec<Option<i64>>) {
        self.running = Some(Running {
            seq,
            offered,
            scalars,
            since: (self.host.now)(),
            in_callbacks: Duration::ZERO,
            asked: None,
            answer: None,
        });
        self.host.cancelled.store(false, Ordering::Relaxed);
    }

    /// Replies to the running call.
    pub fn finish(&mut self, task: Task, served: Served) {
        self.conclude(|pool| match served {
            Ok(()) => {
                let bound: Vec<_> = task.bindings.iter().map(Binding::bound).collect();
                let signature = Signature::of(task.offered.routine.method()).with(&bound);
                task.activation.reply(signature, pool)
            }
            Err(Fault::Raised(bytes)) => marshal::with_bytes(Status::Raised, bytes),
            Err(Fault::Failed(error)) => Err(error),
        });
    }

    pub fn finish_chore(&mut self, answer: Result<Vec<u8>>) {
        self.conclude(|_| marshal::with_bytes(Status::Returned, answer?));
    }

    #[inline]
    fn conclude(&mut self, reply: impl FnOnce(&mut Pool) -> Result<Outgoing>) {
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
        let reply = match self.host.cancelled.load(Ordering::Relaxed) {
            true => Err(cancelled()),
            false => reply(&mut self.pool),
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

    /// While a routine runs, answers one chore that `answer` can do meanwhile. Returns whether it did.
    pub fn overtake(&mut self, answer: impl Fn(&Chore) -> Option<Result<Vec<u8>>>) -> bool {
        let is_free = self.replying.is_none() && self.unsent.is_empty() && !self.is_resuming;
        if self.running.is_none() || !is_free || self.unacked.len() >= WINDOW_CALLS {
            return false;
        }
        let answered = |(at, queued): (usize, &Queued)| match &queued.work {
            Work::Chore(chore) => Some((at, queued.seq, answer(chore)?)),
            _ => None,
        };
        let Some((at, seq, answer)) = self.queue.iter().enumerate().find_map(answered) else {
            return false;
        };
        self.queued_bytes -= self.queue.remove(at).map_or(0, |queued| queued.size);
        let reply = answer.and_then(|bytes| marshal::with_bytes(Status::Returned, bytes));
        self.unsent.push_back(Kept {
            seq,
            times: WorkerTimes::default(),
            is_ahead: true,
            message: reply.unwrap_or_else(|error| marshal::failure(&error)),
        });
        self.feed();
        true
    }

    /// Starts a callback. The arguments must stay on loan until there is an answer.
    pub fn ask<'a>(
        &mut self,
        position: usize,
        args: impl FnOnce(Signature<'_>) -> Result<Vec<Arg<'a, 'a>>>,
    ) -> Result<Stores<'a>> {
        let misused = || Error::new(ErrorKind::Callback, "a callback was used outside its call");
        let running = self.running.as_mut().ok_or_else(misused)?;
        if self.host.cancelled.load(Ordering::Relaxed) {
            return Err(cancelled());
        }
        let method = running.offered.ok_or_else(misused)?.routine.method();
        let signature =
            Signature::of_callback(method, position, &running.scalars).ok_or_else(misused)?;
        let request = args(signature)
            .and_then(|args| caller::request(signature, position as u64, args, self.terms.max_size))
            .map_err(|error| {
                error.within(format_args!("callback `{}`", method.params[position].name))
            })?;
        let (plan, message) = (request.plan, Some(request.message));
        running.asked = Some(Asked {
            position,
            plan,
            since: (self.host.now)(),
            message,
            is_sent: false,
        });
        self.last_ask += 1;
        self.feed();
        Ok(request.stores)
    }

    /// The running call's integer scalars, which size its callbacks' arrays.
    pub fn scalars(&self) -> Vec<Option<i64>> {
        (self.running.as_ref()).map_or_else(Vec::new, |it| it.scalars.clone())
    }

    pub fn take_answer(&mut self) -> Option<Result<Results>> {
        self.running.as_mut()?.answer.take()
    }

    pub fn next_beat(&self) -> Instant {
        self.pulse.next()
    }

    /// Sends a heartbeat if one is due. An error means that the connection is as good as lost.
    pub fn beat(&mut self, now: Instant) -> Result<()> {
        let most = if self.running.is_some() {
            BUSY_INTERVAL
        } else {
            Duration::MAX
        };
        self.pulse.set_interval(self.terms.interval.min(most));
        if self.pulse.beat(now, &mut self.outbox).is_some() {
            self.report_memory();
        }
        // One that can dial again must do so before the client gives up, however slow the link.
        let adapt = |least| {
            if self.terms.reconnect.is_some() {
                least
            } else {
                self.pulse.adapt(least)
            }
        };
        match self.terms.silence.map(adapt) {
            Some(allowed) if self.pulse.silence() >= allowed => Err(Error::new(
                ErrorKind::HeartbeatTimeout,
                format!("the client was silent for {allowed:?}"),
            )),
            _ => Ok(()),
        }
    }

    /// There is a new connection: all that was half sent or half received on the old one is void.
    pub fn reconnect(&mut self) {
        if let Some(message) = std::mem::take(&mut self.outbox).into_transfer() {
            self.keep(message);
        }
        self.inbox = Inbox::new(self.terms.max_size);
        self.pulse = Pulse::new((self.host.now)(), self.terms.interval);
        self.unacked.append(&mut self.unsent);
        self.unsent = std::mem::take(&mut self.unacked);
        self.asked()
            .into_iter()
            .for_each(|asked| asked.is_sent = false);
        self.is_resuming = true;
        self.outbox.signal(Kind::Resume, self.last_seq);
    }

    fn report_memory(&mut self) {
        if let Some(bytes) =
            (self.host.memory)().filter(|_| self.outbox.unsent() < crate::wire::CHUNK)
        {
            self.outbox.signal(Kind::Memory, bytes);
            self.outbox
                .signal(Kind::Load, crate::Machine::of_this_process().load.to_bits());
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
            self.outbox.fill();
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
                let later = self
                    .unacked
                    .iter()
                    .rev()
                    .take_while(|it| it.seq > seq)
                    .count();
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
        if let (Some((signature, plan)), Ok(results)) = (running.callback(), &mut answer) {
            answer = plan.complete(signature, results).and(answer);
        }
        running.in_callbacks += running
            .asked
            .take()
            .map_or(Duration::ZERO, |asked| (self.host.now)() - asked.since);
        running.answer = Some(answer);
    }
}

impl Running {
    fn callback(&self) -> Option<(Signature<'_>, &Plan)> {
        let Asked { position, plan, .. } = self.asked.as_ref()?;
        Some((
            Signature::of_callback(self.offered?.routine.method(), *position, &self.scalars)?,
            plan,
        ))
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}
