//! Runs numerical routines in other processes, and calls them as if they were local.
//!
//! ```standalone_crate
//! use ninf_runtime::ninf_remote;
//!
//! #[ninf_remote]
//! fn mean(x: &[f64]) -> f64 {
//!     x.iter().sum::<f64>() / x.len() as f64
//! }
//!
//! #[ninf_runtime::main]
//! fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
//!     let handle = client.site("local")?.handle()?;
//!     assert_eq!(mean::remote(&handle, &[1.0, 2.0]).call()?, 1.5);
//!     Ok(())
//! }
//! ```
//!
//! [`main`](macro@main) gives a [`Client`], which gives a [`Site`], which starts workers and gives a [`Handle`]
//! for each. A stub, from [`ninf_remote`] or [`include_idl!`], builds a [`Call`] on a handle.
//! A [`Pool`] takes the same calls, and spreads them over many workers.
//! An [`agent`] runs them while the program is gone, or shares its workers among programs.
//! [`Routine`] and [`dynamic`] make calls without stubs, and [`grpc`] is the GridRPC standard's API.

mod advice;
pub mod agent;
mod call;
mod client;
mod config;
mod data;
pub mod debugger;
pub mod dynamic;
pub mod embed;
mod error;
mod flow;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod grpc;
mod journal;
mod marshal;
mod os;
mod pool;
mod routine;
pub mod service;
mod start;
mod store;
mod stub;
mod timeouts;
mod trace;
mod transport;
mod wire;
mod worker;

use std::any::Any;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use call::{
    AsCompleted, Call, Checkpoint, Deferrable, Group, Handle, Map, MapStream, Object, Pool,
    Session, Target, wait_all, wait_any,
};
pub use client::{Client, Output, Route, Site};
pub use config::Resources;
pub use data::{Arg, Destinations, Element, FromValue, InOut, Input, Letter, Value};
pub use error::{Error, ErrorKind, Result};
pub use flow::{DataHandle, DataInfo, DataMode, DataType, Traffic};
pub use journal::{JournalOptions, OldResults};
pub use ninf_macros::{Data, main, ninf_remote, ninf_test};
pub use ninf_scheduler::Needs;
pub use num_complex::{Complex32, Complex64};
pub use os::Machine;
pub use pool::{Candidate, PoolOptions, RoundRobin, Scheduler, SiteSummary, Soonest, Waiting};
pub use routine::Routine;
pub use start::{init, serve};
pub use stub::plain::{Argument, InFile, InOutFile, OutFile, Serde};
pub use timeouts::Timeouts;
pub use trace::Stats;
pub use worker::is_cancelled;
pub use {ndarray, ninf_model as model};

#[doc(hidden)]
pub mod __private {
    pub use crate::stub::*;
}

/// Includes the stubs that `ninf_idl::compile("NAME.idl")` generated in `build.rs`, as a module
/// named like the file's `Module`. Give the file's name, with or without `.idl`.
///
/// The program then also serves that module's routines.
#[macro_export]
macro_rules! include_idl {
    ($name:literal) => {
        ::core::include!(::core::concat!(
            ::core::env!("OUT_DIR", "call `ninf_idl::compile` in build.rs first"),
            "/ninf/",
            $name,
            ".rs"
        ));
    };
}

/// Locks even after a panic elsewhere: calls must still end and workers must still be stopped.
fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("(no message)")
}
