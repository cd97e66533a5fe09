//! Regions of any shape, order and strides, against plain indexing.

use ndarray::{ArrayD, Axis, Slice};
use ninf_model::{Layout, Order};

use super::{Element, View};
use crate::Complex64;

/// Cuts `len` bytes into pieces that may end in the middle of an element.
fn pieces(len: usize, random: &mut fastrand::Rng) -> Vec<std::ops::Range<usize>> {
    let mut ends: Vec<_> = (0..random.usize(..3))
        .map(|_| random.usize(..=len))
        .collect();
    ends.extend([0, len]);
    ends.sort_unstable();
    ends.windows(2).map(|it| it[0]..it[1]).collect()
}

fn check<T: Element + PartialEq>(seed: u64, number: fn(usize) -> T) {
    let random = &mut fastrand::Rng::with_seed(seed);
    let rank = random.usize(1..=4);
    let most = [300, 90, 20, 9][rank - 1];
    let shape: Vec<_> = (0..rank).map(|_| random.usize(..most)).collect();
    let count = shape.iter().product();
    let mut whole = ArrayD::from_shape_vec(shape, (0..count).map(number).collect()).unwrap();
    let mut expected = whole.clone();
    let (mut view, mut twin) = (whole.view_mut(), expected.view_mut());
    for axis in 0..rank {
        let (step, other) = (
            random.choice([1, 1, 1, 2, -1, -3]).unwrap(),
            random.usize(..rank),
        );
        for array in [&mut view, &mut twin] {
            array.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
            array.swap_axes(axis, other);
        }
    }
    let order = random
        .choice([Order::RowMajor, Order::ColumnMajor])
        .unwrap();
    let mut layout = Layout::whole(view.shape().to_vec())
        .unwrap()
        .in_order(order);
    if random.bool() {
        let lengths: Vec<_> = view
            .shape()
            .iter()
            .map(|&it| random.usize(it / 2..=it))
            .collect();
        layout = layout.cut_to(&lengths).unwrap();
        twin.slice_each_axis_inplace(|it| Slice::from(..lengths[it.axis.index()]));
    }
    if order == Order::ColumnMajor {
        twin = twin.reversed_axes();
    }

    let mut region = View::of_array_mut(view).region(&layout).unwrap();
    let (selected, mut gathered) = (Vec::from_iter(twin.iter().copied()), vec![0; region.len()]);
    for piece in pieces(region.len(), random) {
        region.gather(piece.start, &mut gathered[piece]);
    }
    assert!(
        gathered == bytemuck::cast_slice::<T, u8>(&selected),
        "seed {seed}"
    );

    let new: Vec<T> = (0..selected.len()).map(|at| number(7 * at + 1)).collect();
    for piece in pieces(region.len(), random) {
        region.scatter(piece.start, &bytemuck::cast_slice(&new)[piece]);
    }
    twin.iter_mut().zip(new).for_each(|(old, new)| *old = new);
    assert!(whole == expected, "seed {seed}");
}

#[test]
fn gathering_and_scattering_agree_with_indexing() {
    for seed in (0..1500).step_by(5) {
        check(seed, |at| (at % 251) as u8);
        check(seed + 1, |at| at as u16);
        check(seed + 2, |at| at as f32);
        check(seed + 3, |at| at as u64);
        check(seed + 4, |at| Complex64::new(at as f64, -1.0));
    }
}

#[test]
fn an_array_that_lies_as_it_travels_is_not_copied() {
    let columns = ArrayD::<f64>::zeros(vec![40, 30, 20]).reversed_axes();
    let layout = Layout::whole(columns.shape().to_vec()).unwrap();
    let region = |order| View::of_array(&columns.view()).region(&layout.clone().in_order(order));
    let same = region(Order::ColumnMajor).unwrap();
    assert_eq!(same.contiguous().unwrap().as_ptr(), columns.as_ptr().cast());
    assert_eq!(same.band(0), None);
    assert!(region(Order::RowMajor).unwrap().band(0).is_some());
}
