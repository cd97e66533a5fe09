//! The worker of `ninf run`: a [`Service`] that runs one command line for each task.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ninf_runtime::model::{
    Entry, EntryKind, Interface, Isolation, Method, Mode, Number, Param, Shape, Type,
};
use ninf_runtime::service::{self, Ending, Label, Offered, Served, Service};
use ninf_runtime::{Arg, Error, ErrorKind, Routine, Site, Value, dynamic};

use super::inputs::{self, Copies, Stamp};
use super::outputs::{self, Pieces, Streams};
use super::plan::{Ended, Plan, Program, Task};

const FLAG: &str = "--serve-programs";
/// Other hosts' ranks must see the directory, so with MPI it is here, in the work directory.
const SHARED: &str = "ninf-files/in-use";
/// The mode of a run's directory, unless the program has changed it.
const DIRECTORY: u32 = 0o40700;

/// The routines, by their positions in [`ROUTINES`].
pub const PREPARE: usize = 0;
pub const IDENTIFY: usize = 1;
pub const RUN: usize = 2;
pub const RUN_DETACHED: usize = 3;
/// The position among the parameters of [`RUN`] of the callback that takes a piece of the archive.
const PIECE: usize = 5;

pub static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let entries = interface().entries;
    Vec::from_iter(entries.iter().map(|it| Routine::new(it, &it.methods[0])))
});

pub fn entry(name: &str, params: Vec<Param>) -> Entry {
    let method = Method::new(Method::DEFAULT, params);
    let mut entry = Entry::new("ninf", name, EntryKind::Function, vec![method]);
    entry.isolation = Some(Isolation::Declined);
    entry
}

fn interface() -> Interface {
    let one = |name, mode, ty| Param::new(name, mode, ty, Shape::Scalar);
    let bytes = |name, mode| {
        Param::new(
            name,
            mode,
            Type::Number(Number::U8),
            Shape::Dynamic(Some(1)),
        )
    };
    let offset = |mode| one("offset", mode, Type::Number(Number::U64));
    let piece = Type::Callback(vec![offset(Mode::In), bytes("bytes", Mode::In)]);
    let run = vec![
        one("task", Mode::In, Type::Serde),
        one("ended", Mode::Out, Type::Serde),
        offset(Mode::Out),
        bytes("rest", Mode::Out),
        bytes(service::FAILURE, Mode::Out),
        one("piece", Mode::In, piece),
    ];
    Interface::new(vec![
        entry("prepare", vec![one("plan", Mode::In, Type::Serde)]),
        entry(
            "identify",
            vec![bytes("name", Mode::In), bytes("digest", Mode::Out)],
        ),
        entry("run", run),
        entry(
            "run_detached",
            vec![
                one("task", Mode::In, Type::Serde),
                one("ended", Mode::Out, Type::Serde),
                one("archive", Mode::Out, Type::File),
                bytes(service::FAILURE, Mode::Out),
            ],
        ),
    ])
}

/// A site whose workers are this service.
pub fn on(site: &Site) -> Site {
    service::served_by(site, crate::remote::own_program(), vec![FLAG.into()])
}

pub fn serve_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|it| it == FLAG) {
        service::serve_if_asked(interface(), &ROUTINES, |scratch| Programs {
            scratch,
            bench: None,
        });
    }
}

struct Programs {
    scratch: PathBuf,
    bench: Option<Bench>,
}

/// A worker that has its plan.
struct Bench {
    plan: Plan,
    /// The MPI launcher and its options, if there are ranks.
    launcher: Vec<OsString>,
    /// This holds the directory of the run, and the copies.
    root: tempfile::TempDir,
    copies: Copies,
}

impl Service for Programs {
    type Admission = usize;

    fn admit(&mut self, method: &Offered, _: Option<Label>) -> ninf_runtime::Result<usize> {
        Ok(method.index)
    }

