//! The rule by which a number becomes one of another type: its value decides, and nothing is lost.

use std::fmt;

use bytemuck::pod_read_unaligned as read;
use ninf_model::Number;
use num_complex::{Complex32, Complex64};

use super::Scalar;

/// One number, before it has been given a parameter's type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum AnyNumber {
    /// An integer, or a `bool` as 0 or 1.
    Integer(i128),
    /// An integer that may be above `i128::MAX`.
    Unsigned(u128),
    /// A real or complex number that was stored in binary, and so must be kept exactly.
    Exact(Complex64),
    /// A real or complex number that a person wrote. It is rounded, as a literal in a program is.
    Literal(Complex64),
}

impl AnyNumber {
    /// `bytes` must be one element long.
    #[inline]
    pub(crate) fn from_bytes(number: Number, bytes: &[u8]) -> Self {
        let single = |z: Complex32| Complex64::new(z.re.into(), z.im.into());
        match number {
            Number::Bool => Self::Integer((bytes[0] != 0).into()),
            Number::I32 => Self::Integer(read::<i32>(bytes).into()),
            Number::I64 => Self::Integer(read::<i64>(bytes).into()),
            Number::U128 => Self::Unsigned(read(bytes)),
            Number::F32 => Self::Exact(single(read::<f32>(bytes).into())),
            Number::F64 => Self::Exact(read::<f64>(bytes).into()),
            Number::C32 => Self::Exact(single(read(bytes))),
            Number::C64 => Self::Exact(read(bytes)),
            _ => Self::Integer((Scalar::from_bytes(number, bytes).integer()).unwrap_or_default()),
        }
    }

    /// The same number as this type, or `None` if something would be lost.
    #[inline]
    pub(crate) fn to_scalar(self, number: Number) -> Option<Scalar> {
        macro_rules! integer {
            ($ty:ty) => {
                Scalar::of(<$ty>::try_from(self.integer()?).ok()?)
            };
        }
        let single = || self.complex(|x| (x as f32).into());
        let double = || self.complex(|x| x);
        let real = |z: Complex64| (z.im == 0.0).then_some(z.re);
        Some(match (number, self) {
            (Number::U128, Self::Unsigned(value)) => Scalar::of(value),
            (Number::Bool, _) => Scalar::of(self.integer().filter(|n| matches!(n, 0 | 1))? == 1),
            (Number::I8, _) => integer!(i8),
            (Number::U8, _) => integer!(u8),
            (Number::I16, _) => integer!(i16),
            (Number::U16, _) => integer!(u16),
            (Number::I32, _) => integer!(i32),
            (Number::U32, _) => integer!(u32),
            (Number::I64, _) => integer!(i64),
            (Number::U64, _) => integer!(u64),
            (Number::I128, _) => Scalar::of(self.integer()?),
            (Number::U128, _) => integer!(u128),
            (Number::F32, _) => Scalar::of(real(single()?)? as f32),
            (Number::F64, _) => Scalar::of(real(double()?)?),
            (Number::C32, _) => Scalar::of(single().map(|z| Complex32::new(z.re as _, z.im as _))?),
            (Number::C64, _) => Scalar::of(double()?),
            _ => return None,
        })
    }

    #[inline]
    fn integer(self) -> Option<i128> {
        let whole = |z: Complex64, bits| {
            let is_whole = z.im == 0.0 && z.re.fract() == 0.0 && z.re.abs() < 2_f64.powi(bits);
            is_whole.then_some(z.re as i128)
        };
        match self {
            Self::Integer(value) => Some(value),
            Self::Unsigned(value) => value.try_into().ok(),
            Self::Exact(z) => whole(z, 127),
            // Reading a larger literal may already have changed it.
            Self::Literal(z) => whole(z, 53),
        }
    }

    /// The number, if a floating-point type that rounds in this way can take it.
    #[inline]
    fn complex(self, round: impl Fn(f64) -> f64) -> Option<Complex64> {
        // A double holds an integer whose bits, from the highest 1 to the lowest, are at most 53.
        let fits = |n: u128| n.leading_zeros() + n.trailing_zeros() >= 128 - f64::MANTISSA_DIGITS;
        let z = match self {
            Self::Literal(z) => {
                let overflows = |x: f64| round(x).is_finite() != x.is_finite();
                return (!overflows(z.re) && !overflows(z.im)).then_some(z);
            }
            Self::Exact(z) => z,
            // The processor converts 64 bits far more quickly than 128.
            Self::Integer(n) if fits(n.unsigned_abs()) => {
                (i64::try_from(n).map_or_else(|_| n as f64, |n| n as f64)).into()
            }
            Self::Unsigned(n) if fits(n) => (n as f64).into(),
            _ => return None,
        };
        let is_kept = |x: f64| round(x) == x || x.is_nan();
        (is_kept(z.re) && is_kept(z.im)).then_some(z)
    }
}

impl fmt::Display for AnyNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Exact(z) | Self::Literal(z) if z.im == 0.0 => write!(f, "{:?}", z.re),
            Self::Exact(z) | Self::Literal(z) => write!(f, "{:?}{:+?}i", z.re, z.im),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AnyNumber::{Exact, Integer, Literal, Unsigned};
    use super::*;

    #[test]
    fn a_number_converts_only_if_it_comes_back_the_same() {
        let real = |x: f64| Exact(x.into());
        for (given, number, fits) in [
            (Integer(255), Number::U8, true),
            (Integer(256), Number::U8, false),
            (Integer(-1), Number::U64, false),
            (Integer(2), Number::Bool, false),
            (Integer(0), Number::F32, true),
            (Integer(1 << 100), Number::F64, true),
            (Integer((1 << 53) - 1), Number::F64, true),
            (Integer((1 << 53) + 1), Number::F64, false),
            (Integer((1 << 24) + 1), Number::F32, false),
            (Integer(i128::MIN), Number::I128, true),
            (Unsigned(u128::MAX), Number::U128, true),
            (Unsigned(u128::MAX), Number::F64, false),
            (real(-2.0), Number::I16, true),
            (real(2.5), Number::I16, false),
            (real(0.1), Number::F32, false),
            (real(0.5), Number::C32, true),
            (Exact(Complex64::I), Number::F64, false),
        ] {
            let scalar = given.to_scalar(number);
            assert_eq!(scalar.is_some(), fits, "{given} as {number}");
            let back = scalar.map(|it| AnyNumber::from_bytes(number, it.bytes()));
            let bits = |it: AnyNumber| (it.integer(), it.complex(|x| x));
            assert!(back.is_none_or(|back| bits(back) == bits(given)), "{given}");
        }
    }

    #[test]
    fn a_literal_is_rounded_unless_it_overflows() {
        let single = |x: f64| Literal(x.into()).to_scalar(Number::F32);
        assert_eq!(single(0.1).unwrap().bytes(), 0.1_f32.to_le_bytes());
        assert!(single(1e39).is_none() && single(f64::INFINITY).is_some());
        assert!(Literal(1e17.into()).to_scalar(Number::I64).is_none());
    }
}
