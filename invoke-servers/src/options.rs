//! The options of a job that our client writes and our drivers read, each with its name and type.
//!
//! They travel as the attribute lines in [`JobRequest::options`](crate::JobRequest::options), which
//! `docs/invoke-servers.md` lists.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::protocol::number;

/// An attribute's name and its value.
pub type Line = (String, OsString);

/// An option whose values are `T`s. It may be given several times.
pub struct SiteOption<T> {
    /// The name of its attribute lines.
    pub name: &'static str,
    /// What a value must be, for the error that refuses another.
    expected: &'static str,
    encode: fn(T) -> OsString,
    decode: fn(&OsStr) -> Option<T>,
}

macro_rules! options {
    ($($(#[$doc:meta])* $constant:ident: $ty:ty = $option:expr;)*) => {
        $($(#[$doc])* pub const $constant: SiteOption<$ty> = $option;)*
    };
}

options! {
    /// The ssh program.
    SSH_COMMAND: OsString = text("ssh_command");
    /// Whether the ssh command is split into words, as in Ninf-G.
    SSH_COMMAND_WORDS: bool = flag("ninf_ssh_command_words");
    /// One argument for ssh.
    SSH_ARGUMENT: OsString = text("ninf_ssh_argument");
    /// The user to log in as.
    SSH_USER: OsString = text("ssh_user");
    /// A shell line to run before the workers start.
    SETUP: OsString = text("ninf_setup");
    /// The time for the login, and for each later step.
    LOGIN_TIMEOUT: Duration = seconds("ninf_login_timeout");
    /// How long jobs outlast a lost login.
    RECONNECT: Duration = milliseconds("ninf_reconnect");
    /// A local file or folder to copy to the site.
    STAGE: PathBuf = path("ninf_stage");
    /// A local file or folder that workers find at its own path, below `$NINF_BROUGHT`.
    BRING: PathBuf = path("ninf_bring");
    /// The same for a program, which comes with the libraries that the site lacks.
    BRING_PROGRAM: PathBuf = path("ninf_bring_program");
    /// A processor as `uname -m` names it, and what to stage for that in place of the executable.
    BUILD: (String, PathBuf) = build("ninf_build");
    /// Whether the program is compiled on the site, from its IDL file and that file's sources.
    SITE_BUILD: bool = flag("ninf_site_build");
    /// Whether the executable is a Ninf program, and so can be the server on the site.
    SERVES: bool = flag("ninf_serves");
    /// The client's abstract Unix socket, to which workers' connections are carried.
    RELAY: OsString = text("ninf_relay");
    /// A name by which compute nodes reach the login node.
    RELAY_ADDRESS: OsString = text("ninf_relay_address");
    /// One word of the command that starts an MPI job.
    MPI_COMMAND: OsString = text("ninf_mpi_command");
    /// Whether an MPI job's executable runs once, and starts ranks itself by `$NINF_MPI_COMMAND`.
    STARTS_RANKS: bool = flag("ninf_starts_ranks");
    /// How many workers the job's pool will have on the site.
    SITE_WORKERS: u32 = count("ninf_site_workers");
    /// How many workers the job's pool will have on the host.
    HOST_WORKERS: u32 = count("ninf_host_workers");
    /// The batch queue.
    QUEUE: OsString = text("queue_name");
    /// The account to charge.
    ACCOUNT: OsString = text("project");
    /// How long each task may run.
    WALLTIME: Duration = whole_seconds("ninf_walltime");
    /// The cores for each worker.
    CPUS: u32 = count("ninf_cpus");
    /// The bytes of memory for each worker.
    MEMORY: u64 = count("ninf_memory");
    /// The GPUs for each worker.
    GPUS: u32 = count("ninf_gpus");
    /// The whole nodes for each task.
    NODES: u32 = count("ninf_nodes");
    /// The workers in each task.
    WORKERS_PER_JOB: u32 = count("ninf_workers_per_job");
    /// A line in the scheduler's own words.
    DIRECTIVE: OsString = text("ninf_directive");
    /// The folder in which the job's own is made.
    JOB_DIRECTORY: PathBuf = path("ninf_job_directory");
    /// The time between queries of the scheduler.
    STATUS_INTERVAL: Duration = milliseconds("ninf_status_interval");
    /// How long a job may be held, or seem unable to run.
    HOLD_TIMEOUT: Duration = milliseconds("ninf_hold_timeout");
    /// The most tasks in one submission.
    MAX_ARRAY_SIZE: u32 = count("ninf_max_array_size");
    /// What the job's name in the queue starts with.
    JOB_NAME: OsString = text("ninf_job_name");
    /// Whether the job is only shown, and not submitted.
    DRY_RUN: bool = flag("ninf_dry_run");
    /// Ninf-G's job manager, such as `jobmanager-sge`.
    JOB_MANAGER: OsString = text("jobmanager");
    /// The subject of a Globus gatekeeper's certificate.
    SUBJECT: OsString = text("subject");
    /// A whole GRAM contact.
    CONTACT: OsString = text("ninf_contact");
    /// A piece of further RSL text.
    RSL_EXTENSIONS: OsString = text("rsl_extensions");
    /// The DRMAA library to load.
    DRMAA_LIBRARY: PathBuf = path("ninf_drmaa_library");
    /// Ninf-G's number by which a worker shows that it belongs to the job.
    AUTH_NUMBER: OsString = text("auth_number");
}

impl<T> SiteOption<T> {
    /// The line that gives it this value.
    pub fn line(&self, value: impl Into<T>) -> Line {
        (self.name.to_owned(), (self.encode)(value.into()))
    }

    /// All of its values among `lines`, in order.
    pub fn all(&self, lines: &[Line]) -> Result<Vec<T>, String> {
        let own = lines.iter().filter(|line| line.0 == self.name);
        own.map(|line| self.read(&line.1)).collect()
    }

    /// Its last value among `lines`.
    pub fn last(&self, lines: &[Line]) -> Result<Option<T>, String> {
        let own = lines.iter().rfind(|line| line.0 == self.name);
        own.map(|line| self.read(&line.1)).transpose()
    }

    /// As [`all`](Self::all), and removes its lines.
    pub fn take(&self, lines: &mut Vec<Line>) -> Result<Vec<T>, String> {
        self.all(&Vec::from_iter(
            lines.extract_if(.., |line| line.0 == self.name),
        ))
    }

    fn read(&self, text: &OsStr) -> Result<T, String> {
        let Self { name, expected, .. } = self;
        (self.decode)(text).ok_or_else(|| format!("`{name}` is {text:?}, but must be {expected}"))
    }
}

pub(crate) const fn text(name: &'static str) -> SiteOption<OsString> {
    SiteOption {
        name,
        expected: "text",
        encode: |it| it,
        decode: |it| Some(it.into()),
    }
}

const fn path(name: &'static str) -> SiteOption<PathBuf> {
    SiteOption {
        name,
        expected: "a path",
        encode: Into::into,
        decode: |it| Some(it.into()),
    }
}

const fn flag(name: &'static str) -> SiteOption<bool> {
    SiteOption {
        name,
        expected: "true or false",
        encode: |it| it.to_string().into(),
        decode: |it| Some(it == "true"),
    }
}

pub(crate) const fn count<T: std::str::FromStr + ToString>(name: &'static str) -> SiteOption<T> {
    SiteOption {
        name,
        expected: "a whole number in range",
        encode: |it| it.to_string().into(),
        decode: |it| number(it.as_bytes()),
    }
}

const fn milliseconds(name: &'static str) -> SiteOption<Duration> {
    SiteOption {
        name,
        expected: "a whole number of milliseconds",
        encode: |it| it.as_millis().min(u32::MAX.into()).to_string().into(),
        decode: |it| {
            Some(Duration::from_millis(
                number::<u64>(it.as_bytes())?.min(u32::MAX.into()),
            ))
        },
    }
}

const fn whole_seconds(name: &'static str) -> SiteOption<Duration> {
    SiteOption {
        name,
        expected: "a whole number in range",
        encode: |it| it.as_secs_f64().ceil().to_string().into(),
        decode: |it| Some(Duration::from_secs(number::<u32>(it.as_bytes())?.into())),
    }
}

const fn seconds(name: &'static str) -> SiteOption<Duration> {
    /// A year is as good as for ever, and is safe to add to an `Instant`.
    const LONGEST: f64 = 365.0 * 24.0 * 3600.0;
    SiteOption {
        expected: "seconds above 0",
        decode: |it| {
            let seconds = number::<f64>(it.as_bytes()).filter(|seconds| *seconds > 0.0)?;
            Some(Duration::from_secs_f64(seconds.min(LONGEST)))
        },
        ..whole_seconds(name)
    }
}

const fn build(name: &'static str) -> SiteOption<(String, PathBuf)> {
    SiteOption {
        name,
        expected: "like aarch64=/path/to/program",
        encode: |(machine, path)| [machine.as_ref(), path.as_os_str()].join(OsStr::new("=")),
        decode: |it| match Vec::from_iter(it.as_bytes().splitn(2, |byte| *byte == b'='))[..] {
            [machine @ [_, ..], path @ [_, ..]] => Some((
                String::from_utf8_lossy(machine).into_owned(),
                OsStr::from_bytes(path).into(),
            )),
            _ => None,
        },
    }
}
