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

/// Starts Ninf, as [`#[ninf_runtime::main]`](macro@crate::main) does. Call it first in `main`, or
/// first in a test. A routine calls it to start workers of its own.
///
/// Ninf starts workers and invoke servers by running this same program again. In those
/// processes `init` takes over and never returns, so whatever comes before it runs there too.
pub fn init() -> Result<Client> {
    init_after(|| {})
}

/// As [`init`], where `setup` runs first in the client and in each worker.
pub(crate) fn init_after(setup: impl FnOnce()) -> Result<Client> {
    take_over_if_asked(setup);
    Client::new(Relaunch::of_this_thread()?)
}

/// As [`init`], for a program in another language, whose invoke servers are the `ninf` command
/// that `find` finds.
pub(crate) fn init_hosted(find: fn() -> Option<PathBuf>) -> Result<Client> {
    Client::new(Relaunch::hosted(find)?)
}

/// The whole `main` of a program that only serves the routines linked into it.
///
/// Run by hand, it lists them and exits with status 2.
pub fn serve() -> ! {
    take_over_if_asked(|| {});
    eprintln!(
        "This is a Ninf server executable: a client starts it, through `ninf call`, the GridRPC API or `Site::with_program`. It serves:"
    );
    for entry in &crate::worker::own_interface().entries {
        for method in &entry.methods {
            eprintln!(
                "  {}({})",
                crate::Routine::new(entry, method),
                method.params_to_idl()
            );
        }
    }
    std::process::exit(2)
}

fn take_over_if_asked(setup: impl FnOnce()) {
    ninf_invoke::serve_if_asked();
    describe_if_asked();
    setup();
    crate::worker::serve_if_asked();
}

/// `ninf describe` names a file for the interface, since the program may print before `init`.
fn describe_if_asked() {
    // It runs only programs that hold this name, so the optimiser must leave the text whole.
    let Some(file) = std::env::var_os(std::hint::black_box("NINF_DESCRIBE_INTO")) else {
        return;
    };
    let description = crate::worker::own_interface().to_description();
    if let Err(error) = std::fs::write(&file, description) {
        eprintln!("ninf: cannot write {}: {error}", file.display());
        std::process::exit(1);
    }
    std::process::exit(0)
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
