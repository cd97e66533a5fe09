//! Numbers as spreadsheets, Fortran and NumPy spell them.

use std::borrow::Cow;

use ninf_runtime::Value;
use ninf_runtime::model::Number;
use serde_json::Value as Json;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Mark {
    Point,
    Comma,
}

/// Reads a table's numbers, and notes enough to tell at the end whether `1,234` was ambiguous.
pub struct Numbers {
    /// Given by the user, or a point where commas separate the cells.
    fixed: Option<Mark>,
    usual: Mark,
    /// For each mark: whether it was seen where it cannot group thousands.
    is_proven: [bool; 2],
    /// For each mark: the first cell where it might.
    doubts: [Option<String>; 2],
}

const ADVICE: &str =
    "save numbers without grouping, and give `--decimal point` or `--decimal comma`";

impl Numbers {
    pub fn new(given: Option<Mark>, separator: u8) -> Self {
        Self {
            fixed: given.or((separator == b',').then_some(Mark::Point)),
            usual: if separator == b';' {
                Mark::Comma
            } else {
                Mark::Point
            },
            is_proven: [false; 2],
            doubts: [None, None],
        }
    }

    /// The cell's value, if it is an integer or a double of which [`spell`](Self::spell) would
    /// note nothing new.
    pub fn plain(&self, cell: &str, ty: Number) -> Option<Value> {
        if !(ty.is_integer() || ty == Number::F64) {
            return None;
        }
        let Some((_, fraction)) = cell.split_once('.') else {
            // A double keeps the sign of `-0`.
            let integer = cell
                .parse::<i64>()
                .ok()
                .filter(|&it| it != 0 || cell == "0");
            return Value::from(integer?).convert(ty).ok();
        };
        let is_settled = match self.fixed {
            Some(fixed) => fixed == Mark::Point,
            None => self.is_proven[Mark::Point as usize] && fraction.len() != 3,
        };
        let real = cell.parse::<f64>().ok().filter(|it| it.is_finite())?;
        (is_settled && ty == Number::F64).then(|| real.into())
    }

