//! Both production machines over a link that drops, under seeded schedules and a fake clock.
//! The link is a pair of queues or, in fewer schedules, each of the real transports.

use std::collections::VecDeque;

use super::tests::{MODULE, NOW, pair, submission};
use super::*;
use crate::marshal::{Signature, Workspace};
use crate::transport::tests::{Ends, Transport};
use crate::wire::Endpoint;
use crate::worker::Catalog;
use crate::worker::machine::{self as worker, Next, Task};
use crate::{Arg, Value};

const SCHEDULES: u64 = 10_000;
const SCHEDULES_PER_TRANSPORT: u64 = 150;
const STEPS: usize = 120;

/// What the simulation knows of one call. Its array is `len` bytes that all hold its number.
struct Record {
    /// Until it has been released.
    id: Option<CallId>,
    len: usize,
    callbacks: usize,
    is_future: bool,
    /// It was cancelled, dropped or given a timeout.
    may_fail: bool,
    runs: usize,
    callbacks_run: usize,
    endings: usize,
}

struct Running {
    task: Task<Catalog>,
    callbacks_left: usize,
    is_asking: bool,
}

#[derive(Default, Debug, PartialEq)]
struct Tally {
    returned: usize,
    stopped: usize,
    drops: usize,
    callbacks: usize,
}

enum Wire {
    /// The bytes on their way to the worker, and back.
    Queues([VecDeque<u8>; 2]),
    Real(Ends),
}

impl Wire {
    fn new(transport: Option<Transport>) -> Self {
        transport.map_or(Self::Queues(Default::default()), |transport| {
            Self::Real(transport.connect())
        })
    }
}

/// An endpoint that moves only so many more bytes.
struct Rationed<'a, E>(&'a mut E, usize);

impl<E: Endpoint> Endpoint for Rationed<'_, E> {
    fn output(&mut self) -> [&[u8]; 2] {
        let mut left = self.1;
        self.0.output().map(|piece| {
            let count = piece.len().min(left);
            left -= count;
            &piece[..count]
        })
    }

    fn sent(&mut self, count: usize) {
        self.1 -= count;
        self.0.sent(count);
    }

    fn input(&mut self) -> [&mut [u8]; 2] {
        let mut left = self.1;
        self.0.input().map(|piece| {
            let count = piece.len().min(left);
            left -= count;
            &mut piece[..count]
        })
    }

    fn received(&mut self, count: usize) -> Result<()> {
        self.1 -= count;
        self.0.received(count)
    }
}

struct World<'a> {
    random: fastrand::Rng,
    client: StateMachine,
    worker: worker::StateMachine<Catalog>,
    transport: Option<Transport>,
    /// `None` while it is down.
    link: Option<Wire>,
    calls: Vec<Record>,
    running: Option<Running>,
    answering: Vec<(CallId, Box<Ask>)>,
    /// The fault that this must find: a worker that does not say which calls it has.
    forgets_calls: bool,
    tally: &'a mut Tally,
}

type Verdict = std::result::Result<(), String>;

fn check(holds: bool, what: &str) -> Verdict {
    if holds { Ok(()) } else { Err(what.to_owned()) }
}

/// Moves up to `most` bytes into the link, and up to `most` out of it.
fn carry(
    from: &mut impl Endpoint,
    link: &mut VecDeque<u8>,
    to: &mut impl Endpoint,
    most: [usize; 2],
) -> Result<bool> {
    let piece = from
        .output()
        .into_iter()
        .find(|piece| !piece.is_empty())
        .unwrap_or_default();
    let sent = piece.len().min(most[0]);
    link.extend(&piece[..sent]);
    from.sent(sent);
    let received = crate::wire::tests::carry([link.as_slices().0, &[]], to.input(), most[1]);
    link.drain(..received);
    if received > 0 {
        to.received(received)?;
    }
    Ok(sent + received > 0)
}

/// As [`carry`], from one end of a real link to the other.
fn carry_through(
    from: &mut impl Endpoint,
    [near, far]: [&mut Box<dyn crate::transport::Link>; 2],
    to: &mut impl Endpoint,
    most: [usize; 2],
) -> Result<bool> {
    let (mut from, mut to) = (Rationed(from, most[0]), Rationed(to, most[1]));
    near.send(&mut from)?;
    far.receive(&mut to)?;
    Ok([from.1, to.1] != most)
}

