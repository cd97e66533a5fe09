//! OpenPBS, PBS Professional and Torque, through `qsub`, `qstat` and `qdel`.

mod parse;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::OnceLock;
use std::time::Duration;

use super::super::runner::{Invocation, Runner};
use super::super::scheduler::{Report, Scheduler, Spec, State, Submission, Submitted, TaskIndex};
use super::common::{OWN_INDEX, clock, directives, forgive, mebibytes, no_id, per_task};

/// How `qstat` and `qdel` speak of a job that has ended.
const GONE: [&str; 4] = [
    "Unknown Job Id",
    "Job has finished",
    "nonexistent job id",
    "invalid for state of job",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    OpenPbs,
    Torque,
}

#[derive(Default)]
pub struct Pbs {
    dialect: OnceLock<Dialect>,
}

impl Pbs {
    /// Finds out once which PBS this is. Even a dry run needs that, since their scripts differ.
    fn dialect(&self) -> Result<Dialect, String> {
        if let Some(dialect) = self.dialect.get() {
            return Ok(*dialect);
        }
        let runner = Runner {
            limit: Duration::from_secs(10),
        };
        let answer = runner.run(&Invocation::new("qstat", ["--version"]))?;
        let dialect = parse::dialect(&format!("{}\n{}", answer.stdout, answer.stderr));
        let dialect = dialect.ok_or_else(|| {
            let words: String = answer.complaint().chars().take(100).collect();
            format!(
                "`qstat --version` names neither OpenPBS nor Torque ({words}); put PBS's commands \
                 first on PATH, or use the kind `sge` for Grid Engine"
            )
        })?;
        Ok(*self.dialect.get_or_init(|| dialect))
    }
}

impl Scheduler for Pbs {
    fn task_index(&self) -> TaskIndex {
        OWN_INDEX
    }

    fn submission(&self, spec: &Spec<'_>) -> Result<Submission, String> {
        let mut command = Invocation::new("qsub", ["-C", "#PBS"]);
        command.arguments.push(spec.file().into());
        Ok(Submission {
            text: script(self.dialect()?, spec)?,
            command: Some(command),
        })
    }

    fn submit(&self, _: &Spec<'_>, job: &Submission, runner: &Runner) -> Result<String, String> {
        let output = job.run(runner)?;
        parse::job_id(&output).ok_or_else(|| no_id("qsub", &output))
    }

    fn status(&self, jobs: &[Submitted], runner: &Runner) -> Result<Vec<Report>, String> {
        let finished = runner.run(&query(&["-f", "-t"], jobs))?;
        forgive(&finished, &finished.stderr, &GONE)?;
        Ok(parse::listing(self.dialect()?, &finished.stdout, jobs))
    }

    fn post_mortem(&self, jobs: &[Submitted], runner: &Runner) -> Vec<Report> {
        let mut reports = Vec::new();
        // To Torque, `-x` means XML. It lists ended jobs with the others, if it keeps them.
        if self.dialect() == Ok(Dialect::OpenPbs)
            && let Ok(history) = runner.run(&query(&["-x", "-f", "-t"], jobs))
        {
            reports = parse::listing(Dialect::OpenPbs, &history.stdout, jobs);
        }
        // Many servers keep no history, but a job that is killed is told why in its output.
        for job in jobs {
            for task in 0..job.tasks {
                let output = delivered_output(job, task).unwrap_or_default();
                reports.extend(parse::last_words(&output).map(|end| Report {
                    id: job.id.clone(),
                    task: Some(task),
                    state: State::Ended(end),
                }));
            }
        }
        reports
    }

    fn makes_tasks_late(&self) -> bool {
        self.dialect() == Ok(Dialect::Torque)
    }

    fn cancel(&self, jobs: &[Submitted], runner: &Runner) -> Result<(), String> {
        delete(jobs.iter().map(|job| job.id.clone()), runner)
    }

    fn cancel_tasks(&self, job: &Submitted, tasks: &[u32], runner: &Runner) -> Result<(), String> {
        let id = |task| job.id.replacen("[]", &format!("[{task}]"), 1);
        delete(tasks.iter().map(id), runner)
    }
}

fn query(options: &[&str], jobs: &[Submitted]) -> Invocation {
    let ids = jobs.iter().map(|job| job.id.as_str());
    Invocation::new("qstat", options.iter().copied().chain(ids))
}

fn delete(ids: impl Iterator<Item = String>, runner: &Runner) -> Result<(), String> {
    let finished = runner.run(&Invocation::new("qdel", ids))?;
    forgive(&finished, &finished.stderr, &GONE)
}

/// The end of the file that PBS copies back once a task is over.
fn delivered_output(job: &Submitted, task: u32) -> std::io::Result<String> {
    const TAIL: u64 = 8 << 10;
    let mut file = File::open(job.directory.join(format!("pbs-{task}")))?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    let mut tail = Vec::new();
    file.take(TAIL).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}

