//! Values of any parameter type, from and to JSON.

use std::io::{self, Write};
use std::path::PathBuf;

use ciborium::Value as Cbor;
use ninf_runtime::__private::plain::{Encoded, Route};
use ninf_runtime::Value;
use ninf_runtime::model::{Number, Param, Shape, Type, letter};
use ninf_runtime::ndarray::ArrayViewD;
use serde_json::Value as Json;

use super::element::{Convert, Given};
use super::{Argument, shown_shape};

/// Reads JSON text. Like Python, it takes `NaN` and `Infinity` unquoted among numbers.
pub fn parse(text: &str) -> Result<Json, String> {
    serde_json::from_str(text).or_else(|error| {
        let quoted = (text
            .replace("NaN", "\"NaN\"")
            .replace("Infinity", "\"Infinity\""))
        .replace("-\"", "\"-");
        let second = (!text.contains('"')).then(|| serde_json::from_str(&quoted).ok());
        second
            .flatten()
            .ok_or_else(|| format!("it is not JSON: {error}"))
    })
}

pub fn read(param: &Param, json: &Json) -> Result<Argument, String> {
    if param.ty == Type::Serde {
        let value = <Encoded as Route<Json>>::encode(json.clone()).map_err(|e| e.to_string())?;
        return Ok(Argument {
            value,
            shape: Vec::new(),
        });
    }
    // A string of digits is a number, as it is for every integer.
    if let Some(text) = json
        .as_str()
        .filter(|it| param.takes_letter() && it.parse::<i128>().is_err())
    {
        let code = letter(text.as_bytes()).map_err(|error| error.to_string())?;
        return Argument::integer(param, code.into());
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
        _ => {
            let numbers = leaves.into_iter().map(|leaf| {
                number(leaf, is_complex).map_err(|why| match param.ty {
                    Type::Number(Number::Bool) => {
                        format!("expected true or false, but got {}", brief(leaf))
                    }
                    _ => why,
                })
            });
            return Argument::numbers(param, shape, numbers);
        }
    };
    Ok(Argument { value, shape })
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

fn number(json: &Json, is_complex: bool) -> Result<Given, String> {
    let wrong = || format!("expected a number, but got {}", brief(json));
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
    if let Some(given) = (integer.map(Given::Integer)).or(digits.parse().ok().map(Given::Huge)) {
        return Ok(given);
    }
    let (re, im) = match json {
        Json::Bool(value) => return Ok(Given::Bool(*value)),
        Json::Array(parts) if is_complex && parts.len() == 2 => (real(&parts[0]), real(&parts[1])),
        Json::Object(parts) if parts.len() == 2 => (real(&json["re"]), real(&json["im"])),
        _ => (real(json), Some(0.0)),
    };
    let (re, im) = re.zip(im).ok_or_else(wrong)?;
    Ok(Given::Decimal { re, im })
}

fn brief(json: &Json) -> String {
    let text = json.to_string();
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// Writes a result. `shape` is the declared one, which strings do not bring with them.
pub fn write(
    out: &mut dyn Write,
    param: &Param,
    value: Value,
    shape: Option<&[usize]>,
) -> io::Result<()> {
    let texts = match param.ty {
        Type::Number(number) => {
            let shape = shown_shape(param, &value);
            let written = with_element!(number, T => (value.as_array::<T>())
                .map(|all| write_rows(out, shape, all))
                .map_err(|error| error.to_string()));
            return written.map_err(io::Error::other)?;
        }
        Type::Serde => {
            let cbor = <Encoded as Route<Cbor>>::decode(value).map_err(io::Error::other)?;
            return write_cbor(out, &cbor);
        }
        Type::File => (value.get::<Vec<Option<PathBuf>>>()).map(|paths| {
            let text = |path: PathBuf| path.display().to_string();
            paths.into_iter().map(|path| path.map(text)).collect()
        }),
        _ => value.get::<Vec<Option<String>>>(),
    };
    let texts = texts.map_err(io::Error::other)?;
    let flat = [texts.len()];
    let shape = if param.is_single() {
        Some(&[][..])
    } else {
        shape
    };
    let shape = shape.filter(|shape| shape.iter().product::<usize>() == texts.len());
    nest(
        out,
        shape.unwrap_or(&flat),
        &mut texts.iter(),
        &|out, text| Ok(serde_json::to_writer(out, text)?),
    )
}

type WriteOne<'f, T> = &'f dyn Fn(&mut dyn Write, &T) -> io::Result<()>;

/// An array's iterator goes row by row, however the array lies in memory.
fn write_rows<T: Convert>(
    out: &mut dyn Write,
    shape: &[usize],
    all: ArrayViewD<T>,
) -> io::Result<()> {
    nest(out, shape, &mut all.iter(), &|out, one| one.write_json(out))
}

fn nest<'a, T: 'a>(
    out: &mut dyn Write,
    shape: &[usize],
    all: &mut impl Iterator<Item = &'a T>,
    one: WriteOne<T>,
) -> io::Result<()> {
    let Some((&count, rest)) = shape.split_first() else {
        return all.next().map_or(Ok(()), |next| one(out, next));
    };
    out.write_all(b"[")?;
    for at in 0..count {
        out.write_all(if at == 0 { b"" } else { b", " })?;
        nest(out, rest, all, one)?;
    }
    out.write_all(b"]")
}

fn write_cbor(out: &mut dyn Write, cbor: &Cbor) -> io::Result<()> {
    match cbor {
        Cbor::Float(value) => value.write_json(out),
        Cbor::Integer(value) => i128::from(*value).write_json(out),
        Cbor::Array(items) => nest(out, &[items.len()], &mut items.iter(), &write_cbor),
        // Integers beyond 64 bits.
        Cbor::Tag(2, _) => (cbor.deserialized::<u128>().map_err(io::Error::other)?).write_json(out),
        Cbor::Tag(3, _) => (cbor.deserialized::<i128>().map_err(io::Error::other)?).write_json(out),
        Cbor::Map(pairs) => {
            out.write_all(b"{")?;
            for (at, (key, value)) in pairs.iter().enumerate() {
                let mut name = Vec::new();
                write_cbor(&mut name, key)?;
                if !name.starts_with(b"\"") {
                    name = serde_json::to_vec(&String::from_utf8_lossy(&name))?;
                }
                out.write_all(if at == 0 { b"" } else { b", " })?;
                out.write_all(&name)?;
                out.write_all(b": ")?;
                write_cbor(out, value)?;
            }
            out.write_all(b"}")
        }
        _ => Ok(serde_json::to_writer(out, cbor)?),
    }
}
