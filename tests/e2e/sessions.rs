//! Submitted calls: order, waiting, cancelling and time limits.

use std::collections::BTreeSet;
use std::time::Duration;

use ninf_runtime::ErrorKind::{Cancelled, Closed, Timeout};
use ninf_runtime::{wait_all, wait_any};
use support::*;

use crate::common::{Held, NULL, big, lab, weight};
use crate::stubs::lab::LabHandle;

const MOMENT: Duration = Duration::from_millis(20);

#[test]
fn bulk_handles_are_separate_workers_of_one_invoke_server() {
    let site = site();
    let labs = LabHandle::new_many(&site, 8).unwrap();
    // All are in a call at once.
    let held: Vec<_> = labs.iter().map(Held::on).collect();
    held.into_iter().for_each(Held::release);
    let pids = labs.iter().map(|lab| lab.pids().call().unwrap());
    let (workers, parents): (BTreeSet<_>, BTreeSet<_>) = pids.unzip();
    assert_eq!((workers.len(), parents.len()), (8, 1));
    assert!(!parents.contains(&(std::process::id() as i32)));
    assert!(site.handles(0).unwrap().is_empty());

    labs[0].close().unwrap();
    assert_eq!(labs[1].tick(1).call().unwrap(), (1, 0));
}

#[test]
fn calls_run_in_order_however_they_are_collected() {
    let lab = lab();
    let sessions: Vec<_> = (0..20_000)
        .map(|k| lab.tick(-k).submit().unwrap())
        .collect();
    assert_eq!(lab.runs().call().unwrap(), 20_000);
    for (k, session) in (0..20_000_i32).zip(sessions).rev() {
        assert_eq!(session.wait().unwrap(), (-i64::from(k), k.into()));
    }
}

#[test]
fn submit_is_done_with_its_inputs_even_when_the_worker_is_busy() {
    let lab = lab();
    let (held, mut x) = (Held::on(&lab), big());
    let expected = weight(&x);
    let session = lab.weigh(x.len() as i64, &x).submit().unwrap();
    x.fill(0);
    held.release();
    assert_eq!(session.wait().unwrap(), expected);
}

#[test]
fn big_requests_and_big_replies_pipeline() {
    let lab = lab();
    let mut arrays = [big(), big(), big(), big()];
    let calls = arrays
        .iter_mut()
        .map(|x| lab.negate(x.len() as i64, x).submit().unwrap());
    wait_all(calls).into_iter().for_each(Result::unwrap);
    let expected: Vec<_> = big().iter().map(|x| -x).collect();
    assert!(arrays.iter().all(|x| *x == expected));
}

#[test]
fn a_finished_reply_does_not_wait_behind_the_next_call() {
    let lab = lab();
    let (first, gate) = (Held::on(&lab), Gate::new());
    let quick = lab.tick(5).submit().unwrap();
    let slow = lab.hold(gate.path(), NULL).submit().unwrap();
    first.release();
    let latch = gate.reached();
    assert_eq!(quick.wait().unwrap(), (5, 0));
    drop(latch);
    slow.wait().unwrap();
}

#[test]
fn probe_and_wait_any() {
    let labs = LabHandle::new_many(&site(), 3).unwrap();
    let held = labs
        .iter()
        .map(Held::on)
        .map(|held| (held.session, held.latch));
    let (mut sessions, mut latches): (Vec<_>, Vec<_>) = held.unzip();
    for at in [1, 1, 0] {
        assert!(!sessions.iter().any(|session| session.probe()));
        drop(latches.remove(at));
        assert_eq!(wait_any(&sessions), Some(at));
        assert!(sessions[at].probe());
        sessions.remove(at).wait().unwrap();
    }
    assert_eq!(wait_any(&sessions), None);
}

