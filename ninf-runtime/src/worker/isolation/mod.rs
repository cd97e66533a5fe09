//! Makes a pool's calls of C, C++ and Fortran functions look like separate runs of a program.
//!
//! A task runs in a fork of the worker ([`process`], [`child`]), in a private [`directory`] that a
//! [`guard`] fills, and the files that it leaves are [`kept`]. A worker that cannot be forked
//! ([`forking`]) runs one task itself, and then has the pool replace it. Calls on every worker and
//! the methods of a pool's object run in the worker, in a directory that lasts as long as it does.

mod arguments;
mod channel;
mod child;
mod claims;
mod directory;
mod forking;
mod guard;
mod kept;
mod process;
mod streams;

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};

use ninf_model::EntryKind;

use self::arguments::Arguments;
pub(super) use self::child::worker;
use self::directory::Directory;
use self::forking::Forking;
use self::guard::Guard;
use self::kept::FOLDER;
pub(super) use self::kept::Keeper;
use self::process::TaskPipes;
pub(super) use self::streams::Start;
use super::mpi::Ranks;
use super::native;
use super::registry::{Code, CompiledMethod};
use super::{Served, State};
use crate::data::Repr;
use crate::os::files::{Scratch, file_error};
use crate::wire::{Label, Role};
use crate::{Error, ErrorKind, Result, Value, lock, os};

/// Tells a worker that a pool has started it, before any call does.
pub(crate) const POOL_VARIABLE: &str = "NINF_POOL";

/// In the folder of kept files, this holds the directories of workers that are running.
const IN_USE: &str = "in-use";

type Shared = Arc<Mutex<Directory>>;

/// Whether the worker itself is running a task that may call `exit`, and that task's files.
static IS_IN_TASK: AtomicBool = AtomicBool::new(false);
static LAST_TASK: Mutex<Option<(Shared, Arguments, Option<Guard>)>> = Mutex::new(None);

/// Where a call runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// The call runs in the worker and in the work directory, as on a plain handle.
    Worker,
    /// The call runs in the worker, in the worker's private directory.
    OwnDirectory,
    /// The call runs in a process and a directory of its own.
    Fork,
    /// The call runs in the worker as its last task, in a directory of its own.
    LastTask,
}

/// What runs a method in the worker.
pub(super) struct Runner {
    pub state: State,
    pub ranks: Option<Ranks>,
}

pub(super) struct Isolation {
    /// The number of the pool's run, if a pool has started this worker.
    run: Option<u64>,
    scratch: Arc<Scratch>,
    /// The work directory.
    home: PathBuf,
    guard: OnceCell<Option<Guard>>,
    task_pipes: Option<TaskPipes>,
    forking: Option<Forking>,
    own: Option<Shared>,
    /// Whether the process is in its private directory, and where it was when it last left.
    is_inside: bool,
    last_inside: Option<PathBuf>,
    for_tasks: Option<Shared>,
    /// Whether the worker has run a function that a new worker would not have.
    is_used: bool,
    /// Whether a call on every worker has run C or Fortran.
    is_set_up: bool,
}

impl Isolation {
    pub fn new(run: Option<u64>, scratch: Arc<Scratch>) -> Self {
        Self {
            run,
            scratch,
            home: std::env::current_dir().unwrap_or_else(|_| "/".into()),
            guard: OnceCell::new(),
            task_pipes: None,
            forking: run.map(|_| Forking::new()),
            own: None,
            is_inside: false,
            last_inside: None,
            for_tasks: None,
            is_used: false,
            is_set_up: false,
        }
    }

    /// Decides where a call runs. It fails as `Spent` if this worker cannot give it fresh state.
    #[inline]
    pub fn place(
        &mut self,
        compiled: &CompiledMethod,
        label: Option<Label>,
        has_ranks: bool,
    ) -> Result<Place> {
        let (effects, role) = (compiled.effects, label.map(|it| it.role));
        let is_function = compiled.routine.kind() == EntryKind::Function;
        let may_crash = role == Some(Role::Suspect)
            && effects.is_stateless()
            && is_function
            && matches!(compiled.code, Code::Native(_));
        // The routine's author vouches for its variables, but it may start threads.
        if effects.is_declined() {
            self.forking.iter_mut().for_each(|it| it.is_possible = None);
        }
        if !effects.is_isolated() && role != Some(Role::Setup) && !may_crash {
            return Ok(Place::Worker);
        }
        let has_directory = effects.is_isolated() && effects.calls_unknown() && self.run.is_some();
        Ok(match role {
            None if is_function => {
                self.is_used = true;
                Place::Worker
            }
            Some(_) if self.is_used && !may_crash => {
                let why = "the worker has state from an earlier call";
                return Err(Error::new(ErrorKind::Spent, why));
            }
            Some(Role::Task | Role::Suspect) if is_function => {
                match !has_ranks && self.forking.get_or_insert_with(Forking::new).is_possible() {
                    true => Place::Fork,
                    false if may_crash => Place::Worker,
                    false => Place::LastTask,
                }
            }
            _ if has_directory => Place::OwnDirectory,
            _ => Place::Worker,
        })
    }

