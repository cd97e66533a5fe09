//! How many workers a pool has, and where: starting them, replacing them and giving them back.

use alloc::vec::Vec;

use crate::site::Site;
use crate::worker::Worker;
use crate::{Action, Context, Failure, Hardware, Loss, Schedule, TaskSpec, WorkerId};

/// This many waiting tasks are checked for needs that no worker meets.
const INSPECTED: usize = 256;
/// Data is taken to move no faster than this many bytes a second.
const SLOW_RATE: f64 = 2e7;
/// This long before an allocation ends, the driver fetches the data that is still there.
const LAST_MOMENT: f64 = 3.0;

/// A request for workers.
#[derive(Debug, PartialEq)]
pub struct Launch {
    /// The site's position.
    pub site: usize,
    /// How many to start.
    pub count: usize,
    /// How many each site will have when the pool is at its full size.
    pub planned: Vec<usize>,
    /// An agent's first quota.
    quota: usize,
    refusals: u64,
}

impl Schedule {
    /// Says that a launch has given all its workers, or has failed. This gives their ids.
    pub fn launched(
        &mut self,
        launch: &Launch,
        result: Result<(), Loss>,
        now: f64,
    ) -> Vec<WorkerId> {
        let site = &mut self.sites[launch.site];
        site.requested -= launch.count;
        site.promised -= launch.quota;
        if let Err(loss) = result {
            site.failed(launch.refusals, loss == Loss::ForGood, now);
            self.recount_workers();
            return Vec::new();
        }
        let add = |_| {
            let id = self.add_worker(launch.site, now);
            let worker = &mut self.workers.all[id];
            (worker.launch, worker.agent.quota) = (launch.refusals, launch.quota);
            id
        };
        (0..launch.count).map(add).collect()
    }

    /// The number of launches that have failed on the site at this position.
    pub fn refusals(&self, site: usize) -> u64 {
        self.sites[site].refusals
    }

    /// The best that the workers of the site at this position have reported.
    pub fn best_hardware(&self, site: usize) -> Hardware {
        self.sites[site].hardware.unwrap_or_default()
    }

    fn demand(&self) -> usize {
        self.tasks.ready + self.workers.counts.busy + self.demand_above
    }

    /// Whether more tasks are waiting than an elastic pool has workers for.
    pub(crate) fn is_short(&self) -> bool {
        let requested: usize = self.sites.iter().map(|it| it.requested).sum();
        !self.config.has_agents()
            && self.workers.order.len() + requested < self.config.most.min(self.demand())
    }

    fn is_starting(&self, site: usize) -> bool {
        let is_new = |(_, it): (WorkerId, &Worker)| it.site == site && !it.has_served;
        self.sites[site].requested > 0 || self.workers.iter().any(is_new)
    }

    fn ready(&self) -> impl Iterator<Item = &TaskSpec> {
        (self.queue.iter(&self.tasks)).map(|id| &self.tasks.all[id].spec)
    }

    pub(crate) fn upkeep(&mut self, now: f64, context: &impl Context) {
        if self.config.is_ordered {
            return;
        } else if self.config.has_agents() {
            return self.upkeep_agents(now, context);
        }
        let (least, most) = (self.config.least, self.config.most);
        let has_data = |&id: &WorkerId| context.has_only_copies(id, false);
        let wanted = match (self.demand() + self.setups.open()).clamp(least, most) {
            0 => self.workers.order.iter().any(has_data).into(),
            wanted => wanted,
        };
        let next = self.ready().next().cloned();
        for at in 0..self.workers.order.len() {
            let id = self.workers.order[at];
            self.workers.all[id].is_ending = self.is_ending(id, next.as_ref(), now, context);
            self.inspect(id, now, context);
        }
        self.retire(wanted, next.as_ref(), now, context);
        let favoured = self.review_needs(now);
        self.grow(wanted, favoured, now, context);
        self.renew(now, context);
    }

    /// Whether a replacement should be on its way, since the worker is outdated or will soon be ended.
    fn is_ending(
        &self,
        id: WorkerId,
        next: Option<&TaskSpec>,
        now: f64,
        context: &impl Context,
    ) -> bool {
        let worker = &self.workers.all[id];
        worker.is_outdated
            || worker.allocation.is_some_and(|(start, end)| {
                let task = next.and_then(|it| self.predict(worker, it)).unwrap_or(0.0);
                let moving = context.stored_bytes(id) as f64 / SLOW_RATE;
                let soon = 2.0 * (self.sites[worker.site].launch_time + moving) + 5.0;
                // A worker in a long call still counts, or the pool would outgrow its size.
                let lead = match self.remaining(worker, now) < soon {
                    true => soon + 1.25 * task,
                    false => soon,
                };
                end - now < lead.min((end - start) / 2.0)
                    || (worker.attempts.is_empty()
                        && next.is_some()
                        && !self.has_time(worker, next, now))
            })
    }

