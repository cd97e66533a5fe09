//! Sizes that follow from shapes, in the forms that LAPACK has.

use ninf_model::{Dim, Expr, Method, Mode, Number, Param, Shape, Type};

/// Solves for `m`, `n` and `nrhs`. Each array is its sizes in postfix form, and its shape.
fn infer(arrays: &[(&[&str], &[usize])], given: [Option<i64>; 3]) -> Option<[Option<i64>; 3]> {
    let param = |name, shape| Param::new(name, Mode::In, Type::Number(Number::I32), shape);
    let mut params = Vec::from(["m", "n", "nrhs"].map(|name| param(name, Shape::Scalar)));
    let (mut shapes, mut scalars) = (vec![None; 3], given.to_vec());
    for &(sizes, shape) in arrays {
        let dim = |&text: &&str| Dim::new(Expr::try_from(text.to_owned()).unwrap());
        params.push(param("a", Shape::Array(sizes.iter().map(dim).collect())));
        shapes.push(Some(shape));
        scalars.push(None);
    }
    Method::new("f", params)
        .infer_sizes(&shapes, &mut scalars)
        .ok()?;
    scalars.first_chunk().copied()
}

#[test]
fn sizes_with_max_and_min_are_inferred_where_one_value_fits() {
    let (a, b): (&[&str], &[&str]) = (&["1 $0 max", "$1"], &["$0 $1 max", "$2"]);
    for (m, n) in [(5, 3), (3, 5), (5000, 3000), (3000, 5000)] {
        let found = infer(&[(b, &[m.max(n), 2]), (a, &[m, n])], [None; 3]);
        assert_eq!(found, Some([m, n, 2].map(|it| Some(it as i64))));
    }
    assert_eq!(
        infer(&[(a, &[5, 3]), (b, &[5])], [None; 3]),
        Some([5, 3, 1].map(Some))
    );
    assert_eq!(infer(&[(a, &[3, 5]), (b, &[3, 2])], [None; 3]), None);
    let least = infer(&[(&["$0 $1 min"], &[2000])], [Some(3000), None, None]);
    assert_eq!(least, Some([Some(3000), Some(2000), None]));
}

#[test]
fn a_size_that_several_values_fit_is_not_guessed() {
    for (size, actual, m) in [
        ("1 $1 max", 1, 0),
        ("$0 $1 max", 5, 5),
        ("$0 $1 max", 5000, 5000),
        ("$0 $1 min", 5, 5),
        ("$0 $1 min", 5000, 5000),
        ("$1 5000 $1 - max", 3000, 0),
    ] {
        let given = [Some(m), None, None];
        assert_eq!(infer(&[(&[size], &[actual])], given), Some(given), "{size}");
    }
}
