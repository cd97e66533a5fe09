//! Putting the critical path first.

use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::vec::Vec;

use crate::queue::Entry;
use crate::task::State;
use crate::{Context, Schedule};

/// Ranking looks at every task and worker, and then rests this many seconds for each. That keeps it
/// to a small part of the time.
const REST: f64 = 4e-6;
/// A routine that has not run yet is taken to need this long.
const UNKNOWN: f64 = 1e-3;

impl Schedule {
    pub(crate) fn rank_if_due(&mut self, now: f64, context: &impl Context) {
        let tasks = &mut self.tasks;
        let is_due = tasks.next_ranking.is_some_and(|it| it <= now);
        if !is_due || tasks.queued_with_data < 2 || self.config.is_ordered {
            return;
        }
        let waiting = tasks
            .all
            .iter()
            .filter(|(_, it)| it.spec.has_data && matches!(it.state, State::Waiting(_)));
        let mut order = Vec::from_iter(waiting.map(|(id, it)| (it.spec.serial, id)));
        order.sort_unstable();
        let looked_at = tasks.all.capacity() / 8 + order.len() + self.workers.order.len();
        tasks.last_ranking_ends = now + REST * looked_at as f64;
        tasks.next_ranking = None;
        // The newest task comes first, since a task depends only on older ones.
        let mut after = BTreeMap::<u64, u64>::new();
        for (serial, id) in order.into_iter().rev() {
            let (task, mut hosts) = (&mut tasks.all[id], self.workers.hosts.iter());
            let spec = &task.spec;
            let time = hosts.find_map(|it| it.predict(spec.routine, spec.cost, spec.bytes));
            // The ranks are rough until every routine has been timed.
            if time.is_none() {
                tasks.next_ranking = Some(tasks.last_ranking_ends);
            }
            let own = (time.unwrap_or(UNKNOWN) * 1e9) as u64;
            let path = after.remove(&serial).unwrap_or(0).saturating_add(own);
            task.rank = spec.rank.unwrap_or(path.min(u64::MAX - 1));
            for maker in context.makers(id) {
                let longest = after.entry(maker).or_default();
                *longest = task.rank.max(*longest);
            }
        }
        let tasks = &self.tasks;
        let renew = |heap: &mut BinaryHeap<Entry>| {
            let current = heap.drain().filter(|it| tasks.is_current(it));
            let rank = |it: Entry| tasks.all[it.task].rank;
            *heap = current
                .map(|it| Entry {
                    rank: rank(it),
                    ..it
                })
                .collect();
        };
        renew(&mut self.queue.by_rank);
        (self.workers.all.values_mut()).for_each(|it| renew(&mut it.tied));
        for at in 0..self.workers.order.len() {
            self.reindex(self.workers.order[at]);
        }
    }
}