    /// Moves a job that has queued too long, and saves the data of an allocation that is about to end.
    fn inspect(&mut self, id: WorkerId, now: f64, context: &impl Context) {
        let worker = &self.workers.all[id];
        let has_space = |(at, site): (usize, &Site)| {
            let count = || self.workers.iter().filter(|it| it.1.site == at).count();
            (at != worker.site && site.failures == 0 && site.is_open(now))
                && count() + site.requested < site.spec.most
        };
        let patience = self.sites[worker.site].patience(self.config.queue_patience, worker.launch);
        let has_queued = worker.host.is_none() && now - worker.since > patience;
        if has_queued && self.sites.iter().enumerate().any(has_space) {
            self.actions.push_back(Action::Abandon(id));
        }
        if let Some((start, end)) = worker.allocation
            && let bytes @ 1.. = context.stored_bytes(id)
            && end - now <= (LAST_MOMENT + bytes as f64 / SLOW_RATE).min((end - start) / 3.0)
        {
            self.actions.push_back(Action::Rescue(id));
        }
    }

    /// Gives back the workers that are not wanted, or whose allocation has no use left.
    pub(crate) fn retire(
        &mut self,
        wanted: usize,
        next: Option<&TaskSpec>,
        now: f64,
        context: &impl Context,
    ) {
        let lasting = self.workers.iter().filter(|it| !it.1.is_ending);
        let serving = lasting.clone().filter(|it| it.1.has_served).count();
        let mut kept = lasting.count();
        for at in (0..self.workers.order.len()).rev() {
            let id = self.workers.order[at];
            let worker = &self.workers.all[id];
            let goes = if worker.is_ending {
                (worker.is_idle() || worker.host.is_none())
                    && (worker.is_outdated
                        || serving >= wanted
                        || !self.has_time(worker, next, now))
            } else {
                (kept > wanted && now - worker.since >= self.config.idle_timeout)
                    && (worker.is_idle() || (worker.host.is_none() && self.tasks.unsent == 0))
                    && !context.has_only_copies(id, true)
            };
            kept -= usize::from(goes && !worker.is_ending);
            if goes {
                (self.actions).extend((worker.moves == 0).then_some(Action::Retire(id)));
                self.workers.all[id].is_retiring = true;
            } else if worker.is_retiring && !worker.is_ending {
                self.workers.all[id].is_retiring = false;
                self.actions.push_back(Action::Keep(id));
                let moves = (self.tasks.all.iter()).filter(|it| it.1.spec.moves_from == Some(id));
                (self.actions).extend(moves.map(|it| Action::Fail(it.0, Failure::Cancelled)));
            }
        }
    }

    /// Launches workers until there are as many as `wanted`, and one on a `favoured` site that has none.
    fn grow(&mut self, wanted: usize, favoured: Option<usize>, now: f64, context: &impl Context) {
        let mut counts = Vec::from_iter(self.sites.iter().map(|it| it.requested));
        (self.workers.iter().filter(|it| !it.1.is_ending)).for_each(|it| counts[it.1.site] += 1);
        let (before, mut total, most) = (counts.clone(), counts.iter().sum(), self.config.most);
        if let Some(site) = favoured.filter(|&at| counts[at] == 0) {
            let spare = self.workers.iter().rfind(|it| it.1.is_idle());
            if let Some((id, worker)) = spare.filter(|_| total >= most) {
                total -= usize::from(!worker.is_ending);
                // A worker with the only copy of some data stays until that has been moved.
                (self.actions)
                    .extend((!context.has_only_copies(id, false)).then_some(Action::Retire(id)));
            }
            if total < most {
                (counts[site], total) = (1, total + 1);
            }
        }
        self.allot(&mut counts, &before, wanted.saturating_sub(total), now);
        for site in (0..counts.len()).filter(|&at| counts[at] > before[at]) {
            self.launch(site, (counts[site] - before[site], 0), &counts);
        }
    }

    /// Raises the sites' `counts` evenly by `more` workers, as far as they can take them.
    pub(crate) fn allot(&self, counts: &mut [usize], before: &[usize], more: usize, now: f64) {
        for _ in 0..more {
            // A site that has been failing is tried with one job before it gets more.
            let is_trusted = |&at: &usize| {
                let site = &self.sites[at];
                (site.is_open(now) && counts[at] < site.spec.most)
                    && (site.failures == 0 || (counts[at] == before[at] && !self.is_starting(at)))
            };
            let Some(at) = (0..counts.len())
                .filter(is_trusted)
                .min_by_key(|&at| counts[at])
            else {
                break;
            };
            counts[at] += 1;
        }
    }

