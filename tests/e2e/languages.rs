//! Routines in C++, Fortran and Rust.

use std::sync::mpsc::channel;

use ninf_runtime::Complex64;
use ninf_runtime::ErrorKind::{Callback, Cancelled, Panicked};
use ninf_runtime::ndarray::array;
use support::*;

use crate::stubs::{in_cpp, in_fortran, in_rust, kiln, kinds, loom};

const NO_COMPILER: &str = "install the compiler, then run `cargo clean -p ninf-tests`";

#[test]
#[ignore = "needs g++"]
fn cpp() {
    let h = handle();
    assert_eq!(env!("FOUND_CXX"), "true", "{NO_COMPILER}");
    let mut x = [3.0, 1.0, 2.0];
    in_cpp::sort::remote(&h, 3, &mut x).call().unwrap();
    assert_eq!(x, [1.5, 2.0, 30.0]);

    let mut told = 0;
    let greeting = in_cpp::greet::remote(&h, "Ada", |length| told = length).call();
    assert_eq!((greeting.unwrap().as_deref(), told), (Some("Hello Ada"), 9));
}

#[test]
#[ignore = "needs gfortran"]
fn fortran() {
    let h = handle();
    assert_eq!(env!("FOUND_FC"), "true", "{NO_COMPILER}");
    let (mut y, z) = ([10.0, 20.0], Complex64::new(1.0, 2.0));
    let axpy = in_fortran::axpy::remote(&h, "seventy", 2, 0.5, [2.0, 4.0], &mut y, "123", z);
    assert_eq!(axpy.call().unwrap(), (vec![7, 123], z * z));
    assert_eq!(y, [11.0, 22.0]);
}

#[test]
fn fortran_conventions() {
    let site = site();
    let h = site.handle().unwrap();
    let mut temps = [0.0, 100.0];
    kiln::fire::remote(&h, "celadon", 6, 2, &mut temps)
        .call()
        .unwrap();
    assert_eq!(temps, [7006.5, 7106.5]);
    let (cooling, mut curve) = (kiln::CoolingHandle::new(&site).unwrap(), [9.0; 6]);
    cooling.cool(3, 2).call_into(&mut curve).unwrap();
    assert_eq!(curve, [3.0, 2.0, 1.0, 0.0, 0.0, 0.0]);

    let folder = Folder::new();
    loom::weave::remote(&h, "linen", 40, folder.path("chart"))
        .call()
        .unwrap();
    assert_eq!(folder.read("chart"), "linen 5 40 1");
}

#[test]
fn rust_functions_take_slices_and_views() {
    let h = handle();
    assert_eq!(kinds::norm::remote(&h, 2, [3.0, 4.0]).call().unwrap(), 5.0);
    assert_eq!(kinds::norm::remote(&h, 0, [0.0; 0]).call().unwrap(), 0.0);
    let a = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    assert_eq!(
        in_rust::transpose::remote(&h, 2, 3, &a).call().unwrap(),
        a.t()
    );
}

#[test]
fn a_rust_object_keeps_state_and_is_steered() {
    let tally = kinds::TallyHandle::new(&site()).unwrap();
    let (folder, v) = (Folder::new(), array![[1, 2], [3, 4], [5, 6]]);
    let add = |stop_at| {
        let call = tally.add(3, &v, "row", folder.path("log"), |k, label, x| {
            x[k as usize] += 0.5;
            (
                i32::from(k == stop_at),
                label.map(|label| format!("{label} {k}")),
            )
        });
        (call.call().unwrap(), folder.read("log"))
    };
    assert_eq!(add(1), (Some("row 1".into()), "14 [1.5, 1.5, 1.0]".into()));
    assert_eq!(add(9), (None, "58 [1.5, 1.5, 1.5]".into()));

    // A callback that fails ends the routine there, and the object lives on.
    let failing = tally.add(3, &v, "row", folder.path("log"), |_, _, _| {
        panic!("no answer")
    });
    fails(
        failing.submit().unwrap().wait(),
        Callback,
        &["tell", "no answer"],
    );
    assert_eq!(add(0).1, "62 [1.5, 1.0, 1.0]");
}

#[test]
fn a_rust_panic_fails_only_its_call() {
    let (site, _quiet) = Printed::by(&site());
    let h = site.handle().unwrap();
    let words = ["in_rust/divide", "routines.rs", "divide by zero"];
    fails(in_rust::divide::remote(&h, 1, 0).call(), Panicked, &words);
    assert_eq!(in_rust::divide::remote(&h, 7, 2).call().unwrap(), 3);
}

#[test]
fn a_rust_routine_learns_of_its_cancellation() {
    let h = handle();
    let (sender, running) = channel();
    let call = in_rust::await_cancel::remote(&h, move || sender.send(()).unwrap());
    let session = call.submit().unwrap();
    running.recv_timeout(PATIENCE).unwrap();
    session.cancel();
    fails(session.wait(), Cancelled, &["in_rust/await_cancel"]);
    assert_eq!(in_rust::divide::remote(&h, 7, 2).call().unwrap(), 3);
}
