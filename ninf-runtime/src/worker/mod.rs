//! The worker: one thread that reads a call, runs it and replies.

mod backtrace;
pub(crate) mod build;
mod contact;
mod dial;
mod driver;
mod isolation;
mod join;
pub(crate) mod machine;
mod mpi;
mod native;
mod registry;
mod rejoin;
mod stubrc;

use std::any::Any;
use std::ffi::OsStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};

use ninf_model::{Backend, EntryKind, Role};

pub(crate) use backtrace::HEADING as BACKTRACE_HEADING;
pub(crate) use contact::{CONTACT_VARIABLE, Contact};
pub(crate) use isolation::POOL_VARIABLE;
pub(crate) use join::UNREACHABLE;
pub(crate) use mpi::RANK_STOPPED;
pub use native::NativeModule;
pub(crate) use registry::{Code, Offered, Registry};
pub use registry::{Glue, Offer, register};
pub(crate) use stubrc::CORE_VARIABLE;

use self::driver::Driver;
use self::isolation::{Isolation, Runner};
use self::machine::{Next, Task};
use self::mpi::Ranks;
use crate::marshal::Signature;
use crate::store::Store;
use crate::{Arg, Error, ErrorKind, Result, Value, lock, os};

static DRIVER: OnceLock<Driver> = OnceLock::new();
/// Where the last panic happened, which its payload does not say.
static PANIC_PLACE: Mutex<Option<String>> = Mutex::new(None);

/// How a Rust routine ended.
pub type Served = std::result::Result<(), Fault>;

/// Why a Rust routine has no results.
pub enum Fault {
    /// Ninf's error.
    Failed(Error),
    /// The routine's own error, encoded.
    Raised(Vec<u8>),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The Rust object that a worker keeps between calls.
#[derive(Default)]
pub struct State(Option<Box<dyn Any>>);

impl State {
    /// Keeps what a constructor made.
    pub fn set<T: Any>(&mut self, object: T) {
        self.0 = Some(Box::new(object));
    }

    /// The object that a constructor made.
    pub fn get<T: Any>(&mut self) -> Result<&mut T> {
        let object = self.0.as_mut().and_then(|object| object.downcast_mut());
        object.ok_or_else(|| {
            Error::argument("the object has not been made yet; call one of its constructors first")
        })
    }

    /// The object, made on first use.
    pub fn get_or_default<T: Any + Default>(&mut self) -> &mut T {
        self.0.take_if(|object| !object.is::<T>());
        let object = self.0.get_or_insert_with(|| Box::new(T::default()));
        object
            .downcast_mut()
            .expect("an object of another type was just dropped")
    }
}

/// Whether the call that this worker is running has been cancelled or has timed out.
///
/// A long routine should ask now and then, and return early. Outside a worker this is `false`.
pub fn is_cancelled() -> bool {
    if let Some(worker) = isolation::worker() {
        return worker.is_cancelled();
    }
    DRIVER
        .get()
        .is_some_and(|driver| driver.cancelled.load(Ordering::Relaxed))
}

/// Serves calls and never returns, if this process was started as a worker.
pub(crate) fn serve_if_asked() {
    let Some(contact) = os::take_variable(CONTACT_VARIABLE) else {
        return;
    };
    crate::debugger::wait_if_asked();
    stubrc::obey();
    let serve = || start(&contact);
    match tokio::runtime::Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        // Leaves the runtime's context, so that routines may use `block_on`.
        Ok(tokio::runtime::RuntimeFlavor::MultiThread) => tokio::task::block_in_place(serve),
        _ => serve(),
    }
}