    fn run(&mut self, method: usize, values: &mut [Value]) -> Served {
        let failed = |why| Error::new(ErrorKind::File, why);
        let first = std::mem::take(&mut values[0]);
        match (method, &mut self.bench) {
            (PREPARE, bench) => {
                *bench = Some(Bench::new(first.into_serde()?, &self.scratch).map_err(failed)?);
            }
            (IDENTIFY, _) => {
                let program = find(OsStr::from_bytes(first.as_bytes())).map_err(failed)?;
                values[1] = service::digest_of_program(&program)?.to_vec().into();
            }
            (_, Some(bench)) => {
                // A detached run has no client to call back, so its archive is an OUT file.
                let path = (method == RUN_DETACHED)
                    .then(|| std::mem::take(&mut values[2]).get::<Option<PathBuf>>())
                    .transpose()?
                    .flatten();
                let unwritten = |error| failed(format!("cannot write its files: {error}"));
                let file = path
                    .as_ref()
                    .map(File::create)
                    .transpose()
                    .map_err(unwritten)?;
                let mut pieces = Pieces::new(|offset, bytes| match &file {
                    Some(file) => Ok(file.write_all_at(&bytes, offset).map_err(unwritten)?),
                    None => {
                        let args = vec![Arg::input(offset), Value::from(bytes).into()];
                        Ok(service::call_back(PIECE, args).map(drop)?)
                    }
                });
                let ended = bench.run(&first.into_serde()?, &mut pieces);
                let removed = bench.clear();
                let ended = ended.map_err(failed)?;
                let failure = ended.error.clone().unwrap_or_default().into_bytes();
                let at = dynamic::position(&ROUTINES[method], service::FAILURE)?;
                values[at] = failure.into();
                values[1] = Value::from_serde(ended)?;
                removed.map_err(|error| failed(format!("cannot remove its directory: {error}")))?;
                let (offset, rest) = pieces.finish();
                match &file {
                    Some(file) => {
                        values[2] = file
                            .write_all_at(&rest, offset)
                            .map(|()| path.into())
                            .map_err(unwritten)?
                    }
                    None => (values[2], values[3]) = (offset.into(), rest.into()),
                }
            }
            (_, None) => return Err(failed("the worker has no plan".to_owned()).into()),
        }
        Ok(())
    }

    fn close(self) {
        if self.bench.is_some_and(|it| it.plan.has_ranks) {
            (Path::new(SHARED).ancestors()).for_each(|folder| _ = fs::remove_dir(folder));
        }
    }
}

