//! Makes a pool's status from its state.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{JobStatus, MOST_LISTED, SiteStatus, Status, cut};
use crate::os;
use crate::pool::Engine;
use crate::pool::member::Member;
use crate::pool::state::State;

impl Engine {
    pub fn status(&self) -> Status {
        let mut state = self.lock();
        let mut status = state.tally.clone();
        status.id = state.name.get_or_insert_with(next_name).clone();
        (status.host, status.pid) = (os::host_name(), std::process::id());
        status.site = Vec::from_iter(state.places.iter().map(|it| &*it.spec.name)).join(", ");
        if state.is_closed {
            status.state = super::State::Finished;
        }
        let mut live = (state.tasks.values())
            .filter(|it| it.is_counted())
            .peekable();
        (live.peek()).inspect(|it| status.work = it.marshalled.routine.to_string());
        let untaken = state.sweeps.iter().filter(|it| it.1.has_more);
        let untaken: Option<usize> = untaken.map(|it| it.1.untaken).sum();
        let over = status.done + status.cancelled;
        status.tasks = untaken.map(|it| over.saturating_add((it + live.count()) as u64));
        // A pool may have been idle for hours, which says nothing of its rate.
        let (start, earlier) = state.last_empty;
        let since = (state.first_worker).map_or(0.0, |it| state.now - it.max(start));
        status.forecast(
            status.done - earlier,
            Duration::from_secs_f64(since.max(0.0)),
        );
        (status.waiting, status.sites) = (state.waiting(), state.sites());
        (status.jobs, status.graph) = (state.jobs(), state.task_graph());
        status.started = status.sites.iter().map(|it| it.busy + it.idle).sum();
        status.workers = state.started().take(MOST_LISTED).map(describe).collect();
        drop(state);
        let output = crate::client::recent_output();
        status.output = output.iter().map(|it| cut(it)).collect();
        status
    }

    /// When its first worker started.
    pub fn first_worker(&self) -> Option<Instant> {
        let state = self.lock();
        state.first_worker.map(|it| state.instant(it))
    }
}

fn next_name() -> String {
    static NAMED: AtomicU64 = AtomicU64::new(0);
    match (std::process::id(), NAMED.fetch_add(1, Relaxed) + 1) {
        (pid, 1) => format!("pid {pid}"),
        (pid, pool) => format!("pid {pid}, pool {pool}"),
    }
}

fn minutes_left(member: &Member) -> Option<u64> {
    member.worker.time_left().map(|it| it.as_secs() / 60)
}

fn describe(member: &Member) -> String {
    let doing = match (member.flight.len(), member.workers()) {
        (tasks, workers) if member.agent.is_some() => {
            format!("an agent with {workers} workers and {tasks} tasks")
        }
        (0, _) => "idle".to_owned(),
        _ => "busy".to_owned(),
    };
    let left = minutes_left(member).map(|it| format!(", {it} min of walltime left"));
    let left = left.unwrap_or_default();
    format!("{}: {doing}{left}", member.worker.name())
}

impl State {
    fn started(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|it| it.host.is_some())
    }

    /// What the workers that have not started wait for, with the number that wait for each.
    pub(in crate::pool) fn waiting(&self) -> BTreeMap<String, usize> {
        let mut all = BTreeMap::<String, usize>::new();
        let mut add = |reason: String, count| {
            if all.len() < MOST_LISTED || all.contains_key(&reason) {
                *all.entry(reason).or_default() += count;
            }
        };
        for member in self.members.values() {
            match member.agent.as_ref().map(|it| &it.report.waiting) {
                Some(theirs) if !theirs.is_empty() => {
                    (theirs.iter()).for_each(|(reason, count)| add(cut(reason), *count));
                }
                _ if member.host.is_some() => {}
                _ => {
                    let reason = member.worker.pending_reason().map(|it| cut(&it));
                    add(reason.unwrap_or_else(|| "starting".to_owned()), 1);
                }
            }
        }
        all
    }

    fn sites(&self) -> Vec<SiteStatus> {
        let mut all = Vec::from_iter(self.places.iter().map(|it| SiteStatus {
            name: it.spec.name.clone(),
            lost: it.summary.lost,
            ..SiteStatus::default()
        }));
        for member in self.members.values() {
            // An agent gives each idle worker a task before it gives any worker a second.
            let (site, busy) = (&mut all[member.site], member.flight.len());
            site.busy += busy.min(member.workers());
            site.idle += member.workers().saturating_sub(busy);
            let theirs = member
                .agent
                .iter()
                .flat_map(|it| it.report.waiting.values());
            site.waiting += theirs.sum::<usize>().max(member.host.is_none().into());
        }
        all
    }

    pub(in crate::pool) fn jobs(&self) -> Vec<JobStatus> {
        let mut all = Vec::<JobStatus>::new();
        let is_batch = |it: &&Member| self.places[it.site].site.settings().is_batch();
        for member in self.started().filter(is_batch) {
            let site = &self.places[member.site].spec.name;
            let jobs = match &member.agent {
                Some(agent) => agent.report.jobs.clone(),
                None => Vec::from_iter(member.worker.job().map(|id| (id, 1, minutes_left(member)))),
            };
            for (id, workers, minutes_left) in jobs {
                match all.iter().position(|it| it.id == id && it.site == *site) {
                    Some(at) => all[at].workers += workers,
                    None if all.len() == MOST_LISTED => {}
                    None => all.push(JobStatus {
                        site: site.clone(),
                        id,
                        workers,
                        minutes_left,
                    }),
                }
            }
        }
        all
    }
}
