//! The one-letter strings that stand for a `char`, as LAPACK's `"N"` does.

use crate::{Mode, Number, Param, Type};

/// Why text cannot stand for a `char`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a char takes one ASCII character, but got {0:?}")]
pub struct LetterError(String);

impl Param {
    /// Whether a caller may give it a [`letter`] in place of a number.
    pub fn takes_letter(&self) -> bool {
        let is_char = matches!(self.ty, Type::Number(Number::I8 | Number::U8));
        is_char && self.mode == Mode::In && self.is_single()
    }
}

/// The code of the one ASCII character in `text`, which fits a `char` of either sign.
pub fn letter(text: &[u8]) -> Result<u8, LetterError> {
    match text {
        [only] if only.is_ascii() => Ok(*only),
        _ => {
            let shown = String::from_utf8_lossy(text).chars().take(40).collect();
            Err(LetterError(shown))
        }
    }
}
