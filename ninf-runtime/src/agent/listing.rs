//! Lists the user's runs and agents, on this machine and on others.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::gate::{Gate, Request};
use super::{State, Status, id};
use crate::config::agents::{self, AgentId, Bookmark};
use crate::{Client, Result, Site};

/// A view of the user's runs, agents and pools. It keeps its logins open, so a second look is quick.
pub struct Overview {
    /// The gate of each machine, by its login.
    gates: BTreeMap<String, Gate>,
}

impl Overview {
    /// A view of this machine, and of those on which it has started a run or an agent.
    pub fn new(client: &Client) -> Result<Self> {
        let bookmarks = Bookmark::all()
            .into_iter()
            .map(|(id, it)| (it.login, (Some(id), it.config)));
        let mut places: BTreeMap<_, (_, Option<PathBuf>)> = bookmarks.collect();
        places.insert(String::new(), (None, None));
        let open = |(login, (id, config)): (String, (Option<AgentId>, Option<PathBuf>))| {
            let site = client.site_from(agents::at_login(
                &login,
                client.config().or(config.as_deref()),
            )?);
            Ok((
                login,
                id.map_or_else(|| Gate::new(site.clone()), |id| Gate::to(&id, site.clone())),
            ))
        };
        let gates = places.into_iter().map(open).collect::<Result<_>>()?;
        Ok(Self { gates })
    }

    /// Adds the machine that keeps this site's agents.
    pub fn also(mut self, site: &Site) -> Self {
        let entry = self.gates.entry(site.settings().login());
        entry.or_insert_with(|| Gate::new(site.bare_front()));
        self
    }

    /// The status of each. An agent that has died is started again. A machine that cannot be
    /// reached gives an error, and the others are still listed.
    pub fn look(&self) -> Vec<Result<Status>> {
        let ask = |(login, gate): (&String, &Gate)| match gate
            .ask::<Vec<(AgentId, Status)>>(&Request::List)
        {
            Ok(all) => {
                let is_gone = |(id, it): &(AgentId, Bookmark)| {
                    it.login == *login && all.iter().all(|it| it.0 != *id)
                };
                Bookmark::all()
                    .into_iter()
                    .filter(is_gone)
                    .for_each(|it| it.0.set_bookmark(None));
                Vec::from_iter(all.into_iter().map(|(id, it)| {
                    Ok(Status {
                        id: id::show(&id, login),
                        ..it
                    })
                }))
            }
            Err(error) => vec![Err(error)],
        };
        let mut all = std::thread::scope(|scope| {
            let asked = Vec::from_iter(self.gates.iter().map(|it| scope.spawn(move || ask(it))));
            let attached = crate::pool::status::of_attached_pools().into_iter().map(Ok);
            Vec::from_iter(
                attached.chain(
                    asked
                        .into_iter()
                        .flat_map(|it| it.join().unwrap_or_default()),
                ),
            )
        });
        // Login nodes that share a home folder show the same runs.
        let mut seen = std::collections::HashSet::new();
        all.retain(|it| match it {
            Ok(it) if id::parse(&it.id).is_ok() => {
                seen.insert(it.id.split('@').next().map(str::to_owned))
            }
            _ => true,
        });
        all.sort_by_key(|it| {
            it.as_ref()
                .is_ok_and(|it| matches!(it.state, State::Finished | State::Cancelled))
        });
        all
    }
}

impl std::fmt::Debug for Overview {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.gates.keys()).finish()
    }
}
