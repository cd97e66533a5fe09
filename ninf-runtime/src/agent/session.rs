//! One proxy's calls in a named agent, and the choice of a worker for each.
//!
//! A call that depends on no earlier one goes to the shared pool. Any other gets a worker that
//! belongs to this session, so that no client sees the state of another.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ninf_model::EntryKind;

use super::link::{FromAgent, FromProxy, Link, Welcome};
use super::log::{Content, Ended, read_outcome};
use super::objects::Use;
use super::shared::{Agent, Offer, Served, code_of, offers};
use crate::client::ProxyTerms;
use crate::client::interrupt::thread_waker;
use crate::client::worker_call::Outcome;
use crate::data::Buffer;
use crate::os::files::file_error;
use crate::pool::status::failure_of;
use crate::pool::{Engine, Packed, PoolCall};
use crate::wire::Role;
use crate::worker::POOL_VARIABLE;
use crate::{Error, ErrorKind, Handle, Result, Routine, Value};

/// How often a running call looks whether its client still wants it.
const TICK: Duration = Duration::from_millis(50);

struct Session<'a> {
    agent: &'a Agent,
    link: Link,
    terms: ProxyTerms,
    client: u64,
    object: Option<Use>,
    /// Its own worker of each program that has needed one, by that program's number.
    own: HashMap<u32, Handle>,
}

type Forwarded = (Packed, Vec<Arc<Buffer>>);

pub(super) fn serve(agent: &Agent, mut link: Link) {
    if !agent.enter() {
        return;
    }
    if let Ok(terms) = link.receive::<ProxyTerms>() {
        let client = BuildHasherDefault::<DefaultHasher>::default().hash_one(&terms.client);
        let own = HashMap::new();
        let object = (terms.url.object.clone()).map(|name| Use::new(name, terms.url.is_kept));
        // The link fails when the client has gone, which ends only this session.
        let _ = Session {
            agent,
            link,
            terms,
            client,
            object,
            own,
        }
        .run();
    }
    agent.leave();
}