    #[inline]
    pub fn run(
        &mut self,
        (place, label): (Place, Option<Label>),
        compiled: &'static CompiledMethod,
        runner: &mut Runner,
        values: &mut [Value],
    ) -> Served {
        let task = label.filter(|it| it.role != Role::Setup);
        os::set_task_number(task.map(|it| it.number));
        os::set_task_seed(None);
        if task.is_some()
            && compiled.routine.kind() == EntryKind::Function
            && matches!(compiled.code, Code::Native(_))
            && (place == Place::LastTask || compiled.effects.is_declined())
        {
            static HOOK: Once = Once::new();
            HOOK.call_once(|| os::before_exit(report_exit));
            IS_IN_TASK.store(true, Relaxed);
        }
        let served = match place {
            Place::Worker if !self.is_inside && (task.is_some() || label.is_none()) => {
                runner.invoke(compiled, values)
            }
            _ => self.run_apart((place, label), compiled, runner, values),
        };
        IS_IN_TASK.store(false, Relaxed);
        served
    }

    fn run_apart(
        &mut self,
        (place, label): (Place, Option<Label>),
        compiled: &'static CompiledMethod,
        runner: &mut Runner,
        values: &mut [Value],
    ) -> Served {
        let task = label.filter(|it| it.role != Role::Setup);
        let start = Start {
            task: task.map(|it| it.number),
            seed: task.map_or(0, |it| it.seed),
        };
        match (place, task) {
            (Place::Fork | Place::LastTask, Some(task)) => {
                self.leave(runner);
                let directory = self.for_task(compiled, task, runner.ranks.is_some())?;
                let arguments = Arguments::of(compiled.routine.method(), values, &self.scratch);
                let served = match place {
                    Place::Fork => {
                        (self.fork(compiled, start, &directory, values)).map_err(Into::into)
                    }
                    _ => self.run_last(compiled, start, &directory, runner, values),
                };
                self.end_task(&directory, &arguments, served, values)
            }
            _ => {
                match place {
                    Place::OwnDirectory => self.enter_own(compiled, runner)?,
                    _ => self.leave(runner),
                }
                let is_seeded_now = match task {
                    // An object that seeds its own generators is not seeded again.
                    Some(_) => place == Place::OwnDirectory && !compiled.effects.seeds(),
                    None if label.is_some() && matches!(compiled.code, Code::Native(_)) => {
                        !std::mem::replace(&mut self.is_set_up, true)
                    }
                    None => false,
                };
                if is_seeded_now {
                    runner.start(compiled, start);
                }
                let is_function = compiled.routine.kind() == EntryKind::Function;
                let is_setup = task.is_none() && label.is_some() && is_function;
                let served = match (self.forking.as_mut(), compiled.code) {
                    (Some(forking), Code::Native(_)) if is_setup => {
                        forking.has_thread_locals |= compiled.effects.has_thread_locals();
                        forking.around_setup(|| runner.invoke(compiled, values))
                    }
                    _ => runner.invoke(compiled, values),
                };
                let own = self.own.clone().filter(|_| self.is_inside);
                let saved = own.map_or(Ok(()), |own| self.save_own(&own, values));
                served.and(saved.map_err(Into::into))
            }
        }
    }

    /// MPI's ranks may be on other hosts, where no guard of this one sees them.
    fn is_guarded(&self, has_ranks: bool) -> bool {
        !has_ranks && self.guard.get_or_init(Guard::start).is_some()
    }

    fn watch(&self, directory: Option<&Shared>) {
        if let Some(Some(guard)) = self.guard.get() {
            guard.watch(directory);
        }
    }

