//! A pool's sites, and its workers as they are started, inspected and lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ninf_scheduler::{Fate, Hardware, Launch, Loss, Schedule, SiteSpec, WorkerId, WorkerSpec};

use super::Engine;
use super::member::Member;
use super::state::State;
use crate::client::build::{changed, is_change};
use crate::client::{PlannedSize, Worker};
use crate::error::Cause;
use crate::worker::POOL_VARIABLE;
use crate::{Error, ErrorKind, Machine, Result, Site, Stats, lock};

/// What one of a pool's sites has done so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SiteSummary {
    /// The name that the site was asked for by.
    pub name: String,
    /// The number of workers that it has now, not counting those that are still starting.
    pub workers: usize,
    /// The number of workers that have started.
    pub started: u64,
    /// The number of workers that started and were then lost.
    pub lost: u64,
    /// The launches that failed.
    pub refusals: u64,
    /// The calls that its workers have answered.
    pub calls: u64,
    /// The time in those calls' routines.
    pub busy: Duration,
    /// Why a worker was last lost, or could not be started.
    pub last_error: Option<Error>,
}

pub(super) struct PoolSite {
    pub site: Site,
    /// Where the site's agents run, if the pool has agents.
    pub front: Option<Site>,
    pub spec: SiteSpec,
    pub summary: SiteSummary,
    /// The checksum of each file that its workers have loaded, by that of the file's path.
    build: HashMap<u32, u32>,
}

impl PoolSite {
    pub fn new(site: Site, most: usize) -> Self {
        let spec = SiteSpec {
            name: site.name().to_owned(),
            tags: site.tags(),
            is_local: site.settings().is_local,
            most,
        };
        Self {
            site,
            front: None,
            spec,
            summary: SiteSummary::default(),
            build: HashMap::new(),
        }
    }
}

impl Engine {
    pub fn summaries(&self) -> Vec<SiteSummary> {
        let state = &*self.lock();
        let summary = |(at, place): (usize, &PoolSite)| SiteSummary {
            name: place.spec.name.clone(),
            workers: (state
                .members
                .values()
                .filter(|it| it.site == at)
                .map(Member::workers))
            .sum(),
            refusals: state.schedule.refusals(at),
            ..place.summary.clone()
        };
        state.places.iter().enumerate().map(summary).collect()
    }
}

impl State {
    /// Gives the pool its sites, and the worker that it adopts.
    pub(super) fn open(&mut self, mut places: Vec<PoolSite>) {
        // A worker that is not local is sent only repeatable tasks ahead. A proxy counts on that.
        (places.iter_mut()).for_each(|it| {
            it.spec.is_local &= !self.options.sends_singly && it.site.settings().agent.is_none()
        });
        self.places = places;
        let config = self.arrange_agents();
        self.schedule = Schedule::new(config, self.places.iter().map(|it| it.spec.clone()));
        if let Some(worker) = self.options.adopted.take() {
            let id = self.schedule.add_worker(0, self.now);
            self.add_member(id, worker, 0, self.places[0].site.has_build_changed());
        }
    }

    /// Queues a launch for the pool's thread, which starts it without the lock.
    pub(super) fn launch(&mut self, launch: Launch) {
        match self.agent_site(&launch) {
            Some(Ok(site)) => return self.launches.push((launch, site)),
            Some(Err(error)) => return self.launched(&launch, Err(error), false),
            None => {}
        }
        let site = &self.places[launch.site].site;
        let is_near = |other: &PoolSite| other.site.settings().shares_host(site.settings());
        let near = self
            .places
            .iter()
            .zip(&launch.planned)
            .filter(|it| is_near(it.0));
        let planned_size = PlannedSize {
            on_site: launch.planned[launch.site],
            on_host: (near.map(|it| it.1).sum::<usize>()).min(self.options.config.most)
                * self.options.pools_on_host,
        };
        let run = lock(&self.labels).setup().run.to_string();
        let site = site.shared_among(planned_size).with_env(POOL_VARIABLE, run);
        self.launches.push((launch, site));
    }

    pub(super) fn launched(
        &mut self,
        launch: &Launch,
        workers: Result<Vec<Worker>>,
        is_after_change: bool,
    ) {
        let (result, now) = (
            workers.as_ref().map(drop).map_err(loss_of),
            self.seconds(Instant::now()),
        );
        let (ids, site) = (self.schedule.launched(launch, result, now), launch.site);
        match workers {
            Ok(workers) => (ids.into_iter().zip(workers))
                .for_each(|(id, it)| self.add_member(id, it.into(), site, is_after_change)),
            Err(error) => self.note_error(site, error),
        }
    }

    fn add_member(
        &mut self,
        id: WorkerId,
        worker: Arc<Worker>,
        site: usize,
        is_after_change: bool,
    ) {
        worker.set_timeouts(self.timeouts);
        self.last_member += 1;
        let mut member = Member::new(id, worker, &self.signal);
        (member.number, member.site, member.is_after_change) =
            (self.last_member, site, is_after_change);
        if self.places[site].front.is_some() {
            member.worker.connection.lock().machine.expect_agent();
            member.agent.get_or_insert_default().timeouts = self.timeouts;
        }
        self.members.insert(id, member);
    }

    fn note_error(&mut self, site: usize, error: Error) {
        let place = &mut self.places[site];
        tracing::warn!(site = place.spec.name, %error, "a pool has one worker less");
        self.tally.note_loss(&error.to_string());
        place.summary.last_error = Some(error);
    }

