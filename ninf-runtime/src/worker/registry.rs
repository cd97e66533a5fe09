//! The routines that were linked into this program.

use std::env::args_os;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use ninf_model::{Command, Isolation};

use super::mpi::Table;
use super::native::{Effects, NativeMethod, NativeModule, SeedFortran};
use super::{Catalog, Module, Offered, Served, State};
use crate::{Routine, Value, lock};

static OFFERS: Mutex<Vec<Offer>> = Mutex::new(Vec::new());

/// Generated code that unpacks a call's values, runs a Rust routine and stores its results.
pub type Glue = fn(&mut State, &mut [Value]) -> Served;

/// A module with the code of its methods.
pub struct Offer {
    /// What it serves.
    pub module: &'static Module,
    /// The methods written in C, C++ or Fortran.
    pub native: Option<&'static NativeModule>,
    /// The methods written in Rust, by their number in the module.
    pub rust: &'static [(usize, Glue)],
}

/// Adds a module. This runs before `main`, so it does nothing else.
pub fn register(offer: Offer) {
    lock(&OFFERS).push(offer);
}

#[derive(Default)]
pub(crate) struct Registry {
    pub catalog: Catalog,
    /// The methods, by their index in the catalog.
    pub methods: Vec<CompiledMethod>,
    /// The MPI of the first entry that has one.
    pub mpi: Option<&'static Table>,
}

#[derive(Clone, Copy)]
pub(crate) struct CompiledMethod {
    pub routine: &'static Routine,
    pub code: Code,
    /// Only an entry with an MPI or BLACS back end has this table.
    pub mpi: Option<&'static Table>,
    pub effects: Effects,
    pub seed_fortran: Option<SeedFortran>,
}

#[derive(Clone, Copy)]
pub(crate) enum Code {
    Native(NativeMethod),
    Rust(Glue),
    /// The method runs a program.
    Command(&'static Command),
    /// The method cannot be run, for this reason.
    Unusable(&'static str),
}

impl Registry {
    pub fn get() -> &'static Self {
        static REGISTRY: OnceLock<Registry> = OnceLock::new();
        REGISTRY.get_or_init(|| Self::of(&lock(&OFFERS)))
    }

    pub fn of(offers: &[Offer]) -> Self {
        let mut registry = Self::default();
        for offer in offers {
            let mut first = 0;
            for mut entry in offer.module.interface().entries.iter().cloned() {
                let effects = offer.native.and_then(|native| native.effects(first));
                entry.prints = effects.as_ref().is_some_and(|it| it.0.prints());
                entry.isolation = effects.map(|(effects, reason, _)| match effects {
                    _ if effects.is_isolated() => Isolation::Isolated(reason),
                    _ if effects.is_declined() => Isolation::Declined,
                    _ => Isolation::Stateless,
                });
                if entry.methods.iter().any(|it| it.command.is_some()) {
                    entry.isolation = Some(Isolation::Isolated("it runs a program".into()));
                }
                first += entry.methods.len();
                registry.catalog.interface.entries.push(entry);
            }
            for (index, routine) in offer.module.routines().iter().enumerate() {
                let rust = offer
                    .rust
                    .iter()
                    .find(|(at, _)| *at == index)
                    .map(|(_, glue)| Code::Rust(*glue));
                let code = rust.or(routine.method().command.as_deref().map(Code::Command));
                let code = code.or_else(|| offer.native?.method(index).map(Code::Native));
                let code = code.unwrap_or(Code::Unusable(
                    "its code was built by another release of Ninf; rebuild it",
                ));
                let mpi = offer.native.and_then(|native| native.mpi(index));
                registry.mpi = registry.mpi.or(mpi);
                let (effects, _, seed_fortran) = (offer.native.and_then(|it| it.effects(index)))
                    .unwrap_or((Effects::DECLINED, String::new(), None));
                let index = registry.methods.len();
                let listed = registry.catalog.methods.entry(routine.fingerprint());
                let first = listed.or_insert(Offered { routine, index }).index;
                match registry.methods.get_mut(first) {
                    Some(first) => {
                        first.code =
                            Code::Unusable("the worker's program defines it twice; rename one")
                    }
                    None => registry.methods.push(CompiledMethod {
                        routine,
                        code,
                        mpi,
                        effects,
                        seed_fortran,
                    }),
                }
            }
        }
        registry
            .catalog
            .interface
            .entries
            .sort_by(|a, b| (&a.module, &a.name).cmp(&(&b.module, &b.name)));
        registry
    }

    /// The catalog that serves a handle made for `entry`.
    ///
    /// `ng_gen` names an executable after its entry alone, so one module's stub can replace
    /// another's, and Ninf-G ran it all the same. Such a stub also answers to the other module's
    /// name, for the same signatures only. `entry` is then changed to the stub's own.
    pub fn for_handle(&'static self, entry: &mut Option<String>) -> &'static Catalog {
        let catalog = &self.catalog;
        let asked = entry.as_ref().and_then(|path| path.split_once('/'));
        let (Some((module, name)), [own]) = (asked, &catalog.interface.entries[..]) else {
            return catalog;
        };
        let is_stub = |program| Path::new(&program).ends_with(format!("_stub_{name}"));
        if name != own.name || module == own.module || !args_os().next().is_some_and(is_stub) {
            return catalog;
        }
        let (mut replaced, mut widened) = (own.clone(), catalog.clone());
        replaced.module = module.to_owned();
        for method in &own.methods {
            let offered = catalog.find(own.fingerprint(method));
            (widened.methods).extend(offered.map(|it| (replaced.fingerprint(method), *it)));
        }
        *entry = Some(own.path());
        Box::leak(Box::new(widened))
    }

    pub fn find(&self, fingerprint: u64) -> Option<&CompiledMethod> {
        (self.catalog.find(fingerprint)).map(|it| &self.methods[it.index])
    }
}
