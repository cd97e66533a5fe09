//! Pools of local workers.

mod agents;
mod batches;
mod choices;
mod faults;
mod maps;
mod sizes;
mod status;

use std::path::Path;

use ninf_runtime::ninf_remote;
use support::*;

#[ninf_remote]
fn square(x: u64) -> u64 {
    x * x
}

/// Its process and its `$PLACE`.
#[ninf_remote]
fn whereabouts() -> (u32, String) {
    let place = std::env::var("PLACE").unwrap_or_default();
    (std::process::id(), place)
}

/// Gives its process once `gate` exists, at once if that is empty.
#[ninf_remote]
fn after(gate: String) -> u32 {
    eventually(|| gate.is_empty() || Path::new(&gate).exists() || ninf_runtime::is_cancelled());
    std::process::id()
}

/// True for only the first that asks.
fn is_first(mark: &str) -> bool {
    std::fs::File::create_new(mark).is_ok()
}
