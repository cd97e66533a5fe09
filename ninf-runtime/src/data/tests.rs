//! Regions of any shape, order and strides, against plain indexing.

use ndarray::{ArrayD, Axis, Slice};
use ninf_model::{Layout, Order};

use super::{Arg, Buffer, Data, Element, LoanToken, Region};
use crate::Complex64;

/// The part of a borrowed array that travels under `layout`, and the token for it.
fn lend<'i, 'o>(mut arg: Arg<'i, 'o>, layout: &Layout) -> (Region, LoanToken<'i, 'o>) {
    let loan = LoanToken::issue(std::slice::from_mut(&mut arg));
    let Data::View(view, _) = &arg.data else {
        panic!("the argument borrows nothing")
    };
    (view.region(layout).unwrap(), loan)
}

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

    let (region, mut loan) = lend(Arg::inout::<T>(view), &layout);
    let (selected, mut gathered) = (Vec::from_iter(twin.iter().copied()), vec![0; region.len()]);
    for piece in pieces(region.len(), random) {
        region.gather(&loan, piece.start, &mut gathered[piece]);
    }
    assert!(
        gathered == bytemuck::cast_slice::<T, u8>(&selected),
        "seed {seed}"
    );

    let new: Vec<T> = (0..selected.len()).map(|at| number(7 * at + 1)).collect();
    for piece in pieces(region.len(), random) {
        region.scatter(&mut loan, piece.start, &bytemuck::cast_slice(&new)[piece]);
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
    let region = |order| lend(Arg::input::<f64>(&columns), &layout.clone().in_order(order));
    let (same, loan) = region(Order::ColumnMajor);
    assert_eq!(
        same.contiguous(&loan).unwrap().as_ptr(),
        columns.as_ptr().cast()
    );
    assert_eq!(same.band(0), None);
    assert!(region(Order::RowMajor).0.band(0).is_some());
}

#[test]
fn memory_is_reached_only_with_its_own_token() {
    let is_refused = |access: &mut dyn FnMut()| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(access)).is_err()
    };
    let (numbers, mut flags, layout) = ([7u8], [false], Layout::whole(vec![1]).unwrap());
    let (input, mut input_loan) = lend(Arg::input::<u8>(&numbers), &layout);
    let (output, mut output_loan) = lend(Arg::inout::<bool>(&mut flags), &layout);
    assert_eq!(input.contiguous(&input_loan), Some(&[7][..]));
    assert!(is_refused(&mut || input.gather(&output_loan, 0, &mut [0])));
    assert!(is_refused(&mut || input.scatter(&mut input_loan, 0, &[0])));
    let ended = input_loan.into_outputs();
    assert!(is_refused(&mut || input.gather(&ended, 0, &mut [0])));

    assert!(is_refused(&mut || output.scatter(
        &mut output_loan,
        0,
        &[2]
    )));
    output.scatter(&mut output_loan.into_outputs(), 0, &[1]);
    assert_eq!(flags, [true]);

    let [own, other] = [1u8, 2].map(|byte| Buffer::from_vec(vec![byte]));
    assert!(is_refused(&mut || Region::of_buffer(&own).gather(
        &other,
        0,
        &mut [0]
    )));
}
