//! The one-letter strings that stand for a `char`, as LAPACK's `"N"` does.

use crate::{Mode, Number, Param, Type};

/// Why a value cannot stand for a `char`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LetterError(String);

impl Param {
    /// Whether a caller may give it a [`letter`] in place of a number.
    pub fn takes_letter(&self) -> bool {
        let is_char = matches!(self.ty, Type::Number(Number::I8 | Number::U8));
        is_char && self.mode == Mode::In && self.is_single()
    }

    /// Fails if the routine reads a character, and a caller has given a digit as a number. That
    /// would be a control code, and LAPACK's norm `1` would give garbage.
    pub fn check_code(&self, bytes: &[u8]) -> Result<(), LetterError> {
        match bytes {
            // An array may hold any bytes, and 0 may fill a place that the routine only writes.
            _ if !(self.is_character && self.is_single()) => Ok(()),
            [0] if self.mode == Mode::InOut => Ok(()),
            [digit @ 0..=9] => Err(LetterError(format!(
                "the routine reads a character, but got the number {digit}; for the digit, give its \
                 code {}, or outside a CSV table the string \"{digit}\" (in the shell, '\"{digit}\"')",
                b'0' + digit
            ))),
            _ => Ok(()),
        }
    }
}

/// The code of the one ASCII character in `text`, which fits a `char` of either sign.
pub fn letter(text: &[u8]) -> Result<u8, LetterError> {
    match text {
        [only] if only.is_ascii() => Ok(*only),
        _ => {
            let shown: String = String::from_utf8_lossy(text).chars().take(40).collect();
            let why = format!("a char takes one ASCII character, but got {shown:?}");
            Err(LetterError(why))
        }
    }
}
