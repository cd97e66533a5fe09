//! Calls that no present worker can run: finding them a site, or failing them.

use std::time::Instant;

use super::engine::State;
use super::task::Job;
use crate::{Error, ErrorKind};

/// How many waiting calls are checked for needs that no worker meets.
pub(super) const INSPECTED: usize = 256;

impl State {
    /// Whether a worker that the site has, or may yet get, could run the job.
    pub(super) fn may_run(&self, site: usize, job: &Job) -> bool {
        let place = &self.places[site];
        let meets = |machine| {
            (job.wishes.needs.as_ref()).is_none_or(|needs| needs.may_be_met(&place.tags, machine))
        };
        let mut members = self.members.iter().filter(|it| it.site == site).peekable();
        place.most > 0
            && job.site.as_ref().is_none_or(|it| *it == place.summary.name)
            && match members.peek() {
                _ if self.is_starting(site) => meets(None),
                Some(_) => members.any(|it| meets(Some(&it.machine))),
                None => meets(place.machine.as_ref()),
            }
    }

    /// Fails the calls that no site can run. Gives a site that one of the others is waiting for.
    pub(super) fn review_needs(&mut self, now: Instant) -> Option<usize> {
        let mut favoured = None;
        let is_dead = self
            .places
            .iter()
            .all(|it| it.is_hopeless() || it.most == 0);
        let ids = match is_dead {
            true => self.live(|task| task.attempts == 0),
            false => self.ready().take(INSPECTED).collect(),
        };
        for id in ids {
            let Some(task) = self.tasks.get(id) else {
                continue;
            };
            let may_run = |at: usize| self.may_run(at, &task.job);
            let able: Vec<usize> = (0..self.places.len()).filter(|&at| may_run(at)).collect();
            let may_run = |at: usize| able.contains(&at);
            if task.owner.is_none()
                || self
                    .members
                    .iter()
                    .any(|it| it.host.is_some() && may_run(it.site) && it.can_reach(&task.job))
            {
                continue;
            }
            if able.is_empty() {
                let needs = task
                    .job
                    .wishes
                    .needs
                    .as_deref()
                    .cloned()
                    .unwrap_or_default();
                let why = format!("it needs {needs}, which no worker of the pool's sites has");
                self.end(id, Error::new(ErrorKind::Config, why));
            } else if able
                .iter()
                .all(|&at| self.places[at].is_hopeless() && !self.places[at].is_open(now))
            {
                let errors = able
                    .iter()
                    .filter_map(|&at| self.places[at].summary.last_error.as_ref());
                let lines: String = errors.map(|error| format!("\n  {error}")).collect();
                let why = format!("the pool has no worker for it, and cannot start one{lines}");
                self.abort(id, Error::new(ErrorKind::Launch, why));
            } else if (task.job.wishes.needs.is_some() || task.job.site.is_some())
                && !self.members.iter().any(|it| may_run(it.site))
            {
                favoured = favoured.or(able.into_iter().find(|&at| self.places[at].is_open(now)));
            }
        }
        favoured
    }
}
