//! Starting and stopping a named agent.

use std::time::Duration;

use super::gate::{Gate, Request};
use super::plan::{Plan, Program};
use super::{Status, handover, id, run};
use crate::config::agents::AgentId;
use crate::{Client, Error, ErrorKind, PoolOptions, Result, Site};

/// An agent that keeps warm workers for any of the user's programs, as the site `agent://NAME`.
pub struct Named {
    id: AgentId,
    gate: Gate,
}

impl Named {
    /// Starts an agent that keeps `workers` workers of this site's program, or gives that program to
    /// the agent that has the name. The agent ends when it has had no client for `idle`, and the
    /// next client starts it again.
    pub fn start(site: &Site, name: &str, workers: usize, idle: Duration) -> Result<Self> {
        let (id, plan) = (AgentId::named(name)?, Plan::new(site)?);
        let login = site.settings().login();
        if let Some(other) = id.bookmark().filter(|it| it.login != login) {
            let why = format!(
                "the agent `{name}` is on {}; stop it there with `ninf agent stop {name}`, or choose another name",
                other.login
            );
            return Err(Error::new(ErrorKind::Config, why));
        }
        // An empty pool checks the size as any other does.
        site.pool_with(PoolOptions::new(workers).least(0))?;
        let mut program = Program::new(site, PoolOptions::new(workers).sizing())?;
        program.origin = site.named_program().and_then(crate::client::origin_of);
        program.idle = idle.max(Duration::from_secs(1));
        let gate = Gate::new(site.front());
        let is_new = gate.ask::<Status>(&Request::Status(id.clone())).is_err();
        gate.ask::<()>(&Request::Adopt(
            id.clone(),
            program.into(),
            site.shared_inputs(),
        ))?;
        let launched = handover::launch(&gate, &id, &plan);
        if launched.is_err() && is_new {
            let _ = run::cancel(&gate, &id)
                .and_then(|_| gate.ask::<bool>(&Request::Remove(id.clone(), false)));
        }
        gate.close();
        launched?;
        id.set_bookmark(Some(site.settings()));
        let gate = Gate::to(&id, site.bare_front());
        Ok(Self { id, gate })
    }

    /// The agent at `NAME`, `NAME@LOGIN`, or a URL with either. Nothing is contacted yet.
    pub fn find(client: &Client, name: &str) -> Result<Self> {
        let name = name.strip_prefix("agent://").unwrap_or(name);
        let (name, login) = name
            .split_once('@')
            .map_or((name, None), |it| (it.0, Some(it.1)));
        let id = AgentId::named(name)?;
        let gate = Gate::to(&id, client.site_from(id.locate(login, client.config())?));
        Ok(Self { id, gate })
    }

    /// The URL by which any machine with the same login names it as a site.
    pub fn url(&self) -> String {
        id::show(&self.id, &self.gate.site().settings().login())
    }

    /// How it is getting on.
    pub fn status(&self) -> Result<Status> {
        let status = self.gate.ask(&Request::Status(self.id.clone()))?;
        Ok(Status {
            id: self.url(),
            ..status
        })
    }

    /// Ends it and its jobs. Its folder stays if clients have kept objects or data there, and then
    /// this returns `false`.
    pub fn stop(&self) -> Result<bool> {
        self.end(false)
    }

    /// Ends it and its jobs, and deletes all that clients have kept there.
    pub fn remove(&self) -> Result<()> {
        self.end(true).map(drop)
    }

    fn end(&self, is_forced: bool) -> Result<bool> {
        run::cancel(&self.gate, &self.id)?;
        let is_gone = self
            .gate
            .ask(&Request::Remove(self.id.clone(), is_forced))?;
        if is_gone {
            self.id.set_bookmark(None);
        }
        self.gate.close();
        Ok(is_gone)
    }
}

impl std::fmt::Debug for Named {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Named").field(&self.url()).finish()
    }
}
