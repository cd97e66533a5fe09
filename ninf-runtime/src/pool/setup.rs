//! Constructors and `on_every_worker` calls, which the schedule knows as setups.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use ninf_scheduler::{Effect, TaskId, TaskSpec};

use super::graph::Flow;
use super::marshalled::MarshalledCall;
use super::state::State;
use crate::client::worker_call::Outcome;
use crate::flow::DataDependencies;
use crate::{Error, ErrorKind, Result, Stats};

/// A call that every worker runs, with its data handles.
pub(super) struct Setup {
    pub marshalled: Arc<MarshalledCall>,
    pub dependencies: Option<DataDependencies>,
}

impl State {
    /// Refuses a setup during a map, since timing would decide which of its tasks see the setup.
    pub(super) fn refuse_setup(&self) -> Option<Error> {
        let why = "a map on this pool has not ended, so chance would decide which of its tasks \
                   see a call on every worker; make the call before the map or after it, or \
                   `submit` the tasks";
        let mut sweeps = self.sweeps.iter();
        (sweeps.any(|(_, it)| it.has_more || it.journal.is_some())).then(|| Error::argument(why))
    }

    pub(super) fn add_setup(
        &mut self,
        spec: TaskSpec,
        marshalled: &Arc<MarshalledCall>,
        flow: Option<&Flow>,
    ) -> TaskId {
        // A setup that was dropped is never sent again, so its arguments can go.
        for (at, setup) in self.setups.iter_mut().enumerate() {
            if !self.schedule.runs_setup(at) && setup.dependencies.is_none() {
                let old = std::mem::replace(&mut setup.marshalled, self.probe.clone());
                self.to_drop.push(Box::new(old));
            }
        }
        let (marshalled, dependencies) = (
            marshalled.clone(),
            flow.map(|it| it.dependencies.for_good()),
        );
        self.setups.push(Setup {
            marshalled,
            dependencies,
        });
        self.setups_made.store(self.setups.len(), Release);
        self.schedule.add_setup(spec)
    }

    pub(super) fn setup_calls(&self) -> Vec<Arc<MarshalledCall>> {
        let kept = (0..self.setups.len()).filter(|&at| self.schedule.runs_setup(at));
        kept.map(|at| self.setups[at].marshalled.clone()).collect()
    }

    /// Gives a setup's first outcome to its caller. Fails if this worker's outcome differs.
    pub(super) fn set_up(
        &mut self,
        at: usize,
        outcome: Result<Outcome>,
        stats: Stats,
    ) -> Result<()> {
        let effect = match outcome.as_ref().map_err(Error::kind) {
            Ok(Outcome::Returned(_)) => Effect::Returned,
            Ok(_) | Err(ErrorKind::Routine | ErrorKind::Panicked) => Effect::Failed,
            Err(ErrorKind::Timeout | ErrorKind::Cancelled) => Effect::Unknown,
            Err(_) => Effect::None,
        };
        let (caller, agrees) = self.schedule.setup_ended(at, effect);
        let verdict = match &outcome {
            _ if agrees => Ok(()),
            Err(error) => Err(error.clone()),
            Ok(_) => {
                let how = match effect {
                    Effect::Returned => "it succeeded on this worker, and failed on another",
                    _ => "it returned an error on this worker",
                };
                Err(Error::new(ErrorKind::Launch, how).within(&self.setups[at].marshalled.routine))
            }
        };
        if let Some(id) = caller {
            self.finish(id, outcome, stats);
        }
        verdict
    }
}
