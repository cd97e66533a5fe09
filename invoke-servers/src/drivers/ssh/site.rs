//! The thread that takes one destination's jobs, in order, as far as the far end.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::PipeReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::sync::mpsc::RecvTimeoutError::{Disconnected, Timeout};
use std::time::{Duration, Instant};

use super::bootstrap::{self, Facts};
use super::files::{self, Hashes, Source};
use super::jobs::Table;
use super::options::{Destination, Plan};
use super::program::Program;
use super::reattach::Reattach;
use super::session::Session;
use super::shell::{Shell, StepError};
use super::staging::Stager;
use crate::error::explain;
use crate::protocol::job_create::{self, Extensions, Output};
use crate::server::jobs::JobKey;
use crate::{ENV_BROUGHT, ENV_STAGED, JobRequest, JobState, Stream};

/// How often a login marks its files as used: well within the three hours of `ninf_clean`.
const REFRESH: Duration = Duration::from_secs(1800);
/// The folder, in an entry of the cache, that shows a job's files.
const FILES: &str = "files";
const REFRESH_LIMIT: Duration = Duration::from_secs(30);

pub struct Site {
    pub destination: Destination,
    pub far_kind: String,
    pub jobs: Arc<Table>,
    pub alarm: Arc<PipeReader>,
    /// When a login was last refused, and why.
    pub refusal: Cell<Option<(Instant, String)>>,
}

struct Login {
    session: Arc<Session>,
    facts: Facts,
    /// The cache's entries that this login has found whole, or made.
    present: BTreeSet<String>,
    /// The path that each program runs as, by its key.
    programs: HashMap<String, PathBuf>,
}

impl Login {
    fn remember(&mut self, program: &Program, path: PathBuf) {
        let entries = self
            .facts
            .cache()
            .map(|cache| program.entries(&path, cache));
        self.present.extend(entries.unwrap_or_default());
        self.programs.insert(program.key().to_owned(), path);
    }
}

impl Site {
    pub fn run(self, inbox: &Receiver<(JobKey, Plan)>) {
        let mut login: Option<Login> = None;
        let mut hashes = Hashes::default();
        let mut waiting = VecDeque::new();
        let mut refresh = Instant::now() + REFRESH;
        loop {
            if Instant::now() >= refresh {
                refresh = Instant::now() + REFRESH;
                login.iter().for_each(|login| self.mark_as_used(login));
            }
            let patience = refresh.saturating_duration_since(Instant::now());
            let next = waiting.pop_front();
            let (key, plan) = match next.map_or_else(|| inbox.recv_timeout(patience), Ok) {
                Ok((key, _)) if !self.jobs.contains(key) => continue,
                Ok(job) => job,
                Err(Timeout) => continue,
                Err(Disconnected) => break,
            };
            let Err(why) = self.start(key, &plan, &mut login, &mut hashes) else {
                continue;
            };
            if !self.jobs.contains(key) {
                // It was cancelled, which is no reason for others to fail.
                continue;
            }
            // Jobs that waited for the same login fail with it, or each would try again.
            waiting.extend(inbox.try_iter());
            let mut failed = vec![key];
            waiting.retain(|(other, theirs)| {
                let alike = login.is_none() && theirs.request.executable == plan.request.executable;
                failed.extend(alike.then_some(*other));
                !alike
            });
            let why = format!("ssh to {}: {why}", self.destination.host);
            for key in failed {
                self.jobs.status(key, JobState::Failed, why.clone());
            }
        }
        if let Some(login) = login {
            login.session.close();
        }
    }

    fn start(
        &self,
        key: JobKey,
        plan: &Plan,
        slot: &mut Option<Login>,
        hashes: &mut Hashes,
    ) -> Result<(), String> {
        let progress = |text| self.jobs.status(key, JobState::Pending, text);
        let login = match slot.take().filter(|login| login.session.is_open()) {
            Some(login) => slot.insert(login),
            None => slot.insert(self.log_in(key, plan, hashes, &progress)?),
        };
        let mut request = plan.request.clone();
        if crate::drivers::is_batch(&self.far_kind) {
            // A queued job does not always inherit the login's environment.
            let lines = self.destination.setup.iter().cloned();
            request
                .options
                .extend(lines.map(|line| crate::options::SETUP.line(line)));
        }
        self.stage(key, plan, &mut request, login, hashes, &progress)
            .map_err(|failure| match failure {
                StepError::Other(why) => why,
                StepError::Closed => "the login was lost during staging; try again".to_owned(),
                StepError::Interrupted => "the invoke server is ending".to_owned(),
                StepError::TimedOut => format!(
                    "staging timed out after {:?}. Check the network and the site's disks, or \
                     raise `login_timeout`",
                    plan.timeout
                ),
            })?;

        let output = match plan.output {
            Output::Discard => Output::Discard,
            Output::Live | Output::Files { .. } => Output::Live,
        };
        let all = Extensions {
            escaping: true,
            worker_exit: true,
            secret: true,
        };
        let lines = job_create::encode(key, &request, &output, all)?;
        progress(format!("starting workers on {}", self.destination.host));
        login
            .session
            .submit(key, lines, plan.relay.as_ref(), plan.timeout)
    }

