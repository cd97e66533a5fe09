//! What the worker sends: replies, requests to run a callback, and signals.

use std::ops::Range;
use std::time::Duration;

use slab::Slab;

use super::callbacks::{Callback, Turn};
use super::sending::loan_of;
use super::{Ask, CallId, Link, Pending, Reply, Stage, StateMachine};
use crate::data::{Buffer, BufferHolder, ExtendedToken, Region};
use crate::marshal::callee::Activation;
use crate::marshal::{self, Signature, Workspace};
use crate::os::files::FileQueue;
use crate::wire::{Endpoint, Envelope, Event, Inbox, Kind, Sink, Status, WorkerTimes};
use crate::{Error, ErrorKind, Result};

/// A message that is arriving. Its call stays in flight, and so keeps its id, until it has.
pub(super) struct Parcel {
    id: CallId,
    envelope: Envelope,
    size: u64,
    content: Content,
}

enum Content {
    Reply(Result<Reply>),
    Ask(Result<Box<Ask>>),
    /// The worker asks again for a callback that is already running or answered.
    AskAgain,
}

impl BufferHolder for Parcel {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        match &mut self.content {
            Content::Reply(Ok(Reply::Returned(results))) => results.find_buffer(region),
            Content::Reply(Ok(Reply::Bytes(_, buffer))) => buffer.find_buffer(region),
            Content::Ask(Ok(ask)) => ask.activation.values.find_buffer(region),
            _ => None,
        }
    }
}

impl StateMachine {
    fn in_flight(&self, seq: u64) -> Option<CallId> {
        let seq_of = |&id: &CallId| self.calls[id].seq;
        let at = match self.flight.front().map(seq_of) == Some(seq) {
            true => 0,
            false => self.flight.binary_search_by_key(&seq, seq_of).ok()?,
        };
        Some(self.flight[at]).filter(|&id| self.calls[id].stage == Stage::Sent)
    }

    /// `None` for a reply that has already come on an earlier connection.
    fn begin(
        &mut self,
        kind: Kind,
        seq: u64,
        envelope: Envelope,
        head: Range<usize>,
    ) -> Result<Option<(Parcel, Vec<Sink>)>> {
        let unexpected =
            || Error::protocol("the worker sent a message for a call that expects none");
        let Some(id) = self.in_flight(seq).filter(|_| self.link == Link::Up) else {
            let may_repeat = self.policy.resumable || self.has_recalled;
            let is_repeat = may_repeat && kind == Kind::Reply && seq <= self.last_seq;
            return if is_repeat {
                self.take_reply(seq);
                Ok(None)
            } else {
                Err(unexpected())
            };
        };
        let is_answered = |callback: &Callback| {
            matches!(callback.turn, Turn::Answered(_)) && !callback.is_expected
        };
        let (call, files, head) = (&mut self.calls[id], &self.files, self.inbox.head(head));
        let (content, sinks) = match (kind, &self.callback) {
            (Kind::Ask, Some(callback))
                if (callback.id, callback.number) == (id, envelope.mark) =>
            {
                (Content::AskAgain, Vec::new())
            }
            (Kind::Ask, Some(callback)) if !is_answered(callback) => return Err(unexpected()),
            (Kind::Reply, Some(callback)) if callback.id == id && !is_answered(callback) => {
                return Err(unexpected());
            }
            (Kind::Ask, _) => tolerate(read_ask(call, envelope, head, files), Content::Ask)?,
            _ => tolerate(read_reply(call, envelope, head, files), Content::Reply)?,
        };
        let size = (Envelope::LEN + head.len()) as u64 + envelope.bulk;
        Ok(Some((
            Parcel {
                id,
                envelope,
                size,
                content,
            },
            sinks,
        )))
    }

