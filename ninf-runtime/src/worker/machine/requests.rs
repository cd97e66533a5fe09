//! What the client sends: calls, answers to callbacks, and signals.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Batch, Dispatch, Queued, Request, Running, StateMachine, Stop, Task, Work};
use super::{cancelled, loan_of, loan_of_mut};
use crate::data::{Buffer, BufferHolder, Region};
use crate::marshal::callee::Activation;
use crate::marshal::caller::Results;
use crate::marshal::{self, Bound, Signature};
use crate::wire::tree::Forwarding;
use crate::wire::{
    BATCH, DESCRIBE, Endpoint, Envelope, Event, FORWARDED, Kind, LABELLED, Label, Sink, Source,
    Status, WINDOW_BYTES, WINDOW_CALLS,
};
use crate::{Error, ErrorKind, Result};

pub(super) enum Parcel<D: Dispatch> {
    Call(Queued<D>),
    Answer(Results),
    Refusal(ErrorKind, Buffer),
    Unreadable(Error),
}

impl<D: Dispatch> BufferHolder for Parcel<D> {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        match self {
            Self::Call(queued) => match &mut queued.work {
                Work::Run(task) => task.activation.values.find_buffer(region),
                Work::ReceivedOperation(operation) => operation.find_buffer(region),
                Work::Batch(_) | Work::Describe(_) | Work::Fail(_) => None,
            },
            Self::Answer(results) => results.find_buffer(region),
            Self::Refusal(_, text) => text.find_buffer(region),
            Self::Unreadable(_) => None,
        }
    }
}

impl<D: Dispatch> StateMachine<D> {
    fn acknowledge(&mut self, acked: u64) {
        self.acked = self.acked.max(acked);
        for replies in [&mut self.unacked, &mut self.unsent] {
            while let Some(reply) = replies.pop_front_if(|reply| reply.seq <= acked) {
                for source in reply.message.sources {
                    if let Source::Owned(buffer, _) = source
                        && let Some(buffer) = Arc::into_inner(buffer)
                    {
                        self.host.workspace.cache.give(buffer);
                    }
                }
            }
        }
    }

    fn recall(&mut self, seq: u64) {
        let running = self.running.as_ref().map(|running| running.seq);
        if running != Some(seq) && self.replying.map(|(replying, _)| replying) != Some(seq) {
            self.cancel(seq);
        }
    }

    fn cancel(&mut self, seq: u64) {
        if self
            .running
            .as_ref()
            .is_some_and(|running| running.seq == seq)
        {
            if !self.host.cancelled.swap(true, Ordering::Relaxed) {
                crate::worker::ON_CANCEL.get().inspect(|hook| hook());
            }
        } else if self.replying.is_some_and(|(replying, _)| replying == seq) {
            self.outbox
                .abandon(loan_of(self.running.as_ref()))
                .into_iter()
                .for_each(|_| self.abandoned(cancelled()));
        } else if (self.acked + 1..=self.last_seq).contains(&seq)
            && self
                .unacked
                .iter()
                .chain(&self.unsent)
                .all(|reply| reply.seq != seq)
        {
            self.unqueue(seq);
            // This reply is not kept, as there can be any number behind one long call. If it is
            // lost, the client cancels again.
            self.outbox
                .send(Kind::Reply, seq, 0, marshal::failure(&cancelled()));
        }
    }

    fn call(
        &mut self,
        seq: u64,
        envelope: Envelope,
        head: Range<usize>,
    ) -> Result<(Parcel<D>, Vec<Sink>)> {
        self.acknowledge(envelope.mark);
        let size = (Envelope::LEN + head.len()) as u64 + envelope.bulk;
        let oldest = match (&self.running, self.queue.front()) {
            (Some(_), _) => 0,
            (None, front) => front.map_or(size, |queued| queued.size),
        };
        let held = self.queue.len() >= WINDOW_CALLS
            || self.unacked.len() + self.unsent.len()
                > WINDOW_CALLS * (1 + usize::from(self.ahead.is_some()));
        let is_over_window = held || self.queued_bytes + size - oldest > WINDOW_BYTES;
        if seq <= self.last_seq || seq == u64::MAX || (is_over_window && self.forwarded.is_none()) {
            return Err(Error::protocol("the client sent a call out of turn"));
        }
        let (work, sinks) = match self.work(seq, envelope, head) {
            Ok(work) => work,
            Err(error) if error.kind() == ErrorKind::Protocol => return Err(error),
            Err(error) => (Work::Fail(error), Vec::new()),
        };
        Ok((Parcel::Call(Queued { seq, size, work }), sinks))
    }

