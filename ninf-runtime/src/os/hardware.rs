//! What a worker says of its machine.

use serde::{Deserialize, Serialize};

/// A worker's machine, from [`Handle::machine`](crate::Handle::machine).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Machine {
    /// The cores that it may run on, or that its job asked for.
    pub cores: u32,
    /// The host's memory in bytes, or what its job asked for.
    pub memory: u64,
    /// The host's load average over a minute, at its last heartbeat.
    pub load: f64,
}

impl Machine {
    pub(crate) fn of_this_process() -> Self {
        let system = rustix::system::sysinfo();
        Self {
            cores: rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count()),
            memory: system.totalram.saturating_mul(system.mem_unit.into()),
            // The kernel's fixed point has 16 bits of fraction.
            load: system.loads[0] as f64 / 65_536.0,
        }
    }
}
