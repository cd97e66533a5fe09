//! What a job asks of a batch system, in portable terms.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::options::{self, Line, SiteOption};

/// A job's resources. No text here holds a control character, and no number is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resources {
    /// One word of letters, digits and `._-+@,:/=`, which does not start with `-`.
    pub queue: Option<String>,
    /// A word like `queue`.
    pub account: Option<String>,
    /// How many seconds each task may run.
    pub walltime: Option<u64>,
    /// The cores for each worker.
    pub cpus: Option<u32>,
    /// The bytes of memory for each worker.
    pub memory: Option<u64>,
    /// The GPUs for each worker.
    pub gpus: Option<u32>,
    /// Whole nodes for each task.
    pub nodes: Option<u32>,
    /// Workers in each task.
    pub workers_per_job: u32,
    /// The workers that the job's pool will have on this site, or 0 without a pool.
    pub pool_workers: u32,
    /// The job is one task, and what is said of its workers holds for its MPI ranks.
    pub is_mpi: bool,
    /// The user's own lines, which come after ours.
    pub directives: Vec<String>,
    /// The GRAM contact: `ninf_contact`, or else made from the job's attributes.
    pub contact: Option<String>,
    /// The pieces of `rsl_extensions`, for GRAM alone.
    pub rsl: Vec<String>,
    pub drmaa_library: Option<PathBuf>,
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            queue: None,
            account: None,
            walltime: None,
            cpus: None,
            memory: None,
            gpus: None,
            nodes: None,
            workers_per_job: 1,
            pool_workers: 0,
            is_mpi: false,
            directives: Vec::new(),
            contact: None,
            rsl: Vec::new(),
            drmaa_library: None,
        }
    }
}

impl Resources {
    pub fn read(lines: &[Line]) -> Result<Self, String> {
        let scaled = |name, unit: u64| -> Result<_, String> {
            Ok(positive(options::count::<u32>(name), lines)?.map(|n| u64::from(n) * unit))
        };
        let (directives, rsl) = (
            options::DIRECTIVE.all(lines)?,
            options::RSL_EXTENSIONS.all(lines)?,
        );
        Ok(Self {
            queue: word("queue", options::QUEUE.last(lines)?)?,
            account: word("account", options::ACCOUNT.last(lines)?)?,
            walltime: (positive(options::WALLTIME, lines)?.map(|it| it.as_secs()))
                .or(scaled("max_wall_time", 60)?)
                .or(scaled("max_time", 60)?),
            cpus: positive(options::CPUS, lines)?,
            memory: positive(options::MEMORY, lines)?.or(scaled("max_memory", 1 << 20)?),
            gpus: positive(options::GPUS, lines)?,
            nodes: positive(options::NODES, lines)?,
            workers_per_job: positive(options::WORKERS_PER_JOB, lines)?.unwrap_or(1),
            pool_workers: options::SITE_WORKERS.last(lines)?.unwrap_or(0),
            is_mpi: false,
            directives: (directives.iter().map(|text| line("directives", text)))
                .collect::<Result<_, _>>()?,
            contact: (options::CONTACT
                .last(lines)?
                .map(|text| line("contact", &text)))
            .transpose()?,
            rsl: (rsl.iter())
                .map(|piece| piece.to_string_lossy().replace(char::is_control, " "))
                .collect(),
            drmaa_library: options::DRMAA_LIBRARY.last(lines)?,
        })
    }

    pub fn refuse_mpi(&self, system: &str) -> Result<(), String> {
        match self.is_mpi {
            true => Err(format!(
                "Ninf cannot ask {system} for the CPUs of an MPI job; use the site's scheduler \
                 directly, with a URL such as `slurm+ssh://login`"
            )),
            false => Ok(()),
        }
    }

    /// Fails if any of `keys`, as `ninf.toml` names them, is set.
    pub fn refuse(&self, system: &str, keys: &[&str]) -> Result<(), String> {
        let given = [
            ("queue", self.queue.is_some()),
            ("account", self.account.is_some()),
            ("walltime", self.walltime.is_some()),
            ("cpus", self.cpus.is_some()),
            ("memory", self.memory.is_some()),
            ("gpus", self.gpus.is_some()),
            ("nodes", self.nodes.is_some()),
            ("workers_per_job", self.workers_per_job > 1),
        ];
        match given.iter().find(|(key, set)| *set && keys.contains(key)) {
            Some((key, _)) => Err(format!(
                "{system} cannot express `{key}`; remove it, or ask in the site's own terms with \
                 `directives`"
            )),
            None => Ok(()),
        }
    }
}

/// An option's value, unless that is 0, which asks for nothing as in Ninf-G.
pub fn positive<T: Default + PartialEq>(
    option: SiteOption<T>,
    lines: &[Line],
) -> Result<Option<T>, String> {
    Ok(option.last(lines)?.filter(|value| *value != T::default()))
}

fn word(key: &str, text: Option<OsString>) -> Result<Option<String>, String> {
    let Some(text) = text else { return Ok(None) };
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-+@,:/=".contains(c);
    match text.to_str() {
        Some(word) if !word.is_empty() && !word.starts_with('-') && word.chars().all(plain) => {
            Ok(Some(word.to_owned()))
        }
        _ => Err(format!(
            "`{key}` is {text:?}, but must be one word of letters, digits and `._-+@,:/=`; \
             anything else belongs in `directives`"
        )),
    }
}

fn line(key: &str, text: &OsStr) -> Result<String, String> {
    let line = text.to_str().filter(|t| !t.contains(char::is_control));
    line.map(str::to_owned).ok_or_else(|| {
        format!("{text:?} in `{key}` must be one line of UTF-8 without control characters")
    })
}
