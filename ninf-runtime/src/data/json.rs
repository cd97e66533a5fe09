//! Reads a value of any parameter type from JSON.

use std::path::PathBuf;

use ninf_model::{Number, Param, Shape, Type, letter};
use serde_json::Value as Json;

use super::AnyNumber;
use crate::{Complex64, Error, Value};

/// An argument, with the shape that sizes are worked out from.
#[derive(Debug)]
pub struct Argument {
    /// The value, which is flat unless it is numbers.
    pub value: Value,
    /// How its lists were nested.
    pub shape: Vec<usize>,
}

impl Argument {
    /// Converts numbers to the parameter's type.
    pub fn numbers(param: &Param, value: Value) -> Result<Self, String> {
        let converted = Self::converted(param, value)?;
        let checked = param.check_code(converted.value.as_bytes());
        checked.map_err(|error| error.to_string())?;
        Ok(converted)
    }

    fn converted(param: &Param, value: Value) -> Result<Self, String> {
        let shape = value.shape().to_vec();
        let value = super::convert(value, param).map_err(|error| error.to_string())?;
        Ok(Self { value, shape })
    }
}

/// Reads JSON text. Like Python, it takes `NaN` and `Infinity` unquoted among numbers.
pub fn parse(text: &str) -> Result<Json, String> {
    serde_json::from_str(text).or_else(|error| {
        serde_json::from_str(&quote_words(text)).map_err(|_| format!("it is not JSON: {error}"))
    })
}

/// Puts quotes around the `NaN` and `Infinity` that are outside strings.
fn quote_words(text: &str) -> String {
    let (mut quoted, mut is_in_string) = (String::new(), false);
    for part in text.split_inclusive('"') {
        let before_quote = part.strip_suffix('"').unwrap_or(part);
        let backslashes = before_quote.len() - before_quote.trim_end_matches('\\').len();
        quoted += &match is_in_string {
            true => part.to_owned(),
            false => (part.replace("NaN", "\"NaN\""))
                .replace("Infinity", "\"Infinity\"")
                .replace("-\"I", "\"-I")
                .replace("-\"N", "\"-N"),
        };
        is_in_string = !is_in_string || backslashes % 2 == 1;
    }
    quoted
}

/// The parameter's value, converted without loss. Matrices are lists of rows.
pub fn read(param: &Param, json: &Json) -> Result<Argument, String> {
    let is_absent = param.is_optional && json.is_null();
    if is_absent || param.ty == Type::Serde {
        let value = match is_absent {
            true => Value::default(),
            false => Value::from_serde(json.clone()).map_err(|e| e.to_string())?,
        };
        return Ok(Argument {
            value,
            shape: Vec::new(),
        });
    }
    if let Some(code) = letter_code(param, json)? {
        return Argument::converted(param, code.into());
    }
    let mut shape = Vec::new();
    let mut first = Some(json);
    while let Some(Json::Array(items)) = first {
        shape.push(items.len());
        first = items.first();
    }
    let is_complex = matches!(param.ty, Type::Number(Number::C32 | Number::C64));
    if is_complex
        && shape.last() == Some(&2)
        && shape.len() > rank(param)
        && !first.is_some_and(Json::is_object)
    {
        shape.pop();
    }
    let mut leaves = Vec::new();
    flatten(json, &shape, &mut leaves)?;
    let texts = || {
        let text = |leaf: &&Json| match leaf {
            Json::Null => Ok(None),
            Json::String(text) => Ok(Some(text.clone())),
            _ => Err(format!(
                "expected a string or null, but got {}",
                brief(leaf)
            )),
        };
        leaves.iter().map(text).collect::<Result<Vec<_>, _>>()
    };
    let value = match param.ty {
        Type::String => texts()?.into(),
        Type::File => {
            Vec::from_iter(texts()?.into_iter().map(|text| text.map(PathBuf::from))).into()
        }
        Type::Number(ty) => {
            let expected = if ty == Number::Bool {
                "true or false"
            } else {
                "a number"
            };
            let numbers = leaves.into_iter().map(|leaf| {
                let why = || format!("expected {expected}, but got {}", brief(leaf));
                let code = letter_code(param, leaf).map_err(Error::argument)?;
                let code = code.map(|it| AnyNumber::Integer(it.into()));
                (code.or_else(|| number(leaf, ty))).ok_or_else(|| Error::argument(why()))
            });
            let value = Value::from_numbers(ty, shape, numbers);
            return Argument::numbers(param, value.map_err(|error| error.to_string())?);
        }
        ref other => return Err(format!("this release cannot read {other}")),
    };
    Ok(Argument { value, shape })
}

