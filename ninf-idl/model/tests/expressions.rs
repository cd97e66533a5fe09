//! Evaluation against 128-bit arithmetic, and the postfix form.

mod strategies;

use ninf_model::{EvalError, Expr, MAX_EXPR_DEPTH};
use proptest::prelude::*;
use strategies::{config, expressions, integers};

fn reference(expr: &Expr, scalars: [i64; 2]) -> Result<i128, EvalError> {
    let value = |inner| reference(inner, scalars);
    let wide = match expr {
        Expr::Const(constant) => (*constant).into(),
        Expr::Param(at) => scalars[*at].into(),
        Expr::Neg(a) => -value(a)?,
        Expr::Select(a, b, c) => value(if value(a)? != 0 { b } else { c })?,
        Expr::Binary(op, a, b) => match (value(a)?, op.symbol(), value(b)?) {
            (_, "/" | "%", 0) => return Err(EvalError::DivisionByZero),
            (a, "*", b) => a * b,
            (a, "/", b) => a / b,
            (a, "%", b) => a % b,
            (a, "+", b) => a + b,
            (a, "-", b) => a - b,
            (a, "max", b) => a.max(b),
            (a, "min", b) => a.min(b),
            (_, "^", ..=0) => 1,
            (-1, "^", b) => 1 - 2 * (b % 2),
            (a, "^", b) => (0..b.min(100)).fold(1i128, |power, _| power.saturating_mul(a)),
            (a, symbol, b) => match a.cmp(&b) {
                std::cmp::Ordering::Less => ["<", "<=", "!="].contains(&symbol).into(),
                std::cmp::Ordering::Equal => ["==", "<=", ">="].contains(&symbol).into(),
                std::cmp::Ordering::Greater => [">", ">=", "!="].contains(&symbol).into(),
            },
        },
        _ => unreachable!(),
    };
    i64::try_from(wide)
        .map(i128::from)
        .map_err(|_| EvalError::Overflow)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn evaluation_is_exact_or_an_error(expr in expressions(), scalars in [integers(), integers()]) {
        prop_assert_eq!(expr.eval(&scalars.map(Some)).map(i128::from), reference(&expr, scalars));
    }

    #[test]
    fn the_postfix_form_reads_back(expr in expressions()) {
        prop_assert_eq!(Expr::try_from(String::from(expr.clone())), Ok(expr));
    }
}

#[test]
fn a_scalar_beyond_64_bits_overflows() {
    assert_eq!(Expr::Param(0).eval(&[None]), Err(EvalError::Overflow));
}

#[test]
fn malformed_or_deep_postfix_is_refused() {
    for text in ["", "+", "1 2", "1 ?", "$x", "1  2 +"] {
        assert!(Expr::try_from(text.to_owned()).is_err(), "{text}");
    }
    let negated = |times| Expr::try_from(format!("1{}", " neg".repeat(times)));
    assert!(negated(MAX_EXPR_DEPTH).is_ok());
    assert!(negated(100_000).unwrap_err().contains("levels deep"));
}
