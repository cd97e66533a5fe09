//! OUT arrays whose lengths are OUT values, as in `x(count <= bound)`.

use ninf_runtime::ErrorKind::Argument;
use ninf_runtime::ndarray::{Array2, ShapeBuilder, s};

use crate::matrices::*;
use crate::orders::labelled;
use crate::*;

/// The bounds, and the counts.
const CASES: [[i32; 4]; 6] = [
    [3, 4, 2, 3],
    [3, 4, 3, 1],
    [3, 4, 0, 2],
    [3, 4, 3, 4],
    [0, 4, 0, 2],
    [700, 300, 650, 290],
];

#[test]
fn only_the_counted_part_comes_back() {
    for target in targets(&site(), 1) {
        for [m, n, p, q] in CASES {
            let call = || corner::remote(&target, m, n, p, q);
            let expected = labelled((p as usize, q as usize), false);
            assert!(call().call().unwrap() == (expected.clone(), p, q));

            let (data, rows, _) = call().defer().unwrap();
            assert!(data.fetch::<Array2<i64>>().unwrap() == expected);
            assert_eq!(data.info().shape.unwrap(), expected.shape());
            assert_eq!(rows.fetch::<i32>().unwrap(), p);
            let memory = seen::remote(&target, p, q, &data).call().unwrap();
            assert!(memory.iter().eq(expected.t()));

            let blank = |it| Array2::from_elem((m as usize, n as usize).set_f(it), -1);
            let mut filled = blank(false);
            filled.slice_mut(s![..p, ..q]).assign(&expected);
            for mut place in [blank(false), blank(true)] {
                call().call_into((&mut place, &mut 0, &mut 0)).unwrap();
                assert!(place == filled);
            }
            let mut flat = vec![-1; filled.len()];
            call().call_into((&mut flat, &mut 0, &mut 0)).unwrap();
            assert!(flat.iter().eq(filled.t()));
        }
        let (rows, z) = first_rows::remote(&target, 5, 3).call().unwrap();
        assert_eq!((rows, z), (3, labelled((3, 2), false)));
    }
}

#[test]
fn the_rest_does_not_travel() {
    let (worker, (sender, received)) = (handle(), std::sync::mpsc::channel());
    let call = corner::remote(&worker, 1000, 1000, 2, 2);
    let call = call.with_stats(move |stats| sender.send(stats.bytes_received).unwrap());
    assert_eq!(call.call().unwrap().0, labelled((2, 2), false));
    assert!(received.recv().unwrap() < 200);
}

#[test]
fn a_count_outside_its_bound_fails_the_call() {
    let worker = handle();
    for count in [-1, 5] {
        let call = || corner::remote(&worker, 3, 4, 1, count);
        let words = [
            "z(rows <= m, cols <= n)",
            &format!("`cols` to {count}"),
            "bound, 4",
        ];
        fails(call().call(), Argument, &words);
        fails(call().defer().unwrap().0.wait(), Argument, &words);
        let mut place = vec![-1; 12];
        fails(
            call().call_into((&mut place, &mut 0, &mut 0)),
            Argument,
            &words,
        );
        assert_eq!(place, [-1; 12]);
    }
    let short = corner::remote(&worker, 3, 4, 1, 1).call_into((&mut [0], &mut 0, &mut 0));
    fails(short, Argument, &["expected 12 elements"]);
}
