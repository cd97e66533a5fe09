//! The client's machine against the worker's, over a link in memory and with a fake clock.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::Arg;
use crate::marshal::{Signature, caller};
use crate::wire::tests::carry;
use crate::wire::{Endpoint, MAX_MESSAGE, Terms};
use crate::worker::Module;
use crate::worker::machine::{self as worker, Next, Task};
use crate::worker::{Catalog, Offer, Registry};

pub(super) static MODULE: Module = Module::described(
    r#"{"version":1,"entries":[
        {"module":"t","name":"echo","kind":"function","methods":[{"name":"__default__","params":[
            {"name":"x","mode":"inout","type":"u8","shape":{"dynamic":1}}]}]},
        {"module":"t","name":"ask","kind":"function","methods":[{"name":"__default__","params":[
            {"name":"x","mode":"inout","type":"u8","shape":{"dynamic":1}},
            {"name":"f","mode":"in","type":{"callback":[
                {"name":"y","mode":"inout","type":"u8","shape":{"dynamic":1}}]}}]}]}]}"#,
);
static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    Registry::of(&[Offer {
        module: &MODULE,
        native: None,
        rust: &[],
    }])
});
thread_local!(pub(super) static NOW: Cell<Instant> = Cell::new(Instant::now()));

const BIG: usize = 2 << 20;
const SECOND: Duration = Duration::from_secs(1);

struct Pair {
    client: StateMachine,
    worker: worker::StateMachine<Catalog>,
    cancelled: Arc<AtomicBool>,
}

fn step(from: &mut impl Endpoint, to: &mut impl Endpoint) -> bool {
    let count = carry(from.output(), to.input(), usize::MAX);
    from.sent(count);
    to.received(count).unwrap();
    count > 0
}

/// Two machines that have just met, and the worker's flag of cancellation.
pub(super) fn pair(
    timeouts: Timeouts,
    is_remote: bool,
) -> (StateMachine, worker::StateMachine<Catalog>, Arc<AtomicBool>) {
    let cancelled = Arc::new(AtomicBool::new(false));
    let (now, usage) = (|| NOW.get(), || Some((1 << 30, 0.0)));
    let mut client = StateMachine::new(
        now,
        Policy::new(timeouts, is_remote, MAX_MESSAGE),
        FileQueue::default(),
    );
    client.connect();
    let host = worker::Surroundings {
        catalog: &REGISTRY.catalog,
        workspace: Arc::default(),
        cancelled: cancelled.clone(),
        now,
        usage,
    };
    let (interval, reconnect) = (
        client.longest_interval(),
        is_remote.then(|| timeouts.reconnect_limit()),
    );
    let terms = Terms {
        log_level: 0,
        compress: false,
        shared: false,
        max_size: MAX_MESSAGE,
        interval,
        silence: is_remote.then_some(3 * interval),
        reconnect,
    };
    (client, worker::StateMachine::new(host, terms), cancelled)
}

pub(super) fn submission(routine: &Routine, args: Vec<Arg<'_, '_>>) -> Submission {
    let request = caller::request(
        Signature::of(routine.method()),
        routine.fingerprint(),
        args,
        MAX_MESSAGE,
    )
    .unwrap();
    let (routine, message, plan) = (routine.clone(), request.message, request.plan);
    Submission {
        routine,
        message,
        plan,
        loan: Default::default(),
        while_polled: false,
        results_on_loan: false,
        is_attended: false,
        is_timed: true,
        timeout: None,
        timeouts: None,
        runner: None,
    }
}

impl Pair {
    fn new() -> Self {
        Self::with(Timeouts::new())
    }

    fn with(timeouts: Timeouts) -> Self {
        let (client, worker, cancelled) = pair(timeouts, false);
        Self {
            client,
            worker,
            cancelled,
        }
    }