    /// Makes a private directory in the scratch folder. With `is_shared` it is in the work
    /// directory, where other hosts see it and it outlasts the worker.
    fn new_directory(&self, keeper: Keeper, is_shared: bool, has_ranks: bool) -> Result<Shared> {
        let name = os::random_hex(8).map_err(|error| Error::system("name a folder", error))?;
        let make = |root: PathBuf| {
            let made = fs::create_dir_all(&root).and_then(|()| fs::canonicalize(&root));
            made.map_err(|error| file_error("make a private directory at", &root, &error))
        };
        let private = || make(self.scratch.folder().join(&name));
        let root = match is_shared {
            // A worker that ends may remove the folders above meanwhile.
            true => (0..3).find_map(|_| make(self.home.join(FOLDER).join(IN_USE).join(&name)).ok()),
            false => None,
        };
        let paths = (root.map_or_else(private, Ok)?, self.home.clone());
        let directory = Directory::new(paths, self.own.clone(), keeper, self.is_guarded(has_ranks));
        Ok(Arc::new(Mutex::new(directory?)))
    }

    fn for_task(
        &mut self,
        compiled: &CompiledMethod,
        task: Label,
        has_ranks: bool,
    ) -> Result<Shared> {
        let directory = match self.for_tasks.take() {
            Some(directory) => directory,
            None => {
                let keeper = Keeper::new(&self.home, compiled.routine, task.run);
                self.new_directory(keeper, has_ranks, has_ranks)?
            }
        };
        let mut locked = lock(&directory);
        locked.keeper.begin(compiled.routine, task.run, task.number);
        locked.open();
        drop(locked);
        Ok(directory)
    }

    fn fork(
        &mut self,
        compiled: &'static CompiledMethod,
        start: Start,
        directory: &Shared,
        values: &mut [Value],
    ) -> Result<()> {
        let Code::Native(code) = compiled.code else {
            return Err(Error::argument("only C, C++ and Fortran are isolated"));
        };
        let mut left_open = self
            .forking
            .as_ref()
            .map(Forking::left_open)
            .unwrap_or_default();
        for (_, path) in &mut left_open {
            let real = self.own.as_ref().and_then(|own| lock(own).outside(path));
            real.inspect(|real| *path = lock(directory).inside(real));
        }
        let (folder, method) = (lock(directory).start(), compiled.routine.method());
        // This opens it before the guard watches, and so spares each task the wait for that.
        let opened =
            fs::File::open(&folder).map_err(|error| file_error("open", &folder, &error))?;
        // The child cannot add a variable, since Rust's lock on the environment may be stuck there.
        os::set_task_seed(Some(1));
        let is_set_up = self.is_set_up;
        let routine = |values: &mut [Value]| {
            let entered = rustix::process::fchdir(opened).map_err(Into::into);
            entered.map_err(|error| file_error("enter", &folder, &error))?;
            os::set_shell_directory(&folder);
            for (file, path) in left_open {
                (file.reopen(&path)).map_err(|error| {
                    file_error("give the task its own", &path, &error)
                        .within("a call on every worker has left a file open")
                })?;
            }
            start.after_setups(compiled, is_set_up).apply(compiled);
            native::invoke(code, method, values)
        };
        let task_pipes = self.task_pipes.take().map_or_else(TaskPipes::new, Ok);
        let task_pipes = task_pipes.map_err(|error| Error::system("make a task's pipes", error))?;
        self.watch(Some(directory));
        let done = task_pipes.run((method, super::running_scalars()), values, routine);
        self.task_pipes = Some(task_pipes);
        done
    }

    fn run_last(
        &mut self,
        compiled: &'static CompiledMethod,
        start: Start,
        directory: &Shared,
        runner: &mut Runner,
        values: &mut [Value],
    ) -> Served {
        self.is_used = true;
        let folder = lock(directory).start();
        runner.enter(&folder)?;
        runner.start(compiled, start.after_setups(compiled, self.is_set_up));
        let arguments = Arguments::of(compiled.routine.method(), values, &self.scratch);
        let guard = self.guard.get().cloned().flatten();
        *lock(&LAST_TASK) = Some((directory.clone(), arguments, guard));
        self.watch(Some(directory));
        let served = runner.invoke(compiled, values);
        lock(&LAST_TASK).take();
        os::flush_all();
        make_absolute(values);
        runner.enter(&self.home)?;
        served
    }

    /// Hands the task's files back, and leaves its directory ready for the next.
    fn end_task(
        &mut self,
        directory: &Shared,
        arguments: &Arguments,
        served: Served,
        values: &mut [Value],
    ) -> Served {
        self.watch(None);
        let mut locked = lock(directory);
        let saved = (locked.save()).and(arguments.keep(&mut locked.keeper, served.is_err()));
        paths(values).for_each(|path| *path = locked.lasting_path(path));
        // The next task gets a new directory if this one cannot be emptied.
        if locked.clear().is_ok() {
            self.for_tasks = Some(directory.clone());
        }
        match (served, saved) {
            (Err(super::Fault::Failed(error)), Err(cause)) => {
                Err(Error::new(error.kind(), format!("{cause}; then {error}")).into())
            }
            (served, saved) => served.and(saved.map_err(Into::into)),
        }
    }