/// The code of a string that stands for a character. Several digits are a number, as for every integer.
fn letter_code(param: &Param, json: &Json) -> Result<Option<u8>, String> {
    let is_letter = |text: &&str| text.len() == 1 || text.parse::<i128>().is_err();
    let takes_one = param.takes_letter() || param.is_character;
    let Some(text) = json.as_str().filter(|_| takes_one).filter(is_letter) else {
        return Ok(None);
    };
    let code = letter(text.as_bytes()).map_err(|error| error.to_string())?;
    // Numbers are often strings in JSON that was made from a table.
    if code.is_ascii_digit() && !param.is_character {
        return Err(format!(
            "\"{text}\" may be a number or a character; give {text} for the number, or {code} for \
             the character"
        ));
    }
    Ok(Some(code))
}

/// How deep the lists are before they can be the two parts of a complex number.
fn rank(param: &Param) -> usize {
    match &param.shape {
        Shape::Array(dims) if !param.is_single() => dims.len(),
        Shape::Dynamic(Some(rank)) => *rank,
        _ => 0,
    }
}

fn flatten<'j>(json: &'j Json, shape: &[usize], leaves: &mut Vec<&'j Json>) -> Result<(), String> {
    match (shape.split_first(), json) {
        (None, _) => leaves.push(json),
        (Some((&size, rest)), Json::Array(items)) if items.len() == size => {
            items
                .iter()
                .try_for_each(|item| flatten(item, rest, leaves))?;
        }
        (Some((size, _)), _) => {
            return Err(format!(
                "its rows differ: expected a list of {size}, but got {}",
                brief(json)
            ));
        }
    }
    Ok(())
}

/// The float nearest to the digits that gave this double. A cast would round them a second time.
fn as_single(double: f64) -> f64 {
    let single = format!("{double:e}").parse::<f32>().ok();
    single.filter(|it| it.is_finite()).map_or(double, f64::from)
}

fn number(json: &Json, ty: Number) -> Option<AnyNumber> {
    let is_complex = matches!(ty, Number::C32 | Number::C64);
    let real = |json: &Json| match json {
        Json::String(text) => text
            .parse()
            .ok()
            .filter(|_| !text.contains(char::is_numeric)),
        _ => json.as_f64(),
    };
    // JSON readers round integers beyond 64 bits, so those come as strings.
    let digits = json.as_str().unwrap_or_default();
    let integer = (json.as_number().and_then(|number| number.as_i128())).or(digits.parse().ok());
    if let Some(given) =
        (integer.map(AnyNumber::Integer)).or(digits.parse().ok().map(AnyNumber::Unsigned))
    {
        return Some(given);
    }
    let (re, im) = match json {
        Json::Bool(value) => return Some(AnyNumber::Integer((*value).into())),
        Json::Array(parts) if is_complex && parts.len() == 2 => (real(&parts[0]), real(&parts[1])),
        Json::Object(parts) if parts.len() == 2 => (real(&json["re"]), real(&json["im"])),
        _ => (real(json), Some(0.0)),
    };
    let [re, im] = [re?, im?].map(|part| match ty {
        Number::F32 | Number::C32 => as_single(part),
        _ => part,
    });
    Some(AnyNumber::Literal(Complex64::new(re, im)))
}

fn brief(json: &Json) -> String {
    let text = json.to_string();
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
