//! A routine's signature, which is all that a caller without stubs needs.

use std::fmt;
use std::sync::Arc;

use ninf_model::{Backend, Entry, EntryKind, Interface, Isolation, Method, Type};

use crate::advice::{self, Language};
use crate::wire::{BATCH, DESCRIBE, STORE};
use crate::{Error, ErrorKind};

/// The most entries that an error lists.
const LISTED: usize = 20;

/// A function or a method, to be called without generated stubs.
///
/// Get one from [`Handle::routine`](crate::Handle::routine). It works on any handle whose worker
/// has the same signature.
///
/// ```no_run
/// use ninf_runtime::Arg;
///
/// # fn main() -> ninf_runtime::Result<()> {
/// let handle = ninf_runtime::init()?.site("local")?.with_program("./linalg").handle()?;
/// let x = [3.0, 4.0];
/// // Define norm(IN int n, IN double x[n], OUT double *length)
/// let args = vec![Arg::input(2), Arg::input(&x), Arg::none()];
/// let mut results = handle.routine("linalg/norm")?.remote(&handle, args).call()?;
/// let length: f64 = results.remove(2).get()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Routine(Arc<Inner>);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Inner {
    entry: String,
    kind: EntryKind,
    backend: Backend,
    declines_isolation: bool,
    #[serde(with = "shared")]
    method: Arc<Method>,
    /// What messages and traces call it, in place of its own name.
    shown: Option<String>,
    fingerprint: u64,
}

