//! `libninf`: Ninf-G's C API as a skin on `ninf_runtime::grpc`, and the way into a C server.
//!
//! The functions are declared in `ninf-idl/include/grpc.h`. A pointer that may be NULL is an
//! `Option<&T>` here, and all share one safety contract: the caller passes what the manual says.
#![allow(unsafe_code)]

mod arguments;
mod attributes;
mod callbacks;
mod calls;
mod data;
mod detached;
mod errors;
mod farm;
mod handles;
mod info;
mod life_cycle;
mod pointers;
mod serve;
mod sessions;
mod signals;
mod stacks;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
