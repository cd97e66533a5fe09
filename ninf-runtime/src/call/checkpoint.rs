//! The saved state of objects, and the pair of methods that gives and takes it.

mod file;

use std::sync::Arc;

use ninf_model::{Mode, Param, Shape, Type};
use tempfile::TempPath;

use crate::data::Buffer;
use crate::dynamic::{Arguments, is_implied_size, takes_value};
use crate::os::files::file_error;
use crate::store::{Form, Kind};
use crate::worker::{RESTORE, SAVE};
use crate::{Arg, Error, Handle, Result, Routine, Value};

/// The state of one object or of a [`Group`](crate::Group), from `checkpoint`.
///
/// [`Site::restore`](crate::Site::restore) makes the object again, in any process and on any site.
/// Clones share the data.
#[derive(Clone)]
pub struct Checkpoint {
    entry: String,
    /// There is at least one.
    objects: Vec<Saved>,
}

/// One object's state: the results of its `_save`.
#[derive(Clone)]
pub(super) struct Saved(Arc<[Part]>);

struct Part {
    name: String,
    form: Form,
    bytes: Buffer,
}

impl Checkpoint {
    /// The objects' class, as `module/name`.
    pub fn entry(&self) -> &str {
        &self.entry
    }

    /// How many objects it has.
    pub fn objects(&self) -> usize {
        self.objects.len()
    }

    pub(super) fn saved(&self) -> &[Saved] {
        &self.objects
    }
}

impl std::fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Checkpoint");
        let fields = fields.field("entry", &self.entry);
        fields.field("objects", &self.objects()).finish()
    }
}

/// A class's `_save` and `_restore`.
#[derive(Clone)]
pub(super) struct Methods {
    pub save: Routine,
    pub restore: Routine,
}

impl Methods {
    /// Finds the pair, and checks that the one takes what the other gives.
    pub fn of(handle: &Handle) -> Result<Self> {
        let entry = handle.check_object()?;
        let methods = handle.interface()?.entry(entry).map(|it| &it.methods);
        let lacks = |name| methods.is_some_and(|all| all.iter().all(|it| it.name != name));
        if lacks(SAVE) || lacks(RESTORE) {
            return Err(Error::argument(format!(
                "`{entry}` cannot be saved; in Rust write `#[ninf_remote(checkpoint)]`, and in an \
                 IDL file give the class the methods `{SAVE}` and `{RESTORE}`"
            )));
        }
        let (save, restore) = (handle.routine(SAVE)?, handle.routine(RESTORE)?);
        let (given, taken) = (&save.method().params, &restore.method().params);
        let is_twin = |a: &Param, b: &Param| a.name == b.name && a.ty == b.ty;
        let misfit = |routine: &Routine, param: &Param, why: &str| {
            let param = param.to_idl(&routine.method().params);
            Err(Error::argument(format!("`{param}` {why}")).within(routine))
        };
        for param in given.iter().filter(|it| it.mode != Mode::Work) {
            let is_count = param.can_give_length() && given.iter().any(Param::has_length);
            if param.mode != Mode::Out || (param.ty == Type::File && !param.is_single()) {
                return misfit(
                    &save,
                    param,
                    "cannot be saved; use OUT numbers, arrays, strings and single files",
                );
            } else if !is_count && !taken.iter().any(|it| is_twin(it, param)) {
                return misfit(
                    &save,
                    param,
                    "would be lost; give `_restore` an IN parameter of that name and type",
                );
            } else if is_matrix(param)
                && taken
                    .iter()
                    .any(|it| is_twin(it, param) && it.order != param.order)
            {
                return misfit(
                    &save,
                    param,
                    "would come back reordered; declare it with the same kind of brackets in `_restore`",
                );
            }
        }
        for (at, param) in taken
            .iter()
            .enumerate()
            .filter(|it| it.1.mode != Mode::Work)
        {
            let is_known = given
                .iter()
                .any(|it| is_twin(it, param) && it.mode == Mode::Out);
            if param.mode != Mode::In
                || !takes_value(param)
                || !(is_known || is_implied_size(restore.method(), at))
            {
                return misfit(
                    &restore,
                    param,
                    "must be IN, and an OUT parameter of `_save` or the size of one",
                );
            }
        }
        Ok(Self { save, restore })
    }

