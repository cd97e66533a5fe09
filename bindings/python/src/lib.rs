//! `ninf._native`: all that a call passes through. The classes that users see are in `python/ninf`.
#![cfg(feature = "extension")]

mod arguments;
mod callbacks;
mod caller;
mod convert;
mod data;
mod detached;
mod errors;
mod group;
mod interpreter;
mod options;
mod pending;
mod pickled;
mod results;
mod signature;
mod site;
mod sweep;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        caller::Caller,
        data::Data,
        detached::{Handover, Results, Run},
        group::{Checkpoint, call_each, checkpoint, rollback},
        interpreter::note_fork,
        pending::{Pending, next_ended, wake_collector},
        pickled::journal::{Journal, Record, digest_of_program},
        pickled::worker::{brought_path, call_back, is_cancelled, serve},
        signature::{Signature, read_interface},
        site::Site,
        sweep::Sweep,
        workers::{Roster, Workers},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Never call this with the GIL for a lock that is held while waiting for the GIL.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
