//! The worker: one thread that reads a call, runs it and replies.
//!
//! This module serves any [`Service`]. The routines that are linked into the program are one, which
//! is in [`compiled`] with its [`registry`], [`native`], [`command`], [`isolation`] and [`mpi`].

mod backtrace;
mod batch;
pub(crate) mod brought;
mod build;
pub(crate) mod command;
mod compiled;
mod contact;
pub(crate) mod debugger;
mod dial;
mod driver;
mod events;
pub(crate) mod identity;
mod isolation;
mod join;
pub(crate) mod machine;
mod module;
mod mpi;
mod native;
mod object;
pub(crate) mod process;
mod registry;
mod rejoin;
mod service;
pub(crate) mod stderr;
mod stubrc;
mod uplink;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use ninf_model::{EntryKind, Role};

pub(crate) use backtrace::HEADING as BACKTRACE_HEADING;
pub use compiled::State;
pub(crate) use compiled::own_interface;
pub(crate) use contact::{CONTACT_VARIABLE, Contact};
pub(crate) use isolation::POOL_VARIABLE;
pub(crate) use join::UNREACHABLE;
pub use module::{Module, register_native};
pub(crate) use mpi::RANK_STOPPED;
pub use native::NativeModule;
pub(crate) use object::{RESTORE, RESTORE_VARIABLE, SAVE};
pub(crate) use registry::Registry;
pub use registry::{Glue, Offer, register};
pub(crate) use service::Catalog;
pub use service::{Fault, Offered, Served, Service};
pub(crate) use stubrc::CORE_VARIABLE;
pub(crate) use uplink::{Received, Uplink};

use self::driver::Driver;
use self::join::{Invitation, Joined};
use self::machine::{Next, Task};
use self::object::Life;
use crate::marshal::{self, Signature};
use crate::os::files::Scratch;
use crate::store::Store;
use crate::wire::{Label, Status};
use crate::{Arg, Error, ErrorKind, Result, Routine, Value, os};

static DRIVER: OnceLock<Driver> = OnceLock::new();
/// Runs as the running call is cancelled, under the connection's lock.
pub(crate) static ON_CANCEL: OnceLock<fn()> = OnceLock::new();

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
    debugger::wait_if_asked();
    stubrc::obey();
    let serve = || start(&contact);
    match tokio::runtime::Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        // Leaves the runtime's context, so that routines may use `block_on`.
        Ok(tokio::runtime::RuntimeFlavor::MultiThread) => tokio::task::block_in_place(serve),
        _ => serve(),
    }
}

fn start(contact: &OsStr) -> ! {
    let (invitation, run, life) = take_terms(contact);
    compiled::start(invitation, run, life)
}

/// Reads what the client has left in the environment. A service may start threads, so this comes first.
fn take_terms(contact: &OsStr) -> (Invitation, Option<u64>, Life) {
    let invitation = Invitation::take(contact).unwrap_or_else(|error| unreachable(error));
    let run = os::take_variable(POOL_VARIABLE).and_then(|it| it.to_str()?.parse().ok());
    let life = Life::new(os::take_variable(RESTORE_VARIABLE).is_some());
    (invitation, run, life)
}

/// Serves another service than the linked routines, if this process was started as a worker.
pub(crate) fn serve_instead<S: Service>(catalog: Catalog, open: impl FnOnce(PathBuf) -> S) {
    let Some(contact) = os::take_variable(CONTACT_VARIABLE) else {
        return;
    };
    let (invitation, _, life) = take_terms(&contact);
    os::watch_for_forks();
    // A service of this kind loads its libraries as it goes, so they do not identify its build.
    let Some(joined) = connect(invitation, false) else {
        std::process::exit(0)
    };
    let catalog = Box::leak(Box::new(catalog));
    serve(joined, catalog, life, |scratch| open(scratch.folder()))
}

/// Connects to the client. It gives `None` if the client no longer needs this worker.
fn connect(invitation: Invitation, is_of_a_pool: bool) -> Option<Joined> {
    join::join(invitation, is_of_a_pool).unwrap_or_else(|error| unreachable(error))
}

fn unreachable(error: Error) -> ! {
    eprintln!("{UNREACHABLE} from {}: {error}", os::host_name());
    std::process::exit(1)
}

