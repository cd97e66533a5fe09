//! Calls without stubs.

use ninf_runtime::ErrorKind::{Argument, Callback, UnknownEntry};
use ninf_runtime::model::Mode;
use ninf_runtime::ndarray::{Array2, array};
use ninf_runtime::{Arg, Value};
use support::*;

use crate::common::lab;

#[test]
fn a_worker_describes_itself() {
    let h = handle();
    let gate = h.interface().unwrap().entry("turnstile/gate").unwrap();
    assert_eq!(gate.description, "Counts visitors.");
    let admit = &gate.methods[3];
    let params: Vec<_> = admit
        .params
        .iter()
        .map(|p| (p.name.as_str(), p.mode))
        .collect();
    assert_eq!(admit.name, "admit");
    assert_eq!(
        params,
        [
            ("hour", Mode::In),
            ("party", Mode::In),
            ("so_far", Mode::Out)
        ]
    );
}

#[test]
fn a_function_by_name() {
    let h = handle();
    let aliases = h.routine("pantry/aliases").unwrap();
    let mut tally = [5, 6];
    // A scalar may be of any type that holds its value.
    let args = vec![
        Arg::input(2_u64),
        Arg::inout(&mut tally),
        Arg::none(),
        Arg::none(),
    ];
    let mut results = aliases.remote(&h, args).call().unwrap();
    assert_eq!(results.pop().unwrap().get::<i32>().unwrap(), 5);
    assert!(results.iter().all(Value::is_none));
    assert_eq!(tally, [12, 6]);

    // An owned INOUT value comes back among the results.
    let args = vec![
        Arg::input(1),
        Value::from(vec![9]).into(),
        Arg::none(),
        Arg::none(),
    ];
    let results = aliases.remote(&h, args).submit().unwrap().wait().unwrap();
    assert_eq!(results[1].as_slice::<i32>().unwrap(), [12]);
}

#[test]
fn methods_and_callbacks_by_name() {
    let object = site().with_entry("lab/lab").handle().unwrap();
    let m = array![[1, 2, 3], [4, 5, 6]];
    let args = vec![Arg::input(3), Arg::input(2), Arg::input(m.t()), Arg::none()];
    let mut results = object
        .routine("copy")
        .unwrap()
        .remote(&object, args)
        .call()
        .unwrap();
    assert_eq!(results.remove(3).get::<Array2<i32>>().unwrap(), m.t());

    let (walk, mut x) = (object.routine("walk").unwrap(), [1.0, 2.0]);
    let args = vec![Arg::input(2), Arg::inout(&mut x), Arg::none(), Arg::none()];
    let call = walk.remote_with(&object, args, |position, values| {
        assert_eq!(
            (position, values[0].as_slice::<f64>()?),
            (3, &[1.0, 2.0][..])
        );
        values[1].as_mut_slice()?.fill(0.5);
        values[2] = 1.into();
        Ok(())
    });
    call.call().unwrap();
    assert_eq!(x, [1.5, 2.5]);

    let args = vec![Arg::input(2), Arg::inout(&mut x), Arg::none(), Arg::none()];
    fails(
        walk.remote(&object, args).call(),
        Callback,
        &["`ask`", "remote_with"],
    );
}

#[test]
fn wrong_arguments() {
    let lab = lab();
    let weigh = lab.routine("weigh").unwrap();
    let call = |args| weigh.remote(&*lab, args).call();
    fails(
        call(vec![Arg::input(1)]),
        Argument,
        &["lab/lab.weigh", "expected 3", "got 1"],
    );
    let floats = vec![Arg::input(1), Arg::input([1.0]), Arg::none()];
    fails(call(floats), Argument, &["x[n]", "expected long", "double"]);
    let too_big = vec![Arg::input(u64::MAX), Arg::input([1_i64]), Arg::none()];
    fails(call(too_big), Argument, &["long n", "18446744073709551615"]);
    let nothing = vec![Arg::input(1), Arg::none(), Arg::none()];
    fails(call(nothing), Argument, &["x[n]", "nothing"]);
    assert_eq!(lab.runs().call().unwrap(), 0);
}

#[test]
fn wrong_names() {
    let site = site();
    let (plain, object) = (
        site.handle().unwrap(),
        site.with_entry("lab/lab").handle().unwrap(),
    );
    fails(
        plain.routine("lab/nope"),
        UnknownEntry,
        &["lab/nope", "archive/shout"],
    );
    fails(plain.routine("lab/lab"), UnknownEntry, &["is a class"]);
    fails(
        object.routine("nope"),
        UnknownEntry,
        &["lab/lab", "nope", "tick"],
    );

    let runs = object.routine("runs").unwrap();
    let astray = runs.remote(&plain, vec![Arg::none()]).call();
    fails(astray, UnknownEntry, &["a handle made for `lab/lab`"]);
    let results = runs.remote(&object, vec![Arg::none()]).call().unwrap();
    assert_eq!(results[0].as_slice::<i64>().unwrap(), [0]);
}