impl World<'_> {
    fn step(&mut self) -> Verdict {
        match self.random.u32(0..100) {
            0..10 => self.start(),
            10..50 => {
                let most =
                    [0; 4].map(|_| [0, 7, 40, 900, usize::MAX, usize::MAX][self.random.usize(..6)]);
                self.move_bytes(most)?;
            }
            50..70 => self.work()?,
            70..84 => self.attend()?,
            84..88 => self.interfere(),
            88..92 => self.pass(Duration::from_millis(400))?,
            92..95 => {
                // The client may or may not notice, and neither may the worker.
                self.tally.drops += usize::from(self.link.take().is_some());
                if self.random.bool() {
                    self.client.disconnect();
                }
            }
            _ => self.heal(),
        }
        Ok(())
    }

    fn start(&mut self) {
        let (len, callbacks) = (
            [1, 100, 1500, 5000][self.random.usize(..4)],
            self.random.usize(..3),
        );
        let bytes = vec![self.calls.len() as u8; len];
        let mut submission = submission(MODULE.routine(1), vec![Arg::input(bytes), Arg::none()]);
        let is_future = self.random.u8(..4) == 0;
        submission.while_polled = is_future;
        match self.random.u8(..8) {
            0 => submission.timeout = Some(Duration::from_secs(1)),
            1 => {
                submission.timeouts =
                    Some(Timeouts::new().execution(Duration::from_millis(500)).into())
            }
            _ => {}
        }
        let may_fail = submission.timeout.is_some() || submission.timeouts.is_some();
        let id = Some(self.client.start(submission));
        self.calls.push(Record {
            id,
            len,
            callbacks,
            is_future,
            may_fail,
            runs: 0,
            callbacks_run: 0,
            endings: 0,
        });
    }

    fn move_bytes(&mut self, [a, b, c, d]: [usize; 4]) -> std::result::Result<bool, String> {
        let (client, worker) = (&mut self.client, &mut self.worker);
        let moved = match &mut self.link {
            None => Ok(false),
            Some(Wire::Queues([outward, homeward])) => carry(client, outward, worker, [a, b])
                .and_then(|moved| Ok(carry(worker, homeward, client, [c, d])? | moved)),
            Some(Wire::Real([near, far])) => carry_through(client, [near, far], worker, [a, b])
                .and_then(|moved| Ok(carry_through(worker, [far, near], client, [c, d])? | moved)),
        };
        moved.map_err(|error| error.to_string())
    }

    fn heal(&mut self) {
        if self.link.is_none() {
            self.link = Some(Wire::new(self.transport));
            if self.forgets_calls {
                self.worker.last_seq = 0;
            }
            self.worker.reconnect();
            self.client.connect();
        }
    }

    fn pass(&mut self, time: Duration) -> Verdict {
        NOW.set(NOW.get() + time);
        if self.worker.beat(NOW.get()).is_err() {
            self.link = None;
        }
        self.client
            .expire(NOW.get())
            .map_err(|error| error.to_string())
    }

    /// One step of the worker's main thread. A routine adds 1 to its array, and so does each callback.
    fn work(&mut self) -> Verdict {
        let Some(mut running) = self.running.take() else {
            if let Some(Next::Run(task)) = self.worker.next_prepared() {
                let bytes: &[u8] = task.activation.values[0].as_slice().unwrap();
                let record = &mut self.calls[usize::from(bytes[0])];
                check(
                    bytes == vec![bytes[0]; record.len],
                    "a call arrived damaged",
                )?;
                record.runs += 1;
                check(record.runs == 1, "a call ran twice")?;
                self.running = Some(Running {
                    task,
                    callbacks_left: record.callbacks,
                    is_asking: false,
                });
            }
            return Ok(());
        };
        let array = &mut running.task.activation.values[0];
        if running.is_asking {
            match self.worker.take_answer() {
                Some(Ok(results)) => {
                    (*array, running.is_asking) = (
                        results.deliver(Default::default()).unwrap().remove(0),
                        false,
                    )
                }
                Some(Err(_)) => (running.callbacks_left, running.is_asking) = (0, false),
                None => {}
            }
        } else if running.callbacks_left > 0 {
            let bytes = array.as_slice::<u8>().unwrap().to_vec();
            running.callbacks_left -= 1;
            running.is_asking = self.worker.ask_with(1, |_| vec![Arg::input(bytes)]).is_ok();
        } else {
            add_one(array);
            self.worker.finish_task(running.task);
            return Ok(());
        }
        self.running = Some(running);
        Ok(())
    }

    /// The callers look at their calls: futures are polled, callbacks run, and outcomes collected.
    fn attend(&mut self) -> Verdict {
        for (id, mut ask) in std::mem::take(&mut self.answering) {
            let signature =
                Signature::of_callback(MODULE.routine(1).method(), ask.position, &ask.scalars)
                    .unwrap();
            ask.activation
                .prepare(signature, &Workspace::default())
                .unwrap();
            add_one(&mut ask.activation.values[0]);
            self.client.answer(
                id,
                ask.seq,
                ask.activation.reply(signature, &Workspace::default()),
            );
        }
        for number in 0..self.calls.len() {
            let Some(id) = self.calls[number].id else {
                continue;
            };
            if self.calls[number].is_future {
                self.client.lend(id);
                self.move_bytes([2000, 0, 0, 0])?;
                self.client.reclaim(id);
            }
            let record = &mut self.calls[number];
            if let Some(ask) = self.client.take_ask(id, None) {
                record.callbacks_run += 1;
                self.tally.callbacks += 1;
                check(
                    record.callbacks_run <= record.callbacks,
                    "a callback ran twice",
                )?;
                self.answering.push((id, ask));
            }
            let Some(outcome) = self.client.take_outcome(id) else {
                continue;
            };
            match outcome {
                Ok(Reply::Returned(results)) => {
                    let bytes: Vec<u8> = results
                        .deliver(Default::default())
                        .unwrap()
                        .remove(0)
                        .get()
                        .unwrap();
                    let mut expected = vec![number as u8; record.len];
                    expected[record.len - 1] += (record.callbacks + 1) as u8;
                    check(
                        record.runs == 1 && record.callbacks_run == record.callbacks,
                        "a call returned without running",
                    )?;
                    check(bytes == expected, "a result is wrong")?;
                    self.tally.returned += 1;
                }
                Err(error)
                    if record.may_fail
                        && matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Timeout) =>
                {
                    self.tally.stopped += 1
                }
                _ => return Err("a call failed for no reason".to_owned()),
            }
            record.endings += 1;
            record.id = None;
            self.client.release(id);
        }
        Ok(())
    }

    /// Cancels a call, or drops it.
    fn interfere(&mut self) {
        let number = self.random.usize(..=self.calls.len());
        let Some(record @ &mut Record { id: Some(id), .. }) = self.calls.get_mut(number) else {
            return;
        };
        record.may_fail = true;
        if self.random.bool() {
            self.client
                .stop(id, Error::new(ErrorKind::Cancelled, "cancelled"));
        } else {
            (record.id, record.endings) = (None, record.endings + 1);
            self.client.release(id);
        }
    }

    /// With a sound link and no more interference, everything must come to an end.
    fn drain(&mut self) -> Verdict {
        self.heal();
        for _ in 0..2000 {
            while self.move_bytes([usize::MAX; 4])? {}
            self.work()?;
            self.attend()?;
            if self.client.calls.is_empty() {
                check(
                    self.client.queued_bytes + self.client.flight_bytes == 0
                        && self.client.alarms.is_empty(),
                    "something leaked",
                )?;
                return check(
                    self.calls.iter().all(|record| record.endings == 1),
                    "a call did not end exactly once",
                );
            }
        }
        Err("a call never ended".to_owned())
    }
}

