//! Grid Engine, through `qsub`, `qstat`, `qacct` and `qdel`.

mod parse;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use super::super::runner::{Invocation, Runner};
use super::super::scheduler::{Report, Scheduler, Spec, State, Submission, Submitted, TaskIndex};
use super::common::{clock, directives, forgive, mebibytes, no_id, per_task};

/// In one round of status, no `qacct` starts after this long.
const ACCOUNTS_TIME: Duration = Duration::from_secs(2);

pub struct GridEngine;

impl Scheduler for GridEngine {
    fn task_index(&self) -> TaskIndex {
        TaskIndex::Variable {
            name: "SGE_TASK_ID",
            base: 1,
        }
    }

    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String> {
        let resources = spec.resources;
        // Each site has its own names for these.
        resources.refuse("Grid Engine", &["gpus", "nodes"])?;
        let directory = spec.directory.display();
        let mut options = vec![
            format!("-N {}", spec.name),
            format!("-t 1-{}", spec.tasks),
            format!("-wd {directory}"),
            format!("-o {directory}/log.$TASK_ID"),
            "-j y".into(),
            "-S /bin/sh".into(),
            "-r n".into(),
            // Rejects what no queue could ever run, which would otherwise wait for good.
            "-w e".into(),
        ];
        options.extend(resources.queue.iter().map(|queue| format!("-q {queue}")));
        options.extend(resources.account.iter().map(|name| format!("-A {name}")));
        options.extend((resources.walltime).map(|limit| format!("-l h_rt={}", clock(limit))));
        let cpus = resources.cpus.unwrap_or(1);
        let slots = per_task(spec, cpus);
        let mut words = directives(spec, "#$").flat_map(str::split_whitespace);
        if slots > 1 && !words.any(|word| word == "-pe") {
            options.push(format!("-pe smp {slots}"));
        }
        if let Some(memory) = resources.memory {
            let per_slot = mebibytes(memory.div_ceil(cpus.into()));
            options.push(format!("-l h_vmem={per_slot}M"));
        }
        options.extend(directives(spec, "#$").map(str::to_owned));

        let options: String = options.iter().map(|o| format!("#$ {o}\n")).collect();
        // A site's defaults could otherwise make the script a binary, or hide its directives.
        let mut command = Invocation::new("qsub", ["-terse", "-b", "n", "-C", "#$"]);
        command.arguments.push(spec.file().into());
        Ok(Submission {
            text: format!("#!/bin/sh\n{options}{}", spec.run_body()),
            command: Some(command),
        })
    }

    fn submit(&self, _: &Spec<'_>, job: &Submission, runner: &Runner) -> Result<String, String> {
        let output = job.run(runner).map_err(advise)?;
        parse::job_id(&output).ok_or_else(|| no_id("qsub", &output))
    }

    fn status(&self, jobs: &[Submitted], runner: &Runner) -> Result<Vec<Report>, String> {
        let listing = runner.run(&Invocation::new("qstat", ["-xml", "-s", "prs"]))?;
        let listing = listing.success()?;
        let reports = parse::queue(&listing, "", jobs)?;
        let waiting = reports.iter().filter(|r| r.state != State::Running);
        let mut ids: Vec<_> = waiting.map(|report| report.id.as_str()).collect();
        ids.sort_unstable();
        ids.dedup();
        if ids.is_empty() {
            return Ok(reports);
        }
        // Only `qstat -j` has the reasons. The states hold without them.
        match runner.run(&Invocation::new("qstat", ["-j", &ids.join(",")])) {
            Ok(details) => parse::queue(&listing, &details.stdout, jobs),
            Err(_) => Ok(reports),
        }
    }

    fn post_mortem(&self, jobs: &[Submitted], runner: &Runner) -> Vec<Report> {
        // `qacct` takes one job. It reads a file, and does not trouble the master.
        let ask = |job: &Submitted| {
            let answer = runner
                .run(&Invocation::new("qacct", ["-j", &job.id]))
                .ok()?;
            let script = std::fs::read_to_string(job.directory.join("submission"));
            Some(parse::accounts(&answer.stdout, &script.unwrap_or_default()))
        };
        // The file may be huge. Rounds begin at different jobs, so that each has its chance.
        let (head, tail) = jobs.split_at(crate::random() as usize % jobs.len().max(1));
        let start = Instant::now();
        let in_time = (tail.iter().chain(head)).take_while(|_| start.elapsed() < ACCOUNTS_TIME);
        in_time.map_while(ask).flatten().collect()
    }

    fn cancel(&self, jobs: &[Submitted], runner: &Runner) -> Result<(), String> {
        delete(jobs.iter().map(|job| job.id.clone()), runner)
    }

    fn cancel_tasks(&self, job: &Submitted, tasks: &[u32], runner: &Runner) -> Result<(), String> {
        let ids = tasks.iter().map(|task| format!("{}.{}", job.id, task + 1));
        delete(ids, runner)
    }
}

fn delete(ids: impl Iterator<Item = String>, runner: &Runner) -> Result<(), String> {
    let finished = runner.run(&Invocation::new("qdel", ids))?;
    let words = format!("{}\n{}", finished.stdout, finished.stderr);
    let harmless = ["does not exist", "has deleted", "deletion"];
    forgive(&finished, &words, &harmless)
}

fn advise(words: String) -> String {
    let advice = if words.contains("no suitable queues") {
        "; no queue offers these resources, even when empty. Ask for less, or add \"-w n\" to \
         `directives` to wait all the same"
    } else if words.contains("parallel environment") {
        "; name one that `qconf -spl` lists in `directives`, as in \"-pe NAME SLOTS\""
    } else {
        ""
    };
    words + advice
}
