//! A *proxy*: the worker that a client of `agent://NAME` starts, and that passes its calls to the agent.
//!
//! To its client it is an ordinary worker, so pools, timeouts and data handles need nothing new.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use ninf_model::{EntryKind, Interface, Param, Type};

use super::folder::{Folder, Revive};
use super::link::{ADDRESS, Address, FromAgent, FromProxy, Link, Welcome};
use super::log::{Content, Ended, Failure, read_outcome};
use super::values::{arguments, pack, put_back};
use super::{State, malformed, plan};
use crate::client::ProxyTerms;
use crate::client::worker_call::Outcome;
use crate::config::agents::AgentId;
use crate::journal::outcome;
use crate::os::files::file_error;
use crate::pool::{OutFile, is_loss};
use crate::wire::{Digest, Label, Role};
use crate::worker::{self, Catalog, Fault, Offered, Served, Service};
use crate::{Error, ErrorKind, Result, Routine, Value, os};

/// How often a waiting proxy looks whether its call has been cancelled.
const TICK: Duration = Duration::from_millis(20);
/// How long a proxy tries to reach an agent that should be running. That covers the death of one.
const PATIENCE: Duration = Duration::from_secs(25);

/// The most tasks that are passed on ahead of their turn, and the most bytes of each.
const MOST_AHEAD: usize = 256;
const LARGEST_AHEAD: u64 = 1 << 10;

struct Proxy {
    link: Link,
    /// The tasks that have been passed on ahead, and whose records have not been read.
    ahead: VecDeque<Label>,
    /// Whether all calls so far have gone to the shared workers.
    is_sharing: bool,
}

pub(super) fn serve(terms: &str) -> Result<()> {
    let terms: ProxyTerms = plan::parse(terms.as_bytes())?;
    let joined =
        join(&terms).map_err(|it| it.within(format_args!("the agent `{}`", terms.url.name)));
    let (link, interface) = joined?;
    let methods = interface
        .entries
        .iter()
        .flat_map(|entry| entry.methods.iter().map(move |it| (entry, it)));
    let routines =
        Vec::from_iter(methods.map(|(entry, it)| Routine::new(entry, it).for_flat_memory()));
    worker::serve_instead(Catalog::of(interface, routines.leak()), |_| Proxy {
        link,
        ahead: VecDeque::new(),
        is_sharing: true,
    });
    Err(Error::argument("a proxy must be started by a client"))
}

/// Connects to the agent, and starts one if it has died or has ended for want of clients.
fn join(terms: &ProxyTerms) -> Result<(Link, Interface)> {
    let (folder, mut start) = (
        Folder::open(&AgentId::named(&terms.url.name)?)?,
        Instant::now(),
    );
    let mut revive = Revive::Resting;
    loop {
        let greet = || {
            let text = std::fs::read(folder.generation(folder.last()).join(ADDRESS))?;
            let mut link = serde_json::from_slice::<Address>(&text)?.connect()?;
            link.send(terms, &[])?;
            io::Result::Ok((link.receive::<Welcome>()?, link))
        };
        let error = match greet() {
            Ok((welcome, link)) => {
                let (description, code) = welcome.map_err(Error::argument)?;
                let _ = worker::identity::STANDS_FOR.set(Digest(code));
                let interface = Interface::from_description(&description);
                return Ok((
                    link,
                    interface.map_err(|why| malformed("its interface", why))?,
                ));
            }
            Err(error) => error,
        };
        let status = folder.look(revive)?;
        let why = match status.state {
            State::Cancelled => {
                "it has been stopped; start it again with `ninf agent start`".to_owned()
            }
            State::Failed => status.reason,
            State::Running | State::Paused if start.elapsed() > PATIENCE => {
                format!("it cannot be reached: {error}")
            }
            state => {
                start = if state == State::Queued {
                    Instant::now()
                } else {
                    start
                };
                revive = if state == State::Idle {
                    Revive::Resting
                } else {
                    Revive::Dead
                };
                std::thread::sleep(if state == State::Queued {
                    25 * TICK
                } else {
                    TICK / 4 + start.elapsed() / 20
                });
                continue;
            }
        };
        return Err(Error::new(ErrorKind::Launch, why));
    }
}

/// Ends the process, so that the client takes it for a lost worker and repeats what it may.
fn give_up(why: impl std::fmt::Display) -> ! {
    eprintln!("ninf: {why}");
    os::exit_at_once(1)
}

fn lost<T>(_: io::Error) -> T {
    give_up("the agent has ended")
}

