//! A module's interface as generated code holds it: read once, on first use.

use std::sync::OnceLock;

use ninf_model::{Entry, Interface};

use super::{NativeModule, Offer, register};
use crate::Routine;

/// The entries of one IDL file, or the one of a `#[ninf_remote]` item.
pub struct Module {
    origin: Origin,
    loaded: OnceLock<(Interface, Vec<Routine>)>,
}

enum Origin {
    Description(&'static str),
    /// Only the compiler knows what a Rust type is, so the entry is put together from traits.
    Built(fn() -> Entry),
}

/// Adds a module that is all C, for a program with no generated Rust. Call it before serving.
pub fn register_native(native: &'static NativeModule, description: &'static str) {
    register(Offer {
        module: Box::leak(Box::new(Module::described(description))),
        native: Some(native),
        rust: &[],
    });
}

impl Module {
    /// A module of one entry.
    pub const fn built(entry: fn() -> Entry) -> Self {
        Self {
            origin: Origin::Built(entry),
            loaded: OnceLock::new(),
        }
    }

    /// A module from the compiler's description.
    pub const fn described(description: &'static str) -> Self {
        Self {
            origin: Origin::Description(description),
            loaded: OnceLock::new(),
        }
    }

    /// The method at `index`, counting across all entries.
    pub fn routine(&self, index: usize) -> &Routine {
        &self.routines()[index]
    }

    pub(crate) fn routines(&self) -> &[Routine] {
        &self.load().1
    }

    pub(crate) fn interface(&self) -> &Interface {
        &self.load().0
    }

    fn load(&self) -> &(Interface, Vec<Routine>) {
        self.loaded.get_or_init(|| {
            let interface = match self.origin {
                // The compiler wrote this text, so a fault in it is a fault in Ninf.
                Origin::Description(text) => {
                    Interface::from_description(text).unwrap_or_else(|error| panic!("{error}"))
                }
                Origin::Built(entry) => Interface::new(vec![entry()]),
            };
            let routines = interface
                .entries
                .iter()
                .flat_map(|entry| entry.methods.iter().map(move |m| Routine::new(entry, m)))
                .collect();
            (interface, routines)
        })
    }
}
