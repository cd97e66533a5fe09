//! A job's request, checked and turned into files and a submission.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::arrays::Arrays;
use super::folder::Folder;
use super::resources::{Resources, positive};
use super::runner::Runner;
use super::scheduler::{Scheduler, Spec};
use super::scripts;
use super::unattended::{self, SUBMITTED};
use crate::drivers::mpi::Launcher;
use crate::ninfg::gram_contact;
use crate::{JobRequest, options, random};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
/// Slurm's backfill, which clears some reasons, runs every 30 s by default.
const DEFAULT_HOLD_TIMEOUT: Duration = Duration::from_secs(90);
/// Schedulers show only the start of a name, and some refuse a long one.
const LONGEST_NAME: usize = 40;

pub struct Plan {
    pub request: JobRequest,
    pub resources: Resources,
    /// The launcher of an MPI job. The job's one task runs it as its one worker.
    pub launcher: Option<Launcher>,
    pub setup: Vec<OsString>,
    pub auth_number: Option<OsString>,
    /// The time between status queries.
    pub interval: Duration,
    /// How long a task may seem unable to run.
    pub hold_timeout: Duration,
    /// The most tasks in one submission, as far as the user has said.
    largest_array: u32,
    pub dry_run: bool,
    /// The job's own directory, which does not exist yet.
    pub directory: PathBuf,
    name: String,
    body: PathBuf,
}

impl Plan {
    pub fn new(mut request: JobRequest) -> Result<Self, String> {
        let launcher = Launcher::of(&request)?;
        // A bare name is looked up in the node's PATH.
        if request.staging || request.executable.as_os_str().as_bytes().contains(&b'/') {
            request.executable = absolute(&request.executable)?;
        }
        request.work_directory = request
            .work_directory
            .as_deref()
            .map(absolute)
            .transpose()?;
        let lines = &request.options;
        let mut resources = Resources::read(lines)?;
        let (manager, subject) = (
            options::JOB_MANAGER.last(lines)?,
            options::SUBJECT.last(lines)?,
        );
        let [manager, subject] = [&manager, &subject].map(|it| it.as_ref()?.to_str());
        (resources.contact)
            .get_or_insert_with(|| gram_contact(&request.hostname, request.port, manager, subject));
        if launcher.is_some() {
            (resources.is_mpi, resources.workers_per_job) = (true, request.count);
        } else if resources.nodes.is_none() {
            // More would be allocated and stay idle; whole nodes are taken either way.
            resources.workers_per_job = resources.workers_per_job.min(request.count);
        }
        let polling = Some(request.status_polling.into()).filter(|time| *time > 0);
        let interval =
            positive(options::STATUS_INTERVAL, lines)?.or(polling.map(Duration::from_secs));
        let own = format!("ninf-{:012x}", random() >> 16);
        let root = options::JOB_DIRECTORY.last(lines)?;
        let directory = absolute(&root.unwrap_or("~/.ninf/jobs".into()))?.join(&own);
        let plan = Self {
            resources,
            launcher,
            setup: options::SETUP.all(lines)?,
            auth_number: options::AUTH_NUMBER.last(lines)?,
            interval: interval.unwrap_or(DEFAULT_INTERVAL),
            hold_timeout: (options::HOLD_TIMEOUT.last(lines)?).unwrap_or(DEFAULT_HOLD_TIMEOUT),
            largest_array: positive(options::MAX_ARRAY_SIZE, lines)?.unwrap_or(u32::MAX),
            dry_run: options::DRY_RUN.last(lines)? == Some(true),
            body: directory.join("body"),
            directory,
            name: job_name(&request, &own)?,
            request,
        };
        plan.check()?;
        Ok(plan)
    }

    fn check(&self) -> Result<(), String> {
        // Each scheduler has its own patterns and quoting for paths, and some have none.
        let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+@".contains(c);
        if !(self.directory.to_str()).is_some_and(|path| path.chars().all(plain)) {
            return Err(format!(
                "the job directory {:?} may hold only letters, digits and `/._-+@`; set \
                 `job_directory` to such a path on shared storage",
                self.directory.parent().unwrap_or(&self.directory)
            ));
        }
        let request = &self.request;
        for (name, _) in &request.environment {
            let bytes = name.as_bytes();
            if bytes.first().is_none_or(u8::is_ascii_digit)
                || !(bytes.iter()).all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
                || bytes.starts_with(b"ninf_")
            {
                return Err(format!(
                    "a job script cannot set the variable {name:?}; use letters, digits and `_`, \
                     and start with neither a digit nor `ninf_`"
                ));
            }
        }
        let values = request.environment.iter().map(|(_, value)| value);
        let mut texts = (request.arguments.iter().chain(&self.setup).chain(values))
            .map(|text| text.as_bytes())
            .chain([request.executable.as_os_str().as_bytes()])
            .chain((request.work_directory.iter()).map(|path| path.as_os_str().as_bytes()));
        if texts.any(|text| text.contains(&0)) {
            return Err("a path, argument, variable or setup line holds a NUL; remove it".into());
        }
        Ok(())
    }

