//! A site as its own login node sees it, in a form that an agent can store.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ninf_invoke::options::{self, Line};
use serde::{Deserialize, Serialize};

use super::url::Url;
use super::{PathChoice, Resources, Settings, error};
use crate::{Result, Timeouts};

/// The options that only the way through ssh needs: for the login, and for what is sent.
const FOR_LOGIN: [&str; 5] = [
    options::SSH_USER.name,
    options::SSH_COMMAND.name,
    options::SSH_COMMAND_WORDS.name,
    options::SSH_ARGUMENT.name,
    options::LOGIN_TIMEOUT.name,
];
const FOR_STAGING: [&str; 4] = [
    options::STAGE.name,
    options::BUILD.name,
    options::SITE_BUILD.name,
    options::RELAY_ADDRESS.name,
];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Portable {
    pub name: String,
    /// `local`, or a scheduler.
    pub kind: String,
    pub options: Vec<Line>,
    pub resources: Resources,
    pub environment: Vec<(OsString, OsString)>,
    pub work_directory: Option<PathBuf>,
    pub timeouts: Timeouts,
    pub max_call_size: Option<u64>,
    queue_timeout: Option<Duration>,
    addresses: Vec<String>,
    ports: Option<(u16, u16)>,
}

impl Portable {
    pub fn settings(&self) -> Result<Settings> {
        let mut site = Settings::new(&self.name, Url::parse(&self.kind, false).map_err(error)?);
        site.options.clone_from(&self.options);
        site.resources.clone_from(&self.resources);
        site.environment.clone_from(&self.environment);
        site.work_directory.clone_from(&self.work_directory);
        site.client_addresses.clone_from(&self.addresses);
        (site.timeouts, site.max_call_size) = (self.timeouts, self.max_call_size);
        // Nobody waits for an agent, so its jobs may stay in the queue for weeks.
        site.queue_timeout = (self.queue_timeout).or(Some(Duration::from_secs(60 * 24 * 3600)));
        site.ports = self.ports.map(|(first, last)| first..=last);
        Ok(site)
    }
}

impl Settings {
    pub fn portable(&self) -> Result<Portable> {
        let (is_far, kind) = (self.url.uses_ssh(), self.url.scheduler().unwrap_or("local"));
        let why = match kind {
            _ if self.agent.is_some() => "is an agent already; name the site that it runs on",
            "srun" => "is an allocation, which an agent would not outlast; use `slurm`",
            _ if kind == "globus" || self.invoke_server.is_some() => {
                "has no login node that Ninf can reach; use `local`, an ssh site or a batch queue"
            }
            _ => "",
        };
        if !why.is_empty() {
            return Err(error(format!(
                "no agent can run on `{}`, which {why}",
                self.name
            )));
        }
        // On a plain ssh site the agent inherits what `setup` has done.
        let is_kept = |(name, _): &&Line| {
            !(FOR_LOGIN.contains(&&**name) || FOR_STAGING.contains(&&**name))
                && (self.is_batch() || name != options::SETUP.name)
        };
        let relayed = options::RELAY_ADDRESS
            .all(&self.options)
            .unwrap_or_default();
        Ok(Portable {
            name: self.name.clone(),
            kind: kind.to_owned(),
            options: self.options.iter().filter(is_kept).cloned().collect(),
            resources: self.resources.clone(),
            environment: self.environment.clone(),
            work_directory: self.work_directory.clone(),
            timeouts: self.timeouts,
            max_call_size: self.max_call_size,
            queue_timeout: self.queue_timeout,
            addresses: match is_far {
                true => relayed
                    .iter()
                    .map(|it| it.to_string_lossy().into())
                    .collect(),
                false => self.client_addresses.clone(),
            },
            ports: (self.ports.clone().filter(|_| !is_far)).map(|it| it.into_inner()),
        })
    }

    /// The machine on which this site's agents are kept: its login node, or else this one.
    pub fn front(&self) -> Self {
        let mut front = self.clone();
        (front.work_directory, front.resources) = (None, Resources::new());
        front.max_call_size = None;
        if self.url.uses_ssh() {
            (front.kind, front.path) = ("ssh".to_owned(), PathChoice::Relay);
        } else {
            (front.kind, front.is_local) = ("local".to_owned(), true);
            front.options.clear();
        }
        front.url.scheme.clone_from(&front.kind);
        front
    }

    /// As [`front`](Self::front), with only the settings that the login needs.
    pub fn bare_front(&self) -> Self {
        let mut front = self.front();
        let is_for_login =
            |(name, _): &Line| FOR_LOGIN.contains(&&**name) || name == options::SETUP.name;
        front.options.retain(is_for_login);
        (front.executable, front.agent) = (None, None);
        front.timeouts.execution = None;
        front
    }

    /// `[user@]host[:port]` for a site that is reached through ssh, and else nothing.
    pub fn login(&self) -> String {
        let Some(host) = self.url.host.as_ref().filter(|_| self.url.uses_ssh()) else {
            return String::new();
        };
        let user = (self.url.user.as_ref()).map_or_else(String::new, |it| format!("{it}@"));
        let (open, close) = if host.contains(':') {
            ("[", "]")
        } else {
            ("", "")
        };
        match self.url.port {
            0 => format!("{user}{open}{host}{close}"),
            port => format!("{user}{open}{host}{close}:{port}"),
        }
    }

    /// The machine at a [login](Self::login), with the ssh settings of any of `sites` that has it.
    pub(super) fn at_login(login: &str, sites: &[Self]) -> Result<Self> {
        let url = match login {
            "" => "local".to_owned(),
            _ => format!("ssh://{login}"),
        };
        let parsed = Url::parse(&url, false).map_err(error)?;
        let unlisted = Self::new(if login.is_empty() { "local" } else { login }, parsed);
        let known = sites
            .iter()
            .find(|it| it.login() == login && it.stages_files());
        Ok(known.unwrap_or(&unlisted).bare_front())
    }
}
