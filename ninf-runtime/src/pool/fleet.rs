//! How many workers a pool has, and where: starting them, replacing them and giving them back.

use std::time::{Duration, Instant};

use super::SiteSummary;
use super::crowd::Crowd;
use super::engine::State;
use super::member::{Member, Purpose};
use super::place::Place;
use crate::client::build::changed;
use crate::worker::POOL_VARIABLE;
use crate::{Error, ErrorKind, Handle, Result, Site};

/// A request for workers, which is made without the pool's lock.
pub(super) struct Launch {
    pub site: Site,
    pub count: usize,
    /// See [`Member::is_after_change`].
    pub is_after_change: bool,
    place: usize,
    refusals: u64,
}

impl State {
    pub(super) fn summaries(&self) -> Vec<SiteSummary> {
        let summary = |(at, place): (usize, &Place)| SiteSummary {
            workers: self
                .members
                .iter()
                .filter(|it| it.site == at && it.host.is_some())
                .count(),
            ..place.summary.clone()
        };
        self.places.iter().enumerate().map(summary).collect()
    }

    /// Takes in a worker as if the first site had launched it.
    pub(super) fn adopt(&mut self, worker: Handle) {
        let launch = Launch {
            site: self.places[0].site.clone(),
            count: 0,
            is_after_change: self.places[0].site.has_build_changed(),
            place: 0,
            refusals: 0,
        };
        self.launched(&launch, Ok(vec![worker]));
    }

    pub(super) fn launched(&mut self, launch: &Launch, handles: Result<Vec<Handle>>) {
        let (place, now) = (&mut self.places[launch.place], Instant::now());
        place.requested -= launch.count;
        self.is_fleet_stale = true;
        let handles = handles.unwrap_or_else(|error| {
            place.failed(launch.refusals, error, now);
            Vec::new()
        });
        for handle in handles {
            self.last_member += 1;
            let mut member = Member::new(
                self.last_member,
                handle,
                launch.place,
                launch.refusals,
                &self.signal,
            );
            member.is_after_change = launch.is_after_change;
            member.handle.set_timeouts(self.timeouts);
            let sent = member.send(Purpose::Probe, &self.probe, None, now);
            self.members.push(member);
            sent.unwrap_or_else(|error| self.lose(self.members.len() - 1, error, now));
        }
    }

    /// Refuses a new member that may run another build than the pool started with.
    pub(super) fn check_build(&mut self, at: usize) -> Result<()> {
        let member = &self.members[at];
        let place = &mut self.places[member.site];
        if !member.is_after_change && place.site.has_build_changed() {
            let why = "the program changed while a worker was starting";
            return Err(Error::new(ErrorKind::Launch, why));
        }
        for part in member.handle.route().into_iter().flat_map(|it| it.build) {
            if *place.build.entry(part.path).or_insert(part.content) != part.content {
                let (file, site) = (part.name, &place.summary.name);
                return Err(changed(format_args!("{file} on the site `{site}`")));
            }
        }
        Ok(())
    }

    /// A member has first answered. Gives the position of its host's forecasts.
    pub(super) fn welcome(&mut self, at: usize, now: Instant) -> usize {
        let member = &mut self.members[at];
        let (place, name) = (
            &mut self.places[member.site],
            member.handle.route().map(|it| it.host().to_owned()),
        );
        member.machine = member.handle.machine().unwrap_or_default();
        member.allocation = member.handle.time_left().map(|left| (now, now + left));
        place.summary.started += 1;
        place.launch_time = member.handle.launch_time();
        let best = place.machine.get_or_insert(member.machine);
        best.cores = best.cores.max(member.machine.cores);
        best.memory = best.memory.max(member.machine.memory);
        // Two sites on one host may differ in their program or their share of it.
        let key = (member.site, name.unwrap_or_default());
        let host = self
            .hosts
            .iter()
            .position(|(it, _)| *it == key)
            .unwrap_or_else(|| {
                self.hosts.push((key, Default::default()));
                self.hosts.len() - 1
            });
        *member.host.insert(host)
    }

    /// Whether a replacement should be on its way, since it is outdated or will soon be ended.
    pub(super) fn is_ending(&self, member: &Member, now: Instant) -> bool {
        member.is_outdated
            || member.allocation.is_some_and(|(start, end)| {
                let next = self.ready().next().map(|id| &*self.tasks[id].job);
                let call = next
                    .and_then(|job| self.predict(member, job))
                    .unwrap_or(0.0);
                let soon = 2 * self.places[member.site].launch_time
                    + 2 * member.moving_time()
                    + Duration::from_secs(5);
                // One that has a long call to finish still counts, or the pool would outgrow its size.
                let lead = match self.remaining(member, now) < soon.as_secs_f64() {
                    true => soon + Duration::from_secs_f64(1.25 * call),
                    false => soon,
                };
                end.saturating_duration_since(now) < lead.min((end - start) / 2)
                    || (member.flight.is_empty()
                        && next.is_some_and(|job| !self.has_time(member, job, now)))
            })
    }

    /// Whether more calls are waiting than an elastic pool has workers for.
    pub(super) fn is_short(&self) -> bool {
        let requested: usize = self.places.iter().map(|it| it.requested).sum();
        self.members.len() + requested < self.options.most.min(self.demand())
    }

    /// Moving data off a member is no reason to start another.
    fn demand(&self) -> usize {
        let is_busy = |it: &&Member| {
            let is_staging = it.staging.as_ref().is_some_and(|it| !it.is_escape);
            it.has_served && (is_staging || it.first_call() < it.flight.len())
        };
        let escapes = self.members.iter().map(Member::escapes).sum();
        self.queue.len()
            + self.graph.ready.len().saturating_sub(escapes)
            + self.members.iter().filter(is_busy).count()
    }