    pub fn spec(&self) -> Spec<'_> {
        Spec {
            name: &self.name,
            tasks: self.request.count.div_ceil(self.resources.workers_per_job),
            resources: &self.resources,
            directory: &self.directory,
            body: &self.body,
        }
    }

    /// What a dry run prints: the submission, and in comments what its body would do.
    pub fn describe(&self, scheduler: &dyn Scheduler) -> Result<String, String> {
        let mut first = self.spec();
        first.tasks = first.tasks.min(self.largest_array);
        let submission = scheduler.submission(&first)?;
        let mut text = submission.text.trim_end().to_owned() + "\n\n";
        let mut note = |what: &str, words: &[&OsString]| {
            let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
            text += &format!("# {what}: {}\n", words.join(" ").replace('\n', "\n#   "));
        };
        if let Some(command) = &submission.command {
            let program = OsString::from(&command.program);
            let words: Vec<_> = [&program].into_iter().chain(&command.arguments).collect();
            note("submitted by", &words);
        }
        self.setup.iter().for_each(|line| note("setup", &[line]));
        let names: Vec<_> = self.request.environment.iter().map(|(n, _)| n).collect();
        if !names.is_empty() {
            note("variables", &names);
        }
        if let Some(launcher) = &self.launcher {
            note("launcher", &launcher.words.iter().collect::<Vec<_>>());
        }
        note("worker", &[&self.request.executable.clone().into()]);
        Ok(text)
    }

    /// `learnt` is the largest array that the scheduler may take, going by its refusals so far.
    pub fn submit(
        &self,
        scheduler: &dyn Scheduler,
        folder: &Folder,
        withdrawn: &AtomicBool,
        learnt: &mut u32,
        runner: &Runner,
    ) -> Result<Arrays, String> {
        let is_wanted = || match withdrawn.load(Ordering::Acquire) {
            true => Err("it was cancelled first".to_owned()),
            false => Ok(()),
        };
        is_wanted()?;
        let spec = self.spec();
        folder.create()?;
        let mut program = self.request.executable.clone();
        if self.request.staging {
            program = folder.stage(&program)?;
        }
        let awaited = program.is_absolute() && program.exists();
        folder.write("private", &scripts::private(self), 0o600)?;
        if let Some(number) = &self.auth_number {
            folder.write("auth_number", &[number.as_bytes(), b"\n"].concat(), 0o600)?;
        }
        let worker = scripts::worker(self, &spec, scheduler, &program, awaited);
        folder.write("worker", &worker, 0o700)?;
        folder.write("body", &scripts::body(self, &spec, scheduler), 0o700)?;
        let allowed = self.largest_array.min(*learnt);
        let mut largest = allowed;
        match Arrays::submit(scheduler, &spec, &mut largest, runner, &is_wanted) {
            Ok(arrays) => {
                *learnt = if largest < allowed { largest } else { *learnt };
                // Only a successor of a killed server reads this, so the job can do without it.
                let _ = folder.write(SUBMITTED, unattended::list(arrays.all()).as_bytes(), 0o600);
                Ok(arrays)
            }
            Err(why) if is_wanted() == Err(why.clone()) => Err(why),
            Err(why) => Err(format!(
                "the job was not submitted: {why}; {}",
                folder.keep()
            )),
        }
    }
}

/// The module's or else the program's name, and then the job's `own`.
fn job_name(request: &JobRequest, own: &str) -> Result<String, String> {
    let given = options::JOB_NAME.last(&request.options)?;
    let program = crate::job::known_as(&request.executable);
    let given = given.as_deref().or(program.file_stem()).unwrap_or_default();
    let given = given.to_string_lossy();
    let given = given.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let plain = |c: char| match c.is_ascii_alphanumeric() {
        true => c,
        false => '_',
    };
    Ok(
        match String::from_iter(given.chars().take(LONGEST_NAME).map(plain)) {
            name if name.is_empty() || name == "ninf" => own.to_owned(),
            name => format!("{name}-{own}"),
        },
    )
}

fn absolute(path: &Path) -> Result<PathBuf, String> {
    let path = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        (Ok(_), None) => return Err(format!("{} needs HOME; set it", path.display())),
        (Err(_), _) => path.to_owned(),
    };
    std::path::absolute(&path).map_err(|error| format!("the path {path:?}: {error}"))
}
