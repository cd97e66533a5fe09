//! What a worker serves: an interface, and a way to run a call.
//!
//! The protocol, the data store and the [serving loop](super::serve) know only this module. To add
//! a kind of routine, implement [`Service`] as [`compiled`](super::compiled) does.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ninf_model::{Interface, Role};

use super::machine::{Dispatch, Request};
use crate::marshal::Workspace;
use crate::routine::StoredRoutine;
use crate::store::ReceivedOperation;
use crate::store::request::{self, Binding, StoreRequest};
use crate::wire::{Envelope, Label, STORE};
use crate::{Error, Result, Routine, Value, lock};

/// How a routine ended.
pub type Served = std::result::Result<(), Fault>;

/// Why a routine has no results.
pub enum Fault {
    /// Ninf's error.
    Failed(Error),
    /// The routine's own error, encoded.
    Raised(Vec<u8>),
}

impl Fault {
    /// The routine's own error: a `text` for any caller, and the error in its language's encoding.
    pub fn raised(text: &str, encoded: &[u8]) -> Self {
        Self::Raised([&text.len().to_le_bytes(), text.as_bytes(), encoded].concat())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Runs a worker's methods, one at a time, on its main thread.
///
/// A running method may ask [`is_cancelled`](crate::is_cancelled), and reaches its client through
/// [`call_back`](crate::service::call_back).
pub trait Service {
    /// What [`admit`](Self::admit) has decided about a call.
    type Admission;

    /// Whether the worker runs an object's initialiser as it starts, and its finaliser as it ends.
    const OWNS_OBJECT: bool = true;

    /// Agrees to run a call, or says why not. A pool's task has a `label`. This comes before the
    /// call's stored inputs are used up, so a call that is refused can be made again.
    fn admit(&mut self, method: &Offered, label: Option<Label>) -> Result<Self::Admission>;

    /// Runs the call. `values` has one for each parameter, and gets the results.
    fn run(&mut self, admission: Self::Admission, values: &mut [Value]) -> Served;

    /// Whether the method reads its arrays only through raw pointers, as C and Fortran do. Only
    /// then may an array be a mapping of a file that others can change.
    fn takes_pointers(&self, _method: &Offered) -> bool {
        false
    }

    /// Goes back to the work directory, since the store is about to use paths that start there.
    fn pause(&mut self) {}

    /// Ends the service after its last call.
    fn close(self);
}

/// The routines that a pool has described to this process, if it is that pool's agent.
static LEARNED: Mutex<BTreeMap<u64, &'static Offered>> = Mutex::new(BTreeMap::new());

/// A service's interface, as the thread that reads calls needs it. It never changes.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub interface: Interface,
    /// The methods, by the fingerprint that a call names.
    pub methods: BTreeMap<u64, Offered>,
}

/// One of a service's methods.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Offered {
    /// Its signature.
    pub routine: &'static Routine,
    /// The service's own number for it.
    pub index: usize,
}

impl Catalog {
    /// These methods, by their positions. `interface` is what the client is told of them.
    pub fn of(interface: Interface, routines: &'static [Routine]) -> Self {
        let offer = |(index, routine): (_, &'static Routine)| {
            (routine.fingerprint(), Offered { routine, index })
        };
        let methods = routines.iter().enumerate().map(offer).collect();
        Self { interface, methods }
    }

    pub fn find(&self, fingerprint: u64) -> Option<&Offered> {
        (self.methods.get(&fingerprint)).or_else(|| lock(&LEARNED).get(&fingerprint).copied())
    }

    /// The first method of `entry` that has this role.
    pub fn special(&self, entry: &str, role: Role) -> Option<&Offered> {
        let entry = self.interface.entry(entry)?;
        let mut methods = entry.methods.iter();
        let method = methods.find(|method| method.role == role && method.params.is_empty())?;
        self.find(entry.fingerprint(method))
    }
}

impl Dispatch for Catalog {
    /// The method, and the stored data that it reads and writes.
    type Call = (&'static Offered, Vec<Binding>);
    type ReceivedOperation = ReceivedOperation;

    #[inline]
    fn read<'h>(
        &'static self,
        tag: u64,
        envelope: Envelope,
        head: &'h [u8],
        workspace: &Workspace,
    ) -> Result<Request<'h, Self>> {
        let (fingerprint, bindings, values) = match tag {
            STORE => match request::decode(head)? {
                (
                    StoreRequest::Call {
                        fingerprint,
                        bindings,
                    },
                    rest,
                ) => (fingerprint, bindings, rest),
                (StoreRequest::StoreOperation(operation), _) => {
                    let (operation, sinks) =
                        ReceivedOperation::receive(operation, envelope, workspace)?;
                    return Ok(Request::ReceivedOperation(operation, sinks));
                }
            },
            tag => (tag, Vec::new(), head),
        };
        Ok(self
            .find(fingerprint)
            .map_or(Request::Unknown, |offered| Request::Run {
                method: offered.routine.method(),
                bound: bindings.iter().map(Binding::bound).collect(),
                call: (offered, bindings),
                values,
            }))
    }

    fn learn(&self, routine: &[u8]) -> Result<()> {
        let stored = serde_json::from_slice::<StoredRoutine>(routine);
        let routine = stored
            .map_err(|_| Error::protocol("a routine is malformed"))?
            .routine();
        lock(&LEARNED)
            .entry(routine.fingerprint())
            .or_insert_with(|| {
                let routine = Box::leak(Box::new(routine));
                Box::leak(Box::new(Offered { routine, index: 0 }))
            });
        Ok(())
    }

    fn describe(&self) -> String {
        self.interface.to_description()
    }
}
