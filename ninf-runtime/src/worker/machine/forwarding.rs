//! An agent's calls, which it passes on to its own workers and answers in any order.

use std::collections::BTreeSet;
use std::time::Duration;

use ninf_model::Method;

use super::{Dispatch, Queued, Running, StateMachine, Task, Work, cancelled};
use crate::wire::{Outgoing, Status, WorkerTimes};
use crate::{Error, Result, marshal};

#[derive(Default)]
pub(super) struct Forwarded {
    /// The calls that have been taken and have no reply.
    open: BTreeSet<u64>,
    /// What the client has said since the last calls were taken.
    stops: Vec<(u64, Stop)>,
    pub share: Option<u64>,
    /// The reply to the call that is in a callback waits for the answer, as the client expects.
    held: Option<(WorkerTimes, Result<Outgoing>)>,
}

/// How firmly the client wants a call ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Recall,
    Cancel,
    Force,
}

/// What an agent has to do, each with the number of its call.
pub(crate) enum Taken<D: Dispatch> {
    Run(u64, Task<D>),
    Operation(u64, Box<D::ReceivedOperation>),
    Describe(u64),
    Stop(u64, Stop),
    /// The number is that of a `Share` frame.
    Share(u64),
    Close,
}

impl<D: Dispatch> StateMachine<D> {
    /// Makes this the machine of an agent, which uses `take_all` in place of `next`.
    pub fn forward(&mut self) {
        self.forwarded = Some(Box::default());
    }

    /// Takes all that has arrived, in order.
    pub fn take_all(&mut self) -> Vec<Taken<D>> {
        let Some(mut forwarded) = self.forwarded.take() else {
            return Vec::new();
        };
        let mut all = Vec::from_iter(forwarded.share.take().map(Taken::Share));
        all.extend(
            forwarded
                .stops
                .drain(..)
                .map(|(seq, how)| Taken::Stop(seq, how)),
        );
        let queue = self.queue.split_off(if self.is_resuming {
            self.queue.len()
        } else {
            0
        });
        forwarded.open.extend(queue.iter().map(|it| it.seq));
        self.forwarded = Some(forwarded);
        for Queued { seq, size, work } in queue {
            self.queued_bytes -= size;
            match work {
                Work::Run(task) => all.push(Taken::Run(seq, task)),
                Work::ReceivedOperation(operation) => all.push(Taken::Operation(seq, operation)),
                Work::Describe(Status::Returned) => all.push(Taken::Describe(seq)),
                Work::Describe(status) => {
                    let reply = marshal::with_bytes(status, self.host.catalog.describe().into());
                    self.finish_forwarded(seq, WorkerTimes::default(), reply);
                }
                Work::Batch(_) => {
                    let refusal = Err(Error::argument("an agent takes no batch"));
                    self.finish_forwarded(seq, WorkerTimes::default(), refusal);
                }
                Work::Fail(error) => self.finish_forwarded(seq, WorkerTimes::default(), Err(error)),
            }
        }
        all.extend(self.closing.then_some(Taken::Close));
        all
    }

    pub fn finish_forwarded(&mut self, seq: u64, times: WorkerTimes, reply: Result<Outgoing>) {
        let Some(forwarded) = &mut self.forwarded else {
            return;
        };
        forwarded.open.remove(&seq);
        let check = |message: Outgoing| {
            marshal::check_size(message.size(), self.terms.max_size).map(|()| message)
        };
        let reply = reply.and_then(check);
        match self.running.as_ref().is_some_and(|it| it.seq == seq) {
            true => forwarded.held = Some((times, reply)),
            false => self.reply(seq, times, reply),
        }
    }

    /// Has this call count as the running one, so that it can [ask](Self::ask).
    pub fn begin_callback(
        &mut self,
        seq: u64,
        method: &'static Method,
        scalars: &[Option<i64>],
    ) -> Result<()> {
        if !self
            .forwarded
            .as_ref()
            .is_some_and(|it| it.open.contains(&seq))
        {
            return Err(cancelled());
        }
        self.running = Some(Running {
            seq,
            method: Some(method),
            scalars: scalars.to_vec(),
            since: (self.host.now)(),
            in_callbacks: Duration::ZERO,
            asked: None,
            answer: None,
        });
        Ok(())
    }

    pub fn end_callback(&mut self) {
        let held = self.forwarded.as_mut().and_then(|it| it.held.take());
        if let (Some(running), Some((times, reply))) = (self.running.take(), held) {
            self.reply(running.seq, times, reply);
        }
    }

    /// Returns whether this is an agent, which has then dealt with it.
    pub(super) fn stop_forwarded(&mut self, seq: u64, how: Stop) -> bool {
        let Some(forwarded) = &mut self.forwarded else {
            return false;
        };
        if forwarded.open.contains(&seq) {
            forwarded.stops.push((seq, how));
        } else if self.queue.binary_search_by_key(&seq, |it| it.seq).is_ok() {
            self.unqueue(seq);
            self.reply(seq, WorkerTimes::default(), Err(cancelled()));
        }
        true
    }

    /// Drops a reply that the client has. It is usually the oldest.
    pub(super) fn forget_reply(&mut self, seq: u64) {
        for replies in [&mut self.unacked, &mut self.unsent] {
            if let Some(at) = replies.iter().position(|it| it.seq == seq) {
                replies.remove(at);
                return;
            }
        }
    }
}
