//! The routines that were linked into this program.

use std::collections::BTreeMap;
use std::env::args_os;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use ninf_model::{Interface, Isolation, Role};

use super::mpi::Table;
use super::native::{Effects, NativeMethod, NativeModule, SeedFortran};
use super::{Served, State};
use crate::stub::Module;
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

#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub interface: Interface,
    methods: BTreeMap<u64, Offered>,
    /// That of the first entry that has one.
    pub mpi: Option<&'static Table>,
}

#[derive(Clone, Copy)]
pub(crate) struct Offered {
    pub routine: &'static Routine,
    pub code: Code,
    /// For an entry with an MPI or BLACS back end.
    pub mpi: Option<&'static Table>,
    pub effects: Effects,
    pub seed_fortran: Option<SeedFortran>,
}

#[derive(Clone, Copy)]
pub(crate) enum Code {
    Native(NativeMethod),
    Rust(Glue),
    /// Why it cannot be run.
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
                entry.isolation = effects.map(|(effects, reason, _)| match effects {
                    _ if effects.is_isolated() => Isolation::Isolated(reason),
                    _ if effects.is_declined() => Isolation::Declined,
                    _ => Isolation::Stateless,
                });
                first += entry.methods.len();
                registry.interface.entries.push(entry);
            }
            for (index, routine) in offer.module.routines().iter().enumerate() {
                let rust = offer
                    .rust
                    .iter()
                    .find(|(at, _)| *at == index)
                    .map(|(_, glue)| Code::Rust(*glue));
                let code = rust.or_else(|| offer.native?.method(index).map(Code::Native));
                let code = code.unwrap_or(Code::Unusable(
                    "its code was built by another release of Ninf; rebuild it",
                ));
                let mpi = offer.native.and_then(|native| native.mpi(index));
                registry.mpi = registry.mpi.or(mpi);
                let (effects, _, seed_fortran) = (offer.native.and_then(|it| it.effects(index)))
                    .unwrap_or((Effects::DECLINED, String::new(), None));
                registry
                    .methods
                    .entry(routine.fingerprint())
                    .and_modify(|first| {
                        first.code =
                            Code::Unusable("the worker's program defines it twice; rename one")
                    })
                    .or_insert(Offered {
                        routine,
                        code,
                        mpi,
                        effects,
                        seed_fortran,
                    });
            }
        }
        registry
            .interface
            .entries
            .sort_by(|a, b| (&a.module, &a.name).cmp(&(&b.module, &b.name)));
        registry
    }

    /// The registry that serves a handle made for `entry`.
    ///
    /// `ng_gen` names an executable after its entry alone, so one module's stub can replace
    /// another's, and Ninf-G ran it all the same. Such a stub also answers to the other module's
    /// name, for the same signatures only. `entry` is then changed to the stub's own.
    pub fn for_handle(&'static self, entry: &mut Option<String>) -> &'static Self {
        let asked = entry.as_ref().and_then(|path| path.split_once('/'));
        let (Some((module, name)), [own]) = (asked, &self.interface.entries[..]) else {
            return self;
        };
        let is_stub = |program| Path::new(&program).ends_with(format!("_stub_{name}"));
        if name != own.name || module == own.module || !args_os().next().is_some_and(is_stub) {
            return self;
        }
        let (mut replaced, mut registry) = (own.clone(), self.clone());
        replaced.module = module.to_owned();
        for method in &own.methods {
            let offered = self.find(own.fingerprint(method));
            (registry.methods).extend(offered.map(|it| (replaced.fingerprint(method), *it)));
        }
        *entry = Some(own.path());
        Box::leak(Box::new(registry))
    }

    pub fn find(&self, fingerprint: u64) -> Option<&Offered> {
        self.methods.get(&fingerprint)
    }

    /// The first method of `entry` that has this role.
    pub fn special(&self, entry: &str, role: Role) -> Option<&Offered> {
        let entry = self.interface.entry(entry)?;
        let method = entry
            .methods
            .iter()
            .find(|method| method.role == role && method.params.is_empty())?;
        self.find(entry.fingerprint(method))
    }
}
