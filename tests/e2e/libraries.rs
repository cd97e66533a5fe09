//! LAPACK, MINPACK and a Fortran module through Cargo's stubs, with matrices in either memory order.

use ninf_runtime::ndarray::{Array1, Array2, ShapeBuilder, array, s};
use support::*;

use crate::stubs::{kit, lapack, minpack};

const NOT_FOUND: &str = "install it, then run `cargo clean -p ninf-tests`";

/// The same numbers, whichever the order. Its columns are independent, and it is not symmetric.
fn matrix(m: usize, n: usize, is_fortran: bool) -> Array2<f64> {
    let element = |(i, j)| ((3 * i + 7 * j * j) as f64).sin() + if i == j { 4.0 } else { 0.0 };
    Array2::from_shape_fn((m, n).set_f(is_fortran), element)
}

#[track_caller]
fn assert_small(errors: Array2<f64>) {
    assert!(errors.iter().all(|error| error.abs() < 1e-10), "{errors}");
}

#[test]
#[ignore = "needs LAPACK"]
fn lapack_agrees_with_local_products() {
    let h = handle();
    assert_eq!(env!("FOUND_lapack"), "true", "{NOT_FOUND}");
    for is_fortran in [false, true] {
        let (a, b) = (matrix(9, 9, is_fortran), matrix(9, 2, is_fortran));
        let (mut factors, mut x) = (a.clone(), b.clone());
        let (_, info) = lapack::dgesv::remote(&h, 9, 2, &mut factors, &mut x)
            .call()
            .unwrap();
        assert_eq!(info, 0);
        assert_small(a.dot(&x) - &b);

        let (tall, mut x) = (matrix(9, 4, is_fortran), b.mapv(f64::cos));
        assert_eq!(
            lapack::dgels::remote(&h, 9, 4, 2, &tall, &mut x)
                .call()
                .unwrap(),
            0
        );
        // The residual of a least-squares fit is orthogonal to each column.
        assert_small(
            tall.t()
                .dot(&(tall.dot(&x.slice(s![..4, ..])) - b.mapv(f64::cos))),
        );

        let mut vectors = a.clone();
        let (values, info) = lapack::dsyev::remote(&h, 'V', "U", 9, &mut vectors)
            .call()
            .unwrap();
        let symmetric = Array2::from_shape_fn((9, 9), |(i, j)| a[[i.min(j), i.max(j)]]);
        assert_eq!(info, 0);
        assert_small(symmetric.dot(&vectors) - &vectors * &Array1::from(values));
        assert_small(vectors.t().dot(&vectors) - Array2::<f64>::eye(9));
    }
}

#[test]
#[ignore = "needs MINPACK"]
fn minpack_finds_a_root_of_a_closure() {
    let h = handle();
    assert_eq!(env!("FOUND_minpack"), "true", "{NOT_FOUND}");
    let circle_and_line =
        |_, x: &[f64], _| vec![x[0] * x[0] + x[1] * x[1] - 25.0, 4.0 * x[0] - 3.0 * x[1]];
    let mut x = [1.0, 1.0];
    let (_, info) = minpack::hybrd1::remote(&h, 2, &mut x, 1e-12, circle_and_line)
        .call()
        .unwrap();
    assert_eq!(info, 1);
    assert_small(array![[x[0] - 3.0, x[1] - 4.0]]);
}

#[test]
#[ignore = "needs gfortran"]
fn a_fortran_module_allocates_results_and_calls_functions_back() {
    let h = handle();
    assert_eq!(env!("FOUND_FC"), "true", "{NOT_FOUND}");
    let table = kit::table::remote(&h, 2, 3).call().unwrap();
    assert_eq!(table, array![[11.0, 12.0, 13.0], [21.0, 22.0, 23.0]]);
    assert!(table.t().is_standard_layout());
    assert_eq!(kit::evens::remote(&h, 5).call().unwrap(), [2, 4]);
    assert_eq!(
        kit::integrate::remote(&h, 3.0, |x| x * x).call().unwrap(),
        9.0
    );
    let mut flags = [true, true];
    assert!(!kit::flip::remote(&h, 2, &mut flags).call().unwrap());
    assert_eq!(flags, [false, false]);

    // A refusal costs only its own call.
    let refused = kit::choose::remote(&h, 'N', "seventeen-letters").call();
    says(&refused.unwrap_err(), &["a length of 16"]);
    assert_eq!(
        kit::choose::remote(&h, 'N', "euler").call().unwrap(),
        (11, Some("ok N".into()))
    );
}