    /// `counts` is how many workers each site has with this launch.
    pub(crate) fn launch(&mut self, site: usize, (count, quota): (usize, usize), counts: &[usize]) {
        let limits = Vec::from_iter(self.sites.iter().map(|it| it.spec.most));
        let even = spread(self.config.most, &limits).into_iter();
        self.sites[site].requested += count;
        self.sites[site].promised += quota;
        self.actions.push_back(Action::Launch(Launch {
            site,
            count,
            planned: even.zip(counts).map(|(even, &it)| even.max(it)).collect(),
            quota,
            refusals: self.sites[site].refusals,
        }));
    }

    /// The sites that have a worker which could run the task, or may yet get one.
    fn able_sites(&self, task: &TaskSpec) -> Vec<usize> {
        let is_able = |&at: &usize| {
            let site = &self.sites[at];
            let mut workers = self.workers.iter().filter(|it| it.1.site == at).peekable();
            site.spec.most > 0
                && match workers.peek() {
                    _ if task.needs.is_none() || self.is_starting(at) => site.admits(task, None),
                    Some(_) => workers.any(|it| site.admits(task, Some(&it.1.hardware))),
                    None => site.admits(task, site.hardware.as_ref()),
                }
        };
        (0..self.sites.len()).filter(is_able).collect()
    }

    /// Fails the tasks that no site can run. Gives a site that one of the others is waiting for.
    pub(crate) fn review_needs(&mut self, now: f64) -> Option<usize> {
        let is_dead = |it: &Site| it.is_hopeless() || it.spec.most == 0;
        let ids = match self.sites.iter().all(is_dead) {
            true => self.unsent_tasks(),
            false => self.queue.iter(&self.tasks).take(INSPECTED).collect(),
        };
        let mut favoured = None;
        for id in ids {
            let task = &self.tasks.all[id].spec;
            let can_run = |(_, it): (_, &Worker)| it.host.is_some() && self.can_reach(it, task);
            if task.needs.is_none() && task.site.is_none() && self.workers.iter().any(can_run) {
                continue;
            }
            let able = self.able_sites(task);
            let mut workers = self.workers.iter().filter(|it| able.contains(&it.1.site));
            let has_failed =
                |&at: &usize| self.sites[at].is_hopeless() && !self.sites[at].is_open(now);
            if workers.clone().any(can_run) {
                continue;
            } else if able.is_empty() {
                self.actions.push_back(Action::Fail(id, Failure::Needs));
            } else if able.iter().all(has_failed) {
                (self.actions).push_back(Action::Fail(id, Failure::Sites(able)));
            } else if (task.needs.is_some() || task.site.is_some()) && workers.next().is_none() {
                favoured =
                    favoured.or(able.iter().copied().find(|&at| self.sites[at].is_open(now)));
            }
        }
        favoured
    }

    /// Whether the worker has the task's setups, or can still get just those.
    fn can_reach(&self, worker: &Worker, task: &TaskSpec) -> bool {
        let is_free = task.moves_from.is_some() || self.config.has_agents();
        !worker.is_outdated && (worker.setups <= task.setups || is_free)
    }

    /// Replaces one worker if a task waits because every worker has had too many setups.
    fn renew(&mut self, now: f64, context: &impl Context) {
        if self.setups.all.is_empty() || self.workers.iter().any(|it| it.1.is_outdated) {
            return;
        }
        let spare = |task: &TaskSpec| {
            let able = self.able_sites(task);
            let workers = self.workers.iter().filter(|it| able.contains(&it.1.site));
            // A job may be queued for good behind the allocations that the pool itself holds.
            let will_do = |(_, it): (WorkerId, &Worker)| {
                self.can_reach(it, task)
                    && (it.host.is_some() || now - it.since < self.config.queue_patience)
            };
            let is_launching = |&at: &usize| self.sites[at].requested > 0;
            if able.iter().any(is_launching) || workers.clone().any(will_do) {
                return None;
            }
            let price = |&(id, it): &(WorkerId, &Worker)| {
                (!it.is_idle(), context.has_only_copies(id, false))
            };
            // A worker is given up only where another could be started now.
            let is_spare = |it: &Worker| it.host.is_some() && self.sites[it.site].is_open(now);
            (workers.filter(|it| is_spare(it.1)).min_by_key(price)).map(|it| it.0)
        };
        let found = self.ready().take(INSPECTED).find_map(spare);
        found.into_iter().for_each(|id| self.outdate(id));
    }
}

/// Spreads `count` evenly, but for what those with the lowest limits cannot take.
pub(crate) fn spread(count: usize, limits: &[usize]) -> Vec<usize> {
    let mut by_limit = Vec::from_iter(0..limits.len());
    by_limit.sort_by_key(|&at| limits[at]);
    let (mut parts, mut left) = (limits.to_vec(), count);
    for (done, at) in by_limit.into_iter().enumerate() {
        parts[at] = left.div_ceil(limits.len() - done).min(limits[at]);
        left -= parts[at];
    }
    parts
}