    fn start(&mut self, bytes: Vec<u8>, change: impl FnOnce(&mut Submission)) -> CallId {
        let mut submission = submission(MODULE.routine(0), vec![Arg::input(bytes)]);
        change(&mut submission);
        self.client.start(submission)
    }

    /// The seconds until the client gives up on a worker that it hears nothing from.
    fn seconds_of_silence(&mut self) -> usize {
        (1..2000)
            .find(|_| {
                self.pass(SECOND)
                    .is_err_and(|error| error.kind() == ErrorKind::HeartbeatTimeout)
            })
            .unwrap()
    }

    fn settle(&mut self) {
        while step(&mut self.client, &mut self.worker) | step(&mut self.worker, &mut self.client) {}
    }

    fn next_task(&mut self) -> Option<Task<Catalog>> {
        self.settle();
        match self.worker.next_prepared()? {
            Next::Run(task) => Some(task),
            Next::Batch(_) | Next::ReceivedOperation(_) | Next::Close => None,
        }
    }

    /// Runs all that the worker is sent, and gives the first byte of each call.
    fn serve(&mut self) -> Vec<u8> {
        std::iter::from_fn(|| {
            let task = self.next_task()?;
            let first = task.activation.values[0].as_slice().unwrap()[0];
            self.worker.finish_task(task);
            Some(first)
        })
        .collect()
    }

    fn outcome(&mut self, id: CallId) -> Option<std::result::Result<Vec<u8>, ErrorKind>> {
        Some(match self.client.take_outcome(id)? {
            Ok(Reply::Returned(results)) => Ok(results
                .deliver(Default::default())
                .unwrap()
                .remove(0)
                .get()
                .unwrap()),
            Ok(Reply::Bytes(status, _)) => panic!("{status:?}"),
            Err(error) => Err(error.kind()),
        })
    }

    fn pass(&mut self, time: Duration) -> Result<()> {
        NOW.set(NOW.get() + time);
        self.client.expire(NOW.get())
    }

    fn cancel(&mut self, id: CallId) {
        self.client
            .stop(id, Error::new(ErrorKind::Cancelled, "cancelled"));
    }
}

#[test]
fn a_busy_worker_is_sent_no_more_than_the_window_and_still_hears_a_cancel() {
    let mut pair = Pair::new();
    let ids: Vec<_> = (0..9)
        .map(|tag| pair.start(vec![tag; BIG], |_| {}))
        .collect();
    let first = pair.next_task().unwrap();
    assert_eq!(
        ids.iter()
            .filter(|&&id| pair.client.calls[id].stage == Stage::Sent)
            .count(),
        4
    );

    pair.cancel(ids[0]);
    pair.cancel(ids[2]);
    pair.cancel(ids[8]);
    pair.settle();
    assert!(pair.cancelled.load(Ordering::Relaxed));
    assert_eq!(
        pair.outcome(ids[0]),
        None,
        "a running call ends only when its routine does"
    );
    assert_eq!(
        [pair.outcome(ids[2]), pair.outcome(ids[8])],
        [const { Some(Err(ErrorKind::Cancelled)) }; 2]
    );

    pair.worker.finish_task(first);
    assert_eq!(pair.serve(), [1, 3, 4, 5, 6, 7]);
    assert_eq!(pair.outcome(ids[0]), Some(Err(ErrorKind::Cancelled)));
    assert!(pair.outcome(ids[7]) == Some(Ok(vec![7; BIG])));
}

#[test]
fn a_cancel_in_mid_transfer_leaves_the_connection_usable() {
    let mut pair = Pair::new();
    let outward = pair.start(vec![1; BIG], |_| {});
    step(&mut pair.client, &mut pair.worker);
    pair.cancel(outward);
    assert_eq!(pair.outcome(outward), Some(Err(ErrorKind::Cancelled)));

    let homeward = pair.start(vec![2; BIG], |_| {});
    let task = pair.next_task().unwrap();
    pair.worker.finish_task(task);
    step(&mut pair.worker, &mut pair.client);
    pair.cancel(homeward);

    let last = pair.start(vec![3], |_| {});
    assert_eq!(pair.serve(), [3]);
    assert_eq!(pair.outcome(homeward), Some(Err(ErrorKind::Cancelled)));
    assert_eq!(pair.outcome(last), Some(Ok(vec![3])));
}

