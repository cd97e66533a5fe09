//! What the client sends: calls, answers to callbacks, and signals.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::{Machine, Queued, Running, Task, Work, cancelled};
use crate::data::Buffer;
use crate::marshal::callee::Activation;
use crate::marshal::caller::Results;
use crate::marshal::{self, Bound, Signature};
use crate::store::Chore;
use crate::store::order::{self, Binding, Order};
use crate::wire::{
    DESCRIBE, Endpoint, Envelope, Event, Kind, LABELLED, Label, STORE, Sink, Status, WINDOW_BYTES,
    WINDOW_CALLS,
};
use crate::{Error, ErrorKind, Result};

pub(super) enum Parcel {
    Call(Queued),
    Answer(Results),
    Refusal(ErrorKind, Buffer),
    Unreadable(Error),
}

impl Machine {
    fn acknowledge(&mut self, acked: u64) {
        self.acked = self.acked.max(acked);
        for replies in [&mut self.unacked, &mut self.unsent] {
            while let Some(mut reply) = replies.pop_front_if(|reply| reply.seq <= acked) {
                reply.message.sources.clear();
                reply
                    .message
                    .buffers
                    .drain(..)
                    .for_each(|buffer| self.pool.give(buffer));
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
            self.host.cancelled.store(true, Ordering::Relaxed);
        } else if self.replying.is_some_and(|(replying, _)| replying == seq) {
            self.outbox
                .abandon()
                .into_iter()
                .for_each(|_| self.abandoned(cancelled()));
        } else if (self.acked + 1..=self.last_seq).contains(&seq)
            && self
                .unacked
                .iter()
                .chain(&self.unsent)
                .all(|reply| reply.seq != seq)
        {
            if let Ok(at) = self.queue.binary_search_by_key(&seq, |queued| queued.seq) {
                self.queued_bytes -= self.queue.remove(at).map_or(0, |queued| queued.size);
            }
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
    ) -> Result<(Parcel, Vec<Sink>)> {
        self.acknowledge(envelope.mark);
        let size = (Envelope::LEN + head.len()) as u64 + envelope.bulk;
        let oldest = match (&self.running, self.queue.front()) {
            (Some(_), _) => 0,
            (None, front) => front.map_or(size, |queued| queued.size),
        };
        let held = self.queue.len() >= WINDOW_CALLS
            || self.unacked.len() + self.unsent.len()
                > WINDOW_CALLS * (1 + usize::from(self.ahead.is_some()));
        if seq <= self.last_seq
            || seq == u64::MAX
            || held
            || self.queued_bytes + size - oldest > WINDOW_BYTES
        {
            return Err(Error::protocol("the client sent a call out of turn"));
        }
        let (work, sinks) = match self.work(envelope, head) {
            Ok(work) => work,
            Err(error) if error.kind() == ErrorKind::Protocol => return Err(error),
            Err(error) => (Work::Fail(error), Vec::new()),
        };
        Ok((Parcel::Call(Queued { seq, size, work }), sinks))
    }

    fn work(&mut self, envelope: Envelope, head: Range<usize>) -> Result<(Work, Vec<Sink>)> {
        let (head, scratch) = (self.inbox.head(head), &self.host.scratch);
        let (label, tag, head) = match envelope.tag {
            LABELLED => Label::take_off(head).map(|(label, tag, head)| (Some(label), tag, head))?,
            tag => (None, tag, head),
        };
        let (fingerprint, bindings, head) = match tag {
            DESCRIBE => return Ok((Work::Describe(Status::Returned), Vec::new())),
            STORE => match order::decode(head)? {
                (
                    Order::Call {
                        fingerprint,
                        bindings,
                    },
                    rest,
                ) => (fingerprint, bindings, rest),
                (Order::Errand(errand), _) => {
                    let (chore, sinks) = Chore::receive(errand, envelope, scratch)?;
                    return Ok((Work::Chore(chore.into()), sinks));
                }
            },
            tag => (tag, Vec::new(), head),
        };
        let Some(offered) = self.host.catalog.find(fingerprint) else {
            return Ok((Work::Describe(Status::Unknown), Vec::new()));
        };
        let bound: Vec<_> = bindings.iter().map(Binding::bound).collect();
        let signature = Signature::of(offered.routine.method()).with(&bound);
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
        let (activation, sinks) =
            Activation::receive(signature, envelope, head, &mut self.pool, scratch)?;
        Ok((
            Work::Run(Task {
                offered,
                activation,
                bindings,
                label,
            }),
            sinks,
        ))
    }

    fn answer(&self, seq: u64, envelope: Envelope, head: &[u8]) -> Result<(Parcel, Vec<Sink>)> {
        let unasked = || Error::protocol("the client answered a callback that was not made");
        let is_asked = |running: &&Running| {
            running.seq == seq
                && running
                    .asked
                    .as_ref()
                    .is_some_and(|asked| asked.is_sent && asked.message.is_some())
        };
        let running = self
            .running
            .as_ref()
            .filter(is_asked)
            .filter(|_| envelope.mark == self.last_ask);
        let (signature, plan) = running.and_then(Running::callback).ok_or_else(unasked)?;
        let read = match Status::from_tag(envelope.tag)? {
            Status::Returned => plan
                .receive(signature, envelope, head, true)
                .map(|(results, sinks)| (Parcel::Answer(results), sinks)),
            Status::Failed(kind) => marshal::read_failure(envelope, head)
                .map(|(text, sinks)| (Parcel::Refusal(kind, text), sinks)),
            _ => Err(unasked()),
        };
        match read {
            Err(error) if error.kind() != ErrorKind::Protocol => {
                Ok((Parcel::Unreadable(error), Vec::new()))
            }
            read => read,
        }
    }

    fn arrived(&mut self, parcel: Parcel, fault: Option<Error>) {
        match (parcel, fault) {
            (Parcel::Call(mut queued), fault) => {
                queued.work = fault.map_or(queued.work, Work::Fail);
                (self.last_seq, self.queued_bytes) = (queued.seq, self.queued_bytes + queued.size);
                self.queue.push_back(queued);
            }
            (Parcel::Unreadable(error), _) | (_, Some(error)) => self.answered(Err(error)),
            (Parcel::Answer(results), None) => self.answered(Ok(results)),
            (Parcel::Refusal(kind, text), None) => {
                self.answered(Err(Error::new(kind, String::from_utf8_lossy(text.bytes()))));
            }
        }
    }

    fn on_signal(&mut self, kind: Kind, number: u64) -> Result<()> {
        match kind {
            Kind::Cancel => self.cancel(number),
            Kind::Recall => self.recall(number),
            Kind::Ack => self.acknowledge(number.min(self.last_seq)),
            Kind::Ping => self.pulse.on_ping(number, &mut self.outbox),
            Kind::Pong => self.pulse.on_pong(number, (self.host.now)()),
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

impl Endpoint for Machine {
    fn output(&mut self) -> [&[u8]; 2] {
        self.feed();
        self.outbox.output()
    }

    fn sent(&mut self, count: usize) {
        self.outbox.sent(count);
        self.feed();
    }

    fn input(&mut self) -> [&mut [u8]; 2] {
        self.inbox.input()
    }

    fn received(&mut self, count: usize) -> Result<()> {
        self.pulse.hear();
        self.inbox.received(count);
        while let Some(event) = self.inbox.next()? {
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
                        _ => self.answer(seq, envelope, self.inbox.head(head))?,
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