    /// Accepts a worker after its first reply. It is refused if its build may differ from the one
    /// that the pool started with.
    pub(super) fn welcome(&mut self, id: WorkerId) -> Result<()> {
        self.read_report(id);
        let member = &mut self.members[id];
        let (place, worker) = (&mut self.places[member.site], &member.worker);
        if !member.is_after_change && place.site.has_build_changed() {
            let why = "the program changed while a worker was starting";
            return Err(Error::new(ErrorKind::Launch, why));
        }
        let route = worker.route();
        for part in route.iter().flat_map(|it| &it.build) {
            if *place.build.entry(part.path).or_insert(part.content) != part.content {
                let (file, site) = (&part.name, &place.spec.name);
                return Err(changed(format_args!("{file} on the site `{site}`")));
            }
        }
        place.summary.started += u64::from(member.agent.is_none());
        self.first_worker.get_or_insert(self.now);
        member.machine = worker.machine().unwrap_or_default();
        let spec = WorkerSpec {
            host: route.map(|it| it.host().to_owned()).unwrap_or_default(),
            hardware: hardware(member),
            slots: member.workers().max(1),
            launch_time: worker.launch_time().as_secs_f64(),
            end: worker.time_left().map(|it| self.now + it.as_secs_f64()),
        };
        member.host = Some(spec.host.clone());
        let agents_workers = member.agent.as_ref().map(|it| it.report.workers);
        self.schedule.connected(id, spec, self.now);
        agents_workers.inspect(|&it| self.schedule.set_slots(id, it));
        Ok(())
    }

    /// Finds the workers that have died while idle or lost their connection, and frees their data.
    pub(super) fn inspect(&mut self) {
        self.sleep.look();
        let agents = self.members.iter().filter(|it| it.1.agent.is_some());
        for id in Vec::from_iter(agents.map(|it| it.0)) {
            self.read_report(id);
        }
        let mut dead = Vec::new();
        for (id, member) in self.members.iter_mut().filter(|it| it.1.host.is_some()) {
            let is_away = !member.worker.is_ready();
            member.machine = member.worker.machine().unwrap_or(member.machine);
            (self.schedule).update_worker(id, hardware(member), is_away);
            member.free(true);
            if is_away && member.flight.is_empty() {
                dead.extend(member.worker.refusal().map(|it| (id, it)));
            }
        }
        dead.into_iter()
            .for_each(|(id, error)| self.lose(id, error));
        self.warn_of_stall();
    }

    pub(super) fn abandon(&mut self, id: WorkerId) {
        let member = &self.members[id];
        let reason = member.worker.pending_reason().unwrap_or_default();
        let patience = Duration::from_secs_f64(self.options.config.queue_patience);
        let why = format!("a job was moved to another site, after waiting {patience:?} ({reason})");
        self.lose_as(id, Error::new(ErrorKind::StartTimeout, why), Loss::Queued);
    }

    pub(super) fn lose(&mut self, id: WorkerId, error: Error) {
        // Replies are collected first, so that answered calls are neither blamed nor run again.
        let has_all_replies = self.members[id].worker.finish_replies();
        let error = self.take_in(id).err().unwrap_or(error);
        let loss = match loss_of(&error) {
            Loss::Died if !has_all_replies => Loss::Failed,
            loss => loss,
        };
        self.lose_as(id, error, loss);
    }

    fn lose_as(&mut self, id: WorkerId, cause: Error, loss: Loss) {
        let Some(mut member) = self.members.remove(id) else {
            return;
        };
        member.store.take().inspect(|it| it.mark_lost(&cause));
        self.places[member.site].summary.lost += member.workers() as u64;
        if let Some(text) = self.sleep.explain(self.places[member.site].site.settings()) {
            crate::os::streams::write(true, text.as_bytes());
        }
        self.note_error(member.site, cause.clone());
        let worker_call = |at: usize| member.flight.get(at).map(|it| &it.worker_call);
        // A task whose inputs were only lent cannot be sent again, even if it never left.
        let is_lent = member.lent.is_some();
        let has_left = |at| (at == 0 && is_lent) || worker_call(at).is_some_and(|it| it.has_left());
        let fates = self.schedule.lose(id, loss, has_left, self.now);
        let error = |at| worker_call(at).and_then(|it| it.probe(None)?.err());
        let fates = fates
            .into_iter()
            .map(|(at, task, fate)| (task, fate, error(at)));
        let fates = Vec::from_iter(fates);
        drop(member);
        for (task, fate, error) in fates {
            let error = error.unwrap_or_else(|| cause.clone());
            let is_pool = !self.options.config.is_ordered;
            match fate != Fate::Waits && is_pool && error.is_caused_by(Cause::RankStopped) {
                true => self.finish(
                    task,
                    Err(error.with_kind(ErrorKind::Stopped)),
                    Stats::default(),
                ),
                false => self.meet_fate(task, fate, Err(error), Stats::default()),
            }
        }
    }
}

fn hardware(member: &Member) -> Hardware {
    let Machine {
        cores,
        memory,
        load,
    } = member.machine;
    (member.agent.as_ref()).map_or(
        Hardware {
            cores,
            memory,
            load,
        },
        |it| it.hardware(),
    )
}

fn loss_of(error: &Error) -> Loss {
    match error.kind() {
        ErrorKind::WorkerLost | ErrorKind::ObjectLost => Loss::Died,
        _ if is_change(error) => Loss::ForGood,
        _ => Loss::Failed,
    }
}

/// Whether a call's error means that its worker is lost.
pub(crate) fn is_loss(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        WorkerLost
            | ObjectLost
            | HeartbeatTimeout
            | TransferTimeout
            | Protocol
            | Launch
            | StartTimeout
            | Closed
    )
}