    pub(super) fn upkeep(&mut self, now: Instant) {
        self.inspect(now);
        self.warn_of_stall();
        self.members.iter_mut().for_each(|it| it.free(true));
        if self.is_lane {
            return;
        }
        let wanted =
            (self.demand() + self.open_setups()).clamp(self.options.least, self.options.most);
        let wanted =
            wanted.max((wanted == 0 && self.members.iter().any(Member::has_only_copies)).into());
        self.retire(wanted, now);
        self.rescue(now);
        let favoured = self.review_needs(now);
        let mut counts: Vec<usize> = self.places.iter().map(|it| it.requested).collect();
        for member in self.members.iter().filter(|it| !self.is_ending(it, now)) {
            counts[member.site] += 1;
        }
        let (before, mut total) = (counts.clone(), counts.iter().sum::<usize>());
        if let Some(place) = favoured.filter(|&at| counts[at] == 0) {
            let spare = self.members.iter().rposition(Member::is_idle);
            if let Some(at) = spare.filter(|_| total >= self.options.most) {
                total -= usize::from(!self.is_ending(&self.members[at], now));
                // One that has data stays until that has been moved.
                if !self.members[at].has_only_copies() {
                    self.dismiss(at, None);
                }
            }
            if total < self.options.most {
                (counts[place], total) = (1, total + 1);
            }
        }
        for _ in total..wanted {
            let open = self
                .places
                .iter()
                .enumerate()
                .filter(|(at, it)| it.is_open(now) && counts[*at] < it.most);
            // A site that has been failing is tried with one job before it gets more.
            let trusted = open.filter(|(at, it)| {
                it.failures == 0 || (counts[*at] == before[*at] && !self.is_starting(*at))
            });
            let Some((at, _)) = trusted.min_by_key(|(at, _)| counts[*at]) else {
                break;
            };
            counts[at] += 1;
        }
        let run = crate::lock(&self.labels).setup().run;
        let crowds = Crowd::of_each(&self.places, &counts, self.options.most);
        for (at, place) in self
            .places
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| counts[*at] > before[*at])
        {
            let count = counts[at] - before[at];
            place.requested += count;
            self.launches.push(Launch {
                site: (place.site.shared_among(crowds[at]))
                    .with_env(POOL_VARIABLE, run.to_string()),
                count,
                is_after_change: false,
                place: at,
                refusals: place.summary.refusals,
            });
        }
        self.renew(now);
    }

    /// Finds the members that have died while idle, lost their connection, or queued too long.
    fn inspect(&mut self, now: Instant) {
        for at in (0..self.members.len()).rev() {
            let member = &mut self.members[at];
            let site = member.site;
            if member.host.is_some() {
                member.is_away = !member.handle.is_ready();
                member.machine = member.handle.machine().unwrap_or(member.machine);
                if member.is_away
                    && member.flight.is_empty()
                    && let Some(error) = member.handle.refusal()
                {
                    self.lose(at, error, now);
                }
            } else if member.elapsed(now) > self.options.queue_patience && !self.is_lane {
                let reason = member.handle.pending_reason().unwrap_or_default();
                let count = |at| self.members.iter().filter(|it| it.site == at).count();
                let has_space = |(at, it): (usize, &Place)| {
                    at != site
                        && it.failures == 0
                        && it.is_open(now)
                        && count(at) + it.requested < it.most
                };
                if self.places.iter().enumerate().any(has_space) {
                    let why = format!(
                        "a job was moved to another site, after waiting {:?} ({reason})",
                        self.options.queue_patience
                    );
                    self.lose(at, Error::new(ErrorKind::StartTimeout, why), now);
                    // Or the next job would go straight back into the same queue.
                    let place = &mut self.places[site];
                    place.failures = 0;
                    place.not_before = place
                        .not_before
                        .max(now.checked_add(self.options.queue_patience));
                }
            }
        }
    }

    /// Gives back the members that are not wanted, or whose allocation has no use left.
    fn retire(&mut self, wanted: usize, now: Instant) {
        let mut kept = self
            .members
            .iter()
            .filter(|it| !self.is_ending(it, now))
            .count();
        let ready = self
            .members
            .iter()
            .filter(|it| it.has_served && !self.is_ending(it, now))
            .count();
        for at in (0..self.members.len()).rev() {
            let member = &self.members[at];
            let (is_idle, is_ending) = (member.is_idle(), self.is_ending(member, now));
            let goes = if is_ending {
                let next = self
                    .ready()
                    .next()
                    .map_or(&self.probe, |id| &self.tasks[id].job);
                is_idle
                    && (member.is_outdated || ready >= wanted || !self.has_time(member, next, now))
            } else {
                let is_surplus = kept > wanted && member.elapsed(now) >= self.options.idle_timeout;
                let goes = is_surplus
                    && (is_idle || (member.host.is_none() && self.waiting() == 0))
                    && !member.is_anchored();
                kept -= usize::from(goes);
                goes
            };
            if !goes && !is_ending {
                self.stay(at);
            } else if goes && self.vacate(at) {
                self.dismiss(at, None);
            }
        }
    }

    pub(super) fn is_starting(&self, site: usize) -> bool {
        let is_new = |it: &Member| it.site == site && !it.has_served;
        self.places[site].requested > 0 || self.members.iter().any(is_new)
    }
}