    fn work(
        &self,
        seq: u64,
        envelope: Envelope,
        head: Range<usize>,
    ) -> Result<(Work<D>, Vec<Sink>)> {
        let (head, workspace) = (self.inbox.head(head), &*self.host.workspace);
        let (forwarding, tag, head) = match envelope.tag {
            FORWARDED if self.forwarded.is_some() => {
                let (mut forwarding, tag, head) = Forwarding::take_off(head)?;
                (forwarding.routine.take()).map_or(Ok(()), |it| self.host.catalog.learn(&it))?;
                (Some(Box::new(forwarding)), tag, head)
            }
            tag => (None, tag, head),
        };
        let (label, tag, head) = match tag {
            LABELLED => Label::take_off(head).map(|(label, tag, head)| (Some(label), tag, head))?,
            tag => (None, tag, head),
        };
        if tag == DESCRIBE {
            return Ok((Work::Describe(Status::Returned), Vec::new()));
        } else if let (BATCH, Some(label)) = (tag, label) {
            let bytes = head.to_vec();
            return Ok((Work::Batch(Batch { seq, label, bytes }.into()), Vec::new()));
        }
        let (call, method, bound, head) =
            match self.host.catalog.read(tag, envelope, head, workspace)? {
                Request::Run {
                    call,
                    method,
                    bound,
                    values,
                } => (call, method, bound, values),
                Request::ReceivedOperation(operation, sinks) => {
                    return Ok((Work::ReceivedOperation(Box::new(operation)), sinks));
                }
                Request::Unknown => return Ok((Work::Describe(Status::Unknown), Vec::new())),
            };
        let signature = Signature::of(method).with(&bound);
        let is_sound = |it: &Bound| {
            (signature.params.get(it.position)).is_some_and(|param| {
                (param.mode.is_sent() || !it.is_read) && (param.mode.is_returned() || !it.is_kept)
            })
        };
        if !(bound.iter().all(is_sound) && bound.is_sorted_by(|a, b| a.position < b.position)) {
            return Err(Error::protocol(
                "a call's data does not match its signature",
            ));
        }
        let (activation, sinks) = Activation::receive(signature, envelope, head, workspace)?;
        Ok((
            Work::Run(Task {
                call,
                activation,
                method,
                bound,
                label,
                forwarding,
            }),
            sinks,
        ))
    }

    fn answer(
        &mut self,
        seq: u64,
        envelope: Envelope,
        head: Range<usize>,
    ) -> Result<(Parcel<D>, Vec<Sink>)> {
        let unasked = || Error::protocol("the client answered a callback that was not made");
        let (head, files) = (self.inbox.head(head), &self.host.workspace.files);
        let (signature, asked) = (self.running.as_mut())
            .filter(|running| running.seq == seq && envelope.mark == self.last_ask)
            .and_then(Running::callback)
            .filter(|(_, asked)| asked.is_sent && asked.message.is_some())
            .ok_or_else(unasked)?;
        let read = match Status::from_tag(envelope.tag)? {
            Status::Returned => (asked.plan)
                .receive(signature, envelope, head, Some(&mut asked.loan), files)
                .map(|(results, sinks)| (Parcel::Answer(results), sinks)),
            Status::Failed(kind) => marshal::read_failure(envelope, head)
                .map(|(text, sinks)| (Parcel::Refusal(kind, text), sinks)),
            Status::Raised => marshal::read_failure(envelope, head)
                .map(|(bytes, sinks)| (Parcel::Refusal(ErrorKind::Routine, bytes), sinks)),
            Status::Unknown => Err(unasked()),
        };
        match read {
            Err(error) if error.kind() != ErrorKind::Protocol => {
                Ok((Parcel::Unreadable(error), Vec::new()))
            }
            read => read,
        }
    }

