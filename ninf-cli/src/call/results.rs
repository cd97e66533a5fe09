//! A call's results: saved as `.npy` files, and printed as one JSON object.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ninf_runtime::Value;
use ninf_runtime::dynamic::npy;
use ninf_runtime::model::{Param, Shape, Type};
use tempfile::NamedTempFile;

use super::arguments::{Bound, Place, can_save, check_orders};
use crate::values;

/// Chooses the files in `folder`, and makes sure that a long computation will not be for nothing.
pub fn prepare(bound: &mut Bound, folder: Option<&Path>) -> Result<(), String> {
    check_orders(bound.routine.method(), &bound.ranks)?;
    let mut chosen = Vec::new();
    for (param, place) in bound.params().iter().zip(&mut bound.places) {
        if let (Some(folder), Place::Printed) = (folder, &place)
            && param.mode.is_returned()
            && can_save(param)
        {
            fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
            let path = folder.join(format!("{}.npy", param.name));
            let is_same = |input| fs::canonicalize(input).ok() == fs::canonicalize(&path).ok();
            if path.exists() && bound.inputs.iter().any(is_same) {
                let path = path.display();
                return Err(format!(
                    "saving would replace the input {path}; choose another folder"
                ));
            }
            *place = Place::Npy(path);
        }
        if let Place::Npy(path) = place {
            beside(path).map_err(|error| unwritable(path, error))?;
            if chosen.contains(path) {
                return Err(format!("two results would be saved as {}", path.display()));
            }
            chosen.push(path.clone());
        }
    }
    Ok(())
}

/// A result that cannot be saved is printed, so that it is not lost.
pub fn deliver(
    (params, places): (&[Param], &[Place]),
    scalars: &[Option<i64>],
    values: Vec<Value>,
    out: &mut dyn Write,
) -> Result<(), String> {
    let (mut outcome, mut fields) = (Ok(()), Vec::new());
    for ((param, place), value) in params.iter().zip(places).zip(values) {
        let field = match place {
            _ if !param.mode.is_returned() => continue,
            Place::Printed => (param.clone(), value),
            Place::Npy(_) if value.is_none() => (param.clone(), value),
            Place::Files(paths) => (param.clone(), paths.clone().into()),
            Place::Npy(path) => match save(path, param, &value) {
                Ok(()) => {
                    let name = Param::new(&param.name, param.mode, Type::File, Shape::Scalar);
                    (name, Some(path.clone()).into())
                }
                Err(error) => {
                    outcome = Err(unwritable(path, error));
                    (param.clone(), value)
                }
            },
        };
        fields.push(field);
    }
    match write_object(&mut BufWriter::new(out), fields, scalars) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot print the results: {error}"))
        }
        _ => outcome,
    }
}

/// Prints what a callback was given, as a line on standard error.
pub fn show_callback(callback: &Param, values: &mut [Value]) {
    let Type::Callback(params) = &callback.ty else {
        return;
    };
    // INOUT values stay where they are, and so go back unchanged.
    let fields = (params.iter().zip(values))
        .filter(|(param, _)| param.mode.is_sent() && !param.mode.is_returned())
        .map(|(param, value)| (param.clone(), std::mem::take(value)));
    let mut line = format!("{}: ", callback.name).into_bytes();
    if write_object(&mut line, fields.collect(), &[]).is_ok() {
        let _ = io::stderr().write_all(&line);
    }
}

fn write_object(
    out: &mut dyn Write,
    fields: Vec<(Param, Value)>,
    scalars: &[Option<i64>],
) -> io::Result<()> {
    out.write_all(b"{")?;
    for (at, (param, value)) in fields.into_iter().enumerate() {
        out.write_all(if at == 0 { b"" } else { b", " })?;
        write!(out, "{}: ", serde_json::Value::from(&*param.name))?;
        write_value(out, &param, value, scalars)?;
    }
    out.write_all(b"}\n")?;
    out.flush()
}

pub fn write_value(
    out: &mut dyn Write,
    param: &Param,
    value: Value,
    scalars: &[Option<i64>],
) -> io::Result<()> {
    let shape: Option<Vec<usize>> = match &param.shape {
        Shape::Array(dims) => (dims.iter())
            .map(|dim| dim.size.eval(scalars).ok()?.try_into().ok())
            .collect(),
        _ => None,
    };
    values::write(out, param, value, shape.as_deref())
}

fn save(path: &Path, param: &Param, value: &Value) -> io::Result<()> {
    // A detached call may be collected in another folder.
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut out = BufWriter::new(beside(path)?);
    npy::write(&mut out, as_saved(param, value).as_ref().unwrap_or(value))?;
    out.into_inner()?.persist(path)?;
    Ok(())
}

/// The IDL's `*x` is an array of one, which is saved as a number. `None` for any other value.
pub fn as_saved(param: &Param, value: &Value) -> Option<Value> {
    let number = value.number().filter(|_| param.is_single())?;
    Value::from_bytes(number, value.as_bytes()).ok()
}

/// A temporary file that can take the place of `path`.
pub fn beside(path: &Path) -> io::Result<NamedTempFile> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let path = std::path::absolute(path)?;
    tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))
}

pub fn unwritable(path: &Path, error: io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
