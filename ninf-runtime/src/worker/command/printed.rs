//! The results that a program prints: a JSON object, on the last line of its output.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Error, Result};

/// The longest last line that is read.
const LONGEST: usize = 16 << 20;

/// Keeps the last line of a stream that is not blank.
#[derive(Debug, Default)]
pub struct LastLine {
    line: Vec<u8>,
    is_ended: bool,
}

impl LastLine {
    /// Takes the stream's next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.is_ended && !part.trim_ascii().is_empty() {
                self.line.clear();
                self.is_ended = false;
            }
            if !self.is_ended && self.line.len() <= LONGEST {
                self.line.extend(part);
            }
            self.is_ended |= part.ends_with(b"\n");
        }
    }

    /// The line, if it starts as a JSON object does. It is an error if that is over 16 MiB.
    pub fn object(&self) -> Result<Option<String>> {
        let line = self.line.trim_ascii();
        let rest = line.strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
        match rest.is_some_and(|it| it.starts_with(b"\"")) {
            true if self.line.len() > LONGEST => Err(Error::argument(format_args!(
                "the last line of its output is over {} MiB; write such results to a file",
                LONGEST >> 20
            ))),
            is_object => Ok(is_object.then(|| String::from_utf8_lossy(line).into_owned())),
        }
    }
}

/// The names in a JSON object, in order, each with its value as it is written. `NaN` and
/// `Infinity` may lack their quotes, as Python and C print them.
pub fn json_fields(object: &str) -> Result<Vec<(String, String)>> {
    struct Fields;
    impl<'de> Visitor<'de> for Fields {
        type Value = Vec<(String, String)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(
            self,
            mut map: A,
        ) -> std::result::Result<Self::Value, A::Error> {
            let mut fields = Vec::new();
            while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
                fields.push((name, value.get().to_owned()));
            }
            Ok(fields)
        }
    }

    let strict = with_strict_numbers(object);
    let mut reader = serde_json::Deserializer::from_str(&strict);
    let fields = serde::Deserializer::deserialize_map(&mut reader, Fields);
    (fields.and_then(|it| reader.end().map(|()| it))).map_err(|error| {
        Error::argument(format_args!(
            "the last line of its output starts as a JSON object, but is none: {error}"
        ))
    })
}

/// Respells the numbers that `printf` and Fortran print, and that JSON forbids: `nan`, `1.`, `1D3`.
fn with_strict_numbers(text: &str) -> String {
    let (mut strict, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let is_of_word = |it: char| it.is_ascii_alphanumeric() || "+-.".contains(it);
        let mut is_escaped = false;
        let closes = |it: char| {
            let was_escaped = std::mem::replace(&mut is_escaped, false);
            is_escaped = it == '\\' && !was_escaped;
            it == '"' && !was_escaped
        };
        let end = match first {
            '"' => rest[1..].find(closes).map(|at| at + 2),
            _ if is_of_word(first) => rest.find(|it| !is_of_word(it)),
            _ => Some(first.len_utf8()),
        };
        let word;
        (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let is_foreign = is_of_word(first) && serde_json::from_str::<&RawValue>(word).is_err();
        let real = is_foreign.then(|| real(word));
        match real.flatten() {
            Some(real) if real.is_nan() => strict += "\"NaN\"",
            Some(f64::INFINITY) => strict += "\"Infinity\"",
            Some(f64::NEG_INFINITY) => strict += "\"-Infinity\"",
            Some(real) => strict += &format!("{real:?}"),
            None => strict += word,
        }
    }
    strict
}

/// Fortran leaves the letter out of an exponent of three digits, as in `1.0-100`.
fn real(word: &str) -> Option<f64> {
    let with_letter = || {
        let (digits, exponent) = word.split_at(word.rfind(['+', '-'])?);
        (digits.contains('.') && exponent.len() == 4).then_some(())?;
        format!("{digits}e{exponent}").parse().ok()
    };
    (word.replace(['d', 'D'], "e").parse().ok()).or_else(with_letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_is_the_same_however_the_stream_is_cut() {
        let stream = b"{\"old\": 1}\nlog\r\n {\"a\": 2}\r\n \n\n";
        for size in 1..stream.len() {
            let mut last = LastLine::default();
            stream.chunks(size).for_each(|piece| last.push(piece));
            assert_eq!(last.object().unwrap().unwrap(), "{\"a\": 2}");
        }
    }

    #[test]
    fn values_keep_their_digits_and_order() {
        let line = r#"{"z": 12345678901234567890123, "nan": "nan \" inf", "b": [-inf, NaN, 1., .5D1, 1.0-100]}"#;
        let fields = json_fields(line).unwrap();
        let fields = Vec::from_iter(fields.iter().map(|it| (&*it.0, &*it.1)));
        let expected = [
            ("z", "12345678901234567890123"),
            ("nan", r#""nan \" inf""#),
            ("b", r#"["-Infinity", "NaN", 1.0, 5.0, 1e-100]"#),
        ];
        assert_eq!(fields, expected);
        assert!(json_fields(r#"{"month": 2024-01}"#).is_err());
        assert!(json_fields(r#"{"a": ***}"#).is_err() && json_fields(r#"{"a": 1} x"#).is_err());
    }
}
