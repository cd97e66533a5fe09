//! What an agent needs of a pool: its description, word of what it sends, and one of its workers.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Engine, MarshalledCall, PoolOptions};
use crate::client::Worker;
use crate::{Error, Result, Site};

/// Is told the key of a map's task that must not run twice, before that is sent. After an error it is
/// not sent, and the worker is given up.
pub(crate) type SendHook = Box<dyn Fn(usize) -> Result<()> + Send>;

/// The options of a pool that matter to its copy in an agent.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sizing {
    pub most: usize,
    retries: u32,
    idle_timeout: Duration,
}

impl Sizing {
    pub fn options(self) -> PoolOptions {
        let mut options = PoolOptions::new(self.most).retries(self.retries);
        // An agent waits for days on a login node, where it must cost next to nothing.
        (options.is_listed, options.config.upkeep) = (false, 1.0);
        options.idle_timeout(self.idle_timeout)
    }
}

impl PoolOptions {
    /// A task that is not repeatable is sent only to an idle worker, even on this machine.
    pub(crate) fn sending_singly(self) -> Self {
        Self {
            sends_singly: true,
            ..self
        }
    }

    pub(crate) fn sizing(&self) -> Sizing {
        Sizing {
            most: self.config.most.min(self.share),
            retries: self.config.retries,
            idle_timeout: Duration::try_from_secs_f64(self.config.idle_timeout)
                .unwrap_or(Duration::MAX),
        }
    }
}

impl Engine {
    /// The pool's one site, its size, and the calls that each of its workers runs first.
    pub fn describe(&self) -> Result<(Site, Sizing, Vec<Arc<MarshalledCall>>)> {
        let state = self.lock();
        let why = match &state.places[..] {
            _ if state.is_closed => return Err(state.closed()),
            _ if state.setups.iter().any(|it| it.dependencies.is_some()) => {
                "a data handle ends with this program, and the pool was set up with one; pass the \
                 data itself"
            }
            [only] => {
                let site = only.site.with_timeouts(state.timeouts);
                return Ok((site, state.options.sizing(), state.setup_calls()));
            }
            _ => "an agent serves one site, and this pool has several; detach on each separately",
        };
        Err(Error::argument(why))
    }

    pub fn sites(&self) -> Vec<Site> {
        self.lock()
            .places
            .iter()
            .map(|it| it.site.clone())
            .collect()
    }

    pub fn on_send(&self, hook: SendHook) {
        self.lock().on_send = Some(hook);
    }

    /// Removes the idle worker that has the most walltime left. The pool starts another in its place.
    pub fn take_idle_worker(&self) -> Option<Arc<Worker>> {
        let mut state = self.lock();
        let idle = (state.members.iter())
            .filter(|(_, it)| it.host.is_some() && it.flight.is_empty() && it.worker.is_ready());
        let id = idle.max_by_key(|(_, it)| it.worker.time_left())?.0;
        state.schedule.remove_worker(id);
        state.members.remove(id).map(|it| it.worker)
    }
}
