//! Slurm, through `sbatch`, `squeue`, `sacct` and `scancel`.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;

use crate::Ending;
use crate::drivers::batch::resources::Resources;
use crate::drivers::batch::runner::{Invocation, Runner};
use crate::drivers::batch::scheduler::{
    End, Report, Scheduler, Spec, Spread, State, Submission, Submitted, TaskIndex, Verdict,
};

/// The most jobs that the accounts are asked about at once.
const MAX_LISTED: usize = 1000;
/// The columns have widths, since versions before 20.11 have no separators.
const COLUMNS: &str =
    "--Format=ArrayJobID:24,ArrayTaskID:72,State:24,exit_code:16,Reason:200,Partition:200";
/// Where the last column starts.
const PARTITION_COLUMN: usize = 24 + 72 + 24 + 16 + 200;

/// Options that would make a job other than the one we follow.
const RESERVED: [&str; 6] = ["--array", "-a", "--wrap", "--wait", "-W", "--test-only"];

/// Slurm 22.05 and 23.02 do not pass a job's `--cpus-per-task` on to `srun`.
const PASS_ON_CPUS: &str = "[ -z \"$SLURM_CPUS_PER_TASK\" ] || \
    export SRUN_CPUS_PER_TASK=\"$SLURM_CPUS_PER_TASK\"\n";

/// The variables of `sbatch` that would override a line of the script.
const OVERRIDES: [(&str, &str); 11] = [
    ("--clusters", "SBATCH_CLUSTERS"),
    ("#SBATCH -M", "SBATCH_CLUSTERS"),
    ("--job-name", "SBATCH_JOB_NAME"),
    ("--output", "SBATCH_OUTPUT"),
    ("--output", "SBATCH_ERROR"),
    ("--no-requeue", "SBATCH_REQUEUE"),
    ("--partition", "SBATCH_PARTITION"),
    ("--account", "SBATCH_ACCOUNT"),
    ("--time", "SBATCH_TIMELIMIT"),
    ("--mem=", "SBATCH_MEM_PER_NODE"),
    ("--gpus-per-task", "SBATCH_GPUS_PER_TASK"),
];

/// Reasons for waiting that a long wait does not cure. Some show for a moment in healthy jobs.
const HOPELESS: [&str; 8] = [
    "DependencyNeverSatisfied",
    "InvalidAccount",
    "InvalidQOS",
    "JobHeldAdmin",
    "JobHeldUser",
    "JobHoldMaxRequeue",
    "QOSMin",
    "launch failed requeued held",
];
/// Reasons that only another partition could cure. `PartitionNodeLimit` is not among them,
/// since drained nodes cause it too.
const HOPELESS_IN_PARTITION: [&str; 6] = [
    "AccountNotAllowed",
    "BadConstraints",
    "MaxMemPerLimit",
    "PartitionConfig",
    "PartitionTimeLimit",
    "QOSNotAllowed",
];

pub struct Slurm;

impl Scheduler for Slurm {
    fn task_index(&self) -> TaskIndex {
        TaskIndex::Variable {
            name: "SLURM_ARRAY_TASK_ID",
            base: 0,
        }
    }

    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String> {
        let mut text = "#!/bin/sh\n".to_owned();
        for option in options(spec)? {
            text += &format!("#SBATCH {option}\n");
        }
        let mut command = Invocation::new("sbatch", ["--parsable".into(), spec.file()]);
        let overriding = OVERRIDES.iter().filter(|(option, _)| text.contains(option));
        let names = overriding
            .map(|(_, name)| *name)
            .chain(["SBATCH_ARRAY_INX", "SBATCH_WAIT"]);
        command.environment = names.map(|name| (name.into(), None)).collect();
        Ok(Submission {
            text: text + PASS_ON_CPUS + &spec.run_body(),
            command: Some(command),
        })
    }

