//! The shell scripts that run on the nodes: a job's own definitions, then `body.sh` or `worker.sh`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::plan::Plan;
use super::scheduler::{LAST_LINE, Scheduler, Spec, Spread, TaskIndex, await_and_run, quote};
use crate::ENV_SECRET;
use crate::drivers::mpi::{self, Launcher};

#[derive(Default)]
struct Script(Vec<u8>);

impl Script {
    fn code(&mut self, code: impl AsRef<str>) -> &mut Self {
        self.0.extend(code.as_ref().as_bytes());
        self
    }

    fn word(&mut self, text: impl AsRef<OsStr>) -> &mut Self {
        self.0.extend(quote(text.as_ref()));
        self
    }
}

/// What the scheduler runs for each task.
pub fn body(plan: &Plan, spec: &Spec<'_>, scheduler: &dyn Scheduler) -> Vec<u8> {
    let directory = spec.directory.display();
    let mut script = Script::default();
    script.code("#!/bin/sh\n");
    if !plan.setup.is_empty() {
        script.code(format!(
            "# Setup lines are usually written for bash, whose functions, such as `module`, it inherits.\n\
             [ -z \"$BASH_VERSION$1\" ] && command -v bash >/dev/null && exec bash {} again\n",
            spec.body.display()
        ));
    }
    let (task, base) = match scheduler.task_index() {
        TaskIndex::Variable { name, base } => (format!("${{{name}:-}}"), base),
        TaskIndex::Claimed => ("any".to_owned(), 0),
    };
    let walltime = spec.resources.walltime.map(|time| time.to_string());
    script.code(format!(
        "ninf_dir={directory}\nninf_task={task}\nninf_base={base}\nninf_tasks={}\n\
         ninf_count={}\nninf_per_task={}\nninf_walltime={}\nninf_deadline={}\n",
        spec.tasks,
        plan.request.workers(),
        spec.resources.workers_per_job,
        walltime.unwrap_or_default(),
        scheduler.deadline().unwrap_or_default(),
    ));
    script.code("ninf_set_up() {\n    :\n");
    for line in &plan.setup {
        script.code("    ninf_setup ").word(line).code("\n");
    }
    let worker = r#"/bin/sh "$ninf_dir/worker" "$ninf_first""#;
    script.code("}\nninf_start() {\n");
    match spread(spec, scheduler) {
        Some(spread) => script
            .code(format!("    {} /bin/sh -c ", spread.command))
            .word(await_and_run(&spec.directory.join("worker"), r#" "$1""#))
            .code(" sh \"$ninf_first\" &\n    ninf_children=$!\n"),
        None => script.code(format!(
            "    ninf_rank=0\n    \
             while [ $ninf_rank -lt $ninf_workers ]; do\n        \
                 {worker} $ninf_rank &\n        \
                 ninf_children=\"$ninf_children $!\" ninf_rank=$((ninf_rank + 1))\n    \
             done\n"
        )),
    };
    script.code("}\n").code(include_str!("body.sh"));
    script.code(LAST_LINE).code("\n");
    script.0
}

/// What a task runs for each worker. `awaited` says that `program` exists on this host.
pub fn worker(
    plan: &Plan,
    spec: &Spec<'_>,
    scheduler: &dyn Scheduler,
    program: &Path,
    awaited: bool,
) -> Vec<u8> {
    let mut script = Script::default();
    let rank = spread(spec, scheduler).map_or("2", |s| s.rank);
    script.code(format!(
        "#!/bin/sh\nninf_dir={}\nninf_rank=${{{rank}:-0}}\nninf_awaited=",
        spec.directory.display()
    ));
    script.word(if awaited { program } else { Path::new("") });
    // A command that spreads the workers deals out the GPUs itself.
    let per_task = spec.resources.workers_per_job;
    let is_shared = per_task > 1 && !spec.resources.is_mpi && spread(spec, scheduler).is_none();
    let gpus = spec.resources.gpus.filter(|_| is_shared).unwrap_or(0);
    script.code(format!("\nninf_gpus={gpus}\nninf_per_task={per_task}"));
    script.code("\nninf_enter() { cd ");
    match &plan.request.work_directory {
        Some(directory) => script.word(directory),
        None => (script.word(std::env::current_dir().unwrap_or_else(|_| "/".into())))
            .code(" 2>/dev/null || cd 2>/dev/null || cd /"),
    };
    let share = (spec.resources.cpus.map(|cpus| cpus.to_string()))
        .or_else(|| scheduler.share(spec))
        .unwrap_or_else(|| share(spec));
    script.code(format!("; }}\nninf_share() {{ echo $(({share})); }}\n"));
    script.code(format!(
        "ninf_is_mpi={}\nninf_run() {{ ",
        spec.resources.is_mpi
    ));
    match &plan.launcher {
        Some(launcher) => launch(&mut script, launcher),
        None => drop(script.code("exec ")),
    }
    script.word(program);
    for argument in &plan.request.arguments {
        script.code(" ").word(argument);
    }
    if plan.auth_number.is_some() {
        script.code(r#" "--authNumberFile=$ninf_dir/auth_number""#);
    }
    script.code("; }\n").code(include_str!("worker.sh"));
    script.code(LAST_LINE).code("\n");
    script.0
}

/// An MPI launcher spreads its ranks itself.
fn spread(spec: &Spec<'_>, scheduler: &dyn Scheduler) -> Option<Spread> {
    (scheduler.spread(spec.resources)).filter(|_| !spec.resources.is_mpi)
}

/// Writes the lines that start MPI ranks, up to the program's name.
fn launch(script: &mut Script, Launcher { words, defaults }: &Launcher) {
    for (name, value) in defaults {
        script.code(format!(
            "\n    [ -n \"${{{name}+set}}\" ] || export {name}="
        ));
        script.word(value);
    }
    script.code("\n    command -v ").word(&words[0]);
    script.code(" >/dev/null || { printf 'ninf: the MPI launcher `%s` was not found; %s\\n' ");
    script.word(&words[0]).code(" ").word(mpi::ADVICE);
    script.code(" >&2; exit 1; }\n    exec ");
    for word in words {
        script.word(word).code(" ");
    }
}

/// The task's CPUs on a node, divided among its workers there.
fn share(spec: &Spec<'_>) -> String {
    let resources = spec.resources;
    let workers = (resources.workers_per_job).div_ceil(resources.nodes.unwrap_or(1));
    match resources.nodes {
        Some(_) => format!("${{SLURM_CPUS_ON_NODE:-$(nproc)}} / {workers}"),
        None => format!(
            "${{SLURM_CPUS_ON_NODE:-${{NSLOTS:-${{NCPUS:-${{PBS_NUM_PPN:-1}}}}}}}} / {workers}"
        ),
    }
}

/// The secret and the variables, which may hold others. `export` is built into the shell, so they
/// are never in a command line.
pub fn private(plan: &Plan) -> Vec<u8> {
    let mut script = Script::default();
    let variables = plan.request.environment.iter();
    let variables = variables.map(|(name, value)| (name.as_os_str(), value.as_os_str()));
    let secret = plan.request.secret.iter();
    for (name, value) in variables.chain(secret.map(|s| (ENV_SECRET.as_ref(), s.as_ref()))) {
        // The plan has checked the name.
        let name = String::from_utf8_lossy(name.as_bytes());
        script
            .code(format!("export {name}="))
            .word(value)
            .code("\n");
    }
    script.code("# end\n");
    script.0
}
