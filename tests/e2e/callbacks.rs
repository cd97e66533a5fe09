//! Callbacks that steer, and callbacks that go wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;

use ninf_runtime::ErrorKind;
use ninf_runtime::ndarray::array;
use support::*;

use crate::common::lab;
use crate::stubs::auction;
use crate::stubs::lab::LabHandle;

/// Doubles the position until it passes 10.
fn doubling(seen: &[f64]) -> (Vec<f64>, i32) {
    (seen.to_vec(), i32::from(2.0 * seen[0] > 10.0))
}

#[track_caller]
fn assert_recovered(lab: &LabHandle) {
    assert_eq!(
        lab.failed_asks().call().unwrap(),
        1,
        "the routine must learn of the failure"
    );
    assert_eq!(lab.walk(1, &mut [1.0], doubling).call().unwrap(), 4);
}

#[test]
fn the_case() {
    let h = handle();
    let mut board = array![[1.0, 0.0], [2.0, 0.0]];
    let (mut openings, mut rounds, mut said) = (0, Vec::new(), None);
    let call = auction::run_rounds::remote(
        &h,
        2,
        3,
        &mut board,
        || openings += 1,
        |round, seen| {
            rounds.push(round);
            seen.rows().into_iter().map(|row| row.sum()).collect()
        },
        |text| said = text,
    );
    call.call().unwrap();
    assert_eq!(
        (openings, rounds, said),
        (1, vec![0, 1, 2], Some("sold".into()))
    );
    assert_eq!(board, array![[1.0, 3.0], [2.0, 6.0]]);

    let mut seen = None;
    auction::knock::remote(&h, |lot, price| seen = Some((lot, *price)))
        .call()
        .unwrap();
    assert_eq!(seen, Some((7, 10)));
}

#[test]
fn a_callback_steers_from_the_calling_thread() {
    let lab = lab();
    let (mut x, caller) = (vec![1.0; 200_000], std::thread::current().id());
    let walk = lab.walk(200_000, &mut x, |seen| {
        assert_eq!(std::thread::current().id(), caller);
        doubling(seen)
    });
    assert_eq!(walk.call().unwrap(), 4);
    assert!(x == vec![16.0; 200_000]);
}

#[test]
fn a_submitted_calls_callbacks_run_while_nobody_waits() {
    let lab = lab();
    let (mut x, (sender, positions)) = ([1.0], channel());
    let walk = lab.walk(1, &mut x, move |seen| {
        sender.send(seen[0]).unwrap();
        doubling(seen)
    });
    let session = walk.submit().unwrap();
    for expected in [1.0, 2.0, 4.0, 8.0] {
        assert_eq!(positions.recv_timeout(PATIENCE), Ok(expected));
    }
    assert_eq!((session.wait().unwrap(), x), (4, [16.0]));
}

#[test]
fn a_panic_reaches_a_blocking_caller() {
    let lab = lab();
    let walk = || lab.walk(1, &mut [1.0], |_| panic!("lost my way")).call();
    let panic = catch_unwind(AssertUnwindSafe(walk)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"lost my way"));
    assert_recovered(&lab);
}

#[test]
fn a_panic_fails_a_submitted_call() {
    let (lab, mut x) = (lab(), [1.0]);
    let session = lab
        .walk(1, &mut x, |_| panic!("lost my way"))
        .submit()
        .unwrap();
    fails(
        session.wait(),
        ErrorKind::Callback,
        &["lab/lab.walk", "`ask`", "lost my way"],
    );
    assert_recovered(&lab);
}

#[test]
fn an_answer_of_the_wrong_length_fails_the_call() {
    let (lab, mut x) = (lab(), [1.0, 2.0]);
    let error = lab
        .walk(2, &mut x, |_| (vec![9.0; 3], 0))
        .call()
        .unwrap_err();
    says(
        &error,
        &["lab/lab.walk", "`ask`", "step[n]", "expected 2", "got 3"],
    );
    assert_eq!(x, [1.0, 2.0]);
    assert_recovered(&lab);
}

#[test]
fn a_callback_may_call_another_handle_but_not_its_own() {
    let labs = LabHandle::new_many(&site(), 2).unwrap();
    let mut x = [1.0];
    let walk = labs[0].walk(1, &mut x, |_| {
        fails(
            labs[0].tick(0).call(),
            ErrorKind::Callback,
            &["its own handle"],
        );
        let (echo, _) = labs[1].tick(41).call().unwrap();
        (vec![echo as f64], 1)
    });
    assert_eq!((walk.call().unwrap(), x), (1, [42.0]));
    assert_eq!(labs[0].runs().call().unwrap(), 0);
}