fn start(contact: &OsStr) -> ! {
    let unreachable = |error| -> ! {
        eprintln!("{UNREACHABLE} from {}: {error}", os::host_name());
        std::process::exit(1)
    };
    // MPI starts threads, so the environment is changed first.
    let invitation = join::Invitation::take(contact).unwrap_or_else(|error| unreachable(error));
    let run = os::take_variable(POOL_VARIABLE).and_then(|it| it.to_str()?.parse().ok());
    prepare_for_routines();
    let ranks = invitation.contact.ranks.and_then(Ranks::start);
    backtrace::print_on_crash();
    let ranks = match ranks {
        Some(ranks) if !ranks.is_first() => {
            drop(invitation);
            ranks.follow()
        }
        ranks => ranks,
    };
    match join::join(invitation, run.is_some()) {
        Ok(Some(joined)) => serve(joined, ranks, run),
        Ok(None) => {
            ranks.into_iter().for_each(Ranks::dismiss);
            std::process::exit(0)
        }
        Err(error) => unreachable(error),
    }
}

fn prepare_for_routines() {
    os::line_buffer_c_output();
    os::watch_for_forks();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        *lock(&PANIC_PLACE) = panic.location().map(ToString::to_string);
        report(panic);
    }));
}

fn serve(mut joined: join::Joined, ranks: Option<Ranks>, run: Option<u64>) -> ! {
    let (mut entry, secret) = (joined.entry.take(), joined.rejoin.dialler.secret.clone());
    let registry = Registry::get().for_handle(&mut entry);
    let driver = DRIVER.get_or_init(|| Driver::new(joined, registry));
    driver.start_supervisor();

    let mut object = Object {
        entry,
        runner: Runner {
            state: State::default(),
            ranks,
        },
        isolation: Isolation::new(run, driver.scratch.clone()),
    };
    object.run_special(registry, Role::Initialize);
    let mut store = Store::new(&driver.shelf, driver.scratch.clone(), secret);
    let mut held = driver.hold();
    loop {
        match held.next() {
            Next::Run(mut task) => {
                drop(held);
                let served = object.run(&mut task, &store);
                held = driver.hold();
                held.machine.finish(task, served);
            }
            Next::Chore(chore) => {
                drop(held);
                object.isolation.leave(&mut object.runner);
                let answer = store.run(*chore);
                held = driver.hold();
                held.machine.finish_chore(answer);
            }
            Next::Close => break,
        }
    }
    drop(held);
    object.run_special(registry, Role::Finalize);
    object.isolation.close(&mut object.runner);
    drop(object.runner.state);
    object.runner.ranks.into_iter().for_each(Ranks::dismiss);
    driver.scratch.remove();
    std::process::exit(0)
}

/// The entry that this worker's handle was made for, and its state.
struct Object {
    entry: Option<String>,
    runner: Runner,
    isolation: Isolation,
}

impl Object {
    fn run(&mut self, task: &mut Task, store: &Store) -> Served {
        let routine = task.offered.routine;
        let refuse = |why: String| Err(Error::new(ErrorKind::UnknownEntry, why).into());
        if routine.kind() == EntryKind::Class && self.entry.as_deref() != Some(routine.entry()) {
            return refuse(format!(
                "this is a method, so it needs a handle made for `{}`",
                routine.entry()
            ));
        }
        if self.lacks_ranks(task.offered) {
            return refuse(
                "it runs under MPI, so its handle needs a number of ranks: in C give \
                 `GRPC_HANDLE_ATTR_MPI_NCPUS` or `mpi_runNoOfCPUs`, in Python \
                 `site.options(ranks=...)`, in a shell `--ranks`, and in Rust `Site::with_ranks`"
                    .to_owned(),
            );
        }
        let (offered, runner) = (task.offered, &mut self.runner);
        let place = (self.isolation).place(offered, task.label, runner.ranks.is_some())?;
        let how = (place, task.label);
        if task.bindings.is_empty() {
            return (self.isolation).run(how, offered, runner, &mut task.activation.values);
        }
        let signature = Signature::of(routine.method());
        let loan = store.lend(signature, &task.bindings, &mut task.activation)?;
        (self.isolation).run(how, offered, runner, &mut task.activation.values)?;
        // It may have stopped halfway, and the calls behind it must not find that.
        if is_cancelled() {
            return Ok(());
        }
        Ok(store.keep(signature, &task.bindings, &mut task.activation, loan)?)
    }

