//! Random expressions, the same in every run.

use ninf_model::{BinaryOp, Expr};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const OPERATORS: &[&str] = &[
    "*", "/", "%", "+", "-", "<", "<=", ">", ">=", "==", "!=", "^", "max", "min",
];

pub fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Mostly small, and sometimes at the edge of 64 bits.
pub fn integers() -> impl Strategy<Value = i64> {
    prop_oneof![8 => -4..9i64, 1 => 60..70i64, 1 => prop::sample::select(&[i64::MIN, i64::MAX, 1 << 32][..])]
}

/// Over the parameters 0 and 1.
pub fn expressions() -> impl Strategy<Value = Expr> {
    let leaf = prop_oneof![
        integers().prop_map(Expr::Const),
        (0..2usize).prop_map(Expr::Param)
    ];
    leaf.prop_recursive(4, 20, 3, |inner| {
        let boxed = inner.clone().prop_map(Box::new);
        prop_oneof![
            1 => boxed.clone().prop_map(Expr::Neg),
            5 => (prop::sample::select(OPERATORS), inner.clone(), inner)
                .prop_map(|(op, a, b)| Expr::binary(BinaryOp::from_symbol(op).unwrap(), a, b)),
            1 => (boxed.clone(), boxed.clone(), boxed).prop_map(|(a, b, c)| Expr::Select(a, b, c)),
        ]
    })
}
