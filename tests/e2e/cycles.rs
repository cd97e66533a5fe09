//! Callbacks that wait for each other, and those that only seem to.

use std::pin::Pin;
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use futures_util::future::{join, poll_fn};
use ninf_runtime::ErrorKind::Callback;
use ninf_runtime::{Handle, Result, wait_any};
use support::*;
use tokio::runtime::Builder;

use crate::stubs::auction::knock;
use crate::stubs::lab::surroundings;

/// Long enough for a false error to show, were there one.
const WHILE: Duration = Duration::from_millis(1500);

fn plain(handle: &Handle) -> Result<()> {
    surroundings::remote(handle, "HOME").call().map(drop)
}

fn handles<const N: usize>() -> [Handle; N] {
    site().handles(N).unwrap().try_into().unwrap()
}

/// Runs each wait in a callback of its handle, once all are in theirs. Exactly one must fail.
fn one_fails(waits: Vec<(&Handle, &(dyn Fn() -> Result<()> + Sync))>) {
    let (barrier, (sender, outcomes)) = (&Barrier::new(waits.len()), channel());
    thread::scope(|scope| {
        for (handle, wait) in waits {
            let sender = sender.clone();
            let callback = move |_, _: &mut _| {
                barrier.wait();
                sender.send(wait()).unwrap();
            };
            scope.spawn(|| knock::remote(handle, callback).call().unwrap());
        }
    });
    let mut errors: Vec<_> = outcomes.try_iter().filter(Result::is_err).collect();
    assert_eq!(errors.len(), 1, "{errors:?}");
    let words = ["wait for each other", "of auction/knock"];
    fails(errors.remove(0), Callback, &words);
}

#[test]
fn callbacks_on_several_threads_that_call_each_others_handles_are_an_error() {
    let [a, b, c] = &handles();
    one_fails(vec![(a, &|| plain(b)), (b, &|| plain(a))]);
    let (to_a, to_b, to_c) = (|| plain(a), || plain(b), || plain(c));
    one_fails(vec![(a, &to_b), (b, &to_c), (c, &to_a)]);
    let any = || {
        let submit = |handle| surroundings::remote(handle, "HOME").submit().unwrap();
        let mut sessions = vec![submit(b), submit(c)];
        let first = wait_any(&sessions).unwrap();
        sessions.remove(first).wait().map(drop)
    };
    one_fails(vec![(b, &to_c), (c, &to_b)]);
    one_fails(vec![(a, &any), (b, &to_c), (c, &to_a)]);
}

#[test]
fn a_cycle_through_a_pool_is_an_error() {
    let site = site();
    let (handle, pool) = (&site.handle().unwrap(), &site.pool(1).unwrap());
    let back = || plain(handle);
    one_fails(vec![(handle, &|| plain(pool)), (pool, &back)]);
    let map = || {
        let mut results = pool.map(0..3, |_| surroundings::remote(pool, "HOME"));
        results.try_for_each(|result| result.map(drop))
    };
    one_fails(vec![(handle, &map), (pool, &back)]);
}

#[test]
fn a_callback_that_waits_for_a_submitted_call_that_calls_back_is_an_error() {
    let ([a, b], (sender, outcomes)) = (handles(), channel());
    let outer = knock::remote(&a, |_, _| {
        let (a, inner) = (a.clone(), sender.clone());
        let session = knock::remote(&b, move |_, _| inner.send(plain(&a)).unwrap()).submit();
        sender.send(session.unwrap().wait().map(drop)).unwrap();
    });
    outer.call().unwrap();
    let next = || outcomes.recv_timeout(PATIENCE).unwrap();
    fails(next(), Callback, &["wait for each other"]);
    next().unwrap();
    plain(&a).and(plain(&b)).unwrap();
}

#[test]
fn a_callback_may_wait_behind_a_slow_callback() {
    let ([a, b, c], barrier) = (handles(), Arc::new(Barrier::new(2)));
    let (theirs, other) = (barrier.clone(), c.clone());
    let slow = knock::remote(&b, move |_, _| {
        theirs.wait();
        thread::sleep(WHILE);
        plain(&other).unwrap();
    });
    let slow = slow.submit().unwrap();
    let waiting = knock::remote(&a, |_, _| {
        barrier.wait();
        // Of these, only the one on its own handle can never end.
        let sessions = [&a, &b].map(|it| surroundings::remote(it, "HOME").submit().unwrap());
        assert_eq!(wait_any(&sessions), Some(1));
    });
    waiting.call().unwrap();
    slow.wait().unwrap();
}

#[test]
fn awaiting_a_handle_whose_other_future_is_no_longer_polled_is_an_error() {
    let [handle] = &handles();
    handle.wait_ready().unwrap();
    let runtime = Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        // `select!` polls this once, and then runs another arm.
        let mut asking = knock::remote(handle, |_, _| {});
        let polled = poll_fn(|context| Poll::Ready(Pin::new(&mut asking).poll(context))).await;
        assert!(polled.is_pending());
        let words = ["lab/surroundings", "of auction/knock", "`select!`"];
        fails(surroundings::remote(handle, "HOME").await, Callback, &words);
        asking.await.unwrap();

        let slow = knock::remote(handle, |_, _| thread::sleep(WHILE));
        let (first, second) = join(slow, surroundings::remote(handle, "HOME")).await;
        first.and(second).unwrap();
    });
}
