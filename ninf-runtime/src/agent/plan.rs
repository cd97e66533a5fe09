//! What an agent is to do, as JSON in its folder. `docs/formats.md` has the format.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ninf_invoke::options::{self, Line};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::malformed;
use crate::client::PortableSite;
use crate::pool::Sizing;
use crate::routine::StoredRoutine;
use crate::{Client, Error, ErrorKind, Result, Site};

/// The version of everything in an agent's folder.
pub(super) const VERSION: u64 = 1;
pub(super) const FILE: &str = "plan.json";
/// The file that describes a program, in that program's folder.
pub(super) const PROGRAM_FILE: &str = "program.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub ninf_agent: u64,
    /// The routines that the tasks name by their positions.
    pub routines: Vec<StoredRoutine>,
    /// The position of the first task's routine.
    pub main: usize,
    pub tasks: u64,
    /// What the maker of the run wants to know when it collects the results.
    pub note: String,
    /// What the agent's own job asks for, if it runs in one.
    pub job: Option<Vec<Line>>,
}

/// One executable, with its pool.
#[derive(Serialize, Deserialize)]
pub(super) struct Program {
    pub site: PortableSite,
    pub sizing: Sizing,
    /// Whether the site was reached through ssh, and so may have other login nodes.
    pub is_far: bool,
    /// The name and the digest of the executable, as the user has it.
    pub origin: Option<(OsString, [u8; 16])>,
    /// How long a named agent waits for a client. Its newest program decides.
    pub idle: Duration,
    /// The site fills this in.
    pub found: Found,
}

/// A program as it runs on its site.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Found {
    pub path: PathBuf,
    /// The digest of an executable that could not be copied, and so may change.
    pub digest: Option<[u8; 16]>,
    /// This makes the folder of its jobs one that no other user can have made.
    pub token: String,
    pub arguments: Vec<OsString>,
    pub interface: String,
    /// What the agent starts with, whoever starts it again.
    pub environment: Vec<(OsString, OsString)>,
    pub directory: PathBuf,
}

impl Plan {
    pub fn new(site: &Site) -> Result<Self> {
        let (own, workers) = (
            &site.settings().agent_job,
            site.portable()?.settings.resources,
        );
        let job = (*own != crate::Resources::new()).then(|| own.for_agent(&workers));
        Ok(Self {
            ninf_agent: VERSION,
            routines: Vec::new(),
            main: 0,
            tasks: 0,
            note: String::new(),
            job: job
                .transpose()
                .map_err(|why| Error::new(ErrorKind::Config, why))?,
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            ninf_agent: u64,
        }
        match parse::<Versioned>(bytes)?.ninf_agent {
            VERSION => parse(bytes),
            other => Err(Error::new(
                ErrorKind::File,
                format!(
                    "it is stored in version {other} of the format, and this Ninf reads version \
                     {VERSION}; use the release that made it, or a later one"
                ),
            )),
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|why| malformed("the agent's plan", why))
}

impl Program {
    pub fn new(site: &Site, sizing: Sizing) -> Result<Self> {
        Ok(Self {
            site: site.portable()?,
            sizing,
            is_far: !site.settings().login().is_empty(),
            origin: None,
            idle: Duration::ZERO,
            found: Found::default(),
        })
    }

    /// The folder for the directories of an agent's jobs, which holds those of no other client.
    pub fn jobs(&self, agent: &Path) -> PathBuf {
        let chosen = options::JOB_DIRECTORY
            .last(&self.site.settings.options)
            .ok()
            .flatten();
        let in_home = |path: PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.found.directory.join(path),
        };
        let own = |root: PathBuf| root.join(format!("ninf-agent-{}", self.found.token));
        chosen.map(in_home).map_or_else(|| agent.join("jobs"), own)
    }

    /// The site on which the agent starts this program's workers.
    pub fn site(&self, client: &Client, agent: &Path) -> Result<Site> {
        let (
            mut site,
            Found {
                path,
                digest,
                environment,
                directory,
                ..
            },
        ) = (self.site.clone(), &self.found);
        if digest.is_some() && *digest != crate::client::origin_of(path).map(|it| it.1) {
            let why = format!(
                "{} has changed, and finds its libraries beside itself, so the agent has no copy; put the old build back",
                path.display()
            );
            return Err(Error::new(ErrorKind::Config, why));
        }
        // A program that was added later may come from another folder, with other variables.
        let is_new = |(name, value): &&(OsString, OsString)| {
            let is_plain = name
                .as_encoded_bytes()
                .iter()
                .all(|it| it.is_ascii_alphanumeric() || *it == b'_');
            is_plain && name != "_" && std::env::var_os(name).as_ref() != Some(value)
        };
        (site.settings.environment).splice(..0, environment.iter().filter(is_new).cloned());
        if std::env::current_dir().is_ok_and(|it| it != *directory) {
            let own = &mut site.settings.work_directory;
            *own = Some(match own.take() {
                Some(given) if given.starts_with("~") => given,
                given => directory.join(given.unwrap_or_default()),
            });
        }
        let jobs = options::JOB_DIRECTORY.line(self.jobs(agent).join(WORKERS));
        site.settings
            .options
            .extend((site.settings.kind != "local").then_some(jobs));
        site.site(client, &self.found.path, self.found.arguments.clone())
    }
}

/// The folders below [`Program::jobs`]: for the workers' jobs, and for the agent's own.
pub(super) const WORKERS: &str = "workers";
pub(super) const OWN: &str = "agent";
