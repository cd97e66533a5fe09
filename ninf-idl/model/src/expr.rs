//! Size expressions: evaluation, printing, and the flat form used in descriptions.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::{MAX_EXPR_DEPTH, Param};

/// An integer expression over a method's IN scalars.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Expr {
    /// A constant.
    Const(i64),
    /// The method's parameter at this position.
    Param(usize),
    /// Unary minus.
    Neg(Box<Expr>),
    /// An operator between two operands.
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// `condition ? then : otherwise`. Only the chosen arm is evaluated.
    Select(Box<Expr>, Box<Expr>, Box<Expr>),
}

/// The binary operators. Comparisons give 0 or 1, and division truncates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BinaryOp {
    Mul,
    Div,
    Rem,
    Add,
    Sub,
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    /// `^`: power. An exponent of 0 or less gives 1.
    Pow,
    /// `max(a, b)`.
    Max,
    /// `min(a, b)`.
    Min,
}

/// Why an expression has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// A step does not fit a signed 64-bit integer.
    #[error("overflows 64 bits")]
    Overflow,
    /// The right side of `/` or `%` is 0.
    #[error("divides by zero")]
    DivisionByZero,
}

impl Expr {
    /// `left op right`.
    pub fn binary(op: BinaryOp, left: Self, right: Self) -> Self {
        Self::Binary(op, Box::new(left), Box::new(right))
    }

    /// The value, given each parameter's by position (`None` for one beyond 64 bits).
    pub fn eval(&self, scalars: &[Option<i64>]) -> Result<i64, EvalError> {
        match self {
            Self::Const(value) => Ok(*value),
            Self::Param(at) => scalars
                .get(*at)
                .copied()
                .flatten()
                .ok_or(EvalError::Overflow),
            Self::Neg(inner) => inner
                .eval(scalars)?
                .checked_neg()
                .ok_or(EvalError::Overflow),
            Self::Binary(op, left, right) => op.apply(left.eval(scalars)?, right.eval(scalars)?),
            Self::Select(condition, then, otherwise) => match condition.eval(scalars)? {
                0 => otherwise.eval(scalars),
                _ => then.eval(scalars),
            },
        }
    }

    /// Calls `visit` with the position of every parameter that is named, left to right.
    pub fn for_each_param(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Self::Const(_) => {}
            Self::Param(at) => visit(*at),
            Self::Neg(a) => a.for_each_param(visit),
            Self::Binary(_, a, b) => [a, b].iter().for_each(|e| e.for_each_param(visit)),
            Self::Select(a, b, c) => [a, b, c].iter().for_each(|e| e.for_each_param(visit)),
        }
    }

    /// The expression as IDL, with the names of the method's `params`.
    pub fn to_idl(&self, params: &[Param]) -> String {
        let operand = |inner: &Self, least: u8| match inner.to_idl(params) {
            text if inner.precedence() < least => format!("({text})"),
            text => text,
        };
        match self {
            Self::Const(value) => value.to_string(),
            Self::Param(at) => params
                .get(*at)
                .map_or_else(|| format!("${at}"), |p| p.name.clone()),
            Self::Neg(inner) => format!("-{}", operand(inner, ATOM)),
            Self::Binary(op @ (BinaryOp::Max | BinaryOp::Min), a, b) => {
                format!("{}({}, {})", op.symbol(), operand(a, 0), operand(b, 0))
            }
            Self::Binary(op, left, right) => {
                // `^` binds less tightly than readers expect, so its operands are bracketed.
                let (l, r) = match op {
                    BinaryOp::Pow => (ATOM, ATOM),
                    _ => (op.precedence(), op.precedence() + 1),
                };
                format!("{} {} {}", operand(left, l), op.symbol(), operand(right, r))
            }
            Self::Select(a, b, c) => {
                format!("{} ? {} : {}", operand(a, 1), operand(b, 1), operand(c, 1))
            }
        }
    }

    fn precedence(&self) -> u8 {
        match self {
            Self::Select(..) => 0,
            Self::Binary(op, ..) => op.precedence(),
            Self::Neg(_) | Self::Const(..0) => ATOM - 1,
            Self::Const(_) | Self::Param(_) => ATOM,
        }
    }

    /// Appends the postfix form, which a reader can bound without recursion.
    pub(crate) fn write_postfix(&self, out: &mut String) {
        let _ = match self {
            Self::Const(value) => write!(out, "{value} "),
            Self::Param(at) => write!(out, "${at} "),
            Self::Neg(a) => {
                a.write_postfix(out);
                write!(out, "neg ")
            }
            Self::Binary(op, a, b) => {
                [a, b].iter().for_each(|e| e.write_postfix(out));
                write!(out, "{} ", op.symbol())
            }
            Self::Select(a, b, c) => {
                [a, b, c].iter().for_each(|e| e.write_postfix(out));
                write!(out, "? ")
            }
        };
    }
}

