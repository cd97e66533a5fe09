//! The values of numbers and strings.

use std::num::IntErrorKind;

use crate::c_text;
use crate::diagnostics::{Diagnostics, Span};

/// A decimal, octal or hexadecimal constant. Anything else is reported.
pub(super) fn integer(text: &[u8], span: Span, diagnostics: &mut Diagnostics) -> Option<i64> {
    let text = String::from_utf8_lossy(&text[span.range()]);
    let parse = |text: &str| match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => i64::from_str_radix(&text[2..], 16),
        [b'0', _, ..] => i64::from_str_radix(text, 8),
        _ => text.parse(),
    };
    let error = match parse(&text) {
        Ok(value) => return Some(value),
        Err(error) => error,
    };
    let bare = text.trim_end_matches(['u', 'U', 'l', 'L']);
    if *error.kind() == IntErrorKind::PosOverflow {
        diagnostics.error(span, "this constant does not fit a signed 64-bit integer");
    } else if parse(bare).is_ok() {
        diagnostics.error(span, "constants take no suffix").fix(
            "remove it; all arithmetic is 64-bit",
            span,
            bare,
        );
    } else if let Ok(decimal) = text.parse::<i64>() {
        diagnostics
            .error(
                span,
                "a constant that starts with 0 is octal, and has no digits 8 or 9",
            )
            .fix("write it in decimal", span, decimal.to_string());
    } else {
        diagnostics
            .error(span, "this is neither a number nor a name")
            .help("a name cannot start with a digit");
    }
    None
}

/// The content of the quotation that opens at `start`, and the position after it.
pub(crate) fn quoted(text: &[u8], start: usize) -> Option<(Vec<u8>, usize)> {
    let mut bytes = Vec::new();
    let mut at = start + 1;
    loop {
        if let Some(end) = c_text::continuation_end(text, at) {
            at = end;
            continue;
        }
        let byte = *text.get(at)?;
        at += 1;
        if byte == text[start] {
            return Some((bytes, at));
        } else if byte != b'\\' {
            bytes.extend((byte != b'\r').then_some(byte));
            continue;
        }
        let octal = text[at..]
            .iter()
            .take(3)
            .take_while(|digit| matches!(digit, b'0'..=b'7'));
        let digits = octal.clone().count();
        bytes.push(match *text.get(at)? {
            b'0'..=b'7' => octal.fold(0u8, |value, digit| value << 3 | (digit - b'0')),
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'b' => 0x08,
            b'f' => 0x0c,
            b'v' => 0x0b,
            other => other,
        });
        at += digits.max(1);
    }
}

/// A floating-point constant of C or Fortran, as C spells it.
pub(super) fn real(text: &[u8]) -> Option<String> {
    let text = str::from_utf8(text)
        .ok()?
        .to_ascii_lowercase()
        .replace('d', "e");
    let value: f64 = text.strip_suffix('f').unwrap_or(&text).parse().ok()?;
    (text.contains(['.', 'e']) && value.is_finite()).then_some(text)
}
