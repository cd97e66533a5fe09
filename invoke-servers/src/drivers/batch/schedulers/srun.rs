//! Workers as one step of the Slurm allocation that the client runs in. The `srun` process is the
//! job, so the scheduler is never asked about it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::slurm::{minutes, verdict_in_log};
use crate::drivers::batch::runner::{Invocation, Runner};
use crate::drivers::batch::scheduler::{
    End, Report, Scheduler, Spec, State, Submission, Submitted, TaskIndex, Verdict,
};
use crate::error::explain;
use crate::{Ending, lock, os};

/// How long a step may take to end after its workers.
const STEP_END: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Srun {
    steps: Mutex<HashMap<String, Child>>,
    started: AtomicU64,
    /// The last step that got GPUs while it overlapped the client's own.
    gpu_holder: Mutex<String>,
}

impl Srun {
    /// Refuses a second such step, which would get the same GPUs. One that is ending is waited for.
    fn claim_gpus(&self, id: &str) -> Result<(), String> {
        let (mut holder, start) = (lock(&self.gpu_holder), Instant::now());
        let is_running = |step: &mut Child| matches!(step.try_wait(), Ok(None));
        while lock(&self.steps).get_mut(&*holder).is_some_and(is_running) {
            if start.elapsed() > STEP_END {
                return Err(
                    "these workers would get the same GPUs as earlier ones, since the client \
                    is itself a step; run the client without `srun`, or start all at once"
                        .to_owned(),
                );
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        id.clone_into(&mut holder);
        Ok(())
    }
}

impl Scheduler for Srun {
    fn task_index(&self) -> TaskIndex {
        TaskIndex::Variable {
            name: "SLURM_PROCID",
            base: 0,
        }
    }

    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String> {
        let resources = spec.resources;
        if resources.is_mpi {
            return beside_the_client(spec);
        }
        let fixed = ["queue", "account", "memory", "workers_per_job"];
        resources.refuse("a step of a running allocation", &fixed)?;
        let ours = [
            Some(format!("--job-name={}", spec.name)),
            Some(format!("--ntasks={}", spec.tasks)),
            resources.nodes.map(|nodes| format!("--nodes={nodes}")),
            resources
                .walltime
                .map(|seconds| format!("--time={}", minutes(seconds))),
            resources.cpus.map(|cpus| format!("--cpus-per-task={cpus}")),
            resources.gpus.map(|gpus| format!("--gpus-per-task={gpus}")),
        ];
        let sharing = match has_own_gpus(spec) {
            // With a size of 0 the step sets none of the job's memory aside.
            true => "--exact --mem=0",
            // The client and earlier steps hold the same CPUs.
            false => "--overlap",
        };
        // One worker's end must not end the others.
        let always = format!(
            "{sharing} --cpu-bind=none --distribution=cyclic --kill-on-bad-exit=0 --wait=0 \
             --mpi=none --export=ALL --input=none"
        );
        let theirs = resources.directives.iter().flat_map(|line| split(line));
        let arguments = (ours.into_iter().flatten())
            .chain(always.split_whitespace().chain(theirs).map(str::to_owned))
            .chain(["/bin/sh".to_owned(), "-c".to_owned(), spec.run_body()]);
        let command = Invocation::new("srun", arguments);
        Ok(Submission {
            text: format!("#!/bin/sh\n{}", spec.run_body()),
            command: Some(command),
        })
    }

    fn submit(
        &self,
        spec: &Spec<'_>,
        submission: &Submission,
        _: &Runner,
    ) -> Result<String, String> {
        let allocation = std::env::var("SLURM_JOB_ID").map_err(|_| {
            "the site `srun` needs a Slurm allocation, but SLURM_JOB_ID is not set; run the client \
             under sbatch or salloc, or use the site `slurm`"
        })?;
        let invocation = submission
            .command
            .as_ref()
            .ok_or("there is nothing to run")?;
        let log = File::options()
            .append(true)
            .create(true)
            .open(spec.directory.join("log"));
        let (stdout, stderr) = (log.and_then(|log| Ok((log.try_clone()?, log))))
            .map_err(|error| format!("cannot open its log: {}", explain(&error)))?;
        let mut command = invocation.command();
        // These describe the client's own tasks, but srun would take them as options.
        for name in [
            "SLURM_NTASKS_PER_NODE",
            "SLURM_CPU_BIND",
            "SLURM_DISTRIBUTION",
        ] {
            command.env_remove(name);
        }
        if spec.resources.gpus.is_some() {
            // Without this, the step would take all the GPUs that the allocation asked for.
            command
                .env_remove("SLURM_GPUS")
                .env_remove("SLURM_GPUS_PER_NODE");
        }
        let number = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        let id = format!("{allocation}/srun{number}");
        if spec.resources.gpus.is_some() && !has_own_gpus(spec) {
            self.claim_gpus(&id)?;
        }
        let child = command.stdout(stdout).stderr(stderr).spawn();
        let child = child.map_err(|error| invocation.cannot_run(&error))?;
        let mut steps = lock(&self.steps);
        // Reaps the steps of jobs that are over.
        steps.values_mut().for_each(|step| drop(step.try_wait()));
        steps.insert(id.clone(), child);
        Ok(id)
    }

    fn status(&self, jobs: &[Submitted], _: &Runner) -> Result<Vec<Report>, String> {
        let mut steps = lock(&self.steps);
        // Only steps that have ended are forgotten, and not one that the engine has yet to hear of.
        let newest = format!("/srun{}", self.started.load(Ordering::Relaxed));
        steps.retain(|id, step| {
            id.ends_with(&newest)
                || jobs.iter().any(|job| job.id == *id)
                || matches!(step.try_wait(), Ok(None))
        });
        let report = |job: &Submitted| {
            let state = match steps.get_mut(&job.id)?.try_wait().ok()? {
                None => State::Pending("srun is starting the step".to_owned()),
                Some(status) => State::Ended(End {
                    state: "srun has ended".to_owned(),
                    exit: (status.code().map(Ending::Exited))
                        .or(status.signal().map(Ending::Signalled)),
                    verdict: None,
                }),
            };
            Some(Report {
                id: job.id.clone(),
                task: None,
                state,
            })
        };
        Ok(jobs.iter().filter_map(report).collect())
    }

    fn cancel(&self, jobs: &[Submitted], _: &Runner) -> Result<(), String> {
        let mut steps = lock(&self.steps);
        for job in jobs {
            // On SIGTERM, srun kills its tasks.
            if let Some(step) = steps.get_mut(&job.id)
                && matches!(step.try_wait(), Ok(None))
            {
                os::terminate_group(Pid::from_child(step));
            }
        }
        Ok(())
    }

    fn verdict_in_log(&self, log: &str) -> Option<Verdict> {
        verdict_in_log(log)
    }

    fn share(&self, spec: &Spec<'_>) -> Option<String> {
        let nodes = "${SLURM_STEP_NUM_NODES:-1}";
        let workers = spec.tasks * spec.resources.workers_per_job;
        let own = format!("(({workers} + {nodes} - 1) / {nodes})");
        // An overlapping step has all the CPUs, which the pool's other steps use too.
        let pool = match has_own_gpus(spec) || spec.resources.is_mpi {
            true => 0,
            false => spec.resources.pool_workers,
        };
        let nodes = "${SLURM_JOB_NUM_NODES:-1}";
        let all = format!("(({pool} + {nodes} - 1) / {nodes})");
        Some(format!(
            "${{SLURM_CPUS_ON_NODE:-1}} / ({own} > {all} ? {own} : {all})"
        ))
    }

    fn deadline(&self) -> Option<&'static str> {
        Some("${SLURM_JOB_END_TIME:-}")
    }
}

/// Overlapping steps would all get the first GPUs. But if the client is itself a step, that holds
/// the GPUs, and one that does not overlap would never start. Slurm's batch and interactive steps
/// hold nothing, and have numbers just below 2³².
fn has_own_gpus(spec: &Spec<'_>) -> bool {
    let step = std::env::var("SLURM_STEP_ID").ok();
    let step = step.and_then(|number| number.parse::<u32>().ok());
    spec.resources.gpus.is_some() && step.is_none_or(|number| number > u32::MAX - 16)
}

/// An MPI launcher finds the allocation and makes its own step, so it runs where the client does.
fn beside_the_client(spec: &Spec<'_>) -> Result<Submission, String> {
    let resources = spec.resources;
    let fixed = ["queue", "account", "walltime", "memory", "gpus", "nodes"];
    if resources.refuse("", &fixed).is_err() || !resources.directives.is_empty() {
        return Err(
            "MPI ranks in a running allocation take no resource but `cpus`; remove the \
                    others, and place the ranks with options in `mpi_command`"
                .to_owned(),
        );
    }
    let mut command = Invocation::new("/bin/sh", ["-c".to_owned(), spec.run_body()]);
    command.environment = vec![
        ("SLURM_PROCID".into(), None),
        ("SLURM_OVERLAP".into(), Some("1".into())),
    ];
    let cpus = resources.cpus.map(|cpus| Some(cpus.to_string().into()));
    (command.environment).extend(cpus.map(|cpus| ("SRUN_CPUS_PER_TASK".into(), cpus)));
    Ok(Submission {
        text: format!("#!/bin/sh\n{}", spec.run_body()),
        command: Some(command),
    })
}

/// A directive is an option, with its value after `=` or a blank.
fn split(line: &str) -> Vec<&str> {
    match line.trim().split_once(' ') {
        Some((option, value)) if !option.contains('=') => vec![option, value.trim_start()],
        _ => vec![line.trim()],
    }
}
