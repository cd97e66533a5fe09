//! HTCondor, through `condor_submit`, `condor_q`, `condor_history` and `condor_rm`.

mod parse;
#[cfg(test)]
mod tests;

use super::super::runner::{Invocation, Runner};
use super::super::scheduler::{Report, Scheduler, Spec, Submission, Submitted, TaskIndex};
use super::common::{OWN_INDEX, forgive, mebibytes, no_id, per_task, run_body_in_one_line};

/// The start of the expression that enforces the walltime. A job's `RemoveReason` quotes it.
const OUT_OF_TIME: &str = "JobStatus == 2 && time() - JobCurrentStartDate >";

const THREAD_COUNTS: &str = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS";

pub struct Condor;

impl Scheduler for Condor {
    fn task_index(&self) -> TaskIndex {
        OWN_INDEX
    }

    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String> {
        let resources = spec.resources;
        resources.refuse("HTCondor", &["queue", "nodes"])?;
        check_directives(spec)?;
        let directory = spec.directory.display();
        let mut script = run_body_in_one_line(spec);
        if resources.workers_per_job > 1 {
            // HTCondor sets them to all of a job's CPUs, which is more than a worker's share.
            script = format!("unset {THREAD_COUNTS}; {script}");
        }
        let script = quote(&script);
        let mut lines = vec![
            "universe = vanilla".to_owned(),
            format!("batch_name = {}", spec.name),
            // `env` sets the variables, since a directive may replace `environment`.
            "executable = /usr/bin/env".into(),
            format!("arguments = \"NINF_TASK=$(Process) /bin/sh -c {script}\""),
            "transfer_executable = false".into(),
            "should_transfer_files = NO".into(),
            "getenv = HOME, LOGNAME, USER, PATH".into(),
            format!("initialdir = {directory}"),
            format!("output = {directory}/log.$(Process)"),
            format!("error = {directory}/log.$(Process)"),
            "notification = never".into(),
            // An evicted worker has lost its calls, and must not start again.
            "requirements = NumJobStarts =?= 0".into(),
        ];
        let [cpus, memory, gpus] = needs(spec);
        lines.push(format!("request_cpus = {cpus}"));
        lines.extend((memory > 0).then(|| format!("request_memory = {memory}M")));
        lines.extend((gpus > 0).then(|| format!("request_gpus = {gpus}")));
        lines.extend((resources.account.iter()).map(|name| format!("accounting_group = {name}")));
        lines.extend((resources.walltime).map(|s| format!("periodic_remove = {OUT_OF_TIME} {s}")));
        lines.extend(resources.directives.iter().cloned());
        lines.push(format!("queue {}\n", spec.tasks));
        let arguments = ["-terse".into(), spec.file()];
        Ok(Submission {
            text: lines.join("\n"),
            command: Some(Invocation::new("condor_submit", arguments)),
        })
    }

    fn submit(&self, spec: &Spec<'_>, job: &Submission, runner: &Runner) -> Result<String, String> {
        // HTCondor accepts a job that fits no machine, and lets it wait for good.
        if needs(spec) != [1, 0, 0] {
            let sizes = ["-af", "TotalCpus", "TotalMemory", "TotalGPUs"];
            if let Ok(pool) = runner.run(&Invocation::new("condor_status", sizes)) {
                parse::check_fit(&pool.success().unwrap_or_default(), needs(spec))?;
            }
        }
        let output = job.run(runner)?;
        parse::cluster(&output).ok_or_else(|| no_id("condor_submit", &output))
    }

    fn status(&self, jobs: &[Submitted], runner: &Runner) -> Result<Vec<Report>, String> {
        let ids = jobs.iter().map(|job| job.id.as_str());
        let query = Invocation::new("condor_q", ids.chain(parse::COLUMNS));
        let listing = parse::listing(&runner.run(&query)?.success()?)?;
        if !listing.spent.is_empty() {
            // If this fails, the next query finds them again.
            let _ = remove(listing.spent, runner);
        }
        Ok(listing.reports)
    }

    fn post_mortem(&self, jobs: &[Submitted], runner: &Runner) -> Vec<Report> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id.as_str()).collect();
        let ours = format!("member(ClusterId, {{{}}})", ids.join(","));
        // The history is read from its end, and may be huge.
        let options = ["-constraint", &ours, "-scanlimit", "50000"];
        let query = Invocation::new("condor_history", options.into_iter().chain(parse::COLUMNS));
        let listing = runner.run(&query).and_then(|f| parse::listing(&f.stdout));
        listing.map(|listing| listing.reports).unwrap_or_default()
    }

    fn makes_tasks_late(&self) -> bool {
        // With `max_idle` or `max_materialize`, from a directive or from the pool's settings.
        true
    }

    fn cancel(&self, jobs: &[Submitted], runner: &Runner) -> Result<(), String> {
        remove(jobs.iter().map(|job| job.id.clone()).collect(), runner)
    }

    fn cancel_tasks(&self, job: &Submitted, tasks: &[u32], runner: &Runner) -> Result<(), String> {
        let ids = tasks.iter().map(|task| format!("{}.{task}", job.id));
        remove(ids.collect(), runner)
    }
}

fn remove(ids: Vec<String>, runner: &Runner) -> Result<(), String> {
    let finished = runner.run(&Invocation::new("condor_rm", ids))?;
    let harmless = ["not found", "Couldn't find", "already"];
    forgive(&finished, &finished.stderr, &harmless)
}

/// A task's CPUs, mebibytes and GPUs.
fn needs(spec: &Spec<'_>) -> [u64; 3] {
    [
        per_task(spec, spec.resources.cpus.unwrap_or(1)),
        mebibytes(per_task(spec, spec.resources.memory.unwrap_or(0))),
        per_task(spec, spec.resources.gpus.unwrap_or(0)),
    ]
}

/// One word inside `arguments = "..."`.
fn quote(word: &str) -> String {
    let doubled = word.replace('\'', "''").replace('"', "\"\"");
    format!("'{}'", doubled.replace('$', "$(DOLLAR)"))
}

/// Refuses a directive that would silently replace one of our own commands.
fn check_directives(spec: &Spec<'_>) -> Result<(), String> {
    for line in &spec.resources.directives {
        let command = line.trim_start().split([' ', '=']).next().unwrap_or("");
        let why = match command.to_lowercase().as_str() {
            "queue" | "executable" | "arguments" => "Ninf writes that command itself",
            "periodic_remove"
                if spec.resources.walltime.is_some() && !line.contains("$(periodic_remove)") =>
            {
                "it would drop `walltime`; write `periodic_remove = $(periodic_remove) || ...`"
            }
            _ if line.trim_end().ends_with('\\') => "each directive must be a whole line",
            _ => continue,
        };
        return Err(format!("{line:?} cannot be in `directives`: {why}"));
    }
    Ok(())
}