fn add_one(array: &mut Value) {
    *array.as_mut_slice::<u8>().unwrap().last_mut().unwrap() += 1;
}

fn simulate(
    seed: u64,
    transport: Option<Transport>,
    forgets_calls: bool,
    tally: &mut Tally,
) -> Verdict {
    // Routines here end when the schedule lets them, which no grace should cut short.
    let (client, worker, _) = pair(Timeouts::new().grace(Duration::MAX), true);
    let mut world = World {
        random: fastrand::Rng::with_seed(seed),
        client,
        worker,
        transport,
        link: Some(Wire::new(transport)),
        calls: Vec::new(),
        running: None,
        answering: Vec::new(),
        forgets_calls,
        tally,
    };
    (0..STEPS).try_for_each(|_| world.step())?;
    world.drain()
}

#[test]
fn every_call_ends_once_and_runs_at_most_once() {
    let half = |first: u64| {
        let mut tally = Tally::default();
        for seed in (first..SCHEDULES).step_by(2) {
            assert_eq!(
                simulate(seed, None, false, &mut tally),
                Ok(()),
                "with the seed {seed}"
            );
        }
        let Tally {
            returned,
            stopped,
            drops,
            callbacks,
        } = tally;
        assert!(
            [returned, stopped, drops, callbacks]
                .iter()
                .all(|&count| count > 5000),
            "too little happened: {tally:?}"
        );
    };
    std::thread::scope(|scope| {
        scope.spawn(|| half(0));
        half(1);
    });
}

#[test]
fn the_same_holds_on_every_transport() {
    let mut total = Tally::default();
    for seed in 0..SCHEDULES_PER_TRANSPORT {
        let run = |transport| {
            let mut tally = Tally::default();
            let verdict = simulate(seed, Some(transport), false, &mut tally);
            assert_eq!(verdict, Ok(()), "on {transport:?} with the seed {seed}");
            tally
        };
        // Deflate is slow without optimisation.
        let compressed = (seed % 6 == 0).then_some(Transport::CompressedTls);
        let expected = run(Transport::Socket);
        for transport in [Transport::Memory, Transport::Tls]
            .into_iter()
            .chain(compressed)
        {
            // No buffer ever fills, so a transport changes nothing that the machines can see.
            assert_eq!(
                run(transport),
                expected,
                "on {transport:?} with the seed {seed}"
            );
        }
        total.returned += expected.returned;
        total.drops += expected.drops;
    }
    assert!(
        total.returned > 150 && total.drops > 150,
        "too little happened: {total:?}"
    );
}

#[test]
fn without_duplicate_suppression_a_call_runs_twice() {
    let twice = Err("a call ran twice".to_owned());
    assert!((0..200).any(|seed| simulate(seed, None, true, &mut Tally::default()) == twice));
}