const ATOM: u8 = 6;

impl BinaryOp {
    const ALL: [Self; 14] = {
        use BinaryOp::*;
        [
            Mul, Div, Rem, Add, Sub, Lt, Le, Gt, Ge, Eq, Ne, Pow, Max, Min,
        ]
    };

    /// The operator that the IDL writes as `symbol`.
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|op| op.symbol() == symbol)
    }

    /// As the IDL writes it.
    pub fn symbol(self) -> &'static str {
        [
            "*", "/", "%", "+", "-", "<", "<=", ">", ">=", "==", "!=", "^", "max", "min",
        ][self as usize]
    }

    /// From 1 for `^` to 4 for `*`; higher binds tighter. All group to the left.
    pub fn precedence(self) -> u8 {
        match self {
            Self::Mul | Self::Div | Self::Rem => 4,
            Self::Add | Self::Sub => 3,
            Self::Pow => 1,
            Self::Max | Self::Min => ATOM,
            _ => 2,
        }
    }

    fn apply(self, a: i64, b: i64) -> Result<i64, EvalError> {
        match self {
            Self::Div | Self::Rem if b == 0 => return Err(EvalError::DivisionByZero),
            Self::Mul => a.checked_mul(b),
            Self::Div => a.checked_div(b),
            Self::Rem => Some(a.wrapping_rem(b)),
            Self::Add => a.checked_add(b),
            Self::Sub => a.checked_sub(b),
            Self::Lt => Some((a < b).into()),
            Self::Le => Some((a <= b).into()),
            Self::Gt => Some((a > b).into()),
            Self::Ge => Some((a >= b).into()),
            Self::Eq => Some((a == b).into()),
            Self::Ne => Some((a != b).into()),
            Self::Max => Some(a.max(b)),
            Self::Min => Some(a.min(b)),
            Self::Pow if b <= 0 => Some(1),
            // Past 64 only the parity matters: every base but -1, 0 and 1 overflows.
            Self::Pow => a.checked_pow(b.min(64 + b % 2) as u32),
        }
        .ok_or(EvalError::Overflow)
    }
}

impl From<Expr> for String {
    fn from(expr: Expr) -> Self {
        let mut text = String::new();
        expr.write_postfix(&mut text);
        text.pop();
        text
    }
}

impl TryFrom<String> for Expr {
    type Error = String;

    fn try_from(postfix: String) -> Result<Self, String> {
        let malformed = || "a size expression is malformed".to_owned();
        let mut stack: Vec<(Expr, usize)> = Vec::new();
        for word in postfix.split(' ') {
            let mut depth = 0;
            let mut pop = || {
                let (expr, below) = stack.pop().ok_or_else(malformed)?;
                depth = depth.max(below + 1);
                Ok::<_, String>(Box::new(expr))
            };
            let expr = if let Some(op) = BinaryOp::from_symbol(word) {
                let (right, left) = (pop()?, pop()?);
                Self::Binary(op, left, right)
            } else if word == "?" {
                let (otherwise, then, condition) = (pop()?, pop()?, pop()?);
                Self::Select(condition, then, otherwise)
            } else if word == "neg" {
                Self::Neg(pop()?)
            } else if let Some(at) = word.strip_prefix('$') {
                Self::Param(at.parse().map_err(|_| malformed())?)
            } else {
                Self::Const(word.parse().map_err(|_| malformed())?)
            };
            if depth > MAX_EXPR_DEPTH {
                return Err(format!(
                    "a size expression is over {MAX_EXPR_DEPTH} levels deep"
                ));
            }
            stack.push((expr, depth));
        }
        match (stack.pop(), stack.is_empty()) {
            (Some((expr, _)), true) => Ok(expr),
            _ => Err(malformed()),
        }
    }
}
