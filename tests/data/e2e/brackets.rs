//! Arrays in brackets that go to Fortran: flat memory travels, and a matrix is refused.

use ninf_runtime::ErrorKind::Argument;
use ninf_runtime::ndarray::Array2;
use ninf_runtime::{Arg, Value, ninf_remote};

use crate::matrices::*;
use crate::orders::labelled;
use crate::*;

const FLAT: [i64; 6] = [1, 2, 3, 4, 5, 6];
const IN: [&str; 2] = ["`IN long a(m, n)`", "`IN rowmajor long a[m][n]`"];
const OUT: [&str; 2] = ["`OUT long b(m, n)`", "`OUT rowmajor long b[m][n]`"];

#[ninf_remote]
fn matrix(m: usize, n: usize) -> Array2<i64> {
    labelled((m, n), false)
}

#[ninf_remote]
fn list() -> Vec<i64> {
    FLAT.to_vec()
}

#[test]
fn flat_memory_travels_as_it_lies() {
    let (worker, mut place) = (handle(), [0; 6]);
    assert_eq!(
        in_brackets::remote(&worker, 2, 3, FLAT).call().unwrap(),
        FLAT
    );
    (out_brackets::remote(&worker, 2, 3, FLAT).call_into(&mut place)).unwrap();
    assert_eq!(place, FLAT);

    let (x, mut y) = (
        list::remote(&worker).defer().unwrap(),
        DataHandle::new([0_i64; 6]).unwrap(),
    );
    inout_brackets::remote(&worker, 2, 3, &x, &mut y)
        .defer()
        .unwrap();
    assert_eq!(in_brackets::remote(&worker, 2, 3, &y).call().unwrap(), FLAT);

    let args = vec![
        Arg::input(2),
        Arg::input(3),
        Arg::input(FLAT),
        Value::from(vec![0_i64; 6]).into(),
    ];
    let routine = worker.routine("matrices/inout_brackets").unwrap();
    let b = routine.remote(&worker, args).call().unwrap().remove(3);
    assert_eq!((b.shape(), b.as_slice().unwrap()), (&[6][..], &FLAT[..]));
}

#[test]
fn a_matrix_is_refused_with_both_rewrites() {
    let (worker, mut a) = (handle(), labelled((2, 3), true));
    fails(in_brackets::remote(&worker, 2, 3, &a).call(), Argument, &IN);
    let flat = ["`IN long a(m * n)`", "`IN rowmajor long a[m * n]`"];
    fails(
        in_one_bracket::remote(&worker, 2, 3, &a).call(),
        Argument,
        &flat,
    );
    let out = || out_brackets::remote(&worker, 2, 3, FLAT);
    fails(out().call(), Argument, &OUT);
    fails(out().defer(), Argument, &OUT);
    fails(out().call_into(&mut a), Argument, &OUT);
    let shown = shows_brackets::remote(&worker, 2, 3, FLAT, |_| panic!("it ran"));
    let inner = ["`IN long x(m, n)`", "`IN rowmajor long x[m][n]`"];
    fails(shown.call(), Argument, &inner);
    assert_eq!(as_it_lies::remote(&worker, 2, 3, &a).call().unwrap(), a);
}

#[test]
fn a_data_handle_is_refused_whenever_its_shape_becomes_known() {
    let (site, folder) = (site(), Folder::new());
    for target in targets(&site, 1) {
        for (m, n) in [(2, 3), (200, 300)] {
            let own = DataHandle::new(labelled((m, n), false)).unwrap();
            let call =
                |x: &DataHandle<i64>| in_brackets::remote(&target, m as i32, n as i32, x).call();
            own.fetch_to(folder.path("a.npy")).unwrap();
            fails(call(&own), Argument, &IN);
            fails(
                call(&DataHandle::on_site(&site, folder.path("a.npy"))),
                Argument,
                &IN,
            );
            let made = matrix::remote(&target, m, n).defer().unwrap();
            fails(call(&made), Argument, &IN);
            assert!(made.fetch::<Array2<i64>>().unwrap() == labelled((m, n), false));
        }
    }
}
