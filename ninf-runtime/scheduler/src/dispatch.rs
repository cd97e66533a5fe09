//! Giving tasks to workers, and taking them back from one that is slow.

use alloc::vec::Vec;

use crate::queue::Part;
use crate::task::{State, Task};
use crate::worker::{FEW, Worker};
use crate::{
    Action, Choice, Context, Failure, Offer, Placement, Purpose, Schedule, TaskId, TaskSpec,
    WorkerId,
};

/// In a big pool, a decision samples this many workers from each of three groups: a site's workers
/// with room, those that have the task's data, and the rest.
const SAMPLE: usize = 4;
/// A task must be predicted to end this many seconds before its worker's allocation.
const MARGIN: f64 = 2.0;
/// Tasks follow each other to one worker until it has this many seconds of them. Waking another
/// worker for less would cost the client more than it gains.
const BATCH: f64 = 200e-6;

impl Schedule {
    /// Gives one task to a worker. It may queue actions instead, and then gives `None` too.
    pub(crate) fn dispatch(&mut self, now: f64, context: &mut impl Context) -> Option<Action> {
        if self.config.is_ordered && self.workers.order.is_empty() {
            let fail = |task| Action::Fail(task, Failure::NoWorker);
            self.actions.extend(self.queue.iter(&self.tasks).map(fail));
        }
        while self.workers.counts.with_room > 0 && self.tasks.unsent > 0 {
            self.rank_if_due(now, context);
            let Some((entry, part)) = self.queue.peek(&self.tasks) else {
                break;
            };
            let (id, state) = (entry.task, self.tasks.all[entry.task].state);
            let worker = match part {
                _ if state == State::Waiting(Placement::Blocked) => break,
                _ if self.config.is_ordered => self.workers.order[0],
                Part::Tied(worker) if self.notice_lateness(worker, now) => continue,
                Part::Tied(worker) if self.suits(worker, id, now) => worker,
                Part::Tied(worker) => {
                    match state == State::Waiting(Placement::Pinned(worker)) {
                        true => self.place(id, Placement::Anywhere),
                        false => self.place(id, Placement::Blocked),
                    }
                    continue;
                }
                _ => match self.choose(id, now, context) {
                    Ok(Some(worker)) => worker,
                    Ok(None) if self.awaits_a_gap(id, now) => break,
                    Ok(None) => {
                        self.queue.decline(part);
                        continue;
                    }
                    Err(failure) => return Some(Action::Fail(id, failure)),
                },
            };
            if self.tasks.all[id].spec.has_data {
                self.tasks.all[id].was_tied = matches!(part, Part::Tied(_));
                self.set_state(id, State::Staging(worker));
                self.set_staging(worker, Some(Purpose::Task(id)));
                return Some(Action::Stage(worker, Purpose::Task(id)));
            }
            self.mark_sent(worker, Purpose::Task(id), now);
            return Some(Action::Send(worker, Purpose::Task(id)));
        }
        self.queue.end_round();
        None
    }

    /// The worker that was chosen last, if the task is so short that it should go there too.
    fn batch_worker(&self, id: TaskId, now: f64) -> Option<WorkerId> {
        let (last, task) = (self.queue.last_chosen?, &self.tasks.all[id]);
        let worker = self.workers.all.get(last)?;
        // A task that has come back was behind a long one, so its forecast is in doubt.
        let is_plain = !(self.config.offers_all || task.spec.has_data || task.has_come_back);
        let is_short = |time| worker.backlog + time < BATCH;
        // An agent that was the best choice stays so while it has an idle worker.
        let has_idle =
            self.config.has_agents() && worker.agent.workers > 0 && worker.has_free_slot();
        (is_plain && (has_idle || self.predict(worker, &task.spec).is_some_and(is_short)))
            .then_some(last)
            .filter(|_| self.has_room_now(worker, now) && self.fits(worker, task))
            .filter(|_| self.suits(last, id, now))
    }

    /// Marks a worker whose call is late as having no room. Returns whether that is new.
    fn notice_lateness(&mut self, id: WorkerId, now: f64) -> bool {
        let worker = &self.workers.all[id];
        let is_new = !worker.is_overdue && self.workers.is_late(worker, now);
        if is_new {
            self.workers.all[id].is_overdue = true;
            self.reindex(id);
        }
        is_new
    }

