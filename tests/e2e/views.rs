//! Arrays that are not contiguous: the routine sees them in row-major order all the same.

use ninf_runtime::ndarray::{Array2, ArrayViewMut2, Axis, Slice, array};

use crate::common::lab;

type Arrange = fn(&mut ArrayViewMut2<'_, i32>);

const LAYOUTS: [(&str, Arrange); 7] = [
    ("plain", |_| {}),
    ("transposed", |view| view.swap_axes(0, 1)),
    ("rows reversed", |view| view.invert_axis(Axis(0))),
    ("columns reversed", |view| view.invert_axis(Axis(1))),
    ("inner columns", |view| {
        view.slice_axis_inplace(Axis(1), Slice::new(1, Some(-1), 1))
    }),
    ("strided", |view| {
        view.slice_each_axis_inplace(|_| Slice::new(1, None, 2))
    }),
    ("all at once", |view| {
        view.slice_each_axis_inplace(|_| Slice::new(0, None, -3));
        view.swap_axes(0, 1);
    }),
];

/// One that fits in a frame, and one that goes in chunks which end in mid-row.
const SHAPES: [(usize, usize); 2] = [(5, 7), (701, 903)];

fn numbered((rows, cols): (usize, usize)) -> Array2<i32> {
    Array2::from_shape_fn((rows, cols), |(i, j)| (i * cols + j) as i32)
}

fn arranged(array: &mut Array2<i32>, arrange: Arrange) -> ArrayViewMut2<'_, i32> {
    let mut view = array.view_mut();
    arrange(&mut view);
    view
}

fn size(view: &ArrayViewMut2<'_, i32>) -> (i64, i64) {
    (view.nrows() as i64, view.ncols() as i64)
}

#[test]
fn as_input_and_destination() {
    let lab = lab();
    for shape in SHAPES {
        for (name, arrange) in LAYOUTS {
            let mut source = numbered(shape);
            let from = arranged(&mut source, arrange);
            let (rows, cols) = size(&from);
            assert!(
                lab.copy(rows, cols, from.view()).call().unwrap() == from,
                "{name}"
            );

            let mut target = Array2::from_elem(shape, -1);
            let mut expected = target.clone();
            arranged(&mut expected, arrange).assign(&from);
            let to = arranged(&mut target, arrange);
            lab.copy(rows, cols, &from).call_into(to).unwrap();
            assert!(target == expected, "{name}");
        }
    }
}

#[test]
fn as_inout() {
    let lab = lab();
    for shape in SHAPES {
        for (name, arrange) in LAYOUTS {
            let mut expected = numbered(shape);
            for (element, k) in arranged(&mut expected, arrange).into_iter().zip(0..) {
                *element = 1000 * *element + k;
            }
            for submit in [false, true] {
                let mut array = numbered(shape);
                let view = arranged(&mut array, arrange);
                let (rows, cols) = size(&view);
                let call = lab.number(rows, cols, view);
                if submit {
                    call.submit().unwrap().wait()
                } else {
                    call.call()
                }
                .unwrap();
                assert!(array == expected, "{name}");
            }
        }
    }
}

#[test]
fn broadcast_owned_and_empty_arrays() {
    let lab = lab();
    let row = array![1, 2, 3];
    let twice = lab
        .copy(2, 3, row.broadcast((2, 3)).unwrap())
        .call()
        .unwrap();
    assert_eq!(twice, array![[1, 2, 3], [1, 2, 3]]);
    let turned = lab.copy(3, 2, twice.reversed_axes()).call().unwrap();
    assert_eq!(turned, array![[1, 1], [2, 2], [3, 3]]);
    let empty = lab.copy(0, 3, numbered((3, 0)).t()).call().unwrap();
    assert_eq!(empty.dim(), (0, 3));
}
