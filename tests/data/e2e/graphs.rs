//! Which calls wait for which, in what order they run, and where their failures go.

use std::sync::mpsc::channel;

use ninf_runtime::ErrorKind::{Callback, Cancelled, Routine, Timeout};
use ninf_runtime::ninf_remote;

use crate::routines::*;
use crate::*;

#[test]
fn a_call_that_overwrites_a_handle_does_not_wait_for_its_readers() {
    let (pool, folder, mut x) = (pool(&site(), 2), Folder::new(), ones());
    let (copy, _) = gated::remote(&pool, &x, folder.at("gate")).defer().unwrap();
    add::remote(&pool, &mut x, 1).defer().unwrap();
    assert_eq!(level(&x), 2);
    assert!(copy.info().outcome.is_none());
    folder.file("gate", "");
    assert_eq!(level(&copy), 1);
}

#[test]
fn a_fetch_does_not_wait_for_the_routine_that_its_worker_is_running() {
    let (worker, folder) = (handle(), Folder::new());
    let (x, _) = filled::remote(&worker, 5 << 20, 4).defer().unwrap();
    let y = held_at(folder.at("gate"), &worker);
    started(&folder, "gate");
    // This is too big to be sent ahead, so it waits in the client.
    total::remote(&worker, DataHandle::new(vec![1; 2 << 20]).unwrap())
        .defer()
        .unwrap();
    assert_eq!(x.fetch::<Vec<u64>>().unwrap()[(5 << 20) - 1], 4);
    assert!(y.info().outcome.is_none());
    folder.file("gate", "");
    assert_eq!(level(&y), 1);
}

#[test]
fn the_critical_path_goes_first() {
    let (pool, folder) = (pool(&site(), 1), Folder::new());
    let start = held_at(folder.at("gate"), &pool);
    for (word, length) in [("a", 1), ("b", 2), ("c", 6)] {
        let mut x = start.clone();
        for _ in 0..length {
            logged::remote(&pool, &mut x, folder.at("log"), word)
                .defer()
                .unwrap();
        }
    }
    folder.file("gate", "");
    pool.wait_deferred().unwrap();
    let log = folder.read("log");
    assert!(log.starts_with("cccc") && log.len() == 9, "{log}");
}

#[test]
fn a_plain_handle_keeps_its_order_while_an_input_is_made_elsewhere() {
    let (site, folder) = (site(), Folder::new());
    let (first, second) = (site.handle().unwrap(), site.handle().unwrap());
    let mut x = held_at(folder.at("gate"), &first);
    let (log, mut plain) = (folder.at("log"), vec![0]);
    logged::remote(&second, &mut x, &log, "a").defer().unwrap();
    let session = logged::remote(&second, &mut plain, &log, "b")
        .submit()
        .unwrap();
    logged::remote(&second, &mut ones(), &log, "c")
        .defer()
        .unwrap();
    folder.file("gate", "");
    session.wait().unwrap();
    logged::remote(&second, &mut [0], &log, "d").call().unwrap();
    assert_eq!((&*folder.read("log"), level(&x), plain[0]), ("abcd", 2, 1));
}

#[test]
fn a_failure_reaches_its_dependants_with_its_cause_and_no_others() {
    for target in targets(&site(), 2) {
        let (mut x, mut y) = (ones(), ones());
        // Once a routine has been timed, calls follow each other without waiting for replies.
        add::remote(&target, &mut y, 1).call().unwrap();
        refuse::remote(&target, &mut x).defer().unwrap();
        (0..500).for_each(|_| drop(add::remote(&target, &mut x, 1).defer().unwrap()));
        add::remote(&target, &mut y, 1).defer().unwrap();
        let cause = ["refuse", "1000 is too many"];
        fails(x.fetch::<Vec<u64>>(), Routine, &cause);
        assert!(x.wait().unwrap_err().to_string().len() < 100);
        let dependant = total::remote(&target, &x).call();
        fails(
            dependant,
            Routine,
            &["total: an input has failed", cause[1]],
        );
        fails(target.wait_deferred(), Routine, &cause);
        target.wait_deferred().unwrap();
        assert_eq!(level(&y), 3);
    }
}

#[test]
fn cancelling_and_timing_out_end_the_dependants() {
    let (pool, folder) = (pool(&site(), 1), Folder::new());
    let x = held_at(folder.at("never"), &pool);
    let (mut dropped, mut late) = (x.clone(), x.clone());
    drop(add::remote(&pool, &mut dropped, 1).submit().unwrap());
    fails(dropped.wait(), Cancelled, &[]);
    add::remote(&pool, &mut late, 1)
        .timeout(Duration::from_millis(5))
        .defer()
        .unwrap();
    fails(late.wait(), Timeout, &["add"]);
    let y = plus::remote(&pool, &x, &x).defer().unwrap();
    pool.cancel_deferred();
    pool.close().unwrap();
    fails(y.wait(), Cancelled, &[]);
}

#[ninf_remote]
fn asking(x: &mut [u64], mut ask: impl FnMut() -> u64) {
    x.fill(ask());
}

#[test]
fn a_callback_that_waits_for_its_own_worker_is_refused() {
    let (worker, mut x, (give, take)) = (handle(), ones(), channel());
    let ask = move || {
        let own: DataHandle<u64> = take.recv().unwrap();
        u64::from(own.wait().unwrap_err().kind() == Callback) + 6
    };
    asking::remote(&worker, &mut x, ask).defer().unwrap();
    give.send(x.clone()).unwrap();
    assert_eq!(level(&x), 7);
}

#[test]
fn a_chain_longer_than_the_window_runs_and_saves_its_progress() {
    let (pool, mut x) = (
        site().pool(2).unwrap(),
        DataHandle::new(vec![0; 40]).unwrap(),
    );
    for _ in 0..40_000 {
        add::remote(&pool, &mut x, 1).repeatable().defer().unwrap();
    }
    pool.wait_deferred().unwrap();
    assert_eq!(pool.traffic().fetched, 4 * 320);
    assert_eq!(level(&x), 40_000);
}

/// Stops halfway when it is cancelled, as a routine should.
#[ninf_remote]
fn in_two_steps(x: &mut [u64], gate: String) {
    x.fill(50);
    wait_for(&gate);
    if !ninf_runtime::is_cancelled() {
        x.fill(100);
    }
}

#[test]
fn the_half_done_result_of_a_call_that_timed_out_reaches_no_dependant() {
    let (worker, folder, mut x) = (handle(), Folder::new(), ones());
    add::remote(&worker, &mut x, 0).call().unwrap();
    in_two_steps::remote(&worker, &mut x, folder.at("never"))
        .timeout(Duration::from_millis(100))
        .defer()
        .unwrap();
    add::remote(&worker, &mut x, 1).defer().unwrap();
    let first = x.fetch::<Vec<u64>>().map(|it| it[0]);
    assert_eq!(first.map_err(|it| it.kind()), Err(Timeout));
}

#[test]
fn a_call_does_not_wait_for_a_copy_that_is_queued_behind_a_long_call() {
    let (site, folder, x) = (site(), Folder::new(), ones());
    let (busy, idle) = (site.handle().unwrap(), site.handle().unwrap());
    let long = held_at(folder.at("gate"), &busy);
    started(&folder, "gate");
    let _behind = total::remote(&busy, &x).defer().unwrap();
    let (sum, _) = total::remote(&idle, &x).defer().unwrap();
    assert_eq!(sum.fetch::<u64>().unwrap(), LEN as u64);
    assert!(long.info().outcome.is_none());
}