    fn saved_params(&self) -> impl Iterator<Item = (usize, &Param)> {
        let params = self.save.method().params.iter().enumerate();
        params.filter(|it| it.1.mode == Mode::Out)
    }

    /// For each of `count` objects, a temporary file for each file that `_save` writes.
    pub fn saving_files(&self, count: usize) -> Result<Vec<Vec<(usize, TempPath)>>> {
        let files = || self.saved_params().filter(|it| it.1.ty == Type::File);
        let make = |_| files().map(|(at, _)| Ok((at, temporary()?))).collect();
        (0..count).map(make).collect()
    }

    pub fn saving_arguments(&self, files: &[(usize, TempPath)]) -> Vec<Arg<'static, 'static>> {
        let mut args = Vec::from_iter(self.save.method().params.iter().map(|_| Arg::none()));
        for (at, file) in files {
            args[*at] = Value::from(Some(file.to_path_buf())).into();
        }
        args
    }

    /// Makes a checkpoint of each object's results and files.
    pub fn gather(
        &self,
        results: Vec<Vec<Value>>,
        files: &[Vec<(usize, TempPath)>],
    ) -> Result<Checkpoint> {
        let saved = |(mut values, files): (Vec<Value>, &Vec<(usize, TempPath)>)| {
            let part = |(at, param): (usize, &Param)| {
                let (form, bytes) = match files.iter().find(|it| it.0 == at) {
                    Some((_, file)) => {
                        let bytes =
                            std::fs::read(file).map_err(|it| file_error("read", file, &it))?;
                        let form = Form::new(Kind::File, Vec::new(), bytes.len() as u64);
                        (form, Buffer::from_vec(bytes))
                    }
                    None => Form::split(std::mem::take(&mut values[at]))?,
                };
                let name = param.name.clone();
                Ok(Part { name, form, bytes })
            };
            self.saved_params()
                .map(part)
                .collect::<Result<_>>()
                .map(Saved)
        };
        Ok(Checkpoint {
            entry: self.save.entry().to_owned(),
            objects: results
                .into_iter()
                .zip(files)
                .map(saved)
                .collect::<Result<_>>()?,
        })
    }

    /// The arguments of `_restore`, with the temporary files that they name.
    pub fn restoring_arguments(
        &self,
        saved: &Saved,
    ) -> Result<(Vec<Arg<'static, 'static>>, Vec<TempPath>)> {
        let (mut arguments, mut files) = (Arguments::new(&self.restore), Vec::new());
        let mut fill = || {
            for Part { name, form, bytes } in saved.0.iter() {
                // A count need not be taken, but other state must not be dropped in silence.
                let is_count = |it: (usize, &Param)| it.1.name == *name && it.1.can_give_length();
                let is_taken = self
                    .restore
                    .method()
                    .params
                    .iter()
                    .any(|it| it.name == *name);
                if !is_taken && self.saved_params().any(is_count) {
                    continue;
                }
                let value = if form.kind == Kind::File {
                    let file = temporary()?;
                    std::fs::write(&file, bytes.bytes())
                        .map_err(|it| file_error("write", &file, &it))?;
                    let value = Value::from(Some(file.to_path_buf()));
                    files.push(file);
                    value
                } else {
                    form.join(form.copy(bytes.bytes())?)?
                };
                arguments.set(name, value)?;
            }
            Ok(())
        };
        let args = fill().and_then(|()| arguments.finish());
        let args = args.map_err(|it| {
            it.within(format_args!(
                "{}: the checkpoint does not fit",
                self.restore
            ))
        })?;
        Ok((args, files))
    }
}

fn is_matrix(param: &Param) -> bool {
    match &param.shape {
        Shape::Array(dims) => dims.len() > 1,
        Shape::Dynamic(rank) => rank.is_none_or(|rank| rank > 1),
        _ => false,
    }
}

fn temporary() -> Result<TempPath> {
    let file = tempfile::Builder::new().prefix("ninf-").tempfile();
    let file = file.map_err(|error| Error::system("make a temporary file", error))?;
    Ok(file.into_temp_path())
}
