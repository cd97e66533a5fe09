//! From `NAME=VALUE` words to a value for each parameter.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use ninf_runtime::model::{Entry, Method, Mode, Param, Shape, Type};
use ninf_runtime::{Routine, Value};
use serde_json::Value as Json;

use crate::values::{Argument, json, npy};

#[derive(Clone, Copy)]
pub struct Pair<'w> {
    pub name: &'w str,
    pub text: &'w OsStr,
}

impl<'w> Pair<'w> {
    pub fn split(word: &'w OsStr) -> Result<Self, String> {
        let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=');
        match (parts.next().map(str::from_utf8), parts.next()) {
            (Some(Ok(name)), Some(text)) => Ok(Self {
                name,
                text: OsStr::from_bytes(text),
            }),
            _ => Err(format!(
                "`{}` is not NAME=VALUE; put quotes around a value that has spaces",
                word.display()
            )),
        }
    }

    fn file(&self) -> Option<&'w Path> {
        let path = self.text.as_bytes().strip_prefix(b"@")?;
        Some(Path::new(OsStr::from_bytes(path)))
    }
}

/// A method with its arguments. The first four lists have an element for each parameter.
pub struct Bound<'m> {
    pub method: &'m Method,
    pub values: Vec<Value>,
    pub scalars: Vec<Option<i64>>,
    pub places: Vec<Place>,
    /// The shell commands that answer callbacks.
    pub commands: Vec<Option<OsString>>,
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
}

/// Where a result goes.
pub enum Place {
    Printed,
    Npy(PathBuf),
    /// The runtime writes a `filename` parameter's files. These are their names.
    Files(Vec<Option<PathBuf>>),
}

impl<'m> Bound<'m> {
    pub fn new(entry: &Entry, method: &'m Method, pairs: &[Pair]) -> Result<Self, String> {
        let params = &method.params;
        let signature = || format!("{:?}", Routine::new(entry, method));
        let mut given: Vec<Option<Argument>> = params.iter().map(|_| None).collect();
        let mut places: Vec<_> = params.iter().map(|_| Place::Printed).collect();
        let (mut commands, mut inputs) = (vec![None; params.len()], Vec::new());
        for (count, pair) in pairs.iter().enumerate() {
            let name = pair.name;
            let at = (params.iter().position(|param| param.name == name))
                .ok_or_else(|| format!("there is no parameter `{name}` in {}", signature()))?;
            let param = &params[at];
            if pairs[..count].iter().any(|earlier| earlier.name == name) {
                return Err(format!("`{name}` is given twice"));
            }
            if is_needed(param) {
                let argument = read(param, pair, &mut inputs);
                given[at] = Some(argument.map_err(|why| format!("`{name}`: {why}"))?);
            } else if let Type::Callback(_) = param.ty {
                commands[at] = Some(pair.text.to_owned()).filter(|text| !text.is_empty());
            } else if let (Some(file), Mode::Out, Some(_)) =
                (pair.file(), param.mode, npy::dtype(param))
            {
                places[at] = Place::Npy(file.to_owned());
            } else {
                return Err(format!(
                    "`{}` takes no value, so leave it out",
                    param.to_idl(params)
                ));
            }
        }

        let integer = |(param, given): (&Param, &Option<Argument>)| {
            given.as_ref().filter(|_| param.can_size())?.as_integer()
        };
        let mut scalars: Vec<_> = params.iter().zip(&given).map(integer).collect();
        let shapes: Vec<_> = given
            .iter()
            .map(|given| Some(&*given.as_ref()?.shape))
            .collect();
        (method.infer_sizes(&shapes, &mut scalars)).map_err(|error| error.to_string())?;

        let (mut values, mut missing) = (Vec::new(), Vec::new());
        for (at, (param, given)) in params.iter().zip(given).enumerate() {
            if commands[at].is_none() {
                refuse_answers(param)?;
            }
            let mut value = match (given, scalars[at]) {
                (Some(argument), _) => argument.value,
                (None, Some(size)) => {
                    Argument::integer(param, size)
                        .map_err(|why| {
                            format!("`{}`, worked out from the arrays: {why}", param.name)
                        })?
                        .value
                }
                (None, None) => {
                    missing.extend(is_needed(param).then(|| format!("`{}`", param.name)));
                    Value::default()
                }
            };
            if param.ty == Type::File && !value.is_none() {
                let paths: Vec<_> = value.get().map_err(|error| error.to_string())?;
                (value, places[at]) = (paths.clone().into(), Place::Files(paths));
            }
            values.push(value);
        }
        if !missing.is_empty() {
            return Err(format!(
                "give a value for {} in {}",
                missing.join(", "),
                signature()
            ));
        }
        Ok(Self {
            method,
            values,
            scalars,
            places,
            commands,
            inputs,
        })
    }
}

