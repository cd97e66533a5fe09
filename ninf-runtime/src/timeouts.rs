//! The time limits that a site, a handle or a call can set.

use std::time::Duration;

/// Time limits. Those that are not set come from the handle, then the site, then the default.
///
/// `Duration::MAX` means never.
///
/// ```
/// use std::time::Duration;
///
/// let limits = ninf_runtime::Timeouts::new().execution(Duration::from_secs(3600));
/// # let _ = |site: ninf_runtime::Site| {
/// let site = site.with_timeouts(limits);
/// # };
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Timeouts {
    pub(crate) start: Option<Duration>,
    pub(crate) execution: Option<Duration>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) transfer: Option<Duration>,
    pub(crate) grace: Option<Duration>,
    pub(crate) stop: Option<Duration>,
    pub(crate) reconnect: Option<Duration>,
    pub(crate) keeps_worker: Option<bool>,
}

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident $(= $seconds:literal as $effective:ident)?;)*) => {
        impl Timeouts {
            /// None set.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[$doc])*
                #[must_use]
                pub fn $name(self, limit: Duration) -> Self {
                    Self { $name: Some(limit), ..self }
                }

                $(pub(crate) fn $effective(&self) -> Duration {
                    self.$name.unwrap_or(Duration::from_secs($seconds))
                })?
            )*

            /// These, with the gaps filled from `base`.
            pub(crate) fn over(self, base: Self) -> Self {
                Self {
                    keeps_worker: self.keeps_worker.or(base.keeps_worker),
                    $($name: self.$name.or(base.$name)),*
                }
            }

            /// With `true`, a call that times out never ends its worker, so an object stays alive.
            /// The routine is cancelled, and later calls wait until it has returned.
            #[must_use]
            pub fn keep_worker(self, keeps: bool) -> Self {
                Self { keeps_worker: Some(keeps), ..self }
            }
        }
    };
}

limits! {
    /// For a worker to connect, once its job has left the queue; by default a minute. On a call,
    /// how long that call waits for its worker. The error is `StartTimeout`.
    start = 60 as start_limit;
    /// For a call to end, once its turn has come; by default none. The error is `Timeout`.
    execution;
    /// How long a worker may be silent. The error is `HeartbeatTimeout`.
    ///
    /// By default this is ten times the link's longest recent round trip, but at least a minute,
    /// at most ten minutes, and never less than the time allowed to reconnect.
    heartbeat;
    /// How long a transfer may make no progress; by default ten minutes. The error is
    /// `TransferTimeout`.
    transfer = 600 as transfer_limit;
    /// How long a routine may go on after a timeout, a forced cancel or a close, before its
    /// worker is ended; by default two seconds.
    grace = 2 as grace_limit;
    /// For a worker to finalise its object and exit, after a close; by default 30 seconds.
    stop = 30 as stop_limit;
    /// For a worker on another machine to come back after its connection has dropped; by default
    /// two minutes, and zero turns that off. Workers are told it as they start, so only a site's counts.
    reconnect = 120 as reconnect_limit;
}