impl Session<'_> {
    fn run(mut self) -> io::Result<()> {
        let programs = match self
            .agent
            .refresh()
            .and_then(|it| self.check_build(&it).map(|()| it))
        {
            Ok(programs) => programs,
            Err(error) => return self.link.send(&Welcome::Err(error.to_string()), &[]),
        };
        let (interface, offers) = offers(&programs);
        self.link.send(
            &Welcome::Ok((interface.to_description(), code_of(&programs).0)),
            &[],
        )?;
        let mut next = || {
            let FromProxy::Call(fingerprint, call, count, more) = self.link.receive()? else {
                // A cancel may cross the reply to its call.
                return Ok(());
            };
            let values =
                (0..count).map(|_| self.link.frame().map(|it| Buffer::from_vec(it).into()));
            let values = values.collect::<io::Result<_>>()?;
            let offer = offers.get(&fingerprint).ok_or(io::ErrorKind::InvalidData)?;
            if more.is_empty() {
                let ended = self
                    .call(offer, (*call, values))
                    .unwrap_or_else(Ended::failed);
                self.reply(offer, ended)?;
            } else {
                let rest = more.into_iter().map(|it| (it, Vec::new()));
                self.call_many(offer, [(*call, values)].into_iter().chain(rest).collect())?;
            }
            self.link.flush()
        };
        let error = loop {
            if let Err(error) = next() {
                break error;
            }
        };
        programs.iter().for_each(|it| it.turns.forget(self.client));
        Err(error)
    }

    fn reply(&mut self, offer: &Offer, ended: Ended) -> io::Result<()> {
        if !ended
            .outcome
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Cancelled)
        {
            let failure = failure_of(&ended.outcome).map(|text| text());
            (self.agent.life).change(|status| status.count(failure));
        }
        let (outcome, mut record) = (
            ended.outcome.map_err(|it| it.without(&offer.routine)),
            Vec::new(),
        );
        Ended { outcome, ..ended }.encode(&mut record);
        self.link.queue(&FromAgent::Ended, &[&record])
    }

    /// Runs short tasks on the shared pool in one turn. If one proves long, the others are
    /// given back, so that other clients get their turns.
    fn call_many(&mut self, offer: &Offer, calls: Vec<Forwarded>) -> io::Result<()> {
        let (served, count) = (&offer.served, calls.len());
        let Some(_turn) = served
            .turns
            .take(self.client, || !self.link.has_news(Duration::ZERO))
        else {
            return (0..count).try_for_each(|_| self.reply(offer, Ended::failed(cancelled())));
        };
        let pool = served.pool();
        let unpack = |(call, values): Forwarded| call.unpack(&offer.routine, values, pool.engine());
        let calls = calls
            .into_iter()
            .map(unpack)
            .collect::<Result<Vec<_>>>()
            .map_err(io::Error::other)?;
        let (mut calls, waker) = (
            VecDeque::from(PoolCall::forward_all(pool.engine(), calls)),
            thread_waker().1,
        );
        let (start, mut is_given_back) = (Instant::now(), false);
        // The last usually ends last, so waiting for it first saves waking for each of the others.
        if calls.back().is_some_and(|it| !it.has_ended(Some(&waker))) {
            std::thread::park_timeout(TICK / 10);
        }
        while let Some(call) = calls.front_mut() {
            if let Poll::Ready(outcome) =
                call.poll(&mut Context::from_waker(&waker), &mut |_, _| Ok(()))
            {
                calls.pop_front();
                if outcome
                    .as_ref()
                    .is_err_and(|it| it.kind() == ErrorKind::Launch)
                {
                    served.renew(&pool);
                }
                self.reply(
                    offer,
                    Ended {
                        outcome,
                        ..Ended::failed(cancelled())
                    },
                )?;
                continue;
            }
            self.link.flush()?;
            std::thread::park_timeout(TICK);
            if self.link.has_news(Duration::ZERO) {
                let heard = self.link.receive::<FromProxy>();
                calls.iter().rev().for_each(|it| it.cancel(heard.is_err()));
                heard?;
            } else if start.elapsed() > TICK && !std::mem::replace(&mut is_given_back, true) {
                calls.iter().skip(1).rev().for_each(|it| it.cancel(false));
            }
        }
        Ok(())
    }

    /// Refuses a client that has rebuilt the executable, since it would get the old code's results.
    fn check_build(&self, programs: &[Arc<Served>]) -> Result<()> {
        let Some((name, digest)) = &self.terms.expected else {
            return Ok(());
        };
        let mut origins = programs.iter().flat_map(|it| &it.program.origin);
        match origins.any(|it| it.0 == *name && it.1 != *digest) {
            true => Err(Error::argument(format!(
                "it serves another build of {0}; give it this one with `ninf agent start {1} {0}`",
                name.display(),
                self.terms.url.name
            ))),
            false => Ok(()),
        }
    }

    fn call(&mut self, offer: &Offer, (mut call, values): Forwarded) -> Result<Ended> {
        let has_files = call.files().next().is_some();
        let folder = has_files.then(|| tempfile::Builder::new().prefix("ninf-").tempdir());
        let folder = folder
            .transpose()
            .map_err(|error| Error::system("make a temporary folder", error))?;
        let files = (folder.as_ref()).map_or_else(Vec::new, |it| {
            call.redirect(|at| it.path().join(at.to_string()))
        });
        let outcome = self.route(offer, (call, values));
        let read = |(name, path): (_, std::path::PathBuf)| {
            let bytes = std::fs::read(&path).map_err(|error| file_error("read", &path, &error))?;
            Ok((name, Content::Bytes(bytes)))
        };
        let files = files
            .into_iter()
            .filter(|it| it.1.exists())
            .map(read)
            .collect::<Result<_>>()?;
        Ok(Ended {
            outcome,
            scalars: Vec::new(),
            files,
        })
    }

    fn route(&mut self, offer: &Offer, mut call: Forwarded) -> Result<Outcome> {
        let Offer {
            routine,
            served,
            is_stateless,
        } = offer;
        let (key, label, is_method) = (
            served.number,
            call.0.label,
            routine.kind() == EntryKind::Class,
        );
        if let Some(mut object) = self.object.take_if(|_| is_method) {
            call.0.label = None;
            // Others share the object, so a client's cancel or death never breaks off its call.
            let objects = &self.agent.objects;
            let outcome = objects.call(&mut object, offer, |it| {
                self.make(it.engine()?, routine, call, false)
            });
            self.object = Some(object);
            return outcome;
        }
        let is_independent = !is_method && label.map_or(*is_stateless, |it| it.role != Role::Setup);
        if !self.own.contains_key(&key) {
            let own = if is_method {
                let site = served.site.with_entry(routine.entry());
                label
                    .map_or(site.clone(), |it| {
                        site.with_env(POOL_VARIABLE, it.run.to_string())
                    })
                    .handle()?
            } else {
                let _turn = served
                    .turns
                    .take(self.client, || !self.link.has_news(Duration::ZERO))
                    .ok_or_else(cancelled)?;
                let pool = served.pool();
                let renew = |error: &Error| {
                    (error.kind() == ErrorKind::Launch).then(|| served.renew(&pool))
                };
                if is_independent {
                    return self
                        .make(pool.engine(), routine, call, true)
                        .inspect_err(|it| _ = renew(it));
                }
                self.take_worker(&pool).inspect_err(|it| _ = renew(it))?
            };
            self.own.insert(key, own);
        }
        let engine = self.own[&key].engine()?.clone();
        self.make(&engine, routine, call, true)
    }

    fn take_worker(&self, pool: &crate::Pool) -> Result<Handle> {
        loop {
            if let Some(worker) = pool.engine().take_idle_worker() {
                return Ok(Handle::adopting(worker));
            }
            // This fails if the site starts no worker.
            match pool.describe(Some(10 * TICK)) {
                Err(error) if error.kind() != ErrorKind::Timeout => return Err(error),
                _ if self.link.has_news(Duration::from_millis(1)) => return Err(cancelled()),
                _ => {}
            }
        }
    }

    /// Makes the call, and passes its callbacks to the proxy.
    fn make(
        &mut self,
        engine: &Arc<Engine>,
        routine: &Routine,
        (call, values): Forwarded,
        may_cancel: bool,
    ) -> Result<Outcome> {
        let mut call = PoolCall::forward(engine, call.unpack(routine, values, engine)?);
        let (waker, mut is_cancelled) = (thread_waker().1, !may_cancel);
        loop {
            let mut answer =
                |position, values: &mut [Value]| ask(&mut self.link, routine, position, values);
            if let Poll::Ready(outcome) = call.poll(&mut Context::from_waker(&waker), &mut answer) {
                return outcome;
            }
            std::thread::park_timeout(TICK);
            if !is_cancelled && self.link.has_news(Duration::ZERO) {
                // Only a client that has gone has its routine ended by force.
                let has_gone = self.link.receive::<FromProxy>().is_err();
                call.cancel(has_gone);
                is_cancelled = has_gone;
            }
        }
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the call was cancelled")
}

/// Has the client run a callback.
fn ask(link: &mut Link, routine: &Routine, position: usize, values: &mut [Value]) -> Result<()> {
    let lost = |_| {
        Error::new(
            ErrorKind::Callback,
            format!("{} has lost its client", routine.name_callback(position)),
        )
    };
    link.send(&FromAgent::Ask(position), &[&super::proxy::encode(values)])
        .map_err(lost)?;
    loop {
        match link.receive().map_err(lost)? {
            FromProxy::Answer(Some(failure)) => return Err(failure.into_error()),
            FromProxy::Answer(None) => break,
            _ => {}
        }
    }
    if let Outcome::Returned(new) = read_outcome(&link.frame().map_err(lost)?)? {
        values
            .iter_mut()
            .zip(new)
            .for_each(|(value, new)| *value = new);
    }
    Ok(())
}
