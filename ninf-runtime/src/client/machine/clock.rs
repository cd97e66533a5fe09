//! All that happens because time has passed: calls' deadlines, heartbeats and stalls.

use std::time::{Duration, Instant};

use super::{CallId, Link, Pending, STALL, Stage, Stall, StateMachine};
use crate::wire::{Kind, interval_for};
use crate::{Error, ErrorKind, Result, Timeouts};

/// The least silence that is allowed unless the user says otherwise.
const LEAST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    /// The call's own timeout, which counts from when it was made.
    Overall,
    /// The limit on the wait for the worker to connect.
    Start,
    /// The execution timeout, which counts from when the call's turn came.
    Execution,
    /// The time that a routine may run on after its call was given up.
    Grace,
    /// A task has polled this call, and not the future whose callback holds it up.
    Reminder,
}

/// Whether the worker knows that a call has been given up. Only then does its grace run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Notice {
    None,
    /// The worker will know once it has answered the `Ping` with this token.
    OnItsWay(u64),
    Received,
}

impl Alarm {
    pub const ALL: [Self; 5] = [
        Self::Overall,
        Self::Start,
        Self::Execution,
        Self::Grace,
        Self::Reminder,
    ];
}

impl StateMachine {
    pub fn timeouts(&self) -> Timeouts {
        self.policy.timeouts
    }

    /// Lays `timeouts` over the handle's, for calls whose turn has not yet come.
    pub fn set_timeouts(&mut self, timeouts: Timeouts) {
        self.policy.timeouts = Timeouts {
            reconnect: None,
            ..timeouts
        }
        .over(self.policy.timeouts);
        self.adjust_heartbeats();
    }

    /// Cancels a call now, and ends its worker if the routine outlasts the grace.
    pub fn give_up(&mut self, id: CallId, why: Error) {
        self.detach(id, why);
        if self
            .calls
            .get(id)
            .is_some_and(|call| call.stage == Stage::Sent && call.notice == Notice::None)
        {
            self.give_notice(id);
        }
    }

    /// Follows a call's `Cancel`. On a link that may be down unnoticed, a `Pong` shows that it arrived.
    pub(super) fn give_notice(&mut self, id: CallId) {
        if self.is_agent() {
            // No `Pong` has this token, so the grace runs only in the agent.
            self.calls[id].notice = Notice::OnItsWay(u64::MAX);
            return self.signal(Kind::Force, self.calls[id].seq);
        }
        let token = self.heartbeats.token((self.now)());
        self.calls[id].notice = if self.policy.resumable {
            Notice::OnItsWay(token)
        } else {
            Notice::Received
        };
        if self.policy.resumable {
            self.signal(Kind::Ping, token);
        }
        self.note_turn();
    }

    pub(super) fn on_pong(&mut self, token: u64) {
        self.heartbeats.on_pong(token, (self.now)());
        for &id in self.flight.iter().filter(|_| self.link == Link::Up) {
            if matches!(self.calls[id].notice, Notice::OnItsWay(sent) if sent <= token) {
                self.calls[id].notice = Notice::Received;
            }
        }
        self.note_turn();
    }

    /// The next deadline of a call. A thread that blocks watches this itself.
    pub fn next_deadline(&self) -> Option<Instant> {
        let stall = if let Stall::Until(at) = self.stall {
            Some(at)
        } else {
            None
        };
        self.alarms
            .first()
            .map(|(at, ..)| *at)
            .into_iter()
            .chain(stall)
            .min()
    }

    pub fn next_beat(&self) -> Option<Instant> {
        matches!(self.link, Link::Resuming | Link::Up).then(|| self.heartbeats.next())
    }

    /// Acts on the deadlines that have passed. An error means that the worker must be ended.
    pub fn expire(&mut self, now: Instant) -> Result<()> {
        if matches!(self.stall, Stall::Until(at) if at <= now) {
            self.overtake(now);
        }
        while let Some(&(_, id, alarm)) = self.alarms.first().filter(|(at, ..)| *at <= now) {
            self.disarm(id, alarm);
            let (limits, submission) = (self.limits(id), &self.calls[id].submission);
            let late = |what: &str, limit: Option<Duration>| {
                format!("{what} of {:?}", limit.unwrap_or_default())
            };
            let (kind, why) = match alarm {
                Alarm::Overall => (
                    ErrorKind::Timeout,
                    late(
                        "the call did not end within its timeout",
                        submission.timeout,
                    ),
                ),
                Alarm::Execution => (
                    ErrorKind::Timeout,
                    late("the call ran past its execution timeout", limits.execution)
                        + "; raise `execution_timeout` if it needs longer",
                ),
                Alarm::Start if self.link != Link::Unborn => continue,
                Alarm::Start => (
                    ErrorKind::StartTimeout,
                    late(
                        "its worker did not connect within the call's start timeout",
                        limits.start,
                    ),
                ),
                Alarm::Reminder => {
                    self.remind(id);
                    continue;
                }
                Alarm::Grace => {
                    let (routine, grace) = (&submission.routine, limits.grace_limit());
                    let why = format!(
                        "it was ended, because {routine} ran on for {grace:?} after it was given up; see `cancel_grace`"
                    );
                    return Err(Error::new(ErrorKind::WorkerLost, why));
                }
            };
            match limits.keeps_worker {
                Some(true) => self.detach(id, Error::new(kind, why)),
                _ => self.give_up(id, Error::new(kind, why)),
            }
        }
        if self.next_beat().is_some() {
            self.beat(now)
        } else {
            Ok(())
        }
    }

