//! One of a pool's workers: sending it calls, and taking in its replies.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use ninf_scheduler::{Purpose, Reply, TaskId, Timing, WorkerId};

use super::agents::Agent;
use super::engine::Signal;
use super::graph::{InFlightData, Staging};
use super::is_loss;
use super::marshalled::MarshalledCall;
use super::state::State;
use super::task::Owner;
use crate::client::Worker;
use crate::client::worker_call::{Collected, Outcome, WorkerCall};
use crate::data::ExtendedToken;
use crate::flow::StoreGuard;
use crate::wire::{BATCH, DESCRIBE, Outgoing, Status, batch};
use crate::{Error, ErrorKind, Machine, Result, Stats};

pub(super) struct Member {
    /// The calls whose replies have not been collected, in the order that the schedule has.
    pub flight: VecDeque<Attempt>,
    /// The task that was last sent to it with a loan, until its reply has been collected.
    pub lent: Option<TaskId>,
    pub worker: Arc<Worker>,
    /// This is set if the worker is an agent, with workers of its own.
    pub agent: Option<Box<Agent>>,
    /// Members are numbered in the order that they were started.
    pub number: u64,
    pub site: usize,
    /// The program's file had changed before this launch, which therefore did not use that file.
    pub is_after_change: bool,
    /// The name of the worker's host is known once the worker has answered.
    pub host: Option<String>,
    pub machine: Machine,
    /// The member is in the pool's [`touched`](State::touched) list.
    pub is_touched: bool,
    /// An attempt may end before those ahead of it.
    is_out_of_turn: bool,
    /// `replied` is raised by a reply, and `summoned` by a change to data.
    replied: Arc<Flag>,
    summoned: Arc<Flag>,
    /// The store is made with the member's first call that has data handles.
    pub store: Option<StoreGuard>,
    pub staging: Option<Staging>,
    /// The ids of the stores that this worker could not reach.
    pub unreachable: HashSet<u64>,
    pub frees: VecDeque<WorkerCall<'static>>,
    /// This thread fetches the worker's data when there is no time left to move it.
    pub rescuer: Option<std::thread::JoinHandle<()>>,
}

pub(super) struct Attempt {
    pub purpose: Purpose,
    pub worker_call: WorkerCall<'static>,
    /// This is dropped after the call, so that what frees a replica is sent after the cancel.
    pub data_in_flight: InFlightData,
}

struct Flag {
    is_raised: AtomicBool,
    worker: WorkerId,
    signal: Arc<Signal>,
}

impl Flag {
    fn is_raised(&self) -> bool {
        self.is_raised.load(Ordering::Acquire)
    }

    fn lower(&self) {
        if self.is_raised() {
            self.is_raised.swap(false, Ordering::AcqRel);
        }
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        if !self.is_raised.swap(true, Ordering::AcqRel) {
            self.signal.post(self.worker);
        }
        self.signal.raise();
    }
}

impl Member {
    pub fn new(id: WorkerId, worker: Arc<Worker>, signal: &Arc<Signal>) -> Self {
        let flag = || Flag {
            is_raised: false.into(),
            worker: id,
            signal: signal.clone(),
        };
        Self {
            flight: VecDeque::new(),
            lent: None,
            worker,
            agent: None,
            number: 0,
            site: 0,
            is_after_change: false,
            host: None,
            machine: Machine::default(),
            is_touched: false,
            is_out_of_turn: false,
            replied: flag().into(),
            summoned: flag().into(),
            store: None,
            staging: None,
            unreachable: HashSet::new(),
            frees: VecDeque::new(),
            rescuer: None,
        }
    }

    pub fn send(
        &mut self,
        purpose: Purpose,
        marshalled: &MarshalledCall,
        (message, loan): (Outgoing, ExtendedToken),
        data_in_flight: InFlightData,
    ) -> Result<()> {
        let deadline = marshalled
            .deadline
            .filter(|_| matches!(purpose, Purpose::Task(_)));
        let (message, timeouts) = match &self.agent {
            Some(agent) => (agent.wrap(marshalled, purpose, message), None),
            None => (message, marshalled.timeouts.clone()),
        };
        let worker_call = WorkerCall::again(
            &self.worker.connection,
            &marshalled.routine,
            (message, marshalled.plan.share(), loan),
            deadline.map(|end| whole_millis(end.saturating_duration_since(Instant::now()))),
            timeouts,
            marshalled.answerer.as_ref(),
        )?;
        self.is_out_of_turn =
            (self.is_out_of_turn && !self.flight.is_empty()) || deadline.is_some();
        self.flight.push_back(Attempt {
            purpose,
            worker_call,
            data_in_flight,
        });
        Ok(())
    }

    /// Returns a waker that makes the pool's next step check this member's data.
    pub fn waker(&self) -> Waker {
        self.summoned.clone().into()
    }

    pub fn has_news(&self) -> bool {
        self.replied.is_raised() || self.summoned.is_raised()
    }

    fn has_part(&self) -> bool {
        let front = self.flight.front().map(|it| &it.worker_call);
        front.is_some_and(|it| it.routine().is_batch() && it.has_part())
    }