#[test]
fn a_timeout_ends_the_worker_only_if_the_routine_outlasts_the_grace() {
    for returns in [true, false] {
        let mut pair = Pair::new();
        let id = pair.start(vec![1], |submission| submission.timeout = Some(2 * SECOND));
        let task = pair.next_task().unwrap();
        pair.pass(SECOND).unwrap();
        assert_eq!(pair.outcome(id), None);
        pair.pass(SECOND).unwrap();
        assert_eq!(pair.outcome(id), Some(Err(ErrorKind::Timeout)));
        pair.client.release(id);
        if returns {
            pair.worker.finish_task(task);
        }
        pair.settle();
        assert_eq!(pair.pass(2 * SECOND).is_ok(), returns);
        assert_eq!(pair.client.calls.is_empty(), returns);
    }
}

#[test]
fn a_future_that_is_not_polled_loses_its_turn_and_still_runs_once() {
    let mut pair = Pair::new();
    let stalled = pair.start(vec![1; BIG], |submission| submission.while_polled = true);
    let behind = pair.start(vec![2], |_| {});
    pair.client.lend(behind);
    assert!(pair.serve().is_empty());
    pair.pass(STALL).unwrap();
    assert_eq!(pair.serve(), [2]);
    pair.client.lend(stalled);
    assert_eq!(pair.serve(), [1]);
    assert!(pair.outcome(stalled) == Some(Ok(vec![1; BIG])));
}

#[test]
fn a_reply_is_kept_until_it_is_acknowledged() {
    let mut pair = Pair::new();
    pair.start(vec![1; BIG], |_| {});
    let task = pair.next_task().unwrap();
    pair.worker.finish_task(task);
    while step(&mut pair.worker, &mut pair.client) {}
    assert!(pair.worker.host.workspace.cache.is_empty());
    pair.settle();
    assert!(!pair.worker.host.workspace.cache.is_empty());
}

#[test]
fn hours_of_computing_are_not_silence_and_a_minute_of_silence_is() {
    let mut pair = Pair::new();
    pair.start(vec![1], |_| {});
    let _task = pair.next_task().unwrap();
    for _ in 0..3 * 720 {
        pair.pass(5 * SECOND).unwrap();
        pair.settle();
    }
    assert_eq!(pair.client.memory, Some(1 << 30));
    pair.pass(3600 * SECOND)
        .expect("the client's own sleep is not the worker's silence");
    assert!((60..=65).contains(&pair.seconds_of_silence()));
}

#[test]
fn the_silence_allowed_follows_the_links_delay_unless_it_is_fixed() {
    for (timeouts, delay, expected) in [
        (Timeouts::new(), 20, 200),
        (Timeouts::new(), 55, 550),
        (Timeouts::new().heartbeat(40 * SECOND), 20, 40),
    ] {
        let mut pair = Pair::with(timeouts);
        pair.pass(5 * SECOND).unwrap();
        NOW.set(NOW.get() + delay * SECOND);
        pair.settle();
        let seconds = pair.seconds_of_silence();
        assert!(
            (expected..=expected + 5).contains(&seconds),
            "{seconds} s after a delay of {delay} s"
        );
    }
}

