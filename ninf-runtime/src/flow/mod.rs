//! Data handles: the client's record of data that lives elsewhere.
//!
//! A [`DataHandle`] is a variable. Each value that it has had is a [`datum`], which never changes,
//! so a call waits only for the calls that make its inputs. A datum has [`replica`]s on workers,
//! each of which is a [`remote_store`]. A call's [`dependencies`] names the datums that it reads and makes, and
//! [`route`] says how one gets to a worker. The pool does the scheduling, for plain handles too.

mod datum;
mod dependencies;
mod handle;
mod lineage;
mod reference;
mod remote_store;
mod replica;
mod route;
mod saved;
mod traffic;
mod transfer;

pub(crate) use datum::{Datum, Readiness, Waiter};
pub(crate) use dependencies::refuse_size;
pub(crate) use dependencies::{DataDependencies, PendingDependencies, has_handles};
pub use handle::{DataHandle, DataInfo, DataMode, DataType};
pub(crate) use handle::{Keeper, Keeps};
pub(crate) use lineage::Recipe;
pub(crate) use remote_store::{RemoteStore, StoreGuard};
pub(crate) use replica::{Incoming, Replica, Use};
pub(crate) use route::{DataRoute, Payload, Way};
pub(crate) use saved::Saved;
pub use traffic::Traffic;
pub(crate) use traffic::{Counters, Move};

/// A number that nothing else in this process has, and that is above all earlier ones.
pub(crate) fn serial() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering};
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
