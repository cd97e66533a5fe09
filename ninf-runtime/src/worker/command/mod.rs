//! Runs the program of an IDL entry that says `Runs`, in a directory of its own.

pub(crate) mod printed;

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use ninf_invoke::{Ending, files_below};
use ninf_model::{Command, Mode, Number, Param, Type};

use self::printed::{LastLine, json_fields};
use super::brought::brought_path;
use super::isolation::{Keeper, Start};
use super::process::{remove_folder, run_program};
use super::stderr::{Tail, describe_output};
use crate::data::{Repr, Scalar, json};
use crate::os::files::{Scratch, file_error};
use crate::os::streams;
use crate::wire::Label;
use crate::{Error, ErrorKind, Result, Routine, Value};

pub(super) struct Commands {
    scratch: Arc<Scratch>,
    /// The work directory, where a failed call's files are kept.
    home: PathBuf,
}

/// What stands for a `filename` argument in a run's directory.
struct Link {
    name: PathBuf,
    argument: PathBuf,
    position: usize,
}

impl Commands {
    pub fn new(scratch: Arc<Scratch>) -> Self {
        let home = std::env::current_dir().unwrap_or_else(|_| "/".into());
        Self { scratch, home }
    }

    pub fn run(
        &self,
        (routine, command): (&'static Routine, &Command),
        label: Option<Label>,
        values: &mut [Value],
    ) -> Result<()> {
        let folder = self.scratch.folder().join("run");
        fs::create_dir(&folder).map_err(|error| file_error("make", &folder, &error))?;
        let params = &routine.method().params;
        let ran = fill(&folder, command, params, values).and_then(|links| {
            let ran = execute(&folder, (command, params), &links, label, values);
            ran.map_err(|error| self.keep(&folder, (routine, label), (command, &links), error))
        });
        ran.and(remove_folder(&folder).map_err(|error| file_error("remove", &folder, &error)))
    }

    /// Keeps what a failed run has written, and says in the error where.
    fn keep(
        &self,
        folder: &Path,
        (routine, label): (&'static Routine, Option<Label>),
        (command, links): (&Command, &[Link]),
        error: Error,
    ) -> Error {
        let is_input = |name: &Path| {
            let is_read = |it: &Link| routine.method().params[it.position].mode == Mode::In;
            links.iter().any(|it| it.name == name && is_read(it))
                || command.files.iter().any(|it| name.starts_with(&it.1))
        };
        let all = files_below(folder).unwrap_or_default();
        let names = all.iter().flat_map(|it| it.strip_prefix(folder));
        let left = Vec::from_iter(names.filter(|name| !is_input(name)));
        if left.is_empty() {
            return error;
        }
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (run, task) = label.map_or((now.as_secs() << 16, 0), |it| (it.run, it.number));
        let mut keeper = Keeper::new(&self.home, routine, run);
        keeper.begin(routine, run, task);
        let kept = keeper.make_folder().and_then(|place| {
            let copied = |name: &&Path| copy(&folder.join(name), &place.join(name));
            left.iter().try_for_each(copied).map(|()| place)
        });
        let note = match kept {
            Ok(place) => format!("its files are in {}", place.display()),
            Err(cause) => format!(
                "its files cannot be kept in {}: {cause}",
                self.home.display()
            ),
        };
        Error::new(error.kind(), format!("{error}\n  {note}"))
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::copy(from, to)?;
    // A staged file is read-only.
    let mode = to.metadata()?.permissions().mode();
    fs::set_permissions(to, Permissions::from_mode(mode | 0o600))
}

/// Puts the `Required` files and the `filename` arguments into the directory.
fn fill(folder: &Path, command: &Command, params: &[Param], values: &[Value]) -> Result<Vec<Link>> {
    for (path, name) in &command.files {
        let source = brought_path(path);
        for file in files_below(&source).map_err(|why| Error::new(ErrorKind::File, why))? {
            let below = file.strip_prefix(&source).unwrap_or(&file);
            let place = PathBuf::from_iter(folder.join(name).join(below).components());
            copy(&file, &place).map_err(|error| file_error("copy", &file, &error))?;
        }
    }
    let mut links = Vec::new();
    for (position, (param, value)) in params.iter().zip(values).enumerate() {
        let Repr::Files(paths) = &value.0 else {
            continue;
        };
        for (at, path) in paths.iter().enumerate() {
            let why = || format!("`{}` names no file, and a program needs one", param.name);
            let argument = path.clone().filter(|it| !it.as_os_str().is_empty());
            let argument = argument.ok_or_else(|| Error::argument(why()))?;
            let name = match param.is_single() {
                true => PathBuf::from(&param.name),
                false => format!("{}-{at}", param.name).into(),
            };
            let name = name.with_extension(argument.extension().unwrap_or_default());
            // An output is not there yet, since many programs refuse to replace a file.
            if param.mode.is_sent() {
                let link = folder.join(&name);
                let made = fs::hard_link(&argument, &link)
                    .or_else(|_| symlink(std::path::absolute(&argument)?, &link));
                made.map_err(|error| file_error("make", &link, &error))?;
            }
            links.push(Link {
                name,
                argument,
                position,
            });
        }
    }
    Ok(links)
}

/// A parameter's value as text, with one word for each element.
fn words(position: usize, param: &Param, value: &Value, links: &[Link]) -> Vec<Vec<u8>> {
    let spell = |number: Number, bytes: &[u8]| {
        let scalar = Value(Repr::Scalar(Scalar::from_bytes(number, bytes)));
        match number {
            _ if param.is_character => return bytes.to_vec(),
            Number::F32 => format!("{:?}", scalar.get::<f32>().unwrap_or_default()),
            Number::F64 => format!("{:?}", scalar.get::<f64>().unwrap_or_default()),
            Number::Bool => (bytes != [0]).to_string(),
            _ => scalar.integer().unwrap_or_default().to_string(),
        }
        .into_bytes()
    };
    match (&value.0, value.numbers()) {
        (_, Some((number, bytes))) => {
            Vec::from_iter(bytes.chunks(number.size()).map(|it| spell(number, it)))
        }
        (Repr::Strings(texts), _) => {
            Vec::from_iter(texts.iter().map(|it| it.clone().unwrap_or_default()))
        }
        _ => (links.iter().filter(|it| it.position == position))
            .map(|it| it.name.as_os_str().as_bytes().to_vec())
            .collect(),
    }
}

fn execute(
    folder: &Path,
    (command, params): (&Command, &[Param]),
    links: &[Link],
    label: Option<Label>,
    values: &mut [Value],
) -> Result<()> {
    let words = |at: usize| words(at, &params[at], &values[at], links);
    let file = |at: usize| folder.join(OsString::from_vec(words(at).concat()));
    let mut process = std::process::Command::new(match command.is_brought {
        true => brought_path(&command.program),
        // A relative path is that of a `Required` file.
        false if command.program.components().count() > 1 => folder.join(&command.program),
        false => command.program.clone(),
    });
    for argument in &command.arguments {
        let filled = match argument.only_value() {
            Some(at) => words(at),
            None => vec![argument.fill(|at| words(at).concat())],
        };
        process.args(filled.into_iter().map(OsString::from_vec));
    }
    process.current_dir(folder).stdin(Stdio::null());
    if let Some(label) = label {
        process.env("NINF_TASK", label.number.to_string());
        process.env("NINF_SEED", Start::variable(label.seed).to_string());
    }
    if let Some(path) = command.stdin.map(file) {
        process.stdin(File::open(&path).map_err(|error| file_error("read", &path, &error))?);
    }
    let create = |path: PathBuf| File::create(&path).map_err(|it| file_error("write", &path, &it));
    let mut redirected = command.stdout.map(file).map(create).transpose()?;
    let (tails, mut last) = (<[Tail; 2]>::default(), LastLine::default());
    let ending = run_program(&mut process, None, |is_stderr, bytes| {
        if !is_stderr {
            last.push(bytes);
            if let Some(file) = &mut redirected {
                return io::Write::write_all(file, bytes);
            }
        }
        tails[usize::from(is_stderr)].push(bytes);
        streams::write(is_stderr, bytes);
        Ok(())
    });
    let name = command.program.display();
    let failed = |why: String| {
        let why = describe_output(format!("`{name}` {why}"), &tails);
        Error::new(ErrorKind::Stopped, why)
    };
    match ending.map_err(|error| Error::system(&format!("run `{name}`"), error))? {
        Ending::Exited(0) => {}
        ending @ Ending::NotStarted(_) => {
            return Err(failed(format!(
                "{ending}; a bare name must be on the site's PATH, which `setup` can change, and a \
                 file of yours needs a path such as `./NAME`"
            )));
        }
        ending => return Err(failed(ending.to_string())),
    }
    let unread = |error| failed(format!("gave no results: {error}"));
    read_results(&last, params, values).map_err(unread)?;
    let outputs = (links.iter()).filter(|it| params[it.position].mode.is_returned());
    if let Some(missing) = outputs.clone().find(|it| !folder.join(&it.name).is_file()) {
        let name = &params[missing.position].name;
        return Err(failed(format!("ended without writing the file `{name}`")));
    }
    for Link { name, argument, .. } in outputs {
        let made = folder.join(name).canonicalize();
        let moved = made.and_then(|made| match made == folder.canonicalize()?.join(name) {
            true => fs::rename(made, argument),
            // It is a link, and what it leads to must stay.
            false if made == argument.canonicalize()? => Ok(()),
            false => fs::copy(made, argument).map(drop),
        });
        moved.map_err(|error| file_error("hand back", name, &error))?;
    }
    Ok(())
}

/// Takes the OUT and INOUT numbers and strings from the last line of output.
fn read_results(last: &LastLine, params: &[Param], values: &mut [Value]) -> Result<()> {
    let is_printed = |it: &(&Param, &mut Value)| it.0.mode.is_returned() && it.0.ty != Type::File;
    let mut wanted = params.iter().zip(values).filter(is_printed).peekable();
    let Some(first) = wanted.peek().map(|it| &it.0.name) else {
        return Ok(());
    };
    let why = format!("the last line of its output must be JSON, such as {{\"{first}\": 1}}");
    let fields = json_fields(&last.object()?.ok_or_else(|| Error::argument(why))?)?;
    for (param, value) in wanted {
        let name = &param.name;
        let field = fields.iter().rfind(|it| it.0 == *name);
        let field = field.ok_or_else(|| Error::argument(format!("it printed no \"{name}\"")))?;
        let read = json::parse(&field.1).and_then(|it| json::read(param, &it));
        let read = read.map_err(|why| Error::argument(format!("\"{name}\": {why}")))?;
        *value = read.value.into_order(param.order)?;
    }
    Ok(())
}