    fn arrived(
        &mut self,
        Parcel {
            id,
            envelope,
            size,
            content,
        }: Parcel,
        fault: Option<Error>,
    ) {
        let fault = fault.map_or(Ok(()), Err);
        self.calls[id].stats.bytes_received += size;
        if !matches!(content, Content::AskAgain) {
            self.interruptions = 0;
        }
        match content {
            Content::Reply(reply) => {
                let outcome = fault.and(reply).and_then(|reply| self.conclude(id, reply));
                self.account(id, WorkerTimes::from_mark(envelope.mark));
                self.trace_end(id, &outcome, true);
                self.take_reply(self.calls[id].seq);
                self.land(id);
                self.finish_after_files(id, outcome);
                // The next call would acknowledge it too, but the worker is holding much for it.
                if envelope.bulk > 0 {
                    self.outbox.signal(Kind::Ack, self.acked());
                }
            }
            Content::AskAgain => self
                .callback
                .iter_mut()
                .for_each(|callback| callback.is_expected = true),
            Content::Ask(ask) => {
                self.confirm(id);
                self.calls[id].stats.callback_count += 1;
                self.trace_ask(id, envelope.tag as usize);
                let (turn, error) = match fault.and(ask) {
                    Ok(ask) => (Turn::Waiting(ask), None),
                    Err(error) => (Turn::Running, Some(error)),
                };
                self.callback = Some(Callback {
                    id,
                    number: envelope.mark,
                    is_expected: true,
                    turn,
                    position: envelope.tag as usize,
                    age: Duration::ZERO,
                    first_wait: Duration::ZERO,
                });
                let call = &self.calls[id];
                match (error, &call.submission.runner) {
                    (Some(error), _) => self.stop(id, error),
                    (None, Some(runner)) => self.effects.run.push((runner.clone(), id, call.seq)),
                    (None, None) => self.wake(id),
                }
            }
        }
    }

    fn account(&mut self, id: CallId, WorkerTimes { compute, callbacks }: WorkerTimes) {
        self.was_brief = compute + callbacks < crate::wire::BRIEF;
        let call = &mut self.calls[id];
        let Some(made) = call.made else { return };
        let now = (self.now)();
        let turn = call.turn.unwrap_or(now);
        // A call that was sent ahead may have begun before the last one's reply was read.
        let total = now - made;
        let queue = (turn - made).min(total.saturating_sub(compute + callbacks));
        let transfer: Duration = total.saturating_sub(queue + compute + callbacks);
        call.stats = crate::Stats {
            queue,
            transfer,
            compute,
            callbacks,
            ..call.stats
        };
    }

    fn conclude(&self, id: CallId, reply: Reply) -> Result<Reply> {
        let submission = &self.calls[id].submission;
        match reply {
            Reply::Returned(mut results) => {
                submission
                    .plan
                    .complete(Signature::of(submission.routine.method()), &mut results)?;
                Ok(Reply::Returned(results))
            }
            Reply::Bytes(Status::Failed(kind), text) => {
                Err(Error::new(kind, String::from_utf8_lossy(text.bytes())))
            }
            reply => Ok(reply),
        }
    }

    fn on_signal(&mut self, kind: Kind, number: u64) -> Result<()> {
        match kind {
            Kind::Ping => self.heartbeats.on_ping(number, &mut self.outbox),
            Kind::Pong => self.on_pong(number),
            Kind::Memory => self.memory = Some(number),
            Kind::Load => self.load = Some(f64::from_bits(number)).filter(|load| load.is_finite()),
            Kind::Received => self
                .in_flight(number)
                .into_iter()
                .for_each(|id| self.confirm(id)),
            Kind::Resume => self.resume(number)?,
            _ => return Err(Error::protocol(format!("the worker sent a {kind:?} frame"))),
        }
        Ok(())
    }
}

fn read_reply(
    call: &mut Pending,
    envelope: Envelope,
    head: &[u8],
    files: &FileQueue,
) -> Result<(Reply, Vec<Sink>)> {
    call.verdict.clone().map_or(Ok(()), Err)?;
    let submission = &mut call.submission;
    match Status::from_tag(envelope.tag)? {
        Status::Returned if !submission.routine.is_built_in() => {
            let signature = Signature::of(submission.routine.method());
            let loan = submission.results_on_loan.then_some(&mut submission.loan);
            let (results, sinks) = submission
                .plan
                .receive(signature, envelope, head, loan, files)?;
            Ok((Reply::Returned(results), sinks))
        }
        status => marshal::read_failure(envelope, head)
            .map(|(bytes, sinks)| (Reply::Bytes(status, bytes), sinks)),
    }
}

