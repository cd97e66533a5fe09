//! Calls as futures.

use futures_util::future::join_all;
use ninf_plain_tests::{CounterHandle, pid};
use ninf_runtime::ninf_remote;
use support::*;

use crate::callbacks::until_cancelled;

#[ninf_remote]
fn add(x: &[u8], to: &mut [u8]) -> usize {
    to.iter_mut()
        .take(1)
        .for_each(|first| *first += x[x.len() - 1]);
    x.len()
}

#[ninf_remote]
fn with_own_runtime() -> u8 {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async { 7 })
}

#[tokio::test]
async fn join_all_keeps_the_order_and_spawn_takes_a_call() {
    let counter = CounterHandle::new(&site(), 10).unwrap();
    let counts = join_all((0..50).map(|_| counter.step())).await;
    assert!(counts.into_iter().map(Result::unwrap).eq(11..=60));
    assert_eq!(tokio::spawn(counter.step()).await.unwrap().unwrap(), 61);
    assert_eq!(
        counter.step().call().unwrap(),
        62,
        "a blocking call works inside a runtime"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_of_a_multi_thread_runtime_may_block_on_their_own() {
    let handle = handle();
    assert_eq!(with_own_runtime::remote(&handle).await.unwrap(), 7);
}

#[tokio::test]
async fn select_cancels_the_call_that_loses() {
    let handle = handle();
    let (sender, mut started) = tokio::sync::mpsc::unbounded_channel();
    tokio::select! {
        _ = until_cancelled::remote(&handle, vec![], move || sender.send(()).unwrap()) => panic!("it ended by itself"),
        _ = started.recv() => {}
    }
    assert!(pid::remote(&handle).await.is_ok());
}

#[tokio::test]
async fn a_big_call_moves_in_many_polls_and_can_be_dropped_between_them() {
    let handle = handle();
    handle.wait_ready().unwrap();
    let (x, mut to) = (vec![3u8; 64 << 20], vec![1u8; 64 << 20]);
    assert!(poll_once(&mut add::remote(&handle, &x, &mut to)).is_pending());
    let (mut call, mut polls) = (add::remote(&handle, &x, &mut to), 0);
    let counted = std::future::poll_fn(move |context| {
        polls += 1;
        std::pin::Pin::new(&mut call)
            .poll(context)
            .map(|result| (result.unwrap(), polls))
    });
    let (len, polls) = counted.await;
    assert_eq!((len, to[0]), (64 << 20, 4));
    assert!(polls >= 64, "192 MiB moved in {polls} polls");
}