    fn submit(
        &self,
        _: &Spec<'_>,
        submission: &Submission,
        runner: &Runner,
    ) -> Result<String, String> {
        let mut submission = submission.clone();
        // A client that is itself a job must not pass its own allocation off as the new one's.
        if let (Some(command), Some(_)) =
            (&mut submission.command, std::env::var_os("SLURM_JOB_ID"))
        {
            let settings = [
                "SLURM_CONF",
                "SLURM_CONF_SERVER",
                "SLURM_JWT",
                "SLURM_CLUSTERS",
            ];
            let inherited = unset("SLURM_").filter(|(name, _)| !settings.iter().any(|s| name == s));
            command.environment.extend(inherited);
        }
        parse_id(&submission.run(runner)?)
    }

    fn status(&self, jobs: &[Submitted], runner: &Runner) -> Result<Vec<Report>, String> {
        let mut all = Vec::new();
        for cluster in by_cluster(jobs) {
            // The server filters by one job or by one user. For a list, squeue fetches every job.
            let which = match &cluster.numbers()[..] {
                [one] => format!("--jobs={one}"),
                _ => format!("--user={}", rustix::process::getuid().as_raw()),
            };
            let options = ["--noheader", "--all", "--array", "--states=all", COLUMNS];
            let mut command = cluster.command("squeue", options.into_iter().chain([&*which]));
            command.environment = unset("SQUEUE_").collect();
            // A longer list of tasks would run into the next column.
            (command.environment).push(("SLURM_BITSTR_LEN".into(), Some("64".into())));
            let finished = runner.run(&command)?;
            if !finished.stderr.contains("Invalid job id specified") {
                let listing = finished.success()?;
                let rows = listing.lines().filter_map(parse_queued);
                all.extend(reports(rows, &cluster.jobs));
            }
        }
        Ok(all)
    }

    fn post_mortem(&self, jobs: &[Submitted], runner: &Runner) -> Vec<Report> {
        let ask = |cluster: Cluster<'_>| {
            let which = format!("--jobs={}", cluster.numbers().join(","));
            let format = "--format=JobID,State,ExitCode";
            let options = ["--noheader", "--parsable2", "--allocations", format, &which];
            // Many sites keep no accounts.
            let finished = runner.run(&cluster.command("sacct", options));
            let listing = finished.and_then(|it| it.success()).unwrap_or_default();
            reports(listing.lines().filter_map(parse_account), &cluster.jobs)
        };
        let asked = by_cluster(&jobs[..jobs.len().min(MAX_LISTED)]);
        asked.flat_map(ask).collect()
    }

    fn cancel(&self, jobs: &[Submitted], runner: &Runner) -> Result<(), String> {
        let results = by_cluster(jobs).map(|cluster| cluster.cancel(cluster.numbers(), runner));
        results.fold(Ok(()), Result::and)
    }

    fn cancel_tasks(&self, job: &Submitted, tasks: &[u32], runner: &Runner) -> Result<(), String> {
        let number = split_id(&job.id).0;
        let ids = Vec::from_iter(tasks.iter().map(|task| format!("{number}_{task}")));
        by_cluster(std::slice::from_ref(job))
            .try_for_each(|it| it.cancel(ids.iter().map(String::as_str).collect(), runner))
    }

    fn spread(&self, resources: &Resources) -> Option<Spread> {
        let several_nodes = resources.nodes.is_some_and(|nodes| nodes > 1);
        // Only a step gives each worker its own GPUs.
        let own_gpus = resources.gpus.is_some() && resources.workers_per_job > 1;
        let cpus = resources
            .cpus
            .map(|cpus| format!(" --cpus-per-task={cpus}"));
        (several_nodes || own_gpus).then(|| Spread {
            command: format!(
                "srun --ntasks=$ninf_workers{} --export=ALL --kill-on-bad-exit=0 --wait=0 --mpi=none",
                cpus.unwrap_or_default()
            ),
            rank: "SLURM_PROCID",
        })
    }

    fn verdict_in_log(&self, log: &str) -> Option<Verdict> {
        verdict_in_log(log)
    }

    fn deadline(&self) -> Option<&'static str> {
        Some("${SLURM_JOB_END_TIME:-}")
    }
}