    /// Lists the member, so that this step sets its waker or the next step checks it.
    pub fn touch(&mut self, touched: &mut Vec<WorkerId>) {
        if !std::mem::replace(&mut self.is_touched, true) {
            touched.push(self.replied.worker);
        }
    }

    /// Flushes lingering calls, and asks to be woken when the attempt at `position` ends. `None`
    /// sets no waker, which would bring in a thread to read. Returns whether the member has news.
    pub fn watch(&self, position: Option<usize>) -> bool {
        self.replied.lower();
        let has_ended = match position {
            _ if self.agent.is_some() => {
                self.flight.back().inspect(|it| it.worker_call.flush());
                let waker = position.map(|_| self.replied.clone().into());
                self.worker.connection.lock().machine.watch_calls(waker)
            }
            Some(at) => (self.flight[at]
                .worker_call
                .probe(Some(&self.replied.clone().into())))
            .is_some(),
            None => {
                self.flight.back().inspect(|it| it.worker_call.flush());
                false
            }
        };
        has_ended || self.summoned.is_raised() || self.has_part()
    }
}

impl State {
    /// An error here or in the next two functions means that the worker is lost.
    pub(super) fn send(&mut self, id: WorkerId, purpose: Purpose) -> Result<()> {
        let marshalled = match purpose {
            Purpose::Task(task) => &self.tasks[task].marshalled,
            Purpose::Setup(at) => &self.setups[at].marshalled,
            Purpose::Probe | Purpose::Transfer => &self.probe,
        };
        if let (Some(hook), Purpose::Task(task)) = (&self.on_send, purpose)
            && let Some(Owner::Sweep { slot, .. }) = self.tasks[task].owner
            && !marshalled.hints.is_repeatable
        {
            hook(slot)?;
        }
        let member = &mut self.members[id];
        member.touch(&mut self.touched);
        let message = match (&marshalled.loan, purpose) {
            (Some(loan), Purpose::Task(task)) => {
                let is_local = self.places[member.site].spec.is_local;
                let taken = loan.take(&marshalled.message, (&member.worker.connection, is_local));
                let (message, token) = taken.inspect_err(|_| self.schedule.cancel(task, true))?;
                member.lent = token.number().map(|_| task).or(member.lent);
                (marshalled.labelled(&message), token)
            }
            _ => (
                marshalled.labelled(&marshalled.message),
                ExtendedToken::default(),
            ),
        };
        member.send(purpose, marshalled, message, InFlightData::None)
    }

    fn collect(&mut self, id: WorkerId) -> Result<()> {
        self.members[id].summoned.lower();
        self.take_in(id)?;
        self.members[id].free(false);
        self.stage(id)
    }

    /// Collects the replies of the attempts that have ended.
    pub(super) fn take_in(&mut self, id: WorkerId) -> Result<()> {
        self.members[id].replied.lower();
        if self.members[id].agent.is_some() {
            return self.take_in_any(id);
        }
        let mut at = 0;
        while let Some(attempt) = self.members[id].flight.get_mut(at) {
            // The result of a call with data means nothing until those before it are known.
            let is_early = (at > 0 && matches!(attempt.data_in_flight, InFlightData::CallData(_)))
                && !matches!(attempt.worker_call.probe(None), Some(Err(_)));
            let collected = if is_early {
                None
            } else {
                attempt.worker_call.collect(is_loss)?
            };
            let member = &mut self.members[id];
            match collected {
                Some(collected) => {
                    let attempt = member.flight.remove(at).expect("it was just collected");
                    self.take_reply(id, at, attempt, collected)?;
                }
                // Only attempts that were recalled, cancelled or timed end out of turn.
                None if is_early || member.is_out_of_turn => at += 1,
                None => break,
            }
        }
        if let Some(Attempt {
            purpose: Purpose::Task(task),
            worker_call,
            ..
        }) = self.members[id].flight.front()
            && worker_call.routine().is_batch()
            && let Some(rows) = worker_call.take_part()
            && let Some(Owner::Sweep { sweep, slot, .. }) = self.tasks[*task].owner
        {
            self.sweeps[sweep].parts.push((slot, rows));
            self.has_results = true;
        }
        Ok(())
    }

    /// As `take_in`, for an agent. It answers a call only after the transfers that the call needs.
    fn take_in_any(&mut self, id: WorkerId) -> Result<()> {
        let mut state = self.members[id].worker.connection.lock();
        state.receive();
        let (changed, mut taken) = (state.machine.take_changed(), Ok(()));
        drop(state);
        for call in changed {
            let flight = &mut self.members[id].flight;
            let Some(at) = flight
                .iter()
                .position(|it| it.worker_call.id() == Some(call))
            else {
                continue;
            };
            // The replies behind an error still count.
            taken = taken.and(match flight[at].worker_call.collect(is_loss) {
                Ok(Some(collected)) => {
                    let attempt = flight.remove(at).expect("it was just collected");
                    self.take_reply(id, at, attempt, collected)
                }
                other => other.map(drop),
            });
        }
        taken
    }

