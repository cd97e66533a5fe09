//! Fair shares of a pool: the next free worker goes to the client that has the fewest.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;

/// How often a waiting call asks whether it is still wanted.
const TICK: Duration = Duration::from_millis(50);

pub(super) struct Turns {
    workers: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    running: usize,
    clock: u64,
    /// The clients that have had a turn, each with its running calls and the time of its last turn.
    clients: HashMap<u64, (usize, u64)>,
    /// The waiting calls, each with its time of arrival and its client.
    waiting: Vec<(u64, u64)>,
}

/// A worker's place, which is given back when this is dropped.
pub(super) struct Turn<'a>(&'a Turns, u64);

impl Queue {
    fn first(&self) -> Option<(u64, u64)> {
        let standing = |client| self.clients.get(client).copied().unwrap_or_default();
        self.waiting
            .iter()
            .min_by_key(|(arrival, client)| (standing(client), *arrival))
            .copied()
    }
}

impl Turns {
    pub fn new(workers: usize) -> Self {
        let (queue, changed) = Default::default();
        Self {
            workers,
            queue,
            changed,
        }
    }

    /// Waits for the client's turn, for as long as the call `is_wanted`.
    pub fn take(&self, client: u64, mut is_wanted: impl FnMut() -> bool) -> Option<Turn<'_>> {
        let mut queue = lock(&self.queue);
        queue.clock += 1;
        let own = (queue.clock, client);
        queue.waiting.push(own);
        let mut is_granted = true;
        while is_granted && (queue.running >= self.workers || queue.first() != Some(own)) {
            drop(
                self.changed
                    .wait_timeout(queue, TICK)
                    .unwrap_or_else(PoisonError::into_inner),
            );
            is_granted = is_wanted();
            queue = lock(&self.queue);
        }
        queue.waiting.retain(|it| *it != own);
        if is_granted {
            (queue.running, queue.clock) = (queue.running + 1, queue.clock + 1);
            let now = queue.clock;
            let standing = queue.clients.entry(client).or_default();
            *standing = (standing.0 + 1, now);
        }
        if queue.running < self.workers && !queue.waiting.is_empty() {
            self.changed.notify_all();
        }
        is_granted.then(|| Turn(self, client))
    }

    /// Forgets a client, unless it has calls running.
    pub fn forget(&self, client: u64) {
        lock(&self.queue)
            .clients
            .retain(|it, standing| *it != client || standing.0 > 0);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.0.queue);
        queue.running -= 1;
        queue.clients.entry(self.1).and_modify(|it| it.0 -= 1);
        if !queue.waiting.is_empty() {
            self.0.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_with_one_call_goes_before_one_with_many() {
        let turns = Turns::new(2);
        let mut greedy = vec![turns.take(1, || true), turns.take(1, || true)];
        lock(&turns.queue).waiting.extend([(0, 1), (0, 1)]);
        let modest = turns.take(2, || greedy.pop().is_some());
        assert!(modest.is_some());
        assert_eq!(greedy.len(), 1);
    }
}
