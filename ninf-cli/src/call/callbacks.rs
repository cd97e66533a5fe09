//! Answers a callback by running the user's command, with JSON on its standard streams.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::{Command, Stdio};

use ninf_runtime::Value;
use ninf_runtime::model::{Mode, Param, Shape, Type};
use serde_json::{Map, Value as Json};

use super::results::write_value;
use crate::values::json;

/// The most characters of a command's output that an error quotes.
const QUOTED: usize = 200;

/// Runs `command` once, and puts its answer into `values`. `scalars` are those of the call.
pub fn answer(
    command: &OsStr,
    params: &[Param],
    values: &mut [Value],
    scalars: &[Option<i64>],
) -> Result<(), String> {
    let shapes: Vec<_> = values.iter().map(|value| value.shape().to_vec()).collect();
    let question = question(params, values, scalars)?;
    let mut answer = parse(&run(command, &question)?)?;
    for ((param, value), shape) in params.iter().zip(values).zip(shapes) {
        let name = &param.name;
        match is_answered(param).then(|| answer.remove(name)).flatten() {
            Some(json) => {
                *value = read(param, &json, &shape)
                    .map_err(|why| format!("its command printed a wrong `{name}`: {why}"))?;
            }
            None if is_answered(param) && param.mode == Mode::Out => {
                return Err(format!(
                    "its command printed no `{name}`; {}",
                    expected(params)
                ));
            }
            None => {}
        }
    }
    match answer.keys().next() {
        Some(name) => Err(format!(
            "its command printed `{name}`, which is not one of its results; {}",
            expected(params)
        )),
        None => Ok(()),
    }
}

/// Whether the command may print it. A file is written in place instead.
fn is_answered(param: &Param) -> bool {
    param.mode.is_returned() && param.ty != Type::File
}

fn expected(params: &[Param]) -> String {
    let results = params.iter().filter(|param| is_answered(param));
    let fields: Vec<_> = results.map(|it| format!("\"{}\": ...", it.name)).collect();
    format!("it should print {{{}}}", fields.join(", "))
}

/// The line for the command's standard input. Values that go back to the routine stay in `values`.
fn question(
    params: &[Param],
    values: &mut [Value],
    scalars: &[Option<i64>],
) -> Result<Vec<u8>, String> {
    let mut fields = Vec::new();
    for (param, value) in params.iter().zip(values) {
        if param.mode.is_sent() || (param.ty == Type::File && param.mode.is_returned()) {
            let text = show(param, value, scalars)
                .map_err(|why| format!("cannot write `{}` as JSON: {why}", param.name))?;
            fields.push(format!("{}: {text}", Json::from(&*param.name)));
        }
    }
    Ok(format!("{{{}}}\n", fields.join(", ")).into_bytes())
}

fn show(param: &Param, value: &mut Value, scalars: &[Option<i64>]) -> Result<String, String> {
    // JSON cannot hold a string that is not UTF-8, so strings are kept as they came.
    let strings = value.as_byte_strings().ok().map(<[_]>::to_vec);
    let mut text = Vec::new();
    write_value(&mut text, param, std::mem::take(value), scalars).map_err(|why| why.to_string())?;
    let text = String::from_utf8(text).map_err(|why| why.to_string())?;
    // Writing has used the value up, and the command may leave it out of its answer.
    if param.mode.is_returned() {
        *value = match strings {
            Some(strings) => Value::from_byte_strings(strings),
            None => json::read(param, &json::parse(&text)?)?.value,
        };
    }
    Ok(text)
}

/// Gives what the command printed.
fn run(command: &OsStr, question: &[u8]) -> Result<Vec<u8>, String> {
    let converse = || {
        let mut child = (Command::new("sh").arg("-c").arg(command))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let stdin = child.stdin.take();
        // A command may print before it has read everything, or may read nothing at all.
        std::thread::scope(|scope| {
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(question)));
            child.wait_with_output()
        })
    };
    let output = converse().map_err(|why: io::Error| format!("cannot run `sh`: {why}"))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(format!(
            "its command `{}` ended with {}",
            command.display(),
            output.status
        )),
    }
}

fn parse(printed: &[u8]) -> Result<Map<String, Json>, String> {
    let text = str::from_utf8(printed).map_err(|_| "its command printed text that is not UTF-8")?;
    let why = match json::parse(text) {
        _ if text.trim().is_empty() => return Ok(Map::new()),
        Ok(Json::Object(fields)) => return Ok(fields),
        Ok(_) => "it is not a JSON object".to_owned(),
        Err(why) => why,
    };
    let start: String = text.trim().chars().take(QUOTED).collect();
    Err(format!(
        "its command printed `{start}`, but {why}; print one object of results, and all else on \
         standard error"
    ))
}

/// `shape` is that of the numeric array which the routine expects. As in a call, it may come flat.
fn read(param: &Param, json: &Json, shape: &[usize]) -> Result<Value, String> {
    let given = json::read(param, json)?;
    let count = |shape: &[usize]| shape.iter().product::<usize>();
    let fits = match (&param.ty, &param.shape) {
        (Type::Number(_), Shape::Array(_)) if given.shape.len() == shape.len() => {
            given.shape == shape
        }
        (Type::Number(_), Shape::Array(_)) => count(&given.shape) == count(shape),
        _ => true,
    };
    match fits {
        true => Ok(given.value),
        false => Err(format!(
            "expected the shape {shape:?}, but got {:?}",
            given.shape
        )),
    }
}
