//! A pool too big for one process, whose members are agents; and the pool in such an agent.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Acquire;

use ninf_scheduler::{Config, Hardware, Launch, Purpose, Share, WorkerId};

use super::member::Member;
use super::state::State;
use super::{Engine, MarshalledCall, PoolOptions};
use crate::client::MemberTerms;
use crate::routine::StoredRoutine;
use crate::wire::Outgoing;
use crate::wire::tree::{Forwarding, Report};
use crate::{Error, ErrorKind, Result, Site, Timeouts, lock};

/// What a pool knows of a member that is an agent.
#[derive(Default)]
pub(super) struct Agent {
    pub report: Report,
    /// The fingerprints of the routines that it has run.
    pub known: HashSet<u64>,
    /// The pool's time limits, which its workers must keep.
    pub timeouts: Timeouts,
}

impl Agent {
    /// The message, with what the agent needs to schedule its call.
    pub fn wrap(&self, call: &MarshalledCall, purpose: Purpose, message: Outgoing) -> Outgoing {
        let routine = &call.routine;
        if routine.is_built_in() {
            return message;
        }
        let describe = || serde_json::to_vec(&StoredRoutine::of(routine)).unwrap_or_default();
        let timeouts =
            (call.timeouts.as_deref()).map_or(self.timeouts, |it| it.over(self.timeouts));
        let forwarding = Forwarding {
            routine: (!self.known.contains(&routine.fingerprint())).then(describe),
            is_repeatable: call.hints.is_repeatable,
            cost: call.cost,
            setups: match purpose {
                Purpose::Setup(at) => at,
                _ => call.setups,
            },
            timeouts: Some(timeouts).filter(|it| *it != Timeouts::new()),
            needs: call.hints.needs.as_ref().map(|it| it.of_hardware()),
        };
        forwarding.put_on(&message)
    }

    pub fn hardware(&self) -> Hardware {
        let Report { cores, memory, .. } = self.report;
        Hardware {
            cores,
            memory,
            load: 0.0,
        }
    }
}

impl Member {
    /// The number of its workers that have started.
    pub fn workers(&self) -> usize {
        match &self.agent {
            Some(agent) => agent.report.workers,
            None => self.host.is_some().into(),
        }
    }
}

impl PoolOptions {
    /// The options of an agent's own pool, which starts no worker until it has a call or a share.
    pub(crate) fn of_member(terms: &MemberTerms) -> Self {
        let mut options = Self::new(1)
            .least(0)
            .retries(terms.retries)
            .speculate(terms.speculates);
        (options.config.idle_timeout, options.run) = (terms.idle_timeout, Some(terms.run));
        options.config.is_agent = true;
        (options.is_listed, options.pools_on_host) = (false, terms.on_host);
        options
    }
}

impl State {
    /// The most workers that one process of this pool serves, unless it must serve them all itself.
    fn workers_per_agent(&self) -> Option<usize> {
        let (options, sites) = (&self.options, || self.places.iter().map(|it| &it.site));
        let limit = sites().map(|it| it.settings().workers_per_agent).min()?;
        // These must see each worker: a trace, the user's scheduler, and the pool of any agent.
        let sees_all = self.is_traced || options.scheduler.is_some() || !options.is_listed;
        let is_possible = options.adopted.is_none() && sites().all(|it| it.portable().is_ok());
        (options.config.most > limit && !sees_all && is_possible).then_some(limit)
    }

    /// Prepares the sites for agents, if the pool needs them. Gives the schedule's settings.
    pub(super) fn arrange_agents(&mut self) -> Config {
        let mut config = self.options.config;
        if let Some(limit) = self.workers_per_agent() {
            for place in &mut self.places {
                (place.front, place.spec.is_local) = (Some(place.site.front_of_pool()), false);
            }
            // Each agent has its own idle workers run second copies.
            (config.workers_per_agent, config.speculates) = (limit, false);
        }
        config
    }

    /// The site on which a launch starts an agent, if the pool has agents.
    pub(super) fn agent_site(&self, launch: &Launch) -> Option<Result<Site>> {
        let place = &self.places[launch.site];
        let (front, config) = (place.front.as_ref()?, &self.options.config);
        let limit = self.workers_per_agent()?;
        let near = (self.places.iter().zip(&launch.planned))
            .filter(|it| it.0.site.settings().shares_host(place.site.settings()));
        let on_host: usize = near.map(|it| it.1.div_ceil(limit)).sum();
        let site = MemberTerms::new(&place.site).map(|terms| MemberTerms {
            run: lock(&self.labels).setup().run,
            retries: config.retries,
            speculates: config.speculates,
            idle_timeout: config.idle_timeout,
            on_host: on_host.max(1),
            ..terms
        });
        Some(site.map(|it| it.give_to(front)))
    }

    /// Takes in an agent's newest report.
    pub(super) fn read_report(&mut self, id: WorkerId) {
        let member = &mut self.members[id];
        let Some(agent) = &mut member.agent else {
            return;
        };
        let Some(new) = member.worker.connection.lock().machine.take_report() else {
            return;
        };
        let (old, summary) = (&agent.report, &mut self.places[member.site].summary);
        summary.started += new.started.saturating_sub(old.started);
        summary.lost += new.lost.saturating_sub(old.lost);
        if let Some(text) = new
            .last_error
            .as_ref()
            .filter(|_| new.last_error != old.last_error)
        {
            self.tally.note_loss(text);
            summary.last_error = Some(Error::new(ErrorKind::WorkerLost, text));
        }
        self.schedule.set_slots(id, new.workers);
        agent.report = new;
    }

    pub(super) fn send_share(&mut self, id: WorkerId, share: Share) {
        let mut state = self.members[id].worker.connection.lock();
        state.machine.set_share(share);
        state.send();
    }
}

impl Engine {
    /// Gives an agent's pool its share of the pool above.
    pub fn resize(&self, share: Share) {
        let mut state = self.lock();
        (state.options.config.least, state.options.config.most) = (share.least, share.most);
        state.schedule.resize(share);
        state.drive();
    }

    /// The call that asks any of its workers for the interface.
    pub fn probe(&self) -> MarshalledCall {
        let mut call = MarshalledCall::probe();
        (call.hints.is_repeatable, call.setups) = (true, self.setups_made.load(Acquire));
        call
    }

    /// What an agent tells the pool above.
    pub fn report(&self) -> Report {
        let state = self.lock();
        let summary = &state.places[0].summary;
        let Hardware { cores, memory, .. } = state.schedule.best_hardware(0);
        Report {
            workers: state.members.values().map(Member::workers).sum(),
            started: summary.started,
            lost: summary.lost,
            cores,
            memory,
            last_error: (summary.last_error.as_ref())
                .map(|it| super::status::cut_to(&it.to_string(), 4 << 10)),
            waiting: state.waiting(),
            jobs: Vec::from_iter(
                (state.jobs().into_iter()).map(|it| (it.id, it.workers, it.minutes_left)),
            ),
        }
    }
}
