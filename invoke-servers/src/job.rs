//! What a client asks an invoke server to start.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

/// The variable in which a worker finds [`JobRequest::secret`].
pub const ENV_SECRET: &str = "NINF_SECRET";
/// The variable in which a worker finds its place in its job, from 0.
pub const ENV_WORKER_INDEX: &str = "NINF_WORKER_INDEX";
/// The variable that names a worker's directory for temporary files. The worker creates it
/// (mode 0700) if it needs it, and the invoke server removes it when the worker ends.
pub const ENV_SCRATCH: &str = "NINF_SCRATCH";
/// The variable that tells a worker where a connection is relayed to the client: fields joined by
/// `+`, of which `local:NAME` is an abstract Unix socket and `tcp:HOST:PORT,...` a port for TLS
/// on a login node. Set for jobs with the option `ninf_relay`.
pub const ENV_RELAY: &str = "NINF_RELAY";
/// The variable that names the folder with the files of a job's `ninf_stage` options.
pub const ENV_STAGED: &str = "NINF_STAGED";
/// The variable that names the folder below which a job's `ninf_bring` paths are.
pub const ENV_BROUGHT: &str = "NINF_BROUGHT";
/// The variable with the words that start a job's ranks, quoted as for a shell. It is set for jobs
/// with the option `ninf_starts_ranks`.
pub const ENV_MPI_COMMAND: &str = "NINF_MPI_COMMAND";

/// The file that a path in `/proc` stands for: a running program, or a client's copy of one.
pub(crate) fn known_as(path: &Path) -> PathBuf {
    let target = path.read_link().ok().filter(|_| path.starts_with("/proc"));
    target.map_or(path.to_owned(), |target| {
        let target = target.to_string_lossy();
        let target = target.strip_prefix("/memfd:").unwrap_or(&target);
        target.trim_end_matches(" (deleted)").into()
    })
}

/// A server's name for a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JobId(pub(crate) Vec<u8>);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::protocol::printable(&self.0))
    }
}

/// How the processes of a job relate to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Independent workers.
    Normal,
    /// The ranks of one MPI program.
    Mpi,
    /// The ranks of one MPI program that uses BLACS.
    Blacs,
}

/// A job: `count` runs of one command line.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobRequest {
    /// The host to run on.
    pub hostname: String,
    /// The port of that host's service, or 0 for the usual one.
    pub port: u16,
    /// The host that workers connect back to.
    pub client_name: String,
    /// A path on `hostname`, or on the client's host when `staging`.
    pub executable: PathBuf,
    /// How the processes relate to each other.
    pub backend: Backend,
    /// The number of processes, from 1 to 65,536.
    pub count: u32,
    /// Whether the server copies the executable to `hostname`.
    pub staging: bool,
    /// The arguments after the program's name.
    pub arguments: Vec<OsString>,
    /// Variables to set, on top of those that workers inherit.
    pub environment: Vec<(OsString, OsString)>,
    /// Where workers run; the server's choice if `None`.
    pub work_directory: Option<PathBuf>,
    /// Reaches workers as [`ENV_SECRET`], and never appears in a command line.
    pub secret: Option<String>,
    /// Seconds between the server's status queries, or 0 for its default.
    pub status_polling: u32,
    /// Seconds between renewals of credentials, or 0 for none.
    pub refresh_credential: u32,
    /// Further attribute lines, such as those of our own [options](crate::options).
    pub options: Vec<(String, OsString)>,
}

impl JobRequest {
    /// A job of independent workers on `localhost`, without arguments.
    pub fn new(executable: PathBuf, count: u32) -> Self {
        Self {
            hostname: "localhost".to_owned(),
            port: 0,
            client_name: "localhost".to_owned(),
            executable,
            backend: Backend::Normal,
            count,
            staging: false,
            arguments: Vec::new(),
            environment: Vec::new(),
            work_directory: None,
            secret: None,
            status_polling: 0,
            refresh_credential: 0,
            options: Vec::new(),
        }
    }

    /// The ranks of an MPI job are one worker, which starts, prints and ends as a whole.
    pub(crate) fn workers(&self) -> u32 {
        match self.backend {
            Backend::Normal => self.count,
            Backend::Mpi | Backend::Blacs => 1,
        }
    }
}

/// Leaves out the secret, and the values of variables and options, which may hold others.
impl fmt::Debug for JobRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variables: Vec<_> = self.environment.iter().map(|(name, _)| name).collect();
        let options: Vec<_> = self.options.iter().map(|(name, _)| name).collect();
        f.debug_struct("JobRequest")
            .field("hostname", &self.hostname)
            .field("executable", &self.executable)
            .field("count", &self.count)
            .field("arguments", &self.arguments)
            .field("work_directory", &self.work_directory)
            .field("environment", &variables)
            .field("options", &options)
            .finish_non_exhaustive()
    }
}
