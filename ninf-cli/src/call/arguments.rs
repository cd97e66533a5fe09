//! From `NAME=VALUE` words to a value for each parameter.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use ninf_runtime::dynamic::{self, Arguments, npy, takes_value};
use ninf_runtime::model::{Method, Mode, Param, Shape, Type};
use ninf_runtime::{Arg, Routine, Value};
use serde_json::Value as Json;

use crate::values::{Argument, json};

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

/// A routine with its arguments. The first five lists have an element for each parameter, but see
/// [`Bound::of_numbers`].
pub struct Bound<'r> {
    pub routine: &'r Routine,
    pub args: Vec<Arg<'static, 'static>>,
    /// How many dimensions each numeric argument has.
    pub ranks: Vec<usize>,
    pub scalars: Vec<Option<i64>>,
    pub places: Vec<Place>,
    /// The shell commands that answer callbacks.
    pub commands: Vec<Option<OsString>>,
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
}

/// Where a result goes.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Place {
    Printed,
    Npy(PathBuf),
    /// The runtime writes a `filename` parameter's files. These are their names.
    Files(Vec<Option<PathBuf>>),
}

/// Why words cannot be a call's arguments.
pub enum Refusal {
    /// One argument is at fault, and the text starts with its name.
    Argument(String),
    Call(String),
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Argument(why) | Refusal::Call(why)) = refusal;
        why
    }
}

impl<'r> Bound<'r> {
    pub fn new(routine: &'r Routine, pairs: &[Pair]) -> Result<Self, Refusal> {
        let params = &routine.method().params;
        let of_call = |error: ninf_runtime::Error| Refusal::Call(error.to_string());
        let mut arguments = Arguments::new(routine);
        let mut places: Vec<_> = params.iter().map(|_| Place::Printed).collect();
        let (mut ranks, mut commands) = (vec![0; params.len()], vec![None; params.len()]);
        let mut inputs = Vec::new();
        for (count, pair) in pairs.iter().enumerate() {
            let name = pair.name;
            let at = dynamic::position(routine, name).map_err(of_call)?;
            let param = &params[at];
            if pairs[..count].iter().any(|earlier| earlier.name == name) {
                return Err(Refusal::Argument(format!("`{name}` is given twice")));
            }
            if param.is_optional && pair.text == "null" {
                continue;
            } else if takes_value(param) {
                let Argument { mut value, shape } = read(param, pair, &mut inputs)
                    .map_err(|why| Refusal::Argument(format!("`{name}`: {why}")))?;
                if param.ty == Type::File {
                    let paths: Vec<_> = value.get().map_err(of_call)?;
                    (value, places[at]) = (paths.clone().into(), Place::Files(paths));
                }
                ranks[at] = value.shape().len();
                arguments.put_with_shape(at, value, shape);
            } else if let Type::Callback(_) = param.ty {
                commands[at] = Some(pair.text.to_owned()).filter(|text| !text.is_empty());
            } else if let (Some(file), Mode::Out, true) = (pair.file(), param.mode, can_save(param))
            {
                places[at] = Place::Npy(file.to_owned());
            } else {
                let param = param.to_idl(params);
                return Err(Refusal::Argument(format!(
                    "`{param}` takes no value, so leave it out"
                )));
            }
        }
        (arguments.infer_sizes()).map_err(|error| Refusal::Argument(error.to_string()))?;
        let mut unanswered = params.iter().zip(&commands).filter(|it| it.1.is_none());
        (unanswered.try_for_each(|(param, _)| refuse_answers(param))).map_err(Refusal::Call)?;
        Ok(Self {
            routine,
            scalars: arguments.scalars(),
            args: arguments.finish().map_err(of_call)?,
            ranks,
            places,
            commands,
            inputs,
        })
    }

    /// For a routine that has only single numbers. It needs `args` alone, so the other lists are empty.
    pub fn of_numbers(routine: &'r Routine, args: Vec<Arg<'static, 'static>>) -> Self {
        Self {
            routine,
            args,
            ranks: Vec::new(),
            scalars: Vec::new(),
            places: Vec::new(),
            commands: Vec::new(),
            inputs: Vec::new(),
        }
    }

    pub fn params(&self) -> &'r [Param] {
        &self.routine.method().params
    }
}

/// Refuses a call whose matrix a Fortran routine would see transposed. `ranks` has those of the
/// arguments that are known so far.
pub fn check_orders(method: &Method, ranks: &[usize]) -> Result<(), String> {
    (method.params.iter().enumerate()).try_for_each(|(at, param)| {
        let rank = (param.mode != Mode::Out).then(|| ranks.get(at).map_or(0, |&it| it));
        let checked = param.check_order(rank, &method.params);
        checked.map_err(|why| format!("parameter `{}`: {why}", param.to_idl(&method.params)))
    })
}

/// Whether a `.npy` file can hold the parameter's value.
pub fn can_save(param: &Param) -> bool {
    matches!(param.ty, Type::Number(number) if npy::has_type(number))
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
    let is_letter = text.parse::<char>().is_ok_and(|it| !it.is_ascii_digit());
    if is_letter && (param.takes_letter() || param.is_character) {
        return json::read(param, &text.into());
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
    if npy::is_npy(&bytes) || path.extension().is_some_and(|ext| ext == "npy") {
        return Argument::numbers(param, npy::read(&bytes).map_err(|error| error.to_string())?);
    }
    let text = str::from_utf8(&bytes).map_err(|_| "it is neither .npy nor JSON in UTF-8")?;
    let json = json::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("{error}; a file of values is JSON or .npy"))?;
    json::read(param, &json)
}