#[test]
fn a_cancelled_call_in_the_queue_never_runs() {
    let lab = lab();
    let held = Held::on(&lab);
    let mut sessions: Vec<_> = (0..4).map(|k| lab.tick(k).submit().unwrap()).collect();
    drop(sessions.pop());
    sessions[1].cancel();
    assert_eq!(
        wait_any(&sessions),
        Some(1),
        "it must end while the worker is still busy"
    );
    held.release();
    let mut results = wait_all(sessions);
    fails(results.remove(1), Cancelled, &["lab/lab.tick"]);
    let results: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    assert_eq!(results, [(0, 0), (2, 1)]);
    assert_eq!(lab.runs().call().unwrap(), 2);
}

#[test]
fn a_running_call_learns_of_its_cancellation() {
    let lab = lab();
    let (gate, x) = (Gate::new(), big());
    let session = lab.await_cancel(gate.path()).submit().unwrap();
    gate.reached();
    // The news must get past this.
    let next = lab.weigh(x.len() as i64, &x).submit().unwrap();
    session.cancel();
    fails(session.wait(), Cancelled, &["lab/lab.await_cancel"]);
    assert_eq!(next.wait().unwrap(), weight(&x));
}

#[test]
fn cancelling_a_finished_call_changes_nothing() {
    let lab = lab();
    let sessions = [lab.tick(3).submit().unwrap()];
    wait_any(&sessions);
    sessions[0].cancel();
    assert_eq!(wait_all(sessions).remove(0).unwrap(), (3, 0));
}

#[test]
fn a_timeout_cancels_the_call_and_keeps_the_object() {
    let lab = lab();
    assert_eq!(lab.tick(0).timeout(PATIENCE).call().unwrap(), (0, 0));
    let endless = || lab.await_cancel(NULL).timeout(MOMENT);
    fails(endless().call(), Timeout, &["lab/lab.await_cancel", "20ms"]);
    fails(endless().submit().unwrap().wait(), Timeout, &["20ms"]);

    let held = Held::on(&lab);
    fails(
        lab.tick(0).timeout(MOMENT).call(),
        Timeout,
        &["lab/lab.tick"],
    );
    held.release();
    assert_eq!(lab.runs().timeout(Duration::MAX).call().unwrap(), 1);
}

#[test]
fn a_routine_that_ignores_its_timeout_loses_its_worker() {
    let lab = lab();
    let worker = Process::new(lab.pids().call().unwrap().0);
    // On a busy machine the time may be up before the routine has begun.
    let (mut limit, mut has_begun) = (10 * MOMENT, false);
    while !has_begun {
        let result = lab.hang(|| has_begun = true).timeout(limit).call();
        fails(result, Timeout, &["lab/lab.hang"]);
        limit *= 2;
    }
    assert!(worker.ends());
    assert!(lab.runs().call().is_err());
}

#[test]
fn close_fails_unfinished_calls_and_ends_a_busy_worker() {
    let lab = lab();
    let worker = Process::new(lab.pids().call().unwrap().0);
    let (held, queued) = (Held::on(&lab), lab.tick(0).submit().unwrap());
    lab.close().unwrap();
    assert!(worker.has_ended());
    fails(held.session.wait(), Closed, &["lab/lab.hold"]);
    fails(queued.wait(), Closed, &["lab/lab.tick"]);
}

#[test]
fn many_threads_share_a_handle() {
    let lab = lab();
    let work = |thread: i64| {
        let x: Vec<_> = (thread..50_000).collect();
        for k in 0..200 {
            let tag = 1000 * thread + k;
            match k % 20 {
                0 => assert_eq!(lab.weigh(x.len() as i64, &x).call().unwrap(), weight(&x)),
                1..10 => assert_eq!(lab.tick(tag).call().unwrap().0, tag),
                _ => assert_eq!(lab.tick(tag).submit().unwrap().wait().unwrap().0, tag),
            }
        }
        let mut x = [0.0];
        lab.walk(1, &mut x, |_| (vec![thread as f64], 1))
            .call()
            .unwrap();
        assert_eq!(x, [thread as f64]);
    };
    std::thread::scope(|scope| (0..8).for_each(|thread| drop(scope.spawn(move || work(thread)))));
    assert_eq!(lab.runs().call().unwrap(), 8 * 200);
}
