//! Data handles: the client's record of data that lives elsewhere.
//!
//! A [`DataHandle`] is a variable. Each value that it has had is a [`datum`], which never changes,
//! so a call waits only for the calls that make its inputs. A datum has [`replica`]s on workers,
//! each of which is a [`depot`]. A call's [`stake`] names the datums that it reads and makes, and
//! [`route`] says how one gets to a worker. The pool does the scheduling, for plain handles too.

mod datum;
mod depot;
mod handle;
mod lineage;
mod reference;
mod replica;
mod route;
mod stake;
mod traffic;
mod transfer;

pub(crate) use datum::{Datum, Outlook, Waiter};
pub(crate) use depot::{Depot, Tenancy};
pub use handle::{DataHandle, DataInfo, DataMode, DataType};
pub(crate) use handle::{Keeper, Keeps};
pub(crate) use lineage::Recipe;
pub(crate) use replica::{Incoming, Replica, Use};
pub(crate) use route::{Payload, Route, Way};
pub(crate) use stake::refuse_size;
pub(crate) use stake::{Bid, Stake, has_handles};
pub use traffic::Traffic;
pub(crate) use traffic::{Counters, Move};

/// A number that nothing else in this process has, and that is above all earlier ones.
pub(crate) fn serial() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering};
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
