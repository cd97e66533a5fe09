//! Arrays that are declared as `a(m, n)`: an index means the same on both sides.

use std::fs;

use ninf_runtime::ErrorKind::Argument;
use ninf_runtime::model::Order;
use ninf_runtime::ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, ShapeBuilder, array, s};
use ninf_runtime::{Arg, Value, ninf_remote};

use crate::matrices::*;
use crate::*;

/// One that travels inside a call, and one that is reordered in several bands.
const SHAPES: [(usize, usize); 2] = [(2, 3), (701, 303)];

pub fn labelled((m, n): (usize, usize), is_by_columns: bool) -> Array2<i64> {
    Array2::from_shape_fn((m, n).set_f(is_by_columns), |(i, j)| (1000 * i + j) as i64)
}

fn columns(a: &Array2<i64>) -> Vec<i64> {
    a.t().iter().copied().collect()
}

fn rows(a: &Array2<i64>) -> Vec<i64> {
    a.iter().copied().collect()
}

fn with_row_numbers(a: &Array2<i64>) -> Array2<i64> {
    Array2::from_shape_fn(a.dim(), |(i, j)| a[[i, j]] + i as i64)
}

fn sizes(a: &Array2<i64>) -> (i32, i32) {
    (a.nrows() as i32, a.ncols() as i32)
}

fn cases() -> impl Iterator<Item = Array2<i64>> {
    SHAPES
        .into_iter()
        .flat_map(|shape| [false, true].map(|it| labelled(shape, it)))
}