    fn log_in(
        &self,
        key: JobKey,
        plan: &Plan,
        hashes: &mut Hashes,
        progress: &dyn Fn(String),
    ) -> Result<Login, String> {
        let (process, link, mut facts) = bootstrap::log_in(self, key, plan, hashes, progress)?;
        let reattach = facts.reattach_point.take().map(|reattach_point| Reattach {
            destination: self.destination.clone(),
            alarm: self.alarm.clone(),
            reattach_point,
            login_timeout: plan.timeout,
        });
        let host = &self.destination.host;
        let session = Session::start(host, self.jobs.clone(), process, link, reattach);
        let staged = facts.staged.take();
        let mut login = Login {
            session: session.map_err(|error| explain(&error))?,
            present: BTreeSet::new(),
            programs: HashMap::new(),
            facts,
        };
        if let Some((program, path)) = staged {
            login.remember(&program, path);
        }
        Ok(login)
    }

    /// Gives the site what it lacks of a job's program and files, and puts their paths in `request`.
    fn stage(
        &self,
        key: JobKey,
        plan: &Plan,
        request: &mut JobRequest,
        login: &mut Login,
        hashes: &mut Hashes,
        progress: &dyn Fn(String),
    ) -> Result<(), StepError> {
        let is_staged = std::mem::take(&mut request.staging);
        let own = is_staged.then(|| Program::of(plan, &self.destination, &login.facts, hashes));
        let (own, mut others) = (own.transpose()?, Vec::new());
        for path in &plan.brought_programs {
            others.push((Program::at(path, &self.destination, hashes)?, path));
        }
        // The shell starts when it is first needed, and most jobs of a login need none.
        let mut shell = None;
        let mut with_stager = |login: &Login, work: Work<'_>| {
            let shell = match &mut shell {
                Some(shell) => shell,
                None => shell.insert(self.shell(login, plan.timeout)?),
            };
            shell.work_for(&self.jobs, key);
            work(&mut Stager {
                shell,
                cache: login.facts.cache()?,
                timeout: plan.timeout,
                progress,
                print: &|bytes| self.print(key, bytes),
            })
        };
        for program in own.iter().chain(others.iter().map(|it| &it.0)) {
            if !login.programs.contains_key(program.key()) {
                program.check_runs_on(&login.facts)?;
                let path = with_stager(login, &mut |stager| program.prepare(stager, hashes))?;
                login.remember(program, path);
            }
        }
        if let Some(program) = own {
            (request.executable).clone_from(&login.programs[program.key()]);
        }
        let mut links = Vec::new();
        for (program, path) in &others {
            let there = &login.programs[program.key()];
            let place = there.strip_prefix(login.facts.cache()?).unwrap_or(there);
            links.push((place.to_owned(), shown(path, Path::new("/"))));
        }
        let staged = open_all(&plan.stage, Path::parent, hashes)?;
        let mut brought = open_all(&plan.brought, |_| Some(Path::new("/")), hashes)?;
        brought.retain(|file| links.iter().all(|link| link.1 != file.shown));
        let is_any_brought = !plan.brought.is_empty() || !links.is_empty();
        let folders = [
            (!plan.stage.is_empty()).then_some((ENV_STAGED, staged, Vec::new())),
            is_any_brought.then_some((ENV_BROUGHT, brought, links)),
        ];
        for (variable, files, mut links) in folders.into_iter().flatten() {
            links.extend(files.iter().map(|it| (it.place(), it.shown.clone())));
            let entry = files::hash_text(&format!("folder {links:?}"));
            let folder = login.facts.cache()?.join(&entry).join(FILES);
            if !login.present.contains(&entry) {
                with_stager(login, &mut |stager| {
                    stager.provide(&Vec::from_iter(&files))?;
                    stager.link_places(&entry, &links).map(|()| folder.clone())
                })?;
                let entries = files.into_iter().map(|source| source.hash);
                login.present.extend(entries.chain([entry]));
            }
            request.environment.push((variable.into(), folder.into()));
        }
        Ok(())
    }

    /// Passes text on as the error output of a job's first worker.
    pub fn print(&self, key: JobKey, bytes: &[u8]) {
        self.jobs.output(key, 0, Stream::Stderr, bytes);
    }

    fn shell(&self, login: &Login, timeout: Duration) -> Result<Shell, StepError> {
        let link = login.session.shell().map_err(|error| explain(&error))?;
        let mut shell = Shell::new(link, self.alarm.clone(), timeout);
        let mut script = shell.prelude();
        shell.run(script.code("ninf_cache=").quoted(login.facts.cache()?))?;
        Ok(shell)
    }

    /// Keeps other runs from cleaning up what this one still needs.
    fn mark_as_used(&self, login: &Login) {
        let Ok(mut shell) = self.shell(login, REFRESH_LIMIT) else {
            return;
        };
        let mut script = super::shell::Script::default();
        for entry in &login.present {
            script.code("ninf_use").word(entry).code("\n");
        }
        // A lost login is noticed elsewhere.
        let _ = (shell.run(script.code("ninf_say done"))).and_then(|()| shell.answer());
    }
}

/// A step of staging, which gives a path on the site.
type Work<'a> = &'a mut dyn FnMut(&mut Stager<'_>) -> Result<PathBuf, StepError>;

/// These files, and those in these folders. Each is shown by its path from the folder `above` it.
fn open_all(
    paths: &[PathBuf],
    above: fn(&Path) -> Option<&Path>,
    hashes: &mut Hashes,
) -> Result<Vec<Source>, String> {
    let mut sources = Vec::new();
    for path in paths {
        let above = above(path).unwrap_or(Path::new(""));
        for file in files::files_below(path)? {
            sources.push(hashes.open(&file)?.shown_as(shown(&file, above)));
        }
    }
    Ok(sources)
}

fn shown(file: &Path, above: &Path) -> PathBuf {
    Path::new(FILES).join(file.strip_prefix(above).unwrap_or(file))
}