    fn choose(
        &mut self,
        id: TaskId,
        now: f64,
        context: &mut impl Context,
    ) -> Result<Option<WorkerId>, Failure> {
        if let Some(worker) = self.batch_worker(id, now) {
            return Ok(Some(worker));
        }
        let cost = self.tasks.all[id].spec.cost;
        let mut others = (!context.expects_more()).then(|| (self.tasks.ready_cost - cost).max(0.0));
        let mut offers = core::mem::take(&mut self.queue.offers);
        let count = self.workers.order.len();
        offers.clear();
        if count <= FEW || self.config.offers_all {
            let offer = |&worker: &WorkerId| self.offer(worker, id, now, context);
            offers.extend(self.workers.order.iter().filter_map(offer));
        } else {
            self.sample(id, now, context, others.is_some(), &mut offers);
            others = others.map(|it| it * offers.len() as f64 / count as f64);
        }
        let choice = match offers.iter().any(|it| it.has_room) {
            true => context.choose(id, cost, others, &offers),
            false => Choice::Wait,
        };
        let is_idle = |it: &Offer| it.has_room && self.workers.all[it.worker].is_idle();
        let chosen = match choice {
            Choice::Fail => Err(Failure::Choice),
            Choice::Offer(at) if offers.get(at).is_some_and(|it| it.has_room) => {
                Ok(Some(offers[at].worker))
            }
            _ => Ok((offers.first().filter(|_| offers.iter().all(is_idle))).map(|it| it.worker)),
        };
        if chosen == Ok(None) {
            (offers.iter()).for_each(|it| _ = self.notice_lateness(it.worker, now));
        }
        (self.queue.offers, self.queue.last_chosen) = (offers, *chosen.as_ref().unwrap_or(&None));
        chosen
    }

    /// Collects offers from a few workers, so that a decision takes the same time in any pool.
    fn sample(
        &mut self,
        id: TaskId,
        now: f64,
        context: &impl Context,
        wants_busy: bool,
        offers: &mut Vec<Offer>,
    ) {
        // Late workers sort first among the busy ones, and would be passed over again and again.
        for site in 0..self.sites.len() {
            while let Some((_, &worker)) = self.sites[site].with_room.first_key_value()
                && self.notice_lateness(worker, now)
            {}
        }
        self.workers.cursor = (self.workers.cursor + SAMPLE) % self.workers.order.len();
        let (task, offer) = (&self.tasks.all[id], |it| self.offer(it, id, now, context));
        for site in self.sites.iter().filter(|it| it.admits(&task.spec, None)) {
            let wants_slot = task.is_suspect() || !(task.spec.is_repeatable || site.spec.is_local);
            let workers = (site.with_room.iter()).take_while(|(key, _)| !(wants_slot && key.0));
            let found = workers.filter_map(|(_, &worker)| offer(worker));
            offers.extend(found.filter(|it| it.has_room).take(SAMPLE));
        }
        let holders = context.holders(id).take(SAMPLE);
        let rest = self.workers.order[self.workers.cursor..].iter().copied();
        for worker in holders.chain(rest.take(if wants_busy { SAMPLE } else { 0 })) {
            if offers.iter().all(|it| it.worker != worker) {
                offers.extend(offer(worker));
            }
        }
    }

    /// `None` if the worker does not suit the task.
    fn offer(&self, id: WorkerId, task: TaskId, now: f64, context: &impl Context) -> Option<Offer> {
        let worker = self.workers.all.get(id)?;
        let suits = worker.has_served && !worker.is_away && self.suits(id, task, now);
        (suits && !self.has_better_agent(worker, task, now)).then(|| {
            let (round_trip, known) = (self.workers.round_trip(worker), &self.tasks.all[task]);
            Offer {
                worker: id,
                has_room: self.has_room_now(worker, now) && self.fits(worker, known),
                backlog: self.remaining(worker, now),
                predicted: self.predict(worker, &known.spec).map(|it| it + round_trip),
                staging: match known.spec.has_data {
                    true => context.staging_time(task, id),
                    false => 0.0,
                },
            }
        })
    }

    fn has_room_now(&self, worker: &Worker, now: f64) -> bool {
        // An agent whose tasks all crash stays, so it pauses in place of its site.
        let is_paused = self.config.has_agents()
            && !worker.has_done_a_task
            && self.sites[worker.site].is_crashing(now);
        (worker.indexed.room.is_some() && !is_paused)
            && (worker.has_free_slot() || !self.workers.is_late(worker, now))
    }

    /// Whether the worker has the task's setups, meets its needs, and has the time for it.
    pub(crate) fn suits(&self, worker: WorkerId, task: TaskId, now: f64) -> bool {
        let (worker, spec) = (&self.workers.all[worker], &self.tasks.all[task].spec);
        let site = &self.sites[worker.site];
        let is_prepared = match spec.moves_from {
            Some(_) => !worker.is_retiring && !worker.is_ending,
            // An agent keeps each task apart from the setups that came after it.
            None if self.config.has_agents() => worker.setups >= spec.setups,
            None => worker.setups == spec.setups,
        };
        (is_prepared && !worker.is_outdated && site.admits(spec, None))
            && (spec.needs.as_ref()).is_none_or(|it| it.are_met(&site.spec.tags, &worker.hardware))
            && self.has_time(worker, Some(spec), now)
    }

    pub(crate) fn has_time(&self, worker: &Worker, spec: Option<&TaskSpec>, now: f64) -> bool {
        worker.allocation.is_none_or(|(start, end)| {
            let own = spec.and_then(|it| self.predict(worker, it)).unwrap_or(0.0);
            // A task that no allocation is long enough for is still tried, on a new worker.
            end - now >= (1.25 * (worker.backlog + own) + MARGIN).min(0.75 * (end - start))
        })
    }