pub fn in_rust(
    a: ArrayView2<'_, i64>,
    same: &[i64],
    mut b: ArrayViewMut2<'_, i64>,
    mut f: impl FnMut(ArrayView2<'_, i64>) -> Array2<i64>,
) {
    assert_eq!(a.t().as_slice(), Some(same));
    b.assign(&f(a));
}

#[ninf_remote]
fn standard(a: ArrayView2<'_, i64>) -> Vec<i64> {
    a.as_slice().unwrap().to_vec()
}

#[test]
fn the_routine_sees_columns_on_a_handle_and_a_pool() {
    for target in targets(&site(), 1) {
        for a in cases() {
            let (m, n) = sizes(&a);
            assert!(seen::remote(&target, m, n, &a).call().unwrap() == columns(&a));
            assert!(seen::remote(&target, m, n, a.clone()).call().unwrap() == columns(&a));
            assert!(seen::remote(&target, m, n, rows(&a)).call().unwrap() == rows(&a));
            assert!(seen_flat::remote(&target, m * n, &a).call().unwrap() == columns(&a));
            assert!(seen_by_rows::remote(&target, m, n, &a).call().unwrap() == rows(&a));

            let (made, mut pid) = label::remote(&target, m, n).call().unwrap();
            assert!(made == a && made.t().is_standard_layout());
            let (mut place, mut flat) = (a.map(|_| 0), vec![0; a.len()]);
            (label::remote(&target, m, n).call_into((&mut place, &mut pid))).unwrap();
            (label::remote(&target, m, n).call_into((&mut flat, &mut pid))).unwrap();
            assert!(place == a && flat == columns(&a));

            add_row_numbers::remote(&target, m, n, &mut place)
                .call()
                .unwrap();
            let submitted = add_row_numbers::remote(&target, m, n, &mut place).submit();
            submitted.unwrap().wait().unwrap();
            assert!(place == with_row_numbers(&with_row_numbers(&a)));
        }
    }
}

#[test]
fn a_view_with_steps_changes_only_its_own_elements() {
    let (worker, mut a) = (handle(), labelled((1402, 909), false));
    let (mut expected, part) = (a.clone(), s![..;-2, 1..;3]);
    let changed = with_row_numbers(&a.slice(part).to_owned());
    expected.slice_mut(part).assign(&changed);
    (add_row_numbers::remote(&worker, 701, 303, a.slice_mut(part)).call()).unwrap();
    assert!(a == expected);
}

#[test]
fn callbacks_and_rust_routines_have_the_same_indices() {
    let worker = handle();
    for a in cases() {
        let (m, n) = sizes(&a);
        let answer = |x: ArrayView2<'_, i64>, mut y: ArrayViewMut2<'_, i64>| {
            assert!(x == a && y == a);
            y += &a;
            a.clone()
        };
        assert!(relay::remote(&worker, m, n, &a, answer).call().unwrap() == &a * 3);
        let call = crate::matrices::in_rust::remote(&worker, m, n, &a, &a, |x| &a + &x);
        assert!(call.call().unwrap() == &a * 2);
    }
}

#[test]
fn a_column_major_value_is_a_list_only_on_request() {
    let (worker, a) = (handle(), labelled((2, 3), false));
    let routine = worker.routine("matrices/add_row_numbers").unwrap();
    let changed = |value: Value| {
        let args = vec![Arg::input(2), Arg::input(3), value.into()];
        routine.remote(&worker, args).call().unwrap().remove(2)
    };
    let (expected, matrix) = (with_row_numbers(&a), || changed(a.clone().into()));
    assert_eq!(matrix().order(), Order::ColumnMajor);
    assert_eq!(
        matrix().as_array::<i64>().unwrap(),
        expected.view().into_dyn()
    );
    assert_eq!(matrix().get::<Array2<i64>>().unwrap(), expected);
    assert_eq!(
        matrix().into_flat().as_slice::<i64>().unwrap(),
        columns(&expected)
    );
    let advice = ["column-major", "into_flat"];
    fails(matrix().as_slice::<i64>(), Argument, &advice);
    fails(matrix().as_mut_slice::<i64>(), Argument, &advice);
    fails(matrix().get::<Vec<i64>>(), Argument, &advice);
    fails(matrix().get::<Array1<i64>>(), Argument, &advice);
    assert_eq!(
        changed(columns(&a).into()).get::<Vec<i64>>().unwrap(),
        columns(&expected)
    );
}

#[test]
fn a_data_handle_keeps_its_indices_in_parameters_of_either_order() {
    let (site, folder) = (site(), Folder::new());
    let pool = site.pool(2).unwrap();
    for (at, a) in cases().enumerate() {
        let ((m, n), path) = (sizes(&a), |name: &str| folder.path(&format!("{at}{name}")));
        let (own, made) = (
            DataHandle::new(&a).unwrap(),
            label::remote(&pool, m, n).defer().unwrap().0,
        );
        own.fetch_to(path("own.npy")).unwrap();
        made.fetch_to(path("made.npy")).unwrap();
        let stored = made.store(&site, path("stored.npy")).unwrap();
        stored.save(path("stored.ref")).unwrap();
        for file in ["made.npy", "stored.npy"] {
            let bytes = fs::read(path(file)).unwrap();
            assert!(String::from_utf8_lossy(&bytes[..128]).contains("'fortran_order': True"));
        }
        for result in [&made, &stored] {
            assert!(
                result
                    .fetch::<Array2<i64>>()
                    .unwrap()
                    .t()
                    .is_standard_layout()
            );
            fails(result.fetch::<Vec<i64>>(), Argument, &["column-major"]);
            fails(result.fetch_to(path("raw")), Argument, &["`.npy`"]);
            fails(result.store(&site, path("raw")), Argument, &["`.npy`"]);
        }
        for mut x in [
            own,
            made,
            stored,
            DataHandle::new(a.clone()).unwrap(),
            DataHandle::from_file(path("own.npy")).unwrap(),
            DataHandle::on_site(&site, path("made.npy")),
            DataHandle::load(&ninf_runtime::init().unwrap(), path("stored.ref")).unwrap(),
        ] {
            assert!(seen::remote(&pool, m, n, &x).call().unwrap() == columns(&a));
            assert!(seen_flat::remote(&pool, m * n, &x).call().unwrap() == columns(&a));
            assert!(seen_by_rows::remote(&pool, m, n, &x).call().unwrap() == rows(&a));
            assert!(standard::remote(&pool, &x).call().unwrap() == rows(&a));
            assert!(x.fetch::<Array2<i64>>().unwrap() == a);
            add_row_numbers::remote(&pool, m, n, &mut x)
                .defer()
                .unwrap();
            assert!(x.fetch::<Array2<i64>>().unwrap() == with_row_numbers(&a));
        }
        let mut flat = DataHandle::new(columns(&a)).unwrap();
        add_row_numbers::remote(&pool, m, n, &mut flat)
            .defer()
            .unwrap();
        assert!(flat.fetch::<Vec<i64>>().unwrap() == columns(&with_row_numbers(&a)));
    }
}

#[test]
fn a_column_major_source_is_still_counted_row_by_row() {
    let (site, folder, a) = (site(), Folder::new(), labelled((2, 3), true));
    let (own, path) = (DataHandle::new(&a).unwrap(), folder.path("a.npy"));
    own.fetch_to(&path).unwrap();
    let raw: Vec<u8> = rows(&a).iter().flat_map(|it| it.to_le_bytes()).collect();
    for x in [
        own,
        DataHandle::from_file(&path).unwrap(),
        DataHandle::on_site(&site, &path),
    ] {
        x.fetch_to(folder.path("here.bin")).unwrap();
        let stored = x.store(&site, folder.path("there.bin")).unwrap();
        assert_eq!(folder.bytes("here.bin"), raw);
        assert_eq!(folder.bytes("there.bin"), raw);
        assert_eq!(stored.fetch::<Array2<i64>>().unwrap(), a);
        assert_eq!(
            x.fetch::<Value>().unwrap().as_slice::<i64>().unwrap(),
            rows(&a)
        );
        let shaped = |shape: &[usize]| x.clone().with_shape(shape).unwrap().fetch::<Array2<i64>>();
        assert_eq!(shaped(&[2, 3]).unwrap(), a);
        assert_eq!(
            shaped(&[3, 2]).unwrap(),
            array![[0, 1], [2, 1000], [1001, 1002]]
        );
    }
}

#[test]
fn a_matrix_that_is_made_again_or_journaled_is_the_same() {
    let (pool, folder, a) = (pool(&site(), 1), Folder::new(), labelled((30, 20), false));
    let (mut x, pid) = label::remote(&pool, 30, 20).repeatable().defer().unwrap();
    (add_row_numbers::remote(&pool, 30, 20, &mut x)
        .repeatable()
        .defer())
    .unwrap();
    x.wait().unwrap();
    kill(pid.fetch::<i32>().unwrap());
    assert_eq!(x.fetch::<Array2<i64>>().unwrap(), with_row_numbers(&a));

    let sweep = || {
        let pool = site().pool(1).unwrap();
        let map = pool.map([30], |m| label::remote(&pool, m, 20));
        map.journal(folder.path("journal"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
    };
    let (first, second) = (sweep(), sweep());
    // The same process id shows that the second result is the journal's.
    assert!(first.0 == a && second == first && second.0.t().is_standard_layout());
}

#[test]
fn a_char_takes_one_letter_or_its_number() {
    let worker = handle();
    assert_eq!(
        codes::remote(&worker, 'N', "T", true).call().unwrap(),
        78_084
    );
    assert_eq!(codes::remote(&worker, -1, 200, true).call().unwrap(), -800);
    assert_eq!(
        codes::remote(&worker, 78_i8, b'T', false).call().unwrap(),
        0
    );
    for text in ["", "No", "é"] {
        let refused = codes::remote(&worker, text, 'T', true).call();
        fails(refused, Argument, &["`IN char a`", "one ASCII character"]);
    }
    fails(
        codes::remote(&worker, 'N', 'é', true).call(),
        Argument,
        &["\"é\""],
    );
}
