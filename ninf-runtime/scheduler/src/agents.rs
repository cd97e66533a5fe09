//! A pool whose members are agents: which to start, and how many workers each should have.
//!
//! An agent has a schedule of its own, which makes all the decisions about its workers. Only a
//! [`Share`] goes down to it, and only its number of workers comes up. The pool hands out *quotas*
//! by the rules by which a small pool starts workers, so both use the same sites.

use alloc::vec::Vec;

use crate::fleet::spread;
use crate::worker::Worker;
use crate::{Action, Context, Purpose, Schedule, TaskId, WorkerId};

/// An agent's part of its pool.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    /// The fewest workers to keep.
    pub least: usize,
    /// The most workers.
    pub most: usize,
    /// How many of the tasks that wait in the pool it should start workers for.
    pub demand: usize,
}

/// What a schedule knows of a member that is an agent.
#[derive(Default)]
pub(crate) struct Agent {
    /// How much of the pool's size is this agent's to fill.
    pub quota: usize,
    /// What it was last told.
    share: Share,
    /// The workers that it has reported.
    pub workers: usize,
    /// Since when it has had fewer workers than it wants, and has gained none.
    short_since: Option<f64>,
}

impl Schedule {
    /// Says how many workers an agent has now.
    pub fn set_slots(&mut self, id: WorkerId, workers: usize) {
        let member = &mut self.workers.all[id];
        if workers > member.agent.workers {
            member.agent.short_since = None;
        }
        // An agent with no worker can still take a task, which shows whether it can start one.
        (member.agent.workers, member.slots) = (workers, workers.max(1));
        self.reindex(id);
    }

    /// Gives an agent's own schedule its share. Workers beyond it go once they are idle.
    pub fn resize(&mut self, share: Share) {
        let has_shrunk = share.most < self.config.most;
        (self.config.least, self.config.most) = (share.least, share.most);
        self.demand_above = share.demand;
        if has_shrunk {
            let lasting = (self.workers.iter()).filter(|it| !(it.1.is_ending || it.1.is_outdated));
            let mut lasting = Vec::from_iter(lasting.map(|(id, it)| (id, it.host.is_none())));
            // The jobs that are still queued go first.
            lasting.sort_by_key(|it| it.1);
            for (id, _) in lasting.into_iter().skip(share.most) {
                self.outdate(id);
            }
        }
        self.recount_workers();
    }

    /// Whether this is an agent with no worker, and another that has some could run the task.
    pub(crate) fn has_better_agent(&self, member: &Worker, task: TaskId, now: f64) -> bool {
        let is_better = |(id, it): (_, &Worker)| {
            it.agent.workers > 0 && !it.is_away && self.suits(id, task, now)
        };
        self.config.has_agents() && member.agent.workers == 0 && self.workers.iter().any(is_better)
    }

    pub(crate) fn upkeep_agents(&mut self, now: f64, context: &impl Context) {
        self.move_unfilled_quotas(now);
        let favoured = self.review_needs(now);
        if let Some(site) = favoured.filter(|&at| self.quotas()[at] == 0) {
            self.make_room(site);
        }
        (self.workers.all.values_mut()).for_each(|it| it.is_ending = it.is_outdated);
        self.retire(usize::MAX, None, now, context);
        // A new agent's first calls are none of the program's.
        let serving = self.workers.iter().filter(|it| it.1.has_served);
        let sent: usize = serving.map(|it| it.1.attempts.len()).sum();
        let demand = self.tasks.ready + sent + self.setups.open();
        let before = self.quotas();
        let mut quotas = before.clone();
        let wanted = demand.clamp(self.config.least, self.config.most);
        let more = wanted.saturating_sub(before.iter().sum());
        self.allot(&mut quotas, &before, more, now);
        for site in 0..quotas.len() {
            self.raise_quota(site, quotas[site] - before[site], &quotas);
        }
        self.send_shares();
        self.relieve_agents(now);
    }

    /// The sum of the quotas on each site, with those of the agents that are being launched.
    fn quotas(&self) -> Vec<usize> {
        let mut quotas = Vec::from_iter(self.sites.iter().map(|it| it.promised));
        for (_, member) in self.workers.iter().filter(|it| !it.1.is_outdated) {
            quotas[member.site] += member.agent.quota;
        }
        quotas
    }

