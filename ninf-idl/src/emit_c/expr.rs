//! The IDL's integer expressions in C.

use ninf_model::{BinaryOp, Expr};

use crate::program::MethodCode;

/// The expression as a `long`, over the values that the running method was called with.
pub(super) fn integer(expr: &Expr, code: &MethodCode) -> String {
    let c = |inner| integer(inner, code);
    let apply = |a, op: &str, b| format!("ninf_glue_apply({a}, '{op}', {b})");
    match expr {
        Expr::Const(value) => format!("{value}L"),
        Expr::Param(at) => format!(
            "(long)*({} *)ninf_glue_values[{at}]",
            code.params[*at].c_type
        ),
        Expr::Neg(a) => apply("0".to_owned(), "-", c(a)),
        Expr::Binary(BinaryOp::Max, a, b) => apply(c(a), ">", c(b)),
        Expr::Binary(BinaryOp::Min, a, b) => apply(c(a), "<", c(b)),
        Expr::Binary(op, a, b) if op.precedence() == BinaryOp::Eq.precedence() => {
            format!("(long)({} {} {})", c(a), op.symbol(), c(b))
        }
        Expr::Binary(op, a, b) => apply(c(a), op.symbol(), c(b)),
        Expr::Select(a, b, other) => format!("({} ? {} : {})", c(a), c(b), c(other)),
        _ => unreachable!("the checker builds no other expression"),
    }
}