fn options(spec: &Spec<'_>) -> Result<Vec<String>, String> {
    let resources = spec.resources;
    let (workers, nodes) = (resources.workers_per_job, resources.nodes.unwrap_or(1));
    if workers < nodes && resources.is_mpi {
        return Err(format!(
            "`nodes` is {nodes} but there are {workers} ranks, which would leave nodes idle; lower `nodes`"
        ));
    }
    if workers < nodes {
        return Err(format!(
            "`nodes` is {nodes} but `workers_per_job` is {workers}, which would leave nodes idle; \
             raise `workers_per_job`"
        ));
    }
    let per_node = workers.div_ceil(nodes);
    let task = if spec.tasks > 1 { "%a" } else { "0" };
    let mebibytes = |bytes: u64| bytes.saturating_mul(per_node.into()).div_ceil(1 << 20);
    // Slurm may put ranks on as many nodes as they need, so memory cannot be for each node.
    let is_unplaced = resources.is_mpi && resources.nodes.is_none();
    let memory = |bytes: u64| match is_unplaced {
        true => {
            let per_cpu = bytes.div_ceil(resources.cpus.unwrap_or(1).into());
            format!("--mem-per-cpu={}M", per_cpu.div_ceil(1 << 20))
        }
        false => format!("--mem={}M", mebibytes(bytes)),
    };
    let ours = [
        Some(format!("--job-name={}", spec.name)),
        Some(format!("--output={}/log.{task}", spec.directory.display())),
        Some("--no-requeue".to_owned()),
        (spec.tasks > 1).then(|| format!("--array=0-{}", spec.tasks - 1)),
        (!is_unplaced).then(|| format!("--nodes={nodes}")),
        Some(format!("--ntasks={workers}")),
        (nodes > 1).then(|| format!("--ntasks-per-node={per_node}")),
        resources.nodes.map(|_| "--exclusive".to_owned()),
        resources
            .queue
            .as_ref()
            .map(|queue| format!("--partition={queue}")),
        resources
            .account
            .as_ref()
            .map(|account| format!("--account={account}")),
        resources
            .walltime
            .map(|seconds| format!("--time={}", minutes(seconds))),
        resources.cpus.map(|cpus| format!("--cpus-per-task={cpus}")),
        resources.memory.map(memory),
        resources.gpus.map(|gpus| format!("--gpus-per-task={gpus}")),
    ];
    let theirs = resources.directives.iter().map(|line| directive(line));
    ours.into_iter().flatten().map(Ok).chain(theirs).collect()
}

/// Slurm rounds up to minutes anyway.
pub fn minutes(seconds: u64) -> u64 {
    seconds.div_ceil(60)
}

/// Checks a user's directive, which may have `#SBATCH` in front.
fn directive(line: &str) -> Result<String, String> {
    let line = line.trim();
    let line = line.strip_prefix("#SBATCH").unwrap_or(line).trim_start();
    if !line.starts_with('-') {
        return Err(format!(
            "the directive {line:?} is no option of sbatch, such as \"--qos=long\"; shell lines \
             belong in `setup`"
        ));
    }
    if words(line).any(is_reserved) {
        return Err(format!(
            "with the directive {line:?} Ninf could not follow the job; remove it"
        ));
    }
    Ok(line.to_owned())
}

/// Splits at blanks outside quotes.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut open = None;
    line.split(move |c: char| {
        match open {
            None if c == '"' || c == '\'' => open = Some(c),
            Some(quote) if quote == c => open = None,
            _ => {}
        }
        open.is_none() && c.is_whitespace()
    })
}

/// A short option may have its value attached, and a long one may be abbreviated.
fn is_reserved(word: &str) -> bool {
    let word = word.replace(['"', '\''], "");
    let name = word.split('=').next().unwrap_or_default();
    RESERVED.iter().any(|option| match option.len() {
        2 => name.starts_with(option),
        _ => name.len() > 3 && option.starts_with(name),
    })
}

