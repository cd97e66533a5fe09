//! A client's machine and a worker's, joined by a link that a script damages and writes into.
//!
//! Their honest traffic reaches states and messages that random bytes would not.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::routines::{MODULE, arguments};
use super::{FOLDER, feed};
use crate::client::machine::{CallId, Policy, Reply, StateMachine, Submission};
use crate::marshal::{Signature, Workspace, caller};
use crate::os::files::{FileQueue, Scratch};
use crate::wire::{Endpoint, Terms};
use crate::worker::machine::{self as worker, Next, Task};
use crate::worker::{Catalog, Offer, Registry};
use crate::{Error, ErrorKind, Result, Routine, Timeouts};

const MAX_SIZE: u64 = 16 << 10;
/// On both sides of the size from which values go in `Data` frames.
const LENGTHS: [usize; 6] = [0, 1, 5, 130, 1100, 3000];
/// The position of the callback, in the routine that has one.
const CALLBACK: usize = 2;

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    Registry::of(&[Offer {
        module: &MODULE,
        native: None,
        rust: &[],
    }])
});
thread_local!(static NOW: Cell<Instant> = Cell::new(Instant::now()));

struct World<'a> {
    script: &'a [u8],
    client: StateMachine,
    worker: worker::StateMachine<Catalog>,
    /// The bytes on their way to the worker, and to the client.
    links: [Vec<u8>; 2],
    calls: Vec<(CallId, &'static Routine)>,
    /// With whether it waits in a callback.
    running: Option<(Task<Catalog>, bool)>,
}

fn worker(scratch: Scratch, terms: Terms) -> worker::StateMachine<Catalog> {
    let host = worker::Surroundings {
        catalog: &REGISTRY.catalog,
        workspace: Arc::new(Workspace {
            scratch,
            ..Workspace::default()
        }),
        cancelled: Arc::default(),
        now: || NOW.get(),
        usage: || None,
    };
    worker::StateMachine::new(host, terms)
}

/// A worker keeps its heartbeat on whatever terms it was welcomed with.
pub(super) fn obey(terms: Terms) {
    let mut worker = worker(Scratch::Shared, terms);
    for _ in 0..3 {
        let _ = worker.beat(worker.next_beat());
    }
}

pub(super) fn play(script: &[u8]) {
    let Some((&mode, script)) = script.split_first() else {
        return;
    };
    let (now, is_remote): (fn() -> Instant, _) = (|| NOW.get(), mode % 2 == 1);
    let mut client = StateMachine::new(
        now,
        Policy::new(Timeouts::new(), is_remote, MAX_SIZE),
        FileQueue::default(),
    );
    client.connect();
    let scratch = Scratch::Private(FOLDER.clone());
    let interval = client.longest_interval();
    let terms = Terms {
        log_level: 0,
        compress: false,
        shared: false,
        max_size: MAX_SIZE,
        interval,
        silence: is_remote.then_some(3 * interval),
        reconnect: is_remote.then_some(interval),
    };
    let mut world = World {
        script,
        client,
        worker: worker(scratch, terms),
        links: Default::default(),
        calls: Vec::new(),
        running: None,
    };
    while !world.script.is_empty() && world.step().is_ok() {}
    world.client.fail_all(&Error::protocol("lost"));
    for (id, _) in world.calls {
        assert!(world.client.outcome(id).is_some(), "a call never ended");
        world.client.release(id);
    }
}

