//! What a site with its choices tells an agent: how to start its workers, and what a proxy is for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::site::Choices;
use super::{Client, Site};
use crate::config::Portable;
use crate::config::agents::{AgentUrl, ROLE_VARIABLE};
use crate::worker::brought::Brought;
use crate::{Error, ErrorKind, Resources, Result, Timeouts};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PortableSite {
    pub settings: Portable,
    entry: Option<String>,
    ranks: Option<u32>,
    starts_ranks: bool,
}

impl PortableSite {
    /// The site in an agent, whose workers run `program`.
    pub fn site(&self, client: &Client, program: &Path, arguments: Vec<OsString>) -> Result<Site> {
        Ok(self
            .own_site(client)?
            .with_program(program)
            .with_arguments(arguments))
    }

    /// The site in an agent, whose workers run the agent's own program.
    pub fn own_site(&self, client: &Client) -> Result<Site> {
        let mut site = client.site_from(self.settings.settings()?);
        let choices = &mut site.choices;
        (choices.ranks, choices.starts_ranks) = (self.ranks, self.starts_ranks);
        choices.entry.clone_from(&self.entry);
        Ok(site)
    }
}

impl Site {
    pub(crate) fn portable(&self) -> Result<PortableSite> {
        let (mut settings, choices) = (self.settings().portable()?, &self.choices);
        settings.resources = choices.resources.clone().over(&settings.resources);
        settings.timeouts = choices.timeouts.over(settings.timeouts);
        settings.max_call_size = choices.max_call_size.or(settings.max_call_size);
        settings.environment.extend_from_slice(&choices.environment);
        settings.work_directory = choices.work_directory.clone().or(settings.work_directory);
        Ok(PortableSite {
            settings,
            entry: choices.entry.clone(),
            ranks: choices.ranks,
            starts_ranks: choices.starts_ranks,
        })
    }

    /// The machine that keeps this site's agents, with workers that run this site's program.
    pub(crate) fn front(&self) -> Self {
        let choices = Choices {
            resources: Resources::new(),
            ranks: None,
            starts_ranks: false,
            entry: None,
            work_directory: None,
            build: None,
            planned_size: None,
            owner: None,
            max_call_size: None,
            ..self.choices.clone()
        };
        let launcher = self.launcher.beside(self.settings().front());
        Self { launcher, choices }
            .with_timeouts(Timeouts::new().execution(std::time::Duration::MAX))
    }

    /// The machine of a pool's agents for this site. They run the build that the pool keeps to.
    pub(crate) fn front_of_pool(&self) -> Self {
        let mut front = self.front();
        front.choices.build.clone_from(&self.choices.build);
        front.choices.max_call_size = Some(self.max_call_size());
        front
    }

    /// The executable on this machine that it has been given.
    pub(crate) fn named_program(&self) -> Option<&Path> {
        self.choices.program.as_deref()
    }

    /// The same machine, with none of this site's programs and files.
    pub(crate) fn bare_front(&self) -> Self {
        Self::new(self.launcher.beside(self.settings().bare_front()))
    }

    /// The files that its workers read where they are, and which may therefore change.
    pub(crate) fn shared_inputs(&self) -> Vec<PathBuf> {
        let all = self.choices.all_brought(self.settings()).into_iter();
        let is_input = |it: &Brought| self.settings().shares_files() && !it.is_program;
        all.filter(is_input).map(|it| it.path).collect()
    }
}

/// The name and the digest by which an agent knows the user's executable.
pub(crate) fn origin_of(program: &Path) -> Option<(OsString, [u8; 16])> {
    let digest = crate::worker::identity::of_program(program, &[]).ok()?;
    Some((program.file_name()?.to_owned(), digest.0))
}

/// What a pool tells an agent that is its member, as that starts.
#[derive(Serialize, Deserialize)]
pub(crate) struct MemberTerms {
    pub site: PortableSite,
    /// Whether the program's arguments tell it what to serve.
    pub has_arguments: bool,
    /// The number by which the pool's tasks know their run.
    pub run: u64,
    pub retries: u32,
    pub speculates: bool,
    pub idle_timeout: f64,
    /// The number of the pool's agents whose workers share a host with this one's, itself included.
    pub on_host: usize,
}

impl MemberTerms {
    pub const PREFIX: &str = "member:";

    pub fn new(site: &Site) -> Result<Self> {
        Ok(Self {
            site: site.portable()?,
            has_arguments: !site.choices.arguments.is_empty(),
            run: 0,
            retries: 0,
            speculates: false,
            idle_timeout: 0.0,
            on_host: 1,
        })
    }

    /// The site on which a worker is the agent.
    pub fn give_to(&self, front: &Site) -> Site {
        let text = serde_json::to_string(self).unwrap_or_default();
        front.with_env(ROLE_VARIABLE, format!("{}{text}", Self::PREFIX))
    }
}

/// What a client tells the proxy that stands for an agent's workers.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProxyTerms {
    pub url: AgentUrl,
    /// All of one client's proxies have the same name here, and share one fair share.
    pub client: String,
    /// The file name and the digest of the executable that the client has named, if it has.
    pub expected: Option<(OsString, [u8; 16])>,
}

impl ProxyTerms {
    pub const PREFIX: &str = "proxy:";

    pub(super) fn new(url: &AgentUrl, choices: &Choices, client: &str) -> Result<Self> {
        if !choices.arguments.is_empty() || choices.ranks.is_some() {
            let why = "an agent serves the routines of its own executables, but no other program, \
                       Python function or MPI job; name the site that the agent runs on";
            return Err(Error::new(ErrorKind::Config, why));
        }
        let is_the_users =
            |(name, _): &(OsString, _)| !name.as_encoded_bytes().starts_with(b"NINF_");
        if choices.environment.iter().any(is_the_users) || choices.work_directory.is_some() {
            let why = "an agent's workers have the variables and the work directory of `ninf agent \
                       start`, and a client cannot change them; set them there";
            return Err(Error::new(ErrorKind::Config, why));
        }
        Ok(Self {
            url: url.clone(),
            client: client.to_owned(),
            expected: choices.program.as_deref().and_then(origin_of),
        })
    }

    pub(super) fn variable(&self) -> (OsString, OsString) {
        let text = serde_json::to_string(self).unwrap_or_default();
        (
            ROLE_VARIABLE.into(),
            format!("{}{text}", Self::PREFIX).into(),
        )
    }
}