/// Our id for a job is its number, or `NUMBER@CLUSTER` if it went to a cluster that was named.
fn split_id(id: &str) -> (&str, Option<&str>) {
    (id.split_once('@')).map_or((id, None), |(number, cluster)| (number, Some(cluster)))
}

/// The jobs on one cluster. Each cluster numbers its own.
struct Cluster<'a> {
    name: Option<&'a str>,
    jobs: Vec<Submitted>,
}

fn by_cluster(jobs: &[Submitted]) -> impl Iterator<Item = Cluster<'_>> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for job in jobs {
        let own = clusters.entry(split_id(&job.id).1).or_default();
        own.push(job.clone());
    }
    (clusters.into_iter()).map(|(name, jobs)| Cluster { name, jobs })
}

impl Cluster<'_> {
    fn numbers(&self) -> Vec<&str> {
        self.jobs.iter().map(|job| split_id(&job.id).0).collect()
    }

    fn command<'a>(&self, program: &str, words: impl IntoIterator<Item = &'a str>) -> Invocation {
        let own = self.name.map(|name| format!("--clusters={name}"));
        let words = words.into_iter().map(str::to_owned);
        Invocation::new(program, own.into_iter().chain(words))
    }

    fn cancel(&self, ids: Vec<&str>, runner: &Runner) -> Result<(), String> {
        let mut command = self.command("scancel", ["--quiet"].into_iter().chain(ids));
        command.environment = unset("SCANCEL_").collect();
        runner.run(&command)?.success().map(drop)
    }
}

/// Removes the user's defaults for a command, which could filter out our jobs.
fn unset(prefix: &str) -> impl Iterator<Item = (OsString, Option<OsString>)> {
    let names = std::env::vars_os().map(|(name, _)| (name, None));
    names.filter(move |(name, _)| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// A site's wrapper may print other lines. The number may be followed by `;CLUSTER`.
fn parse_id(output: &str) -> Result<String, String> {
    let mut ids = output.lines().map(|it| it.trim().replacen(';', "@", 1));
    let id = ids.rfind(|id| !id.contains(' ') && split_id(id).0.parse::<u64>().is_ok());
    id.ok_or_else(|| format!("`sbatch` gave no job id, but {:?}", output.trim()))
}

/// A job's id, some of its tasks, and their state.
type Row<'a> = (&'a str, &'a str, State);

fn parse_queued(line: &str) -> Option<Row<'_>> {
    let (line, partitions) = line
        .split_at_checked(PARTITION_COLUMN)
        .unwrap_or((line, ""));
    let mut words = line.split_whitespace();
    let (id, tasks, state, exit) = (words.next()?, words.next()?, words.next()?, words.next()?);
    let reason = words.collect::<Vec<_>>().join(" ");
    let is_among = |reasons: &[&str]| reasons.iter().any(|start| reason.starts_with(start));
    let is_hopeless = is_among(&HOPELESS)
        || reason.contains("PerJob")
        || (is_among(&HOPELESS_IN_PARTITION) && !partitions.contains(','));
    let state = match state {
        "PENDING" if is_hopeless => State::Stuck(format!("reason {reason}")),
        _ => parse_state(state, exit, &reason),
    };
    Some((id, tasks, state))
}

fn parse_account(line: &str) -> Option<Row<'_>> {
    let mut fields = line.split('|');
    let (id, state, exit) = (fields.next()?, fields.next()?, fields.next()?);
    let (id, tasks) = id.split_once('_').unwrap_or((id, "0"));
    let state = parse_state(state.split(' ').next()?, exit, "");
    // The accounts lag behind, so they are believed only about ends.
    matches!(state, State::Ended(_)).then_some((id, tasks, state))
}

