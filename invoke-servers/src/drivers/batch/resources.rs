//! What a job asks of a batch system, in portable terms.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::protocol::number;

/// No text here holds a control character, and no number is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resources {
    /// One word of letters, digits and `._-+@,:/=`, which does not start with `-`.
    pub queue: Option<String>,
    /// A word like `queue`.
    pub account: Option<String>,
    /// Seconds.
    pub walltime: Option<u64>,
    /// For each worker.
    pub cpus: Option<u32>,
    /// Bytes for each worker.
    pub memory: Option<u64>,
    /// For each worker.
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
    pub fn read(options: Options<'_>) -> Result<Self, String> {
        let scaled = |name, unit: u64| -> Result<_, String> {
            Ok(options.count::<u32>(name)?.map(|n| u64::from(n) * unit))
        };
        let directives = options.all("ninf_directive");
        Ok(Self {
            queue: options.word("queue_name", "queue")?,
            account: options.word("project", "account")?,
            walltime: scaled("ninf_walltime", 1)?
                .or(scaled("max_wall_time", 60)?)
                .or(scaled("max_time", 60)?),
            cpus: options.count("ninf_cpus")?,
            memory: (options.count("ninf_memory")?).or(scaled("max_memory", 1 << 20)?),
            gpus: options.count("ninf_gpus")?,
            nodes: options.count("ninf_nodes")?,
            workers_per_job: options.count("ninf_workers_per_job")?.unwrap_or(1),
            pool_workers: options.count("ninf_site_workers")?.unwrap_or(0),
            is_mpi: false,
            directives: (directives.map(|text| line("directives", text)))
                .collect::<Result<_, _>>()?,
            contact: (options
                .last("ninf_contact")
                .map(|text| line("contact", text)))
            .transpose()?,
            rsl: (options.all("rsl_extensions"))
                .map(|piece| piece.to_string_lossy().replace(char::is_control, " "))
                .collect(),
            drmaa_library: options.last("ninf_drmaa_library").map(PathBuf::from),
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

/// A job's attributes that have no field in its request.
#[derive(Clone, Copy)]
pub struct Options<'a>(pub &'a [(String, OsString)]);

impl<'a> Options<'a> {
    pub fn all(self, wanted: &'a str) -> impl Iterator<Item = &'a OsStr> {
        let found = self.0.iter().filter(move |(name, _)| name == wanted);
        found.map(|(_, value)| value.as_os_str())
    }

    pub fn last(self, name: &'a str) -> Option<&'a OsStr> {
        self.all(name).last()
    }

    /// 0 asks for nothing, as in Ninf-G.
    pub fn count<T>(self, name: &'a str) -> Result<Option<T>, String>
    where
        T: std::str::FromStr + Default + PartialEq,
    {
        let Some(text) = self.last(name) else {
            return Ok(None);
        };
        let value: T = number(text.as_bytes())
            .ok_or_else(|| format!("`{name}` is {text:?}, but must be a whole number in range"))?;
        Ok((value != T::default()).then_some(value))
    }

    fn word(self, name: &'a str, key: &str) -> Result<Option<String>, String> {
        let Some(text) = self.last(name) else {
            return Ok(None);
        };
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
}

fn line(key: &str, text: &OsStr) -> Result<String, String> {
    let line = text.to_str().filter(|t| !t.contains(char::is_control));
    line.map(str::to_owned).ok_or_else(|| {
        format!("{text:?} in `{key}` must be one line of UTF-8 without control characters")
    })
}