#[test]
fn an_execution_timeout_starts_with_the_calls_turn() {
    let mut pair = Pair::with(Timeouts::new().execution(10 * SECOND));
    let first = pair.start(vec![1], |submission| {
        submission.timeouts = Some(Timeouts::new().execution(Duration::MAX).into())
    });
    let second = pair.start(vec![2], |_| {});
    let task = pair.next_task().unwrap();
    pair.pass(30 * SECOND).unwrap();
    pair.worker.finish_task(task);
    let _task = pair.next_task().unwrap();
    assert_eq!(
        (pair.client.stats(first).compute, pair.outcome(first)),
        (30 * SECOND, Some(Ok(vec![1])))
    );
    pair.pass(9 * SECOND).unwrap();
    assert_eq!(pair.outcome(second), None);
    pair.pass(SECOND).unwrap();
    assert_eq!(pair.outcome(second), Some(Err(ErrorKind::Timeout)));
}

#[test]
fn a_transfer_that_is_stuck_ends_though_heartbeats_come() {
    let mut pair = Pair::with(Timeouts::new().transfer(40 * SECOND));
    pair.start(vec![1; BIG], |_| {});
    step(&mut pair.client, &mut pair.worker);
    let stuck = (1..100).find_map(|seconds| {
        pair.worker.beat(NOW.get()).unwrap();
        step(&mut pair.worker, &mut pair.client);
        pair.pass(SECOND).err().map(|error| (seconds, error.kind()))
    });
    assert_eq!(stuck, Some((45, ErrorKind::TransferTimeout)));
}

#[test]
fn the_grace_waits_until_the_worker_has_heard_the_cancel() {
    let (client, worker, cancelled) = pair(Timeouts::new(), true);
    let mut pair = Pair {
        client,
        worker,
        cancelled,
    };
    let id = pair.start(vec![1], |submission| submission.timeout = Some(SECOND));
    let _task = pair.next_task().unwrap();
    (0..20).for_each(|_| {
        pair.pass(SECOND)
            .expect("the link is down, not the routine late")
    });
    assert_eq!(pair.outcome(id), Some(Err(ErrorKind::Timeout)));
    pair.worker.reconnect();
    pair.client.connect();
    pair.settle();
    assert!(pair.cancelled.load(Ordering::Relaxed));
    assert_eq!(
        pair.pass(2 * SECOND).unwrap_err().kind(),
        ErrorKind::WorkerLost
    );
}

#[test]
fn a_transfer_that_is_cut_again_and_again_ends() {
    let (client, worker, cancelled) = pair(Timeouts::new(), true);
    let mut pair = Pair {
        client,
        worker,
        cancelled,
    };
    pair.start(vec![1; BIG], |_| {});
    let ended = (1..100).find_map(|cuts| {
        step(&mut pair.client, &mut pair.worker);
        pair.worker.reconnect();
        pair.client.connect();
        let count = carry(pair.worker.output(), pair.client.input(), usize::MAX);
        pair.worker.sent(count);
        pair.client
            .received(count)
            .err()
            .map(|error| (cuts, error.kind()))
    });
    assert_eq!(ended, Some((20, ErrorKind::TransferTimeout)));
}

#[test]
fn a_call_that_has_long_waited_behind_a_callback_says_so_once() {
    let mut pair = Pair::new();
    let args = vec![Arg::input(vec![1u8]), Arg::none()];
    let asking = pair.client.start(submission(MODULE.routine(1), args));
    let _task = pair.next_task().unwrap();
    (pair.worker.ask_with(1, |_| vec![Arg::input(vec![2u8])])).unwrap();
    pair.settle();
    pair.client.take_ask(asking, None).unwrap();
    let warning_within = |pair: &mut Pair, seconds| {
        for _ in 0..seconds {
            pair.pass(SECOND).unwrap();
            pair.settle();
        }
        pair.client.effects.warning.take()
    };
    assert_eq!(warning_within(&mut pair, 100), None);

    pair.start(vec![3], |_| {});
    assert_eq!(warning_within(&mut pair, 20), None);
    let warning = warning_within(&mut pair, 20).unwrap();
    let names = "t/echo is waiting behind the callback `f` of t/ask";
    assert!(warning.contains(names), "{warning}");
    assert_eq!(warning_within(&mut pair, 100), None);
}
