//! Calls as futures, finished or not.

use std::time::Duration;

use futures_util::future::join_all;
use ninf_runtime::ErrorKind;
use support::*;
use tokio::runtime::Builder;

use crate::common::{Held, NULL, big, lab, weight};
use crate::stubs::lab::LabHandle;

/// One thread with no I/O driver or timer, since a call needs no particular executor.
fn block_on<F: Future>(future: F) -> F::Output {
    Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(future)
}

/// A worker that has connected, so that a first poll starts to send.
fn ready_lab() -> LabHandle {
    let lab = lab();
    lab.wait_ready().unwrap();
    lab
}

#[test]
fn join_all_over_several_handles() {
    let labs = LabHandle::new_many(&site(), 3).unwrap();
    let results = block_on(join_all((0..300).map(|k| labs[k as usize % 3].tick(k))));
    for (k, result) in (0..).zip(results) {
        assert_eq!(result.unwrap(), (k, k / 3));
    }
}

#[test]
fn spawned_calls_sessions_and_callbacks() {
    let lab = lab();
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap();
    let ticks: Vec<_> = (0..100).map(|k| runtime.spawn(lab.tick(k))).collect();
    let session = runtime.spawn(lab.weigh(2, [3, 4]).submit().unwrap());
    let walk = runtime.spawn(async move {
        let mut x = [0.0];
        let rounds = lab
            .walk(1, &mut x, |seen| (vec![1.5], i32::from(seen[0] > 2.0)))
            .await;
        (rounds.unwrap(), x)
    });
    runtime.block_on(async {
        for (k, tick) in (0..).zip(ticks) {
            assert_eq!(tick.await.unwrap().unwrap().0, k);
        }
        assert_eq!(session.await.unwrap().unwrap(), 11);
        assert_eq!(walk.await.unwrap(), (3, [4.5]));
    });
}

#[test]
fn init_inside_a_runtime() {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .build()
        .unwrap();
    assert_eq!(
        runtime.block_on(async { lab().tick(4).await.unwrap() }),
        (4, 0)
    );
}

#[test]
fn big_arrays_in_and_inout_together() {
    let lab = lab();
    let (x, mut y, mut z) = (big(), big(), big());
    let n = x.len() as i64;
    let negations = join_all([lab.negate(n, &mut y), lab.negate(n, &mut z)]);
    let (total, negated) = block_on(futures_util::future::join(lab.weigh(n, &x), negations));
    negated.into_iter().for_each(Result::unwrap);
    assert_eq!(total.unwrap(), weight(&x));
    assert!(y == z && x.iter().zip(y).all(|(x, y)| y == -x));
}

#[test]
fn a_future_does_nothing_until_polled_and_can_time_out() {
    let lab = lab();
    drop(lab.tick(0));
    assert_eq!(block_on(lab.runs()).unwrap(), 0);
    let endless = lab.await_cancel(NULL).timeout(Duration::from_millis(20));
    fails(
        block_on(endless),
        ErrorKind::Timeout,
        &["lab/lab.await_cancel"],
    );
}

#[test]
fn dropping_a_running_future_cancels_it() {
    let (lab, gate) = (ready_lab(), Gate::new());
    let mut call = lab.await_cancel(gate.path());
    assert!(poll_once(&mut call).is_pending());
    gate.reached();
    drop(call);
    assert_eq!(lab.tick(1).timeout(PATIENCE).call().unwrap(), (1, 0));
}

/// Starts big IN and INOUT calls, gives each up with `abandon`, and frees its array.
fn abandon_in_mid_transfer(abandon: fn(Box<dyn Future<Output = ()> + Unpin + '_>)) {
    let lab = ready_lab();
    for (is_busy, is_inout) in [(false, false), (false, true), (true, false), (true, true)] {
        let (held, mut x) = (is_busy.then(|| Held::on(&lab)), big());
        let n = x.len() as i64;
        let mut call = Box::pin(async {
            match is_inout {
                true => lab.negate(n, &mut x).await.unwrap(),
                false => drop(lab.weigh(n, &x).await),
            }
        });
        assert!(poll_once(&mut call).is_pending());
        abandon(Box::new(call));
        assert!(x == big());
        // So big a block is unmapped, and a later access would crash.
        drop(x);
        held.into_iter().for_each(Held::release);
        assert_eq!(lab.runs().timeout(PATIENCE).call().unwrap(), 0);
    }
    let x = big();
    let total = lab.weigh(x.len() as i64, &x).timeout(PATIENCE).call();
    assert_eq!(total.unwrap(), weight(&x));
    lab.close().unwrap();
}

#[test]
fn a_future_dropped_in_mid_transfer() {
    abandon_in_mid_transfer(|call| drop(call));
}

#[test]
fn a_future_forgotten_in_mid_transfer() {
    abandon_in_mid_transfer(|call| std::mem::forget(call));
}

#[test]
fn a_suspended_future_lets_other_calls_by_and_can_go_on() {
    let (lab, x) = (ready_lab(), big());
    let mut call = lab.weigh(x.len() as i64, &x);
    assert!(poll_once(&mut call).is_pending());
    assert_eq!(lab.tick(1).timeout(PATIENCE).call().unwrap().0, 1);
    assert_eq!(block_on(call).unwrap(), weight(&x));
    assert_eq!(lab.runs().call().unwrap(), 2);
}

#[test]
fn a_reply_never_touches_the_array_of_a_forgotten_call() {
    let lab = lab();
    let (mut x, mut y) = (big(), [1, 2]);
    let held = Held::on(&lab);
    std::mem::forget(lab.negate(x.len() as i64, &mut x).submit().unwrap());
    let mut future = lab.negate(2, &mut y);
    assert!(poll_once(&mut future).is_pending());
    std::mem::forget(future);
    held.release();
    assert_eq!(lab.runs().call().unwrap(), 2);
    assert!(x == big() && y == [1, 2]);
    lab.close().unwrap();
}
