//! An agent that is a member of a big pool: one worker above, and a pool of its own below.
//!
//! It ends with its client, and keeps nothing on disk. The pool above repeats what was lost with it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use ninf_invoke::{ENV_BROUGHT, ENV_STAGED, Launched};
use ninf_model::Type;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::plan;
use super::values::{arguments, pack, put_back};
use crate::client::worker_call::Outcome;
use crate::client::{MemberTerms, callback};
use crate::pool::{Engine, MarshalledCall, PoolCall, is_loss};
use crate::store::Store;
use crate::wire::tree::{Report, unpack_share};
use crate::wire::{Outgoing, Role, Status, WorkerTimes};
use crate::worker::machine::{Stop, Taken};
use crate::worker::{Received, Uplink};
use crate::{Client, Error, ErrorKind, Needs, PoolOptions, Result, Site, Stats, Value};
use crate::{lock, marshal, os};

/// How often the agent looks whether its report has changed, and how often it sends that anyway.
const LOOK: Duration = Duration::from_millis(100);
const REPEAT: Duration = Duration::from_secs(5);

struct Member {
    uplink: Uplink,
    store: Store,
    engine: Arc<Engine>,
    /// The calls that its pool has, by their numbers.
    open: HashMap<u64, Open>,
    /// The positions of its setups among those of the pool above.
    setups: Vec<usize>,
    ended: Arc<Ended>,
    replies: Vec<(u64, WorkerTimes, Result<Outgoing>)>,
    /// The last report with the time at which it was sent, and when the next is due.
    reported: (Report, Instant),
    next_look: Instant,
}

struct Open {
    call: PoolCall<'static>,
    /// The request for the interface has no values.
    received: Option<Received>,
    since: Instant,
    is_cancelled: bool,
}

/// The numbers of the calls that have ended, and the thread that replies to them.
struct Ended(Mutex<Vec<u64>>, Thread);

struct Notice(u64, Arc<Ended>);

impl Wake for Notice {
    fn wake(self: Arc<Self>) {
        lock(&self.1.0).push(self.0);
        self.1.1.unpark();
    }
}

pub(super) fn serve(terms: &str) -> Result<()> {
    let mut terms: MemberTerms = plan::parse(terms.as_bytes())?;
    // Paths of data on the site start where its workers are.
    let folder = terms.site.settings.work_directory.as_mut().map(|it| {
        *it = resolve(it);
        it.clone()
    });
    // Each worker takes a descriptor, and the usual soft limit is 1,024.
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
    let Some((uplink, store)) = Uplink::join()? else {
        return Ok(());
    };
    let site = site(&mut terms, &Client::of_this_program()?)?;
    folder.inspect(|it| _ = std::env::set_current_dir(it));
    let engine = Engine::new(PoolOptions::of_member(&terms));
    engine.start(&site)?;
    let now = Instant::now();
    let mut member = Member {
        uplink,
        store,
        engine,
        open: HashMap::new(),
        setups: Vec::new(),
        ended: Ended(Mutex::default(), thread::current()).into(),
        replies: Vec::new(),
        reported: (Report::default(), now),
        next_look: now,
    };
    while member.turn() {}
    let closed = member.close();
    // The site's drop waits for its invoke server, which cancels its jobs.
    drop(site);
    closed
}

fn resolve(folder: &Path) -> std::path::PathBuf {
    match (folder.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => std::path::absolute(folder).unwrap_or_else(|_| folder.into()),
    }
}

/// The site whose workers run what this process would have served as a worker.
fn site(terms: &mut MemberTerms, client: &Client) -> Result<Site> {
    let staged = [ENV_STAGED, ENV_BROUGHT].map(|it| Some((it.into(), std::env::var_os(it)?)));
    (terms.site.settings.environment).extend(staged.into_iter().flatten());
    if !terms.has_arguments {
        return terms.site.own_site(client);
    }
    let program = Launched::find().map_or_else(os::own_executable, |it| it.launcher);
    (terms.site).site(client, &program, std::env::args_os().skip(1).collect())
}

impl Member {
    /// Sends the replies, and deals with what has come or else waits. Returns whether to go on.
    fn turn(&mut self) -> bool {
        let ended = std::mem::take(&mut *lock(&self.ended.0));
        ended.into_iter().for_each(|seq| self.finish(seq));
        let report = self.report();
        let taken = self
            .uplink
            .exchange(report.as_ref(), self.replies.drain(..));
        if taken.is_empty() {
            thread::park_timeout(LOOK);
        }
        let (mut calls, mut received) = (Vec::new(), Vec::new());
        for item in taken {
            match item {
                Taken::Run(seq, task) => {
                    let made = (self.uplink.receive(task, &self.store))
                        .and_then(|mut it| Ok((self.marshal(seq, &mut it)?, it)));
                    match made {
                        Ok((call, values)) if call.hints.is_setup => {
                            // A later request for the interface must count this setup.
                            self.start(
                                calls.drain(..).chain([call]),
                                received.drain(..).chain([(seq, Some(values))]),
                            );
                        }
                        Ok((call, values)) => {
                            calls.push(call);
                            received.push((seq, Some(values)));
                        }
                        Err(error) => self.replies.push((seq, WorkerTimes::default(), Err(error))),
                    }
                }
                Taken::Describe(seq) => {
                    calls.push(self.engine.probe());
                    received.push((seq, None));
                }
                Taken::Operation(seq, operation) => {
                    let reply = self.uplink.operate(*operation, &mut self.store);
                    self.replies.push((seq, WorkerTimes::default(), reply));
                }
                Taken::Stop(seq, how) => self.stop(seq, how),
                Taken::Share(number) => self.engine.resize(unpack_share(number)),
                Taken::Close => return false,
            }
        }
        if !calls.is_empty() {
            self.start(calls, received);
        }
        true
    }