/// Whether the caller gives it a value.
pub fn is_needed(param: &Param) -> bool {
    match param.ty {
        Type::Callback(_) => false,
        Type::File => param.mode != Mode::Work,
        _ => param.mode.is_sent(),
    }
}

fn refuse_answers(param: &Param) -> Result<(), String> {
    match &param.ty {
        Type::Callback(params) if params.iter().any(|inner| inner.mode == Mode::Out) => {
            Err(format!(
                "the callback `{0}` must give an answer; give `ninf call` a command that prints it \
                 as JSON, as in `{0}='python3 {0}.py'`, or call this routine from a program",
                param.name
            ))
        }
        _ => Ok(()),
    }
}

fn read(param: &Param, pair: &Pair, inputs: &mut Vec<PathBuf>) -> Result<Argument, String> {
    let text = pair.text.to_string_lossy();
    if matches!(param.ty, Type::String | Type::File) {
        let is_list = param.shape != Shape::Scalar && text.starts_with('[');
        return match serde_json::from_str(&text) {
            _ if is_list => json::read(param, &json::parse(&text)?),
            Ok(quoted @ (Json::String(_) | Json::Null)) => json::read(param, &quoted),
            _ => Ok(Argument {
                value: match param.ty {
                    Type::File => Some(PathBuf::from(pair.text)).into(),
                    _ => Value::from_byte_strings(vec![Some(pair.text.as_bytes().to_vec())]),
                },
                shape: Vec::new(),
            }),
        };
    }
    if let Some(file) = pair.file() {
        inputs.push(file.to_owned());
        return read_file(param, file).map_err(|why| format!("{}: {why}", file.display()));
    }
    match json::parse(&text) {
        Ok(parsed) => json::read(param, &parsed),
        Err(why) if Path::new(pair.text).is_file() && !param.takes_letter() => {
            Err(format!("{why}; to read that file, write `@{text}`"))
        }
        // A bare word, such as `inf` or the name of an enum's variant.
        Err(_) if text.starts_with(char::is_alphabetic) || text == "-inf" => {
            json::read(param, &text.into())
        }
        Err(why) => Err(why),
    }
}

fn read_file(param: &Param, path: &Path) -> Result<Argument, String> {
    let mut bytes = Vec::new();
    let mut load = || {
        let kind = path.metadata()?.file_type();
        if kind.is_char_device() || kind.is_block_device() {
            return Err(std::io::Error::other("it is a device"));
        }
        std::fs::File::open(path)?.read_to_end(&mut bytes)
    };
    load().map_err(|error| error.to_string())?;
    if bytes.starts_with(b"PK") {
        return Err("it is an archive, such as .npz; save one array with `numpy.save`".to_owned());
    }
    if bytes.starts_with(npy::MAGIC) || path.extension().is_some_and(|ext| ext == "npy") {
        return npy::read(param, &bytes);
    }
    let text = str::from_utf8(&bytes).map_err(|_| "it is neither .npy nor JSON in UTF-8")?;
    let json = json::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("{error}; a file of values is JSON or .npy"))?;
    json::read(param, &json)
}