    /// A cell as `ninf call` would be given it. `place` names the cell.
    pub fn spell<'c>(
        &mut self,
        cell: &'c str,
        ty: Number,
        place: impl Fn() -> String,
    ) -> Result<Cow<'c, str>, String> {
        // `'@file` is how the output has it.
        let file = cell.strip_prefix('\'').filter(|rest| rest.starts_with('@'));
        if file.is_some() || cell.starts_with(['@', '[', '{', '"']) {
            return Ok(file.unwrap_or(cell).into());
        }
        let (is_integer, is_complex) = (ty.is_integer(), matches!(ty, Number::C32 | Number::C64));
        if let Some(truth) = logical(cell).filter(|_| ty == Number::Bool) {
            return Ok(truth.to_string().into());
        }
        if let Some([re, im]) = complex(cell).filter(|_| is_complex) {
            return Ok(format!(r#"{{"re": {re:?}, "im": {im:?}}}"#).into());
        }
        let plain = with_exponent(&cell.replace(',', ".").replace('\u{2212}', "-"));
        let has_digits = plain.contains(|c: char| c.is_ascii_digit());
        let real = match plain.parse::<f64>() {
            Ok(real) if real.is_finite() => real,
            Ok(_) if has_digits => return Err(format!("{}: {cell} is too large", place())),
            _ if has_digits => {
                let shown: String = cell.chars().take(40).collect();
                return Err(format!(
                    "{}: {shown:?} is not a plain number; leave out units and thousands \
                     separators, and put an array in [brackets]",
                    place()
                ));
            }
            _ if cell.eq_ignore_ascii_case("true") => return Ok("true".into()),
            _ if cell.eq_ignore_ascii_case("false") => return Ok("false".into()),
            _ => return Ok(Json::from(plain).to_string().into()),
        };
        let Some((whole, fraction)) = plain.trim_start_matches(['+', '-']).split_once('.') else {
            return Ok(match plain.parse::<i64>() {
                Ok(integer) if integer != 0 => integer.to_string(),
                Err(_) if plain.parse::<u64>().is_ok() => format!("\"{plain}\""),
                Err(_) if is_integer && !plain.contains(['e', 'E']) => format!("\"{plain}\""),
                _ => format!("{real:?}"),
            }
            .into());
        };
        let mark = if cell.contains(',') {
            Mark::Comma
        } else {
            Mark::Point
        };
        let may_group = (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && fraction.len() == 3
            && !fraction.contains(['e', 'E']);
        let doubt = || {
            format!(
                "{}: the mark in {cell} may group thousands; {ADVICE}",
                place()
            )
        };
        match self.fixed {
            Some(fixed) if fixed == mark => {}
            Some(_) => {
                let place = place();
                return Err(format!(
                    "{place}: {cell} has the other decimal mark; {ADVICE}"
                ));
            }
            None if may_group && is_integer => return Err(doubt()),
            None if may_group => drop(self.doubts[mark as usize].get_or_insert_with(doubt)),
            None => self.is_proven[mark as usize] = true,
        }
        Ok(format!("{real:?}").into())
    }

    /// The table's decimal mark, once all of its cells have been read.
    pub fn verdict(&self) -> Result<Mark, String> {
        let is_seen =
            |mark: Mark| self.is_proven[mark as usize] || self.doubts[mark as usize].is_some();
        let mut verdict = self.fixed.unwrap_or(self.usual);
        for (mark, other) in [(Mark::Point, Mark::Comma), (Mark::Comma, Mark::Point)] {
            let is_likely = mark == self.usual || self.is_proven[mark as usize];
            match &self.doubts[mark as usize] {
                Some(doubt) if is_seen(other) || !is_likely => return Err(doubt.clone()),
                _ if is_seen(mark) && !is_seen(other) => verdict = mark,
                _ => {}
            }
        }
        Ok(verdict)
    }
}

/// Rewrites Fortran's exponents: `1.0D-3`, `1.0Q0`, and `0.1-100`, which has no room for a letter.
pub fn with_exponent(number: &str) -> String {
    let is_wide = |(mantissa, exponent): &(&str, &str)| {
        mantissa.contains('.')
            && mantissa.ends_with(|c: char| c.is_ascii_digit())
            && exponent.starts_with(['+', '-'])
            && matches!(exponent[1..].parse::<u16>(), Ok(100..))
    };
    match number.split_at_checked(number.len().saturating_sub(4)) {
        Some(parts) if is_wide(&parts) => format!("{}e{}", parts.0, parts.1),
        _ if number.contains('.') || number.starts_with(|c: char| !c.is_alphabetic()) => {
            number.replacen(['d', 'D', 'q', 'Q'], "e", 1)
        }
        _ => number.to_owned(),
    }
}

/// Fortran's `T` and `.true.`.
fn logical(cell: &str) -> Option<bool> {
    match &*cell.to_ascii_lowercase() {
        "t" | ".true." => Some(true),
        "f" | ".false." => Some(false),
        _ => None,
    }
}

/// Fortran's `(1.0,-2.0)` and NumPy's `(1-2j)`.
fn complex(cell: &str) -> Option<[f64; 2]> {
    let real = |text: &str| {
        let real = with_exponent(text.trim()).parse::<f64>().ok();
        real.filter(|it| it.is_finite())
    };
    let inner = cell.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    if let Some((re, im)) = inner.and_then(|it| it.split_once(',')) {
        return Some([real(re)?, real(im)?]);
    }
    let sum = inner.unwrap_or(cell).strip_suffix('j')?;
    let mut signs = sum.match_indices(['+', '-']).map(|sign| sign.0);
    match signs.rfind(|&at| at > 0 && !sum[..at].ends_with(['e', 'E'])) {
        Some(at) => Some([real(&sum[..at])?, real(&sum[at..])?]),
        None => Some([0.0, real(sum)?]),
    }
}

#[cfg(test)]
mod tests {
    use ninf_runtime::model::{Mode, Param, Shape, Type};

    use super::*;
    use crate::values::json;

    fn read(numbers: &mut Numbers, cell: &str, ty: Number) -> Result<Value, String> {
        let param = Param::new("x", Mode::In, Type::Number(ty), Shape::Scalar);
        let json = json::parse(&numbers.spell(cell, ty, String::new)?)?;
        Ok(json::read(&param, &json)?.value)
    }

    #[test]
    fn a_cell_is_rounded_once_and_an_integer_never() {
        let read = |cell, ty| read(&mut Numbers::new(None, b','), cell, ty);
        let single = read("7.038531e-26", Number::F32).unwrap();
        assert_eq!(single.get::<f32>().unwrap().to_bits(), 0x15ae_43fd);
        assert!(read("1e39", Number::F32).is_err());
        let power = read("9223372036854775808", Number::F64).unwrap();
        assert_eq!(power.get::<f64>().unwrap(), 2f64.powi(63));
        let refusal = read("9223372036854775809", Number::F64).unwrap_err();
        assert!(refusal.contains("without loss"), "{refusal}");
    }

    #[test]
    fn a_plain_cell_has_the_value_that_its_spelling_gives() {
        let wholes = ["", "0", "007", "1", "127", "128", "9007199254740993"];
        let rests = [
            "", ".", ".5", ".500", ".1e-320", ".1e999", "e3", ".1-100", ",5",
        ];
        let cells = (["", "-", "+"].iter())
            .flat_map(|sign| wholes.map(|whole| format!("{sign}{whole}")))
            .flat_map(|start| rests.map(|rest| format!("{start}{rest}")));
        let mut plain = 0;
        for cell in cells {
            for ty in [Number::I8, Number::U64, Number::F32, Number::F64] {
                for (separator, earlier) in [(b',', "1"), (b';', "1"), (b';', "1.5"), (b';', "1,5")]
                {
                    let mut numbers = Numbers::new(None, separator);
                    numbers.spell(earlier, Number::F64, String::new).unwrap();
                    let Some(value) = numbers.plain(&cell, ty) else {
                        continue;
                    };
                    let noted = (numbers.is_proven, numbers.doubts.clone());
                    let spelt = read(&mut numbers, &cell, ty).unwrap();
                    assert_eq!(value.as_bytes(), spelt.as_bytes(), "{cell} as {ty}");
                    assert_eq!(noted, (numbers.is_proven, numbers.doubts), "{cell}");
                    plain += 1;
                }
            }
        }
        assert!(plain > 200, "{plain}");
    }
}