    fn marshal(&mut self, seq: u64, received: &mut Received) -> Result<MarshalledCall> {
        let (routine, forwarding) = (received.routine(), received.take_forwarding());
        // The values are in the routine's own order by now.
        let flat = routine.clone().for_flat_memory();
        let (packed, large) = pack(&flat, received.label(), received.values())?;
        let mut call = packed.unpack(&flat, large, &self.engine)?;
        (call.cost, call.timeouts) = (forwarding.cost, forwarding.timeouts.map(Box::new));
        call.hints.is_repeatable = forwarding.is_repeatable;
        call.hints.is_setup = call.label.is_some_and(|it| it.role == Role::Setup);
        call.setups = self.setups.partition_point(|&it| it < forwarding.setups);
        self.setups
            .extend(call.hints.is_setup.then_some(forwarding.setups));
        call.hints.needs = forwarding.needs.map(|(cores, memory, load)| {
            let needs = Needs::new().cores(cores).memory(memory);
            Box::new(load.into_iter().fold(needs, Needs::load))
        });
        if routine.has_callbacks() {
            let (uplink, scalars) = (self.uplink.clone(), received.scalars().to_vec());
            call.answerer = callback::answerer(&flat, move |position, values: &mut [Value]| {
                let Type::Callback(params) = &routine.method().params[position].ty else {
                    return Err(Error::protocol("a worker asked for no callback"));
                };
                let args = arguments(params, values)?;
                let results = uplink.call_back((seq, routine, &scalars), position, args)?;
                put_back(params, values, results);
                Ok(())
            });
        }
        Ok(call)
    }

    fn start(
        &mut self,
        calls: impl IntoIterator<Item = MarshalledCall>,
        received: impl IntoIterator<Item = (u64, Option<Received>)>,
    ) {
        let (calls, since) = (PoolCall::forward_all(&self.engine, calls), Instant::now());
        for (call, (seq, received)) in calls.into_iter().zip(received) {
            let waker = Waker::from(Arc::new(Notice(seq, self.ended.clone())));
            if call.has_ended(Some(&waker)) {
                waker.wake();
            }
            self.open.insert(
                seq,
                Open {
                    call,
                    received,
                    since,
                    is_cancelled: false,
                },
            );
        }
    }

    fn stop(&mut self, seq: u64, how: Stop) {
        let Some(open) = self.open.get_mut(&seq) else {
            return;
        };
        match how {
            Stop::Recall => _ = open.call.recall(),
            Stop::Cancel | Stop::Force => {
                open.is_cancelled = true;
                open.call.cancel(how == Stop::Force);
            }
        }
    }

    fn finish(&mut self, seq: u64) {
        let Some(Open {
            mut call,
            received,
            since,
            is_cancelled,
        }) = self.open.remove(&seq)
        else {
            return;
        };
        let (
            outcome,
            Stats {
                compute, callbacks, ..
            },
        ) = call.take_outcome();
        let Some(mut received) = received else {
            // The pool learns the link's round trip from this reply, and the slots from the report.
            let times = WorkerTimes {
                compute: since.elapsed(),
                ..WorkerTimes::default()
            };
            let reply = outcome.and_then(|it| match it {
                Outcome::Bytes(text, _) => {
                    marshal::with_bytes(Status::Returned, text.bytes().to_vec())
                }
                Outcome::Returned(_) => Err(Error::protocol("a worker sent no interface")),
            });
            self.next_look = Instant::now();
            return self.replies.push((seq, times, reply));
        };
        let routine = received.routine();
        let reply = match outcome.map_err(|it| it.without(routine)) {
            Ok(_) if is_cancelled => {
                Err(Error::new(ErrorKind::Cancelled, "the call was cancelled"))
            }
            Ok(Outcome::Returned(results)) => {
                put_back(&routine.method().params, received.values(), results);
                self.uplink.reply(received, &self.store)
            }
            Ok(Outcome::Bytes(raised, _)) => {
                marshal::with_bytes(Status::Raised, raised.bytes().to_vec())
            }
            // This has the pool replace the agent, and run the task elsewhere.
            Err(error) if error.kind() == ErrorKind::Launch => {
                Err(error.with_kind(ErrorKind::Spent))
            }
            // The loss of a worker must not pass for that of the agent.
            Err(error) if is_loss(&error) => Err(error.with_kind(ErrorKind::Crashed)),
            Err(error) => Err(error),
        };
        self.replies
            .push((seq, WorkerTimes { compute, callbacks }, reply));
    }

    /// The report, if one is due. It is repeated, since one may be lost with a connection.
    fn report(&mut self) -> Option<Report> {
        let now = Instant::now();
        if now < self.next_look {
            return None;
        }
        self.next_look = now + LOOK;
        let report = self.engine.report();
        let is_due = report != self.reported.0 || now > self.reported.1 + REPEAT;
        is_due.then(|| {
            self.reported = (report.clone(), now);
            report
        })
    }

    fn close(mut self) -> Result<()> {
        // The client gives the agent the time to stop only once no call is open.
        self.engine.start_closing();
        let closed = || Err(Error::new(ErrorKind::Cancelled, "the pool has been closed"));
        let rest = self
            .open
            .keys()
            .map(|&seq| (seq, WorkerTimes::default(), closed()));
        self.uplink
            .exchange(None, self.replies.drain(..).chain(rest));
        let closed = self.engine.close();
        drop((self.open, self.store));
        self.uplink.close();
        closed
    }
}