fn read_ask(
    call: &Pending,
    envelope: Envelope,
    head: &[u8],
    files: &FileQueue,
) -> Result<(Box<Ask>, Vec<Sink>)> {
    call.verdict.clone().map_or(Ok(()), Err)?;
    let (position, scalars) = (envelope.tag as usize, call.submission.plan.scalars.clone());
    let signature = Signature::of_callback(call.submission.routine.method(), position, &scalars)
        .ok_or_else(|| Error::protocol("the worker asked for a callback that does not exist"))?;
    let workspace = Workspace {
        files: files.clone(),
        ..Workspace::default()
    };
    let (activation, sinks) = Activation::receive(signature, envelope, head, &workspace)?;
    let ask = Ask {
        seq: call.seq,
        number: envelope.mark,
        position,
        activation,
        scalars,
    };
    Ok((ask.into(), sinks))
}

/// The token of the call whose reply is arriving.
#[inline]
fn arriving_loan<'a>(
    inbox: &Inbox<Parcel>,
    calls: &'a mut Slab<Pending>,
) -> Option<&'a mut ExtendedToken> {
    Some(&mut calls.get_mut(inbox.parcel()?.id)?.submission.loan)
}

/// Only a breach of the protocol ends the connection. Other errors end one call, whose bulk is dropped.
fn tolerate<T>(
    read: Result<(T, Vec<Sink>)>,
    wrap: fn(Result<T>) -> Content,
) -> Result<(Content, Vec<Sink>)> {
    match read {
        Ok((value, sinks)) => Ok((wrap(Ok(value)), sinks)),
        Err(error) if error.kind() == ErrorKind::Protocol => Err(error),
        Err(error) => Ok((wrap(Err(error)), Vec::new())),
    }
}

impl Endpoint for StateMachine {
    fn output(&mut self) -> [&[u8]; 2] {
        self.feed();
        self.outbox.output(loan_of(&self.calls, self.sending))
    }

    fn sent(&mut self, count: usize) {
        self.outbox.sent(count);
        // Refill the outbox, so that `has_output` covers what waited for this transfer.
        self.feed();
    }

    fn input(&mut self) -> [&mut [u8]; 2] {
        let loan = arriving_loan(&self.inbox, &mut self.calls);
        self.inbox.input(loan)
    }

    fn received(&mut self, count: usize) -> Result<()> {
        self.heartbeats.hear();
        let loan = arriving_loan(&self.inbox, &mut self.calls);
        self.inbox.received(count, loan);
        while let loan = arriving_loan(&self.inbox, &mut self.calls)
            && let Some(event) = self.inbox.next(loan)?
        {
            match event {
                Event::Message {
                    kind: kind @ (Kind::Reply | Kind::Ask),
                    seq,
                    envelope,
                    head,
                } => {
                    let begun = self.begin(kind, seq, envelope, head)?;
                    if let Some(parcel) =
                        begun.and_then(|(parcel, sinks)| self.inbox.accept(envelope, sinks, parcel))
                    {
                        self.arrived(parcel, None);
                    }
                }
                Event::Message {
                    kind: Kind::Log,
                    envelope: Envelope { bulk: 0, .. },
                    head,
                    ..
                } => self.effects.events.push(self.inbox.head(head).to_vec()),
                Event::Message {
                    kind: Kind::Report,
                    envelope: Envelope { bulk: 0, .. },
                    head,
                    ..
                } => self.on_report(postcard::from_bytes(self.inbox.head(head)))?,
                Event::Message {
                    kind: Kind::Part,
                    envelope: Envelope { bulk: 0, .. },
                    seq,
                    head,
                } => {
                    self.part = Some((seq, self.inbox.head(head).to_vec()));
                    // Its pool may be watching a later call.
                    (0..self.flight.len()).for_each(|at| self.wake(self.flight[at]));
                }
                Event::Complete { parcel, fault } => self.arrived(parcel, fault),
                Event::Signal { kind, seq } | Event::Message { kind, seq, .. } => {
                    self.on_signal(kind, seq)?
                }
            }
        }
        Ok(())
    }
}