/// The file that a shell on this site would run for `name`.
fn find(name: &OsStr) -> Result<PathBuf, String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let runs = |it: &PathBuf| {
        (it.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let found = std::env::split_paths(&path)
        .map(|it| it.join(name))
        .find(runs);
    (found.and_then(|it| std::path::absolute(it).ok())).ok_or_else(|| {
        format!(
            "the site has no program `{0}`; put it on the PATH there, as with a `setup` line, or \
             give a path on this machine, such as `./{0}`",
            name.display()
        )
    })
}

impl Bench {
    fn new(mut plan: Plan, scratch: &Path) -> Result<Self, String> {
        if let Program::OnSite(name) = &mut plan.program {
            *name = find(name)?.into();
        }
        let line = std::env::var_os(ninf_invoke::ENV_MPI_COMMAND).filter(|_| plan.has_ranks);
        let words = shlex::bytes::split(line.unwrap_or_default().as_bytes()).unwrap_or_default();
        let mut launcher = Vec::from_iter(words.into_iter().map(OsString::from_vec));
        let mut above = scratch.to_owned();
        if plan.has_ranks {
            let first = launcher
                .first_mut()
                .ok_or("the site cannot start MPI programs")?;
            let advice =
                "install MPI there, load it in `setup`, or name its launcher in `mpi_command`";
            let missing = format!(
                "the MPI launcher `{}` was not found; {advice}",
                first.display()
            );
            *first = find(first).map_err(|_| missing)?.into();
            above = std::path::absolute(SHARED).map_err(|it| it.to_string())?;
        }
        // A worker that ends may remove the shared folder meanwhile.
        let make = || {
            fs::create_dir_all(&above).and_then(|()| tempfile::tempdir_in(above.canonicalize()?))
        };
        let root = make().or_else(|_| make());
        let root =
            root.map_err(|it| format!("cannot make a folder in {}: {it}", above.display()))?;
        Ok(Self {
            copies: Copies::new(root.path().to_owned()),
            plan,
            launcher,
            root,
        })
    }

    fn directory(&self) -> PathBuf {
        self.root.path().join("run")
    }

    /// Leaves the directory empty or absent. Keeping it is quicker than making it again.
    fn clear(&self) -> io::Result<()> {
        let directory = self.directory();
        let remove_files = || {
            let mut entries = directory.read_dir()?;
            entries.try_for_each(|it| fs::remove_file(it?.path()))
        };
        let is_as_made = (directory.symlink_metadata()).is_ok_and(|it| it.mode() == DIRECTORY);
        match is_as_made && remove_files().is_ok() {
            true => Ok(()),
            false => service::remove_folder(&directory),
        }
    }

    /// Runs a task, and writes the archive of its files.
    fn run(&mut self, task: &Task, archive: &mut impl Write) -> Result<Ended, String> {
        let directory = self.directory();
        let placed = self.fill(task)?;
        let mut streams = Streams::new(self.root.path());
        let print = |is_stderr, bytes: &[u8]| streams.push(is_stderr, bytes);
        let ending = service::run_program(&mut self.command(task)?, self.plan.timeout, print);
        let ending =
            ending.map_err(|error| format!("cannot keep the program's output: {error}"))?;
        let mut ended = streams.ended(&ending);
        if let Ending::NotStarted(_) = ending {
            ended.error = ended.error.map(|why| {
                why + "; a script needs a `#!` line that names a program of the site's, and Unix line ends"
            });
        }
        let patterns = self.plan.outputs.iter().map(|it| task.output(it));
        let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
        if !ninf_runtime::is_cancelled() {
            let files = outputs::choose(&directory, &placed, &patterns, &mut ended.error);
            let packed = files.and_then(|files| outputs::pack(archive, streams, &directory, files));
            packed.map_err(|error| format!("cannot send its files back: {error}"))?;
        }
        Ok(ended)
    }

    /// Makes the directory. Gives each input's path there, and its stamp.
    fn fill(&mut self, task: &Task) -> Result<HashMap<PathBuf, Stamp>, String> {
        let (directory, mut placed) = (self.directory(), HashMap::new());
        (fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&directory))
        .map_err(|it| format!("cannot make {}: {it}", directory.display()))?;
        let shared = self.plan.inputs.iter().map(|it| (it, true));
        for (input, is_shared) in shared.chain(task.inputs.iter().map(|it| (it, false))) {
            let made = self.copies.place(input, is_shared, &directory);
            let about = made.and_then(|()| directory.join(&input.name).symlink_metadata());
            let unplaced = |error| format!("the input {}: {error}", input.name.display());
            placed.insert(
                input.name.clone().into(),
                Stamp::of(&about.map_err(unplaced)?),
            );
        }
        for (name, mode, template) in &self.plan.templates {
            let (path, mut options) = (directory.join(name), File::options());
            let mut write = || -> io::Result<()> {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                let mut file = options
                    .write(true)
                    .create_new(true)
                    .mode(*mode)
                    .open(&path)?;
                file.write_all(task.fill(template).as_bytes())
            };
            write().map_err(|error| format!("the template {}: {error}", name.display()))?;
        }
        Ok(placed)
    }

    fn command(&self, task: &Task) -> Result<Command, String> {
        let directory = self.directory();
        let program = match &self.plan.program {
            Program::OnSite(path) => path.into(),
            Program::Inside(name) => directory.join(name),
            Program::Brought(file) => (inputs::unchanged_source(file))
                .map_err(|error| format!("the program {}: {error}", file.name.display()))?,
        };
        let arguments = self.plan.arguments.iter().map(|it| task.fill(it));
        let mut words = (self.launcher.iter().cloned().chain([program.into()])).chain(arguments);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(&directory);
        command.stdin(match self.plan.stdin.as_ref().map(|it| task.fill(it)) {
            Some(name) => (File::open(directory.join(inputs::name_of(name.as_ref()))))
                .map_err(|error| format!("cannot read {}: {error}", name.display()))?
                .into(),
            None => Stdio::null(),
        });
        Ok(command)
    }
}
