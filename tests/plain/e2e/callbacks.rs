//! Closures as parameters.

use std::sync::mpsc::channel;

use ninf_runtime::ErrorKind::{Callback, Cancelled};
use ninf_runtime::ndarray::{Array1, Array2, ArrayView1, ArrayViewMut2, array};
use ninf_runtime::{is_cancelled, ninf_remote};
use support::*;

#[ninf_remote]
fn descend(
    mut gradient: impl FnMut(ArrayView1<f64>) -> (Array1<f64>, bool),
    start: &[f64],
    say: &mut dyn FnMut(&str, &[u32]),
) -> Vec<f64> {
    let mut x = Array1::from(start.to_vec());
    for step in 1.. {
        let (slope, go_on) = gradient(x.view());
        x -= &slope;
        if !go_on {
            say("steps", &[step]);
            break;
        }
    }
    x.to_vec()
}

#[test]
fn closures_take_arrays_steer_and_borrow_locals() {
    let handle = handle();
    let (mut seen, mut said) = (Vec::new(), String::new());
    let halve = |x: ArrayView1<f64>| {
        seen.push(x[0]);
        (&x / 2.0, x[0] > 2.0)
    };
    let end = descend::remote(&handle, halve, vec![8.0, -16.0], |what, steps| {
        said = format!("{steps:?} {what}")
    })
    .call();
    assert_eq!(
        (end.unwrap(), seen, said.as_str()),
        (vec![1.0, -2.0], vec![8.0, 4.0, 2.0], "[3] steps")
    );
}

#[ninf_remote]
fn edited(edit: impl Fn(ArrayViewMut2<i64>, &mut Vec<String>) + Sync) -> (Array2<i64>, usize) {
    let (mut table, mut notes) = (Array2::zeros((400, 400)), Vec::new());
    std::thread::scope(|scope| {
        scope
            .spawn(|| edit(table.view_mut().reversed_axes(), &mut notes))
            .join()
            .unwrap()
    });
    (table, notes.len())
}

#[test]
fn a_callback_from_another_thread_changes_the_routines_array() {
    let handle = handle();
    let session = edited::remote(&handle, |mut table, notes| {
        table[[0, 399]] = 7;
        notes.push("corner".to_owned());
    });
    let (table, notes) = session.submit().unwrap().wait().unwrap();
    assert_eq!((table[[399, 0]], table.sum(), notes), (7, 7, 1));
}

#[test]
fn a_panic_in_a_callback_does_not_strand_the_worker() {
    let handle = handle();
    let call = || descend::remote(&handle, |_| panic!("no gradient"), vec![1.0], |_, _| {});
    let panic =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call().call())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"no gradient"));
    fails(
        call().submit().unwrap().wait(),
        Callback,
        &["descend", "gradient", "no gradient"],
    );
    let end = descend::remote(&handle, |_| (array![1.0], false), vec![3.0], |_, _| {}).call();
    assert_eq!(end.unwrap(), [2.0]);
}

#[ninf_remote]
pub fn until_cancelled(_ballast: &[u8], started: impl FnOnce()) {
    started();
    while !is_cancelled() {
        std::thread::yield_now();
    }
}

#[test]
fn a_routine_can_ask_whether_it_was_cancelled() {
    let handle = handle();
    let (sender, started) = channel();
    let session = until_cancelled::remote(&handle, vec![], move || sender.send(()).unwrap())
        .submit()
        .unwrap();
    started.recv().unwrap();
    session.cancel();
    fails(session.wait(), Cancelled, &["until_cancelled"]);
    assert!(ninf_plain_tests::pid::remote(&handle).call().is_ok());
    assert!(!is_cancelled());
}

struct Keeper(Box<dyn FnMut() -> u8>);

#[ninf_remote]
impl Keeper {
    fn new(kept: impl FnMut() -> u8 + 'static) -> Self {
        Self(Box::new(kept))
    }

    fn ask(&mut self, mut fresh: impl FnMut() -> u8, use_kept: bool) -> u8 {
        if use_kept { (self.0)() } else { fresh() }
    }
}

#[test]
fn a_kept_callback_does_not_reach_a_later_calls_closure() {
    let keeper = KeeperHandle::new(&site(), || 1).unwrap();
    fails(
        keeper.ask(|| 2, true).call(),
        Callback,
        &["outside its call"],
    );
    assert_eq!(keeper.ask(|| 2, false).call().unwrap(), 2);
}
