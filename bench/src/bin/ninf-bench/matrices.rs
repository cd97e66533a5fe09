//! Matrices of 64 MiB for `a(m, n)`, beside row-major ones for `a[m][n]`.

use harness::array;
use ninf_runtime::ndarray::{Array2, ShapeBuilder};
use ninf_runtime::{Client, Handle};

use crate::table::{Table, Target};
use crate::{Result, bench};

/// A square, and a tall and a wide shape. Sides that are powers of two are the worst for caches.
const SHAPES: [(usize, usize); 4] = [(2896, 2896), (4096, 2048), (16_777, 500), (500, 16_777)];

/// A call that checks its result. The flag says whether the parameter is `a(m, n)`.
pub type Move = fn(&Handle, &mut Array2<f64>, bool);

pub const MOVES: [(&str, Move); 3] = [("in", put), ("out", mark), ("in and out", negate)];

pub fn run(client: &Client, table: &mut Table) -> Result {
    let handle = client.site("local")?.handle()?;
    for (m, n) in SHAPES {
        let mut rows = matrix((m, n), false);
        for (kind, is_by_columns, share) in
            [("column-major", true, 0.95), ("reordered", false, 0.5)]
        {
            // A column-major matrix is one block whatever its shape.
            if is_by_columns && (m, n) != SHAPES[0] {
                continue;
            }
            let (mut ours, bytes) = (matrix((m, n), is_by_columns), m * n * 8);
            for (way, call) in MOVES {
                table.compare(
                    &format!("{m} × {n} {way}, {kind}, beside row-major"),
                    Target::Rate { bytes, share },
                    || call(&handle, &mut ours, true),
                    || call(&handle, &mut rows, false),
                );
            }
        }
    }
    Ok(())
}

pub fn matrix((m, n): (usize, usize), is_by_columns: bool) -> Array2<f64> {
    Array2::from_shape_vec((m, n).set_f(is_by_columns), array(m * n * 8)).unwrap()
}

/// The sizes, and the index of the element that the routines use.
fn measure(a: &Array2<f64>) -> (i64, i64, [usize; 2]) {
    (a.nrows() as i64, a.ncols() as i64, [a.nrows() - 1, 0])
}

fn put(handle: &Handle, a: &mut Array2<f64>, to_columns: bool) {
    let (m, n, corner) = measure(a);
    let found = match to_columns {
        true => bench::put_columns::remote(handle, m, n, &*a).call(),
        false => bench::put_rows::remote(handle, m, n, &*a).call(),
    };
    assert_eq!(found.unwrap(), a[corner]);
}

fn mark(handle: &Handle, a: &mut Array2<f64>, to_columns: bool) {
    let (m, n, corner) = measure(a);
    a[corner] = 0.0;
    match to_columns {
        true => bench::mark_columns::remote(handle, m, n).call_into(&mut *a),
        false => bench::mark_rows::remote(handle, m, n).call_into(&mut *a),
    }
    .unwrap();
    assert_eq!(a[corner], m as f64);
}

fn negate(handle: &Handle, a: &mut Array2<f64>, to_columns: bool) {
    let (m, n, corner) = measure(a);
    let before = a[corner];
    match to_columns {
        true => bench::negate_columns::remote(handle, m, n, &mut *a).call(),
        false => bench::negate_rows::remote(handle, m, n, &mut *a).call(),
    }
    .unwrap();
    assert_eq!(a[corner], -before);
}