    fn beat(&mut self, now: Instant) -> Result<()> {
        // While this end does not read, the worker cannot be heard, and is not to blame.
        let waits_for_file = self.inbox.waits_for_file();
        if waits_for_file {
            self.heartbeats.hear();
        }
        let Some(elapsed) = self.heartbeats.beat(now, &mut self.outbox) else {
            return Ok(());
        };
        self.time_callback(elapsed);
        // A blocked caller must take over whatever the socket has no room for.
        self.effects.changed |= self.outbox.backlog() > crate::wire::CHUNK;
        let limits = self.current_limits();
        let allowed = limits
            .heartbeat
            .unwrap_or_else(|| self.heartbeats.adapt(self.least_silence()));
        if self.heartbeats.silence() >= allowed.max(elapsed) {
            let why = format!(
                "it was silent for {allowed:?}, and was given up: its process is stopped, or its host or the \
                 network is down. If such pauses are normal, raise `heartbeat_timeout`"
            );
            return Err(Error::new(ErrorKind::HeartbeatTimeout, why));
        }
        let moved = self.outbox.bulk_moved() + self.inbox.bulk_moved();
        let is_stuck = (self.outbox.is_moving() || self.inbox.is_moving())
            && moved == self.progress.0
            && !waits_for_file;
        self.progress = (
            moved,
            if is_stuck {
                self.progress.1 + elapsed
            } else {
                Duration::ZERO
            },
        );
        if is_stuck && self.progress.1 >= limits.transfer_limit() {
            let why = format!(
                "a transfer made no progress for {:?}; check the network, or raise `transfer_timeout`",
                limits.transfer_limit()
            );
            return Err(Error::new(ErrorKind::TransferTimeout, why));
        }
        Ok(())
    }

    fn overtake(&mut self, now: Instant) {
        // The future is not to blame while its bytes wait for the link or for a disk.
        self.stall = if self.outbox.backlog() > 0 || self.outbox.waits_for_file() {
            Stall::Until(now + STALL)
        } else {
            Stall::Overdue
        };
        self.effects.changed = true;
        // A future overtakes in its own poll, after those before it have had theirs.
        let is_unpolled = |call: &Pending| call.waker.is_none() && !call.submission.while_polled;
        if self.queue.iter().any(|&id| is_unpolled(&self.calls[id])) {
            self.park_stalled();
        }
        (0..self.queue.len()).for_each(|at| self.wake(self.queue[at]));
    }

    /// Starts the clocks of the call whose turn has come. Call it when the flight has changed.
    pub(super) fn note_turn(&mut self) {
        self.trace_turn();
        let had_own_heartbeats = std::mem::take(&mut self.has_own_heartbeats);
        if let Some(&id) = self.flight.front() {
            let call = &mut self.calls[id];
            let own = call.submission.timeouts.as_deref();
            let execution = (own.and_then(|own| own.execution)).or(self.policy.timeouts.execution);
            let execution = execution.filter(|_| self.agent.is_none());
            self.has_own_heartbeats = own.is_some();
            call.turn = call.turn.or_else(|| call.made.map(|_| (self.now)()));
            if call.stage == Stage::Sent
                && call.verdict.is_none()
                && call.alarms[Alarm::Execution as usize].is_none()
            {
                self.arm(id, Alarm::Execution, execution);
            } else if call.notice == Notice::Received
                && call.alarms[Alarm::Grace as usize].is_none()
            {
                self.arm(id, Alarm::Grace, Some(self.limits(id).grace_limit()));
            }
        }
        if had_own_heartbeats || self.has_own_heartbeats {
            self.adjust_heartbeats();
        }
    }

    pub(super) fn adjust_heartbeats(&mut self) {
        self.heartbeats
            .set_interval(self.interval(self.current_limits()));
    }

    /// The longest time between heartbeats, which the worker can count on.
    pub fn longest_interval(&self) -> Duration {
        self.interval(Timeouts::new())
    }

    fn interval(&self, limits: Timeouts) -> Duration {
        let reconnect = self
            .policy
            .resumable
            .then(|| self.policy.timeouts.reconnect_limit());
        let shortest = [
            self.policy.first_heartbeat,
            limits.heartbeat,
            limits.transfer,
            reconnect,
        ]
        .into_iter()
        .flatten()
        .min();
        interval_for(shortest.unwrap_or(Duration::MAX))
    }

    /// A drop that nobody is told of looks like silence, and must get the same time.
    pub fn least_silence(&self) -> Duration {
        LEAST_SILENCE.max(if self.policy.resumable {
            self.policy.timeouts.reconnect_limit()
        } else {
            Duration::ZERO
        })
    }

    fn limits(&self, id: CallId) -> Timeouts {
        self.calls[id]
            .submission
            .timeouts
            .as_deref()
            .map_or(self.policy.timeouts, |own| own.over(self.policy.timeouts))
    }

    pub fn current_limits(&self) -> Timeouts {
        self.flight
            .front()
            .map_or(self.policy.timeouts, |&id| self.limits(id))
    }

    #[inline]
    pub(super) fn arm(&mut self, id: CallId, alarm: Alarm, limit: Option<Duration>) {
        if let Some(at) = limit.and_then(|limit| (self.now)().checked_add(limit)) {
            self.calls[id].alarms[alarm as usize] = Some(at);
            self.alarms.insert((at, id, alarm));
        }
    }

    pub(super) fn disarm(&mut self, id: CallId, alarm: Alarm) {
        if let Some(at) = self.calls[id].alarms[alarm as usize].take() {
            self.alarms.remove(&(at, id, alarm));
        }
    }
}