    /// Fills up the site's agents, and launches the fewest new ones for what is left.
    fn raise_quota(&mut self, site: usize, mut more: usize, quotas: &[usize]) {
        let limit = self.config.workers_per_agent;
        // Only a new agent can show that a site which has been failing works again.
        let is_sound = self.sites[site].failures == 0;
        for member in self.workers.all.values_mut() {
            if is_sound && member.site == site && !member.is_outdated {
                let added = more.min(limit - member.agent.quota);
                (member.agent.quota, more) = (member.agent.quota + added, more - added);
            }
        }
        for quota in spread(more, &alloc::vec![limit; more.div_ceil(limit)]) {
            self.launch(site, (1, quota), quotas);
        }
    }

    fn lower_quota(&mut self, id: WorkerId, less: usize) {
        let member = &mut self.workers.all[id];
        member.agent.quota -= less;
        member.is_outdated |= member.agent.quota == 0;
    }

    /// Gives one worker to a site that has none, and that a task is waiting for.
    fn make_room(&mut self, site: usize) {
        let mut quotas = self.quotas();
        if quotas.iter().sum::<usize>() >= self.config.most {
            let lasting = self.workers.iter().filter(|it| !it.1.is_outdated);
            let Some((largest, _)) = lasting.max_by_key(|it| it.1.agent.quota) else {
                return;
            };
            self.lower_quota(largest, 1);
        }
        quotas[site] = 1;
        self.raise_quota(site, 1, &quotas);
    }

    /// Takes from each agent what it has waited too long for, as far as other sites have space.
    fn move_unfilled_quotas(&mut self, now: f64) {
        let mut starved = Vec::new();
        for (id, member) in self.workers.all.iter_mut().filter(|it| !it.1.is_outdated) {
            let (agent, site) = (&mut member.agent, &self.sites[member.site]);
            let tasks = member.attempts.len() + agent.share.demand;
            let wanted = tasks.max(agent.share.least).min(agent.quota);
            agent.short_since =
                (agent.short_since.or(Some(now))).filter(|_| agent.workers < wanted);
            let patience = site.patience(self.config.queue_patience, site.refusals);
            if agent.short_since.is_some_and(|it| now - it > patience) {
                starved.push((id, member.site, agent.quota - agent.workers));
            }
        }
        let (quotas, mut moved) = (self.quotas(), 0);
        let is_starved = |at| starved.iter().any(|it| it.1 == at);
        let others = (self.sites.iter().enumerate())
            .filter(|(at, it)| !is_starved(*at) && it.failures == 0 && it.is_open(now));
        let space = (others.map(|(at, it)| it.spec.most.saturating_sub(quotas[at])))
            .fold(0, usize::saturating_add);
        for (id, site, unfilled) in starved {
            let less = unfilled.min(space - moved);
            if less > 0 {
                self.lower_quota(id, less);
                moved += less;
                let site = &mut self.sites[site];
                if site.is_open(now) {
                    site.avoid(site.refusals, now + self.config.queue_patience);
                }
            }
        }
    }

    fn send_shares(&mut self) {
        let lasting = self.workers.iter().filter(|it| !it.1.is_outdated);
        let (ids, quotas): (Vec<_>, Vec<_>) = lasting.map(|it| (it.0, it.1.agent.quota)).unzip();
        let total: usize = quotas.iter().sum();
        for (at, least) in spread(self.config.least, &quotas).into_iter().enumerate() {
            let most = quotas[at];
            let demand = (self.tasks.ready * most).div_ceil(total).min(most - least);
            let share = Share {
                least,
                most,
                demand,
            };
            if core::mem::replace(&mut self.workers.all[ids[at]].agent.share, share) != share {
                self.actions.push_back(Action::Resize(ids[at], share));
            }
        }
    }

    /// Recalls the tasks that wait in an agent which is to end, or which has no worker for them.
    fn relieve_agents(&mut self, now: f64) {
        for id in self.workers.order.clone() {
            let member = &self.workers.all[id];
            let is_stuck = |purpose| matches!(purpose, Purpose::Task(task) if !self.tasks.all[task].was_tied && self.has_better_agent(member, task, now));
            let is_empty = member.agent.workers == 0;
            if member.is_outdated
                || (is_empty && member.attempts.iter().any(|it| is_stuck(it.purpose)))
            {
                self.recall(id, 0);
            }
        }
    }
}