    /// Handles a member's replies and transfers, and removes the member if it is lost.
    pub(super) fn look_at(&mut self, id: WorkerId) {
        if self.members.contains_key(id) {
            (self.collect(id)).unwrap_or_else(|error| self.lose(id, error));
        }
    }

    fn take_reply(
        &mut self,
        id: WorkerId,
        at: usize,
        attempt: Attempt,
        collected: Collected,
    ) -> Result<()> {
        let Collected { outcome, stats } = collected;
        let kind = outcome.as_ref().err().map(Error::kind);
        let reply = match kind {
            None => Reply::Returned(Timing {
                compute: (stats.compute + stats.callbacks).as_secs_f64(),
                transfer: stats.transfer.as_secs_f64(),
                sent: stats.bytes_sent,
                received: stats.bytes_received,
            }),
            Some(ErrorKind::Spent) => Reply::NotRun,
            Some(ErrorKind::Cancelled) if self.schedule.was_recalled(id, at) => Reply::NotRun,
            Some(ErrorKind::Timeout | ErrorKind::Cancelled) => Reply::BrokenOff,
            Some(ErrorKind::Crashed) => Reply::Crashed,
            Some(_) => Reply::Failed,
        };
        if let (Some(agent), None) = (&mut self.members[id].agent, kind) {
            agent
                .known
                .insert(attempt.worker_call.routine().fingerprint());
        } else if kind == Some(ErrorKind::Spent) {
            self.schedule.outdate(id);
        }
        let taken = match attempt.purpose {
            Purpose::Task(task) => {
                self.members[id].lent.take_if(|it| *it == task);
                let outcome = (reply != Reply::NotRun).then_some(outcome);
                let outcome = self.complete(id, task, attempt.data_in_flight, outcome, &stats);
                self.take_outcome((id, at), task, reply, outcome, stats);
                return Ok(());
            }
            Purpose::Probe => outcome.and_then(|it| self.probed(id, &it)),
            Purpose::Setup(_) if reply == Reply::NotRun => Ok(()),
            Purpose::Setup(setup) => self.set_up(setup, outcome, stats),
            Purpose::Transfer => self.returned(id, attempt.data_in_flight, outcome, &stats),
        };
        self.schedule.replied(id, at, reply, self.now);
        taken
    }

    /// `outcome` is `None` if the task has not run.
    fn take_outcome(
        &mut self,
        (id, at): (WorkerId, usize),
        task: TaskId,
        reply: Reply,
        outcome: Option<Result<Outcome>>,
        stats: Stats,
    ) {
        let reply = match (reply, &outcome) {
            (_, None) => Reply::NotRun,
            (Reply::NotRun, Some(_)) => Reply::Failed,
            (reply, Some(_)) => reply,
        };
        if let Reply::Returned(_) = reply {
            let summary = &mut self.places[self.members[id].site].summary;
            // Asking for the interface is no call of the user's.
            summary.calls += match (self.tasks[task].marshalled.routine.fingerprint(), &outcome) {
                (DESCRIBE, _) => 0,
                (BATCH, Some(Ok(Outcome::Bytes(rows, _)))) => {
                    let has_returned =
                        |tag| !matches!(Status::from_tag(tag), Ok(Status::Failed(_)));
                    batch::rows(rows.bytes())
                        .filter(|it| has_returned(it.0.tag))
                        .count() as u64
                }
                _ => 1,
            };
            summary.busy += stats.compute + stats.callbacks;
        } else if reply == Reply::Crashed {
            // An agent says the same of a lost worker, which shows nothing unless it happens again.
            let call = &self.tasks[task].marshalled;
            if self.members[id].agent.is_none() || call.is_suspect.load(Ordering::Relaxed) {
                crate::lock(&self.labels).note_crash(call.routine.fingerprint());
            }
        }
        let fate = self.schedule.replied(id, at, reply, self.now);
        match outcome {
            Some(outcome) => self.meet_fate(task, fate, outcome, stats),
            None => self.forget_if_unused(task),
        }
    }

    fn probed(&mut self, id: WorkerId, outcome: &Outcome) -> Result<()> {
        if self.members[id].host.is_none() {
            self.welcome(id)?;
        }
        if let Outcome::Bytes(description, _) = outcome {
            crate::lock(&self.labels).learn(self.members[id].site, description.bytes());
        }
        Ok(())
    }

    /// Recalls or cancels a task on a worker, if that still has it.
    pub(super) fn interrupt(
        &mut self,
        id: WorkerId,
        task: TaskId,
        how: impl FnOnce(&WorkerCall<'_>),
    ) {
        let member = &mut self.members[id];
        if let Some(attempt) = (member.flight.iter()).rfind(|it| it.purpose == Purpose::Task(task))
        {
            how(&attempt.worker_call);
            member.is_out_of_turn = true;
            member.touch(&mut self.touched);
        }
    }
}

/// Rounds up, so that a timeout's message reads well.
fn whole_millis(time: Duration) -> Duration {
    let millis = time.as_micros().div_ceil(1000);
    Duration::from_millis(millis.try_into().unwrap_or(u64::MAX))
}
