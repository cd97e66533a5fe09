//! Drivers: one for each way of starting workers.

mod batch;
pub mod local;
mod mpi;
mod ssh;

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

pub use self::batch::Unattended;
pub use self::ssh::files_below;
use crate::error::explain;
use crate::protocol::job_create::Job;
use crate::server::jobs::{JobKey, PendingJob};

/// What differs between kinds of invoke server. The server loop does the parsing, the limits, the
/// job ids and the replies. Only `shut_down` may take long: slow work belongs on the driver's own
/// threads.
pub trait Driver: Send + Sync {
    /// The features to announce, besides escaping, which the loop provides.
    fn features(&self) -> &'static [&'static str];

    /// Accepts or refuses `pending`, now or later. An accepted job must reach a final status.
    fn create(&self, job: Job, pending: PendingJob);

    /// Begins to end a job, which may have ended this moment.
    fn destroy(&self, job: JobKey);

    /// Kills a worker, which may have ended. `index` is below the job's count.
    fn kill_worker(&self, job: JobKey, index: u32);

    /// Ends all jobs and takes no more. Returns when no worker is left, in bounded time, even if
    /// the client reads nothing.
    fn shut_down(&self);
}

type Start = fn() -> io::Result<Arc<dyn Driver>>;

/// The drivers that start workers from the host they run on. Each also has a kind `NAME+ssh`.
const DRIVERS: [(&str, Start); 1] = [("local", || Ok(Arc::new(local::Local::start()?)))];

pub fn start(kind: &str) -> io::Result<Arc<dyn Driver>> {
    let far_kind = match kind {
        "ssh" => Some("local"),
        _ => kind.strip_suffix("+ssh"),
    };
    let wanted = far_kind.unwrap_or(kind);
    let driver = DRIVERS.iter().find(|(name, _)| *name == wanted);
    let scheduler = batch::SCHEDULERS.iter().find(|(name, _)| *name == wanted);
    match (driver, scheduler) {
        (None, None) => {
            let schedulers = batch::SCHEDULERS.iter().map(|(name, _)| *name);
            let names: Vec<_> = (DRIVERS.iter().map(|(name, _)| *name).chain(["ssh"]))
                .chain(schedulers)
                .collect();
            Err(io::Error::other(format!(
                "there is no driver named `{kind}`; the kinds are: {}",
                names.join(", ")
            )))
        }
        _ if far_kind.is_some() => Ok(Arc::new(ssh::Ssh::start(wanted)?)),
        (Some((_, start)), _) => start(),
        (None, Some((_, make))) => Ok(Arc::new(batch::Batch::start(make())?)),
    }
}

/// Whether workers of `kind` wait in a queue, and may run on other hosts than their server.
pub fn is_batch(kind: &str) -> bool {
    batch::SCHEDULERS.iter().any(|(name, _)| *name == kind)
}

/// Opens a job's `stdout_file` or `stderr_file`.
fn append_to(path: &Path) -> Result<File, String> {
    // Without O_NONBLOCK, opening a named pipe could wait for ever.
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NONBLOCK)
        .open(path);
    file.and_then(|file| Ok(rustix::io::ioctl_fionbio(&file, false).map(|()| file)?))
        .map_err(|error| {
            format!(
                "cannot open the output file {}: {}",
                path.display(),
                explain(&error)
            )
        })
}