fn reports<'a>(rows: impl Iterator<Item = Row<'a>>, jobs: &[Submitted]) -> Vec<Report> {
    let ours: HashMap<_, _> = jobs.iter().map(|job| (split_id(&job.id).0, job)).collect();
    let mut reports = Vec::new();
    for (number, tasks, state) in rows {
        let Some(job) = ours.get(number) else {
            continue;
        };
        let report = |task| Report {
            id: job.id.clone(),
            task,
            state: state.clone(),
        };
        match tasks {
            // The job is not an array.
            "N/A" => reports.push(report(None)),
            _ => reports.extend(expand(tasks, job.tasks).map(Some).map(report)),
        }
    }
    reports
}

/// Tasks that were cancelled unstarted share a row, as in `[1,4-8:2%3]`. Slurm ends a long list
/// with `...`, and the tasks that it leaves out are then absent.
fn expand(list: &str, size: u32) -> impl Iterator<Item = u32> {
    let list = list.trim_matches(['[', ']']).split('%').next();
    let ranges = list.unwrap_or_default().split(',').filter_map(move |part| {
        let (range, step) = part.split_once(':').unwrap_or((part, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let end = last.parse::<u32>().ok()?.saturating_add(1).min(size);
        Some((first.parse().ok()?..end).step_by(step.parse().ok().filter(|step| *step > 0)?))
    });
    ranges.flatten()
}

fn parse_state(state: &str, exit: &str, reason: &str) -> State {
    let verdict = match state {
        "PENDING" if reason == "None" => return State::Pending(String::new()),
        "PENDING" => return State::Pending(reason.to_owned()),
        "CONFIGURING" | "REQUEUED" | "REQUEUE_FED" => return State::Pending(state.to_owned()),
        "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => return State::Stuck(state.to_owned()),
        "COMPLETED" | "FAILED" => None,
        "TIMEOUT" | "DEADLINE" => Some(Verdict::TimeLimit),
        "OUT_OF_MEMORY" => Some(Verdict::Memory),
        "CANCELLED" => Some(Verdict::Cancelled),
        "PREEMPTED" => Some(Verdict::Preempted),
        "NODE_FAIL" | "BOOT_FAIL" => Some(Verdict::NodeFailure),
        _ => return State::Running,
    };
    State::Ended(End {
        state: match reason {
            "" | "None" | "NonZeroExitCode" => state.to_owned(),
            _ => format!("{state}, reason {reason}"),
        },
        exit: parse_exit(exit).filter(|exit| verdict.is_none() || *exit != Ending::Exited(0)),
        verdict,
    })
}

/// `CODE:SIGNAL`, or from older versions of `squeue` a raw wait status.
fn parse_exit(text: &str) -> Option<Ending> {
    let (code, signal) = match text.split_once(':') {
        Some((code, signal)) => (code.parse().ok()?, signal.parse().ok()?),
        None => text
            .parse::<i32>()
            .map(|raw| (raw >> 8 & 0xff, raw & 0x7f))
            .ok()?,
    };
    match signal {
        0 => Some(Ending::Exited(code)),
        1..32 => Some(Ending::Signalled(signal)),
        // One of Slurm's own error numbers.
        _ => None,
    }
}

/// Reads the verdict from the lines that `slurmstepd` wrote.
pub fn verdict_in_log(log: &str) -> Option<Verdict> {
    let signs = [
        ("DUE TO TIME LIMIT", Verdict::TimeLimit),
        ("oom-kill event", Verdict::Memory),
        ("oom_kill event", Verdict::Memory),
        ("exceeded memory limit", Verdict::Memory),
        ("Exceeded job memory limit", Verdict::Memory),
        ("DUE TO PREEMPTION", Verdict::Preempted),
        ("DUE TO NODE FAILURE", Verdict::NodeFailure),
        (" CANCELLED AT ", Verdict::Cancelled),
    ];
    let found = signs.into_iter().find(|(sign, _)| log.contains(sign));
    found.map(|(_, verdict)| verdict)
}
