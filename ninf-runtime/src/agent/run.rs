//! A detached run, as its owner sees it from any program.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::folder::{OUTPUT, Revive};
use super::gate::{Gate, Report, Request};
use super::plan::{self, Plan};
use super::{Results, State, Status, id};
use crate::client::interrupt;
use crate::config::agents::AgentId;
use crate::{Client, Error, ErrorKind, Result, Routine, Site};

pub(super) const ENCLOSURE: &str = "enclosure";
/// A waiting client asks after the first of these times, and then less often, down to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));

/// Calls that an agent makes, and their results. Dropping this changes nothing on the site.
///
/// Any of its methods starts the agent again, if that has died before its work was done.
#[derive(Clone)]
pub struct Run {
    pub(super) id: AgentId,
    pub(super) gate: Arc<Gate>,
}

impl Client {
    /// The run with this [id](Run::id). It logs in to the run's site, if that is another machine.
    pub fn attach(&self, id: &str) -> Result<Run> {
        let (id, login) = id::parse(id)?;
        let site = self.site_from(id.locate(login, self.config())?);
        let run = Run::new(id, site);
        run.plan().map(|_| run)
    }
}

/// The pauses between the questions of a waiting client.
pub(super) struct Pauses(Duration);

impl Pauses {
    pub fn new() -> Self {
        Self(PAUSES.0)
    }

    pub fn wait(&mut self) -> Result<()> {
        let start = std::time::Instant::now();
        while let Some(left) = self.0.checked_sub(start.elapsed()) {
            std::thread::sleep(interrupt::shorten(Some(left)).unwrap_or(left));
            interrupt::check()?;
        }
        self.0 = self.0.mul_f64(1.3).min(PAUSES.1);
        Ok(())
    }
}

/// Ends a run or a named agent, and waits until its jobs have been cancelled.
pub(super) fn cancel(gate: &Gate, id: &AgentId) -> Result<Status> {
    gate.ask::<()>(&Request::Cancel(id.clone()))?;
    let mut pauses = Pauses::new();
    loop {
        let Report { status, .. } = gate.ask(&Request::Look(id.clone(), Revive::Dead))?;
        if status.state.is_over() {
            return Ok(status);
        }
        pauses.wait()?;
    }
}

impl Run {
    pub(super) fn new(id: AgentId, site: Site) -> Self {
        let gate = Gate::to(&id, site).into();
        Self { id, gate }
    }

    /// The text by which any of the user's programs finds it. That holds no secret.
    pub fn id(&self) -> String {
        id::show(&self.id, &self.gate.site().settings().login())
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.within(format_args!("run {}", self.id()))
    }

    pub(super) fn plan(&self) -> Result<Plan> {
        let mut text = Vec::new();
        let fetched = self.gate.fetch(&self.id, plan::FILE.as_ref(), 0, &mut text);
        fetched
            .and_then(|_| Plan::parse(&text))
            .map_err(|it| self.blame(it))
    }

    pub(super) fn look(&self, revive: Revive) -> Result<Report> {
        let request = Request::Look(self.id.clone(), revive);
        let mut report: Report = self.gate.ask(&request).map_err(|it| self.blame(it))?;
        report.status.id = self.id();
        Ok(report)
    }

    /// How it is getting on.
    pub fn status(&self) -> Result<Status> {
        let status = self.gate.ask(&Request::Status(self.id.clone()));
        status
            .map(|it| Status {
                id: self.id(),
                ..it
            })
            .map_err(|it| self.blame(it))
    }

    /// The routine of its first task. A run whose tasks were all refused has none.
    pub fn routine(&self) -> Result<Option<Routine>> {
        let plan = self.plan()?;
        Ok(plan.routines.get(plan.main).map(|it| it.routine()))
    }

    /// Waits until it has finished or has been cancelled. `show` is given each status meanwhile.
    pub fn wait(&self, mut show: impl FnMut(&Status)) -> Result<Status> {
        let (mut revive, mut pauses) = (Revive::Resting, Pauses::new());
        loop {
            let status = self
                .look(std::mem::replace(&mut revive, Revive::Dead))?
                .status;
            show(&status);
            match status.state {
                State::Failed => return Err(self.given_up(&status)),
                state if state.is_over() => return Ok(status),
                _ => pauses.wait()?,
            }
        }
    }

    pub(super) fn given_up(&self, status: &Status) -> Error {
        let why = format!(
            "it cannot go on, and the next wait tries again: {}",
            status.reason
        );
        self.blame(Error::new(ErrorKind::Launch, why))
    }

    /// The result of each task in order, waiting for those that have not ended.
    pub fn results(&self) -> Result<Results> {
        Results::new(self.clone(), true)
    }

    /// As [`results`](Self::results), without a wait. A task that has not ended gives the error
    /// [`Cancelled`](ErrorKind::Cancelled).
    pub fn results_so_far(&self) -> Result<Results> {
        Results::new(self.clone(), false)
    }

    /// Copies what its workers have printed so far.
    pub fn output(&self, to: &mut dyn Write) -> Result<()> {
        for generation in 1..=self.look(Revive::Dead)?.logs.len() {
            let name = Path::new(&generation.to_string()).join(OUTPUT);
            match self.gate.fetch(&self.id, &name, 0, to) {
                // An agent that never started has no such file.
                Err(error) if error.kind() != ErrorKind::File => return Err(self.blame(error)),
                _ => {}
            }
        }
        Ok(())
    }

    /// The text that [`Handover::note`](super::Handover::note) was given.
    pub fn note(&self) -> Result<String> {
        Ok(self.plan()?.note)
    }

    /// Copies the file that [`Handover::enclose`](super::Handover::enclose) was given.
    pub fn enclosure(&self, to: &mut dyn Write) -> Result<()> {
        let fetched = self.gate.fetch(&self.id, ENCLOSURE.as_ref(), 0, to);
        fetched.map(drop).map_err(|it| self.blame(it))
    }

    /// Ends it and its jobs, and waits for that. The results so far can still be collected.
    pub fn cancel(&self) -> Result<Status> {
        let status = cancel(&self.gate, &self.id).map_err(|it| self.blame(it))?;
        Ok(Status {
            id: self.id(),
            ..status
        })
    }

    /// Deletes its inputs and its results. It is an error if it has not ended.
    pub fn remove(&self) -> Result<()> {
        let removed = self
            .gate
            .ask::<bool>(&Request::Remove(self.id.clone(), true));
        removed.map_err(|it| self.blame(it))?;
        self.id.set_bookmark(None);
        self.gate.close();
        Ok(())
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Run").field(&self.id()).finish()
    }
}
