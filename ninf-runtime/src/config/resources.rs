//! What a job asks of a scheduler, in words that every scheduler's driver understands.

use std::time::Duration;

use ninf_invoke::options::{self, Line};

/// What to ask a batch scheduler for, through [`Site::with_resources`](crate::Site::with_resources).
///
/// What is not set here stays as the site has it. Asking for something that the site's scheduler
/// cannot express is an error when workers are started.
///
/// ```
/// let short = ninf_runtime::Resources::new().queue("short").cpus(4).memory(8 << 30);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Resources {
    pub(super) queue: Option<String>,
    pub(super) account: Option<String>,
    pub(super) walltime: Option<Duration>,
    pub(super) cpus: Option<u32>,
    pub(super) memory: Option<u64>,
    pub(super) gpus: Option<u32>,
    pub(super) nodes: Option<u32>,
    pub(super) workers_per_job: Option<u32>,
    pub(super) directives: Vec<String>,
}

impl Resources {
    /// The lines that ask for an agent's own job, on the account and by default in the queue of `workers`.
    pub(crate) fn for_agent(&self, workers: &Self) -> Result<Vec<Line>, String> {
        let inherited = Self {
            queue: workers.queue.clone(),
            account: workers.account.clone(),
            walltime: workers.walltime,
            ..Self::default()
        };
        self.clone().over(&inherited).attributes()
    }

    /// Asks for nothing beyond what the site does.
    pub fn new() -> Self {
        Self::default()
    }

    /// The queue, which Slurm calls a partition.
    #[must_use]
    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.queue = Some(name.into());
        self
    }

    /// The account or project to charge.
    #[must_use]
    pub fn account(mut self, name: impl Into<String>) -> Self {
        self.account = Some(name.into());
        self
    }

    /// How long each job may run.
    #[must_use]
    pub fn walltime(mut self, limit: Duration) -> Self {
        self.walltime = Some(limit);
        self
    }

    /// Cores for each worker.
    #[must_use]
    pub fn cpus(mut self, count: u32) -> Self {
        self.cpus = Some(count);
        self
    }

    /// Memory for each worker, in bytes.
    #[must_use]
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// GPUs for each worker, also on a site without a scheduler. Zero takes back the site's request.
    #[must_use]
    pub fn gpus(mut self, count: u32) -> Self {
        self.gpus = Some(count);
        self
    }

    /// Whole nodes for each job.
    #[must_use]
    pub fn nodes(mut self, count: u32) -> Self {
        self.nodes = Some(count);
        self
    }

    /// How many workers share one job; by default one.
    #[must_use]
    pub fn workers_per_job(mut self, count: u32) -> Self {
        self.workers_per_job = Some(count);
        self
    }

    /// Adds one line in the scheduler's own words, after those of the site.
    #[must_use]
    pub fn directive(mut self, line: impl Into<String>) -> Self {
        self.directives.push(line.into());
        self
    }

    /// Whether it asks for more than GPUs, which Ninf can share out itself.
    pub(crate) fn needs_scheduler(&self) -> bool {
        let gpus = self.gpus;
        *self
            != Self {
                gpus,
                ..Self::new()
            }
    }

    /// Each worker's cores and memory.
    pub(crate) fn share(&self) -> (Option<u32>, Option<u64>) {
        (self.cpus, self.memory)
    }

    pub(crate) fn over(self, base: &Self) -> Self {
        let base = base.clone();
        Self {
            queue: self.queue.or(base.queue),
            account: self.account.or(base.account),
            walltime: self.walltime.or(base.walltime),
            cpus: self.cpus.or(base.cpus),
            memory: self.memory.or(base.memory),
            gpus: self.gpus.or(base.gpus),
            nodes: self.nodes.or(base.nodes),
            workers_per_job: self.workers_per_job.or(base.workers_per_job),
            directives: [base.directives, self.directives].concat(),
        }
    }

    /// The attribute lines for an invoke server, or why a value is unusable.
    pub(crate) fn attributes(&self) -> Result<Vec<Line>, String> {
        let mut lines = Vec::new();
        let texts = [
            ("queue", options::QUEUE, self.queue.as_slice()),
            ("account", options::ACCOUNT, self.account.as_slice()),
            ("directive", options::DIRECTIVE, &self.directives[..]),
        ];
        for (key, option, values) in texts {
            for value in values {
                lines.push(option.line(one_line(value).map_err(|why| format!("`{key}`: {why}"))?));
            }
        }
        lines.extend(positive("walltime", options::WALLTIME, self.walltime)?);
        lines.extend(positive("cpus", options::CPUS, self.cpus)?);
        lines.extend(positive("memory", options::MEMORY, self.memory)?);
        lines.extend(
            self.gpus
                .filter(|it| *it > 0)
                .map(|it| options::GPUS.line(it)),
        );
        lines.extend(positive("nodes", options::NODES, self.nodes)?);
        let workers = self.workers_per_job;
        lines.extend(positive(
            "workers_per_job",
            options::WORKERS_PER_JOB,
            workers,
        )?);
        Ok(lines)
    }
}

/// The line for an amount that is set, and must then be above zero.
fn positive<T: Default + PartialEq>(
    key: &str,
    option: options::SiteOption<T>,
    amount: Option<T>,
) -> Result<Option<Line>, String> {
    match amount {
        Some(zero) if zero == T::default() => Err(format!("`{key}` must be above zero")),
        amount => Ok(amount.map(|it| option.line(it))),
    }
}

/// A second line would be a command in the job script.
pub(super) fn one_line(text: &str) -> Result<String, String> {
    if text.trim().is_empty() || text.contains(|c: char| c.is_control() && c != '\t') {
        return Err("it must be one line of text, and not empty".into());
    }
    Ok(text.to_owned())
}

/// A size such as `4G` or `1.5 GiB`. Units are powers of 1024, as schedulers count them.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = unit.to_ascii_uppercase();
    let is_unit = |letter: &str| matches!(unit.strip_prefix(letter), Some("" | "B" | "IB"));
    let power = ["K", "M", "G", "T"].into_iter().position(is_unit)? as i32 + 1;
    let size = number.trim().parse::<f64>().ok()? * 1024f64.powi(power);
    (1.0..1e18).contains(&size).then(|| size.ceil() as u64)
}
