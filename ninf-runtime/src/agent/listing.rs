//! Lists the user's runs and agents, on this machine and on others.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::gate::{Gate, Request};
use super::{State, Status, id};
use crate::config::agents::{self, AgentId, Bookmark};
use crate::pool::status::AttachedPools;
use crate::{Client, Error, Result, Site};

/// A login that has failed waits for the first of these times, and then twice as long, up to the
/// second. Trying it more often could lock the account.
const PAUSES: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(600));

/// A view of the user's runs, agents and pools. It keeps its logins open, so a second look is quick.
pub struct Overview {
    client: Client,
    /// Each machine, by its login.
    machines: BTreeMap<String, Machine>,
    pools: AttachedPools,
}

struct Machine {
    gate: Result<Gate>,
    /// Why it could not be reached, when that was, and how long it is then left alone.
    failure: Option<(Error, Instant, Duration)>,
}

impl Overview {
    /// A view of this machine, and of those on which it has started a run or an agent.
    pub fn new(client: &Client) -> Self {
        let mut this = Self {
            client: client.clone(),
            machines: BTreeMap::new(),
            pools: AttachedPools::default(),
        };
        this.add(String::new(), None, None);
        this.add_bookmarks();
        this
    }

    /// Adds the machine that keeps this site's agents.
    pub fn also(mut self, site: &Site) -> Self {
        let entry = self.machines.entry(site.settings().login());
        entry.or_insert_with(|| Machine::new(Ok(Gate::new(site.bare_front()))));
        self
    }

    fn add_bookmarks(&mut self) {
        for (id, Bookmark { login, config, .. }) in Bookmark::all().into_iter().rev() {
            self.add(login, Some(&id), config.as_deref());
        }
    }

    fn add(&mut self, login: String, id: Option<&AgentId>, config: Option<&Path>) {
        let client = &self.client;
        self.machines.entry(login).or_insert_with_key(|login| {
            let site = agents::at_login(login, client.config().or(config));
            Machine::new(site.map(|it| client.site_from(it)).map(|site| match id {
                Some(id) => Gate::to(id, site),
                None => Gate::new(site),
            }))
        });
    }

    /// The status of each, with those that still run first. An agent that has died is started
    /// again. A machine that cannot be reached gives an error, and the others are still listed.
    pub fn look(&mut self) -> Vec<Result<Status>> {
        self.add_bookmarks();
        let mut all = std::thread::scope(|scope| {
            let machines = self.machines.iter_mut();
            let asked = Vec::from_iter(machines.map(|(login, it)| scope.spawn(|| it.look(login))));
            let attached = self.pools.look().into_iter().map(Ok);
            let found = asked.into_iter().map(|it| it.join().unwrap_or_default());
            Vec::from_iter(attached.chain(found.flatten()))
        });
        // Login nodes that share a home folder show the same runs.
        let mut seen = HashSet::new();
        all.retain(|it| match it {
            Ok(it) if id::parse(&it.id).is_ok() => {
                seen.insert(it.id.split('@').next().map(str::to_owned))
            }
            _ => true,
        });
        let has_ended = |it: &Status| matches!(it.state, State::Finished | State::Cancelled);
        all.sort_by_key(|it| it.as_ref().is_ok_and(has_ended));
        all
    }
}

impl Machine {
    fn new(gate: Result<Gate>) -> Self {
        let failure = None;
        Self { gate, failure }
    }

    fn look(&mut self, login: &str) -> Vec<Result<Status>> {
        if let Some((error, ..)) = self.failure.as_ref().filter(|it| it.1.elapsed() < it.2) {
            return vec![Err(error.clone())];
        }
        // These are read first, since a run that starts meanwhile may be missing from the list.
        let bookmarks = Bookmark::all();
        let pause = (self.failure.take()).map_or(PAUSES.0, |it| (2 * it.2).min(PAUSES.1));
        let gate = self.gate.as_ref().map_err(Error::clone);
        let all: Vec<(AgentId, Status)> = match gate.and_then(|it| it.ask(&Request::List)) {
            Ok(all) => all,
            Err(error) => {
                self.failure = (!login.is_empty()).then(|| (error.clone(), Instant::now(), pause));
                return vec![Err(error)];
            }
        };
        for (id, bookmark) in bookmarks {
            if bookmark.login == login && all.iter().all(|it| it.0 != id) {
                id.set_bookmark(None);
            }
        }
        let show = |(id, status): (AgentId, Status)| {
            let id = id::show(&id, login);
            Ok(Status { id, ..status })
        };
        all.into_iter().map(show).collect()
    }
}

impl std::fmt::Debug for Overview {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.machines.keys()).finish()
    }
}