    fn arrived(&mut self, parcel: Parcel<D>, fault: Option<Error>) {
        match (parcel, fault) {
            (Parcel::Call(mut queued), fault) => {
                queued.work = fault.map_or(queued.work, Work::Fail);
                (self.last_seq, self.queued_bytes) = (queued.seq, self.queued_bytes + queued.size);
                self.queue.push_back(queued);
            }
            (Parcel::Unreadable(error), _) | (_, Some(error)) => self.answered(Err(error)),
            (Parcel::Answer(results), None) => self.answered(Ok(results)),
            (Parcel::Refusal(ErrorKind::Routine, raised), None) => {
                self.answered(Err(Error::carrying(raised.bytes().to_vec())));
            }
            (Parcel::Refusal(kind, text), None) => {
                self.answered(Err(Error::new(kind, String::from_utf8_lossy(text.bytes()))));
            }
        }
    }

    fn on_signal(&mut self, kind: Kind, number: u64) -> Result<()> {
        match kind {
            Kind::Cancel if self.stop_forwarded(number, Stop::Cancel) => {}
            Kind::Recall if self.stop_forwarded(number, Stop::Recall) => {}
            Kind::Force if self.stop_forwarded(number, Stop::Force) => {}
            Kind::Taken if self.forwarded.is_some() => self.forget_reply(number),
            Kind::Share if self.forwarded.is_some() => {
                (self.forwarded.iter_mut()).for_each(|it| it.share = Some(number));
            }
            Kind::Cancel => self.cancel(number),
            Kind::Recall => self.recall(number),
            Kind::Ack => self.acknowledge(number.min(self.last_seq)),
            Kind::Ping => self.heartbeats.on_ping(number, &mut self.outbox),
            Kind::Pong => self.heartbeats.on_pong(number, (self.host.now)()),
            Kind::Resume => {
                self.acknowledge(number.min(self.last_seq));
                self.is_resuming = false;
            }
            Kind::Close => {
                self.closing = true;
                self.host
                    .cancelled
                    .fetch_or(self.running.is_some(), Ordering::Relaxed);
            }
            _ => return Err(Error::protocol(format!("the client sent a {kind:?} frame"))),
        }
        Ok(())
    }
}

impl<D: Dispatch> Endpoint for StateMachine<D> {
    fn output(&mut self) -> [&[u8]; 2] {
        self.feed();
        self.outbox.output(loan_of(self.running.as_ref()))
    }

    fn sent(&mut self, count: usize) {
        self.outbox.sent(count);
        self.feed();
    }

    fn input(&mut self) -> [&mut [u8]; 2] {
        self.inbox.input(loan_of_mut(self.running.as_mut()))
    }

    fn received(&mut self, count: usize) -> Result<()> {
        self.heartbeats.hear();
        self.inbox
            .received(count, loan_of_mut(self.running.as_mut()));
        while let Some(event) = self.inbox.next(loan_of_mut(self.running.as_mut()))? {
            match event {
                Event::Message {
                    kind: kind @ (Kind::Call | Kind::Answer),
                    seq,
                    envelope,
                    head,
                } => {
                    let (parcel, sinks) = match kind {
                        Kind::Call => self.call(
                            seq,
                            Envelope {
                                mark: envelope.mark.min(self.last_seq),
                                ..envelope
                            },
                            head,
                        )?,
                        _ => self.answer(seq, envelope, head)?,
                    };
                    if let Some(parcel) = self.inbox.accept(envelope, sinks, parcel) {
                        self.arrived(parcel, None);
                    }
                }
                Event::Complete { parcel, fault } => {
                    // The client holds on to a big call's inputs until it hears this.
                    if let (Parcel::Call(queued), Some(_)) = (&parcel, self.terms.reconnect) {
                        self.outbox.signal(Kind::Received, queued.seq);
                    }
                    self.arrived(parcel, fault);
                }
                Event::Signal { kind, seq } | Event::Message { kind, seq, .. } => {
                    self.on_signal(kind, seq)?
                }
            }
        }
        self.feed();
        Ok(())
    }
}
