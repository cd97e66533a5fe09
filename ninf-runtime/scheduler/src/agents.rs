//! A pool whose members are agents: which to start, and how many workers each should have.
//!
//! An agent has a schedule of its own, which makes all the decisions about its workers. Only a
//! [`Share`] goes down to it, and only its number of workers comes up.

use alloc::vec::Vec;

use crate::fleet::spread;
use crate::{Action, Context, Schedule, WorkerId};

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

/// Lays out the agents for a pool of `size` workers on sites with these `limits`. For each agent it
/// gives the position of its site, and its part of that site's limit. The sites take turns.
pub fn seats(size: usize, limits: &[usize], workers_per_agent: usize) -> Vec<(usize, usize)> {
    // A site that the even spread leaves empty still needs an agent, in case the others fail.
    let count = |(&limit, workers): (&usize, usize)| {
        (workers.div_ceil(workers_per_agent)).max(usize::from(limit > 0))
    };
    let counts = Vec::from_iter(limits.iter().zip(spread(size, limits)).map(count));
    let mut seats = Vec::new();
    for turn in 0..counts.iter().copied().max().unwrap_or(0) {
        for site in (0..limits.len()).filter(|&at| turn < counts[at]) {
            let (limit, count) = (limits[site], counts[site]);
            seats.push((site, limit / count + usize::from(turn < limit % count)));
        }
    }
    seats
}

impl Schedule {
    /// Says how many workers an agent has now.
    pub fn set_slots(&mut self, id: WorkerId, workers: usize) {
        // An agent with no worker still takes a task, which fails if it cannot start one.
        self.workers.all[id].slots = workers.max(1);
        self.reindex(id);
    }

    /// Gives an agent's own schedule its share. Workers beyond it go once they are idle.
    pub fn resize(&mut self, share: Share) {
        let has_shrunk = share.most < self.config.most;
        (self.config.least, self.config.most) = (share.least, share.most);
        self.demand_above = share.demand;
        let lasting = (self.workers.iter()).filter(|it| !(it.1.is_ending || it.1.is_outdated));
        let surplus = lasting.skip(if has_shrunk { share.most } else { usize::MAX });
        for id in Vec::from_iter(surplus.map(|it| it.0)) {
            self.outdate(id);
        }
        self.recount_workers();
    }

    pub(crate) fn upkeep_agents(&mut self, now: f64, context: &impl Context) {
        (self.workers.all.values_mut()).for_each(|it| it.is_ending = it.is_outdated);
        self.retire(usize::MAX, None, now, context);
        let favoured = self.review_needs(now);
        let mut members = alloc::vec![None; self.sites.len()];
        for (id, worker) in self.workers.iter().filter(|it| !it.1.is_ending) {
            members[worker.site] = Some(id);
        }
        let is_present = |at: usize| members[at].is_some() || self.sites[at].requested > 0;
        let mut present = Vec::from_iter((0..members.len()).map(is_present));
        let limits = (0..members.len()).map(|at| self.limit(at, members[at], now));
        let most = spread(self.config.most, &Vec::from_iter(limits));
        let demand = self.tasks.ready + self.workers.counts.attempts + self.setups.open();
        let wanted = demand.clamp(self.config.least, self.config.most);
        let mut covered: usize =
            (most.iter().zip(&present).filter(|it| *it.1).map(|it| it.0)).sum();
        for at in 0..members.len() {
            let site = &self.sites[at];
            // A site that has failed is tried again even if the others have taken its share.
            let is_needed = covered < wanted || wanted == self.config.most || favoured == Some(at);
            if is_needed && !present[at] && site.spec.most > 0 && site.is_open(now) {
                (present[at], covered) = (true, covered + most[at]);
                self.launch(at, 1, Vec::new());
            }
        }
        let held = |(&most, &is_present): (&usize, &bool)| if is_present { most } else { 0 };
        let least = spread(
            self.config.least,
            &Vec::from_iter(most.iter().zip(&present).map(held)),
        );
        for (at, id) in members.into_iter().enumerate() {
            let Some(id) = id else { continue };
            let share = Share {
                least: least[at],
                most: most[at].max(1),
                demand: (self.tasks.ready * most[at])
                    .div_ceil(covered.max(1))
                    .min(most[at] - least[at]),
            };
            if core::mem::replace(&mut self.workers.all[id].share, share) != share {
                self.actions.push_back(Action::Resize(id, share));
            }
        }
        self.renew(now, context);
    }

    /// The most workers to count on from a site. One that has been failing, or whose jobs stay in
    /// the queue, leaves its share to the others until it has a worker.
    fn limit(&self, at: usize, member: Option<WorkerId>, now: f64) -> usize {
        let site = &self.sites[at];
        let is_sound = match member.map(|it| &self.workers.all[it]) {
            Some(agent) if agent.host.is_some() => true,
            Some(agent) => site.failures == 0 && now - agent.since <= self.config.queue_patience,
            None => site.failures == 0 && site.is_open(now),
        };
        if is_sound { site.spec.most } else { 0 }
    }
}