impl Service for Proxy {
    const OWNS_OBJECT: bool = false;
    type Admission = (&'static Routine, Option<Label>);

    fn admit(&mut self, method: &Offered, label: Option<Label>) -> Result<Self::Admission> {
        Ok((method.routine, label))
    }

    fn run(&mut self, (routine, label): Self::Admission, values: &mut [Value]) -> Served {
        let params = &routine.method().params;
        let Ended { outcome, files, .. } = match self.take_ahead(label, params)? {
            Some(ended) => ended,
            None => self.pass_on(routine, label, values)?,
        };
        for (OutFile { name: path, .. }, content) in files {
            if let Content::Bytes(bytes) = content {
                std::fs::write(&path, bytes)
                    .map_err(|it| file_error("write", path.as_ref(), &it))?;
            }
        }
        match outcome {
            Ok(Outcome::Returned(results)) => {
                put_back(params, values, results);
                Ok(())
            }
            Ok(Outcome::Bytes(raised, _)) => Err(Fault::Raised(raised.bytes().to_vec())),
            Err(error) if is_loss(&error) => give_up(error),
            Err(error) => Err(error.into()),
        }
    }

    fn close(self) {}
}

impl Proxy {
    /// Makes the call. Short tasks of numbers that wait behind it go along, to save their round trips.
    fn pass_on(
        &mut self,
        routine: &Routine,
        label: Option<Label>,
        values: &[Value],
    ) -> Result<Ended> {
        let ((call, large), params, mut more) = (
            pack(routine, label, values)?,
            &routine.method().params,
            Vec::new(),
        );
        self.is_sharing &=
            label.is_some_and(|it| it.role != Role::Setup) && routine.kind() == EntryKind::Function;
        if self.is_sharing && params.iter().all(|it| matches!(it.ty, Type::Number(_))) {
            worker::upcoming(routine, LARGEST_AHEAD, |label, values| {
                let packed = pack(routine, Some(label), values)
                    .ok()
                    .filter(|it| it.1.is_empty());
                let Some((packed, _)) = packed else {
                    return false;
                };
                more.push(packed);
                self.ahead.push_back(label);
                more.len() < MOST_AHEAD
            });
        }
        let frames = Vec::from_iter(large.iter().map(|it| it.bytes()));
        let message = FromProxy::Call(routine.fingerprint(), call.into(), frames.len(), more);
        self.link.send(&message, &frames).unwrap_or_else(lost);
        drop(large);
        Ended::decode(&self.wait(params))
    }

    /// The record of this task, if it was passed on ahead and has run.
    fn take_ahead(&mut self, label: Option<Label>, params: &[Param]) -> Result<Option<Ended>> {
        if self.ahead.pop_front_if(|it| Some(*it) == label).is_some() {
            let ended = Ended::decode(&self.wait(params))?;
            if !ended
                .outcome
                .as_ref()
                .is_err_and(|it| it.kind() == ErrorKind::Cancelled)
            {
                return Ok(Some(ended));
            }
        }
        // The client has taken tasks back, or the agent has given them back.
        if !self.ahead.is_empty() {
            self.link.send(&FromProxy::Cancel, &[]).unwrap_or_else(lost);
            (0..std::mem::take(&mut self.ahead).len()).for_each(|_| drop(self.wait(params)));
        }
        Ok(None)
    }

    /// Passes callbacks and a cancel on, until the call's record comes.
    fn wait(&mut self, params: &[Param]) -> Vec<u8> {
        let mut told: Option<Instant> = None;
        loop {
            if !self.link.has_news(TICK) {
                if worker::is_cancelled() && told.is_none_or(|it| it.elapsed() > 50 * TICK) {
                    self.link.send(&FromProxy::Cancel, &[]).unwrap_or_else(lost);
                    told = Some(Instant::now());
                }
                continue;
            }
            let (message, frame) = (
                self.link.receive().unwrap_or_else(lost),
                self.link.frame().unwrap_or_else(lost),
            );
            let FromAgent::Ask(position) = message else {
                return frame;
            };
            let sent = match call_back(params, position, &frame) {
                Ok(values) => self.link.send(&FromProxy::Answer(None), &[&values]),
                Err(error) => self
                    .link
                    .send(&FromProxy::Answer(Some(Failure::from(&error))), &[]),
            };
            sent.unwrap_or_else(lost);
        }
    }
}

fn call_back(params: &[Param], position: usize, frame: &[u8]) -> Result<Vec<u8>> {
    let (Some(Type::Callback(params)), Outcome::Returned(mut values)) =
        (params.get(position).map(|it| &it.ty), read_outcome(frame)?)
    else {
        return Err(Error::protocol("the agent asked for no callback"));
    };
    let args = arguments(params, &values)?;
    let results = worker::call_back(position, |_| Ok(args))?;
    put_back(params, &mut values, results);
    Ok(encode(&mut values))
}

pub(super) fn encode(values: &mut [Value]) -> Vec<u8> {
    let (all, mut bytes) = (
        Outcome::Returned(values.iter_mut().map(std::mem::take).collect()),
        Vec::new(),
    );
    outcome::write(&mut bytes, &[], &all);
    if let Outcome::Returned(all) = all {
        values
            .iter_mut()
            .zip(all)
            .for_each(|(place, value)| *place = value);
    }
    bytes
}
