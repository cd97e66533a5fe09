//! Declared shapes.

use ninf_runtime::ErrorKind::Argument;
use ninf_runtime::ndarray::{Array2, ArrayView2};
use ninf_runtime::ninf_remote;
use support::*;

#[ninf_remote]
fn apply(
    #[shape(rows, cols)] a: ArrayView2<f64>,
    #[shape(cols + 1)] x: &[f64],
    rows: usize,
    cols: i32,
) -> f64 {
    a.sum() + x.iter().sum::<f64>() + rows as f64 + f64::from(cols)
}

#[test]
fn shapes_are_checked_before_the_call_leaves() {
    // A worker that never connects cannot be what refuses the call.
    let (site, a) = (site(), Array2::ones((2, 3)));
    let absent = site.with_program("/bin/false").handle().unwrap();
    let call = |handle, x: &[f64], rows, cols| apply::remote(handle, &a, x, rows, cols).call();
    fails(
        call(&absent, &[0.0; 4], 3, 3),
        Argument,
        &["apply", "a[rows][cols]", "[3, 3]", "[2, 3]"],
    );
    fails(
        call(&absent, &[0.0; 3], 2, 3),
        Argument,
        &["x[cols + 1]", "expected 4", "got 3"],
    );
    fails(call(&absent, &[], 2, -1), Argument, &["`cols`", "-1"]);
    fails(call(&absent, &[], usize::MAX, 1), Argument, &["overflows"]);
    assert_eq!(
        call(&site.handle().unwrap(), &[1.0; 4], 2, 3).unwrap(),
        15.0
    );
}

#[ninf_remote]
fn lengths(
    n: u8,
    #[shape(2 ^ n + 1)] power: &[u8],
    #[shape(-n ^ 2)] negated: Vec<u8>,
    #[shape(n > 1 ? 3 : n > 0 ? 5 : 7)] chain: &mut [u8],
    #[shape(1 + (n - 1) * 3 + 7 % n - 3 / n, (n == 2 < 2) + (n >= 2))] flat: &[u8],
) -> Vec<usize> {
    vec![
        n.into(),
        power.len(),
        negated.len(),
        chain.len(),
        flat.len(),
    ]
}

#[test]
fn operators_group_as_in_the_idl() {
    let handle = handle();
    let result =
        lengths::remote(&handle, 2, vec![0; 8], vec![0; 4], &mut [0; 5], vec![0; 8]).call();
    assert_eq!(result.unwrap(), [2, 8, 4, 5, 8]);
}

macro_rules! doubled {
    ($n:ident, $size:expr) => {
        #[ninf_remote]
        fn doubled($n: usize, #[shape($size * 2)] x: &[u8]) -> usize {
            x.len() + $n
        }
    };
}

doubled!(n, n + 1);

#[test]
fn an_expression_from_a_macro_stays_whole() {
    assert_eq!(doubled::remote(&handle(), 2, [0; 6]).call().unwrap(), 8);
}