    fn enter_own(&mut self, compiled: &CompiledMethod, runner: &mut Runner) -> Result<()> {
        let own = match self.own.clone() {
            Some(own) => own,
            None => {
                let keeper = Keeper::new(&self.home, compiled.routine, self.run.unwrap_or(0));
                let has_ranks = runner.ranks.is_some();
                let is_shared = has_ranks || compiled.routine.kind() == EntryKind::Class;
                // The tasks' directory must be made again, above this one.
                self.close_for_tasks();
                let own = self.new_directory(keeper, is_shared, has_ranks)?;
                self.own.insert(own).clone()
            }
        };
        self.watch(None);
        lock(&own).open();
        if !self.is_inside {
            let start = self
                .last_inside
                .take()
                .unwrap_or_else(|| lock(&own).start());
            runner.enter(&start)?;
            self.is_inside = true;
        }
        self.watch(Some(&own));
        Ok(())
    }

    fn save_own(&self, own: &Shared, values: &mut [Value]) -> Result<()> {
        make_absolute(values);
        self.watch(None);
        let mut locked = lock(own);
        paths(values).for_each(|path| *path = locked.resolve(path, true));
        let saved = locked.save();
        drop(locked);
        self.watch(Some(own));
        saved
    }

    /// Goes back to the work directory, from which the paths of stored data start.
    pub fn leave(&mut self, runner: &mut Runner) {
        if std::mem::take(&mut self.is_inside) {
            self.watch(None);
            self.last_inside = std::env::current_dir().ok();
            let _ = runner.enter(&self.home);
        }
    }

    fn close_for_tasks(&mut self) {
        if let Some(directory) = self.for_tasks.take() {
            let _ = fs::remove_dir_all(lock(&directory).root());
        }
    }

    /// Keeps the worker's own files, after its last call.
    pub fn close(mut self, runner: &mut Runner) {
        self.leave(runner);
        let has_directories = self.own.is_some() || self.for_tasks.is_some();
        self.close_for_tasks();
        if let Some(own) = &self.own {
            os::flush_all();
            if let Err(error) = lock(own).close() {
                eprintln!("ninf: {error}");
            }
        }
        if has_directories && fs::remove_dir(self.home.join(FOLDER).join(IN_USE)).is_ok() {
            let _ = fs::remove_dir(self.home.join(FOLDER));
        }
    }
}

impl Runner {
    #[inline]
    fn invoke(&mut self, compiled: &CompiledMethod, values: &mut [Value]) -> Served {
        match &mut self.ranks {
            Some(ranks) if compiled.mpi.is_some() => ranks.lead(compiled, &mut self.state, values),
            _ => super::compiled::invoke(compiled, &mut self.state, values),
        }
    }

    fn enter(&mut self, folder: &Path) -> Result<()> {
        std::env::set_current_dir(folder).map_err(|error| file_error("enter", folder, &error))?;
        self.ranks.iter().for_each(|ranks| ranks.enter(folder));
        Ok(())
    }

    fn start(&self, compiled: &CompiledMethod, start: Start) {
        start.apply(compiled);
        (self.ranks.iter()).for_each(|ranks| ranks.prepare(compiled, start));
    }
}

fn paths(values: &mut [Value]) -> impl Iterator<Item = &mut PathBuf> {
    let lists = values.iter_mut().filter_map(|value| match &mut value.0 {
        Repr::Files(paths) => Some(paths),
        _ => None,
    });
    lists.flatten().flatten()
}

/// The files that a routine names are read after the worker has left its directory.
fn make_absolute(values: &mut [Value]) {
    for path in paths(values) {
        std::path::absolute(&path)
            .into_iter()
            .for_each(|it| *path = it);
    }
}

/// A task that the worker runs itself has called `exit`. The pool must hear that, or it would
/// repeat the task.
fn report_exit(status: i32) {
    if !IS_IN_TASK.swap(false, Relaxed) || os::is_forked_child() {
        return;
    }
    os::flush_all();
    if let Some((directory, arguments, guard)) = lock(&LAST_TASK).take() {
        guard.inspect(|guard| guard.watch(None));
        let mut directory = lock(&directory);
        let kept = arguments.keep(&mut directory.keeper, true);
        if let Err(error) = directory.close().and(kept) {
            eprintln!("ninf: {error}");
        }
    }
    super::give_notice(Error::new(ErrorKind::Stopped, process::stopped(status)));
}
