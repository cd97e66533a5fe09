//! Which elements of an array travel.

use ninf_model::{Dim, Expr, Layout, LayoutError, Range};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each dimension is `[size, start, end, step]`.
fn layout(dims: &[[i64; 4]], shrink: bool) -> Result<Layout, LayoutError> {
    let dim = |numbers: &[i64; 4]| {
        let [size, start, end, step] = numbers.map(Expr::Const);
        Dim {
            length: None,
            size,
            range: Some(Range { start, end, step }),
        }
    };
    Layout::of(&dims.iter().map(dim).collect::<Vec<_>>(), shrink, &[], &[])
}

fn flat_indices(layout: &Layout) -> Vec<usize> {
    let Some(spans) = &layout.section else {
        return (0..layout.elements()).collect();
    };
    spans
        .iter()
        .zip(&layout.shape)
        .fold(vec![0], |outer, (span, size)| {
            let within = |base: usize| {
                (0..span.count).map(move |k| base * size + span.start + k * span.step)
            };
            outer.into_iter().flat_map(within).collect()
        })
}

#[test]
fn sections_select_what_they_do_in_ninf_g() {
    let travels = |dims: &[[i64; 4]]| flat_indices(&layout(dims, true).unwrap());
    assert_eq!(travels(&[[10, 2, 9, 3]]), [2, 5, 8]);
    assert_eq!(travels(&[[10, 0, 4, 1]]), [0, 1, 2, 3]);
    assert_eq!(travels(&[[10, 4, 0, 0]]), [4, 5, 6, 7, 8, 9]);
    assert_eq!(travels(&[[10, 0, 0, 1]]), Vec::from_iter(0..10));
    assert!(travels(&[[10, 3, 3, 1]]).is_empty());
    assert!(travels(&[[10, 10, 0, 1]]).is_empty());
    assert_eq!(travels(&[[3, 1, 3, 1], [4, 0, 4, 2]]), [4, 6, 8, 10]);
}

#[test]
fn impossible_ranges_fail_with_or_without_shrink() {
    let cases = [
        ([10, 5, 3, 1], "at most the end, 3"),
        ([10, 0, 11, 1], "at most the size, 10"),
        ([-1, 0, 0, 1], "its size"),
        ([10, -1, 0, 1], "section's start"),
        ([10, 0, 0, -1], "section's step"),
        ([i64::MAX, 0, 0, 1], "overflows"),
    ];
    for (dim, reason) in cases {
        for shrink in [false, true] {
            let error = layout(&[dim], shrink).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_element_travels_when_every_index_is_in_range(
        dims in prop::collection::vec([0..9i64, 0..3i64, 0..6i64, 0..4i64], 1..4),
        shrink: bool,
    ) {
        let end = |&[size, _, end, _]: &[i64; 4]| if end == 0 { size } else { end };
        let is_valid = dims.iter().all(|dim| dim[1] <= end(dim) && end(dim) <= dim[0]);
        let layout = layout(&dims, shrink);
        prop_assert_eq!(layout.is_ok(), is_valid);
        if let Ok(layout) = layout {
            let is_selected = |&flat: &usize| {
                let mut rest = flat as i64;
                !shrink || dims.iter().rev().all(|dim @ &[size, start, _, step]| {
                    let index = rest % size;
                    rest /= size;
                    (start..end(dim)).contains(&index) && (index - start) % step.max(1) == 0
                })
            };
            let count: i64 = dims.iter().map(|dim| dim[0]).product();
            let expected: Vec<_> = (0..count as usize).filter(is_selected).collect();
            prop_assert_eq!(layout.selected(), expected.len());
            prop_assert_eq!(flat_indices(&layout), expected);
        }
    }
}