    fn lacks_ranks(&self, offered: &Offered) -> bool {
        offered.routine.backend() != Backend::Normal && self.runner.ranks.is_none()
    }

    fn run_special(&mut self, registry: &'static Registry, role: Role) {
        let special = (self.entry.as_ref()).and_then(|entry| registry.special(entry, role));
        let Some(offered) = special.filter(|offered| !self.lacks_ranks(offered)) else {
            return;
        };
        let (isolation, runner) = (&mut self.isolation, &mut self.runner);
        let place = isolation.place(offered, None, runner.ranks.is_some());
        let served = (place.map_err(Fault::from))
            .and_then(|place| isolation.run((place, None), offered, runner, &mut []));
        if let Err(Fault::Failed(error)) = served {
            eprintln!("ninf: {}: {error}", offered.routine);
            std::process::exit(1);
        }
    }
}

fn running_scalars() -> Vec<Option<i64>> {
    (DRIVER.get()).map_or_else(Vec::new, |driver| driver.hold().machine.scalars())
}

/// Fails the running call, whose routine is ending the process, and turns all others away until
/// the pool has let this worker go.
fn give_notice(error: Error) {
    let Some(driver) = DRIVER.get() else { return };
    let mut held = driver.hold();
    held.machine.finish_chore(Err(error));
    loop {
        let kind = match held.next() {
            Next::Run(_) => ErrorKind::Spent,
            Next::Chore(_) => ErrorKind::DataLost,
            Next::Close => break,
        };
        let error = Error::new(kind, "a routine has ended its worker");
        held.machine.finish_chore(Err(error));
    }
    driver.scratch.remove();
    // The routine's own status would fail the pool's close.
    os::exit_at_once(0)
}

/// Runs a method in this process.
fn invoke(offered: &Offered, state: &mut State, values: &mut [Value]) -> Served {
    let served = match offered.code {
        Code::Native(method) => {
            native::invoke(method, offered.routine.method(), values).map_err(Fault::from)
        }
        Code::Rust(glue) => catch_unwind(AssertUnwindSafe(|| glue(state, values)))
            .unwrap_or_else(|panic| Err(caught(panic))),
        Code::Unusable(why) => Err(Error::new(ErrorKind::UnknownEntry, why).into()),
    };
    os::flush_c_output();
    if let Code::Rust(_) = offered.code {
        let _ = std::io::Write::flush(&mut std::io::stdout());
    }
    // A child that returns from the routine too must not reply in its parent's place.
    if os::is_forked_child() {
        os::exit_at_once(0);
    }
    served
}

/// A failed callback unwinds with a [`Fault`]; anything else is the routine's own panic.
fn caught(panic: Box<dyn Any + Send>) -> Fault {
    panic.downcast().map_or_else(
        |panic| {
            let place = lock(&PANIC_PLACE)
                .take()
                .map(|place| format!(" at {place}"))
                .unwrap_or_default();
            let message = format!(
                "the routine panicked{place}: {}",
                crate::panic_message(&*panic)
            );
            Error::new(ErrorKind::Panicked, message).into()
        },
        |fault| *fault,
    )
}

/// Runs the client's callback at position `param` of the running call, from any thread.
pub(crate) fn call_back<'a>(
    param: usize,
    args: impl FnOnce(Signature<'_>) -> Result<Vec<Arg<'a, 'a>>>,
) -> Result<Vec<Value>> {
    if let Some(worker) = isolation::worker() {
        return worker.call_back(param, args);
    }
    if mpi::is_follower() {
        let why = "only rank 0 can make a callback; broadcast its results from there";
        return Err(Error::new(ErrorKind::Callback, why));
    }
    let driver = DRIVER
        .get()
        .filter(|_| !os::is_forked_child())
        .ok_or_else(|| Error::new(ErrorKind::Callback, "no call is running"))?;
    let mut held = driver.hold();
    let stores = held.machine.ask(param, args)?;
    let results = held.drive_until(machine::Machine::take_answer);
    // Decoding may run the user's code, during which heartbeats must go on.
    drop(held);
    results?.deliver(stores)
}