impl<'a> World<'a> {
    fn take(&mut self, most: usize) -> &'a [u8] {
        let count = most.min(self.script.len());
        self.script.split_off(..count).unwrap_or_default()
    }

    fn byte(&mut self) -> usize {
        self.take(1).first().map_or(0, |&byte| byte.into())
    }

    /// The low half of a byte is the action, and its next bit the direction. An error ends the
    /// connection.
    fn step(&mut self) -> Result<()> {
        let code = self.byte();
        let way = code >> 4 & 1;
        match code % 16 {
            0 => self.start(),
            1 => self.deliver(way, usize::MAX)?,
            2 => {
                let most = self.byte();
                self.deliver(way, most)?
            }
            3 => self.work(way == 1),
            4 => self.attend(),
            // Overwrites bytes in flight.
            5 | 6 => {
                self.collect(way);
                let (at, bytes) = (self.byte(), self.take(1 + (code >> 5)));
                let places = self.links[way].iter_mut().skip(at);
                places.zip(bytes).for_each(|(place, byte)| *place = *byte);
            }
            // Adds any bytes.
            7 => {
                let len = self.byte();
                let bytes = self.take(len);
                self.links[way].extend(bytes);
            }
            // Adds a frame with a sound header, and with or without a body.
            8 | 9 => {
                let (kind, seq) = (self.byte() % 19, self.byte());
                let len = if code % 16 == 8 { self.byte() } else { 0 };
                let (body, link) = (self.take(len), &mut self.links[way]);
                link.extend([b'N', b'f', 1, kind as u8]);
                link.extend((body.len() as u32).to_le_bytes());
                link.extend((i64::from(seq as i8)).to_le_bytes());
                link.extend(body);
            }
            // Repeats or loses what is in flight.
            10 => {
                self.collect(way);
                match self.links[way].len() {
                    len @ ..0x4000 if code < 128 => self.links[way].extend_from_within(..len),
                    _ => self.links[way].clear(),
                }
            }
            11 if !self.calls.is_empty() => {
                let at = (code >> 5) % self.calls.len();
                let why = Error::new(ErrorKind::Cancelled, "cancelled");
                match way {
                    0 => self.client.stop(self.calls[at].0, why),
                    _ => drop(self.client.release(self.calls.remove(at).0)),
                }
            }
            12 => {
                NOW.set(NOW.get() + Duration::from_millis(300 << (code >> 5)));
                self.worker.beat(NOW.get())?;
                self.client.expire(NOW.get())?;
            }
            13 if self.client.policy.resumable => {
                self.links = Default::default();
                self.client.disconnect();
                self.worker.reconnect();
                self.client.connect();
            }
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self) {
        let (which, how) = (self.byte(), self.byte());
        let routine = MODULE.routine(which % MODULE.routines().len());
        let signature = Signature::of(routine.method());
        let args = arguments(signature.params, LENGTHS[how % 8 % LENGTHS.len()]);
        let request = match caller::request(signature, routine.fingerprint(), args, MAX_SIZE) {
            Ok(request) => request,
            Err(error) => return assert_eq!(error.kind(), ErrorKind::Resource, "{error}"),
        };
        let id = self.client.start(Submission {
            routine: routine.clone(),
            message: request.message,
            plan: request.plan,
            loan: Default::default(),
            while_polled: false,
            results_on_loan: false,
            is_attended: false,
            is_timed: true,
            timeout: (how >= 128).then_some(Duration::from_secs(1)),
            timeouts: None,
            runner: None,
        });
        self.calls.push((id, routine));
    }

    /// Puts on the link all that its sender has to say.
    fn collect(&mut self, way: usize) {
        let from: &mut dyn Endpoint = match way {
            0 => &mut self.client,
            _ => &mut self.worker,
        };
        loop {
            let bytes = from.output().concat();
            from.sent(bytes.len());
            if bytes.is_empty() {
                return;
            }
            self.links[way].extend(bytes);
        }
    }

    fn deliver(&mut self, way: usize, mut most: usize) -> Result<()> {
        self.collect(way);
        loop {
            let link = &mut self.links[way];
            let bytes = &link[..most.min(link.len())];
            let count = match way {
                0 => feed(&mut self.worker, bytes)?,
                _ => feed(&mut self.client, bytes)?,
            };
            if count == 0 {
                return Ok(());
            }
            link.drain(..count);
            most -= count;
        }
    }

    /// One step of the worker's main thread.
    fn work(&mut self, calls_back: bool) {
        self.running = match self.running.take() {
            None => match self.worker.next_prepared() {
                Some(Next::Run(task)) => Some((task, false)),
                Some(Next::Batch(_) | Next::ReceivedOperation(_)) => {
                    self.worker.finish_operation(Ok(Vec::new()));
                    None
                }
                _ => None,
            },
            Some((task, true)) => Some((task, self.worker.take_answer().is_none())),
            Some((task, false)) if calls_back => {
                let len = task.activation.values.get(1).map(|a| a.shape().first());
                let len = len.flatten().copied().unwrap_or(0);
                let asked = self.worker.ask_with(CALLBACK, |f| arguments(f.params, len));
                Some((task, asked.is_ok()))
            }
            Some((task, false)) => {
                self.worker.finish_task(task);
                None
            }
        };
    }

    /// The callers run their callbacks and collect their outcomes.
    fn attend(&mut self) {
        for (id, routine) in std::mem::take(&mut self.calls) {
            if let Some(mut ask) = self.client.take_ask(id, None).map(|ask| *ask) {
                let signature =
                    Signature::of_callback(routine.method(), ask.position, &ask.scalars)
                        .expect("the machine accepts only real callbacks");
                let workspace = &*self.worker.host.workspace;
                let ready = ask.activation.prepare(signature, workspace);
                let answer =
                    ready.and_then(|()| ask.activation.answer(signature, workspace, MAX_SIZE));
                self.client.answer(id, ask.seq, answer);
            }
            match self.client.take_outcome(id) {
                Some(outcome) => {
                    if let Ok(Reply::Returned(results)) = outcome {
                        let _ = results.deliver(Default::default());
                    }
                    self.client.release(id);
                }
                None => self.calls.push((id, routine)),
            }
        }
    }
}
