//! Adds a kind of routine, as `ninf run` and the Python package do.
//!
//! The worker's program implements [`Service`] and calls [`serve_if_asked`]. The client names that
//! program with [`served_by`], [brings](bring) what it needs, and makes
//! [dynamic](crate::dynamic) calls. Sites, pools, timeouts and traces then work as for any routine.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use ninf_invoke::Ending;
use ninf_model::Interface;

pub use crate::journal::{KeyedJournal, TaskKey};
pub use crate::pool::status::FAILURE;
pub use crate::wire::Label;
use crate::worker::brought::Brought;
pub use crate::worker::brought::brought_path;
pub use crate::worker::command::printed::{LastLine, json_fields};
pub use crate::worker::process::{remove_folder, run_program};
use crate::worker::{self, Catalog};
pub use crate::worker::{Fault, Offered, Served, Service};
use crate::{Arg, Error, Result, Routine, Site, Value};

/// Serves `routines` and never returns, if this process was started as a worker. A client that asks
/// is told `interface`. `open` is given a private folder, which goes with the worker.
pub fn serve_if_asked<S: Service>(
    interface: Interface,
    routines: &'static [Routine],
    open: impl FnOnce(PathBuf) -> S,
) {
    worker::serve_instead(Catalog::of(interface, routines), open);
}

/// A site whose workers run `program` with these arguments, whichever executable the site names.
pub fn served_by(site: &Site, program: PathBuf, arguments: Vec<OsString>) -> Site {
    site.with_program(program).with_arguments(arguments)
}

/// Runs the client's callback at this position among the running method's parameters.
pub fn call_back(position: usize, args: Vec<Arg<'_, '_>>) -> Result<Vec<Value>> {
    worker::call_back(position, |_| Ok(args))
}

/// Has `hook` run, on another thread, whenever the running call is cancelled. It must not block.
pub fn on_cancel(hook: fn()) {
    worker::ON_CANCEL.get_or_init(|| hook);
}

/// The encoding that a routine gave its error in [`Fault::raised`].
pub fn raised(error: &Error) -> Option<&[u8]> {
    error.encoded()
}

/// A site whose workers find these files and folders by [`brought_path`]. The paths must be absolute.
/// They cross the link once, and a site that sees this machine's files gets no copy.
pub fn bring(site: &Site, paths: impl IntoIterator<Item = PathBuf>) -> Site {
    let is_program = false;
    site.bringing(paths.into_iter().map(|path| Brought { path, is_program }))
}

/// As [`bring`], for a program and the libraries that the site lacks. A server executable also
/// brings what its `Runs` entries need.
pub fn bring_program(site: &Site, path: PathBuf) -> Site {
    let (needed, is_program) = (Brought::listed_in(&path), true);
    site.bringing(needed.into_iter().chain([Brought { path, is_program }]))
}

/// A site on which each worker is one process in a job for so many MPI ranks. It starts them itself,
/// with the words in `$NINF_MPI_COMMAND`.
pub fn starting_ranks(site: &Site, ranks: u32) -> Site {
    site.starting_ranks(ranks)
}

/// What a client must know of a site to prepare its workers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SiteFacts {
    /// Whether its workers run on this machine.
    pub is_local: bool,
    /// Whether a path here means the same to them.
    pub shares_files: bool,
    /// Its key `python`.
    pub python: Option<OsString>,
    /// Its key `requirements`.
    pub requirements: Vec<String>,
    /// The same site without its queue, if it has one and is reached through ssh.
    pub login_node: Option<Site>,
}

impl SiteFacts {
    /// Reads a site's settings, and starts nothing.
    pub fn of(site: &Site) -> Self {
        let settings = site.settings();
        Self {
            is_local: settings.is_local,
            shares_files: settings.shares_files(),
            python: settings.python.clone(),
            requirements: settings.requirements.clone(),
            login_node: site.login_node(),
        }
    }
}

/// The digest by which a journal knows a program or a script, with the user's own libraries.
pub fn digest_of_program(path: &Path) -> Result<[u8; 16]> {
    worker::identity::of_command(path).map(|it| it.0)
}

/// The digest by which a journal knows any bytes.
pub fn digest(bytes: impl Read) -> std::io::Result<[u8; 16]> {
    let mut hash = crate::wire::Hasher::new();
    hash.add(bytes).map(|()| hash.finish().0)
}