fn script(dialect: Dialect, spec: &Spec<'_>) -> Result<String, String> {
    let resources = spec.resources;
    if resources.nodes.is_some_and(|nodes| nodes > 1) {
        return Err("Ninf cannot spread one PBS job over several `nodes`; set it to 1 and size \
                    `workers_per_job` for one node, or ask in the site's own terms with `directives`"
            .into());
    }
    let directory = spec.directory.display();
    // Older servers take no longer name.
    let mut options = vec![format!("-N {:.15}", spec.name)];
    options.extend(["-S /bin/sh", "-j oe", "-m n"].map(String::from));
    // OpenPBS has no array of one, and none that may not be rerun. Torque adds `-INDEX` to paths.
    let last = spec.tasks - 1;
    let (array, rerun, output) = match dialect {
        _ if last == 0 => (None, 'n', "pbs-0"),
        Dialect::OpenPbs => (Some("-J"), 'y', "pbs-^array_index^"),
        Dialect::Torque => (Some("-t"), 'n', "pbs"),
    };
    options.extend(array.map(|option| format!("{option} 0-{last}")));
    options.extend([format!("-r {rerun}"), format!("-o {directory}/{output}")]);
    options.extend(resources.queue.iter().map(|queue| format!("-q {queue}")));
    options.extend(resources.account.iter().map(|name| format!("-A {name}")));
    options.extend((resources.walltime).map(|limit| format!("-l walltime={}", clock(limit))));
    options.extend(sizes(dialect, spec)?);
    options.extend(directives(spec, "#PBS").map(str::to_owned));

    let options: String = options.iter().map(|o| format!("#PBS {o}\n")).collect();
    // OpenPBS sets it to the chunk's `ncpus`, which is then not a worker's share.
    let has_own_size =
        own_request(spec, &["select", "ncpus"]).is_some() && resources.cpus.is_some();
    let shares = resources.workers_per_job > 1 || resources.nodes.is_some() || has_own_size;
    let unset = if shares && dialect == Dialect::OpenPbs {
        "unset OMP_NUM_THREADS\n"
    } else {
        ""
    };
    // PBS keeps a job's own output on the node until the end, so the log is written directly.
    // The script dies of a SIGTERM once the body has gone, since only that status shows a `qdel`.
    Ok(format!(
        "#!/bin/sh\n{options}{unset}\
         export NINF_TASK=\"${{PBS_ARRAY_INDEX:-${{PBS_ARRAYID:-0}}}}\"\n\
         if [ -d {directory} ]; then exec >>{directory}/log.\"$NINF_TASK\" 2>&1; fi\n\
         trap 'stopped=1' TERM\n\
         stopped=\n\
         (\n{})\n\
         status=$?\n\
         [ -z \"$stopped\" ] || {{ trap - TERM; kill -TERM $$; }}\n\
         exit $status\n",
        spec.run_body()
    ))
}

/// The first of these resources that the user's own directives ask for.
fn own_request<'a>(spec: &Spec<'_>, names: &[&'a str]) -> Option<&'a str> {
    let lists = directives(spec, "#PBS").flat_map(|line| {
        let options = line.match_indices("-l").map(move |(at, _)| &line[at + 2..]);
        options.filter_map(|rest| rest.split_whitespace().next())
    });
    let asked = lists.flat_map(|list| list.trim_matches(['"', '\'']).split(','));
    let mut asked = asked.filter_map(|request| request.split('=').next());
    asked.find_map(|name| names.iter().copied().find(|it| *it == name))
}

fn sizes(dialect: Dialect, spec: &Spec<'_>) -> Result<Vec<String>, String> {
    let resources = spec.resources;
    let cpus = per_task(spec, resources.cpus.unwrap_or(1));
    let memory =
        (resources.memory).map(|each| format!("mem={}mb", mebibytes(per_task(spec, each))));
    let gpus = resources.gpus.map(|each| per_task(spec, each));
    let whole = resources.nodes.is_some();
    // With nothing to ask for, the queue's defaults stay in force.
    let asks = cpus > 1 || resources.cpus.is_some() || memory.is_some() || gpus.is_some();
    // PBS takes one way of asking for CPUs, and some sites allow only one, so the user's wins.
    let own = own_request(spec, &["select", "ncpus", "nodes", "procs"]);
    let refuse = |keys| resources.refuse(&format!("with `-l {}`, PBS", own.unwrap_or("")), keys);
    let mut options = Vec::new();
    match (dialect, own) {
        (Dialect::OpenPbs, None) => {
            let mut chunk = vec![format!("-l select=1:ncpus={cpus}")];
            // The launcher finds a line in the node file for each of these.
            let ranks = resources.is_mpi.then_some(resources.workers_per_job);
            chunk.extend(ranks.map(|ranks| format!("mpiprocs={ranks}")));
            chunk.extend(memory.into_iter().chain(gpus.map(|n| format!("ngpus={n}"))));
            options.extend((asks || whole).then(|| chunk.join(":")));
            options.extend(whole.then(|| "-l place=exclhost".into()));
        }
        (Dialect::OpenPbs, Some("select")) => {
            refuse(&["memory", "gpus"])?;
            options.extend(whole.then(|| "-l place=exclhost".into()));
        }
        (Dialect::OpenPbs, Some(_)) => {
            refuse(&["nodes"])?;
            options.extend(memory.map(|memory| format!("-l {memory}")));
            options.extend(gpus.map(|n| format!("-l ngpus={n}")));
        }
        (Dialect::Torque, _) => {
            own.map_or(Ok(()), |_| refuse(&["gpus"]))?;
            let gpus = gpus.map(|n| format!(":gpus={n}")).unwrap_or_default();
            let nodes = format!("-l nodes=1:ppn={cpus}{gpus}");
            options.extend((asks && own.is_none()).then_some(nodes));
            options.extend(memory.map(|memory| format!("-l {memory}")));
            options.extend(whole.then(|| "-n".into()));
        }
    }
    Ok(options)
}
