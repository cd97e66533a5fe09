//! The client: sites, the workers started on them, and the connection to each.

pub(crate) mod build;
pub(crate) mod callback;
pub(crate) mod connection;
pub(crate) mod cycle;
pub(crate) mod events;
pub(crate) mod interrupt;
mod job;
mod launcher;
pub(crate) mod machine;
pub(crate) mod offload;
mod output;
mod portable;
mod relaunch;
mod rendezvous;
mod route;
mod site;
mod status;
pub(crate) mod supervisor;
mod worker;
pub(crate) mod worker_call;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use output::Output;
pub(crate) use output::recent_output;
pub(crate) use portable::{MemberTerms, PortableSite, ProxyTerms, origin_of};
pub use route::Route;
pub(crate) use site::PlannedSize;
pub use site::Site;
pub(crate) use worker::Worker;

use self::launcher::Launcher;
use self::relaunch::Relaunch;
use self::rendezvous::Rendezvous;
use crate::os::streams;
use crate::worker::stderr;
use crate::{Result, config, lock};

/// As [`init`](crate::init), for a program in another language, whose invoke servers are the `ninf` command
/// that `find` finds.
pub(crate) fn init_hosted(find: fn() -> Option<PathBuf>) -> Result<Client> {
    Client::new(Relaunch::hosted(find)?)
}

/// A client gives access to sites. Clones share their invoke servers.
///
/// When the last of a client, its sites and their handles is dropped, that drop waits until all
/// their processes have ended.
#[derive(Clone)]
pub struct Client {
    run: Arc<Run>,
    config: Option<PathBuf>,
    launchers: Arc<Mutex<HashMap<String, Arc<Launcher>>>>,
}

/// What all of a client's sites share.
struct Run {
    relaunch: Relaunch,
    rendezvous: Rendezvous,
}

impl Client {
    fn new(relaunch: Relaunch) -> Result<Self> {
        let rendezvous = Rendezvous::open()?;
        Ok(Self {
            run: Arc::new(Run {
                relaunch,
                rendezvous,
            }),
            config: None,
            launchers: Arc::default(),
        })
    }

    /// The site of this name in `ninf.toml`, or at a URL such as `local` or `ssh://host`.
    /// Nothing starts until a handle is made.
    pub fn site(&self, name: &str) -> Result<Site> {
        let mut launchers = lock(&self.launchers);
        if !launchers.contains_key(name) {
            let settings = match &self.config {
                Some(file) => config::lookup_in(file, name)?,
                None => config::lookup(name)?,
            };
            launchers.insert(
                name.to_owned(),
                Arc::new(Launcher::new(self.run.clone(), settings)),
            );
        }
        Ok(Site::new(launchers[name].clone()))
    }

    /// A site that no `ninf.toml` describes, with an invoke server of its own.
    pub(crate) fn site_from(&self, settings: config::Settings) -> Site {
        Site::new(Arc::new(Launcher::new(self.run.clone(), settings)))
    }

    /// A client whose invoke servers are this same program.
    pub(crate) fn of_this_program() -> Result<Self> {
        Self::new(Relaunch::of_this_thread()?)
    }

    pub(crate) fn config(&self) -> Option<&std::path::Path> {
        self.config.as_deref()
    }

    /// The site that `$NINF_SITE` names, or else `local`.
    pub fn default_site(&self) -> Result<Site> {
        match std::env::var_os("NINF_SITE").filter(|name| !name.is_empty()) {
            Some(name) => self
                .site(&name.to_string_lossy())
                .map_err(|error| error.within("$NINF_SITE")),
            None => self.site("local"),
        }
    }

    /// A client whose sites come from this file, instead of the usual `ninf.toml`.
    #[must_use]
    pub fn with_config(&self, file: impl Into<PathBuf>) -> Self {
        Self {
            run: self.run.clone(),
            config: Some(file.into()),
            launchers: Arc::default(),
        }
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