    pub(crate) fn predict(&self, worker: &Worker, spec: &TaskSpec) -> Option<f64> {
        self.workers.hosts[worker.host?].predict(spec.routine, spec.cost, spec.bytes)
    }

    /// Whether the task must not queue with others, so that a loss shows whether it ran.
    pub(crate) fn goes_alone(&self, worker: &Worker, task: &Task) -> bool {
        task.is_suspect() || !(task.spec.is_repeatable || self.sites[worker.site].spec.is_local)
    }

    /// Whether the task may join the calls that the worker has.
    pub(crate) fn fits(&self, worker: &Worker, task: &Task) -> bool {
        match self.needs_whole_worker(task) {
            false => worker.has_free_slot() || !self.goes_alone(worker, task),
            true => worker.attempts.is_empty(),
        }
    }

    /// Whether the task must be its worker's only one. An agent sees to that itself.
    pub(crate) fn needs_whole_worker(&self, task: &Task) -> bool {
        task.is_suspect() && !self.config.has_agents()
    }

    /// Whether a repeated task needs an idle worker, which later tasks would keep filled.
    fn awaits_a_gap(&self, task: TaskId, now: f64) -> bool {
        let is_filling = |(id, it): (WorkerId, &Worker)| {
            !it.attempts.is_empty() && self.has_room_now(it, now) && self.suits(id, task, now)
        };
        self.tasks.all[task].is_suspect() && self.workers.iter().any(is_filling)
    }

    /// The time until the worker is idle. A call that is late may take as long again.
    pub(crate) fn remaining(&self, worker: &Worker, now: f64) -> f64 {
        let elapsed = now - worker.since;
        let Some(running) = worker.attempts.front() else {
            // Data that is on its way has no forecast.
            return worker.staging.map_or(0.0, |_| elapsed);
        };
        let predicted = match running.purpose {
            _ if worker.has_free_slot() => return 0.0,
            Purpose::Task(id) if worker.blockers > 0 => {
                (self.predict(worker, &self.tasks.all[id].spec)).unwrap_or(0.0)
            }
            _ => running.predicted,
        };
        let queued = (worker.backlog - running.predicted).max(0.0);
        queued / worker.slots as f64 + (predicted - elapsed).abs()
    }

    /// Recalls the tasks that wait behind a late call.
    pub(crate) fn relieve(&mut self, now: f64) {
        if self.config.is_ordered || self.workers.counts.crowded == 0 {
            return;
        }
        for at in 0..self.workers.order.len() {
            let id = self.workers.order[at];
            let worker = &self.workers.all[id];
            if self.workers.is_late(worker, now) {
                self.recall(id, worker.first_call() + worker.slots);
            }
        }
    }

    /// Takes back the tasks behind the worker's first `keep` attempts, unless they have started.
    pub(crate) fn recall(&mut self, id: WorkerId, keep: usize) {
        let worker = &mut self.workers.all[id];
        for attempt in worker.attempts.iter_mut().skip(keep).rev() {
            // Only this agent is sure to have a worker that has not had the later setups.
            if let Purpose::Task(task) = attempt.purpose
                && (keep == 0 || self.tasks.all[task].spec.setups >= worker.setups)
                && !core::mem::replace(&mut attempt.is_recalled, true)
            {
                self.actions.push_back(Action::Recall(id, task));
            }
        }
    }

    /// Has idle workers run second copies of tasks that they would probably end sooner.
    pub(crate) fn speculate(&mut self, now: f64) {
        if !self.config.speculates || self.tasks.ready + self.demand_above > 0 {
            return;
        }
        let is_idle = |it: &Worker| it.attempts.is_empty() && it.indexed.room.is_some();
        let mut idle = Vec::from_iter(self.workers.iter().filter(|it| is_idle(it.1)));
        let mut copies = Vec::new();
        for (_, worker) in self.workers.iter() {
            let Some(Purpose::Task(id)) = worker.attempts.front().map(|it| it.purpose) else {
                continue;
            };
            let (task, left) = (&self.tasks.all[id], self.remaining(worker, now));
            let (spec, is_single) = (&task.spec, task.workers.contains(&None));
            let is_wanted = is_single && task.state == State::Sent && !task.is_cancelled;
            let may_copy = spec.is_repeatable && !spec.has_callbacks && !spec.has_data;
            let is_sooner = |&(helper, it): &(WorkerId, &Worker)| {
                self.suits(helper, id, now) && self.predict(it, spec).is_none_or(|time| time < left)
            };
            if (is_wanted && may_copy && self.workers.is_late(worker, now))
                && let Some(at) = idle.iter().position(is_sooner)
            {
                copies.push(Action::Send(idle.remove(at).0, Purpose::Task(id)));
            }
        }
        self.actions.extend(copies);
    }
}
