//! The [`Service`] of the Rust, C, C++ and Fortran routines that are linked into this program, and
//! of the programs that its IDL files run.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use ninf_model::{Backend, Interface};

use super::command::Commands;
use super::isolation::{Isolation, Place, Runner};
use super::join::Invitation;
use super::mpi::Ranks;
use super::object::Life;
use super::registry::{Code, CompiledMethod};
use super::{Fault, Offered, Registry, Served, Service, backtrace, native};
use crate::wire::Label;
use crate::{Error, ErrorKind, Result, Value, lock, os};

/// Where the last panic happened, which its payload does not say.
static PANIC_PLACE: Mutex<Option<String>> = Mutex::new(None);

/// What this program serves when it is a worker.
pub(crate) fn own_interface() -> &'static Interface {
    &Registry::get().catalog.interface
}

/// Serves the linked routines. A worker that a pool has started is given that pool's `run`.
pub(super) fn start(invitation: Invitation, run: Option<u64>, life: Life) -> ! {
    os::line_buffer_c_output();
    os::watch_for_forks();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        *lock(&PANIC_PLACE) = panic.location().map(ToString::to_string);
        report(panic);
    }));
    let ranks = invitation.contact.ranks.and_then(Ranks::start);
    backtrace::print_on_crash();
    let ranks = match ranks {
        Some(ranks) if !ranks.is_first() => {
            drop(invitation);
            ranks.follow()
        }
        ranks => ranks,
    };
    let Some(mut joined) = super::connect(invitation, run.is_some()) else {
        ranks.into_iter().for_each(Ranks::dismiss);
        std::process::exit(0)
    };
    let (registry, state) = (Registry::get(), State::default());
    let catalog = registry.for_handle(&mut joined.entry);
    super::serve(joined, catalog, life, |scratch| Compiled {
        methods: &registry.methods,
        runner: Runner { state, ranks },
        commands: Commands::new(scratch.clone()),
        isolation: Isolation::new(run, scratch),
    })
}

struct Compiled {
    methods: &'static [CompiledMethod],
    runner: Runner,
    commands: Commands,
    isolation: Isolation,
}

impl Service for Compiled {
    type Admission = (&'static CompiledMethod, (Place, Option<Label>));

    #[inline]
    fn admit(&mut self, method: &Offered, label: Option<Label>) -> Result<Self::Admission> {
        let (compiled, has_ranks) = (&self.methods[method.index], self.runner.ranks.is_some());
        if method.routine.backend() != Backend::Normal && !has_ranks {
            let why = "it runs under MPI, so its handle needs a number of ranks: in C give \
                       `GRPC_HANDLE_ATTR_MPI_NCPUS` or `mpi_runNoOfCPUs`, in Python \
                       `site.options(ranks=...)`, in a shell `--ranks`, and in Rust `Site::with_ranks`";
            return Err(Error::new(ErrorKind::UnknownEntry, why));
        }
        let place = match compiled.code {
            Code::Command(_) => Place::Worker,
            _ => self.isolation.place(compiled, label, has_ranks)?,
        };
        Ok((compiled, (place, label)))
    }

    #[inline]
    fn run(&mut self, (compiled, how): Self::Admission, values: &mut [Value]) -> Served {
        match compiled.code {
            Code::Command(command) => {
                Ok((self.commands).run((compiled.routine, command), how.1, values)?)
            }
            _ => self.isolation.run(how, compiled, &mut self.runner, values),
        }
    }

    fn takes_pointers(&self, method: &Offered) -> bool {
        matches!(self.methods[method.index].code, Code::Native(_))
    }

    fn pause(&mut self) {
        self.isolation.leave(&mut self.runner);
    }

    fn close(mut self) {
        self.isolation.close(&mut self.runner);
        drop(self.runner.state);
        self.runner.ranks.into_iter().for_each(Ranks::dismiss);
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

/// Runs a method in this process.
pub(super) fn invoke(compiled: &CompiledMethod, state: &mut State, values: &mut [Value]) -> Served {
    let served = match compiled.code {
        Code::Native(method) => {
            native::invoke(method, compiled.routine.method(), values).map_err(Fault::from)
        }
        Code::Rust(glue) => catch_unwind(AssertUnwindSafe(|| glue(state, values)))
            .unwrap_or_else(|panic| Err(caught(panic))),
        Code::Command(_) => unreachable!("a program needs no isolation, and is run before this"),
        Code::Unusable(why) => Err(Error::new(ErrorKind::UnknownEntry, why).into()),
    };
    os::flush_c_output();
    if let Code::Rust(_) = compiled.code {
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
