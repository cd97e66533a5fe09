//! What a handle or a call can ask for beyond the configuration.

use std::time::Duration;

/// When an asynchronous call returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transfer {
    /// Once the worker has connected and has been sent the inputs.
    #[default]
    Wait,
    /// At once. The inputs must stay as they are until the session has been waited for.
    NoWait,
    /// At once, after copying the inputs.
    Copy,
}

/// How to make a handle. What is `None` comes from the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HandleAttributes {
    /// A server of the configuration, or a Ninf site. `None` is the first that has the function.
    pub server: Option<String>,
    /// The function or class, as `module/name`.
    pub function: Option<String>,
    /// The port of the server's launch service, or 0 for the usual one.
    pub port: Option<u16>,
    /// Such as `jobmanager-sge`.
    pub job_manager: Option<String>,
    /// The subject of a Globus gatekeeper's certificate.
    pub subject: Option<String>,
    /// The time limit on the worker's connecting, queues included. `Duration::MAX` is none.
    pub start_timeout: Option<Duration>,
    /// The time limit on each call, from when its turn has come. `Duration::MAX` is none.
    pub execution_timeout: Option<Duration>,
    /// How long the worker may be silent. `Duration::MAX` is for ever.
    pub heartbeat_timeout: Option<Duration>,
    /// How long a destruct waits for the worker. `Duration::MAX` is for ever.
    pub stop_timeout: Option<Duration>,
    /// The mode of the handle's asynchronous calls.
    pub transfer: Option<Transfer>,
    /// The batch queue.
    pub queue: Option<String>,
    /// The number of MPI processes.
    pub ranks: Option<u32>,
}

/// How to make a call. What is `None` comes from the handle, and `Duration::MAX` is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionAttributes {
    /// When an asynchronous call returns.
    pub transfer: Option<Transfer>,
    /// The time limit from the start of the call until its results are in.
    pub timeout: Option<Duration>,
    /// The limits on sending arguments, results, a callback's arguments and a callback's results.
    pub transfer_timeouts: [Option<Duration>; 4],
}

impl SessionAttributes {
    pub(super) fn over(self, base: Self) -> Self {
        let limit = |at: usize| self.transfer_timeouts[at].or(base.transfer_timeouts[at]);
        Self {
            transfer: self.transfer.or(base.transfer),
            timeout: self.timeout.or(base.timeout),
            transfer_timeouts: std::array::from_fn(limit),
        }
    }
}