mod shared {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Arc, Method};

    pub fn serialize<S: Serializer>(method: &Arc<Method>, to: S) -> Result<S::Ok, S::Error> {
        Method::serialize(method, to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Method>, D::Error> {
        Method::deserialize(from).map(Arc::new)
    }
}

/// A routine as a detached run stores it.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct StoredRoutine(Inner);

impl StoredRoutine {
    pub fn of(routine: &Routine) -> Self {
        Self(Inner::clone(&routine.0))
    }

    pub fn routine(&self) -> Routine {
        Routine(Arc::new(self.0.clone()))
    }
}

impl Routine {
    /// One of an entry's methods.
    pub fn new(entry: &Entry, method: &Method) -> Self {
        let (kind, backend, fingerprint) = (entry.kind, entry.backend, entry.fingerprint(method));
        Self(Arc::new(Inner {
            entry: entry.path(),
            kind,
            backend,
            declines_isolation: entry.isolation == Some(Isolation::Declined),
            method: method.clone().into(),
            shown: None,
            fingerprint,
        }))
    }

    /// The same routine for a caller in C or Fortran, whose arrays are memory with no order.
    #[must_use]
    pub fn for_flat_memory(self) -> Self {
        if !self.method().has_unstated_order() {
            return self;
        }
        Self(Arc::new(Inner {
            method: self.method().clone().for_flat_memory().into(),
            ..Inner::clone(&self.0)
        }))
    }

    /// The same routine under another name in messages and traces, for one that runs what it is sent.
    #[must_use]
    pub fn shown_as(&self, name: String) -> Self {
        Self(Arc::new(Inner {
            shown: Some(name),
            ..Inner::clone(&self.0)
        }))
    }

    /// The call that every worker answers with its interface.
    pub(crate) fn describe() -> Self {
        Self::built_in("asking for the interface", DESCRIBE)
    }

    /// One that the worker answers itself, with bytes.
    pub(crate) fn built_in(name: &str, fingerprint: u64) -> Self {
        Self(Arc::new(Inner {
            entry: name.to_owned(),
            kind: EntryKind::Function,
            backend: Backend::Normal,
            declines_isolation: false,
            method: Method::new(Method::DEFAULT, Vec::new()).into(),
            shown: None,
            fingerprint,
        }))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        matches!(self.fingerprint(), DESCRIBE | STORE | BATCH)
    }

    /// The call that carries a batch of this routine's tasks.
    pub(crate) fn batch(&self) -> Self {
        Self::built_in(&self.to_string(), BATCH)
    }

    /// Whether the two are clones of one.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn is_batch(&self) -> bool {
        self.fingerprint() == BATCH
    }

    /// Whether it is a request to a worker's store of data.
    pub(crate) fn is_operation(&self) -> bool {
        self.fingerprint() == STORE
    }

    /// Notes in the error that this routine's entry was called.
    pub(crate) fn mark<E>(&self, error: Error<E>) -> Error<E> {
        match self.is_built_in() {
            true => error,
            false => error.in_entry(self.entry()),
        }
    }

    /// For messages: its callback at this position among the parameters.
    pub(crate) fn name_callback(&self, position: usize) -> String {
        let name = self.method().params.get(position).map_or("", |it| &it.name);
        format!("the callback `{name}` of {self}")
    }

    /// Its entry, as `module/name`.
    pub fn entry(&self) -> &str {
        &self.0.entry
    }

    /// Its name, parameters and description.
    pub fn method(&self) -> &Method {
        &self.0.method
    }

    pub(crate) fn has_callbacks(&self) -> bool {
        (self.method().params.iter()).any(|param| matches!(param.ty, Type::Callback(_)))
    }

    pub(crate) fn kind(&self) -> EntryKind {
        self.0.kind
    }

    pub(crate) fn backend(&self) -> Backend {
        self.0.backend
    }

    pub(crate) fn declines_isolation(&self) -> bool {
        self.0.declines_isolation
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    /// Why a worker with this interface does not know the routine.
    pub(crate) fn explain_unknown(&self, theirs: &Interface) -> Error {
        let Some(entry) = theirs.entry(self.entry()) else {
            return no_such_entry(theirs, self.entry());
        };
        let ours = self.method();
        let Some(method) = entry.methods.iter().find(|method| method.name == ours.name) else {
            let names: Vec<&str> = entry
                .methods
                .iter()
                .map(|method| method.name.as_str())
                .collect();
            let message = format!(
                "the worker's `{}` has no such method; it has: {}",
                self.entry(),
                names.join(", ")
            );
            return Error::new(ErrorKind::UnknownEntry, message);
        };
        let difference = ours.difference("the client", method, "the worker");
        let message = format!(
            "{}; one of them was not rebuilt after a change, so rebuild both from the same source\
             \n    client: ({})\n    worker: ({})",
            difference
                .as_deref()
                .unwrap_or("it is a function on one side and a class on the other"),
            ours.params_to_idl(),
            method.params_to_idl()
        );
        Error::new(ErrorKind::SignatureMismatch, message)
    }
}

pub(crate) fn no_such_entry(interface: &Interface, path: &str) -> Error {
    let mut names: Vec<String> = interface
        .entries
        .iter()
        .take(LISTED)
        .map(Entry::path)
        .collect();
    match interface.entries.len() {
        0 => names.push("nothing".to_owned()),
        1..=LISTED => {}
        count => names.push(format!("and {} more", count - LISTED)),
    }
    let paths: Vec<String> = interface.entries.iter().map(Entry::path).collect();
    let (module, name) = path.split_once('/').unwrap_or((path, ""));
    let advice = match &interface.entries[..] {
        all if all.iter().any(|entry| entry.module == module) => {
            match crate::config::suggestion(path, paths.iter().map(String::as_str)) {
                near if near.is_empty() => {
                    ". If the entry is new, the server was not rebuilt".into()
                }
                near => near,
            }
        }
        [only] if only.name == name && advice::language() != Language::Rust => format!(
            ", as ({}). Another module's `_stub_{name}` may have replaced this one's. It is called \
             in its place only if a .nrf or .ngdef file has the same signature for `{path}`; build \
             each module in a folder of its own",
            Vec::from_iter(only.methods.iter().map(Method::params_to_idl)).join("), (")
        ),
        _ => format!(". {}", advice::other_program()),
    };
    let names = names.join(", ");
    let message = format!("the worker has no entry `{path}`; it serves {names}{advice}");
    Error::new(ErrorKind::UnknownEntry, message)
}

/// `module/function`, or `module/class.method`.
impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.shown, self.kind()) {
            (Some(name), _) => f.write_str(name),
            (_, EntryKind::Function) => f.write_str(self.entry()),
            (_, EntryKind::Class) => write!(f, "{}.{}", self.entry(), self.method().name),
        }
    }
}

impl fmt::Debug for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}({})", self.method().params_to_idl())
    }
}