/// Answers the client's calls until it closes the handle. `open` makes the service, and is given
/// the worker's folder for temporary files.
fn serve<S: Service>(
    mut joined: Joined,
    catalog: &'static Catalog,
    mut life: Life,
    open: impl FnOnce(Arc<Scratch>) -> S,
) -> ! {
    let (entry, secret) = (joined.entry.take(), joined.rejoin.dialler.secret.clone());
    let log_level = joined.rejoin.terms.log_level;
    let driver = DRIVER.get_or_init(|| Driver::new(joined, catalog));
    driver.start_supervisor();
    events::forward(log_level);

    let (mut service, entry) = (open(driver.scratch.clone()), entry.as_deref());
    let special = |role| catalog.special(entry.filter(|_| S::OWNS_OBJECT)?, role);
    run_special(&mut service, special(Role::Initialize));
    let mut store = Store::new(&driver.stored, driver.scratch.clone(), secret);
    let mut held = driver.hold();
    loop {
        match held.next() {
            Next::Run(mut task) => {
                drop(held);
                let prepared = task.prepare(&driver.workspace).map_err(Fault::from);
                let routine = task.call.0.routine;
                let run = || prepared.and_then(|()| run(&mut service, entry, &mut task, &store));
                let served = match routine.kind() {
                    EntryKind::Class if entry == Some(routine.entry()) => life.run(routine, run),
                    _ => run(),
                };
                let reply = match served {
                    Ok(()) => task.into_reply(&driver.workspace),
                    Err(fault) => {
                        // Its temporary files are deleted here, and not under the lock.
                        drop(task);
                        match fault {
                            Fault::Raised(bytes) => marshal::with_bytes(Status::Raised, bytes),
                            Fault::Failed(error) => Err(error),
                        }
                    }
                };
                held = driver.hold();
                held.machine.finish(reply);
            }
            Next::Batch(tasks) => {
                drop(held);
                let reply = batch::run(
                    &mut service,
                    (catalog, &driver.workspace, &driver.batch),
                    *tasks,
                );
                held = driver.hold();
                held.machine.finish(reply);
            }
            Next::ReceivedOperation(operation) => {
                drop(held);
                service.pause();
                let answer = store.run(*operation);
                held = driver.hold();
                held.machine.finish_operation(answer);
            }
            Next::Close => break,
        }
    }
    drop(held);
    if !life.is_finalized() {
        run_special(&mut service, special(Role::Finalize));
    }
    service.close();
    driver.send_events();
    driver.clean_up();
    std::process::exit(0)
}

/// Runs a call, with the stored data that it names. The handle was made for `entry`.
fn run(
    service: &mut impl Service,
    entry: Option<&str>,
    task: &mut Task<Catalog>,
    store: &Store,
) -> Served {
    let (offered, bindings) = &task.call;
    let routine = offered.routine;
    if routine.kind() == EntryKind::Class && entry != Some(routine.entry()) {
        let why = format!(
            "this is a method, so it needs a handle made for `{}`",
            routine.entry()
        );
        return Err(Error::new(ErrorKind::UnknownEntry, why).into());
    }
    let admission = service.admit(offered, task.label)?;
    if bindings.is_empty() {
        return service.run(admission, &mut task.activation.values);
    }
    let signature = Signature::of(routine.method());
    let takes_pointers = service.takes_pointers(offered);
    let loan = store.lend(signature, bindings, &mut task.activation, takes_pointers)?;
    service.run(admission, &mut task.activation.values)?;
    // A cancelled routine may have stopped halfway, so its outputs are not stored.
    if is_cancelled() {
        return Ok(());
    }
    Ok(store.keep(signature, bindings, &mut task.activation, loan)?)
}

/// Runs an object's initialiser or finaliser. If the service refuses it, it will refuse the
/// object's calls too, and their caller learns why.
fn run_special(service: &mut impl Service, method: Option<&Offered>) {
    if let Some(method) = method
        && let Ok(admission) = service.admit(method, None)
        && let Err(Fault::Failed(error)) = service.run(admission, &mut [])
    {
        eprintln!("ninf: {}: {error}", method.routine);
        std::process::exit(1);
    }
}

/// Visits the pool's tasks of this routine that wait next, for as long as `visit` says so. It stops
/// at one that has stored data, or is larger than `largest`. Their OUT values have not been made.
pub(crate) fn upcoming(
    routine: &Routine,
    largest: u64,
    mut visit: impl FnMut(Label, &[Value]) -> bool,
) {
    let Some(driver) = DRIVER.get() else { return };
    let held = driver.hold();
    held.machine.upcoming().all(|(task, size)| {
        let is_alike =
            task.call.0.routine.fingerprint() == routine.fingerprint() && task.call.1.is_empty();
        let label = task
            .label
            .filter(|it| it.role == crate::wire::Role::Task && is_alike && size <= largest);
        label.is_some_and(|label| visit(label, &task.activation.values))
    });
}

fn running_scalars() -> Vec<Option<i64>> {
    (DRIVER.get()).map_or_else(Vec::new, |driver| driver.hold().machine.scalars())
}

/// Fails the running call, whose routine is ending the process. It then refuses all others until
/// the pool closes this worker.
fn give_notice(error: Error) {
    let Some(driver) = DRIVER.get() else { return };
    let rows = driver.batch.fail(&error);
    let mut held = driver.hold();
    match rows {
        Some(reply) => held.machine.finish(reply),
        None => held.machine.finish_operation(Err(error)),
    }
    loop {
        let kind = match held.next() {
            Next::Run(_) | Next::Batch(_) => ErrorKind::Spent,
            Next::ReceivedOperation(_) => ErrorKind::DataLost,
            Next::Close => break,
        };
        let error = Error::new(kind, "a routine has ended its worker");
        held.machine.finish_operation(Err(error));
    }
    driver.clean_up();
    // The routine's own status would fail the pool's close.
    os::exit_at_once(0)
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
    driver.call_back(param, args)
}
